//! The server's end of a daemon's connection, whether that is a WebSocket or a pair of channels.

mod calls;
pub mod recorder;
pub mod requests;
mod session;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use muster_protocol::link::{Response, ToDaemon};
use tokio::sync::{Semaphore, mpsc};
use tokio_util::sync::CancellationToken;

use crate::dispatch::Lock;

pub use calls::Calls;
pub use session::{serve_channels, serve_socket};

/// One connection of one daemon.
pub struct Link {
    pub daemon: String,
    /// Cancel it to end the connection. The daemon then connects again and repeats what was not acknowledged.
    pub closed: CancellationToken,
    outgoing: mpsc::UnboundedSender<ToDaemon>,
    /// A permit for each chunk of a blob that may wait in `outgoing`.
    window: Arc<Semaphore>,
    heard: AtomicBool,
    calls: Calls<Result<Response, String>>,
    /// The tasks known to be this daemon's, each with the number of its `Output` messages that are not stored yet.
    tasks: Mutex<HashMap<String, usize>>,
}

impl Link {
    /// What a change to this daemon needs.
    fn locks(&self) -> Vec<Lock> {
        vec![Lock::Daemon(self.daemon.clone())]
    }

    /// Sends nothing once the link is closed: an acknowledgement must not overtake a failure.
    pub fn send(&self, message: ToDaemon) {
        if self.closed.is_cancelled() {
            return;
        }
        match &message {
            ToDaemon::Assign(assignment) => drop(self.tasks().insert(assignment.task.clone(), 0)),
            ToDaemon::Reported { task } => drop(self.tasks().remove(task)),
            _ => {}
        }
        self.outgoing.send(message).ok();
    }

    /// Whether the daemon has said anything since the last call.
    pub fn was_heard(&self) -> bool {
        self.heard.swap(false, Ordering::Relaxed)
    }

    fn tasks(&self) -> MutexGuard<'_, HashMap<String, usize>> {
        self.tasks.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A connected daemon, and how to reach it.
#[derive(Clone)]
pub struct Contact {
    pub daemon: String,
    pub address: Address,
}

#[derive(Clone)]
pub enum Address {
    Here(Arc<Link>),
    /// Through the server with this id.
    Elsewhere(String),
}
