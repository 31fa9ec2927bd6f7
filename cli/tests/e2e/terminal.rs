//! A person at a terminal.
#![cfg(target_os = "linux")]

use muster_testkit::{Agent, Model, Muster, Output, Process, Repo, Step};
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
    muster_testkit::wait_until("the tree shows the author done", || run.stdout().contains("1/2 · "));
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
