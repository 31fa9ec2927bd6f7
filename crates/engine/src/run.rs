//! One goal's state machine: inputs go in, changed rows come out.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use muster_protocol::api::BranchState;
use muster_protocol::{Action, EventBody, GoalHead, GoalStatus, Millis, Need, Report, Route, SubtaskStatus};

use crate::flow::Flow;
use crate::graph::Graph;
use crate::rows::{Changes, Frozen, RunRow, Stored, SubtaskRow, TaskRow};
use crate::tasks::Tasks;

/// Everything that can happen to a goal.
#[derive(Debug, Clone)]
pub enum Input {
    Act {
        by: String,
        action: Action,
    },
    /// Admission has placed a queued task.
    Claim {
        task: String,
        daemon: String,
        route: Option<Route>,
    },
    /// Why admission cannot place a queued task.
    Waits {
        task: String,
        reason: String,
    },
    /// Admission has found the day's budget spent.
    DayBudget {
        reached: String,
    },
    /// One that is repeated, late or stale changes nothing.
    Report(Box<Report>),
    /// The lease has expired, or its daemon no longer knows of it.
    Lost {
        task: String,
    },
    Tick,
    /// How the goal's branch stands, as a daemon sees it.
    Branch {
        state: BranchState,
    },
}

/// Why an input was not taken. The goal is unchanged.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    /// Not in the goal's present state.
    #[error("{0}")]
    Conflict(String),
}

/// A goal in memory.
#[derive(Debug, Clone)]
pub struct Run {
    pub(crate) frozen: Frozen,
    pub(crate) row: RunRow,
    pub(crate) subtasks: Vec<SubtaskRow>,
    pub(crate) graph: Graph,
    pub(crate) flow: Flow,
    pub(crate) tasks: Tasks,
    /// The open ones.
    pub(crate) needs: Vec<Need>,
    pub(crate) pending: Pending,
    /// The time of the input in hand.
    pub(crate) now: Millis,
}

/// What has changed since the last commit.
#[derive(Debug, Clone, Default)]
pub(crate) struct Pending {
    pub any: bool,
    /// Clients should read the goal's head again.
    pub head: bool,
    pub replanned: bool,
    pub subtasks: BTreeSet<usize>,
    pub needs: BTreeMap<String, Need>,
    pub events: Vec<EventBody>,
    pub first_verdicts: Vec<(String, bool)>,
}

impl Run {
    pub fn load(stored: Stored) -> Self {
        let Stored { frozen, run, subtasks, tasks, needs } = stored;
        let mut loaded = Self {
            frozen,
            now: run.head.updated_at,
            row: run.clone(),
            subtasks,
            graph: Graph::default(),
            flow: Flow::default(),
            tasks: Tasks::default(),
            needs: Vec::new(),
            pending: Pending::default(),
        };
        loaded.refresh(run, Vec::new(), tasks, needs);
        loaded
    }

    /// Takes in what another server has committed: the subtasks and tasks that it changed, in order, and all the open
    /// needs. There must be no change of this one's own that is not committed.
    pub fn refresh(&mut self, row: RunRow, subtasks: Vec<(usize, SubtaskRow)>, tasks: Vec<TaskRow>, needs: Vec<Need>) {
        self.subtasks.truncate(row.head.subtask_count as usize);
        for (at, subtask) in subtasks {
            match self.subtasks.get_mut(at) {
                Some(known) => *known = subtask,
                None => self.subtasks.push(subtask),
            }
        }
        (self.now, self.row, self.needs) = (row.head.updated_at, row, needs);
        self.needs.sort_by(|a, b| (a.id.len(), &a.id).cmp(&(b.id.len(), &b.id)));
        self.tasks.load(tasks);
        self.index_graph();
    }

    pub fn apply(&mut self, input: Input, now: Millis) -> Result<(), Refusal> {
        self.now = now;
        let before = Visible::of(&self.row.head);
        let changed = match input {
            Input::Act { by, action } => self.act(&by, action).map(|()| true)?,
            Input::Claim { task, daemon, route } => self.claim(&task, daemon, route).map(|()| true)?,
            Input::Waits { task, reason } => self.note_wait(&task, reason),
            Input::DayBudget { reached } => self.reach_day_budget(&reached),
            Input::Report(report) => self.take_report(*report),
            Input::Lost { task } => self.lose(&task),
            Input::Tick => self.tick(),
            Input::Branch { state } => self.observe_branch(state),
        };
        if changed {
            self.advance();
            self.pending.head |= before != Visible::of(&self.row.head);
        }
        Ok(())
    }

