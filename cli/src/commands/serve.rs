//! `up`, `server` and `daemon`: the commands that keep running.

use std::path::PathBuf;
use std::process::ExitCode;

use muster_daemon::Link;
use muster_host::home::Home;
use muster_protocol::MachineConfig;
use muster_protocol::api::ServerFile;
use muster_server::Server;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::{example, running};
use crate::client::{self, Client};
use crate::exit::bad_input;
use crate::logging::Logging;
use crate::{exit, input, ui};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  muster up\n  muster up --detach --slots 8")]
pub struct Up {
    /// The port; 0 picks a free one [default: the last one used]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Tasks at once
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    slots: Option<u32>,
    /// Do not open the dashboard in a browser
    #[arg(long)]
    no_open: bool,
    /// Run in the background; `muster down` stops it
    #[arg(long, short)]
    detach: bool,
    /// On the first start, run the example goal
    #[arg(long, conflicts_with = "detach")]
    example: bool,
    /// This is the process that --detach starts: it prints one line when it is ready
    #[arg(long, hide = true)]
    background: bool,
    #[command(flatten)]
    logging: Logging,
}

pub async fn up(args: Up, json: bool) -> anyhow::Result<ExitCode> {
    let home = Home::locate()?;
    if args.detach {
        let flags =
            [args.port.map(|port| format!("--port={port}")), args.slots.map(|slots| format!("--slots={slots}"))];
        let client = Client::start_in(&home, &flags.into_iter().flatten().collect::<Vec<_>>()).await?;
        return running::show_dashboard(&client, args.no_open, json).await;
    }
    if args.background {
        // Out of reach of the terminal's Ctrl-C and hang-up.
        rustix::process::setsid()?;
    }
    let (config, stop) = prepare(&home, &args.logging)?;
    let options =
        muster_server::Options { home: home.clone(), config: config.clone(), port: args.port, with_daemon: true };
    let server = Server::start(options).await?;
    let options = muster_daemon::Options {
        home: home.clone(),
        config,
        link: Link::Local(server.connector()),
        slots: args.slots,
        repos: Vec::new(),
        offer_any: true,
        name: None,
        labels: Vec::new(),
    };
    let daemon = tokio::spawn(muster_daemon::run(options, stop.clone()));

    let greet = async {
        if args.background {
            say!("ready");
        } else {
            announce(&server, &args.logging, json).await?;
            if !args.no_open && console::user_attended_stderr() {
                running::open_browser(&server.login_link().await?);
            }
        }
        if args.example {
            example::start_once(&home).await?;
        }
        tokio::select! {
            () = server.stopping() => {}
            _ = super::relay::watch::serve(&home) => {}
        }
        anyhow::Ok(())
    };
    // The daemon saves its work and reports before the server goes.
    let serving = async {
        let greeted = stop.run_until_cancelled(greet).await;
        stop.cancel();
        greeted.transpose()
    };
    let working = async {
        let worked = daemon.await;
        stop.cancel();
        worked
    };
    let (served, worked) = tokio::join!(serving, working);
    server.shutdown().await;
    worked?.and(served).map(|_| exit::DONE)
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  muster server --port 0
  muster server --bind 0.0.0.0 --host muster.example --tls-cert cert.pem --tls-key key.pem
  muster server --database-url postgres://muster@db.example/muster")]
pub struct Serve {
    /// The port; 0 picks a free one [default: the last one used]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// A PostgreSQL database, which several servers can share [default: SQLite in the home]
    #[arg(long, env = "MUSTER_DATABASE_URL", hide_env_values = true, value_name = "URL")]
    database_url: Option<String>,
    /// The address to listen on [default: 127.0.0.1]
    #[arg(long, value_name = "ADDRESS")]
    bind: Option<String>,
    /// A host name that clients may use, beside loopback's
    #[arg(long = "host", value_name = "NAME")]
    hosts: Vec<String>,
    /// Serve HTTPS with this certificate chain (PEM)
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<String>,
    /// The certificate's private key (PEM)
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<String>,
    #[command(flatten)]
    logging: Logging,
}

pub async fn server(args: Serve, json: bool) -> anyhow::Result<ExitCode> {
    let home = Home::locate()?;
    let (mut config, stop) = prepare(&home, &args.logging)?;
    let set = &mut config.server;
    set.hosts.extend(args.hosts);
    for (setting, flag) in [
        (&mut set.database_url, args.database_url),
        (&mut set.bind, args.bind),
        (&mut set.tls_cert, args.tls_cert),
        (&mut set.tls_key, args.tls_key),
    ] {
        *setting = flag.or(setting.take());
    }
    let server = Server::start(muster_server::Options { home, config, port: args.port, with_daemon: false }).await?;
    announce(&server, &args.logging, json).await?;
    stop.run_until_cancelled(server.stopping()).await;
    server.shutdown().await;
    Ok(exit::DONE)
}

#[derive(clap::Args)]
#[command(
    after_help = "It connects to MUSTER_URL with MUSTER_TOKEN, or to the server that it joined, or to the one in this home.

Examples:
  muster daemon --repo ~/src/shop --slots 8
  muster daemon --server https://muster.example --join CODE --repo ~/src/shop --label gpu"
)]
pub struct Daemon {
    /// Tasks at once
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    slots: Option<u32>,
    /// A repository to offer; repeat it for each [default: `repos` in config.toml, or the current folder]
    #[arg(long = "repo", value_name = "DIR")]
    repos: Vec<PathBuf>,
    /// A label that subtasks can ask for
    #[arg(long = "label", value_name = "NAME")]
    labels: Vec<String>,
    /// The daemon's name [default: the machine's]
    #[arg(long)]
    name: Option<String>,
    /// The server to join
    #[arg(long, value_name = "URL", requires = "join")]
    server: Option<String>,
    /// A code from `muster join-code`; needed only the first time
    #[arg(long, value_name = "CODE", requires = "server")]
    join: Option<String>,
    #[command(flatten)]
    logging: Logging,
}

