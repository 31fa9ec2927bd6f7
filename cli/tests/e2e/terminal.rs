//! A person at a terminal.
#![cfg(target_os = "linux")]

use std::io::Write;

use muster_testkit::{Agent, Model, Muster, Output, Process, Repo, Step, wait_until};
use serde_json::json;

use crate::commands::assert_says;

/// Gives `muster ARGS` a terminal, and types `typed` ahead.
fn on_terminal(muster: &Muster, repo: &Repo, args: &[&str], typed: &str) -> Output {
    start_on_terminal(muster, repo, args, typed).wait()
}

fn start_on_terminal(muster: &Muster, repo: &Repo, args: &[&str], typed: &str) -> Process {
    let line = shlex::try_join([env!("CARGO_BIN_EXE_muster")].iter().chain(args).copied()).unwrap();
    Process::spawn_with_input(muster.terminal(&line).current_dir(repo), typed.as_bytes())
}

#[test]
fn a_plan_is_edited_and_approved() {
    let (muster, repo) = (crate::muster().with_env("EDITOR", "sed -i s/hello/howdy/g"), Repo::new());
    muster.up();
    let plan = muster.write("plan.yaml", "subtasks: [{key: greet, run: 'echo hello > a.txt'}]");
    let shown = on_terminal(&muster, &repo, &["run", "--plan", &plan], "e\ny\n").success().stdout;
    assert_says(&shown, &["Run this plan?", "(version 2)", "howdy", "\x1b[32m", "muster accept "]);

    let muster = muster.with_env("NO_COLOR", "1");
    let declined = on_terminal(&muster, &repo, &["run", "--plan", &plan], "n\n").exits(1).stdout;
    assert!(declined.contains("cancelled") && !declined.contains("\x1b[0m"), "{declined}");
}

#[test]
fn a_quick_goal_asks_its_question_in_place_and_its_tree_is_live() {
    let model = Model::start();
    model.always().wants("verdict").then([Step::hold("verdict"), Step::pass("It greets.")]);
    model.when("French: and be brief").then([Step::write("a.txt", "salut\n"), Step::result("Greeted.")]);
    model
        .always()
        .then([Step::json(json!({"question": {"text": "Which language?", "options": ["English", "French"]}}))]);
    let (muster, repo) = (crate::muster().with_agents(&model, &[Agent::Builtin]), Repo::new());
    muster.up();
    let run = start_on_terminal(&muster, &repo, &["run", "--quick", "Greet"], "2 and be brief\n");
    wait_until("the tree shows the author done", || run.stdout().contains("1/2 · "));
    model.release("verdict");
    let shown = run.wait().success().stdout;
    assert_says(&shown, &["Which language?", "2. French", "\x1b[J", "verified"]);
    assert!(!shown.contains("Run this plan?"));
    assert_eq!(repo.show("muster/greet", "a.txt"), "salut\n");
}

#[test]
fn a_goal_is_talked_through_and_then_planned() {
    let model = Model::start();
    let plan = json!({"subtasks": [{"key": "look", "spec": "Weigh the caches", "output": "text"}]});
    model.when("# Plan a goal").then([Step::json(plan)]);
    model.when("# Talk a goal through").unless("Only Redis").then([Step::text("Which cache?")]);
    model.when("# Talk a goal through").then([Step::text("Redis it is.")]);
    model.always().then([Step::result("Weighed.")]);
    let (muster, repo) = (crate::muster().with_agents(&model, &[Agent::Builtin]), Repo::new());
    muster.up();
    let shown =
        on_terminal(&muster, &repo, &["discuss", "Pick a cache"], "Only Redis\n/plan coder\ny\n").success().stdout;
    assert_says(&shown, &["Which cache?", "Redis it is.", "Weigh the caches", "completed"]);
    assert!(!shown.contains("Branch"));
}

#[test]
fn a_line_typed_for_a_question_that_was_settled_elsewhere_answers_no_other() {
    let model = Model::start();
    let question = json!({"question": {"text": "Which language?", "options": ["English", "French"]}});
    model.always().then([Step::hold("asking"), Step::json(question)]);
    let (muster, repo) = (crate::muster().with_agents(&model, &[Agent::Builtin]), Repo::new());
    muster.up();
    let plan = muster.write("plan.yaml", "subtasks: [{key: a, spec: Greet, output: text}]");
    let id = muster.run_in(&repo, &["run", "--plan", &plan, "--detach"]).success().stdout.trim().to_owned();
    muster.wait_goal(&id, |goal| goal["stalled"] == true);

    let line = shlex::try_join([env!("CARGO_BIN_EXE_muster"), "wait", &id]).unwrap();
    let keys = muster.write("keys", "");
    let typist = r#"tail -f -s 0.05 "$0" | script -qec "$1" /dev/null"#;
    let wait = muster.spawn(muster.program("sh").args(["-c", typist, &keys, &line]));
    let press = |text: &str| std::fs::File::options().append(true).open(&keys).unwrap().write_all(text.as_bytes());
    let is_reading = || {
        let is_wait = |pid: &u32| {
            std::fs::read_to_string(format!("/proc/{pid}/cmdline")).is_ok_and(|line| line.contains("\0wait\0"))
        };
        let open =
            muster.processes().into_iter().filter(is_wait).flat_map(|pid| std::fs::read_dir(format!("/proc/{pid}/fd")));
        open.flatten().flatten().any(|fd| fd.path().read_link().is_ok_and(|file| file.as_os_str() == "/dev/tty"))
    };
    wait_until("the approval is asked for", || wait.stdout().contains("Run this plan?") && is_reading());
    muster.json(&["approve", &id]);
    wait_until("that is noticed", || wait.stdout().contains("settled elsewhere"));
    press("y\n").unwrap();
    wait_until("the late line is read", || !is_reading());

    model.release("asking");
    wait_until("the question waits for a line", || wait.stdout().contains("Which language?") && is_reading());
    assert_eq!(model.requests().len(), 1, "the agent was given an answer");
}
