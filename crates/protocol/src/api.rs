//! Bodies of the HTTP API. The OpenAPI document says which route takes which, and errors are [`Problem`]s.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::scalar::words;
use crate::{
    Answer, Artifact, Commit, Entry, GoalHead, GoalOptions, Millis, Need, Plan, Priority, RuntimeInfo, Span, Usage,
};

/// `server.json` in the home.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ServerFile {
    pub url: String,
    pub token: String,
}

/// An RFC 9457 problem document.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    #[serde(rename = "type")]
    pub kind: String,
    pub title: String,
    pub status: u16,
    /// The cause and the mend.
    pub detail: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Info {
    pub version: String,
    /// The caller's token.
    pub name: String,
    pub access: Access,
    /// The latest event.
    pub seq: i64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewGoal {
    pub repo: String,
    #[serde(default)]
    pub goal: Option<String>,
    #[serde(default)]
    pub plan: Option<Plan>,
    #[serde(default)]
    pub auto_approve: bool,
    /// Default HEAD.
    #[serde(default)]
    pub base: Option<String>,
    /// Start from a snapshot of uncommitted work.
    #[serde(default)]
    pub include_dirty: bool,
    /// The caller's `PATH` and `pass_env` values.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// From `POST /artifacts`.
    #[serde(default)]
    pub attachments: Vec<Artifact>,
    #[serde(default)]
    pub options: GoalOptions,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GoalPage {
    /// Newest first.
    pub goals: Vec<GoalHead>,
    /// Pass as `before` for the next page.
    pub next: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ContractText {
    pub text: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TranscriptPage {
    pub entries: Vec<Entry>,
    /// The number of the task's last entry so far.
    pub total: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Diff {
    pub from: Commit,
    pub to: Commit,
    pub files: Vec<FileDiff>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FileDiff {
    pub path: String,
    /// Set for a rename.
    pub old_path: Option<String>,
    pub added: u64,
    pub removed: u64,
    /// The file's part of a git patch, with its header.
    pub patch: String,
    /// The patch was too large to send whole.
    pub truncated: bool,
}

/// How a goal's branch stands against its target.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct BranchState {
    /// Null when the branch is gone.
    pub tip: Option<Commit>,
    /// The target has the work, merged or squashed.
    pub merged: bool,
    /// Files that would conflict.
    pub conflicts: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewCheckout {
    /// Take this subtask over. Without it, the goal's result.
    #[serde(default)]
    pub subtask: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Checkout {
    /// On the daemon's machine.
    pub path: String,
    /// Opens the runtime's interactive CLI in the conversation. Empty when there is none.
    pub command: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Checkin {
    pub subtask: String,
    pub path: String,
    #[serde(default)]
    pub result: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Inbox {
    pub needs: Vec<Need>,
    /// Finished goals whose branch nobody has decided about.
    pub ready: Vec<GoalHead>,
    /// Recent failures that nobody has discarded.
    pub failed: Vec<GoalHead>,
    pub notices: Vec<Notice>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Answers {
    pub answers: Vec<Answer>,
}

/// Something for the inbox from outside, such as mail. Each `id` rings the notifications once.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct NewNotice {
    pub id: String,
    pub kind: String,
    pub from: String,
    pub title: String,
    pub body: String,
    #[serde(default)]
    pub priority: Priority,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Notice {
    #[serde(flatten)]
    pub content: NewNotice,
    pub created_at: Millis,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewProject {
    pub repo: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Project {
    pub repo: String,
    pub name: String,
    /// The connected daemons that offer it.
    pub daemons: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Daemon {
    pub id: String,
    pub name: String,
    pub version: String,
    pub connected: bool,
    pub draining: bool,
    pub slots: u32,
    pub running: u32,
    pub labels: Vec<String>,
    pub runtimes: Vec<RuntimeInfo>,
    pub repos: Vec<String>,
    pub seen_at: Millis,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewClaim {
    pub repo: String,
    pub paths: Vec<String>,
    /// Default: the caller's token.
    #[serde(default)]
    pub holder: Option<String>,
    /// Default 2h.
    #[serde(default)]
    pub ttl: Option<Span>,
    #[serde(default)]
    pub note: Option<String>,
}

/// Files that a person or a running subtask holds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Claim {
    pub id: String,
    pub repo: String,
    pub holder: String,
    /// Set when a subtask holds it.
    pub goal: Option<String>,
    pub paths: Vec<String>,
    pub note: Option<String>,
    pub created_at: Millis,
    pub expires_at: Option<Millis>,
    pub released_at: Option<Millis>,
    pub released_by: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Stats {
    pub by_role: Vec<StatsRow>,
    pub by_runtime: Vec<StatsRow>,
    pub by_model: Vec<StatsRow>,
    /// Named `YYYY-MM-DD`, in UTC.
    pub by_day: Vec<StatsRow>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StatsRow {
    pub name: String,
    pub tasks: u64,
    /// First attempts at a subtask that were judged.
    pub first_attempts: u64,
    /// Those that no check sent back.
    pub first_passes: u64,
    pub duration_ms: u64,
    pub usage: Usage,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GcRequest {
    pub apply: bool,
    /// Only goals that finished this long ago. Default 14 days.
    pub older_than: Option<Span>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GcReport {
    pub items: Vec<GcItem>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GcItem {
    /// `worktree`, `refs` or `transcripts`.
    pub kind: String,
    pub name: String,
    pub goal: Option<String>,
    pub bytes: Option<u64>,
    /// Why it stays. Null when it is, or would be, removed.
    pub kept: Option<String>,
}

words! {
    Access {
        /// Good only for that daemon's own link.
        Daemon = "daemon",
        Viewer = "viewer",
        Operator = "operator",
        Admin = "admin",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    pub name: String,
    pub access: Access,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Token {
    pub name: String,
    pub access: Access,
    pub created_at: Millis,
    pub revoked_at: Option<Millis>,
}

/// A token or a join code, shown this once.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Secret {
    pub secret: String,
}

/// Trades a one-time code for a daemon's own token. The code is the only credential needed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Join {
    pub code: String,
    /// The daemon's id.
    pub daemon: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LoginLink {
    /// The dashboard's address, with a one-time code.
    pub url: String,
}
