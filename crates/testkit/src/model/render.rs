//! A step as an HTTP response in each dialect.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{AppendHeaders, IntoResponse, Response};
use serde_json::{Value, json};

use super::step::Block;
use super::{Dialect, Error, INPUT_TOKENS, OUTPUT_TOKENS, Request, Step};

/// A reply in both of its forms.
struct Reply {
    whole: Value,
    events: Vec<Value>,
}

pub(super) fn respond(request: &Request, step: Step, number: usize) -> Response {
    let is_cut = match step {
        Step::With(step) => return respond(request, step(request), number),
        Step::Error(error) => return failure(error),
        Step::Cut if !request.is_streaming() => return respond(request, Step::error(500, "cut"), number),
        _ => matches!(step, Step::Cut),
    };
    let blocks = step.blocks(request);
    let render = match request.dialect {
        Dialect::Anthropic => anthropic,
        Dialect::Responses => responses,
        Dialect::Chat => chat,
        Dialect::Gemini => gemini,
    };
    let Reply { whole, mut events } = render(&blocks, number, request.model());
    if !request.is_streaming() {
        return Json(whole).into_response();
    }
    if is_cut {
        events.truncate(usize::from(request.dialect != Dialect::Gemini));
    }
    let lines = events.iter().map(|event| match (event.as_str(), event["type"].as_str()) {
        (Some(text), _) => format!("data: {text}\n\n"),
        (None, Some(name)) => format!("event: {name}\ndata: {event}\n\n"),
        (None, None) => format!("data: {event}\n\n"),
    });
    ([(header::CONTENT_TYPE, "text/event-stream")], lines.collect::<String>()).into_response()
}

fn failure(error: Error) -> Response {
    let kind = match (error.kind.as_str(), error.status) {
        ("", 400) => "invalid_request_error",
        ("", 401) => "authentication_error",
        ("", 429) => "rate_limit_error",
        ("", _) => "api_error",
        (kind, _) => kind,
    };
    let detail = json!({"type": kind, "code": kind, "message": error.message, "resets_at": error.resets_at});
    let status = StatusCode::from_u16(error.status).expect("an HTTP status");
    (status, AppendHeaders(error.headers), Json(json!({"type": "error", "error": detail}))).into_response()
}

fn calls_a_tool(blocks: &[Block]) -> bool {
    blocks.iter().any(|block| !matches!(block, Block::Text(_)))
}

/// Text in two pieces, so that a reader of the stream has to join them.
fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}

fn anthropic(blocks: &[Block], number: usize, model: &str) -> Reply {
    let stop = if calls_a_tool(blocks) { "tool_use" } else { "end_turn" };
    let mut whole = json!({
        "id": format!("msg_{number}"), "type": "message", "role": "assistant", "model": model, "content": [],
        "stop_reason": null, "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": 1},
    });
    let mut events = vec![json!({"type": "message_start", "message": whole})];
    let mut content = Vec::new();
    for (index, block) in blocks.iter().enumerate() {
        let (start, deltas) = match block {
            Block::Text(text) | Block::Custom { input: text, .. } => {
                content.push(json!({"type": "text", "text": text}));
                (json!({"type": "text", "text": ""}), halves(text).map(|x| json!({"type": "text_delta", "text": x})))
            }
            Block::Call { name, input } => {
                let id = format!("toolu_{number}_{index}");
                content.push(json!({"type": "tool_use", "id": id, "name": name, "input": input}));
                let deltas = halves(&input.to_string()).map(|x| json!({"type": "input_json_delta", "partial_json": x}));
                (json!({"type": "tool_use", "id": id, "name": name, "input": {}}), deltas)
            }
        };
        events.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        events.extend(deltas.map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let usage = json!({"output_tokens": OUTPUT_TOKENS});
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}));
    events.push(json!({"type": "message_stop"}));
    whole["content"] = content.into();
    whole["stop_reason"] = stop.into();
    whole["usage"]["output_tokens"] = OUTPUT_TOKENS.into();
    Reply { whole, events }
}

