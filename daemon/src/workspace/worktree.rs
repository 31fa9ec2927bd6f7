//! A worktree while a task has it.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use muster_host::sandbox::ToolCaches;
use muster_protocol::{Command, Commit, Saved};

use super::held::Held;
use super::setup::SetupRecord;
use super::{Workspace, blocking, lock, merge};

/// What to do with the files of a worktree that is given back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Leftovers {
    /// Keep them under a ref first.
    Save,
    Discard,
    /// Nothing has run there since [`Worktree::save`], so there is no need to look again.
    None,
}

/// A worktree that is out of the pool. Dropping it saves its work, if it keeps any, and gives it back.
pub struct Worktree {
    path: PathBuf,
    input: Commit,
    git_folders: Vec<PathBuf>,
    caches: Arc<ToolCaches>,
    held: Arc<Mutex<Option<Held>>>,
}

impl Worktree {
    pub(super) fn new(held: Held) -> Result<Self> {
        Ok(Self {
            path: held.entry.tree.path.clone(),
            input: held.holder.input.clone(),
            git_folders: held.entry.tree.git_folders(),
            caches: held.workspace.pool.caches(&held.workspace.repo, held.entry.trust)?,
            held: Arc::new(Mutex::new(Some(held))),
        })
    }

    async fn with<T: Send + 'static>(&self, work: impl FnOnce(&mut Held) -> Result<T> + Send + 'static) -> Result<T> {
        blocking(&self.held, |held| work(lock(held).as_mut().context("the worktree was given back")?)).await
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The only parent of what is saved.
    pub fn input(&self) -> &Commit {
        &self.input
    }

    /// The repository's git folders, which commands here need to read.
    pub fn git_folders(&self) -> &[PathBuf] {
        &self.git_folders
    }

    /// The project's tool caches.
    pub fn caches(&self) -> &ToolCaches {
        &self.caches
    }

    /// Starts from earlier work, replayed onto the input. False, with nothing changed, if that conflicts.
    pub async fn carry(&self, saved: &Saved) -> Result<bool> {
        let saved = saved.clone();
        self.with(move |held| {
            let Some(commit) = merge::replay(&held.workspace, &saved, &held.holder.input)? else { return Ok(false) };
            held.workspace.keep(&held.holder.task, &commit)?;
            held.holder.saved = Some(commit.clone());
            let keep = std::mem::replace(&mut held.holder.keep, false);
            held.store()?;
            held.move_to(&commit)?;
            held.holder.keep = keep;
            held.store().map(|()| true)
        })
        .await
    }

    /// The setup command, if it has to run: the worktree is new, a manifest or lock file changed, or something that
    /// setup made is gone. Ask before an agent starts, and again after a save or a move.
    pub async fn needs_setup(&self) -> Result<Option<Command>> {
        self.with(|held| {
            let Workspace { repo, context, .. } = &held.workspace;
            let Some(command) = context.config.setup.clone().filter(|command| !command.is_empty()) else {
                return Ok(None);
            };
            if held.entry.setup.as_ref().is_some_and(|setup| setup.holds(repo, &held.entry.tree, context)) {
                return Ok(None);
            }
            held.strangers = SetupRecord::strangers(held.entry.setup.as_ref(), &mut held.entry.tree, &held.rules)?;
            // A setup that fails or is cut off leaves nothing to rely on.
            (held.entry.setup, held.seen) = (None, None);
            held.store().map(|()| Some(command))
        })
        .await
    }

    /// Records that setup has just succeeded. What it wrote is then no part of the work.
    pub async fn record_setup(&self) -> Result<()> {
        self.with(|held| {
            let Held { entry, workspace, rules, strangers, .. } = held;
            entry.setup = Some(SetupRecord::take(&mut entry.tree, &workspace.context, rules, strangers)?);
            held.workspace.pool.has_grown(&held.entry.tree.path);
            held.store()
        })
        .await
    }

    /// Saves the files as one commit whose only parent is the input, durably and under a ref. `None` when they
    /// are the input's. After a failure the worktree stays as it is, out of the pool.
    pub async fn save(&self, message: &str) -> Result<Option<Commit>> {
        let message = message.to_owned();
        self.with(move |held| held.save(&message)).await
    }

    /// Saves the files of an attempt that did not finish.
    pub async fn save_unfinished(&self) -> Result<Option<Commit>> {
        self.with(|held| held.save(&held.unfinished_message())).await
    }

    /// Throws away all that is not saved, and checks out `commit`. What happens from now on is not work.
    pub async fn move_to(&self, commit: &str) -> Result<()> {
        let commit = commit.to_owned();
        self.with(move |held| {
            anyhow::ensure!(held.holder.stranded.is_none(), "the worktree holds work that could not be saved");
            held.holder.keep = false;
            held.store()?;
            held.move_to(&commit)
        })
        .await
    }

    /// Gives `paths` the content that they have in the input.
    pub async fn restore(&self, paths: Vec<String>) -> Result<()> {
        self.with(move |held| {
            held.entry.tree.repair()?;
            let checkout = held.entry.tree.git().command(["checkout", "--quiet", &held.holder.input, "--"]);
            if !paths.is_empty() {
                checkout.env("GIT_LITERAL_PATHSPECS", "1").args(paths).text_blocking()?;
            }
            Ok(())
        })
        .await
    }

    /// Cleans the worktree and puts it back in the pool. End the task's processes, and write its report to the
    /// outbox, first; send the report afterwards, so that the next task finds this worktree warm.
    pub async fn release(self, leftovers: Leftovers) -> Result<()> {
        blocking(&self.held, move |held| lock(held).take().map_or(Ok(()), |held| held.release(leftovers, true))).await
    }

    /// Hands the worktree to a person, until [`Workspace::reclaim`] or `muster gc`.
    pub async fn lend(self) -> Result<PathBuf> {
        blocking(&self.held, |held| {
            let mut held = lock(held).take().context("the worktree was given back")?;
            held.holder.lent = true;
            held.store().map(|()| held.entry.tree.path)
        })
        .await
    }
}

impl Drop for Worktree {
    fn drop(&mut self) {
        if self.held.try_lock().is_ok_and(|held| held.is_none()) {
            return;
        }
        let held = self.held.clone();
        std::thread::spawn(move || {
            let Some(held) = lock(&held).take() else { return };
            let leftovers = if held.holder.keep { Leftovers::Save } else { Leftovers::Discard };
            if let Err(error) = held.release(leftovers, true) {
                tracing::warn!("{error:#}");
            }
        });
    }
}
