//! An ACP agent's updates as a transcript, and the answers to its permission requests.

use std::collections::HashMap;
use std::path::{Component, Path};

use muster_host::sandbox::explain_denial;
use muster_protocol::{EntryBody, MAX_RESULT_BYTES, NetworkMode};
use serde_json::{Value, json};

use crate::runtime::denial::{self, Denials};
use crate::runtime::stream::{items, text};
use crate::runtime::{Events, Turn};

/// Words arrive a few at a time, and become an entry when something else happens or there are this many.
const LONGEST_ENTRY: usize = 16 << 10;

pub(super) struct Transcriber<'a> {
    pub events: &'a Events,
    /// False while the agent replays a conversation that it has loaded.
    pub is_live: bool,
    /// What the agent has said since its last tool call.
    pub last_words: String,
    /// The session's running cost in dollars, where the agent reports one.
    pub cost: Option<f64>,
    pub denials: Denials,
    turn: &'a Turn,
    pending: String,
    is_thinking: bool,
    calls: HashMap<String, Call>,
}

/// A tool call, whose fields arrive over several updates.
#[derive(Default)]
struct Call {
    fields: Value,
    is_announced: bool,
}

impl<'a> Transcriber<'a> {
    pub fn new(turn: &'a Turn, events: &'a Events) -> Self {
        Self {
            events,
            is_live: false,
            last_words: String::new(),
            cost: None,
            denials: Denials::default(),
            turn,
            pending: String::new(),
            is_thinking: false,
            calls: HashMap::new(),
        }
    }

    pub async fn update(&mut self, update: &Value) {
        match text(&update["sessionUpdate"]) {
            _ if !self.is_live => {}
            "agent_message_chunk" => self.chunk(text(&update["content"]["text"]), false).await,
            "agent_thought_chunk" => self.chunk(text(&update["content"]["text"]), true).await,
            "tool_call" | "tool_call_update" => self.tool_call(update).await,
            "usage_update" if update["cost"]["currency"] == "USD" => self.cost = update["cost"]["amount"].as_f64(),
            _ => {}
        }
    }

    async fn chunk(&mut self, words: &str, is_thinking: bool) {
        if is_thinking != self.is_thinking || self.pending.len() > LONGEST_ENTRY {
            self.flush().await;
        }
        self.is_thinking = is_thinking;
        self.pending += words;
        if !is_thinking && self.last_words.len() < 4 * MAX_RESULT_BYTES {
            self.last_words += words;
        }
    }

    pub async fn flush(&mut self) {
        let text = std::mem::take(&mut self.pending);
        if !text.trim().is_empty() {
            self.events
                .entry(if self.is_thinking { EntryBody::Reasoning { text } } else { EntryBody::Text { text } })
                .await;
        }
    }

    async fn tool_call(&mut self, update: &Value) {
        self.flush().await;
        self.last_words.clear();
        let id = text(&update["toolCallId"]).to_owned();
        let mut call = self.calls.remove(&id).unwrap_or_default();
        for (name, value) in update.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
            call.fields[name] = value.clone();
        }
        let status = text(&call.fields["status"]);
        // While a call is pending its input may be incomplete.
        if !call.is_announced && !matches!(status, "" | "pending") {
            call.is_announced = true;
            let name = call.fields["kind"].as_str().unwrap_or("other").into();
            let input = call.fields.get("rawInput").cloned().unwrap_or_else(|| json!({"title": call.fields["title"]}));
            self.events.entry(EntryBody::ToolCall { id: id.clone(), name, input }).await;
        }
        if !matches!(status, "completed" | "failed") {
            self.calls.insert(id, call);
            return;
        }
        let part = |part: &'_ Value| part["content"]["text"].as_str().or(part["path"].as_str()).map(String::from);
        let output = items(&call.fields["content"]).iter().filter_map(part).collect::<Vec<_>>().join("\n");
        // Gemini CLI pads each line to the width of a terminal.
        let output = output.lines().map(str::trim_end).collect::<Vec<_>>().join("\n");
        let is_error = status == "failed";
        let may_be_refused = !self.turn.unconfined && (is_error || call.fields["kind"] == "execute");
        let refused = explain_denial(&output).filter(|_| may_be_refused);
        self.events.entry(EntryBody::ToolResult { id, text: output, is_error }).await;
        self.deny(refused).await;
    }

    /// The outcome of a permission request. Options are chosen by kind, since their ids differ between agents.
    pub async fn decide(&mut self, request: &Value) -> Value {
        let mut call = Value::from(request["toolCall"].as_object().cloned().unwrap_or_default());
        if let Some(known) = self.calls.get(text(&call["toolCallId"])).filter(|_| call["kind"].is_null()) {
            call["kind"] = known.fields["kind"].clone();
        }
        let is_allowed = allows(self.turn, &call);
        if is_allowed && self.is_live {
            call["status"] = "in_progress".into();
            self.tool_call(&call).await;
        }
        self.deny((!is_allowed).then(|| denial::tool(text(&call["kind"]), text(&call["title"])))).await;
        let kinds = if is_allowed { ["allow_once", "allow_always"] } else { ["reject_once", "reject_always"] };
        match kinds.iter().find_map(|kind| items(&request["options"]).iter().find(|option| option["kind"] == *kind)) {
            Some(option) => json!({"outcome": "selected", "optionId": option["optionId"]}),
            None => json!({"outcome": "cancelled"}),
        }
    }

    async fn deny(&mut self, denial: Option<String>) {
        if let Some(event) = denial.and_then(|denial| self.denials.add(denial)) {
            self.events.send(event).await;
        }
    }
}

