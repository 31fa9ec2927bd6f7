//! Reads and errands that the server asks for, and that take no slot.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use muster_host::git::{self, Git};
use muster_protocol::api::Checkout;
use muster_protocol::link::{Inspection, ProjectOffer, Request, Response, ToServer, Want};
use muster_protocol::{Conversation, GoalContext, Merge, ProjectConfig, Report, Saved, Switch};

use crate::link::Connection;
use crate::task::{self, Halt, Task, Wanted};
use crate::worker::Worker;
use crate::workspace::Leftovers;
use crate::{blocking, config, mcp_file, roles};

pub async fn answer(worker: &Arc<Worker>, connection: &Connection, request: Request) -> Result<Response> {
    Ok(match request {
        Request::Inspect { repo, base, include_dirty, goal } => {
            let (inspection, ()) = tokio::join!(
                inspect(worker, Path::new(&repo), base, include_dirty, goal.clone()),
                worker.probe_runtimes()
            );
            let inspection = inspection?;
            if let Some(goal) = goal.filter(|_| worker.is_remote) {
                share_base(worker, connection, goal, &inspection).await?;
            }
            Response::Inspect(Box::new(inspection))
        }
        Request::Diff { context, from, to } => {
            let workspace = worker.workspace(Arc::new(context.clone()))?;
            for commit in [&to, &from] {
                let obtained = task::obtain(worker, &workspace, &context, commit);
                worker.stopping.run_until_cancelled(obtained).await.context("the daemon is stopping")??;
            }
            Response::Diff(workspace.diff(&from, &to).await?)
        }
        Request::Branch { context, published, target } => {
            Response::Branch(worker.workspace(Arc::new(context))?.branch_state(&published, target.as_deref()).await?)
        }
        Request::Checkout { context, input, carry, conversation } => {
            let report = Report { task: "checkout".into(), ..Report::default() };
            let opened = Task::new(worker, Arc::new(context), report, worker.stopping.child_token()).await;
            let mut task = opened.map_err(explain)?;
            let checkout = check_out(&mut task, &input, carry, conversation).await;
            task.close().await;
            Response::Checkout(checkout.map_err(explain)?)
        }
        Request::Checkin { context, path } => {
            let message = format!("Changes made by hand\n\nMuster-Goal: {}", context.goal);
            let worktree = worker.workspace(Arc::new(context))?.reclaim(Path::new(&path)).await?;
            let saved = worktree.save(&message).await?.map(|commit| Saved { input: worktree.input().clone(), commit });
            worktree.release(Leftovers::None).await?;
            Response::Checkin(saved)
        }
        Request::Gc { mut goals, apply } => {
            goals.retain_mut(|goal| {
                worker.checkout(&goal.context).map(|repo| goal.context.repo = repo.to_string_lossy().into()).is_ok()
            });
            if apply {
                worker.prune();
            }
            Response::Gc(worker.workspaces.gc(goals, apply).await?)
        }
        Request::Bundle(Want { context, commit, have }) => {
            let workspace = worker.workspace(Arc::new(context))?;
            ensure!(workspace.has(&commit), "this daemon lacks commit {commit}");
            let bundle = task::make_bundle(worker, &workspace, &commit, have).await?;
            let sha256 = bundle.context("the daemon that asks has that commit already")?;
            connection.upload(&worker.blobs, &sha256).await?;
            Response::Bundle(sha256)
        }
    })
}

async fn inspect(
    worker: &Worker,
    folder: &Path,
    base: Option<String>,
    include_dirty: bool,
    goal: Option<String>,
) -> Result<Inspection> {
    let top = git::top_level(folder);
    let is_offered = {
        let offer = worker.offer.borrow();
        offer.any_repo || top.as_ref().is_ok_and(|top| offer.projects.iter().any(|project| *top == *project.repo))
    };
    ensure!(is_offered, "the daemon {} does not offer {}; start it with --repo", worker.name, folder.display());
    ensure!(folder.is_dir(), "there is no folder {}; name a git repository", folder.display());
    let top = top?;
    if goal.is_some() && worker.config.sandbox == Switch::On {
        muster_host::sandbox::check()?;
    }
    let read = {
        let top = top.clone();
        blocking(move || anyhow::Ok((config::project(&top)?, roles::load(&top))))
    };
    let (config, roles) = read.await?;
    let mut found = worker.workspaces.inspect(&top, base, include_dirty, goal, config).await?;
    found.notices.extend(sharing_notice(&found.config));
    let mcp = mcp_file::read(&worker.home, &top, &found.project, &mut found.notices);
    let offered = ProjectOffer { repo: found.repo.clone(), project: found.project.clone() };
    worker.offer.send_if_modified(|offer| {
        let is_new = !offer.projects.contains(&offered);
        offer.projects.extend(is_new.then_some(offered));
        is_new
    });
    Ok(Inspection { roles, mcp, ..found })
}

