//! `claim`, `claims` and `release`, on the claims that every machine sees.

use std::path::PathBuf;

use anyhow::Result;
use jiff::SignedDuration;
use muster_relay::{Mailbox, RepoKey, names};
use serde_json::json;

use super::{Done, Session};
use crate::exit::bad_input;

#[derive(clap::Args)]
pub struct Repo {
    /// Any clone of the repository
    #[arg(long, value_name = "DIR", default_value = ".")]
    repo: PathBuf,
}

#[derive(clap::Args)]
struct Holder {
    /// Who you are [default: manual:MAILBOX@HOST]
    #[arg(long, env = "AGENT_RELAY_HOLDER")]
    holder: Option<String>,
}

impl Holder {
    fn name(self, mailbox: &Mailbox) -> String {
        self.holder.unwrap_or_else(|| format!("manual:{}@{}", mailbox.name(), names::host().to_lowercase()))
    }
}

#[derive(clap::Args)]
pub struct Claim {
    /// Files, folders or globs, relative to the repository's root
    #[arg(value_name = "PATH", required_unless_present = "path")]
    paths: Vec<String>,
    /// The same, as a flag; repeatable
    #[arg(long, num_args = 1..)]
    path: Vec<String>,
    /// How long it lasts: minutes, or a time such as 2h
    #[arg(long, default_value = "60")]
    ttl: String,
    #[command(flatten)]
    repo: Repo,
    #[command(flatten)]
    holder: Holder,
}

impl Claim {
    pub(super) async fn run(self, session: &Session) -> Result<Done> {
        let ttl = if self.ttl.parse::<u32>().is_ok() { self.ttl + "m" } else { self.ttl };
        let term = SignedDuration::from_millis(ttl.parse::<muster_protocol::Span>().map_err(bad_input)?.millis());
        let (mailbox, store) = session.open().await?;
        let paths = [self.paths, self.path].concat();
        let done = match store.claim(&RepoKey::of(&self.repo.repo)?, &self.holder.name(&mailbox), &paths, term)? {
            Ok(claim) => Done::new(json!(claim), format!("{}  {claim}", claim.id)),
            Err(others) => {
                let lines: Vec<_> = others.iter().map(|claim| format!("Not claimed: {claim}")).collect();
                Done::new(json!({"blocked_by": others}), lines.join("\n")).with_code(1)
            }
        };
        Ok(session.publish(&store, done).await)
    }
}

impl Repo {
    pub(super) async fn list(self, session: &Session) -> Result<Done> {
        let claims = session.open().await?.1.claims(&RepoKey::of(&self.repo)?);
        let lines: Vec<_> = claims.iter().map(|claim| format!("{}  {claim}", claim.id)).collect();
        Ok(Done::new(json!(claims), if lines.is_empty() { "No claims.".into() } else { lines.join("\n") }))
    }
}

#[derive(clap::Args)]
pub struct Release {
    /// The claim's id
    id: String,
    /// Release it although someone else holds it
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    holder: Holder,
    /// Not needed: an id names its claim in any repository
    #[arg(long = "repo", hide = true)]
    _repo: Option<PathBuf>,
}

impl Release {
    pub(super) async fn run(self, session: &Session) -> Result<Done> {
        let (mailbox, store) = session.open().await?;
        let claim = store.release(&self.id, &self.holder.name(&mailbox), self.force)?;
        Ok(session.publish(&store, Done::new(json!(claim), format!("Released {}", claim.paths.join(", ")))).await)
    }
}
