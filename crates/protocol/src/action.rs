//! What a person can do to a goal.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Answer, Plan, Saved, SubtaskSpec};

/// The body of `POST /goals/{id}/actions`. `key` names a subtask.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "action", rename_all = "snake_case", deny_unknown_fields)]
pub enum Action {
    /// A turn of the discussion.
    Say {
        text: String,
    },
    /// Ends the discussion and starts planning, with these roles (all when empty).
    StartPlanning {
        #[serde(default)]
        roles: Vec<String>,
    },
    Approve {
        plan_version: u32,
    },
    /// Replaces a plan that awaits approval.
    EditPlan {
        plan_version: u32,
        plan: Plan,
    },
    /// Sends the plan back to the coordinator.
    RevisePlan {
        comment: String,
    },
    Pause,
    Resume,
    Cancel,
    Answer(Answer),
    /// Gives failed work one more attempt. With no key: all that failed or was cancelled.
    Retry {
        #[serde(default)]
        key: Option<String>,
    },
    /// Does a subtask afresh, and all that depends on it.
    Rerun {
        key: String,
    },
    Skip {
        key: String,
    },
    /// What is left out stays as it is, and an empty text stands for the default.
    Reassign {
        key: String,
        #[serde(default)]
        role: Option<String>,
        #[serde(default)]
        runtime: Option<String>,
        #[serde(default)]
        model: Option<String>,
    },
    EditSpec {
        key: String,
        #[serde(default)]
        spec: Option<String>,
        #[serde(default)]
        acceptance: Option<Vec<String>>,
        #[serde(default)]
        paths: Option<Vec<String>>,
    },
    AddSubtasks {
        subtasks: Vec<SubtaskSpec>,
    },
    /// Lets work through that a verifier rejected or could not judge.
    Overrule {
        key: String,
        reason: String,
    },
    /// Stops a guard's rule from holding this subtask back.
    Waive {
        key: String,
        rule: String,
    },
    /// Interrupts a subtask's agent, which resumes with the text.
    Message {
        key: String,
        text: String,
    },
    /// Stops a subtask and holds it for the person.
    TakeOver {
        key: String,
    },
    /// Ends a takeover. `saved` holds the person's files; without one the agent goes on.
    HandBack {
        key: String,
        #[serde(default)]
        saved: Option<Saved>,
        #[serde(default)]
        result: Option<String>,
    },
    /// Sends work back with comments on its diff.
    Review {
        comments: Vec<ReviewComment>,
    },
    /// Asks a finished goal for more. A small request goes straight to the last author.
    FollowUp {
        text: String,
        #[serde(default)]
        small: bool,
        #[serde(default)]
        auto_approve: bool,
    },
    Accept(AcceptOptions),
    Persist {
        /// Write the documents from the goal's records alone.
        #[serde(default)]
        no_model: bool,
    },
    PullRequest {
        #[serde(default)]
        draft: bool,
    },
    /// Pushes the branch to the repository's origin.
    Push,
    Discard,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AcceptOptions {
    /// In place of the goal's target.
    pub target: Option<String>,
    pub squash: bool,
    pub push: bool,
    /// Accept work that is not verified.
    pub unverified: bool,
    /// Send a conflict with the target back as a verified fix.
    pub fix: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ReviewComment {
    pub text: String,
    /// The comment goes to the last subtask that changed this file.
    #[serde(default)]
    pub path: Option<String>,
    #[serde(default)]
    pub line: Option<u32>,
}
