//! Claude Code's `stream-json` events.

use std::collections::HashMap;

use muster_protocol::{EntryBody, FailureKind, Millis, Usage};
use serde_json::Value;

use crate::runtime::denial::{self, Denials};
use crate::runtime::stream::{Ended, Flow, Reader, content_text, count, items, notice, text};
use crate::runtime::{End, Event, Session, Turn, TurnReport, Unstarted, reply};

/// The tool through which Claude Code takes the structured reply.
const REPLY_TOOL: &str = "StructuredOutput";

#[derive(Default)]
pub(super) struct Transcriber {
    session: Option<Session>,
    model: Option<String>,
    has_no_key: bool,
    /// Each open tool call's name, and what it was about.
    calls: HashMap<String, (String, String)>,
    denials: Denials,
    limited_until: Option<Millis>,
    /// The last event that reported a failed request.
    api_error: Option<Value>,
    result: Option<Value>,
}

impl Reader for Transcriber {
    fn read(&mut self, event: &Value, out: &mut Vec<Event>) -> Flow {
        let blocks = items(&event["message"]["content"]);
        match (text(&event["type"]), text(&event["subtype"])) {
            ("system", "init") => self.start(event, out),
            ("system", "api_retry") => {
                // One retry may follow a refreshed login. Left alone, it would go on for three minutes.
                if event["error"] == "authentication_failed" && count(&event["attempt"]) > 1 {
                    self.api_error = Some(event.clone());
                    return Flow::Abort;
                }
                out.push(notice(format!("The model's API failed ({}); trying again.", text(&event["error"]))));
            }
            ("assistant", _) if event["error"].is_string() => self.api_error = Some(event.clone()),
            ("assistant", _) => out.extend(blocks.iter().filter_map(|block| self.said(block)).map(Event::Entry)),
            ("user", _) => blocks.iter().for_each(|block| self.returned(block, &event["tool_result_meta"], out)),
            ("rate_limit_event", _) => {
                let limit = &event["rate_limit_info"];
                let is_spent = limit["status"] == "rejected" && limit["isUsingOverage"] != true;
                self.limited_until = limit["resetsAt"].as_i64().filter(|_| is_spent).map(|at| at.saturating_mul(1000));
            }
            ("result", _) => {
                self.result = Some(event.clone());
                return Flow::Done;
            }
            _ => {}
        }
        Flow::Continue
    }
}

impl Transcriber {
    fn start(&mut self, init: &Value, out: &mut Vec<Event>) {
        let session = Session { id: text(&init["session_id"]).into(), ..Session::default() };
        out.push(Event::Session(self.session.insert(session).clone()));
        self.model = init["model"].as_str().map(String::from);
        self.has_no_key = init["apiKeySource"] == "none";
        let failed = items(&init["mcp_servers"]).iter().filter(|server| server["status"] == "failed");
        out.extend(failed.map(|server| notice(format!("The MCP server {} did not start.", server["name"]))));
    }

    fn said(&mut self, block: &Value) -> Option<EntryBody> {
        let words = |field: &str| Some(text(&block[field]).to_owned()).filter(|words| !words.is_empty());
        match text(&block["type"]) {
            "text" => words("text").map(|text| EntryBody::Text { text }),
            "thinking" => words("thinking").map(|text| EntryBody::Reasoning { text }),
            "tool_use" => {
                let (id, name, input) = (words("id")?, words("name")?, &block["input"]);
                let subject =
                    ["file_path", "command", "url", "path", "skill"].iter().find_map(|key| input[key].as_str());
                self.calls.insert(id.clone(), (name.clone(), subject.unwrap_or_default().into()));
                Some(EntryBody::ToolCall { id, name, input: input.clone() })
            }
            _ => None,
        }
    }

    fn returned(&mut self, block: &Value, details: &Value, out: &mut Vec<Event>) {
        let Some((id, (name, subject))) = self.calls.remove_entry(text(&block["tool_use_id"])) else { return };
        let output = content_text(&block["content"]);
        let detail = items(details).iter().find(|detail| detail["id"] == id.as_str()).unwrap_or(&Value::Null);
        let hosts = items(&detail["blocked_hosts"]).iter().map(|host| denial::host(text(host)));
        let refused = match name.as_str() {
            REPLY_TOOL => None,
            _ if detail["permission_decision"]["decision"] == "reject" => Some(denial::tool(&name, &subject)),
            "Bash" => denial::in_output(&output),
            _ => None,
        };
        out.push(Event::Entry(EntryBody::ToolResult { id, text: output, is_error: block["is_error"] == true }));
        out.extend(hosts.chain(refused).filter_map(|denial| self.denials.add(denial)));
    }

