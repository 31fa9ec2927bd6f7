use base64::prelude::{BASE64_STANDARD, Engine};
use muster_protocol::link::{BlobChunk, Hello, ToDaemon, ToServer, Want};
use muster_protocol::{Failure, FailureKind, GoalContext, Outcome, Report};
use muster_testkit::{Api, wait_until};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::daemon::{Daemon, done, hello, route};
use crate::rig::{Rig, commands, each, refused, research};

on_both!(
    a_restart_keeps_the_leases_that_a_daemon_announces,
    a_silent_daemon_loses_its_task_and_its_late_report_decides_nothing,
    a_usage_limit_moves_work_and_is_remembered,
    blobs_and_bundles_are_kept_whole,
);

fn a_restart_keeps_the_leases_that_a_daemon_announces(mut rig: Rig) {
    let client = rig.start();
    let daemon = Daemon::join(&client, "d", 2);
    let goal = client.create("Two", commands(2));
    let (kept, forgotten) = (daemon.assigned(), daemon.assigned());

    let client = rig.start();
    let daemon = Daemon::welcomed(&client, Hello { leases: vec![kept.task.clone()], ..hello("d", 2) });
    let redone = daemon.assigned();
    assert_ne!(redone.task, forgotten.task);
    assert_eq!(redone.attempt, 1);
    [&kept, &kept, &forgotten, &redone].into_iter().for_each(|task| daemon.finish(task));
    daemon.work();
    assert_eq!(client.settled(&goal)["status"], "completed");
    let statuses = each(&client.get(&format!("/goals/{goal}/tasks")).ok(), "status");
    assert_eq!(statuses[..3], ["done", "interrupted", "done"]);
}

fn a_silent_daemon_loses_its_task_and_its_late_report_decides_nothing(rig: Rig) {
    let mut rig = rig.with("lease = '1s'");
    let client = rig.start();
    let silent = {
        let _inspector = Daemon::join(&client, "inspector", 0);
        client.create("One", commands(1));
        Daemon::connect(&client, hello("silent", 1), false)
    };
    silent.next();
    let first = silent.assigned();
    assert_eq!(silent.next(), None);

    let other = Daemon::join(&client, "other", 1);
    let second = other.assigned();
    let back = Daemon::welcomed(&client, Hello { leases: vec![first.task.clone()], ..hello("silent", 1) });
    assert_eq!(back.next(), Some(ToDaemon::Stop { task: first.task.clone() }));
    back.finish(&first);
    back.flush();
    assert_eq!(client.get(&format!("/tasks/{}", first.task)).ok()["status"], "interrupted");
    assert_eq!(client.goal(&second.context.goal)["status"], "running");
}

fn a_usage_limit_moves_work_and_is_remembered(mut rig: Rig) {
    let client = rig.start();
    let daemon = Daemon::join(&client, "d", 1);
    client.create("Research", research());
    let first = daemon.assigned();
    assert_eq!(route(&first).runtime, "claude");
    let limit = |resets_at| Outcome::Failed(Failure::new(FailureKind::UsageLimit { resets_at }, "no quota"));
    let now = || jiff::Timestamp::now().as_millisecond();
    daemon.report(Report { outcome: limit(Some(now() + 3_600_000)), ..done(&first) });
    let second = daemon.assigned();
    assert_eq!((&*route(&second).runtime, second.attempt), ("codex", 1));
    assert!(route(&second).reason.contains("claude is out of quota"));

    daemon.report(Report { outcome: limit(Some(now() + 700)), ..done(&second) });
    assert_eq!(route(&daemon.assigned()).runtime, "codex");

    let client = rig.start();
    let _daemon = Daemon::join(&client, "d", 1);
    assert_eq!(client.get("/advice").ok()["runtime"], "codex");
}

