//! Creating, reading and steering goals.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::{HeaderMap, StatusCode};
use muster_engine::{Frozen, Input, Run};
use muster_protocol::api::{GoalPage, NewGoal};
use muster_protocol::{Action, Goal, GoalContext, Plan, RuntimeInfo, Subtask};
use serde::Deserialize;
use utoipa::IntoParams;

use super::extract::{Body, Operator, Viewer, check_name};
use super::{Shared, checkout, fleet, guard};
use crate::app::App;
use crate::dispatch::{Creation, Lock};
use crate::error::{Error, Result};
use crate::link::requests;
use crate::store::blobs;
use crate::store::goals::{self, RequestKey};
use crate::store::listing::{self, Filter};
use crate::values::{json, sha256, short_id};

/// Reads a goal, with the number of the last event that it reflects: in memory if it is active, or else from the store.
pub async fn read<T: Send + 'static>(
    app: &App,
    id: &str,
    read: impl Fn(&Run, i64) -> T + Send + Sync + 'static,
) -> Result<T> {
    let read = Arc::new(read);
    let in_memory = app.dispatcher.look({
        let (read, id) = (read.clone(), id.to_owned());
        move |state| state.run(&id).map(|run| read(run, state.seq()))
    });
    // A dispatcher that cannot write, as on a full disk, need not stop a read.
    if let Ok(Some(value)) = in_memory.await {
        return Ok(value);
    }
    goals::snapshot(&app.store.control, id).await.map(|(run, seq)| read(&run, seq))
}

pub async fn resolve(app: &App, prefix: &str) -> Result<String> {
    listing::resolve(&app.store.control, prefix).await
}

/// Returns once the input is durable.
pub async fn apply(app: &App, id: &str, input: Input) -> Result<()> {
    let goal = id.to_owned();
    app.dispatcher.change(vec![Lock::Goal(goal.clone())], move |state| state.apply(&goal, input)).await
}

/// Create a goal
#[utoipa::path(
    post, path = "/goals", tag = "goals", request_body = NewGoal,
    params(("Idempotency-Key" = Option<String>, Header, description = "A repeat returns the goal that the first made")),
    responses((status = 201, body = Goal))
)]
pub async fn create_goal(
    app: Shared,
    Operator(by): Operator,
    headers: HeaderMap,
    Body(request): Body<NewGoal>,
) -> Result<(StatusCode, Json<Goal>)> {
    let key = request_key(&by.name, &headers, &request)?;
    let earlier = match &key {
        Some(key) => goals::created_by(&mut app.conn().await?, key).await?.map(|earlier| key.same_request(earlier)),
        None => None,
    };
    let id = match earlier {
        Some(id) => id?,
        None => {
            app.dispatcher.create(Creation { frozen: freeze(&app, &request).await?, request, key, by: by.name }).await?
        }
    };
    Ok((StatusCode::CREATED, Json(read(&app, &id, Run::view).await?)))
}

fn request_key(caller: &str, headers: &HeaderMap, request: &NewGoal) -> Result<Option<RequestKey>> {
    let Some(key) = guard::text(headers, "idempotency-key") else { return Ok(None) };
    check_name("an Idempotency-Key", key)?;
    // A client that has restarted may have another environment, and still mean the same request.
    let hash = sha256(json(&NewGoal { env: Default::default(), ..request.clone() }));
    Ok(Some(RequestKey { key: json(&(caller, key)), hash }))
}

