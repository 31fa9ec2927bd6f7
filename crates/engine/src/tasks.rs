//! Tasks: queued, held, leased and closed.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem::take;

use muster_protocol::{GoalStatus, Millis, Route, SubtaskStatus, Task, TaskKind, TaskStatus, Usage};

use crate::rows::{Job, Lease, TaskRow};
use crate::{Refusal, Run};

/// A goal's open tasks by number, with the indexes that the rules ask of them. Abandoned tasks are in no index.
#[derive(Debug, Clone, Default)]
pub(crate) struct Tasks {
    open: BTreeMap<u32, TaskRow>,
    /// Closed, and not yet committed.
    closed: BTreeMap<u32, TaskRow>,
    changed: BTreeSet<u32>,
    fresh: BTreeMap<u32, Option<TaskRow>>,
    by_subtask: HashMap<String, Vec<u32>>,
    /// Tasks that are not a subtask's own work.
    side: BTreeSet<u32>,
    timers: BTreeSet<(Millis, u32)>,
    queued_agents: BTreeSet<u32>,
    wanted: usize,
    queued: usize,
    leased: usize,
}

pub(crate) fn number_of(id: &str) -> Option<u32> {
    id.rsplit_once('-')?.1.parse().ok()
}

impl Tasks {
    /// Takes in rows that are stored already.
    pub fn load(&mut self, rows: Vec<TaskRow>) {
        for row in rows {
            number_of(&row.task.id).and_then(|number| self.remove(number));
            self.put(row);
        }
        (self.closed, self.changed, self.fresh) = Default::default();
    }

    pub fn find(&self, id: &str) -> Option<&TaskRow> {
        self.open.get(&number_of(id)?).filter(|row| row.task.id == id)
    }

    pub fn get(&self, number: u32) -> Option<&TaskRow> {
        self.open.get(&number)
    }

    /// Takes an open task out, to be changed and [`put`](Self::put) back.
    pub fn remove(&mut self, number: u32) -> Option<TaskRow> {
        let row = self.open.remove(&number)?;
        if !row.lease.abandoned {
            self.wanted -= 1;
            self.queued -= usize::from(row.task.status == TaskStatus::Queued);
            self.leased -= usize::from(row.task.status.is_leased());
            self.side.remove(&number);
            self.queued_agents.remove(&number);
            self.timers.remove(&(row.lease.wake_at.unwrap_or(0), number));
            if let Some(numbers) = row.task.subtask.as_ref().and_then(|key| self.by_subtask.get_mut(key)) {
                numbers.retain(|other| *other != number);
            }
        }
        Some(row)
    }

    pub fn put(&mut self, row: TaskRow) {
        let number = number_of(&row.task.id).unwrap_or(0);
        let status = row.task.status;
        self.changed.insert(number);
        self.fresh.insert(number, None);
        if !status.is_open() {
            self.closed.insert(number, row);
            return;
        }
        if !row.lease.abandoned {
            self.wanted += 1;
            self.queued += usize::from(status == TaskStatus::Queued);
            self.leased += usize::from(status.is_leased());
            self.side.extend((!row.job.is_subtask_work()).then_some(number));
            self.queued_agents.extend((status == TaskStatus::Queued && row.demand.agent.is_some()).then_some(number));
            self.timers.extend(row.lease.wake_at.map(|at| (at, number)));
            if let Some(key) = &row.task.subtask {
                self.by_subtask.entry(key.clone()).or_default().push(number);
            }
        }
        self.open.insert(number, row);
    }

    pub fn edit(&mut self, number: u32, change: impl FnOnce(&mut TaskRow)) {
        if let Some(mut row) = self.remove(number) {
            change(&mut row);
            self.put(row);
        }
    }

    pub fn of_subtask(&self, key: &str) -> Vec<u32> {
        self.by_subtask.get(key).cloned().unwrap_or_default()
    }

    pub fn side(&self) -> impl Iterator<Item = (u32, &TaskRow)> {
        self.side.iter().map(|number| (*number, &self.open[number]))
    }

    /// The tasks whose result the goal still wants.
    pub fn wanted(&self) -> Vec<u32> {
        self.open.iter().filter(|(_, row)| !row.lease.abandoned).map(|(number, _)| *number).collect()
    }

    pub fn queued_agents(&self) -> &BTreeSet<u32> {
        &self.queued_agents
    }

