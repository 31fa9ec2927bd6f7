//! A Model Context Protocol client, over stdio, streamable HTTP and SSE.

mod config;
mod server;
mod sse;

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    path::Path,
    sync::Arc,
};

pub use config::{ServerConfig, Transport};
use futures_util::future::join_all;
use serde_json::Value;

use crate::{Error, FnTool, Result, Tool, ToolResult, Workspace};
use server::Server;

/// A set of MCP servers. Each is connected when first needed, and reconnected with backoff if it goes away.
///
/// Clones share the connections, which end with [`close`](Self::close) or with the last clone.
#[derive(Clone, Default)]
pub struct Mcp {
    servers: Vec<Arc<Server>>,
}

impl Mcp {
    /// These servers. Those on stdio run with the caller's own rights.
    pub fn new(servers: impl IntoIterator<Item = ServerConfig>) -> Self {
        Self { servers: servers.into_iter().map(|config| Arc::new(Server::new(config, None))).collect() }
    }

    /// These servers, with those on stdio running in the folder and the sandbox of `workspace`.
    pub fn confined(servers: impl IntoIterator<Item = ServerConfig>, workspace: &Workspace) -> Self {
        let server = |config| Arc::new(Server::new(config, Some(workspace.clone())));
        Self { servers: servers.into_iter().map(server).collect() }
    }

    /// The servers of an `mcpServers` file; see [`ServerConfig::parse`].
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let name = path.as_ref().display().to_string();
        let bytes = std::fs::read(path).map_err(|error| Error::at(&name, error))?;
        Ok(Self::new(ServerConfig::parse(&name, &bytes)?))
    }

    /// Every server's tools, named `SERVER__TOOL`, and a message for each server that cannot be reached.
    pub async fn tools(&self) -> (Vec<Arc<dyn Tool>>, Vec<String>) {
        let lists = join_all(self.servers.iter().map(|server| server.list())).await;
        let (mut tools, mut failures) = (Vec::new(), Vec::new());
        for (server, list) in self.servers.iter().zip(lists) {
            match list {
                Ok(list) => tools.extend(list.into_iter().map(|tool| wrap(server.clone(), tool))),
                Err(cause) => failures.push(format!("the MCP server `{}` is left out: {cause}", server.config.name)),
            }
        }
        (tools, failures)
    }

    /// Calls one server's tool, by the server's own name for it.
    pub async fn call(&self, server: &str, tool: &str, input: Value) -> ToolResult {
        let found = self.servers.iter().find(|known| known.config.name == server);
        found.ok_or_else(|| format!("there is no MCP server `{server}`"))?.call(tool, input).await
    }

    /// Ends every connection, and waits until the processes of stdio servers are gone.
    pub async fn close(&self) {
        join_all(self.servers.iter().map(|server| server.close())).await;
    }
}

fn wrap(server: Arc<Server>, tool: rmcp::model::Tool) -> Arc<dyn Tool> {
    let mut name = format!("{}__{}", server.config.name, tool.name);
    // Providers take 64 characters, and two long names may differ only after that.
    if name.chars().count() > 64 {
        let mut hasher = DefaultHasher::new();
        name.hash(&mut hasher);
        name = format!("{}_{:08x}", name.chars().take(55).collect::<String>(), hasher.finish() >> 32);
    }
    let (description, parameters) = (tool.description.clone().unwrap_or_default(), tool.schema_as_json_value());
    Arc::new(FnTool::new(&name, description, parameters, move |input: Value| {
        let (server, name) = (server.clone(), tool.name.clone());
        async move { server.call(&name, input).await }
    }))
}
