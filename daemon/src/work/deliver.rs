//! Work on a goal's branch: making it, accepting it into its target, and adding its notes.

use std::collections::BTreeMap;

use muster_protocol::{AcceptOptions, AgentTurn, Check, CheckOutcome, Merge, NoteFile, Published, Reply, Unsnapping};

use crate::gates::{Round, Stage};
use crate::task::{Halt, Task, Wanted};
use crate::workspace::{AcceptStyle, Acceptance};

pub async fn deliver(
    task: &mut Task,
    input: &Merge,
    branch: &str,
    published: Option<Published>,
    unsnapping: Option<Unsnapping>,
    baseline: &[Check],
) -> Result<(), Halt> {
    let merged = task.merge(input).await?;
    let start = unsnapping.as_ref().map(|terms| &terms.start);
    task.obtain(published.as_ref().map(|published| &published.head).into_iter().chain(start)).await?;
    let workspace = task.workspace()?;
    let delivery = workspace.delivery(&merged, published.as_ref(), unsnapping.as_ref()).await?;
    if let Some(terms) = &unsnapping {
        if !terms.allows(&delivery.entangled) {
            return Err(Halt::Entangled(delivery.entangled.into_iter().collect()));
        }
        task.report.commit = (delivery.start != terms.start).then(|| delivery.start.clone());
    }
    delivery.notes.iter().for_each(|note| task.transcript.notice(note));
    task.report.reply = (!delivery.notes.is_empty()).then(|| Reply::Text(delivery.notes.join("\n")));
    let Some(head) = delivery.head else {
        // Work that has since been undone must not stay on the branch.
        if let Some(published) = &published {
            workspace.publish(branch, Some(published), &delivery.start).await?;
        }
        return Ok(());
    };

    let base = task.context.base.clone();
    let tested = final_gates(task, Stage::Deliver, &base, &delivery.tested, baseline).await;
    task.check_stop()?;
    task.report.published = Some(workspace.publish(branch, published.as_ref(), &head).await?);
    tested
}

/// Runs every gate that the change from `from` to `commit` calls for, where no agent has been.
async fn final_gates(task: &mut Task, stage: Stage, from: &str, commit: &str, baseline: &[Check]) -> Result<(), Halt> {
    let has_scopes = task.context.config.gates.iter().any(|gate| !gate.paths.is_empty());
    let changed = if has_scopes { task.changed_paths(from, commit).await? } else { Vec::new() };
    let round = Round::new(task, stage, commit, &changed, baseline)?;
    task.report.checks = match round.known(task)? {
        Some(checks) => checks,
        None => {
            let place = task.enter(commit, Wanted::Trusted).await?;
            round.run(task, &place).await?
        }
    };
    Ok(())
}

pub async fn accept(
    task: &mut Task,
    published: &Published,
    target: &str,
    style: AcceptStyle,
    options: &AcceptOptions,
    message: &str,
    baseline: &[Check],
) -> Result<(), Halt> {
    task.obtain([&published.head]).await?;
    let (workspace, branch) = (task.workspace()?, &published.branch);
    // Two at once would each move the target under the other.
    let _turn =
        task.unless_stopped(task.worker.shared(&format!("accept {}", task.context.project)).lock_owned()).await?;
    let mut text = match workspace.prepare_accept(published, target, style, message).await? {
        Acceptance::Conflict(conflict) => return Err(Halt::Conflict(conflict)),
        Acceptance::Already => format!("{target} already has the work of {branch}."),
        Acceptance::Ready(candidate) => {
            final_gates(task, Stage::Accept, &candidate.from, &candidate.commit, baseline).await?;
            let is_red = |check: &&Check| match check.outcome {
                // Verified work had no red gate, whatever its base had.
                CheckOutcome::AlreadyRed => !options.unverified,
                _ => check.is_red(),
            };
            if let Some(Check { name, summary, .. }) = task.report.checks.iter().find(is_red) {
                let message =
                    format!("The gate {name} fails on the merge with {target}, which was not moved: {summary}");
                return Err(Halt::failed(message));
            }
            task.check_stop()?;
            workspace.advance(&candidate).await?;
            let how = match style {
                AcceptStyle::Squash => "Squashed",
                _ if candidate.commit == published.head => "Fast-forwarded",
                _ => "Merged",
            };
            let text = format!("{how} {branch} into {target}, which is now at {:.12}.", candidate.commit);
            task.report.commit = Some(candidate.commit);
            text
        }
    };
    if options.push {
        let pushed = task.unless_stopped(workspace.push(target, &published.head)).await?;
        pushed.map_err(|error| Halt::failed(format!("{text} It was not pushed: {error:#}")))?;
        text += " Pushed it to origin.";
    }
    task.report.reply = Some(Reply::Text(text));
    Ok(())
}

pub async fn persist(
    task: &mut Task,
    published: &Published,
    folder: &str,
    files: Vec<NoteFile>,
    agent: Option<Box<AgentTurn>>,
    message: &str,
) -> Result<(), Halt> {
    task.obtain([&published.head]).await?;
    task.hide_copied_secrets().await?;
    let name =
        |file: &NoteFile| file.path.strip_prefix(folder).unwrap_or(&file.path).trim_start_matches('/').to_owned();
    let mut texts: BTreeMap<_, _> = files.into_iter().map(|file| (name(&file), file.text)).collect();
    if let Some(agent) = agent {
        let place = task.enter(&published.head, Wanted::Reader(task.conversation_folder(&agent))).await?;
        match task.perform_agent(&place.read_only(), &agent, BTreeMap::new()).await {
            Err(Halt::Failed(failure)) => {
                task.transcript.notice(format!("Writing the notes from the goal's records alone: {}", failure.message));
            }
            performed => performed?,
        }
        if let Some(Reply::Notes(notes)) = task.report.reply.take() {
            for file in notes.files {
                match name(&file) {
                    name if is_note(&name) => drop(texts.insert(name, file.text)),
                    name => task.transcript.notice(format!("`{name}` is not the name of a note, and is left out.")),
                }
            }
        }
    }
    let redactor = task.transcript.redactor();
    let files = texts.into_iter().map(|(path, text)| NoteFile { path, text: redactor.redact(&text).into_owned() });
    let published = task.workspace()?.persist(published, folder, files.collect(), message).await?;
    task.report.reply = Some(Reply::Text(format!("The notes are in {folder} on {}.", published.branch)));
    task.report.published = Some(published);
    Ok(())
}

fn is_note(path: &str) -> bool {
    let name = path.strip_prefix("plan/").or(path.strip_prefix("memory/")).and_then(|name| name.strip_suffix(".md"));
    let is_plain = |name: &str| name.chars().all(|c| c.is_alphanumeric() || "-_. ".contains(c));
    path == "progress.md" || name.is_some_and(|name| !name.is_empty() && !name.starts_with('.') && is_plain(name))
}
