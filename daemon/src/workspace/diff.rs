//! Reads commits: their files, and what differs between two of them.

use anyhow::Result;
use muster_host::git::git2;
use muster_protocol::Commit;
use muster_protocol::api::{Diff, FileDiff};

use super::repository::{Repository, entries, find, listed};
use super::{Workspace, blocking};

const MAX_FILE_PATCH: usize = 512 << 10;
/// Half of what one message may hold, since JSON makes text longer.
const MAX_PATCHES: usize = muster_protocol::MAX_REQUEST_BYTES / 2;

/// One changed file. It was added if `old_path` is `None`, deleted if `new_path` is, and renamed if they differ.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    pub old_path: Option<String>,
    pub new_path: Option<String>,
    /// Object ids, for reading with [`Workspace::objects`]. `None` also for a submodule.
    pub old_blob: Option<String>,
    pub new_blob: Option<String>,
}

/// Git skips the folders that are the same, so this costs what changed; libgit2 would visit every file.
pub(super) fn changed_paths(repo: &Repository, from: &str, to: &str) -> Result<Vec<String>> {
    if from == to {
        return Ok(Vec::new());
    }
    let paths = listed(repo.git.command(["diff-tree", "-r", "-z", "--name-only", "--no-renames", from, to, "--"]))?;
    Ok(paths.iter().map(|path| path.to_string_lossy().into_owned()).collect())
}

impl Workspace {
    /// The repository, for reading objects. Use it where blocking is allowed.
    pub fn objects(&self) -> Result<git2::Repository> {
        self.repo.read()
    }

    /// The id of a commit's tree: equal ids mean equal files.
    pub fn tree_of(&self, commit: &str) -> Result<String> {
        self.repo.tree_of(commit)
    }

    /// The files that differ, with renames found.
    pub async fn changes(&self, from: &str, to: &str) -> Result<Vec<Change>> {
        let command = self.repo.git.command(["diff-tree", "-r", "-z", "--raw", "--find-renames", from, to, "--"]);
        let output = command.output().await?.checked()?;
        let mut fields = entries(&output).map(|field| field.to_string_lossy().into_owned());
        let mut changes = Vec::new();
        while let (Some(header), Some(path)) = (fields.next(), fields.next()) {
            let header: Vec<&str> = header.trim_start_matches(':').split(' ').collect();
            let [old_mode, new_mode, old, new, status] = header[..] else { anyhow::bail!("git printed {header:?}") };
            let blob = |mode, id: &str| (!["000000", "160000"].contains(&mode)).then(|| id.to_owned());
            let new_path = if status.starts_with('R') { fields.next() } else { Some(path.clone()) };
            changes.push(Change {
                old_path: Some(path).filter(|_| status != "A"),
                new_path: new_path.filter(|_| status != "D"),
                old_blob: blob(old_mode, old),
                new_blob: blob(new_mode, new),
            });
        }
        Ok(changes)
    }

    /// The whole difference, as a git patch.
    pub async fn patch(&self, from: &str, to: &str) -> Result<String> {
        let command = self.repo.git.command(["diff-tree", "-r", "-p", "--find-renames", from, to, "--"]);
        Ok(command.env("GIT_ATTR_SOURCE", &self.context.base).text().await?)
    }

    /// The difference file by file, small enough to send.
    pub async fn diff(&self, from: &str, to: &str) -> Result<Diff> {
        let (from, to) = (from.to_owned(), to.to_owned());
        blocking(self, move |this| {
            let repo = this.repo.read()?;
            let (old, new) = (find(&repo, &from)?.tree()?, find(&repo, &to)?.tree()?);
            let mut diff = repo.diff_tree_to_tree(Some(&old), Some(&new), None)?;
            diff.find_similar(Some(git2::DiffFindOptions::new().renames(true)))?;
            let (mut files, mut room) = (Vec::new(), MAX_PATCHES);
            for (index, delta) in diff.deltas().enumerate() {
                let name =
                    |file: git2::DiffFile| String::from_utf8_lossy(file.path_bytes().unwrap_or_default()).into_owned();
                let (old_path, path) = (name(delta.old_file()), name(delta.new_file()));
                let mut file =
                    FileDiff { old_path: Some(old_path).filter(|old| *old != path), path, ..FileDiff::default() };
                if let Some(mut patch) = git2::Patch::from_diff(&diff, index)? {
                    let (_, added, removed) = patch.line_stats()?;
                    (file.added, file.removed) = (added as u64, removed as u64);
                    let whole = patch.to_buf()?;
                    let sent = whole_lines(&whole, room.min(MAX_FILE_PATCH));
                    (file.patch, file.truncated) = (String::from_utf8_lossy(sent).into(), sent.len() < whole.len());
                    room -= sent.len();
                }
                files.push(file);
            }
            Ok(Diff { from, to, files })
        })
        .await
    }

    /// The content of one file of a commit.
    pub async fn read(&self, commit: &str, path: &str) -> Result<Option<Vec<u8>>> {
        let (commit, path) = (commit.to_owned(), path.to_owned());
        blocking(self, move |this| this.repo.file(&commit, &path)).await
    }

    pub(super) fn files_under(&self, commit: &str, folder: &str) -> Result<Vec<String>> {
        let command = self.repo.git.command(["ls-tree", "-r", "-z", "--name-only", commit, "--", folder]);
        Ok(listed(command.env("GIT_LITERAL_PATHSPECS", "1"))?
            .iter()
            .map(|path| path.to_string_lossy().into())
            .collect())
    }

    /// A throwaway commit: `onto`, with `paths` as they are in `source`. For running new tests against old code.
    pub async fn overlay(&self, onto: &str, source: &str, paths: Vec<String>) -> Result<Commit> {
        let (onto, source) = (onto.to_owned(), source.to_owned());
        blocking(self, move |this| {
            let tree = this.repo.edit_tree(&onto, &this.repo.edits_from(&source, &paths)?)?;
            this.repo.commit_like(&source, &tree, &[&onto], "Part of a change, to be tested")
        })
        .await
    }
}

fn whole_lines(text: &[u8], limit: usize) -> &[u8] {
    match text.get(..limit).filter(|_| text.len() > limit) {
        Some(start) => &start[..start.iter().rposition(|&byte| byte == b'\n').map_or(0, |newline| newline + 1)],
        None => text,
    }
}
