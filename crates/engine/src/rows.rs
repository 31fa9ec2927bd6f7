//! What is stored of a goal. These rows outlive releases, so a new field needs a default.

use std::sync::Arc;

use muster_protocol::{
    AcceptOptions, Artifact, Budget, Check, Commit, Conflict, Conversation, Demand, Errand, EventBody, GoalContext,
    GoalHead, GoalOptions, McpFile, Message, Millis, Need, Published, Resolution, Role, RouteChoice, RuntimeInfo,
    Saved, SubtaskSpec, SubtaskState, SubtaskStatus, Task, Usage,
};
use serde::{Deserialize, Serialize};

const DEFAULT_ATTEMPTS: u32 = 3;

/// What a goal fixed when it was created. Written once.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Frozen {
    pub context: Arc<GoalContext>,
    /// The daemon that has the person's checkout.
    pub daemon: String,
    pub target: Option<String>,
    pub roles: Vec<Role>,
    /// Of all the daemons that offer the project.
    pub runtimes: Vec<RuntimeInfo>,
    pub mcp: Option<McpFile>,
    pub notices: Vec<String>,
    pub budget: Option<Budget>,
    pub escalation: Option<RouteChoice>,
}

/// A row of `goal_run`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RunRow {
    pub head: GoalHead,
    /// When the goal next needs an [`Input::Tick`](crate::Input::Tick).
    pub wake_at: Option<Millis>,
    pub day_budget_waived_until: Millis,
    pub(crate) brief: Brief,
    pub(crate) planning: Planning,
    pub(crate) counts: Counts,
    pub(crate) budget: Budget,
    pub(crate) merges: Merges,
    pub(crate) ending: Ending,
}

/// What the person asked for.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Brief {
    pub goal: String,
    pub options: GoalOptions,
    pub attachments: Vec<Artifact>,
    pub discussion: Vec<Message>,
    pub follow_ups: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Planning {
    pub version: u32,
    pub auto_approve: bool,
    /// Subtasks before this position are approved; the rest are a draft.
    pub approved: usize,
    /// The work that a follow-up's draft starts from.
    pub extends: Vec<String>,
    pub conversation: Option<Conversation>,
    pub mcp_approved: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Counts {
    pub tasks: u32,
    pub needs: u32,
    pub agent_tasks: u32,
    pub decisions: u32,
    pub fence: i64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Merges {
    pub resolutions: Vec<Resolution>,
    /// The conflict that a task or a need is about.
    pub open: Option<Conflict>,
    /// There is a resolution that no verifier gets to see.
    pub resolved_unjudged: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Ending {
    /// The gates on the base, once they have run.
    pub baseline: Option<Vec<Check>>,
    /// The gates on the merged result.
    pub checks: Vec<Check>,
    pub published: Option<Published>,
    /// How the branch differs from what the person expects: a commit of theirs left out.
    pub surprises: Vec<String>,
    pub uncommitted: Uncommitted,
    /// The branch's tip as last seen, with any commits that a person added.
    pub tip: Option<Commit>,
    /// The merged result for which a repair was last considered.
    pub repaired: Option<Commit>,
    pub summary: Option<String>,
    pub error: Option<String>,
    pub errand: Option<Errand>,
    pub pull_request: Option<String>,
    /// The branch that the goal was last accepted into.
    pub accepted_into: Option<String>,
}

/// Of a goal that began on a snapshot of uncommitted work.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Uncommitted {
    /// The later commit, with that work in it, that the branch grows from.
    pub start: Option<Commit>,
    /// The files that a need is about.
    pub asked: Vec<String>,
    /// The files whose uncommitted lines a person let onto the branch.
    pub allowed: Vec<String>,
    /// The work that they allowed it for. Other work may take other lines along.
    pub allowed_for: Vec<Commit>,
}

/// A row of `goal_subtask`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SubtaskRow {
    pub spec: SubtaskSpec,
    pub state: SubtaskState,
    #[serde(default)]
    pub(crate) terms: Terms,
    #[serde(default)]
    pub(crate) progress: Progress,
    /// The current output, or the one that a failure or a need is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) product: Option<Box<Product>>,
    /// What consumers merge. Empty for the base.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) heads: Vec<Commit>,
}

/// What people and the coordinator have settled about a subtask. Survives a redo.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Terms {
    /// A person chose `paths`.
    #[serde(skip_serializing_if = "is_default")]
    pub binding: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub extra_attempts: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub skip: Option<Skip>,
    #[serde(skip_serializing_if = "is_default")]
    pub waived: Vec<String>,
    /// Messages and answers, which every later contract repeats.
    #[serde(skip_serializing_if = "is_default")]
    pub notes: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub escalated: bool,
    /// A commit from outside the graph that joins the input.
    #[serde(skip_serializing_if = "is_default")]
    pub basis: Option<Basis>,
    #[serde(skip_serializing_if = "is_default")]
    pub seen: Vec<Seen>,
}

