//! The stream of changes.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{GoalHead, Message, Millis, Need, SubtaskState, TaskKind, TaskStatus};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Event {
    /// Rises across all goals. Resume with `?after=`.
    pub seq: i64,
    /// Null for an event about no goal.
    pub goal: Option<String>,
    pub at: Millis,
    #[serde(flatten)]
    pub body: EventBody,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum EventBody {
    /// The goal's status, branch, summary or errand changed. Sent after the other events of the same change.
    Goal {
        head: Box<GoalHead>,
    },
    /// Subtasks were added, removed or rewritten: read the goal again.
    Plan {
        plan_version: u32,
    },
    Subtask {
        key: String,
        state: Box<SubtaskState>,
    },
    /// Only for tasks that belong to no subtask.
    Task {
        id: String,
        kind: TaskKind,
        status: TaskStatus,
    },
    /// A need opened, passed its deadline, or closed.
    Need {
        need: Box<Need>,
    },
    Message {
        message: Message,
    },
    /// What a person or the coordinator did, for the record.
    Action {
        by: String,
        text: String,
    },
    /// `daemons`, `projects`, `claims` or `notices` changed: read them again.
    Changed {
        resource: String,
    },
}
