//! Several servers on one PostgreSQL.

use std::collections::BTreeSet;

use muster_protocol::link::{Hello, ToDaemon};
use muster_protocol::{ExecuteReply, Question, Reply, Report};
use muster_testkit::wait_until;
use serde_json::json;

use crate::daemon::{Daemon, done, hello};
use crate::rig::{REPO, Rig, Rival, commands, each, research};

#[test]
fn a_client_of_one_server_reaches_a_daemon_of_another() {
    let mut one = Rig::postgres();
    let mut two = one.peer();
    let near = one.start();
    let far = two.start().with_token(&json!(near.0.token));
    let daemon = Daemon::join(&near, "d", 1);

    let goal = far.create("One", commands(1));
    let task = daemon.assigned().task;
    let mut stream = far.socket(&format!("/tasks/{task}/stream"));
    for n in 1..=2 {
        daemon.print(&task, n..=n);
        assert_eq!(stream.next().unwrap()["n"], n);
    }
    far.post(&format!("/goals/{goal}/actions"), json!({"action": "cancel"})).ok();
    assert_eq!(daemon.next_order(), Some(ToDaemon::Stop { task }));
    Daemon::join(&near, "d", 1).work();
    assert_eq!(stream.next(), Err(1000));

    let token = far.with_token(&near.post("/tokens", json!({"name": "v", "access": "viewer"})).ok()["secret"]);
    let mut events = token.socket("/events");
    near.delete("/tokens/v").ok();
    while events.next().is_ok() {}
}

#[test]
fn two_servers_share_a_goal_and_show_the_same_events() {
    let mut one = Rig::postgres();
    let mut two = one.peer();
    let clients = [one.start(), two.start()];
    let streams = clients.each_ref().map(|client| client.socket("/events?after=0"));
    Daemon::join(&clients[0], "a", 2).work();
    Daemon::join(&clients[1], "b", 2).work();
    let goal = clients[0].create("Many", commands(60));
    assert_eq!(clients[1].settled(&goal)["status"], "completed");

    let [first, second] = streams.map(|mut stream| stream.until_completed(&goal));
    assert_eq!(first, second);
    assert_eq!(each(&json!(first), "seq"), (1..=first.len()).collect::<Vec<_>>());
    let tasks = clients[0].get(&format!("/goals/{goal}/tasks")).ok();
    assert_eq!(each(&tasks, "subtask").iter().filter(|key| key.is_string()).count(), 60);
}

#[test]
fn a_goal_steered_through_one_server_is_the_same_on_the_other() {
    let mut one = Rig::postgres();
    let mut two = one.peer();
    let (near, far) = (one.start(), two.start());
    let daemon = Daemon::join(&near, "d", 1);
    let goal = near.create("Grow", commands(2));
    let first = daemon.assigned();
    let added = json!([{"key": "more", "run": "true", "workspace": "none", "depends_on": ["c0"]}]);
    let actions = [
        json!({"action": "pause"}),
        json!({"action": "add_subtasks", "subtasks": added}),
        json!({"action": "skip", "key": "c1"}),
        json!({"action": "resume"}),
    ];
    for (action, client) in actions.into_iter().zip([&far, &far, &near, &far]) {
        client.post(&format!("/goals/{goal}/actions"), action).ok();
        assert_eq!(near.goal(&goal), far.goal(&goal));
    }
    daemon.finish(&first);
    daemon.work();
    assert_eq!(each(&far.settled(&goal)["subtasks"], "status"), ["completed", "skipped", "completed"]);
}

#[test]
fn claims_skip_a_goal_that_is_locked_and_come_back_to_it() {
    let mut rig = Rig::postgres();
    let client = rig.start();
    let inspector = Daemon::join(&client, "inspector", 0);
    let (locked, free) = (client.create("First", commands(1)), client.create("Second", commands(1)));
    let rival = Rival::locking(&rig, &format!("SELECT 1 FROM goal_run WHERE id = '{locked}' FOR UPDATE"));

    let daemon = Daemon::join(&client, "d", 2);
    let assignment = daemon.assigned();
    assert_eq!(assignment.context.goal, free);
    daemon.finish(&assignment);
    assert_eq!(client.settled(&free)["status"], "completed");
    assert_eq!(each(&client.get(&format!("/goals/{locked}/tasks")).ok(), "status"), ["queued"]);

    // It dies, and so tells nobody.
    drop((rival, inspector));
    assert_eq!(daemon.assigned().context.goal, locked);
}

#[test]
fn a_report_on_a_locked_goal_waits_unacknowledged_and_holds_up_nothing_else() {
    let mut rig = Rig::postgres();
    let client = rig.start();
    let daemon = Daemon::join(&client, "d", 2);
    let goals = [client.create("First", commands(1)), client.create("Second", commands(1))];
    let tasks = [daemon.assigned(), daemon.assigned()];
    let rival = Rival::locking(&rig, &format!("SELECT 1 FROM goal_run WHERE id = '{}' FOR UPDATE", goals[0]));

    tasks.iter().for_each(|task| daemon.finish(task));
    assert_eq!(daemon.next(), Some(ToDaemon::Reported { task: tasks[1].task.clone() }));
    assert_eq!(goals.each_ref().map(|goal| client.goal(goal)["status"].clone()), ["running", "completed"]);
    drop(rival);
    assert_eq!(daemon.next(), Some(ToDaemon::Reported { task: tasks[0].task.clone() }));
    assert_eq!(client.goal(&goals[0])["status"], "completed");
}

