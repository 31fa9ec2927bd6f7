//! What goes into one turn of an agent, and what comes out.

use std::collections::BTreeMap;
use std::path::PathBuf;

use muster_host::env::Env;
use muster_host::process::Handle;
use muster_host::sandbox::Policy;
use muster_protocol::{EntryBody, Failure, FailureKind, McpServer, Millis, Network, Usage};
use serde_json::Value;
use tokio::sync::mpsc;

/// One prompt, and all that the agent does until it replies.
#[derive(Debug, Clone, Default)]
pub struct Turn {
    /// Where the agent works.
    pub folder: PathBuf,
    /// The person's checkout. Settings that grant or deny anything are read there, where no agent writes.
    pub checkout: PathBuf,
    pub prompt: String,
    /// The role's instructions.
    pub instructions: String,
    /// The role's tools, by Claude Code's names; `None` for all.
    pub tools: Option<Vec<String>>,
    /// The route's model.
    pub model: Option<String>,
    /// The role's model. It applies when the route has none and the runtime knows the name.
    pub role_model: Option<String>,
    pub effort: Option<String>,
    pub images: Vec<PathBuf>,
    /// The JSON Schema of the reply; `None` for free text.
    pub schema: Option<Value>,
    /// Whether the agent may change `folder`.
    pub writable: bool,
    /// If this conversation cannot be found, a new one starts with the same prompt.
    pub resume: Option<Session>,
    pub mcp: BTreeMap<String, McpServer>,
    /// Added to the allow-listed environment: `PATH`, `TMPDIR`, caches, the project's `[env]`.
    pub env: Env,
    /// The paths that commands may read and write. Every runtime's sandbox is set up from it.
    pub policy: Policy,
    /// `sandbox = "off"`: Muster's own sandbox is not used. Claude Code and Codex keep theirs.
    pub unconfined: bool,
    pub network: Network,
    /// The loopback ports of the project's services; empty when it declares none.
    pub service_ports: Vec<u16>,
    /// Each service has a `ready` command, so none will start to listen later.
    pub services_are_ready: bool,
}

impl Turn {
    /// Whether the role has a tool, such as `Bash`, in any form.
    pub fn has_tool(&self, name: &str) -> bool {
        self.tools.as_ref().is_none_or(|tools| tools.iter().any(|tool| tool_name(tool).eq_ignore_ascii_case(name)))
    }

    /// Whether the agent may change `folder`, and its role gives it a tool with which to do so.
    pub fn may_write(&self) -> bool {
        self.writable && ["Bash", "Edit", "MultiEdit", "Write"].iter().any(|tool| self.has_tool(tool))
    }

    /// `policy`, with `folder` writable only if the agent may write.
    pub fn access(&self) -> Policy {
        let mut policy = self.policy.clone();
        policy.write.retain(|path| !path.starts_with(&self.folder));
        policy.read.retain(|path| *path != self.folder);
        if self.may_write() { policy.write(&self.folder) } else { policy.read(&self.folder) }
    }
}

/// `Bash` for `Bash(git diff:*)`.
pub(super) fn tool_name(rule: &str) -> &str {
    rule.split('(').next().unwrap_or(rule).trim()
}

/// A runtime's saved conversation.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Session {
    pub id: String,
    /// The runtime's running totals, so that a resumed turn is not counted twice.
    pub counted: Usage,
}

/// What a turn says while it runs.
#[derive(Debug)]
pub enum Event {
    Entry(EntryBody),
    /// The agent's process has started. Its CPU use counts as activity.
    Process(Handle),
    /// The conversation is known, and can be resumed even if the turn never ends.
    Session(Session),
}

/// The sending side of a turn's events. A full channel holds the agent back, so memory stays bounded.
#[derive(Debug, Clone)]
pub struct Events(pub mpsc::Sender<Event>);

impl Events {
    pub async fn send(&self, event: Event) {
        // With nobody listening, the turn is about to be stopped.
        let _ = self.0.send(event).await;
    }

    pub async fn entry(&self, body: EntryBody) {
        self.send(Event::Entry(body)).await;
    }

    pub async fn notice(&self, text: impl Into<String>) {
        self.entry(EntryBody::Notice { text: text.into() }).await;
    }
}

/// What a turn left, however it ended.
#[derive(Debug, Clone, Default)]
pub struct TurnReport {
    pub end: End,
    pub session: Option<Session>,
    /// The model that the runtime says it used.
    pub model: Option<String>,
    /// What this turn alone consumed.
    pub usage: Usage,
    /// What the agent was refused, each with the setting that would allow it.
    pub denials: Vec<String>,
    /// The runtime says that it has no quota left until then.
    pub limited_until: Option<Millis>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum End {
    /// The agent's reply, not validated: its JSON if a schema was given and it gave JSON, else its last words.
    Replied(Value),
    /// Stopped on request.
    #[default]
    Stopped,
    Failed(Failure),
}

impl End {
    pub fn failed(kind: FailureKind, message: impl Into<String>) -> Self {
        Self::Failed(Failure::new(kind, message))
    }
}
