//! A goal's whole life on the real Claude Code and Codex, watched in a real browser.

use std::path::Path;

use muster_testkit::{Agent, Dialect, Model, Muster, Process, Repo, Step, wait_until};
use serde_json::{Value, json};

const GOAL: &str = "Add a greeting API and a page that shows it";
const FINDING: &str = "The page says Helo, with one l";

fn project() -> Repo {
    let role = |name: &str, words: &str| format!("---\nname: {name}\ndescription: {words}\n---\nYou are the {name}.\n");
    Repo::with_files(&[
        ("README.md", "# Greeter\n"),
        (".claude/agents/api-builder.md", &role("api-builder", "Builds HTTP handlers.")),
        ("roles/page-builder.md", &role("page-builder", "Builds web pages.")),
        ("agents/inspector.md", &role("inspector", "Reads every line.")),
    ])
}

fn script(model: &Model) {
    let plan = json!({"subtasks": [
        {"key": "api", "title": "The API", "role": "api-builder", "runtime": "claude", "spec": "Write api.js."},
        {"key": "page", "title": "The page", "role": "page-builder", "runtime": "codex", "spec": "Write page.html."},
        {"key": "review", "title": "The review", "kind": "verify", "depends_on": ["api", "page"], "role": "inspector",
         "spec": "Check the spelling."},
        {"key": "notes", "title": "Release notes", "output": "text", "depends_on": ["review"], "runtime": "claude",
         "spec": "Draft the release notes."},
    ]});
    let read = |path: &str| Step::tool("Read", json!({"file_path": path}));
    let look = || Step::shell("cat api.js page.html | tee scribble.txt");
    model.always().wants_text().then([Step::text("The greeting is served and shown.")]);
    model.when(GOAL).wants("subtasks").then([Step::json(plan)]);
    model.when(GOAL).wants("verdict").times(1).then([look(), Step::hold("review"), Step::reject("The page", FINDING)]);
    model.when(GOAL).wants("verdict").then([look(), Step::pass("Spelled correctly throughout.")]);
    model.when("Draft the release notes.").then([read("api.js"), read("page.html"), Step::result("We now greet.")]);
    model.when(FINDING).then([
        Step::hold("rework"),
        Step::write("page.html", "<p>Hello</p>\n"),
        Step::result("The page is spelled right."),
    ]);
    model.when("Write api.js.").then([
        Step::tool("Write", json!({"file_path": "api.js", "content": "export const greeting = 1;\n"})),
        Step::hold("api"),
        Step::result("The API exports a greeting."),
    ]);
    model.when("Write page.html.").then([
        Step::write("page.html", "<p>Helo</p>\n"),
        Step::hold("page"),
        Step::result("A first page."),
    ]);
}

/// Chromium on the goal's page. It prints the tree's statuses each time they change, and never reloads.
struct Browser(Process);

