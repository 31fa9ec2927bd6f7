//! One task from its assignment to its report, and the steps that the kinds of [`work`](crate::work) are made of.
//!
//! A task is stopped between steps, or inside one that waits for a process or the server. Git is never cut short.

mod agent;
mod command;
mod contract;
mod evidence;
mod halt;
mod memory;
mod output;
mod place;
mod services;
mod slot;
mod travel;
mod watchdog;
mod worktree;

use std::io;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use muster_formats::redact::{Redactor, is_secret_variable};
use muster_host::disk;
use muster_protocol::{Artifact, Assignment, GoalContext, Outcome, Report, Span};
use serde::{Deserialize, Serialize};
use tokio::sync::OwnedMutexGuard;
use tokio_util::sync::CancellationToken;

use crate::outbox::{Parcel, Unfinished};
use crate::transcript::{Transcript, clip};
use crate::worker::Worker;
use crate::workspace::{Change, Recovered, Workspace};
pub use command::{Ending, Ran, TIMEOUT};
pub use halt::Halt;
pub use place::Place;
pub use services::{shares_env_file, shares_services};
pub use slot::Slots;
pub use travel::{make_bundle, obtain};
pub use worktree::Wanted;

pub struct Task {
    pub worker: Arc<Worker>,
    pub context: Arc<GoalContext>,
    pub transcript: Arc<Transcript>,
    /// The facts so far.
    pub report: Report,
    /// What the last save's commit changes.
    pub changes: Vec<Change>,
    attempt: u32,
    /// For the agent or the `run` command. Setup and gates have their own.
    timeout: Span,
    stop: CancellationToken,
    slot: slot::Slot,
    holding: Option<worktree::Holding>,
    services: Vec<services::Running>,
    stops: Vec<services::HostCommand>,
    shared: Option<OwnedMutexGuard<()>>,
}

/// What a task knew last, for the report that a crash would keep it from making.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Checkpoint {
    report: Report,
    /// The report is complete, and only the cleaning up was left.
    finished: bool,
    stops: Vec<services::HostCommand>,
}

/// Runs an assignment and puts its report in the outbox. `recorded` says whether the outbox has the task.
pub async fn run(worker: &Arc<Worker>, assignment: Assignment, recorded: io::Result<()>, stop: CancellationToken) {
    let Assignment { task: id, fence, attempt, timeout, context, input, work, .. } = assignment;
    let report = Report { task: id, fence, ..Report::default() };
    let opened = async {
        recorded?;
        Task::new(worker, context, report.clone(), stop).await
    };
    let mut task = match opened.await {
        Ok(task) => Task { attempt, timeout, ..task },
        Err(halt) => return worker.outbox.add_report(Report { outcome: halt.into(), ..report }),
    };
    let working = async {
        task.check_stop()?;
        task.check_space()?;
        crate::work::run(&mut task, input.as_ref(), work).await
    };
    let result = AssertUnwindSafe(working).catch_unwind().await;
    let result = result.unwrap_or_else(|_| Err(Halt::failed("Muster's daemon has a fault; its log has the details.")));
    task.report.outcome = result.map_or_else(Outcome::from, |()| Outcome::Done);

    task.stop_services(|_| true).await;
    task.stops.clear();
    task.save_remains().await;
    task.share(input.as_ref()).await;
    tidy(&mut task.report, &task.transcript.redactor());
    task.transcript.close();
    if task.holding.is_some() {
        // The report is durable before the worktree is reused, and sent after, so the next task finds it warm.
        match task.record(true) {
            Ok(()) => worker.outbox.sync(&task.report.task).await,
            Err(error) => tracing::warn!(task = task.report.task, %error, "cannot write to the outbox"),
        }
    }
    worker.outbox.add_report(task.close().await);
}

/// Redacts what did not come through the transcript, and keeps the report within one message.
fn tidy(report: &mut Report, redactor: &Redactor) {
    const MOST: usize = 200;
    let redact = |text: &mut String| {
        *text = redactor.redact(text).into_owned();
        clip(text, 64 << 10);
    };
    match &mut report.outcome {
        Outcome::Failed(failure) => redact(&mut failure.message),
        Outcome::Conflict(conflict) => conflict.files.truncate(worktree::MOST_PATHS),
        _ => {}
    }
    report.denials.dedup();
    report.denials.truncate(MOST);
    report.denials.iter_mut().for_each(redact);
    for check in report.checks.iter_mut().filter(|check| check.findings.len() > MOST) {
        check.summary += &format!(" (the first {MOST} of {} findings are listed)", check.findings.len());
        check.findings.sort_by_key(|finding| !finding.blocking);
        check.findings.truncate(MOST);
    }
    report.checks.iter_mut().flat_map(|check| &mut check.findings).for_each(|finding| redact(&mut finding.problem));
}

