//! A person's actions on a goal and its subtasks.

use muster_protocol::{
    Action, Check, CheckOutcome, CheckSource, GoalStatus, SubtaskSpec, SubtaskStatus as Status, TaskStatus,
};

use crate::planning::words;
use crate::rows::{Hold, Job, Skip};
use crate::validate::Author;
use crate::{Refusal, Run};

impl Run {
    pub(crate) fn act(&mut self, by: &str, action: Action) -> Result<(), Refusal> {
        let said = describe(&action);
        match action {
            Action::Say { text } => self.say(by, &text),
            Action::StartPlanning { roles } => self.confirm_discussion(by, &roles),
            Action::Approve { plan_version } => self.approve(plan_version),
            Action::EditPlan { plan_version, plan } => self.edit_plan(plan_version, plan),
            Action::RevisePlan { comment } => self.revise_plan(by, &comment),
            Action::Pause => self.pause(by),
            Action::Resume => self.resume(),
            Action::Cancel => self.cancel_goal(),
            Action::Answer(answer) => self.answer(by, &answer),
            Action::Retry { key: Some(key) } => self.retry_one(&key),
            Action::Retry { key: None } => self.retry_all(),
            Action::Rerun { key } => self.rerun(&key),
            Action::Skip { key } => self.steer(&key, |_, _| Ok(())).map(|at| self.skip(by, at, Skip::Person)),
            Action::Reassign { key, role, runtime, model } => self.rewrite(&key, false, |spec| {
                let named = |name: String| Some(name).filter(|name| !name.is_empty());
                if let Some(runtime) = runtime.map(named) {
                    // The old runtime's model would mean nothing to the new one.
                    spec.candidates.retain(|_| runtime.is_none());
                    (spec.runtime, spec.model) = (runtime, None);
                }
                (spec.role, spec.model) =
                    (role.map_or(spec.role.take(), named), model.map_or(spec.model.take(), named));
            }),
            Action::EditSpec { key, spec: text, acceptance, paths } => self.rewrite(&key, true, |spec| {
                spec.spec = text.unwrap_or(std::mem::take(&mut spec.spec));
                spec.acceptance = acceptance.unwrap_or(std::mem::take(&mut spec.acceptance));
                spec.paths = paths.unwrap_or(std::mem::take(&mut spec.paths));
            }),
            Action::AddSubtasks { subtasks } => self.add_subtasks(subtasks),
            Action::Overrule { key, .. } => self.overrule(by, &key),
            Action::Waive { key, rule } => self.waive(&key, rule),
            Action::Message { key, text } => self.message(&key, &text),
            Action::TakeOver { key } => self.take_over(by, &key),
            Action::HandBack { key, saved, result } => self.hand_back(by, &key, saved, result),
            Action::Review { comments } => self.review(by, comments),
            Action::FollowUp { text, small, auto_approve } => self.follow_up(by, &text, small, auto_approve),
            Action::Accept(options) => self.accept(options),
            Action::Persist { no_model } => self.persist(no_model),
            Action::PullRequest { draft } => self.start_errand(Job::PullRequest { draft }),
            Action::Push => self.start_errand(Job::Push),
            Action::Discard => self.discard(),
        }?;
        if let Some(text) = said {
            self.record(by, text);
        }
        Ok(())
    }

    pub(crate) fn require(&self, allowed: &[GoalStatus], done: &str) -> Result<(), Refusal> {
        match self.status() {
            status if allowed.contains(&status) => Ok(()),
            status => Err(Refusal::Conflict(format!(
                "the goal is {}, so it cannot be {done}",
                status.as_str().replace('_', " ")
            ))),
        }
    }

    pub(crate) fn require_finished(&self, done: &str) -> Result<(), Refusal> {
        self.require(&[GoalStatus::Completed, GoalStatus::Partial, GoalStatus::Failed, GoalStatus::Cancelled], done)
    }

    /// Subtasks can be steered once their plan is approved, but not under an accept or a persist.
    pub(crate) fn require_steerable(&self) -> Result<(), Refusal> {
        let is_approved = self.row.planning.approved == self.subtasks.len() && !self.subtasks.is_empty();
        if !is_approved || !(self.is_working() || self.status().is_finished()) {
            return Err(Refusal::Conflict(
                "the goal has no approved plan: approve it first, or retry the whole goal".into(),
            ));
        }
        self.require_no_errand()
    }

    /// Finds a subtask and, if `allows` does, revives the goal for an intervention on it.
    pub(crate) fn steer(
        &mut self,
        key: &str,
        allows: impl FnOnce(&Self, usize) -> Result<(), String>,
    ) -> Result<usize, Refusal> {
        let at = self.position(key)?;
        self.require_steerable()?;
        if self.subtasks[at].terms.skip == Some(Skip::Replaced) {
            return Err(Refusal::Conflict(format!("`{key}` was replaced: act on its replacements")));
        }
        allows(self, at).map_err(|why| Refusal::Conflict(format!("`{key}` {why}")))?;
        self.revive();
        Ok(at)
    }

