use std::{
    sync::OnceLock,
    time::{Duration, SystemTime},
};

use async_trait::async_trait;
use backon::{ExponentialBuilder, Retryable};
use futures_util::StreamExt;
use reqwest::header::{CONTENT_TYPE, HeaderMap, RETRY_AFTER};
use serde_json::Value;
use url::Url;

use super::{Model, ModelError, ModelErrorKind as Kind, OnText, Reply, Request, anthropic, openai};
use crate::{Error, Result, http, text::clip};

/// A longer `Retry-After` is handed to the caller, who may have better things to do than wait.
const LONGEST_WAIT: Duration = Duration::from_secs(120);
/// A local model can be silent for minutes while it reads a long prompt.
const LONGEST_SILENCE: Duration = Duration::from_secs(600);
const MAX_RESPONSE: usize = 128 << 20;
/// Names that Claude Code resolves by itself, and that no endpoint knows.
const ALIASES: [&str; 4] = ["inherit", "haiku", "sonnet", "opus"];
/// How OpenAI, vLLM, llama.cpp and Anthropic say that a prompt does not fit.
const OVERFLOW: [&str; 5] =
    ["context_length", "context length", "context size", "context window", "prompt is too long"];

/// The wire format of an [`Endpoint`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Api {
    /// Chat completions, as OpenAI, Ollama, llama.cpp, vLLM and DeepSeek serve them.
    OpenAi,
    /// Anthropic's messages.
    Anthropic,
}

impl Api {
    /// The vendor's own address.
    pub fn default_base_url(self) -> &'static str {
        match self {
            Self::OpenAi => "https://api.openai.com/v1",
            Self::Anthropic => "https://api.anthropic.com",
        }
    }
}

/// Gathers a reply from one format's events.
pub(super) trait Decoder: Send {
    /// Takes one streamed event, or the whole body from a server that does not stream.
    fn take(&mut self, event: &Value, on_text: &OnText<'_>);
    /// The reply, and whether the model said that it had ended.
    fn finish(self: Box<Self>) -> (Reply, bool);
}

/// A model behind HTTP. Replies are streamed, and passing faults are retried with backoff.
#[derive(Clone)]
pub struct Endpoint {
    api: Api,
    url: Url,
    model: String,
    api_key: Option<String>,
    max_output_tokens: Option<u32>,
    effort: Option<String>,
    retries: usize,
    client: OnceLock<reqwest::Client>,
}

impl Endpoint {
    /// `model` at `base_url`, such as `http://127.0.0.1:11434/v1`.
    pub fn new(api: Api, base_url: &str, model: impl Into<String>) -> Result<Self> {
        let mut url = http::parse_url(base_url).map_err(|cause| Error::at("the model's base URL", cause))?;
        let base = url.path().trim_end_matches('/');
        let path = match api {
            Api::OpenAi if base.is_empty() => "/v1/chat/completions".to_owned(),
            Api::OpenAi => format!("{}/chat/completions", base.trim_end_matches("/chat/completions")),
            Api::Anthropic => format!("{}/v1/messages", base.trim_end_matches("/messages").trim_end_matches("/v1")),
        };
        url.set_path(&path);
        let model = model.into();
        Ok(Self {
            api,
            url,
            model,
            api_key: None,
            max_output_tokens: None,
            effort: None,
            retries: 5,
            client: OnceLock::new(),
        })
    }

    /// The model named by `OPENAI_API_MODEL`, at `OPENAI_API_BASE` (default: OpenAI), with `OPENAI_API_KEY` if set.
    pub fn from_env() -> Result<Self> {
        let var = |name| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
        let model = var("OPENAI_API_MODEL").ok_or_else(|| {
            Error::Input("no model is configured: set OPENAI_API_MODEL, with OPENAI_API_BASE or OPENAI_API_KEY".into())
        })?;
        let base_url = var("OPENAI_API_BASE").unwrap_or_else(|| Api::OpenAi.default_base_url().into());
        Ok(Self::new(Api::OpenAi, &base_url, model.trim())?.api_key(var("OPENAI_API_KEY").unwrap_or_default()))
    }

