//! The ways to get a worktree: from the pool, back from a person, or from a daemon that died.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use muster_protocol::{Commit, GoalContext, ProjectConfig};

use super::held::{Held, UNFINISHED};
use super::pool::{Entry, Holder, Pool, Trust};
use super::rules::Rules;
use super::save::{Saving, clean};
use super::{Leftovers, Workspace, Workspaces, Worktree, blocking, lock};

/// A request for a worktree.
#[derive(Debug, Clone)]
pub struct Claim {
    /// Names the refs that its work is kept under.
    pub task: String,
    /// The commit to start from, and the only parent of what is saved.
    pub input: Commit,
    pub trust: Trust,
    /// The worktree of a conversation to resume. Compare [`Worktree::path`] to see whether it was free.
    pub prefer: Option<PathBuf>,
    /// Whether changes are work, to be saved even after a crash. False for verifiers, readers and gates.
    pub keep: bool,
}

/// A task that had a worktree when the daemon died.
#[derive(Debug, Clone)]
pub struct Recovered {
    pub task: String,
    pub input: Commit,
    /// Its work, if it had changed any file.
    pub commit: Option<Commit>,
}

impl Workspace {
    /// A clean worktree at the claim's input, with the files that `copy` names.
    pub async fn acquire(&self, claim: Claim) -> Result<Worktree> {
        blocking(self, move |this| {
            let rules = Rules::new(&this.context.config)?;
            let entry = loop {
                let taken =
                    this.pool.take(&this.repo, &this.context, claim.trust, &claim.input, claim.prefer.as_deref());
                let Some(entry) = taken else { break this.pool.create(&this.repo, claim.trust, &claim.input)? };
                if let Some(entry) = this.prepare(entry, &claim.input, &rules)? {
                    break entry;
                }
            };
            let Claim { task, input, keep, .. } = claim;
            let holder = Holder { task, input, saved: None, keep, lent: false, stranded: None };
            let mut held = Held { workspace: this.clone(), entry, holder, rules, seen: None, strangers: Vec::new() };
            let ProjectConfig { copy, cache, .. } = &this.context.config;
            held.entry.config = ProjectConfig { copy: copy.clone(), cache: cache.clone(), ..Default::default() };
            held.entry.goal.clone_from(&this.context.goal);
            let ready = held.store().and_then(|()| held.copy_files());
            let worktree = Worktree::new(held)?;
            ready.map(|()| worktree)
        })
        .await
    }

    /// Moves an idle worktree to `commit`. One that cannot be moved leaves the pool.
    fn prepare(&self, mut entry: Entry, commit: &str, rules: &Rules) -> Result<Option<Entry>> {
        if !entry.tree.is_usable(&self.repo) {
            self.pool.discard(vec![entry]);
            return Ok(None);
        }
        if entry.tree.head != commit && !self.repo.has(commit) {
            self.pool.put(entry)?;
            return Err(anyhow!("the repository at {} has no commit {commit}", self.repo.top.display()));
        }
        let mut moved = || {
            let spared = entry.setup.as_ref().map(|setup| setup.own_lock_files(&entry.tree.path)).unwrap_or_default();
            if !entry.known_clean {
                let (goal, head) = (entry.goal.clone(), entry.tree.head.clone());
                let rules = &Rules::new(&entry.config)?;
                let saving = Saving {
                    goal: &goal,
                    task: "recovered",
                    message: UNFINISHED,
                    rules,
                    is_setups: &|path| spared.contains(path),
                };
                saving.save(&self.repo, &mut entry.tree, &head)?;
            }
            if !entry.known_clean || entry.config.cache != self.context.config.cache {
                clean(&self.repo, &mut entry.tree, rules, &spared)?;
                entry.known_clean = true;
            }
            if entry.tree.head != commit {
                entry.tree.check_out(&self.repo, commit)?;
            }
            anyhow::Ok(())
        };
        let Err(error) = moved() else { return Ok(Some(entry)) };
        tracing::warn!("the worktree {} leaves the pool: {error:#}", entry.tree.path.display());
        if entry.known_clean {
            self.pool.discard(vec![entry]);
        }
        Ok(None)
    }

    /// The worktree that a person already has for this goal at `input`.
    pub async fn lent_at(&self, input: &str) -> Result<Option<PathBuf>> {
        let input = input.to_owned();
        blocking(self, move |this| {
            let mut entries = this.pool.folders().into_iter().filter_map(|folder| Entry::load(&folder));
            let fits = |holder: &Holder| holder.lent && holder.input == input && holder.saved.is_none();
            let found =
                entries.find(|entry| entry.goal == this.context.goal && entry.holder.as_ref().is_some_and(fits));
            Ok(found.map(|entry| entry.tree.path))
        })
        .await
    }

    /// Takes back a worktree that was lent to a person.
    pub async fn reclaim(&self, path: &Path) -> Result<Worktree> {
        let path = path.to_owned();
        blocking(self, move |this| {
            let entry = this.pool.folders().contains(&path).then(|| Entry::load(&path)).flatten();
            let entry = entry.filter(|entry| entry.goal == this.context.goal);
            let held = entry.and_then(|entry| Held::resume(this, entry)).filter(|held| held.holder.lent);
            let mut held = held.with_context(|| format!("{} is not checked out for this goal", path.display()))?;
            (held.holder.lent, held.holder.keep) = (false, true);
            if held.entry.trust == Trust::Gates {
                (held.entry.trust, held.entry.setup) = (Trust::Agents, None);
            }
            held.store()?;
            Worktree::new(held)
        })
        .await
    }
}

impl Workspaces {
    /// Saves what tasks left when the daemon last stopped, and fills the pool. Call it once, at start.
    pub async fn recover(&self) -> Result<Vec<Recovered>> {
        blocking(self, |this| {
            let mut recovered = Vec::new();
            for folder in this.pool.folders() {
                match Entry::load(&folder) {
                    Some(entry) if entry.holder.is_none() => lock(&this.pool.idle).push(entry),
                    Some(entry) => recovered.extend(this.recover_one(entry)),
                    None if Pool::is_unfinished(&folder) => muster_host::disk::remove(&folder)?,
                    None => tracing::warn!("the record of {} is damaged, so it is left alone", folder.display()),
                }
            }
            lock(&this.pool.idle).sort_by_key(|entry| entry.used);
            Ok(recovered)
        })
        .await
    }

    fn recover_one(&self, entry: Entry) -> Option<Recovered> {
        let context = GoalContext { goal: entry.goal.clone(), config: entry.config.clone(), ..Default::default() };
        let workspace = self.open(&entry.tree.source, Arc::new(context)).ok()?;
        let mut held = Held::resume(&workspace, entry).filter(|held| !held.holder.lent)?;
        let saved = if held.holder.keep { held.save(&held.unfinished_message()).map(drop) } else { Ok(()) };
        let Holder { task, input, saved: commit, .. } = held.holder.clone();
        if let Err(error) = saved.and_then(|()| held.release(Leftovers::Discard, false)) {
            tracing::warn!("{error:#}");
        }
        Some(Recovered { task, input, commit })
    }
}
