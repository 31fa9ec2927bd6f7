//! Kills, pauses, a full disk and hostile output lose nothing and leave nothing running.

use muster_testkit::{Agent, Model, Muster, Process, Repo, Signal, Step, is_alive, wait_for, wait_until};
use serde_json::{Value, json};

use super::{lines, machine, plan, said, script, shared, signal, tasks, text, transcript, wait_pid};

const WAIT_FOR_GO: &str = "until [ -e @/go ]; do sleep 0.02; done";
/// Leaves a child in a session of its own, which a signal to the process group would miss.
const WITH_ESCAPED_CHILD: &str = "setsid sh -c 'echo $$ > @/child; exec sleep 600' & sleep 600";

fn statuses(muster: &Muster, goal: &Value) -> Vec<String> {
    tasks(muster, goal, "a").iter().map(|task| text(&task["status"]).to_owned()).collect()
}

#[test]
fn a_task_works_on_while_its_server_is_dead_and_runs_once() {
    let (muster, repo) = (machine(), Repo::new());
    let server = muster.server();
    muster.daemon(&repo);
    let run = format!("echo $$ >> @/runs; echo before; {WAIT_FOR_GO}; echo after; echo made > made.txt");
    let id = muster.start_plan(&repo, &plan(&muster, json!([{"key": "a", "run": run}])));
    let pid = wait_pid(&muster, "runs");

    server.kill();
    signal(&muster, "go");
    wait_until("the command to end", || !is_alive(pid));
    muster.server();

    let goal = muster.wait_finished(&id);
    assert_eq!(repo.show(text(&goal["branch"]), "made.txt"), "made\n");
    assert_eq!((statuses(&muster, &goal), lines(&muster, "runs").len()), (vec!["done".into()], 1));
    assert_eq!(said(&transcript(&muster, &tasks(&muster, &goal, "a")[0]), "output"), "before\nafter\n");
}

#[test]
fn a_result_outlives_the_death_of_both_server_and_daemon() {
    let (muster, repo) = (machine(), Repo::new());
    let (server, daemon) = (muster.server(), muster.daemon(&repo));
    let run = format!("echo $$ >> @/runs; {WAIT_FOR_GO}; echo the result");
    let id = muster.start_plan(&repo, &plan(&muster, json!([{"key": "a", "run": run, "workspace": "none"}])));
    wait_pid(&muster, "runs");

    server.kill();
    signal(&muster, "go");
    let has_report = |file: std::fs::DirEntry| std::fs::read_to_string(file.path()).unwrap().contains("{\"report\":");
    wait_until("the outbox", || muster.home().join("daemon/outbox").read_dir().unwrap().flatten().any(has_report));
    daemon.kill();
    muster.server();
    muster.daemon(&repo);

    assert_eq!(muster.wait_finished(&id)["subtasks"][0]["result"], "the result\n");
    assert_eq!(lines(&muster, "runs").len(), 1);
}

/// An agent is cut off in the middle of its work by `end`, and goes on after the restart.
fn an_agent_resumes_after(end: fn(&Process)) {
    let (model, repo) = (Model::start(), Repo::new());
    let muster = machine().with_agents(&model, &[Agent::Builtin]);
    let first = [Step::write("first.txt", "1\n"), Step::shell(script(&muster, WITH_ESCAPED_CHILD))];
    model.when("Write both").times(1).then(first);
    model.when("Write both").then([Step::write("second.txt", "2\n"), Step::result("Written.")]);
    let up = muster.up();
    let id = muster.start_plan(&repo, &plan(&muster, json!([{"key": "a", "spec": "Write both"}])));
    let child = wait_pid(&muster, "child");

    end(&up);
    wait_until("the agent's processes to end", || !is_alive(child) && muster.processes().is_empty());
    muster.up();

    let goal = muster.wait_finished(&id);
    assert_eq!((&goal["status"], &goal["subtasks"][0]["attempts"]), (&json!("completed"), &json!(1)));
    assert_eq!(statuses(&muster, &goal), ["interrupted", "done"]);
    assert_eq!(repo.show(text(&tasks(&muster, &goal, "a")[0]["commit"]), "first.txt"), "1\n");
    assert_eq!(repo.files(text(&goal["branch"])), ["README.md", "first.txt", "second.txt"]);
    assert!(model.requests().iter().any(|request| request.prompts().matches("Write both").count() > 1), "not resumed");
}

