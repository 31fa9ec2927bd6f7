//! Recognises text that one change added when another change adds it again, in whatever file.

use std::collections::{BTreeSet, HashSet};
use std::hash::{BuildHasher, RandomState};

use anyhow::Result;
use muster_host::git::git2;

use super::repository::{Repository, find};

/// A passage is this many lines, or all of a shorter addition. Blank lines and indentation do not count.
const LINES: usize = 3;
/// Anything shorter, such as an import, is written by anyone.
const FEWEST_BYTES: usize = 40;

/// What a change added: whole files, and passages.
#[derive(Default)]
pub(super) struct Passages {
    hasher: RandomState,
    files: HashSet<git2::Oid>,
    passages: HashSet<u64>,
}

impl Passages {
    pub fn added(repo: &Repository, from: &str, to: &str) -> Result<Self> {
        let mut added = Self::default();
        each_addition(repo, from, to, |_, file, hunks| {
            added.files.extend(file);
            for passage in hunks.iter().flat_map(|lines| lines.windows(LINES.min(lines.len()).max(1))) {
                if passage.iter().map(Vec::len).sum::<usize>() >= FEWEST_BYTES {
                    added.passages.insert(added.hasher.hash_one(passage));
                }
            }
        })?;
        Ok(added)
    }

    /// The files to which the change from `from` to `to` adds any of it.
    pub fn repeated(&self, repo: &Repository, from: &str, to: &str) -> Result<BTreeSet<String>> {
        let mut paths = BTreeSet::new();
        each_addition(repo, from, to, |path, file, hunks| {
            let mut passages = hunks.iter().flat_map(|lines| (1..=LINES).flat_map(|count| lines.windows(count)));
            if file.is_some_and(|file| self.files.contains(&file))
                || passages.any(|passage| self.passages.contains(&self.hasher.hash_one(passage)))
            {
                paths.insert(path.to_owned());
            }
        })?;
        Ok(paths)
    }
}

/// Visits each changed file with its new content's id, unless that is next to empty, and each run of added lines.
fn each_addition(
    repo: &Repository,
    from: &str,
    to: &str,
    mut visit: impl FnMut(&str, Option<git2::Oid>, &[Vec<Vec<u8>>]),
) -> Result<()> {
    let repo = repo.read()?;
    let (old, new) = (find(&repo, from)?.tree()?, find(&repo, to)?.tree()?);
    let diff = repo.diff_tree_to_tree(Some(&old), Some(&new), Some(git2::DiffOptions::new().context_lines(0)))?;
    for index in 0..diff.deltas().len() {
        let Some(patch) = git2::Patch::from_diff(&diff, index)? else { continue };
        let mut hunks = vec![Vec::new(); patch.num_hunks()];
        for (hunk, lines) in hunks.iter_mut().enumerate() {
            for at in 0..patch.num_lines_in_hunk(hunk)? {
                let line = patch.line_in_hunk(hunk, at)?;
                let text = line.content().trim_ascii();
                lines.extend((line.origin() == '+' && !text.is_empty()).then(|| text.to_vec()));
            }
        }
        let file = patch.delta().new_file();
        let path = String::from_utf8_lossy(file.path_bytes().unwrap_or_default());
        visit(&path, (file.size() > 4).then(|| file.id()), &hunks);
    }
    Ok(())
}
