use std::{ops::AddAssign, path::Path};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// One entry of a conversation, in no provider's format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
pub enum Message {
    /// What the agent was asked to do. It is sent as a user message, and compaction never touches it.
    Contract {
        /// The request.
        text: String,
    },
    /// Any other user message.
    User {
        /// What was said.
        text: String,
    },
    /// A picture from the user; see [`Message::image`].
    Image {
        /// Such as `image/png`.
        media_type: String,
        /// The file, in base64.
        data: String,
    },
    /// A reply from the model.
    Assistant {
        /// What it said.
        text: String,
        /// The tools that it called.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        calls: Vec<ToolCall>,
        /// Reasoning that the endpoint streamed beside the reply. DeepSeek needs it back with a tool's result.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        reasoning: String,
    },
    /// The answer to one [`ToolCall`].
    Tool {
        /// The call's id.
        call_id: String,
        /// The tool's output, or why it failed.
        text: String,
        /// Whether it failed.
        is_error: bool,
    },
    /// What compaction left in place of older messages.
    Summary {
        /// 0 summarises turns; 1 and 2 summarise summaries.
        level: u8,
        /// The summary.
        text: String,
    },
}

impl Message {
    /// A user message.
    pub fn user(text: impl Into<String>) -> Self {
        Self::User { text: text.into() }
    }

    /// A reply that calls no tool.
    pub fn assistant(text: impl Into<String>) -> Self {
        Self::Assistant { text: text.into(), calls: Vec::new(), reasoning: String::new() }
    }

    /// The PNG, JPEG, GIF or WebP file at `path`, of at most 5 MB.
    pub fn image(path: &Path) -> Result<Self> {
        let fail = |cause: &dyn std::fmt::Display| Error::at(path.display(), cause);
        if path.metadata().map_err(|error| fail(&error))?.len() > 5_000_000 {
            return Err(fail(&"the image is over the limit of 5 MB"));
        }
        let bytes = std::fs::read(path).map_err(|error| fail(&error))?;
        let kind = match bytes[..] {
            [0x89, b'P', b'N', b'G', ..] => "png",
            [0xff, 0xd8, ..] => "jpeg",
            [b'G', b'I', b'F', ..] => "gif",
            [b'R', b'I', b'F', b'F', ..] => "webp",
            _ => return Err(fail(&"not a PNG, JPEG, GIF or WebP image")),
        };
        Ok(Self::Image { media_type: format!("image/{kind}"), data: BASE64_STANDARD.encode(bytes) })
    }

    /// The message's text.
    pub fn text(&self) -> &str {
        match self {
            Self::Image { .. } => "[an image]",
            Self::Contract { text }
            | Self::User { text }
            | Self::Assistant { text, .. }
            | Self::Tool { text, .. }
            | Self::Summary { text, .. } => text,
        }
    }

    /// The tools that the message calls.
    pub fn calls(&self) -> &[ToolCall] {
        match self {
            Self::Assistant { calls, .. } => calls,
            _ => &[],
        }
    }

    /// The text as a provider receives it.
    pub(crate) fn wire_text(&self) -> String {
        match self {
            Self::Summary { text, .. } => format!("<summary-of-earlier-turns>\n{text}\n</summary-of-earlier-turns>"),
            other => other.text().to_owned(),
        }
    }
}

/// A model's request to run a tool.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// Pairs the call with its result.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// The arguments as the model wrote them, which may not be valid JSON.
    pub arguments: String,
}

impl ToolCall {
    /// The arguments as JSON. No text at all is an empty object.
    pub fn input(&self) -> serde_json::Result<serde_json::Value> {
        serde_json::from_str(if self.arguments.trim().is_empty() { "{}" } else { &self.arguments })
    }

    /// The arguments as an object that a provider accepts in a history, where a malformed call fails the request.
    pub(crate) fn wire_input(&self) -> serde_json::Value {
        self.input().ok().filter(serde_json::Value::is_object).unwrap_or_else(|| serde_json::json!({}))
    }
}

/// Tokens used. The four counts do not overlap.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// Prompt tokens that were neither read from a cache nor written to one.
    pub input_tokens: u64,
    /// Generated tokens.
    pub output_tokens: u64,
    /// Prompt tokens read from the provider's cache.
    pub cache_read_tokens: u64,
    /// Prompt tokens written to the provider's cache.
    pub cache_write_tokens: u64,
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.cache_read_tokens = self.cache_read_tokens.saturating_add(other.cache_read_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(other.cache_write_tokens);
    }
}

/// A history that a run continues. It stays usable however the run ends.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Conversation {
    /// Oldest first.
    pub messages: Vec<Message>,
}

impl Conversation {
    /// Reads a conversation that [`save`](Self::save) wrote.
    pub fn load(path: &Path) -> Result<Self> {
        let bytes = std::fs::read(path).map_err(|error| Error::at(path.display(), error))?;
        serde_json::from_slice(&bytes)
            .map_err(|error| Error::at(path.display(), format!("not a saved conversation: {error}")))
    }

    /// Replaces `path` in one step, with a file that only its owner can read.
    pub fn save(&self, path: &Path) -> Result<()> {
        let write = || -> std::io::Result<()> {
            let path = std::path::absolute(path)?;
            std::fs::create_dir_all(path.parent().unwrap_or(&path))?;
            muster_host::disk::write_private(&path, &serde_json::to_vec(self)?)
        };
        write().map_err(|error| Error::at(path.display(), error))
    }

    /// Answers the calls that an interrupted run left open: providers refuse a history that has any.
    pub(crate) fn close_open_calls(&mut self) {
        let Some(last) = self.messages.iter().rposition(|message| !matches!(message, Message::Tool { .. })) else {
            return;
        };
        let answered = self.messages.len() - last - 1;
        let open: Vec<_> = self.messages[last].calls().iter().skip(answered).map(|call| call.id.clone()).collect();
        self.messages.extend(open.into_iter().map(|call_id| Message::Tool {
            call_id,
            text: "The run was interrupted before this call returned. It may have had part of its effect.".into(),
            is_error: true,
        }));
    }
}
