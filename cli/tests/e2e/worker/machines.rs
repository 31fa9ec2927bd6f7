//! Daemons with homes and clones of their own.

use std::path::Path;

use muster_testkit::{Muster, Process, Repo, wait_until};
use serde_json::json;

use super::{list, plan, text};

/// Another machine, with a clone of the repository as it is now and no way back to it.
fn other_machine(repo: &Repo) -> Muster {
    let other = crate::muster();
    let clone = other.root().join("clone").display().to_string();
    repo.git(&["clone", "--quiet", "--no-local", ".", &clone]);
    repo.git(&["-C", &clone, "remote", "remove", "origin"]);
    other
}

fn join(server: &Muster, other: &Muster, name: &str, repo: &Path) -> Process {
    let api = server.api();
    let code = api.post("/api/v1/join-codes", &json!({})).ok();
    let mut command = other.command(&["daemon", "--server", &api.url, "--join", text(&code["secret"])]);
    let daemon = other.spawn(command.args(["--name", name, "--label", name, "--repo"]).arg(repo));
    wait_until("the daemon to connect", || is_connected(server, name));
    daemon
}

fn is_connected(server: &Muster, name: &str) -> bool {
    list(&server.api().get("/api/v1/daemons").ok()).iter().any(|it| it["name"] == name && it["connected"] == true)
}

#[test]
fn code_follows_the_graph_and_outlives_the_machine_that_made_it() {
    let (server, home, repo) = (crate::muster(), crate::muster(), Repo::new());
    let (left, right) = (other_machine(&repo), other_machine(&repo));
    repo.write("unpushed.txt", "base\n").commit("A base that no other clone has");
    server.server();
    join(&server, &home, "home", repo.path());
    let lost = join(&server, &left, "left", &left.root().join("clone"));
    let subtasks = json!([
        {"key": "a", "labels": ["left"], "run": "cat unpushed.txt > a.txt"},
        {"key": "b", "labels": ["home"], "run": "echo b > b.txt"},
        {"key": "c", "labels": ["left"], "depends_on": ["a", "b"], "run": "cat a.txt b.txt > c.txt"},
        {"key": "d", "labels": ["right"], "depends_on": ["c"], "run": "cat c.txt > d.txt"},
    ]);
    let id = server.start_plan(&repo, &plan(&server, subtasks));
    server.wait_goal(&id, |goal| goal["subtasks"][2]["status"] == "completed");

    lost.kill();
    std::fs::remove_dir_all(left.root().join("clone")).unwrap();
    join(&server, &right, "right", &right.root().join("clone"));

    let goal = server.wait_finished(&id);
    assert_eq!(goal["status"], "completed", "{goal:#}");
    assert_eq!(repo.show(text(&goal["branch"]), "d.txt"), "base\nb\n");
    assert!(server.api().get(&format!("/api/v1/goals/{id}/diff?subtask=a")).body.contains("a.txt"));
    server.run_in(&repo, &["accept", &id, "--unverified"]).success();
    assert_eq!(repo.read("d.txt"), "base\nb\n");
}

#[test]
fn a_join_code_works_once_and_a_revoked_daemon_is_told() {
    let (server, other, repo) = (crate::muster(), crate::muster(), Repo::new());
    server.server();
    let api = server.api();
    let first = join(&server, &other, "far", repo.path());
    first.interrupt().success();
    wait_until("the daemon to leave", || !is_connected(&server, "far"));
    let again = other.spawn(other.command(&["daemon", "--name", "far"]).current_dir(repo.path()));
    wait_until("the kept token to be used", || is_connected(&server, "far"));

    let elsewhere = Repo::with_files(&[("other.txt", "")]);
    let refused = api.post("/api/v1/goals", &json!({"repo": elsewhere.path(), "goal": "Read it"}));
    assert_eq!(refused.status, 409, "{}", refused.body);

    let tokens = api.get("/api/v1/tokens").ok();
    let name = text(&list(&tokens).iter().find(|token| token["access"] == "daemon").unwrap()["name"]).to_owned();
    muster_testkit::Api::send(api.request("DELETE", &format!("/api/v1/tokens/{name}")).bearer_auth(&api.token)).ok();
    assert!(again.wait().exits(1).stderr.contains("revoked"));

    let stale = other.run_in(&repo, &["daemon", "--server", &api.url, "--join", "no-such-code"]);
    assert!(stale.code != Some(0) && stale.stderr.contains("refused to enrol"), "{}", stale.stderr);
}

#[test]
fn a_daemon_connects_over_tls_only_to_a_server_that_it_trusts() {
    let repo = Repo::new();
    let server = crate::muster();
    let (certificate, key) = server.certificate();
    let server = server.with_env("SSL_CERT_FILE", &certificate);
    server.spawn(&mut server.command(&["server", "--port", "0", "--tls-cert", &certificate, "--tls-key", &key]));
    wait_until("the server", || server.home().join("server.json").exists());
    let (url, code) = (server.api().url, server.json(&["join-code"]));
    let arguments = ["daemon", "--name", "far", "--server", &url, "--join", text(&code["secret"])];
    assert!(url.starts_with("https://"));

    let other = crate::muster();
    assert!(other.run_in(&repo, &arguments).stderr.contains("SSL_CERT_FILE"));
    let other = other.with_env("SSL_CERT_FILE", &certificate);
    other.spawn(other.command(&arguments).current_dir(repo.path()));
    wait_until("the daemon to connect", || server.json(&["daemons"]).to_string().contains("far"));
    server.run_plan(&repo, "subtasks: [{key: a, run: echo > a.txt}]").success();
}
