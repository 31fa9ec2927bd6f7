//! Where a change may go, and how large it may be.

use anyhow::Result;
use muster_formats::scope::Scope;
use muster_protocol::{Finding, GuardConfig};

use super::file::File;
use super::finding;
use crate::project::lock_file;

/// The changed paths outside `paths`. A lock file is inside when a manifest that it follows is.
pub fn excess(files: &[File], paths: &[String]) -> Result<Vec<Finding>> {
    let scope = Scope::new(paths)?;
    if scope.is_empty() {
        return Ok(Vec::new());
    }
    let changed = || files.iter().flat_map(File::paths);
    let follows_manifest = |path: &str| {
        let Some(lock) = lock_file(path) else { return false };
        let folder = if lock.folder.is_empty() { String::new() } else { format!("{}/", lock.folder) };
        let is_manifest = |other: &str| other.starts_with(&folder) && other.rsplit('/').next() == Some(lock.manifest);
        scope.contains(&format!("{folder}{}", lock.manifest))
            || changed().any(|other| is_manifest(other) && scope.contains(other))
    };
    let outside = changed().filter(|path| !scope.contains(path) && !follows_manifest(path));
    Ok(outside.map(|path| finding(path, None, "This path is outside the file scope.")).collect())
}

pub fn blocked(files: &[File], config: &GuardConfig) -> Result<Vec<Finding>> {
    let blocked = Scope::new(&config.blocked_paths)?;
    let paths = files.iter().flat_map(File::paths).filter(|path| blocked.contains(path));
    Ok(paths.map(|path| finding(path, None, "No subtask may change this path: undo the change.")).collect())
}

/// A lock file's lines are a tool's work, and do not count.
pub fn oversized(files: &[File], config: &GuardConfig) -> Vec<Finding> {
    let past = |count: usize, limit: Option<u64>, what: &str| {
        limit
            .filter(|limit| count as u64 > *limit)
            .map(|limit| format!("{count} {what} are past the limit of {limit}."))
    };
    let lines = files.iter().filter(|file| lock_file(file.path()).is_none()).map(|file| file.lines).sum();
    let totals = [past(files.len(), config.max_files, "changed files"), past(lines, config.max_lines, "changed lines")];
    let large = files
        .iter()
        .filter_map(|file| Some(finding(file.path(), None, past(file.bytes, config.max_file_bytes, "bytes")?)));
    totals.into_iter().flatten().map(Finding::blocking).chain(large).collect()
}
