//! One connection to the server: a WebSocket, or the channels inside `muster up`.

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use muster_host::clock;
use muster_protocol::api::ServerFile;
use muster_protocol::link::{ToDaemon, ToServer};
use tokio::net::TcpStream;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{self, Message};
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// An assignment embeds many results, and comes in one frame.
const LARGEST_MESSAGE: usize = 512 << 20;

type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;

/// Trying again will not help.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refused(pub String);

#[derive(Debug, thiserror::Error)]
#[error(
    "the server does not accept this daemon's token, which may have been revoked; enrol again with a new join code"
)]
pub struct Unauthorized;

pub enum Sender {
    Local(UnboundedSender<ToServer>),
    Socket(SplitSink<Socket, Message>),
}

pub enum Receiver {
    Local(UnboundedReceiver<ToDaemon>),
    Socket(SplitStream<Socket>),
}

/// The address of `route` on the server at `url`.
pub fn address(url: &str, route: &str) -> anyhow::Result<url::Url> {
    let address = url::Url::parse(&format!("{}/api/v1/{route}", url.trim().trim_end_matches('/'))).ok();
    let address = address.filter(|address| matches!(address.scheme(), "http" | "https"));
    address.ok_or_else(|| Refused(format!("`{url}` is not a server's address; write it as https://HOST:PORT")).into())
}

pub async fn connect(server: &ServerFile) -> anyhow::Result<(Sender, Receiver)> {
    let mut request = address(&server.url, "link")?.as_str().replacen("http", "ws", 1).into_client_request()?;
    let bearer = format!("Bearer {}", server.token.trim()).parse().map_err(|_| Unauthorized)?;
    request.headers_mut().insert("authorization", bearer);
    // The buffer is zeroed before each read, so a large one slows small messages down.
    let config = WebSocketConfig::default().read_buffer_size(16 << 10);
    let config = config.max_message_size(Some(LARGEST_MESSAGE)).max_frame_size(Some(LARGEST_MESSAGE));
    let connecting = tokio_tungstenite::connect_async_with_config(request, Some(config), true);
    match clock::timeout(CONNECT_TIMEOUT, connecting).await.context("it did not answer")? {
        Ok((socket, _)) => {
            let (sink, stream) = socket.split();
            Ok((Sender::Socket(sink), Receiver::Socket(stream)))
        }
        Err(tungstenite::Error::Http(response)) if response.status() == 401 => Err(Unauthorized.into()),
        Err(tungstenite::Error::Http(response)) => {
            let body = String::from_utf8_lossy(response.body().as_deref().unwrap_or_default());
            bail!("it answered {}: {}", response.status(), super::problem(&body))
        }
        Err(error) => Err(explain(anyhow!("{error}"))),
    }
}

/// Adds the mend to a certificate's refusal.
pub fn explain(error: anyhow::Error) -> anyhow::Error {
    match format!("{error:#}") {
        text if text.contains("invalid peer certificate") => {
            anyhow!("{text}; to trust a private authority, set SSL_CERT_FILE to its certificate")
        }
        _ => error,
    }
}

impl Sender {
    pub async fn send(&mut self, messages: impl IntoIterator<Item = ToServer>) -> anyhow::Result<()> {
        match self {
            Self::Local(channel) => {
                messages.into_iter().try_for_each(|message| channel.send(message).ok()).context("it has stopped")?;
                // Sending never waits here, so give other work its turn.
                tokio::task::consume_budget().await;
            }
            Self::Socket(sink) => {
                for message in messages {
                    sink.feed(Message::text(serde_json::to_string(&message)?)).await?;
                    if message == ToServer::Heartbeat {
                        sink.feed(Message::Ping(Default::default())).await?;
                    }
                }
                sink.flush().await?;
            }
        }
        Ok(())
    }
}

impl Receiver {
    /// The next message. A socket that carries nothing for `patience`, not even the answer to a ping, is dead.
    pub async fn next(&mut self, patience: Duration) -> anyhow::Result<ToDaemon> {
        let stream = match self {
            Self::Local(channel) => return channel.recv().await.context("it has stopped"),
            Self::Socket(stream) => stream,
        };
        loop {
            let frame = clock::timeout(patience, stream.next()).await.context("it went silent")?;
            if let Message::Text(text) = frame.context("it closed the connection")?? {
                return serde_json::from_str(&text).map_err(|error| {
                    let version = env!("CARGO_PKG_VERSION");
                    let mend = "run the same version of Muster on both";
                    Refused(format!("this daemon ({version}) cannot read the server's message: {error}; {mend}")).into()
                });
            }
        }
    }
}
