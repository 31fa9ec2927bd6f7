//! The person's repository: its objects and refs, never its working tree.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result};
use muster_host::git::{self, Git, GitCommand, git2};
use muster_protocol::Commit;

pub(super) struct Repository {
    /// The top of the checkout.
    pub top: PathBuf,
    /// The git folder that all of its worktrees share.
    pub common: PathBuf,
    pub git: Git,
    /// Found once, because finding it walks the whole history.
    pub root_commit: Mutex<Option<Commit>>,
}

/// A path's new mode and object in a tree, or `None` to remove it.
pub(super) type Edit = (String, Option<(i32, String)>);

/// Where a goal's refs live.
pub(super) fn goal_refs(goal: &str) -> String {
    format!("refs/muster/{goal}/")
}

/// The ref that keeps `commit`. No later commit takes the same name, so nothing that was kept is ever replaced.
pub(super) fn keeping_ref(goal: &str, label: &str, commit: &str) -> String {
    format!("{}{label}/{commit}", goal_refs(goal))
}

/// The entries of git's `-z` output.
pub(super) fn entries(output: &[u8]) -> impl Iterator<Item = &OsStr> {
    output.split(|&byte| byte == 0).filter(|entry| !entry.is_empty()).map(OsStr::from_bytes)
}

/// The paths that a command prints with `-z`.
pub(super) fn listed(command: GitCommand) -> Result<Vec<PathBuf>> {
    Ok(entries(&command.output_blocking()?.checked()?).map(PathBuf::from).collect())
}

/// Paths as input for `-z --stdin`.
pub(super) fn nul_separated<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<u8> {
    paths.into_iter().flat_map(|path| path.as_os_str().as_bytes().iter().copied().chain([0])).collect()
}

pub(super) fn oid(repo: &git2::Repository, id: &str) -> Result<git2::Oid> {
    git2::Oid::from_str_ext(id, repo.object_format()).with_context(|| format!("`{id}` is not a commit id"))
}

pub(super) fn find<'r>(repo: &'r git2::Repository, commit: &str) -> Result<git2::Commit<'r>> {
    repo.find_commit(oid(repo, commit)?).ok().with_context(|| format!("the repository has no commit {commit}"))
}

impl Repository {
    pub fn discover(folder: &Path) -> Result<Self> {
        let top = git::top_level(folder)?;
        let git = Git::new(&top);
        let common = git.open()?.commondir().canonicalize()?;
        Ok(Self { top, common, git, root_commit: Mutex::default() })
    }

    pub fn read(&self) -> Result<git2::Repository> {
        Ok(self.git.open()?)
    }

    /// Serialises what changes the repository as a whole, across daemons too, and leaves no file behind.
    pub fn exclusive(&self) -> Result<File> {
        let folder = File::open(&self.common)?;
        // Some network file systems have no such locks; git's own lock files still guard the data there.
        let _ = folder.lock();
        Ok(folder)
    }

    pub fn has(&self, commit: &str) -> bool {
        self.read().is_ok_and(|repo| find(&repo, commit).is_ok())
    }

    pub fn tree_of(&self, commit: &str) -> Result<String> {
        Ok(find(&self.read()?, commit)?.tree_id().to_string())
    }

    /// The commit that a revision, as a person would type it, names.
    pub fn resolve(&self, revision: &str) -> Result<Option<Commit>> {
        let command = self.git.command(["rev-parse", "--quiet", "--verify", "--end-of-options"]);
        let output = command.arg(format!("{revision}^{{commit}}")).output_blocking()?;
        Ok(output.success().then(|| String::from_utf8_lossy(&output.stdout).trim().into()))
    }

    pub fn reference(&self, name: &str) -> Result<Option<Commit>> {
        Ok(self.read()?.refname_to_id(name).ok().map(|id| id.to_string()))
    }

    pub fn branch_tip(&self, branch: &str) -> Result<Option<Commit>> {
        self.reference(&format!("refs/heads/{branch}"))
    }

    /// Whether `ancestor` is `commit` or lies in its history.
    pub fn contains(&self, commit: &str, ancestor: &str) -> Result<bool> {
        let repo = self.read()?;
        Ok(commit == ancestor || repo.graph_descendant_of(oid(&repo, commit)?, oid(&repo, ancestor)?)?)
    }

    /// The mode and object of `path` in `commit`.
    pub fn entry(&self, commit: &str, path: &str) -> Result<Option<(i32, String)>> {
        let repo = self.read()?;
        let entry = find(&repo, commit)?.tree()?.get_path(Path::new(path)).ok();
        Ok(entry.map(|entry| (entry.filemode(), entry.id().to_string())))
    }

    /// The content of the file at `path` in `commit`.
    pub fn file(&self, commit: &str, path: &str) -> Result<Option<Vec<u8>>> {
        let repo = self.read()?;
        let entry = find(&repo, commit)?.tree()?.get_path(Path::new(path)).ok();
        let Some(entry) = entry.filter(|entry| entry.kind() == Some(git2::ObjectType::Blob)) else { return Ok(None) };
        Ok(Some(match repo.find_blob(entry.id()) {
            Ok(blob) => blob.content().to_vec(),
            // In a partial clone, only git can fetch it.
            Err(_) => self.git.command(["cat-file", "blob", &entry.id().to_string()]).output_blocking()?.checked()?,
        }))
    }

