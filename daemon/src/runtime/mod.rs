//! The ways to run an agent, behind one call: [`Runtime::run`].
//!
//! A runtime runs one turn and says what happened. Validating the reply, repair turns and retries are the caller's.

mod acp;
pub mod builtin;
mod claude;
mod codex;
mod common;
mod denial;
mod discover;
mod network;
mod placeholders;
mod project;
mod reply;
mod stream;
mod turn;

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use muster_host::env::Env;
use muster_host::process::Command;
use muster_protocol::{EntryBody, FailureKind, RuntimeConfig, RuntimeInfo, RuntimeKind, Usage};
use tokio_util::sync::CancellationToken;

use crate::lock;
pub use discover::Runtimes;
pub(crate) use placeholders::is_placeholder;
pub use turn::{End, Event, Events, Session, Turn, TurnReport};

/// A named way to run an agent.
#[derive(Debug)]
pub struct Runtime {
    pub name: String,
    pub config: RuntimeConfig,
    /// This runtime's own folder in Muster's home, which agents cannot reach. It may not exist yet.
    folder: PathBuf,
    info: Mutex<RuntimeInfo>,
    /// Whether its program was there when it was last probed.
    installed: AtomicBool,
}

/// What asking a runtime about itself showed.
#[derive(Debug, Default)]
struct Facts {
    version: Option<String>,
    /// How it authenticates, in words.
    auth: String,
    logged_in: Option<bool>,
    subscription: bool,
    /// What limits it, each with its mend.
    problems: Vec<String>,
}

