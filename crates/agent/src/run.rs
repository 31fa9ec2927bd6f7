//! The loop: ask the model, run the tools that it calls, and repeat.

use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use futures_util::{StreamExt, stream::FuturesOrdered};
use tracing::Instrument;

use crate::{
    Agent, Conversation, Error, Event, EventKind, Message, Outcome, Result, ToolCall, ToolResult, ToolSpec, Usage,
    compaction::{estimate_tokens, tokens_in},
    model::{Model, ModelError, ModelErrorKind, OnText, Reply, Request},
    schema,
    text::{MAX_OUTPUT, clip},
    toolbox::Toolbox,
};

const MAX_REPAIRS: usize = 2;
/// The most calls of one reply, or steps of one plan, that run at once.
pub(crate) const MAX_PARALLEL: usize = 16;

/// One run of an [`Agent`]. A tool may use it as a [`Model`], and the tokens then count towards the run's usage.
pub struct Run {
    pub(crate) agent: Agent,
    pub(crate) toolbox: Toolbox,
    /// The sub-agents that lead to this run, outermost first.
    pub(crate) lineage: Vec<String>,
    /// Shared with sub-agents.
    usage: Arc<Mutex<Usage>>,
}

impl Run {
    /// `parent` is the run that calls this one as a sub-agent, with the sub-agent's name.
    pub(crate) async fn new(agent: Agent, parent: Option<(&Run, &str)>) -> Result<Self> {
        let lineage = parent.map(|(run, name)| [&run.lineage[..], &[name.into()]].concat()).unwrap_or_default();
        let usage = parent.map(|(run, _)| run.usage.clone()).unwrap_or_default();
        let (toolbox, notices) = Toolbox::gather(&agent, lineage.len()).await?;
        let run = Self { agent, toolbox, lineage, usage };
        notices.iter().for_each(|notice| run.emit(EventKind::Notice(notice)));
        Ok(run)
    }

    /// The tokens used so far.
    pub fn usage(&self) -> Usage {
        *self.usage.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) async fn converse(&self, conversation: &mut Conversation, prompt: &str) -> Result<Outcome> {
        conversation.close_open_calls();
        conversation.messages.push(Message::Contract { text: prompt.into() });
        let any_object = serde_json::json!({"type": "object"});
        let shape =
            self.agent.reply_schema.as_ref().map(|full| if self.agent.check_replies { full } else { &any_object });
        let mut repairs = 0;
        for _ in 0..self.agent.max_turns {
            self.checkpoint(conversation);
            let messages = &mut conversation.messages;
            let Reply { text, calls, reasoning, truncated, .. } = self.ask(messages, repairs > 0).await?;
            if !text.trim().is_empty() {
                self.emit(EventKind::Text(&text));
            }
            if truncated {
                self.emit(EventKind::Notice("the reply was cut off at the model's output limit"));
            }
            messages.push(Message::Assistant { text: text.clone(), calls: calls.clone(), reasoning });
            if !calls.is_empty() {
                self.call_all(&calls, messages).await;
                continue;
            }
            match shape.map(|shape| schema::parse_reply(shape, &text)).transpose() {
                Ok(structured) => return Ok(Outcome { text, structured, usage: self.usage() }),
                Err(problem) if repairs == MAX_REPAIRS => return Err(Error::InvalidReply { problem, text }),
                Err(problem) => {
                    repairs += 1;
                    self.emit(EventKind::Notice(&format!("asking for the reply again: {problem}")));
                    messages.push(Message::user(format!("That cannot be used: {problem}. Reply with only the JSON.")));
                }
            }
        }
        Err(Error::TurnLimit(self.agent.max_turns))
    }

