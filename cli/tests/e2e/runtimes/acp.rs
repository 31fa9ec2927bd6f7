//! The real Gemini CLI and OpenCode, inside Muster's sandbox.

use muster_testkit::{Agent, Repo, Step, is_alive, tool, wait_for, wait_until};
use serde_json::json;

use super::{SPEC, assert_has, author_request, branch, machine, on_each, plan, tasks};

on_each!(a_subtask_is_done_and_reworked_in_one_conversation: gemini = Gemini, opencode = OpenCode);
fn a_subtask_is_done_and_reworked_in_one_conversation(agent: Agent) {
    let (muster, model) = machine(&[agent]);
    let repo = Repo::with_files(&[
        ("AGENTS.md", "Words of AGENTS.md\n"),
        (".claude/agents/builder.md", "---\nname: builder\ndescription: Builds.\n---\nWords of the role\n"),
        (".muster.toml", &format!("[mcp.demo]\ncommand = {:?}\n", tool("mcp-server-everything"))),
    ]);
    let (token, outside) = (muster.home().join("server.json"), muster.root().join("outside"));
    let write = match agent {
        Agent::Gemini => Step::tool("write_file", json!({"file_path": "a.txt", "content": "draft\n"})),
        _ => Step::tool("write", json!({"filePath": "a.txt", "content": "draft\n"})),
    };
    model.when("Still a draft").then([Step::write("a.txt", "final\n"), Step::result("Mended.")]);
    model.when(SPEC).then([
        Step::mcp("demo", "echo", json!({"message": "ping"})),
        Step::shell(format!("cat {}; touch {}", token.display(), outside.display())),
        write,
        Step::result("Drafted."),
    ]);
    let check = "grep -q final a.txt || { echo Still a draft; exit 1; }";
    let subtasks = json!([
        {"key": "job", "role": "builder", "spec": SPEC},
        {"key": "check", "kind": "verify", "depends_on": ["job"], "run": check},
    ]);
    let goal = muster.run_plan(&repo, &json!({"goal": "Try ACP", "subtasks": subtasks}).to_string()).success().json();

    assert_eq!(repo.show(branch(&goal), "a.txt"), "final\n");
    assert_eq!(goal["subtasks"][0]["result"], "Mended.");
    let rework = author_request(&model);
    assert_has(rework.tool_results()[0], "Echo: ping");
    assert_has(rework.tool_results()[1], "Permission denied");
    assert!(rework.mentions("Words of the role") && rework.mentions("Words of AGENTS.md"));
    assert!(!rework.mentions(&muster.api().token) && !outside.exists());
    assert!(tasks(&muster, &goal, "job").iter().all(|task| task["usage"]["input_tokens"].as_u64() > Some(0)));
}

on_each!(cancel_ends_a_running_command: gemini = Gemini, opencode = OpenCode);
fn cancel_ends_a_running_command(agent: Agent) {
    let (muster, model) = machine(&[agent]);
    let repo = Repo::new();
    model.when(SPEC).then([Step::shell("sleep 4321")]);
    let id = muster.start_plan(&repo, &plan(json!({})));
    let is_sleep =
        |pid: &u32| std::fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| line == b"sleep\x004321\0");
    let sleep = wait_for("the agent's command", || muster.processes().into_iter().find(is_sleep));
    muster.json(&["cancel", &id]);
    wait_until("the command to end", || !is_alive(sleep));
    assert_eq!(muster.wait_finished(&id)["status"], "cancelled");
}

#[test]
fn a_permission_request_is_refused_in_a_read_only_turn() {
    let (muster, model) = machine(&[Agent::Gemini]);
    let write = Step::tool("write_file", json!({"file_path": "a.txt", "content": "x"}));
    model.when(SPEC).then([write, Step::result("Looked.")]);
    let goal = muster.run_plan(Repo::new(), &plan(json!({"output": "text"}))).success().json();
    assert_has(&goal["subtasks"][0]["denials"], "edit was refused");
}
