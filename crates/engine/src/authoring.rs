//! An author's result: questions, guards and gates.

use muster_protocol::{Check, CheckOutcome, CheckSource, NeedKind, Question, Reply, Report};

use crate::Run;
use crate::needs::Ask;
use crate::report::result_of;
use crate::rows::{Hold, Job, Product};

impl Run {
    pub(crate) fn take_work(&mut self, at: usize, report: Report) {
        match &report.reply {
            Some(Reply::Execute(reply))
                if let Some(question) = &reply.question
                    && !question.text.trim().is_empty() =>
            {
                self.take_question(at, question.clone());
            }
            _ => {
                let product = self.product(at, report);
                self.take_product(at, product);
            }
        }
    }

    pub(crate) fn product(&self, at: usize, report: Report) -> Product {
        let row = &self.subtasks[at];
        Product {
            attempt: row.state.attempts,
            result: row.progress.given_result.as_deref().or(result_of(&report)).unwrap_or("").to_owned(),
            task: report.task,
            input: report.input,
            commit: report.commit.filter(|_| row.spec.changes_files()),
            changed: report.changed,
            checks: report.checks,
        }
    }

    /// Acts on the guards and gates of a finished attempt.
    pub(crate) fn take_product(&mut self, at: usize, product: Product) {
        let with =
            |outcome| product.checks.iter().filter(|check| check.outcome == outcome).cloned().collect::<Vec<_>>();
        let (errors, rejects, consents) =
            (with(CheckOutcome::Error), with(CheckOutcome::Reject), with(CheckOutcome::NeedsApproval));
        let tested = product.checks.iter().any(is_green_gate);
        self.edit(at).product = Some(product.into());
        if !rejects.is_empty() {
            self.send_back(at, rejects);
        } else if !errors.is_empty() {
            self.fail(at, format!("a check could not run: {}", describe(&errors)));
        } else if !consents.is_empty() {
            self.hold(at, Hold::Consent, "a person's consent");
            let message = format!("\"{}\" needs your consent. {}", self.subtasks[at].spec.title(), describe(&consents));
            self.ask(Ask::new(NeedKind::Consent, Some(at), message, &["allow", "refuse"]));
        } else {
            if tested {
                self.note_first_verdict(at, true);
            }
            self.complete(at);
        }
    }

    /// Reworks an attempt that never became the output, or fails it if no attempt is left.
    pub(crate) fn send_back(&mut self, at: usize, rejects: Vec<Check>) {
        self.count_findings(at, &rejects);
        if self.can_rework(at) {
            self.edit(at).progress.objections = rejects;
            self.rework(at);
            self.edit(at).progress.just_rejected = true;
        } else {
            let error = format!("its work {}: {}", self.why_exhausted(at), describe(&rejects));
            self.edit(at).progress.feedback = rejects;
            self.fail(at, error);
        }
    }

    pub(crate) fn answer_consent(&mut self, at: usize, allowed: bool, note: Option<&str>) {
        let row = self.edit(at);
        let Some(mut product) = row.product.take() else { return };
        for check in product.checks.iter_mut().filter(|check| check.outcome == CheckOutcome::NeedsApproval) {
            if allowed {
                check.outcome = CheckOutcome::Waived;
                row.terms.waived.push(check.name.clone());
            } else {
                check.outcome = CheckOutcome::Reject;
                check.summary = format!("A person refused this: {} {}", check.summary, note.unwrap_or(""));
            }
        }
        self.take_product(at, *product);
    }

    fn take_question(&mut self, at: usize, question: Question) {
        self.hold(at, Hold::Question, "an answer");
        self.ask(Ask {
            options: question.options,
            recommendation: question.recommendation,
            deadline_at: question.deadline.map(|deadline| self.now.saturating_add(deadline.millis())),
            ..Ask::new(NeedKind::Question, Some(at), question.text, &[])
        });
    }

    /// Whether authors must wait for setup and the gates to be tried on the base. Queues that task if it is missing.
    pub(crate) fn awaits_baseline(&mut self) -> bool {
        let config = &self.frozen.context.config;
        let sets_up = self.flow.has_agents && config.setup.as_ref().is_some_and(|setup| !setup.is_empty());
        if self.row.ending.baseline.is_some() || (!sets_up && config.all_gates().is_empty()) {
            return false;
        }
        if !self.tasks.side().any(|(_, row)| row.job == Job::Baseline) {
            self.queue(Job::Baseline, None);
        }
        true
    }

    pub(crate) fn take_baseline(&mut self, checks: Vec<Check>) {
        self.row.ending.baseline = Some(checks);
        self.pending.head = true;
        for at in 0..self.subtasks.len() {
            if self.subtasks[at].progress.hold == Some(Hold::Baseline) {
                self.reopen(at);
            }
        }
    }
}

pub(crate) fn is_green_gate(check: &Check) -> bool {
    check.source == CheckSource::Gate && matches!(check.outcome, CheckOutcome::Pass | CheckOutcome::Flaky)
}

/// Checks in one line, for an error or a need.
pub(crate) fn describe<'a>(checks: impl IntoIterator<Item = &'a Check>) -> String {
    const FINDINGS_SHOWN: usize = 3;
    let one = |check: &Check| {
        let problems = check.findings.iter().filter(|finding| finding.blocking);
        let problems = problems.filter(|finding| finding.problem.trim() != check.summary.trim());
        let problems = problems.take(FINDINGS_SHOWN).map(|finding| match &finding.path {
            Some(path) => format!(" ({path}: {})", excerpt(&finding.problem)),
            None => format!(" ({})", excerpt(&finding.problem)),
        });
        format!("{}: {}{}", check.name, excerpt(&check.summary), problems.collect::<String>())
    };
    checks.into_iter().map(one).collect::<Vec<_>>().join("; ")
}

/// The start of `text`, on one line.
pub(crate) fn excerpt(text: &str) -> String {
    const CHARS: usize = 300;
    let end = text.char_indices().nth(CHARS).map(|(end, _)| end);
    let line = text[..end.unwrap_or(text.len())].split_whitespace().collect::<Vec<_>>().join(" ");
    if end.is_some() { line + "…" } else { line }
}
