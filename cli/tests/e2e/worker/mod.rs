//! The daemon's side of a goal: faults, gates, services, contracts and other machines.

mod chaos;
mod contracts;
mod faults;
mod gates;
mod machines;
mod services;

use std::path::PathBuf;

use muster_testkit::{Muster, wait_for};
use serde_json::{Value, json};

/// A scratch machine whose commands may write in [`shared`], which is how they and the test see each other.
fn machine() -> Muster {
    let muster = crate::muster();
    std::fs::create_dir(shared(&muster, "")).expect("create the shared folder");
    let config = format!("sandbox_write = [{:?}]", shared(&muster, ""));
    muster.with_config(&config)
}

fn shared(muster: &Muster, name: &str) -> PathBuf {
    muster.root().join("shared").join(name)
}

/// `text`, with `@/` standing for the shared folder.
fn script(muster: &Muster, text: &str) -> String {
    text.replace("@/", &shared(muster, "").display().to_string())
}

/// The lines of a shared file; none if it is missing.
fn lines(muster: &Muster, name: &str) -> Vec<String> {
    std::fs::read_to_string(shared(muster, name)).unwrap_or_default().lines().map(String::from).collect()
}

/// Waits for a command to write a process id in a shared file.
fn wait_pid(muster: &Muster, name: &str) -> u32 {
    wait_for(name, || lines(muster, name).first()?.parse().ok())
}

fn signal(muster: &Muster, name: &str) {
    std::fs::write(shared(muster, name), "").expect("write the signal");
}

fn plan(muster: &Muster, subtasks: Value) -> String {
    script(muster, &json!({"goal": "Do the work", "subtasks": subtasks}).to_string())
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("not a list: {value}"))
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not text: {value}"))
}

/// A subtask's tasks, oldest first.
fn tasks(muster: &Muster, goal: &Value, key: &str) -> Vec<Value> {
    list(&muster.api().get(&format!("/api/v1/goals/{}/tasks?subtask={key}", text(&goal["id"]))).ok()).to_vec()
}

fn transcript(muster: &Muster, task: &Value) -> Vec<Value> {
    let mut entries = Vec::new();
    loop {
        let path = format!("/api/v1/tasks/{}/transcript?after={}", text(&task["id"]), entries.len());
        let page = muster.api().get(&path).ok();
        if list(&page["entries"]).is_empty() {
            return entries;
        }
        entries.extend_from_slice(list(&page["entries"]));
    }
}

/// The texts of a transcript's entries of one type, joined.
fn said(entries: &[Value], kind: &str) -> String {
    entries.iter().filter(|entry| entry["type"] == kind).map(|entry| text(&entry["text"])).collect()
}

fn artifact(muster: &Muster, artifact: &Value) -> String {
    let response = muster.api().get(&format!("/api/v1/artifacts/{}", text(&artifact["sha256"])));
    assert_eq!(response.status, 200, "{}", response.body);
    response.body
}
