//! Failures are told apart by the real CLIs' own error events.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{SystemTime, UNIX_EPOCH};

use muster_testkit::{Agent, Dialect, Model, Muster, Repo, Step, tool};
use serde_json::{Value, json};

use super::{
    SPEC, assert_has, author_request, branch, machine, machine_with, on_each, plan, run_author, tasks, transcript,
};

/// Claude Code meets usage limits only on a subscription.
const SUBSCRIPTION: &str = r#"
[runtimes.claude.env]
ANTHROPIC_API_KEY = ""
CLAUDE_CODE_OAUTH_TOKEN = "dummy-login-for-the-scripted-model"
"#;

fn in_seconds(seconds: u64) -> i64 {
    (SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() + seconds).try_into().unwrap()
}

fn dialect(agent: Agent) -> Dialect {
    if agent == Agent::Claude { Dialect::Anthropic } else { Dialect::Responses }
}

fn succeed_from_now(model: &Model) {
    model.when(SPEC).then([Step::write("done.txt", "done\n"), Step::result("Finished.")]);
}

fn runtime(muster: &Muster, agent: Agent) -> Value {
    let daemons = muster.api().get("/api/v1/daemons").ok();
    daemons[0]["runtimes"].as_array().unwrap().iter().find(|runtime| runtime["name"] == agent.name()).unwrap().clone()
}

