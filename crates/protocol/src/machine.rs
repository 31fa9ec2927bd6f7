//! A machine: its `config.toml`, and the runtimes that it has.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::scalar::words;
use crate::typed::{number, switch};
use crate::{Budget, Millis, Span};

/// `config.toml` in Muster's home.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MachineConfig {
    /// `off` leaves the agent CLIs' own sandboxes on.
    pub sandbox: Switch,
    /// More paths that sandboxed code may read.
    pub sandbox_read: Vec<String>,
    /// More paths that sandboxed code may write.
    pub sandbox_write: Vec<String>,
    /// Without this table, agent CLIs on `PATH` are found by themselves.
    pub runtimes: Option<BTreeMap<String, RuntimeConfig>>,
    /// Tasks at once.
    #[serde(deserialize_with = "number")]
    pub slots: Option<u32>,
    pub labels: Vec<String>,
    /// Repositories that `muster daemon` offers.
    pub repos: Vec<String>,
    /// End a task that neither prints nor uses CPU for this long. Default 10m.
    pub idle_timeout: Option<Span>,
    /// How long a silent daemon keeps its tasks. Default 60s.
    pub lease: Option<Span>,
    pub pool: PoolConfig,
    pub routing: Routing,
    pub budget: Budgets,
    pub notify: Vec<Notifier>,
    pub server: ServerConfig,
}

words! {
    #[derive(Default)]
    Switch {
        #[default]
        On = "on",
        Off = "off",
    }
}

words! {
    RuntimeKind {
        Claude = "claude",
        Codex = "codex",
        Acp = "acp",
        Builtin = "builtin",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RuntimeConfig {
    pub kind: RuntimeKind,
    /// Muster appends its own arguments.
    #[serde(default)]
    pub command: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    #[serde(default)]
    pub model: Option<String>,
    /// Tasks at once on this runtime.
    #[serde(default, deserialize_with = "number")]
    pub max_concurrent: Option<u32>,
    /// For `acp`: `gemini` or `opencode`.
    #[serde(default)]
    pub preset: Option<String>,
    /// For `builtin`.
    #[serde(default)]
    pub base_url: Option<String>,
    /// For `builtin`: `openai` (the default) or `anthropic`.
    #[serde(default)]
    pub api: Option<String>,
    #[serde(default)]
    pub api_key_env: Option<String>,
    #[serde(default, deserialize_with = "number")]
    pub max_turns: Option<u32>,
    /// For `builtin`: the size of the model's context. Default 128,000.
    #[serde(default, deserialize_with = "number")]
    pub context_tokens: Option<u32>,
    /// For `builtin`: the longest reply.
    #[serde(default, deserialize_with = "number")]
    pub max_output_tokens: Option<u32>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PoolConfig {
    /// Idle worktrees kept per project.
    #[serde(deserialize_with = "number")]
    pub max_worktrees: Option<u32>,
    /// Disk for all idle worktrees.
    #[serde(deserialize_with = "number")]
    pub max_gb: Option<f64>,
}

/// Choices by a subtask's complexity, best first. The first with quota left is taken.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Routing {
    pub low: Vec<RouteChoice>,
    pub medium: Vec<RouteChoice>,
    pub high: Vec<RouteChoice>,
    /// Where work goes, once, when it keeps failing its checks.
    pub escalate: Option<RouteChoice>,
}

impl Routing {
    /// Whether some row gives this runtime a model.
    pub fn names_model_for(&self, runtime: &str) -> bool {
        let mut choices = self.low.iter().chain(&self.medium).chain(&self.high);
        choices.any(|choice| choice.runtime == runtime && choice.model.is_some())
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RouteChoice {
    pub runtime: String,
    #[serde(default)]
    pub model: Option<String>,
    #[serde(default)]
    pub effort: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Budgets {
    /// Default: 20 million tokens and 200 tasks, and $25 unless a runtime is on a subscription.
    pub goal: Option<Budget>,
    /// For all goals, per UTC day.
    pub day: Budget,
}

/// Where to say that a person is needed, or that a goal has ended.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Notifier {
    #[serde(deserialize_with = "switch")]
    pub desktop: bool,
    /// Gets the notification as a JSON POST.
    pub webhook: Option<String>,
    /// An argv; gets the notification as JSON on stdin.
    pub command: Vec<String>,
    /// Needs' kinds, goals' final statuses, or `mail`. All when empty.
    pub kinds: Vec<String>,
    pub min_priority: Option<Priority>,
}

words! {
    #[derive(Default)]
    Priority {
        Low = "low",
        #[default]
        Normal = "normal",
        High = "high",
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ServerConfig {
    /// Default 127.0.0.1.
    pub bind: Option<String>,
    /// Host names that clients may use, beside loopback's.
    pub hosts: Vec<String>,
    pub database_url: Option<String>,
    /// PEM files.
    pub tls_cert: Option<String>,
    pub tls_key: Option<String>,
}

/// A runtime that a daemon offers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RuntimeInfo {
    pub name: String,
    pub kind: RuntimeKind,
    pub version: Option<String>,
    /// How it authenticates, in words.
    pub auth: String,
    /// Null when that cannot be told.
    pub logged_in: Option<bool>,
    pub subscription: bool,
    /// It has no model of its own, so it can take only work that names one.
    #[serde(default)]
    pub lacks_model: bool,
    /// What limits it, each with its mend: no shell, no login.
    pub problems: Vec<String>,
    pub max_concurrent: Option<u32>,
    /// Out of quota until then.
    pub limited_until: Option<Millis>,
}
