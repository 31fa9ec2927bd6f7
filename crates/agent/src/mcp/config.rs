use std::{collections::BTreeMap, path::PathBuf, sync::LazyLock, time::Duration};

use regex::{Captures, Regex};
use serde::Deserialize;
use serde_json::Value;

use crate::{Error, Result, http};

static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}").expect("the pattern is valid"));

/// One MCP server.
#[derive(Clone, PartialEq)]
pub struct ServerConfig {
    /// Its tools are named `NAME__TOOL`.
    pub name: String,
    /// How it is reached.
    pub transport: Transport,
    /// The longest that one call may take.
    pub timeout: Duration,
}

/// How an MCP server is reached.
#[derive(Clone, PartialEq)]
pub enum Transport {
    /// A child process. It inherits only an allow-list of the environment.
    Stdio {
        /// The program and its arguments.
        argv: Vec<String>,
        /// Variables to add.
        env: BTreeMap<String, String>,
        /// Its working folder.
        cwd: Option<PathBuf>,
    },
    /// Streamable HTTP.
    Http {
        /// The endpoint.
        url: String,
        /// Sent with every request.
        headers: BTreeMap<String, String>,
    },
    /// The older pair of an event stream and a POST endpoint.
    Sse {
        /// The event stream.
        url: String,
        /// Sent with every request.
        headers: BTreeMap<String, String>,
    },
}

#[derive(Deserialize)]
struct File {
    #[serde(rename = "mcpServers", alias = "mcpservers", alias = "mcp_servers", alias = "servers")]
    servers: BTreeMap<String, Entry>,
}

/// Other clients add fields of their own to the same file, so unknown ones are let be.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    #[serde(rename = "type", alias = "transport")]
    kind: Option<String>,
    command: Option<String>,
    args: Option<Vec<Value>>,
    env: Option<BTreeMap<String, Value>>,
    cwd: Option<String>,
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    url: Option<String>,
    headers: Option<BTreeMap<String, Value>>,
    disabled: bool,
    timeout_seconds: Option<f64>,
}

impl ServerConfig {
    /// A server whose calls may take five minutes.
    pub fn new(name: impl Into<String>, transport: Transport) -> Self {
        Self { name: name.into(), transport, timeout: Duration::from_secs(300) }
    }

    /// Reads an `mcpServers` document, filling in `${NAME}` and `${NAME:-default}` from the environment.
    /// `file` names it in errors.
    pub fn parse(file: &str, bytes: &[u8]) -> Result<Vec<Self>> {
        let File { servers } = muster_formats::read::json(file, bytes)?;
        let server = |(name, entry): (String, Entry)| {
            let fault = |cause: String| Error::at(format!("{file}: server `{name}`"), cause);
            let timeout = entry.timeout_seconds.map(Duration::try_from_secs_f64).transpose();
            let timeout = timeout.map_err(|_| fault("`timeout_seconds` is out of range".into()))?;
            let transport = entry.transport().map_err(fault)?;
            let server = Self::new(name, transport);
            Ok(Self { timeout: timeout.unwrap_or(server.timeout), ..server })
        };
        servers.into_iter().filter(|(_, entry)| !entry.disabled).map(server).collect()
    }
}

impl Entry {
    fn transport(self) -> Result<Transport, String> {
        let text = |value: &Value| expand(&value.as_str().map_or_else(|| value.to_string(), String::from));
        let map = |values: Option<BTreeMap<String, Value>>| {
            values.into_iter().flatten().map(|(name, value)| Ok((name, text(&value)?))).collect::<Result<_, String>>()
        };
        let kind = self.kind.map(|kind| kind.to_lowercase().replace(['-', '_', ' '], ""));
        match (kind.as_deref(), self.command, self.url) {
            (None | Some("stdio"), Some(command), None) => {
                let args = self.args.iter().flatten().map(text);
                let argv = std::iter::once(expand(command.trim())).chain(args).collect::<Result<_, _>>()?;
                let cwd = self.cwd.map(|cwd| expand(&cwd)).transpose()?.map(PathBuf::from);
                Ok(Transport::Stdio { argv, env: map(self.env)?, cwd })
            }
            (kind @ (None | Some("http" | "streamablehttp" | "sse")), None, Some(written)) => {
                let (url, headers) = (expand(&written)?, map(self.headers)?);
                let parsed = http::parse_url(&url).map_err(|_| format!("`{written}` is not an http or https URL"))?;
                let is_sse = kind.map_or(parsed.path().trim_end_matches('/').ends_with("/sse"), |kind| kind == "sse");
                Ok(if is_sse { Transport::Sse { url, headers } } else { Transport::Http { url, headers } })
            }
            (Some(kind), ..) if !["stdio", "http", "streamablehttp", "sse"].contains(&kind) => {
                Err(format!("its type is `{kind}`: make it stdio, http or sse"))
            }
            _ => Err("give it either `command` (type stdio) or `url` (type http or sse)".into()),
        }
    }
}

fn expand(text: &str) -> Result<String, String> {
    let mut missing = None;
    let expanded = VARIABLE.replace_all(text, |found: &Captures<'_>| {
        let value = muster_host::env::matching(|name| *name == found[1]).into_values().next();
        value.or_else(|| found.get(2).map(|default| default.as_str().into())).unwrap_or_else(|| {
            missing = Some(format!("the variable {} is not set", &found[1]));
            String::new()
        })
    });
    missing.map_or(Ok(expanded.into_owned()), Err)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(entry: &str) -> Result<Vec<Transport>, String> {
        let servers = ServerConfig::parse("mcp.json", format!(r#"{{"mcpServers": {{"a": {entry}}}}}"#).as_bytes());
        Ok(servers.map_err(|error| error.to_string())?.into_iter().map(|server| server.transport).collect())
    }

    #[test]
    fn the_transport_is_stated_or_inferred() {
        let argv = ["s", "8", "dev"].map(String::from).to_vec();
        let stdio = parse(r#"{"command": "s", "args": [8, "${NO_SUCH_VARIABLE:-dev}"], "autoApprove": []}"#);
        assert!(stdio == Ok(vec![Transport::Stdio { argv, env: BTreeMap::new(), cwd: None }]));
        assert!(matches!(parse(r#"{"url": "http://h/sse"}"#).unwrap()[..], [Transport::Sse { .. }]));
        let stated = parse(r#"{"type": "streamable-http", "url": "http://h/sse"}"#);
        assert!(matches!(stated.unwrap()[..], [Transport::Http { .. }]));
        assert!(parse(r#"{"command": "s", "disabled": true}"#).unwrap().is_empty());
    }

    #[test]
    fn a_fault_names_the_file_and_the_server() {
        let fault = |entry| parse(entry).err().unwrap();
        assert!(fault(r#"{"type": "sse", "command": "s"}"#).starts_with("mcp.json: server `a`: give it either"));
        assert!(fault(r#"{"command": "${NO_SUCH_VARIABLE}"}"#).ends_with("NO_SUCH_VARIABLE is not set"));
    }
}
