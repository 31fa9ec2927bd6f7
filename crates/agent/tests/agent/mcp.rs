use std::process::Command;

use muster_agent::{Mcp, mcp::ServerConfig};
use muster_testkit::{Process, Step, tool, wait_until};
use serde_json::{Value, json};

use crate::{assert_failed, assert_gave, results};

/// The reference server has no setting for its address, and would listen on every interface.
const ON_LOOPBACK: &str = "data:text/javascript,import net from 'node:net'; const listen = net.Server.prototype.listen; \
    net.Server.prototype.listen = function (port, ready) { return listen.call(this, port, '127.0.0.1', ready) }";

fn servers(entries: Value) -> Mcp {
    Mcp::new(ServerConfig::parse("mcp.json", json!({"mcpServers": entries}).to_string().as_bytes()).unwrap())
}

async fn use_tools(mcp: &Mcp) {
    let calls = [
        Step::tool("all__echo", json!({"message": "héllo"})),
        Step::tool("all__get-sum", json!({"a": 19, "b": 23})),
        Step::tool("all__get-tiny-image", json!({})),
        Step::tool("all__get-resource-links", json!({"count": 99})),
    ];
    let found = results(|agent| agent.mcp(mcp.clone()), calls).await;
    assert_gave(&found[0], "Echo: héllo");
    assert_gave(&found[1], "42");
    assert_gave(&found[2], "[image image/png]");
    assert_failed(&found[3], "count");
}

#[tokio::test(flavor = "multi_thread")]
async fn stdio_works_restarts_and_leaves_no_process() {
    let folder = tempfile::tempdir().unwrap();
    let args = json!(["-c", "echo $$ > pid; exec \"$0\" stdio", tool("mcp-server-everything")]);
    let mcp = servers(json!({"all": {"command": "sh", "args": args, "cwd": folder.path(), "env": {"GIVEN": "yes"}}}));
    let pid = || std::fs::read_to_string(folder.path().join("pid")).unwrap().trim().parse::<u32>().unwrap();
    use_tools(&mcp).await;
    let environment = mcp.call("all", "get-env", json!({})).await.unwrap();
    assert!(environment.contains("GIVEN") && !environment.contains("CARGO_MANIFEST_DIR"));

    let first = pid();
    let process = rustix::process::Pid::from_raw(first.try_into().unwrap()).unwrap();
    rustix::process::kill_process(process, muster_testkit::Signal::KILL).unwrap();
    wait_until("the server to be reaped", || rustix::process::test_kill_process(process).is_err());
    use_tools(&mcp).await;
    mcp.close().await;
    assert!(pid() != first && !muster_testkit::is_alive(pid()));
}

async fn works_across_a_restart(mode: &str, path: &str) {
    let ports = muster_host::ports::reserve(1).unwrap();
    let start = || {
        let mut command = Command::new(which::which("node").unwrap());
        command.env_clear().env("PORT", ports[0].to_string());
        let server =
            Process::spawn(command.args(["--import", ON_LOOPBACK]).arg(tool("mcp-server-everything")).arg(mode));
        wait_until("the server to listen", || server.stderr().contains("on port"));
        server
    };
    let mcp = servers(json!({"all": {"url": format!("http://127.0.0.1:{}{path}", ports[0])}}));
    let server = start();
    use_tools(&mcp).await;
    server.kill();
    let _server = start();
    assert_gave(&mcp.call("all", "echo", json!({"message": "again"})).await, "Echo: again");
    mcp.close().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn streamable_http_works_across_a_restart() {
    works_across_a_restart("streamableHttp", "/mcp").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn sse_works_across_a_restart() {
    works_across_a_restart("sse", "/sse").await;
}

#[tokio::test]
async fn a_server_that_fails_is_left_out_with_its_reason() {
    let mcp = servers(json!({"bad": {"command": "sh", "args": ["-c", "echo no licence >&2"]}}));
    let (tools, failures) = mcp.tools().await;
    assert!(tools.is_empty());
    assert_eq!(failures, ["the MCP server `bad` is left out: it stopped: no licence"]);
}
