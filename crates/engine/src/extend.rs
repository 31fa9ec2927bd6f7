//! Changing the graph: added subtasks, follow-ups, and fixes for a conflict with the target.

use std::collections::HashSet;

use muster_protocol::{Commit, GoalStatus, SubtaskSpec};

use crate::contract::render;
use crate::create::{headline, verifier_for};
use crate::planning::words;
use crate::rows::{Basis, SubtaskRow};
use crate::validate::{Author, NO_RUNTIME, title_key};
use crate::{Refusal, Run};

impl Run {
    /// Replaces the subtasks from `first` on. The new plan must be valid.
    pub(crate) fn replace_from(&mut self, first: usize, rows: Vec<SubtaskRow>) {
        self.redo_stale();
        self.subtasks.truncate(first);
        self.subtasks.extend(rows);
        self.pending.subtasks.extend(first..self.subtasks.len());
        self.index_graph();
        self.unsettle_all();
        self.note_new_plan();
        if self.is_working() {
            self.row.planning.approved = self.subtasks.len();
        }
    }

    pub(crate) fn note_new_plan(&mut self) {
        self.row.planning.version += 1;
        self.pending.replanned = true;
        self.pending.head = true;
    }

    /// Makes each execute subtask of `specs` that depends on no other of them start from `roots`.
    pub(crate) fn attach(&self, mut specs: Vec<SubtaskSpec>, roots: &[String]) -> Vec<SubtaskSpec> {
        if roots.is_empty() {
            return specs;
        }
        let own: HashSet<String> = specs.iter().map(|spec| spec.key.clone()).collect();
        for spec in
            specs.iter_mut().filter(|spec| !spec.is_verifier() && !spec.depends_on.iter().any(|key| own.contains(key)))
        {
            let missing: Vec<_> = roots.iter().filter(|root| !spec.depends_on.contains(root)).cloned().collect();
            spec.depends_on.extend(missing);
        }
        specs
    }

    /// A new row. One that starts from a follow-up's roots also gets the commits that a person added to the branch.
    pub(crate) fn branch_row(&self, spec: SubtaskSpec, binding: bool) -> SubtaskRow {
        let extends = &self.row.planning.extends;
        let is_root =
            !spec.is_verifier() && !extends.is_empty() && extends.iter().all(|key| spec.depends_on.contains(key));
        let mut row = SubtaskRow::new(spec, binding);
        row.terms.basis = self.row.ending.tip.clone().filter(|_| is_root).map(Basis::Branch);
        row
    }

    pub(crate) fn specs(&self) -> Vec<&SubtaskSpec> {
        self.subtasks.iter().map(|row| &row.spec).collect()
    }

    pub(crate) fn add_subtasks(&mut self, mut specs: Vec<SubtaskSpec>) -> Result<(), Refusal> {
        let is_draft = self.status() == GoalStatus::AwaitingApproval;
        if !is_draft {
            self.require_steerable()?;
        }
        self.validate(&self.specs(), &mut specs, Author::Person)?;
        if !is_draft {
            self.revive();
        }
        self.replace_from(self.subtasks.len(), specs.into_iter().map(|spec| SubtaskRow::new(spec, true)).collect());
        if is_draft {
            self.await_approval();
        }
        Ok(())
    }

    pub(crate) fn follow_up(&mut self, by: &str, text: &str, small: bool, auto_approve: bool) -> Result<(), Refusal> {
        self.require_finished("followed up")?;
        self.require_steerable()?;
        let text = words(text)?;
        if self.frozen.runtimes.is_empty() {
            return Err(Refusal::Invalid(NO_RUNTIME.into()));
        }
        let delivery = self.delivery();
        let extends = self.keys(&delivery.leaves);
        let author = small.then(|| self.last_author(&delivery.deliverable)).flatten();
        self.row.planning.extends = extends;
        self.row.brief.follow_ups.push(text.to_owned());
        self.add_message(Some(by), text);
        if !small {
            self.row.planning.auto_approve = auto_approve;
            self.start_planning();
            return Ok(());
        }
        let mut work = self.new_work("follow-up", &headline(text), text.to_owned());
        if let Some(author) = author.map(|at| &self.subtasks[at]) {
            (work.role, work.runtime, work.model) =
                (author.spec.role.clone(), author.spec.runtime.clone(), author.spec.model.clone());
            work.output = author.spec.output;
        }
        let mut row = self.branch_row(work, false);
        row.progress.thread.conversation = author.and_then(|at| self.subtasks[at].progress.thread.conversation.clone());
        self.add_verified(row);
        Ok(())
    }

    /// Sends a conflict with the target back: the merge is resolved, made to work, and verified.
    pub(crate) fn fit_to_target(&mut self, target: &str, tip: Commit, files: &[String]) {
        self.row.planning.extends = self.keys(&self.delivery().leaves);
        let spec = render("fit", serde_json::json!({ "target": target, "files": files }));
        let mut row = SubtaskRow::new(self.new_work("merge", &format!("Merge {target}"), spec), false);
        row.terms.basis = Some(Basis::Target(tip));
        self.add_verified(row);
    }

    fn add_verified(&mut self, work: SubtaskRow) {
        let verifier = SubtaskRow::new(verifier_for(&work.spec, format!("verify-{}", work.spec.key)), false);
        self.replace_from(self.subtasks.len(), vec![work, verifier]);
        self.start_working();
    }

    /// An execute subtask on top of the delivered work, with a key and a title that no other has.
    fn new_work(&self, key: &str, title: &str, spec: String) -> SubtaskSpec {
        let titles: HashSet<_> = self.subtasks.iter().map(|row| title_key(row.spec.title())).collect();
        let is_free = |(key, title): &(String, String)| {
            [key.clone(), format!("verify-{key}")].iter().all(|key| self.graph.position(key).is_none())
                && [title.clone(), format!("Verify: {title}")].iter().all(|title| !titles.contains(&title_key(title)))
        };
        let numbered = (2..)
            .flat_map(|n| [(format!("{key}-{n}"), title.to_owned()), (format!("{key}-{n}"), format!("{title} ({n})"))]);
        let (key, title) =
            std::iter::once((key.to_owned(), title.to_owned())).chain(numbered).find(is_free).unwrap_or_default();
        SubtaskSpec {
            key,
            title: Some(title),
            spec,
            depends_on: self.row.planning.extends.clone(),
            ..SubtaskSpec::default()
        }
    }

    /// The agent whose delivered work came last, preferring one that changed files.
    pub(crate) fn last_author(&self, deliverable: &[bool]) -> Option<usize> {
        let authors = self.graph.order.iter().copied().filter(|&at| {
            let row = &self.subtasks[at];
            deliverable[at] && row.is_agent() && !row.spec.is_verifier() && row.product.is_some()
        });
        authors.max_by_key(|&at| self.subtasks[at].spec.changes_files())
    }

    pub(crate) fn keys(&self, positions: &[usize]) -> Vec<String> {
        positions.iter().map(|&at| self.subtasks[at].spec.key.clone()).collect()
    }
}
