//! Inputs that do not merge. A goal resolves one conflict at a time, and each of them once.

use muster_protocol::{Commit, Conflict, NeedKind, Resolution};

use crate::Run;
use crate::needs::Ask;
use crate::rows::{Hold, Job};

impl Run {
    /// `at` is the subtask whose input conflicts; with none, it is the final merge.
    pub(crate) fn meet_conflict(&mut self, at: Option<usize>, conflict: Conflict) {
        if let Some(at) = at {
            self.withdraw(at);
            self.hold(at, Hold::Conflict, format!("a merge conflict in {}", conflict.files.join(", ")));
        }
        if self.is_resolving() {
            return;
        }
        let resolutions = &self.row.merges.resolutions;
        let resolved_before = resolutions.iter().any(|resolution| resolution.parents == conflict.parents);
        self.row.merges.open = Some(conflict);
        if resolved_before {
            self.ask_about_conflict(at, "its resolution did not settle it");
        } else {
            self.queue(Job::Resolve { given: None }, at);
        }
    }

    fn is_resolving(&self) -> bool {
        self.tasks.side().any(|(_, row)| matches!(row.job, Job::Resolve { .. }))
            || self.needs.iter().any(|need| need.kind == NeedKind::Conflict)
    }

    /// Once no conflict is in hand, the subtasks that waited try their merges again.
    pub(crate) fn release_conflicted(&mut self) {
        if !self.flow.conflicted.is_empty() && !self.is_resolving() {
            for at in self.flow.conflicted.clone() {
                self.reopen(at);
            }
        }
    }

    pub(crate) fn take_resolution(&mut self, at: Option<usize>, commit: Option<Commit>) {
        let Some(commit) = commit else { return self.ask_about_conflict(at, "no resolution was committed") };
        let merges = &mut self.row.merges;
        if let Some(Conflict { parents, .. }) = merges.open.take() {
            merges.resolutions.retain(|resolution| resolution.parents != parents);
            merges.resolutions.push(Resolution { parents, commit });
            merges.resolved_unjudged |=
                at.is_none_or(|at| !self.subtasks[at].spec.is_verifier() && self.graph.verifiers_of(at).is_empty());
        }
    }

    pub(crate) fn ask_about_conflict(&mut self, at: Option<usize>, why: &str) {
        let Some(Conflict { ours, theirs, files, .. }) = &self.row.merges.open else { return };
        let why = why.trim_end_matches('.');
        let message = format!(
            "A merge conflicts in {}: {why}. Merge {theirs} into {ours} yourself and answer with that commit's id or \
             branch, or rerun or skip one side.",
            files.join(", ")
        );
        self.ask(Ask::new(NeedKind::Conflict, at, message, &["retry", "fail"]));
    }

    pub(crate) fn answer_conflict(&mut self, at: Option<usize>, choice: Option<&str>, note: Option<&str>) {
        let error = "a merge conflict was left unresolved".to_owned();
        match (choice, at) {
            (Some("fail"), Some(at)) => self.fail(at, error),
            (Some("fail"), None) => self.fail_goal(error),
            _ => {
                // Beside `retry`, one word is a revision too; a sentence is a remark.
                let given = note.filter(|note| choice.is_none() || !note.contains(char::is_whitespace));
                self.queue(Job::Resolve { given: given.map(str::to_owned) }, at);
            }
        }
    }
}
