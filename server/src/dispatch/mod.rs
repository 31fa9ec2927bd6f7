//! A server's one writer of goals.
//!
//! The dispatcher keeps the active goals in memory and works in *turns*: it takes every command that is waiting,
//! applies them, fills the free slots, and commits all of it at once. Only then does it answer, send and publish. If
//! the commit fails it forgets everything and reads the store again, so memory is never ahead of what was promised.

mod catch_up;
mod fleet;
mod goals;
mod leases;
mod locks;
mod placing;
mod state;

use std::collections::VecDeque;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use muster_protocol::{Report, goal_of};
use tokio::sync::{mpsc, oneshot};
use tokio::time::MissedTickBehavior;
use tokio_util::sync::CancellationToken;

pub use fleet::BEATS_PER_LEASE;
pub use goals::Creation;
pub use locks::Lock;
pub use state::State;

use crate::app::App;
use crate::error::{Error, Result};
use crate::link::Link;
use crate::values::now;

/// Bounds how long the first command of a turn waits for the last.
const COMMANDS_PER_TURN: usize = 256;

type Change = Box<dyn FnOnce(&mut State) + Send>;
type Look = Box<dyn FnOnce(&State) + Send>;

pub enum Command {
    /// Runs in the first turn that holds all of `locks`.
    Change {
        locks: Vec<Lock>,
        change: Change,
    },
    Create(Box<Creation>, oneshot::Sender<Result<String>>),
    Beat,
    /// Runs after the commit, so it sees only what is durable.
    Look(Look),
}

/// The way to reach the dispatcher.
pub struct Dispatcher {
    commands: mpsc::UnboundedSender<Command>,
    health: Mutex<Health>,
}

#[derive(Default)]
struct Health {
    failure: Option<Error>,
    complained_at: Option<Instant>,
    /// The parent of every open link's token.
    links: CancellationToken,
}

impl Dispatcher {
    pub fn new() -> (Self, mpsc::UnboundedReceiver<Command>) {
        let (commands, receiver) = mpsc::unbounded_channel();
        (Self { commands, health: Mutex::default() }, receiver)
    }

    /// Makes a change with no answer. If it cannot be stored, every link closes, and daemons say it again.
    pub fn post(&self, locks: Vec<Lock>, change: impl FnOnce(&mut State) + Send + 'static) {
        self.commands.send(Command::Change { locks, change: Box::new(change) }).ok();
    }

    /// Takes in a task's report, and acknowledges it once that is durable.
    pub fn report(&self, link: Arc<Link>, report: Box<Report>) {
        let daemon = leases::usage_limit(&report).map(|_| Lock::Daemon(link.daemon.clone()));
        let locks = [Lock::Goal(goal_of(&report.task).into())].into_iter().chain(daemon).collect();
        self.post(locks, |state| state.report(link, report));
    }

    /// Makes a change, and returns once it is durable.
    pub async fn change<T: Send + 'static>(
        &self,
        locks: Vec<Lock>,
        change: impl FnOnce(&mut State) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (sender, receiver) = oneshot::channel();
        let change = Box::new(move |state: &mut State| {
            let result = change(state);
            state.answer(sender, result);
        });
        self.ask(Command::Change { locks, change }, receiver).await?
    }

    /// Returns the goal's id.
    pub async fn create(&self, creation: Creation) -> Result<String> {
        let (sender, receiver) = oneshot::channel();
        self.ask(Command::Create(Box::new(creation), sender), receiver).await?
    }

    pub async fn look<T: Send + 'static>(&self, look: impl FnOnce(&State) -> T + Send + 'static) -> Result<T> {
        let (sender, receiver) = oneshot::channel();
        self.ask(Command::Look(Box::new(move |state| drop(sender.send(look(state))))), receiver).await
    }

    async fn ask<T>(&self, command: Command, answer: oneshot::Receiver<T>) -> Result<T> {
        self.commands.send(command).map_err(|_| Error::stopping())?;
        answer.await.map_err(|_| self.health().failure.clone().unwrap_or_else(Error::stopping))
    }

    /// A token for a new link, cancelled when the dispatcher forgets its daemons.
    pub fn link_token(&self) -> CancellationToken {
        self.health().links.child_token()
    }

    /// Logs why changes cannot be stored, once a minute however often daemons try again.
    pub fn complain(&self, error: &Error) {
        let mut health = self.health();
        if health.complained_at.is_none_or(|at| at.elapsed() > Duration::from_secs(60)) {
            health.complained_at = Some(Instant::now());
            tracing::error!("{error}");
        }
    }

    fn fail(&self, error: Error) {
        self.complain(&error);
        let mut health = self.health();
        health.failure = Some(error);
        std::mem::take(&mut health.links).cancel();
    }

    fn health(&self) -> MutexGuard<'_, Health> {
        self.health.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Takes turns until the server closes.
pub async fn run(app: Arc<App>, mut commands: mpsc::UnboundedReceiver<Command>, first: State) {
    let mut state = Some(first);
    let mut queue = VecDeque::new();
    // A gap of any length, such as a laptop's sleep, counts as one beat.
    let mut beats = tokio::time::interval_at(app.started_at + app.beat(), app.beat());
    beats.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let turn = async {
            let state = match &mut state {
                Some(state) => state,
                lost => lost.insert(State::load(app.clone()).await?),
            };
            state.take_turn(&mut queue).await
        };
        let bug = |_| Err(Error::Internal("the server met a bug, and changed nothing; its log has the details".into()));
        if let Err(error) = AssertUnwindSafe(turn).catch_unwind().await.unwrap_or_else(bug) {
            app.metrics.failed_turns.inc();
            app.dispatcher.fail(error);
            state = None;
            queue.clear();
        }
        let wake_at = state.as_ref().and_then(State::wake_at);
        let timer = async {
            match wake_at {
                Some(at) => tokio::time::sleep(Duration::from_millis((at - now()).max(1).unsigned_abs())).await,
                None => std::future::pending().await,
            }
        };
        let mut arrived = Vec::new();
        tokio::select! {
            biased;
            () = app.closing.cancelled() => return,
            _ = beats.tick() => arrived.push(Command::Beat),
            _ = commands.recv_many(&mut arrived, COMMANDS_PER_TURN) => {}
            () = std::future::ready(()), if !queue.is_empty() => {}
            () = timer => {}
        }
        queue.extend(arrived);
    }
}
