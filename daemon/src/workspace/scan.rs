//! Finds what differs from the index in a worktree, and removes what must not reach the next task.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use muster_host::disk;

use super::repository::{entries, listed};
use super::rules::Rules;
use super::tree::Tree;

/// Past this many, naming each untracked path costs git more than looking everywhere.
const MAX_PATHSPECS: usize = 100;

/// One look at a worktree's own files; its submodules have theirs.
#[derive(Debug, Default)]
pub(super) struct Scan {
    /// Tracked files that may have changed.
    pub modified: Vec<PathBuf>,
    pub deleted: Vec<PathBuf>,
    /// Untracked files and folders, ignored or not. A folder stands for all that is in it.
    pub untracked: Vec<PathBuf>,
}

/// Whether git listed `path` as a folder.
pub(super) fn is_folder(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(b"/")
}

impl Scan {
    /// This is the only step of a task whose cost grows with the repository, so its halves run side by side.
    pub fn of(tree: &Tree) -> Result<Self> {
        let git = tree.git();
        let (changes, untracked) = std::thread::scope(|scope| {
            let untracked = scope.spawn(|| listed(git.command(["ls-files", "-z", "--others", "--directory"])));
            let changes = git.command(["diff-files", "-z", "--name-status", "--no-renames", "--ignore-submodules=all"]);
            (changes.output_blocking(), untracked.join())
        });
        let mut scan =
            Self { untracked: untracked.map_err(|_| anyhow!("listing files panicked"))??, ..Self::default() };
        let changes = changes?.checked()?;
        let mut fields = entries(&changes);
        while let (Some(status), Some(path)) = (fields.next(), fields.next()) {
            if status == "D" { &mut scan.deleted } else { &mut scan.modified }.push(path.into());
        }
        // Git does not list a folder that has taken a tracked file's place.
        let replaced = scan.deleted.iter().filter(|path| is_real_folder(&tree.path, path));
        scan.untracked.extend(replaced.map(|path| path.join("")));
        Ok(scan)
    }

    pub fn changes_tracked_files(&self) -> bool {
        !self.modified.is_empty() || !self.deleted.is_empty()
    }

    /// The untracked files that belong in a commit. A repository among them loses its `.git`, and counts as files.
    pub fn new_files(&self, tree: &Tree, wanted: impl Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
        let candidates: Vec<&PathBuf> = self.untracked.iter().filter(|path| wanted(path)).collect();
        if candidates.is_empty() {
            return Ok(Vec::new());
        }
        loop {
            let command = tree.git().command(["ls-files", "-z", "--others", "--exclude-standard", "--"]);
            let named = candidates.iter().filter(|_| candidates.len() <= MAX_PATHSPECS);
            let output = command.env("GIT_LITERAL_PATHSPECS", "1").args(named).output_blocking()?;
            // Git only warns of a folder that it cannot read, and what is in it would be cleaned away unsaved.
            ensure!(!output.stderr.contains("could not open directory"), "{}", output.stderr);
            let mut files: Vec<PathBuf> = entries(&output.checked()?).map(PathBuf::from).collect();
            files.retain(|path| wanted(path));
            let nested = files.extract_if(.., |path| is_folder(path)).map(|path| tree.path.join(path).join(".git"));
            let nested: Vec<PathBuf> = nested.filter(|git_dir| git_dir.symlink_metadata().is_ok()).collect();
            if nested.is_empty() {
                return Ok(files);
            }
            nested.iter().try_for_each(|git_dir| disk::remove(git_dir))?;
        }
    }

    /// Removes the untracked paths, but for caches and the files in `spared`.
    pub fn prune(&self, root: &Path, rules: &Rules, spared: &HashSet<PathBuf>) -> Result<()> {
        let stays = |path: &Path| spared.contains(path) || rules.is_cache(root, path);
        self.untracked
            .iter()
            .try_for_each(|path| prune(root, &path.components().collect::<PathBuf>(), &stays).map(drop))
    }
}

fn is_real_folder(root: &Path, path: &Path) -> bool {
    let path = root.join(path);
    path.is_dir() && path.canonicalize().is_ok_and(|real| real == path)
}

/// Returns whether anything stayed.
fn prune(root: &Path, path: &Path, stays: &impl Fn(&Path) -> bool) -> Result<bool> {
    if stays(path) {
        return Ok(true);
    }
    let full = root.join(path);
    let mut stayed = false;
    if full.symlink_metadata().is_ok_and(|file| file.is_dir()) {
        let mut names: Vec<_> =
            fs::read_dir(&full).into_iter().flatten().flatten().map(|entry| entry.file_name()).collect();
        // Whether `target` is a cache depends on the manifest beside it, so it is judged first.
        names.sort_by_key(|name| name != "target");
        for name in names {
            // What cannot be removed here, in a read-only folder, goes with the folder.
            stayed |= prune(root, &path.join(name), stays).unwrap_or(false);
        }
    }
    if !stayed {
        disk::remove(&full)?;
    }
    Ok(stayed)
}
