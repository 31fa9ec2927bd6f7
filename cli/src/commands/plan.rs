//! `plan`: export, edit and check plans.

use std::path::PathBuf;
use std::process::ExitCode;

use muster_formats::read;
use muster_protocol::{Action, Plan};

use super::GoalId;
use crate::client::Client;
use crate::ui::prompt::Prompt;
use crate::{exit, follow, input, ui};

#[derive(clap::Subcommand)]
pub enum PlanCommand {
    /// Print a goal's plan as a plan file
    #[command(after_help = "Example:\n  muster plan export 3fa9c1 > plan.yaml")]
    Export(GoalId),
    /// Change a plan that awaits approval, in $EDITOR or from a file
    #[command(after_help = "Example:\n  muster plan edit 3fa9c1 --file plan.yaml")]
    Edit {
        #[command(flatten)]
        goal: GoalId,
        /// The new plan; - for stdin
        #[arg(long, short)]
        file: Option<PathBuf>,
    },
    /// Check a plan file's fields and dependencies; needs no server
    #[command(after_help = "Example:\n  muster plan check plan.yaml")]
    Check {
        /// The plan; - for stdin
        file: PathBuf,
    },
}

pub async fn run(command: PlanCommand, json: bool) -> anyhow::Result<ExitCode> {
    match command {
        PlanCommand::Export(goal) => {
            let plan: Plan = Client::connect()?.get(&["goals", &goal.id, "plan"]).send().await?;
            if json {
                ui::json(&plan);
            } else {
                ui::write_exactly(&read::to_yaml(&plan)?);
            }
            Ok(exit::DONE)
        }
        PlanCommand::Edit { goal, file } => {
            let plan = file.as_deref().map(input::plan).transpose()?;
            let client = Client::connect()?;
            let goal = client.goal(&goal.id).await?;
            let edited = match plan {
                Some(plan) => {
                    client.act(&goal.head.id, &Action::EditPlan { plan_version: goal.plan_version, plan }).await?
                }
                None => follow::edit_plan(&client, &goal, Prompt::open().as_mut()).await?,
            };
            ui::result(json, &edited, ui::goal::report)
        }
        PlanCommand::Check { file } => ui::result(json, &input::plan(&file)?, |plan| {
            format!("{}, with sound fields and dependencies.", ui::text::count(plan.subtasks.len(), "subtask"))
        }),
    }
}
