//! The settings that one turn lays over the person's `config.toml`.

use muster_formats::redact::is_secret_variable;
use muster_host::env::Env;
use muster_protocol::McpServer;
use serde_json::{Map, Value, json};

use super::network::Network;
use super::project::Trust;
use crate::runtime::common::{hide_logins, private_entries};
use crate::runtime::{Runtime, Turn};

#[derive(Default)]
pub(super) struct Overrides {
    settings: Vec<(&'static str, Value)>,
    /// Secrets for MCP servers, which other users could read if they were arguments.
    pub env: Env,
    pub notices: Vec<String>,
}

impl Overrides {
    pub fn arguments(&self) -> Vec<String> {
        self.settings.iter().flat_map(|(key, value)| ["-c".into(), format!("{key}={}", inline_toml(value))]).collect()
    }

    fn server(&mut self, name: &str, server: &McpServer) -> Option<Value> {
        if server.transport.as_deref() == Some("sse") {
            self.notices.push(format!("The MCP server {name} is left out: Codex does not speak the SSE transport."));
            return None;
        }
        let mut table = json!({"default_tools_approval_mode": "approve"});
        if let Some(url) = &server.url {
            table["url"] = url.as_str().into();
            for (header, value) in &server.headers {
                let variable = format!("MUSTER_MCP_HEADER_{}", self.env.len());
                table["env_http_headers"][header] = variable.as_str().into();
                self.env.insert(variable, value.clone());
            }
            return Some(table);
        }
        let (secret, plain): (Env, Env) = server.env.clone().into_iter().partition(|(name, value)| {
            let is_free = self.env.get(name).is_none_or(|set| set == value);
            is_secret_variable(name, value) && is_free && !name.starts_with("OPENAI_") && !name.starts_with("CODEX_")
        });
        table["command"] = server.command.as_deref()?.into();
        table["args"] = json!(server.args);
        table["env"] = json!(plain);
        table["env_vars"] = secret.keys().cloned().collect();
        self.env.extend(secret);
        Some(table)
    }
}

pub(super) fn overrides(
    runtime: &Runtime,
    turn: &Turn,
    instructions: String,
    trust: &Trust,
    network: &Network,
) -> Overrides {
    let mut overrides = Overrides::default();
    let servers: Map<String, Value> =
        turn.mcp.iter().filter_map(|(name, server)| Some((name.clone(), overrides.server(name, server)?))).collect();
    let secrets: Vec<String> = runtime.secret_names().into_iter().chain(overrides.env.keys().cloned()).collect();
    overrides.settings = vec![
        ("approval_policy", json!("never")),
        ("default_permissions", json!("muster")),
        ("permissions.muster", json!({"filesystem": filesystem(runtime, turn), "network": network.profile})),
        ("features.network_proxy", json!(network.is_proxied)),
        ("features.hooks", json!(false)),
        ("features.memories", json!(false)),
        // An agent can write a skill, and so name a server for it.
        ("features.skill_mcp_dependency_install", json!(false)),
        // Otherwise it waits for ever for a model that it cannot reach.
        ("features.unbounded_connection_retries", json!(false)),
        ("notify", json!([])),
        // A login shell would replace the goal's PATH.
        ("allow_login_shell", json!(false)),
        ("shell_environment_policy.inherit", json!("all")),
        ("shell_environment_policy.exclude", json!(secrets)),
        ("project_doc_fallback_filenames", json!(["CLAUDE.md"])),
    ];
    overrides.settings.extend(network.hook_settings());
    overrides.notices.extend(network.notice.clone());
    // Left unsaid, a worktree would share the trust that the person gave its repository.
    let level = match trust {
        Trust::Moot => None,
        Trust::Given => Some("trusted"),
        Trust::Withheld(reason) => {
            overrides.notices.push(reason.clone());
            Some("untrusted")
        }
    };
    let optional = [
        ("projects", level.map(|level| json!({turn.folder.to_string_lossy(): {"trust_level": level}}))),
        ("mcp_servers", (!servers.is_empty()).then(|| servers.into())),
        ("developer_instructions", (!instructions.is_empty()).then(|| instructions.into())),
        ("model_reasoning_effort", turn.effort.as_deref().map(Value::from)),
    ];
    overrides.settings.extend(optional.into_iter().filter_map(|(key, value)| Some((key, value?))));
    overrides
}

/// Everything can be read but what is hidden.
fn filesystem(runtime: &Runtime, turn: &Turn) -> Value {
    let mut policy = hide_logins(runtime, turn.access());
    let private = private_entries(&policy);
    // Codex refuses a path that looks like a glob, so the person's own paths are named only where they must be.
    policy.read.retain(|path| path.exists() && policy.write.iter().any(|outer| path.starts_with(outer)));
    policy.write.retain(|path| path.exists());
    let mut entries = json!({":root": "read"});
    for (paths, access) in [(&private, "deny"), (&policy.read, "read"), (&policy.write, "write")] {
        for path in paths {
            entries[path.to_string_lossy().as_ref()] = access.into();
        }
    }
    entries
}

fn inline_toml(value: &Value) -> String {
    toml::Value::try_from(value).map(|value| value.to_string()).unwrap_or_default()
}
