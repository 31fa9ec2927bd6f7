//! Backups, restores and the move to PostgreSQL.

use muster_server::{backup, copy_database, restore};
use muster_testkit::Api;
use serde_json::{Value, json};

use crate::daemon::Daemon;
use crate::rig::{Client, REPO, Rig, block_on, commands, each, research};

on_both!(a_backup_of_a_running_server_restores_whole);

/// Gives every table something, and returns the paths that read it back.
fn fill(client: &Client) -> Vec<String> {
    Daemon::join(client, "d", 4).work();
    let goal = client.create("Commands", commands(100));
    client.settled(&goal);
    client.settled(&client.create("Research", research()));
    client.post("/goals", json!({"repo": REPO, "plan": {"subtasks": commands(1)}})).ok();
    client.post("/claims", json!({"repo": REPO, "paths": ["src"]})).ok();
    let file = Api::send(client.request("POST", "/artifacts").body("\0\u{1}bytes")).ok();
    let of_goal = ["tasks", "subtasks", "events"].map(|part| format!("/goals/{goal}/{part}"));
    let artifact = format!("/artifacts/{}", file["sha256"].as_str().unwrap());
    let general =
        ["/goals", "/inbox", "/claims", "/stats", "/tokens", &artifact, &format!("/tasks/{goal}-1/transcript")];
    general.map(String::from).into_iter().chain(of_goal).collect()
}

fn read(client: &Client, paths: &[String]) -> Vec<(u16, String)> {
    paths.iter().map(|path| client.get(path)).map(|response| (response.status, response.body)).collect()
}

fn titles(client: &Client) -> Vec<Value> {
    each(&client.get("/goals").ok()["goals"], "title")
}

fn a_backup_of_a_running_server_restores_whole(mut rig: Rig) {
    let client = rig.start();
    let paths = fill(&client);
    let (before, folder) = (read(&client, &paths), rig.home.root().join("saved"));
    let url = rig.config.server.database_url.clone();
    block_on(backup(&rig.home, url.as_deref(), &folder)).unwrap();
    assert!(block_on(backup(&rig.home, url.as_deref(), &folder)).unwrap_err().to_string().contains("already exists"));
    client.create("Later", commands(1));
    assert!(block_on(restore(&rig.home, &folder)).unwrap_err().to_string().contains("in use"));

    rig.stop();
    rig.config.server.database_url = None;
    block_on(restore(&rig.home, &folder)).unwrap();
    let client = rig.start();
    assert_eq!(read(&client, &paths), before);
    assert!(!titles(&client).contains(&json!("Later")));
}

#[test]
fn a_damaged_backup_replaces_nothing() {
    let mut rig = Rig::sqlite();
    let client = rig.start();
    let _daemon = Daemon::join(&client, "d", 0);
    client.create("Kept", commands(1));
    rig.stop();
    let folder = rig.home.folder("saved").unwrap();
    assert!(block_on(restore(&rig.home, &folder)).unwrap_err().to_string().contains("no Muster database"));
    for content in ["", "not a database, though it is long enough to have a header"] {
        std::fs::write(folder.join("muster.db"), content).unwrap();
        assert!(block_on(restore(&rig.home, &folder)).unwrap_err().to_string().contains("cannot restore"));
    }
    assert_eq!(titles(&rig.start()), ["Kept"]);
}

#[test]
fn a_home_moves_into_postgres_whole_and_goes_on() {
    let mut rig = Rig::postgres();
    let url = rig.config.server.database_url.take().unwrap();
    let client = rig.start();
    let paths = fill(&client);
    let before = read(&client, &paths);
    rig.stop();
    block_on(copy_database(&rig.home, &url)).unwrap();
    assert!(block_on(copy_database(&rig.home, &url)).unwrap_err().to_string().contains("name an empty one"));

    rig.config.server.database_url = Some(url);
    let client = rig.start();
    assert_eq!(read(&client, &paths), before);
    Daemon::join(&client, "d", 1).work();
    assert_eq!(client.settled(&client.create("Commands", commands(1)))["slug"], "commands-2");
}
