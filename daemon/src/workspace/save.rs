//! Turns a worktree's files into a commit under a ref, and cleans a worktree whose files are no longer needed.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use muster_host::disk;
use muster_protocol::Commit;

use super::repository::{Repository, find, keeping_ref, nul_separated};
use super::rules::Rules;
use super::scan::Scan;
use super::tree::Tree;

/// How to save one worktree.
pub(super) struct Saving<'a> {
    pub goal: &'a str,
    pub task: &'a str,
    pub message: &'a str,
    pub rules: &'a Rules,
    /// Whether a path is as setup left it, and so no part of the work.
    pub is_setups: &'a dyn Fn(&Path) -> bool,
}

/// What a save saw.
pub(super) struct Seen {
    pub scan: Scan,
    /// The paths that went into the commit.
    pub committed: HashSet<PathBuf>,
}

impl Saving<'_> {
    /// Leaves `tree.head` at a commit of its files: `parent` itself if they are the same, or else a child of it.
    pub fn save(&self, repo: &Repository, tree: &mut Tree, parent: &str) -> Result<Seen> {
        tree.repair()?;
        self.save_repaired(repo, tree, parent, None)
    }

    fn save_repaired(&self, repo: &Repository, tree: &mut Tree, parent: &str, chosen: Option<Commit>) -> Result<Seen> {
        let git = tree.git();
        let mut scan = Scan::of(tree)?;
        let moved_links = self.save_submodules(tree, &mut scan)?;
        let is_work = |path: &&PathBuf| !(self.is_setups)(path);

        let deleted: Vec<&PathBuf> = scan.deleted.iter().filter(is_work).collect();
        if !deleted.is_empty() {
            let remove = git.command(["update-index", "--force-remove", "-z", "--stdin"]);
            remove.input(nul_separated(deleted.iter().copied())).text_blocking()?;
        }
        let mut written =
            scan.new_files(tree, |path| !self.rules.is_never_committed(&tree.path, path) && !(self.is_setups)(path))?;
        written.extend(scan.modified.iter().filter(is_work).cloned());
        restore_access(&tree.path, &written);
        drop_untouched(repo, tree, &mut written)?;
        if !written.is_empty() {
            let add = tree.git().adding(written.len()).command(["update-index", "--add", "--replace", "-z", "--stdin"]);
            add.input(nul_separated(&written)).text_blocking()?;
        }
        for link in &moved_links {
            git.command(["update-index", "--cacheinfo", link]).text_blocking()?;
        }

        let unchanged = deleted.is_empty() && written.is_empty() && moved_links.is_empty();
        let files = if unchanged { repo.tree_of(&tree.head)? } else { git.command(["write-tree"]).text_blocking()? };
        let commit = match chosen {
            _ if files == repo.tree_of(parent)? => parent.into(),
            Some(chosen) if files == repo.tree_of(&chosen)? => chosen,
            _ if self.is_saved_as(repo, &tree.head, &files, parent)? => tree.head.clone(),
            _ => repo.commit(&files, &[parent], self.message)?,
        };
        if commit != parent || commit != tree.head {
            let mut updates = format!("option no-deref\nupdate HEAD {commit}\n");
            if commit != parent {
                updates += &format!("update {} {commit}\n", keeping_ref(self.goal, self.task, &commit));
            }
            git.command(["update-ref", "--stdin"]).input(updates).text_blocking()?;
        }
        tree.left_at(&commit);
        let committed = written.into_iter().chain(deleted.into_iter().cloned()).collect();
        Ok(Seen { scan, committed })
    }

    fn is_saved_as(&self, repo: &Repository, commit: &str, files: &str, parent: &str) -> Result<bool> {
        let read = repo.read()?;
        let commit = find(&read, commit)?;
        Ok(commit.tree_id().to_string() == files
            && commit.parent_ids().map(|id| id.to_string()).eq([parent])
            && commit.message_bytes().trim_ascii() == self.message.as_bytes().trim_ascii())
    }

    /// Saves each submodule's changes in the person's own clone of it. Returns the links that must follow.
    fn save_submodules(&self, tree: &mut Tree, scan: &mut Scan) -> Result<Vec<String>> {
        for path in &tree.empty_submodules {
            let is_empty = std::fs::read_dir(tree.path.join(path)).map_or(true, |mut files| files.next().is_none());
            ensure!(is_empty, "files were written in the submodule {}, which is not checked out", path.display());
        }
        let mut moved = Vec::new();
        for inner in &mut tree.submodules {
            let path = inner.path.strip_prefix(&tree.path)?.to_owned();
            if !inner.is_in_place() {
                scan.deleted.push(path);
                continue;
            }
            let before = inner.head.clone();
            // Someone who checked out another commit there meant the link to name that very commit.
            let chosen = inner.repair()?;
            let saving = Saving { is_setups: &|inside| (self.is_setups)(&path.join(inside)), ..*self };
            saving.save_repaired(&Repository::discover(&inner.source)?, inner, &before, chosen)?;
            if inner.head != before {
                moved.push(format!("160000,{},{}", inner.head, path.display()));
            }
        }
        Ok(moved)
    }
}