    pub fn is_idle(&self) -> bool {
        self.wanted == 0
    }

    pub fn any_leased(&self) -> bool {
        self.leased > 0
    }

    /// Whether a task will start with no person's help.
    pub fn can_start(&self) -> bool {
        self.queued > 0 || !self.timers.is_empty()
    }

    pub fn next_timer(&self) -> Option<Millis> {
        self.timers.first().map(|timer| timer.0)
    }

    pub fn take_changed(&mut self) -> Vec<TaskRow> {
        let mut closed = take(&mut self.closed);
        // Admission may not have seen these yet.
        for (number, kept) in self.fresh.iter_mut().filter(|(_, kept)| kept.is_none()) {
            *kept = closed.get(number).cloned();
        }
        let row = |number| closed.remove(&number).or_else(|| self.open.get(&number).cloned());
        take(&mut self.changed).into_iter().filter_map(row).collect()
    }

    pub fn take_fresh(&mut self) -> Vec<TaskRow> {
        let current = |number| self.open.get(&number).or_else(|| self.closed.get(&number)).cloned();
        take(&mut self.fresh).into_iter().filter_map(|(number, kept)| kept.or_else(|| current(number))).collect()
    }
}

impl Run {
    pub(crate) fn queue(&mut self, job: Job, at: Option<usize>) -> u32 {
        self.queue_leased(job, at, Lease::default())
    }

    /// Queues a task that goes on from an earlier one.
    pub(crate) fn queue_leased(&mut self, job: Job, at: Option<usize>, lease: Lease) -> u32 {
        self.row.counts.tasks += 1;
        let number = self.row.counts.tasks;
        let row = at.map(|at| &self.subtasks[at]);
        let demand = self.demand(&job, at, &lease);
        let task = Task {
            id: format!("{}-{number}", self.row.head.id),
            goal: self.row.head.id.clone(),
            kind: kind_of(&job, row.is_some_and(|row| row.spec.is_verifier())),
            subtask: row.map(|row| row.spec.key.clone()),
            attempt: row
                .map_or(1, |row| row.state.attempts + u32::from(job.is_subtask_work() && !row.progress.counted)),
            status: TaskStatus::Queued,
            waiting_for: None,
            role: demand.agent.is_some().then(|| self.role_for(&job, at).to_owned()),
            route: None,
            daemon: None,
            fence: 0,
            usage: Usage::default(),
            input: None,
            commit: None,
            result: None,
            error: None,
            timed_out: false,
            checks: Vec::new(),
            created_at: self.now,
            started_at: None,
            finished_at: None,
        };
        self.tasks.put(TaskRow { task, demand, job, lease });
        number
    }

    /// The position of the subtask that a task is about.
    pub(crate) fn subtask_of(&self, row: &TaskRow) -> Option<usize> {
        self.graph.position(row.task.subtask.as_deref()?)
    }

    pub(crate) fn claim(&mut self, id: &str, daemon: String, route: Option<Route>) -> Result<(), Refusal> {
        let row = self.tasks.find(id).filter(|row| row.task.status == TaskStatus::Queued);
        let (Some(row), Some(number)) = (row, number_of(id)) else {
            return Err(Refusal::Conflict(format!("task {id} is not queued")));
        };
        if self.status() == GoalStatus::Paused {
            return Err(Refusal::Conflict("the goal is paused".into()));
        }
        if row.demand.agent.is_some() != route.is_some() {
            return Err(Refusal::Invalid(format!("task {id} takes a route if, and only if, it calls a model")));
        }
        let (now, role, attempt) = (self.now, row.task.role.clone(), row.task.attempt);
        if let Some(at) = self.subtask_of(row).filter(|_| row.job.is_subtask_work()) {
            let is_author = matches!(row.job, Job::Work | Job::Entrant(_));
            let subtask = self.edit(at);
            subtask.progress.counted = true;
            let state = &mut subtask.state;
            state.attempts = attempt;
            state.task = Some(id.to_owned());
            state.started_at.get_or_insert(now);
            if let Some(route) = route.as_ref().filter(|_| is_author) {
                (state.role, state.runtime, state.model) = (role, Some(route.runtime.clone()), route.model.clone());
            }
            self.set_status(at, SubtaskStatus::Running);
        }
        let counts = &mut self.row.counts;
        counts.agent_tasks += u32::from(route.is_some());
        // Taken from the clock, so that a database restored from a backup does not repeat a number.
        counts.fence = now.max(counts.fence + 1);
        let fence = counts.fence;
        self.tasks.edit(number, |row| {
            let task = &mut row.task;
            (task.status, task.waiting_for, task.started_at) = (TaskStatus::Running, None, Some(now));
            (task.daemon, task.route, task.fence) = (Some(daemon), route, fence);
        });
        Ok(())
    }

