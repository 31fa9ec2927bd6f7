//! What every request passes first, and every response last.

use std::net::IpAddr;
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use muster_protocol::MAX_REQUEST_BYTES;
use tokio::time::timeout;

use super::Shared;
use crate::app::App;
use crate::error::{Error, PROBLEM_TYPE, Result, problem};
use crate::metrics;

/// A handler may set a stricter one.
const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'self'; img-src 'self' blob:; object-src 'none'; base-uri 'none'; form-action 'self'; \
         frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub async fn guard(app: Shared, request: Request, next: Next) -> Response {
    let mut response = match check(&app, request.headers()) {
        Ok(()) => as_problem(next.run(request).await).await,
        Err(refusal) => {
            if refusal == Error::TooLarge && !request.headers().contains_key(header::EXPECT) {
                discard(request.into_body()).await;
            }
            refusal.into_response()
        }
    };
    for (name, value) in HEADERS {
        response.headers_mut().entry(HeaderName::from_static(name)).or_insert(HeaderValue::from_static(value));
    }
    metrics::count(&app.metrics.requests, response.status().as_str());
    response
}

/// Many clients read no answer until they have sent their whole request, and would see only a broken connection.
async fn discard(body: Body) {
    let mut chunks = body.into_data_stream();
    let draining = async { while let Ok(Some(Ok(_))) = timeout(Duration::from_millis(250), chunks.next()).await {} };
    timeout(Duration::from_secs(3), draining).await.ok();
}

pub fn text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

fn check(app: &App, headers: &HeaderMap) -> Result<()> {
    let host = text(headers, header::HOST).unwrap_or_default();
    if !host.parse::<Authority>().is_ok_and(|authority| is_ours(app, authority.host())) {
        let mend = "to allow a name, add it to `hosts` under [server] in config.toml";
        return Err(Error::Forbidden(format!("this server does not answer to the host `{host}`; {mend}")));
    }
    if let Some(origin) = text(headers, header::ORIGIN) {
        // A proxy may have replaced the Host that the page was loaded from, but only a listed name can be behind one.
        let is_proxied = |origin: &Authority| is_listed(app, origin.host()) && origin.port().is_none();
        let authority = origin.parse::<Uri>().ok().and_then(|uri| uri.into_parts().authority);
        if !authority.is_some_and(|origin| origin == *host || is_proxied(&origin)) {
            return Err(Error::Forbidden(format!(
                "a page from {origin} may not use this server; open its own dashboard"
            )));
        }
    }
    let length = text(headers, header::CONTENT_LENGTH).and_then(|length| length.parse::<u64>().ok());
    if length.is_some_and(|length| length > MAX_REQUEST_BYTES as u64) { Err(Error::TooLarge) } else { Ok(()) }
}

/// DNS rebinding needs a name, so a server that listens beyond loopback answers to any address.
fn is_ours(app: &App, host: &str) -> bool {
    let is_exposed = app.config.server.bind.is_some();
    let is_address = host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback() || is_exposed);
    is_address || host.eq_ignore_ascii_case("localhost") || is_listed(app, host)
}

fn is_listed(app: &App, host: &str) -> bool {
    let mut listed = app.config.server.hosts.iter().filter_map(|listed| listed.trim().parse::<Uri>().ok());
    listed.any(|listed| listed.host().is_some_and(|name| name.eq_ignore_ascii_case(host)))
}

/// Turns the framework's own refusals, which are plain text or empty, into problem documents.
async fn as_problem(response: Response) -> Response {
    let status = response.status();
    if status < StatusCode::BAD_REQUEST || text(response.headers(), header::CONTENT_TYPE) == Some(PROBLEM_TYPE) {
        return response;
    }
    let detail = match status {
        StatusCode::PAYLOAD_TOO_LARGE => Error::TooLarge.to_string(),
        StatusCode::METHOD_NOT_ALLOWED => "this route does not take that method; see the Allow header".into(),
        _ => {
            let text = axum::body::to_bytes(response.into_body(), 1 << 16).await.unwrap_or_default();
            String::from_utf8_lossy(&text).into_owned()
        }
    };
    problem(status, detail)
}