/// Gives the owner back the access that a fresh checkout has to these files and their folders. Git records no such
/// modes, and cannot take a file out of a read-only folder, so they would otherwise reach the next task.
fn restore_access(root: &Path, files: &[PathBuf]) {
    let paths: HashSet<&Path> = files.iter().flat_map(|file| file.ancestors()).collect();
    for path in paths.into_iter().map(|path| root.join(path)) {
        let Ok(found) = path.symlink_metadata() else { continue };
        // A file with a second name may be a cache's, and is not ours to change.
        let needed = if found.is_dir() {
            0o700
        } else if found.is_file() && found.nlink() == 1 {
            0o600
        } else {
            0
        };
        if found.mode() & needed != needed {
            // If this fails and it matters, git says so.
            let _ = fs::set_permissions(&path, fs::Permissions::from_mode(found.mode() | needed));
        }
    }
}

/// Leaves out the files that are byte for byte as they were committed. Git would convert one that was committed
/// before `.gitattributes` asked for other line ends or for LFS, and that is no part of the work.
fn drop_untouched(repo: &Repository, tree: &Tree, files: &mut Vec<PathBuf>) -> Result<()> {
    let read = repo.read()?;
    let committed = find(&read, &tree.head)?.tree()?;
    let is_untouched = |path: &Path| {
        let (entry, full) = (committed.get_path(path).ok()?, tree.path.join(path));
        let found = full.symlink_metadata().ok().filter(fs::Metadata::is_file)?;
        let mode = if found.mode() & 0o100 == 0 { 0o100644 } else { 0o100755 };
        let blob = read.find_blob(entry.id()).ok().filter(|blob| blob.size() as u64 == found.len())?;
        Some(entry.filemode() == mode && fs::read(full).ok()? == blob.content())
    };
    files.retain(|path| is_untouched(path) != Some(true));
    Ok(())
}

impl Seen {
    /// Whether removing the untracked paths that this saw is all that the worktree needs to be clean.
    pub fn is_enough(&self, tree: &Tree) -> bool {
        tree.submodules.is_empty()
            && self.scan.deleted.is_empty()
            && self.scan.modified.iter().all(|path| self.committed.contains(path))
    }
}

/// Throws away all that is not in `tree.head`, but for caches and `spared`. Returns what was found.
pub(super) fn clean(repo: &Repository, tree: &mut Tree, rules: &Rules, spared: &HashSet<PathBuf>) -> Result<Scan> {
    let (scan, changed) = prune(tree, rules, spared)?;
    if changed {
        tree.check_out(repo, &tree.head.clone())?;
    }
    Ok(scan)
}

/// Also says whether a tracked file has to be put back.
fn prune(tree: &mut Tree, rules: &Rules, spared: &HashSet<PathBuf>) -> Result<(Scan, bool)> {
    tree.repair()?;
    let scan = Scan::of(tree)?;
    scan.prune(&tree.path, rules, spared)?;
    let mut changed = scan.changes_tracked_files();
    for inner in &mut tree.submodules {
        changed |= !inner.is_in_place() || prune(inner, rules, &HashSet::new())?.1;
    }
    for folder in tree.empty_submodules.iter().map(|path| tree.path.join(path)) {
        if folder.canonicalize().is_ok_and(|real| real == folder && real.is_dir()) {
            disk::empty(&folder)?;
        }
    }
    Ok((scan, changed))
}
