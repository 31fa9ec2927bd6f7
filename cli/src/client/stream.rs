//! The API's WebSockets: events and transcripts.

use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};

use super::{ApiError, Client};

/// JSON frames from the server.
pub struct Frames(WebSocketStream<MaybeTlsStream<TcpStream>>);

impl Client {
    pub async fn frames(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Frames, ApiError> {
        let mut url = self.endpoint(path);
        url.query_pairs_mut().extend_pairs(query);
        let open = async {
            let mut request = url.as_str().replacen("http", "ws", 1).into_client_request()?;
            request.headers_mut().insert("authorization", format!("Bearer {}", self.token).parse()?);
            tokio_tungstenite::connect_async(request).await
        };
        match open.await {
            Ok((socket, _)) => Ok(Frames(socket)),
            Err(Error::Http(reply)) => {
                Err(ApiError::refused(reply.status().as_u16(), reply.body().as_deref().unwrap_or_default()))
            }
            Err(error) => Err(ApiError::unreachable(&url, error)),
        }
    }
}

impl Frames {
    /// `None` once the connection has ended, for whatever reason. Safe to cancel.
    pub async fn next<T: DeserializeOwned>(&mut self) -> Result<Option<T>, ApiError> {
        while let Some(Ok(message)) = self.0.next().await {
            if let Message::Text(text) = message {
                return serde_json::from_str(&text).map(Some).map_err(ApiError::Unreadable);
            }
        }
        Ok(None)
    }
}