fn responses(blocks: &[Block], number: usize, model: &str) -> Reply {
    let item = |(index, block): (usize, &Block)| {
        let id = format!("call_{number}_{index}");
        match block {
            Block::Text(text) => json!({
                "type": "message", "role": "assistant", "id": format!("msg_{number}_{index}"),
                "content": [{"type": "output_text", "text": text}],
            }),
            Block::Call { name, input } => {
                json!({"type": "function_call", "call_id": id, "name": name, "arguments": input.to_string()})
            }
            Block::Custom { name, input } => {
                json!({"type": "custom_tool_call", "call_id": id, "name": name, "input": input})
            }
        }
    };
    let items: Vec<Value> = blocks.iter().enumerate().map(item).collect();
    let id = format!("resp_{number}");
    let total = INPUT_TOKENS + OUTPUT_TOKENS;
    let usage = json!({"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": total});
    let whole = json!({"id": id, "model": model, "status": "completed", "output": items, "usage": usage});
    let mut events = vec![json!({"type": "response.created", "response": {"id": id}})];
    events.extend(items.iter().map(|item| json!({"type": "response.output_item.done", "item": item})));
    events.push(json!({"type": "response.completed", "response": whole}));
    Reply { whole, events }
}

fn chat(blocks: &[Block], number: usize, model: &str) -> Reply {
    let id = format!("chat_{number}");
    let chunk = |delta: Value| {
        let choice = json!({"index": 0, "delta": delta, "finish_reason": null});
        json!({"id": id, "object": "chat.completion.chunk", "model": model, "choices": [choice]})
    };
    let mut events = vec![chunk(json!({"role": "assistant", "content": ""}))];
    let (mut content, mut calls) = (String::new(), Vec::new());
    for block in blocks {
        match block {
            Block::Text(text) | Block::Custom { input: text, .. } => {
                content += text;
                events.extend(halves(text).map(|piece| chunk(json!({"content": piece}))));
            }
            Block::Call { name, input } => {
                let (index, arguments) = (calls.len(), input.to_string());
                let call = |arguments| {
                    let function = json!({"name": name, "arguments": arguments});
                    json!({"index": index, "id": format!("call_{number}_{index}"), "type": "function", "function": function})
                };
                let [head, tail] = halves(&arguments);
                events.push(chunk(json!({"tool_calls": [call(head)]})));
                events.push(chunk(json!({"tool_calls": [{"index": index, "function": {"arguments": tail}}]})));
                calls.push(call(&arguments));
            }
        }
    }
    let finish = if calls.is_empty() { "stop" } else { "tool_calls" };
    let total = INPUT_TOKENS + OUTPUT_TOKENS;
    let usage = json!({"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS, "total_tokens": total});
    let mut last = chunk(json!({}));
    last["choices"][0]["finish_reason"] = finish.into();
    last["usage"] = usage.clone();
    events.extend([last, "[DONE]".into()]);
    let message = json!({"role": "assistant", "content": content, "tool_calls": calls});
    let choice = json!({"index": 0, "message": message, "finish_reason": finish});
    let whole = json!({"id": id, "object": "chat.completion", "model": model, "choices": [choice], "usage": usage});
    Reply { whole, events }
}

fn gemini(blocks: &[Block], _number: usize, _model: &str) -> Reply {
    let part = |block: &Block| match block {
        Block::Text(text) | Block::Custom { input: text, .. } => json!({"text": text}),
        Block::Call { name, input } => json!({"functionCall": {"name": name, "args": input}}),
    };
    let content = json!({"role": "model", "parts": blocks.iter().map(part).collect::<Vec<_>>()});
    let whole = json!({
        "candidates": [{"content": content, "finishReason": "STOP"}],
        "usageMetadata": {
            "promptTokenCount": INPUT_TOKENS,
            "candidatesTokenCount": OUTPUT_TOKENS,
            "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS,
        },
    });
    Reply { events: vec![whole.clone()], whole }
}
