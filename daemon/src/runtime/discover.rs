//! The runtimes that this machine has.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::Ordering;
use std::time::Duration;

use muster_formats::redact::is_secret_variable;
use muster_host::home::Home;
use muster_host::process::{Command, Output};
use muster_protocol::{MachineConfig, RuntimeConfig, RuntimeInfo, RuntimeKind};

use super::{Runtime, acp, builtin};

/// How long a CLI may take to answer a question about itself.
const PROBE_TIMEOUT: Duration = Duration::from_secs(20);

/// A machine's runtimes, in the order in which they are preferred.
#[derive(Debug)]
pub struct Runtimes(Vec<Runtime>);

impl Runtimes {
    /// Those of the `[runtimes]` table or, without one, the agent CLIs on `PATH`. It starts no process.
    pub fn new(config: &MachineConfig, home: &Home) -> Self {
        let runtime = |(name, config)| Runtime::new(name, config, home);
        let mut runtimes: Vec<Runtime> = match &config.runtimes {
            Some(table) => table.clone().into_iter().map(runtime).collect(),
            None => known().map(runtime).filter(|runtime| runtime.program().is_some()).collect(),
        };
        if runtimes.is_empty() && config.runtimes.is_none() {
            runtimes.extend(builtin::from_env().map(|config| runtime(("builtin".into(), config))));
        }
        runtimes.sort_by_key(|runtime| runtime.config.kind);
        Self(runtimes)
    }

    pub fn get(&self, name: &str) -> Option<&Runtime> {
        self.iter().find(|runtime| runtime.name == name)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Runtime> {
        self.0.iter()
    }

    /// [`Runtime::info`] of each that is installed, so that no task is routed to one that cannot start.
    pub fn infos(&self) -> Vec<RuntimeInfo> {
        self.iter().filter(|runtime| runtime.installed.load(Ordering::Relaxed)).map(Runtime::info).collect()
    }

    /// [`Runtime::probe`] of each, side by side.
    pub async fn probe(&self) -> Vec<RuntimeInfo> {
        futures_util::future::join_all(self.iter().map(Runtime::probe)).await
    }

    /// The keys and tokens that the runtimes log in with, to be redacted.
    pub fn secrets(&self) -> Vec<String> {
        let variables = self.iter().flat_map(Runtime::login_env);
        variables.filter(|(name, value)| is_secret_variable(name, value)).map(|(_, value)| value).collect()
    }
}

impl Runtime {
    pub(super) fn new(name: String, mut config: RuntimeConfig, home: &Home) -> Self {
        if config.command.is_empty() {
            config.command = match config.kind {
                RuntimeKind::Claude | RuntimeKind::Codex => vec![config.kind.to_string()],
                RuntimeKind::Acp | RuntimeKind::Builtin => Vec::new(),
            };
        }
        if config.kind == RuntimeKind::Acp {
            acp::complete(&name, &mut config);
        }
        let info = RuntimeInfo {
            name: name.clone(),
            kind: config.kind,
            version: None,
            auth: String::new(),
            logged_in: None,
            subscription: false,
            lacks_model: false,
            problems: Vec::new(),
            max_concurrent: config.max_concurrent,
            limited_until: None,
        };
        let folder = home.root().join("runtimes").join(config.kind.as_str());
        let runtime = Self { folder, name, config, info: Mutex::new(info), installed: false.into() };
        let lacks_model =
            runtime.config.kind == RuntimeKind::Builtin && builtin::Settings::own_model(&runtime).is_none();
        crate::lock(&runtime.info).lacks_model = lacks_model;
        runtime.look_for_program();
        runtime
    }

    /// Notes whether the runtime is installed now, and says so.
    pub(super) fn look_for_program(&self) -> bool {
        let found = self.config.kind == RuntimeKind::Builtin || self.program().is_some();
        self.installed.store(found, Ordering::Relaxed);
        found
    }

    /// The first word of `--version` that starts with a digit.
    pub(super) async fn version(&self) -> Option<String> {
        let output = ask(self.command(&BTreeMap::new()).arg("--version")).await?;
        let text = output.stdout.to_string();
        text.split_whitespace().find(|word| word.starts_with(|c: char| c.is_ascii_digit())).map(String::from)
    }
}

/// Runs a short command away from any project, whose settings a CLI might read.
pub(super) async fn ask(command: Command) -> Option<Output> {
    tokio::time::timeout(PROBE_TIMEOUT, command.cwd("/").output(b"", 64 << 10)).await.ok()?.ok()
}

/// The runtimes that are looked for on `PATH`.
fn known() -> impl Iterator<Item = (String, RuntimeConfig)> {
    use RuntimeKind::{Acp, Claude, Codex};
    let known = [("claude", Claude), ("codex", Codex), ("gemini", Acp), ("opencode", Acp)];
    known.into_iter().map(|(name, kind)| (name.into(), plain(kind)))
}

/// A configuration with nothing set.
pub(super) fn plain(kind: RuntimeKind) -> RuntimeConfig {
    RuntimeConfig {
        kind,
        command: Vec::new(),
        env: BTreeMap::new(),
        model: None,
        max_concurrent: None,
        preset: None,
        base_url: None,
        api: None,
        api_key_env: None,
        max_turns: None,
        context_tokens: None,
        max_output_tokens: None,
    }
}
