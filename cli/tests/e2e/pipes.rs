//! Output that goes to a pipe or a log, with no person at a terminal.

use muster_testkit::{Agent, Model, Repo, Step, wait_until};
use serde_json::json;

#[test]
fn a_piped_diff_applies_whatever_the_files_hold() {
    let (muster, repo) = (crate::muster(), Repo::new());
    muster.up();
    for (file, content) in [("binary", r"printf 'a\0b'"), ("latin", r"printf 'caf\351\n'"), ("large", "seq 200000")] {
        let plan = json!({"subtasks": [{"key": file, "run": format!("{content} > {file}")}]});
        let goal = muster.run_plan(&repo, &plan.to_string()).success().json();
        let apply =
            ["-c", r#""$0" diff "$1" | git apply --index"#, env!("CARGO_BIN_EXE_muster"), goal["id"].as_str().unwrap()];
        muster.spawn(muster.program("sh").args(apply).current_dir(&repo)).wait().success();
        repo.git(&["diff", "--cached", "--exit-code", goal["branch"].as_str().unwrap(), "--", file]);
    }
}

#[test]
fn a_question_is_told_while_other_work_goes_on() {
    let (model, repo) = (Model::start(), Repo::new());
    let question = json!({"question": {"text": "Which colour?", "options": []}});
    model.when("Paint it").then([Step::hold("asking"), Step::json(question)]);
    let muster = crate::muster().with_agents(&model, &[Agent::Builtin]);
    muster.up();
    let id = muster.start_plan(&repo, "goal: Two\nsubtasks: [{key: a, spec: Paint it}, {key: b, run: sleep 600}]");
    let wait = muster.spawn(&mut muster.command(&["wait", &id, "--json"]));
    wait_until("it follows the goal", || wait.stderr().contains("Two"));
    model.release("asking");
    wait_until("the question is told", || wait.stderr().contains(&format!("muster answer {id}-n")));

    muster.run(&["cancel", &id]).success();
    let output = wait.wait().exits(1);
    assert_eq!((output.stderr.matches("Which colour?").count(), &output.json()["status"]), (1, &json!("cancelled")));
}

#[test]
#[cfg(target_os = "linux")]
fn a_log_in_link_is_shown_on_a_terminal_and_never_logged() {
    for command in ["server", "up"] {
        let muster = crate::muster();
        let logged = muster.serve(&[command, "--port", "0"]);
        wait_until("it announces itself", || logged.stdout().contains("muster open"));
        let output = logged.interrupt().success();
        assert!(!(output.stdout + &output.stderr).contains("code="));

        let line = shlex::try_join([env!("CARGO_BIN_EXE_muster"), command, "--port", "0"]).unwrap();
        let shown = muster.spawn(&mut muster.terminal(&line));
        wait_until("it shows the link", || shown.stdout().contains("/?code="));
        muster.run(&["down"]).success();
    }
}
