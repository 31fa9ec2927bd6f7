//! What the model does next, in terms that suit every runtime.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Dialect, Request};

/// In a JSON script a step is `{"shell": "ls"}`, `{"write": {"path": "a", "content": "b"}}`, `"cut"` and so on.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Step {
    /// Says this. Alone, it ends the turn.
    Text(String),
    /// Gives this as the structured reply, in the way that the runtime asks for it.
    Json(Value),
    /// Runs a command with the runtime's shell tool.
    Shell(String),
    /// Writes a file, with its folders, through the shell tool.
    Write { path: String, content: String },
    /// Calls a tool by the runtime's own name for it.
    Tool { name: String, input: Value },
    /// Calls a tool of an MCP server.
    Mcp { server: String, tool: String, input: Value },
    /// Several steps in one reply.
    Together(Vec<Step>),
    /// Keeps the next step back until the name is released.
    Hold(String),
    /// Fails the request that the next step would answer.
    Error(Error),
    /// Starts a stream and ends it early.
    Cut,
    /// Works out the step from the request.
    #[serde(skip)]
    With(Arc<dyn Fn(&Request) -> Step + Send + Sync>),
}

/// An HTTP error.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Error {
    pub status: u16,
    /// The error's `type` and `code`.
    pub kind: String,
    pub message: String,
    pub headers: BTreeMap<String, String>,
    /// Unix seconds, for a subscription's usage limit.
    pub resets_at: Option<i64>,
    /// How many requests fail before the next step answers; all of them by default.
    pub times: Option<usize>,
}

/// One piece of a reply.
pub(super) enum Block {
    Text(String),
    Call {
        name: String,
        input: Value,
    },
    /// A Responses tool whose input is free text.
    Custom {
        name: String,
        input: String,
    },
}

impl Step {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(text.into())
    }

    pub fn json(reply: Value) -> Self {
        Self::Json(reply)
    }

    /// An author's reply.
    pub fn result(text: &str) -> Self {
        Self::Json(json!({"result": text}))
    }

    /// A verifier's pass.
    pub fn pass(reason: &str) -> Self {
        Self::Json(json!({"verdict": "pass", "reason": reason, "findings": []}))
    }

    /// A verifier's reject, with one blocking finding against the work of this title.
    pub fn reject(work: &str, problem: &str) -> Self {
        let finding = json!({"work": work, "problem": problem, "blocking": true});
        Self::Json(json!({"verdict": "reject", "reason": problem, "findings": [finding]}))
    }

    pub fn shell(command: impl Into<String>) -> Self {
        Self::Shell(command.into())
    }

    pub fn write(path: impl Into<String>, content: impl Into<String>) -> Self {
        Self::Write { path: path.into(), content: content.into() }
    }

    pub fn tool(name: impl Into<String>, input: Value) -> Self {
        Self::Tool { name: name.into(), input }
    }

    pub fn mcp(server: &str, tool: &str, input: Value) -> Self {
        Self::Mcp { server: server.into(), tool: tool.into(), input }
    }

    pub fn hold(name: &str) -> Self {
        Self::Hold(name.into())
    }

    pub fn with(step: impl Fn(&Request) -> Self + Send + Sync + 'static) -> Self {
        Self::With(Arc::new(step))
    }

    pub fn error(status: u16, message: &str) -> Self {
        Self::Error(Error { status, message: message.into(), ..Error::default() })
    }

    /// A subscription's usage limit. Claude Code reads it as one only when `CLAUDE_CODE_OAUTH_TOKEN` is its login.
    pub fn usage_limit(resets_at: i64) -> Self {
        let error = Error { status: 429, message: "Usage limit reached".into(), ..Error::default() };
        Self::Error(Error { kind: "usage_limit_reached".into(), resets_at: Some(resets_at), ..error })
            .header("anthropic-ratelimit-unified-status", "rejected")
            .header("anthropic-ratelimit-unified-reset", resets_at)
            .header("anthropic-ratelimit-unified-representative-claim", "five_hour")
            .header("x-codex-primary-used-percent", 100)
            .header("x-codex-primary-window-minutes", 300)
            .header("x-codex-primary-reset-at", resets_at)
    }

    /// Adds a header to an error.
    pub fn header(self, name: &str, value: impl ToString) -> Self {
        let mut error = self.into_error();
        error.headers.insert(name.into(), value.to_string());
        Self::Error(error)
    }

    /// Limits how often an error happens.
    pub fn times(self, times: usize) -> Self {
        Self::Error(Error { times: Some(times), ..self.into_error() })
    }

    fn into_error(self) -> Error {
        match self {
            Self::Error(error) => error,
            _ => panic!("only an error step has headers and a count"),
        }
    }

    pub(super) fn blocks(self, request: &Request) -> Vec<Block> {
        vec![match self {
            Self::Text(text) => Block::Text(text),
            Self::Json(reply) => match request.reply_tool() {
                Some(name) => Block::Call { name: name.into(), input: reply },
                None => Block::Text(reply.to_string()),
            },
            Self::Shell(command) => shell(request, &command),
            Self::Write { path, content } => {
                let [path, content] = [&path, &content].map(|text| shlex::try_quote(text).expect("text without NUL"));
                shell(request, &format!("mkdir -p \"$(dirname {path})\" && printf %s {content} > {path}"))
            }
            Self::Tool { name, input } => call(request, &name, input),
            Self::Mcp { server, tool, input } => {
                let claude = format!("mcp__{server}__{tool}");
                let others = [format!("{server}__{tool}"), format!("mcp_{server}_{tool}"), format!("{server}_{tool}")];
                call(request, others.iter().find(|name| request.offers(name)).unwrap_or(&claude), input)
            }
            Self::Together(steps) => return steps.into_iter().flat_map(|step| step.blocks(request)).collect(),
            Self::Hold(_) | Self::Error(_) | Self::Cut | Self::With(_) => return Vec::new(),
        }]
    }
}

fn shell(request: &Request, command: &str) -> Block {
    match request.dialect {
        Dialect::Responses => call(request, "exec_command", json!({"cmd": command, "yield_time_ms": 30000})),
        Dialect::Gemini => call(request, "run_shell_command", json!({"command": command})),
        _ if request.offers("bash") => call(request, "bash", json!({"command": command})),
        _ => call(request, "Bash", json!({"command": command})),
    }
}

/// Codex's default model reaches its tools through JavaScript.
fn call(request: &Request, name: &str, input: Value) -> Block {
    if request.dialect == Dialect::Responses && request.offers("exec") && !request.offers(name) {
        let options = r#"// @exec: {"yield_time_ms": 120000}"#;
        let input = format!("{options}\ntext(await tools.{}({input}))", name.replace('-', "_"));
        return Block::Custom { name: "exec".into(), input };
    }
    Block::Call { name: name.into(), input }
}
