//! The everyday commands, on plans of shell commands.

use muster_testkit::{Muster, Process, Repo, wait_until};
use serde_json::Value;

const GREETING: &str = "goal: Greet
subtasks:
  - {key: write, run: 'echo \"hello $MUSTER_ATTEMPT\" | tee hello.txt'}
  - {key: check, kind: verify, depends_on: [write], run: 'grep \"hello 2\" hello.txt || { echo not yet; exit 1; }'}
";
const ENDLESS: &str = "goal: Tick\nsubtasks: [{key: tick, run: 'echo started; sleep 600'}]";

fn id(goal: &Value) -> &str {
    goal["id"].as_str().unwrap()
}

#[track_caller]
pub fn assert_says(text: &str, expected: &[&str]) {
    expected.iter().for_each(|expected| assert!(text.contains(expected), "expected `{expected}` in:\n{text}"));
}

fn running() -> (Muster, Repo) {
    let muster = crate::muster();
    muster.up();
    (muster, Repo::new())
}

#[test]
fn run_starts_muster_and_ends_with_the_next_command() {
    let (muster, repo) = (crate::muster(), Repo::new());
    repo.write("README.md", "Not committed");
    let output = muster.run_in(&repo, &["run", "--plan", &muster.write("plan.yaml", GREETING), "--yes"]).success();
    assert_says(&output.stderr, &["muster down", "--include-dirty"]);
    assert_says(&output.stdout, &["attempt 2", "passed", "completed · verified", "muster/greet", "muster accept "]);
    assert!(!(output.stdout + &output.stderr).contains('\x1b'));

    let goal = &muster.json(&["list", "greet"])["goals"][0];
    let short = &id(goal)[..6];
    assert_says(&muster.run(&["inbox"]).success().stdout, &["Ready to accept", "Greet"]);
    assert_says(&muster.run(&["logs", short]).success().stdout, &["hello 1", "not yet", "hello 2"]);
    let second = muster.json(&["logs", short, "write", "--attempt", "2"]);
    assert!(
        second["tasks"].as_array().unwrap().len() == 1 && second["tasks"][0]["entries"].to_string().contains("hello 2")
    );
    muster.run(&["logs", short, "wirte"]).exits(2);
    repo.git(&["apply", "--check", &muster.write("patch", muster.run(&["diff", short]).success().stdout)]);
    assert_eq!(muster.run(&["try", short, "--", "cat", "hello.txt"]).success().stdout, "hello 2\n");

    muster.run(&["accept", short]).success();
    assert_eq!((repo.read("hello.txt"), repo.read("README.md")), ("hello 2\n".into(), "Not committed".into()));
    assert_says(&muster.run(&["inbox"]).success().stdout, &["Nothing needs you"]);
    assert_eq!(muster.json(&["down"])["stopped"], true);
    wait_until("every process ends", || muster.processes().is_empty());
}

#[test]
fn two_runs_at_once_share_one_muster() {
    let (muster, repo) = (crate::muster(), Repo::new());
    let plan = muster.write("plan.yaml", "subtasks: [{key: a, run: 'true', workspace: none}]");
    let runs = [(); 2].map(|()| muster.spawn(muster.command(&["run", "--plan", &plan, "--yes"]).current_dir(&repo)));
    runs.iter().for_each(|run| drop(run.wait().success()));
    assert_eq!(muster.json(&["list"])["goals"].as_array().unwrap().len(), 2);
    assert_says(&muster.run(&["up"]).exits(1).stderr, &["in use by `muster up`"]);
}

#[test]
fn without_a_terminal_a_need_is_exit_3_and_a_failure_exit_1() {
    let (muster, repo) = running();
    let plan = muster.write("plan.yaml", "subtasks: [{key: a, run: 'echo broken >&2; exit 7'}]");
    let waiting = muster.run_in(&repo, &["run", "--plan", &plan, "--json"]).exits(3);
    assert_says(&waiting.stderr, &["exit 7", "muster approve "]);
    let goal = waiting.json();

    let exported = muster.run(&["plan", "export", id(&goal)]).success().stdout;
    muster
        .run(&["plan", "edit", id(&goal), "--file", &muster.write("new.yaml", exported.replace("broken", "edited"))])
        .success();
    muster.run(&["approve", id(&goal), "--plan-version", &goal["plan_version"].to_string()]).exits(1);
    muster.run(&["answer", &id(&goal)[..6], "approve"]).success();
    assert_says(&muster.run(&["wait", id(&goal)]).exits(1).stdout, &["a failed", "edited", "muster retry "]);
    muster.run(&["skip", id(&goal), "a", "--wait"]).success();
}