/// Reports a task that was running when the daemon last ended. `saved` is what its worktree held.
pub async fn recover(worker: &Worker, unfinished: Unfinished, saved: Option<&Recovered>) {
    let Unfinished { task, fence, checkpoint } = unfinished;
    let Checkpoint { mut report, finished, stops } = checkpoint.map(|checkpoint| *checkpoint).unwrap_or_default();
    for stop in stops.iter().rev() {
        if let Err(problem) = services::run_stop(stop.command()).await {
            tracing::warn!(task, "the command that stops a service {problem}");
        }
    }
    if !finished {
        tracing::info!(task, "this task was running when the daemon last ended");
        report.outcome = Outcome::Crashed;
        if let Some(saved) = saved.filter(|saved| saved.commit.is_some() && report.commit.is_none()) {
            (report.input, report.commit) = (Some(saved.input.clone()), saved.commit.clone());
        }
        let text = "The daemon ended unexpectedly while this task ran.";
        Transcript::new(worker.outbox.clone(), &task, Redactor::default()).notice(text);
    }
    worker.outbox.add_report(Report { task, fence, ..report });
}

impl Task {
    /// A task that the outbox does not have, such as a person's errand, leaves no transcript.
    pub async fn new(
        worker: &Arc<Worker>,
        context: Arc<GoalContext>,
        report: Report,
        stop: CancellationToken,
    ) -> Result<Self, Halt> {
        let transcript = Transcript::new(worker.outbox.clone(), &report.task, worker.secrets.1.clone());
        let task = Self {
            worker: worker.clone(),
            context,
            transcript: Arc::new(transcript),
            report,
            changes: Vec::new(),
            attempt: 1,
            timeout: TIMEOUT,
            stop,
            slot: worker.slots.take().await?,
            holding: None,
            services: Vec::new(),
            stops: Vec::new(),
            shared: None,
        };
        task.hide(Vec::new());
        Ok(task)
    }

    /// Gives back the worktree and the slot.
    pub async fn close(mut self) -> Report {
        self.leave().await;
        self.worker.slots.put_back(self.slot).await;
        self.report
    }

    /// Redacts `secrets` from now on, with those of the daemon and of the goal's environment.
    fn hide(&self, mut secrets: Vec<String>) {
        let variables = self.context.env.iter().chain(&self.context.config.env);
        secrets
            .extend(variables.filter(|(name, value)| is_secret_variable(name, value)).map(|(_, value)| value.clone()));
        if !secrets.is_empty() {
            self.transcript.set_redactor(Redactor::new(secrets.iter().chain(&self.worker.secrets.0)));
        }
    }

    pub fn workspace(&self) -> anyhow::Result<Workspace> {
        self.worker.workspace(self.context.clone())
    }

    pub fn check_stop(&self) -> Result<(), Halt> {
        if self.stop.is_cancelled() { Err(Halt::Interrupted) } else { Ok(()) }
    }

    fn check_space(&self) -> Result<(), Halt> {
        match disk::is_low(self.worker.home.root()) {
            true => Err(Halt::disk_full(&format!("under {} MiB are left", disk::LOW_SPACE >> 20))),
            false => Ok(()),
        }
    }

    pub async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Result<T, Halt> {
        self.stop.run_until_cancelled(work).await.ok_or(Halt::Interrupted)
    }

    /// Makes the facts so far survive a crash.
    pub fn checkpoint(&self) -> io::Result<()> {
        self.record(false)
    }

    fn record(&self, finished: bool) -> io::Result<()> {
        let mut checkpoint = Checkpoint { report: self.report.clone(), finished, stops: self.stops.clone() };
        tidy(&mut checkpoint.report, &self.transcript.redactor());
        self.worker.outbox.add_checkpoint(&self.report.task, checkpoint)
    }

    /// Has the server get the artifact before the report.
    pub fn send_blob(&self, artifact: &Artifact) -> Result<(), Halt> {
        let parcel = Parcel { sha256: artifact.sha256.clone(), bundle_of: None };
        Ok(self.worker.outbox.add_parcel(&self.report.task, parcel)?)
    }
}
