//! How one subtask's status reaches the others: readiness, blocking, and the redoing of stale consumers.

use std::collections::{BTreeSet, HashSet, VecDeque};

use muster_protocol::{Commit, NeedKind, SubtaskStatus as Status};

use crate::Run;
use crate::graph::Graph;
use crate::rows::{Basis, Hold, Job, Progress};

/// Derived from the rows, and kept current so that no input has to scan the graph.
#[derive(Debug, Clone, Default)]
pub(crate) struct Flow {
    /// For each subtask, its dependencies that are not done.
    pub unmet: Vec<u32>,
    /// For each subtask, its dependencies that will not be done without an intervention.
    broken: Vec<u32>,
    pub done: u32,
    pub has_agents: bool,
    /// Subtasks with objections to their output.
    pub accused: BTreeSet<usize>,
    /// Subtasks that wait for a conflict to be resolved.
    pub conflicted: BTreeSet<usize>,
    /// Subtasks whose input has been withdrawn.
    stale: Vec<usize>,
    /// Subtasks that may have become ready or blocked.
    unsettled: VecDeque<usize>,
}

pub(crate) fn is_done(status: Status) -> bool {
    matches!(status, Status::Completed | Status::Skipped)
}

fn is_broken(status: Status) -> bool {
    matches!(status, Status::Failed | Status::Blocked | Status::Cancelled)
}

impl Run {
    /// Rebuilds all that is derived from the subtasks, after a load or a change of the plan.
    pub(crate) fn index_graph(&mut self) {
        let rows = &self.subtasks;
        self.graph = Graph::new(rows.iter().map(|row| &row.spec)).expect("only a valid plan is stored");
        let count = |is: fn(Status) -> bool| -> Vec<u32> {
            let count = |all: &Vec<usize>| all.iter().filter(|&&at| is(rows[at].state.status)).count() as u32;
            self.graph.dependencies.iter().map(count).collect()
        };
        let all = || 0..rows.len();
        self.flow = Flow {
            unmet: count(|status| !is_done(status)),
            broken: count(is_broken),
            done: rows.iter().filter(|row| is_done(row.state.status)).count() as u32,
            has_agents: rows.iter().any(|row| row.is_agent()),
            accused: all().filter(|&at| !rows[at].progress.objections.is_empty()).collect(),
            conflicted: all().filter(|&at| rows[at].progress.hold == Some(Hold::Conflict)).collect(),
            stale: Vec::new(),
            unsettled: VecDeque::new(),
        };
    }

    /// Has the next [`Self::settle`] look at every subtask.
    pub(crate) fn unsettle_all(&mut self) {
        self.flow.unsettled = (0..self.subtasks.len()).collect();
    }

    /// The one way to change a subtask's status.
    pub(crate) fn set_status(&mut self, at: usize, status: Status) {
        let now = self.now;
        let row = self.edit(at);
        let before = std::mem::replace(&mut row.state.status, status);
        row.state.waiting_for = None;
        row.state.finished_at =
            (is_done(status) || matches!(status, Status::Failed | Status::Cancelled)).then_some(now);
        if row.progress.hold.take() == Some(Hold::Conflict) {
            self.flow.conflicted.remove(&at);
        }
        if status == Status::Pending {
            self.flow.unsettled.push_back(at);
        }
        let done = i32::from(is_done(status)) - i32::from(is_done(before));
        let broken = i32::from(is_broken(status)) - i32::from(is_broken(before));
        if done == 0 && broken == 0 {
            return;
        }
        let flow = &mut self.flow;
        flow.done = flow.done.saturating_add_signed(done);
        for &dependent in &self.graph.dependents[at] {
            flow.unmet[dependent] = flow.unmet[dependent].saturating_add_signed(-done);
            flow.broken[dependent] = flow.broken[dependent].saturating_add_signed(broken);
            flow.unsettled.push_back(dependent);
            if done < 0 {
                flow.stale.push(dependent);
            }
        }
    }

    /// Makes a subtask wait with no task of its own.
    pub(crate) fn hold(&mut self, at: usize, hold: Hold, reason: impl Into<String>) {
        self.set_status(at, Status::Waiting);
        let row = self.edit(at);
        row.progress.hold = Some(hold);
        row.state.waiting_for = Some(reason.into());
        if hold == Hold::Conflict {
            self.flow.conflicted.insert(at);
        }
    }

    /// Draws the consequences of the status changes so far.
    pub(crate) fn settle(&mut self) {
        loop {
            // All that is stale goes back before anything starts, or work could start on an output that is about to go.
            self.redo_stale();
            if self.start_rework() {
                continue;
            }
            self.release_conflicted();
            if self.flow.unsettled.is_empty() {
                return;
            }
            while let Some(at) = self.flow.unsettled.pop_front() {
                self.settle_one(at);
            }
        }
    }

    fn settle_one(&mut self, at: usize) {
        let status = self.subtasks[at].state.status;
        if !matches!(status, Status::Pending | Status::Blocked) {
            return;
        }
        let wanted = if self.flow.broken[at] > 0 { Status::Blocked } else { Status::Pending };
        if self.flow.unmet[at] == 0 {
            self.start(at);
        } else if status != wanted {
            self.set_status(at, wanted);
        }
    }