impl Browser {
    fn open(muster: &Muster, goal: &str) -> Self {
        let link = muster.api().post("/api/v1/login-codes", &json!({})).ok();
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../web/scripts/watch-tree.mjs");
        let mut node = muster.program("node");
        node.arg(script).args([link["url"].as_str().unwrap(), goal]);
        node.envs(["PATH", "CHROMIUM"].into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        Self(muster.spawn(&mut node))
    }

    #[track_caller]
    fn sees(&self, wanted: [&str; 4]) {
        wait_until(&format!("the browser to show {wanted:?}"), || {
            let is_running = self.0.is_running();
            let shown = self.0.stdout().lines().last().and_then(|line| serde_json::from_str(line).ok());
            let shown: Value = shown.unwrap_or_default();
            let is_shown = ["api", "page", "review", "notes"].map(|key| &shown["subtasks"][key]["status"]) == wanted;
            assert!(is_shown || is_running, "the browser ended at {shown}: {}", self.0.stderr());
            is_shown
        });
    }
}

/// All that a person could notice about their checkout.
fn checkout_state(repo: &Repo) -> [String; 4] {
    let status = repo.git(&["status", "--porcelain", "--branch", "--ignored"]);
    [repo.head(), status, repo.git(&["diff"]), repo.git(&["reflog"])]
}

#[test]
fn a_goal_is_planned_built_on_two_runtimes_rejected_reworked_and_delivered() {
    let (model, repo) = (Model::start(), project());
    script(&model);
    repo.write("README.md", "# Greeter, with an edit that is not committed\n");
    let before = checkout_state(&repo);
    let muster = crate::muster().with_agents(&model, &[Agent::Claude, Agent::Codex]);
    muster.up();

    let created = muster.run_in(&repo, &["run", GOAL, "--detach", "--json"]).success().json();
    let id = created["id"].as_str().unwrap();
    muster.wait_goal(id, |goal| goal["status"] == "awaiting_approval");
    let planning = &model.requests()[0];
    for role in ["api-builder", "Builds web pages.", "inspector"] {
        assert!(planning.mentions(role), "the planner was not told of {role}");
    }
    let browser = Browser::open(&muster, id);
    browser.sees(["pending"; 4]);

    muster.json(&["approve", id]);
    model.wait_held("api");
    model.wait_held("page");
    browser.sees(["running", "running", "pending", "pending"]);
    model.release("api");
    model.release("page");
    model.wait_held("review");
    browser.sees(["completed", "completed", "running", "pending"]);
    model.release("review");
    model.wait_held("rework");
    browser.sees(["completed", "running", "pending", "pending"]);
    model.release("rework");
    let goal = muster.json(&["wait", id]);
    browser.sees(["completed"; 4]);

    assert_eq!((&goal["status"], &goal["verification"]), (&json!("completed"), &json!("verified")));
    assert_eq!(goal["summary"], "The greeting is served and shown.");
    let tasks = |key: &str| muster.api().get(&format!("/api/v1/goals/{id}/tasks?subtask={key}")).ok();
    let (api, page) = (tasks("api"), tasks("page"));
    let runtimes = |tasks: &Value| {
        tasks.as_array().unwrap().iter().map(|task| task["route"]["runtime"].clone()).collect::<Value>()
    };
    assert_eq!([runtimes(&api), runtimes(&page)], [json!(["claude"]), json!(["codex", "codex"])]);

    // The rework has the findings in its contract, and goes on in the author's conversation.
    let contract = muster.api().get(&format!("/api/v1/tasks/{}/contract", page[1]["id"].as_str().unwrap())).ok();
    assert!(contract["text"].as_str().unwrap().contains(FINDING), "{contract}");
    let rework = model.requests_with(FINDING).into_iter().rfind(|request| request.wants("result")).unwrap();
    assert_eq!(rework.dialect, Dialect::Responses);
    assert!(rework.mentions("A first page.") && rework.system.contains("You are the page-builder."));
    assert_eq!((&page[0]["usage"]["input_tokens"], &page[1]["usage"]["input_tokens"]), (&json!(2000), &json!(2000)));

    let notes = model.requests_with("Draft the release notes.").into_iter().rfind(|r| r.wants("result")).unwrap();
    for result in ["The API exports a greeting.", "The page is spelled right.", "Spelled correctly throughout."] {
        assert!(notes.prompts().contains(result), "the last subtask was not given {result:?}");
    }
    let files = notes.tool_results();
    assert!(files[0].contains("export const greeting") && files[1].contains("<p>Hello</p>"), "{files:?}");

    let branch = goal["branch"].as_str().unwrap();
    assert_eq!(repo.git(&["diff", "--name-only", "main", branch]), "api.js\npage.html");
    assert_eq!(repo.show(branch, "page.html"), "<p>Hello</p>\n");
    let history = repo.git(&["log", "--patch", branch]);
    assert!(!history.contains(page[0]["commit"].as_str().unwrap()) && !history.contains("Helo<"), "{history}");
    assert_eq!(checkout_state(&repo), before);
}
