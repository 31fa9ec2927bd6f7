//! `init`, `keygen`, `trust` and `setup-local`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use muster_host::home::Home;
use muster_relay::{LocalSetup, Mailbox, repo};
use serde_json::{Value, json};

use super::{Done, Session};
use crate::input;

#[derive(clap::Args)]
pub struct Init {
    /// This machine's mailbox name
    #[arg(long, value_name = "NAME")]
    agent: String,
    /// The remote that holds the store [default: a new one in the home]
    #[arg(long, value_name = "URL")]
    clone: Option<String>,
    /// The store's branch, started if it is missing
    #[arg(long, default_value = "mailbox")]
    branch: String,
}

impl Init {
    pub(super) async fn run(self, session: &Session) -> Result<Done> {
        let home = session.home.root();
        let mailbox = Mailbox::init(home, &self.agent, self.clone.as_deref(), &self.branch).await?;
        let text = format!(
            "This is the mailbox {}. Its settings are in {}.\nNext: muster relay keygen",
            mailbox.name(),
            Mailbox::config_file(home).display()
        );
        Ok(Done::new(describe(&mailbox, home), text))
    }
}

fn describe(mailbox: &Mailbox, home: &Path) -> Value {
    json!({"agent": mailbox.name(), "home": home, "store": mailbox.store_path(), "config": Mailbox::config_file(home)})
}

pub(super) fn keygen(session: &Session) -> Result<Done> {
    let mailbox = session.mailbox()?;
    let public = mailbox.keygen()?.public();
    if !session.json {
        note!("On each other machine, run: muster relay trust {} '{public}'", mailbox.name());
    }
    Ok(Done::new(json!({"public_key": public, "key": mailbox.key_path()}), public))
}

#[derive(clap::Args)]
pub struct Trust {
    /// The mailbox that the key may sign for
    name: String,
    /// The line that `keygen` printed, a .pub file, or - for stdin
    #[arg(required = true)]
    public_key: Vec<String>,
}

impl Trust {
    pub(super) fn run(self, session: &Session) -> Result<Done> {
        let signers = session.mailbox()?.signers();
        let given = self.public_key.join(" ");
        let is_file = given == "-" || Path::new(&given).is_file();
        let key = if is_file { input::text_file(Path::new(&given))? } else { given };
        let added = signers.trust(&self.name, &key)?;
        let json = json!({"agent": self.name, "added": added, "allowed_signers": signers.path()});
        Ok(Done::new(json, format!("This key may sign as {} ({}).", self.name, signers.path().display())))
    }
}

#[derive(clap::Args)]
pub struct SetupLocal {
    /// Also run plain tasks, and accept results, with no person in between
    #[arg(long)]
    auto: bool,
    /// The worker's Muster home [default: this home's path with -worker added]
    #[arg(long, value_name = "DIR")]
    worker_home: Option<PathBuf>,
    /// The worker's mailbox
    #[arg(long, value_name = "NAME", default_value = "worker")]
    worker_agent: String,
    /// A folder whose repositories the worker may use; repeatable [default: the current repository or folder]
    #[arg(long = "repo-root", value_name = "DIR")]
    repo_roots: Vec<PathBuf>,
    /// A runtime that the worker may use; repeatable [default: those in config.toml, or claude and codex]
    #[arg(long = "runtime", value_name = "NAME")]
    runtimes: Vec<String>,
}

impl SetupLocal {
    pub(super) async fn run(mut self, session: &Session) -> Result<Done> {
        let home = session.home.root();
        let worker_home = Home::at(self.worker_home.unwrap_or_else(|| Home::partner(home)))?;
        // The worker is the same person on the same machine, so it starts with the same runtimes.
        if session.home.config_file().exists() && !worker_home.config_file().exists() {
            let mut config: toml::Table =
                muster_formats::read::toml("config.toml", &std::fs::read(session.home.config_file())?)?;
            config.remove("server");
            muster_host::disk::write_private(&worker_home.config_file(), config.to_string().as_bytes())?;
        }
        if self.repo_roots.is_empty() {
            self.repo_roots.push(repo::top(Path::new(".")).or_else(|_| std::env::current_dir())?);
        }
        if self.runtimes.is_empty() {
            let listed = muster_daemon::config::machine(&worker_home)?.runtimes;
            self.runtimes = listed.map_or(vec!["claude".into(), "codex".into()], |table| table.into_keys().collect());
        }
        let (worker_home, repo_roots, runtimes) = (worker_home.root(), &self.repo_roots, &self.runtimes);
        let setup = LocalSetup { home, worker_home, worker: &self.worker_agent, repo_roots, runtimes, auto: self.auto };
        let (commander, worker) = setup.run().await?;
        let text = format!(
            "{} and {} trust each other. The worker's policy is in {}.\nStart the worker: MUSTER_HOME={} muster up --port 0",
            commander.name(),
            worker.name(),
            Mailbox::config_file(worker_home).display(),
            crate::ui::text::quoted(&worker_home.to_string_lossy()),
        );
        Ok(Done::new(json!({"commander": describe(&commander, home), "worker": describe(&worker, worker_home)}), text))
    }
}
