//! Reads the person's typed lines.

use std::fs::File;
use std::io::{BufRead, BufReader, IsTerminal};

use tokio::task::JoinHandle;

/// The terminal, which is there even when stdin carried the goal.
pub struct Prompt {
    /// A read outlives a question that was answered elsewhere, and then serves the next one.
    reading: Option<JoinHandle<Option<String>>>,
}

impl Prompt {
    /// `None` when nobody is there to ask.
    pub fn open() -> Option<Self> {
        (std::io::stderr().is_terminal() && File::open(TERMINAL).is_ok()).then_some(Self { reading: None })
    }

    /// One trimmed line, or `None` at Ctrl-D. Safe to cancel.
    pub async fn ask(&mut self, question: &str) -> Option<String> {
        // A line that such a read has taken already was meant for the earlier question.
        self.reading.take_if(|reading| reading.is_finished());
        super::write_message(&format!("{} ", super::bold(question)));
        let line = self.reading.get_or_insert_with(|| tokio::task::spawn_blocking(read_line)).await;
        self.reading = None;
        line.ok().flatten()
    }
}

pub const TERMINAL: &str = "/dev/tty";

fn read_line() -> Option<String> {
    let mut line = String::new();
    let length = BufReader::new(File::open(TERMINAL).ok()?).read_line(&mut line).ok()?;
    (length > 0).then(|| line.trim().to_owned())
}
