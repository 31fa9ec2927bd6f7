//! Brings the untracked files that `copy` names from the person's checkout into a worktree.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use muster_host::disk;
use muster_protocol::ProjectConfig;

use super::repository::{Repository, find, listed};
use super::rules::Rules;
use super::{Workspace, blocking};

/// A larger file is data, not settings.
const MAX_SETTINGS_BYTES: u64 = 256 << 10;

impl Workspace {
    /// The secret-looking values in the files that worktrees get from the person's checkout.
    pub async fn secrets(&self) -> Result<Vec<String>> {
        if self.context.config.copy.is_empty() {
            return Ok(Vec::new());
        }
        blocking(self, |this| {
            let files = this.copied_files(&this.context.base)?.into_iter().map(|path| this.repo.top.join(path));
            let small = files.filter(|file| file.metadata().is_ok_and(|file| file.len() <= MAX_SETTINGS_BYTES));
            let contents = small.filter_map(|file| fs::read(file).ok());
            Ok(contents
                .flat_map(|bytes| muster_formats::redact::env_secrets(&String::from_utf8_lossy(&bytes)))
                .collect())
        })
        .await
    }

    pub(super) fn copy_into(&self, worktree: &Path, commit: &str) -> Result<()> {
        for path in self.copied_files(commit)? {
            // An agent's commit could point a folder on the way at any place on this machine.
            let linked = path.ancestors().skip(1).find(|folder| worktree.join(folder).is_symlink());
            ensure!(linked.is_none(), "{} cannot be copied into the worktree: its folder is a link", path.display());
            let destination = worktree.join(&path);
            disk::remove(&destination)?;
            fs::create_dir_all(destination.parent().unwrap_or(worktree))?;
            fs::copy(self.repo.top.join(&path), &destination)
                .with_context(|| format!("cannot copy {}, which .muster.toml names in `copy`", path.display()))?;
        }
        Ok(())
    }

    /// The checkout's files that `copy` names and `commit` does not have.
    fn copied_files(&self, commit: &str) -> Result<Vec<PathBuf>> {
        let (config, top) = (&self.context.config, &self.repo.top);
        if config.copy.is_empty() {
            return Ok(Vec::new());
        }
        let rules = Rules::new(config)?;
        let mut starts: Vec<PathBuf> = config.copy.iter().map(|entry| entry.trim_start_matches('/').into()).collect();
        if config.copy.iter().any(|entry| is_glob(entry)) {
            starts.extend(listed(self.repo.git.command(["ls-files", "-z", "--others", "--directory"]))?);
        }
        let read = self.repo.read()?;
        let tracked = find(&read, commit)?.tree()?;
        let relative =
            |entry: &walkdir::DirEntry| entry.path().strip_prefix(top).unwrap_or(entry.path()).components().collect();
        let mut files: Vec<PathBuf> = Vec::new();
        for start in &starts {
            let named = rules.is_copied(start) && config.copy.iter().any(|entry| Path::new(entry) == start);
            let walk = walkdir::WalkDir::new(top.join(start)).into_iter().filter_entry(|entry| {
                let path: PathBuf = relative(entry);
                entry.file_name() != ".git" && (named || !rules.is_cache(top, &path))
            });
            files.extend(walk.flatten().filter(|entry| entry.path().is_file()).map(|entry| relative(&entry)));
        }
        files.retain(|path| rules.is_copied(path) && tracked.get_path(path).is_err());
        files.sort();
        files.dedup();
        Ok(files)
    }
}

fn is_glob(entry: &str) -> bool {
    entry.contains(['*', '?', '[', '{'])
}

/// A notice for each file that `copy` names and the checkout lacks.
pub(super) fn missing<'a>(repo: &'a Repository, config: &'a ProjectConfig) -> impl Iterator<Item = String> + 'a {
    let absent =
        config.copy.iter().filter(|entry| !is_glob(entry) && !repo.top.join(entry.trim_start_matches('/')).exists());
    absent.map(|entry| format!("`copy` in .muster.toml names {entry}, which this checkout does not have."))
}
