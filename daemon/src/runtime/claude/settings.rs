//! The tools, permissions and sandbox of one turn.

use std::path::{Path, PathBuf};

use muster_host::sandbox::Policy;
use serde_json::{Value, json};

use super::project;
use crate::runtime::common::{hide_logins, private_entries};
use crate::runtime::network::Reach;
use crate::runtime::turn::tool_name;
use crate::runtime::{Runtime, Turn};

const READING: [&str; 8] = ["Read", "Grep", "Glob", "Skill", "Agent", "TodoWrite", "WebFetch", "WebSearch"];
const EDITING: [&str; 3] = ["Edit", "Write", "NotebookEdit"];

pub(super) fn tools(turn: &Turn, shell: bool) -> Vec<&'static str> {
    let editing = EDITING.into_iter().filter(|_| turn.writable);
    let in_role = |tool: &&str| match *tool {
        "Agent" => turn.has_tool("Agent") || turn.has_tool("Task"),
        "Edit" => turn.has_tool("Edit") || turn.has_tool("MultiEdit"),
        tool => turn.has_tool(tool),
    };
    READING.into_iter().chain(editing).filter(in_role).chain(shell.then_some("Bash")).collect()
}

/// File tools obey `permissions` and the shell obeys `sandbox`, so the policy is stated in both.
pub(super) fn build(runtime: &Runtime, turn: &Turn, shell: bool, reach: &Reach) -> Value {
    let policy = hide_logins(runtime, turn.access());
    let shell_rules: Vec<String> = match &turn.tools {
        _ if !shell => Vec::new(),
        None => vec!["Bash".into()],
        Some(tools) => {
            let rules = tools.iter().filter(|rule| tool_name(rule).eq_ignore_ascii_case("Bash"));
            rules.map(|rule| format!("Bash{}", rule.find('(').map_or("", |at| &rule[at..]))).collect()
        }
    };
    let (web, mut domains): (Vec<String>, Vec<String>) = match &reach.hosts {
        None => (vec!["WebFetch".into()], vec!["*".into()]),
        Some(hosts) => hosts.iter().map(|host| (format!("WebFetch(domain:{host})"), host.clone())).unzip(),
    };
    domains.extend(reach.loopback());
    let allowed: Vec<&PathBuf> = policy.read.iter().chain(&policy.write).collect();
    let allow = (allowed.iter().map(|path| rule("Read", path)))
        .chain(policy.write.iter().map(|path| rule("Edit", path)))
        .chain(turn.mcp.keys().map(|name| format!("mcp__{}", name.replace(|c: char| !is_name_part(c), "_"))))
        .chain((turn.network.mode != muster_protocol::NetworkMode::Closed).then(|| "WebSearch".into()))
        .chain(["Skill".into()])
        .chain(web)
        .chain(shell_rules.iter().cloned());
    // Reading is refused by default; these rules hold where an organisation's settings allow every read.
    let private = private_entries(&policy);
    let deny = private
        .iter()
        .filter(|path| path.exists())
        .map(|path| rule("Read", path))
        .chain(project::deny_rules(turn, &super::home(&runtime.config.env)));
    // By itself, the sandbox lets a worktree's commands write to the repository's git folder.
    let read_only = policy.read.iter().filter(|path| !policy.write.iter().any(|inner| inner.starts_with(path)));
    let secrets: Vec<Value> = runtime.secret_names().iter().map(|name| json!({"name": name, "mode": "deny"})).collect();
    json!({
        "disableAllHooks": true,
        "allowManagedPermissionRulesOnly": true,
        "pluginConfigs": {"cc-plugin-agents-md@builtin": {"options": {"instructionFiles": "claude-md-and-agents-md"}}},
        "permissions": {"allow": allow.collect::<Vec<_>>(), "deny": deny.collect::<Vec<_>>()},
        "sandbox": {
            "enabled": shell,
            "failIfUnavailable": true,
            "allowUnsandboxedCommands": false,
            "allowManagedExcludedCommandsOnly": true,
            "autoAllowBashIfSandboxed": shell_rules.iter().any(|rule| rule == "Bash"),
            "credentials": {"envVars": secrets},
            "filesystem": {
                "denyRead": policy.hidden,
                "allowRead": allowed.iter().filter(|path| is_hidden(&policy, path)).collect::<Vec<_>>(),
                "allowWrite": policy.write,
                "denyWrite": read_only.collect::<Vec<_>>(),
            },
            "network": {"allowedDomains": domains, "allowLocalBinding": true},
        },
    })
}

fn is_name_part(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '-'
}

/// A rule for a path, which is a gitignore pattern: it covers a file, or all that is under a folder.
fn rule(tool: &str, path: &Path) -> String {
    let mut pattern = String::new();
    for c in path.to_string_lossy().chars() {
        pattern.extend("*?[]\\".contains(c).then_some('\\').into_iter().chain([c]));
    }
    format!("{tool}(/{pattern}{})", if path.is_dir() { "/**" } else { "" })
}

fn is_hidden(policy: &Policy, path: &Path) -> bool {
    policy.hidden.iter().any(|hidden| path.starts_with(hidden))
}
