//! A person's comments on the diff become rework.

use std::collections::BTreeMap;

use muster_protocol::{Check, CheckOutcome, CheckSource, Disposition, Finding, ReviewComment, SubtaskStatus as Status};

use crate::planning::words;
use crate::{Refusal, Run};

impl Run {
    /// Each comment goes, as a finding, to the last subtask that changed its file.
    pub(crate) fn review(&mut self, by: &str, comments: Vec<ReviewComment>) -> Result<(), Refusal> {
        self.require_steerable()?;
        if matches!(self.row.head.disposition, Some(Disposition::Accepted | Disposition::Merged)) {
            return Err(Refusal::Conflict("the work is already merged: send a follow-up instead".into()));
        }
        let done: Vec<_> = self.subtasks.iter().map(|row| row.state.status == Status::Completed).collect();
        let changed = |at: usize, path: &String| {
            done[at] && self.subtasks[at].product.as_ref().is_some_and(|made| made.changed.contains(path))
        };
        let mut findings = BTreeMap::<usize, Vec<Finding>>::new();
        for ReviewComment { text, path, line } in comments {
            let author = path.as_ref().and_then(|path| self.graph.order.iter().copied().rfind(|&at| changed(at, path)));
            let at = author.or_else(|| self.last_author(&done));
            let at = at.ok_or_else(|| {
                Refusal::Conflict("no finished work answers for that comment: name a changed file".into())
            })?;
            findings.entry(at).or_default().push(Finding { path, line, ..Finding::blocking(words(&text)?) });
        }
        if findings.is_empty() {
            return Err(Refusal::Invalid("a review needs at least one comment".into()));
        }
        self.revive();
        for (at, findings) in findings {
            self.edit(at).renew_attempts();
            let check = Check::new(
                CheckSource::Review,
                format!("Review by {by}"),
                CheckOutcome::Reject,
                "A person asks for changes.",
            );
            self.object(at, Check { findings, ..check });
        }
        Ok(())
    }
}