/// Why a turn gave no report.
#[derive(Debug, thiserror::Error)]
enum Unstarted {
    #[error("the conversation to resume was not found")]
    LostConversation,
    #[error(transparent)]
    Files(#[from] std::io::Error),
    #[error(transparent)]
    Spawn(#[from] muster_host::process::SpawnError),
    #[error(transparent)]
    Sandbox(#[from] muster_host::sandbox::SandboxError),
}

impl Runtime {
    /// Runs a turn to its end, or until `stop`. When this returns, every process of the turn is gone.
    ///
    /// The transcript gets everything but the prompt, which the caller records.
    pub async fn run(&self, mut turn: Turn, events: &Events, stop: &CancellationToken) -> TurnReport {
        let known = turn.role_model.clone().filter(|model| self.knows(model));
        turn.model = turn.model.or(known).or_else(|| self.config.model.clone());
        project::expand_variables(&mut turn.mcp, &turn.env);

        let mut outcome = self.start(&turn, events, stop).await;
        if matches!(outcome, Err(Unstarted::LostConversation)) && turn.resume.take().is_some() {
            events.notice("The earlier conversation was not found, so a new one starts.").await;
            outcome = self.start(&turn, events, stop).await;
        }
        let mut report = outcome.unwrap_or_else(|error| {
            let is_full = matches!(&error, Unstarted::Files(error) if error.kind() == std::io::ErrorKind::StorageFull);
            let kind = if is_full { FailureKind::DiskFull } else { FailureKind::Other };
            TurnReport {
                end: End::failed(kind, format!("{} could not start: {error}", self.name)),
                ..Default::default()
            }
        });
        report.session = report.session.or(turn.resume);
        if report.usage != Usage::default() {
            events.entry(EntryBody::Usage { usage: report.usage }).await;
        }
        self.learn(&report);
        report
    }

    async fn start(&self, turn: &Turn, events: &Events, stop: &CancellationToken) -> Result<TurnReport, Unstarted> {
        match self.config.kind {
            RuntimeKind::Claude => claude::run(self, turn, events, stop).await,
            RuntimeKind::Codex => codex::run(self, turn, events, stop).await,
            RuntimeKind::Acp => acp::run(self, turn, events, stop).await,
            RuntimeKind::Builtin => builtin::run(self, turn, events, stop).await,
        }
    }

    fn learn(&self, report: &TurnReport) {
        let mut info = lock(&self.info);
        match &report.end {
            End::Replied(_) => info.limited_until = report.limited_until,
            End::Failed(failure) => {
                if let FailureKind::UsageLimit { resets_at } = failure.kind {
                    info.limited_until = resets_at;
                }
            }
            End::Stopped => {}
        }
    }

    /// What is known so far, at once. A turn can change `limited_until`.
    pub fn info(&self) -> RuntimeInfo {
        lock(&self.info).clone()
    }

    /// Asks the runtime for its version and login, and checks that it will have a shell. No model is called.
    pub async fn probe(&self) -> RuntimeInfo {
        let Facts { version, auth, logged_in, subscription, problems } = match self.config.kind {
            RuntimeKind::Builtin => builtin::probe(self),
            _ if let Some(problem) = self.missing_program() => Facts { problems: vec![problem], ..Facts::default() },
            RuntimeKind::Claude => claude::probe(self).await,
            RuntimeKind::Codex => codex::probe(self).await,
            RuntimeKind::Acp => acp::probe(self).await,
        };
        let mut info = lock(&self.info);
        *info = RuntimeInfo { version, auth, logged_in, subscription, problems, ..info.clone() };
        info.clone()
    }

    /// What the person or their checkout has set up for agents, and this runtime does not use under Muster.
    pub fn not_carried_over(&self, checkout: &Path) -> Vec<String> {
        let mut left = match self.config.kind {
            RuntimeKind::Claude => claude::not_carried_over(checkout),
            RuntimeKind::Codex => codex::not_carried_over(checkout),
            RuntimeKind::Acp => acp::not_carried_over(),
            RuntimeKind::Builtin => Vec::new(),
        };
        if self.config.kind != RuntimeKind::Claude {
            let files = claude::files_with_deny_rules(checkout);
            left.extend(files.map(|file| format!("the deny rules in {file}, which only Claude Code reads")));
        }
        if self.config.kind != RuntimeKind::Codex && checkout.join(".codex/rules").exists() {
            left.push("the rules in .codex/rules, which only Codex reads".into());
        }
        left
    }

    /// The command that opens the runtime's interactive CLI in a conversation, to be run in that conversation's
    /// folder with `config.env` set. Empty when there is none, and a shell has to do.
    pub fn takeover(&self, conversation: &str) -> Vec<String> {
        let option = match self.config.kind {
            RuntimeKind::Claude => "--resume",
            RuntimeKind::Codex => "resume",
            RuntimeKind::Acp | RuntimeKind::Builtin => return Vec::new(),
        };
        [self.config.command.as_slice(), &[option.into(), conversation.into()]].concat()
    }

    /// Whether a role's model is one of this runtime's. ACP agents list theirs once they have started.
    fn knows(&self, model: &str) -> bool {
        let prefixes: &[&str] = match self.config.kind {
            RuntimeKind::Claude => &["claude-", "fable", "haiku", "opus", "sonnet"],
            RuntimeKind::Codex => &["codex-", "gpt-", "o3", "o4"],
            RuntimeKind::Acp | RuntimeKind::Builtin => &[],
        };
        prefixes.iter().any(|prefix| model.to_lowercase().starts_with(prefix))
    }

    /// The variables through which this runtime logs in and finds its settings: the daemon's, then `config.env`.
    fn login_env(&self) -> Env {
        let mut env = match self.config.kind {
            RuntimeKind::Claude => claude::inherited_env(),
            RuntimeKind::Codex => codex::inherited_env(&self.config),
            RuntimeKind::Acp => acp::inherited_env(&self.config),
            RuntimeKind::Builtin => builtin::inherited_env(&self.config),
        };
        env.extend(self.config.env.clone());
        env
    }

    /// The login's secrets by name, which the agent's own commands are not given.
    fn secret_names(&self) -> Vec<String> {
        let env = self.login_env().into_iter();
        let is_secret = |name: &str| ["KEY", "TOKEN", "SECRET", "HEADERS"].iter().any(|part| name.contains(part));
        env.map(|(name, _)| name).filter(|name| is_secret(name) && !name.ends_with("TOKENS")).collect()
    }

    /// Where the program is. It is looked up on the daemon's `PATH`, since a goal brings a `PATH` of its own.
    fn program(&self) -> Option<PathBuf> {
        let path = self.config.env.get("PATH").or(muster_host::env::inherited().get("PATH"));
        which::which_in(self.config.command.first()?, path, std::env::current_dir().unwrap_or_default()).ok()
    }

    fn missing_program(&self) -> Option<String> {
        let program = self.config.command.first().map_or("its command", String::as_str);
        let mend = format!("install it, or set `command` under [runtimes.{}] in config.toml", self.name);
        (!self.look_for_program()).then(|| format!("`{program}` was not found: {mend}"))
    }

    /// The runtime's command, with `env` and then its login.
    fn command(&self, env: &Env) -> Command {
        let program = self.program().or_else(|| self.config.command.first().map(PathBuf::from)).unwrap_or_default();
        Command::new(program).args(self.config.command.iter().skip(1)).envs(env).envs(self.login_env())
    }

    /// A private folder for files that steer one turn, removed when dropped.
    fn scratch(&self) -> std::io::Result<tempfile::TempDir> {
        self.tidy()?;
        tempfile::Builder::new().prefix("turn-").tempdir_in(&self.folder)
    }

    /// Creates the runtime's folder, and clears it of what old conversations and crashed turns left.
    fn tidy(&self) -> std::io::Result<()> {
        const KEPT: Duration = Duration::from_secs(14 * 86_400);
        std::fs::create_dir_all(&self.folder)?;
        muster_host::disk::remove_older(&self.folder, KEPT);
        Ok(())
    }
}