#[test]
fn partial_work_is_saved_after_kill_9() {
    an_agent_resumes_after(|up| drop(up.kill()));
}

#[test]
fn ctrl_c_stops_cleanly_and_the_goal_resumes() {
    an_agent_resumes_after(|up| drop(up.interrupt().success()));
}

#[test]
fn a_task_that_crashes_its_daemon_three_times_fails() {
    let (muster, repo) = (machine(), Repo::new());
    let mut up = muster.up();
    let subtask = json!([{"key": "a", "run": "echo >> @/runs; sleep 600", "workspace": "none"}]);
    let id = muster.start_plan(&repo, &plan(&muster, subtask));
    for run in 1..=3 {
        wait_until("the command to run", || lines(&muster, "runs").len() == run);
        up.kill();
        up = muster.up();
    }
    let goal = muster.wait_finished(&id);
    assert!(text(&goal["subtasks"][0]["error"]).contains("crashed 3 times"), "{goal:#}");
}

#[test]
fn a_suspension_longer_than_the_lease_fails_nothing() {
    let (muster, repo) = (machine().with_config("lease = '1s'"), Repo::new());
    let up = muster.up();
    let run = format!("echo $$ >> @/runs; {WAIT_FOR_GO}; sleep 1.5; echo > @/woke");
    let id = muster.start_plan(&repo, &plan(&muster, json!([{"key": "a", "run": run, "workspace": "none"}])));
    wait_pid(&muster, "runs");

    up.signal(Signal::STOP);
    signal(&muster, "go");
    wait_until("the lease to pass", || shared(&muster, "woke").exists());
    up.signal(Signal::CONT);

    assert_eq!(statuses(&muster, &muster.wait_finished(&id)), ["done"]);
}

#[test]
fn cancel_ends_the_whole_tree_and_keeps_the_files() {
    let (muster, repo) = (machine(), Repo::new());
    muster.up();
    let bystander = muster.spawn(muster.program("sleep").arg("600"));
    let run = format!("echo half > half.txt; {WITH_ESCAPED_CHILD}");
    let id = muster.start_plan(&repo, &plan(&muster, json!([{"key": "a", "run": run}])));
    let child = wait_pid(&muster, "child");

    muster.run(&["cancel", &id]).success();
    let saved = wait_for("the save", || tasks(&muster, &muster.goal(&id), "a")[0]["commit"].as_str().map(String::from));
    assert!(!is_alive(child) && bystander.is_running());
    assert_eq!(repo.show(&saved, "half.txt"), "half\n");
    assert_ne!(repo.git(&["for-each-ref", "--contains", &saved, "refs/muster"]), "");
}

#[test]
fn a_timeout_and_idleness_end_a_command_and_cpu_use_is_not_idleness() {
    let (muster, repo) = (machine().with_config("idle_timeout = '2s'"), Repo::new());
    muster.up();
    let subtasks = json!([
        {"key": "slow", "run": "while :; do echo tick; sleep 0.05; done", "timeout": "300ms", "workspace": "none"},
        {"key": "idle", "run": WITH_ESCAPED_CHILD, "workspace": "none"},
        {"key": "dots", "run": "for _ in $(seq 26); do printf .; sleep 0.1; done", "workspace": "none"},
        {"key": "busy", "run": "timeout 2.6 sh -c 'while :; do :; done'; true", "workspace": "none"},
    ]);
    let goal = muster.run_plan(&repo, &plan(&muster, subtasks)).exits(1).json();
    assert!(text(&goal["subtasks"][0]["error"]).contains("timed out after 300ms"), "{goal:#}");
    assert!(text(&goal["subtasks"][1]["error"]).contains("`idle_timeout`"), "{goal:#}");
    assert_eq!([&goal["subtasks"][2]["status"], &goal["subtasks"][3]["status"]], ["completed"; 2]);
    assert!(!is_alive(wait_pid(&muster, "child")));
}

