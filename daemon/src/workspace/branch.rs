//! The goal's branch: what goes on it, and when Muster may move it.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use muster_formats::scope::Scope;
use muster_host::git::git2;
use muster_protocol::{Commit, NoteFile, Published, Saved, Unsnapping};

use super::merge::replay;
use super::repository::goal_refs;
use super::snapshot::Moved;
use super::{Workspace, blocking};

/// Marks a commit of notes, which stays on the branch when the work under it is redone.
const NOTES_TRAILER: &str = "Muster-Notes:";

/// What a goal delivers.
#[derive(Debug, Clone)]
pub struct Delivery {
    /// The commit of the person's that `head` grows from.
    pub start: Commit,
    /// What goes on the branch. `None` when that would change nothing.
    pub head: Option<Commit>,
    /// What the gates test: `head`, with the uncommitted work that the goal started from, if any.
    pub tested: Commit,
    /// The files in which `head` or its history holds uncommitted lines.
    pub entangled: BTreeSet<String>,
    /// What the person should be told.
    pub notes: Vec<String>,
}

impl Workspace {
    /// Makes the merged work ready for the branch: takes a snapshot of uncommitted work out of it, and replays the
    /// commits that a person added to `published`.
    pub async fn delivery(
        &self,
        merged: &str,
        published: Option<&Published>,
        unsnapping: Option<&Unsnapping>,
    ) -> Result<Delivery> {
        let (merged, published, unsnapping) = (merged.to_owned(), published.cloned(), unsnapping.cloned());
        blocking(self, move |this| {
            let Moved { start, head: work, entangled } = match &unsnapping {
                Some(terms) => this.without_snapshot(&merged, terms)?,
                None => Moved { start: this.context.base.clone(), head: merged.clone(), entangled: BTreeSet::new() },
            };
            let mut notes = Vec::new();
            let head = match published {
                Some(published) => this.with_additions(work.clone(), &published, &mut notes)?,
                None => work.clone(),
            };
            let tested = match unsnapping {
                None => head.clone(),
                Some(_) if head == work => merged,
                Some(_) => replay(this, &Saved { input: work, commit: head.clone() }, &merged)?.unwrap_or(merged),
            };
            let changes = this.repo.tree_of(&head)? != this.repo.tree_of(&start)?;
            Ok(Delivery { start, head: changes.then_some(head), tested, entangled, notes })
        })
        .await
    }

    /// `head`, followed by the commits on the published branch that are not this goal's work.
    fn with_additions(&self, mut head: Commit, published: &Published, notes: &mut Vec<String>) -> Result<Commit> {
        let (repo, tip) = (&self.repo, self.tip(published)?);
        let line =
            repo.git.command(["rev-list", "--reverse", "--first-parent", "--parents", &tip, "--not", &head, "--"]);
        for line in line.text_blocking()?.lines() {
            let ids: Vec<&str> = line.split(' ').collect();
            let [commit, parent, ref merged_in @ ..] = ids[..] else { continue };
            let message = repo.message(commit)?;
            let has = |trailer| message.lines().any(|line| line.starts_with(trailer));
            // A commit that a person amended keeps its trailer, but is not one that Muster published.
            if has("Muster-Goal:") && !has(NOTES_TRAILER) && repo.contains(&published.head, commit)? {
                continue;
            }
            let saved = Saved { input: parent.into(), commit: commit.into() };
            match replay(self, &saved, &head)? {
                Some(next) if merged_in.is_empty() || next == commit => head = next,
                Some(next) => {
                    let parents = [&[head.as_str()], merged_in].concat();
                    head = repo.commit_like(commit, &repo.tree_of(&next)?, &parents, &message)?;
                }
                None => {
                    let (kept, subject) = (self.keep("person", commit)?, message.lines().next().unwrap_or_default());
                    notes.push(format!(
                        "Your commit \"{subject}\" conflicts with the new work and is left out. It is kept as {kept}."
                    ));
                }
            }
        }
        Ok(head)
    }

    /// The branch's tip, with whatever a person added; or where Muster left it, if it is gone or lies elsewhere.
    pub(super) fn tip(&self, published: &Published) -> Result<Commit> {
        Ok(self.repo.branch_tip(&published.branch)?.unwrap_or_else(|| published.head.clone()))
    }

