//! What is done with a finished goal's branch: accept, persist, push, discard.

use muster_protocol::api::BranchState;
use muster_protocol::{AcceptOptions, Check, Conflict, Disposition, Errand, Published, Report, Verification};

use crate::authoring::describe;
use crate::report::result_of;
use crate::rows::Job;
use crate::{Refusal, Run};

impl Run {
    pub(crate) fn require_no_errand(&self) -> Result<(), Refusal> {
        match &self.row.ending.errand {
            Some(errand) if errand.ok.is_none() => {
                Err(Refusal::Conflict(format!("wait for the goal's {} task to end", errand.kind)))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn published(&self) -> Result<&Published, Refusal> {
        self.row
            .ending
            .published
            .as_ref()
            .ok_or_else(|| Refusal::Conflict("the goal has no branch: it delivered no change".into()))
    }

    /// The branch's name, whether or not it exists yet.
    pub(crate) fn branch_name(&self) -> String {
        let chosen = self.row.head.branch.as_ref().or(self.row.brief.options.branch.as_ref());
        chosen.cloned().unwrap_or_else(|| format!("muster/{}", self.row.head.slug))
    }

    pub(crate) fn start_errand(&mut self, job: Job) -> Result<(), Refusal> {
        self.require_finished("delivered yet")?;
        self.require_no_errand()?;
        if !matches!(job, Job::Persist { .. }) {
            self.published()?;
        }
        let number = self.queue(job, None);
        let errand =
            |kind| Errand { kind, ok: None, message: String::new(), checks: Vec::new(), conflicts: Vec::new() };
        self.row.ending.errand = self.tasks.get(number).map(|row| errand(row.task.kind));
        self.pending.head = true;
        Ok(())
    }

    pub(crate) fn accept(&mut self, mut options: AcceptOptions) -> Result<(), Refusal> {
        self.require_finished("accepted yet")?;
        self.published()?;
        let verification = self.row.head.verification;
        if verification != Verification::Verified && !options.unverified {
            return Err(Refusal::Conflict(format!(
                "the work is not verified ({verification}): pass --unverified to accept it anyway"
            )));
        }
        options.target = options.target.or_else(|| self.frozen.target.clone());
        if options.target.is_none() {
            return Err(Refusal::Invalid(
                "the goal began on a detached HEAD and has no target: name one with --target".into(),
            ));
        }
        self.start_errand(Job::Accept(options))
    }

    pub(crate) fn persist(&mut self, no_model: bool) -> Result<(), Refusal> {
        self.start_errand(Job::Persist { model: !no_model && self.flow.has_agents && self.budget_reached().is_none() })
    }

    pub(crate) fn discard(&mut self) -> Result<(), Refusal> {
        self.require_finished("discarded yet")?;
        self.require_no_errand()?;
        self.row.head.disposition = Some(Disposition::Discarded);
        self.pending.head = true;
        Ok(())
    }

    pub(crate) fn take_errand(&mut self, job: &Job, report: Report) {
        let message = result_of(&report).unwrap_or("").to_owned();
        let red = report.checks.iter().filter(|check| check.is_red());
        let red = describe(red);
        if !red.is_empty() {
            return self.end_errand(false, format!("the gates failed on the merge: {red}"), report.checks);
        }
        match job {
            Job::Accept(options) => {
                self.row.head.disposition = Some(Disposition::Accepted);
                self.row.ending.accepted_into = options.target.clone();
            }
            Job::Persist { .. } if report.published.is_some() => self.publish(report.published),
            Job::PullRequest { .. } => self.row.ending.pull_request = Some(message.clone()),
            _ => {}
        }
        self.end_errand(true, message, report.checks);
    }

    pub(crate) fn accept_conflicts(&mut self, options: &AcceptOptions, conflict: Conflict) {
        let target = options.target.as_deref().unwrap_or("");
        if options.fix && !self.frozen.runtimes.is_empty() && !self.subtasks.is_empty() {
            return self.fit_to_target(target, conflict.theirs, &conflict.files);
        }
        let message = format!(
            "the branch conflicts with {target} in {}: accept with --fix to have that resolved and verified",
            conflict.files.join(", ")
        );
        self.end_errand(false, message, Vec::new());
        if let Some(errand) = &mut self.row.ending.errand {
            errand.conflicts = conflict.files;
        }
    }

    pub(crate) fn end_errand(&mut self, ok: bool, message: String, checks: Vec<Check>) {
        if let Some(errand) = self.row.ending.errand.as_mut().filter(|errand| errand.ok.is_none()) {
            (errand.ok, errand.message, errand.checks) = (Some(ok), message, checks);
            self.pending.head = true;
        }
    }

    /// Takes note of a merge by hand, and of commits that a person added to the branch.
    pub(crate) fn observe_branch(&mut self, state: BranchState) -> bool {
        if !self.status().is_finished() || self.row.ending.published.is_none() {
            return false;
        }
        let merged = state.merged && self.row.head.disposition == Some(Disposition::Open);
        if merged {
            self.row.head.disposition = Some(Disposition::Merged);
            self.pending.head = true;
        }
        // The branch of a goal that began on a snapshot has another history than its subtasks.
        let tip = state.tip.filter(|_| self.frozen.context.snapshot_of.is_none());
        let moved = std::mem::replace(&mut self.row.ending.tip, tip.clone()) != tip;
        merged || moved
    }
}

/// Why `gc` leaves a goal's transcripts. `is_work_kept` is none when no daemon could be asked.
pub fn keeps_transcripts(disposition: Option<Disposition>, is_work_kept: Option<bool>) -> Option<&'static str> {
    match (disposition, is_work_kept) {
        (Some(Disposition::Discarded), _) => None,
        (_, Some(true)) => Some("the goal's work is kept"),
        (Some(Disposition::Open), None) => Some("no daemon could say whether the goal's work is merged"),
        _ => None,
    }
}
