//! What the model, tool, skill and MCP clients share.

use std::time::Duration;

use futures_util::StreamExt;
use url::{Host, Url};

use crate::error::with_causes;

/// Parses an `http` or `https` address.
pub(crate) fn parse_url(text: &str) -> Result<Url, String> {
    Url::parse(text.trim())
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or_else(|| format!("`{text}` is not a URL that starts with http:// or https://"))
}

/// A client for talking to `url`.
pub(crate) fn client_for(url: &Url) -> reqwest::ClientBuilder {
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("muster/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(20));
    let loopback = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    if loopback {
        // A proxy's loopback is not ours.
        builder = builder.no_proxy();
        if url.scheme() == "http" {
            // Reading the system's certificates would be most of the start-up time.
            builder = builder.tls_certs_only([]);
        }
    }
    builder
}

/// A failed request's causes, less its URL, which may hold a key.
pub(crate) fn describe(error: reqwest::Error) -> String {
    with_causes(&error.without_url())
}

/// Reads at most `limit` bytes of a body, and says whether there was more.
pub(crate) async fn read_body(response: reqwest::Response, limit: usize) -> Result<(Vec<u8>, bool), String> {
    let mut body = Vec::new();
    let mut chunks = response.bytes_stream();
    while let Some(chunk) = chunks.next().await {
        body.extend_from_slice(&chunk.map_err(describe)?);
        if body.len() > limit {
            body.truncate(limit);
            return Ok((body, true));
        }
    }
    Ok((body, false))
}

/// A body's server-sent events. The stream fails once the body passes `limit` bytes.
pub(crate) fn events(
    response: reqwest::Response,
    limit: usize,
) -> impl futures_util::Stream<Item = Result<sse_stream::Sse, String>> + Send + Unpin {
    let mut seen = 0usize;
    let bytes = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(|error| std::io::Error::other(describe(error)))?;
        seen = seen.saturating_add(chunk.len());
        if seen > limit { Err(std::io::Error::other(format!("the stream passed {limit} bytes"))) } else { Ok(chunk) }
    });
    Box::pin(sse_stream::SseStream::from_bytes_stream(bytes)).map(|event| event.map_err(|error| error.to_string()))
}
