//! The `mcpServers` file that MCP clients share.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use regex::{Captures, Regex};
use serde::Deserialize;
use serde_json::Value;

use crate::read::{self, ReadError};

/// One server, with its variables not yet [filled in](expand).
#[derive(Clone, PartialEq)]
pub struct Server {
    pub address: Address,
    /// `stdio`, `http` or `sse`, where the file says which.
    pub transport: Option<&'static str>,
    /// The longest that one call may take.
    pub timeout: Option<Duration>,
}

#[derive(Clone, PartialEq)]
pub enum Address {
    Command { program: String, args: Vec<String>, env: BTreeMap<String, String>, cwd: Option<String> },
    Url { url: String, headers: BTreeMap<String, String> },
}

#[derive(Deserialize)]
struct File {
    #[serde(rename = "mcpServers", alias = "mcpservers", alias = "mcp_servers", alias = "servers")]
    servers: Option<BTreeMap<String, Entry>>,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

/// Other clients add fields of their own to the same file, so unknown ones are let be.
#[derive(Deserialize)]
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
    #[serde(default)]
    disabled: Value,
    #[serde(default)]
    timeout_seconds: Value,
}

/// The servers that are not disabled, by name: each one, or why it cannot be used.
pub fn parse(file: &str, bytes: &[u8]) -> Result<BTreeMap<String, Result<Server, String>>, ReadError> {
    let File { servers, others } = read::json(file, bytes)?;
    if servers.is_none() && !others.is_empty() {
        return Err(ReadError::new(file, None, "it has no `mcpServers`: put the servers under that name"));
    }
    let read = |(name, entry): (String, Entry)| match text(&entry.disabled).map(|text| text.to_lowercase()).as_deref() {
        Some("true") => None,
        Some("false") | None => Some((name, entry.server())),
        Some(other) => Some((name, Err(format!("`disabled` is `{other}`: make it true or false")))),
    };
    Ok(servers.into_iter().flatten().filter_map(read).collect())
}

impl Entry {
    fn server(self) -> Result<Server, String> {
        let timeout = text(&self.timeout_seconds).map(|seconds| {
            let timeout = seconds.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
            timeout.ok_or_else(|| format!("`timeout_seconds` is `{seconds}`: make it a number, 0 or more"))
        });
        let set = |values: Option<BTreeMap<String, Value>>| {
            values.into_iter().flatten().filter_map(|(name, value)| Some((name, text(&value)?))).collect()
        };
        let transport = match self.kind.map(|kind| kind.to_lowercase().replace(['-', '_', ' '], "")).as_deref() {
            None => None,
            Some("stdio") => Some("stdio"),
            Some("http" | "streamablehttp") => Some("http"),
            Some("sse") => Some("sse"),
            Some(kind) => return Err(format!("its type is `{kind}`: make it stdio, http or sse")),
        };
        let address = match (transport, self.command, self.url) {
            (None | Some("stdio"), Some(command), None) => {
                let args = self.args.iter().flatten().map(text).collect::<Option<_>>();
                let args = args.ok_or("one of its `args` is null: remove it")?;
                Address::Command { program: command.trim().into(), args, env: set(self.env), cwd: self.cwd }
            }
            (None | Some("http" | "sse"), None, Some(url)) => Address::Url { url, headers: set(self.headers) },
            _ => return Err("give it either `command` (type stdio) or `url` (type http or sse)".into()),
        };
        Ok(Server { address, transport, timeout: timeout.transpose()? })
    }
}

/// People leave the quotes off a port or a switch. Null means that there is no value.
fn text(value: &Value) -> Option<String> {
    (!value.is_null()).then(|| value.as_str().map_or_else(|| value.to_string(), String::from))
}

/// Fills in `${NAME}` and `${NAME:-default}` as a shell does. Also gives the first name that has no value.
pub fn expand(text: &str, value_of: impl Fn(&str) -> Option<String>) -> (String, Option<String>) {
    static VARIABLE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}").expect("the pattern is valid"));
    let mut unset = None;
    let expanded = VARIABLE.replace_all(text, |found: &Captures<'_>| match (value_of(&found[1]), found.get(2)) {
        (value, Some(default)) => value.filter(|value| !value.is_empty()).unwrap_or_else(|| default.as_str().into()),
        (Some(value), None) => value,
        (None, None) => {
            unset.get_or_insert_with(|| found[1].to_owned());
            String::new()
        }
    });
    (expanded.into_owned(), unset)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn server(entry: &str) -> Option<Result<Server, String>> {
        parse("f", format!(r#"{{"mcpServers": {{"a": {entry}}}}}"#).as_bytes()).unwrap().remove("a")
    }

    #[test]
    fn values_are_read_with_or_without_quotes_and_null_is_no_value() {
        let typed = r#"{"command": "s", "args": [8], "env": {"A": true, "B": null}, "timeout_seconds": "30", "x": []}"#;
        let env = BTreeMap::from([("A".into(), "true".into())]);
        let address = Address::Command { program: "s".into(), args: vec!["8".into()], env, cwd: None };
        assert!(server(typed) == Some(Ok(Server { address, transport: None, timeout: Some(Duration::from_secs(30)) })));
        assert!(server(r#"{"command": "s", "disabled": "True"}"#).is_none());
    }

    #[test]
    fn a_faulty_server_or_file_says_why() {
        for (entry, reason) in [
            (r#"{"command": "s", "args": [null]}"#, "is null"),
            (r#"{"command": "s", "timeout_seconds": "n/a"}"#, "`n/a`"),
            (r#"{"command": "s", "disabled": "maybe"}"#, "`maybe`"),
            (r#"{"type": "ws", "url": "u"}"#, "`ws`"),
        ] {
            assert!(server(entry).unwrap().err().unwrap().contains(reason), "{entry}");
        }
        assert!(parse("f", b"{}").unwrap().is_empty());
        assert!(parse("f", br#"{"a": {"command": "s"}}"#).err().unwrap().message.contains("`mcpServers`"));
    }

    #[test]
    fn a_default_stands_in_for_an_unset_or_empty_variable() {
        let value_of = |name: &str| [("A", "a"), ("E", "")].iter().find(|set| set.0 == name).map(|set| set.1.into());
        assert_eq!(expand("${env:A}/${E:-e}/${U:-u}/${E}/$A", value_of), ("a/e/u//$A".into(), None));
        assert_eq!(expand("x${U}", value_of), ("x".into(), Some("U".into())));
    }
}
