//! Work that changes files: do it, commit it, and check it.

use muster_protocol::{Authoring, Check, MaterialBody, Merge, Performer, Reply, Saved};

use super::{add_material, conversation_folder, perform, start_services};
use crate::gates::{self, Round, Stage};
use crate::guards;
use crate::task::{Halt, Place, Task, Wanted};

pub async fn author(task: &mut Task, input: &Merge, mut authoring: Authoring) -> Result<(), Halt> {
    let input = task.merge(input).await?;
    let mut performer = authoring.performer.take();
    let prefer = performer.as_ref().and_then(|performer| conversation_folder(task, performer));
    let place = task.enter(&input, Wanted::Author(prefer)).await?;
    let is_carried = match &authoring.carry {
        Some(saved) => carry(task, saved, performer.as_mut()).await?,
        None => false,
    };

    if let Some(performer) = &mut performer {
        match task.set_up(&place).await? {
            // The earlier work may be what broke it, and only the author can mend that.
            Some(failure) if is_carried => add_material(performer, "Setup fails", MaterialBody::Text(failure.message)),
            Some(failure) => return Err(Halt::Failed(failure)),
            None => start_services(task, &place, performer).await?,
        }
        perform(task, &place, performer, None).await?;
        if matches!(&task.report.reply, Some(Reply::Execute(reply)) if reply.question.is_some()) {
            return task.save(None).await.map(drop);
        }
    }

    let mut changed = task.save(Some(&authoring.message)).await?;
    if !changed.is_empty() && format(task, &place, &authoring.message, &changed).await? {
        changed = task.save(Some(&authoring.message)).await?;
    }
    check(task, &place, &input, &changed, &authoring).await
}

/// Starts from earlier work, and says whether that could be done.
async fn carry(task: &mut Task, saved: &Saved, performer: Option<&mut Performer>) -> Result<bool, Halt> {
    let obtained = task.obtain([&saved.commit]).await;
    let Some(performer) = performer else {
        obtained?;
        return match task.worktree()?.carry(saved).await? {
            true => Ok(true),
            false => Err(Halt::failed("The saved work conflicts with what it must now build on; rerun the subtask.")),
        };
    };
    if let Err(Halt::Failed(failure)) = &obtained {
        task.transcript.notice(format!("Starting without the earlier files: {}", failure.message));
        let text = "The files of the earlier attempt were lost with its machine. Start afresh.";
        add_material(performer, "The earlier attempt", MaterialBody::Text(text.into()));
        return Ok(false);
    }
    obtained?;
    let is_carried = task.worktree()?.carry(saved).await?;
    if !is_carried {
        let title = "Your earlier changes, which conflict with the files as they are now and were not applied";
        add_material(performer, title, MaterialBody::Diff { from: saved.input.clone(), to: saved.commit.clone() });
    }
    Ok(is_carried)
}

/// Runs the project's formatter, and says whether there is anything left to save. What it does to files that the
/// author did not change is undone, since that would count against the author's scope.
async fn format(task: &mut Task, place: &Place, message: &str, changed: &[String]) -> Result<bool, Halt> {
    let Some(format) = task.context.config.format.clone().filter(|format| !format.is_empty()) else { return Ok(false) };
    if task.set_up(place).await?.is_some() {
        return Ok(false);
    }
    let ran = task.run_step(place, "the formatter", &format).await?;
    if !ran.ending.success() {
        task.transcript.notice(format!("The formatter {}; the work goes on to its checks.", ran.ending));
    }
    let (workspace, worktree) = (task.workspace()?, task.worktree()?);
    let Some(formatted) = worktree.save(message).await? else { return Ok(true) };
    let mut strays = Vec::new();
    for change in workspace.changes(worktree.input(), &formatted).await? {
        let is_stray = |path: &String| changed.binary_search(path).is_err();
        match (change.old_path, change.new_path) {
            (Some(old), _) if is_stray(&old) => strays.push(old),
            (None, Some(new)) if is_stray(&new) => muster_host::disk::remove(&place.folder.join(new))?,
            _ => {}
        }
    }
    worktree.restore(strays).await?;
    Ok(true)
}

/// Judges the saved work. Each step is paid for only if those before it let the work through.
async fn check(
    task: &mut Task,
    place: &Place,
    input: &str,
    changed: &[String],
    authoring: &Authoring,
) -> Result<(), Halt> {
    let is_held = |task: &Task| task.report.checks.iter().any(Check::is_red);
    let commit = task.report.commit.clone();
    let rules = guards::Rules::of(authoring, &task.context.config.guards, task.transcript.redactor());
    task.report.checks =
        guards::check(&task.workspace()?, commit.as_deref(), std::mem::take(&mut task.changes), rules).await;

    let Some(commit) = commit.filter(|_| !is_held(task)) else { return Ok(()) };
    let workspace = task.workspace()?;
    let is_same = |other: &String| workspace.tree_of(other).ok() == workspace.tree_of(&commit).ok();
    let failed = authoring.failed.iter().filter(|check| check.commit.as_ref().is_some_and(is_same));
    task.report.checks.extend(failed.map(|check| Check { commit: Some(commit.clone()), ..check.clone() }));
    if is_held(task) {
        task.transcript
            .notice("The files are the same as those that have just failed, so the gates are not run again.");
        return Ok(());
    }
    let checks = Round::new(task, Stage::Attempt, &commit, changed, &authoring.baseline)?.run(task, place).await?;
    task.report.checks.extend(checks.clone());

    if authoring.tdd && !is_held(task) {
        let proof = gates::prove(task, place, input, &commit, &checks).await?;
        task.report.checks.push(proof);
    }
    Ok(())
}