    /// Authenticates with `key`. An empty key is no key.
    pub fn api_key(mut self, key: impl AsRef<str>) -> Self {
        self.api_key = Some(key.as_ref().trim().to_owned()).filter(|key| !key.is_empty());
        self
    }

    /// Bounds each reply. By default the endpoint decides; Anthropic needs a figure and gets 16,384.
    pub fn max_output_tokens(mut self, tokens: u32) -> Self {
        self.max_output_tokens = Some(tokens);
        self
    }

    /// Asks an OpenAI-compatible endpoint for this reasoning effort, such as `high`, if its model has the setting.
    pub fn effort(mut self, effort: impl Into<String>) -> Self {
        self.effort = Some(effort.into());
        self
    }

    /// How often a rate limit, a server's fault or a cut stream is retried (default 5).
    pub fn retries(mut self, retries: usize) -> Self {
        self.retries = retries;
        self
    }

    async fn send_with_retries(&self, body: &Value, on_text: &OnText<'_>) -> Result<Reply, ModelError> {
        let backoff = ExponentialBuilder::new().with_min_delay(Duration::from_millis(250)).with_jitter();
        (|| self.send(body, on_text))
            .retry(backoff.with_max_times(self.retries))
            .when(|error| matches!(error.kind, Kind::RateLimit | Kind::Unavailable))
            .adjust(|error, delay| Some(error.retry_after.unwrap_or(delay?)).filter(|wait| *wait <= LONGEST_WAIT))
            .notify(|error, wait| tracing::warn!(%error, ?wait, "retrying the model call"))
            .await
    }

    async fn send(&self, body: &Value, on_text: &OnText<'_>) -> Result<Reply, ModelError> {
        let origin = self.url.origin().ascii_serialization();
        let unavailable = |cause| ModelError::new(Kind::Unavailable, format!("the model at {origin} failed: {cause}"));
        let response = self.post()?.json(body).send().await.map_err(|error| unavailable(http::describe(error)))?;
        let status = response.status();
        if !status.is_success() {
            let retry_after = retry_after(response.headers());
            let (body, _) = http::read_body(response, 1 << 16).await.unwrap_or_default();
            let error = self.refusal(status.as_u16(), &String::from_utf8_lossy(&body));
            return Err(ModelError { retry_after, ..error });
        }
        let mut decoder: Box<dyn Decoder> = match self.api {
            Api::OpenAi => Box::new(openai::Stream::default()),
            Api::Anthropic => Box::new(anthropic::Stream::new(body)),
        };
        let mut take = |data: &str| {
            let event: Value =
                serde_json::from_str(data).map_err(|error| unavailable(format!("it sent broken JSON: {error}")))?;
            if !event["error"].is_null() {
                let code = event["error"]["code"].as_u64().and_then(|code| u16::try_from(code).ok());
                return Err(self.refusal(code.unwrap_or(500), data));
            }
            decoder.take(&event, on_text);
            Ok(())
        };
        let is = |kind: &str| {
            response.headers().get(CONTENT_TYPE).is_some_and(|sent| sent.as_bytes().starts_with(kind.as_bytes()))
        };
        let mut done = false;
        if is("text/html") {
            return Err(ModelError::new(
                Kind::Refused,
                format!("{origin} answered with a web page; check the base URL"),
            ));
        } else if is("application/json") {
            let (body, _) = http::read_body(response, MAX_RESPONSE).await.map_err(unavailable)?;
            take(&String::from_utf8_lossy(&body))?;
        } else {
            let mut events = http::events(response, MAX_RESPONSE);
            while !done && let Some(event) = events.next().await {
                match event.map_err(unavailable)?.data.as_deref().map(str::trim) {
                    Some("[DONE]") => done = true,
                    None | Some("") => {}
                    Some(data) => take(data)?,
                }
            }
        }
        let (reply, ended) = decoder.finish();
        if ended || done { Ok(reply) } else { Err(unavailable("its reply stopped before the end".into())) }
    }

