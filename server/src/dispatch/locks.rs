//! What a turn may change while other servers take theirs.
//!
//! A turn locks what it is about to change, and then reads what others have committed. It skips whatever is locked
//! already and comes back to it, so no server waits for another. With SQLite there is no other, and all is held.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use muster_engine::admission::Reach;

use super::State;
use crate::error::Result;
use crate::store::locks;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Lock {
    /// It also brings the goal into memory, if it exists.
    Goal(String),
    Daemon(String),
    /// Claims on files, and the day's budget.
    Limits,
    /// Projects, notices, tokens, and the names of new goals.
    Records,
}

/// The locks that this turn has tried for, and whether it got each.
#[derive(Default)]
pub(super) struct Locks {
    is_alone: bool,
    goals: HashMap<String, bool>,
    daemons: HashMap<String, bool>,
    limits: Option<bool>,
    records: Option<bool>,
    /// Since when every turn has had to skip something.
    skipping_since: Option<Instant>,
}

impl Locks {
    pub fn new(is_alone: bool) -> Self {
        Self { is_alone, ..Self::default() }
    }

    pub fn holds(&self, lock: &Lock) -> bool {
        self.tried(lock) == Some(true)
    }

    pub fn holds_goal(&self, goal: &str) -> bool {
        self.goal(goal) == Some(true)
    }

    pub fn holds_daemon(&self, daemon: &str) -> bool {
        self.is_alone || self.daemons.get(daemon) == Some(&true)
    }

    /// Nobody else can know of a goal that this turn creates.
    pub fn add_new_goal(&mut self, goal: &str) {
        self.goals.insert(goal.into(), true);
    }

    fn tried(&self, lock: &Lock) -> Option<bool> {
        match lock {
            _ if self.is_alone => Some(true),
            Lock::Goal(id) => self.goal(id),
            Lock::Daemon(id) => self.daemons.get(id).copied(),
            Lock::Limits => self.limits,
            Lock::Records => self.records,
        }
    }

    /// Forgets the turn's locks. If it skipped any, or `has_more` to do, says how soon to try again: a holder that
    /// commits wakes the others, but one that rolls back or dies does not.
    pub fn end_turn(&mut self, has_more: bool) -> Option<Duration> {
        let rows = self.goals.values().chain(self.daemons.values());
        let skipped = has_more || rows.chain(&self.limits).chain(&self.records).any(|held| !held);
        let skipping_since = skipped.then(|| self.skipping_since.unwrap_or_else(Instant::now));
        *self = Self { skipping_since, ..Self::new(self.is_alone) };
        skipping_since.map(|since| (since.elapsed() / 16).min(Duration::from_millis(250)))
    }
}

impl Reach for Locks {
    fn goal(&self, id: &str) -> Option<bool> {
        if self.is_alone { Some(true) } else { self.goals.get(id).copied() }
    }

    fn limits(&self) -> Option<bool> {
        self.tried(&Lock::Limits)
    }
}

impl State {
    /// Tries for each lock that this turn has not tried yet, and then catches up. False if there was none.
    pub(super) async fn acquire(&mut self, wanted: impl IntoIterator<Item = &Lock>) -> Result<bool> {
        let wanted: HashSet<_> = wanted.into_iter().filter(|lock| self.locks.tried(lock).is_none()).collect();
        if wanted.is_empty() {
            return Ok(false);
        }
        let had_limits = self.locks.holds(&Lock::Limits);
        self.conn.begin().await?;
        let (mut goals, mut daemons) = (vec![], vec![]);
        for lock in &wanted {
            match lock {
                Lock::Goal(id) => goals.push(id.as_str()),
                Lock::Daemon(id) => daemons.push(id.as_str()),
                Lock::Limits => self.locks.limits = Some(locks::named(&mut self.conn, "limits").await?),
                Lock::Records => self.locks.records = Some(locks::named(&mut self.conn, "records").await?),
            }
        }
        for (table, ids, tried) in
            [("goal_run", goals, &mut self.locks.goals), ("daemon", daemons, &mut self.locks.daemons)]
        {
            let skipped = locks::rows(&mut self.conn, table, &ids).await?;
            tried.extend(ids.into_iter().map(|id| (id.to_owned(), true)));
            tried.extend(skipped.into_iter().map(|id| (id, false)));
        }
        self.catch_up(!had_limits).await.map(|()| true)
    }
}
