//! A task's output, in one form for every runtime.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Millis, Usage};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Entry {
    /// Counts from 1 within the task, with no gaps.
    pub n: u64,
    pub at: Millis,
    #[serde(flatten)]
    pub body: EntryBody,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum EntryBody {
    /// Exactly what was sent. The first is the task's contract; later ones are repair turns.
    Contract {
        text: String,
    },
    /// The agent's words, in Markdown.
    Text {
        text: String,
    },
    Reasoning {
        text: String,
    },
    ToolCall {
        id: String,
        name: String,
        input: serde_json::Value,
    },
    ToolResult {
        id: String,
        text: String,
        is_error: bool,
    },
    /// A command's output: whole lines, with their line ends and any ANSI codes.
    Output {
        text: String,
        stderr: bool,
    },
    /// Muster's own remark: setup started, a retry, a denial, output dropped.
    Notice {
        text: String,
    },
    Usage {
        usage: Usage,
    },
}
