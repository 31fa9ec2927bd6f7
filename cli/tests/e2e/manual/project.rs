//! The project that a reader of the manual has, and a model that can do its running example.

use muster_testkit::{Model, Repo, Step};
use serde_json::json;

/// The file that every author writes.
pub const WORK: &str = "src/json.sh";

pub fn repo() -> Repo {
    Repo::with_files(&[
        ("Makefile", "test:\n\tset -e; for file in tests/*.sh; do sh $$file; done\n"),
        ("src/report.sh", "echo sales: 3\n"),
        ("tests/report.sh", "sh src/report.sh | grep sales\n"),
    ])
}

/// The manual's words on which an author asks a question, and those of its answers.
const ASKS_ON: [&str; 2] = ["The text output must not change.", "move to Redis"];
const ANSWERS: [&str; 2] = ["keep it short", "keep the old name"];

pub fn model() -> Model {
    let model = Model::start();
    let plan = json!({"subtasks": [
        {"key": "flag", "title": "The flag", "role": "coder", "spec": "Print the report as JSON."},
        {"key": "review", "title": "A review", "kind": "verify", "depends_on": ["flag"], "spec": "Read the change."},
    ]});
    let question = json!({"question": {"text": "Which name?", "options": ["--json", "--format json"]}});
    let work = [
        Step::write(WORK, "echo '{\"sales\": 3}'\n"),
        Step::write("tests/json.sh", "sh src/json.sh | grep '{'\n"),
        Step::result("The report can be printed as JSON."),
    ];
    model.when("").wants("subtasks").then([Step::json(plan)]);
    model.when("").wants("verdict").then([Step::pass("It does what was asked.")]);
    for (words, answer) in ASKS_ON.into_iter().zip(ANSWERS) {
        model.when(words).unless(answer).wants("result").then([Step::json(question.clone())]);
    }
    model.when("").wants("result").then(work);
    model.always().then([Step::text("All is well.")]);
    model
}
