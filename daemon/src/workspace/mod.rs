//! All git work on a project: pooled worktrees, saves, merges, the goal's branch, and cleaning up.
//!
//! The work itself blocks, so each public method runs it on a thread of its own. It runs to its end even if the
//! caller stops waiting: a save is never cut short.

mod accept;
mod acquire;
mod branch;
mod conflict;
mod copy;
mod diff;
mod gc;
mod held;
mod inspect;
mod merge;
mod passages;
mod pool;
mod remote;
mod repository;
mod rules;
mod save;
mod scan;
mod setup;
mod snapshot;
#[cfg(test)]
mod tests;
mod tree;
mod worktree;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use muster_host::home::Home;
use muster_protocol::{GoalContext, PoolConfig};

pub use accept::{AcceptStyle, Acceptance, Candidate};
pub use acquire::{Claim, Recovered};
pub use branch::Delivery;
pub use conflict::Resolving;
pub use diff::Change;
pub use merge::Merged;
pub use pool::Trust;
pub use worktree::{Leftovers, Worktree};

use crate::lock;
use pool::Pool;
use repository::Repository;

/// Every project of one daemon. Cheap to clone.
#[derive(Clone)]
pub struct Workspaces {
    pool: Arc<Pool>,
    repositories: Arc<Mutex<HashMap<PathBuf, Arc<Repository>>>>,
}

impl Workspaces {
    /// The worktrees under `home`. Call [`Workspaces::recover`] before the first task.
    pub fn new(home: Home, limits: &PoolConfig, slots: u32) -> Self {
        Self { pool: Arc::new(Pool::new(home, limits, slots)), repositories: Arc::default() }
    }

    /// A goal's view of the checkout at `repo`, which is this daemon's own path for the project.
    pub fn open(&self, repo: &Path, context: Arc<GoalContext>) -> Result<Workspace> {
        Ok(Workspace { pool: self.pool.clone(), repo: self.repository(repo)?, context })
    }

    fn repository(&self, folder: &Path) -> Result<Arc<Repository>> {
        if let Some(known) = lock(&self.repositories).get(folder) {
            return Ok(known.clone());
        }
        let repository = Arc::new(Repository::discover(folder)?);
        Ok(lock(&self.repositories).entry(repository.top.clone()).or_insert(repository).clone())
    }
}

/// One goal's view of one repository. Cheap to clone.
#[derive(Clone)]
pub struct Workspace {
    pool: Arc<Pool>,
    repo: Arc<Repository>,
    context: Arc<GoalContext>,
}

impl Workspace {
    /// The top of the person's checkout.
    pub fn checkout(&self) -> &Path {
        &self.repo.top
    }

    /// Keeps `commit` under one of the goal's refs.
    fn keep(&self, label: &str, commit: &str) -> Result<String> {
        self.repo.keep(&self.context.goal, label, commit)
    }

    /// The line that tells this goal's commits from a person's.
    fn trailer(&self) -> String {
        format!("Muster-Goal: {}", self.context.goal)
    }
}

/// Runs `work` on a clone of `value`, on a thread that may block.
async fn blocking<V, T>(value: &V, work: impl FnOnce(&V) -> Result<T> + Send + 'static) -> Result<T>
where
    V: Clone + Send + 'static,
    T: Send + 'static,
{
    let value = value.clone();
    crate::blocking(move || work(&value)).await
}
