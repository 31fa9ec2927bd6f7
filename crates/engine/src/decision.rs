//! What follows a failure: the coordinator decides within bounds, and otherwise a person does.

use std::collections::HashSet;

use muster_protocol::{Decision, DecisionKind, NeedKind, Reply, SubtaskSpec, SubtaskStatus, Verdict};

use crate::Run;
use crate::needs::Ask;
use crate::rows::{Job, Skip, SubtaskRow};
use crate::validate::Author;

const MAX_DECISIONS: u32 = 5;
const COORDINATOR: &str = "coordinator";

impl Run {
    /// With no coordinator, a failure only blocks its dependents.
    pub(crate) fn ask_for_decision(&mut self, at: usize) {
        if !self.has_coordinator() {
            return;
        }
        if self.culprits(at).into_iter().any(|work| self.is_looping(work)) {
            self.undecided(Some(at), "another try would meet the same finding");
        } else if !self.queue_decision(Some(at)) {
            self.undecided(Some(at), &format!("it has made its {MAX_DECISIONS} decisions for this goal"));
        }
    }

    pub(crate) fn queue_decision(&mut self, at: Option<usize>) -> bool {
        let allowed = self.row.counts.decisions < MAX_DECISIONS;
        if allowed {
            self.row.counts.decisions += 1;
            self.queue(Job::Decide, at);
        }
        allowed
    }

    /// The work behind a failure: what a verifier rejected, or else the subtask itself.
    pub(crate) fn culprits(&self, at: usize) -> Vec<usize> {
        let faults = self.subtasks[at].progress.faults.iter().filter_map(|key| self.graph.position(key));
        let mut culprits: Vec<_> = faults.collect();
        culprits.sort_by_key(|&work| self.can_rework(work));
        if culprits.is_empty() { vec![at] } else { culprits }
    }

    /// `at` is the failed subtask; with none, the final gates are red.
    pub(crate) fn undecided(&mut self, at: Option<usize>, why: &str) {
        let Some(at) = at else { return self.sum_up() };
        let row = &self.subtasks[at];
        let message = format!(
            "\"{}\" failed: {}\nThe coordinator leaves it to you: {why}.",
            row.spec.title(),
            row.state.error.as_deref().unwrap_or("")
        );
        let options: &[&str] = match (row.spec.is_verifier(), row.state.verdict) {
            (true, Some(Verdict::Reject)) => &["retry", "skip", "overrule", "leave"],
            (true, _) => &["retry", "overrule", "leave"],
            (false, _) => &["retry", "skip", "leave"],
        };
        self.ask(Ask::new(NeedKind::Decision, Some(at), message, options));
    }

    /// A person's answer: go on without the work that failed.
    pub(crate) fn skip_culprits(&mut self, by: &str, at: usize) {
        let culprits = self.culprits(at);
        let exhausted: Vec<_> = culprits.iter().copied().filter(|&work| !self.can_rework(work)).collect();
        for work in if exhausted.is_empty() { culprits } else { exhausted } {
            self.skip(by, work, Skip::Person);
        }
    }

    pub(crate) fn take_decision(&mut self, at: Option<usize>, reply: Option<Reply>) {
        let Some(Reply::Decision(decision)) = reply else { return self.undecided(at, "it gave no decision") };
        let said = format!("decided to {}: {}", decision.action, decision.reason);
        let applied = match at {
            Some(at) => self.decide(at, decision),
            None => self.repair(decision),
        };
        match applied {
            Ok(()) => self.record(COORDINATOR, said),
            Err(problem) => self.undecided(at, &format!("its decision was not valid ({problem})")),
        }
    }

    fn decide(&mut self, failed: usize, decision: Decision) -> Result<(), String> {
        let culprits = self.culprits(failed);
        let work = match decision.key.as_deref().map(|key| (key, self.graph.position(key))) {
            None => culprits[0],
            Some((_, Some(at))) if at == failed || culprits.contains(&at) => at,
            Some((key, _)) => return Err(format!("`{key}` has no part in this failure")),
        };
        let row = &self.subtasks[work];
        match decision.action {
            DecisionKind::Retry => self.retry(failed),
            DecisionKind::Abort => self.stop_everything(),
            _ if row.spec.is_verifier() || !row.is_agent() => {
                return Err("a verifier or a command can only be retried".into());
            }
            DecisionKind::Proceed => self.skip(COORDINATOR, work, Skip::Coordinator),
            DecisionKind::Reshape if !decision.subtasks.is_empty() => self.replace(work, decision.subtasks)?,
            DecisionKind::Reshape => {
                let spec = decision.spec.filter(|spec| !spec.trim().is_empty());
                let spec = spec.ok_or("`reshape` needs `spec` or `subtasks`")?;
                self.check_topology(&spec, &self.subtasks.iter().map(|row| row.spec.key.to_lowercase()).collect())?;
                self.edit(work).spec.spec = spec;
                self.note_new_plan();
                self.retry(failed);
            }
        }
        Ok(())
    }

