//! Which untracked paths survive between tasks, and which are never committed.

use std::path::Path;

use anyhow::{Context, Result};
use muster_formats::scope::Scope;
use muster_protocol::ProjectConfig;

use crate::runtime::is_placeholder;

const BUILD_FOLDERS: &str = "**/target";
const DEFAULT_CACHE: [&str; 4] = ["**/node_modules", "**/.venv", "**/*.egg-info", BUILD_FOLDERS];

#[derive(Default)]
pub(super) struct Rules {
    copy: Scope,
    cache: Scope,
    /// `target` is also a common name for source, so that glob takes only the folders that a build made.
    build_folders: bool,
}

impl Rules {
    pub fn new(config: &ProjectConfig) -> Result<Self> {
        let cache =
            config.cache.as_ref().map_or(DEFAULT_CACHE.to_vec(), |globs| globs.iter().map(String::as_str).collect());
        Ok(Self {
            copy: Scope::new(&config.copy).context("`copy` in .muster.toml")?,
            cache: Scope::new(cache.iter().filter(|glob| **glob != BUILD_FOLDERS))
                .context("`cache` in .muster.toml")?,
            build_folders: cache.contains(&BUILD_FOLDERS),
        })
    }

    pub fn is_copied(&self, path: &Path) -> bool {
        self.copy.contains(path.to_string_lossy().trim_end_matches('/'))
    }

    /// Whether the untracked `path` under `root` is, or lies in, a cache folder.
    pub fn is_cache(&self, root: &Path, path: &Path) -> bool {
        self.cache.contains(path.to_string_lossy().trim_end_matches('/'))
            || self.build_folders && path.ancestors().any(|folder| is_build_folder(root, folder))
    }

    /// Whether the untracked `path` under `root` stays out of commits, whatever `.gitignore` says.
    pub fn is_never_committed(&self, root: &Path, path: &Path) -> bool {
        self.is_copied(path) || self.is_cache(root, path) || is_litter(root, path)
    }
}

fn is_build_folder(root: &Path, folder: &Path) -> bool {
    if !folder.ends_with("target") || !root.join(folder).is_dir() {
        return false;
    }
    let marks = ["CACHEDIR.TAG", "../Cargo.toml", "../pom.xml", "../build.sbt"];
    folder == Path::new("target") || marks.iter().any(|mark| root.join(folder).join(mark).exists())
}

/// What tools leave around, that nobody means to keep.
pub(super) fn is_litter(root: &Path, path: &Path) -> bool {
    let is_empty_file = || root.join(path).symlink_metadata().is_ok_and(|file| file.is_file() && file.len() == 0);
    path.iter().any(|part| part == "__pycache__") || is_placeholder(path) && is_empty_file()
}
