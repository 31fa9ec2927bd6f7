//! Brings a goal's branch into its target, and says how the two stand.

use anyhow::{Context, Result, bail, ensure};
use muster_host::git::{Git, git2};
use muster_protocol::api::BranchState;
use muster_protocol::{Commit, Conflict, Published};

use super::merge::Automatic;
use super::repository::{find, oid};
use super::{Workspace, blocking};

/// How far back the target is searched for a squashed copy of the work.
const SQUASH_SEARCH: usize = 300;

/// The commit that the target gets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AcceptStyle {
    Merge,
    Squash,
    /// The branch's own tip if it contains the target, and otherwise a merge.
    KeepCommit,
}

/// What accepting a branch would do.
#[derive(Debug, Clone)]
pub enum Acceptance {
    /// The target already has the work.
    Already,
    /// `theirs` is the target's tip.
    Conflict(Conflict),
    Ready(Candidate),
}

/// The target's next tip. Run the gates on `commit`, and then [`Workspace::advance`].
#[derive(Debug, Clone)]
pub struct Candidate {
    pub target: String,
    /// The target's tip now.
    pub from: Commit,
    pub commit: Commit,
}

impl Workspace {
    /// Merges the branch, with whatever a person added to it, into the target's tip. Nothing moves yet.
    pub async fn prepare_accept(
        &self,
        published: &Published,
        target: &str,
        style: AcceptStyle,
        message: &str,
    ) -> Result<Acceptance> {
        let (published, target, message) = (published.clone(), target.to_owned(), message.to_owned());
        blocking(self, move |this| {
            let (repo, tip) = (&this.repo, this.tip(&published)?);
            let from = repo
                .branch_tip(&target)?
                .with_context(|| format!("there is no branch `{target}`; name another target"))?;
            let Some(Automatic { tree, conflicts }) = this.unmerged(&tip, &from)? else {
                return Ok(Acceptance::Already);
            };
            if let Some(files) = conflicts {
                let parents = vec![tip.clone(), from.clone()];
                return Ok(Acceptance::Conflict(Conflict { ours: tip, theirs: from, parents, files }));
            }
            let commit = match style {
                AcceptStyle::Squash => repo.commit(&tree, &[&from], &message)?,
                AcceptStyle::KeepCommit if repo.contains(&tip, &from)? => tip,
                AcceptStyle::KeepCommit | AcceptStyle::Merge => repo.commit(&tree, &[&from, &tip], &message)?,
            };
            Ok(Acceptance::Ready(Candidate { target, from, commit }))
        })
        .await
    }

    /// Fast-forwards the target, if it has not moved. Where it is checked out the files follow, unless that would
    /// overwrite one that is not committed.
    pub async fn advance(&self, candidate: &Candidate) -> Result<()> {
        let Candidate { target, from, commit } = candidate.clone();
        blocking(self, move |this| {
            let _exclusive = this.repo.exclusive()?;
            let unmoved = this.repo.branch_tip(&target)?.as_ref() == Some(&from);
            ensure!(unmoved, "`{target}` moved while the gates ran, so nothing was changed; accept again");
            let Some(checkout) = this.repo.checked_out(&target)? else {
                return this.repo.update_refs(format!("update refs/heads/{target} {commit} {from}\n"));
            };
            let (git, place) = (Git::new(&checkout), checkout.display());
            ensure!(
                !git.open()?.head_detached()?,
                "`{target}` is being rebased in {place}; finish that, then accept again"
            );
            let options = ["--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore", "--no-verify-signatures"];
            let output = git.command(["merge"]).args(options).args(["--no-squash", &commit]).output_blocking()?;
            if !output.success() {
                bail!(
                    "the checkout at {place} is in the way, so nothing was changed; commit or stash your changes, \
                     then accept again. Git says: {}",
                    output.stderr
                );
            }
            Ok(())
        })
        .await
    }

    /// Whether the target has the branch's work, and which files would conflict if not.
    pub async fn branch_state(&self, published: &Published, target: Option<&str>) -> Result<BranchState> {
        let (published, target) = (published.clone(), target.map(String::from));
        blocking(self, move |this| this.state(&published, target.as_deref())).await
    }

    pub(super) fn state(&self, published: &Published, target: Option<&str>) -> Result<BranchState> {
        let mut state = BranchState { tip: self.repo.branch_tip(&published.branch)?, ..BranchState::default() };
        let work = state.tip.as_ref().unwrap_or(&published.head);
        let current = self.repo.read()?.find_reference("HEAD")?.symbolic_target_bytes().map(<[u8]>::to_vec);
        let current = current.map(|name| String::from_utf8_lossy(&name).replacen("refs/heads/", "", 1));
        // Looking at the goal's own commit merges nothing.
        if let Some(target) = target.or(current.as_deref().filter(|name| *name != published.branch))
            && let Some(target) = self.repo.branch_tip(target)?
            && self.repo.has(work)
        {
            match self.unmerged(work, &target)? {
                None => state.merged = true,
                Some(automatic) => state.conflicts = automatic.conflicts.unwrap_or_default(),
            }
        }
        Ok(state)
    }

    /// The merge of `work` into `target`, or `None` if the target has it already, merged or squashed.
    fn unmerged(&self, work: &str, target: &str) -> Result<Option<Automatic>> {
        if self.repo.contains(target, work)? {
            return Ok(None);
        }
        let automatic = self.automatic(None, target, work)?;
        let merged = match automatic.conflicts {
            None => automatic.tree == self.repo.tree_of(target)?,
            Some(_) => self.was_squashed(work, target)?,
        };
        Ok((!merged).then_some(automatic))
    }

    /// A squashed copy conflicts with its original once later commits edit it, so look for the same patch.
    fn was_squashed(&self, work: &str, target: &str) -> Result<bool> {
        let repo = self.repo.read()?;
        let fork = repo.merge_base(oid(&repo, work)?, oid(&repo, target)?)?;
        let patch_id = |old: &git2::Commit, new: &git2::Commit| {
            repo.diff_tree_to_tree(Some(&old.tree()?), Some(&new.tree()?), None)?.patchid(None)
        };
        let wanted = patch_id(&repo.find_commit(fork)?, &find(&repo, work)?)?;
        let paths = super::diff::changed_paths(&self.repo, &fork.to_string(), work)?;
        let count = format!("--max-count={SQUASH_SEARCH}");
        let log = self.repo.git.command(["rev-list", "--no-merges", &count, target, "--not", work, "--"]);
        for commit in log.env("GIT_LITERAL_PATHSPECS", "1").args(paths.first()).text_blocking()?.lines() {
            let commit = find(&repo, commit)?;
            if commit.parent(0).and_then(|parent| patch_id(&parent, &commit)).is_ok_and(|id| id == wanted) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
