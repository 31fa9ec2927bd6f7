//! Running a CLI that prints one JSON event a line.

use std::time::Duration;

use muster_host::lines::Lines;
use muster_host::process::{self, Child, Command, Exit, Pipe, SpawnError};
use muster_protocol::EntryBody;
use serde_json::Value;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::{Event, Events};

/// How long a CLI has to save its conversation and exit, once it has given its result.
const TO_EXIT: Duration = Duration::from_secs(3);
/// How long it has after an interrupt to say what the turn cost.
const TO_WIND_UP: Duration = Duration::from_millis(500);

/// Turns one runtime's events into Muster's.
pub(super) trait Reader {
    fn read(&mut self, event: &Value, out: &mut Vec<Event>) -> Flow;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Flow {
    Continue,
    /// That was the turn's last event.
    Done,
    /// Going on is of no use.
    Abort,
}

/// How the process ended.
pub(super) struct Ended {
    pub exit: Exit,
    pub stderr: String,
    /// It was stopped on request before its last event.
    pub stopped: bool,
}

impl Ended {
    /// For a process that ended without saying why in an event.
    pub fn explain(&self, name: &str) -> String {
        format!("{name} ended with {} before it replied. {}", self.exit, self.stderr.trim()).trim_end().into()
    }
}

pub(super) async fn drive(
    command: Command,
    input: String,
    reader: &mut impl Reader,
    events: &Events,
    stop: &CancellationToken,
) -> Result<Ended, SpawnError> {
    let mut child = command.spawn().await?;
    child.feed(input);
    events.send(Event::Process(child.handle())).await;
    let stderr = child.stderr.take();
    let run = async {
        let stopped = follow(&mut child, reader, events, stop).await;
        (child.kill().await, stopped)
    };
    let ((exit, stopped), stderr) = tokio::join!(run, capture(stderr));
    Ok(Ended { exit, stderr, stopped })
}

async fn follow(child: &mut Child, reader: &mut impl Reader, events: &Events, stop: &CancellationToken) -> bool {
    let Some(mut lines) = child.stdout.take().map(Lines::new) else { return false };
    let (mut deadline, mut stopped, mut out) = (None, false, Vec::new());
    loop {
        let line = tokio::select! {
            biased;
            () = stop.cancelled(), if deadline.is_none() => {
                child.interrupt();
                (deadline, stopped) = (Some(Instant::now() + TO_WIND_UP), true);
                continue;
            }
            () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => return stopped,
            line = lines.next() => match line {
                Ok(Some(line)) => line,
                Ok(None) | Err(_) => return stopped,
            },
        };
        if line.dropped > 0 {
            let size = line.bytes.len() as u64 + line.dropped;
            events.notice(format!("An event of {size} bytes was too long, and was dropped.")).await;
            continue;
        }
        let text = line.text();
        let Ok(event) = serde_json::from_str(&text) else {
            events.entry(EntryBody::Output { text: format!("{text}\n"), stderr: false }).await;
            continue;
        };
        let flow = reader.read(&event, &mut out);
        for event in out.drain(..) {
            events.send(event).await;
        }
        match flow {
            Flow::Continue => {}
            Flow::Done => deadline = deadline.or(Some(Instant::now() + TO_EXIT)),
            Flow::Abort => return stopped,
        }
    }
}

/// The start and the end of a child's stderr.
pub(super) async fn capture(pipe: Option<Pipe>) -> String {
    process::capture(pipe, 4 << 10).await.to_string()
}

/// A string field, or nothing.
pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A count, or zero.
pub(super) fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

/// The items of an array, or none.
pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The words in a string or in a list of content blocks. Any other block is shown by its type.
pub(super) fn content_text(content: &Value) -> String {
    let block =
        |block: &Value| block["text"].as_str().map_or_else(|| format!("[{}]", text(&block["type"])), Into::into);
    content.as_str().map_or_else(|| items(content).iter().map(block).collect::<Vec<_>>().join("\n"), Into::into)
}

pub(super) fn notice(text: impl Into<String>) -> Event {
    Event::Entry(EntryBody::Notice { text: text.into() })
}
