//! A request to the model, read into one shape whatever its dialect.

use std::collections::BTreeMap;

use axum::http::HeaderMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The tool through which Claude Code takes a structured reply.
const REPLY_TOOL: &str = "StructuredOutput";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dialect {
    /// Claude Code.
    Anthropic,
    /// Codex.
    Responses,
    /// OpenCode and the built-in agent.
    Chat,
    /// Gemini CLI.
    Gemini,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Speaker {
    User,
    Model,
    Tool,
}

/// All that one speaker said in a row.
#[derive(Debug, Clone, Serialize)]
pub struct Message {
    pub speaker: Speaker,
    pub text: String,
}

#[derive(Debug, Clone, Serialize)]
pub struct Request {
    pub dialect: Dialect,
    pub path: String,
    pub headers: BTreeMap<String, String>,
    /// The request as it was sent.
    pub body: Value,
    /// System and developer messages.
    pub system: String,
    pub messages: Vec<Message>,
    /// The names of the tools on offer.
    pub tools: Vec<String>,
}

impl Request {
    pub(super) fn parse(path: &str, headers: &HeaderMap, body: &[u8]) -> Option<Self> {
        let endings = [
            ("/messages", Dialect::Anthropic),
            ("/responses", Dialect::Responses),
            ("/chat/completions", Dialect::Chat),
            ("enerateContent", Dialect::Gemini),
        ];
        let (_, dialect) = endings.into_iter().find(|(ending, _)| path.ends_with(ending))?;
        let body: Value = serde_json::from_slice(body).ok()?;
        let headers = headers.iter().map(|(name, value)| (name.to_string(), value.to_str().unwrap_or("").into()));
        let mut request = Self {
            dialect,
            path: path.into(),
            headers: headers.collect(),
            body: Value::Null,
            system: ["system", "instructions", "systemInstruction"].map(|key| text_of(&body[key])).concat(),
            messages: Vec::new(),
            tools: Vec::new(),
        };
        request.add_tools(&body["tools"]);
        ["messages", "input", "contents"].iter().flat_map(|key| list(&body[key])).for_each(|item| request.add(item));
        Some(Self { body, ..request })
    }

    fn add_tools(&mut self, tools: &Value) {
        for tool in list(tools) {
            self.tools.extend(tool["name"].as_str().or(tool["function"]["name"].as_str()).map(String::from));
            self.add_tools(&tool["tools"]);
            self.add_tools(&tool["functionDeclarations"]);
        }
    }

    fn add(&mut self, item: &Value) {
        self.add_tools(&item["tools"]);
        match (item["role"].as_str(), item["type"].as_str().unwrap_or("")) {
            (Some("system" | "developer"), _) => self.system += &text_of(item),
            (Some("assistant" | "model"), _) => self.push(Speaker::Model, text_of(item)),
            (Some("tool"), _) => self.push(Speaker::Tool, text_of(item)),
            (Some(_), _) if item["content"].is_string() => self.push(Speaker::User, text_of(item)),
            (Some(_), _) => {
                for part in list(&item["content"]).chain(list(&item["parts"])) {
                    let is_result = part["type"] == "tool_result" || part.get("functionResponse").is_some();
                    self.push(if is_result { Speaker::Tool } else { Speaker::User }, text_of(part));
                }
            }
            (None, kind) if kind.ends_with("_call") => self.push(Speaker::Model, String::new()),
            (None, kind) if kind.ends_with("_output") => self.push(Speaker::Tool, text_of(item)),
            (None, _) => {}
        }
    }

    fn push(&mut self, speaker: Speaker, text: String) {
        match self.messages.last_mut() {
            Some(last) if last.speaker == speaker => last.text += &text,
            _ => self.messages.push(Message { speaker, text }),
        }
    }

    /// All that the user said.
    pub fn prompts(&self) -> String {
        self.said_by(Speaker::User).collect()
    }

    /// The newest user message.
    pub fn prompt(&self) -> &str {
        self.said_by(Speaker::User).last().unwrap_or("")
    }

    /// What the tools returned, one entry for each reply that called any.
    pub fn tool_results(&self) -> Vec<&str> {
        self.said_by(Speaker::Tool).collect()
    }

    /// Whether this text is anywhere in the system prompt or the conversation.
    pub fn mentions(&self, text: &str) -> bool {
        self.system.contains(text) || self.messages.iter().any(|message| message.text.contains(text))
    }

    pub fn model(&self) -> &str {
        let in_path = || self.path.rsplit('/').next()?.split(':').next();
        self.body["model"].as_str().or_else(in_path).unwrap_or("")
    }

    pub fn offers(&self, tool: &str) -> bool {
        self.tools.iter().any(|name| name == tool)
    }

    pub(super) fn reply_tool(&self) -> Option<&'static str> {
        self.offers(REPLY_TOOL).then_some(REPLY_TOOL)
    }

    /// Whether the reply that is asked for has this property. The empty name stands for free text.
    pub fn wants(&self, property: &str) -> bool {
        let of_tool =
            list(&self.body["tools"]).find(|tool| tool["name"] == REPLY_TOOL).map(|tool| &tool["input_schema"]);
        let formats = ["/text/format/schema", "/response_format/json_schema/schema", "/output_config/format/schema"];
        match of_tool.or_else(|| formats.iter().find_map(|pointer| self.body.pointer(pointer))) {
            Some(schema) => schema["properties"].get(property).is_some(),
            // An agent with no schema option is given the schema in words.
            None if property.is_empty() => !self.mentions("\"properties\":{"),
            None => self.mentions(&format!("\"{property}\":{{")),
        }
    }

    /// OpenCode asks for a title at the start of each conversation.
    pub(super) fn is_housekeeping(&self) -> bool {
        self.tools.is_empty() && self.system.contains("You are a title generator")
    }

    pub(super) fn is_streaming(&self) -> bool {
        self.body["stream"] == true || self.path.ends_with(":streamGenerateContent")
    }

    fn said_by(&self, speaker: Speaker) -> impl Iterator<Item = &str> {
        self.messages.iter().filter(move |message| message.speaker == speaker).map(|message| message.text.as_str())
    }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// The text in a message, a block or a list of them, each piece on its own line.
fn text_of(value: &Value) -> String {
    const KEYS: [&str; 7] = ["text", "content", "parts", "output", "functionResponse", "response", "error"];
    match value {
        Value::String(text) => format!("{text}\n"),
        Value::Array(items) => items.iter().map(text_of).collect(),
        Value::Object(fields) => KEYS.iter().filter_map(|key| fields.get(*key)).map(text_of).collect(),
        _ => String::new(),
    }
}