pub(super) fn may_edit(turn: &Turn) -> bool {
    turn.writable && ["Edit", "MultiEdit", "Write"].iter().any(|tool| turn.has_tool(tool))
}

/// In a read-only turn, only the sandbox keeps a command from writing.
pub(super) fn may_run(turn: &Turn) -> bool {
    turn.has_tool("Bash") && (turn.writable || !turn.unconfined)
}

pub(super) fn may_fetch(turn: &Turn) -> bool {
    turn.network.mode != NetworkMode::Closed && (turn.has_tool("WebFetch") || turn.has_tool("WebSearch"))
}

fn allows(turn: &Turn, call: &Value) -> bool {
    let is_writable = |location: &Value| {
        let path = turn.folder.join(Path::new(text(&location["path"])));
        !path.components().any(|part| part == Component::ParentDir)
            && turn.access().write.iter().any(|folder| path.starts_with(folder))
    };
    match text(&call["kind"]) {
        "edit" | "delete" | "move" => may_edit(turn) && items(&call["locations"]).iter().all(is_writable),
        "execute" => may_run(turn),
        "fetch" => may_fetch(turn),
        "switch_mode" => false,
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn permission_follows_the_turn_and_the_role() {
        let author = Turn { folder: "/tree".into(), writable: true, ..Turn::default() };
        let edit = |path: &str| json!({"kind": "edit", "locations": [{"path": path}]});
        assert!(allows(&author, &edit("/tree/a")) && allows(&author, &edit("a")));
        assert!(!allows(&author, &edit("/other/a")) && !allows(&author, &edit("/tree/../a")));

        let reader = Turn { writable: false, ..author.clone() };
        let command = json!({"kind": "execute"});
        assert!(!allows(&reader, &edit("/tree/a")) && allows(&reader, &command));
        assert!(!allows(&Turn { unconfined: true, ..reader }, &command));
        assert!(!allows(&Turn { tools: Some(vec!["Read".into(), "Edit".into()]), ..author }, &command));
    }

    #[tokio::test]
    async fn damaged_updates_never_keep_a_request_from_its_answer() {
        let stream = json!([
            {"sessionUpdate": "agent_message_chunk", "content": {"text": "Hi"}},
            {"sessionUpdate": "tool_call", "toolCallId": "t", "kind": "edit", "status": "pending", "rawInput": {"a": 1}},
            {"toolCall": {"toolCallId": "t", "title": "Edit", "locations": [{"path": "a"}]},
             "options": [{"kind": "allow_once", "optionId": "y"}, {"kind": "reject_once", "optionId": "n"}]},
            {"sessionUpdate": "tool_call_update", "toolCallId": "t", "status": "failed", "content": [{"content": {"text": "Permission denied"}}]},
            {"sessionUpdate": "usage_update", "cost": {"currency": "USD", "amount": 0.1}},
        ]);
        let (turn, events) = (Turn { writable: true, ..Turn::default() }, Events(tokio::sync::mpsc::channel(1).0));
        for stream in muster_testkit::fuzz::damaged(stream) {
            let mut reader = Transcriber { is_live: true, ..Transcriber::new(&turn, &events) };
            for message in items(&stream) {
                reader.update(message).await;
                assert!(reader.decide(message).await["outcome"].is_string(), "{stream}");
            }
        }
    }
}
