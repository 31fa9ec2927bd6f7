//! All that needs a person, and their answers.

use std::time::Duration;

use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use futures_util::{StreamExt, stream};
use muster_engine::admission::DAY;
use muster_protocol::api::{Answers, Inbox, NewNotice, Notice};
use muster_protocol::goal_of;

use super::extract::{Body, Operator, Viewer, check_name};
use super::{Shared, checkout};
use crate::dispatch::Lock;
use crate::error::{Error, Result};
use crate::notify::Notification;
use crate::store::{inbox, listing};
use crate::values::now;

/// The most goals in each of the inbox's lists.
const GOALS: usize = 50;
/// The inbox does not wait longer than this to learn which branches were merged by hand.
const BRANCH_CHECKS: Duration = Duration::from_secs(2);

/// List all that needs a person
#[utoipa::path(get, path = "/inbox", tag = "inbox", responses((status = 200, body = Inbox)))]
pub async fn get_inbox(app: Shared, _: Viewer) -> Result<Json<Inbox>> {
    let undecided = listing::undecided(&mut app.conn().await?, GOALS).await?;
    if app.dispatcher.look(|state| state.connected().next().is_some()).await == Ok(true) {
        let app = &app;
        let checks = stream::iter(undecided).for_each_concurrent(4, |goal| async move {
            checkout::observe_branch(app, &goal.id).await.ok();
        });
        tokio::time::timeout(BRANCH_CHECKS, checks).await.ok();
    }
    let mut conn = app.conn().await?;
    Ok(Json(Inbox {
        needs: inbox::needs(&mut conn).await?,
        ready: listing::undecided(&mut conn, GOALS).await?,
        failed: listing::failed(&mut conn, now() - 7 * DAY, GOALS).await?,
        notices: inbox::notices(&mut conn).await?,
    }))
}

/// Answer several needs: all of them, or none
#[utoipa::path(post, path = "/answers", tag = "inbox", request_body = Answers, responses((status = 204)))]
pub async fn answer(
    app: Shared,
    Operator(by): Operator,
    Body(Answers { answers }): Body<Answers>,
) -> Result<StatusCode> {
    if answers.len() > 1000 {
        return Err(Error::Invalid("that is more than the limit of 1,000 answers at once".into()));
    }
    let goals = answers.iter().map(|answer| Lock::Goal(goal_of(&answer.need).into())).collect();
    app.dispatcher.change(goals, move |state| state.answer_all(&by.name, answers)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Put a notice in the inbox. Repeating its id changes nothing
#[utoipa::path(post, path = "/notices", tag = "inbox", request_body = NewNotice, responses((status = 200, body = Notice)))]
pub async fn add_notice(app: Shared, Operator(by): Operator, Body(content): Body<NewNotice>) -> Result<Json<Notice>> {
    check_name("a notice's id", &content.id)?;
    if let Some(earlier) = inbox::notice(&mut app.conn().await?, &content.id).await? {
        return Ok(Json(earlier));
    }
    let added = app.dispatcher.change(vec![Lock::Records], move |state| {
        let notice = Notice { content, created_at: state.now };
        state.write(inbox::add_notice(&notice));
        state.notify(&Notification::of_notice(&notice.content));
        state.record(by.name, format!("added the notice {}", notice.content.id));
        state.changed("notices");
        Ok(Json(notice))
    });
    added.await
}

/// Dismiss a notice
#[utoipa::path(delete, path = "/notices/{id}", tag = "inbox", responses((status = 204)))]
pub async fn dismiss_notice(app: Shared, Operator(by): Operator, Path(id): Path<String>) -> Result<StatusCode> {
    if inbox::notice(&mut app.conn().await?, &id).await?.is_none() {
        return Err(Error::NotFound(format!("there is no notice `{id}`; `muster inbox` lists them")));
    }
    let dismissed = app.dispatcher.change(vec![Lock::Records], move |state| {
        state.write(inbox::dismiss_notice(&id));
        state.record(by.name, format!("dismissed the notice {id}"));
        state.changed("notices");
        Ok(StatusCode::NO_CONTENT)
    });
    dismissed.await
}
