//! The real agent CLIs, driven through the binary against a scripted model.

mod access;
mod acp;
mod context;
mod failures;
mod network;
mod setup;

use muster_testkit::{Agent, Model, Muster, Repo, Step};
use serde_json::{Value, json};

/// The objective of the one subtask in [`plan`].
const SPEC: &str = "Do the scripted job";

/// A running Muster with these runtimes, and the model that they talk to.
fn machine(agents: &[Agent]) -> (Muster, Model) {
    machine_with(agents, "")
}

fn machine_with(agents: &[Agent], config: &str) -> (Muster, Model) {
    let model = model();
    let muster = crate::muster().with_agents(&model, agents).with_config(config);
    muster.up();
    (muster, model)
}

/// A model that answers any request for free text, which is the summary.
fn model() -> Model {
    let model = Model::start();
    model.always().wants_text().then([Step::text("A summary.")]);
    model
}

/// A plan of one subtask, with more of its fields.
fn plan(fields: Value) -> String {
    let mut subtask = json!({"key": "job", "spec": SPEC});
    subtask.as_object_mut().unwrap().extend(fields.as_object().cloned().unwrap());
    json!({"goal": "Try a runtime", "subtasks": [subtask]}).to_string()
}

/// Runs one author that takes these steps, writes a file and replies. Returns the goal and what each step gave it.
#[track_caller]
fn run_author(muster: &Muster, model: &Model, repo: &Repo, fields: Value, steps: Vec<Step>) -> (Value, Vec<String>) {
    let ending = [Step::write("done.txt", "done\n"), Step::result("Finished.")];
    model.when(SPEC).then(steps.into_iter().chain(ending));
    let goal = muster.run_plan(repo, &plan(fields)).success().json();
    let results = author_request(model).tool_results().into_iter().map(String::from).collect();
    (goal, results)
}

/// The author's last request.
#[track_caller]
fn author_request(model: &Model) -> muster_testkit::Request {
    model.requests_with(SPEC).into_iter().rfind(|request| request.wants("result")).expect("an author ran")
}

/// A subtask's tasks, oldest first.
fn tasks(muster: &Muster, goal: &Value, key: &str) -> Vec<Value> {
    let path = format!("/api/v1/goals/{}/tasks?subtask={key}", goal["id"].as_str().unwrap());
    serde_json::from_value(muster.api().get(&path).ok()).unwrap()
}

fn transcript(muster: &Muster, task: &Value) -> Vec<Value> {
    let path = format!("/api/v1/tasks/{}/transcript", task["id"].as_str().unwrap());
    serde_json::from_value(muster.api().get(&path).ok()["entries"].take()).unwrap()
}

fn branch(goal: &Value) -> &str {
    goal["branch"].as_str().unwrap_or_else(|| panic!("no branch: {goal:#}"))
}

#[track_caller]
fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in: {text}");
}

/// One test for each of these runtimes, from a function that takes an [`Agent`].
macro_rules! on_each {
    ($test:ident: $($name:ident = $agent:ident),+) => {
        mod $test {
            $(#[test]
            fn $name() {
                super::$test(muster_testkit::Agent::$agent);
            })+
        }
    };
}
use on_each;
