//! What every part of a running server shares.

use std::sync::Arc;
use std::time::Duration;

use muster_host::home::Home;
use muster_protocol::MachineConfig;
use tokio::sync::{broadcast, mpsc};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::dispatch::Dispatcher;
use crate::error::Result;
use crate::link::{Calls, recorder};
use crate::metrics::Metrics;
use crate::notify::Notifiers;
use crate::signals::{self, Signals};
use crate::store::access::{self, Caller};
use crate::store::events::Frame;
use crate::store::{Conn, Store};

pub struct App {
    pub home: Home,
    pub config: MachineConfig,
    /// Tells this server from others on the same database, and survives a restart.
    pub id: String,
    pub url: String,
    /// Whoever has the token in `server.json`.
    pub owner: Caller,
    pub store: Store,
    pub dispatcher: Dispatcher,
    pub recorder: mpsc::Sender<recorder::Item>,
    /// The events of each commit. An empty list means that there may be more in the store.
    pub events: broadcast::Sender<Arc<[Frame]>>,
    pub signals: Signals,
    pub notifiers: Notifiers,
    pub metrics: Metrics,
    /// Requests that were passed to another server.
    pub mail: Calls<Result<muster_protocol::link::Response>>,
    /// A daemon in this process is about to connect.
    pub with_daemon: bool,
    pub started_at: Instant,
    /// A client has asked the server to stop.
    pub stop_asked: CancellationToken,
    pub closing: CancellationToken,
}

impl App {
    pub async fn conn(&self) -> Result<Conn> {
        self.store.control.conn().await
    }

    pub fn is_shared(&self) -> bool {
        self.store.control.is_shared()
    }

    /// How often a daemon must be heard. A lease lasts [`crate::dispatch::BEATS_PER_LEASE`] of these.
    pub fn beat(&self) -> Duration {
        let lease = self.config.lease.map_or(Duration::from_secs(60), |lease| lease.0);
        (lease / crate::dispatch::BEATS_PER_LEASE).max(Duration::from_millis(25))
    }

    /// Ends when a caller's open socket must close: the server is stopping, or the token has been revoked.
    pub async fn dismissed(&self, caller: &Caller) {
        let revoked = async {
            let mut tokens = self.signals.subscribe(signals::TOKENS);
            loop {
                let found = async { access::caller(&mut self.conn().await?, &caller.token_hash).await };
                if *caller != self.owner && found.await == Ok(None) {
                    return;
                }
                tokens.raised().await;
            }
        };
        self.closing.run_until_cancelled(revoked).await;
    }
}
