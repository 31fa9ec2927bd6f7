//! Setup and gates on the base, on each attempt and on the merged result.

use muster_testkit::{Muster, Repo};
use serde_json::{Value, json};

use super::{artifact, lines, list, machine, plan, said, script, tasks, text, transcript};

/// Runs each `tests/*.sh`, and reports as a TAP runner does.
const RUNNER: &str = r#"n=0; for t in tests/*.sh; do n=$((n+1))
if sh "$t"; then echo "ok $n - $t"; else echo "not ok $n - $t"; red=1; fi; done; exit ${red:-0}"#;

fn project(muster: &Muster, config: &str, files: &[(&str, &str)]) -> Repo {
    let config = script(muster, config);
    Repo::with_files(&[&[(".muster.toml", config.as_str()), ("check.sh", RUNNER)], files].concat())
}

fn run(muster: &Muster, repo: &Repo, subtasks: Value) -> Value {
    muster.run_plan(repo, &plan(muster, subtasks)).json()
}

/// Each gate's check as `name outcome phase,phase`.
fn gates(checks: &Value) -> Vec<String> {
    let describe = |check: &Value| {
        let phases: Vec<_> = list(&check["runs"]).iter().map(|run| text(&run["phase"])).collect();
        format!("{} {} {}", text(&check["name"]), text(&check["outcome"]), phases.join(",")).trim().to_owned()
    };
    list(checks).iter().filter(|check| check["source"] == "gate").map(describe).collect()
}

#[test]
fn a_failure_is_run_twice_and_goes_back_with_its_log() {
    let muster = machine();
    let repo = project(&muster, "test = 'sh check.sh'", &[("tests/a.sh", "! grep -s broken value")]);
    muster.up();
    let work = "cat > @/contract; if [ $MUSTER_ATTEMPT = 1 ]; then echo broken; else echo fine; fi > value";
    let goal = run(&muster, &repo, json!([{"key": "a", "run": work}]));

    assert_eq!((text(&goal["verification"]), gates(&goal["checks"])), ("verified", vec!["test pass run".into()]));
    let first = &tasks(&muster, &goal, "a")[0];
    assert_eq!(gates(&first["checks"]), ["test reject run,rerun"]);
    let failed = &list(&first["checks"]).last().unwrap()["runs"][1];
    assert_eq!((&failed["exit_code"], &failed["failures"]), (&json!(1), &json!(["tests/a.sh"])));
    let log = muster.write("log", artifact(&muster, &failed["log"]));
    let hash = muster.spawn(muster.program("sha256sum").arg(log)).wait().success().stdout;
    assert!(hash.starts_with(text(&failed["log"]["sha256"])));
    assert!(lines(&muster, "contract").contains(&"not ok 1 - tests/a.sh".into()));
}

#[test]
fn rework_that_changes_nothing_is_not_tested_again_until_a_retry() {
    let muster = machine();
    let repo = project(&muster, "test = '[ ! -e value ] || [ -e @/mended ] || { echo red >> @/runs; false; }'", &[]);
    muster.up();
    let goal = run(&muster, &repo, json!([{"key": "a", "run": "echo > value"}]));
    assert_eq!((text(&goal["status"]), &goal["subtasks"][0]["attempts"]), ("failed", &json!(3)));
    assert_eq!(lines(&muster, "runs"), ["red", "red"]);

    std::fs::write(script(&muster, "@/mended"), "").unwrap();
    assert_eq!(muster.json(&["retry", text(&goal["id"]), "--wait"])["verification"], "verified");
}

#[test]
fn a_tree_is_tested_once_and_last_where_no_agent_has_been() {
    let muster = machine();
    let config = "setup = 'echo setup >> @/runs; mkdir -p node_modules'\n\
        test = 'echo test $(ls node_modules) >> @/runs'\n\
        [[gates]]\nname = 'slow'\nrun = 'echo slow >> @/runs'\nfinal_only = true\n\
        [[gates]]\nname = 'docs'\nrun = 'echo docs >> @/runs'\npaths = ['docs/']\n\
        [[gates]]\nname = 'inner'\nrun = 'test -f a.sh'\ncwd = 'tests'";
    let repo = project(&muster, config, &[("tests/a.sh", "")]);
    muster.up();
    let subtask = json!([{"key": "a", "run": "echo > value; echo > node_modules/tampered"}]);
    let goal = run(&muster, &repo, subtask.clone());
    assert_eq!(gates(&goal["checks"]), ["test pass run", "slow pass run", "inner pass run"]);
    assert_eq!(lines(&muster, "runs"), ["setup", "test", "test tampered", "setup", "test", "slow"]);

    assert_eq!(run(&muster, &repo, subtask)["verification"], "verified");
    assert_eq!(lines(&muster, "runs")[6..], ["test", "slow"]);
}

#[test]
fn a_pass_on_the_second_run_is_flaky_and_no_test_is_untested() {
    let muster = machine();
    let config = "test = 'echo Ran 0 tests in 0.000s'\n\
        [[gates]]\nname = 'shaky'\nrun = '[ ! -e value ] || [ -e @/tried ] || { touch @/tried; false; }'";
    let repo = project(&muster, config, &[]);
    muster.up();
    let goal = run(&muster, &repo, json!([{"key": "a", "run": "echo > value"}]));
    assert_eq!(gates(&goal["subtasks"][0]["checks"]), ["test untested run", "shaky flaky run,rerun"]);

    let goal = run(&muster, &Repo::new(), json!([{"key": "a", "run": "echo > value"}]));
    assert_eq!((text(&goal["verification"]), gates(&goal["checks"])), ("unverified", vec!["test untested".into()]));
}

