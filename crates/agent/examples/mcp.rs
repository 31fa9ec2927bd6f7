//! An agent with the tools of an MCP server. Configure the model as for `basic`.
//!
//! Pass an `mcpServers` file, or run `npm ci` first and it uses the reference server.

use muster_agent::{Agent, Endpoint, Mcp, mcp::ServerConfig};

const REFERENCE: &[u8] = br#"{"mcpServers": {"everything": {"command": "node_modules/.bin/mcp-server-everything"}}}"#;

#[tokio::main(flavor = "current_thread")]
async fn main() -> muster_agent::Result<()> {
    let mcp = match std::env::args().nth(1) {
        Some(file) => Mcp::from_file(file)?,
        None => Mcp::new(ServerConfig::parse("REFERENCE", REFERENCE)?),
    };
    let (tools, failures) = mcp.tools().await;
    tools.iter().for_each(|tool| println!("{}", tool.spec().name));
    failures.iter().for_each(|failure| eprintln!("{failure}"));

    let outcome = Agent::new(Endpoint::from_env()?).mcp(mcp.clone()).run("Use a tool to add 19 and 23.").await;
    mcp.close().await;
    println!("{}", outcome?.text);
    Ok(())
}
