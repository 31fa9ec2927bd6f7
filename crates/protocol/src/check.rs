//! Judgements of one commit, by guards, gates, verifiers and people.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Commit;
use crate::scalar::words;

/// One judgement of one commit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Check {
    pub source: CheckSource,
    /// The guard's rule (what a person waives), the gate's name, or the verifier's title.
    pub name: String,
    pub commit: Option<Commit>,
    pub outcome: CheckOutcome,
    /// One line for people; a verifier's reason.
    pub summary: String,
    #[serde(default)]
    pub findings: Vec<Finding>,
    /// A gate's command runs, in order.
    #[serde(default)]
    pub runs: Vec<GateRun>,
    /// Screenshots and other files.
    #[serde(default)]
    pub evidence: Vec<Artifact>,
}

impl Check {
    pub fn new(
        source: CheckSource,
        name: impl Into<String>,
        outcome: CheckOutcome,
        summary: impl Into<String>,
    ) -> Self {
        let (name, summary) = (name.into(), summary.into());
        Self { source, name, commit: None, outcome, summary, findings: vec![], runs: vec![], evidence: vec![] }
    }

    /// Whether it stops the work: it rejected it, or could not run.
    pub fn is_red(&self) -> bool {
        matches!(self.outcome, CheckOutcome::Reject | CheckOutcome::Error)
    }
}

words! {
    CheckSource {
        Guard = "guard",
        Gate = "gate",
        Verifier = "verifier",
        Review = "review",
    }
}

words! {
    CheckOutcome {
        /// A guard that only points something out passes, with findings that do not block.
        Pass = "pass",
        /// Failed once, then passed.
        Flaky = "flaky",
        /// No command, or the runner found no test.
        Untested = "untested",
        /// Red, but only in the ways that the base was.
        AlreadyRed = "already_red",
        /// Goes back for rework.
        Reject = "reject",
        /// A person must allow it.
        NeedsApproval = "needs_approval",
        /// Could not run. Never a pass, and no fault of the work.
        Error = "error",
        Waived = "waived",
    }
}

/// One thing that is wrong, or worth knowing.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema, JsonSchema)]
pub struct Finding {
    /// The title of the judged work that is at fault.
    #[serde(default)]
    pub work: Option<String>,
    pub problem: String,
    /// Whether the work must go back for this.
    #[serde(default = "yes")]
    pub blocking: bool,
    #[serde(default)]
    pub path: Option<String>,
    #[serde(default)]
    pub line: Option<u32>,
}

impl Finding {
    pub fn blocking(problem: impl Into<String>) -> Self {
        Self { problem: problem.into(), blocking: true, ..Self::default() }
    }
}

fn yes() -> bool {
    true
}

/// One run of a gate's command.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GateRun {
    /// `run`, `rerun`, or a step of the TDD proof.
    pub phase: String,
    pub command: String,
    /// Null after a timeout or a signal.
    pub exit_code: Option<i32>,
    pub duration_ms: u64,
    /// The failing tests that the log names.
    #[serde(default)]
    pub failures: Vec<String>,
    pub log: Artifact,
}

/// A file that the server keeps under its hash.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Artifact {
    pub name: String,
    pub media_type: String,
    pub sha256: String,
    pub bytes: u64,
}

words! {
    Verdict {
        Pass = "pass",
        Reject = "reject",
    }
}
