//! A task has ended: close it, and either go on in a new one or hand its result to the rule that wanted it.

use muster_protocol::{CheckSource, Failure, FailureKind, Millis, NeedKind, Outcome, Reply, Report, Saved, TaskStatus};

use crate::Run;
use crate::needs::Ask;
use crate::rows::{Hold, Job, Lease, TaskRow};
use crate::tasks::number_of;

const MAX_CRASHES: u32 = 3;
const MAX_RETRIES: u32 = 6;
const FIRST_BACKOFF: Millis = 2_000;
const DISK_RETRY: Millis = 15_000;

impl Run {
    pub(crate) fn lose(&mut self, id: &str) -> bool {
        let Some(fence) = self.tasks.find(id).map(|row| row.task.fence) else { return false };
        self.take_report(Report { task: id.to_owned(), fence, outcome: Outcome::Interrupted, ..Report::default() })
    }

    pub(crate) fn take_report(&mut self, mut report: Report) -> bool {
        let current =
            self.tasks.find(&report.task).filter(|row| row.task.status.is_leased() && row.task.fence == report.fence);
        let Some(row) = current.and(number_of(&report.task)).and_then(|number| self.tasks.remove(number)) else {
            return false;
        };
        if row.task.status == TaskStatus::Stopping {
            // Even if it finished first: its terms have changed since it began.
            report.outcome = Outcome::Interrupted;
        }
        let at = self.subtask_of(&row);
        // A conversation keeps the role that it began with, so it is no use after a reassignment.
        if row.task.role.as_deref() != Some(self.role_for(&row.job, at)) {
            report.conversation = None;
        }
        let (job, lease, id) = (row.job.clone(), row.lease.clone(), row.task.id.clone());
        self.close(row, at, &report);
        if lease.abandoned {
            return true;
        }
        self.remember(&job, at, &report);
        let lease = Lease { resume: report.conversation.clone().or(lease.resume), ..lease };
        match std::mem::take(&mut report.outcome) {
            Outcome::Done => self.job_done(job, at, report),
            Outcome::Conflict(conflict) => match job {
                Job::Accept(options) => self.accept_conflicts(&options, conflict),
                Job::Deliver => self.meet_conflict(None, conflict),
                job if job.is_subtask_work() => self.meet_conflict(at, conflict),
                job => self.job_failed(job, at, format!("these files conflict: {}", conflict.files.join(", ")), report),
            },
            Outcome::Entangled(files) => {
                if let Some(number) = self.requeue(job, at, lease) {
                    self.ask_about_uncommitted(number, files);
                }
            }
            Outcome::Interrupted => _ = self.requeue(job, at, lease),
            Outcome::Crashed if lease.crashes + 1 >= MAX_CRASHES => {
                self.job_failed(
                    job,
                    at,
                    format!("its daemon crashed {MAX_CRASHES} times while it ran (task {id})"),
                    report,
                );
            }
            Outcome::Crashed => _ = self.requeue(job, at, Lease { crashes: lease.crashes + 1, ..lease }),
            Outcome::Failed(failure) => self.meet_failure(job, at, lease, failure, report),
        }
        true
    }

    fn close(&mut self, mut row: TaskRow, at: Option<usize>, report: &Report) {
        let task = &mut row.task;
        task.timed_out = matches!(&report.outcome, Outcome::Failed(failure) if failure.kind == FailureKind::Timeout);
        (task.status, task.error) = match &report.outcome {
            _ if row.lease.abandoned => (TaskStatus::Cancelled, None),
            Outcome::Done => (TaskStatus::Done, None),
            Outcome::Interrupted => (TaskStatus::Interrupted, None),
            Outcome::Entangled(_) => (TaskStatus::Interrupted, Some("the work builds on uncommitted changes".into())),
            Outcome::Crashed => (TaskStatus::Interrupted, Some("its daemon crashed".into())),
            Outcome::Conflict(conflict) => {
                (TaskStatus::Interrupted, Some(format!("conflict in {}", conflict.files.join(", "))))
            }
            Outcome::Failed(failure) => (TaskStatus::Failed, Some(failure.message.clone())),
        };
        task.finished_at = Some(self.now);
        task.usage = report.usage;
        task.input = report.input.clone();
        task.commit = report.commit.clone();
        task.result = result_of(report).map(str::to_owned);
        task.checks = report.checks.clone();
        if let (TaskStatus::Done, Some(at), Some(Reply::Verify(_))) = (task.status, at, &report.reply) {
            task.checks.retain(|check| check.source != CheckSource::Verifier);
            task.checks.extend(self.verdict_check(self.judge_title(&row.job, at), report));
        }
        if let Some(route) = task.route.as_mut().filter(|_| report.model.is_some()) {
            route.model = report.model.clone();
        }
        self.row.head.usage += report.usage;
        if let Some(at) = at.filter(|_| row.job.is_subtask_work()) {
            let state = &mut self.edit(at).state;
            state.usage += report.usage;
            if row.job == Job::Work && !row.lease.abandoned && report.model.is_some() {
                state.model = report.model.clone();
            }
        }
        self.tasks.put(row);
    }

    /// Keeps the files and the conversation that a later task can go on from.
    fn remember(&mut self, job: &Job, at: Option<usize>, report: &Report) {
        let Some(at) = at else { return };
        let row = self.edit(at);
        let ended = report.outcome == Outcome::Done;
        // A command that was cut off runs again from the start: half of its effect may not be safe to repeat on.
        let keeps_files =
            row.spec.changes_files() && (row.is_agent() || ended || row.progress.hold == Some(Hold::Takeover));
        let progress = &mut row.progress;
        let thread = match job {
            Job::Work => &mut *progress.thread,
            Job::Entrant(entrant) => &mut progress.race[*entrant].thread,
            _ => return,
        };
        if report.conversation.is_some() {
            thread.conversation = report.conversation.clone();
        }
        let saved = report.input.clone().zip(report.commit.clone()).map(|(input, commit)| Saved { input, commit });
        if keeps_files && (ended || saved.is_some()) {
            thread.carry = saved;
        }
        for denial in &report.denials {
            if !progress.denials.contains(denial) {
                progress.denials.push(denial.clone());
            }
        }
    }

