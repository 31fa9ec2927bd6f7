//! `diff`: a goal's change, to read or to apply.

use std::process::ExitCode;

use anyhow::Context;
use muster_host::git::{Git, GitOutput};
use muster_protocol::api::{Diff, FileDiff};

use super::GoalId;
use crate::client::Client;
use crate::ui::text::{self, table};
use crate::{exit, ui};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  muster diff 3fa9c1 --stat\n  muster diff 3fa9c1 flag | git apply")]
pub struct ShowDiff {
    #[command(flatten)]
    goal: GoalId,
    /// Only this subtask's change
    key: Option<String>,
    /// List the files, with the lines added and removed
    #[arg(long)]
    stat: bool,
}

pub async fn diff(args: ShowDiff, json: bool) -> anyhow::Result<ExitCode> {
    let client = Client::connect()?;
    let diff: Diff = client.get(&["goals", &args.goal.id, "diff"]).query("subtask", args.key).send().await?;
    if json || args.stat {
        let row = |file: &FileDiff| {
            [
                file.path.clone(),
                ui::good(format!("+{}", file.added)).to_string(),
                ui::bad(format!("-{}", file.removed)).to_string(),
            ]
        };
        return ui::result(json, &diff, |diff| {
            table(&[], diff.files.iter().map(row)) + &text::count(diff.files.len(), "file")
        });
    }
    if diff.files.is_empty() {
        note!("No file changed.");
    }
    if !console::user_attended() {
        ui::write_exactly(&exact_patch(&client, &args.goal.id, diff).await?);
        return Ok(exit::DONE);
    }
    for file in &diff.files {
        ui::write_result(&file.patch.lines().map(patch_line).collect::<String>());
        if file.truncated {
            note!(
                "{} is too large to show whole; see `git diff {} {} -- {}`",
                file.path,
                diff.from,
                diff.to,
                text::quoted(&file.path)
            );
        }
    }
    Ok(exit::DONE)
}

/// A patch that `git apply` takes. The API's is text of a bounded size, so for other files git is asked.
async fn exact_patch(client: &Client, id: &str, Diff { from, to, files }: Diff) -> anyhow::Result<Vec<u8>> {
    let is_inexact = |file: &&FileDiff| {
        file.truncated || file.patch.contains("\nBinary files ") || file.patch.contains(char::REPLACEMENT_CHARACTER)
    };
    let Some(file) = files.iter().find(is_inexact) else {
        return Ok(files.into_iter().flat_map(|file| file.patch.into_bytes()).collect());
    };
    let repo = client.goal(id).await?.head.repo;
    let git = Git::new(&repo).command(["diff-tree", "-r", "-p", "--binary", "--find-renames", "--end-of-options"]);
    git.args([&from, &to, "--"]).output().await.and_then(GitOutput::checked).with_context(|| {
        format!(
            "{} is too large or not UTF-8 text, so its patch needs the repository; where {repo} is, run `git diff --binary {from} {to}`",
            file.path
        )
    })
}

fn patch_line(line: &str) -> String {
    let styled = match line.as_bytes() {
        [b'+', b'+', b'+', b' ', ..] | [b'-', b'-', b'-', b' ', ..] | [b'd', ..] => ui::bold(line),
        [b'+', ..] => ui::good(line),
        [b'-', ..] => ui::bad(line),
        [b'@', ..] => ui::styled(line).cyan(),
        _ => ui::styled(line),
    };
    format!("{styled}\n")
}
