//! Moves commits to other machines: pushes to the repository's origin, and bundles.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use muster_protocol::Commit;

use super::{Workspace, blocking};

impl Workspace {
    /// The address of the repository's origin.
    pub fn origin(&self) -> Option<String> {
        self.repo.read().ok()?.config().ok()?.get_string("remote.origin.url").ok()
    }

    /// Pushes a branch to origin under its own name, never by force. If this clone lacks the branch, `head` goes.
    pub async fn push(&self, branch: &str, head: &str) -> Result<()> {
        ensure!(
            self.origin().is_some(),
            "the repository has no origin to push to; add one with `git remote add origin URL`"
        );
        let tip = self.repo.branch_tip(branch)?.unwrap_or_else(|| head.into());
        if self.context.snapshot_of.is_some() {
            let leaks = self.repo.contains(&tip, &self.context.base)?;
            ensure!(!leaks, "`{branch}` holds the snapshot of your uncommitted work, so it is not pushed");
        }
        // The hook that would upload LFS files does not run.
        if self.repo.common.join("lfs/objects").is_dir() {
            self.repo.git.command(["lfs", "push", "origin", &tip]).text().await?;
        }
        let push =
            self.repo.git.command(["push", "--quiet", "--no-follow-tags", "--no-signed", "--recurse-submodules=check"]);
        push.args(["origin", &format!("{tip}:refs/heads/{branch}")])
            .text()
            .await
            .with_context(|| format!("cannot push `{branch}`"))?;
        Ok(())
    }

    /// Whether this clone has `commit`.
    pub fn has(&self, commit: &str) -> bool {
        self.repo.has(commit)
    }

    /// Fetches `commit` from origin unless this clone has it, and says whether it has it now.
    pub async fn fetch(&self, commit: &str) -> bool {
        if !self.has(commit) && self.origin().is_some() {
            let fetch =
                self.repo.git.command(["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--end-of-options"]);
            if fetch.args(["origin", commit]).text().await.is_ok() {
                let commit = commit.to_owned();
                return blocking(self, move |this| this.keep("received", &commit)).await.is_ok();
            }
        }
        self.has(commit)
    }

    /// Writes a bundle of `commit` and its history, less what `known` contains; those that this clone lacks are
    /// skipped. False, with no file, when nothing is left to send.
    pub async fn bundle(&self, commit: &str, known: Vec<Commit>, file: &Path) -> Result<bool> {
        let (commit, file) = (commit.to_owned(), file.to_owned());
        blocking(self, move |this| {
            let mut range = vec![this.keep("sent", &commit)?, "--not".into()];
            range.extend(known.into_iter().filter(|known| this.has(known)));
            let git = &this.repo.git;
            if git.command(["rev-list", "--max-count=1"]).args(&range).arg("--").text_blocking()?.is_empty() {
                return Ok(false);
            }
            git.command(["bundle", "create", "--quiet"]).arg(&file).args(&range).text_blocking()?;
            Ok(true)
        })
        .await
    }

    /// Takes in a bundle's commits and keeps them under the goal's refs. If it builds on commits that this clone
    /// lacks, nothing is taken in and those are returned.
    pub async fn unbundle(&self, file: &Path) -> Result<Vec<Commit>> {
        let file = file.to_owned();
        blocking(self, move |this| {
            let header = BufReader::new(File::open(&file)?)
                .split(b'\n')
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty());
            let needed = header
                .filter_map(|line| Some(String::from_utf8_lossy(line.strip_prefix(b"-")?).split(' ').next()?.into()));
            let missing: Vec<Commit> = needed.filter(|commit: &Commit| !this.has(commit)).collect();
            if missing.is_empty() {
                let heads = this.repo.git.command(["bundle", "unbundle"]).arg(&file).text_blocking()?;
                for head in heads.lines().filter_map(|line| line.split(' ').next()) {
                    this.keep("received", head)?;
                }
            }
            Ok(missing)
        })
        .await
    }

    /// The newest commits of this clone's branches, for another machine to leave out of a bundle.
    pub async fn tips(&self) -> Result<Vec<Commit>> {
        let list =
            self.repo.git.command(["for-each-ref", "--count=64", "--sort=-committerdate", "--format=%(objectname)"]);
        let tips = list.args(["refs/heads", "refs/remotes"]).text().await?;
        Ok(tips.lines().map(String::from).chain(self.repo.reference("HEAD")?).collect())
    }
}
