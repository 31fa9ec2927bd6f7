//! A scripted model on loopback. It speaks Anthropic Messages, OpenAI Responses, chat completions and Gemini.
//!
//! A script is a list of rules. A rule names text that a prompt holds, and the steps with which the model answers,
//! one for each request. The place in the steps is read from the conversation itself, so any number of agents can
//! talk to one model at once.
//!
//! - The newest user message that a rule matches picks the rule; among rules, the first added wins.
//! - A later message that matches no rule, such as a repair turn, gets the next step.
//! - Past the last step, that step repeats if it is a reply or an error; after a tool call the model says "Done.".
//! - A request that matches nothing gets status 400.

mod render;
mod request;
mod script;
mod step;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::json;
use tokio::sync::watch;

pub use request::{Dialect, Message, Request, Speaker};
pub use script::Rule;
use script::Script;
pub use step::{Error, Step};

/// The server, which stops when dropped.
pub struct Model {
    url: String,
    shared: Arc<Shared>,
    task: tokio::task::JoinHandle<()>,
}

#[derive(Default)]
struct Shared {
    script: Mutex<Script>,
    requests: Mutex<Vec<Request>>,
    reached: Mutex<BTreeSet<String>>,
    released: watch::Sender<BTreeSet<String>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Model {
    pub fn start() -> Self {
        let (listener, address) = crate::listen();
        let shared = Arc::new(Shared::default());
        let app = axum::Router::new().fallback(handle).layer(DefaultBodyLimit::disable()).with_state(shared.clone());
        let task = crate::RUNTIME.spawn(async { axum::serve(listener, app).await.expect("serve the model") });
        Self { url: format!("http://{address}"), shared, task }
    }

    /// `http://127.0.0.1:PORT`, without `/v1`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Begins a rule for prompts that hold this text.
    pub fn when(&self, text: &str) -> When<'_> {
        self.always().and(text)
    }

    /// Begins a rule for any conversation. Its steps count from the conversation's start.
    pub fn always(&self) -> When<'_> {
        When { model: self, rule: Rule::default() }
    }

    pub fn add(&self, rule: Rule) {
        lock(&self.shared.script).add(rule);
    }

    /// Lets requests pass [`Step::hold`] of this name, now and later. So does `POST /release/NAME`.
    pub fn release(&self, name: &str) {
        self.shared.release(name);
    }

    /// Waits until a request has reached [`Step::hold`] of this name. `GET /held/NAME` says whether one has.
    #[track_caller]
    pub fn wait_held(&self, name: &str) {
        crate::wait_until(&format!("a request to reach the hold {name:?}"), || {
            lock(&self.shared.reached).contains(name)
        });
    }

    /// Every request so far, oldest first. `GET /requests` gives the same.
    pub fn requests(&self) -> Vec<Request> {
        lock(&self.shared.requests).clone()
    }

    /// The requests in which some user message holds this text.
    pub fn requests_with(&self, text: &str) -> Vec<Request> {
        lock(&self.shared.requests).iter().filter(|request| request.prompts().contains(text)).cloned().collect()
    }

    /// The newest such request.
    #[track_caller]
    pub fn last_with(&self, text: &str) -> Request {
        match self.requests_with(text).pop() {
            Some(request) => request,
            None => panic!("no prompt held {text:?}"),
        }
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// A rule being written.
#[must_use = "finish the rule with `then`"]
pub struct When<'a> {
    model: &'a Model,
    rule: Rule,
}

impl When<'_> {
    /// The same prompt must also hold this.
    pub fn and(mut self, text: &str) -> Self {
        self.rule.when.push(text.into());
        self
    }

    /// The prompt must not hold this.
    pub fn unless(mut self, text: &str) -> Self {
        self.rule.unless.push(text.into());
        self
    }

    /// The system prompt must hold this.
    pub fn system(mut self, text: &str) -> Self {
        self.rule.system.push(text.into());
        self
    }

    /// The reply schema must have this property: `subtasks` for a plan, `verdict` for a verifier, and so on.
    pub fn wants(mut self, property: &str) -> Self {
        self.rule.wants = Some(property.into());
        self
    }

    /// No reply schema is given, as for a summary.
    pub fn wants_text(self) -> Self {
        self.wants("")
    }

    pub fn dialect(mut self, dialect: Dialect) -> Self {
        self.rule.dialect = Some(dialect);
        self
    }

    /// The rule starts this many times; after that, later rules get their turn.
    pub fn times(mut self, times: usize) -> Self {
        self.rule.times = Some(times);
        self
    }

    pub fn then(mut self, steps: impl IntoIterator<Item = Step>) {
        self.rule.steps = steps.into_iter().collect();
        self.model.add(self.rule);
    }
}

impl Shared {
    fn release(&self, name: &str) {
        self.released.send_modify(|names| names.extend([name.into()]));
    }

    async fn answer(&self, request: Request) -> Response {
        let number = {
            let mut requests = lock(&self.requests);
            requests.push(request.clone());
            requests.len()
        };
        let (holds, step) = lock(&self.script).next(&request);
        for name in holds {
            lock(&self.reached).insert(name.clone());
            let _ = self.released.subscribe().wait_for(|names| names.contains(&name)).await;
        }
        render::respond(&request, step, number)
    }
}

async fn handle(State(shared): State<Arc<Shared>>, uri: Uri, headers: HeaderMap, body: Bytes) -> Response {
    let path = uri.path();
    if let Some(name) = path.strip_prefix("/release/") {
        shared.release(name);
        return StatusCode::NO_CONTENT.into_response();
    }
    if let Some(name) = path.strip_prefix("/held/") {
        return axum::Json(lock(&shared.reached).contains(name)).into_response();
    }
    if path == "/requests" {
        return axum::Json(&*lock(&shared.requests)).into_response();
    }
    if path.ends_with("count_tokens") || path.ends_with(":countTokens") {
        return axum::Json(json!({"input_tokens": INPUT_TOKENS, "totalTokens": INPUT_TOKENS})).into_response();
    }
    match Request::parse(path, &headers, &body) {
        Some(request) if request.is_housekeeping() => render::respond(&request, Step::text("Scripted"), 0),
        Some(request) => shared.answer(request).await,
        None => (StatusCode::NOT_FOUND, axum::Json(json!({"error": {"message": "not scripted"}}))).into_response(),
    }
}

/// The input tokens that every reply reports.
pub const INPUT_TOKENS: u64 = 1000;
/// The output tokens that every reply reports.
pub const OUTPUT_TOKENS: u64 = 50;
