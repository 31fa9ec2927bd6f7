//! The one writer of transcripts. It commits whatever has arrived as a group.

use std::sync::Arc;

use muster_protocol::link::ToDaemon;
use muster_protocol::{Entry, Report};
use tokio::sync::mpsc;

use super::Link;
use crate::app::App;
use crate::cluster;
use crate::error::Result;
use crate::store::{Batch, Conn, transcripts};

/// The most messages that wait; past it, links stop being read.
pub const QUEUE: usize = 256;
const GROUP_BYTES: usize = 2 << 20;

pub struct Item {
    pub link: Arc<Link>,
    pub content: Content,
}

pub enum Content {
    Output {
        task: String,
        entries: Vec<Entry>,
    },
    /// Queued behind its task's output, so that a task that has ended has its whole transcript.
    Report(Box<Report>),
}

pub async fn run(app: Arc<App>, mut items: mpsc::Receiver<Item>) {
    let mut conn = None;
    while let Some(Some(first)) = app.closing.run_until_cancelled(items.recv()).await {
        let (mut rows, mut group, mut next) = (transcripts::Rows::default(), vec![], Some(first));
        while let Some(item) = next {
            // Storing past a write that failed would leave a gap.
            if !item.link.closed.is_cancelled() {
                if let Content::Output { task, entries } = &item.content {
                    rows.add(task, entries);
                }
                group.push(item);
            }
            next = if rows.bytes < GROUP_BYTES { items.try_recv().ok() } else { None };
        }
        match store(&app, conn.take(), rows).await {
            Ok(used) => acknowledge(&app, conn.insert(used), group).await,
            Err(error) => {
                app.dispatcher.complain(&error);
                group.iter().for_each(|item| item.link.closed.cancel());
            }
        }
    }
}

async fn store(app: &App, conn: Option<Conn>, rows: transcripts::Rows) -> Result<Conn> {
    let mut conn = match conn {
        Some(conn) => conn,
        None => app.store.transcripts.conn().await?,
    };
    let mut batch = Batch::default();
    rows.write(&mut batch);
    if !batch.is_empty() {
        conn.commit(batch).await?;
    }
    Ok(conn)
}

async fn acknowledge(app: &App, conn: &mut Conn, group: Vec<Item>) {
    let mut grown = vec![];
    for Item { link, content } in group {
        match content {
            Content::Output { task, entries } => {
                link.tasks().entry(task.clone()).and_modify(|unstored| *unstored = unstored.saturating_sub(1));
                app.signals.raise(&task);
                link.send(ToDaemon::OutputStored { task: task.clone(), n: entries.last().map_or(0, |last| last.n) });
                grown.push(task);
            }
            Content::Report(report) => app.dispatcher.report(link, report),
        }
    }
    if app.is_shared() {
        cluster::announce_output(app, conn, &grown).await;
    }
}
