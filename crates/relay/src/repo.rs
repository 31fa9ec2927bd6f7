//! The git work that carries a task's commit between two clones of a project.

use std::path::{Path, PathBuf};
use std::time::Duration;

use git2::{Oid, Repository};
use muster_host::git::Git;
use serde::{Deserialize, Serialize};

use crate::error::require;
use crate::{Error, Offer, Result};

/// Mail can name no other remote.
const ORIGIN: &str = "origin";
/// A remote that hangs must not hold the store's lock for ever.
const PATIENCE: Duration = Duration::from_secs(120);

/// A working tree and the branch checked out in it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Checkout {
    pub path: PathBuf,
    pub branch: String,
}

impl Checkout {
    pub fn at(path: &Path) -> Result<Self> {
        let head =
            open(path)?.head().ok().filter(git2::Reference::is_branch).map(|head| head.shorthand_bytes().to_vec());
        let branch = head.and_then(|name| String::from_utf8(name).ok());
        let detached = || Error::Invalid(format!("{} is on no branch; check one out", path.display()));
        Ok(Self { path: top(path)?, branch: branch.ok_or_else(detached)? })
    }
}

pub(crate) fn open(path: &Path) -> Result<Repository> {
    Git::new(path).open().map_err(|error| Error::Invalid(error.to_string()))
}

/// The top of the working tree that holds `path`.
pub fn top(path: &Path) -> Result<PathBuf> {
    muster_host::git::top_level(path).map_err(|error| Error::Invalid(error.to_string()))
}

/// The commit that `revision` names.
pub fn resolve(path: &Path, revision: &str) -> Result<String> {
    let commit = open(path)?.revparse_single(revision).and_then(|found| Ok(found.peel_to_commit()?.id().to_string()));
    commit.map_err(|_| Error::Invalid(format!("{} has no commit {revision}", path.display())))
}

/// Whether the history of `newer` includes `older`.
pub fn includes(path: &Path, newer: &str, older: &str) -> bool {
    let check = || -> Result<bool> {
        let (newer, older): (Oid, Oid) = (resolve(path, newer)?.parse()?, resolve(path, older)?.parse()?);
        Ok(newer == older || open(path)?.graph_descendant_of(newer, older)?)
    };
    check().unwrap_or(false)
}

/// The commit that a task starts from: `base`, fetched from the origin if it is missing, or else HEAD.
pub async fn starting_point(path: &Path, base: Option<&str>) -> Result<String> {
    let Some(base) = base else { return resolve(path, "HEAD") };
    if resolve(path, base).is_err() {
        require_origin(path)?;
        let fetched = git(path, &["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", ORIGIN]).await;
        let cause = fetched.map_or_else(|error| error.to_string(), |_| "push it to the origin first".into());
        require!(resolve(path, base).is_ok(), "the receiver cannot get the base {base}: {cause}");
    }
    Ok(base.into())
}

/// Fetches an offered branch. The outer error is a fault on this side; the inner one is a reason to reject the offer.
pub async fn fetch(path: &Path, offer: &Offer) -> Result<Result<(), String>> {
    require_origin(path)?;
    let Offer { branch, base, commit } = offer;
    let remote = format!("refs/heads/{branch}");
    let listed = git(path, &["ls-remote", ORIGIN, &remote]).await?;
    if !listed.lines().any(|line| line.split('\t').nth(1) == Some(&remote)) {
        return Err(Error::Invalid(format!(
            "the origin of {} has no branch {branch}; is it the right clone?",
            path.display()
        )));
    }
    let local = format!("refs/remotes/{ORIGIN}/{branch}");
    git(path, &["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", ORIGIN, &format!("+{remote}:{local}")])
        .await?;
    let tip = resolve(path, &local)?;
    Ok(if tip != *commit {
        Err(format!("the tip of {branch} is {tip}, not the stated commit {commit}"))
    } else if !includes(path, commit, base) {
        Err(format!("the base {base} is not an ancestor of {commit}"))
    } else {
        Ok(())
    })
}

/// Removes `branch` here and on the origin, in each place only if it is still at `commit`.
pub(crate) async fn drop_branch(path: &Path, branch: &str, commit: &str) -> Result<()> {
    let reference = format!("refs/heads/{branch}");
    if require_origin(path).is_ok() && git(path, &["ls-remote", ORIGIN, &reference]).await?.contains(commit) {
        let lease = format!("--force-with-lease={reference}:{commit}");
        git(path, &["push", "--quiet", "--no-follow-tags", &lease, ORIGIN, &format!(":{reference}")]).await?;
    }
    if resolve(path, &reference).is_ok_and(|tip| tip == commit) {
        git(path, &["branch", "--quiet", "--delete", "--force", branch]).await?;
    }
    Ok(())
}

/// With no such remote, git would take the name for a path.
fn require_origin(path: &Path) -> Result<()> {
    require!(open(path)?.find_remote(ORIGIN).is_ok(), "{} has no remote named origin", path.display());
    Ok(())
}

pub(crate) async fn git(folder: &Path, args: &[&str]) -> Result<String> {
    let silent = |_| Error::Git(format!("`git {}` gave no answer in {} s", args[0], PATIENCE.as_secs()));
    Ok(tokio::time::timeout(PATIENCE, Git::new(folder).command(args).text()).await.map_err(silent)??)
}
