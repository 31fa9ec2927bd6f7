//! `relay/config.toml` in Muster's home.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml_edit::DocumentMut;

use crate::error::{At, require};
use crate::{Dispatch, Effort, Error, Result, files, names};

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// This machine's mailbox.
    pub agent: String,
    pub branch: String,
    /// How often a remote on the network is asked for news.
    #[serde(default = "default_poll_seconds")]
    pub poll_seconds: u64,
    /// With no policy, every dispatch is refused.
    pub dispatch: Option<Policy>,
    #[serde(default)]
    pub accept: AcceptConfig,
    #[serde(default)]
    pub questions: QuestionConfig,
    #[serde(default)]
    pub handoff: HandoffConfig,
}

fn default_poll_seconds() -> u64 {
    15
}

/// What this machine runs for others.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    pub senders: Vec<String>,
    pub runtimes: Vec<String>,
    pub repo_roots: Vec<PathBuf>,
    pub push_branch: bool,
    pub max_concurrent: Option<std::num::NonZeroUsize>,
    pub daily_limit: Option<usize>,
    /// The order assumed for a task that carries none.
    pub default: Option<Dispatch>,
    pub escalation: Option<Escalation>,
}

/// Who takes over work that keeps failing its checks.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Escalation {
    pub runtime: String,
    pub model: Option<String>,
    pub effort: Option<Effort>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AcceptConfig {
    pub auto: bool,
    /// Where to look for the clone that has the name of a task's repository.
    pub repo_roots: Vec<PathBuf>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct QuestionConfig {
    /// The mailbox that gets the questions of goals that did not come by mail.
    pub to: Option<String>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HandoffConfig {
    pub project_roots: Vec<PathBuf>,
}

impl Config {
    pub(crate) fn load(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let config: Self = muster_formats::read::toml(&name, &std::fs::read(path).at(path)?)
            .map_err(|error| Error::Invalid(error.to_string()))?;
        config.validate().map_err(|error| Error::Invalid(format!("{name}: {error}")))?;
        Ok(config)
    }

    fn validate(&self) -> Result<()> {
        let policy = self.dispatch.iter();
        let senders = policy.clone().flat_map(|policy| &policy.senders);
        for name in senders.chain([&self.agent]).chain(&self.questions.to) {
            names::check_name(name)?;
        }
        let roots = policy.flat_map(|policy| &policy.repo_roots);
        for root in roots.chain(&self.accept.repo_roots).chain(&self.handoff.project_roots) {
            require!(root.is_absolute() || root.starts_with("~"), "the root {root:?} must start with / or ~/");
        }
        require!(self.poll_seconds > 0, "poll_seconds must be at least 1");
        Ok(())
    }
}

/// Changes the file and keeps its comments and layout.
pub(crate) fn edit(path: &Path, change: impl FnOnce(&mut DocumentMut)) -> Result<()> {
    let before = files::read_optional(path)?.unwrap_or_default();
    let mut document = before.parse().map_err(|error| Error::Invalid(format!("{}: {error}", path.display())))?;
    change(&mut document);
    let after = document.to_string();
    if after == before { Ok(()) } else { files::write(path, &after) }
}
