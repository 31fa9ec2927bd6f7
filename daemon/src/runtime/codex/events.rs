//! The events of `codex exec --json`.

use std::collections::HashSet;

use muster_protocol::{EntryBody, FailureKind, Usage};
use serde_json::{Value, json};

use super::rollout::Rollout;
use crate::runtime::denial::{self, Denials};
use crate::runtime::stream::{Ended, Flow, Reader, content_text, count, notice, text};
use crate::runtime::{End, Event, Events, Session, Turn, TurnReport, reply};

const UNAUTHORIZED: &str = "unexpected status 401";

pub(super) struct Transcriber<'a> {
    turn: &'a Turn,
    /// Items count from zero in each process, and a transcript can hold several turns.
    id_prefix: String,
    thread: Option<String>,
    open_calls: HashSet<String>,
    denials: Denials,
    last_words: String,
    refusals: u32,
    /// The conversation's tokens, or the message of the failure.
    outcome: Option<Result<Value, String>>,
}

impl Reader for Transcriber<'_> {
    fn read(&mut self, event: &Value, out: &mut Vec<Event>) -> Flow {
        match text(&event["type"]) {
            "thread.started" => {
                let id = self.thread.insert(text(&event["thread_id"]).into()).clone();
                out.push(Event::Session(Session { id, counted: self.counted() }));
            }
            "item.started" => self.item(&event["item"], false, out),
            "item.completed" => self.item(&event["item"], true, out),
            "error" => {
                // One retry may follow a refreshed login; further ones cannot help.
                let message = text(&event["message"]);
                self.refusals += u32::from(message.contains(UNAUTHORIZED));
                if self.refusals > 1 {
                    self.outcome = Some(Err(message.into()));
                    return Flow::Abort;
                }
                out.push(notice(message));
            }
            "turn.completed" => self.outcome = Some(Ok(event["usage"].clone())),
            "turn.failed" => self.outcome = Some(Err(text(&event["error"]["message"]).into())),
            _ => {}
        }
        if self.outcome.is_some() { Flow::Done } else { Flow::Continue }
    }
}

impl<'a> Transcriber<'a> {
    pub fn new(turn: &'a Turn) -> Self {
        Self {
            turn,
            id_prefix: format!("{:08x}", fastrand::u32(..)),
            thread: None,
            open_calls: HashSet::new(),
            denials: Denials::default(),
            last_words: String::new(),
            refusals: 0,
            outcome: None,
        }
    }

    pub fn thread(&self) -> Option<String> {
        self.thread.clone()
    }

    fn counted(&self) -> Usage {
        self.turn.resume.as_ref().map(|earlier| earlier.counted).unwrap_or_default()
    }

    fn item(&mut self, item: &Value, is_complete: bool, out: &mut Vec<Event>) {
        let words = || text(&item["text"]).to_owned();
        let (name, input, output) = match text(&item["type"]) {
            "agent_message" if is_complete => {
                self.last_words = words();
                return out.push(Event::Entry(EntryBody::Text { text: words() }));
            }
            "reasoning" if is_complete => return out.push(Event::Entry(EntryBody::Reasoning { text: words() })),
            "error" => return out.push(notice(text(&item["message"]))),
            "command_execution" => {
                ("shell".into(), json!({"command": item["command"]}), text(&item["aggregated_output"]).into())
            }
            "file_change" => ("apply_patch".into(), json!({"changes": item["changes"]}), text(&item["status"]).into()),
            "web_search" => ("web_search".into(), json!({"query": item["query"]}), String::new()),
            "mcp_tool_call" => (
                format!("mcp__{}__{}", text(&item["server"]), text(&item["tool"])),
                item["arguments"].clone(),
                content_text(&item["result"]["content"]) + text(&item["error"]["message"]),
            ),
            _ => return,
        };
        let id = format!("{}-{}", self.id_prefix, text(&item["id"]));
        let refused = denial::in_output(&output).filter(|_| name == "shell");
        if self.open_calls.insert(id.clone()) {
            out.push(Event::Entry(EntryBody::ToolCall { id: id.clone(), name, input }));
        }
        if is_complete {
            self.open_calls.remove(&id);
            let is_error = matches!(text(&item["status"]), "failed" | "declined");
            out.push(Event::Entry(EntryBody::ToolResult { id, text: output, is_error }));
            out.extend(refused.and_then(|denial| self.denials.add(denial)));
        }
    }

