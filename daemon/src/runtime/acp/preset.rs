//! What Gemini CLI and OpenCode need in order to run inside Muster's sandbox.
//!
//! An agent's commands share its sandbox, so whatever it may write, they may too. It therefore gets a private state
//! folder for each conversation, in which the person's settings and login are links, and not the person's own folder,
//! where a planted hook would later run unconfined.

use std::io;
use std::path::{Path, PathBuf};

use muster_host::env::{self, Env};
use muster_host::sandbox::Policy;
use muster_protocol::RuntimeConfig;
use serde_json::json;

use super::updates::{may_edit, may_fetch, may_run};
use crate::runtime::Turn;
use crate::runtime::common::cli_home;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Preset {
    Gemini,
    OpenCode,
}

/// What a preset adds to a turn.
pub(super) struct Launch {
    pub env: Env,
    pub policy: Policy,
}

impl Preset {
    pub fn named(name: &str) -> Option<Self> {
        [Self::Gemini, Self::OpenCode].into_iter().find(|preset| name.eq_ignore_ascii_case(preset.command()[0]))
    }

    /// The preset that the configuration names, or that its program's name implies.
    pub fn of(config: &RuntimeConfig) -> Option<Self> {
        let by_program = |word: &String| Self::named(Path::new(word).file_stem()?.to_str()?);
        config.preset.as_deref().map_or_else(|| config.command.iter().take(2).find_map(by_program), Self::named)
    }

    pub fn command(self) -> [&'static str; 2] {
        match self {
            Self::Gemini => ["gemini", "--acp"],
            Self::OpenCode => ["opencode", "acp"],
        }
    }

    pub fn log_in(self) -> &'static str {
        match self {
            Self::Gemini => "run `gemini` and log in, or set GEMINI_API_KEY and restart Muster",
            Self::OpenCode => "run `opencode auth login`",
        }
    }

    pub fn inherited_env(self) -> Env {
        let prefixes: &[&str] = match self {
            Self::Gemini => &["GEMINI_API_KEY", "GEMINI_MODEL", "GEMINI_CLI_HOME", "GOOGLE_"],
            Self::OpenCode => &["OPENCODE_CONFIG", "OPENCODE_DISABLE_", "OPENCODE_API_KEY", "OPENCODE_MODELS_"],
        };
        env::matching(|name| prefixes.iter().any(|prefix| name.starts_with(prefix)))
    }

    /// The project's instruction files that the agent does not load by itself.
    pub fn missed_files(preset: Option<Self>, folder: &Path) -> &'static [&'static str] {
        match preset {
            Some(Self::OpenCode) if folder.join("AGENTS.md").exists() => &["CLAUDE.md"],
            Some(Self::OpenCode) => &[],
            Some(Self::Gemini) | None => &["AGENTS.md", "CLAUDE.md"],
        }
    }

    /// How the agent logs in, as far as its variables and files show.
    pub fn auth(self, login: &Env) -> Option<String> {
        let key = login.keys().find(|name| name.ends_with("_API_KEY")).map(|name| format!("an API key from {name}"));
        key.or_else(|| self.login_file(login).exists().then(|| "its own saved login".into()))
    }

    fn folder(self, login: &Env) -> PathBuf {
        match self {
            Self::Gemini => cli_home(login, "GEMINI_CLI_HOME", "").join(".gemini"),
            Self::OpenCode => cli_home(login, "XDG_DATA_HOME", ".local/share").join("opencode"),
        }
    }

    fn login_file(self, login: &Env) -> PathBuf {
        self.folder(login).join(if self == Self::Gemini { "oauth_creds.json" } else { "auth.json" })
    }

    pub fn launch(self, turn: &Turn, login: &Env, state: &Path, mut policy: Policy) -> io::Result<Launch> {
        // A login is refreshed in place.
        policy.write.extend(Some(self.login_file(login)).filter(|file| file.is_file()));
        let path = |path: &Path| path.to_string_lossy().into_owned();
        let variables = match self {
            Self::Gemini => {
                let names = "settings.json oauth_creds.json google_accounts.json gemini-credentials.json \
                    installation_id .env GEMINI.md policies skills";
                policy.read.extend(link(turn, &self.folder(login), &state.join(".gemini"), names)?);
                policy.read.extend(login.get("GOOGLE_APPLICATION_CREDENTIALS").map(PathBuf::from));
                vec![
                    ("GEMINI_CLI_HOME", path(state)),
                    ("GEMINI_CLI_TRUST_WORKSPACE", "true".into()),
                    ("GEMINI_CLI_NO_RELAUNCH", "true".into()),
                    // Its own sandbox cannot start inside Muster's.
                    ("GEMINI_SANDBOX", "false".into()),
                ]
            }
            Self::OpenCode => {
                let [data, config] = ["data", "config"].map(|name| state.join(name));
                let (own_data, own_config) = (self.folder(login), cli_home(login, "XDG_CONFIG_HOME", ".config"));
                let names = "opencode.json opencode.jsonc config.json AGENTS.md agent agents skill skills";
                policy.read.extend(link(turn, &own_config.join("opencode"), &config.join("opencode"), names)?);
                policy.read.extend(login.get("OPENCODE_CONFIG").map(PathBuf::from));
                link(turn, &own_data, &data.join("opencode"), "auth.json")?;
                // The agent's commands see the same variables, and look there for toolchains and their settings.
                link(turn, own_data.parent().unwrap_or(&own_data), &data, "uv mise fnm pnpm pypoetry")?;
                link(turn, &own_config, &config, "git mise uv pip go pypoetry pnpm")?;
                // It gives up the turn when a request is rejected, so it is not offered what it may not use.
                let tools = [("edit", may_edit(turn)), ("bash", may_run(turn)), ("webfetch", may_fetch(turn))];
                let denied = tools.into_iter().filter(|(_, is_allowed)| !is_allowed).map(|(tool, _)| (tool, "deny"));
                vec![
                    ("XDG_DATA_HOME", path(&data)),
                    ("XDG_CONFIG_HOME", path(&config)),
                    ("XDG_STATE_HOME", path(&state.join("state"))),
                    ("XDG_CACHE_HOME", turn.env.get("XDG_CACHE_HOME").cloned().unwrap_or(path(&state.join("cache")))),
                    ("OPENCODE_DISABLE_AUTOUPDATE", "1".into()),
                    ("OPENCODE_PERMISSION", json!(denied.collect::<std::collections::BTreeMap<_, _>>()).to_string()),
                ]
            }
        };
        Ok(Launch { env: variables.into_iter().map(|(name, value)| (name.into(), value)).collect(), policy })
    }
}

/// Returns those of `names` that `from` has, and links them into `to` if the conversation is new. Later the state
/// folder has been in an agent's hands, and nothing is written through it.
fn link(turn: &Turn, from: &Path, to: &Path, names: &str) -> io::Result<Vec<PathBuf>> {
    let present: Vec<&str> = names.split_whitespace().filter(|name| from.join(name).exists()).collect();
    if turn.resume.is_none() {
        std::fs::create_dir_all(to)?;
        present.iter().try_for_each(|name| std::os::unix::fs::symlink(from.join(name), to.join(name)))?;
    }
    Ok(present.iter().map(|name| from.join(name)).collect())
}