    /// Gets the next reply, compacting the history first if it is near the end of the context.
    async fn ask(&self, messages: &mut Vec<Message>, repairing: bool) -> Result<Reply> {
        let offered = self.toolbox.offered(&self.agent);
        let system = self.toolbox.system_prompt(&self.agent, &offered);
        let tools: Vec<ToolSpec> = offered.iter().map(|tool| tool.spec().clone()).collect();
        // A schema shuts out tool calls, so it is enforced only once the work is done.
        let schema = self.agent.reply_schema.as_ref().filter(|_| repairing || tools.is_empty());
        let model = self.toolbox.skill().and_then(|skill| skill.model.as_deref());

        let fixed = tokens_in(system.len() + serde_json::to_vec(&tools).map_or(0, |json| json.len()));
        let mut room = (self.agent.context_tokens / 4 * 3).saturating_sub(fixed);
        let mut overflow: Option<ModelError> = None;
        loop {
            let size = estimate_tokens(messages);
            if size > room {
                *messages = self.agent.compactor.compact(messages, room / 3 * 2, self).await;
                let after = estimate_tokens(messages);
                match overflow {
                    // Only the contract is left, or as good as.
                    Some(error) if after * 10 >= size * 9 => return Err(error.into()),
                    _ if after < size => self.emit(EventKind::Notice("older turns were summarised to fit the context")),
                    _ => {}
                }
            }
            let request = Request { system: &system, messages, tools: &tools, schema, model };
            match self.reply(request, &|text| self.emit(EventKind::Delta(text))).await {
                // The context is smaller than we were told, or the estimate was low.
                Err(error) if error.kind == ModelErrorKind::ContextOverflow => {
                    room = estimate_tokens(messages) / 4 * 3;
                    overflow = Some(error);
                }
                reply => return Ok(reply?),
            }
        }
    }

    /// Runs calls in parallel, except that an exclusive one runs alone. Results keep the order of the calls.
    async fn call_all(&self, calls: &[ToolCall], messages: &mut Vec<Message>) {
        let shared = |call: &ToolCall| !self.toolbox.is_exclusive(&call.name);
        let groups: Vec<_> =
            calls.chunk_by(|a, b| shared(a) && shared(b)).flat_map(|group| group.chunks(MAX_PARALLEL)).collect();
        for group in groups {
            let mut results: FuturesOrdered<_> = group.iter().map(|call| self.call(call)).collect();
            for call in group {
                let Some(result) = results.next().await else { break };
                let (is_error, Ok(text) | Err(text)) = (result.is_err(), result);
                messages.push(Message::Tool { call_id: call.id.clone(), text, is_error });
            }
        }
    }

    /// The one way in which a tool runs: checked, traced and bounded.
    pub(crate) async fn call(&self, call: &ToolCall) -> ToolResult {
        self.emit(EventKind::ToolCall(call));
        let span = tracing::debug_span!("tool", name = call.name, id = call.id);
        let result = match self.toolbox.admit(&self.agent, call) {
            Ok((tool, input)) => tool.call(input, self).instrument(span.clone()).await,
            Err(refusal) => Err(refusal),
        };
        let result = result.map(|text| clip(&text, MAX_OUTPUT)).map_err(|text| clip(&text, MAX_OUTPUT));
        let (is_error, Ok(text) | Err(text)) = (result.is_err(), &result);
        tracing::debug!(parent: &span, tool = call.name, is_error, bytes = text.len(), "tool call");
        self.emit(EventKind::ToolResult { call, text, is_error });
        result
    }

    /// Leaves `conversation` fit to be resumed, and saves it if the agent is set to.
    pub(crate) fn checkpoint(&self, conversation: &mut Conversation) {
        conversation.close_open_calls();
        if let Some(Err(error)) = self.agent.autosave.as_ref().map(|path| conversation.save(path)) {
            self.emit(EventKind::Notice(&format!("the conversation was not saved: {error}")));
        }
    }

    pub(crate) fn emit(&self, kind: EventKind<'_>) {
        (self.agent.on_event)(Event { sub_agent: self.lineage.last().map(String::as_str), kind });
    }
}

#[async_trait]
impl Model for Run {
    async fn reply(&self, request: Request<'_>, on_text: &OnText<'_>) -> Result<Reply, ModelError> {
        let span = tracing::debug_span!("model", messages = request.messages.len(), tools = request.tools.len());
        let reply = self.agent.model.reply(request, on_text).instrument(span.clone()).await;
        let reply = reply.inspect_err(|error| tracing::debug!(parent: &span, %error, "model call failed"))?;
        let Usage { input_tokens, output_tokens, .. } = reply.usage;
        tracing::debug!(parent: &span, input_tokens, output_tokens, calls = reply.calls.len(), "model call");
        *self.usage.lock().unwrap_or_else(PoisonError::into_inner) += reply.usage;
        self.emit(EventKind::Usage(reply.usage));
        Ok(reply)
    }
}
