//! A goal and its subtasks, as clients see them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::scalar::words;
use crate::{
    Artifact, Budget, Check, Commit, Millis, Need, RouteChoice, SubtaskKind, SubtaskSpec, Task, TaskKind, Usage,
    Verdict,
};

words! {
    GoalStatus {
        Discussing = "discussing",
        Planning = "planning",
        AwaitingApproval = "awaiting_approval",
        Running = "running",
        Paused = "paused",
        Completed = "completed",
        Partial = "partial",
        Failed = "failed",
        Cancelled = "cancelled",
    }
}

impl GoalStatus {
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Completed | Self::Partial | Self::Failed | Self::Cancelled)
    }
}

words! {
    SubtaskStatus {
        Pending = "pending",
        Ready = "ready",
        Running = "running",
        Waiting = "waiting",
        Completed = "completed",
        Failed = "failed",
        Blocked = "blocked",
        Skipped = "skipped",
        Cancelled = "cancelled",
    }
}

words! {
    Verification {
        /// Every delivered change passed a verifier or the gates, and no gate is red.
        Verified = "verified",
        Unverified = "unverified",
        Overruled = "overruled",
        Failed = "failed",
    }
}

words! {
    /// What became of a finished goal's branch.
    Disposition {
        /// There is a branch, and nobody has decided about it.
        Open = "open",
        Accepted = "accepted",
        /// Merged or squashed by hand.
        Merged = "merged",
        Discarded = "discarded",
    }
}

/// A goal in a list or an event.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GoalHead {
    /// Twelve hex digits. Routes also take a unique prefix.
    pub id: String,
    /// The first line of the goal, shortened.
    pub title: String,
    pub slug: String,
    pub repo: String,
    pub status: GoalStatus,
    pub verification: Verification,
    /// Null when there is no change to deliver.
    pub branch: Option<String>,
    /// The commit that the branch was left at.
    pub head: Option<Commit>,
    pub base: Commit,
    /// Null when HEAD was detached.
    pub target: Option<String>,
    pub disposition: Option<Disposition>,
    pub subtask_count: u32,
    /// Subtasks that are completed or skipped.
    pub done_count: u32,
    pub need_count: u32,
    /// A need is open, and no task or timer can move the goal.
    pub stalled: bool,
    pub usage: Usage,
    pub created_by: String,
    pub created_at: Millis,
    pub updated_at: Millis,
    pub finished_at: Option<Millis>,
}

/// A whole goal.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Goal {
    #[serde(flatten)]
    pub head: GoalHead,
    /// The goal in the person's words.
    pub goal: String,
    /// An approval names this number.
    pub plan_version: u32,
    /// In plan order.
    pub subtasks: Vec<Subtask>,
    pub needs: Vec<Need>,
    /// Open tasks that belong to no subtask: planning, the final gates and so on.
    pub tasks: Vec<Task>,
    pub discussion: Vec<Message>,
    /// What to know before approving.
    pub notices: Vec<String>,
    pub attachments: Vec<Artifact>,
    /// The gates on the base.
    pub baseline: Vec<Check>,
    /// The gates on the merged result.
    pub checks: Vec<Check>,
    pub summary: Option<String>,
    /// Why the goal failed.
    pub error: Option<String>,
    pub budget: Budget,
    /// The latest accept, persist or pull request.
    pub errand: Option<Errand>,
    pub pull_request: Option<String>,
    /// Follow events after this number to miss no change.
    pub seq: i64,
}

impl GoalHead {
    /// Whether the goal has ended, or only a person can move it.
    pub fn is_at_rest(&self) -> bool {
        self.stalled || self.status.is_finished()
    }
}

impl Goal {
    /// Whether there is nothing to wait for: the goal is stalled, or has ended and runs no errand.
    pub fn is_settled(&self) -> bool {
        let is_on_errand = self.errand.as_ref().is_some_and(|errand| errand.ok.is_none());
        self.head.stalled || self.head.status.is_finished() && !is_on_errand
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Subtask {
    pub key: String,
    pub title: String,
    pub kind: SubtaskKind,
    pub depends_on: Vec<String>,
    #[serde(flatten)]
    pub state: SubtaskState,
    pub result: Option<String>,
    /// The output; null until there is one.
    pub commit: Option<Commit>,
    /// The output's parent.
    pub input: Option<Commit>,
    /// Of the current output; a verifier's verdict is here with its findings.
    pub checks: Vec<Check>,
    /// What the runtime's sandbox or permissions refused.
    pub denials: Vec<String>,
    /// The subtask as planned.
    pub plan: SubtaskSpec,
}

/// The part of a subtask that events carry.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SubtaskState {
    pub status: SubtaskStatus,
    pub attempts: u32,
    pub waiting_for: Option<String>,
    pub error: Option<String>,
    /// A verifier's verdict on the current work.
    pub verdict: Option<Verdict>,
    /// Who overruled or skipped it.
    pub overruled_by: Option<String>,
    pub role: Option<String>,
    pub runtime: Option<String>,
    pub model: Option<String>,
    /// The latest task that started.
    pub task: Option<String>,
    pub usage: Usage,
    pub started_at: Option<Millis>,
    pub finished_at: Option<Millis>,
}

/// A turn of the talk between a person and the coordinator.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Message {
    /// Null for the coordinator.
    pub person: Option<String>,
    pub text: String,
    pub at: Millis,
}

/// Something done with a finished goal's branch.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Errand {
    pub kind: TaskKind,
    /// Null while it runs.
    pub ok: Option<bool>,
    pub message: String,
    pub checks: Vec<Check>,
    /// Files that conflict with the target.
    pub conflicts: Vec<String>,
}

/// How a goal is run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GoalOptions {
    /// One author, the gates and one verifier, or else the given plan. No planner, approval, decision or model summary.
    pub quick: bool,
    /// Talk with the coordinator before planning.
    pub discuss: bool,
    /// The roles that take part; all when empty.
    pub roles: Vec<String>,
    /// For agent work that names none.
    pub runtime: Option<String>,
    pub model: Option<String>,
    pub budget: Option<Budget>,
    /// At a question's deadline, take the agent's recommendation.
    pub take_recommendations: bool,
    /// Accept when the goal completes with green gates.
    pub auto_accept: bool,
    /// Ignore the project's `auto_accept`: the work is for someone else to accept.
    pub no_auto_accept: bool,
    /// Send work that keeps failing its checks to the stronger model. Default true.
    pub escalate: Option<bool>,
    /// Where such work goes, in place of the machine's choice.
    pub escalation: Option<RouteChoice>,
    /// The only runtimes that the goal's tasks may use; all when empty.
    pub runtimes: Vec<String>,
    /// The branch's whole name, in place of `muster/<slug>`.
    pub branch: Option<String>,
    /// Plan nothing: run the gates on this existing commit and deliver it.
    pub adopt: Option<Commit>,
}