    fn cancel_goal(&mut self) -> Result<(), Refusal> {
        if self.status().is_finished() && self.require_no_errand().is_ok() {
            return self.require(&[GoalStatus::Cancelled], "cancelled");
        }
        self.cancel();
        Ok(())
    }

    fn retry_one(&mut self, key: &str) -> Result<(), Refusal> {
        let at = self.steer(key, |run, at| match run.subtasks[at].state.status {
            Status::Failed | Status::Cancelled => Ok(()),
            status => Err(format!("is {status}, and only failed work is retried; use rerun to do it afresh")),
        })?;
        self.retry_for_person(at);
        Ok(())
    }

    fn retry_for_person(&mut self, at: usize) {
        if self.subtasks[at].state.status == Status::Failed {
            for work in self.culprits(at) {
                self.edit(work).terms.seen.clear();
            }
            self.retry(at);
        }
    }

    fn retry_all(&mut self) -> Result<(), Refusal> {
        self.require_no_errand()?;
        let failed: Vec<_> =
            (0..self.subtasks.len()).filter(|&at| self.subtasks[at].state.status == Status::Failed).collect();
        if failed.is_empty() {
            self.require(&[GoalStatus::Partial, GoalStatus::Failed, GoalStatus::Cancelled], "retried")?;
        } else if !self.status().is_finished() {
            self.require_steerable()?;
        }
        if self.row.planning.approved < self.subtasks.len() {
            self.await_approval();
            self.restore_cancelled();
        } else if self.subtasks.is_empty() && self.row.brief.options.adopt.is_none() {
            self.start_planning();
        } else {
            self.revive();
            failed.into_iter().for_each(|at| self.retry_for_person(at));
        }
        Ok(())
    }

    fn rerun(&mut self, key: &str) -> Result<(), Refusal> {
        let at = self.steer(key, |_, _| Ok(()))?;
        self.withdraw_objections(at);
        let row = self.edit(at);
        row.terms.skip = None;
        row.progress.counted = false;
        row.renew_attempts();
        self.reopen_clean(at);
        Ok(())
    }

    /// Changes a subtask's spec. `redoes` says whether finished work has to answer to the change.
    fn rewrite(&mut self, key: &str, redoes: bool, change: impl FnOnce(&mut SubtaskSpec)) -> Result<(), Refusal> {
        let at = self.position(key)?;
        let before = self.subtasks[at].spec.clone();
        let mut spec = before.clone();
        change(&mut spec);
        self.check_subtask(&mut spec, Author::Person)
            .map_err(|problem| Refusal::Invalid(format!("subtask `{key}`: {problem}")))?;
        let is_draft = self.status() == GoalStatus::AwaitingApproval && at >= self.row.planning.approved;
        // Who would redo finished work can change without reviving the goal.
        if !is_draft && (redoes || self.subtasks[at].state.status != Status::Completed) {
            self.steer(key, |_, _| Ok(()))?;
        }
        let row = self.edit(at);
        row.terms.binding |= spec.paths != before.paths;
        if (&spec.role, &spec.runtime, &spec.model) != (&before.role, &before.runtime, &before.model) {
            // A conversation keeps the role that it began with.
            (row.progress.thread.conversation, row.progress.winner, row.terms.escalated) = (None, None, false);
            if row.state.status != Status::Completed {
                (row.state.role, row.state.runtime, row.state.model) =
                    (spec.role.clone(), spec.runtime.clone(), spec.model.clone());
            }
        }
        row.spec = spec;
        let status = row.state.status;
        self.note_new_plan();
        match status {
            _ if is_draft => self.await_approval(),
            Status::Completed if !redoes => {}
            Status::Completed | Status::Failed => {
                self.withdraw_objections(at);
                self.edit(at).renew_attempts();
                let progress = &mut self.edit(at).progress;
                progress.counted = false;
                progress.feedback.append(&mut progress.objections);
                self.flow.accused.remove(&at);
                self.reopen(at);
            }
            _ => self.interrupt(at),
        }
        Ok(())
    }

    /// Has unfinished work go on under its new terms, keeping its files and using no attempt.
    fn interrupt(&mut self, at: usize) {
        let row = &self.subtasks[at];
        if !matches!(row.state.status, Status::Ready | Status::Running | Status::Waiting) || row.progress.hold.is_some()
        {
            return;
        }
        if !self.stop_running(at) {
            self.reopen(at);
        }
    }

