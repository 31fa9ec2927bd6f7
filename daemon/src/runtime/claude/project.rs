//! The project's `.claude/settings.json`.
//!
//! Claude Code loads nested instructions, rules and skills only together with that file, and runs some of its
//! commands outside any sandbox. An agent can change it, so it is loaded only while it is the person's own.

use std::path::Path;

use serde_json::Value;

use crate::runtime::Turn;
use crate::runtime::project::read;
use crate::runtime::stream::items;

const SETTINGS: &str = ".claude/settings.json";
const LOCAL_SETTINGS: &str = ".claude/settings.local.json";

fn parse(text: Option<String>) -> Value {
    text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
}

/// Why the settings in `folder` must not be loaded, if so.
pub(super) fn distrust(folder: &Path, checkout: &Path) -> Option<String> {
    folder.join(SETTINGS).symlink_metadata().ok()?;
    let settings = parse(read(folder, SETTINGS));
    // These name a command, which may be a script in the worktree, or they loosen the sandbox.
    let is_unsafe = |key: &&String| ["Helper", "Refresh", "Export", "sandbox"].iter().any(|end| key.ends_with(end));
    let reason = match settings.as_object().map(|fields| fields.keys().find(is_unsafe)) {
        None => "is not valid JSON".into(),
        Some(_) if settings != parse(read(checkout, SETTINGS)) => "differs from the one in your checkout".into(),
        Some(key) => format!("sets `{}`", key?),
    };
    Some(format!(
        "{SETTINGS} {reason}, so it is not loaded, and neither are the project's skills and nested instruction files. \
         Your deny rules still apply."
    ))
}

/// The person's deny rules: those of their checkout, and those in Claude Code's `home`.
pub(super) fn deny_rules(turn: &Turn, home: &Path) -> Vec<String> {
    let files = [
        (read(&turn.checkout, SETTINGS), turn.folder.as_path()),
        (read(&turn.checkout, LOCAL_SETTINGS), &turn.folder),
        (std::fs::read_to_string(home.join("settings.json")).ok(), home),
    ];
    let mut rules = Vec::new();
    for (text, top) in files {
        // One slash starts a path at the top of what the settings belong to; two start it at the root.
        let anchored = |rule: &str| match rule.split_once("(/") {
            Some((tool @ ("Read" | "Edit" | "Write"), path)) if !path.starts_with('/') => {
                format!("{tool}(/{}/{path}", top.display())
            }
            _ => rule.into(),
        };
        rules.extend(items(&parse(text)["permissions"]["deny"]).iter().filter_map(Value::as_str).map(anchored));
    }
    rules
}

pub(in crate::runtime) fn files_with_deny_rules(checkout: &Path) -> impl Iterator<Item = &'static str> {
    let has_any = |file: &&str| !items(&parse(read(checkout, file))["permissions"]["deny"]).is_empty();
    [SETTINGS, LOCAL_SETTINGS].into_iter().filter(has_any)
}

pub(in crate::runtime) fn not_carried_over(checkout: &Path) -> Vec<String> {
    let always = [
        "hooks, which would run outside the sandbox",
        "allow rules, and commands that are excluded from the sandbox",
        "MCP servers other than the project's",
        "background commands and automatic memory",
    ];
    let local = checkout.join(LOCAL_SETTINGS).exists().then(|| format!("{LOCAL_SETTINGS}, except for its deny rules"));
    always.map(String::from).into_iter().chain(local).chain(distrust(checkout, checkout)).collect()
}
