//! One leased unit of work for a daemon.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::scalar::words;
use crate::{Check, Commit, Complexity, Millis, Usage};

/// A task is leased at most once. Work that is cut off goes on in a new task.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Task {
    /// The goal's id, a dash and a number.
    pub id: String,
    pub goal: String,
    pub kind: TaskKind,
    /// The subtask's key.
    pub subtask: Option<String>,
    pub attempt: u32,
    pub status: TaskStatus,
    /// Why a queued or held task has not started.
    pub waiting_for: Option<String>,
    pub role: Option<String>,
    pub route: Option<Route>,
    pub daemon: Option<String>,
    /// A report counts only if it repeats this number.
    pub fence: i64,
    pub usage: Usage,
    pub input: Option<Commit>,
    /// The output, or the partial work that was saved.
    pub commit: Option<Commit>,
    pub result: Option<String>,
    pub error: Option<String>,
    /// It failed because it ran out of time, or stayed idle too long.
    #[serde(default)]
    pub timed_out: bool,
    pub checks: Vec<Check>,
    pub created_at: Millis,
    pub started_at: Option<Millis>,
    pub finished_at: Option<Millis>,
}

words! {
    TaskKind {
        Chat = "chat",
        Plan = "plan",
        Baseline = "baseline",
        Execute = "execute",
        Verify = "verify",
        Pick = "pick",
        Conflict = "conflict",
        Decision = "decision",
        Deliver = "deliver",
        Summary = "summary",
        Accept = "accept",
        Persist = "persist",
        PullRequest = "pull_request",
        Push = "push",
    }
}

words! {
    TaskStatus {
        /// Waits for a timer or a person; admission does not see it.
        Held = "held",
        Queued = "queued",
        Running = "running",
        /// Told to stop; holds its slot until it reports.
        Stopping = "stopping",
        Done = "done",
        Failed = "failed",
        Interrupted = "interrupted",
        Cancelled = "cancelled",
    }
}

impl TaskStatus {
    pub fn is_open(self) -> bool {
        self <= Self::Stopping
    }

    pub fn is_leased(self) -> bool {
        matches!(self, Self::Running | Self::Stopping)
    }
}

/// The runtime that admission chose for an agent's task.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Route {
    pub runtime: String,
    /// Null keeps the runtime's default. Once the task ends, the model that the runtime reported.
    pub model: Option<String>,
    pub effort: Option<String>,
    pub reason: String,
}

/// What admission must know to place a task.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Demand {
    /// None for a task that calls no model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<AgentDemand>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<String>,
    /// The daemon that holds the conversation, or the person's checkout.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prefer_daemon: Option<String>,
    /// No daemon but the preferred one will do while it is connected.
    #[serde(skip_serializing_if = "crate::scalar::is_default")]
    pub pinned: bool,
    /// A binding file scope, claimed against other goals while the task is leased.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub claim: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentDemand {
    /// Only this runtime will do.
    pub runtime: Option<String>,
    pub model: Option<String>,
    pub effort: Option<String>,
    /// The runtimes that the goal may use; all when empty.
    pub allowed: Vec<String>,
    /// The runtime that holds the conversation: first choice while it has quota.
    pub prefer: Option<String>,
    /// The authors' runtimes: a verifier takes another when there is one.
    pub avoid: Vec<String>,
    pub complexity: Option<Complexity>,
}
