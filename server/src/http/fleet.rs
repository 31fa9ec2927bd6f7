//! Daemons, the projects that they offer, and their roles.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::{Path, Query, WebSocketUpgrade};
use axum::http::StatusCode;
use axum::response::Response;
use muster_protocol::api::{Daemon, NewProject, Project};
use muster_protocol::link::Inspection;
use muster_protocol::{Complexity, MAX_REQUEST_BYTES, RolePool, Route};
use serde::Deserialize;
use utoipa::IntoParams;

use super::Shared;
use super::extract::{Admin, Body, Operator, Viewer, Worker};
use crate::app::App;
use crate::dispatch::Lock;
use crate::error::{Error, Result};
use crate::link::{self, requests};
use crate::store::daemons;

/// Keeps the projection of a repository's roles up to date.
pub async fn remember(app: &App, found: &Inspection) -> Result<()> {
    let known = daemons::project(&mut app.conn().await?, &found.repo).await?;
    if known.is_some_and(|(project, roles)| project == found.project && roles == found.roles) {
        return Ok(());
    }
    let row = daemons::write_project(&found.repo, &found.project, &found.roles);
    let stored = app.dispatcher.change(vec![Lock::Records], |state| {
        state.write(row);
        state.changed("projects");
        Ok(())
    });
    stored.await
}

/// A repository's top folder, project and roles: as they are now, or else as they were when a daemon last said.
pub async fn identify(app: &App, repo: &str) -> Result<(String, String, RolePool)> {
    match requests::inspect(app, repo, None, false, None).await {
        Ok((_, found)) => remember(app, &found).await.map(|()| (found.repo, found.project, found.roles)),
        Err(error @ (Error::Conflict(_) | Error::Unavailable(_))) => {
            let (project, roles) = daemons::project(&mut app.conn().await?, repo).await?.ok_or(error)?;
            Ok((repo.into(), project, roles))
        }
        Err(error) => Err(error),
    }
}

async fn projects(app: &App) -> Result<Vec<Project>> {
    let known = daemons::projects(&mut app.conn().await?).await?;
    let listed = app.dispatcher.look(|state| {
        let mut by_repo: BTreeMap<_, _> = known.into_iter().collect();
        let mut by_project = BTreeMap::<&str, Vec<&String>>::new();
        for daemon in state.connected() {
            for offered in &daemon.offer.projects {
                by_repo.insert(offered.repo.clone(), offered.project.clone());
                by_project.entry(&offered.project).or_default().push(&daemon.id);
            }
        }
        let open_to_any: Vec<_> = state.connected().filter(|daemon| daemon.offer.any_repo).map(|it| &it.id).collect();
        let describe = |(repo, project): (String, String)| {
            let mut daemons: Vec<_> =
                by_project.get(&*project).unwrap_or(&open_to_any).iter().copied().cloned().collect();
            daemons.dedup();
            Project { name: repo.rsplit('/').next().unwrap_or_default().into(), repo, daemons }
        };
        by_repo.into_iter().map(describe).collect()
    });
    listed.await
}

/// List the projects
#[utoipa::path(get, path = "/projects", tag = "daemons", responses((status = 200, body = Vec<Project>)))]
pub async fn list_projects(app: Shared, _: Viewer) -> Result<Json<Vec<Project>>> {
    projects(&app).await.map(Json)
}

