//! Moving the store between this machine and its remote.

use std::fs;
use std::path::Path;
use std::sync::atomic::Ordering;
use std::time::Duration;

use git2::{Oid, Repository, RepositoryInitOptions};

use crate::error::{At, require};
use crate::repo::git;
use crate::{Result, Store, files, names};

const TRIES: usize = 3;
/// A push that loses a race shows that the remote works, so it uses up no try; this bounds those.
const RACES: usize = 30;
/// No git command on a store holds a lock file this long, so an older one was left by a crash.
const STALE_LOCK: Duration = Duration::from_secs(10);

/// The newest commits of the store here and on its remote, read without starting a process.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Tips {
    local: Option<Oid>,
    fetched: Option<Oid>,
    /// Known only when the remote is a folder on this machine.
    remote: Option<Oid>,
}

impl Tips {
    pub(crate) fn read(root: &Path, branch: &str) -> Result<Self> {
        let store = Repository::open(root)?;
        let url = origin(&store)?;
        let folder = Path::new(url.strip_prefix("file://").unwrap_or(&url));
        let remote = folder.is_absolute().then(|| Repository::open(folder).ok()).flatten();
        Ok(Self {
            local: store.refname_to_id("HEAD").ok(),
            fetched: store.refname_to_id(&format!("refs/remotes/origin/{branch}")).ok(),
            remote: remote.and_then(|remote| remote.refname_to_id(&format!("refs/heads/{branch}")).ok()),
        })
    }

    /// Whether news from the remote shows in these tips. If not, only a fetch can tell.
    pub fn sees_remote(&self) -> bool {
        self.remote.is_some()
    }

    /// Whether commits wait to be pushed.
    pub fn has_unsent(&self) -> bool {
        self.local != self.fetched
    }
}

pub(crate) fn origin(store: &Repository) -> Result<String> {
    Ok(store.config()?.get_string("remote.origin.url")?)
}

/// Makes an empty store whose settings keep each file's bytes, whatever the person's git settings or the store say.
pub(crate) fn create(root: &Path, agent: &str, url: &str, branch: &str) -> Result<()> {
    require!(git2::Branch::name_is_valid(branch)?, "{branch:?} is not a valid branch name");
    let store =
        Repository::init_opts(root, RepositoryInitOptions::new().initial_head(branch)?.external_template(false))?;
    let mut config = store.config()?;
    for (key, value) in [
        ("remote.origin.url", url),
        // The star lets a fetch succeed while the branch does not exist yet.
        ("remote.origin.fetch", &format!("+refs/heads/{branch}*:refs/remotes/origin/{branch}*")),
        (&format!("branch.{branch}.remote"), "origin"),
        (&format!("branch.{branch}.merge"), &format!("refs/heads/{branch}")),
        ("user.name", agent),
        ("user.email", &format!("{agent}@{}", names::host())),
        ("merge.verifySignatures", "false"),
        // Otherwise git takes an emptied new/ for a renamed folder, and moves fresh mail after it.
        ("merge.directoryRenames", "false"),
        ("merge.renames", "false"),
    ] {
        config.set_str(key, value)?;
    }
    files::write(&store.path().join("info/attributes"), "* -text -filter -ident -working-tree-encoding\n")
}

impl Store {
    pub fn tips(&self) -> Result<Tips> {
        Tips::read(&self.root, &self.branch)
    }

    /// Commits what was changed through this value, which queues it for the next sync.
    pub async fn commit(&self) -> Result<()> {
        if self.changed.load(Ordering::Relaxed) { self.commit_all().await } else { Ok(()) }
    }

    /// Commits every change in the work tree, such as those of a process that crashed.
    pub async fn commit_all(&self) -> Result<()> {
        self.stage().await?;
        let staged = git(&self.root, &["diff", "--cached", "--no-renames", "--name-status"]).await?;
        if !staged.is_empty() || self.tips()?.local.is_none() {
            let files: Vec<_> = staged.lines().take(20).collect();
            let message = format!("relay: update the store\n\n{}", files.join("\n"));
            git(&self.root, &["commit", "--quiet", "--allow-empty", "--message", &message]).await?;
        }
        self.changed.store(false, Ordering::Relaxed);
        Ok(())
    }

