use muster_testkit::Api;
use serde_json::{Value, json};

use crate::daemon::Daemon;
use crate::rig::{REPO, Rig, commands, each, id, refused};

on_both!(a_goal_runs_and_outlives_its_server, goals_are_listed_searched_and_paged, a_repeated_request_makes_one_goal);

fn a_goal_runs_and_outlives_its_server(mut rig: Rig) {
    let client = rig.start();
    Daemon::join(&client, "d", 8).work();
    let goal = client.create("Many commands", commands(300));
    let finished = client.settled(&goal);
    assert_eq!((&finished["status"], &finished["done_count"]), (&json!("completed"), &json!(300)));

    let again = rig.start();
    assert_eq!(again.0.token, client.0.token);
    let read = again.goal(&goal[..5].to_uppercase());
    assert_eq!(Value::Null, read["error"]);
    assert_eq!(read["subtasks"], finished["subtasks"]);
    let tasks = again.get(&format!("/goals/{goal}/tasks?subtask=c299")).ok();
    assert_eq!(each(&tasks, "status"), ["done"]);
    assert_eq!(again.get(&format!("/tasks/{}/contract", id(&tasks[0]))).ok()["text"], "line 1 \0");
    assert_eq!(again.get(&format!("/goals/{goal}/subtasks/c7")).ok()["result"], "done");
    assert_eq!(again.get(&format!("/goals/{goal}/plan")).ok()["subtasks"], commands(300));
    // With no daemon, the roles come from their projection.
    assert_eq!(again.get("/roles?repo=/repo").ok()["roles"][1]["name"], "coder");
}

fn goals_are_listed_searched_and_paged(mut rig: Rig) {
    let client = rig.start();
    let _daemon = Daemon::join(&client, "d", 0);
    let mut ids: Vec<_> = (0..6).map(|_| client.create("Same name", commands(1))).collect();
    ids.push(client.create("Über 100% \0 odd\nand a SECOND line", commands(1)));
    client.post(&format!("/goals/{}/actions", ids[2]), json!({"action": "cancel"})).ok();

    let (mut slugs, mut before) = (vec![], String::new());
    loop {
        let page = client.get(&format!("/goals?limit=3&q=same&before={before}")).ok();
        slugs.extend(each(&page["goals"], "slug"));
        let Some(next) = page["next"].as_str() else { break };
        before = next.into();
    }
    slugs.sort_by_key(Value::to_string);
    assert_eq!(slugs, ["same-name", "same-name-2", "same-name-3", "same-name-4", "same-name-5", "same-name-6"]);

    let found = |query: &str| each(&client.get(&format!("/goals?{query}")).ok()["goals"], "id");
    assert_eq!(found("status=Cancelled,failed&repo=/repo/"), [&*ids[2]]);
    assert_eq!(found("q=second+%C3%BCber"), [&*ids[6]]);
    assert_eq!(found("q=%25"), [&*ids[6]]);
    assert!(found("q=%27%3F_%00").is_empty() && found("repo=/other").is_empty());
}

fn a_repeated_request_makes_one_goal(mut rig: Rig) {
    let client = rig.start();
    let _daemon = Daemon::join(&client, "d", 0);
    let post = |goal: &str| {
        let body = json!({"repo": REPO, "goal": goal, "plan": {"subtasks": commands(1)}});
        Api::send(client.request("POST", "/goals").header("Idempotency-Key", "k").json(&body))
    };
    let ids: Vec<_> = std::thread::scope(|scope| {
        let racing: Vec<_> = (0..4).map(|_| scope.spawn(|| id(&post("One").ok()))).collect();
        racing.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    assert_eq!(ids, [&*ids[0]; 4]);
    assert_eq!(post("One").status, 201);
    refused(post("Another"), 409, "different request");
    assert_eq!(each(&client.get("/goals").ok()["goals"], "id"), [&*ids[0]]);
}

#[test]
fn every_refusal_is_a_problem_that_names_its_cause() {
    let mut rig = Rig::sqlite();
    let client = rig.start();
    let plan = |subtasks: Value| json!({"repo": REPO, "plan": {"subtasks": subtasks}});
    refused(client.post("/goals", plan(commands(1))), 409, "muster daemon --repo /repo");
    let _daemon = Daemon::join(&client, "d", 0);

    refused(client.post("/goals", json!({"repo": "/repo/sub", "goal": "x"})), 400, "not a git repository");
    refused(client.post("/goals", json!({"repo": "repo", "goal": "x"})), 400, "absolute path");
    refused(client.post("/goals", plan(json!([{"key": "a", "run": "true", "depends_on": ["a"]}]))), 400, "a");
    refused(client.post("/goals", plan(json!([{"key": "a", "rum": "true"}]))), 400, "plan.subtasks[0].rum");
    refused(client.post("/goals", plan(commands(20_001))), 400, "20,000");
    let attachment = json!({"name": "a.png", "media_type": "image/png", "sha256": "0", "bytes": 1});
    refused(client.post("/goals", json!({"repo": REPO, "goal": "x", "attachments": [attachment]})), 400, "a.png");
    for (body, cause) in [("{", "EOF"), ("", "missing field `repo`"), (&"[".repeat(100_000), "JSON")] {
        refused(Api::send(client.request("POST", "/goals").body(body.to_owned())), 400, cause);
    }
    refused(Api::send(client.request("POST", "/goals").header("content-length", 17 << 20)), 413, "16 MB");
    refused(Api::send(client.request("POST", "/artifacts").body(vec![0; 17 << 20])), 413, "16 MB");
    refused(client.get("/goals?limit=many"), 400, "limit");
    refused(client.get("/goals?status=done"), 400, "completed");
    refused(client.get("/goals/%FF"), 400, "UTF-8");
    for path in ["/goals/abc", "/goals/%00/tasks", "/tasks/abc-1/transcript", "/tasks/-", "/artifacts/0", "/nothing"] {
        refused(client.get(path), 404, "");
    }
    assert!(client.delete("/goals").headers["allow"].to_str().unwrap().contains("POST"));
    refused(client.delete("/goals"), 405, "method");
    refused(client.get("/events"), 400, "pgrade");
    assert!(each(&client.get("/goals").ok()["goals"], "id").is_empty());

    let with_bom = format!("\u{feff}{}", plan(commands(1)));
    let goal = id(&Api::send(client.request("POST", "/goals").body(with_bom)).ok());
    refused(client.get(&format!("/goals/{goal}/subtasks/x")), 404, "`x`");
}

#[test]
fn a_home_has_one_server() {
    let mut rig = Rig::sqlite();
    rig.start();
    let refusal = rig.try_start().err().unwrap().to_string();
    assert!(refusal.contains(&format!("process {}", std::process::id())), "{refusal}");
}
