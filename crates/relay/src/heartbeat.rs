//! Heartbeats, which tell a busy receiver from a stopped one.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::envelope::whole_seconds;
use crate::{Result, Store, names};

/// Each beat is a commit, so an unchanged one is written this seldom.
const INTERVAL: SignedDuration = SignedDuration::from_mins(30);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Heartbeat {
    pub at: Timestamp,
    #[serde(default)]
    pub version: String,
    /// Task ids.
    #[serde(default)]
    pub running: Vec<String>,
    #[serde(default)]
    pub queued: Vec<String>,
}

impl Store {
    /// Each heartbeat under its name, `MAILBOX@HOST`.
    pub fn heartbeats(&self) -> Vec<(String, Heartbeat)> {
        self.read_all(&["hosts"])
    }

    /// Writes this machine's heartbeat if it is due or its work changed.
    pub fn beat(&self, agent: &str, running: &[String], queued: &[String]) -> Result<()> {
        let (now, host) = (whole_seconds(Timestamp::now()), names::host());
        let name = format!("{agent}@{host}");
        let is_current = |beat: &Heartbeat| {
            now.duration_since(beat.at).abs() < INTERVAL && beat.running == running && beat.queued == queued
        };
        if self.heartbeats().iter().any(|(found, beat)| *found == name && is_current(beat)) {
            return Ok(());
        }
        let beat = json!({
            "schema": "agent-relay/heartbeat@1", "agent": agent, "host": host, "at": now,
            "version": concat!("muster ", env!("CARGO_PKG_VERSION")), "running": running, "queued": queued,
        });
        self.put(&["hosts"], &name, &beat)
    }
}
