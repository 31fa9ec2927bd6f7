//! Reads one daemon's messages, and passes each to the part that deals with it.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use axum::extract::ws::{Message, WebSocket};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::{SinkExt, Stream, StreamExt, TryStreamExt, stream};
use muster_protocol::link::{BlobChunk, Hello, PROTOCOL_VERSION, ToDaemon, ToServer};
use muster_protocol::{Entry, Report};
use tokio::sync::{Semaphore, mpsc};

use super::recorder::{Content, Item};
use super::{Link, requests};
use crate::app::App;
use crate::error::{Error, Result};
use crate::store::access::Caller;
use crate::store::{blobs, goals};
use crate::values::json;

/// Chunks of blobs that may wait for a slow socket.
const WINDOW: usize = 4;

pub async fn serve_channels(
    app: Arc<App>,
    mut incoming: mpsc::UnboundedReceiver<ToServer>,
    outgoing: mpsc::UnboundedSender<ToDaemon>,
) {
    let incoming = stream::poll_fn(|context| incoming.poll_recv(context)).map(Ok);
    serve(&app, &app.owner, incoming, outgoing, Arc::new(Semaphore::new(Semaphore::MAX_PERMITS))).await;
}

pub async fn serve_socket(app: Arc<App>, caller: Caller, socket: WebSocket) {
    let (mut sink, frames) = socket.split();
    let (outgoing, mut to_send) = mpsc::unbounded_channel();
    let window = Arc::new(Semaphore::new(WINDOW));
    let incoming = frames.take_while(|frame| std::future::ready(frame.is_ok())).filter_map(|frame| {
        std::future::ready(if let Ok(Message::Text(text)) = frame { Some(parse(&text)) } else { None })
    });
    let reading = async {
        serve(&app, &caller, incoming, outgoing, window.clone()).await;
        // Time for a refusal to go out, but not for a dead peer to hold the socket.
        tokio::time::sleep(Duration::from_secs(2)).await;
    };
    let writing = async {
        let mut messages = vec![];
        while to_send.recv_many(&mut messages, 64).await > 0 {
            let chunks = messages.iter().filter(|message| matches!(message, ToDaemon::Blob(_))).count();
            for message in messages.drain(..) {
                sink.feed(Message::text(json(&message))).await?;
            }
            sink.flush().await?;
            window.add_permits(chunks);
        }
        sink.close().await
    };
    tokio::select! {
        () = reading => {}
        _ = writing => {}
    }
}

/// The error is a reason to give the daemon.
fn parse(text: &str) -> Result<ToServer, String> {
    serde_json::from_str(text).map_err(|error| {
        let loose: serde_json::Value = serde_json::from_str(text).unwrap_or_default();
        match loose["hello"]["protocol"].as_u64().filter(|theirs| *theirs != u64::from(PROTOCOL_VERSION)) {
            Some(theirs) => mismatch(theirs, loose["hello"]["version"].as_str().unwrap_or("unknown")),
            None => format!("the server cannot read this daemon's message ({error}); install the same Muster on both"),
        }
    })
}

fn mismatch(protocol: u64, version: &str) -> String {
    format!(
        "this daemon (Muster {version}) speaks protocol {protocol}, and the server (Muster {}) speaks protocol \
         {PROTOCOL_VERSION}; install the same version on both",
        env!("CARGO_PKG_VERSION")
    )
}

fn admit(caller: &Caller, first: Result<ToServer, String>) -> Result<Hello, String> {
    match first? {
        ToServer::Hello(hello) if hello.protocol != PROTOCOL_VERSION => {
            Err(mismatch(hello.protocol.into(), &hello.version))
        }
        ToServer::Hello(hello) if caller.daemon.as_ref().is_some_and(|own| *own != hello.id) => {
            Err("this token belongs to another daemon; enrol this one with a join code of its own".into())
        }
        ToServer::Hello(hello) => Ok(hello),
        _ => Err("a daemon must begin with `hello`".into()),
    }
}

async fn serve(
    app: &Arc<App>,
    caller: &Caller,
    incoming: impl Stream<Item = Result<ToServer, String>>,
    outgoing: mpsc::UnboundedSender<ToDaemon>,
    window: Arc<Semaphore>,
) {
    let mut incoming = pin!(incoming);
    let Some(Some(first)) = muster_host::clock::timeout(Duration::from_secs(60), incoming.next()).await else { return };
    let hello = match admit(caller, first) {
        Ok(hello) => hello,
        Err(reason) => {
            tracing::warn!(token = caller.name, "refused a daemon: {reason}");
            return drop(outgoing.send(ToDaemon::Refused { reason }));
        }
    };
    let link = Arc::new(Link {
        daemon: hello.id.clone(),
        closed: app.dispatcher.link_token(),
        outgoing,
        window,
        heard: true.into(),
        calls: Default::default(),
        tasks: Default::default(),
    });
    let mut session = Session { app: app.clone(), link: link.clone(), uploads: HashMap::new() };
    app.dispatcher.post(link.locks(), {
        let link = link.clone();
        |state| state.hello(link, hello)
    });
    let reading = async {
        while let Some(message) = incoming.next().await {
            link.heard.store(true, Ordering::Relaxed);
            session.handle(message.map_err(Error::Invalid)?).await?;
        }
        Ok::<_, Error>(())
    };
    tokio::select! {
        biased;
        () = link.closed.cancelled() => {}
        result = reading => {
            result.unwrap_or_else(|error| tracing::warn!(daemon = link.daemon, "closing a link: {error}"));
        }
        () = app.dismissed(caller) => {}
    }
}

