//! Remembers what setup did in a worktree, to tell when it must run again.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use muster_protocol::{Commit, GoalContext};
use serde::{Deserialize, Serialize};

use super::diff::changed_paths;
use super::repository::Repository;
use super::rules::{Rules, is_litter};
use super::scan::Scan;
use super::tree::{Stamp, Tree};
use crate::project;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct SetupRecord {
    /// A digest of the command and of the `PATH` that it ran with.
    recipe: String,
    /// The words of the command. A script that it names counts as a manifest.
    words: Vec<String>,
    commit: Commit,
    /// The untracked paths that it left.
    made: Vec<String>,
    /// Each file that it left and that a save would otherwise take for work.
    touched: Vec<(String, Option<Stamp>)>,
    /// A manifest has been edited since.
    outdated: bool,
}

fn recipe(context: &GoalContext) -> String {
    let command = context.config.setup.as_ref().map(ToString::to_string).unwrap_or_default();
    super::pool::digest(format!("{command}\0{}", context.env.get("PATH").map_or("", String::as_str)).as_bytes())
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

impl SetupRecord {
    /// The untracked paths that setup, which is about to run, cannot take the credit for.
    pub fn strangers(last: Option<&Self>, tree: &mut Tree, rules: &Rules) -> Result<Vec<PathBuf>> {
        tree.repair()?;
        let mut paths = Scan::of(tree)?.untracked;
        paths.retain(|path| {
            !rules.is_cache(&tree.path, path) && last.is_none_or(|last| !last.made.contains(&text(path)))
        });
        Ok(paths)
    }

    /// Looks at a worktree in which setup has just succeeded.
    pub fn take(tree: &mut Tree, context: &GoalContext, rules: &Rules, strangers: &[PathBuf]) -> Result<Self> {
        tree.repair()?;
        let scan = Scan::of(tree)?;
        let is_own_repository = |path: &Path| tree.path.join(path).join(".git").exists();
        let mut touched =
            scan.new_files(tree, |path| !rules.is_never_committed(&tree.path, path) && !is_own_repository(path))?;
        touched.extend(scan.untracked.iter().filter(|path| is_own_repository(path)).cloned());
        touched.extend(scan.modified.iter().chain(&scan.deleted).cloned());
        let made = scan.untracked.iter().filter(|path| !is_litter(&tree.path, path) && !strangers.contains(path));
        let locks = made.clone().filter(|path| project::lock_file(&text(path)).is_some());
        touched.extend(locks.cloned());
        let command = context.config.setup.as_ref().map(ToString::to_string).unwrap_or_default();
        Ok(Self {
            recipe: recipe(context),
            words: command.split_whitespace().map(|word| word.trim_start_matches("./").into()).collect(),
            commit: tree.head.clone(),
            made: made.map(|path| text(path)).collect(),
            touched: touched.iter().map(|path| (text(path), Stamp::of(&tree.path.join(path)))).collect(),
            outdated: false,
        })
    }

    /// Whether `path` is still as setup left it.
    pub fn left(&self, root: &Path, path: &Path) -> bool {
        let recorded = self.touched.iter().find(|(touched, _)| Path::new(touched) == path);
        recorded.is_some_and(|(_, stamp)| *stamp == Stamp::of(&root.join(path)))
    }

    /// Whether setup itself changed `path`.
    pub fn touches(&self, path: &Path) -> bool {
        self.touched.iter().any(|(touched, _)| Path::new(touched) == path)
    }

    /// Takes note of files that someone changed: they may have installed other dependencies along with that.
    pub fn notice<'a>(&mut self, changed: impl IntoIterator<Item = &'a PathBuf>) {
        self.outdated = self.outdated || changed.into_iter().any(|path| self.depends_on(&text(path)));
    }

    /// The lock files that setup wrote for a project that tracks none. They stay, or it would run for every task.
    pub fn own_lock_files(&self, root: &Path) -> HashSet<PathBuf> {
        let locks = self.made.iter().filter(|path| project::lock_file(path).is_some()).map(PathBuf::from);
        locks.filter(|path| self.left(root, path)).collect()
    }

    /// Forgets the files that setup touched and that have been put back or removed.
    pub fn cleaned(&mut self, spared: &HashSet<PathBuf>) {
        self.touched.retain(|(path, _)| spared.contains(Path::new(path)));
    }

    pub fn is_for(&self, context: &GoalContext) -> bool {
        !self.outdated && self.recipe == recipe(context)
    }

    /// Whether what setup did still holds for the files that `tree` has now.
    pub fn holds(&self, repo: &Repository, tree: &Tree, context: &GoalContext) -> bool {
        self.is_for(context)
            && self.made.iter().all(|path| tree.path.join(path).symlink_metadata().is_ok())
            && changed_paths(repo, &self.commit, &tree.head)
                .is_ok_and(|paths| !paths.iter().any(|path| self.depends_on(path)))
    }

    fn depends_on(&self, path: &str) -> bool {
        project::is_manifest(path) || self.words.iter().any(|word| word == path)
    }
}