#[test]
fn servers_that_write_at_once_lease_each_task_once_and_agree_on_every_event() {
    let first = Rig::postgres();
    let mut rigs = [first.peer(), first.peer(), first];
    let clients = rigs.each_mut().map(Rig::start);
    let streams = clients.each_ref().map(|client| client.socket("/events?after=0"));
    clients.iter().enumerate().for_each(|(n, client)| Daemon::join(client, &format!("d{n}"), 3).work());
    let goals = std::thread::scope(|scope| {
        let makers =
            clients.each_ref().map(|client| scope.spawn(|| [(); 4].map(|()| client.create("Same\0", commands(12)))));
        makers.map(|maker| maker.join().unwrap()).concat()
    });

    let mut slugs = BTreeSet::new();
    for goal in &goals {
        let settled = clients[0].settled(goal);
        assert_eq!(each(&clients[1].get(&format!("/goals/{goal}/tasks")).ok(), "status"), ["done"; 12]);
        assert_eq!(clients[2].goal(goal)["subtasks"], settled["subtasks"]);
        slugs.insert(settled["slug"].to_string());
    }
    assert_eq!(slugs.len(), goals.len());
    let last = clients[0].create("Last", commands(1));
    let [a, b, c] = streams.map(|mut stream| stream.until_completed(&last));
    assert!(a == b && b == c);
    assert_eq!(each(&json!(a), "seq"), (1..=a.len()).collect::<Vec<_>>());
}

#[test]
fn of_claims_on_one_file_through_two_servers_only_one_holds() {
    let mut one = Rig::postgres();
    let mut two = one.peer();
    let clients = &[one.start(), two.start()];
    let _daemon = Daemon::join(&clients[0], "d", 1);
    for file in 0..10 {
        let mut statuses = std::thread::scope(|scope| {
            let claim = |n: usize| {
                let body = json!({"repo": REPO, "paths": [format!("f{file}")], "holder": format!("h{n}")});
                clients[n].post("/claims", body).status
            };
            [0, 1].map(|n| scope.spawn(move || claim(n))).map(|claimant| claimant.join().unwrap())
        });
        statuses.sort_unstable();
        assert_eq!(statuses, [201, 409]);
    }
}

#[test]
fn a_timer_that_three_servers_know_of_fires_once() {
    let first = Rig::postgres();
    let mut rigs = [first.peer(), first.peer(), first];
    let clients = rigs.each_mut().map(Rig::start);
    let daemon = Daemon::join(&clients[0], "d", 1);
    let goal = clients[0].create("Ask", research());
    let question = Question { text: "Which?".into(), deadline: "500ms".parse().ok(), ..Question::default() };
    let reply = Some(Reply::Execute(ExecuteReply { result: None, question: Some(question) }));
    daemon.report(Report { reply, ..done(&daemon.assigned()) });

    wait_until("the deadline", || clients.iter().all(|client| client.goal(&goal)["needs"][0]["overdue"] == true));
    let events = clients[1].get(&format!("/goals/{goal}/events")).body;
    assert_eq!(events.matches(r#""overdue":true"#).count(), 1, "{events}");
}

#[test]
fn a_dead_servers_daemons_move_or_lose_their_tasks() {
    let mut one = Rig::postgres().with("lease = '2s'");
    let mut two = one.peer();
    let (doomed, survivor) = (one.start(), two.start());
    let (moves, vanishes) = (Daemon::join(&doomed, "moves", 1), Daemon::join(&doomed, "vanishes", 1));
    let goal = survivor.create("Two", commands(2));
    let (kept, lost) = (moves.assigned(), vanishes.assigned());
    one.crash();

    let moved = Daemon::welcomed(&survivor, Hello { leases: vec![kept.task.clone()], ..hello("moves", 1) });
    moved.finish(&kept);
    moved.work();
    assert_eq!(survivor.settled(&goal)["status"], "completed");
    assert_eq!(survivor.get(&format!("/tasks/{}", lost.task)).ok()["status"], "interrupted");
    assert_eq!(each(&survivor.get("/daemons").ok(), "connected"), [true, false]);
}

#[test]
fn nothing_is_acknowledged_while_the_database_is_down_and_nothing_is_lost() {
    let mut rig = Rig::postgres();
    let client = rig.start();
    let mut events = client.socket("/events");
    let daemon = Daemon::join(&client, "d", 1);
    let goal = client.create("One", commands(1));
    let assignment = daemon.assigned();

    let mut postgres = rig.postgres.as_ref().unwrap().lock().unwrap();
    postgres.stop();
    daemon.finish(&assignment);
    assert_eq!(daemon.next(), None);
    assert!(client.0.is_healthy());
    assert_eq!(client.0.get("/readyz").status, 503);
    postgres.restart();
    wait_until("the server to be ready", || client.0.get("/readyz").status == 200);

    let daemon = Daemon::welcomed(&client, Hello { leases: vec![assignment.task.clone()], ..hello("d", 1) });
    daemon.finish(&assignment);
    daemon.work();
    assert_eq!(client.settled(&goal)["status"], "completed");
    assert_eq!(each(&client.get(&format!("/goals/{goal}/tasks?subtask=c0")).ok(), "status"), ["done"]);
    let mut seen = 0;
    while let Ok(event) = events.next() {
        seen += 1;
        assert_eq!(event["seq"], seen);
        if event["head"]["status"] == "completed" {
            break;
        }
    }
}
