//! The goals in memory: inputs go in, and changed rows come out.

use std::collections::HashSet;

use muster_engine::admission::GoalFacts;
use muster_engine::{Frozen, Input, Run, TaskRow};
use muster_protocol::api::NewGoal;
use muster_protocol::link::ToDaemon;
use muster_protocol::{Action, Answer, GoalStatus, Millis, TaskStatus, goal_of};

use super::{Lock, State};
use crate::error::{Error, Result};
use crate::metrics;
use crate::notify::Notification;
use crate::store::goals::{self, Listed, News, RequestKey, Rows};
use crate::store::{claims, stats};

/// A search looks at this much of a goal's text.
const SEARCHED_CHARS: usize = 2000;

pub(super) struct Active {
    pub run: Run,
    /// The revision that last changed it.
    pub version: i64,
    /// As stored; none before the first write.
    listed: Option<Listed>,
    open_tasks: HashSet<String>,
    /// Its entry among the timers.
    wake_at: Option<Millis>,
}

impl Active {
    fn is_idle(&self) -> bool {
        self.open_tasks.is_empty() && self.wake_at.is_none()
    }
}

pub struct Creation {
    pub frozen: Frozen,
    pub request: NewGoal,
    pub key: Option<RequestKey>,
    pub by: String,
}

impl State {
    /// A goal, if it is in memory.
    pub fn run(&self, goal: &str) -> Option<&Run> {
        self.goals.get(goal).map(|active| &active.run)
    }

    pub fn active_goals(&self) -> usize {
        self.goals.len()
    }

    pub fn apply(&mut self, goal: &str, input: Input) -> Result<()> {
        assert!(self.locks.holds_goal(goal), "goal {goal} was changed without its lock");
        let active = self.goals.get_mut(goal).ok_or_else(|| goals::unknown(goal))?;
        let applied = active.run.apply(input, self.now);
        let tasks = active.run.fresh_tasks();
        let ended = tasks.iter().map(|row| &row.task).filter(|task| task.route.is_some() && !task.status.is_open());
        self.turn.ended_agents.extend(ended.cloned());
        self.absorb(goal, &tasks);
        Ok(applied?)
    }

    /// Applies every answer or none.
    pub fn answer_all(&mut self, by: &str, answers: Vec<Answer>) -> Result<()> {
        let mut copies = std::collections::BTreeMap::new();
        for answer in answers {
            let goal = goal_of(&answer.need).to_owned();
            let unknown = || Error::NotFound(format!("there is no need `{}`; `muster inbox` lists them", answer.need));
            let run = self.run(&goal).ok_or_else(unknown)?;
            let copy = copies.entry(goal).or_insert_with(|| run.clone());
            copy.apply(Input::Act { by: by.into(), action: Action::Answer(answer) }, self.now)?;
        }
        for (goal, mut run) in copies {
            let tasks = run.fresh_tasks();
            self.goals.entry(goal.clone()).and_modify(|active| active.run = run);
            self.absorb(&goal, &tasks);
        }
        Ok(())
    }

    /// The outer error is the store's, and the inner one a refusal.
    pub(super) async fn create(&mut self, creation: Creation) -> Result<Result<String>> {
        let Creation { frozen, request, key, by } = creation;
        if let Some(key) = &key
            && let Some(earlier) = goals::created_by(&mut self.conn, key).await?
        {
            return Ok(key.same_request(earlier));
        }
        let id = frozen.context.goal.clone();
        let slug = goals::free_slug(&mut self.conn, &frozen.context.repo, &muster_engine::slug(&request)).await?;
        let text = request.goal.iter().chain(request.plan.iter().flat_map(|plan| &plan.goal));
        let text: String = text.flat_map(|text| text.chars().chain([' '])).take(SEARCHED_CHARS).collect();
        let words = format!("{id} {slug} {text}");
        let mut run = match Run::create(frozen, request, slug, by, self.now) {
            Ok(run) => run,
            Err(refusal) => return Ok(Err(refusal.into())),
        };
        goals::freeze(&mut self.turn.batch, run.frozen(), &words, key.as_ref());
        let tasks = run.fresh_tasks();
        self.locks.add_new_goal(&id);
        self.goals
            .insert(id.clone(), Active { run, version: 0, listed: None, open_tasks: HashSet::new(), wake_at: None });
        self.absorb(&id, &tasks);
        Ok(Ok(id))
    }

    /// Brings a goal into memory, if it exists.
    pub(super) async fn activate(&mut self, goal: &str) -> Result<()> {
        if self.goals.contains_key(goal) {
            return Ok(());
        }
        let Some((stored, version)) = goals::load(self.reader(), goal).await? else { return Ok(()) };
        let tasks = stored.tasks.clone();
        let listed = Some(Listed::of(&stored.run, !tasks.is_empty() || stored.run.wake_at.is_some()));
        let active = Active { run: Run::load(stored), version, listed, open_tasks: HashSet::new(), wake_at: None };
        self.goals.insert(goal.into(), active);
        self.absorb(goal, &tasks);
        self.doubt(tasks.into_iter().map(|row| row.task.id));
        Ok(())
    }

