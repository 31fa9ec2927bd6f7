//! Things that only a person can settle.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Millis;
use crate::scalar::words;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Need {
    /// The goal's id, a dash, `n` and a number.
    pub id: String,
    pub goal: String,
    pub kind: NeedKind,
    /// The key of the subtask that waits.
    pub subtask: Option<String>,
    pub message: String,
    /// The choices that an [`Answer`] may name. Empty when it takes only a note.
    pub options: Vec<String>,
    pub recommendation: Option<String>,
    pub deadline_at: Option<Millis>,
    /// The deadline has passed and the person has been told.
    pub overdue: bool,
    /// The task that is held until the answer.
    pub task: Option<String>,
    pub opened_at: Millis,
    pub closed_at: Option<Millis>,
}

words! {
    NeedKind {
        /// A plan: `approve`, or `revise` with a note.
        Approval = "approval",
        /// The coordinator has replied: a note continues the talk, `plan` starts planning.
        Discussion = "discussion",
        Question = "question",
        /// A failure that the coordinator could not settle.
        Decision = "decision",
        /// A merge that no agent can resolve: the note names a commit that does.
        Conflict = "conflict",
        /// A guard wants a person's consent, or a delivery that would hold uncommitted lines does.
        Consent = "consent",
        Budget = "budget",
        Login = "login",
        /// A person has taken a subtask over.
        Takeover = "takeover",
        /// A person paused the goal.
        Paused = "paused",
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Answer {
    /// The need's id.
    pub need: String,
    /// One of the need's options, in any letter case, or its number counting from 1.
    #[serde(default)]
    pub choice: Option<String>,
    #[serde(default)]
    pub note: Option<String>,
}

/// The id of the goal that a task or a need belongs to.
pub fn goal_of(id: &str) -> &str {
    id.rsplit_once('-').map_or(id, |(goal, _)| goal)
}
