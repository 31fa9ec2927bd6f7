//! Claims on files.

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::StatusCode;
use muster_formats::scope::Scope;
use muster_protocol::Span;
use muster_protocol::api::{Claim, NewClaim};
use serde::Deserialize;
use utoipa::IntoParams;

use super::extract::{Body, Operator, Viewer, check_name};
use super::{Shared, fleet};
use crate::dispatch::Lock;
use crate::error::{Error, Result};
use crate::store::{claims, daemons};
use crate::values::{now, short_id};

const DEFAULT_TERM: Span = Span::minutes(120);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Listing {
    /// Only those on this repository or its clones.
    repo: Option<String>,
    /// The latest thousand, with those that were released or have expired.
    all: Option<bool>,
}

/// List claims, newest first
#[utoipa::path(get, path = "/claims", tag = "claims", params(Listing), responses((status = 200, body = Vec<Claim>)))]
pub async fn list_claims(app: Shared, Viewer(by): Viewer, Query(query): Query<Listing>) -> Result<Json<Vec<Claim>>> {
    let mut project = None;
    if let Some(repo) = query.repo.filter(|repo| !repo.is_empty()) {
        project = daemons::project(&mut app.conn().await?, &repo).await?.map(|(project, _)| project);
        if project.is_none() {
            fleet::require_known(&app, by.access, &repo).await?;
            project = Some(fleet::identify(&app, &repo).await?.1);
        }
    }
    claims::list(&mut app.conn().await?, project.as_deref(), (query.all != Some(true)).then(now)).await.map(Json)
}

/// Hold files, so that no subtask with an overlapping scope starts
#[utoipa::path(post, path = "/claims", tag = "claims", request_body = NewClaim, responses((status = 201, body = Claim)))]
pub async fn add_claim(
    app: Shared,
    Operator(by): Operator,
    Body(new): Body<NewClaim>,
) -> Result<(StatusCode, Json<Claim>)> {
    let NewClaim { repo, paths, holder, ttl, note } = new;
    if !(1..=1000).contains(&paths.len()) {
        return Err(Error::Invalid("a claim needs from 1 to 1,000 paths; `.` is the whole repository".into()));
    }
    Scope::new(&paths).map_err(|error| Error::Invalid(error.to_string()))?;
    let holder = holder.unwrap_or_else(|| by.name.clone());
    check_name("a claim's holder", &holder)?;
    let (repo, project, _) = fleet::identify(&app, &repo).await?;
    let added = app.dispatcher.change(vec![Lock::Limits], move |state| {
        let now = state.now;
        let claim = Claim {
            id: short_id(),
            repo,
            holder,
            goal: None,
            paths,
            note,
            created_at: now,
            expires_at: Some(now + ttl.unwrap_or(DEFAULT_TERM).millis()),
            released_at: None,
            released_by: None,
        };
        state.admission.claims().try_hold(claims::hold(&project, &claim), now).map_err(|other| {
            Error::Conflict(format!(
                "that overlaps {} (claim {}); wait, or claim other files",
                other.describe(),
                other.id
            ))
        })?;
        state.write(claims::write(&project, &claim));
        state.record(by.name, format!("claimed {} for {} (claim {})", claim.paths.join(", "), claim.holder, claim.id));
        state.changed("claims");
        Ok((StatusCode::CREATED, Json(claim)))
    });
    added.await
}

/// Release a person's claim
#[utoipa::path(delete, path = "/claims/{id}", tag = "claims", responses((status = 204)))]
pub async fn release_claim(app: Shared, Operator(by): Operator, Path(id): Path<String>) -> Result<StatusCode> {
    let unknown = || Error::NotFound(format!("there is no claim `{id}`; `muster claims` lists them"));
    let (project, mut claim) = claims::get(&mut app.conn().await?, &id).await?.ok_or_else(unknown)?;
    if let Some(goal) = &claim.goal {
        return Err(Error::Conflict(format!("a subtask of goal {goal} holds that claim, which ends with its task")));
    }
    let released = app.dispatcher.change(vec![Lock::Limits], move |state| {
        if state.admission.claims().release(&claim.id) {
            (claim.released_at, claim.released_by) = (Some(state.now), Some(by.name.clone()));
            state.write(claims::write(&project, &claim));
            state.record(by.name, format!("released claim {} of {}", claim.id, claim.holder));
            state.changed("claims");
        }
        Ok(StatusCode::NO_CONTENT)
    });
    released.await
}
