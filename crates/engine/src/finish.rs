//! The end of a goal: what is deliverable, the final gates, the summary, and coming back to life.

use muster_protocol::{
    AcceptOptions, Check, CheckOutcome, Commit, Disposition, GoalStatus, NeedKind, Published, Report,
    SubtaskStatus as Status, Verdict, Verification,
};

use crate::Run;
use crate::authoring::{describe, is_green_gate};
use crate::flow::{distinct, is_done};
use crate::report::result_of;
use crate::rows::{Job, Skip};

/// The work that may reach the goal's branch.
pub(crate) struct Delivery {
    /// For each subtask: it is current, every verifier that judges it has let it through, and so is all it was built on.
    pub deliverable: Vec<bool>,
    /// The deliverable subtasks that no other one has consumed.
    pub leaves: Vec<usize>,
    pub heads: Vec<Commit>,
}

impl Run {
    pub(crate) fn delivery(&self) -> Delivery {
        let rows = &self.subtasks;
        let doubted = self.graph.judged_by_any(|verifier| !is_done(rows[verifier].state.status));
        let mut deliverable = vec![false; rows.len()];
        for &at in &self.graph.order {
            let row = &rows[at];
            let adds_nothing = row.spec.is_verifier() || row.state.status == Status::Skipped;
            deliverable[at] = is_done(row.state.status)
                && (adds_nothing || !doubted[at])
                && self.graph.dependencies[at].iter().all(|&dependency| deliverable[dependency]);
        }
        let is_leaf =
            |&at: &usize| deliverable[at] && !self.graph.dependents[at].iter().any(|&other| deliverable[other]);
        let leaves: Vec<_> = (0..rows.len()).filter(is_leaf).collect();
        let heads = distinct(leaves.iter().flat_map(|&at| &rows[at].heads).chain(&self.row.brief.options.adopt));
        Delivery { deliverable, leaves, heads }
    }

    pub(crate) fn finish_when_idle(&mut self) {
        let holds_work = |kind| !matches!(kind, NeedKind::Paused | NeedKind::Budget);
        if !self.tasks.is_idle() || self.needs.iter().any(|need| holds_work(need.kind)) {
            return;
        }
        // A branch that was published must be brought up to date even if nothing is left to put on it.
        if self.delivery().heads.is_empty() && self.row.ending.published.is_none() {
            self.sum_up();
        } else if !self.awaits_baseline() {
            self.queue(Job::Deliver, None);
        }
    }

    pub(crate) fn take_delivery(&mut self, report: Report) {
        let surprises = result_of(&report).unwrap_or("").lines().map(str::to_owned).collect();
        self.publish(report.published);
        let ending = &mut self.row.ending;
        ending.surprises = surprises;
        ending.uncommitted.start = report.commit.or(ending.uncommitted.start.take());
        ending.checks = report.checks;
        let red: Vec<_> = ending.checks.iter().filter(|check| check.is_red()).collect();
        if red.is_empty() {
            return self.sum_up();
        }
        ending.error = Some(format!("the gates failed on the merged result: {}", describe(red)));
        let head = self.row.head.head.clone();
        let is_new = std::mem::replace(&mut ending.repaired, head.clone()) != head;
        let may_repair = is_new && ending.checks.iter().all(|check| check.outcome != CheckOutcome::Error);
        if !(may_repair && self.can_consult() && self.queue_decision(None)) {
            self.sum_up();
        }
    }

    pub(crate) fn publish(&mut self, published: Option<Published>) {
        let head = &mut self.row.head;
        let commit = published.as_ref().map(|published| published.head.clone());
        if commit != head.head {
            head.disposition = commit.is_some().then_some(Disposition::Open);
        }
        (head.branch, head.head) = (published.as_ref().map(|published| published.branch.clone()), commit);
        (self.row.ending.published, self.row.ending.tip) = (published, None);
        self.pending.head = true;
    }

    /// The end of a goal is never held up to ask for more budget.
    fn can_consult(&self) -> bool {
        self.has_coordinator() && self.budget_reached().is_none()
    }

    pub(crate) fn sum_up(&mut self) {
        if self.can_consult() {
            self.queue(Job::Summary, None);
        } else {
            self.conclude(None);
        }
    }

    /// Ends the goal. A missing summary does not fail the work: one is rendered from the results.
    pub(crate) fn conclude(&mut self, summary: Option<&str>) {
        let delivery = self.delivery();
        let (status, verification) = self.outcome(&delivery);
        let summary = summary.map(str::trim).filter(|summary| !summary.is_empty());
        self.row.ending.summary = Some(summary.map_or_else(|| self.rendered_summary(&delivery), str::to_owned));
        if status != GoalStatus::Completed && self.row.ending.error.is_none() {
            let failed = self.subtasks.iter().find(|row| row.state.status == Status::Failed);
            let error =
                failed.map(|row| format!("`{}` failed: {}", row.spec.key, row.state.error.as_deref().unwrap_or("")));
            self.row.ending.error = Some(error.unwrap_or_else(|| "some of the work was left out".into()));
        }
        self.end(status, verification);
        let options = &self.row.brief.options;
        let wanted = options.auto_accept || (self.frozen.context.config.auto_accept && !options.no_auto_accept);
        if wanted && status == GoalStatus::Completed && self.gates_are_green() && self.row.ending.surprises.is_empty() {
            // With no branch, no target or no verification there is nothing to accept by itself.
            self.accept(AcceptOptions::default()).ok();
        }
    }

