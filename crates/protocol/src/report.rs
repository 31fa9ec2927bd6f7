//! How a task ended.

use serde::{Deserialize, Serialize};

use crate::{Artifact, Check, Commit, Conflict, Conversation, Millis, Published, Reply, Usage};

/// The most bytes of a result. A longer one keeps its start and end, with a mark that says so.
pub const MAX_RESULT_BYTES: usize = 1 << 20;

/// Facts only: the engine decides what they mean.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub task: String,
    pub fence: i64,
    pub outcome: Outcome,
    /// The merged input.
    pub input: Option<Commit>,
    /// The output, the resolution, or the partial work that was saved. None when no file changed. For a
    /// delivery, the branch's start if that has moved.
    pub commit: Option<Commit>,
    /// The paths that `commit` changes, the first thousand.
    pub changed: Vec<String>,
    pub reply: Option<Reply>,
    /// Guards and gates.
    pub checks: Vec<Check>,
    pub evidence: Vec<Artifact>,
    /// Where a deliver or persist task left the branch. None when the result equals the base.
    pub published: Option<Published>,
    pub conversation: Option<Conversation>,
    /// The model that the runtime says it used.
    pub model: Option<String>,
    pub usage: Usage,
    pub denials: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// The work ran to its end; `checks` may still reject it. An accept that is done has moved the target, and its
    /// `Reply::Text` says how; a pull request's is the address.
    #[default]
    Done,
    /// The input does not merge; for an accept, `theirs` is the target's tip. Nothing ran.
    Conflict(Conflict),
    /// A delivery would hold the uncommitted lines that the goal began on, in these files. The branch is untouched.
    Entangled(Vec<String>),
    /// Stopped on request, or by a clean shutdown.
    Interrupted,
    /// Found unfinished when the daemon started again.
    Crashed,
    Failed(Failure),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub kind: FailureKind,
    /// The cause and the mend.
    pub message: String,
}

/// Taken from the runtime's own error events, never from what an agent wrote.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    /// An overloaded or unreachable model: back off and resume.
    Transient,
    UsageLimit {
        resets_at: Option<Millis>,
    },
    /// The message says how to log in.
    Authentication,
    DiskFull,
    Timeout,
    /// Still not valid after the repair turn.
    InvalidReply,
    Other,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }
}
