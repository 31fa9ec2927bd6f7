//! Verdicts, and the rework that they cause.

use muster_protocol::{Check, CheckOutcome, CheckSource, Finding, Reply, Report, RouteChoice, SubtaskStatus, Verdict};

use crate::Run;
use crate::authoring::{describe, excerpt};
use crate::rows::{Hold, Product, Seen};
use crate::validate::title_key;

/// An author that gets the same finding this often will not mend it with one more try.
const SAME_FINDING_LIMIT: usize = 3;

impl Run {
    /// The check that a verifier's reply amounts to. Fails closed: a pass with a blocking finding is a reject.
    pub(crate) fn verdict_check(&self, title: &str, report: &Report) -> Option<Check> {
        let Some(Reply::Verify(reply)) = &report.reply else { return None };
        let mut findings = reply.findings.clone();
        let blocks = findings.iter().any(|finding| finding.blocking);
        if reply.verdict == Verdict::Reject && !blocks {
            let reason = Some(reply.reason.trim()).filter(|reason| !reason.is_empty());
            findings.push(Finding::blocking(reason.unwrap_or("The work was rejected, with no reason given.")));
        }
        let outcome = if reply.verdict == Verdict::Pass && !blocks { CheckOutcome::Pass } else { CheckOutcome::Reject };
        let check = Check::new(CheckSource::Verifier, title, outcome, &reply.reason);
        Some(Check { commit: report.input.clone(), findings, evidence: report.evidence.clone(), ..check })
    }

    pub(crate) fn take_verdict(&mut self, at: usize, report: &Report) {
        let Some(check) = self.verdict_check(self.subtasks[at].spec.title(), report) else {
            return self.fail(at, "the verifier gave no verdict".into());
        };
        self.withdraw_objections(at);
        let passed = check.outcome == CheckOutcome::Pass;
        let row = self.edit(at);
        row.state.verdict = Some(if passed { Verdict::Pass } else { Verdict::Reject });
        row.progress.thread.conversation = None;
        row.progress.counted = passed;
        row.product = Some(Box::new(Product {
            task: report.task.clone(),
            attempt: row.state.attempts,
            result: check.summary.clone(),
            input: report.input.clone(),
            checks: vec![check.clone()],
            ..Product::default()
        }));
        let objections = if passed { Vec::new() } else { self.objections(at, &check) };
        for work in self.graph.judged_by(at) {
            if self.subtasks[work].progress.objections.is_empty() && objections.iter().all(|(at, _)| *at != work) {
                self.note_first_verdict(work, true);
            }
        }
        if passed {
            return self.complete(at);
        }
        self.edit(at).progress.faults =
            objections.iter().map(|(work, _)| self.subtasks[*work].spec.key.clone()).collect();
        for (work, objection) in &objections {
            self.count_findings(*work, std::slice::from_ref(objection));
        }
        let row = &self.subtasks[at];
        let exhausted = objections.iter().map(|(work, _)| *work).find(|work| !self.can_rework(*work));
        let out_of_rounds = row.spec.max_attempts.is_some() && row.state.attempts >= row.attempt_limit();
        match exhausted.or(out_of_rounds.then_some(at)) {
            Some(work) => {
                let (title, why) = (self.subtasks[work].spec.title(), self.why_exhausted(work));
                self.fail(at, format!("\"{title}\" {why}: {}", describe([&check])));
            }
            None => self.raise(at, objections),
        }
    }

    /// Lodges a verifier's objections. Rework starts once no other verifier of that work is active.
    pub(crate) fn raise(&mut self, verifier: usize, objections: Vec<(usize, Check)>) {
        self.hold(verifier, Hold::Rework, "the other verifiers of the same work, so that rework gets all findings");
        for (work, objection) in objections {
            self.object(work, objection);
        }
    }

    pub(crate) fn object(&mut self, work: usize, objection: Check) {
        self.edit(work).progress.objections.push(objection);
        self.flow.accused.insert(work);
    }

    /// Takes back what a verifier has lodged.
    pub(crate) fn withdraw_objections(&mut self, verifier: usize) {
        let title = self.subtasks[verifier].spec.title().to_owned();
        for work in self.flow.accused.clone() {
            let objections = &mut self.edit(work).progress.objections;
            objections.retain(|check| check.source != CheckSource::Verifier || check.name != title);
            if objections.is_empty() {
                self.flow.accused.remove(&work);
            }
        }
    }

    /// The work that is at fault when a finding names none.
    pub(crate) fn nearest_judged(&self, verifier: usize) -> Vec<usize> {
        self.graph.nearest_judged(verifier, |at| self.subtasks[at].state.status != SubtaskStatus::Skipped)
    }

