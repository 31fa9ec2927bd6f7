//! The server itself: health, figures, clean-up and stopping.

use std::collections::{BTreeMap, HashSet};

use axum::Json;
use axum::extract::Query;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use muster_engine::admission::DAY;
use muster_protocol::api::{GcItem, GcReport, GcRequest, Info, Stats};
use muster_protocol::link::{self, GcGoal, Request};
use serde::Deserialize;
use utoipa::IntoParams;

use super::extract::{Admin, Body, Viewer};
use super::{Shared, access};
use crate::app::App;
use crate::error::{Error, Result};
use crate::link::requests;
use crate::store::{blobs, events, goals, listing, stats, transcripts};
use crate::values::now;

/// Read the server's version, and who the caller is
#[utoipa::path(get, path = "/info", tag = "server", responses((status = 200, body = Info)))]
pub async fn info(app: Shared, Viewer(caller): Viewer) -> Result<Json<Info>> {
    let seq = events::head(&mut app.conn().await?).await?.seq;
    Ok(Json(Info { version: env!("CARGO_PKG_VERSION").into(), name: caller.name, access: caller.access, seq }))
}

/// Read this document
#[utoipa::path(get, path = "/openapi.json", tag = "server", responses((status = 200, body = Object)))]
pub async fn get_openapi(_: Viewer) -> Json<utoipa::openapi::OpenApi> {
    Json(super::openapi())
}

/// The process is up
#[utoipa::path(get, path = "/healthz", tag = "server", security(()), responses((status = 200, body = String)))]
pub async fn health() -> &'static str {
    "ok\n"
}

/// The server can store changes, and is not stopping
#[utoipa::path(get, path = "/readyz", tag = "server", security(()), responses((status = 200, body = String)))]
pub async fn readiness(app: Shared) -> Result<&'static str> {
    // Anyone may ask, so the cause is left to the log.
    match app.dispatcher.look(|state| state.halted()).await {
        _ if app.stop_asked.is_cancelled() => Err(Error::stopping()),
        Ok(None) => Ok("ok\n"),
        Ok(Some(Error::DiskFull)) | Err(Error::DiskFull) => Err(Error::Unavailable(Error::DiskFull.to_string())),
        _ => Err(Error::Unavailable("the server cannot use its database; its log says why".into())),
    }
}

/// Figures for Prometheus
#[utoipa::path(get, path = "/metrics", tag = "server", responses((status = 200, body = String, content_type = "application/openmetrics-text")))]
pub async fn metrics(app: Shared, _: Viewer) -> Result<Response> {
    let counts = app.dispatcher.look(|state| {
        [state.active_goals(), state.admission.queued(), state.admission.leased(), state.connected_here()]
    });
    let metrics = &app.metrics;
    let gauges = [&metrics.active_goals, &metrics.queued_tasks, &metrics.leased_tasks, &metrics.daemons];
    for (gauge, count) in gauges.into_iter().zip(counts.await.into_iter().flatten()) {
        gauge.set(count as i64);
    }
    let mut text = String::new();
    let encoded = prometheus_client::encoding::text::encode(&mut text, &metrics.registry);
    encoded.map_err(|error| Error::Internal(error.to_string()))?;
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text).into_response())
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Period {
    /// UTC days, counting today. Default 30.
    days: Option<u32>,
}

/// Read pass rates, time and cost, by role, runtime, model and day
#[utoipa::path(get, path = "/stats", tag = "server", params(Period), responses((status = 200, body = Stats)))]
pub async fn get_stats(app: Shared, _: Viewer, Query(period): Query<Period>) -> Result<Json<Stats>> {
    let first_day = now() / DAY + 1 - i64::from(period.days.unwrap_or(30).max(1));
    stats::since(&mut app.conn().await?, first_day).await.map(Json)
}

/// List, or remove, what old goals left behind
#[utoipa::path(post, path = "/gc", tag = "server", request_body = GcRequest, responses((status = 200, body = GcReport)))]
pub async fn gc(app: Shared, Admin(by): Admin, Body(request): Body<GcRequest>) -> Result<Json<GcReport>> {
    let before = now() - request.older_than.map_or(14 * DAY, |age| age.millis());
    let (mut old, mut dispositions) = (vec![], vec![]);
    let ids = listing::finished_before(&mut app.conn().await?, before).await?;
    for (id,) in ids {
        let (run, _) = goals::snapshot(&app.store.control, &id).await?;
        old.push((run.frozen().daemon.clone(), run.gc_goal()));
        dispositions.push((id, run.row().head.disposition));
    }
    let (mut items, asked) = gc_daemons(&app, &old, request.apply).await?;
    let unmerged: HashSet<_> = items.iter().filter_map(|item| item.kept.as_ref().and(item.goal.clone())).collect();

    let mut conn = app.store.transcripts.conn().await?;
    for (goal, disposition) in dispositions {
        let bytes = transcripts::bytes_of(&mut conn, &goal).await?;
        let kept =
            muster_engine::keeps_transcripts(disposition, asked.contains(&goal).then(|| unmerged.contains(&goal)));
        if bytes > 0 {
            if request.apply && kept.is_none() {
                transcripts::remove(&mut conn, &goal).await?;
            }
            let (kind, kept) = ("transcripts".into(), kept.map(String::from));
            items.push(GcItem { kind, name: goal.clone(), goal: Some(goal), bytes: Some(bytes), kept });
        }
    }
    if request.apply {
        blobs::remove_abandoned(&mut conn, now() - DAY).await?;
        transcripts::shrink(&mut conn).await?;
        let removed = items.iter().filter(|item| item.kept.is_none()).count();
        access::record(&app, by, format!("ran gc, which removed {removed} items")).await?;
    }
    Ok(Json(GcReport { items }))
}

/// What every connected daemon lists for the goals of its projects, and which goals were put to one.
async fn gc_daemons(app: &App, old: &[(String, GcGoal)], apply: bool) -> Result<(Vec<GcItem>, HashSet<String>)> {
    const GOALS_PER_REQUEST: usize = 1000;
    let contacts = requests::contacts(app, std::sync::Arc::new(|_| Some(0))).await?;
    let offers = app.dispatcher.look(|state| {
        state.connected().map(|daemon| (daemon.id.clone(), daemon.offer.projects.clone())).collect::<BTreeMap<_, _>>()
    });
    let (offers, mut items, mut asked) = (offers.await?, vec![], HashSet::new());
    for contact in contacts {
        let offered = |project: &str| offers.get(&contact.daemon).into_iter().flatten().any(|it| it.project == project);
        let own = old.iter().filter(|(origin, goal)| *origin == contact.daemon || offered(&goal.context.project));
        let own: Vec<_> = own.map(|(_, goal)| goal.clone()).collect();
        // A daemon has idle worktrees to list even when it has no goal.
        for goals in own.chunks(GOALS_PER_REQUEST).chain(own.is_empty().then_some(&[][..])) {
            let link::Response::Gc(report) =
                requests::ask(app, &contact, Request::Gc { goals: goals.into(), apply }).await?
            else {
                return Err(requests::wrong_answer());
            };
            items.extend(report.items);
            asked.extend(goals.iter().map(|goal| goal.context.goal.clone()));
        }
    }
    Ok((items, asked))
}

/// Stop the server
#[utoipa::path(post, path = "/shutdown", tag = "server", responses((status = 204)))]
pub async fn shut_down(app: Shared, Admin(by): Admin) -> StatusCode {
    // A server that cannot write must still stop.
    access::record(&app, by, format!("stopped the server at {}", app.url)).await.ok();
    app.stop_asked.cancel();
    StatusCode::NO_CONTENT
}
