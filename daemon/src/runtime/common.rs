//! Small things that several adapters need.

use std::path::{Path, PathBuf};

use muster_host::env::Env;
use muster_host::sandbox::Policy;
use muster_protocol::Usage;

use super::{Runtime, claude, codex};

/// The folder that a variable names, in `env` or else in the daemon's environment, or its default under `HOME`.
pub(super) fn cli_home(env: &Env, variable: &str, default: &str) -> PathBuf {
    let get = |name: &str| env.get(name).map(PathBuf::from).or_else(|| std::env::var_os(name).map(PathBuf::from));
    get(variable).unwrap_or_else(|| get("HOME").unwrap_or_default().join(default))
}

/// `policy`, with the logins of Claude Code and Codex out of reach: the person's, and this runtime's own.
pub(super) fn hide_logins(runtime: &Runtime, mut policy: Policy) -> Policy {
    for env in [&Env::new(), &runtime.config.env] {
        policy.hidden.extend([claude::home(env).join(".credentials.json"), codex::home(env).join("auth.json")]);
        // The key of a Console login is kept with Claude Code's state, of which it makes copies.
        policy
            .hidden
            .extend([cli_home(env, "CLAUDE_CONFIG_DIR", "").join(".claude.json"), claude::home(env).join("backups")]);
    }
    policy.hidden.sort();
    policy.hidden.dedup();
    policy
}

/// What is hidden, for a CLI in which a denied folder cannot hold a readable one. Muster's home holds the worktree
/// and the material, so it is denied entry by entry, along with those that may appear during a turn.
pub(super) fn private_entries(policy: &Policy) -> Vec<PathBuf> {
    const LATER: [&str; 4] = ["backups", "config.toml", "relay", "server.json"];
    let is_needed = |path: &Path| policy.read.iter().chain(&policy.write).any(|allowed| allowed.starts_with(path));
    let mut entries = Vec::new();
    for hidden in &policy.hidden {
        if is_needed(hidden) {
            entries.extend(hidden.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
            entries.extend(LATER.map(|name| hidden.join(name)));
        } else {
            entries.push(hidden.clone());
        }
    }
    // Codex cannot mask a link, as kept by a dotfile manager, and then does not start.
    let target = |link: PathBuf| link.canonicalize().ok().filter(|target| target.is_file() || target.is_dir());
    entries =
        entries.into_iter().filter_map(|path| if path.is_symlink() { target(path) } else { Some(path) }).collect();
    entries.retain(|path| !is_needed(path));
    entries.sort();
    entries.dedup();
    entries
}

/// What a conversation's running `total` has grown by since `counted`.
pub(super) fn since(total: Usage, counted: Usage) -> Usage {
    Usage {
        input_tokens: total.input_tokens.saturating_sub(counted.input_tokens),
        cached_tokens: total.cached_tokens.saturating_sub(counted.cached_tokens),
        output_tokens: total.output_tokens.saturating_sub(counted.output_tokens),
        cost_usd: total.cost_usd.map(|cost| (cost - counted.cost_usd.unwrap_or(0.0)).max(0.0)),
        ..total
    }
}

/// An agent CLI takes a prompt that starts with a slash for one of its own commands, such as `/clear`.
pub(super) fn not_a_command(prompt: &str) -> String {
    if prompt.trim_start().starts_with('/') { format!("The task:\n\n{prompt}") } else { prompt.into() }
}

/// An image's media type, from its first bytes: the file may have no extension.
pub(super) fn image_type(bytes: &[u8]) -> &'static str {
    match bytes {
        [0xff, 0xd8, ..] => "image/jpeg",
        [b'G', b'I', b'F', ..] => "image/gif",
        [b'R', b'I', b'F', b'F', ..] => "image/webp",
        _ => "image/png",
    }
}