    pub(crate) fn note_wait(&mut self, id: &str, reason: String) -> bool {
        let is_news =
            |row: &TaskRow| row.task.status == TaskStatus::Queued && row.task.waiting_for.as_ref() != Some(&reason);
        let Some(number) = self.tasks.find(id).filter(|row| is_news(row)).and(number_of(id)) else { return false };
        self.set_waiting(number, TaskStatus::Queued, Some(reason), None);
        true
    }

    /// Keeps a task from admission until `wake_at` or, with none, until it is released.
    pub(crate) fn hold_task(&mut self, number: u32, reason: String, wake_at: Option<Millis>) {
        self.set_waiting(number, TaskStatus::Held, Some(reason), wake_at);
    }

    pub(crate) fn release_task(&mut self, number: u32) {
        if self.tasks.get(number).is_some_and(|row| row.task.status == TaskStatus::Held) {
            self.set_waiting(number, TaskStatus::Queued, None, None);
        }
    }

    fn set_waiting(&mut self, number: u32, status: TaskStatus, reason: Option<String>, wake_at: Option<Millis>) {
        self.tasks.edit(number, |row| {
            (row.task.status, row.task.waiting_for, row.lease.wake_at) = (status, reason, wake_at);
        });
        let row = self.tasks.get(number).filter(|row| row.job.is_subtask_work());
        if let Some(at) = row.and_then(|row| self.subtask_of(row)) {
            self.mirror_tasks(at);
        }
    }

    /// Gives a subtask the status that its tasks have.
    pub(crate) fn mirror_tasks(&mut self, at: usize) {
        let numbers = self.tasks.of_subtask(&self.subtasks[at].spec.key);
        let tasks: Vec<_> = numbers.iter().filter_map(|number| self.tasks.get(*number)).map(|row| &row.task).collect();
        let reason = tasks.iter().find_map(|task| task.waiting_for.clone());
        let status = match reason {
            _ if tasks.iter().any(|task| task.status.is_leased()) => SubtaskStatus::Running,
            Some(_) => SubtaskStatus::Waiting,
            None => SubtaskStatus::Ready,
        };
        self.set_status(at, status);
        self.edit(at).state.waiting_for = reason;
    }

    /// Gives up a task's result. One that is leased keeps its slot until its daemon has stopped it.
    pub(crate) fn abandon(&mut self, number: u32) {
        let now = self.now;
        self.tasks.edit(number, |row| {
            row.lease.abandoned = true;
            row.task.waiting_for = None;
            if row.task.status.is_leased() {
                row.task.status = TaskStatus::Stopping;
            } else {
                (row.task.status, row.task.finished_at) = (TaskStatus::Cancelled, Some(now));
            }
        });
    }

    pub(crate) fn tick(&mut self) -> bool {
        let due = self.tasks.timers.range(..=(self.now, u32::MAX));
        let due: Vec<_> = due.map(|timer| timer.1).collect();
        for &number in &due {
            self.release_task(number);
        }
        self.pass_deadlines() || !due.is_empty()
    }
}

fn kind_of(job: &Job, is_verifier: bool) -> TaskKind {
    match job {
        Job::Work if is_verifier => TaskKind::Verify,
        Job::Work | Job::Entrant(_) => TaskKind::Execute,
        Job::JudgeEntrant(_) => TaskKind::Verify,
        Job::Pick => TaskKind::Pick,
        Job::Chat => TaskKind::Chat,
        Job::Plan { .. } => TaskKind::Plan,
        Job::Baseline => TaskKind::Baseline,
        Job::Resolve { .. } => TaskKind::Conflict,
        Job::Decide => TaskKind::Decision,
        Job::Deliver => TaskKind::Deliver,
        Job::Summary => TaskKind::Summary,
        Job::Accept(_) => TaskKind::Accept,
        Job::Persist { .. } => TaskKind::Persist,
        Job::PullRequest { .. } => TaskKind::PullRequest,
        Job::Push => TaskKind::Push,
    }
}
