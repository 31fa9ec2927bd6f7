//! Lists and removes what finished goals left behind, but never work that exists nowhere else.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use muster_host::disk;
use muster_protocol::api::{GcItem, GcReport};
use muster_protocol::link::GcGoal;

use super::pool::{Entry, Holder, age};
use super::repository::goal_refs;
use super::rules::Rules;
use super::scan::Scan;
use super::tree::Tree;
use super::{Workspace, Workspaces, blocking, lock};

/// An idle worktree that no task has wanted for this long goes, whatever goal had it last.
const COLD: Duration = Duration::from_secs(14 * 86_400);

const UNMERGED: &str = "its work is not merged or pushed";

impl Workspaces {
    /// Each goal's `context.repo` must be this daemon's own path for the project.
    pub async fn gc(&self, goals: Vec<GcGoal>, apply: bool) -> Result<GcReport> {
        blocking(self, move |this| {
            let mut items = Vec::new();
            for goal in &goals {
                // A repository that is gone took its refs along.
                if let Ok(workspace) = this.open(Path::new(&goal.context.repo), Arc::new(goal.context.clone())) {
                    items.extend(workspace.collect_refs(goal, apply)?);
                }
            }
            let finished: HashSet<&str> = goals.iter().map(|goal| goal.context.goal.as_str()).collect();
            for entry in this.pool.folders().iter().filter_map(|folder| Entry::load(folder)) {
                let old =
                    finished.contains(entry.goal.as_str()) || age(entry.used) > COLD || !entry.tree.common.exists();
                items.extend(this.collect_worktree(entry, old, apply)?);
            }
            Ok(GcReport { items })
        })
        .await
    }

    fn collect_worktree(&self, entry: Entry, old: bool, apply: bool) -> Result<Option<GcItem>> {
        let path = entry.tree.path.clone();
        let kept = match &entry.holder {
            Some(Holder { stranded: Some(reason), .. }) => Some(format!("its work could not be saved: {reason}")),
            _ if !old => return Ok(None),
            Some(Holder { lent: true, .. }) => {
                let changed = has_changes(&entry.tree, &entry, &Rules::new(&entry.config)?).unwrap_or(true);
                changed.then(|| "it has changes of yours".into())
            }
            Some(_) => return Ok(None),
            None => None,
        };
        let (name, bytes) = (path.to_string_lossy().into(), Some(disk::usage(&path)));
        let item = GcItem { kind: "worktree".into(), name, goal: Some(entry.goal.clone()), bytes, kept };
        if apply && item.kept.is_none() {
            // A task may have taken it since its record was read.
            let idle = lock(&self.pool.idle).extract_if(.., |idle| idle.tree.path == path).next();
            let Some(entry) = idle.or(entry.holder.is_some().then_some(entry)) else { return Ok(None) };
            entry.remove()?;
            if !entry.tree.common.exists() {
                disk::remove(&self.pool.caches_folder(&entry.tree.source))?;
            }
        }
        Ok(Some(item))
    }
}

/// Whether a person has committed or edited anything in a worktree that was lent to them.
fn has_changes(tree: &Tree, entry: &Entry, rules: &Rules) -> Result<bool> {
    let is_work = |path: &Path| !entry.setup.as_ref().is_some_and(|setup| setup.left(&tree.path, path));
    let staged = tree.git().command(["diff-index", "--cached", "--quiet", &tree.head, "--"]).output_blocking()?;
    let scan = Scan::of(tree)?;
    let new = super::repository::listed(tree.git().command(["ls-files", "-z", "--others", "--exclude-standard"]))?;
    Ok(tree.found_head().is_none_or(|(head, _)| head != tree.head)
        || !staged.success()
        || scan.modified.iter().chain(&scan.deleted).any(|path| is_work(path))
        || new.iter().any(|path| is_work(path) && !rules.is_never_committed(&tree.path, path))
        || tree.submodules.iter().any(|inner| has_changes(inner, entry, rules).unwrap_or(true)))
}

impl Workspace {
    fn collect_refs(&self, goal: &GcGoal, apply: bool) -> Result<Option<GcItem>> {
        let (repo, prefix) = (&self.repo, goal_refs(&self.context.goal));
        let listing =
            repo.git.command(["for-each-ref", "--format=%(refname) %(objectname)", &prefix]).text_blocking()?;
        let mut refs: Vec<String> = listing.lines().map(String::from).collect();
        if refs.is_empty() {
            return Ok(None);
        }
        let mut kept = (!listing.lines().all(|line| line.ends_with(&self.context.base))).then_some(UNMERGED);
        if let Some(published) = &goal.published {
            let state = self.state(published, goal.target.as_deref())?;
            // A commit of the person's that a delivery left out was promised to stay.
            let personal = listing.lines().filter_map(|line| line.strip_prefix(&prefix)?.strip_prefix("person/"));
            let mut needed: Vec<_> = personal.filter_map(|line| line.split(' ').nth(1)).collect();
            // A branch that was reset, and then merged, has lost some of the work.
            let has_work = |tip: &String| repo.contains(tip, &published.head).unwrap_or(false);
            let is_merged = state.merged && state.tip.as_ref().is_none_or(has_work);
            needed.extend((!is_merged).then_some(published.head.as_str()));
            if self.is_elsewhere(&needed, &published.branch) {
                kept = (!goal.whole).then_some("it saved work of subtasks that were not delivered");
            }
            let untouched = state.tip.as_ref() == Some(&published.head);
            if state.merged && untouched && repo.checked_out(&published.branch)?.is_none() {
                refs.push(format!("refs/heads/{} {}", published.branch, published.head));
            }
        }
        if apply && kept.is_none() {
            let _exclusive = repo.exclusive()?;
            repo.update_refs(refs.iter().map(|line| format!("delete {line}\n")).collect())?;
        }
        let kept = kept.map(String::from);
        Ok(Some(GcItem { kind: "refs".into(), name: prefix, goal: Some(self.context.goal.clone()), bytes: None, kept }))
    }

    /// Whether `commits` are all pushed, or on a branch that is not a goal's.
    fn is_elsewhere(&self, commits: &[&str], own: &str) -> bool {
        let others = ["--not", "--remotes", "--exclude=muster[/-]*", &format!("--exclude={own}*"), "--branches", "--"];
        let missing = self.repo.git.command(["rev-list", "--max-count=1"]).args(commits).args(others);
        commits.is_empty() || missing.text_blocking().is_ok_and(|missing| missing.is_empty())
    }
}