    fn gates_are_green(&self) -> bool {
        let checks = &self.row.ending.checks;
        checks.iter().any(is_green_gate)
            && !checks.iter().any(|check| check.is_red() || check.outcome == CheckOutcome::AlreadyRed)
    }

    pub(crate) fn outcome(&self, delivery: &Delivery) -> (GoalStatus, Verification) {
        let rows = &self.subtasks;
        let is_delivered = |&at: &usize| {
            delivery.deliverable[at] && !rows[at].spec.is_verifier() && rows[at].state.status == Status::Completed
        };
        let delivered: Vec<_> = (0..rows.len()).filter(is_delivered).collect();
        let is_whole = rows.iter().all(|row| is_done(row.state.status) && row.terms.skip != Some(Skip::Coordinator));
        let status = match () {
            () if self.row.ending.checks.iter().any(Check::is_red) => GoalStatus::Failed,
            () if is_whole => GoalStatus::Completed,
            () if delivered.is_empty() => GoalStatus::Failed,
            () => GoalStatus::Partial,
        };

        let overruled = self.graph.judged_by_any(|verifier| rows[verifier].state.overruled_by.is_some());
        let passed = self.graph.judged_by_any(|verifier| rows[verifier].state.verdict == Some(Verdict::Pass));
        let changes: Vec<_> = delivered
            .iter()
            .filter(|&&at| rows[at].product.as_ref().is_some_and(|made| made.commit.is_some()))
            .collect();
        // With no change at all, "verified" has to mean that something was.
        let is_judged = if changes.is_empty() {
            delivered.iter().any(|&at| passed[at])
        } else {
            changes.iter().all(|&&at| passed[at])
        };
        let has_red_gate = self.row.ending.checks.iter().any(|check| check.outcome == CheckOutcome::AlreadyRed);
        let verification = match () {
            () if status == GoalStatus::Failed => Verification::Failed,
            () if delivered.iter().any(|&at| overruled[at]) => Verification::Overruled,
            () if self.gates_are_green() => Verification::Verified,
            () if is_judged && !has_red_gate && !self.row.merges.resolved_unjudged => Verification::Verified,
            () => Verification::Unverified,
        };
        (status, verification)
    }

    fn end(&mut self, status: GoalStatus, verification: Verification) {
        self.close_needs(|_| true);
        let head = &mut self.row.head;
        (head.status, head.verification, head.finished_at) = (status, verification, Some(self.now));
    }

    /// Ends the goal at once, for a cause that no subtask answers for.
    pub(crate) fn fail_goal(&mut self, error: String) {
        self.stop_everything();
        self.row.ending.error = Some(error);
        self.end(GoalStatus::Failed, Verification::Failed);
    }

    /// Cancels an unfinished goal, or the errand of a finished one.
    pub(crate) fn cancel(&mut self) {
        self.stop_everything();
        if self.status().is_finished() {
            self.end_errand(false, "cancelled".into(), Vec::new());
        } else {
            self.end(GoalStatus::Cancelled, Verification::Unverified);
        }
    }

    /// Forgets how the goal ended, as it is about to go on.
    pub(crate) fn unfinish(&mut self, status: GoalStatus) {
        let head = &mut self.row.head;
        (head.status, head.verification, head.finished_at) = (status, Verification::Unverified, None);
        let ending = &mut self.row.ending;
        (ending.summary, ending.error, ending.errand) = (None, None, None);
        ending.checks.clear();
    }

    /// Makes room for an intervention: a finished goal runs again, and one that is finishing starts that over.
    pub(crate) fn revive(&mut self) {
        let is_ending = |job: &Job| matches!(job, Job::Deliver | Job::Summary | Job::Decide | Job::Resolve { .. });
        let ending = self.tasks.side().filter(|(_, row)| row.task.subtask.is_none() && is_ending(&row.job));
        let ending: Vec<_> = ending.map(|(number, row)| (number, row.task.id.clone())).collect();
        for (number, id) in ending {
            self.abandon(number);
            self.close_needs(|need| need.task.as_ref() == Some(&id));
        }
        self.close_needs(|need| need.subtask.is_none() && need.kind == NeedKind::Conflict);
        self.unfinish(if self.status().is_finished() { GoalStatus::Running } else { self.status() });
        self.restore_cancelled();
    }

    pub(crate) fn restore_cancelled(&mut self) {
        for at in 0..self.subtasks.len() {
            if self.subtasks[at].state.status == Status::Cancelled {
                self.reopen(at);
            }
        }
        self.unsettle_all();
    }
}
