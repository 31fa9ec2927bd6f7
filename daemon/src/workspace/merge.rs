//! Merges and replays that need no working tree.

use std::collections::HashSet;

use anyhow::{Context, Result};
use muster_protocol::{Commit, Conflict, Merge, Saved};

use super::repository::entries;
use super::{Workspace, blocking};

/// What a merge came to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Merged {
    Clean(Commit),
    Conflict(Conflict),
}

/// Git's own merge of two commits. With conflicts, the tree holds their markers.
pub(super) struct Automatic {
    pub tree: String,
    /// `None` when it is clean. Some conflicts name no file.
    pub conflicts: Option<Vec<String>>,
}

impl Workspace {
    /// Merges a task's input. Equal merges give the same commit on any machine.
    pub async fn merge(&self, merge: &Merge) -> Result<Merged> {
        match (&merge.heads[..], &merge.resolutions[..]) {
            ([], _) => return Ok(Merged::Clean(self.context.base.clone())),
            ([only], []) => return Ok(Merged::Clean(only.clone())),
            _ => {}
        }
        let merge = merge.clone();
        blocking(self, move |this| this.fold(&merge)).await
    }

    fn fold(&self, merge: &Merge) -> Result<Merged> {
        let heads = self.independent(merge.heads.iter().collect())?;
        // Each commit to fold, with the heads that it stands for.
        let mut parts: Vec<(&Commit, &[Commit])> = Vec::new();
        for resolution in &merge.resolutions {
            let contained = |parent: &Commit| {
                heads.contains(&parent) || heads.iter().any(|head| self.repo.contains(head, parent).unwrap_or(false))
            };
            if resolution.parents.iter().all(contained) {
                parts.push((&resolution.commit, &resolution.parents));
            }
        }
        let resolved = !parts.is_empty();
        parts.extend(heads.iter().map(|head| (*head, std::slice::from_ref(*head))));
        if resolved {
            let mut needed: HashSet<_> =
                self.independent(parts.iter().map(|part| part.0).collect())?.into_iter().collect();
            parts.retain(|(commit, _)| needed.remove(commit));
        }

        let ((first, first_parents), rest) = parts.split_first().context("there is nothing to merge")?;
        let (mut ours, mut parents) = ((*first).clone(), first_parents.to_vec());
        for (theirs, stands_for) in rest {
            parents.extend(stands_for.iter().filter(|head| !parents.contains(head)).cloned().collect::<Vec<_>>());
            let automatic = self.automatic(None, &ours, theirs)?;
            if let Some(files) = automatic.conflicts {
                self.keep("merge", &ours)?;
                return Ok(Merged::Conflict(Conflict { ours, theirs: (*theirs).clone(), parents, files }));
            }
            ours = self.merge_commit(&automatic.tree, &ours, theirs)?;
        }
        if !rest.is_empty() {
            self.keep("merge", &ours)?;
        }
        Ok(Merged::Clean(ours))
    }

    /// `commits`, in order, less those that another one contains.
    fn independent<'a>(&self, mut commits: Vec<&'a Commit>) -> Result<Vec<&'a Commit>> {
        let mut seen = HashSet::new();
        commits.retain(|commit| seen.insert(*commit));
        if commits.len() > 1 {
            let kept = self.repo.git.command(["merge-base", "--independent"]).args(&commits).text_blocking()?;
            let kept: HashSet<&str> = kept.lines().collect();
            commits.retain(|commit| kept.contains(commit.as_str()));
        }
        Ok(commits)
    }

    pub(super) fn automatic(&self, base: Option<&str>, ours: &str, theirs: &str) -> Result<Automatic> {
        self.automatic_with(&[], base, ours, theirs)
    }

    /// Attributes come from the goal's base, so that no agent can choose how its own work is merged.
    pub(super) fn automatic_with(
        &self,
        options: &[&str],
        base: Option<&str>,
        ours: &str,
        theirs: &str,
    ) -> Result<Automatic> {
        let command = self.repo.git.command(["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages"]);
        let command = command.args(options).args(base.map(|base| format!("--merge-base={base}"))).args([ours, theirs]);
        let output = command.env("GIT_ATTR_SOURCE", &self.context.base).output_blocking()?;
        let conflicted = output.code == Some(1) && !output.stdout.is_empty();
        let stdout = if conflicted { output.stdout } else { output.checked()? };
        let mut fields = entries(&stdout).map(|field| field.to_string_lossy().into_owned());
        let tree = fields.next().context("git merge-tree printed no tree")?;
        Ok(Automatic { tree, conflicts: conflicted.then(|| fields.collect()) })
    }

    pub(super) fn merge_commit(&self, tree: &str, ours: &str, theirs: &str) -> Result<Commit> {
        let subject = self.repo.message(theirs)?;
        let subject = subject.lines().next().unwrap_or_default();
        let subject = if subject.starts_with("Merge ") { subject.into() } else { format!("Merge \"{subject}\"") };
        // A commit dated before its parent misleads git's walks through history.
        let read = self.repo.read()?;
        let time = |commit| super::repository::find(&read, commit).map(|commit| commit.time().seconds());
        let newest = if time(ours)? > time(theirs)? { ours } else { theirs };
        self.repo.commit_like(newest, tree, &[ours, theirs], &format!("{subject}\n\n{}", self.trailer()))
    }
}

/// The change that `saved` made, as a commit on `onto`. `None` if that conflicts.
pub(super) fn replay(workspace: &Workspace, saved: &Saved, onto: &str) -> Result<Option<Commit>> {
    if saved.input == onto {
        return Ok(Some(saved.commit.clone()));
    }
    let Automatic { tree, conflicts: None } = workspace.automatic(Some(&saved.input), onto, &saved.commit)? else {
        return Ok(None);
    };
    let repo = &workspace.repo;
    if tree == repo.tree_of(onto)? {
        return Ok(Some(onto.into()));
    }
    repo.commit_like(&saved.commit, &tree, &[onto], &repo.message(&saved.commit)?).map(Some)
}
