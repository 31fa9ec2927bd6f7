//! The HTTP API, as the commands use it.

mod background;
mod stream;

use std::cmp::Ordering;
use std::time::Duration;

use anyhow::Context;
use backon::{ExponentialBuilder, Retryable};
use muster_formats::read;
use muster_host::home::Home;
use muster_protocol::api::{Info, Problem, ServerFile};
use muster_protocol::{Action, Goal};
use reqwest::{Method, RequestBuilder, Url};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::stream::Frames;
use crate::exit::bad_input;

/// The home's lock that a running server holds.
pub const SERVER_LOCK: &str = "server";

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("Muster is not running; start it with `muster up`, or in the background with `muster up --detach`")]
    NotRunning,
    #[error("cannot reach Muster at {url} ({cause}); check that it is running")]
    Unreachable { url: String, cause: String },
    #[error("{detail}")]
    Refused { status: u16, detail: String },
    #[error("the server's reply is not what this version expects ({0}); run the same version of Muster on both sides")]
    Unreadable(serde_json::Error),
}

impl ApiError {
    /// Whether the server may just be restarting.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::Refused { status: 502..=504, .. })
    }

    /// Whether the server turned the request down for what it asks, so that asking again is useless.
    pub fn is_bad_request(&self) -> bool {
        matches!(self, Self::Refused { status: 400 | 404 | 413 | 422, .. })
    }

    fn unreachable(url: &Url, error: impl Into<anyhow::Error>) -> Self {
        Self::Unreachable { url: url.origin().ascii_serialization(), cause: error.into().root_cause().to_string() }
    }

    fn refused(status: u16, body: &[u8]) -> Self {
        let plain = || {
            format!("the server answered {status}: {}", crate::ui::text::one_line(&String::from_utf8_lossy(body), 200))
        };
        Self::Refused { status, detail: serde_json::from_slice::<Problem>(body).map_or_else(|_| plain(), |p| p.detail) }
    }
}

/// Cheap to clone.
#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    url: Url,
    token: String,
}

impl Client {
    /// The server that `MUSTER_URL` and `MUSTER_TOKEN` name, or else the one that runs in this machine's home.
    pub fn connect() -> anyhow::Result<Self> {
        Self::named_by_environment()?.map_or_else(|| Self::in_home(&Home::locate()?), Ok)
    }

    /// The same, but starts `muster up` in the background when nothing runs in the home.
    pub async fn connect_or_start() -> anyhow::Result<Self> {
        match Self::named_by_environment()? {
            Some(client) => Ok(client.check_version().await.map(|()| client)?),
            None => Self::start_in(&Home::locate()?, &[]).await,
        }
    }

    /// The server that runs in `home`.
    pub fn in_home(home: &Home) -> anyhow::Result<Self> {
        let path = home.server_file();
        // The file outlives its server, and by now the port could be another program's.
        let bytes = home.holder(SERVER_LOCK).and_then(|_| std::fs::read(&path).ok()).ok_or(ApiError::NotRunning)?;
        let ServerFile { url, token } = read::json(&path.display().to_string(), &bytes)?;
        Self::new(&url, token)
    }

    fn named_by_environment() -> anyhow::Result<Option<Self>> {
        named_server()?.map(|ServerFile { url, token }| Self::new(&url, token)).transpose()
    }

    pub fn new(url: &str, token: String) -> anyhow::Result<Self> {
        let parsed = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = parsed
            .ok_or_else(|| bad_input(format!("`{url}` is not an address such as https://muster.example:7878")))?;
        let mut http = reqwest::Client::builder().connect_timeout(Duration::from_secs(10));
        if url.scheme() == "http" {
            // Loading the system's certificates would take longer than the request.
            http = http.tls_certs_only([]);
        }
        if is_loopback(&url) {
            http = http.no_proxy();
        }
        Ok(Self { http: http.build().context("cannot set up HTTP")?, url, token })
    }

    /// Whether the server is on this machine, so that paths and `PATH` mean the same to it.
    pub fn is_local(&self) -> bool {
        is_loopback(&self.url)
    }

    pub fn url(&self) -> &str {
        self.url.as_str().trim_end_matches('/')
    }

    /// Says so when the server is another version than this command.
    async fn check_version(&self) -> Result<(), ApiError> {
        if let Some(mismatch) = self.version_mismatch(&self.get(&["info"]).send::<Info>().await?.version) {
            crate::ui::write_message(&crate::ui::goal::notice(&mismatch));
        }
        Ok(())
    }

