//! One gate on one tree: its runs, their logs, and what they come to.

use std::io::Write;
use std::time::Instant;

use muster_host::sandbox;
use muster_protocol::{Check, CheckOutcome, CheckSource, Finding, Gate, GateRun};

use super::reading::{Reading, new_failures};
use crate::blocking;
use crate::task::{Ending, Halt, Place, Ran, TIMEOUT, Task};

/// A log stops here, with a mark.
const LARGEST_LOG: u64 = 128 << 20;
const MOST_FINDINGS: usize = 20;

pub struct Run {
    pub record: GateRun,
    pub ran: Ran,
    pub reading: Reading,
}

impl Run {
    pub fn is_red(&self) -> bool {
        !self.ran.ending.success() && !self.is_empty()
    }

    /// The runner found no test.
    pub fn is_empty(&self) -> bool {
        self.reading.ran_nothing(self.ran.ending.success())
    }

    /// The command, or one that a shell was to start, is missing or cannot be executed.
    pub fn never_started(&self) -> bool {
        matches!(self.ran.ending, Ending::Unstarted(_)) || matches!(self.ran.ending.code(), Some(126 | 127))
    }
}

/// Gives the gate's command one try, and keeps its log. If the sandbox kept it from making something in the person's
/// home, as old versions of nyc do, the try that counts is one with a home of its own.
pub async fn once(task: &mut Task, place: &Place, gate: &Gate, phase: &str) -> Result<Run, Halt> {
    let mut run = logged(task, place, gate, phase).await?;
    if place.confined && !run.ran.ending.success() && sandbox::wanted_home(&run.ran.excerpt) {
        task.transcript.notice("The gate writes into your home, so it gets a temporary one.");
        let (place, _home) = place.with_own_home(task)?;
        run = logged(task, &place, gate, phase).await?;
    }
    task.note_denial(place, &mut run.ran);
    Ok(run)
}

async fn logged(task: &mut Task, place: &Place, gate: &Gate, phase: &str) -> Result<Run, Halt> {
    task.transcript.notice(format!("Gate {} ({phase}): {}", gate.name, gate.run));
    let command = place.command(&gate.run)?.merge_stderr().cwd(place.folder.join(gate.cwd.as_deref().unwrap_or(".")));
    let (redactor, folder) = (task.transcript.redactor(), format!("{}/", place.folder.display()));
    let (mut log, mut reading, mut written, mut left_out) =
        (task.worker.blobs.writer()?, Reading::default(), Ok(()), 0);
    let record = |text: &str| {
        if log.bytes() >= LARGEST_LOG || written.is_err() {
            left_out += text.len();
            return;
        }
        let text = redactor.redact(text);
        // The base may have failed in another worktree.
        reading.push(&text.replace(&folder, ""));
        written = log.write_all(text.as_bytes());
    };
    let began = Instant::now();
    let ran = task.run_command(command, String::new(), gate.timeout.unwrap_or(TIMEOUT), record).await?;
    let duration_ms = u64::try_from(began.elapsed().as_millis()).unwrap_or(u64::MAX);
    written?;
    if left_out > 0 {
        writeln!(log, "\n[{left_out} bytes left out: a log holds {} MiB]", LARGEST_LOG >> 20)?;
    }
    if ran.ending.code().is_none() {
        writeln!(log, "\n[the command {}]", ran.ending)?;
    }
    let name = format!("{}-{phase}.log", gate.name);
    let log = blocking(move || log.finish(&name, "text/plain")).await?;
    task.send_blob(&log)?;
    let failures = if ran.ending.success() { Vec::new() } else { reading.failures().to_vec() };
    let (phase, command) = (phase.into(), redactor.redact(&gate.run.to_string()).into_owned());
    let record = GateRun { phase, command, exit_code: ran.ending.code(), duration_ms, failures, log };
    Ok(Run { record, ran, reading })
}

/// Runs the gate, and once more if it fails in a way that `base` did not. Returns the last run too.
pub async fn judge(task: &mut Task, place: &Place, gate: &Gate, base: Option<&Check>) -> Result<(Check, Run), Halt> {
    let mut run = once(task, place, gate, "run").await?;
    let mut runs = vec![run.record.clone()];
    if run.is_red() && !run.never_started() && !is_accounted_for(&run.record, base) {
        run = once(task, place, gate, "rerun").await?;
        runs.push(run.record.clone());
    }
    let command = &run.record.command;
    let (outcome, summary) = if run.is_empty() {
        (CheckOutcome::Untested, format!("`{command}` found no test to run"))
    } else if run.ran.ending.success() && runs.len() > 1 {
        (CheckOutcome::Flaky, format!("`{command}` failed, and passed when it was run again"))
    } else if run.ran.ending.success() {
        (CheckOutcome::Pass, format!("`{command}` passed"))
    } else if run.never_started() && base.is_none_or(|base| base.runs.is_empty()) {
        // Had it run on the base, the work would be what broke it.
        let why = run.ran.excerpt.trim().lines().last().map(|line| format!(": {line}")).unwrap_or_default();
        (CheckOutcome::Error, format!("`{command}` {}{why}", run.ran.ending))
    } else {
        (CheckOutcome::Reject, format!("`{command}` {}", run.ran.ending))
    };
    let mut check = Check { runs, ..Check::new(CheckSource::Gate, &gate.name, outcome, summary) };
    weigh(&mut check, base);
    Ok((check, run))
}

/// The base's last run, if that was red.
fn red_run(base: Option<&Check>) -> Option<&GateRun> {
    base.filter(|base| matches!(base.outcome, CheckOutcome::AlreadyRed | CheckOutcome::Reject))?.runs.last()
}

fn is_accounted_for(run: &GateRun, base: Option<&Check>) -> bool {
    red_run(base).is_some_and(|base| {
        // Mocha's exit code is the number of its failures.
        let counts = |run: &GateRun| run.exit_code == run.failures.len().try_into().ok();
        let ends_alike = run.exit_code == base.exit_code || counts(run) && counts(base);
        // A run that names no failure, where the base named some, did not get as far as the tests.
        let is_alike = ends_alike && run.failures.is_empty() == base.failures.is_empty();
        is_alike && new_failures(&base.failures, &run.failures).is_empty()
    })
}

/// Counts against a rejected check only what the base does not account for.
pub fn weigh(check: &mut Check, base: Option<&Check>) {
    let Some(run) = check.runs.last().filter(|_| check.outcome == CheckOutcome::Reject) else { return };
    if is_accounted_for(run, base) {
        check.summary = format!("`{}` fails, but only as it does on the base", run.command);
        (check.outcome, check.findings) = (CheckOutcome::AlreadyRed, Vec::new());
        return;
    }
    let new = new_failures(red_run(base).map_or(&[], |base| &base.failures), &run.failures);
    check.findings =
        new.iter().take(MOST_FINDINGS).map(|failure| Finding::blocking(format!("Fails: {failure}"))).collect();
}