    /// Asks a subtask's running task to stop and hand in its files. Says whether there was one.
    pub(crate) fn stop_running(&mut self, at: usize) -> bool {
        let is_running = |number: &u32| {
            self.tasks.get(*number).is_some_and(|row| row.job == Job::Work && row.task.status.is_leased())
        };
        let running = self.tasks.of_subtask(&self.subtasks[at].spec.key).into_iter().find(is_running);
        running.inspect(|&number| self.tasks.edit(number, |row| row.task.status = TaskStatus::Stopping)).is_some()
    }

    fn message(&mut self, key: &str, text: &str) -> Result<(), Refusal> {
        let text = words(text)?;
        let at = self.steer(key, |run, at| match &run.subtasks[at] {
            row if !row.is_agent() => Err("is a command, and takes no message".into()),
            row if matches!(row.state.status, Status::Completed | Status::Skipped) => {
                Err("has finished: send a review comment or a follow-up instead".into())
            }
            _ => Ok(()),
        })?;
        self.edit(at).terms.notes.push(text.to_owned());
        match self.subtasks[at].progress.hold {
            Some(Hold::Question | Hold::Consent) => self.reopen(at),
            _ if self.subtasks[at].state.status == Status::Failed => self.retry_for_person(at),
            _ => self.interrupt(at),
        }
        Ok(())
    }

    fn overrule(&mut self, by: &str, key: &str) -> Result<(), Refusal> {
        let at = self.steer(key, |run, at| match &run.subtasks[at] {
            row if !row.spec.is_verifier() => Err("is not a verifier; a guard's finding is waived instead".into()),
            row if row.state.status == Status::Failed || row.progress.hold == Some(Hold::Rework) => Ok(()),
            row => Err(format!("is {}, and has no standing rejection or failure to overrule", row.state.status)),
        })?;
        self.withdraw(at);
        self.withdraw_objections(at);
        let row = self.edit(at);
        row.state.overruled_by = Some(by.to_owned());
        row.progress.faults.clear();
        self.complete(at);
        Ok(())
    }

    fn waive(&mut self, key: &str, rule: String) -> Result<(), Refusal> {
        let is_rule = |check: &Check| check.source == CheckSource::Guard && check.name == rule;
        let at = self.steer(key, |run, at| {
            let row = &run.subtasks[at];
            let mut checks = row.product.iter().flat_map(|product| &product.checks).chain(&row.progress.feedback);
            let found = checks.any(|check| is_rule(check) && check.outcome != CheckOutcome::Pass);
            if found {
                Ok(())
            } else {
                Err(format!("has no finding of a guard named `{rule}`; gates cannot be waived"))
            }
        })?;
        let row = self.edit(at);
        row.progress.feedback.retain(|check| !is_rule(check));
        row.terms.waived.push(rule.clone());
        if row.state.status == Status::Failed || row.progress.hold == Some(Hold::Consent) {
            row.progress.given_result = row.product.as_ref().map(|product| product.result.clone());
            self.reopen(at);
        } else {
            self.interrupt(at);
        }
        Ok(())
    }
}

/// An action in the words of the goal's record. None for one that leaves its own.
fn describe(action: &Action) -> Option<String> {
    Some(match action {
        Action::Say { .. } | Action::Answer(_) => return None,
        Action::StartPlanning { .. } => "started planning".into(),
        Action::Approve { plan_version } => format!("approved version {plan_version} of the plan"),
        Action::EditPlan { .. } => "edited the plan".into(),
        Action::RevisePlan { .. } => "sent the plan back".into(),
        Action::Pause => "paused the goal".into(),
        Action::Resume => "resumed the goal".into(),
        Action::Cancel => "cancelled the goal".into(),
        Action::Retry { key: Some(key) } => format!("retried `{key}`"),
        Action::Retry { key: None } => "retried the goal".into(),
        Action::Rerun { key } => format!("reran `{key}`"),
        Action::Skip { key } => format!("skipped `{key}`"),
        Action::Reassign { key, .. } => format!("reassigned `{key}`"),
        Action::EditSpec { key, .. } => format!("edited `{key}`"),
        Action::AddSubtasks { subtasks } => format!("added {} to the plan", subtasks.len()),
        Action::Overrule { key, reason } => format!("overruled `{key}`: {reason}"),
        Action::Waive { key, rule } => format!("waived `{rule}` for `{key}`"),
        Action::Message { key, text } => format!("told `{key}`: {text}"),
        Action::TakeOver { key } => format!("took over `{key}`"),
        Action::HandBack { key, .. } => format!("handed `{key}` back"),
        Action::Review { .. } => "asked for changes".into(),
        Action::FollowUp { .. } => "asked for a follow-up".into(),
        Action::Accept(_) => "asked to accept the work".into(),
        Action::Persist { .. } => "asked to persist the goal's notes".into(),
        Action::PullRequest { .. } => "asked for a pull request".into(),
        Action::Push => "asked to push the branch".into(),
        Action::Discard => "discarded the work".into(),
    })
}