#[test]
fn any_output_is_kept_in_bounded_pieces() {
    let (muster, repo) = (machine(), Repo::new());
    muster.up();
    let run = r"printf 'start \377\000\n'; head -c 3000000 /dev/zero | tr '\0' x; printf '\nend'";
    let subtask = json!([{"key": "a", "run": run, "workspace": "none"}]);
    let goal = muster.run_plan(&repo, &plan(&muster, subtask)).success().json();

    let result = text(&goal["subtasks"][0]["result"]);
    assert!(result.len() <= 1 << 20 && result.contains("bytes left out"));
    assert!(result.starts_with("start \u{fffd}\0\n") && result.ends_with("x\nend"));
    let entries = transcript(&muster, &tasks(&muster, &goal, "a")[0]);
    assert!(said(&entries, "output") == format!("start \u{fffd}\0\n{}\nend", "x".repeat(3_000_000)));
    assert!(entries.iter().all(|entry| text(&entry["text"]).len() < 1 << 20));
}

#[test]
fn secrets_reach_no_transcript_result_or_log() {
    let secret = "Zq81kfPw0aLx7TTm2bVn";
    let key = format!("ghp_{}", "aB3".repeat(12));
    let config = "copy = ['.env']\ntest = 'cat .env; env'";
    let repo = Repo::with_files(&[(".gitignore", ".env\n"), (".muster.toml", config), ("key.txt", &key)]);
    repo.write(".env", format!("API_TOKEN={secret}\nMODE=development\n"));
    let muster = machine();
    muster.up();
    let subtask = json!([{"key": "a", "run": "cat .env key.txt; env >&2; echo > made.txt"}]);
    let goal = muster.run_plan(&repo, &plan(&muster, subtask)).success().json();

    assert_eq!(goal["subtasks"][0]["result"], "API_TOKEN=[redacted]\nMODE=development\n[redacted]");
    let log = super::artifact(&muster, &goal["checks"][0]["runs"][0]["log"]);
    let output = said(&transcript(&muster, &tasks(&muster, &goal, "a")[0]), "output");
    for stored in [log, output] {
        assert!(stored.contains("API_TOKEN=[redacted]") && !stored.contains("MUSTER_TOKEN"), "{stored}");
        assert!(![secret, &key, &muster.api().token].iter().any(|secret| stored.contains(secret)), "{stored}");
    }
}

#[test]
fn a_guard_that_quotes_a_line_does_not_repeat_its_secret() {
    let (muster, key) = (machine(), format!("ghp_{}", "aB3".repeat(12)));
    let repo = Repo::with_files(&[("Makefile", &format!("test:\n\tTOKEN={key} test -e Makefile\n"))]);
    repo.write(".muster.toml", "test = ''");
    muster.up();
    let subtask = json!([{"key": "a", "run": "echo > Makefile", "changes_tests": true}]);
    let goal = muster.run_plan(&repo, &plan(&muster, subtask)).success().json();
    let checks = tasks(&muster, &goal, "a")[0]["checks"].to_string();
    assert!(checks.contains("TOKEN=[redacted] test") && !checks.contains(&key), "{checks}");
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_holds_work_and_says_so() {
    let (muster, repo) = (machine(), Repo::new());
    muster.server();
    let (api, home) = (muster.api(), muster.root().join("small"));
    std::fs::create_dir(&home).unwrap();
    let mut daemon = muster.program("bwrap");
    daemon.args(["--die-with-parent", "--dev-bind", "/", "/", "--size", "8000000", "--tmpfs"]).arg(&home);
    daemon.args([env!("CARGO_BIN_EXE_muster"), "daemon", "--repo"]).arg(repo.path());
    muster.spawn(daemon.env("MUSTER_HOME", &home).env("MUSTER_URL", &api.url).env("MUSTER_TOKEN", &api.token));
    wait_until("the daemon", || api.get("/api/v1/projects").body.contains("project"));

    let id = muster.start_plan(&repo, &plan(&muster, json!([{"key": "a", "run": "echo > made.txt"}])));
    let is_held = |goal: &Value| goal["subtasks"][0]["waiting_for"].as_str().is_some_and(|why| why.contains("is full"));
    let goal = muster.wait_goal(&id, is_held);
    assert_eq!((&goal["status"], &goal["subtasks"][0]["attempts"]), (&json!("running"), &json!(1)));
}
