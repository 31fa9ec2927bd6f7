//! The inbox, notifications, claims, budgets and figures.

use muster_protocol::{ExecuteReply, Question, Reply, Report, Usage};
use muster_testkit::{wait_for, wait_until};
use serde_json::{Value, json};

use crate::daemon::{Daemon, done};
use crate::rig::{Client, REPO, Rig, commands, each, id, refused, research};

on_both!(
    answers_are_all_or_nothing,
    notifications_are_filtered_and_one_that_fails_blocks_nothing,
    a_claim_holds_a_subtask_back_and_leaves_a_trail,
    the_days_spending_is_counted_across_a_restart,
);

fn unapproved(client: &Client) -> Value {
    client.post("/goals", json!({"repo": REPO, "plan": {"goal": "Ask first", "subtasks": commands(1)}})).ok()
}

fn answers_are_all_or_nothing(mut rig: Rig) {
    let client = rig.start();
    Daemon::join(&client, "d", 1).work();
    let goals = [unapproved(&client), unapproved(&client)];
    let [one, two] = goals.each_ref().map(|goal| id(&goal["needs"][0]));
    let answer = |choices: &[(&str, &str)]| {
        let answers: Value = choices.iter().map(|(need, choice)| json!({"need": need, "choice": choice})).collect();
        client.post("/answers", json!({"answers": answers}))
    };
    refused(answer(&[(&one, "approve"), (&two, "perhaps")]), 400, "perhaps");
    refused(answer(&[(&one, "approve"), (&one, "approve")]), 409, &one);
    refused(answer(&[(&one, "approve"), ("nothing", "approve")]), 404, "nothing");
    assert_eq!(each(&client.get("/inbox").ok()["needs"], "id").len(), 2);

    answer(&[(&one, "approve"), (&two, "Approve")]).ok();
    goals.iter().for_each(|goal| assert_eq!(client.settled(&id(goal))["status"], "completed"));
    assert_eq!(client.get("/inbox").ok()["needs"], json!([]));
}

fn notifications_are_filtered_and_one_that_fails_blocks_nothing(rig: Rig) {
    let (all, urgent) = (rig.home.root().join("all"), rig.home.root().join("urgent"));
    let append = |file: &std::path::Path| format!(r#"command = ['sh', '-c', 'cat >> "$0"', '{}']"#, file.display());
    let mut rig = rig.with(&format!(
        "[[notify]]\ncommand = ['false']\n[[notify]]\n{}\n[[notify]]\n{}\nkinds = ['Mail', 'question']\nmin_priority = 'high'",
        append(&all),
        append(&urgent),
    ));
    let client = rig.start();
    let daemon = Daemon::join(&client, "d", 1);
    let mail = |id: &str, priority: &str| {
        let notice = json!({"id": id, "kind": "mail", "from": "x", "title": id, "body": "$(b)", "priority": priority});
        client.post("/notices", notice).ok()
    };
    mail("quiet", "normal");
    mail("loud", "high");
    client.delete("/notices/loud").ok();
    mail("loud", "high");
    assert_eq!(each(&client.get("/inbox").ok()["notices"], "id"), ["quiet"]);

    let goal = client.create("Research", research());
    let question = Question { text: "Which?".into(), deadline: "300ms".parse().ok(), ..Question::default() };
    let reply = Some(Reply::Execute(ExecuteReply { result: None, question: Some(question) }));
    daemon.report(Report { reply, ..done(&daemon.assigned()) });
    wait_until("the deadline", || client.goal(&goal)["needs"][0]["overdue"] == true);
    client.post(&format!("/goals/{goal}/actions"), json!({"action": "cancel"})).ok();

    let titles = |file: &std::path::Path, count: usize| {
        let text = wait_for("notifications", || {
            std::fs::read_to_string(file).ok().filter(|text| text.matches('\n').count() >= count)
        });
        text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["title"].clone()).collect::<Vec<_>>()
    };
    let overdue = "Overdue: Research";
    assert_eq!(titles(&all, 5), ["x: quiet", "x: loud", "Needs you: Research", overdue, "Cancelled: Research"]);
    assert_eq!(titles(&urgent, 2), ["x: loud", overdue]);
}

