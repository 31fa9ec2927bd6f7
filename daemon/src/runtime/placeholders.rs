//! The sandboxes of Claude Code and Codex protect some names in a worktree by mounting over them, and can leave
//! the empty mount points behind.

use std::path::{Path, PathBuf};

/// A folder comes after what is in it.
const PROTECTED: &str = ".bash_profile .bashrc .gitconfig .gitmodules .idea .mcp.json .profile .ripgreprc .vscode \
    .zprofile .zshrc .claude/settings.json .claude/settings.local.json .claude/agents .claude/commands .claude/hooks \
    .claude/skills .claude/.cc-writes .claude .agents .aws .codex";

/// Mount points that must not end up in a commit.
pub(super) struct Placeholders(Vec<PathBuf>);

/// Whether an empty file at `path`, from the top of a worktree, may be one that a killed turn left.
pub(crate) fn is_placeholder(path: &Path) -> bool {
    PROTECTED.split_whitespace().any(|name| path == Path::new(name)) || path.parent() == Some(Path::new(".claude"))
}

impl Placeholders {
    pub fn absent_from(folder: &Path) -> Self {
        let paths = PROTECTED.split_whitespace().map(|name| folder.join(name));
        Self(paths.filter(|path| path.symlink_metadata().is_err()).collect())
    }

    /// Removes those that have appeared and are empty.
    pub fn remove(self) {
        for path in self.0.iter().filter(|path| !path.parent().is_some_and(Path::is_symlink)) {
            let _ = match path.symlink_metadata() {
                Ok(file) if file.is_file() && file.len() == 0 => std::fs::remove_file(path),
                _ => std::fs::remove_dir(path),
            };
        }
    }
}