/// Add a project by its path
#[utoipa::path(post, path = "/projects", tag = "daemons", request_body = NewProject, responses((status = 201, body = Project)))]
pub async fn add_project(
    app: Shared,
    Operator(by): Operator,
    Body(new): Body<NewProject>,
) -> Result<(StatusCode, Json<Project>)> {
    let (repo, ..) = identify(&app, new.repo.trim()).await?;
    super::access::record(&app, by, format!("added the project {repo}")).await?;
    let project = projects(&app).await?.into_iter().find(|project| project.repo == repo);
    Ok((StatusCode::CREATED, Json(project.ok_or_else(requests::wrong_answer)?)))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct OfRepo {
    repo: String,
}

/// Read a project's roles
#[utoipa::path(get, path = "/roles", tag = "daemons", params(OfRepo), responses((status = 200, body = RolePool)))]
pub async fn get_roles(app: Shared, Viewer(by): Viewer, Query(query): Query<OfRepo>) -> Result<Json<RolePool>> {
    require_known(&app, by.access, &query.repo).await?;
    identify(&app, &query.repo).await.map(|(.., roles)| Json(roles))
}

/// Asking about a repository can make a daemon offer it, which is more than a viewer may do.
pub async fn require_known(app: &App, access: muster_protocol::api::Access, repo: &str) -> Result<()> {
    let is_within = |project: &Project| std::path::Path::new(repo) == std::path::Path::new(&project.repo);
    if access > muster_protocol::api::Access::Viewer || projects(app).await?.iter().any(is_within) {
        return Ok(());
    }
    Err(Error::NotFound(format!("{repo} is not a project's top folder; an operator can add it")))
}

/// List the daemons
#[utoipa::path(get, path = "/daemons", tag = "daemons", responses((status = 200, body = Vec<Daemon>)))]
pub async fn list_daemons(app: Shared, _: Viewer) -> Result<Json<Vec<Daemon>>> {
    app.dispatcher.look(|state| state.daemons()).await.map(Json)
}

/// Give a daemon no more work until it has shut down
#[utoipa::path(post, path = "/daemons/{id}/drain", tag = "daemons", responses((status = 204)))]
pub async fn drain(app: Shared, Admin(by): Admin, Path(id): Path<String>) -> Result<StatusCode> {
    set_draining(&app, by.name, id, true).await
}

/// Give a draining daemon work again
#[utoipa::path(delete, path = "/daemons/{id}/drain", tag = "daemons", responses((status = 204)))]
pub async fn undrain(app: Shared, Admin(by): Admin, Path(id): Path<String>) -> Result<StatusCode> {
    set_draining(&app, by.name, id, false).await
}

async fn set_draining(app: &App, by: String, daemon: String, draining: bool) -> Result<StatusCode> {
    let daemon = app.dispatcher.look(|state| state.daemon_id(daemon)).await?;
    let set = app.dispatcher.change(vec![Lock::Daemon(daemon.clone())], move |state| {
        let name = state.drain(&daemon, draining)?;
        state.record(by, format!("{} draining the daemon {name}", if draining { "began" } else { "stopped" }));
        Ok(StatusCode::NO_CONTENT)
    });
    set.await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct OfComplexity {
    /// Default medium.
    complexity: Option<Complexity>,
}

/// See which runtime and model a subtask would get now, and why
#[utoipa::path(get, path = "/advice", tag = "daemons", params(OfComplexity), responses((status = 200, body = Route)))]
pub async fn advise(app: Shared, _: Viewer, Query(query): Query<OfComplexity>) -> Result<Json<Route>> {
    requests::contacts(&app, std::sync::Arc::new(|_| Some(0))).await?;
    let advice = app.dispatcher.look(move |state| state.admission.advise(query.complexity, state.now)).await?;
    advice.map(Json).map_err(|reason| Error::Conflict(format!("a task would wait for {reason}")))
}

/// A daemon's link: a WebSocket
#[utoipa::path(get, path = "/link", tag = "daemons", responses((status = 101)))]
pub async fn link(app: Shared, Worker(caller): Worker, upgrade: WebSocketUpgrade) -> Response {
    // The default buffers would cost a thousand daemons a quarter of a gigabyte.
    let upgrade = upgrade.read_buffer_size(8 << 10).write_buffer_size(16 << 10);
    let upgrade = upgrade.max_message_size(MAX_REQUEST_BYTES).max_frame_size(MAX_REQUEST_BYTES);
    upgrade.on_upgrade(move |socket| link::serve_socket(app.0, caller, socket))
}
