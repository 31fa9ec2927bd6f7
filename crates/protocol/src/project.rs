//! A project: its `.muster.toml` and its roles.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::scalar::is_default;
use crate::typed::{number, switch};
use crate::{Command, Span};

/// `.muster.toml`. An empty command switches detection off.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ProjectConfig {
    /// Installs dependencies in a worktree. Default: detected from the lock file.
    #[serde(skip_serializing_if = "is_default")]
    pub setup: Option<Command>,
    /// Shorthand for one gate named `test`. Default: detected.
    #[serde(skip_serializing_if = "is_default")]
    pub test: Option<Command>,
    /// Runs before each commit.
    #[serde(skip_serializing_if = "is_default")]
    pub format: Option<Command>,
    /// Ignored files that a worktree needs.
    #[serde(skip_serializing_if = "is_default")]
    pub copy: Vec<String>,
    /// Globs of folders that survive from one task to the next. Default: every node_modules, .venv and target.
    #[serde(skip_serializing_if = "is_default")]
    pub cache: Option<Vec<String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub gates: Vec<Gate>,
    #[serde(skip_serializing_if = "is_default")]
    pub services: Vec<Service>,
    /// Set for every task. Values may use `$MUSTER_SLOT` and `$MUSTER_PORT` (also `_2` to `_4`).
    #[serde(skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, String>,
    /// Variables that `muster run` takes from the caller's environment.
    #[serde(skip_serializing_if = "is_default")]
    pub pass_env: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub network: Network,
    #[serde(skip_serializing_if = "is_default")]
    pub guards: GuardConfig,
    /// MCP servers for every kind of runtime.
    #[serde(skip_serializing_if = "is_default")]
    pub mcp: BTreeMap<String, McpServer>,
    /// MCP servers for verifiers alone, such as computer use for a desktop app.
    #[serde(skip_serializing_if = "is_default")]
    pub evidence: BTreeMap<String, McpServer>,
    /// Files that `muster context` includes.
    #[serde(skip_serializing_if = "is_default")]
    pub notes: Vec<String>,
    /// Accept a goal that completes with green gates.
    #[serde(deserialize_with = "switch", skip_serializing_if = "is_default")]
    pub auto_accept: bool,
}

impl ProjectConfig {
    /// The `test` command, then the `[[gates]]`.
    pub fn all_gates(&self) -> Vec<Gate> {
        let test = self.test.iter().filter(|run| !run.is_empty()).map(|run| Gate {
            name: "test".into(),
            run: run.clone(),
            cwd: None,
            paths: vec![],
            timeout: None,
            final_only: false,
        });
        test.chain(self.gates.iter().cloned()).collect()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Gate {
    pub name: String,
    pub run: Command,
    #[serde(default)]
    pub cwd: Option<String>,
    /// Run only when one of these changed.
    #[serde(default)]
    pub paths: Vec<String>,
    #[serde(default)]
    pub timeout: Option<Span>,
    /// Run only on the goal's merged result, and on accept.
    #[serde(default, deserialize_with = "switch")]
    pub final_only: bool,
}

/// Something that runs beside a task, and is stopped after it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Service {
    pub name: String,
    pub run: Command,
    /// The service is ready when this succeeds.
    #[serde(default)]
    pub ready: Option<Command>,
    #[serde(default)]
    pub stop: Option<Command>,
    /// Run from the person's checkout, outside the sandbox, as Docker Compose needs. Otherwise from the worktree.
    #[serde(default, deserialize_with = "switch")]
    pub host: bool,
    #[serde(default)]
    pub timeout: Option<Span>,
}

/// What an author's commands can reach.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Network {
    pub mode: NetworkMode,
    /// Hosts beside the project's registries.
    pub allow: Vec<String>,
}

crate::scalar::words! {
    #[derive(Default)]
    NetworkMode {
        /// The project's registries and services.
        #[default]
        Project = "project",
        Open = "open",
        Closed = "closed",
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GuardConfig {
    /// Paths that no subtask may change.
    pub blocked_paths: Vec<String>,
    #[serde(deserialize_with = "number")]
    pub max_files: Option<u64>,
    /// Added and removed lines.
    #[serde(deserialize_with = "number")]
    pub max_lines: Option<u64>,
    #[serde(deserialize_with = "number")]
    pub max_file_bytes: Option<u64>,
}

/// An MCP server: a command, or a URL.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct McpServer {
    /// `stdio`, `http` or `sse`.
    #[serde(rename = "type", skip_serializing_if = "is_default")]
    pub transport: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub command: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub args: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub url: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub headers: BTreeMap<String, String>,
}

/// The `.mcp.json` of the person's checkout.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct McpFile {
    pub digest: String,
    pub servers: BTreeMap<String, McpServer>,
    /// A person approved this content for an earlier goal.
    pub approved: bool,
}

/// Instructions for an agent.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Role {
    pub name: String,
    pub description: String,
    pub instructions: String,
    /// A path relative to the repository, or `builtin`.
    pub source: String,
    /// Null for all of the runtime's tools.
    pub tools: Option<Vec<String>>,
    pub model: Option<String>,
    pub color: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RolePool {
    pub roles: Vec<Role>,
    pub skipped: Vec<SkippedRole>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SkippedRole {
    pub source: String,
    pub reason: String,
}