fn blobs_and_bundles_are_kept_whole(mut rig: Rig) {
    let client = rig.start();
    let (daemon, _other) = (Daemon::join(&client, "d", 0), Daemon::join(&client, "other", 0));
    let text = "<script>0123456789".repeat(200_000);
    let sha256 = hex::encode(Sha256::digest(&text));
    let upload = |text: &str| {
        let parts: Vec<_> = text.as_bytes().chunks(700_000).collect();
        for (at, part) in parts.iter().enumerate() {
            let (offset, last) = (at as u64 * 700_000, at + 1 == parts.len());
            daemon.send(ToServer::Blob(BlobChunk {
                sha256: sha256.clone(),
                offset,
                data: BASE64_STANDARD.encode(part),
                last,
            }));
        }
        daemon.flush();
    };
    upload("not what the hash says");
    refused(client.get(&format!("/artifacts/{sha256}")), 404, &sha256);
    upload(&text);
    let served = client.get(&format!("/artifacts/{sha256}"));
    assert!(served.body == text && served.headers["content-type"] == "text/plain; charset=utf-8");

    daemon.send(ToServer::Fetch { sha256: sha256.clone() });
    let mut fetched = vec![];
    while let Some(ToDaemon::Blob(chunk)) = daemon.next() {
        assert_eq!(chunk.offset, fetched.len() as u64);
        fetched.extend(BASE64_STANDARD.decode(chunk.data).unwrap());
        if chunk.last {
            break;
        }
    }
    assert!(fetched == text.as_bytes());

    daemon.send(ToServer::Bundle { commit: "stored".into(), sha256: sha256.clone() });
    let context = GoalContext { goal: client.create("One", commands(1)), ..GoalContext::default() };
    let stranger = Daemon::welcomed(&client, Hello { offer: Default::default(), ..hello("stranger", 0) });
    let stored = (&daemon, "stored", Some(&*sha256));
    let made = (&daemon, "known", Some("made by other"));
    for (asker, commit, blob) in [stored, made, (&daemon, "unknown", None), (&stranger, "stored", None)] {
        asker.send(ToServer::Want(Box::new(Want { context: context.clone(), commit: commit.into(), have: vec![] })));
        assert_eq!(asker.next(), Some(ToDaemon::Bundle { commit: commit.into(), sha256: blob.map(Into::into) }));
    }

    for (bytes, media_type) in [(&b"\x89PNG\r\n"[..], "image/png"), (b"", "text/plain; charset=utf-8")] {
        let artifact = Api::send(client.request("POST", "/artifacts?name=a").body(bytes)).ok();
        assert_eq!(artifact["sha256"], hex::encode(Sha256::digest(bytes)));
        let served = client.get(&format!("/artifacts/{}", artifact["sha256"].as_str().unwrap()));
        assert_eq!(served.headers["content-type"], media_type);
    }
}

#[test]
fn a_cancelled_task_is_told_to_stop_again_after_a_reconnect() {
    let mut rig = Rig::sqlite();
    let client = rig.start();
    let daemon = Daemon::join(&client, "d", 1);
    let goal = client.create("One", commands(1));
    let task = daemon.assigned().task;
    client.post(&format!("/goals/{goal}/actions"), json!({"action": "cancel"})).ok();
    assert_eq!(daemon.next(), Some(ToDaemon::Stop { task: task.clone() }));
    let again = Daemon::welcomed(&client, Hello { leases: vec![task.clone()], ..hello("d", 1) });
    assert_eq!((again.next(), daemon.next()), (Some(ToDaemon::Stop { task }), None));
}

#[test]
fn a_draining_daemon_gets_no_work() {
    let mut rig = Rig::sqlite();
    let client = rig.start();
    let daemon = Daemon::join(&client, "d", 1);
    client.post("/daemons/d/drain", json!(null)).ok();
    let goal = client.create("One", commands(1));
    wait_until("the subtask to say what it waits for", || {
        client.goal(&goal)["subtasks"][0]["waiting_for"] == "a daemon that offers this repository"
    });
    assert_eq!(each(&client.get("/daemons").ok(), "draining"), [true]);
    client.delete("/daemons/d/drain").ok();
    assert_eq!(daemon.assigned().context.goal, goal);
}

#[test]
fn a_daemon_of_another_protocol_is_told_what_to_do() {
    let mut rig = Rig::sqlite();
    let client = rig.start();
    let mut socket = client.socket("/link");
    socket.0.send(json!({"hello": {"protocol": 99, "version": "9.0", "shape": "new"}}).to_string().into()).unwrap();
    let reason = socket.next().unwrap()["refused"]["reason"].to_string();
    assert!(reason.contains("Muster 9.0") && reason.contains("install the same version"), "{reason}");
}