    pub fn version_mismatch(&self, theirs: &str) -> Option<String> {
        let ours = env!("CARGO_PKG_VERSION");
        let numbers = |version: &str| version.split(['.', '-']).map_while(|n| n.parse().ok()).collect::<Vec<u64>>();
        let (age, mend) = match numbers(ours).cmp(&numbers(theirs)) {
            Ordering::Equal => return None,
            Ordering::Greater if self.is_local() => ("newer", "restart it with `muster down`, then `muster up`"),
            Ordering::Greater => ("newer", "upgrade the server"),
            Ordering::Less => ("older", "upgrade this command"),
        };
        Some(format!("this command ({ours}) is {age} than the server ({theirs}): {mend}"))
    }

    /// Each part of `path` is one segment under `/api/v1`, whatever characters it has.
    pub fn get(&self, path: &[&str]) -> Call {
        self.call(Method::GET, path)
    }

    pub fn post(&self, path: &[&str], body: &impl Serialize) -> Call {
        self.call(Method::POST, path).with(|request| request.json(body))
    }

    pub fn delete(&self, path: &[&str]) -> Call {
        self.call(Method::DELETE, path)
    }

    pub fn call(&self, method: Method, path: &[&str]) -> Call {
        let url = self.endpoint(path);
        Call { request: self.http.request(method, url.clone()).bearer_auth(&self.token), url }
    }

    fn endpoint(&self, path: &[&str]) -> Url {
        let mut url = self.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(["api", "v1"]).extend(path);
        }
        url
    }

    pub async fn goal(&self, id: &str) -> Result<Goal, ApiError> {
        self.get(&["goals", id]).send().await
    }

    pub async fn act(&self, id: &str, action: &Action) -> Result<Goal, ApiError> {
        self.post(&["goals", id, "actions"], action).send().await
    }

    /// The goal once it is stalled, or finished with no errand running. Outlasts a restart of the server.
    pub async fn settled(&self, id: &str) -> Result<Goal, ApiError> {
        loop {
            let goal: Goal = match self.get(&["goals", id]).query("wait", true).send().await {
                Err(error) if error.is_passing() => patiently(|| self.goal(id)).await?,
                other => other?,
            };
            if goal.is_settled() {
                return Ok(goal);
            }
        }
    }
}

/// The server that `MUSTER_URL` and `MUSTER_TOKEN` name.
pub fn named_server() -> anyhow::Result<Option<ServerFile>> {
    let Some(url) = variable("MUSTER_URL") else { return Ok(None) };
    let token = variable("MUSTER_TOKEN").ok_or_else(|| bad_input("MUSTER_URL is set, so set MUSTER_TOKEN too"))?;
    Ok(Some(ServerFile { url, token }))
}

/// Tries again for a minute while the server is away.
pub async fn patiently<T, F: Future<Output = Result<T, ApiError>>>(call: impl FnMut() -> F) -> Result<T, ApiError> {
    let pauses =
        ExponentialBuilder::new().with_min_delay(Duration::from_millis(10)).with_max_delay(Duration::from_secs(1));
    call.retry(pauses.with_max_times(66)).when(ApiError::is_passing).await
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// A request that is not yet sent.
pub struct Call {
    request: RequestBuilder,
    url: Url,
}

impl Call {
    /// `None` adds nothing.
    pub fn query(self, name: &str, value: impl Serialize) -> Self {
        self.with(|request| request.query(&[(name, value)]))
    }

    pub fn with(self, change: impl FnOnce(RequestBuilder) -> RequestBuilder) -> Self {
        Self { request: change(self.request), url: self.url }
    }

    /// An empty reply reads as `()`.
    pub async fn send<T: DeserializeOwned>(self) -> Result<T, ApiError> {
        let body = self.bytes().await?;
        serde_json::from_slice(if body.is_empty() { b"null" } else { &body }).map_err(ApiError::Unreadable)
    }

    pub async fn bytes(self) -> Result<Vec<u8>, ApiError> {
        let response = self.request.send().await.map_err(|error| ApiError::unreachable(&self.url, error))?;
        let status = response.status();
        let body = response.bytes().await.map_err(|error| ApiError::unreachable(&self.url, error))?;
        if status.is_success() { Ok(body.into()) } else { Err(ApiError::refused(status.as_u16(), &body)) }
    }
}
