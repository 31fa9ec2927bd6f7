//! Asking a daemon for something that takes no slot.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use muster_protocol::GoalContext;
use muster_protocol::link::{Inspection, Request, Response, ToDaemon, Want};

use super::{Address, Contact, Link};
use crate::app::App;
use crate::error::{Error, Result};
use crate::store::daemons::DaemonRow;
use crate::store::{blobs, goals};
use crate::{cluster, signals};

/// How many daemons are asked, in turn, before giving up.
const TRIES: usize = 8;

/// Which daemons can answer, lowest first.
pub type Rank = Arc<dyn Fn(&DaemonRow) -> Option<u8> + Send + Sync>;

/// Those that offer the repository at this path.
pub fn by_path(repo: &str) -> Rank {
    let repo = Path::new(repo).to_owned();
    Arc::new(move |daemon| {
        let listed = daemon.offer.projects.iter().any(|offered| repo.starts_with(&offered.repo));
        if listed { Some(0) } else { daemon.offer.any_repo.then_some(1) }
    })
}

/// The daemons in `first`, in that order, and then all that offer a clone of the project.
pub fn by_project(project: &str, first: Vec<String>) -> Rank {
    let project = project.to_owned();
    Arc::new(move |daemon| match first.iter().position(|id| *id == daemon.id) {
        Some(position) => Some(position as u8),
        None => daemon.offer.projects.iter().any(|offered| offered.project == project).then_some(u8::MAX),
    })
}

/// Waits a little for a daemon that is about to connect: the one in this process, or one that was just cut off.
pub async fn contacts(app: &App, rank: Rank) -> Result<Vec<Contact>> {
    let mut changes = app.signals.subscribe(signals::DAEMONS);
    let deadline = tokio::time::Instant::now() + Duration::from_secs(if app.with_daemon { 30 } else { 3 });
    loop {
        let (rank, with_daemon) = (rank.clone(), app.with_daemon);
        let found = app.dispatcher.look(move |state| {
            let own_is_starting = with_daemon && !state.connected().any(|daemon| daemon.offer.any_repo);
            let more_expected = own_is_starting || state.away().any(|daemon| rank(daemon).is_some());
            (state.contacts(&*rank), more_expected, state.halted())
        });
        let (contacts, more_expected, halted) = found.await?;
        // No daemon can connect while its hello cannot be stored.
        if let Some(cause) = halted.filter(|_| contacts.is_empty()) {
            return Err(cause);
        }
        let waits = contacts.is_empty() && more_expected;
        if !waits || tokio::time::timeout_at(deadline, changes.raised()).await.is_err() {
            return Ok(contacts);
        }
    }
}

/// The first good answer and who gave it, or else the first refusal.
pub async fn ask_any(app: &App, rank: Rank, repo: &str, request: Request) -> Result<(String, Response)> {
    let mut refusal = None;
    for contact in contacts(app, rank).await?.into_iter().take(TRIES) {
        match ask(app, &contact, request.clone()).await {
            Ok(response) => return Ok((contact.daemon, response)),
            Err(error) => refusal = refusal.or(Some(error)),
        }
    }
    let mend = format!("start one with `muster up`, or `muster daemon --repo {repo}`");
    Err(refusal.unwrap_or_else(|| Error::Conflict(format!("no connected daemon offers {repo}; {mend}"))))
}

pub async fn ask(app: &App, contact: &Contact, request: Request) -> Result<Response> {
    let minutes = match request {
        Request::Inspect { .. } | Request::Diff { .. } | Request::Branch { .. } => 2,
        // These run a project's setup, or move a great deal.
        _ => 60,
    };
    let answer = async {
        match &contact.address {
            Address::Here(link) => link.ask(request).await,
            Address::Elsewhere(server) => cluster::ask(app, server, &contact.daemon, request).await,
        }
    };
    let answer = muster_host::clock::timeout(Duration::from_secs(minutes * 60), answer).await;
    answer.unwrap_or_else(|| Err(unreachable_daemon(&contact.daemon)))
}

pub fn unreachable_daemon(daemon: &str) -> Error {
    Error::Unavailable(format!("daemon {daemon} did not answer; try again once `muster daemons` shows it connected"))
}

pub fn wrong_answer() -> Error {
    Error::Unavailable("a daemon answered another question than it was asked; give it this server's version".into())
}

impl Link {
    pub async fn ask(&self, request: Request) -> Result<Response> {
        let mut call = self.calls.open();
        self.send(ToDaemon::Request { id: call.id, request: Box::new(request) });
        match self.closed.run_until_cancelled(&mut call.answer).await {
            Some(Ok(result)) => result.map_err(Error::Invalid),
            _ => Err(unreachable_daemon(&self.daemon)),
        }
    }
}

/// Reads a repository as it is now, and says which daemon did. With `goal`, the base is kept for that goal.
pub async fn inspect(
    app: &App,
    repo: &str,
    base: Option<String>,
    include_dirty: bool,
    goal: Option<String>,
) -> Result<(String, Inspection)> {
    if !Path::new(repo).is_absolute() || repo.contains('\0') {
        return Err(Error::Invalid(format!("`repo` must be a repository's absolute path, not {repo:?}")));
    }
    let request = Request::Inspect { repo: repo.into(), base, include_dirty, goal };
    match ask_any(app, by_path(repo), repo, request).await? {
        (daemon, Response::Inspect(inspection)) => Ok((daemon, *inspection)),
        _ => Err(wrong_answer()),
    }
}

/// The blob that holds a wanted commit: one that was stored, or one that another daemon makes now. A daemon gets
/// nothing of a project that it does not offer.
pub async fn bundle(app: &App, asker: &str, want: Want) -> Result<Option<String>> {
    let frozen = match goals::frozen(&mut app.conn().await?, &want.context.goal).await {
        Err(Error::NotFound(_)) => return Ok(None),
        frozen => frozen?,
    };
    let offers = by_project(&frozen.context.project, vec![frozen.daemon]);
    let is_entitled = app.dispatcher.look({
        let (offers, asker) = (offers.clone(), asker.to_owned());
        move |state| state.connected().any(|daemon| daemon.id == asker && offers(daemon).is_some())
    });
    if !is_entitled.await? {
        return Ok(None);
    }
    if let Some(stored) = blobs::bundle(&mut app.store.transcripts.conn().await?, &want.commit).await? {
        return Ok(Some(stored));
    }
    let asker = asker.to_owned();
    let others: Rank = Arc::new(move |daemon| offers(daemon).filter(|_| daemon.id != asker));
    let request = Request::Bundle(Want { context: GoalContext::clone(&frozen.context), ..want });
    match ask_any(app, others, &frozen.context.repo, request).await {
        Ok((_, Response::Bundle(sha256))) => Ok(Some(sha256)),
        _ => Ok(None),
    }
}
