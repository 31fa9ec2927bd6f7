//! The file in which Codex saves a conversation.
//!
//! It holds what the events of `codex exec` leave out: the model, typed errors, quota, the tokens of a turn that
//! did not finish, and commands that the sandbox refused.

use std::io::SeekFrom;
use std::path::{Path, PathBuf};

use muster_host::lines::Lines;
use muster_protocol::Millis;
use serde_json::Value;
use tokio::io::AsyncSeekExt;

use crate::runtime::denial;
use crate::runtime::stream::{content_text, text};

/// What one turn added to the file.
#[derive(Debug, Default)]
pub(super) struct Rollout {
    pub model: Option<String>,
    /// The conversation's tokens so far.
    pub totals: Value,
    /// `codex_error_info`.
    pub error: Value,
    pub limited_until: Option<Millis>,
    pub denials: Vec<String>,
}

impl Rollout {
    pub fn length(home: &Path, thread: &str) -> u64 {
        find(home, thread).and_then(|path| path.metadata().ok()).map_or(0, |file| file.len())
    }

    /// Reads from `offset` on. A missing file gives nothing, and the events have to do.
    pub async fn read(home: &Path, thread: &str, offset: u64) -> Self {
        let mut rollout = Self::default();
        let Some(path) = find(home, thread) else { return rollout };
        let Ok(mut file) = tokio::fs::File::open(path).await else { return rollout };
        if file.seek(SeekFrom::Start(offset)).await.is_ok() {
            let mut lines = Lines::new(file);
            while let Ok(Some(line)) = lines.next().await {
                rollout.add(&serde_json::from_slice(&line.bytes).unwrap_or_default());
            }
        }
        rollout
    }

    fn add(&mut self, record: &Value) {
        let payload = &record["payload"];
        match (text(&record["type"]), text(&payload["type"])) {
            ("turn_context", _) => self.model = payload["model"].as_str().map(String::from),
            (_, "task_complete") => self.error = payload["error"]["codex_error_info"].clone(),
            (_, "token_count") => {
                if let Some(totals) = payload["info"].get("total_token_usage") {
                    self.totals = totals.clone();
                }
                let limits = &payload["rate_limits"];
                let is_spent = |window: &&Value| window["used_percent"].as_f64().is_some_and(|used| used >= 100.0);
                let spent = [&limits["primary"], &limits["secondary"]].into_iter().filter(is_spent);
                let reset = spent.filter_map(|window| window["resets_at"].as_i64()).max();
                let has_credits = limits["credits"]["has_credits"] == true;
                self.limited_until = reset.filter(|_| !has_credits).map(|at| at.saturating_mul(1000));
            }
            (_, "function_call_output" | "custom_tool_call_output") => {
                // A command that a script ran comes back as a line of JSON.
                let unwrapped = |line: &str| {
                    let output =
                        serde_json::from_str(line).ok().and_then(|result: Value| result.get("output").cloned());
                    let line = output.as_ref().map_or(line, text);
                    forbidden(line).or_else(|| denial::in_output(line))
                };
                self.denials.extend(content_text(&payload["output"]).lines().find_map(unwrapped));
            }
            _ => {}
        }
    }
}

/// The denial of a command that one of Codex's rules forbids.
fn forbidden(line: &str) -> Option<String> {
    let (command, _) = line.split_once("Rejected(")?.1.split_once('`')?.1.split_once("` rejected")?;
    Some(denial::tool("A command", command))
}

/// Files are kept by the local day on which their thread began, and a thread's id starts with that instant.
fn find(home: &Path, thread: &str) -> Option<PathBuf> {
    const DAY: i64 = 86_400_000;
    let began = i64::from_str_radix(thread.replace('-', "").get(..12)?, 16).ok()?;
    let days = [0, -DAY, DAY].into_iter().filter_map(|shift| jiff::Timestamp::from_millisecond(began + shift).ok());
    let folders = days.map(|day| home.join("sessions").join(day.strftime("%Y/%m/%d").to_string()));
    let mut files = folders.flat_map(std::fs::read_dir).flatten().flatten().map(|entry| entry.path());
    let ending = format!("{thread}.jsonl");
    files.find(|path| path.to_string_lossy().ends_with(&ending))
}
