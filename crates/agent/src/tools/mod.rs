//! Tools: the trait, tools made from closures, and the built-in ones.

mod bash;
pub(crate) mod command_line;
mod destructive;
pub(crate) mod files;
mod filter;
mod http_request;
mod search;
mod web_search;

use std::sync::Arc;

use async_trait::async_trait;
pub use bash::bash;
pub use files::{edit, read, write};
pub use filter::ToolFilter;
pub use http_request::{AddressPolicy, http_request};
pub use search::{list, search};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
pub use web_search::{TAVILY_URL, web_search};

use crate::{Run, Workspace};

/// A tool's output, or why it failed. The model reads either.
pub type ToolResult = Result<String, String>;

/// How a tool is described to a model.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ToolSpec {
    /// What the model calls it.
    pub name: String,
    /// What it does and when to use it.
    pub description: String,
    /// A JSON Schema of its arguments, which are an object.
    pub parameters: Value,
}

impl ToolSpec {
    /// Characters that providers refuse in a name become `_`.
    pub fn new(name: &str, description: impl Into<String>, parameters: Value) -> Self {
        Self { name: crate::text::tool_name(name), description: description.into(), parameters }
    }
}

/// Something that a model can call.
#[async_trait]
pub trait Tool: Send + Sync {
    /// Its name, description and parameters.
    fn spec(&self) -> &ToolSpec;

    /// Advice to add to the system prompt while the tool is on offer.
    fn hint(&self) -> Option<&str> {
        None
    }

    /// Whether it must wait for the calls before it in a reply, and finish before the later ones start.
    fn exclusive(&self) -> bool {
        false
    }

    /// Runs it. `input` has the shape that the parameters declare. Cancelling a run drops the future.
    async fn call(&self, input: Value, run: &Run) -> ToolResult;
}

/// A tool made from a closure, whose argument is deserialised from the model's JSON.
///
/// ```
/// use muster_agent::FnTool;
/// use serde_json::{Value, json};
///
/// let parameters = json!({"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]});
/// let shout = FnTool::new("shout", "Upper-cases a text.", parameters, |input: Value| async move {
///     Ok(input["text"].as_str().unwrap_or_default().to_uppercase())
/// })
/// .with_hint("Shout only when asked to.");
/// ```
#[derive(Clone)]
pub struct FnTool {
    spec: ToolSpec,
    hint: Option<String>,
    exclusive: bool,
    handler: Arc<dyn Fn(Value) -> futures_util::future::BoxFuture<'static, ToolResult> + Send + Sync>,
}

impl FnTool {
    /// A tool that runs `handler`.
    pub fn new<Input, Output>(
        name: &str,
        description: impl Into<String>,
        parameters: Value,
        handler: impl Fn(Input) -> Output + Send + Sync + 'static,
    ) -> Self
    where
        Input: DeserializeOwned,
        Output: Future<Output = ToolResult> + Send + 'static,
    {
        Self {
            spec: ToolSpec::new(name, description, parameters),
            hint: None,
            exclusive: false,
            handler: Arc::new(move |input| {
                let output = serde_json::from_value(input).map(&handler);
                Box::pin(async move { output.map_err(|error| format!("bad arguments: {error}"))?.await })
            }),
        }
    }

    /// See [`Tool::hint`].
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// See [`Tool::exclusive`].
    pub fn run_alone(mut self) -> Self {
        self.exclusive = true;
        self
    }

    /// A tool over `workspace` that blocks on the file system.
    fn blocking<Input: DeserializeOwned + Send + 'static>(
        spec: ToolSpec,
        workspace: &Workspace,
        handler: fn(&Workspace, Input) -> ToolResult,
    ) -> Self {
        let workspace = workspace.clone();
        Self::new(&spec.name, spec.description, spec.parameters, move |input| {
            let workspace = workspace.clone();
            async move {
                let task = tokio::task::spawn_blocking(move || handler(&workspace, input));
                task.await.map_err(|error| error.to_string())?
            }
        })
    }
}

#[async_trait]
impl Tool for FnTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn hint(&self) -> Option<&str> {
        self.hint.as_deref()
    }

    fn exclusive(&self) -> bool {
        self.exclusive
    }

    async fn call(&self, input: Value, _run: &Run) -> ToolResult {
        (self.handler)(input).await
    }
}

/// `bash`, `read`, `list` and `search`, with `write` and `edit` unless the workspace is read-only.
pub fn coding(workspace: &Workspace) -> Vec<FnTool> {
    let mut tools = vec![bash(workspace), read(workspace), list(workspace), search(workspace)];
    if !workspace.is_read_only() {
        tools.extend([write(workspace), edit(workspace)]);
    }
    tools
}

/// The schema of an object with these `properties` and no others.
pub(crate) fn object(required: &[&str], properties: Value) -> Value {
    serde_json::json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}