fn sharing_notice(config: &ProjectConfig) -> Option<String> {
    let mend = "To run them side by side, use $MUSTER_SLOT or $MUSTER_PORT under [env] in .muster.toml.";
    if task::shares_services(config) {
        Some(format!("Tasks share the services' ports and any database, so they run one at a time. {mend}"))
    } else if task::shares_env_file(config) {
        Some(format!("The gates use the database that your copied env file names, so they run one at a time. {mend}"))
    } else {
        None
    }
}

/// Sends the server the part of a new goal's base that was never pushed. A clone with no remote has no such part
/// that can be told, and bundles its history when another daemon asks.
async fn share_base(worker: &Worker, connection: &Connection, goal: String, inspection: &Inspection) -> Result<()> {
    let Inspection { repo, project, base, .. } = inspection.clone();
    let list =
        Git::new(&repo).command(["for-each-ref", "--count=256", "--sort=-committerdate", "--format=%(objectname)"]);
    let pushed: Vec<_> = list.arg("refs/remotes").text().await?.lines().map(String::from).collect();
    let context = GoalContext { goal, repo, project, base: base.clone(), ..GoalContext::default() };
    if !pushed.is_empty()
        && let Some(sha256) = task::make_bundle(worker, &worker.workspace(Arc::new(context))?, &base, pushed).await?
    {
        connection.upload(&worker.blobs, &sha256).await?;
        connection.send(ToServer::Bundle { commit: base, sha256 }).await;
    }
    Ok(())
}

async fn check_out(
    task: &mut Task,
    input: &Merge,
    carry: Option<Saved>,
    conversation: Option<Conversation>,
) -> Result<Checkout, Halt> {
    let input = task.merge(input).await?;
    let is_takeover = carry.is_some() || conversation.is_some();
    if !is_takeover && let Some(path) = task.workspace()?.lent_at(&input).await? {
        return Ok(Checkout { path: path.to_string_lossy().into(), command: Vec::new() });
    }
    let conversation = conversation.filter(|conversation| conversation.daemon == task.worker.id);
    let prefer = conversation.as_ref().map(|conversation| PathBuf::from(&conversation.worktree));
    // The person runs this code unconfined, so it should be what the branch holds and no more.
    let place = task.enter(&input, if is_takeover { Wanted::Author(prefer) } else { Wanted::Trusted }).await?;
    if let Some(saved) = &carry {
        task.obtain([&saved.commit]).await?;
        if !task.worktree()?.carry(saved).await? {
            return Err(Halt::failed("the subtask's files conflict with what it now builds on; rerun it"));
        }
    }
    if let Some(failure) = task.set_up(&place).await?.filter(|_| !is_takeover) {
        return Err(Halt::Failed(failure));
    }
    let conversation = conversation.filter(|conversation| place.folder == *conversation.worktree);
    let command = conversation.and_then(|it| Some(task.worker.runtimes.get(&it.runtime)?.takeover(&it.id)));
    Ok(Checkout { path: task.lend().await?.to_string_lossy().into(), command: command.unwrap_or_default() })
}

fn explain(halt: Halt) -> anyhow::Error {
    match halt {
        Halt::Interrupted => anyhow::anyhow!("the daemon is stopping"),
        Halt::Entangled(files) => anyhow::anyhow!("the work holds uncommitted lines of {}", files.join(", ")),
        Halt::Conflict(conflict) => anyhow::anyhow!("the work does not merge: {} conflict", conflict.files.join(", ")),
        Halt::Failed(failure) => anyhow::anyhow!(failure.message),
    }
}