    /// Brings in the remote's commits and puts ours on top.
    pub async fn pull(&self) -> Result<()> {
        let mut tips = self.tips()?;
        if tips.remote.is_none() || tips.remote != tips.fetched {
            git(&self.root, &["fetch", "--quiet", "--no-tags", "--prune", "--no-recurse-submodules", "origin"]).await?;
            tips = self.tips()?;
        }
        let Some(theirs) = tips.fetched.filter(|&theirs| !self.contains(tips.local, Some(theirs))) else {
            return Ok(());
        };
        let tip = theirs.to_string();
        if self.contains(Some(theirs), tips.local)
            && git(&self.root, &["merge", "--quiet", "--ff-only", &tip]).await.is_ok()
        {
            return Ok(());
        }
        self.commit_all().await?;
        self.rebase(&tip).await
    }

    /// Commits, pulls and pushes. On an error the changes stay queued here.
    pub async fn sync(&self) -> Result<()> {
        self.commit().await?;
        let (mut failures, mut races) = (0, 0);
        let mut pushed_onto = None;
        loop {
            let error = match self.pull().await {
                Ok(()) => {
                    let tips = self.tips()?;
                    if !tips.has_unsent() {
                        return Ok(());
                    }
                    if pushed_onto.replace(tips.fetched).is_some_and(|before| before != tips.fetched) && races < RACES {
                        (failures, races) = (0, races + 1);
                    }
                    let refspec = format!("HEAD:refs/heads/{}", self.branch);
                    match git(&self.root, &["push", "--quiet", "--no-follow-tags", "origin", &refspec]).await {
                        Ok(_) => return Ok(()),
                        Err(error) => error,
                    }
                }
                Err(error) => error,
            };
            failures += 1;
            if failures == TRIES {
                return Err(error);
            }
            // Senders that collided should not come back at the same moment.
            tokio::time::sleep(Duration::from_millis(fastrand::u64(..40 * (races + failures) as u64))).await;
        }
    }

    /// Packs the store's history once there is enough of it. Muster's git commands never do so by themselves.
    pub async fn pack(&self) -> Result<()> {
        git(&self.root, &["-c", "gc.auto=2000", "-c", "gc.autoDetach=false", "gc", "--auto", "--quiet"]).await.map(drop)
    }

    /// Undoes what a killed git command left half done.
    pub(crate) async fn recover(&self) -> Result<()> {
        let git_dir = self.root.join(".git");
        let branch = &self.branch;
        for name in
            ["index", "HEAD", "ORIG_HEAD", &format!("refs/heads/{branch}"), &format!("refs/remotes/origin/{branch}")]
        {
            let lock = git_dir.join(format!("{name}.lock"));
            let written = fs::metadata(&lock).and_then(|found| found.modified());
            if written.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > STALE_LOCK)) {
                files::remove(&lock)?;
            }
        }
        if self.is_rebasing() && git(&self.root, &["rebase", "--abort"]).await.is_err() {
            // The rebase died before it had saved enough to be aborted. The branch moves only at its end.
            git(&self.root, &["checkout", "--quiet", "--force", branch, "--"]).await?;
            fs::remove_dir_all(git_dir.join("rebase-merge")).at(&git_dir)?;
        }
        Ok(())
    }

    /// Mail has unique names and never conflicts. Where two machines wrote one heartbeat or claim the remote's
    /// text wins, and a changed file wins over its removal, so no conflict can stop the mail.
    async fn rebase(&self, onto: &str) -> Result<()> {
        let start = ["rebase", "--quiet", "--merge", "--reapply-cherry-picks", "--strategy-option=ours", onto];
        let mut outcome = git(&self.root, &start).await;
        while outcome.is_err() && self.is_rebasing() && self.has_conflicts() {
            outcome = match self.stage().await {
                Ok(()) => git(&self.root, &["rebase", "--continue"]).await,
                Err(error) => return self.recover().await.and(Err(error)),
            };
        }
        self.recover().await.and(outcome.map(drop))
    }

    /// Stages everything but hidden files. `--force` keeps an ignore rule from swallowing mail.
    async fn stage(&self) -> Result<()> {
        git(&self.root, &["add", "--all", "--force", "--", ":(exclude,glob)**/.*"]).await.map(drop)
    }

    fn is_rebasing(&self) -> bool {
        self.root.join(".git/rebase-merge").exists()
    }

    fn has_conflicts(&self) -> bool {
        Repository::open(&self.root).and_then(|store| store.index()).is_ok_and(|index| index.has_conflicts())
    }

    /// Whether the history of `newer` includes `older`. Every history includes the empty one.
    fn contains(&self, newer: Option<Oid>, older: Option<Oid>) -> bool {
        let descends = |new, old| Repository::open(&self.root).and_then(|store| store.graph_descendant_of(new, old));
        older.is_none_or(|old| newer.is_some_and(|new| new == old || descends(new, old).unwrap_or(false)))
    }
}
