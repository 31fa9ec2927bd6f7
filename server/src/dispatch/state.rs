//! What the dispatcher holds, and one turn from its first command to its last effect.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use muster_engine::admission::Admission;
use muster_protocol::link::ToDaemon;
use muster_protocol::{EventBody, Millis, Task};
use tokio::sync::oneshot;

use super::fleet::Peer;
use super::goals::Active;
use super::locks::Locks;
use super::{Command, Lock, Look};
use crate::app::App;
use crate::error::{Error, Result};
use crate::link::Link;
use crate::notify::Notification;
use crate::store::events::{self, Draft, Frame, Head};
use crate::store::sql::Sql;
use crate::store::{Batch, Conn, daemons};
use crate::values::now;
use crate::{cluster, signals};

/// How often the free space is looked at while there is work.
const DISK_CHECK_MS: Millis = 1000;

pub struct State {
    pub(super) app: Arc<App>,
    pub(super) conn: Conn,
    /// With other servers about, reads need snapshots of their own while `conn` holds locks.
    pub(super) reader: Option<Conn>,
    pub(super) locks: Locks,
    /// Commands that lacked a lock, oldest first.
    skipped: Vec<Command>,
    /// When to try again for what was locked.
    retry_at: Option<Millis>,
    /// Leases that their daemons may not hold.
    pub(super) doubted: BTreeSet<String>,
    /// Memory has everything up to here.
    pub(super) head: Head,
    pub(super) goals: HashMap<String, Active>,
    pub(super) timers: BTreeSet<(Millis, String)>,
    pub(super) peers: BTreeMap<String, Peer>,
    pub(super) turn: Turn,
    pub admission: Admission,
    /// The time of this turn.
    pub now: Millis,
    disk_checked_at: Millis,
    disk_is_low: bool,
}

/// What a turn has gathered so far.
#[derive(Default)]
pub(super) struct Turn {
    pub goals: BTreeSet<String>,
    pub daemons: BTreeSet<String>,
    /// What the store's total for the day still lacks.
    pub ended_agents: Vec<Task>,
    pub batch: Batch,
    pub events: Vec<(Option<String>, EventBody)>,
    changed: BTreeSet<&'static str>,
    /// For the next turn, which follows at once.
    later: Vec<Command>,
    /// The rest waits for the commit.
    pub sends: Vec<(Arc<Link>, ToDaemon)>,
    pub signals: Vec<String>,
    answers: Vec<Box<dyn FnOnce() + Send>>,
}

impl State {
    pub async fn load(app: Arc<App>) -> Result<Self> {
        let mut state = Self {
            conn: app.store.control.first_conn().await?,
            reader: if app.is_shared() { Some(app.conn().await?) } else { None },
            locks: Locks::new(!app.is_shared()),
            skipped: vec![],
            retry_at: None,
            doubted: BTreeSet::new(),
            head: Head::default(),
            goals: HashMap::new(),
            timers: BTreeSet::new(),
            peers: BTreeMap::new(),
            turn: Turn::default(),
            admission: Admission::new(app.config.routing.clone(), app.config.budget.day),
            now: now(),
            disk_checked_at: 0,
            disk_is_low: false,
            app,
        };
        state.read_all().await?;
        Ok(state)
    }

    /// The last event.
    pub fn seq(&self) -> i64 {
        self.head.seq
    }

    /// Why nothing starts, if that is so.
    pub fn halted(&self) -> Option<Error> {
        self.disk_is_low.then_some(Error::DiskFull)
    }

    /// Adds a statement to this turn's transaction.
    pub fn write(&mut self, statement: Sql) {
        self.turn.batch.push(statement);
    }

    /// Records what a person did outside any goal.
    pub fn record(&mut self, by: String, text: String) {
        self.turn.events.push((None, EventBody::Action { by, text }));
    }

    /// Tells clients to read a resource again.
    pub fn changed(&mut self, resource: &'static str) {
        self.turn.changed.insert(resource);
    }

    pub fn notify(&mut self, notification: &Notification) {
        for statement in self.app.notifiers.rows(notification) {
            self.turn.batch.push(statement);
            self.turn.signals.push(signals::NOTIFICATIONS.into());
        }
    }

