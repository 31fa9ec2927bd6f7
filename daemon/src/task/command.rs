//! Runs the commands that people wrote: `run` subtasks, setup, the formatter and gates.

use std::sync::Mutex;

use muster_host::process::{self, Captured, Exit};
use muster_host::sandbox::explain_denial;
use muster_protocol::{Command, EntryBody, Failure, FailureKind, MAX_RESULT_BYTES, Reply, Span, Verdict, VerifyReply};

use super::output::read_lines;
use super::place::Place;
use super::watchdog::Watchdog;
use super::{Halt, Task};
use crate::lock;
use crate::transcript::clip;

/// How much of a command's output an error message quotes.
const EXCERPT: usize = 8 << 10;
/// For setup, the formatter, and gates that name no timeout.
pub const TIMEOUT: Span = Span::minutes(30);

#[derive(Debug)]
pub enum Ending {
    Exited(Exit),
    /// It was ended for its timeout, or for being idle.
    Overdue(String),
    Unstarted(String),
}

impl Ending {
    pub fn code(&self) -> Option<i32> {
        match self {
            Self::Exited(exit) => exit.code(),
            Self::Overdue(_) | Self::Unstarted(_) => None,
        }
    }

    pub fn success(&self) -> bool {
        self.code() == Some(0)
    }
}

impl std::fmt::Display for Ending {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Exited(exit) => write!(f, "ended with {exit}"),
            Self::Overdue(why) => f.write_str(why),
            Self::Unstarted(why) => write!(f, "did not start: {why}"),
        }
    }
}

/// A command that has ended, with all that it started.
#[derive(Debug)]
pub struct Ran {
    pub ending: Ending,
    /// The start and end of both streams, redacted.
    pub excerpt: String,
}

impl Ran {
    /// The failure of `what`, with its output.
    pub fn failure(&self, what: &str) -> Failure {
        let kind = if matches!(self.ending, Ending::Overdue(_)) { FailureKind::Timeout } else { FailureKind::Other };
        Failure::new(kind, format!("{what} {}.\n{}", self.ending, self.excerpt.trim_end()).trim_end())
    }
}

impl Task {
    /// Streams the command's output to the transcript, and its stdout to `stdout` as well.
    pub async fn run_command(
        &self,
        command: process::Command,
        input: String,
        timeout: Span,
        mut stdout: impl FnMut(&str),
    ) -> Result<Ran, Halt> {
        self.check_stop()?;
        let mut child = match command.spawn().await {
            Ok(child) => child,
            Err(error) => return Ok(Ran { ending: Ending::Unstarted(error.to_string()), excerpt: String::new() }),
        };
        child.feed(input);
        let excerpt = Mutex::new(Captured::new(EXCERPT));
        let record = |text: &str, stderr| {
            lock(&excerpt).push(text.as_bytes());
            self.transcript.push(EntryBody::Output { text: text.into(), stderr });
        };
        let read_stdout = read_lines(child.stdout.take(), |text| {
            record(text, false);
            stdout(text);
        });
        let read_stderr = read_lines(child.stderr.take(), |text| record(text, true));
        let watchdog = Watchdog::new(self, timeout);
        watchdog.follow(child.handle());
        let wait = async {
            tokio::select! {
                biased;
                exit = child.wait() => Ok(Ending::Exited(exit)),
                halt = watchdog.alarm() => {
                    child.kill().await;
                    match halt {
                        Halt::Failed(failure) => Ok(Ending::Overdue(failure.message)),
                        halt => Err(halt),
                    }
                }
            }
        };
        let (ending, (), ()) = tokio::join!(wait, read_stdout, read_stderr);
        let ending = ending?;
        if !ending.success() {
            // A command that a full disk broke has not failed by its own fault.
            self.check_space()?;
        }
        let excerpt = self.transcript.redactor().redact(&lock(&excerpt).to_string()).into_owned();
        Ok(Ran { ending, excerpt })
    }

    /// Runs one of the project's own commands, such as setup, after a remark that names it.
    pub async fn run_step(&mut self, place: &Place, name: &str, run: &Command) -> Result<Ran, Halt> {
        self.transcript.notice(format!("Running {name}: {run}"));
        let mut ran = self.run_command(place.command(run)?.merge_stderr(), String::new(), TIMEOUT, |_| {}).await?;
        self.note_denial(place, &mut ran);
        Ok(ran)
    }

    /// If the sandbox may be why the command failed, says so on the subtask and after the output.
    pub fn note_denial(&mut self, place: &Place, ran: &mut Ran) {
        if let Some(denial) = explain_denial(&ran.excerpt).filter(|_| place.confined && !ran.ending.success()) {
            self.transcript.notice(&denial);
            ran.excerpt = format!("{}\n{denial}", ran.excerpt.trim_end());
            self.report.denials.push(denial);
        }
    }

    /// A `run` subtask. Its stdout is the reply; a verifier's exit code is its verdict.
    pub async fn perform_command(
        &mut self,
        place: &Place,
        run: &Command,
        contract: String,
        verifies: bool,
    ) -> Result<(), Halt> {
        let command = place.command(run)?.env("MUSTER_ATTEMPT", self.attempt.to_string());
        let mut stdout = Captured::new(MAX_RESULT_BYTES - 64);
        let mut ran = self.run_command(command, contract, self.timeout, |text| stdout.push(text.as_bytes())).await?;
        self.note_denial(place, &mut ran);
        if !verifies {
            let mut result = self.transcript.redactor().redact(&stdout.to_string()).into_owned();
            clip(&mut result, MAX_RESULT_BYTES);
            self.report.reply = Some(Reply::Text(result));
        } else if let Some(code) = ran.ending.code() {
            let verdict = if code == 0 { Verdict::Pass } else { Verdict::Reject };
            let reason =
                if ran.excerpt.trim().is_empty() { format!("The command {}.", ran.ending) } else { ran.excerpt };
            self.report.reply = Some(Reply::Verify(VerifyReply { verdict, reason, findings: Vec::new() }));
            return Ok(());
        }
        if ran.ending.success() { Ok(()) } else { Err(Halt::Failed(ran.failure("The command"))) }
    }
}
