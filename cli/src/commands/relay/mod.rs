//! `muster relay`: the git mailbox's commands, and the watcher that connects it to goals through the HTTP API.

mod accept;
mod claims;
mod compose;
mod inbox;
mod link;
mod report;
mod setup;
mod upkeep;
pub mod watch;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use muster_host::home::Home;
use muster_relay::{Mailbox, Store};
use serde_json::{Value, json};

use crate::client::Client;
use crate::exit::bad_input;
use crate::ui;

/// The change is committed here, but the push failed.
const QUEUED: u8 = 3;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  muster relay init --agent laptop --clone git@example.com:team/app.git
  muster relay send --to desktop --subject \"Fix the login test\" --run auto --repo /srv/app --base HEAD
  muster relay inbox
  muster relay accept 20270102T130501123Z-3fa9c1

Exit codes: 0 done; 1 not done; 2 bad usage or input; 3 queued here but not pushed; 8 stale or overdue (status).")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    /// The Muster home whose mailbox to use [default: MUSTER_HOME]
    #[arg(long, global = true, value_name = "DIR", help_heading = "Mailbox")]
    home: Option<PathBuf>,
    /// Neither pull nor push the store
    #[arg(long, global = true, help_heading = "Mailbox")]
    no_sync: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Join a store, or start one
    Init(setup::Init),
    /// Make this mailbox's signing key, and print its public half
    Keygen,
    /// Let a public key sign as a mailbox
    Trust(setup::Trust),
    /// Make a commander and a worker on this machine that trust each other
    SetupLocal(setup::SetupLocal),
    /// Send mail, or with --run a work order
    Send(Box<compose::Send>),
    /// List open mail
    Inbox(inbox::Inbox),
    /// Show a message and mark it read
    Read { id: String },
    /// Close a message
    Ack { id: String },
    /// Send a question
    Ask(Box<compose::Ask>),
    /// Answer questions, all or none, and close them
    Answer(compose::Reply),
    /// Merge a result's branch, if this machine's gates pass on the merge
    Accept(accept::Accept),
    /// Push queued mail and pull new mail
    Sync,
    /// Act on new mail, as a running `muster up` does by itself
    Watch(watch::Watch),
    /// Show mailboxes, heartbeats and this machine's dispatches
    Status(upkeep::Status),
    /// List, or remove, old mail, records and accepted branches
    Gc(upkeep::Gc),
    /// Claim files, on every machine that shares the store
    Claim(claims::Claim),
    /// List a repository's shared claims
    Claims(claims::Repo),
    /// Give up a shared claim
    Release(claims::Release),
    /// The same as `muster context`
    Context(super::context::Context),
    /// The same as `muster advise`
    Advise(super::usage::Advise),
}

pub async fn run(args: Args, json: bool) -> Result<ExitCode> {
    let home = args.home.map_or_else(Home::locate, Home::at)?;
    let session = &Session { home, json, sync: !args.no_sync };
    let done = match args.command {
        Command::Init(init) => init.run(session).await,
        Command::Keygen => setup::keygen(session),
        Command::Trust(trust) => trust.run(session),
        Command::SetupLocal(setup) => setup.run(session).await,
        Command::Send(send) => send.run(session).await,
        Command::Inbox(inbox) => inbox.run(session).await,
        Command::Read { id } => inbox::read(session, &id).await,
        Command::Ack { id } => inbox::ack(session, &id).await,
        Command::Ask(ask) => ask.run(session).await,
        Command::Answer(reply) => reply.run(session).await,
        Command::Accept(accept) => accept.run(session).await,
        Command::Sync => inbox::sync(session).await,
        Command::Watch(watch) => watch.run(session).await,
        Command::Status(status) => status.run(session).await,
        Command::Gc(gc) => gc.run(session).await,
        Command::Claim(claim) => claim.run(session).await,
        Command::Claims(repo) => repo.list(session).await,
        Command::Release(release) => release.run(session).await,
        Command::Context(context) => {
            return super::context::context(context, Client::in_home(&session.home).ok(), json).await;
        }
        Command::Advise(advise) => {
            return super::usage::advise(advise, Client::start_in(&session.home, &[]).await?, json).await;
        }
    };
    let Done { value, text, code } = done.map_err(|error| match error.downcast_ref() {
        Some(muster_relay::Error::Invalid(_)) => bad_input(error),
        _ => error,
    })?;
    match (json, value) {
        (false, _) => say!("{}", text.trim_end()),
        (true, Some(value)) => ui::json(&value),
        (true, None) => ui::write_exactly(&format!("{}\n", text.trim_end())),
    }
    Ok(ExitCode::from(code))
}

/// What a command prints, and its exit code.
struct Done {
    value: Option<Value>,
    text: String,
    code: u8,
}

impl Done {
    fn new(value: Value, text: impl Into<String>) -> Self {
        Self { value: Some(value), text: text.into(), code: 0 }
    }

    /// Output that is already in the form that was asked for.
    fn rendered(text: String) -> Self {
        Self { value: None, text, code: 0 }
    }

    fn with_code(self, code: u8) -> Self {
        Self { code, ..self }
    }
}

/// What every command is told.
struct Session {
    home: Home,
    json: bool,
    sync: bool,
}

impl Session {
    fn mailbox(&self) -> Result<Mailbox> {
        Ok(Mailbox::open(self.home.root())?)
    }

    /// The mailbox and its store, as fresh as the remote allows.
    async fn open(&self) -> Result<(Mailbox, Store)> {
        let mailbox = self.mailbox()?;
        let store = mailbox.store().await?;
        self.pull(&store).await;
        Ok((mailbox, store))
    }

    async fn pull(&self, store: &Store) {
        if self.sync
            && let Err(error) = store.pull().await
        {
            note!("{} using this machine's copy of the store: {error}", ui::warn("warning:"));
        }
    }

    /// Commits and pushes a command's changes. If that fails they stay queued, and `done` says so.
    async fn publish(&self, store: &Store, mut done: Done) -> Done {
        let outcome = if self.sync { store.sync().await } else { store.commit().await };
        if let Some(value) = &mut done.value {
            value["queued"] = json!(outcome.is_err() || !self.sync);
        }
        if let Err(error) = outcome {
            note!("{} {error}", ui::warn("not pushed:"));
            note!("It is queued here, so do not repeat it; {} sends it.", ui::command("muster relay sync"));
            done.code = if done.code == 0 { QUEUED } else { done.code };
        }
        done
    }
}
