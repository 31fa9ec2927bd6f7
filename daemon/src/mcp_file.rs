//! A checkout's `.mcp.json`, and a person's approval of the servers in it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use muster_formats::mcp::{self, Address};
use muster_host::home::Home;
use muster_protocol::{McpFile, McpServer};

use crate::blobs::digest;

const FILE: &str = ".mcp.json";

/// The usable servers, if there are any. What cannot be used is added to `notices`.
pub fn read(home: &Home, checkout: &Path, project: &str, notices: &mut Vec<String>) -> Option<McpFile> {
    let bytes = std::fs::read(checkout.join(FILE)).ok()?;
    let listed = mcp::parse(FILE, &bytes);
    let listed = listed.map_err(|error| notices.push(format!("The servers of {FILE} are not used: {error}"))).ok()?;
    let mut servers = BTreeMap::new();
    for (name, server) in listed {
        match server {
            Ok(server) => drop(servers.insert(name, for_runtimes(server))),
            Err(reason) => notices.push(format!("The server `{name}` of {FILE} is not used: {reason}")),
        }
    }
    let digest = digest(serde_json::json!(servers).to_string());
    let approved = approval_file(home, project, &digest).exists();
    (!servers.is_empty()).then_some(McpFile { digest, servers, approved })
}

/// In a goal, a command's folder is the task's worktree.
fn for_runtimes(server: mcp::Server) -> McpServer {
    let stated = McpServer { transport: server.transport.map(String::from), ..McpServer::default() };
    match server.address {
        Address::Command { program, args, env, cwd: _ } => McpServer { command: Some(program), args, env, ..stated },
        Address::Url { url, headers } => McpServer { url: Some(url), headers, ..stated },
    }
}

fn approval_file(home: &Home, project: &str, content: &str) -> PathBuf {
    home.root().join("daemon/approved").join(digest(format!("{project} {content}")))
}

/// Records that a person has approved these servers, so that later goals need not ask.
pub fn remember_approval(home: &Home, project: &str, file: &McpFile) -> Result<()> {
    home.folder("daemon/approved")?;
    Ok(std::fs::write(approval_file(home, project, &file.digest), "")?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn disabled_and_faulty_servers_are_left_out_and_an_approval_belongs_to_the_content() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path().join("home")).unwrap();
        let read = |port: u16| {
            let text = format!(
                r#"{{"mcpServers": {{"a": {{"command": "s", "args": [{port}]}}, // Ours
                    "off": {{"command": "s", "disabled": true}}, "odd": {{"type": "ws", "url": "u"}}}}}}"#
            );
            std::fs::write(folder.path().join(FILE), text).unwrap();
            let mut notices = Vec::new();
            (read(&home, folder.path(), "project", &mut notices).unwrap(), notices)
        };
        let (file, notices) = read(80);
        assert_eq!(serde_json::json!(file.servers), serde_json::json!({"a": {"command": "s", "args": ["80"]}}));
        assert!(!file.approved && notices.len() == 1 && notices[0].contains("`odd`"), "{notices:?}");
        remember_approval(&home, "project", &file).unwrap();
        assert_eq!((read(80).0.approved, read(81).0.approved), (true, false));
    }
}
