//! The HTTP+SSE transport of MCP 2024-11-05, which `rmcp` no longer has.
//!
//! The client opens an event stream. Its first event names the address to POST to, and the rest are messages.

use std::io;

use futures_util::{StreamExt, stream::BoxStream};
use rmcp::{
    RoleClient,
    model::{ClientJsonRpcMessage, ServerJsonRpcMessage},
    transport::Transport,
};
use url::Url;

use crate::http;

/// After this many bytes the stream ends, and the next call opens a new one.
const MAX_STREAM: usize = 1 << 30;

pub(super) struct SseTransport {
    client: reqwest::Client,
    endpoint: Url,
    events: BoxStream<'static, Result<sse_stream::Sse, String>>,
}

impl SseTransport {
    pub async fn connect(client: reqwest::Client, url: Url) -> Result<Self, String> {
        let response = client.get(url.clone()).header(reqwest::header::ACCEPT, "text/event-stream").send().await;
        let response = response.and_then(|response| response.error_for_status()).map_err(http::describe)?;
        let mut events = http::events(response, MAX_STREAM).boxed();
        while let Some(event) = events.next().await.transpose()? {
            if event.event.as_deref() == Some("endpoint") {
                let endpoint = url.join(event.data.unwrap_or_default().trim()).ok();
                // Our headers may hold a key, which is for this server alone.
                let endpoint = endpoint.filter(|endpoint| endpoint.origin() == url.origin());
                let endpoint = endpoint.ok_or("it named an endpoint on another host")?;
                return Ok(Self { client, endpoint, events });
            }
        }
        Err("its event stream named no endpoint; if it speaks streamable HTTP, set its type to `http`".into())
    }
}

impl Transport<RoleClient> for SseTransport {
    type Error = io::Error;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let request = self.client.post(self.endpoint.clone()).json(&message);
        async move {
            let response = request.send().await.and_then(|response| response.error_for_status());
            response.map(drop).map_err(|error| io::Error::other(http::describe(error)))
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let event = self.events.next().await?.ok()?;
            let data = event.data.filter(|_| matches!(event.event.as_deref(), None | Some("message")));
            match data.as_deref().map(serde_json::from_str) {
                Some(Ok(message)) => return Some(message),
                Some(Err(error)) => tracing::warn!(%error, "ignoring an MCP message that cannot be read"),
                None => {}
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.events = futures_util::stream::empty().boxed();
        Ok(())
    }
}
