//! What tasks ask of the server: blobs, and bundles of commits.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, bail};
use base64::prelude::*;
use muster_protocol::link::{ToDaemon, ToServer, Want};
use tokio::sync::{Mutex, mpsc, watch};

use crate::blobs::Blobs;

/// The present connection. What is sent on it is lost with it, unlike what is in the outbox.
pub struct Connection {
    pub(super) messages: mpsc::Sender<ToServer>,
    /// Whoever asks holds this until the answer is whole, so answers need no routing.
    pub(super) answers: Mutex<mpsc::UnboundedReceiver<ToDaemon>>,
}

impl Connection {
    /// Does nothing once the connection is lost.
    pub async fn send(&self, message: ToServer) {
        let _ = self.messages.send(message).await;
    }

    pub async fn upload(&self, blobs: &Blobs, sha256: &str) -> std::io::Result<()> {
        let mut offset = Some(0);
        while let Some(at) = offset {
            let (chunk, next) = blobs.chunk(sha256, at)?;
            self.send(ToServer::Blob(chunk)).await;
            offset = next;
        }
        Ok(())
    }

    /// `false` when the connection was lost first.
    async fn download(&self, blobs: &Blobs, sha256: &str) -> anyhow::Result<bool> {
        let mut answers = self.answers.lock().await;
        self.send(ToServer::Fetch { sha256: sha256.into() }).await;
        let mut writer = blobs.writer()?;
        while let Some(answer) = answers.recv().await {
            match answer {
                ToDaemon::NoBlob { sha256: missing } if missing == sha256 => bail!("the server no longer has it"),
                ToDaemon::Blob(chunk) if chunk.sha256 == sha256 && chunk.offset == writer.bytes() => {
                    writer.write_all(&BASE64_STANDARD.decode(chunk.data)?)?;
                    if chunk.last {
                        crate::blocking(move || writer.finish("", "")).await?;
                        return Ok(true);
                    }
                }
                // Left over from a task that was stopped while it waited.
                _ => {}
            }
        }
        Ok(false)
    }
}

/// The server, whether or not it is connected now. Its methods wait for it.
#[derive(Default)]
pub struct Remote {
    pub(super) connection: watch::Sender<Option<Arc<Connection>>>,
}

impl Remote {
    pub fn is_connected(&self) -> bool {
        self.connection.borrow().is_some()
    }

    async fn connected(&self) -> anyhow::Result<Arc<Connection>> {
        let mut connections = self.connection.subscribe();
        let is_open = |now: &Option<Arc<Connection>>| now.as_ref().is_some_and(|now| !now.messages.is_closed());
        let connection = connections.wait_for(is_open).await?.clone();
        connection.context("the daemon is stopping")
    }

    /// The blob's file on this machine, fetched if it is not here yet.
    pub async fn fetch(&self, blobs: &Blobs, sha256: &str) -> anyhow::Result<PathBuf> {
        while blobs.find(sha256).is_none() && !self.connected().await?.download(blobs, sha256).await? {}
        blobs.find(sha256).context("what the server sent does not match its SHA-256")
    }

    /// The blob that holds a bundle of the wanted commit, if the server can get one.
    pub async fn locate(&self, want: &Want) -> anyhow::Result<Option<String>> {
        loop {
            let connection = self.connected().await?;
            let mut answers = connection.answers.lock().await;
            connection.send(ToServer::Want(Box::new(want.clone()))).await;
            while let Some(answer) = answers.recv().await {
                if let ToDaemon::Bundle { commit, sha256 } = answer
                    && commit == want.commit
                {
                    return Ok(sha256);
                }
            }
        }
    }
}
