//! Muster's control plane: the HTTP API, the store, and the daemons' links.
//!
//! It never calls a model and never touches a repository. A request goes from a handler in `http` to the dispatcher in
//! `dispatch`, through the engine, into the `store`, and only then has effects.

mod app;
mod cluster;
mod dispatch;
mod error;
mod http;
mod link;
mod listen;
mod metrics;
mod notify;
mod signals;
mod store;
mod values;

use std::sync::Arc;
use std::time::Duration;

use muster_host::home::{Home, Lock};
use muster_protocol::MachineConfig;
use muster_protocol::api::{Access, ServerFile};
use muster_protocol::link::{ToDaemon, ToServer};
use tokio::sync::{broadcast, mpsc};
use tokio::task::JoinSet;

pub use error::Error;
pub use http::openapi;
pub use store::backup::{backup, copy_database, restore};

use app::App;
use error::Result;
use store::Store;
use store::access::{self, Caller};

/// Commits that a client may fall behind by before it has to read the store.
const EVENT_BACKLOG: usize = 256;

pub struct Options {
    pub home: Home,
    pub config: MachineConfig,
    /// With none, or 0, the last port is taken again if it is free.
    pub port: Option<u16>,
    /// A daemon in this process will connect, so requests that need one wait for it.
    pub with_daemon: bool,
}

/// Opens a link inside the process. Call it again whenever the server closes the last one.
pub type Connector =
    Arc<dyn Fn() -> (mpsc::UnboundedSender<ToServer>, mpsc::UnboundedReceiver<ToDaemon>) + Send + Sync>;

/// A running server.
pub struct Server {
    app: Arc<App>,
    tasks: JoinSet<()>,
    _lock: Lock,
}

impl Server {
    /// Returns once it is listening and has written `server.json`.
    pub async fn start(options: Options) -> Result<Self> {
        let Options { home, config, port, with_daemon } = options;
        let lock = home.lock("server")?;
        if !with_daemon {
            // Each daemon and each dashboard holds a socket. Beside a daemon, its commands would inherit the limit.
            muster_host::process::raise_open_file_limit();
        }
        let file = home.server_file();
        let last: Option<ServerFile> = std::fs::read(&file).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let last_port = last.as_ref().and_then(|last| last.url.rsplit_once(':')?.1.parse().ok());
        let socket = listen::Socket::bind(&config.server, port, last_port)?;
        let store = Store::open(home.root(), config.server.database_url.as_deref()).await?;
        let (token, owner) = owner(&store, last.as_ref().map(|last| last.token.clone())).await?;

        let (dispatcher, commands) = dispatch::Dispatcher::new();
        let (recorder, output) = mpsc::channel(link::recorder::QUEUE);
        let app = Arc::new(App {
            id: server_id(&owner.token_hash),
            url: socket.url.clone(),
            notifiers: notify::Notifiers::new(&config.notify),
            events: broadcast::Sender::new(EVENT_BACKLOG),
            signals: Default::default(),
            metrics: metrics::Metrics::new(),
            mail: Default::default(),
            started_at: tokio::time::Instant::now(),
            stop_asked: Default::default(),
            closing: Default::default(),
            home,
            config,
            owner,
            store,
            dispatcher,
            recorder,
            with_daemon,
        });
        let state = dispatch::State::load(app.clone()).await?;

        let mut tasks = JoinSet::new();
        tasks.spawn(dispatch::run(app.clone(), commands, state));
        tasks.spawn(link::recorder::run(app.clone(), output));
        for sender in &app.notifiers.0 {
            tasks.spawn(sender.clone().run(app.clone()));
        }
        if let Some(url) = &app.config.server.database_url {
            tasks.spawn(cluster::run(app.clone(), url.clone()));
        }
        let closing = app.closing.clone().cancelled_owned();
        let serving = axum::serve(socket, http::router(app.clone())).with_graceful_shutdown(closing);
        tasks.spawn(async { serving.await.unwrap_or_else(|error| tracing::error!("cannot serve: {error}")) });

        let server = Self { app, tasks, _lock: lock };
        let current = ServerFile { url: server.url().into(), token };
        if last.as_ref() != Some(&current) {
            muster_host::disk::write_private(&file, values::json(&current).as_bytes()).map_err(Error::at(&file))?;
        }
        Ok(server)
    }

    pub fn url(&self) -> &str {
        &self.app.url
    }

    /// The dashboard's address, with a one-time code.
    pub async fn login_link(&self) -> Result<String> {
        http::login_link(&self.app, &self.app.url, &self.app.owner).await
    }

    pub fn connector(&self) -> Connector {
        let (app, runtime) = (self.app.clone(), tokio::runtime::Handle::current());
        Arc::new(move || {
            let ((to_server, incoming), (outgoing, from_server)) =
                (mpsc::unbounded_channel(), mpsc::unbounded_channel());
            runtime.spawn(link::serve_channels(app.clone(), incoming, outgoing));
            (to_server, from_server)
        })
    }

    /// Ends when a client has asked the server to stop. It goes on serving until [`Server::shutdown`].
    pub async fn stopping(&self) {
        self.app.stop_asked.cancelled().await;
    }

    pub async fn shutdown(mut self) {
        // What daemons have already said is committed by the time that this is answered.
        let orderly = async {
            self.app.dispatcher.look(|_| ()).await.ok();
            self.app.closing.cancel();
            while self.tasks.join_next().await.is_some() {}
            self.app.store.close().await;
        };
        tokio::time::timeout(Duration::from_secs(3), orderly).await.ok();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.app.closing.cancel();
    }
}

fn server_id(token_hash: &str) -> String {
    values::sha256(token_hash)[..8].into()
}

/// The home's token: the last one, unless that was revoked. It is stored so that other servers accept it too.
async fn owner(store: &Store, last: Option<String>) -> Result<(String, Caller)> {
    let mut conn = store.control.conn().await?;
    let token = match last.filter(|token| !token.is_empty()) {
        Some(token) if !access::is_revoked(&mut conn, &values::sha256(&token)).await? => token,
        _ => values::secret("muster"),
    };
    let token_hash = values::sha256(&token);
    if let Some(known) = access::caller(&mut conn, &token_hash).await? {
        return Ok((token, known));
    }
    let name = if conn.is_postgres() { format!("owner-{}", server_id(&token_hash)) } else { "owner".into() };
    let owner = Caller { name, access: Access::Admin, daemon: None, token_hash };
    access::replace(&mut conn, &owner).await?;
    Ok((token, owner))
}
