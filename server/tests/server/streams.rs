use muster_protocol::link::ToDaemon;
use serde_json::{Value, json};

use crate::daemon::Daemon;
use crate::rig::{Rig, block_on, commands, each};

on_both!(events_resume_with_none_missed_or_doubled, a_transcript_is_stored_once_paged_and_followed);

fn events_resume_with_none_missed_or_doubled(mut rig: Rig) {
    let client = rig.start();
    let mut live = client.socket("/events?after=0");
    Daemon::join(&client, "d", 16).work();
    let other = client.create("Another", commands(2));
    client.settled(&other);
    // More events than one page of the store.
    let goal = client.create("Many", commands(100));
    let events = live.until_completed(&goal);
    let numbers = each(&json!(events), "seq");
    assert_eq!(numbers, (1..=events.len()).collect::<Vec<_>>());
    assert!(events.len() > 150);

    let client = rig.start();
    assert_eq!(client.socket("/events?after=7").until_completed(&goal), events[7..]);
    let own: Vec<&Value> = events.iter().filter(|event| event["goal"] == other).collect();
    assert_eq!(json!(client.socket(&format!("/events?after=0&goal={other}")).until_completed(&other)), json!(own));
    assert_eq!(client.get(&format!("/goals/{other}/events?after={}&limit=2", own[0]["seq"])).ok(), json!(own[1..3]));
}

#[test]
fn a_goal_is_cancelled_while_its_transcript_cannot_be_written() {
    use sqlx::{Connection, Executor};
    let mut rig = Rig::sqlite();
    let client = rig.start();
    let daemon = Daemon::join(&client, "d", 1);
    let goal = client.create("One", commands(1));
    let task = daemon.assigned().task;
    let file = sqlx::sqlite::SqliteConnectOptions::new().filename(rig.home.root().join("transcripts.db"));
    let mut writer = block_on(sqlx::SqliteConnection::connect_with(&file)).unwrap();
    block_on(writer.execute("BEGIN IMMEDIATE")).unwrap();

    daemon.print(&task, 1..=3);
    let cancelled = client.post(&format!("/goals/{goal}/actions"), json!({"action": "cancel"})).ok();
    assert_eq!(cancelled["status"], "cancelled");
    assert_eq!(daemon.next(), Some(ToDaemon::Stop { task: task.clone() }));
    block_on(writer.execute("ROLLBACK")).unwrap();
    assert_eq!(daemon.next(), Some(ToDaemon::OutputStored { task, n: 3 }));
}

fn a_transcript_is_stored_once_paged_and_followed(mut rig: Rig) {
    let client = rig.start();
    let daemon = Daemon::join(&client, "d", 1);
    let goal = client.create("One", commands(1));
    let assignment = daemon.assigned();
    let task = &assignment.task;
    daemon.print(task, 1..=3);
    assert_eq!(daemon.next(), Some(ToDaemon::OutputStored { task: task.clone(), n: 3 }));

    let mut stream = client.socket(&format!("/tasks/{task}/stream?after=2"));
    assert_eq!(stream.next().unwrap()["n"], 3);
    daemon.print(task, 2..=1200);
    daemon.finish(&assignment);
    daemon.work();
    (4..=1200).for_each(|n| assert_eq!(stream.next().unwrap()["n"], n));
    assert_eq!(stream.next(), Err(1000));
    let page = client.get(&format!("/tasks/{task}/transcript?after=1000&limit=2")).ok();
    assert_eq!((each(&page["entries"], "n"), &page["total"]), (vec![json!(1001), json!(1002)], &json!(1200)));

    client.settled(&goal);
    let gc = |request| client.post("/gc", request).ok()["items"].clone();
    let total = || client.get(&format!("/tasks/{task}/transcript")).ok()["total"].clone();
    assert_eq!(gc(json!({"apply": true})), json!([]));
    assert_eq!((each(&gc(json!({"older_than": "0s"})), "goal"), total()), (vec![json!(goal)], json!(1200)));
    gc(json!({"older_than": "0s", "apply": true}));
    assert_eq!(total(), 0);
}
