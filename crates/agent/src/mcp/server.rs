//! One server, connected when it is first needed and again whenever the connection is found dead.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use backon::{ExponentialBuilder, Retryable};
use muster_host::process::{Captured, Child, Command};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use rmcp::{
    RoleClient, ServiceError, ServiceExt,
    model::{CallToolRequestParams, ClientCapabilities, ClientConfig, ClientRequest, ErrorCode, Implementation},
    service::RunningService,
    transport::{
        IntoTransport, StreamableHttpClientTransport, streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use serde_json::Value;
use tokio::{io::AsyncReadExt, sync::Mutex, time::timeout};

use super::{ServerConfig, Transport, sse::SseTransport};
use crate::{ToolResult, Workspace, error::with_causes, http, workspace::Job};

/// `npx` may have to download the server first.
const START_TIMEOUT: Duration = Duration::from_secs(60);

type Service = RunningService<RoleClient, ClientConfig>;

pub(super) struct Server {
    pub config: ServerConfig,
    workspace: Option<Workspace>,
    connection: Mutex<Option<Arc<Connection>>>,
}

struct Connection {
    service: Service,
    /// Dropping it ends the server's processes.
    child: Option<Child>,
}

impl Server {
    pub fn new(config: ServerConfig, workspace: Option<Workspace>) -> Self {
        Self { config, workspace, connection: Mutex::default() }
    }

    pub async fn list(&self) -> Result<Vec<rmcp::model::Tool>, String> {
        let list = async {
            let connection = self.connection().await?;
            if connection.service.peer_info().is_some_and(|info| info.capabilities.tools.is_none()) {
                return Ok(Vec::new());
            }
            connection.service.list_all_tools().await.map_err(|error| with_causes(&error))
        };
        timeout(2 * START_TIMEOUT, list).await.unwrap_or_else(|_| Err("it did not list its tools".into()))
    }

    /// A call that was cut off is not repeated, since it may have had its effect.
    pub async fn call(&self, tool: &str, input: Value) -> ToolResult {
        let ServerConfig { name, timeout: limit, .. } = &self.config;
        let call = async {
            let arguments = if let Value::Object(arguments) = input { arguments } else { Default::default() };
            let request = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
            self.connection().await?.service.call_tool(request).await.map_err(|error| with_causes(&error))
        };
        let result = timeout(*limit, call).await.unwrap_or_else(|_| Err(format!("no answer in {} s", limit.as_secs())));
        let result = result.map_err(|cause| format!("the MCP server `{name}` failed: {cause}"))?;
        let mut parts: Vec<_> = result.content.iter().map(|block| describe(&serde_json::json!(block))).collect();
        parts.extend(result.structured_content.filter(|_| parts.is_empty()).map(|json| json.to_string()));
        if result.is_error == Some(true) { Err(parts.join("\n")) } else { Ok(parts.join("\n")) }
    }

    pub async fn close(&self) {
        let Some(Connection { mut service, child }) = self.connection.lock().await.take().and_then(Arc::into_inner)
        else {
            return;
        };
        if let Err(error) = service.close_with_timeout(Duration::from_secs(2)).await {
            tracing::debug!(%error, server = self.config.name, "the MCP connection did not close cleanly");
        }
        if let Some(child) = child {
            child.kill().await;
        }
    }

    async fn connection(&self) -> Result<Arc<Connection>, String> {
        let mut slot = self.connection.lock().await;
        if let Some(connection) = slot.as_ref()
            && connection.is_alive().await
        {
            return Ok(connection.clone());
        }
        // A server that was up is probably restarting. One that never was is probably misconfigured.
        let retries = if slot.is_some() { 6 } else { 1 };
        let backoff = ExponentialBuilder::new().with_min_delay(Duration::from_millis(200)).with_max_times(retries);
        let connection = (|| self.connect())
            .retry(backoff)
            .notify(|error, wait| tracing::info!(error, ?wait, server = self.config.name, "reconnecting over MCP"))
            .await?;
        Ok(slot.insert(Arc::new(connection)).clone())
    }

    async fn connect(&self) -> Result<Connection, String> {
        let connect = async {
            let service = match &self.config.transport {
                Transport::Stdio { argv, env, cwd } => return self.start(argv, env, cwd.as_ref()).await,
                Transport::Http { url, headers } => {
                    let config = StreamableHttpClientTransportConfig::with_uri(url.trim());
                    handshake(StreamableHttpClientTransport::with_client(client(url, headers)?, config)).await?
                }
                Transport::Sse { url, headers } => {
                    handshake(SseTransport::connect(client(url, headers)?, http::parse_url(url)?).await?).await?
                }
            };
            Ok(Connection { service, child: None })
        };
        timeout(START_TIMEOUT, connect).await.unwrap_or_else(|_| Err("it did not answer within a minute".into()))
    }

    async fn start(
        &self,
        argv: &[String],
        env: &BTreeMap<String, String>,
        cwd: Option<&PathBuf>,
    ) -> Result<Connection, String> {
        let command = match &self.workspace {
            None => Command::from_argv(argv),
            Some(workspace) => {
                let readable = argv.iter().map(PathBuf::from).filter(|path| path.is_absolute() && path.is_file());
                workspace.command(&Job { readable: readable.collect(), ..Job::new(argv) })?
            }
        };
        let command = cwd.into_iter().fold(command.envs(env), Command::cwd);
        let mut child = command.spawn().await.map_err(|error| error.to_string())?;
        let (Some(stdout), Some(stdin), Some(mut stderr)) =
            (child.stdout.take(), child.stdin.take(), child.stderr.take())
        else {
            return Err("it has no pipes".into());
        };
        // Read to its end, or the server blocks on a full pipe.
        let complaints = tokio::spawn(async move {
            let (mut captured, mut buffer) = (Captured::new(2000), [0; 4096]);
            while let Ok(count @ 1..) = stderr.read(&mut buffer).await {
                captured.push(&buffer[..count]);
            }
            captured.to_string()
        });
        match handshake((stdout, stdin)).await {
            Ok(service) => Ok(Connection { service, child: Some(child) }),
            Err(cause) => {
                child.kill().await;
                let complaints = complaints.await.unwrap_or_default();
                Err(if complaints.trim().is_empty() { cause } else { format!("it stopped: {}", complaints.trim()) })
            }
        }
    }
}

impl Connection {
    /// Over HTTP a restarted server shows only in its answer to a request, and a ping is one that is safe to lose.
    async fn is_alive(&self) -> bool {
        if self.service.is_transport_closed() {
            return false;
        }
        if let Some(child) = &self.child {
            return child.exited().is_none();
        }
        match self.service.send_request(ClientRequest::PingRequest(Default::default())).await {
            Err(ServiceError::McpError(error)) => error.code == ErrorCode::METHOD_NOT_FOUND,
            answer => answer.is_ok(),
        }
    }
}

async fn handshake<E, A>(transport: impl IntoTransport<RoleClient, E, A>) -> Result<Service, String>
where
    E: std::error::Error + Send + Sync + 'static,
{
    let identity = Implementation::new("muster", env!("CARGO_PKG_VERSION"));
    ClientConfig::new(ClientCapabilities::default(), identity).serve(transport).await.map_err(|error| match error {
        // Its own message spells out the transport's Rust type.
        rmcp::service::ClientInitializeError::TransportError { error, .. } => with_causes(&*error.error),
        other => with_causes(&other),
    })
}

fn client(url: &str, headers: &BTreeMap<String, String>) -> Result<reqwest::Client, String> {
    let header = |(name, value): (&String, &String)| {
        let parsed = name.parse::<HeaderName>().ok().zip(value.parse::<HeaderValue>().ok());
        parsed.ok_or_else(|| format!("the header `{name}` cannot be sent as it is written"))
    };
    let headers: HeaderMap = headers.iter().map(header).collect::<Result<_, _>>()?;
    // The headers may hold a key, so a redirect is followed only within the server.
    let redirects = reqwest::redirect::Policy::custom(|attempt| match attempt.previous() {
        [first, more @ ..] if more.len() < 5 && first.origin() == attempt.url().origin() => attempt.follow(),
        _ => attempt.stop(),
    });
    http::client_for(&http::parse_url(url)?)
        .default_headers(headers)
        .redirect(redirects)
        .build()
        .map_err(http::describe)
}

/// A block of a tool's result as text. Images and sound are only named.
fn describe(block: &Value) -> String {
    let text = block["text"].as_str().or(block["resource"]["text"].as_str());
    text.map(String::from).unwrap_or_else(|| {
        let facts = [&block["type"], &block["mimeType"], &block["uri"], &block["resource"]["uri"]];
        format!("[{}]", facts.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" "))
    })
}