    pub fn finish(self, name: &str, turn: &Turn, ended: &Ended) -> Result<TurnReport, Unstarted> {
        let result = self.result.as_ref().unwrap_or(&Value::Null);
        let errors = items(&result["errors"]).iter().map(text).collect::<Vec<_>>().join("\n");
        if turn.resume.is_some() && errors.starts_with("No conversation found") {
            return Err(Unstarted::LostConversation);
        }
        let said = if errors.is_empty() { text(&result["result"]) } else { &errors };
        let end = match &self.api_error {
            _ if ended.stopped => End::Stopped,
            _ if result["is_error"] == false => End::Replied(match result.get("structured_output") {
                Some(reply) if !reply.is_null() => reply.clone(),
                _ => reply::from_text(said, turn.schema.as_ref()),
            }),
            _ if result["subtype"] == "error_max_structured_output_retries" => {
                End::failed(FailureKind::InvalidReply, format!("{name} gave no reply that fits the schema. {said}"))
            }
            Some(error) => self.failure(name, error, said),
            None if result.is_null() => End::failed(FailureKind::Other, ended.explain(name)),
            None => End::failed(FailureKind::Other, format!("{name} failed ({}). {said}", text(&result["subtype"]))),
        };
        let usage = self.usage(result, turn);
        let Self { session, model, denials, limited_until, .. } = self;
        let session = session.map(|session| {
            let mut counted = turn.resume.as_ref().map(|earlier| earlier.counted).unwrap_or_default();
            counted += usage;
            Session { counted, ..session }
        });
        Ok(TurnReport { end, session, model, usage, denials: denials.0, limited_until })
    }

    fn failure(&self, name: &str, error: &Value, said: &str) -> End {
        let kind = match text(&error["error"]) {
            "authentication_failed" => {
                let message = format!("{name} could not authenticate: {}. {said}", super::LOG_IN);
                return End::failed(FailureKind::Authentication, message.trim_end());
            }
            "billing_error" => FailureKind::UsageLimit { resets_at: None },
            "rate_limit" if self.limited_until.is_some() || error["api_error"] == "usage_limit_reached" => {
                FailureKind::UsageLimit { resets_at: self.limited_until }
            }
            "rate_limit" | "server_error" | "overloaded" => FailureKind::Transient,
            _ => FailureKind::Other,
        };
        End::failed(kind, format!("{name}: {said}"))
    }

    /// `modelUsage` runs on across resumes, so it is used only where the figures of this turn alone are missing.
    fn usage(&self, result: &Value, turn: &Turn) -> Usage {
        let (models, counted) = match result.get("model_usage_since_last_result") {
            Some(models) => (models, Usage::default()),
            None => (&result["modelUsage"], turn.resume.as_ref().map(|earlier| earlier.counted).unwrap_or_default()),
        };
        let mut total = Usage::default();
        for model in models.as_object().into_iter().flat_map(|models| models.values()) {
            let is_priced = model["costBasis"] != "unknown";
            total += Usage {
                input_tokens: count(&model["inputTokens"]).saturating_add(count(&model["cacheCreationInputTokens"])),
                cached_tokens: count(&model["cacheReadInputTokens"]),
                output_tokens: count(&model["outputTokens"]),
                cost_usd: model["costUSD"].as_f64().filter(|_| is_priced),
                cost_incomplete: false,
                cost_estimated: self.has_no_key && model["provider"] == "firstParty",
            };
        }
        crate::runtime::common::since(total, counted)
    }
}

#[cfg(test)]
mod tests {
    use muster_host::process::Exit;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_damaged_stream_replies_only_if_its_result_says_so() {
        let usage = json!({"inputTokens": 9, "cacheCreationInputTokens": 2, "outputTokens": 1, "costUSD": 0.1});
        let stream = json!([
            {"type": "system", "subtype": "init", "session_id": "s", "mcp_servers": [{"name": "m", "status": "failed"}]},
            {"type": "system", "subtype": "api_retry", "error": "authentication_failed", "attempt": 1},
            {"type": "assistant", "message": {"content": [
                {"type": "text", "text": "Hi"}, {"type": "tool_use", "id": "t", "name": "Bash", "input": {"command": "ls"}}]}},
            {"type": "user", "tool_result_meta": [{"id": "t", "blocked_hosts": ["h"]}],
             "message": {"content": [{"tool_use_id": "t", "content": [{"text": "x: Read-only file system"}]}]}},
            {"type": "assistant", "error": "rate_limit"},
            {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": 9}},
            {"type": "result", "is_error": false, "result": "So: {\"result\": \"é\"}", "errors": [], "modelUsage": {"m": usage}},
        ]);
        let turn = Turn { schema: Some(json!({})), ..Turn::default() };
        for stream in muster_testkit::fuzz::damaged(stream) {
            let mut reader = Transcriber::default();
            items(&stream).iter().for_each(|event| _ = reader.read(event, &mut Vec::new()));
            let ended = Ended { exit: Exit::Code(0), stderr: String::new(), stopped: false };
            let replied =
                reader.finish("claude", &turn, &ended).is_ok_and(|report| matches!(report.end, End::Replied(_)));
            let result = items(&stream).iter().rfind(|event| event["type"] == "result");
            assert_eq!(replied, result.is_some_and(|result| result["is_error"] == false), "{stream}");
        }
    }
}
