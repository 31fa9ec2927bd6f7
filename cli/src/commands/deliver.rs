//! What to do with a finished goal's branch.

use std::process::ExitCode;

use muster_protocol::{AcceptOptions, Action};

use super::{GoalId, checkout};
use crate::client::Client;
use crate::ui::text::short;
use crate::{exit, ui};

#[derive(clap::Subcommand)]
pub enum Deliver {
    /// Get a set-up worktree of a goal's result
    #[command(after_help = "Examples:\n  cd \"$(muster try 3fa9c1)\"\n  muster try 3fa9c1 -- npm run dev")]
    Try(checkout::Try),
    /// Merge a goal into its target, if the gates pass on the merge
    #[command(
        after_help = "Examples:\n  muster accept 3fa9c1\n  muster accept 3fa9c1 --target release --squash --push"
    )]
    Accept {
        #[command(flatten)]
        goal: GoalId,
        /// The branch to merge into [default: the one checked out when the goal began]
        #[arg(long, value_name = "BRANCH")]
        target: Option<String>,
        /// Make one commit of the whole goal
        #[arg(long)]
        squash: bool,
        /// Then push the target
        #[arg(long)]
        push: bool,
        /// Accept work that no verifier or gate has passed
        #[arg(long)]
        unverified: bool,
        /// Send a conflict with the target back as a verified fix
        #[arg(long)]
        fix: bool,
    },
    /// Push a goal's branch and open a pull request, through gh or glab
    #[command(after_help = "Example:\n  muster pr 3fa9c1 --draft")]
    Pr {
        #[command(flatten)]
        goal: GoalId,
        /// Open it as a draft
        #[arg(long)]
        draft: bool,
    },
    /// Push a goal's branch to origin
    #[command(after_help = "Example:\n  muster push 3fa9c1")]
    Push(GoalId),
    /// Commit a goal's plan, progress and lessons under docs/task on its branch
    #[command(after_help = "Example:\n  muster persist 3fa9c1")]
    Persist {
        #[command(flatten)]
        goal: GoalId,
        /// Write them from the goal's records alone
        #[arg(long)]
        no_model: bool,
    },
    /// Decide against a goal's result, so that it leaves the inbox
    #[command(after_help = "Example:\n  muster discard 3fa9c1")]
    Discard(GoalId),
}

impl Deliver {
    pub async fn run(self, json: bool) -> anyhow::Result<ExitCode> {
        match self {
            Self::Try(args) => checkout::try_out(args, json).await,
            Self::Accept { goal, target, squash, push, unverified, fix } => {
                errand(&goal.id, Action::Accept(AcceptOptions { target, squash, push, unverified, fix }), json).await
            }
            Self::Pr { goal, draft } => errand(&goal.id, Action::PullRequest { draft }, json).await,
            Self::Push(goal) => errand(&goal.id, Action::Push, json).await,
            Self::Persist { goal, no_model } => errand(&goal.id, Action::Persist { no_model }, json).await,
            Self::Discard(goal) => {
                let goal = Client::connect()?.act(&goal.id, &Action::Discard).await?;
                ui::result(json, &goal, |goal| format!("Discarded {}.", ui::goal::heading(&goal.head)))
            }
        }
    }
}

async fn errand(id: &str, action: Action, json: bool) -> anyhow::Result<ExitCode> {
    let client = Client::connect()?;
    let started = client.act(id, &action).await?;
    if let Some(errand) = started.errand.filter(|errand| errand.ok.is_none() && console::user_attended_stderr()) {
        note!("{}", ui::dim(format!("{}…", ui::tree::activity(errand.kind))));
    }
    let goal = client.settled(id).await?;
    let done = goal.errand.as_ref().is_some_and(|errand| errand.ok == Some(true));
    let mut said =
        goal.errand.as_ref().map(|errand| ui::goal::checks(&errand.checks) + &errand.message).unwrap_or_default();
    if goal.head.stalled {
        said += &format!("\nThe goal needs you first: {}", ui::command(format!("muster show {}", short(id))));
    }
    if !done {
        note!("{} {}", ui::bad("not done:"), said.trim());
    }
    if json || done {
        ui::result(json, &goal, |_| said)?;
    }
    Ok(if goal.head.stalled { ExitCode::from(exit::NEEDS_PERSON) } else { exit::done_if(done) })
}