    pub async fn finish(mut self, name: &str, ended: &Ended, rollout: Rollout, events: &Events) -> TurnReport {
        for denial in &rollout.denials {
            if let Some(event) = self.denials.add(denial.clone()) {
                events.send(event).await;
            }
        }
        let end = match &self.outcome {
            _ if ended.stopped => End::Stopped,
            Some(Ok(_)) => End::Replied(reply::from_text(&self.last_words, self.turn.schema.as_ref())),
            Some(Err(message)) => match classify(message, &rollout) {
                FailureKind::Authentication => End::failed(
                    FailureKind::Authentication,
                    format!("{name} could not authenticate: {}. {message}", super::LOG_IN),
                ),
                kind => End::failed(kind, format!("{name}: {message}")),
            },
            None => End::failed(FailureKind::Other, ended.explain(name)),
        };
        let totals = self.outcome.as_ref().and_then(|outcome| outcome.as_ref().ok()).unwrap_or(&rollout.totals);
        let cached_tokens = count(&totals["cached_input_tokens"]);
        let input_tokens = count(&totals["input_tokens"]).saturating_sub(cached_tokens);
        let total =
            Usage { input_tokens, cached_tokens, output_tokens: count(&totals["output_tokens"]), ..Usage::default() };
        let mut counted = self.counted();
        let usage = crate::runtime::common::since(total, counted);
        counted += usage;
        TurnReport {
            end,
            session: self.thread.map(|id| Session { id, counted }),
            model: rollout.model.or_else(|| self.turn.model.clone()),
            usage,
            denials: self.denials.0,
            limited_until: rollout.limited_until,
        }
    }
}

/// By the typed error where the rollout has one, and otherwise by the words of `turn.failed`, which are Codex's own.
fn classify(message: &str, rollout: &Rollout) -> FailureKind {
    let (code, detail) = match &rollout.error {
        Value::Object(fields) => fields.iter().next().map_or(("", &Value::Null), |(code, detail)| (code, detail)),
        code => (text(code), &Value::Null),
    };
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    match (code, detail["http_status_code"].as_u64()) {
        ("unauthorized", _) | (_, Some(401)) => FailureKind::Authentication,
        ("usage_limit_exceeded", _) => FailureKind::UsageLimit { resets_at: rollout.limited_until },
        (_, Some(408 | 429 | 500..)) => FailureKind::Transient,
        (_, Some(_)) | ("bad_request" | "context_window_exceeded", _) => FailureKind::Other,
        ("server_overloaded" | "internal_server_error" | "rate_limit_exceeded" | "http_connection_failed", _) => {
            FailureKind::Transient
        }
        _ if code.starts_with("response_") => FailureKind::Transient,
        _ if says(&[UNAUTHORIZED, "Missing environment variable"]) => FailureKind::Authentication,
        _ if says(&["hit your usage limit", "Quota exceeded"]) => {
            FailureKind::UsageLimit { resets_at: rollout.limited_until }
        }
        _ if says(&["status: 429", "status 5", "high demand", "Connection failed", "stream disconnected"]) => {
            FailureKind::Transient
        }
        _ => FailureKind::Other,
    }
}

#[cfg(test)]
mod tests {
    use muster_host::process::Exit;

    use super::*;
    use crate::runtime::stream::items;

    #[tokio::test]
    async fn a_damaged_stream_replies_only_if_its_turn_completed() {
        let stream = json!([
            {"type": "thread.started", "thread_id": "t"},
            {"type": "error", "message": "unexpected status 500"},
            {"type": "item.started", "item": {"id": "1", "type": "command_execution", "command": "ls"}},
            {"type": "item.completed", "item": {"id": "1", "type": "command_execution", "aggregated_output": "x: Read-only file system"}},
            {"type": "item.completed", "item": {"id": "2", "type": "mcp_tool_call", "server": "s", "result": {"content": [{"type": "image"}]}}},
            {"type": "item.completed", "item": {"type": "agent_message", "text": "```json\n{\"result\": \"é\"}\n```"}},
            {"type": "turn.failed", "error": {"message": "hit your usage limit"}},
            {"type": "turn.completed", "usage": {"input_tokens": 9, "cached_input_tokens": 2, "output_tokens": 1}},
        ]);
        let (turn, events) =
            (Turn { schema: Some(json!({})), ..Turn::default() }, Events(tokio::sync::mpsc::channel(1).0));
        for stream in muster_testkit::fuzz::damaged(stream) {
            let mut reader = Transcriber::new(&turn);
            items(&stream).iter().for_each(|event| _ = reader.read(event, &mut Vec::new()));
            let ended = Ended { exit: Exit::Code(0), stderr: String::new(), stopped: false };
            let report = reader.finish("codex", &ended, Rollout::default(), &events).await;
            let last = items(&stream)
                .iter()
                .map(|event| text(&event["type"]))
                .rfind(|kind| ["turn.failed", "turn.completed"].contains(kind));
            assert_eq!(matches!(report.end, End::Replied(_)), last == Some("turn.completed"), "{stream}");
        }
    }
}
