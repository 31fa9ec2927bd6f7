//! `list`, `show` and `wait`: look at goals.

use std::process::ExitCode;

use muster_protocol::api::{BranchState, GoalPage};
use muster_protocol::{Disposition, Goal, GoalStatus, Subtask};

use super::GoalId;
use crate::client::Client;
use crate::ui::text::{self, indent, joined};
use crate::{follow, input, ui};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  muster list --repo . --status failed\n  muster list cache")]
pub struct List {
    /// Only goals with these words
    search: Option<String>,
    /// Only goals in this state, such as running or completed
    #[arg(long)]
    status: Option<GoalStatus>,
    /// Only this project's goals
    #[arg(long, value_name = "DIR")]
    repo: Option<std::path::PathBuf>,
    /// The most goals to list
    #[arg(long, short = 'n', default_value_t = 20, value_name = "N")]
    limit: u32,
    /// Only goals older than this one
    #[arg(long, value_name = "CURSOR")]
    before: Option<String>,
}

pub async fn list(args: List, json: bool) -> anyhow::Result<ExitCode> {
    let repo = args.repo.map(|repo| input::Repo { repo: Some(repo) }.name()).transpose()?;
    let call = Client::connect()?.get(&["goals"]).query("q", args.search).query("status", args.status);
    let page: GoalPage =
        call.query("repo", repo).query("limit", args.limit).query("before", args.before).send().await?;
    ui::result(json, &page, |page| match (&page.goals[..], &page.next) {
        ([], _) => format!("No goals. Start one with {}.", ui::command("muster run \"...\"")),
        (goals, None) => ui::goal::list(goals),
        (goals, Some(next)) => {
            format!("{}{}", ui::goal::list(goals), ui::dim(format!("For older goals, add --before {next}")))
        }
    })
}

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  muster show 3fa9c1\n  muster show 3fa9c1 review")]
pub struct Show {
    #[command(flatten)]
    goal: GoalId,
    /// Show this subtask's result, checks and denials
    key: Option<String>,
}

pub async fn show(args: Show, json: bool) -> anyhow::Result<ExitCode> {
    let (client, id) = (Client::connect()?, &args.goal.id);
    if let Some(key) = &args.key {
        return ui::result(json, &client.get(&["goals", id, "subtasks", key]).send().await?, subtask);
    }
    let mut goal = client.goal(id).await?;
    let mut notices = goal.notices.clone();
    // How the branch stands is a daemon's to say, and the goal can be shown without one.
    if goal.head.disposition == Some(Disposition::Open)
        && let Ok(branch) = client.get(&["goals", id, "branch"]).send::<BranchState>().await
    {
        if branch.merged || branch.tip.is_none() {
            goal = client.goal(id).await?;
        } else if !branch.conflicts.is_empty() {
            let files = branch.conflicts.join(", ");
            notices.push(format!(
                "the branch conflicts with its target in {files}; `muster accept --fix` sends that back"
            ));
        }
    }
    ui::result(json, &goal, |goal: &Goal| {
        let notices: String = notices.iter().map(|notice| ui::goal::notice(notice)).collect();
        format!(
            "{}\n{}\n{notices}\n{}",
            ui::goal::heading(&goal.head),
            ui::dim(&goal.head.repo),
            ui::goal::report(goal)
        )
    })
}

fn subtask(subtask: &Subtask) -> String {
    let state = &subtask.state;
    let optional =
        [&state.waiting_for, &state.role, &state.runtime, &state.model].map(|fact| fact.clone().unwrap_or_default());
    let counts = [text::count(state.attempts as usize, "attempt"), text::usage(&state.usage)];
    let mut shown = format!(
        "{}\n{}\n",
        ui::bold(&subtask.title),
        joined([state.status.to_string()].iter().chain(&optional).chain(&counts))
    );
    for (heading, body) in [
        ("Objective", subtask.plan.spec.clone()),
        ("Command", subtask.plan.run.as_ref().map(ToString::to_string).unwrap_or_default()),
        ("Acceptance", subtask.plan.acceptance.join("\n")),
        ("Result", subtask.result.clone().unwrap_or_default()),
        ("Error", state.error.clone().unwrap_or_default()),
        ("Checks", ui::goal::checks(&subtask.checks)),
        ("Denied", subtask.denials.join("\n")),
        ("Commit", subtask.commit.clone().unwrap_or_default()),
    ] {
        if !body.trim().is_empty() {
            shown += &format!("\n{}\n{}", ui::dim(heading), indent(&body, 2));
        }
    }
    shown
}

pub async fn wait(args: GoalId, json: bool) -> anyhow::Result<ExitCode> {
    let client = Client::connect()?;
    let goal = client.goal(&args.id).await?;
    follow::to_end(&client, goal, json).await
}
