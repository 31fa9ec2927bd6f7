//! What the dispatcher holds, and one turn from its first command to its last effect.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use muster_engine::admission::Admission;
use muster_protocol::link::ToDaemon;
use muster_protocol::{EventBody, Millis};
use tokio::sync::oneshot;

use super::Command;
use super::fleet::Peer;
use super::goals::Active;
use crate::app::App;
use crate::error::{Error, Result};
use crate::link::Link;
use crate::notify::Notification;
use crate::store::events::{self, Frame, Head};
use crate::store::sql::Sql;
use crate::store::{Batch, Conn, daemons};
use crate::values::now;
use crate::{cluster, signals};

/// How often the free space is looked at while there is work.
const DISK_CHECK_MS: Millis = 1000;

pub struct State {
    pub(super) app: Arc<App>,
    pub(super) conn: Conn,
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
    pub batch: Batch,
    pub events: Vec<(Option<String>, EventBody)>,
    changed: BTreeSet<&'static str>,
    /// The rest waits for the commit.
    pub sends: Vec<(Arc<Link>, ToDaemon)>,
    pub signals: Vec<String>,
    answers: Vec<Box<dyn FnOnce() + Send>>,
}

impl State {
    pub async fn load(app: Arc<App>) -> Result<Self> {
        let mut state = Self {
            conn: app.store.control.first_conn().await?,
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

    pub(super) fn wake_at(&self) -> Option<Millis> {
        let timer = self.timers.first().map(|(at, _)| *at);
        let disk = self.disk_is_low.then_some(self.disk_checked_at + DISK_CHECK_MS);
        [timer, disk, self.admission.wake_at(self.now)].into_iter().flatten().min()
    }

    /// Commands that it leaves in `queue` are for the next turn.
    pub(super) async fn take_turn(&mut self, queue: &mut VecDeque<Command>) -> Result<()> {
        let started = Instant::now();
        if self.app.is_shared() {
            self.catch_up().await?;
        }
        self.now = now();
        let mut looks = vec![];
        while let Some(command) = queue.pop_front() {
            match command {
                Command::Change { goals, change } => {
                    for goal in &goals {
                        self.activate(goal).await?;
                    }
                    change(self);
                }
                // The next one must find this one's slug and key in the store.
                Command::Create(creation, answer) => {
                    let result = self.create(*creation).await?;
                    self.answer(answer, result);
                    break;
                }
                Command::Look(look) => looks.push(look),
            }
        }
        self.fire_timers();
        self.check_disk();
        self.place();

        let frames = self.commit(started).await?;
        let turn = std::mem::take(&mut self.turn);
        turn.sends.into_iter().for_each(|(link, message)| link.send(message));
        turn.answers.into_iter().for_each(|answer| answer());
        turn.signals.iter().for_each(|key| self.app.signals.raise(key));
        self.publish(frames);
        looks.into_iter().for_each(|look| look(self));
        turn.goals.iter().for_each(|goal| self.evict_if_idle(goal));
        Ok(())
    }

    async fn commit(&mut self, started: Instant) -> Result<Vec<Frame>> {
        let revision = self.head.revision + 1;
        self.write_goals(revision);
        let turn = &mut self.turn;
        daemons::write(&mut turn.batch, revision, turn.daemons.iter().filter_map(|id| Some(&self.peers.get(id)?.row)));
        turn.events.extend(turn.changed.iter().map(|name| (None, EventBody::Changed { resource: (*name).into() })));
        if turn.batch.is_empty() && turn.events.is_empty() {
            return self.conn.end().await.map(|()| vec![]);
        }
        let numbered = (self.head.seq + 1..).zip(turn.events.drain(..));
        let frames: Vec<_> = numbered.map(|(seq, (goal, body))| Frame::new(seq, goal, self.now, body)).collect();
        let head = events::advance(&mut turn.batch, self.head, &frames);
        if self.app.is_shared() {
            turn.batch.push(cluster::committed(&self.app));
        }
        self.conn.commit(std::mem::take(&mut turn.batch)).await?;
        self.head = head;
        self.app.metrics.turn_seconds.observe(started.elapsed().as_secs_f64());
        Ok(frames)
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
