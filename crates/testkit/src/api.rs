//! A blocking client for the HTTP API.

use std::sync::LazyLock;

use reqwest::header::HeaderMap;
use reqwest::{Client, Method, RequestBuilder};
use serde_json::Value;

static CLIENT: LazyLock<Client> = LazyLock::new(|| {
    let builder = Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).timeout(crate::DEADLINE);
    // A kept connection would outlive a server that a test kills.
    builder.pool_max_idle_per_host(0).build().expect("build an HTTP client")
});

/// A server's address and token. Paths are whole: `/api/v1/goals`.
#[derive(Debug, Clone, serde::Deserialize)]
pub struct Api {
    pub url: String,
    pub token: String,
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Api {
    #[track_caller]
    pub fn get(&self, path: &str) -> Response {
        Self::send(self.request("GET", path).bearer_auth(&self.token))
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: &Value) -> Response {
        Self::send(self.request("POST", path).bearer_auth(&self.token).json(body))
    }

    /// A request with no token and no headers, to finish and give to [`Api::send`].
    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        CLIENT.request(Method::from_bytes(method.as_bytes()).expect("an HTTP method"), format!("{}{path}", self.url))
    }

    #[track_caller]
    pub fn send(request: RequestBuilder) -> Response {
        Self::try_send(request).expect("the server answers")
    }

    pub fn try_send(request: RequestBuilder) -> reqwest::Result<Response> {
        crate::block_on(async move {
            let response = request.send().await?;
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            Ok(Response { status, headers, body: response.text().await? })
        })
    }

    pub fn port(&self) -> u16 {
        reqwest::Url::parse(&self.url).ok().and_then(|url| url.port()).expect("the server's address has a port")
    }

    pub fn is_healthy(&self) -> bool {
        Self::try_send(self.request("GET", "/healthz")).is_ok_and(|response| response.status == 200)
    }
}

impl Response {
    /// Asserts a 2xx status, and returns the body as JSON (null when it is empty).
    #[track_caller]
    pub fn ok(&self) -> Value {
        assert!((200..300).contains(&self.status), "status {}: {}", self.status, self.body);
        if self.body.is_empty() { Value::Null } else { self.json() }
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.body) {
            Ok(value) => value,
            Err(error) => panic!("not JSON: {error}\nstatus {}: {}", self.status, self.body),
        }
    }
}