    /// Points the goal's branch at `head`. It is moved only if it is where Muster left it and is checked out
    /// nowhere; otherwise, or if `name` is taken, a new name is used.
    pub async fn publish(&self, name: &str, published: Option<&Published>, head: &str) -> Result<Published> {
        let (name, published, head) = (name.to_owned(), published.cloned(), head.to_owned());
        blocking(self, move |this| this.place(&name, published.as_ref(), head)).await
    }

    fn place(&self, name: &str, published: Option<&Published>, head: Commit) -> Result<Published> {
        let repo = &self.repo;
        ensure!(git2::Reference::is_valid_name(&format!("refs/heads/{name}")), "`{name}` cannot name a branch");
        let _exclusive = repo.exclusive()?;
        // A branch called `muster` leaves no room for a folder of that name.
        let blocked = name.split_once('/').map(|(folder, _)| repo.branch_tip(folder)).transpose()?.flatten().is_some();
        let name = if blocked { name.replace('/', "-") } else { name.into() };
        let mut names = published.map(|published| published.branch.clone()).into_iter().chain([name.clone()]);
        let mut number = 1;
        loop {
            let branch = names.next().unwrap_or_else(|| {
                number += 1;
                format!("{name}-{number}")
            });
            // Written with the branch, so a crash before the report cannot make Muster disown it.
            let marker = format!("{}branch/{}", goal_refs(&self.context.goal), branch.replace('/', "-"));
            let tip = repo.branch_tip(&branch)?;
            let free = match &tip {
                None => repo.read()?.references_glob(&format!("refs/heads/{branch}/*"))?.next().is_none(),
                Some(tip) if *tip == head => return Ok(Published { branch, head }),
                Some(tip) => {
                    let reported =
                        published.is_some_and(|published| published.branch == branch && published.head == *tip);
                    (reported || repo.reference(&marker)?.as_ref() == Some(tip)) && repo.checked_out(&branch)?.is_none()
                }
            };
            if free {
                let old = tip.unwrap_or_else(|| "0".repeat(head.len()));
                repo.update_refs(format!("update refs/heads/{branch} {head} {old}\nupdate {marker} {head}\n"))?;
                return Ok(Published { branch, head });
            }
        }
    }

    /// Replaces `folder` on the goal's branch with `files`, whose paths lie in it. No commit is made if that
    /// changes nothing. With no branch yet, pass one that names the branch to make and has the base as its head.
    pub async fn persist(
        &self,
        published: &Published,
        folder: &str,
        files: Vec<NoteFile>,
        message: &str,
    ) -> Result<Published> {
        let (published, folder) = (published.clone(), folder.trim_end_matches('/').to_owned());
        let message = message.trim_end().to_owned();
        blocking(self, move |this| {
            let repo = &this.repo;
            let tip = match this.tip(&published)? {
                tip if tip == this.context.base => this.context.snapshot_of.clone().unwrap_or(tip),
                tip => tip,
            };
            let mut edits: Vec<_> = this.files_under(&tip, &folder)?.into_iter().map(|path| (path, None)).collect();
            let (scratch, mut sources) = (tempfile::tempdir()?, String::new());
            for (index, file) in files.iter().enumerate() {
                Scope::new([&file.path])?;
                let source = scratch.path().join(index.to_string());
                std::fs::write(&source, &file.text)?;
                sources += &format!("{}\n", source.display());
            }
            let hash = repo.git.command(["hash-object", "-w", "--no-filters", "--stdin-paths"]);
            for (file, blob) in files.iter().zip(hash.input(sources).text_blocking()?.lines()) {
                let inside = file.path.strip_prefix(&format!("{folder}/")).unwrap_or(&file.path);
                edits.push((format!("{folder}/{}", inside.trim_start_matches('/')), Some((0o100644, blob.into()))));
            }
            let tree = repo.edit_tree(&tip, &edits)?;
            let gap = if message.lines().any(|line| line.starts_with("Muster-")) { "\n" } else { "\n\n" };
            let message = format!("{message}{gap}{NOTES_TRAILER} {folder}");
            let head = if tree == repo.tree_of(&tip)? { tip } else { repo.commit(&tree, &[&tip], &message)? };
            this.place(&published.branch, Some(&published), head)
        })
        .await
    }
}
