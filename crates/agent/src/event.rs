use crate::{ToolCall, Usage};

/// Something that happened in a run, passed to [`Agent::on_event`](crate::Agent::on_event).
#[derive(Debug, Clone, Copy)]
pub struct Event<'a> {
    /// The sub-agent that it happened in; `None` for the agent itself.
    pub sub_agent: Option<&'a str>,
    /// What happened.
    pub kind: EventKind<'a>,
}

/// The kinds of [`Event`].
#[derive(Debug, Clone, Copy)]
pub enum EventKind<'a> {
    /// A piece of the reply, as it arrives. A retried request sends its pieces again.
    Delta(&'a str),
    /// A reply's whole text.
    Text(&'a str),
    /// A tool is about to run.
    ToolCall(&'a ToolCall),
    /// A tool has finished.
    ToolResult {
        /// The call that this answers.
        call: &'a ToolCall,
        /// The output, or why the call failed.
        text: &'a str,
        /// Whether it failed.
        is_error: bool,
    },
    /// The tokens of one model call.
    Usage(Usage),
    /// Something that the person should know and that does not stop the run, such as a skipped skill.
    Notice(&'a str),
}
