//! Opening an ACP session, and the prompt for it.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use muster_protocol::McpServer;
use serde_json::{Value, json};

use super::peer::{Fault, Peer};
use super::preset::Preset;
use crate::runtime::common::{image_type, not_a_command};
use crate::runtime::stream::{items, text};
use crate::runtime::{Turn, project, reply};

pub(super) struct Opened {
    pub id: String,
    pub model: Option<String>,
    takes_images: bool,
}

impl Opened {
    /// Those of the prompt's blocks that this agent takes.
    pub fn blocks(&self, mut prompt: Vec<Value>) -> Vec<Value> {
        prompt.retain(|block| self.takes_images || block["type"] != "image");
        prompt
    }
}

/// ACP has no system prompt and no reply schema, so both go in the prompt.
pub(super) fn prompt(turn: &Turn, preset: Option<Preset>) -> std::io::Result<Vec<Value>> {
    let missed = Preset::missed_files(preset, &turn.folder);
    let role = turn.resume.is_none().then(|| project::instructions(&turn.instructions, &turn.folder, missed));
    let parts = [role, Some(turn.prompt.clone()), turn.schema.as_ref().map(reply::in_words)];
    let words = parts.into_iter().flatten().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n");
    let mut blocks = vec![json!({"type": "text", "text": not_a_command(&words)})];
    for path in &turn.images {
        let bytes = std::fs::read(path)?;
        blocks.push(json!({"type": "image", "mimeType": image_type(&bytes), "data": BASE64_STANDARD.encode(&bytes)}));
    }
    Ok(blocks)
}

/// Starts a session, or loads the `earlier` one; `None` when the agent cannot load it.
pub(super) async fn open(peer: &mut Peer<'_>, turn: &Turn, earlier: Option<&str>) -> Result<Option<Opened>, Fault> {
    let client = json!({"name": "muster", "version": env!("CARGO_PKG_VERSION")});
    let hello = json!({"protocolVersion": 1, "clientCapabilities": {}, "clientInfo": client});
    let capabilities = peer.call("initialize", hello).await?["agentCapabilities"].clone();
    let mut servers = Vec::new();
    for (name, server) in &turn.mcp {
        match describe(name, server, &capabilities["mcpCapabilities"]) {
            Some(server) => servers.push(server),
            None => {
                let reason = format!("The MCP server {name} is left out: the agent does not speak its transport.");
                peer.transcriber.events.notice(reason).await;
            }
        }
    }
    let mut params = json!({"cwd": turn.folder, "mcpServers": servers});
    let session = match earlier {
        None => peer.call("session/new", params).await?,
        Some(_) if capabilities["loadSession"] != true => return Ok(None),
        Some(id) => {
            params["sessionId"] = id.into();
            match peer.call("session/load", params).await {
                Err(Fault::Error(_)) => return Ok(None),
                loaded => loaded?,
            }
        }
    };
    let id = earlier.unwrap_or(text(&session["sessionId"])).to_owned();
    let model = choose_model(peer, turn, &id, &session).await?;
    if let Some(effort) = &turn.effort
        && let Some(option) = option(&session, "thought_level").filter(|option| offers(option, effort))
    {
        peer.call("session/set_config_option", json!({"sessionId": id, "configId": option["id"], "value": effort}))
            .await?;
    }
    Ok(Some(Opened { id, model, takes_images: capabilities["promptCapabilities"]["image"] == true }))
}

/// Agents offer their models as a configuration option or, in the protocol's older form, as a list.
async fn choose_model(peer: &mut Peer<'_>, turn: &Turn, id: &str, session: &Value) -> Result<Option<String>, Fault> {
    let option = option(session, "model");
    let current = option.map_or(&session["models"]["currentModelId"], |option| &option["currentValue"]).as_str();
    let is_known = |model: &&str| {
        option.is_some_and(|option| offers(option, model))
            || items(&session["models"]["availableModels"]).iter().any(|listed| listed["modelId"] == *model)
    };
    let wanted = turn.model.as_deref().or(turn.role_model.as_deref().filter(is_known));
    if let Some(model) = wanted.filter(|model| Some(*model) != current) {
        let (method, params) = match option {
            Some(option) => {
                ("session/set_config_option", json!({"sessionId": id, "configId": option["id"], "value": model}))
            }
            None => ("session/set_model", json!({"sessionId": id, "modelId": model})),
        };
        peer.call(method, params).await?;
    }
    Ok(wanted.or(current).map(String::from))
}

fn option<'a>(session: &'a Value, category: &str) -> Option<&'a Value> {
    items(&session["configOptions"]).iter().find(|option| option["category"] == category)
}

/// Values may be listed in groups.
fn offers(option: &Value, value: &str) -> bool {
    items(&option["options"]).iter().any(|listed| listed["value"] == value || offers(listed, value))
}

fn describe(name: &str, server: &McpServer, transports: &Value) -> Option<Value> {
    let pairs = |map: &BTreeMap<String, String>| -> Value {
        map.iter().map(|(name, value)| json!({"name": name, "value": value})).collect()
    };
    let Some(url) = &server.url else {
        return Some(json!({"name": name, "command": server.command, "args": server.args, "env": pairs(&server.env)}));
    };
    let transport = if server.transport.as_deref() == Some("sse") { "sse" } else { "http" };
    (transports[transport] == true)
        .then(|| json!({"type": transport, "name": name, "url": url, "headers": pairs(&server.headers)}))
}
