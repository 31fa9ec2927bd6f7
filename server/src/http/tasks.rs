//! Tasks, their contracts and their transcripts.

use axum::Json;
use axum::extract::{Path, Query};
use axum::response::Response;
use muster_protocol::Task;
use muster_protocol::api::{ContractText, TranscriptPage};
use serde::Deserialize;
use utoipa::IntoParams;

use super::Shared;
use super::extract::{Viewer, raw_json};
use super::goals::resolve;
use crate::error::{Error, Result};
use crate::store::{goals, transcripts};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct OfSubtask {
    /// A subtask's key.
    pub subtask: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Page {
    /// Start after this number.
    pub after: Option<u64>,
    /// Default 500, at most 5,000. A page of large items may be shorter.
    limit: Option<usize>,
}

impl Page {
    pub fn limit(&self) -> usize {
        self.limit.unwrap_or(500).min(5000)
    }
}

/// List a goal's tasks, oldest first
#[utoipa::path(get, path = "/goals/{id}/tasks", tag = "tasks", params(OfSubtask), responses((status = 200, body = Vec<Task>)))]
pub async fn list_tasks(
    app: Shared,
    _: Viewer,
    Path(id): Path<String>,
    Query(query): Query<OfSubtask>,
) -> Result<Json<Vec<Task>>> {
    let id = resolve(&app, &id).await?;
    goals::tasks(&mut app.conn().await?, &id, query.subtask.as_deref()).await.map(Json)
}

/// Read a task
#[utoipa::path(get, path = "/tasks/{id}", tag = "tasks", responses((status = 200, body = Task)))]
pub async fn get_task(app: Shared, _: Viewer, Path(id): Path<String>) -> Result<Json<Task>> {
    goals::task(&mut app.conn().await?, &id).await.map(Json)
}

/// Read a task's contract, exactly as it was sent
#[utoipa::path(get, path = "/tasks/{id}/contract", tag = "tasks", responses((status = 200, body = ContractText)))]
pub async fn get_contract(app: Shared, _: Viewer, Path(id): Path<String>) -> Result<Json<ContractText>> {
    let task = goals::task(&mut app.conn().await?, &id).await?;
    let text = transcripts::contract(&mut app.store.transcripts.conn().await?, &task.id).await?;
    let none =
        || Error::NotFound(format!("task {id} has no contract: it has not been given one, or `muster gc` removed it"));
    Ok(Json(ContractText { text: text.ok_or_else(none)? }))
}

/// Read a page of a task's transcript
#[utoipa::path(get, path = "/tasks/{id}/transcript", tag = "tasks", params(Page), responses((status = 200, body = TranscriptPage)))]
pub async fn get_transcript(
    app: Shared,
    _: Viewer,
    Path(id): Path<String>,
    Query(page): Query<Page>,
) -> Result<Response> {
    let task = goals::task(&mut app.conn().await?, &id).await?;
    let mut conn = app.store.transcripts.conn().await?;
    let entries = transcripts::page(&mut conn, &task.id, page.after.unwrap_or(0), page.limit()).await?;
    let entries: Vec<_> = entries.into_iter().map(|(_, json)| json).collect();
    let total = transcripts::total(&mut conn, &task.id).await?;
    Ok(raw_json(format!(r#"{{"entries":[{}],"total":{total}}}"#, entries.join(","))))
}
