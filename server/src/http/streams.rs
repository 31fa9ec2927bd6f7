//! Events and transcripts as they happen. Both are read from where the client left off, so none is missed or doubled.

use std::time::Duration;

use axum::extract::ws::{CloseFrame, Message, Utf8Bytes, WebSocket, close_code};
use axum::extract::{Path, Query, WebSocketUpgrade};
use axum::response::Response;
use futures_util::stream::SplitSink;
use futures_util::{SinkExt, StreamExt};
use muster_protocol::Event;
use serde::Deserialize;
use tokio::sync::broadcast::error::TryRecvError;
use utoipa::IntoParams;

use super::Shared;
use super::extract::{Viewer, raw_json};
use super::goals::resolve;
use super::tasks::Page;
use crate::app::App;
use crate::error::{Error, Result};
use crate::store::access::Caller;
use crate::store::events::{self, Frame};
use crate::store::{goals, transcripts};

/// Bounds what each client holds at once, however large a commit or its backlog is.
const PAGE: usize = 128;
/// A client that takes longer than this over one page is dropped, and resumes.
const PATIENCE: Duration = Duration::from_secs(30);
/// After a quiet spell an event goes out at once. In a burst, each client costs one write in this time.
const PACE: Duration = Duration::from_millis(10);
/// Keeps proxies from closing a quiet stream, and finds out that a client has gone.
const PING_EVERY: Duration = Duration::from_secs(45);

