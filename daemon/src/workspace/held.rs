//! The steps that a worktree goes through between leaving the pool and coming back, each recorded before the next.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use muster_protocol::Commit;

use super::pool::{Entry, Holder};
use super::rules::Rules;
use super::save::{Saving, Seen, clean};
use super::{Leftovers, Workspace};

pub(super) struct Held {
    pub workspace: Workspace,
    pub entry: Entry,
    pub holder: Holder,
    pub rules: Rules,
    /// What the last save saw, while nothing is known to have run since.
    pub seen: Option<Seen>,
    /// What was lying around when setup started.
    pub strangers: Vec<PathBuf>,
}

pub(super) const UNFINISHED: &str = "Unfinished work";

impl Held {
    pub fn resume(workspace: &Workspace, entry: Entry) -> Option<Self> {
        let holder = Holder { stranded: None, ..entry.holder.clone()? };
        Some(Self {
            workspace: workspace.clone(),
            rules: Rules::new(&entry.config).ok()?,
            entry,
            holder,
            seen: None,
            strangers: Vec::new(),
        })
    }

    pub fn store(&mut self) -> Result<()> {
        self.entry.holder = Some(self.holder.clone());
        self.entry.store()
    }

    pub fn copy_files(&self) -> Result<()> {
        self.workspace.copy_into(&self.entry.tree.path, &self.entry.tree.head)
    }

    pub fn unfinished_message(&self) -> String {
        format!("{UNFINISHED}\n\n{}", self.workspace.trailer())
    }

    pub fn save(&mut self, message: &str) -> Result<Option<Commit>> {
        let Entry { tree, setup, goal, .. } = &mut self.entry;
        let root = tree.path.clone();
        let is_setups = &|path: &Path| setup.as_ref().is_some_and(|setup| setup.left(&root, path));
        let saving = Saving { goal, task: &self.holder.task, message, rules: &self.rules, is_setups };
        match saving.save(&self.workspace.repo, tree, &self.holder.input) {
            Ok(seen) => {
                setup.iter_mut().for_each(|setup| setup.notice(&seen.committed));
                self.holder.saved = Some(tree.head.clone()).filter(|head| *head != self.holder.input);
                (self.seen, self.holder.stranded) = (Some(seen), None);
                self.store()?;
                Ok(self.holder.saved.clone())
            }
            Err(error) => {
                self.holder.stranded = Some(format!("{error:#}"));
                // On a full disk this fails too, and the older record still says that the worktree is in use.
                let _ = self.store();
                Err(error.context(format!("the work could not be saved, so it stays in {}", root.display())))
            }
        }
    }

    pub fn clean(&mut self) -> Result<()> {
        let Entry { tree, setup, .. } = &mut self.entry;
        let spared = setup.as_ref().map(|setup| setup.own_lock_files(&tree.path)).unwrap_or_default();
        match self.seen.take().filter(|seen| seen.is_enough(tree)) {
            Some(seen) => seen.scan.prune(&tree.path, &self.rules, &(&seen.committed | &spared))?,
            None => {
                let scan = clean(&self.workspace.repo, tree, &self.rules, &spared)?;
                if let Some(setup) = setup {
                    let edited: Vec<_> = scan.modified.iter().filter(|path| !setup.touches(path)).collect();
                    setup.notice(edited);
                }
            }
        }
        setup.iter_mut().for_each(|setup| setup.cleaned(&spared));
        Ok(())
    }

    pub fn move_to(&mut self, commit: &str) -> Result<()> {
        self.seen = None;
        self.clean()?;
        if self.entry.tree.head != commit {
            self.entry.tree.check_out(&self.workspace.repo, commit)?;
        }
        self.store()?;
        self.copy_files()
    }

    pub fn release(mut self, leftovers: Leftovers, settled: bool) -> Result<()> {
        if leftovers == Leftovers::Save {
            self.save(&self.unfinished_message())?;
        } else if self.holder.stranded.is_some() {
            return Ok(());
        } else if leftovers == Leftovers::Discard {
            self.seen = None;
        }
        // From here on, a crash must not take half-cleaned files for work.
        self.holder.keep = false;
        self.store()?;
        let (cleaned, pool) = (self.clean(), self.workspace.pool.clone());
        if let Err(error) = cleaned {
            tracing::warn!("the worktree {} leaves the pool: {error:#}", self.entry.tree.path.display());
            pool.discard(vec![self.entry]);
            return Ok(());
        }
        pool.put(Entry { used: SystemTime::now(), known_clean: settled, ..self.entry })
    }
}