/// Gathers all that the goal fixes now.
async fn freeze(app: &App, request: &NewGoal) -> Result<Frozen> {
    for artifact in &request.attachments {
        if blobs::find(&mut app.store.transcripts.conn().await?, &artifact.sha256).await?.is_none() {
            let mend = "upload it with POST /api/v1/artifacts first";
            return Err(Error::Invalid(format!("the server has no attachment `{}`; {mend}", artifact.name)));
        }
    }
    let goal = short_id();
    let inspected =
        requests::inspect(app, &request.repo, request.base.clone(), request.include_dirty, Some(goal.clone()));
    let (daemon, found) = inspected.await?;
    fleet::remember(app, &found).await?;
    let offers = requests::by_project(&found.project, vec![daemon.clone()]);
    let runtimes = app.dispatcher.look(move |state| {
        let daemons = state.connected().chain(state.away()).filter(|daemon| offers(daemon).is_some());
        let mut runtimes: Vec<&RuntimeInfo> = daemons.flat_map(|daemon| &daemon.offer.runtimes).collect();
        // One of each name: the one with the least wrong with it.
        runtimes.sort_by_key(|runtime| (&runtime.name, runtime.problems.len()));
        runtimes.dedup_by_key(|runtime| &runtime.name);
        runtimes.into_iter().cloned().collect()
    });
    let mut runtimes: Vec<RuntimeInfo> = runtimes.await?;
    for runtime in &mut runtimes {
        runtime.lacks_model &= !app.config.routing.names_model_for(&runtime.name);
    }
    Ok(Frozen {
        context: Arc::new(GoalContext {
            goal,
            repo: found.repo,
            project: found.project,
            base: found.base,
            snapshot_of: found.snapshot_of,
            config: found.config,
            env: request.env.clone(),
        }),
        daemon,
        target: found.target,
        roles: found.roles.roles,
        runtimes,
        mcp: found.mcp,
        notices: found.notices,
        budget: app.config.budget.goal,
        escalation: app.config.routing.escalate.clone(),
    })
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Listing {
    /// One status, or several with commas between.
    status: Option<String>,
    /// The checkout's top folder.
    repo: Option<String>,
    /// Words that must all appear in the goal's text, slug or id.
    q: Option<String>,
    /// The `next` of the last page.
    before: Option<String>,
    /// Default 50, at most 500.
    limit: Option<usize>,
}

/// List goals, newest first
#[utoipa::path(get, path = "/goals", tag = "goals", params(Listing), responses((status = 200, body = GoalPage)))]
pub async fn list_goals(app: Shared, _: Viewer, Query(query): Query<Listing>) -> Result<Json<GoalPage>> {
    let words = query.status.iter().flat_map(|list| list.split(',')).map(str::trim).filter(|word| !word.is_empty());
    let statuses = words.map(str::parse).collect::<Result<Vec<_>, _>>().map_err(Error::Invalid)?;
    let before = match query.before.filter(|before| !before.is_empty()) {
        Some(before) => Some(resolve(&app, &before).await?),
        None => None,
    };
    let filter = Filter {
        statuses: &statuses,
        repo: query.repo.as_deref().map(|repo| repo.trim_end_matches('/')).filter(|repo| !repo.is_empty()),
        words: query.q.as_deref().unwrap_or_default(),
        before: before.as_deref(),
    };
    let limit = query.limit.unwrap_or(50).clamp(1, 500);
    let mut goals = listing::page(&mut app.conn().await?, &filter, limit + 1).await?;
    let next = (goals.len() > limit).then(|| goals[limit - 1].id.clone());
    goals.truncate(limit);
    Ok(Json(GoalPage { goals, next }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Waiting {
    /// Answer once the goal is stalled, or finished with no errand running.
    wait: Option<bool>,
}

/// Read a goal
#[utoipa::path(get, path = "/goals/{id}", tag = "goals", params(Waiting), responses((status = 200, body = Goal)))]
pub async fn get_goal(
    app: Shared,
    _: Viewer,
    Path(id): Path<String>,
    Query(query): Query<Waiting>,
) -> Result<Json<Goal>> {
    let (id, waits) = (resolve(&app, &id).await?, query.wait == Some(true));
    let mut changes = app.signals.subscribe(&id);
    loop {
        let settled = read(&app, &id, move |run, seq| {
            // Asking the head first spares a large goal a view at each of its changes.
            let goal = (!waits || run.row().head.is_at_rest()).then(|| run.view(seq));
            goal.filter(|goal| !waits || goal.is_settled())
        });
        if let Some(goal) = settled.await? {
            return Ok(Json(goal));
        }
        app.closing.run_until_cancelled(changes.raised()).await.ok_or_else(Error::stopping)?;
    }
}

/// Steer a goal
#[utoipa::path(post, path = "/goals/{id}/actions", tag = "goals", request_body = Action, responses((status = 200, body = Goal)))]
pub async fn act(
    app: Shared,
    Operator(by): Operator,
    Path(id): Path<String>,
    Body(action): Body<Action>,
) -> Result<Json<Goal>> {
    let id = resolve(&app, &id).await?;
    if matches!(action, Action::FollowUp { .. }) {
        // The engine needs to know what became of the branch, if there is one and a daemon can say.
        checkout::observe_branch(&app, &id).await.ok();
    }
    apply(&app, &id, Input::Act { by: by.name, action }).await?;
    read(&app, &id, Run::view).await.map(Json)
}

/// Export a goal's plan as a plan file
#[utoipa::path(get, path = "/goals/{id}/plan", tag = "goals", responses((status = 200, body = Plan)))]
pub async fn get_plan(app: Shared, _: Viewer, Path(id): Path<String>) -> Result<Json<Plan>> {
    read(&app, &resolve(&app, &id).await?, |run, _| run.plan()).await.map(Json)
}

/// List a goal's subtasks, in plan order
#[utoipa::path(get, path = "/goals/{id}/subtasks", tag = "goals", responses((status = 200, body = Vec<Subtask>)))]
pub async fn list_subtasks(app: Shared, _: Viewer, Path(id): Path<String>) -> Result<Json<Vec<Subtask>>> {
    read(&app, &resolve(&app, &id).await?, |run, seq| run.view(seq).subtasks).await.map(Json)
}

/// Read a subtask
#[utoipa::path(get, path = "/goals/{id}/subtasks/{key}", tag = "goals", responses((status = 200, body = Subtask)))]
pub async fn get_subtask(app: Shared, _: Viewer, Path((id, key)): Path<(String, String)>) -> Result<Json<Subtask>> {
    Ok(Json(read(&app, &resolve(&app, &id).await?, move |run, _| run.subtask(&key)).await??))
}
