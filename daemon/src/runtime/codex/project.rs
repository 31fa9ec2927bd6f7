//! The project's `.codex` folder.
//!
//! Codex loads the rules there, and AGENTS.md, only together with settings that can start programs outside any sandbox.
//! An agent can change those, so the folder is trusted only while it is the person's own and starts nothing.

use std::path::Path;

use crate::runtime::project::read;

const FOLDER: &str = ".codex";
/// What trust makes no difference to.
const INERT: [&str; 3] = ["skills", "prompts", "environments"];
/// Settings that start nothing, or that Muster overrides.
const HARMLESS: &str = "model model_reasoning_effort model_reasoning_summary model_verbosity personality \
    developer_instructions project_doc_max_bytes project_doc_fallback_filenames approval_policy sandbox_mode \
    sandbox_workspace_write";

pub(super) enum Trust {
    /// There is no such folder.
    Moot,
    Given,
    /// With the reason.
    Withheld(String),
}

impl Trust {
    pub fn of(folder: &Path, checkout: &Path) -> Self {
        let top = folder.join(FOLDER);
        if top.symlink_metadata().is_err() {
            return Self::Moot;
        }
        let walk = walkdir::WalkDir::new(top).follow_root_links(false).sort_by_file_name().into_iter();
        let mut entries =
            walk.filter_entry(|entry| entry.depth() != 1 || !INERT.iter().any(|name| entry.file_name() == *name));
        let reason = entries.find_map(|entry| match entry {
            Ok(entry) if entry.file_type().is_dir() => None,
            Ok(entry) => {
                let name = entry.path().strip_prefix(folder).unwrap_or(entry.path()).to_string_lossy();
                objection(folder, checkout, &name).map(|objection| format!("{name} {objection}"))
            }
            Err(error) => Some(error.to_string()),
        });
        reason.map_or(Self::Given, |reason| {
            Self::Withheld(format!("{reason}, so the rules and settings in {FOLDER} are not loaded."))
        })
    }

    /// Codex reads CLAUDE.md only where there is no AGENTS.md, and neither in a folder that it does not trust.
    pub fn missed_files(&self, folder: &Path) -> &'static [&'static str] {
        let [agents, claude] = ["AGENTS.md", "CLAUDE.md"].map(|name| folder.join(name).canonicalize().ok());
        match self {
            Self::Withheld(_) => &["AGENTS.md", "CLAUDE.md"],
            _ if agents.is_some() && agents != claude => &["CLAUDE.md"],
            _ => &[],
        }
    }
}

fn objection(folder: &Path, checkout: &Path, name: &str) -> Option<String> {
    let is_settings = name == ".codex/config.toml";
    let Some(text) = read(folder, name).filter(|_| is_settings || name.starts_with(".codex/rules/")) else {
        return Some("may start programs outside the sandbox".into());
    };
    // Line ends may have been converted in one checkout and not in the other.
    if !read(checkout, name).is_some_and(|own| own.lines().eq(text.lines())) {
        return Some("differs from the one in your checkout".into());
    }
    let Ok(settings) = Some(text).filter(|_| is_settings)?.parse::<toml::Table>() else {
        return Some("is not valid TOML".into());
    };
    let unknown = settings.keys().find(|key| !HARMLESS.split_whitespace().any(|harmless| harmless == *key))?;
    Some(format!("sets `{unknown}`"))
}

pub(in crate::runtime) fn not_carried_over(checkout: &Path) -> Vec<String> {
    let always = ["hooks and `notify`", "its own sandbox and approval settings", "memories"];
    let found = [
        (".claude/skills", "the skills in .claude/skills; Codex reads those in .agents/skills"),
        (".claude/rules", "the instructions in .claude/rules, which only Claude Code reads"),
    ];
    let found = found.into_iter().filter(|(path, _)| checkout.join(path).exists()).map(|(_, text)| text);
    let mut left: Vec<String> = always.into_iter().chain(found).map(String::from).collect();
    if let Trust::Withheld(reason) = Trust::of(checkout, checkout) {
        left.push(reason);
    }
    left
}
