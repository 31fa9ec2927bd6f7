//! What only a daemon with the repository can answer: diffs, the state of a branch, and worktrees for a person.

use axum::Json;
use axum::extract::{Path, Query};
use muster_engine::{Frozen, Input, Run};
use muster_protocol::api::{BranchState, Checkin, Checkout, Diff, NewCheckout};
use muster_protocol::link::{Request, Response};
use muster_protocol::{Action, Goal, GoalContext, NeedKind, Task, TaskStatus};

use super::Shared;
use super::extract::{Body, Operator, Viewer};
use super::goals::{apply, read, resolve};
use super::tasks::OfSubtask;
use crate::app::App;
use crate::error::{Error, Result};
use crate::link::requests::{self, wrong_answer};
use crate::store::goals;
use crate::values::now;

/// Asks `first` if it is connected, then the daemon that the goal came from, then any with a clone.
async fn ask(app: &App, id: &str, first: Option<String>, request: Request) -> Result<(String, Response)> {
    let Frozen { daemon: origin, context, .. } = goals::frozen(&mut app.conn().await?, id).await?;
    let rank = requests::by_project(&context.project, first.into_iter().chain([origin]).collect());
    requests::ask_any(app, rank, &context.repo, request).await
}

async fn context(app: &App, id: &str) -> Result<GoalContext> {
    Ok(GoalContext::clone(&goals::frozen(&mut app.conn().await?, id).await?.context))
}

async fn diff(app: &App, id: &str, first: Option<String>, request: Request) -> Result<Json<Diff>> {
    match ask(app, id, first, request).await? {
        (_, Response::Diff(diff)) => Ok(Json(diff)),
        _ => Err(wrong_answer()),
    }
}

/// Read the diff of a goal, or of one subtask
#[utoipa::path(get, path = "/goals/{id}/diff", tag = "goals", params(OfSubtask), responses((status = 200, body = Diff)))]
pub async fn goal_diff(
    app: Shared,
    _: Viewer,
    Path(id): Path<String>,
    Query(query): Query<OfSubtask>,
) -> Result<Json<Diff>> {
    let id = resolve(&app, &id).await?;
    let key = query.subtask.clone();
    let holder = if key.is_none() { notice_added_commits(&app, &id).await? } else { None };
    let request = read(&app, &id, move |run, _| run.diff_request(query.subtask.as_deref())).await??;
    if let (Some(key), Request::Diff { from, to, .. }) = (key, &request)
        && from == to
        && let Some(task) = goals::tasks(&mut app.conn().await?, &id, Some(&key)).await?.pop()
        && matches!(task.status, TaskStatus::Cancelled | TaskStatus::Failed)
    {
        // The subtask has no output, but what its last attempt changed was kept.
        return diff_of_task(&app, task).await;
    }
    diff(&app, &id, holder, request).await
}

/// Has the engine learn of commits that a person added to the branch, since `accept` would take them too.
/// Returns the daemon whose clone has the branch.
async fn notice_added_commits(app: &App, id: &str) -> Result<Option<String>> {
    // A goal with no branch, or with no daemon just now, is read as it was last seen.
    observe_branch(app, id).await.ok();
    goals::deliverer(&mut app.conn().await?, id).await
}

/// Read what one task changed
#[utoipa::path(get, path = "/tasks/{id}/diff", tag = "tasks", responses((status = 200, body = Diff)))]
pub async fn task_diff(app: Shared, _: Viewer, Path(id): Path<String>) -> Result<Json<Diff>> {
    let task = goals::task(&mut app.conn().await?, &id).await?;
    diff_of_task(&app, task).await
}

async fn diff_of_task(app: &App, task: Task) -> Result<Json<Diff>> {
    let context = context(app, &task.goal).await?;
    let from = task.input.unwrap_or_else(|| context.base.clone());
    match task.commit {
        Some(to) => diff(app, &task.goal, task.daemon, Request::Diff { context, from, to }).await,
        None => Ok(Json(Diff { to: from.clone(), from, files: vec![] })),
    }
}