/// A blocking finding about one attempt.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Seen {
    pub excerpt: String,
    /// Of the whole text: a command's output may begin alike whatever went wrong.
    pub digest: u32,
    pub attempt: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Skip {
    Person,
    Coordinator,
    Replaced,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Basis {
    /// The goal's branch, with a person's commits. Dropped when the work under it is redone.
    Branch(Commit),
    /// The target's tip, which the work has to fit.
    Target(Commit),
}

/// Where a subtask stands between two outputs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Progress {
    /// The next start goes on with the attempt that is already counted.
    #[serde(skip_serializing_if = "is_default")]
    pub counted: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub hold: Option<Hold>,
    #[serde(skip_serializing_if = "is_default")]
    pub thread: Box<Thread>,
    /// The carried files are the result, and only have to be checked.
    #[serde(skip_serializing_if = "is_default")]
    pub given_result: Option<String>,
    /// Rejections of the current output, until its other verifiers have finished.
    #[serde(skip_serializing_if = "is_default")]
    pub objections: Vec<Check>,
    /// The rejections that this attempt must answer.
    #[serde(skip_serializing_if = "is_default")]
    pub feedback: Vec<Check>,
    /// The feedback is from the attempt that has just ended: nobody has had the chance to mend the machine since.
    #[serde(skip_serializing_if = "is_default")]
    pub just_rejected: bool,
    /// For a verifier that rejected: the keys of the work at fault.
    #[serde(skip_serializing_if = "is_default")]
    pub faults: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub race: Vec<Entrant>,
    /// The runtime that won the race, and so does any rework.
    #[serde(skip_serializing_if = "is_default")]
    pub winner: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub denials: Vec<String>,
}

/// Why a subtask waits with no task of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Hold {
    Baseline,
    Conflict,
    Question,
    Consent,
    Takeover,
    Rework,
}

/// What lets work go on where it left off.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Thread {
    pub carry: Option<Saved>,
    pub conversation: Option<Conversation>,
}

/// What one finished attempt made.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Product {
    pub task: String,
    pub attempt: u32,
    pub result: String,
    #[serde(skip_serializing_if = "is_default")]
    pub input: Option<Commit>,
    /// None when no file changed.
    #[serde(skip_serializing_if = "is_default")]
    pub commit: Option<Commit>,
    #[serde(skip_serializing_if = "is_default")]
    pub changed: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub checks: Vec<Check>,
}

impl Product {
    pub fn saved(&self) -> Option<Saved> {
        Some(Saved { input: self.input.clone()?, commit: self.commit.clone()? })
    }

    /// The commit that holds the files as the attempt left them.
    pub fn tip(&self) -> Option<&Commit> {
        self.commit.as_ref().or(self.input.as_ref())
    }
}

