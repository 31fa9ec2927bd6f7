//! The plan file, which is also the shape of the coordinator's plan.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::scalar::{is_default, nullable, words};
use crate::typed::{names, number, sentences, switch};
use crate::{Command, Span};

/// A graph of subtasks.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    /// What the whole plan is for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub goal: Option<String>,
    pub subtasks: Vec<SubtaskSpec>,
}

/// One node of a plan.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SubtaskSpec {
    /// A short name, unique in the plan.
    pub key: String,
    /// Names the work to other agents. Unique in the plan; by default the key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    #[serde(default, deserialize_with = "nullable", skip_serializing_if = "is_default")]
    pub kind: SubtaskKind,
    /// Keys of the subtasks whose files and results this one starts from.
    #[serde(default, deserialize_with = "names", skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runtime: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub effort: Option<String>,
    /// The objective, complete in itself.
    #[serde(default, deserialize_with = "nullable", skip_serializing_if = "String::is_empty")]
    pub spec: String,
    /// What must be true when the work is done.
    #[serde(default, deserialize_with = "sentences", skip_serializing_if = "Vec::is_empty")]
    pub acceptance: Vec<String>,
    /// The files, folders or globs that the work may change.
    #[serde(default, deserialize_with = "names", skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
    /// Prove that the new tests fail without the rest of the change.
    #[serde(default, deserialize_with = "switch", skip_serializing_if = "is_default")]
    pub tdd: bool,
    /// The work has to delete or disable tests, or change how they run.
    #[serde(default, deserialize_with = "switch", skip_serializing_if = "is_default")]
    pub changes_tests: bool,
    #[serde(default, deserialize_with = "nullable", skip_serializing_if = "is_default")]
    pub output: OutputKind,
    /// How hard the work is; the routing table picks a model by it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub complexity: Option<Complexity>,
    /// Runtimes that each do the work; the best result goes on.
    #[serde(default, deserialize_with = "names", skip_serializing_if = "Vec::is_empty")]
    pub candidates: Vec<String>,
    /// Labels that the daemon must have.
    #[serde(default, deserialize_with = "names", skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<String>,
    /// Bounds rework. Default 3.
    #[serde(default, deserialize_with = "number", skip_serializing_if = "Option::is_none")]
    pub max_attempts: Option<u32>,
    /// Default 30m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Span>,
    /// Run this command in place of an agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<Command>,
    #[serde(default, deserialize_with = "nullable", skip_serializing_if = "is_default")]
    pub workspace: Workspace,
}

impl SubtaskSpec {
    pub fn title(&self) -> &str {
        self.title.as_deref().filter(|title| !title.trim().is_empty()).unwrap_or(&self.key)
    }

    pub fn is_verifier(&self) -> bool {
        self.kind == SubtaskKind::Verify
    }

    /// Whether the subtask's output may differ from its input.
    pub fn changes_files(&self) -> bool {
        !self.is_verifier() && self.output == OutputKind::Files && self.workspace == Workspace::Worktree
    }
}

words! {
    #[derive(Default)]
    SubtaskKind {
        #[default]
        Execute = "execute",
        Verify = "verify",
    }
}

words! {
    /// `text` marks work that changes no file, such as research.
    #[derive(Default)]
    OutputKind {
        #[default]
        Files = "files",
        Text = "text",
    }
}

words! {
    /// `none` runs a command in an empty scratch folder, with no git work.
    #[derive(Default)]
    Workspace {
        #[default]
        Worktree = "worktree",
        None = "none",
    }
}

words! {
    Complexity {
        Low = "low",
        Medium = "medium",
        High = "high",
    }
}