    fn start(&mut self, at: usize) {
        let row = &self.subtasks[at];
        let nothing_to_judge = row.spec.is_verifier() && self.nearest_judged(at).is_empty();
        let progress = &row.progress;
        let races = !row.spec.candidates.is_empty() && progress.winner.is_none() && progress.given_result.is_none();
        if row.terms.skip.is_some() || nothing_to_judge {
            self.edit(at).heads = self.input_heads(at);
            self.set_status(at, Status::Skipped);
        } else if row.spec.changes_files() && self.awaits_baseline() {
            self.hold(at, Hold::Baseline, "setup and the gates on the base");
        } else {
            self.set_status(at, Status::Ready);
            if races {
                self.start_race(at);
            } else {
                self.queue(Job::Work, Some(at));
            }
        }
    }

    /// The commits whose merge is a subtask's input.
    pub(crate) fn input_heads(&self, at: usize) -> Vec<Commit> {
        let mut dependencies = self.graph.dependencies[at].clone();
        dependencies.sort_unstable();
        let basis = self.subtasks[at].terms.basis.iter().map(|(Basis::Branch(commit) | Basis::Target(commit))| commit);
        distinct(dependencies.iter().flat_map(|&dependency| &self.subtasks[dependency].heads).chain(basis))
    }

    /// Marks a subtask completed, with its product as its output.
    pub(crate) fn complete(&mut self, at: usize) {
        let tip = self.subtasks[at].product.as_ref().and_then(|product| product.tip());
        let heads = match tip {
            Some(tip) if *tip == self.frozen.context.base => Vec::new(),
            Some(tip) => vec![tip.clone()],
            None => self.input_heads(at),
        };
        let row = self.edit(at);
        row.heads = heads;
        row.state.error = None;
        row.progress.feedback.clear();
        row.progress.given_result = None;
        self.set_status(at, Status::Completed);
    }

    /// Marks a subtask failed, and has someone decide what follows.
    pub(crate) fn fail(&mut self, at: usize, error: String) {
        self.withdraw(at);
        let row = self.edit(at);
        row.state.error = Some(error);
        row.progress.given_result = None;
        self.set_status(at, Status::Failed);
        self.ask_for_decision(at);
    }

    /// Ends a subtask's tasks and needs.
    pub(crate) fn withdraw(&mut self, at: usize) {
        let key = self.subtasks[at].spec.key.clone();
        for number in self.tasks.of_subtask(&key) {
            self.abandon(number);
        }
        self.close_needs(|need| need.subtask.as_ref() == Some(&key));
        self.edit(at).progress.race.clear();
    }

    /// Drops a subtask's output and returns it to `pending`. What it carries stays.
    pub(crate) fn reopen(&mut self, at: usize) {
        self.withdraw(at);
        let row = self.edit(at);
        row.product = None;
        row.heads.clear();
        row.progress.faults.clear();
        row.progress.just_rejected = false;
        row.state.error = None;
        row.state.verdict = None;
        if row.terms.skip.is_none() {
            row.state.overruled_by = None;
        }
        self.set_status(at, Status::Pending);
    }

    /// [`Self::reopen`], with nothing kept of the earlier work.
    pub(crate) fn reopen_clean(&mut self, at: usize) {
        self.reopen(at);
        let progress = &mut self.edit(at).progress;
        *progress = Progress { counted: progress.counted, ..Progress::default() };
        self.flow.accused.remove(&at);
    }

    /// Redoing a subtask redoes whatever consumed its old output, and nothing else.
    pub(crate) fn redo_stale(&mut self) {
        while let Some(at) = self.flow.stale.pop() {
            if matches!(self.subtasks[at].terms.basis, Some(Basis::Branch(_))) {
                self.edit(at).terms.basis = None;
            }
            let row = &self.subtasks[at];
            let (progress, unstarted) = (&row.progress, matches!(row.state.status, Status::Pending | Status::Blocked));
            // Rework and a person's own files are replayed onto the new input. All else starts clean.
            let keeps_files = !progress.feedback.is_empty() || progress.given_result.is_some();
            if progress.hold == Some(Hold::Takeover) {
                continue;
            } else if !progress.objections.is_empty() {
                self.rework(at);
            } else if keeps_files && !unstarted {
                self.reopen(at);
            } else if !keeps_files && (!unstarted || progress.thread.carry.is_some()) {
                self.reopen_clean(at);
            }
        }
    }

    /// Cancels every subtask that has not ended, with all tasks and needs. A pause stays.
    pub(crate) fn stop_everything(&mut self) {
        for number in self.tasks.wanted() {
            self.abandon(number);
        }
        self.close_needs(|need| !matches!(need.kind, NeedKind::Paused | NeedKind::Budget));
        for at in std::mem::take(&mut self.flow.accused) {
            self.edit(at).progress.objections.clear();
        }
        for at in 0..self.subtasks.len() {
            let status = self.subtasks[at].state.status;
            if !is_done(status) && !is_broken(status) {
                self.edit(at).progress.race.clear();
                self.set_status(at, Status::Cancelled);
            }
        }
    }
}

/// `commits` without repeats, in their order.
pub(crate) fn distinct<'a>(commits: impl Iterator<Item = &'a Commit>) -> Vec<Commit> {
    let mut seen = HashSet::new();
    commits.filter(|commit| seen.insert(*commit)).cloned().collect()
}
