use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use muster_formats::mcp::{self, Address};

use crate::{Error, Result, http};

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

impl ServerConfig {
    /// A server whose calls may take five minutes.
    pub fn new(name: impl Into<String>, transport: Transport) -> Self {
        Self { name: name.into(), transport, timeout: Duration::from_secs(300) }
    }

    /// Reads an `mcpServers` document, filling in `${NAME}` and `${NAME:-default}` from the environment.
    /// `file` names it in errors.
    pub fn parse(file: &str, bytes: &[u8]) -> Result<Vec<Self>> {
        let config = |(name, server): (String, Result<mcp::Server, String>)| {
            let read = server.and_then(|server| Ok((server.timeout, transport(server)?)));
            let (timeout, transport) = read.map_err(|cause| Error::at(format!("{file}: server `{name}`"), cause))?;
            let config = Self::new(name, transport);
            Ok(Self { timeout: timeout.unwrap_or(config.timeout), ..config })
        };
        mcp::parse(file, bytes)?.into_iter().map(config).collect()
    }
}

fn transport(server: mcp::Server) -> Result<Transport, String> {
    let expand_all = |values: BTreeMap<String, String>| {
        values.into_iter().map(|(name, value)| Ok((name, expand(&value)?))).collect::<Result<_, String>>()
    };
    match server.address {
        Address::Command { program, args, env, cwd } => {
            let argv = std::iter::once(&program).chain(&args).map(|word| expand(word)).collect::<Result<_, _>>()?;
            let cwd = cwd.map(|cwd| expand(&cwd)).transpose()?.map(PathBuf::from);
            Ok(Transport::Stdio { argv, env: expand_all(env)?, cwd })
        }
        Address::Url { url: written, headers } => {
            let (url, headers) = (expand(&written)?, expand_all(headers)?);
            let parsed = http::parse_url(&url).map_err(|_| format!("`{written}` is not an http or https URL"))?;
            let is_sse =
                server.transport.map_or(parsed.path().trim_end_matches('/').ends_with("/sse"), |kind| kind == "sse");
            Ok(if is_sse { Transport::Sse { url, headers } } else { Transport::Http { url, headers } })
        }
    }
}

fn expand(text: &str) -> Result<String, String> {
    match mcp::expand(text, |name| muster_host::env::matching(|set| set == name).remove(name)) {
        (_, Some(unset)) => Err(format!("the variable {unset} is not set")),
        (text, None) => Ok(text),
    }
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