    /// Brings goals up to these versions, which other servers may have written.
    pub(super) async fn refresh(&mut self, versions: Vec<(String, i64)>) -> Result<()> {
        let behind = versions.iter().filter_map(|(goal, version)| {
            Some((goal.as_str(), self.goals.get(goal).filter(|active| active.version != *version)?.version))
        });
        let behind: Vec<_> = behind.collect();
        let mut all = goals::news(self.reader(), &behind).await?;
        for (goal, version) in versions {
            let Some(active) = self.goals.get_mut(&goal) else {
                // Someone may be waiting on one of its tasks that has ended.
                self.app.signals.raise_within(&goal);
                self.activate(&goal).await?;
                continue;
            };
            let Some(News { run, subtasks, tasks, needs }) = all.remove(&goal) else { continue };
            active.version = version;
            active.run.refresh(run, subtasks, tasks.clone(), needs);
            self.absorb(&goal, &tasks);
            self.doubt(tasks.into_iter().map(|row| row.task.id));
            if let Some(active) = self.goals.get_mut(&goal) {
                active.listed = Some(Listed::of(active.run.row(), !active.is_idle()));
            }
            self.turn.signals.push(goal);
        }
        Ok(())
    }

    pub(super) fn evict_if_idle(&mut self, goal: &str) {
        if self.goals.get(goal).is_some_and(Active::is_idle) {
            self.goals.remove(goal);
            self.admission.remove_goal(goal);
        }
    }

    /// Brings admission, the timers and the daemons into line with a goal whose `tasks` have changed.
    fn absorb(&mut self, goal: &str, tasks: &[TaskRow]) {
        let Some(active) = self.goals.get_mut(goal) else { return };
        let (row, frozen) = (active.run.row(), active.run.frozen());
        self.turn.goals.insert(goal.into());
        self.admission.set_goal(GoalFacts {
            id: goal,
            project: &frozen.context.project,
            origin: &frozen.daemon,
            paused: row.head.status == GoalStatus::Paused,
            day_budget_waived_until: row.day_budget_waived_until,
        });
        if active.wake_at != row.wake_at {
            if let Some(at) = std::mem::replace(&mut active.wake_at, row.wake_at) {
                self.timers.remove(&(at, goal.into()));
            }
            self.timers.extend(row.wake_at.map(|at| (at, goal.into())));
        }
        for TaskRow { task, demand, .. } in tasks {
            self.admission.set_task(task, demand);
            if task.status.is_open() {
                active.open_tasks.insert(task.id.clone());
            } else {
                active.open_tasks.remove(&task.id);
                self.turn.signals.push(task.id.clone());
            }
            let Some(peer) = task.daemon.as_ref().and_then(|id| self.peers.get_mut(id)) else { continue };
            // Another server may have ended a lease just as its daemon came back here.
            let is_taken_away = !task.status.is_leased() && peer.tasks.remove(&task.id);
            if let Some(link) = peer.link.clone().filter(|_| is_taken_away || task.status == TaskStatus::Stopping) {
                self.turn.sends.push((link, ToDaemon::Stop { task: task.id.clone() }));
            }
        }
    }

    /// For an input that nobody waits on.
    pub(super) fn apply_or_log(&mut self, goal: &str, input: Input) {
        self.apply(goal, input).unwrap_or_else(|error| tracing::debug!(goal, "an input was refused: {error}"));
    }

    pub(super) async fn fire_timers(&mut self) -> Result<()> {
        let wanted: Vec<_> = self.due().into_iter().map(Lock::Goal).collect();
        // Another server may have fired some of them first.
        self.acquire(&wanted).await?;
        for goal in self.due() {
            if self.locks.holds_goal(&goal) {
                self.apply_or_log(&goal, Input::Tick);
            }
        }
        Ok(())
    }

    fn due(&self) -> Vec<String> {
        self.timers.iter().take_while(|(at, _)| *at <= self.now).map(|(_, goal)| goal.clone()).collect()
    }

    /// Adds what the touched goals have changed to this turn's transaction, and returns those that have.
    pub(super) fn write_goals(&mut self, revision: i64) -> Vec<String> {
        let mut written = vec![];
        let mut rows = Rows::default();
        let (mut notifications, mut claims_changed) = (vec![], false);
        for goal in &self.turn.goals {
            let Some(active) = self.goals.get_mut(goal) else { continue };
            let Some(changes) = active.run.take_changes() else { continue };
            let (head, listed) = (&changes.run.head, Listed::of(&changes.run, !active.is_idle()));
            let before = active.listed.replace(listed);
            rows.add(&changes, revision, self.head.revision + 1, listed, before);
            written.push(goal.clone());
            for row in &changes.tasks {
                if !row.task.status.is_open() {
                    metrics::count(&self.app.metrics.ended_tasks, row.task.status.as_str());
                }
                let claim = claims::of_task(active.run.frozen(), row);
                claims_changed |= claim.is_some();
                claim.into_iter().chain(stats::tally(&row.task)).for_each(|statement| self.turn.batch.push(statement));
            }
            for (task, passed) in &changes.first_verdicts {
                self.turn.batch.push(stats::first_verdict(task, *passed));
            }
            notifications.extend(changes.needs.iter().filter_map(|need| Notification::of_need(head, need)));
            if before.is_none_or(|before| before.status != head.status) {
                notifications.extend(Notification::of_end(head));
            }
            if head.stalled || head.status.is_finished() {
                self.turn.signals.push(goal.clone());
            }
            self.turn.events.extend(changes.events.into_iter().map(|body| (Some(goal.clone()), body)));
        }
        rows.write(&mut self.turn.batch);
        notifications.iter().for_each(|notification| self.notify(notification));
        if claims_changed {
            self.changed("claims");
        }
        written
    }
}