on_each!(a_usage_limit_moves_work_to_another_runtime: claude = Claude, codex = Codex);
fn a_usage_limit_moves_work_to_another_runtime(limited: Agent) {
    let other = if limited == Agent::Claude { Agent::Codex } else { Agent::Claude };
    let order = format!("[{{runtime = {:?}}}, {{runtime = {:?}, effort = 'low'}}]", limited.name(), other.name());
    let config = format!("[routing]\nmedium = {order}\n{SUBSCRIPTION}");
    let (muster, model) = machine_with(&[Agent::Claude, Agent::Codex], &config);
    let (repo, reset) = (Repo::new(), in_seconds(3600));
    model.when(SPEC).dialect(dialect(limited)).then([Step::write("begun.txt", "x"), Step::usage_limit(reset)]);
    succeed_from_now(&model);

    let goal = muster.run_plan(&repo, &plan(json!({"complexity": "medium"}))).success().json();
    let tasks = tasks(&muster, &goal, "job");
    let runtimes: Vec<_> = tasks.iter().map(|task| task["route"]["runtime"].as_str().unwrap()).collect();
    assert_eq!(runtimes, [limited.name(), other.name()]);
    assert_has(author_request(&model).body, r#""effort":"low""#);
    assert_eq!(goal["subtasks"][0]["attempts"], 1);
    assert_eq!(tasks[0]["usage"]["input_tokens"], 1000, "the turn that was cut short still counts");
    assert_eq!(runtime(&muster, limited)["limited_until"], reset * 1000);
    assert_eq!(repo.files(branch(&goal)), ["README.md", "begun.txt", "done.txt"]);
}

on_each!(with_no_other_runtime_a_usage_limit_waits_for_the_reset: claude = Claude, codex = Codex);
fn with_no_other_runtime_a_usage_limit_waits_for_the_reset(agent: Agent) {
    let (muster, model) = machine_with(&[agent], if agent == Agent::Claude { SUBSCRIPTION } else { "" });
    let reset = Arc::new(OnceLock::new());
    let stated = reset.clone();
    model.when(SPEC).times(1).then([Step::with(move |_| Step::usage_limit(*stated.get_or_init(|| in_seconds(3))))]);
    model.when(SPEC).then([Step::result("Finished.")]);

    let goal = muster.run_plan(Repo::new(), &plan(json!({"output": "text"}))).success().json();
    let tasks = tasks(&muster, &goal, "job");
    assert_eq!((tasks.len(), &goal["subtasks"][0]["attempts"]), (2, &json!(1)));
    assert!(tasks[1]["started_at"].as_i64().unwrap() >= reset.get().unwrap() * 1000, "{tasks:#?}");
    assert_eq!(goal["usage"]["cost_estimated"], agent == Agent::Claude);
}

on_each!(a_refused_login_stops_at_once_and_says_how_to_log_in: claude = Claude, codex = Codex);
fn a_refused_login_stops_at_once_and_says_how_to_log_in(agent: Agent) {
    // With the CLIs' own retries, which would go on for up to three minutes.
    let retries = if agent == Agent::Claude { "runtimes.claude.env.CLAUDE_CODE_MAX_RETRIES = '10'" } else { "" };
    let (muster, model) = machine_with(&[agent], retries);
    let codex = std::fs::read_to_string(muster.user_home().join(".codex/config.toml")).unwrap_or_default();
    muster.write("home/.codex/config.toml", codex.replace("stream_max_retries = 0", ""));
    let logged_in = Arc::new(AtomicBool::new(false));
    let is_logged_in = logged_in.clone();
    model.when(SPEC).then([Step::with(move |_| {
        let is_logged_in = is_logged_in.load(Ordering::SeqCst);
        if is_logged_in { Step::result("Finished.") } else { Step::error(401, "Invalid API key") }
    })]);

    let repo = Repo::new();
    let goal = muster.run_plan(&repo, &plan(json!({"output": "text"}))).exits(3).json();
    let need = &goal["needs"][0];
    assert_eq!(need["kind"], "login");
    assert_has(&need["message"], if agent == Agent::Claude { "claude auth login" } else { "codex login" });
    assert!(model.requests().len() <= 3, "{} requests", model.requests().len());

    logged_in.store(true, Ordering::SeqCst);
    let answer = json!({"action": "answer", "need": need["id"], "choice": need["options"][0]});
    let id = goal["id"].as_str().unwrap();
    muster.api().post(&format!("/api/v1/goals/{id}/actions"), &answer).ok();
    let goal = muster.wait_finished(id);
    assert_eq!((&goal["status"], &goal["subtasks"][0]["attempts"]), (&json!("completed"), &json!(1)));
}

on_each!(a_transient_failure_resumes_in_place: claude = Claude, codex = Codex);
fn a_transient_failure_resumes_in_place(agent: Agent) {
    let (muster, model) = machine(&[agent]);
    let repo = Repo::new();
    model.when(SPEC).times(1).then([Step::shell("echo first-half | tee begun.txt"), Step::error(500, "Server error")]);
    succeed_from_now(&model);

    let goal = muster.run_plan(&repo, &plan(json!({}))).success().json();
    assert_eq!((tasks(&muster, &goal, "job").len(), &goal["subtasks"][0]["attempts"]), (2, &json!(1)));
    assert_has(author_request(&model).tool_results()[0], "first-half");
    assert_eq!(repo.files(branch(&goal)), ["README.md", "begun.txt", "done.txt"]);
    assert_eq!(goal["subtasks"][0]["usage"]["input_tokens"], 3000, "each request counts once");
}

on_each!(what_an_agent_writes_is_never_a_failure: claude = Claude, codex = Codex);
fn what_an_agent_writes_is_never_a_failure(agent: Agent) {
    let (muster, model) = machine(&[agent]);
    let words = "You've hit your usage limit. unexpected status 401 authentication_failed";
    let steps = vec![Step::Together(vec![Step::text(words), Step::shell(format!("echo \"{words}\" >&2; exit 1"))])];
    let (goal, _) = run_author(&muster, &model, &Repo::new(), json!({}), steps);
    assert_eq!(tasks(&muster, &goal, "job").len(), 1);
    assert_eq!(runtime(&muster, agent)["limited_until"], Value::Null);
}

#[test]
fn an_event_past_the_limit_is_dropped_with_a_mark_and_the_turn_goes_on() {
    let long_line = r#"case "$*" in *stream-json*) head -c 34000000 /dev/zero; echo;; esac; exec "$0" "$@""#;
    let command = json!(["sh", "-c", long_line, tool("claude")]);
    let (muster, model) = machine_with(&[Agent::Claude], &format!("runtimes.claude.command = {command}"));
    let (goal, _) = run_author(&muster, &model, &Repo::new(), json!({}), vec![]);
    assert_eq!(goal["subtasks"][0]["result"], "Finished.");
    assert_has(json!(transcript(&muster, &tasks(&muster, &goal, "job")[0])), "34000000 bytes was too long");
}

on_each!(rework_starts_afresh_when_the_conversation_is_gone: claude = Claude, codex = Codex);
fn rework_starts_afresh_when_the_conversation_is_gone(agent: Agent) {
    let (muster, model) = machine(&[agent]);
    let saved = muster.user_home().join(if agent == Agent::Claude { ".claude/projects" } else { ".codex/sessions" });
    model.when("Still a draft").wants("result").then([Step::write("a.txt", "final"), Step::result("Mended.")]);
    model.when(SPEC).wants("result").then([Step::write("a.txt", "draft"), Step::result("Drafted.")]);
    model.always().wants("verdict").times(1).then([Step::hold("judging"), Step::reject("job", "Still a draft")]);
    model.always().wants("verdict").then([Step::pass("Final.")]);
    let repo = Repo::new();
    let subtasks = json!([{"key": "job", "spec": SPEC}, {"key": "check", "kind": "verify", "depends_on": ["job"]}]);
    let id = muster.start_plan(&repo, &json!({"goal": "Lose a conversation", "subtasks": subtasks}).to_string());
    model.wait_held("judging");
    std::fs::remove_dir_all(saved).unwrap();
    model.release("judging");

    let goal = muster.wait_finished(&id);
    assert_eq!((repo.show(branch(&goal), "a.txt").as_str(), &goal["subtasks"][0]["attempts"]), ("final", &json!(2)));
}
