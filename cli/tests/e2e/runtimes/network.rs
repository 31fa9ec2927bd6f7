//! What the `[network]` settings let the real CLIs' commands reach. 127.0.0.2 stands for another host.

use std::io::{Read, Write};
use std::net::TcpListener;

use muster_testkit::{Agent, Repo, Step};
use serde_json::json;

use super::{assert_has, machine, on_each, run_author};

/// Answers every request with its own name, until the test ends. Returns its port.
fn serve(address: &str, name: &'static str) -> u16 {
    let listener = TcpListener::bind((address, 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let _ = client.read(&mut [0; 4096]);
            let _ = write!(client, "HTTP/1.0 200 OK\r\n\r\nreached-{name}\n");
        }
    });
    port
}

const SERVICE: &str = r#"
[[services]]
name = "web"
run = ["node", "-e", "require('http').createServer((_, out) => out.end('reached-service\\n')).listen(process.env.MUSTER_PORT, '127.0.0.1')"]
ready = "curl -sf 127.0.0.1:$MUSTER_PORT"
"#;

/// What an author reaches under `mode`, when `allow` names one host and one loopback port.
fn reached(agent: Agent, mode: &str) -> (Vec<String>, String) {
    let (muster, model) = machine(&[agent]);
    let (host, port) = (serve("127.0.0.2", "host"), serve("127.0.0.1", "port"));
    let (other_host, other_port) = (serve("127.0.0.3", "other-host"), serve("127.0.0.1", "other-port"));
    let config = format!("[network]\nmode = '{mode}'\nallow = ['127.0.0.2', 'localhost:{port}']\n{SERVICE}");
    // A port is asked for as a database's client would ask. One that no service took is the author's to listen on.
    let ports = format!(
        "for port in $MUSTER_PORT {port} {other_port}; do curl -sm 9 --noproxy '*' 127.0.0.1:$port; done
         node -e \"require('net').createServer().listen($MUSTER_PORT_2, '127.0.0.1', () => console.log('bound')).unref()\""
    );
    // A host is asked for through the proxy, as a name would be. Codex ends a command at its first refusal.
    let hosts = [format!("127.0.0.2:{host}"), format!("127.0.0.3:{other_host}")];
    let commands = hosts.iter().map(|host| format!("curl -sm 9 --noproxy '' {host}")).chain(["bash ports.sh".into()]);
    let repo = Repo::with_files(&[(".muster.toml", &config), ("ports.sh", &ports)]);
    let (goal, results) = run_author(&muster, &model, &repo, json!({}), commands.map(Step::shell).collect());
    assert_has(&results[2], "bound");
    let answers = results.iter().flat_map(|result| result.split("reached-").skip(1));
    let names = answers.filter_map(|rest| rest.split(['\n', '\\']).next());
    (names.map(String::from).collect(), goal["subtasks"][0]["denials"].to_string())
}

on_each!(allow_adds_a_host_and_a_port_and_no_more: claude = Claude, codex = Codex);
fn allow_adds_a_host_and_a_port_and_no_more(agent: Agent) {
    let (names, denials) = reached(agent, "project");
    assert_eq!(names, ["host", "service", "port"]);
    assert_has(denials, "127.0.0.3");
}

on_each!(closed_leaves_only_the_services: claude = Claude, codex = Codex);
fn closed_leaves_only_the_services(agent: Agent) {
    assert_eq!(reached(agent, "closed").0, ["service"]);
}

on_each!(open_reaches_any_host_and_all_that_was_allowed: claude = Claude, codex = Codex);
fn open_reaches_any_host_and_all_that_was_allowed(agent: Agent) {
    assert_eq!(reached(agent, "open").0[..4], ["host", "other-host", "service", "port"]);
}

#[test]
fn beside_a_service_codex_cannot_use_the_persons_unix_sockets() {
    let (muster, model) = machine(&[Agent::Codex]);
    let path = muster.root().join("socket");
    let _listener = std::os::unix::net::UnixListener::bind(&path).unwrap();
    let script = format!(
        "require('net').connect({path:?}, () => process.exit(console.log('reached'))).on('error', () => console.log('refused'))"
    );
    let repo = Repo::with_files(&[(".muster.toml", SERVICE), ("connect.js", &script)]);
    assert_has(&run_author(&muster, &model, &repo, json!({}), vec![Step::shell("node connect.js")]).1[0], "refused");
}
