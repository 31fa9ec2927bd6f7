//! Sets a conflict up for whoever settles it, and checks what they did.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use muster_protocol::{Commit, Conflict};

use super::diff::changed_paths;
use super::{Workspace, blocking};
use crate::project::{self, LockFile};

/// A conflict that is ready to be settled: acquire a worktree at `start`, have an agent edit `files`,
/// [`restore`](super::Worktree::restore) the `locks` and run their commands, save, and finish.
#[derive(Debug, Clone)]
pub struct Resolving {
    /// The automatic merge, with markers in `files` and our side of each lock file.
    pub start: Commit,
    /// The conflicted files that need judgement. Some have no markers: one side deleted them, or they are binary.
    pub files: Vec<String>,
    /// The conflicted files that their tool writes.
    pub locks: Vec<LockFile>,
    conflict: Conflict,
}

impl Workspace {
    pub async fn begin_resolution(&self, conflict: &Conflict) -> Result<Resolving> {
        let conflict = conflict.clone();
        blocking(self, move |this| {
            let Conflict { ours, theirs, .. } = &conflict;
            let automatic = this.automatic(None, ours, theirs)?;
            let (mut files, mut locks, mut edits) = (Vec::new(), Vec::new(), Vec::new());
            for path in automatic.conflicts.unwrap_or_default() {
                match project::lock_file(&path).zip(this.repo.entry(ours, &path)?) {
                    Some((lock, entry)) => {
                        locks.push(lock);
                        edits.push((path, Some(entry)));
                    }
                    None => files.push(path),
                }
            }
            let tree = if edits.is_empty() { automatic.tree } else { this.repo.edit_tree(&automatic.tree, &edits)? };
            let start = this.merge_commit(&tree, ours, theirs)?;
            Ok(Resolving { start, files, locks, conflict })
        })
        .await
    }

    /// The merge commit, from what was saved on top of `resolving.start`. Fails, with the reason, if a file
    /// that was not in conflict changed or a marker is left.
    pub async fn finish_resolution(&self, resolving: &Resolving, saved: Option<Commit>) -> Result<Commit> {
        let Resolving { start, files, locks, conflict } = resolving.clone();
        blocking(self, move |this| {
            let result = saved.unwrap_or_else(|| start.clone());
            let mut strays = changed_paths(&this.repo, &start, &result)?;
            let moved: Vec<_> = files.iter().filter_map(|path| Some((path, moved_from(&conflict, path)?))).collect();
            strays.retain(|path| !files.contains(path) && !locks.iter().any(|lock| lock.path == *path));
            strays.retain(|path| !moved.iter().any(|(_, place)| Path::new(path).starts_with(place)));
            ensure!(strays.is_empty(), "only the conflicted files may change, but so did: {}", strays.join(", "));
            for (path, place) in moved {
                let is_gone = this.repo.entry(&result, path)?.is_none();
                ensure!(is_gone, "the two sides have different kinds of thing at {place}, and one is still at {path}");
            }
            for path in &files {
                let markers =
                    |commit| this.repo.file(commit, path).map(|file| count_markers(&file.unwrap_or_default()));
                let inherited = markers(&conflict.ours)?.max(markers(&conflict.theirs)?);
                ensure!(markers(&result)? <= inherited, "{path} still has conflict markers");
            }
            this.resolution(&conflict, &result)
        })
        .await
    }

    /// The merge commit, from a revision in which a person has merged the two sides.
    pub async fn given_resolution(&self, conflict: &Conflict, revision: &str) -> Result<Commit> {
        let (conflict, revision) = (conflict.clone(), revision.to_owned());
        blocking(self, move |this| {
            let given = this.repo.resolve(&revision)?.with_context(|| format!("`{revision}` names no commit"))?;
            for parent in &conflict.parents {
                ensure!(this.repo.contains(&given, parent)?, "`{revision}` lacks {parent}; merge that into it first");
            }
            this.resolution(&conflict, &given)
        })
        .await
    }

    fn resolution(&self, conflict: &Conflict, files_of: &str) -> Result<Commit> {
        let commit = self.merge_commit(&self.repo.tree_of(files_of)?, &conflict.ours, &conflict.theirs)?;
        self.keep("resolution", &commit)?;
        Ok(commit)
    }
}

/// Where a file and a folder or link want the same path, git moves one of them to `PATH~COMMIT`.
fn moved_from<'a>(conflict: &Conflict, path: &'a str) -> Option<&'a str> {
    let (place, side) = path.rsplit_once('~')?;
    (side == conflict.ours || side == conflict.theirs).then_some(place)
}

fn count_markers(file: &[u8]) -> usize {
    file.split(|&byte| byte == b'\n')
        .filter(|line| line.starts_with(b"<<<<<<< ") || line.starts_with(b">>>>>>> "))
        .count()
}
