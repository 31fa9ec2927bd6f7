//! `try` and `takeover`: a worktree for the person.

use std::path::Path;
use std::process::{ExitCode, ExitStatus};

use anyhow::{Context, ensure};
use muster_host::home::Home;
use muster_protocol::api::{Checkin, Checkout, NewCheckout};
use muster_protocol::{Action, Goal, Subtask};

use super::{GoalId, SubtaskKey};
use crate::client::{Client, variable};
use crate::ui::prompt::Prompt;
use crate::ui::text::{quoted, short};
use crate::{exit, ui};

#[derive(clap::Args)]
pub struct Try {
    #[command(flatten)]
    goal: GoalId,
    /// A command to run there
    #[arg(last = true)]
    command: Vec<String>,
}

pub async fn try_out(args: Try, json: bool) -> anyhow::Result<ExitCode> {
    let client = Client::connect()?;
    let checkout: Checkout = client.post(&["goals", &args.goal.id, "checkout"], &NewCheckout::default()).send().await?;
    if args.command.is_empty() {
        return ui::result(json, &checkout, |checkout| checkout.path.clone());
    }
    let status = run_in(&checkout.path, &args.command, [], json).await?;
    if json {
        ui::json(&serde_json::json!({ "path": checkout.path, "exit_code": status.code() }));
    }
    Ok(exit::done_if(status.success()))
}

#[derive(clap::Args)]
#[command(after_help = "When you leave, your changes become the subtask's result and are verified as usual.
With no terminal, the worktree's path is printed; hand it back with --done.

Examples:
  muster takeover 3fa9c1 flag
  muster takeover 3fa9c1 flag -- code --wait .
  muster takeover 3fa9c1 flag --done \"$worktree\" --result \"Fixed the parser by hand\"")]
pub struct Takeover {
    #[command(flatten)]
    subtask: SubtaskKey,
    /// Open a shell, not the runtime's own CLI
    #[arg(long)]
    shell: bool,
    /// Hand back this worktree, from an earlier takeover
    #[arg(long, value_name = "DIR", conflicts_with_all = ["shell", "command"])]
    done: Option<std::path::PathBuf>,
    /// Let the agent go on, without your changes
    #[arg(long, conflicts_with_all = ["shell", "command", "done", "result"])]
    abandon: bool,
    /// What you did, for the verifier and the work that builds on it
    #[arg(long, value_name = "TEXT")]
    result: Option<String>,
    /// A command to run there, in place of the runtime's CLI
    #[arg(last = true)]
    command: Vec<String>,
}

pub async fn takeover(args: Takeover, json: bool) -> anyhow::Result<ExitCode> {
    let (client, id, key) = (Client::connect()?, &args.subtask.goal.id, &args.subtask.key);
    let watch = ui::command(format!("muster wait {}", short(id)));
    if args.abandon {
        let goal = client.act(id, &Action::HandBack { key: key.clone(), saved: None, result: None }).await?;
        return ui::result(json, &goal, |_| format!("The agent goes on. {watch} watches the goal."));
    }
    let path = match &args.done {
        Some(path) => path.canonicalize().unwrap_or_else(|_| path.clone()).display().to_string(),
        None => {
            let request = NewCheckout { subtask: Some(key.clone()) };
            let checkout: Checkout = client.post(&["goals", id, "checkout"], &request).send().await?;
            let later = format!("muster takeover {} {} --done {}", short(id), quoted(key), quoted(&checkout.path));
            if !work_in(&client, &checkout, &args, json).await? {
                note!("The subtask is yours. Hand it back with {}", ui::command(later));
                return ui::result(json, &checkout, |checkout| checkout.path.clone());
            }
            checkout.path
        }
    };
    let checkin = Checkin { subtask: key.clone(), path, result: args.result };
    let goal: Goal = client.post(&["goals", id, "checkin"], &checkin).send().await?;
    ui::result(json, &goal, |_| format!("Handed back. {watch} watches the goal."))
}

/// Whether the person has finished.
async fn work_in(client: &Client, checkout: &Checkout, args: &Takeover, json: bool) -> anyhow::Result<bool> {
    if !args.command.is_empty() {
        return Ok(run_in(&checkout.path, &args.command, [], json).await?.success());
    }
    let Some(mut prompt) = Prompt::open() else { return Ok(false) };
    note!("You are in {}. Exit when you are done.", checkout.path);
    if args.shell || checkout.command.is_empty() {
        run_in(&checkout.path, &[variable("SHELL").unwrap_or_else(|| "sh".to_owned())], [], json).await?;
    } else {
        // The conversation is found through the same settings that the runtime had.
        let subtask: Subtask =
            client.get(&["goals", &args.subtask.goal.id, "subtasks", &args.subtask.key]).send().await?;
        let mut runtimes = muster_daemon::config::machine(&Home::locate()?)?.runtimes.unwrap_or_default();
        let env =
            subtask.state.runtime.and_then(|name| runtimes.remove(&name)).into_iter().flat_map(|runtime| runtime.env);
        run_in(&checkout.path, &checkout.command, env, json).await?;
    }
    let typed = prompt.ask("Hand this work back to be verified? [Y/n]").await;
    Ok(typed.is_some_and(|typed| !typed.to_lowercase().starts_with('n')))
}

async fn run_in(
    folder: &str,
    argv: &[String],
    env: impl IntoIterator<Item = (String, String)>,
    json: bool,
) -> anyhow::Result<ExitStatus> {
    ensure!(Path::new(folder).is_dir(), "the worktree {folder} is on the daemon's machine; run this command there");
    let mut command = tokio::process::Command::new(&argv[0]);
    command.args(&argv[1..]).envs(env).env_remove("MUSTER_TOKEN").current_dir(folder);
    if json {
        command.stdout(std::io::stderr());
    }
    // Ctrl-C is meant for the program.
    let _interrupts = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt())?;
    command.status().await.with_context(|| format!("cannot run `{}` in {folder}", argv[0]))
}