    fn post(&self) -> Result<reqwest::RequestBuilder, ModelError> {
        let client = match self.client.get() {
            Some(client) => client,
            None => {
                // A redirect would carry `x-api-key` to another host.
                let builder = http::client_for(&self.url).redirect(reqwest::redirect::Policy::none());
                let client = builder.read_timeout(LONGEST_SILENCE).build();
                let client = client.map_err(|error| ModelError::new(Kind::Refused, http::describe(error)))?;
                self.client.get_or_init(|| client)
            }
        };
        let request = client.post(self.url.clone());
        Ok(match (self.api, &self.api_key) {
            (Api::OpenAi, None) => request,
            (Api::OpenAi, Some(key)) => request.bearer_auth(key),
            (Api::Anthropic, key) => request
                .header("anthropic-version", "2023-06-01")
                .header("x-api-key", key.as_deref().unwrap_or_default()),
        })
    }

    fn refusal(&self, status: u16, body: &str) -> ModelError {
        let lower = body.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
        let (kind, mend) = match status {
            401 | 403 => (Kind::Auth, "; check the API key"),
            _ if status == 402 || says(&["insufficient_quota", "credit balance"]) => (Kind::Billing, ""),
            429 => (Kind::RateLimit, ""),
            _ if status == 413 || says(&OVERFLOW) => (Kind::ContextOverflow, ""),
            408 | 409 | 500.. => (Kind::Unavailable, ""),
            404 => (Kind::Refused, "; check the base URL and the model's name"),
            _ => (Kind::Refused, ""),
        };
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let detail = [&json["error"]["message"], &json["error"], &json["message"]].into_iter().find_map(Value::as_str);
        let mut detail = detail.unwrap_or(body).trim().to_owned();
        // Some servers quote the key that they refuse.
        if let Some(key) = self.api_key.as_ref().filter(|key| key.len() >= 8) {
            detail = detail.replace(key, "[key]");
        }
        let origin = self.url.origin().ascii_serialization();
        ModelError::new(kind, format!("the model at {origin} answered {status}: {}{mend}", clip(&detail, 1000)))
    }
}

#[async_trait]
impl Model for Endpoint {
    async fn reply(&self, request: Request<'_>, on_text: &OnText<'_>) -> Result<Reply, ModelError> {
        let model = request.model.filter(|name| !ALIASES.contains(name)).unwrap_or(&self.model);
        let mut body = match self.api {
            Api::OpenAi => openai::body(model, request, self.max_output_tokens),
            Api::Anthropic => anthropic::body(model, request, self.max_output_tokens),
        };
        if let (Api::OpenAi, Some(effort)) = (self.api, &self.effort) {
            body["reasoning_effort"] = effort.as_str().into();
        }
        // Each arm removes its own cause, so the loop ends.
        loop {
            let error = match self.send_with_retries(&body, on_text).await {
                Err(error) if error.kind == Kind::Refused => error,
                result => return result,
            };
            if body["model"] != self.model.as_str() {
                tracing::warn!(%error, "using the configured model in place of `{model}`");
                body["model"] = self.model.as_str().into();
            } else if !(self.api == Api::OpenAi && openai::adapt(&mut body, &error.message)) {
                return Err(error);
            }
        }
    }
}

/// `Retry-After` is a number of seconds or a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    match value.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => Some(httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).unwrap_or_default()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn base_urls_are_read_as_people_write_them() {
        let path = |api, base| Endpoint::new(api, base, "m").unwrap().url.path().to_owned();
        for base in ["http://h", "http://h/v1", " http://h/v1/ ", "http://h/v1/chat/completions"] {
            assert_eq!(path(Api::OpenAi, base), "/v1/chat/completions");
        }
        assert_eq!(path(Api::Anthropic, "http://h/proxy/v1"), "/proxy/v1/messages");
        assert!(Endpoint::new(Api::OpenAi, "localhost:11434", "m").is_err());
    }

    #[test]
    fn retry_after_takes_seconds_and_dates() {
        let read = |value: &str| retry_after(&HeaderMap::from_iter([(RETRY_AFTER, value.parse().unwrap())]));
        assert_eq!(read("7"), Some(Duration::from_secs(7)));
        assert_eq!(read("Wed, 21 Oct 2015 07:28:00 GMT"), Some(Duration::ZERO));
        assert!(read(&httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(7200))) > Some(LONGEST_WAIT));
        assert_eq!((read("-1"), read("soon")), (None, None));
    }
}