#[test]
fn on_a_red_base_only_new_failures_count() {
    let muster = machine();
    let config = "test = 'sh check.sh'\n[[gates]]\nname = 'lint'\nrun = 'echo error: old; false'\nfinal_only = true";
    let repo = project(&muster, config, &[("tests/old.sh", "false"), ("tests/value.sh", "[ ! -e bad ]")]);
    muster.up();
    let subtasks = json!([{"key": "a", "run": "echo > good"}, {"key": "b", "run": "echo > bad", "max_attempts": 1}]);
    let goal = run(&muster, &repo, subtasks);

    assert_eq!(gates(&goal["subtasks"][0]["checks"]), ["test already_red run"]);
    let error = text(&goal["subtasks"][1]["error"]);
    assert!(error.contains("tests/value.sh") && !error.contains("tests/old.sh"), "{error}");
    assert_eq!(gates(&goal["checks"]), ["test already_red run", "lint already_red run,rerun"]);
    assert_eq!((text(&goal["status"]), text(&goal["verification"])), ("partial", "unverified"));
}

#[test]
fn tests_that_cannot_run_stop_the_goal_with_the_lines_to_add() {
    let muster = machine();
    muster.up();
    for (config, cause) in [
        ("test = 'no-such-runner'", "no-such-runner"),
        ("setup = 'echo no registry; false'\ntest = 'true'", "no registry"),
        ("test = 'grep URL .env'", "copy = [\".env\"]"),
    ] {
        let repo = project(&muster, config, &[(".gitignore", ".env\n")]);
        repo.write(".env", "URL=x\n");
        let goal = run(&muster, &repo, json!([{"key": "a", "run": "echo >> @/authors"}]));
        let error = text(&goal["error"]);
        assert!(error.contains(cause) && error.contains(".muster.toml") && error.contains("test = "), "{error}");
    }
    assert!(lines(&muster, "authors").is_empty());
}

#[test]
fn the_formatter_changes_only_what_the_author_did() {
    let muster = machine();
    let config = "format = 'for f in *.txt; do tr a-z A-Z < $f > $f.new; cp $f.new $f; done'";
    let repo = project(&muster, config, &[("old.txt", "old\n")]);
    muster.up();
    let goal = run(&muster, &repo, json!([{"key": "a", "run": "echo new > new.txt", "paths": ["new.txt"]}]));
    let branch = text(&goal["branch"]);
    assert_eq!(repo.git(&["diff", "--name-only", "main", branch]), "new.txt");
    assert_eq!(repo.show(branch, "new.txt"), "NEW\n");
}

#[test]
fn tdd_wants_a_test_that_fails_without_the_change() {
    let muster = machine();
    let repo = project(&muster, "test = 'sh check.sh'", &[("tests/a.sh", "true")]);
    muster.up();
    let work = "echo 42 > value; case $MUSTER_ATTEMPT in 2) echo true > tests/b.sh;; 3) echo 'grep 42 value' > tests/b.sh;; esac";
    let goal = run(&muster, &repo, json!([{"key": "a", "run": work, "tdd": true}]));

    let attempts = tasks(&muster, &goal, "a");
    let proofs: Vec<_> = attempts.iter().map(|task| gates(&task["checks"]).pop().unwrap()).collect();
    assert_eq!(proofs, ["tdd reject base", "tdd reject base,red", "tdd pass base,red,green"]);
    assert!(said(&transcript(&muster, &attempts[2]), "output").contains("not ok 2 - tests/b.sh"));
    assert_eq!(repo.show(text(&goal["branch"]), "value"), "42\n");
}

#[test]
fn gates_that_share_a_copied_env_file_run_one_at_a_time() {
    let muster = machine();
    let config = "copy = ['.env']\ntest = 'mkdir @/database && sleep 0.1 && rmdir @/database'";
    let repo = project(&muster, config, &[(".gitignore", ".env\n")]);
    repo.write(".env", "DATABASE_URL=postgres://localhost/shop\n");
    muster.up();
    let goal =
        run(&muster, &repo, ["a", "b", "c"].map(|key| json!({"key": key, "run": format!("echo > {key}")})).into());
    assert!(goal["notices"].to_string().contains("one at a time"), "{goal:#}");
    list(&goal["subtasks"]).iter().for_each(|subtask| assert_eq!(gates(&subtask["checks"]), ["test pass run"]));
}

#[test]
fn mending_one_of_two_failures_is_not_rejected_by_a_runner_whose_exit_code_counts_them() {
    let muster = machine();
    let counting = RUNNER.replace("red=1", "red=$((red+1))");
    let files = [("check.sh", counting.as_str()), ("tests/a.sh", "false"), ("tests/b.sh", "[ -e value ]")];
    let repo = project(&muster, "test = 'sh check.sh'", &files);
    muster.up();
    let goal = run(&muster, &repo, json!([{"key": "a", "run": "echo > value"}]));
    assert_eq!(gates(&tasks(&muster, &goal, "a")[0]["checks"]), ["test already_red run"]);
}