    /// Splits a rejection among the work that its blocking findings name.
    pub(crate) fn objections(&self, verifier: usize, check: &Check) -> Vec<(usize, Check)> {
        let mut judged = self.graph.judged_by(verifier);
        judged.retain(|&at| self.subtasks[at].state.status == SubtaskStatus::Completed);
        let nearest = self.nearest_judged(verifier);
        let blamed = |finding: &Finding| {
            let name = title_key(finding.work.as_deref().unwrap_or(""));
            let titled = judged.iter().find(|&&at| title_key(self.subtasks[at].spec.title()) == name);
            titled.map_or_else(|| nearest.clone(), |&at| vec![at])
        };
        let blame: Vec<_> = check.findings.iter().map(|finding| (finding, blamed(finding))).collect();
        let objection = |work: usize| {
            let own = blame.iter().filter(|(_, blamed)| blamed.binary_search(&work).is_ok());
            let findings: Vec<_> = own.map(|(finding, _)| (*finding).clone()).collect();
            findings.iter().any(|finding| finding.blocking).then(|| (work, Check { findings, ..check.clone() }))
        };
        judged.iter().filter_map(|&work| objection(work)).collect()
    }

    /// Starts the rework of each output whose verifiers have all spoken. Says whether there was one.
    pub(crate) fn start_rework(&mut self) -> bool {
        let is_judging = |verifier: usize| {
            let row = &self.subtasks[verifier];
            match row.state.status {
                SubtaskStatus::Ready | SubtaskStatus::Running => true,
                SubtaskStatus::Waiting => row.progress.hold.is_none(),
                _ => false,
            }
        };
        let accused = self.flow.accused.iter().copied();
        let due: Vec<_> = accused.filter(|&work| !self.graph.verifiers_of(work).into_iter().any(is_judging)).collect();
        for &work in &due {
            self.rework(work);
        }
        !due.is_empty()
    }

    /// Sends work back with its objections. It starts from its own files, and uses an attempt.
    pub(crate) fn rework(&mut self, at: usize) {
        let escalates = !self.has_attempts(at) && self.can_escalate(at);
        let row = self.edit(at);
        let progress = &mut row.progress;
        progress.feedback = std::mem::take(&mut progress.objections);
        progress.counted = false;
        progress.given_result = None;
        if escalates {
            progress.thread.conversation = None;
            row.terms.escalated = true;
            row.grant_attempt();
            let text = format!("sent `{}` to a stronger model", row.spec.key);
            self.record("muster", text);
        }
        self.flow.accused.remove(&at);
        self.reopen(at);
    }

    pub(crate) fn can_rework(&self, at: usize) -> bool {
        self.has_attempts(at) || self.can_escalate(at)
    }

    fn has_attempts(&self, at: usize) -> bool {
        self.subtasks[at].state.attempts < self.subtasks[at].attempt_limit() && !self.is_looping(at)
    }

    fn can_escalate(&self, at: usize) -> bool {
        self.subtasks[at].is_agent() && !self.subtasks[at].terms.escalated && self.escalation().is_some()
    }

    /// The stronger model, if this goal has one that it may use.
    pub(crate) fn escalation(&self) -> Option<&RouteChoice> {
        let options = &self.row.brief.options;
        let to = options.escalation.as_ref().or(self.frozen.escalation.as_ref())?;
        let allowed = options.runtimes.is_empty() || options.runtimes.contains(&to.runtime);
        (allowed && options.escalate != Some(false) && self.runtime_names().contains(&to.runtime.as_str()))
            .then_some(to)
    }

    pub(crate) fn is_looping(&self, at: usize) -> bool {
        let seen = &self.subtasks[at].terms.seen;
        seen.iter().any(|one| seen.iter().filter(|other| other.digest == one.digest).count() >= SAME_FINDING_LIMIT)
    }

    pub(crate) fn why_exhausted(&self, at: usize) -> String {
        match self.subtasks[at].state.attempts {
            _ if self.is_looping(at) => format!("got the same finding {SAME_FINDING_LIMIT} times"),
            1 => "was rejected on its only attempt".into(),
            attempts => format!("was still rejected after {attempts} attempts"),
        }
    }

    /// Records that the current attempt was rejected, and for what.
    pub(crate) fn count_findings(&mut self, at: usize, rejects: &[Check]) {
        const FINDINGS_REMEMBERED: usize = 20;
        self.note_first_verdict(at, false);
        let row = self.edit(at);
        if !row.is_agent() {
            return;
        }
        let blocking = rejects.iter().flat_map(|check| &check.findings).filter(|finding| finding.blocking);
        for finding in blocking.take(FINDINGS_REMEMBERED) {
            let entry = Seen {
                excerpt: excerpt(&finding.problem),
                digest: digest(&finding.problem),
                attempt: row.state.attempts,
            };
            if !row.terms.seen.contains(&entry) {
                row.terms.seen.push(entry);
            }
        }
    }

    pub(crate) fn note_first_verdict(&mut self, at: usize, passed: bool) {
        let row = &self.subtasks[at];
        if let Some(product) = row.product.as_ref().filter(|product| row.is_agent() && product.attempt == 1) {
            self.pending.first_verdicts.push((product.task.clone(), passed));
        }
    }
}

/// FNV-1a, which unlike the standard hasher is the same in every release. Letter case and spacing do not count.
fn digest(text: &str) -> u32 {
    let bytes = text.bytes().filter(|byte| !byte.is_ascii_whitespace()).map(|byte| byte.to_ascii_lowercase());
    bytes.fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}