/// Asks how a goal's branch stands, and tells the engine.
pub async fn observe_branch(app: &App, id: &str) -> Result<BranchState> {
    let (mut copy, _) = goals::snapshot(&app.store.control, id).await?;
    let request = copy.branch_request()?;
    let holder = goals::deliverer(&mut app.conn().await?, id).await?;
    let (daemon, Response::Branch(state)) = ask(app, id, holder.clone(), request).await? else {
        return Err(wrong_answer());
    };
    // Most of the time there is no news, which a copy can tell without holding the dispatcher up.
    let input = Input::Branch { state: state.clone() };
    let is_news = copy.apply(input.clone(), now()).is_ok() && copy.take_changes().is_some();
    // To another clone, the branch would seem to have been deleted.
    if is_news && (state.tip.is_some() || holder.is_none_or(|holder| holder == daemon)) {
        apply(app, id, input).await?;
    }
    Ok(state)
}

/// See how a goal's branch stands against its target
#[utoipa::path(get, path = "/goals/{id}/branch", tag = "goals", responses((status = 200, body = BranchState)))]
pub async fn get_branch(app: Shared, _: Viewer, Path(id): Path<String>) -> Result<Json<BranchState>> {
    observe_branch(&app, &resolve(&app, &id).await?).await.map(Json)
}

/// Get a set-up worktree of a goal's result, or take a subtask over
#[utoipa::path(post, path = "/goals/{id}/checkout", tag = "goals", request_body = NewCheckout, responses((status = 200, body = Checkout)))]
pub async fn check_out(
    app: Shared,
    Operator(by): Operator,
    Path(id): Path<String>,
    Body(NewCheckout { subtask }): Body<NewCheckout>,
) -> Result<Json<Checkout>> {
    let id = resolve(&app, &id).await?;
    let deliverer = match &subtask {
        Some(key) => take_over(&app, &id, key, by.name).await.map(|()| None)?,
        None => notice_added_commits(&app, &id).await?,
    };
    let (request, holder) = checkout_request(&app, &id, subtask).await?;
    match ask(&app, &id, holder.or(deliverer), request).await? {
        (_, Response::Checkout(checkout)) => Ok(Json(checkout)),
        _ => Err(wrong_answer()),
    }
}

/// The request, and the daemon that holds the subtask's conversation.
async fn checkout_request(app: &App, id: &str, subtask: Option<String>) -> Result<(Request, Option<String>)> {
    let request = read(app, id, move |run, _| run.checkout_request(subtask.as_deref())).await??;
    let holder = match &request {
        Request::Checkout { conversation: Some(conversation), .. } => Some(conversation.daemon.clone()),
        _ => None,
    };
    Ok((request, holder))
}

/// Returns once the subtask's agent has stopped and its work is saved.
async fn take_over(app: &App, id: &str, key: &str, by: String) -> Result<()> {
    let needs = read(app, id, Run::view).await?.needs;
    if !needs.iter().any(|need| need.kind == NeedKind::Takeover && need.subtask.as_deref() == Some(key)) {
        apply(app, id, Input::Act { by, action: Action::TakeOver { key: key.into() } }).await?;
    }
    let tasks = goals::tasks(&mut app.conn().await?, id, Some(key)).await?;
    for task in tasks.into_iter().filter(|task| task.status.is_leased()) {
        let mut changes = app.signals.subscribe(&task.id);
        while goals::task(&mut app.conn().await?, &task.id).await?.status.is_leased() {
            app.closing.run_until_cancelled(changes.raised()).await.ok_or_else(Error::stopping)?;
        }
    }
    Ok(())
}

/// End a takeover: the worktree's files become the subtask's result
#[utoipa::path(post, path = "/goals/{id}/checkin", tag = "goals", request_body = Checkin, responses((status = 200, body = Goal)))]
pub async fn check_in(
    app: Shared,
    Operator(by): Operator,
    Path(id): Path<String>,
    Body(Checkin { subtask, path, result }): Body<Checkin>,
) -> Result<Json<Goal>> {
    let id = resolve(&app, &id).await?;
    // This refuses a subtask that is not taken over, before its worktree is taken from the person.
    let (_, holder) = checkout_request(&app, &id, Some(subtask.clone())).await?;
    let request = Request::Checkin { context: context(&app, &id).await?, path };
    let (_, Response::Checkin(saved)) = ask(&app, &id, holder, request).await? else { return Err(wrong_answer()) };
    apply(&app, &id, Input::Act { by: by.name, action: Action::HandBack { key: subtask, saved, result } }).await?;
    read(&app, &id, Run::view).await.map(Json)
}
