//! `claim`, `claims` and `release`: keep agents out of files that a person is working on.

use std::process::ExitCode;

use muster_protocol::Span;
use muster_protocol::api::{Claim, NewClaim};

use crate::client::Client;
use crate::ui::text::{relative, short, table};
use crate::{input, ui};

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  muster claim src/billing/ \"migrations/*.sql\" --for 4h --note \"Renaming the ledger\""
)]
pub struct Hold {
    /// Folders, files or globs, from the top of the project
    #[arg(required = true)]
    paths: Vec<String>,
    #[command(flatten)]
    repo: input::Repo,
    /// How long to hold them [default: 2h]
    #[arg(long = "for", visible_alias = "ttl", value_name = "TIME")]
    ttl: Option<Span>,
    /// Why, for others to read
    #[arg(long)]
    note: Option<String>,
    /// Who holds them [default: your token's name]
    #[arg(long, value_name = "NAME")]
    holder: Option<String>,
}

pub async fn claim(args: Hold, json: bool) -> anyhow::Result<ExitCode> {
    let Hold { paths, repo, ttl, note, holder } = args;
    let request = NewClaim { repo: repo.name()?, paths, holder, ttl, note };
    ui::result(json, &Client::connect()?.post(&["claims"], &request).send().await?, |claim: &Claim| {
        let ends = claim.expires_at.map(|at| format!(" It ends {}.", relative(at))).unwrap_or_default();
        format!(
            "Claimed {}.{ends} {} ends it now.",
            claim.paths.join(", "),
            ui::command(format!("muster release {}", claim.id))
        )
    })
}

#[derive(clap::Args)]
pub struct List {
    /// Only this project's claims
    #[arg(long, value_name = "DIR")]
    repo: Option<std::path::PathBuf>,
    /// Add those that have ended, and who ended them
    #[arg(long)]
    all: bool,
}

pub async fn claims(args: List, json: bool) -> anyhow::Result<ExitCode> {
    let repo = args.repo.map(|repo| input::Repo { repo: Some(repo) }.name()).transpose()?;
    let claims: Vec<Claim> =
        Client::connect()?.get(&["claims"]).query("repo", repo).query("all", args.all).send().await?;
    let row = |claim: &Claim| {
        let ends = match (claim.released_at, &claim.released_by, claim.expires_at) {
            (Some(at), Some(by), _) => format!("{}, by {by}", relative(at)),
            (Some(at), None, _) | (None, _, Some(at)) => relative(at),
            (None, _, None) => "with its task".to_owned(),
        };
        let why = claim.note.clone().or_else(|| claim.goal.as_ref().map(|goal| format!("goal {}", short(goal))));
        [claim.id.clone(), claim.holder.clone(), claim.paths.join(", "), ends, why.unwrap_or_default()]
    };
    ui::result(json, &claims, |claims| match claims.len() {
        0 => "No claims.".to_owned(),
        _ => table(&["ID", "HOLDER", "PATHS", "ENDS", "WHY"], claims.iter().map(row)),
    })
}

#[derive(clap::Args)]
pub struct Release {
    /// The claim, from `muster claims`
    id: String,
}

pub async fn release(args: Release, json: bool) -> anyhow::Result<ExitCode> {
    Client::connect()?.delete(&["claims", &args.id]).send::<()>().await?;
    ui::result(json, &serde_json::json!({ "released": args.id }), |_| "Released.".to_owned())
}
