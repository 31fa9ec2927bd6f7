//! A task's output on its way to the outbox: redacted, and bounded whatever is printed.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex};

use muster_formats::redact::Redactor;
use muster_protocol::{EntryBody, MAX_REQUEST_BYTES};

use crate::link::fits_message;
use crate::lock;
use crate::outbox::Outbox;

/// The most that a transcript keeps of a task's first output.
const HEAD: usize = 64 << 20;
/// What it keeps of the end, once it has had to leave the middle out.
const TAIL: usize = 1 << 20;
/// The longest text in an entry.
const ENTRY: usize = 1 << 20;

pub struct Transcript {
    outbox: Arc<Outbox>,
    task: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    redactor: Redactor,
    events: usize,
    /// Bytes, kept or not.
    seen: usize,
    tail: VecDeque<(EntryBody, usize)>,
    tail_bytes: usize,
    left_out: usize,
}

impl Transcript {
    pub fn new(outbox: Arc<Outbox>, task: &str, redactor: Redactor) -> Self {
        Self { outbox, task: task.into(), state: Mutex::new(State { redactor, ..State::default() }) }
    }

    pub fn redactor(&self) -> Redactor {
        lock(&self.state).redactor.clone()
    }

    pub fn set_redactor(&self, redactor: Redactor) {
        lock(&self.state).redactor = redactor;
    }

    /// Grows with all output, kept or not.
    pub fn activity(&self) -> usize {
        lock(&self.state).events
    }

    /// Records a prompt, and returns the text to send, which is the text as recorded.
    pub fn contract(&self, text: &str) -> io::Result<String> {
        let text = self.redactor().redact(text).into_owned();
        // Only a long one can grow past the limit as JSON.
        if text.len() > MAX_REQUEST_BYTES / 8 && !fits_message(&text) {
            let limit = MAX_REQUEST_BYTES >> 20;
            return Err(io::Error::other(format!(
                "the contract is over the limit of {limit} MiB; attach long text as a file"
            )));
        }
        self.outbox.add_entry(&self.task, EntryBody::Contract { text: text.clone() })?;
        Ok(text)
    }

    pub fn notice(&self, text: impl Into<String>) {
        self.push(EntryBody::Notice { text: text.into() });
    }

    pub fn push(&self, body: EntryBody) {
        let size = size_of_entry(&body);
        let mut state = lock(&self.state);
        state.events += 1;
        if size == 0 {
            return;
        }
        let before = state.seen;
        state.seen += size;
        if before < HEAD {
            self.write(&mut state, body, size);
            if state.seen >= HEAD {
                let text = format!("The output has passed {} MiB. Its end follows when the task does.", HEAD >> 20);
                self.write(&mut state, EntryBody::Notice { text }, 0);
            }
            return;
        }
        state.tail.push_back((body, size));
        state.tail_bytes += size;
        while state.tail_bytes > TAIL && state.tail.len() > 1 {
            let dropped = state.tail.pop_front().map_or(0, |(_, size)| size);
            state.tail_bytes -= dropped;
            state.left_out += dropped;
        }
    }

    /// Writes the end of an output that was too long.
    pub fn close(&self) {
        let mut state = lock(&self.state);
        self.mark_gap(&mut state);
        while let Some((body, size)) = state.tail.pop_front() {
            self.write(&mut state, body, size);
        }
    }

    fn mark_gap(&self, state: &mut State) {
        if state.left_out > 0 {
            let text = format!("{} bytes of output are left out here.", state.left_out);
            if self.outbox.add_entry(&self.task, EntryBody::Notice { text }).is_ok() {
                state.left_out = 0;
            }
        }
    }

    /// What a full disk refuses is counted, and marked once there is room.
    fn write(&self, state: &mut State, mut body: EntryBody, size: usize) {
        if let Some(text) = text_of(&mut body) {
            if let Cow::Owned(clean) = state.redactor.redact(text) {
                *text = clean;
            }
            clip(text, ENTRY);
        } else if let EntryBody::ToolCall { input, .. } = &mut body {
            state.redactor.redact_json(input);
            if size > ENTRY {
                let mut text = input.to_string();
                clip(&mut text, ENTRY);
                *input = text.into();
            }
        }
        self.mark_gap(state);
        if self.outbox.add_entry(&self.task, body).is_err() {
            state.left_out += size;
        }
    }
}

fn text_of(body: &mut EntryBody) -> Option<&mut String> {
    match body {
        EntryBody::Contract { text }
        | EntryBody::Text { text }
        | EntryBody::Reasoning { text }
        | EntryBody::ToolResult { text, .. }
        | EntryBody::Output { text, .. }
        | EntryBody::Notice { text } => Some(text),
        EntryBody::ToolCall { .. } | EntryBody::Usage { .. } => None,
    }
}

fn size_of_entry(body: &EntryBody) -> usize {
    const FIELDS: usize = 64;
    match body {
        EntryBody::Contract { text }
        | EntryBody::Text { text }
        | EntryBody::Reasoning { text }
        | EntryBody::ToolResult { text, .. }
        | EntryBody::Notice { text } => text.len() + FIELDS,
        EntryBody::Output { text, .. } => text.len(),
        EntryBody::ToolCall { input, .. } => input.to_string().len() + FIELDS,
        EntryBody::Usage { .. } => FIELDS,
    }
}

/// Makes `text` fit `limit` bytes by leaving its middle out, with a mark that says so.
pub fn clip(text: &mut String, limit: usize) {
    const MARK: usize = 48;
    if text.len() > limit {
        let half = limit.saturating_sub(MARK) / 2;
        let middle = text.floor_char_boundary(half)..text.ceil_char_boundary(text.len() - half);
        text.replace_range(middle.clone(), &format!("\n[{} bytes left out]\n", middle.len()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clipping_keeps_both_ends_within_the_limit() {
        let mut text = format!("start{}end", "中".repeat(1000));
        clip(&mut text, 200);
        assert!(text.len() <= 200 && text.starts_with("start") && text.ends_with("end") && text.contains("left out"));
    }
}