    /// Draws every consequence of what the input changed.
    pub(crate) fn advance(&mut self) {
        if self.is_working() {
            self.settle();
            self.finish_when_idle();
            self.enforce_budget();
        }
        self.row.wake_at = self.tasks.next_timer().into_iter().chain(self.next_deadline()).min();
        let stalled = self.is_stalled();
        let head = &mut self.row.head;
        head.stalled = stalled;
        head.subtask_count = self.subtasks.len() as u32;
        head.done_count = self.flow.done;
        head.need_count = self.needs.len() as u32;
        head.updated_at = self.now;
        self.pending.any = true;
    }

    /// What the inputs since the last call have changed.
    pub fn take_changes(&mut self) -> Option<Changes> {
        let pending = take(&mut self.pending);
        if !pending.any {
            return None;
        }
        let changed = pending.subtasks.range(..self.subtasks.len());
        let subtasks: Vec<_> = changed.map(|&at| (at, self.subtasks[at].clone())).collect();
        let tasks = self.tasks.take_changed();

        let mut events = Vec::new();
        if pending.replanned {
            events.push(EventBody::Plan { plan_version: self.row.planning.version });
        }
        // The plan's event already stands for the subtasks that have not moved yet.
        let moved = subtasks.iter().map(|(_, row)| row).filter(|row| {
            !pending.replanned
                || row.state.status != SubtaskStatus::Pending
                || row.state.attempts > 0
                || row.state.finished_at.is_some()
        });
        events
            .extend(moved.map(|row| EventBody::Subtask { key: row.spec.key.clone(), state: row.state.clone().into() }));
        let own = tasks.iter().filter(|row| !row.job.is_subtask_work()).map(|row| &row.task);
        events.extend(own.map(|task| EventBody::Task { id: task.id.clone(), kind: task.kind, status: task.status }));
        events.extend(pending.events);
        events.extend(pending.needs.values().map(|need| EventBody::Need { need: need.clone().into() }));
        if pending.head {
            events.push(EventBody::Goal { head: self.row.head.clone().into() });
        }
        Some(Changes {
            run: self.row.clone(),
            subtask_count: self.subtasks.len(),
            replanned: pending.replanned,
            subtasks,
            tasks,
            needs: pending.needs.into_values().collect(),
            events,
            first_verdicts: pending.first_verdicts,
        })
    }

    /// The tasks that changed since the last call, so that admission can place one before the commit.
    pub fn fresh_tasks(&mut self) -> Vec<TaskRow> {
        self.tasks.take_fresh()
    }

    pub fn row(&self) -> &RunRow {
        &self.row
    }

    pub fn frozen(&self) -> &Frozen {
        &self.frozen
    }

    /// An open task.
    pub fn task(&self, id: &str) -> Option<&TaskRow> {
        self.tasks.find(id)
    }

    pub(crate) fn status(&self) -> GoalStatus {
        self.row.head.status
    }

    /// Whether the plan is approved and the goal has not finished.
    pub(crate) fn is_working(&self) -> bool {
        matches!(self.status(), GoalStatus::Running | GoalStatus::Paused)
    }

    /// A plan made only of commands never calls a model, and a quick goal has none to spare.
    pub(crate) fn has_coordinator(&self) -> bool {
        !self.row.brief.options.quick && self.flow.has_agents
    }

    /// A subtask, to be changed and stored.
    pub(crate) fn edit(&mut self, at: usize) -> &mut SubtaskRow {
        self.pending.subtasks.insert(at);
        &mut self.subtasks[at]
    }

    pub(crate) fn position(&self, key: &str) -> Result<usize, Refusal> {
        self.graph.position(key).ok_or_else(|| Refusal::NotFound(format!("the goal has no subtask `{key}`")))
    }

    pub(crate) fn record(&mut self, by: &str, text: String) {
        self.pending.events.push(EventBody::Action { by: by.to_owned(), text });
    }

    fn is_stalled(&self) -> bool {
        let can_start = self.status() != GoalStatus::Paused && self.tasks.can_start();
        !self.needs.is_empty() && !self.tasks.any_leased() && !can_start && !self.awaits_recommendation()
    }
}

/// The part of a goal's head whose change is worth an event. Progress counts in whole percents.
#[derive(PartialEq)]
struct Visible(GoalStatus, bool, u32, u32, u64);

impl Visible {
    fn of(head: &GoalHead) -> Self {
        let percent = head.done_count * 100 / head.subtask_count.max(1);
        Self(head.status, head.stalled, head.need_count, percent, head.usage.tokens())
    }
}
