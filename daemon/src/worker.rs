//! A running daemon: what it offers, the tasks that it has, and how it starts and stops.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, ensure};
use muster_formats::redact::{Redactor, is_secret_variable};
use muster_host::disk;
use muster_host::home::Home;
use muster_protocol::link::{Offer, ProjectOffer, Request, ToServer};
use muster_protocol::{Assignment, GoalContext, MAX_REQUEST_BYTES, MachineConfig};
use tokio::sync::{OnceCell, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use crate::blobs::Blobs;
use crate::link::{self, Connection, Link, Remote};
use crate::outbox::Outbox;
use crate::runtime::Runtimes;
use crate::task::{self, Slots};
use crate::workspace::{Workspace, Workspaces};
use crate::{lock, request};

/// Tasks at once, unless the person says otherwise.
const SLOTS: u32 = 4;
/// How long a stopping daemon waits for the server to take its last reports. The rest go at the next start.
const FAREWELL: Duration = Duration::from_secs(5);
/// For blobs, of which the server has the lasting copy, and for gates' results.
const KEPT_FOR: Duration = Duration::from_secs(14 * 86_400);

/// How to run a daemon. The lists are added to those of `config`.
pub struct Options {
    pub home: Home,
    pub config: MachineConfig,
    pub link: Link,
    pub slots: Option<u32>,
    pub repos: Vec<PathBuf>,
    /// Offer any repository that the owner names.
    pub offer_any: bool,
    /// Default: the machine's name.
    pub name: Option<String>,
    pub labels: Vec<String>,
}

pub(crate) struct Worker {
    pub id: String,
    pub name: String,
    pub home: Home,
    pub config: MachineConfig,
    /// This program.
    pub program: PathBuf,
    pub offer: watch::Sender<Offer>,
    pub runtimes: Runtimes,
    pub workspaces: Workspaces,
    pub outbox: Arc<Outbox>,
    pub blobs: Blobs,
    pub remote: Remote,
    pub slots: Slots,
    /// The folder of the gates' remembered results.
    pub memos: PathBuf,
    /// Whether the server's data would outlive this machine, so that commits must be sent there.
    pub is_remote: bool,
    /// The values that every task hides, and a redactor of just those.
    pub secrets: (Vec<String>, Redactor),
    probed: OnceCell<()>,
    running: Mutex<HashMap<String, CancellationToken>>,
    shared: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
    /// The parent of every task's own token.
    pub stopping: CancellationToken,
    work: TaskTracker,
}

/// Runs a daemon until `shutdown`, or until the server refuses it. Before it returns, its tasks have been stopped,
/// their work saved and their reports written.
pub async fn run(options: Options, shutdown: CancellationToken) -> anyhow::Result<()> {
    let _lock = options.home.lock("daemon")?;
    muster_host::git::check_version()?;
    let folder = options.home.folder("daemon/outbox")?;
    let (outbox, unfinished) =
        Outbox::open(folder.clone()).with_context(|| format!("cannot read {}", folder.display()))?;
    let worker = Arc::new(Worker::new(&options, outbox).await?);
    // Before any new task can be given a worktree that holds unsaved work.
    let saved = worker.workspaces.recover().await?;
    let recoveries = unfinished.into_iter().map(|unfinished| {
        let saved = saved.iter().find(|saved| saved.task == unfinished.task);
        task::recover(&worker, unfinished, saved)
    });
    futures_util::future::join_all(recoveries).await;
    worker.prune();
    worker.work.spawn({
        let worker = worker.clone();
        async move { worker.stopping.run_until_cancelled(worker.probe_runtimes()).await }
    });

    // On one of the runtime's own threads, a message and the task that it starts need no hand-over between threads.
    let mut link = AbortOnDropHandle::new(tokio::spawn(link::maintain(worker.clone(), options.link)));
    let refusal = tokio::select! {
        refusal = &mut link => Some(refusal.unwrap_or_else(Into::into)),
        () = shutdown.cancelled() => None,
    };
    worker.offer.send_modify(|offer| offer.slots = 0);
    worker.stopping.cancel();
    worker.work.close();
    let finish = async {
        worker.work.wait().await;
        if worker.remote.is_connected() {
            let _ = tokio::time::timeout(FAREWELL, worker.outbox.empty()).await;
        }
    };
    if refusal.is_none() {
        tokio::select! { () = finish => {}, _ = link => {} }
    }
    worker.work.wait().await;
    for task in worker.outbox.tasks() {
        worker.outbox.sync(&task).await;
    }
    refusal.map_or(Ok(()), Err)
}

impl Worker {
    async fn new(options: &Options, outbox: Outbox) -> anyhow::Result<Self> {
        let Options { home, config, link, .. } = options;
        let runtimes = Runtimes::new(config, home);
        let slots = options.slots.or(config.slots).unwrap_or(SLOTS);
        let workspaces = Workspaces::new(home.clone(), &config.pool, slots);
        let mut projects = Vec::new();
        for repo in options.repos.iter().cloned().chain(config.repos.iter().map(PathBuf::from)) {
            let (repo, project) = workspaces.identify(&repo).await?;
            projects.push(ProjectOffer { repo, project });
        }
        let offer = Offer {
            slots,
            labels: [&options.labels[..], &config.labels].concat(),
            runtimes: runtimes.infos(),
            projects,
            any_repo: options.offer_any,
        };

        let mut secrets = runtimes.secrets();
        let variables = muster_host::env::matching(|_| true).into_iter();
        secrets.extend(variables.filter(|(name, value)| is_secret_variable(name, value)).map(|(_, value)| value));
        if let Link::Remote { token, .. } = link {
            secrets.push(token.clone());
        }
        secrets.extend(link::home_server(home).map(|server| server.token));
        Ok(Self {
            id: link::identity(home)?,
            name: options.name.clone().or_else(|| whoami::hostname().ok()).unwrap_or_else(|| "daemon".into()),
            home: home.clone(),
            config: config.clone(),
            program: std::env::current_exe().context("cannot find this program's own file")?,
            offer: watch::Sender::new(offer),
            runtimes,
            workspaces,
            outbox: Arc::new(outbox),
            blobs: Blobs::new(home.folder("daemon/blobs")?),
            remote: Remote::default(),
            slots: Slots::new(home.folder("slots")?),
            memos: home.folder("daemon/gates")?,
            is_remote: config.server.database_url.is_some()
                || match link {
                    Link::Local(_) => false,
                    Link::Home => home.server_file().exists() && !home.root().join("server.lock").exists(),
                    Link::Remote { .. } => true,
                },
            secrets: (secrets.clone(), Redactor::new(secrets)),
            probed: OnceCell::new(),
            running: Mutex::default(),
            shared: Mutex::default(),
            stopping: CancellationToken::new(),
            work: TaskTracker::new(),
        })
    }

    /// Asks the runtimes about themselves: once, and again while one has a problem that may have been mended.
    pub async fn probe_runtimes(&self) {
        if self.probed.initialized() {
            let is_troubled =
                |info: muster_protocol::RuntimeInfo| !info.problems.is_empty() || info.logged_in == Some(false);
            let troubled = self.runtimes.iter().filter(|runtime| is_troubled(runtime.info()));
            futures_util::future::join_all(troubled.map(|runtime| runtime.probe())).await;
        }
        self.probed.get_or_init(|| async { drop(self.runtimes.probe().await) }).await;
        self.offer_runtimes();
    }

    /// Tells the server, if what is known of the runtimes has changed.
    pub fn offer_runtimes(&self) {
        let now = self.runtimes.infos();
        self.offer.send_if_modified(|offer| std::mem::replace(&mut offer.runtimes, now) != offer.runtimes);
    }

    /// This machine's checkout of the goal's project. A server cannot make a daemon work in any other.
    pub fn checkout(&self, context: &GoalContext) -> anyhow::Result<PathBuf> {
        let offer = self.offer.borrow();
        let clones = || offer.projects.iter().filter(|offered| offered.project == context.project);
        let is_here = offer.any_repo && std::path::Path::new(&context.repo).exists();
        let named = clones().any(|offered| offered.repo == context.repo) || is_here;
        let repo = if named { Some(&context.repo) } else { clones().next().map(|offered| &offered.repo) };
        let missing = || format!("the daemon {} has no checkout of {}; start it with --repo", self.name, context.repo);
        repo.map(PathBuf::from).with_context(missing)
    }

    pub fn workspace(&self, context: Arc<GoalContext>) -> anyhow::Result<Workspace> {
        self.workspaces.open(&self.checkout(&context)?, context)
    }

    /// Removes old blobs and gate results in the background, unless the outbox may still have to send some.
    pub fn prune(&self) {
        if self.outbox.tasks().is_empty() {
            let folders = [self.blobs.folder.clone(), self.memos.clone()];
            tokio::task::spawn_blocking(move || folders.iter().for_each(|folder| disk::remove_older(folder, KEPT_FOR)));
        }
    }

    /// The lock on what a project's tasks would otherwise share.
    pub fn shared(&self, project: &str) -> Arc<tokio::sync::Mutex<()>> {
        lock(&self.shared).entry(project.into()).or_default().clone()
    }

    pub fn start(self: &Arc<Self>, assignment: Assignment) {
        let id = assignment.task.clone();
        if self.outbox.has(&id) {
            return;
        }
        // Here, so that the task is among the leases of any later hello.
        let recorded = self.outbox.start(&id, assignment.fence);
        let (worker, stop) = (self.clone(), self.stopping.child_token());
        lock(&self.running).insert(id.clone(), stop.clone());
        self.work.spawn(async move {
            task::run(&worker, assignment, recorded, stop).await;
            lock(&worker.running).remove(&id);
        });
    }

    pub fn stop(&self, task: &str) {
        if let Some(stop) = lock(&self.running).get(task) {
            stop.cancel();
        }
    }

    pub fn answer(self: &Arc<Self>, connection: Arc<Connection>, id: u64, request: Request) {
        let worker = self.clone();
        self.work.spawn(async move {
            let result = request::answer(&worker, &connection, request).await.and_then(|response| {
                ensure!(
                    link::fits_message(&response),
                    "the answer is over the limit of {} MiB",
                    MAX_REQUEST_BYTES >> 20
                );
                Ok(response)
            });
            let result = result.map_err(|error| worker.secrets.1.redact(&format!("{error:#}")).into_owned());
            connection.send(ToServer::Response { id, result }).await;
        });
    }
}