pub async fn daemon(args: Daemon, json: bool) -> anyhow::Result<ExitCode> {
    let home = Home::locate()?;
    let (config, stop) = prepare(&home, &args.logging)?;
    let mut repos = args
        .repos
        .into_iter()
        .map(|repo| input::Repo { repo: Some(repo) }.top())
        .collect::<anyhow::Result<Vec<_>>>()?;
    if repos.is_empty() && config.repos.is_empty() {
        let here = input::Repo { repo: None }.top();
        repos.push(
            here.map_err(|_| bad_input("this folder is in no git repository; name one to offer with --repo DIR"))?,
        );
    }
    // A home that is in use is refused before a code is spent or a start is announced.
    drop(home.lock("daemon")?);
    let remote = match args.server.zip(args.join) {
        Some((url, code)) => Some(muster_daemon::enrol(&home, &url, &code).await?),
        // One that has joined needs no token.
        None => match muster_daemon::enrolment(&home) {
            Some(joined) => client::named_server().ok().flatten().or(Some(joined)),
            None => client::named_server()?,
        },
    };
    if json {
        ui::json(&json!({ "server": remote.as_ref().map(|server| &server.url), "pid": std::process::id() }));
    }
    let link = remote.map_or(Link::Home, |ServerFile { url, token }| Link::Remote { url, token });
    let Daemon { slots, name, labels, .. } = args;
    muster_daemon::run(
        muster_daemon::Options { home, config, link, slots, repos, offer_any: false, name, labels },
        stop,
    )
    .await?;
    Ok(exit::DONE)
}

/// Starts the log, reads the configuration, and gives a token that the first stop signal cancels.
fn prepare(home: &Home, logging: &Logging) -> anyhow::Result<(MachineConfig, CancellationToken)> {
    logging.start()?;
    let config = muster_daemon::config::machine(home)?;
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let stop = CancellationToken::new();
    let signalled = stop.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        tracing::info!("stopping; unfinished goals go on at the next start");
        signalled.cancel();
        // A second Ctrl-C does not wait. That is a crash, which loses nothing either.
        interrupt.recv().await;
        std::process::exit(1);
    });
    Ok((config, stop))
}

async fn announce(server: &Server, logging: &Logging, json: bool) -> anyhow::Result<()> {
    if json {
        ui::json(&json!({ "url": server.url(), "dashboard": server.login_link().await?, "pid": std::process::id() }));
    } else if logging.is_json() {
        tracing::info!(url = %server.url(), "listening");
    } else if console::user_attended() {
        say!("Muster is running. The dashboard is at {}", ui::command(server.login_link().await?));
        note!("{}", ui::dim("That link works once; `muster open` makes another. Ctrl-C stops Muster."));
    } else {
        // A link would make an admin of whoever reads the log.
        say!("Muster is running at {}. For a link that logs you in to its dashboard, run `muster open`.", server.url());
    }
    Ok(())
}