#[test]
fn a_webhook_that_failed_is_tried_again_after_a_restart() {
    let (posts, received) = std::sync::mpsc::channel();
    let fails = std::sync::Arc::new(std::sync::atomic::AtomicBool::new(true));
    let hook = axum::routing::post(async move |axum::Json(body): axum::Json<Value>| {
        posts.send(body).unwrap();
        let failed = fails.swap(false, std::sync::atomic::Ordering::Relaxed);
        if failed { axum::http::StatusCode::BAD_GATEWAY } else { axum::http::StatusCode::OK }
    });
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let mut rig = Rig::sqlite().with(&format!("[[notify]]\nwebhook = 'http://{}/'", listener.local_addr().unwrap()));
    runtime.spawn(axum::serve(listener, axum::Router::new().route("/", hook)).into_future());

    let client = rig.start();
    let _daemon = Daemon::join(&client, "d", 1);
    let goal = unapproved(&client);
    let first = received.recv_timeout(muster_testkit::DEADLINE).unwrap();
    assert_eq!((&first["kind"], &first["need"]), (&json!("approval"), &goal["needs"][0]["id"]));
    rig.start();
    assert_eq!(received.recv_timeout(muster_testkit::DEADLINE).unwrap(), first);
}

fn a_claim_holds_a_subtask_back_and_leaves_a_trail(mut rig: Rig) {
    let client = rig.start();
    let _daemon = Daemon::join(&client, "d", 1);
    let claim =
        |holder: &str, path: &str| client.post("/claims", json!({"repo": REPO, "paths": [path], "holder": holder}));
    let held = id(&claim("one", "src/").ok());
    refused(claim("two", "src/*.rs"), 409, "which one holds");
    refused(claim("two", "../up"), 400, "../up");

    let client = rig.start();
    let daemon = Daemon::join(&client, "d", 1);
    let goal = client.create("Edit", json!([{"key": "edit", "run": "true", "paths": ["src/lib.rs"]}]));
    assert!(client.goal(&goal)["subtasks"][0]["waiting_for"].as_str().unwrap().contains("which one holds"));
    client.delete(&format!("/claims/{held}")).ok();
    let assignment = daemon.assigned();
    assert_eq!(each(&client.get("/claims?repo=/repo").ok(), "goal"), [&*goal]);
    refused(client.delete(&format!("/claims/{}", assignment.task)), 409, &goal);
    daemon.finish(&assignment);
    daemon.flush();
    assert_eq!(client.get("/claims").ok(), json!([]));
    let caller = client.get("/info").ok()["name"].clone();
    assert_eq!(each(&client.get("/claims?all=true").ok(), "released_by"), [json!("edit"), caller]);
}

fn the_days_spending_is_counted_across_a_restart(rig: Rig) {
    // Both goals must fall on one UTC day.
    wait_until("midnight to pass", || jiff::Timestamp::now().as_second() % 86_400 < 86_400 - 60);
    let mut rig = rig.with("[budget.day]\nusd = 1.0");
    let client = rig.start();
    let daemon = Daemon::join(&client, "d", 1);
    let first = client.create("First", research());
    let usage = Usage { input_tokens: 10, output_tokens: 5, cost_usd: Some(1.25), ..Usage::default() };
    daemon.report(Report { usage, model: Some("big".into()), ..done(&daemon.assigned()) });
    daemon.work();
    client.settled(&first);
    let stats = client.get("/stats?days=1").ok();
    assert_eq!((&stats["by_model"][0]["name"], &stats["by_role"][0]["usage"]), (&json!("big"), &json!(usage)));
    assert_eq!(stats["by_day"][0]["name"], jiff::Timestamp::now().strftime("%F").to_string());

    let client = rig.start();
    Daemon::join(&client, "d", 1).work();
    let second = client.create("Second", research());
    let paused = client.settled(&second);
    assert!(paused["status"] == "paused" && paused["needs"][0]["message"].to_string().contains("$1.25 of $1.00"));
    client.post("/answers", json!({"answers": [{"need": paused["needs"][0]["id"], "choice": "1"}]})).ok();
    assert_eq!(client.settled(&second)["status"], "completed");
}
