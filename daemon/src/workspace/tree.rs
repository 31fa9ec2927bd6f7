//! A git worktree of Muster's, with one of its own for each submodule.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use muster_host::disk;
use muster_host::git::{Git, git2};
use muster_protocol::Commit;
use serde::{Deserialize, Serialize};

use super::repository::{Repository, entries, listed, nul_separated};

/// What an unfinished git command of an agent's can leave in the worktree's git folder.
const UNFINISHED: &str =
    "index.lock HEAD.lock MERGE_HEAD MERGE_MSG CHERRY_PICK_HEAD REVERT_HEAD rebase-merge rebase-apply sequencer";
/// The files in a worktree's git folder that decide what git does there.
const CONTROLS: [&str; 4] = ["commondir", "gitdir", "config.worktree", "info/sparse-checkout"];
const GITLINK: i32 = 0o160000;

/// Changes whenever a file is written or replaced.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stamp(u64, u64, i64, i64);

impl Stamp {
    pub fn of(path: &Path) -> Option<Self> {
        let file = path.symlink_metadata().ok()?;
        Some(Self(file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Tree {
    pub path: PathBuf,
    /// The person's checkout that this is a worktree of.
    pub source: PathBuf,
    /// The git folder that it shares with that checkout.
    pub common: PathBuf,
    /// Its own git folder. The `.git` file is never asked, because an agent can change it.
    git_dir: PathBuf,
    /// [`CONTROLS`] as git wrote them.
    controls: Vec<Option<String>>,
    /// The patterns of the person's sparse checkout when this was made.
    sparse: Option<String>,
    /// The commit that the index holds.
    pub head: Commit,
    /// The index as Muster left it.
    #[serde(skip)]
    index: Option<Stamp>,
    pub submodules: Vec<Tree>,
    /// Submodules that the person has not checked out, and so are empty here too.
    pub empty_submodules: Vec<PathBuf>,
}

impl Tree {
    /// Adds a worktree at `path` that holds `commit`.
    pub fn create(repo: &Repository, path: &Path, commit: &str) -> Result<Self> {
        {
            let _exclusive = repo.exclusive()?;
            let add = repo.git.command(["worktree", "add", "--quiet", "--force", "--no-checkout", "--detach"]);
            add.arg(path).arg(commit).text_blocking()?;
        }
        let git_dir = git2::Repository::open(path)?.path().canonicalize()?;
        let mut tree = Self {
            path: path.into(),
            source: repo.top.clone(),
            common: repo.common.clone(),
            controls: CONTROLS.iter().map(|name| fs::read_to_string(git_dir.join(name)).ok()).collect(),
            git_dir,
            sparse: sparse_patterns(repo),
            head: commit.into(),
            index: None,
            submodules: Vec::new(),
            empty_submodules: Vec::new(),
        };
        match tree.check_out(repo, commit) {
            Ok(()) => Ok(tree),
            Err(error) => tree.remove().and(Err(error)),
        }
    }

    pub fn git(&self) -> Git {
        Git::pinned(&self.git_dir, &self.path)
    }

    /// Whether the worktree is still there, and as sparse as the person's checkout is now.
    pub fn is_usable(&self, repo: &Repository) -> bool {
        self.path.is_dir() && self.git_dir.is_dir() && self.sparse == sparse_patterns(repo)
    }

    /// Makes the tracked files those of `commit`, throwing away changes to them.
    pub fn check_out(&mut self, repo: &Repository, commit: &str) -> Result<()> {
        let wanted = submodules(repo, commit)?;
        let is_wanted = |tree: &Tree| wanted.iter().any(|(path, _)| self.path.join(path) == tree.path);
        for gone in self.submodules.extract_if(.., |tree| !is_wanted(tree) || !tree.is_in_place()) {
            gone.remove()?;
        }
        let output =
            self.git().command(["checkout", "--quiet", "--force", "--detach", commit, "--"]).output_blocking()?;
        // Git only warns of a file that it could not take away, which would then pass for the next task's work.
        ensure!(!output.stderr.contains("unable to unlink"), "`git checkout` failed: {}", output.stderr);
        output.checked()?;
        self.left_at(commit);
        self.empty_submodules.clear();
        for (relative, commit) in wanted {
            let (path, source) = (self.path.join(&relative), repo.top.join(&relative));
            if !source.join(".git").exists() {
                self.empty_submodules.push(relative);
                continue;
            }
            let inner = Repository::discover(&source)?;
            if !inner.has(&commit) {
                let fetched = inner.git.command(["fetch", "--quiet", "--no-write-fetch-head", "origin", &commit]);
                fetched
                    .text_blocking()
                    .with_context(|| format!("the submodule {} lacks {commit}", relative.display()))?;
            }
            match self.submodules.iter_mut().find(|tree| tree.path == path) {
                Some(tree) => tree.check_out(&inner, &commit)?,
                // Outside a sparse checkout, git makes no folder for it.
                None if path.is_dir() => self.submodules.push(Self::create(&inner, &path, &commit)?),
                None => {}
            }
        }
        Ok(())
    }

    /// Whether the folder is there, and not by way of a link.
    pub fn is_in_place(&self) -> bool {
        self.path.is_dir() && self.path.canonicalize().is_ok_and(|real| real == self.path)
    }

    /// Notes that Muster has just made HEAD and the index `commit`.
    pub fn left_at(&mut self, commit: &str) {
        self.head = commit.into();
        self.index = Stamp::of(&self.git_dir.join("index"));
    }

    /// The commit that HEAD names now, whoever moved it, and whether it is detached.
    pub fn found_head(&self) -> Option<(Commit, bool)> {
        let repo = self.git().open().ok()?;
        Some((repo.refname_to_id("HEAD").ok()?.to_string(), repo.head_detached().ok()?))
    }

    /// Undoes whatever was done to git's own state here, so that only the files count. Returns HEAD as it was found.
    pub fn repair(&mut self) -> Result<Option<Commit>> {
        ensure!(self.is_in_place(), "the worktree {} is gone", self.path.display());
        ensure!(self.git_dir.is_dir(), "the repository no longer knows the worktree {}", self.path.display());
        let pointer = [b"gitdir: ", self.git_dir.as_os_str().as_bytes(), b"\n"].concat();
        restore(&self.path.join(".git"), Some(&pointer))?;
        for (name, contents) in CONTROLS.iter().zip(&self.controls) {
            restore(&self.git_dir.join(name), contents.as_ref().map(String::as_bytes))?;
        }
        UNFINISHED.split_whitespace().try_for_each(|name| disk::remove(&self.git_dir.join(name)))?;

        let found = self.found_head();
        if found.as_ref().is_none_or(|(commit, detached)| *commit != self.head || !detached) {
            self.git().command(["update-ref", "--no-deref", "HEAD", &self.head]).text_blocking()?;
        }
        if self.index.is_none() || self.index != Stamp::of(&self.git_dir.join("index")) {
            self.reset_index()?;
        }
        Ok(found.map(|(commit, _)| commit))
    }

    fn reset_index(&mut self) -> Result<()> {
        let (git, sparse) = (self.git(), self.sparse.is_some());
        let reset = || git.command(["read-tree", "--reset", &self.head]).text_blocking();
        let index = self.git_dir.join("index");
        if !index.is_file() || reset().is_err() {
            disk::remove(&index)?;
            reset()?;
            if sparse {
                git.command(["sparse-checkout", "reapply"]).text_blocking()?;
            }
        }
        // These marks would hide a changed file from the save.
        let tagged = git.command(["ls-files", "-z", "-v"]).output_blocking()?.checked()?;
        for (tags, option) in
            [(&b"hs"[..], "--no-assume-unchanged"), (if sparse { b"" } else { b"Ss" }, "--no-skip-worktree")]
        {
            let marked = entries(&tagged).map(OsStrExt::as_bytes).filter(|line| tags.contains(&line[0]));
            let paths: Vec<PathBuf> = marked.map(|line| std::ffi::OsStr::from_bytes(&line[2..]).into()).collect();
            if !paths.is_empty() {
                git.command(["update-index", option, "-z", "--stdin"]).input(nul_separated(&paths)).text_blocking()?;
            }
        }
        self.index = Stamp::of(&index);
        Ok(())
    }

    /// The git folders that git needs to read here.
    pub fn git_folders(&self) -> Vec<PathBuf> {
        let alternates = fs::read_to_string(self.common.join("objects/info/alternates")).unwrap_or_default();
        let borrowed = alternates
            .lines()
            .map(|line| self.common.join("objects").join(line))
            .filter(|path| path.ends_with("objects"));
        borrowed.chain([self.common.clone()]).chain(self.submodules.iter().flat_map(Self::git_folders)).collect()
    }

    /// Deletes the files, and the repository's record of them.
    pub fn remove(&self) -> Result<()> {
        disk::remove(&self.path)?;
        self.forget()
    }

    fn forget(&self) -> Result<()> {
        self.submodules.iter().try_for_each(Self::forget)?;
        // Once git has pruned the record, it can give the name to another worktree.
        if fs::read_to_string(self.git_dir.join(CONTROLS[1])).ok() == self.controls[1] {
            let _exclusive = Repository::discover(&self.source).and_then(|repo| repo.exclusive());
            disk::remove(&self.git_dir)?;
        }
        Ok(())
    }
}

fn sparse_patterns(repo: &Repository) -> Option<String> {
    let repo = repo.read().ok()?;
    let patterns = fs::read_to_string(repo.path().join("info/sparse-checkout")).ok()?;
    repo.config().ok()?.get_bool("core.sparseCheckout").ok()?.then_some(patterns)
}

fn restore(path: &Path, contents: Option<&[u8]>) -> Result<()> {
    let is_file = path.symlink_metadata().is_ok_and(|file| file.is_file());
    if !is_file || fs::read(path).ok().as_deref() != contents {
        disk::remove(path)?;
        contents.map(|contents| fs::write(path, contents)).transpose()?;
    }
    Ok(())
}

/// The path and commit of each submodule of `commit`.
pub(super) fn submodules(repo: &Repository, commit: &str) -> Result<Vec<(PathBuf, Commit)>> {
    let Some((_, blob)) = repo.entry(commit, ".gitmodules")? else { return Ok(Vec::new()) };
    let query = repo.git.command(["config", "-z", "--blob", &blob, "--get-regexp", r"^submodule\..*\.path$"]);
    let mut found = Vec::new();
    // Git fails both when nothing matches and when the file is malformed.
    for setting in listed(query).unwrap_or_default() {
        if let Some((_, path)) = setting.to_string_lossy().split_once('\n')
            && let Some((GITLINK, commit)) = repo.entry(commit, path)?
        {
            found.push((path.into(), commit));
        }
    }
    Ok(found)
}
