use muster_protocol::link::ToDaemon;
use muster_testkit::Api;
use serde_json::json;

use crate::daemon::{Daemon, hello};
use crate::rig::{Client, Rig, commands, each, refused};

on_both!(
    a_token_has_its_level_until_it_is_revoked,
    a_daemons_token_is_good_only_for_its_own_tasks,
    a_login_code_becomes_a_cookie_once,
);

fn token(admin: &Client, name: &str, access: &str) -> Client {
    admin.with_token(&admin.post("/tokens", json!({"name": name, "access": access})).ok()["secret"])
}

#[test]
fn every_route_but_three_needs_a_token_and_a_viewer_changes_nothing() {
    let mut rig = Rig::sqlite();
    let client = rig.start();
    let (viewer, stranger) = (token(&client, "viewer", "viewer"), client.with_token(&json!("wrong")));
    let document = client.get("/openapi.json").ok();
    let mut open = vec![];
    for (path, methods) in document["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys().map(|method| method.to_uppercase()) {
            let request = || client.0.request(&method, &path.replace(['{', '}'], ""));
            if Api::send(request()).status != 401 {
                open.push(path.as_str());
                continue;
            }
            refused(Api::send(request().bearer_auth(&stranger.0.token)), 401, "unknown or revoked");
            if method != "GET" && !path.ends_with("login-codes") {
                refused(Api::send(request().bearer_auth(&viewer.0.token)), 403, "has viewer access");
            }
        }
    }
    open.sort_unstable();
    assert_eq!(open, ["/api/v1/join", "/healthz", "/readyz"]);
    assert!(viewer.0.get("/metrics").body.contains("muster_http_requests_total{status=\"401\"}"));
}

#[test]
fn other_hosts_and_origins_are_refused() {
    let mut rig = Rig::sqlite().with("[server]\nhosts = ['Muster.test']");
    let client = rig.start();
    let with = |name: &str, value: &str| Api::send(client.request("GET", "/info").header(name, value));
    for host in ["elsewhere.test", "localhost.elsewhere.test", "192.0.2.1"] {
        refused(with("host", host), 403, "`hosts` under [server]");
    }
    for host in ["localhost:1", "[::1]:1", "muster.TEST"] {
        with("host", host).ok();
    }
    for origin in ["http://elsewhere.test", "http://127.0.0.1:1", "http://muster.test:1", "null"] {
        refused(with("origin", origin), 403, origin);
        let headers = [("authorization", &*format!("Bearer {}", client.0.token)), ("origin", origin)];
        assert_eq!(client.try_socket("/events", &headers).err(), Some(403));
    }
    let policy = &with("origin", &client.0.url).headers["content-security-policy"];
    assert!(policy.to_str().unwrap().starts_with("default-src 'self';"));
}

fn a_token_has_its_level_until_it_is_revoked(mut rig: Rig) {
    let admin = rig.start();
    let _daemon = Daemon::join(&admin, "d", 0);
    let operator = token(&admin, "op", "operator");
    refused(admin.post("/tokens", json!({"name": "op", "access": "admin"})), 409, "already named");
    refused(operator.get("/tokens"), 403, "needs admin");
    assert_eq!(
        operator.try_socket("/link", &[("authorization", &format!("Bearer {}", operator.0.token))]).err(),
        Some(403)
    );
    let goal = operator.create("One", commands(1));
    assert_eq!(operator.post(&format!("/goals/{goal}/actions"), json!({"action": "pause"})).ok()["created_by"], "op");
    assert!(each(&admin.get(&format!("/goals/{goal}/events")).ok(), "by").contains(&json!("op")));

    let (mut events, mut record) = (operator.socket("/events"), admin.socket("/events"));
    admin.delete("/tokens/op").ok();
    assert_eq!(record.next().unwrap()["text"], "revoked the token `op`");
    while events.next().is_ok() {}
    refused(operator.get("/goals"), 401, "revoked");
    token(&admin, "op", "viewer").get("/goals").ok();
    refused(operator.get("/goals"), 401, "revoked");
    assert!(!admin.get("/tokens").body.contains("muster_"));
}

fn a_daemons_token_is_good_only_for_its_own_tasks(mut rig: Rig) {
    let admin = rig.start();
    let join = |code: &serde_json::Value, daemon: &str| {
        Api::send(admin.0.request("POST", "/api/v1/join").json(&json!({"code": code, "daemon": daemon})))
    };
    let code = || admin.post("/join-codes", json!(null)).ok()["secret"].clone();
    let (first, second) = (code(), code());
    let remote = admin.with_token(&join(&first, "remote").ok()["secret"]);
    refused(join(&first, "again"), 401, "used");
    refused(join(&second, "remote"), 409, "revoke `daemon-remote`");
    join(&second, "another").ok();
    refused(remote.get("/goals"), 403, "daemon access");
    assert!(matches!(Daemon::connect(&remote, hello("local", 1), true).next(), Some(ToDaemon::Refused { .. })));

    let local = Daemon::join(&admin, "local", 1);
    admin.create("One", commands(1));
    let assignment = local.assigned();
    let daemon = Daemon::join(&remote, "remote", 1);
    daemon.print(&assignment.task, 1..=1);
    daemon.finish(&assignment);
    daemon.flush();
    assert_eq!(admin.get(&format!("/tasks/{}", assignment.task)).ok()["status"], "running");
    assert_eq!(admin.get(&format!("/tasks/{}/transcript", assignment.task)).ok()["total"], 0);

    admin.delete("/tokens/daemon-remote").ok();
    assert_eq!(daemon.next(), None);
}

fn a_login_code_becomes_a_cookie_once(mut rig: Rig) {
    let admin = rig.start();
    let operator = token(&admin, "op", "operator");
    let link = operator.post("/login-codes", json!(null)).ok()["url"].as_str().unwrap().to_owned();
    let visit = || {
        Api::send(admin.0.request("GET", &format!("//goals/1?q=a%26b&{}&tab=diff", link.split_once('?').unwrap().1)))
    };
    let first = visit();
    assert_eq!((first.status, first.headers["location"].to_str().unwrap()), (303, "/goals/1?q=a%26b&tab=diff"));
    assert!(!visit().headers.contains_key("set-cookie"));
    let (cookie, attributes) = first.headers["set-cookie"].to_str().unwrap().split_once(';').unwrap();
    assert!(attributes.contains("HttpOnly") && attributes.contains("SameSite=Strict"));

    let admin = rig.start();
    let browser =
        |method: &str, path: &str| admin.0.request(method, &format!("/api/v1{path}")).header("cookie", cookie);
    assert_eq!(Api::send(browser("GET", "/info")).ok()["name"], "op");
    refused(Api::send(browser("POST", "/login-codes")), 403, "Origin");
    Api::send(browser("POST", "/login-codes").header("origin", &admin.0.url)).ok();
    assert_eq!(admin.try_socket("/events", &[("cookie", cookie)]).err(), Some(403));
    admin.try_socket("/events", &[("cookie", cookie), ("origin", &admin.0.url)]).unwrap();
    admin.delete("/tokens/op").ok();
    refused(Api::send(browser("GET", "/info")), 401, "muster open");
}