    /// Makes a commit as the person, now.
    pub fn commit(&self, tree: &str, parents: &[&str], message: &str) -> Result<Commit> {
        Ok(self.commit_command(tree, parents, message).text_blocking()?)
    }

    /// Makes a commit with the author, committer and dates of `model`, so that it is the same on every machine.
    pub fn commit_like(&self, model: &str, tree: &str, parents: &[&str], message: &str) -> Result<Commit> {
        let repo = self.read()?;
        let model = find(&repo, model)?;
        let mut command = self.commit_command(tree, parents, message);
        for (role, who) in [("AUTHOR", model.author()), ("COMMITTER", model.committer())] {
            let (when, offset) = (who.when(), who.when().offset_minutes().abs());
            let date = format!("@{} {}{:02}{:02}", when.seconds(), when.sign(), offset / 60, offset % 60);
            command = command
                .env(&format!("GIT_{role}_NAME"), OsStr::from_bytes(who.name_bytes()))
                .env(&format!("GIT_{role}_EMAIL"), OsStr::from_bytes(who.email_bytes()))
                .env(&format!("GIT_{role}_DATE"), date);
        }
        Ok(command.text_blocking()?)
    }

    fn commit_command(&self, tree: &str, parents: &[&str], message: &str) -> GitCommand {
        let command = self.git.command(["commit-tree", tree]).args(parents.iter().flat_map(|parent| ["-p", parent]));
        command.input(format!("{}\n", message.replace('\0', "").trim_end()))
    }

    pub fn message(&self, commit: &str) -> Result<String> {
        Ok(String::from_utf8_lossy(find(&self.read()?, commit)?.message_bytes()).into_owned())
    }

    /// The tree of `base` with `edits` made, using no working tree.
    pub fn edit_tree(&self, base: &str, edits: &[Edit]) -> Result<String> {
        let scratch = tempfile::tempdir()?;
        let git = self.git.clone().with_index(scratch.path().join("index"));
        let absent = (0, "0".repeat(base.len()));
        let line = |(path, entry): &Edit| {
            let (mode, object) = entry.as_ref().unwrap_or(&absent);
            format!("{mode:o} {object}\t{path}\0")
        };
        git.command(["read-tree", base]).text_blocking()?;
        let lines: String = edits.iter().map(line).collect();
        git.command(["update-index", "--replace", "-z", "--index-info"]).input(lines).text_blocking()?;
        Ok(git.command(["write-tree"]).text_blocking()?)
    }

    /// Edits that give `paths` the content that they have in `source`.
    pub fn edits_from(&self, source: &str, paths: &[String]) -> Result<Vec<Edit>> {
        paths.iter().map(|path| Ok((path.clone(), self.entry(source, path)?))).collect()
    }

    /// Applies `git update-ref --stdin` lines, all or none.
    pub fn update_refs(&self, lines: String) -> Result<()> {
        self.git.command(["update-ref", "-m", "muster", "--stdin"]).input(lines).text_blocking()?;
        Ok(())
    }

    /// Keeps `commit` under one of a goal's refs, and returns that ref.
    pub fn keep(&self, goal: &str, label: &str, commit: &str) -> Result<String> {
        let name = keeping_ref(goal, label, commit);
        if self.reference(&name)?.is_none() {
            self.update_refs(format!("update {name} {commit}\n"))?;
        }
        Ok(name)
    }

    /// The working tree that has `branch` checked out, or is rebasing it.
    pub fn checked_out(&self, branch: &str) -> Result<Option<PathBuf>> {
        let name = format!("refs/heads/{branch}");
        let listing = self.git.command(["worktree", "list", "--porcelain", "-z"]).output_blocking()?.checked()?;
        let mut folder = Path::new("");
        for field in entries(&listing).map(OsStr::as_bytes) {
            if let Some(path) = field.strip_prefix(b"worktree ") {
                folder = Path::new(OsStr::from_bytes(path));
                // For a submodule, git lists the git folder in place of the checkout.
                if folder == self.common {
                    folder = &self.top;
                }
            } else if field.strip_prefix(b"branch ") == Some(name.as_bytes()) && folder.exists()
                || field == b"detached" && is_rebasing(folder, &name)
            {
                return Ok(Some(folder.into()));
            }
        }
        Ok(None)
    }
}

fn is_rebasing(folder: &Path, branch_ref: &str) -> bool {
    let Ok(repo) = git2::Repository::open(folder) else { return false };
    let names = ["rebase-merge/head-name", "rebase-apply/head-name"];
    names.iter().any(|name| std::fs::read_to_string(repo.path().join(name)).is_ok_and(|text| text.trim() == branch_ref))
}