struct Session {
    app: Arc<App>,
    link: Arc<Link>,
    uploads: HashMap<String, blobs::Upload>,
}

impl Drop for Session {
    fn drop(&mut self) {
        let link = self.link.clone();
        link.closed.cancel();
        self.app.dispatcher.post(link.locks(), move |state| state.disconnected(&link));
    }
}

impl Session {
    async fn handle(&mut self, message: ToServer) -> Result<()> {
        let (app, link) = (self.app.clone(), self.link.clone());
        match message {
            ToServer::Hello(_) => return Err(Error::Invalid("the daemon said hello twice".into())),
            ToServer::Heartbeat => {}
            ToServer::Offer(offer) => app.dispatcher.post(link.locks(), move |state| state.offer(&link, offer)),
            ToServer::Output { task, entries } => self.output(task, entries).await?,
            ToServer::Report(report) => self.report(report).await?,
            ToServer::Response { id, result } => link.calls.answer(id, result),
            ToServer::Blob(chunk) => self.receive_chunk(chunk).await?,
            ToServer::Bundle { commit, sha256 } => {
                blobs::add_bundle(&mut app.store.transcripts.conn().await?, &commit, &sha256).await?;
            }
            ToServer::Fetch { sha256 } => self.aside(async move { send_blob(&app, &link, sha256).await }),
            ToServer::Want(want) => self.aside(async move {
                let commit = want.commit.clone();
                let sha256 = requests::bundle(&app, &link.daemon, *want).await?;
                link.send(ToDaemon::Bundle { commit, sha256 });
                Ok(())
            }),
        }
        Ok(())
    }

    /// Runs slow work while the link goes on being read. If it fails, the daemon asks again on its next connection.
    fn aside(&self, work: impl Future<Output = Result<()>> + Send + 'static) {
        let link = self.link.clone();
        tokio::spawn(async move {
            if let Some(Err(error)) = link.closed.run_until_cancelled(work).await {
                tracing::warn!(daemon = link.daemon, "closing a link: {error}");
                link.closed.cancel();
            }
        });
    }

    async fn output(&self, task: String, entries: Vec<Entry>) -> Result<()> {
        let known = self.link.tasks().contains_key(&task);
        if !known && !self.was_given(&task).await? {
            self.link.send(ToDaemon::OutputStored { task, n: entries.last().map_or(0, |last| last.n) });
            return Ok(());
        }
        *self.link.tasks().entry(task.clone()).or_default() += 1;
        self.record(Content::Output { task, entries }).await
    }

    async fn was_given(&self, task: &str) -> Result<bool> {
        match goals::task(&mut self.app.conn().await?, task).await {
            Ok(task) => Ok(task.daemon.as_ref() == Some(&self.link.daemon)),
            Err(Error::NotFound(_)) => Ok(false),
            Err(error) => Err(error),
        }
    }

    async fn report(&self, report: Box<Report>) -> Result<()> {
        if self.link.tasks().get(&report.task).is_some_and(|unstored| *unstored > 0) {
            return self.record(Content::Report(report)).await;
        }
        self.app.dispatcher.report(self.link.clone(), report);
        Ok(())
    }

    async fn record(&self, content: Content) -> Result<()> {
        self.app.recorder.send(Item { link: self.link.clone(), content }).await.map_err(|_| Error::stopping())
    }

    /// The blob is durable before the next message is read, so a report never names one that could be lost.
    async fn receive_chunk(&mut self, chunk: BlobChunk) -> Result<()> {
        let mut conn = self.app.store.transcripts.conn().await?;
        if chunk.offset == 0 && blobs::find(&mut conn, &chunk.sha256).await?.is_none() {
            self.uploads.insert(chunk.sha256.clone(), blobs::Upload::new());
        }
        let expected = self.uploads.get_mut(&chunk.sha256).filter(|upload| upload.bytes == chunk.offset);
        let Some(upload) = expected else { return Ok(()) };
        let data = BASE64_STANDARD.decode(&chunk.data).map_err(|error| Error::Invalid(format!("bad blob: {error}")))?;
        upload.append(&mut conn, &data).await?;
        if chunk.last
            && let Some(upload) = self.uploads.remove(&chunk.sha256)
            && upload.finish(&mut conn).await? != chunk.sha256
        {
            tracing::warn!(daemon = self.link.daemon, "a blob does not match its hash, {}", chunk.sha256);
        }
        Ok(())
    }
}

async fn send_blob(app: &App, link: &Link, sha256: String) -> Result<()> {
    let Some(blob) = blobs::find(&mut app.store.transcripts.conn().await?, &sha256).await? else {
        link.send(ToDaemon::NoBlob { sha256 });
        return Ok(());
    };
    let (size, mut offset) = (blob.bytes, 0);
    let mut chunks = pin!(blob.chunks(app.store.transcripts.clone()));
    loop {
        link.window.acquire().await.map_err(|_| Error::stopping())?.forget();
        let data = chunks.try_next().await?.unwrap_or_default();
        let end = offset + data.len() as u64;
        let (data, last) = (BASE64_STANDARD.encode(data), end >= size);
        link.send(ToDaemon::Blob(BlobChunk { sha256: sha256.clone(), offset, data, last }));
        if last {
            return Ok(());
        }
        offset = end;
    }
}
