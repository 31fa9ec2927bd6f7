//! The daemon's one connection to the server, made again whenever it is lost.

mod enrol;
mod remote;
mod wire;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use backon::{BackoffBuilder, ExponentialBuilder};
use muster_host::home::Home;
use muster_protocol::MAX_REQUEST_BYTES;
use muster_protocol::api::{Problem, ServerFile};
use muster_protocol::link::{Hello, PROTOCOL_VERSION, ToDaemon, ToServer};
use tokio::sync::mpsc;

use crate::worker::Worker;
pub(crate) use enrol::identity;
pub use enrol::{enrol, enrolment};
pub(crate) use remote::{Connection, Remote};
use wire::{Receiver, Refused, Sender, Unauthorized};

/// The least time for which the server may be silent before its connection counts as dead.
const PATIENCE: Duration = Duration::from_secs(30);

/// Opens a connection to a server in the same process.
pub type Connector =
    Arc<dyn Fn() -> (mpsc::UnboundedSender<ToServer>, mpsc::UnboundedReceiver<ToDaemon>) + Send + Sync>;

/// How a daemon reaches its server.
pub enum Link {
    Local(Connector),
    /// The one named in the home's `server.json`, which is read again before each attempt.
    Home,
    /// Another machine's.
    Remote {
        url: String,
        token: String,
    },
}

/// Stays connected until the server refuses this daemon for good.
pub(crate) async fn maintain(worker: Arc<Worker>, link: Link) -> anyhow::Error {
    let is_remote = matches!(link, Link::Remote { .. });
    let longest = Duration::from_millis(if is_remote { 2000 } else { 500 });
    let backoff = ExponentialBuilder::new().with_min_delay(Duration::from_millis(10)).with_max_delay(longest);
    let backoff = backoff.with_jitter().without_max_times();
    let (mut delays, mut complaint) = (backoff.build(), String::new());
    loop {
        let began = Instant::now();
        let Err(error) = async { converse(&worker, connect(&worker, &link).await?).await }.await;
        // A token from server.json may only be out of date.
        if error.is::<Refused>() || (error.is::<Unauthorized>() && is_remote) {
            return error;
        }
        // A server that cannot store a report hangs up at once, and must not be hammered.
        if began.elapsed() > longest {
            (delays, complaint) = (backoff.build(), String::new());
        }
        let cause = format!("{error:#}");
        if cause != complaint {
            tracing::warn!("no connection to the server: {cause}; tasks go on, and the daemon keeps trying");
            complaint = cause;
        }
        tokio::time::sleep(delays.next().unwrap_or(longest)).await;
    }
}

/// The server that the home's `server.json` names.
pub(crate) fn home_server(home: &Home) -> Option<ServerFile> {
    serde_json::from_slice(&std::fs::read(home.server_file()).ok()?).ok()
}

async fn connect(worker: &Worker, link: &Link) -> anyhow::Result<(Sender, Receiver)> {
    match link {
        Link::Local(connector) => {
            let (to_server, from_server) = connector();
            Ok((Sender::Local(to_server), Receiver::Local(from_server)))
        }
        Link::Home => {
            let missing =
                || format!("{} names none; start one with `muster server`", worker.home.server_file().display());
            wire::connect(&home_server(&worker.home).with_context(missing)?).await
        }
        Link::Remote { url, token } => wire::connect(&ServerFile { url: url.clone(), token: token.clone() }).await,
    }
}

async fn converse(worker: &Arc<Worker>, (mut sender, mut receiver): (Sender, Receiver)) -> anyhow::Result<Infallible> {
    let mut offers = worker.offer.subscribe();
    let offer = offers.borrow_and_update().clone();
    let (id, name, version) = (worker.id.clone(), worker.name.clone(), env!("CARGO_PKG_VERSION").into());
    let hello = Hello { protocol: PROTOCOL_VERSION, version, id, name, offer, leases: worker.outbox.tasks() };
    sender.send([ToServer::Hello(hello)]).await?;
    let heartbeat = match receiver.next(PATIENCE).await? {
        ToDaemon::Welcome { heartbeat_ms } => Duration::from_millis(heartbeat_ms.max(1)),
        ToDaemon::Refused { reason } => return Err(Refused(reason).into()),
        _ => bail!("it did not begin with a welcome"),
    };
    if matches!(sender, Sender::Socket(_)) {
        tracing::info!(daemon = worker.name, "connected to the server");
    }

    let (messages, mut outgoing) = mpsc::channel(8);
    let (answer, answers) = mpsc::unbounded_channel();
    let connection = Arc::new(Connection { messages, answers: answers.into() });
    worker.outbox.rewind();
    worker.remote.connection.send_replace(Some(connection.clone()));

    let writing = async {
        let mut heartbeats = tokio::time::interval_at(tokio::time::Instant::now() + heartbeat, heartbeat);
        heartbeats.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            // In this order: a new offer must arrive before the answers and reports that follow from it.
            let messages = tokio::select! {
                biased;
                Ok(()) = offers.changed() => vec![ToServer::Offer(offers.borrow_and_update().clone())],
                _ = heartbeats.tick() => vec![ToServer::Heartbeat],
                Some(message) = outgoing.recv() => vec![message],
                messages = worker.outbox.take(&worker.blobs) => messages,
            };
            sender.send(messages).await?;
        }
    };
    let reading = async {
        loop {
            match receiver.next(PATIENCE.max(heartbeat * 3)).await? {
                ToDaemon::Assign(assignment) => worker.start(*assignment),
                ToDaemon::Stop { task } => worker.stop(&task),
                ToDaemon::OutputStored { task, n } => worker.outbox.acknowledge(&task, n),
                ToDaemon::Reported { task } => worker.outbox.forget(&task),
                ToDaemon::Request { id, request } => worker.answer(connection.clone(), id, *request),
                ToDaemon::Refused { reason } => return Err(Refused(reason).into()),
                ToDaemon::Welcome { .. } => {}
                part @ (ToDaemon::Blob(_) | ToDaemon::NoBlob { .. } | ToDaemon::Bundle { .. }) => answer.send(part)?,
            }
        }
    };
    let lost = tokio::select! { biased; lost = reading => lost, lost = writing => lost };
    worker.remote.connection.send_replace(None);
    lost
}

/// Whether the server would take a message that holds `content`. It hangs up on one that is too large.
pub(crate) fn fits_message(content: &impl serde::Serialize) -> bool {
    const OTHER_CONTENT: usize = 512 << 10;
    serde_json::to_vec(content).is_ok_and(|json| json.len() + OTHER_CONTENT <= MAX_REQUEST_BYTES)
}

/// The cause that an error's body gives.
fn problem(body: &str) -> String {
    serde_json::from_str(body).map_or_else(|_| body.chars().take(200).collect(), |problem: Problem| problem.detail)
}
