//! Several servers on one PostgreSQL database. A notification only wakes its reader: what it is about is in a table.

use std::sync::Arc;
use std::time::Duration;

use muster_protocol::link::{Request, Response};
use serde::{Deserialize, Serialize};
use sqlx::postgres::{PgConnectOptions, PgListener, PgPoolOptions};

use crate::app::App;
use crate::error::{Error, Result};
use crate::link::requests::unreachable_daemon;
use crate::link::{Address, Contact};
use crate::store::sql::{Sql, sql};
use crate::store::{Batch, Conn, daemons};

const CHANNEL: &str = "muster";
/// A notification holds at most 8,000 bytes.
const TASKS_PER_NOTIFICATION: usize = 200;

#[derive(Serialize, Deserialize)]
enum Letter {
    Ask {
        from: String,
        id: u64,
        daemon: String,
        request: Box<Request>,
    },
    /// None when the daemon could not be reached.
    Answer {
        id: u64,
        daemon: String,
        result: Option<Result<Response, String>>,
    },
}

/// The payload is the sender, a kind, and what the kind needs.
fn notification(app: &App, news: &str) -> Sql {
    sql!("SELECT 1 FROM pg_notify(?, ?)", CHANNEL, format!("{} {news}", app.id))
}

/// Part of each of the dispatcher's transactions.
pub fn committed(app: &App) -> Sql {
    notification(app, "commit")
}

/// Sent after the commit, because a transaction that notifies waits for every other that does.
pub async fn announce_output(app: &App, conn: &mut Conn, tasks: &[String]) {
    for tasks in tasks.chunks(TASKS_PER_NOTIFICATION) {
        if let Err(error) = conn.run(notification(app, &format!("output {}", tasks.join(" ")))).await {
            tracing::debug!("other servers were not told of new output: {error}");
        }
    }
}

/// Asks a daemon that is connected to another server, for as long as that server is there.
pub async fn ask(app: &App, server: &str, daemon: &str, request: Request) -> Result<Response> {
    let mut call = app.mail.open();
    let mut letter =
        Some(Letter::Ask { from: app.id.clone(), id: call.id, daemon: daemon.into(), request: Box::new(request) });
    loop {
        let listening = sql!("SELECT count(*) FROM pg_stat_activity WHERE application_name = ?", listener_name(server));
        if app.conn().await?.row(listening).await? == Some((0_i64,)) {
            return Err(unreachable_daemon(daemon));
        }
        if let Some(letter) = letter.take() {
            post(app, server, &letter).await?;
        }
        if let Ok(Ok(answer)) = tokio::time::timeout(Duration::from_secs(1), &mut call.answer).await {
            return answer;
        }
    }
}

async fn post(app: &App, server: &str, letter: &Letter) -> Result<()> {
    let mut batch = Batch::default();
    batch.push(daemons::post_mail(server, letter));
    batch.push(notification(app, &format!("mail {server}")));
    app.conn().await?.commit(batch).await
}

fn listener_name(server: &str) -> String {
    format!("muster {server}")
}

/// Follows the other servers until this one closes.
pub async fn run(app: Arc<App>, url: String) {
    let follow = async {
        loop {
            if let Err(error) = listen(&app, &url).await {
                tracing::debug!("not listening to the database: {error}");
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
        }
    };
    app.closing.run_until_cancelled(follow).await;
}

/// Returns when the connection is lost.
async fn listen(app: &Arc<App>, url: &str) -> Result<()> {
    let options = url.parse::<PgConnectOptions>()?.application_name(&listener_name(&app.id));
    let pool = PgPoolOptions::new().max_connections(1).acquire_timeout(Duration::from_secs(1));
    let mut listener = PgListener::connect_with(&pool.connect_lazy_with(options)).await?;
    listener.eager_reconnect(false);
    listener.listen(CHANNEL).await?;
    // Anything may have been missed. The first turn can fail, on a connection that was lost with the listener's.
    if app.dispatcher.look(|_| ()).await.is_err() {
        app.dispatcher.post(vec![], |_| ());
    }
    app.signals.raise_all();
    read_mail(app).await?;
    while let Some(notification) = listener.try_recv().await? {
        let mut words = notification.payload().split(' ');
        match (words.next(), words.next()) {
            (Some(sender), _) if sender == app.id => {}
            (_, Some("commit")) => app.dispatcher.post(vec![], |_| ()),
            (_, Some("output")) => words.for_each(|task| app.signals.raise(task)),
            (_, Some("mail")) if words.next() == Some(&app.id) => read_mail(app).await?,
            _ => {}
        }
    }
    Ok(())
}

async fn read_mail(app: &Arc<App>) -> Result<()> {
    for letter in app.conn().await?.bodies(daemons::take_mail(&app.id)).await? {
        match letter {
            Letter::Answer { id, daemon, result } => {
                let result = result.map(|result| result.map_err(Error::Invalid));
                app.mail.answer(id, result.unwrap_or_else(|| Err(unreachable_daemon(&daemon))));
            }
            Letter::Ask { from, id, daemon, request } => {
                let app = app.clone();
                tokio::spawn(async move {
                    let result = ask_here(&app, daemon.clone(), *request).await;
                    if let Err(error) = post(&app, &from, &Letter::Answer { id, daemon, result }).await {
                        tracing::warn!("cannot pass a daemon's answer to server {from}: {error}");
                    }
                });
            }
        }
    }
    Ok(())
}

async fn ask_here(app: &App, daemon: String, request: Request) -> Option<Result<Response, String>> {
    let found = app.dispatcher.look(move |state| state.contacts(|row| (row.id == daemon).then_some(0)).pop());
    let Contact { address: Address::Here(link), .. } = found.await.ok()?? else { return None };
    match link.ask(request).await {
        Ok(response) => Some(Ok(response)),
        Err(Error::Invalid(reason)) => Some(Err(reason)),
        Err(_) => None,
    }
}