    pub(super) fn answer<T: Send + 'static>(&mut self, to: oneshot::Sender<T>, value: T) {
        self.turn.answers.push(Box::new(move || drop(to.send(value))));
    }

    /// Makes a change now if this turn holds its lock, and otherwise in the first one that does.
    pub(super) fn once_held(&mut self, lock: Lock, change: impl FnOnce(&mut Self) + Send + 'static) {
        if self.locks.holds(&lock) {
            change(self);
        } else {
            self.turn.later.push(Command::Change { locks: vec![lock], change: Box::new(change) });
        }
    }

    pub(super) fn wake_at(&self) -> Option<Millis> {
        // A timer that is due and has not fired waits for a lock.
        let timer = self.timers.iter().map(|(at, _)| *at).find(|at| *at > self.now || self.retry_at.is_none());
        let disk = self.disk_is_low.then_some(self.disk_checked_at + DISK_CHECK_MS);
        [timer, disk, self.retry_at, self.admission.wake_at(self.now)].into_iter().flatten().min()
    }

    /// Commands that it leaves in `queue` are for the next turn.
    pub(super) async fn take_turn(&mut self, queue: &mut VecDeque<Command>) -> Result<()> {
        let started = Instant::now();
        self.skipped.drain(..).rev().for_each(|command| queue.push_front(command));
        let wanted: Vec<_> = queue.iter().filter(|_| self.app.is_shared()).flat_map(|it| self.locks_for(it)).collect();
        // Before locking too, so that little is left to read while others are kept out.
        self.catch_up(true).await?;
        self.acquire(&wanted).await?;
        self.now = now();
        let looks = self.obey(queue).await?;
        self.end_lost_leases().await?;
        self.fire_timers().await?;
        self.check_disk();
        self.place().await?;

        let committed = self.commit(started).await?;
        let turn = std::mem::take(&mut self.turn);
        let retry = self.locks.end_turn(!self.doubted.is_empty());
        self.retry_at = retry.map(|after| now() + after.as_millis() as Millis);
        turn.sends.into_iter().for_each(|(link, message)| link.send(message));
        turn.answers.into_iter().for_each(|answer| answer());
        turn.signals.iter().for_each(|key| self.app.signals.raise(key));
        queue.extend(turn.later);
        match committed {
            Some((head, frames)) if head.revision == self.head.revision + 1 => {
                self.head = head;
                self.publish(frames);
            }
            // Another server committed in between, and its events come first. Its notification brings the turn that
            // acts on the rest.
            Some(_) => self.catch_up(true).await?,
            None => {}
        }
        looks.into_iter().for_each(|look| look(self));
        turn.goals.iter().for_each(|goal| self.evict_if_idle(goal));
        Ok(())
    }

    fn locks_for(&self, command: &Command) -> Vec<Lock> {
        match command {
            Command::Change { locks, .. } => locks.clone(),
            Command::Create(..) => vec![Lock::Records],
            Command::Beat => self.locks_for_beat(),
            Command::Look(_) => vec![],
        }
    }

    /// Applies the commands whose locks this turn holds, and returns the looks.
    async fn obey(&mut self, queue: &mut VecDeque<Command>) -> Result<Vec<Look>> {
        let mut looks = vec![];
        while let Some(command) = queue.pop_front() {
            match command {
                Command::Change { locks, change } if locks.iter().all(|lock| self.locks.holds(lock)) => {
                    for lock in &locks {
                        if let Lock::Goal(goal) = lock {
                            self.activate(goal).await?;
                        }
                    }
                    change(self);
                }
                // The next one must find this one's slug and key in the store.
                Command::Create(creation, answer) if self.locks.holds(&Lock::Records) => {
                    let result = self.create(*creation).await?;
                    self.answer(answer, result);
                    break;
                }
                Command::Beat => self.beat(),
                Command::Look(look) => looks.push(look),
                locked_out => self.skipped.push(locked_out),
            }
        }
        Ok(looks)
    }

    /// The head that the turn moved the database to, and its events, if it changed anything.
    async fn commit(&mut self, started: Instant) -> Result<Option<(Head, Vec<Frame>)>> {
        let revision = if self.app.is_shared() { events::UNSEALED } else { self.head.revision + 1 };
        let written = self.write_goals(revision);
        let turn = &mut self.turn;
        daemons::write(&mut turn.batch, revision, turn.daemons.iter().filter_map(|id| Some(&self.peers.get(id)?.row)));
        turn.events.extend(turn.changed.iter().map(|name| (None, EventBody::Changed { resource: (*name).into() })));
        if turn.batch.is_empty() && turn.events.is_empty() {
            return self.conn.end().await.map(|()| None);
        }
        let drafts = turn.events.drain(..).map(|(goal, body)| Draft::new(goal, self.now, body)).collect();
        let mut batch = std::mem::take(&mut turn.batch);
        let (head, frames) = if self.app.is_shared() {
            batch.push(cluster::committed(&self.app));
            events::seal(&mut self.conn, batch, drafts).await?
        } else {
            events::advance(&mut self.conn, batch, self.head, drafts).await?
        };
        for goal in written {
            self.goals.entry(goal).and_modify(|active| active.version = head.revision);
        }
        self.app.metrics.turn_seconds.observe(started.elapsed().as_secs_f64());
        Ok(Some((head, frames)))
    }

    /// Passes on committed events, this server's or another's.
    pub(super) fn publish(&self, frames: Vec<Frame>) {
        for key in [signals::TOKENS, signals::DAEMONS] {
            let mut general = frames.iter().filter(|frame| frame.goal.is_none());
            if general.any(|frame| frame.json.contains(&format!(r#""resource":"{key}""#))) {
                self.app.signals.raise(key);
            }
        }
        if !frames.is_empty() {
            self.app.events.send(frames.into()).ok();
        }
    }

    /// Stops starting tasks while there is still room to record the end of those that run.
    fn check_disk(&mut self) {
        if self.app.is_shared() || (self.now - self.disk_checked_at).abs() < DISK_CHECK_MS {
            return;
        }
        self.disk_checked_at = self.now;
        let is_low = muster_host::disk::is_low(self.app.home.root());
        if is_low {
            self.app.dispatcher.complain(&Error::DiskFull);
        }
        self.disk_is_low = is_low;
        self.admission.halt(is_low.then(|| format!("free space on the disk of {}", self.app.home.root().display())));
    }
}
