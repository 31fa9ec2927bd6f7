//! JSON-RPC with an ACP agent, one message a line.
//!
//! Messages are read only while a call waits for its answer, so a slow reader of the transcript holds the agent back.

use muster_host::lines::Lines;
use muster_host::process::{Pipe, Stdin};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;

use super::updates::Transcriber;
use crate::runtime::stream::text;

const METHOD_NOT_FOUND: i64 = -32601;

pub(super) enum Fault {
    /// The agent's output ended.
    Gone,
    /// A JSON-RPC error object.
    Error(Value),
}

/// Sends without waiting, so that a long prompt cannot block reading.
#[derive(Clone)]
pub(super) struct Sender(mpsc::UnboundedSender<String>);

impl Sender {
    pub fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        // If the agent is gone, reading says so.
        let _ = self.0.send(format!("{message}\n"));
    }
}

pub(super) struct Peer<'a> {
    pub sender: Sender,
    pub transcriber: Transcriber<'a>,
    lines: Lines<Pipe>,
    last_id: u64,
}

impl<'a> Peer<'a> {
    pub fn new(mut stdin: Stdin, stdout: Pipe, transcriber: Transcriber<'a>) -> Self {
        let (sender, mut queue) = mpsc::unbounded_channel::<String>();
        tokio::spawn(async move {
            while let Some(line) = queue.recv().await
                && stdin.write_all(line.as_bytes()).await.is_ok()
            {}
        });
        Self { sender: Sender(sender), transcriber, lines: Lines::new(stdout), last_id: 0 }
    }

    /// Makes a call, and serves the agent until it answers.
    pub async fn call(&mut self, method: &str, params: Value) -> Result<Value, Fault> {
        self.last_id += 1;
        self.sender.send(json!({"id": self.last_id, "method": method, "params": params}));
        self.answer().await
    }

    /// The answer to the last call.
    pub async fn answer(&mut self) -> Result<Value, Fault> {
        while let Ok(Some(line)) = self.lines.next().await {
            if line.dropped > 0 {
                self.transcriber.events.notice("A message was too long, and was dropped.").await;
            }
            let Ok(mut message @ Value::Object(_)) = serde_json::from_slice(&line.bytes) else { continue };
            let id = message["id"].take();
            match text(&message["method"]) {
                "" if id == self.last_id && message["error"].is_null() => return Ok(message["result"].take()),
                "" if id == self.last_id => return Err(Fault::Error(message["error"].take())),
                "session/update" => self.transcriber.update(&message["params"]["update"]).await,
                "session/request_permission" => {
                    let outcome = self.transcriber.decide(&message["params"]).await;
                    self.sender.send(json!({"id": id, "result": {"outcome": outcome}}));
                }
                method if !method.is_empty() && !id.is_null() => {
                    self.sender
                        .send(json!({"id": id, "error": {"code": METHOD_NOT_FOUND, "message": "Method not found"}}));
                }
                _ => {}
            }
        }
        Err(Fault::Gone)
    }
}