/// List a goal's events
#[utoipa::path(get, path = "/goals/{id}/events", tag = "events", params(Page), responses((status = 200, body = Vec<Event>)))]
pub async fn list_events(app: Shared, _: Viewer, Path(id): Path<String>, Query(page): Query<Page>) -> Result<Response> {
    let (id, after) = (resolve(&app, &id).await?, page.after.unwrap_or(0).try_into().unwrap_or(i64::MAX));
    let frames = events::after(&mut app.conn().await?, after, Some(&id), page.limit()).await?;
    Ok(raw_json(format!("[{}]", frames.iter().map(|frame| frame.json.as_str()).collect::<Vec<_>>().join(","))))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct EventsFrom {
    /// Start after this `seq`. Default: now.
    after: Option<i64>,
    /// Only this goal's.
    goal: Option<String>,
}

/// Follow events: a WebSocket with an `Event` in each frame
#[utoipa::path(get, path = "/events", tag = "events", params(EventsFrom), responses((status = 101)))]
pub async fn follow_events(
    app: Shared,
    Viewer(caller): Viewer,
    Query(query): Query<EventsFrom>,
    upgrade: WebSocketUpgrade,
) -> Result<Response> {
    let goal = match &query.goal {
        Some(prefix) => Some(resolve(&app, prefix).await?),
        None => None,
    };
    // A client can be ahead of a store that was restored.
    let latest = events::head(&mut app.conn().await?).await?.seq;
    let after = query.after.map_or(latest, |after| after.clamp(0, latest));
    Ok(small(upgrade).on_upgrade(async move |socket| {
        app.metrics.event_clients.inc();
        let (mut client, gone) = Client::new(socket);
        let sent = until_gone(&app, &caller, gone, send_events(&app, &mut client, after, goal.as_deref())).await;
        client.close(sent).await;
        app.metrics.event_clients.dec();
    }))
}

async fn send_events(app: &App, client: &mut Client, mut seen: i64, goal: Option<&str>) -> Result<()> {
    let mut commits = app.events.subscribe();
    loop {
        let committed = events::head(&mut app.conn().await?).await?.seq;
        while seen < committed {
            let frames = events::after(&mut app.conn().await?, seen, goal, PAGE).await?;
            let last = frames.last().map_or(committed, |frame| frame.seq);
            seen = if frames.len() < PAGE { last.max(committed) } else { last };
            client.send(frames.into_iter().map(|frame| frame.json)).await?;
        }
        // Memory serves for as long as each commit follows on from the last.
        let mut in_step = true;
        while in_step {
            let (mut next, mut texts) = (client.wait(commits.recv()).await?.map_err(|_| TryRecvError::Closed), vec![]);
            while next.as_ref().err() != Some(&TryRecvError::Empty) {
                let Some(frames) = next.ok().filter(|frames| frames.first().is_some_and(|it| it.seq <= seen + 1))
                else {
                    in_step = false;
                    break;
                };
                let wanted = |frame: &&Frame| frame.seq > seen && (goal.is_none() || frame.goal.as_deref() == goal);
                for page in frames.chunks(PAGE) {
                    texts.extend(page.iter().filter(wanted).map(|frame| frame.json.clone()));
                    if texts.len() >= PAGE {
                        client.send(std::mem::take(&mut texts)).await?;
                    }
                }
                seen = frames.last().map_or(seen, |last| last.seq.max(seen));
                next = commits.try_recv();
            }
            client.send(texts).await?;
            tokio::time::sleep(PACE).await;
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct EntriesFrom {
    /// Start after this entry. Default 0.
    after: Option<u64>,
}

/// Follow a transcript: a WebSocket with an `Entry` in each frame, closed with code 1000 once the task has ended
#[utoipa::path(get, path = "/tasks/{id}/stream", tag = "tasks", params(EntriesFrom), responses((status = 101)))]
pub async fn follow_transcript(
    app: Shared,
    Viewer(caller): Viewer,
    Path(id): Path<String>,
    Query(query): Query<EntriesFrom>,
    upgrade: WebSocketUpgrade,
) -> Result<Response> {
    let task = goals::task(&mut app.conn().await?, &id).await?.id;
    Ok(small(upgrade).on_upgrade(async move |socket| {
        let (mut client, gone) = Client::new(socket);
        let sent =
            until_gone(&app, &caller, gone, send_entries(&app, &mut client, &task, query.after.unwrap_or(0))).await;
        client.close(sent).await;
    }))
}

async fn send_entries(app: &App, client: &mut Client, task: &str, mut seen: u64) -> Result<()> {
    let mut changes = app.signals.subscribe(task);
    loop {
        // Read first: a task's output is all stored before the task ends.
        let has_ended = !goals::task(&mut app.conn().await?, task).await?.status.is_open();
        loop {
            let entries = transcripts::page(&mut app.store.transcripts.conn().await?, task, seen, PAGE).await?;
            let Some((last, _)) = entries.last() else { break };
            seen = last.unsigned_abs();
            client.send(entries.into_iter().map(|(_, json)| json.into())).await?;
        }
        if has_ended {
            return Ok(());
        }
        client.wait(changes.raised()).await?;
    }
}

/// Clients say nothing, and the default buffers would cost each of them a quarter of a megabyte.
fn small(upgrade: WebSocketUpgrade) -> WebSocketUpgrade {
    upgrade.read_buffer_size(256).write_buffer_size(16 << 10).max_message_size(4 << 10).max_frame_size(4 << 10)
}

async fn until_gone(
    app: &App,
    caller: &Caller,
    gone: impl Future<Output = ()>,
    work: impl Future<Output = Result<()>>,
) -> Result<()> {
    tokio::select! {
        result = work => result,
        () = gone => Err(Client::lost()),
        () = app.dismissed(caller) => Err(Error::stopping()),
    }
}

struct Client(SplitSink<WebSocket, Message>);

impl Client {
    /// The future ends when the client has left.
    fn new(socket: WebSocket) -> (Self, impl Future<Output = ()>) {
        let (sink, mut frames) = socket.split();
        (Self(sink), async move { while let Some(Ok(_)) = frames.next().await {} })
    }

    fn lost() -> Error {
        Error::Unavailable("the client has gone, or is too slow".into())
    }

    async fn send(&mut self, texts: impl IntoIterator<Item = Utf8Bytes> + Send) -> Result<()> {
        self.write(texts.into_iter().map(Message::Text).collect()).await
    }

    async fn write(&mut self, messages: Vec<Message>) -> Result<()> {
        let mut messages = futures_util::stream::iter(messages.into_iter().map(Ok));
        let sent = tokio::time::timeout(PATIENCE, self.0.send_all(&mut messages)).await;
        sent.ok().and_then(Result::ok).ok_or_else(Self::lost)
    }

    async fn wait<T>(&mut self, news: impl Future<Output = T>) -> Result<T> {
        let mut news = std::pin::pin!(news);
        loop {
            match tokio::time::timeout(PING_EVERY, &mut news).await {
                Ok(value) => return Ok(value),
                Err(_) => self.write(vec![Message::Ping(Default::default())]).await?,
            }
        }
    }

    /// Only a stream that is complete closes normally. Any other code tells the client to resume.
    async fn close(mut self, sent: Result<()>) {
        let code = if sent.is_ok() { close_code::NORMAL } else { close_code::AGAIN };
        self.write(vec![Message::Close(Some(CloseFrame { code, reason: Default::default() }))]).await.ok();
    }
}
