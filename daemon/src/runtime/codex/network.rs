//! The network of Codex's commands. Only its proxy enforces a list of hosts, and on Linux a command behind the proxy has
//! a loopback of its own.

use std::io;

use muster_host::process::Command;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::runtime::Turn;
use crate::runtime::discover::ask;
use crate::runtime::network::Reach;

/// Bash reads the file that `BASH_ENV` names, and zsh the one of this name in `ZDOTDIR`.
const HOOK: &str = ".zshenv";
/// Only the outermost shell starts the relays, and zsh still gets the person's own file.
const PROLOGUE: &str = r#"unset BASH_ENV ZDOTDIR
if [ -n "$ZSH_VERSION" ] && [ -r ~/.zshenv ]; then . ~/.zshenv; fi
[ -n "$CODEX_NETWORK_PROXY_ACTIVE" ] || return 0
"#;

const USE_BASH: &str =
    "\n\nOnly commands that you run through `bash` can reach the ports on localhost, such as those of services.";

pub(super) struct Network {
    /// The `network` table of the permission profile.
    pub profile: Value,
    pub is_proxied: bool,
    pub notice: Option<String>,
    /// To follow the agent's instructions.
    pub advice: &'static str,
    /// Holds the hook, where commands can read it and not write it.
    hook: Option<TempDir>,
}

impl Network {
    pub async fn of(turn: &Turn) -> io::Result<Self> {
        let reach = Reach::of(turn);
        let mut network =
            Self { profile: json!({"enabled": true}), is_proxied: false, notice: None, advice: "", hook: None };
        let Some(hosts) = &reach.hosts else { return Ok(network) };
        if let Some(script) = reach.forwards(turn) {
            if which::which_in("socat", Some(&turn.policy.search_path), "/").is_err() {
                network.notice =
                    Some("Codex's commands cannot connect to the project's services: install socat.".into());
            } else {
                let folder = network.hook.insert(tempfile::Builder::new().prefix("muster-").tempdir()?);
                std::fs::write(folder.path().join(HOOK), format!("{PROLOGUE}{script}"))?;
                network.advice = if has_plain_shell().await { USE_BASH } else { "" };
            }
        }
        // The proxy goes by host alone.
        let loopback = ["127.0.0.1", "localhost"].into_iter().filter(|_| !reach.ports.is_empty());
        let domains: Value = hosts.iter().map(String::as_str).chain(loopback).map(|host| (host, "allow")).collect();
        let profile = json!({"enabled": true, "allow_local_binding": true, "domains": domains});
        Ok(Self { profile, is_proxied: true, ..network })
    }

    /// The settings that make a command's shell run the hook.
    pub fn hook_settings(&self) -> impl Iterator<Item = (&'static str, Value)> {
        self.hook.iter().map(TempDir::path).flat_map(|folder| {
            [
                ("shell_environment_policy.set.BASH_ENV", folder.join(HOOK).to_string_lossy().into()),
                ("shell_environment_policy.set.ZDOTDIR", folder.to_string_lossy().into()),
            ]
        })
    }
}

/// Codex takes the shell from the account and not from `SHELL`, and a plain `sh` reads no file before a command.
async fn has_plain_shell() -> bool {
    let account = ask(Command::shell("getent passwd $(id -u)")).await;
    account.is_some_and(|account| account.stdout.to_string().trim_end().ends_with("/sh"))
}
