//! Takes the snapshot of uncommitted work that a goal began on out of its result.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use muster_protocol::{Commit, Unsnapping};

use super::Workspace;
use super::merge::Automatic;
use super::passages::Passages;

/// A goal's history, moved from the snapshot to a commit of the person's.
pub(super) struct Moved {
    pub start: Commit,
    pub head: Commit,
    /// The files in which some commit holds uncommitted lines, because the work rewrote, moved or copied them.
    pub entangled: BTreeSet<String>,
}

impl Workspace {
    /// Moves `merged` to `terms.start`. If that takes along lines that the person has not allowed, and they have since
    /// committed those to the target, it goes there instead.
    pub(super) fn without_snapshot(&self, merged: &str, terms: &Unsnapping) -> Result<Moved> {
        let moved = self.move_history(merged, &terms.start)?;
        if terms.allows(&moved.entangled) {
            return Ok(moved);
        }
        let tip = match &terms.target {
            Some(target) => self.repo.branch_tip(target)?,
            None => self.repo.reference("HEAD")?,
        };
        match tip {
            Some(tip) if tip != terms.start && self.repo.contains(&tip, &terms.start)? => {
                let later = self.move_history(merged, &tip)?;
                Ok(if later.entangled.is_empty() { later } else { moved })
            }
            _ => Ok(moved),
        }
    }

    fn move_history(&self, merged: &str, start: &str) -> Result<Moved> {
        let (repo, snapshot) = (&self.repo, self.context.base.as_str());
        let history =
            repo.git.command(["rev-list", "--reverse", "--topo-order", "--parents", merged, "--not", snapshot, "--"]);
        let history = history.text_blocking()?;
        let (mut rewritten, mut entangled) = (HashMap::from([(snapshot, start.to_owned())]), BTreeSet::new());
        let uncommitted = Passages::added(repo, start, snapshot)?;
        for line in history.lines() {
            let (commit, parents) = line.split_once(' ').unwrap_or((line, ""));
            if !repo.contains(commit, snapshot)? {
                continue;
            }
            let Automatic { mut tree, conflicts } = self.automatic(Some(snapshot), start, commit)?;
            if conflicts.is_some() {
                // Only the passages that the work rewrote go along. A file that git did not track has no others.
                let narrow = self.automatic_with(&["--strategy-option=theirs"], Some(snapshot), start, commit)?;
                tree =
                    repo.edit_tree(&narrow.tree, &repo.edits_from(commit, &narrow.conflicts.unwrap_or_default())?)?;
            }
            let parents: Vec<&str> =
                parents.split_whitespace().map(|id| rewritten.get(id).map_or(id, String::as_str)).collect();
            let new = repo.commit_like(commit, &tree, &parents, &repo.message(commit)?)?;
            // A file that the work deleted takes nothing along.
            let rewrote = repo.edits_from(&new, &conflicts.unwrap_or_default())?;
            entangled.extend(rewrote.into_iter().filter_map(|(file, entry)| entry.map(|_| file)));
            entangled.extend(uncommitted.repeated(repo, parents.first().unwrap_or(&start), &new)?);
            rewritten.insert(commit, new);
        }
        Ok(Moved { start: start.into(), head: rewritten.remove(merged).unwrap_or_else(|| merged.into()), entangled })
    }
}
