//! The folder that a task works in: a pooled worktree, or its slot's empty scratch folder.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use muster_host::sandbox::ToolCaches;
use muster_protocol::{Commit, Failure, Merge, Outcome};

use super::{Halt, Place, Task};
use crate::workspace::{Change, Claim, Leftovers, Merged, Trust, Worktree};

/// The most paths that a report lists.
pub const MOST_PATHS: usize = 1000;

/// The worktree that a task needs.
#[derive(Debug)]
pub enum Wanted {
    /// Changes are discarded. The path is that of a conversation to resume.
    Reader(Option<PathBuf>),
    /// Changes are work, and are saved however the task ends.
    Author(Option<PathBuf>),
    /// One that no agent has had.
    Trusted,
}

pub struct Holding {
    worktree: Worktree,
    leftovers: Leftovers,
}

impl Task {
    /// The task's input as one commit.
    pub async fn merge(&mut self, input: &Merge) -> Result<Commit, Halt> {
        self.obtain(&input.heads).await?;
        for resolution in &input.resolutions {
            self.obtain([&resolution.commit]).await?;
        }
        match self.workspace()?.merge(input).await? {
            Merged::Clean(commit) => Ok(self.report.input.insert(commit).clone()),
            Merged::Conflict(conflict) => Err(Halt::Conflict(conflict)),
        }
    }

    /// The slot's scratch folder. A goal's tasks share all that can be prepared for it.
    pub fn enter_scratch(&mut self) -> Result<Arc<Place>, Halt> {
        if let Some((_, place)) = self.slot.kept.as_ref().filter(|(context, _)| *context == self.context) {
            return Ok(place.clone());
        }
        self.slot.renew_ports()?;
        let caches =
            self.worker.home.root().join("slots/caches").join(&crate::blobs::digest(&self.context.project)[..16]);
        // A task with no worktree may run on a machine that has no checkout.
        let checkout = self.worker.checkout(&self.context).unwrap_or_else(|_| self.slot.scratch.clone());
        let place = Arc::new(Place::new(self, &self.slot.scratch, &ToolCaches::prepare(caches, &checkout)?));
        self.slot.kept = Some((self.context.clone(), place.clone()));
        Ok(place)
    }

    /// A worktree at `commit`, not yet set up.
    pub async fn enter(&mut self, commit: &str, wanted: Wanted) -> Result<Place, Halt> {
        let workspace = self.workspace()?;
        let (trust, keep, prefer) = match wanted {
            Wanted::Reader(prefer) => (Trust::Agents, false, prefer),
            Wanted::Author(prefer) => (Trust::Agents, true, prefer),
            Wanted::Trusted => (Trust::Gates, false, None),
        };
        self.hide_copied_secrets().await?;
        let claim = Claim { task: self.report.task.clone(), input: commit.into(), trust, prefer, keep };
        let worktree = workspace.acquire(claim).await?;
        let leftovers = if keep { Leftovers::Save } else { Leftovers::Discard };
        self.holding = Some(Holding { worktree, leftovers });
        self.slot.renew_ports()?;
        let worktree = self.worktree()?;
        let mut place = Place::new(self, worktree.path(), worktree.caches());
        place.policy.read.extend_from_slice(worktree.git_folders());
        Ok(place)
    }

    pub async fn hide_copied_secrets(&self) -> Result<(), Halt> {
        if !self.context.config.copy.is_empty() {
            self.hide(self.workspace()?.secrets().await?);
        }
        Ok(())
    }

    pub fn worktree(&self) -> anyhow::Result<&Worktree> {
        Ok(&self.holding.as_ref().context("the task has no worktree")?.worktree)
    }

    /// Runs setup if the worktree needs it, and says how that failed.
    pub async fn set_up(&mut self, place: &Place) -> Result<Option<Failure>, Halt> {
        self.change_leftovers(Leftovers::None, Leftovers::Discard);
        if self.context.config.setup.is_none() {
            return Ok(None);
        }
        let Some(setup) = self.worktree()?.needs_setup().await? else { return Ok(None) };
        let ran = self.run_step(&place.online(), "setup", &setup).await?;
        if !ran.ending.success() {
            return Ok(Some(ran.failure(&format!("Setup (`{setup}`)"))));
        }
        self.worktree()?.record_setup().await?;
        Ok(None)
    }

    fn change_leftovers(&mut self, from: Leftovers, to: Leftovers) {
        if let Some(holding) = self.holding.as_mut().filter(|holding| holding.leftovers == from) {
            holding.leftovers = to;
        }
    }

    /// Commits the worktree's files as the task's output, or with no message as unfinished work. Returns all the
    /// paths that it changes.
    pub async fn save(&mut self, message: Option<&str>) -> Result<Vec<String>, Halt> {
        self.stop_services(|service| !service.host).await;
        let worktree = self.worktree()?;
        let input = worktree.input().clone();
        self.report.commit = match message {
            Some(message) => worktree.save(&self.transcript.redactor().redact(message)).await?,
            None => worktree.save_unfinished().await?,
        };
        self.change_leftovers(Leftovers::Save, Leftovers::None);
        self.changes = match &self.report.commit {
            Some(commit) => self.workspace()?.changes(&input, commit).await?,
            None => Vec::new(),
        };
        let changed = paths(&self.changes);
        self.report.changed = changed.iter().take(MOST_PATHS).cloned().collect();
        Ok(changed)
    }

    pub async fn changed_paths(&self, from: &str, to: &str) -> Result<Vec<String>, Halt> {
        Ok(paths(&self.workspace()?.changes(from, to).await?))
    }

    /// Saves what an author changed before the task was cut short.
    pub(super) async fn save_remains(&mut self) {
        if self.holding.as_ref().is_some_and(|holding| holding.leftovers == Leftovers::Save)
            && let Err(Halt::Failed(failure)) = self.save(None).await
        {
            self.transcript.notice(&failure.message);
            self.report.outcome = Outcome::Failed(failure);
        }
    }

    /// Checks out another commit. The work must have been saved.
    pub async fn move_to(&mut self, commit: &str) -> Result<(), Halt> {
        self.stop_services(|service| !service.host).await;
        self.change_leftovers(Leftovers::None, Leftovers::Discard);
        Ok(self.worktree()?.move_to(commit).await?)
    }

    /// Hands the worktree to a person.
    pub async fn lend(&mut self) -> Result<PathBuf, Halt> {
        Ok(self.holding.take().context("the task has no worktree")?.worktree.lend().await?)
    }

    pub(super) async fn leave(&mut self) {
        if let Some(Holding { worktree, leftovers }) = self.holding.take()
            && let Err(error) = worktree.release(leftovers).await
        {
            tracing::warn!(task = self.report.task, "{error:#}");
        }
    }
}

/// Sorted. Both ends of a rename count.
fn paths(changes: &[Change]) -> Vec<String> {
    let paths: BTreeSet<_> = changes.iter().flat_map(|change| [&change.old_path, &change.new_path]).flatten().collect();
    paths.into_iter().cloned().collect()
}