    /// Goes on in a new task, using no attempt.
    fn requeue(&mut self, job: Job, at: Option<usize>, lease: Lease) -> Option<u32> {
        let own = at.filter(|_| job.is_subtask_work());
        if own.is_some_and(|at| self.subtasks[at].progress.hold == Some(Hold::Takeover)) {
            return None;
        }
        let number = self.queue_leased(job, at, lease);
        if let Some(at) = own {
            self.mirror_tasks(at);
        }
        Some(number)
    }

    fn meet_failure(&mut self, job: Job, at: Option<usize>, lease: Lease, failure: Failure, report: Report) {
        let Failure { kind, message } = failure;
        let backoff = self.now + (FIRST_BACKOFF << lease.retries.min(MAX_RETRIES + 2));
        let retried = Lease { retries: lease.retries + 1, ..lease.clone() };
        let (lease, reason, wake_at) = match kind {
            // Admission now knows the reset, and either waits for it or takes another runtime.
            FailureKind::UsageLimit { resets_at: Some(resets_at) } if resets_at > self.now => {
                self.requeue(job, at, lease);
                return;
            }
            FailureKind::UsageLimit { .. } => (retried, format!("a usage limit: {message}"), Some(backoff)),
            FailureKind::Transient if lease.retries < MAX_RETRIES => {
                (retried, format!("a retry after: {message}"), Some(backoff))
            }
            FailureKind::DiskFull => (lease, format!("free disk space: {message}"), Some(self.now + DISK_RETRY)),
            FailureKind::Authentication if job != Job::Summary => (lease, "a log-in".to_owned(), None),
            _ => return self.job_failed(job, at, message, report),
        };
        let Some(number) = self.requeue(job, at, lease) else { return };
        self.hold_task(number, reason, wake_at);
        if wake_at.is_none() {
            self.ask(Ask { task: Some(number), ..Ask::new(NeedKind::Login, at, message, &["retry"]) });
        }
    }

    fn job_done(&mut self, job: Job, at: Option<usize>, report: Report) {
        match (job, at) {
            (Job::Work, Some(at)) if self.subtasks[at].spec.is_verifier() => self.take_verdict(at, &report),
            (Job::Work, Some(at)) => self.take_work(at, report),
            (Job::Entrant(entrant), Some(at)) => self.take_entry(at, entrant, report),
            (Job::JudgeEntrant(entrant), Some(at)) => self.take_entry_verdict(at, entrant, &report),
            (Job::Pick, Some(at)) => self.take_pick(at, report.reply),
            (Job::Work | Job::Entrant(_) | Job::JudgeEntrant(_) | Job::Pick, None) => {}
            (Job::Chat, _) => self.take_chat(report),
            (Job::Plan { repairs, .. }, _) => self.take_plan(repairs, report),
            (Job::Baseline, _) => self.take_baseline(report.checks),
            (Job::Resolve { .. }, at) => self.take_resolution(at, report.commit),
            (Job::Decide, at) => self.take_decision(at, report.reply),
            (Job::Deliver, _) => self.take_delivery(report),
            (Job::Summary, _) => self.conclude(result_of(&report)),
            (job @ (Job::Accept(_) | Job::Persist { .. } | Job::PullRequest { .. } | Job::Push), _) => {
                self.take_errand(&job, report)
            }
        }
    }

    fn job_failed(&mut self, job: Job, at: Option<usize>, error: String, report: Report) {
        match (job, at) {
            (Job::Work, Some(at)) => {
                // A failed command's output is often all that says why.
                self.edit(at).product = report.reply.is_some().then(|| self.product(at, report).into());
                self.fail(at, error);
            }
            (Job::Entrant(entrant) | Job::JudgeEntrant(entrant), Some(at)) => self.drop_entrant(at, entrant, error),
            (Job::Pick, Some(at)) => self.take_pick(at, None),
            (Job::Work | Job::Entrant(_) | Job::JudgeEntrant(_) | Job::Pick, None) => {}
            (Job::Chat, _) => self.await_person(format!("The coordinator could not reply: {error}")),
            (Job::Plan { .. }, _) => self.planning_failed(error),
            (Job::Baseline | Job::Deliver, _) => self.fail_goal(error),
            (Job::Resolve { .. }, at) => self.ask_about_conflict(at, &error),
            (Job::Decide, at) => self.undecided(at, &error),
            (Job::Summary, _) => self.conclude(None),
            (Job::Accept(_) | Job::Persist { .. } | Job::PullRequest { .. } | Job::Push, _) => {
                self.end_errand(false, error, report.checks);
            }
        }
    }
}

/// The words that a task ended with.
pub(crate) fn result_of(report: &Report) -> Option<&str> {
    match report.reply.as_ref()? {
        Reply::Text(text) => Some(text),
        Reply::Execute(reply) => {
            reply.result.as_deref().or(reply.question.as_ref().map(|question| question.text.as_str()))
        }
        Reply::Verify(reply) => Some(&reply.reason),
        Reply::Decision(decision) => Some(&decision.reason),
        Reply::Pick(pick) => Some(&pick.reason),
        Reply::Plan(_) | Reply::Notes(_) => None,
    }
}
