//! Models: one trait, and an HTTP client for OpenAI-compatible and Anthropic endpoints.

mod anthropic;
mod endpoint;
mod openai;

use std::time::Duration;

use async_trait::async_trait;
pub use endpoint::{Api, Endpoint};
use serde_json::Value;

use crate::{Message, ToolCall, ToolSpec, Usage};

/// A language model.
#[async_trait]
pub trait Model: Send + Sync {
    /// Produces the next reply, passing its text to `on_text` as it arrives. Retries happen in here.
    async fn reply(&self, request: Request<'_>, on_text: &OnText<'_>) -> Result<Reply, ModelError>;
}

/// Receives the pieces of a reply's text.
pub type OnText<'a> = dyn Fn(&str) + Send + Sync + 'a;

/// One call to a model.
#[derive(Debug, Clone, Copy, Default)]
pub struct Request<'a> {
    /// The system prompt.
    pub system: &'a str,
    /// The history.
    pub messages: &'a [Message],
    /// The tools that the model may call.
    pub tools: &'a [ToolSpec],
    /// When set, the reply's text must be JSON that fits this schema, and no tool may be called.
    pub schema: Option<&'a Value>,
    /// A model to prefer to the configured one, if the endpoint has it.
    pub model: Option<&'a str>,
}

/// A model's whole reply.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reply {
    /// What it said.
    pub text: String,
    /// The tools that it called.
    pub calls: Vec<ToolCall>,
    /// Reasoning that was streamed beside the text.
    pub reasoning: String,
    /// Whether it stopped at the limit on output tokens.
    pub truncated: bool,
    /// The tokens used.
    pub usage: Usage,
}

/// A failed call to a model.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct ModelError {
    /// What can be done about it.
    pub kind: ModelErrorKind,
    /// The cause, for a person.
    pub message: String,
    /// How long the endpoint asked us to wait.
    pub retry_after: Option<Duration>,
}

/// The kinds of [`ModelError`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ModelErrorKind {
    /// The key is missing or wrong.
    Auth,
    /// The account has no credit left.
    Billing,
    /// Too many requests. Retried.
    RateLimit,
    /// No connection, a cut stream or a server's fault. Retried.
    Unavailable,
    /// The conversation does not fit the model's context. The agent compacts it and tries again.
    ContextOverflow,
    /// Any other refusal.
    Refused,
}

impl ModelError {
    /// An error with no requested delay.
    pub fn new(kind: ModelErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), retry_after: None }
    }
}