    /// Puts `specs` in the place of `work`: they take over its input, its consumers, and so its verifiers.
    fn replace(&mut self, work: usize, specs: Vec<SubtaskSpec>) -> Result<(), String> {
        let old = self.subtasks[work].clone();
        if specs.iter().any(|spec| spec.is_verifier() || spec.depends_on.contains(&old.spec.key)) {
            return Err(
                "replacements inherit the verifiers of what they replace, and cannot add one or depend on it".into()
            );
        }
        let mut specs = self.attach(specs, &old.spec.depends_on);
        let used: HashSet<String> = specs.iter().flat_map(|spec| spec.depends_on.clone()).collect();
        let leaves: Vec<String> = specs.iter().map(|spec| spec.key.clone()).filter(|key| !used.contains(key)).collect();
        let consumers = self.graph.dependents[work].clone();
        let mut kept: Vec<SubtaskSpec> = self.subtasks.iter().map(|row| row.spec.clone()).collect();
        for &consumer in &consumers {
            kept[consumer].depends_on.retain(|key| *key != old.spec.key);
            kept[consumer].depends_on.extend(leaves.iter().cloned());
        }
        self.validate_shape(&kept.iter().collect::<Vec<_>>(), &mut specs, Author::Model)
            .map_err(|refusal| refusal.to_string())?;

        // What was asked of the old work is still asked: a reshape cannot shed it.
        if let Some(last) = specs.iter_mut().rfind(|spec| leaves.contains(&spec.key)) {
            last.acceptance.extend(old.spec.acceptance.iter().cloned());
        }
        let row = |mut spec: SubtaskSpec| {
            (spec.tdd, spec.changes_tests) = (spec.tdd || old.spec.tdd, old.spec.changes_tests);
            spec.labels = old.spec.labels.clone();
            if old.terms.binding && !old.spec.paths.is_empty() {
                spec.paths = old.spec.paths.clone();
            }
            let mut row = SubtaskRow::new(spec, old.terms.binding && !old.spec.paths.is_empty());
            row.terms.basis = old.terms.basis.clone();
            row
        };
        let rows = specs.into_iter().map(row).collect();
        self.skip(COORDINATOR, work, Skip::Replaced);
        self.redo_stale();
        for consumer in consumers {
            self.edit(consumer).spec.depends_on = std::mem::take(&mut kept[consumer].depends_on);
        }
        self.replace_from(self.subtasks.len(), rows);
        Ok(())
    }

    /// After red gates on the merged result, the coordinator may add a verified repair.
    fn repair(&mut self, decision: Decision) -> Result<(), String> {
        if decision.action != DecisionKind::Reshape {
            self.sum_up();
            return Ok(());
        }
        let mut specs = self.attach(decision.subtasks, &self.keys(&self.delivery().leaves));
        self.validate(&self.specs(), &mut specs, Author::Model).map_err(|refusal| refusal.to_string())?;
        let row = |spec| SubtaskRow::new(SubtaskSpec { changes_tests: false, ..spec }, false);
        self.replace_from(self.subtasks.len(), specs.into_iter().map(row).collect());
        self.row.ending.error = None;
        Ok(())
    }

    /// Gives a failed subtask one more attempt. For a verifier that rejected, it goes to the rejected work: asking the
    /// same question until the answer changes would verify nothing.
    pub(crate) fn retry(&mut self, at: usize) {
        let row = &self.subtasks[at];
        let rejection = row.product.as_ref().and_then(|product| product.checks.first());
        let rejection = rejection
            .filter(|_| row.state.verdict == Some(Verdict::Reject) && row.state.status == SubtaskStatus::Failed);
        let objections = rejection.map(|check| self.objections(at, check)).unwrap_or_default();
        let row = self.edit(at);
        row.progress.counted = false;
        row.state.error = None;
        row.grant_attempt();
        if objections.is_empty() {
            return self.reopen(at);
        }
        for (work, _) in &objections {
            self.edit(*work).grant_attempt();
        }
        self.withdraw(at);
        self.raise(at, objections);
    }

    pub(crate) fn skip(&mut self, by: &str, at: usize, skip: Skip) {
        self.withdraw_objections(at);
        let row = self.edit(at);
        row.terms.skip = Some(skip);
        row.state.overruled_by = Some(by.to_owned());
        self.reopen_clean(at);
    }
}
