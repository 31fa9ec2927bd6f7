//! `guards`: how a repository's past commits would have fared.

use std::process::ExitCode;
use std::sync::Arc;

use muster_daemon::guards::{Replayed, replay};
use muster_daemon::workspace::Workspaces;
use muster_host::home::Home;
use serde::Serialize;

use crate::exit::bad_input;
use crate::ui::text::one_line;
use crate::{input, ui};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  muster guards\n  muster guards main..HEAD")]
pub struct Guards {
    /// A revision with its history, or FROM..TO
    #[arg(default_value = "HEAD")]
    range: String,
    /// How many of the newest commits to judge
    #[arg(long, default_value_t = 500)]
    limit: usize,
    #[command(flatten)]
    repo: input::Repo,
}

#[derive(Serialize)]
struct Report {
    commits: usize,
    stopped: Vec<Replayed>,
}

pub async fn guards(args: Guards, json: bool) -> anyhow::Result<ExitCode> {
    let top = args.repo.top()?;
    let config = muster_daemon::config::project(&top).map_err(bad_input)?.guards;
    let workspace = Workspaces::new(Home::locate()?, &Default::default(), 1).open(&top, Arc::default())?;
    let mut stopped = replay(&workspace, &args.range, args.limit, config).await.map_err(bad_input)?;
    let commits = stopped.len();
    stopped.retain(|commit| !commit.stops.is_empty());
    ui::result(json, &Report { commits, stopped }, describe)
}

fn describe(report: &Report) -> String {
    let mut text = String::new();
    for commit in &report.stopped {
        text += &format!("{} {}\n", ui::bold(&commit.commit[..10]), one_line(&commit.subject, 80));
        for check in &commit.stops {
            let first = check
                .findings
                .first()
                .map(|first| format!("{} {}", first.path.as_deref().unwrap_or(""), first.problem));
            text +=
                &format!("  {}: {}\n", ui::warn(&check.name), one_line(first.as_ref().unwrap_or(&check.summary), 160));
        }
    }
    let share = 100.0 * report.stopped.len() as f64 / report.commits.max(1) as f64;
    text + &format!(
        "The guards would have stopped {} of {} commits ({share:.1}%).",
        report.stopped.len(),
        report.commits
    )
}
