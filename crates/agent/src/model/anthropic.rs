//! The messages format.

use serde_json::{Value, json};

use super::{OnText, Reply, Request, endpoint::Decoder};
use crate::{Message, ToolCall, ToolSpec};

/// A structured reply is a forced call to this tool, which every model takes with any schema.
const REPLY_TOOL: &str = "structured_reply";

pub(super) fn body(model: &str, request: Request<'_>, max_output_tokens: Option<u32>) -> Value {
    let tool =
        |tool: &ToolSpec| json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters});
    let mut tools: Vec<_> = request.tools.iter().map(tool).collect();
    let mut body = json!({"model": model, "max_tokens": max_output_tokens.unwrap_or(16_384), "stream": true,
                          "messages": messages(request.messages)});
    if let Some(schema) = request.schema {
        tools.push(tool(&ToolSpec::new(REPLY_TOOL, "Give the final reply.", schema.clone())));
        body["tool_choice"] = json!({"type": "tool", "name": REPLY_TOOL});
    }
    if !tools.is_empty() {
        body["tools"] = tools.into();
    }
    if !request.system.is_empty() {
        body["system"] = request.system.into();
    }
    body
}

/// Joins neighbours of one role, since the results of parallel calls must share a message.
fn messages(history: &[Message]) -> Vec<Value> {
    let mut turns: Vec<(&str, Vec<Value>)> = Vec::new();
    for message in history {
        let role = if matches!(message, Message::Assistant { .. }) { "assistant" } else { "user" };
        let mut blocks = Vec::new();
        if let Message::Tool { call_id, text, is_error } = message {
            blocks.push(json!({"type": "tool_result", "tool_use_id": call_id, "content": text, "is_error": is_error}));
        } else if let Message::Image { media_type, data } = message {
            blocks.push(json!({"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}));
        } else if !message.text().trim().is_empty() {
            blocks.push(json!({"type": "text", "text": message.wire_text()}));
        }
        let call =
            |call: &ToolCall| json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.wire_input()});
        blocks.extend(message.calls().iter().map(call));
        match turns.last_mut() {
            Some((last, earlier)) if *last == role => earlier.extend(blocks),
            _ if blocks.is_empty() => {}
            _ => turns.push((role, blocks)),
        }
    }
    // The next turn repeats this whole prompt, so have it cached.
    if let Some(block) = turns.last_mut().and_then(|(_, blocks)| blocks.last_mut()) {
        block["cache_control"] = json!({"type": "ephemeral"});
    }
    turns.into_iter().map(|(role, content)| json!({"role": role, "content": content})).collect()
}

pub(super) struct Stream {
    reply: Reply,
    structured: bool,
    finished: bool,
}

impl Stream {
    pub(super) fn new(body: &Value) -> Self {
        Self { reply: Reply::default(), structured: body["tool_choice"]["name"] == REPLY_TOOL, finished: false }
    }

    /// Takes a block's start, or a piece of the latest block.
    fn take_block(&mut self, block: &Value, on_text: &OnText<'_>) {
        let field = |name: &str| block[name].as_str().unwrap_or_default();
        match field("type") {
            "text" | "text_delta" if !field("text").is_empty() => {
                self.reply.text.push_str(field("text"));
                on_text(field("text"));
            }
            "tool_use" => {
                let whole = block["input"].as_object().is_some_and(|input| !input.is_empty());
                let arguments = if whole { block["input"].to_string() } else { String::new() };
                self.reply.calls.push(ToolCall { id: field("id").into(), name: field("name").into(), arguments });
            }
            "input_json_delta" => {
                if let Some(call) = self.reply.calls.last_mut() {
                    call.arguments.push_str(field("partial_json"));
                }
            }
            _ => {}
        }
    }
}

impl Decoder for Stream {
    fn take(&mut self, event: &Value, on_text: &OnText<'_>) {
        let blocks = event["content"].as_array().into_iter().flatten();
        for block in blocks.chain([&event["content_block"], &event["delta"]]) {
            self.take_block(block, on_text);
        }
        if let Some(reason) = event["delta"]["stop_reason"].as_str().or(event["stop_reason"].as_str()) {
            self.finished = true;
            self.reply.truncated = reason == "max_tokens";
        }
        // Each count is a running total, and an event may leave some out.
        let counts = event.get("usage").unwrap_or(&event["message"]["usage"]);
        let usage = &mut self.reply.usage;
        for (name, total) in [
            ("input_tokens", &mut usage.input_tokens),
            ("output_tokens", &mut usage.output_tokens),
            ("cache_read_input_tokens", &mut usage.cache_read_tokens),
            ("cache_creation_input_tokens", &mut usage.cache_write_tokens),
        ] {
            *total = counts[name].as_u64().unwrap_or(0).max(*total);
        }
    }

    fn finish(mut self: Box<Self>) -> (Reply, bool) {
        if self.structured
            && let Some(call) = self.reply.calls.drain(..).find(|call| call.name == REPLY_TOOL)
        {
            self.reply.text = if call.arguments.is_empty() { "{}".into() } else { call.arguments };
        }
        (self.reply, self.finished)
    }
}
