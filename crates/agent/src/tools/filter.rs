use serde_json::Value;

use super::command_line;
use crate::text::tool_name;

/// A list of allowed tools, as a skill's `allowed-tools` or a role's `tools` gives it.
///
/// Names ignore letter case, may use `*`, and may be Claude Code's (`Grep`, `WebFetch`, `mcp__server__tool`).
/// `Bash(git status:*)` allows the commands that start so, and `Read(docs/*)` the paths that match.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ToolFilter {
    /// Each is a name, and perhaps a pattern for the call's command or path.
    rules: Vec<(String, Option<String>)>,
}

impl ToolFilter {
    /// Reads entries, each of which may itself be a list separated by commas or spaces.
    pub fn new(entries: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut rules = Vec::new();
        for entry in entries {
            let mut depth = 0;
            let separator = |c: char| {
                depth += i32::from(c == '(') - i32::from(c == ')');
                depth == 0 && (c == ',' || c.is_whitespace())
            };
            for rule in entry.as_ref().split(separator).filter(|rule| !rule.is_empty()) {
                let (name, pattern) = rule.split_once('(').map_or((rule, None), |(name, rest)| (name, Some(rest)));
                let pattern = pattern.map(|rest| rest.strip_suffix(')').unwrap_or(rest).trim().to_owned());
                rules.extend(our_names(name).into_iter().map(|name| (name, pattern.clone())));
            }
        }
        Self { rules }
    }

    /// Whether any call to `tool` is allowed.
    pub fn offers(&self, tool: &str) -> bool {
        self.patterns(tool).next().is_some()
    }

    /// Whether this call is allowed.
    pub fn allows(&self, tool: &str, input: &Value) -> bool {
        let Some(patterns) = self.patterns(tool).collect::<Option<Vec<_>>>() else { return true };
        if patterns.contains(&"*") {
            return true;
        }
        if let Some(command) = input["command"].as_str().filter(|_| tool == "bash") {
            let line = command_line::parse(command);
            let listed = |words: &Vec<String>| {
                let words: Vec<_> = words.iter().filter(|word| !command_line::is_redirection(word)).cloned().collect();
                patterns.iter().any(|pattern| command_matches(pattern, &words.join(" ")))
            };
            return !patterns.is_empty() && !line.opaque && line.commands.iter().all(listed);
        }
        let path = input["path"].as_str().filter(|path| !path.split('/').any(|part| part == ".."));
        let matches =
            |path: &str, pattern: &str| wildcard(pattern.trim_start_matches("./"), path.trim_start_matches("./"));
        path.is_some_and(|path| patterns.iter().any(|pattern| matches(path, pattern)))
    }

    fn patterns(&self, tool: &str) -> impl Iterator<Item = Option<&str>> {
        let tool = tool.to_lowercase();
        self.rules.iter().filter(move |(name, _)| wildcard(name, &tool)).map(|(_, pattern)| pattern.as_deref())
    }
}

fn our_names(name: &str) -> Vec<String> {
    let name = name.to_lowercase();
    let name = name.split('*').map(tool_name).collect::<Vec<_>>().join("*");
    let alias = match name.as_str() {
        "grep" => "search".into(),
        "glob" | "ls" => "list".into(),
        "multiedit" => "edit".into(),
        "webfetch" => "http_request".into(),
        "websearch" => "web_search".into(),
        other => match other.strip_prefix("mcp__") {
            Some(tool) if tool.contains("__") => tool.into(),
            Some(server) => format!("{server}__*"),
            None => return vec![name],
        },
    };
    vec![name, alias]
}

fn command_matches(pattern: &str, command: &str) -> bool {
    match pattern.strip_suffix(":*").or(pattern.strip_suffix(" *")) {
        Some(start) => wildcard(start, command) || wildcard(&format!("{start} *"), command),
        None => wildcard(pattern, command),
    }
}

/// `*` stands for any run of characters.
pub(super) fn wildcard(pattern: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
    inner.and_then(|inner| middle.split('*').try_fold(inner, |left, part| Some(left.split_once(part)?.1))).is_some()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn names_follow_claude_code() {
        let filter = ToolFilter::new(["Read, Grep  mcp__docs", "mcp__db__query", "count.py"]);
        for tool in ["read", "search", "docs__find", "db__query", "count_py"] {
            assert!(filter.offers(tool) && filter.allows(tool, &json!({})), "{tool}");
        }
        for tool in ["write", "bash", "db__drop", "reader"] {
            assert!(!filter.offers(tool) && !filter.allows(tool, &json!({"command": ""})), "{tool}");
        }
    }

    #[test]
    fn a_command_pattern_binds_every_command_on_the_line() {
        let filter = ToolFilter::new(["Bash(git status:*), Bash(wc -l) Read(docs/**)"]);
        let allows = |command| filter.allows("bash", &json!({"command": command}));
        assert!(allows("git status") && allows("git status -s 2>&1 | wc -l") && allows("git status 'a; b'"));
        for command in ["git statusx", "git status; ls", "git status\nls", "git status \"$(ls)\"", "git status > f"] {
            assert!(!allows(command), "{command}");
        }
        assert!(filter.allows("read", &json!({"path": "./docs/a/b.md"})));
        assert!(!filter.allows("read", &json!({"path": "docs/../key"})));
    }
}
