//! Finding the CLIs, their logins, and what they lack.

use std::os::unix::fs::symlink;

use muster_testkit::{Agent, Model, Muster, Repo, Step, tool};
use serde_json::json;

use super::{SPEC, assert_has, author_request, branch, machine, model, on_each, plan, run_author, tasks, transcript};

/// A machine with no `config.toml`, whose whole `PATH` is a scratch folder with this agent and a few programs.
/// The agent's login is in the environment and in its own settings, as a person would have it.
fn unconfigured(agent: Agent, model: &Model) -> Muster {
    let programs = ["sh", "bash", "env", "mkdir", "dirname", "cat"];
    let mut muster = programs.into_iter().fold(crate::muster(), Muster::with_program);
    let bin = muster.root().join("bin");
    symlink(tool(agent.name()), bin.join(agent.name())).unwrap();
    for (name, value) in agent.configure(model.url(), &muster.user_home())["env"].as_object().unwrap() {
        muster = muster.with_env(name, value.as_str().unwrap());
    }
    std::fs::remove_file(muster.home().join("config.toml")).unwrap();
    muster.with_env("PATH", bin)
}

on_each!(a_cli_on_the_path_works_with_no_configuration: claude = Claude, codex = Codex);
fn a_cli_on_the_path_works_with_no_configuration(agent: Agent) {
    let model = model();
    let muster = unconfigured(agent, &model).with_env("CLAUDECODE", "1").with_env("UNRELATED", "not passed on");
    muster.up();
    let repo = Repo::new();
    let (goal, results) = run_author(&muster, &model, &repo, json!({}), vec![Step::shell("env")]);
    assert_eq!(goal["subtasks"][0]["runtime"], agent.name());
    assert_eq!(repo.show(branch(&goal), "done.txt"), "done\n");
    assert!(results[0].contains("USER=tester") && !results[0].contains("UNRELATED"), "{}", results[0]);
    assert_has(muster.run_in(&repo, &["doctor"]).stdout, "_API_KEY");
}

#[test]
fn without_its_sandbox_claude_gets_no_shell_and_muster_says_so() {
    let model = model();
    let muster = unconfigured(Agent::Claude, &model);
    std::fs::remove_file(muster.root().join("bin/socat")).unwrap();
    muster.up();
    let repo = Repo::new();
    assert_has(muster.run_in(&repo, &["doctor"]).stdout, "install bubblewrap and socat");

    let write = Step::tool("Write", json!({"file_path": "new.txt", "content": "x"}));
    let (goal, _) = run_author(&muster, &model, &repo, json!({}), vec![write]);
    assert!(!author_request(&model).offers("Bash"));
    assert_eq!(repo.files(branch(&goal)), ["README.md", "new.txt"]);
    assert_has(&goal["notices"], "no shell");
}

#[test]
fn without_socat_codex_keeps_its_limits_and_says_what_is_missing() {
    let model = model();
    let muster = unconfigured(Agent::Codex, &model);
    std::fs::remove_file(muster.root().join("bin/socat")).unwrap();
    muster.up();
    let repo = Repo::with_files(&[(".muster.toml", "[[services]]\nname = 'db'\nrun = 'cat'\n")]);
    let (goal, results) =
        run_author(&muster, &model, &repo, json!({}), vec![Step::shell("echo proxy=$CODEX_NETWORK_PROXY_ACTIVE")]);
    assert_has(&results[0], "proxy=1");
    assert_has(json!(transcript(&muster, &tasks(&muster, &goal, "job")[0])), "install socat");
}

#[test]
fn run_says_before_approval_that_a_runtime_is_not_logged_in() {
    let model = model();
    let muster = unconfigured(Agent::Claude, &model).with_env("ANTHROPIC_API_KEY", "");
    muster.up();
    let plan = muster.write("plan.json", plan(json!({})));
    let output = muster.run_in(Repo::new(), &["run", "--plan", &plan]).exits(3);
    assert_has(output.stdout + &output.stderr, "claude auth login");
    assert!(model.requests().is_empty());
}

on_each!(a_takeover_opens_the_same_conversation: claude = Claude, codex = Codex);
fn a_takeover_opens_the_same_conversation(agent: Agent) {
    let (muster, model) = machine(&[agent]);
    let repo = Repo::new();
    model.when(SPEC).then([Step::write("begun.txt", "x"), Step::hold("busy"), Step::result("Finished.")]);
    let id = muster.start_plan(&repo, &plan(json!({})));
    model.wait_held("busy");
    let api = muster.api();
    api.post(&format!("/api/v1/goals/{id}/actions"), &json!({"action": "take_over", "key": "job"})).ok();
    muster.wait_goal(&id, |goal| goal["stalled"] == true);

    let checkout = api.post(&format!("/api/v1/goals/{id}/checkout"), &json!({"subtask": "job"})).ok();
    let command: Vec<String> = serde_json::from_value(checkout["command"].clone()).unwrap();
    assert_eq!(command[1], if agent == Agent::Claude { "--resume" } else { "resume" });
    assert_has(json!(author_request(&model).headers), &command[2]);
    assert!(std::path::Path::new(checkout["path"].as_str().unwrap()).join("begun.txt").exists());
}
