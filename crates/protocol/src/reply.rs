//! Structured replies from agents.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::scalar::{nullable, words};
use crate::{Finding, Span, SubtaskSpec, Verdict};

words! {
    /// The reply that a task must end with.
    ReplyKind {
        /// Free text, with no schema.
        Text = "text",
        Plan = "plan",
        Execute = "execute",
        Verify = "verify",
        Decision = "decision",
        Pick = "pick",
        Notes = "notes",
    }
}

impl ReplyKind {
    /// The JSON Schema to give the runtime, with no `$ref` and no field that holds a command.
    pub fn schema(self) -> Option<Value> {
        let mut settings = schemars::generate::SchemaSettings::draft07();
        settings.inline_subschemas = true;
        settings.meta_schema = None;
        let generator = settings.into_generator();
        let mut schema = Value::from(match self {
            Self::Text => return None,
            Self::Plan => generator.into_root_schema_for::<PlanReply>(),
            Self::Execute => generator.into_root_schema_for::<ExecuteReply>(),
            Self::Verify => generator.into_root_schema_for::<VerifyReply>(),
            Self::Decision => generator.into_root_schema_for::<Decision>(),
            Self::Pick => generator.into_root_schema_for::<PickReply>(),
            Self::Notes => generator.into_root_schema_for::<NotesReply>(),
        });
        if let Some(Value::Object(fields)) = schema.pointer_mut("/properties/subtasks/items/properties") {
            fields.retain(|name, _| !matches!(name.as_str(), "run" | "workspace" | "labels"));
        }
        Some(schema)
    }

    /// Checks a runtime's reply. The error is written for the model's repair turn.
    pub fn parse(self, value: Value) -> Result<Reply, String> {
        let reply = match self {
            Self::Text => serde_json::from_value(value).map(Reply::Text),
            Self::Plan => serde_json::from_value(value).map(Reply::Plan),
            Self::Execute => serde_json::from_value(value).map(Reply::Execute),
            Self::Verify => serde_json::from_value(value).map(Reply::Verify),
            Self::Decision => serde_json::from_value(value).map(Reply::Decision),
            Self::Pick => serde_json::from_value(value).map(Reply::Pick),
            Self::Notes => serde_json::from_value(value).map(Reply::Notes),
        };
        match reply.map_err(|error| error.to_string())? {
            Reply::Execute(ExecuteReply { result: None, question: None }) => Err("give `result` or `question`".into()),
            reply => Ok(reply),
        }
    }
}

/// A reply that has the right shape. The engine judges its meaning.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Text(String),
    Plan(PlanReply),
    Execute(ExecuteReply),
    Verify(VerifyReply),
    Decision(Decision),
    Pick(PickReply),
    Notes(NotesReply),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PlanReply {
    pub subtasks: Vec<SubtaskSpec>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ExecuteReply {
    /// What was done and found, for a reader who has seen nothing else.
    #[serde(default)]
    pub result: Option<String>,
    /// Only when the work cannot go on without a person's answer.
    #[serde(default)]
    pub question: Option<Question>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema, JsonSchema)]
pub struct Question {
    pub text: String,
    /// Empty for an open question.
    #[serde(default, deserialize_with = "nullable")]
    pub options: Vec<String>,
    /// The option that you would choose.
    #[serde(default)]
    pub recommendation: Option<String>,
    /// How soon an answer is needed.
    #[serde(default)]
    pub deadline: Option<Span>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct VerifyReply {
    pub verdict: Verdict,
    #[serde(default, deserialize_with = "nullable")]
    pub reason: String,
    #[serde(default, deserialize_with = "nullable")]
    pub findings: Vec<Finding>,
}

/// What the coordinator does about a failure.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Decision {
    pub action: DecisionKind,
    pub reason: String,
    /// The subtask to act on; by default the one at fault.
    #[serde(default)]
    pub key: Option<String>,
    /// For `reshape`: a new objective for the subtask.
    #[serde(default)]
    pub spec: Option<String>,
    /// For `reshape`: the subtasks that replace it, or that repair the merged result.
    #[serde(default, deserialize_with = "nullable")]
    pub subtasks: Vec<SubtaskSpec>,
}

words! {
    DecisionKind {
        Retry = "retry",
        Reshape = "reshape",
        Proceed = "proceed",
        Abort = "abort",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PickReply {
    /// The letter of the best candidate.
    pub winner: String,
    pub reason: String,
}

/// The documents that `muster persist` commits.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NotesReply {
    pub files: Vec<NoteFile>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NoteFile {
    /// `progress.md`, `plan/NAME.md` or `memory/NAME.md`.
    pub path: String,
    pub text: String,
}
