//! The chat completions format.

use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{Value, json};

use super::{OnText, Reply, Request, endpoint::Decoder};
use crate::{Message, ToolCall, Usage};

pub(super) fn body(model: &str, request: Request<'_>, max_output_tokens: Option<u32>) -> Value {
    let system = (!request.system.is_empty()).then(|| json!({"role": "system", "content": request.system}));
    let messages: Vec<_> = system.into_iter().chain(request.messages.iter().map(message)).collect();
    let mut body =
        json!({"model": model, "messages": messages, "stream": true, "stream_options": {"include_usage": true}});
    if let Some(schema) = request.schema {
        body["response_format"] = json!({"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}});
    } else if !request.tools.is_empty() {
        body["tools"] = request.tools.iter().map(|tool| json!({"type": "function", "function": tool})).collect();
    }
    if let Some(tokens) = max_output_tokens {
        body["max_tokens"] = tokens.into();
    }
    body
}

/// Drops or renames the option that a server's `complaint` names. False if it names none.
///
/// Compatible servers differ in these: DeepSeek takes no `json_schema`, and OpenAI's reasoning models no `max_tokens`.
pub(super) fn adapt(body: &mut Value, complaint: &str) -> bool {
    let messages = body["messages"].as_array_mut().into_iter().flatten();
    let mut images: Vec<_> = messages.map(|message| &mut message["content"]).filter(|parts| parts.is_array()).collect();
    if !images.is_empty() && ["image", "multimodal"].iter().any(|word| complaint.contains(word)) {
        images.iter_mut().for_each(|content| **content = "[an image, which this model cannot see]".into());
        return true;
    }
    let Some(fields) = body.as_object_mut() else { return false };
    let mut refused = |name: &str| complaint.contains(name).then(|| fields.remove(name)).flatten();
    if ["response_format", "stream_options", "reasoning_effort"].into_iter().any(|name| refused(name).is_some()) {
        return true;
    }
    refused("max_tokens").map(|tokens| fields.insert("max_completion_tokens".into(), tokens)).is_some()
}

fn message(message: &Message) -> Value {
    match message {
        Message::Assistant { text, calls, reasoning } => {
            let mut wire = json!({"role": "assistant", "content": text});
            if !calls.is_empty() {
                let call = |call: &ToolCall| {
                    json!({"id": call.id, "type": "function",
                           "function": {"name": call.name, "arguments": call.wire_input().to_string()}})
                };
                wire["tool_calls"] = calls.iter().map(call).collect();
            }
            if !reasoning.is_empty() {
                wire["reasoning_content"] = reasoning.as_str().into();
            }
            wire
        }
        Message::Tool { call_id, text, is_error } => {
            let content = if *is_error { format!("Error: {text}") } else { text.clone() };
            json!({"role": "tool", "tool_call_id": call_id, "content": content})
        }
        Message::Image { media_type, data } => {
            let image = json!({"type": "image_url", "image_url": {"url": format!("data:{media_type};base64,{data}")}});
            json!({"role": "user", "content": [image]})
        }
        other => json!({"role": "user", "content": other.wire_text()}),
    }
}

#[derive(Default)]
pub(super) struct Stream {
    reply: Reply,
    /// The stream's index of each call in `reply`.
    indexes: Vec<Option<u64>>,
    finished: bool,
}

impl Stream {
    fn take_call(&mut self, part: &Value) {
        let (index, id) = (part["index"].as_u64(), part["id"].as_str().unwrap_or_default());
        let name = part["function"]["name"].as_str().unwrap_or_default();
        // Some servers give every call index 0, or none, and tell them apart only by id or by a new name.
        let known = self.indexes.iter().rposition(|known| *known == index).filter(|&position| match id {
            "" => index.is_some() || name.is_empty(),
            id => self.reply.calls[position].id == id,
        });
        let position = known.unwrap_or_else(|| {
            self.indexes.push(index);
            self.reply.calls.push(ToolCall { id: id.into(), ..ToolCall::default() });
            self.indexes.len() - 1
        });
        let call = &mut self.reply.calls[position];
        if call.name != name {
            call.name.push_str(name);
        }
        match &part["function"]["arguments"] {
            Value::Null => {}
            Value::String(piece) => call.arguments.push_str(piece),
            whole => call.arguments = whole.to_string(),
        }
    }
}

impl Decoder for Stream {
    fn take(&mut self, event: &Value, on_text: &OnText<'_>) {
        let choice = &event["choices"][0];
        let delta = choice.get("delta").unwrap_or(&choice["message"]);
        if let Some(text) = delta["content"].as_str().or(delta["refusal"].as_str()).filter(|text| !text.is_empty()) {
            self.reply.text.push_str(text);
            on_text(text);
        }
        self.reply.reasoning.push_str(delta["reasoning_content"].as_str().unwrap_or_default());
        delta["tool_calls"].as_array().into_iter().flatten().for_each(|part| self.take_call(part));
        self.finished |= choice["finish_reason"].is_string() || choice["message"].is_object();
        self.reply.truncated |= choice["finish_reason"] == "length";
        let usage = &event["usage"];
        if let Some(prompt) = usage["prompt_tokens"].as_u64() {
            let cached = usage["prompt_tokens_details"]["cached_tokens"].as_u64().unwrap_or(0);
            self.reply.usage = Usage {
                input_tokens: prompt.saturating_sub(cached),
                output_tokens: usage["completion_tokens"].as_u64().unwrap_or(0),
                cache_read_tokens: cached,
                cache_write_tokens: 0,
            };
        }
    }

    fn finish(mut self: Box<Self>) -> (Reply, bool) {
        static UNNAMED: AtomicU64 = AtomicU64::new(0);
        for call in self.reply.calls.iter_mut().filter(|call| call.id.is_empty()) {
            call.id = format!("call_{}", UNNAMED.fetch_add(1, Ordering::Relaxed));
        }
        (self.reply, self.finished)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn calls(parts: &[Value]) -> Vec<(String, String)> {
        let mut stream = Box::new(Stream::default());
        for part in parts {
            stream.take(&json!({"choices": [{"delta": {"tool_calls": [part]}}]}), &|_| {});
        }
        stream.take(&json!({"choices": [{"delta": {}, "finish_reason": "tool_calls"}]}), &|_| {});
        stream.finish().0.calls.into_iter().map(|call| (call.name, call.arguments)).collect()
    }

    #[test]
    fn calls_are_gathered_however_a_server_numbers_them() {
        let expected = [("a".to_owned(), r#"{"x":1}"#.to_owned()), ("b".to_owned(), "{}".to_owned())];
        let interleaved = [
            json!({"index": 0, "id": "1", "function": {"name": "a", "arguments": "{\"x\""}}),
            json!({"index": 1, "id": "2", "function": {"name": "b", "arguments": "{}"}}),
            json!({"index": 0, "function": {"arguments": ":1}"}}),
        ];
        let one_index = [
            json!({"index": 0, "id": "1", "function": {"name": "a", "arguments": {"x": 1}}}),
            json!({"index": 0, "id": "2", "function": {"name": "b", "arguments": "{}"}}),
        ];
        let bare = [
            json!({"function": {"name": "a", "arguments": "{\"x\":1}"}}),
            json!({"function": {"name": "b", "arguments": "{}"}}),
        ];
        for parts in [&interleaved[..], &one_index, &bare] {
            assert_eq!(calls(parts), expected);
        }
    }
}