#[test]
fn answers_are_taken_all_or_not_at_all() {
    let (muster, repo) = running();
    let plan = muster.write("plan.yaml", "subtasks: [{key: a, run: 'true'}]");
    let need = || {
        muster.run_in(&repo, &["run", "--plan", &plan, "--json"]).exits(3).json()["needs"][0]["id"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let (first, second) = (need(), need());
    muster.run(&["answer", &format!("{first}=1"), &format!("{second}=perhaps")]).exits(2);
    assert_eq!(muster.json(&["inbox"])["needs"].as_array().unwrap().len(), 2);
    muster.run(&["answer", &format!("{first}=1"), &format!("{second}=Approve")]).success();
    assert_eq!(muster.json(&["inbox"])["needs"].as_array().unwrap().len(), 0);
}

#[test]
fn ctrl_c_detaches_and_logs_follow_until_the_cancel() {
    let (muster, repo) = running();
    let id = muster.start_plan(&repo, ENDLESS);
    let logs = muster.spawn(&mut muster.command(&["logs", &id, "--follow"]));
    let wait = muster.spawn(&mut muster.command(&["wait", &id]));
    wait_until("both are attached", || logs.stdout().contains("tick │ started") && wait.stderr().contains("Tick"));
    assert_says(&wait.interrupt().exits(1).stderr, &["the goal goes on", "muster cancel "]);
    assert_eq!(muster.goal(&id)["status"], "running");
    assert_eq!(muster.json(&["cancel", &id])["status"], "cancelled");
    logs.wait().success();
}

#[test]
fn wait_outlasts_a_restart() {
    let (muster, repo) = (crate::muster(), Repo::new());
    let up = muster.up();
    let id = muster.start_plan(&repo, ENDLESS);
    let wait = muster.spawn(&mut muster.command(&["wait", &id, "--json"]));
    wait_until("it is attached", || wait.stderr().contains("Tick"));
    up.interrupt().success();
    muster.up();
    muster.run(&["cancel", &id]).success();
    assert_eq!(wait.wait().exits(1).json()["status"], "cancelled");
}

#[test]
fn a_goal_comes_from_stdin_a_file_or_the_editor() {
    let (muster, repo) = running();
    let plan = muster.write("plan.yaml", "subtasks: [{key: a, run: 'true'}]");
    let stated = |args: &[&str], input: &str| {
        let mut command = muster.command(&[&["run", "--plan", &plan, "--detach", "--json"], args].concat());
        command.current_dir(&repo).env("EDITOR", "sed -i s/Draft/Edited/");
        Process::spawn_with_input(&mut command, input.as_bytes()).wait().success().json()
    };
    assert_eq!(stated(&["-"], "From stdin\n")["goal"], "From stdin");
    assert_eq!(stated(&["--file", &muster.write("goal.md", "\u{feff}From a\r\nfile")], "")["goal"], "From a\nfile");
    assert_eq!(stated(&["--edit", "Draft words"], "")["goal"], "Edited words");
    let attached = stated(&["Fix it", "--attach", &muster.write("build & run.log", "boom"), "--attach", "-"], "piped");
    assert_eq!(
        (&attached["attachments"][0]["name"], &attached["attachments"][1]["bytes"]),
        (&"build & run.log".into(), &5.into())
    );
}

#[test]
fn a_goal_from_the_editor_outlives_its_refusal() {
    let (muster, repo) = running();
    let muster = muster.with_env("EDITOR", "sed -i s/Draft/Edited/");
    let said = muster.run_in(&repo, &["run", "--edit", "Draft words", "--base", "absent"]).exits(2).stderr;
    let kept = muster.home().join("last-goal.md");
    assert_says(&said, &[&format!("--file {}", kept.display())]);
    assert_eq!(std::fs::read_to_string(kept).unwrap(), "Edited words");
}

#[test]
fn a_goal_gets_its_callers_path_and_only_the_named_variables() {
    let (muster, repo) = running();
    repo.write(".muster.toml", "pass_env = ['WANTED']").commit("Configure");
    let plan = muster.write("plan.yaml", "subtasks: [{key: a, run: 'echo \"$PATH $WANTED $OTHER.\"'}]");
    let mut command = muster.command(&["run", "--plan", &plan, "--yes", "--json"]);
    command.current_dir(&repo).env("PATH", "/callers/own:/usr/bin:/bin").env("WANTED", "yes").env("OTHER", "no");
    let goal = muster.spawn(&mut command).wait().success().json();
    assert_says(goal["subtasks"][0]["result"].as_str().unwrap(), &["/callers/own:/usr/bin:/bin", " yes ."]);
}

#[test]
fn a_claim_holds_work_back_until_it_is_released() {
    let (muster, repo) = running();
    let claim = muster.run_in(&repo, &["claim", "src/", "--note", "Mine", "--json"]).success().json();
    let goal = muster.start_plan(&repo, "subtasks: [{key: a, paths: [src/a], run: 'mkdir src; echo > src/a'}]");
    muster.wait_goal(&goal, |goal| goal["subtasks"][0]["waiting_for"].to_string().contains("claim"));
    muster.run(&["release", id(&claim)]).success();
    muster.run(&["wait", &goal]).success();
    assert_says(&muster.run(&["claims", "--all"]).success().stdout, &["Mine", ", by "]);
    assert_says(&muster.run(&["accept", &goal]).exits(1).stderr, &["--unverified"]);
    assert_eq!(muster.json(&["discard", &goal])["disposition"], "discarded");
}

#[test]
fn a_takeover_becomes_the_result() {
    let (muster, repo) = running();
    let plan = format!(
        "{}\n  - {{key: check, kind: verify, depends_on: [tick], run: 'grep mine a.txt'}}",
        "subtasks:\n  - {key: tick, run: 'sleep 600'}"
    );
    let id = muster.start_plan(&repo, &plan);
    muster.wait_goal(&id, |goal| goal["subtasks"][0]["status"] == "running");
    muster.run(&["takeover", &id, "tick", "--result", "By hand", "--", "sh", "-c", "echo mine > a.txt"]).success();
    let goal = muster.json(&["wait", &id]);
    assert_eq!(goal["subtasks"][0]["result"], "By hand");
    assert_eq!(repo.show(goal["branch"].as_str().unwrap(), "a.txt"), "mine\n");
}

#[test]
fn a_backup_is_made_while_running_and_restored_when_stopped() {
    let (muster, repo) = (crate::muster(), Repo::new());
    let up = muster.up();
    let plan = "subtasks: [{key: a, run: 'echo kept', workspace: none}]";
    let kept = muster.run_plan(&repo, plan).success().json();
    muster.run(&["backup", "saved"]).success();
    muster.run_plan(&repo, plan).success();
    muster.run(&["restore", "saved"]).exits(1);
    up.interrupt().success();
    muster.run(&["restore", "saved"]).success();
    muster.up();
    assert_eq!(muster.json(&["list"])["goals"].as_array().unwrap().len(), 1);
    assert_says(&muster.run(&["logs", id(&kept)]).success().stdout, &["kept"]);
}

#[test]
fn a_daemon_joins_with_a_code_and_a_viewer_can_only_look() {
    let (muster, worker, repo) = (crate::muster(), crate::muster(), Repo::new());
    let server = muster.serve(&["server", "--port", "0", "--log-format", "json"]);
    let url = format!("http://127.0.0.1:{}", muster.api().port());
    let code = muster.run(&["join-code"]).success().stdout;
    worker.spawn(
        worker.command(&["daemon", "--server", &url, "--join", code.trim(), "--name", "box"]).current_dir(&repo),
    );
    wait_until("the daemon connects", || muster.json(&["daemons"])[0]["connected"] == true);
    let goal = muster.run_plan(&repo, GREETING).success().json();
    assert_eq!(muster.json(&["drain", "box", "--wait"])["draining"], true);
    assert_eq!(muster.json(&["drain", "box", "--undo"])["draining"], false);

    let token = muster.run(&["token", "create", "ci", "--access", "viewer"]).success().stdout;
    let viewer = crate::muster().with_env("MUSTER_URL", &url).with_env("MUSTER_TOKEN", token);
    viewer.run(&["show", id(&goal)]).success();
    viewer.run(&["discard", id(&goal)]).exits(1);
    muster.run(&["token", "revoke", "ci"]).success();
    viewer.run(&["list"]).exits(1);

    let log = server.interrupt().success().stderr;
    assert!(log.lines().count() > 0 && log.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()), "{log}");
}

#[test]
fn the_example_runs_on_the_first_start_only() {
    let muster = crate::muster();
    let start = || muster.serve(&["up", "--port", "0", "--example"]);
    let up = start();
    wait_until("the example starts", || up.stderr().contains("example goal"));
    assert_says(&up.stdout(), &["http://127.0.0.1:"]);
    let goal = muster.json(&["wait", id(&muster.json(&["list"])["goals"][0])]);
    assert_eq!((&goal["verification"], &goal["subtasks"][0]["attempts"]), (&"verified".into(), &2.into()));
    assert_eq!(goal["checks"][0]["outcome"], "pass");
    up.interrupt().success();
    let again = start();
    wait_until("it is up again", || again.stdout().contains("http://"));
    assert_eq!(muster.json(&["list"])["goals"].as_array().unwrap().len(), 1);
}

#[test]
fn a_command_that_is_newer_than_its_server_says_so() {
    use std::io::{BufRead, BufReader, Write};
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    // An older server, as far as `open` can tell: one reply that serves as both its version and its link.
    std::thread::spawn(move || {
        let body = r#"{"version": "0.0.1", "name": "owner", "access": "admin", "seq": 0, "url": "the link"}"#;
        for stream in listener.incoming().take(2) {
            let mut stream = stream.unwrap();
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            write!(stream, "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len())
                .unwrap();
            stream.shutdown(std::net::Shutdown::Write).unwrap();
            std::io::copy(&mut stream, &mut std::io::sink()).unwrap();
        }
    });
    let output = crate::muster().with_env("MUSTER_URL", url).with_env("MUSTER_TOKEN", "any").run(&["open"]).success();
    assert_says(&output.stderr, &["is newer than the server (0.0.1)", "muster down"]);
}