/// One runtime's run in a race.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Entrant {
    pub runtime: String,
    pub thread: Thread,
    pub product: Product,
    /// None until it is out, or has passed.
    pub passed: Option<bool>,
}

impl SubtaskRow {
    pub(crate) fn new(spec: SubtaskSpec, binding: bool) -> Self {
        let state = SubtaskState {
            status: SubtaskStatus::Pending,
            attempts: 0,
            waiting_for: None,
            error: None,
            verdict: None,
            overruled_by: None,
            role: spec.role.clone(),
            runtime: spec.runtime.clone(),
            model: spec.model.clone(),
            task: None,
            usage: Usage::default(),
            started_at: None,
            finished_at: None,
        };
        let terms = Terms { binding, ..Terms::default() };
        Self { spec, state, terms, progress: Progress::default(), product: None, heads: Vec::new() }
    }

    pub(crate) fn is_agent(&self) -> bool {
        self.spec.run.is_none()
    }

    pub(crate) fn attempt_limit(&self) -> u32 {
        self.spec.max_attempts.unwrap_or(DEFAULT_ATTEMPTS).saturating_add(self.terms.extra_attempts)
    }

    /// Makes sure that one more attempt is allowed.
    pub(crate) fn grant_attempt(&mut self) {
        self.terms.extra_attempts += (self.state.attempts + 1).saturating_sub(self.attempt_limit());
    }

    /// Allows as many more attempts as a new subtask has.
    pub(crate) fn renew_attempts(&mut self) {
        self.terms.extra_attempts = self.state.attempts;
        self.terms.seen.clear();
    }
}

/// A row of `task`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TaskRow {
    pub task: Task,
    pub demand: Demand,
    pub(crate) job: Job,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) lease: Lease,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Lease {
    /// The goal no longer wants the result, only the usage.
    pub abandoned: bool,
    pub wake_at: Option<Millis>,
    pub crashes: u32,
    pub retries: u32,
    /// The conversation of the task that this one continues.
    pub resume: Option<Conversation>,
}

/// What a task is for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Job {
    /// An attempt at a subtask.
    Work,
    Entrant(usize),
    JudgeEntrant(usize),
    Pick,
    Chat,
    Plan {
        repairs: u32,
        refused: Option<RefusedPlan>,
    },
    Baseline,
    Resolve {
        given: Option<String>,
    },
    /// About the task's subtask or, with none, about the final gates.
    Decide,
    Deliver,
    Summary,
    Accept(AcceptOptions),
    Persist {
        model: bool,
    },
    PullRequest {
        draft: bool,
    },
    Push,
}

impl Job {
    /// Whether the task moves its subtask between ready, running and waiting.
    pub fn is_subtask_work(&self) -> bool {
        matches!(self, Self::Work | Self::Entrant(_) | Self::JudgeEntrant(_) | Self::Pick)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct RefusedPlan {
    pub subtasks: Vec<SubtaskSpec>,
    pub problems: String,
}

/// All that is needed to go on with a goal.
#[derive(Debug, Clone)]
pub struct Stored {
    pub frozen: Frozen,
    pub run: RunRow,
    /// By position.
    pub subtasks: Vec<SubtaskRow>,
    /// The open ones.
    pub tasks: Vec<TaskRow>,
    /// The open ones.
    pub needs: Vec<Need>,
}

/// What to commit, in one transaction.
#[derive(Debug, Clone)]
pub struct Changes {
    pub run: RunRow,
    /// Rows at this position or later are gone. It shrinks only when `replanned`.
    pub subtask_count: usize,
    pub replanned: bool,
    pub subtasks: Vec<(usize, SubtaskRow)>,
    pub tasks: Vec<TaskRow>,
    pub needs: Vec<Need>,
    pub events: Vec<EventBody>,
    /// Whether each first attempt, named by its task, passed a check. A later entry replaces an earlier one.
    pub first_verdicts: Vec<(String, bool)>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
