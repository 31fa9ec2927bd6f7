//! Reads what a new goal freezes.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use muster_protocol::link::Inspection;
use muster_protocol::{Commit, ProjectConfig};

use super::repository::{Repository, listed, nul_separated};
use super::rules::Rules;
use super::{Workspaces, blocking, copy, lock, tree};
use crate::project;

impl Workspaces {
    /// The git side of an inspection of the repository that holds `folder`. With `goal`, the base is kept under a ref.
    pub async fn inspect(
        &self,
        folder: &Path,
        base: Option<String>,
        include_dirty: bool,
        goal: Option<String>,
        mut config: ProjectConfig,
    ) -> Result<Inspection> {
        let folder = folder.to_owned();
        blocking(self, move |this| {
            let repo = this.repository(&folder)?;
            let head = repo.resolve("HEAD")?;
            let named = base.map(|name| {
                repo.resolve(&name)?
                    .with_context(|| format!("`{name}` names no commit; give a branch, tag or commit id"))
            });
            let mut base = named.transpose()?.or(head.clone()).with_context(|| no_commit(&repo))?;
            let at_head = head.as_ref() == Some(&base);
            ensure!(at_head || !include_dirty, "uncommitted work belongs to HEAD; drop --include-dirty or --base");

            let (mut snapshot_of, mut notices) = (None, Vec::new());
            let rules = Rules::new(&config)?;
            if include_dirty {
                snapshot_of = snapshot(&repo, &base, &rules)?.map(|snapshot| std::mem::replace(&mut base, snapshot));
            } else if at_head {
                notices.extend(left_out(&repo, &rules)?);
            }
            if let Some(goal) = goal {
                repo.keep(&goal, "base", &base)?;
            }
            project::fill(&mut config, &repo.top, &base);
            notices.extend(copy::missing(&repo, &config));
            for (path, _) in tree::submodules(&repo, &base)? {
                if !repo.top.join(&path).join(".git").exists() {
                    let path = path.display();
                    notices
                        .push(format!("The submodule {path} will be empty; `git submodule update --init` fills it."));
                }
            }
            let project = project_id(&repo, &base)?;
            let target = current_branch(&repo);
            let repo = repo.top.to_string_lossy().into();
            Ok(Inspection { repo, project, base, snapshot_of, target, config, notices, ..Inspection::default() })
        })
        .await
    }

    /// The canonical top folder of the repository that holds `folder`, and the id that its clones share.
    pub async fn identify(&self, folder: &Path) -> Result<(String, String)> {
        let folder = folder.to_owned();
        blocking(self, move |this| {
            let repo = this.repository(&folder)?;
            let head = repo.resolve("HEAD")?.with_context(|| no_commit(&repo))?;
            Ok((repo.top.to_string_lossy().into(), project_id(&repo, &head)?))
        })
        .await
    }
}

fn no_commit(repo: &Repository) -> String {
    format!("{} has no commit yet; make one with `git add -A && git commit -m Start`", repo.top.display())
}

fn current_branch(repo: &Repository) -> Option<String> {
    let repo = repo.read().ok()?;
    Some(repo.find_reference("HEAD").ok()?.symbolic_target().ok()??.strip_prefix("refs/heads/")?.into())
}

/// The first commit. A shallow clone lacks that, so it goes by its origin's address.
fn project_id(repo: &Repository, commit: &str) -> Result<String> {
    let read = repo.read()?;
    if read.is_shallow()
        && let Ok(origin) = read.config()?.get_string("remote.origin.url")
    {
        let address = origin.rsplit('@').next().unwrap_or_default();
        let address = address.rsplit("://").next().unwrap_or_default().replace(':', "/");
        return Ok(super::pool::digest(address.trim_end_matches('/').trim_end_matches(".git").as_bytes()));
    }
    let mut known = lock(&repo.root_commit);
    if let Some(root) = known.as_ref().filter(|root| repo.has(root)) {
        return Ok(root.clone());
    }
    let root = repo.git.command(["rev-list", "--first-parent", "--max-parents=0", commit, "--"]).text_blocking()?;
    Ok(known.insert(root).clone())
}

fn left_out(repo: &Repository, rules: &Rules) -> Result<Option<String>> {
    let status = listed(repo.git.command(["status", "--porcelain", "-z", "--no-renames", "--untracked-files=normal"]))?;
    let paths: Vec<String> = status
        .iter()
        .filter_map(|line| line.to_string_lossy().get(3..).map(String::from))
        .filter(|path| path != ".muster.toml" && !rules.is_never_committed(&repo.top, Path::new(path)))
        .collect();
    let more = if paths.len() > 3 { format!(" and {} more", paths.len() - 3) } else { String::new() };
    let named = paths[..paths.len().min(3)].join(", ");
    let notice = format!("Uncommitted changes are left out ({named}{more}); commit them, or use --include-dirty.");
    Ok((!paths.is_empty()).then_some(notice))
}

/// A commit of the checkout's files as they are, made with a copy of its index. `None` when nothing differs.
fn snapshot(repo: &Repository, head: &str, rules: &Rules) -> Result<Option<Commit>> {
    let scratch = tempfile::tempdir()?;
    let (original, index) = (repo.read()?.path().join("index"), scratch.path().join("index"));
    if original.exists() {
        fs::copy(&original, &index)?;
        // Git judges which entries it can trust by the index's own time.
        File::options().write(true).open(&index)?.set_modified(original.metadata()?.modified()?)?;
    }
    let git = repo.git.clone().with_index(index);
    git.command(["add", "--update"]).text_blocking()?;
    let mut new = listed(git.command(["ls-files", "-z", "--others", "--exclude-standard"]))?;
    new.retain(|path| !super::scan::is_folder(path) && !rules.is_never_committed(&repo.top, path));
    git.command(["update-index", "--add", "--replace", "-z", "--stdin"]).input(nul_separated(&new)).text_blocking()?;
    let tree = git.command(["write-tree"]).text_blocking()?;
    (tree != repo.tree_of(head)?).then(|| repo.commit(&tree, &[head], "Snapshot of uncommitted work")).transpose()
}
