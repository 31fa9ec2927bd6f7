//! Moves commits between this machine and others, as bundles through the server.

use anyhow::{Context, bail, ensure};
use muster_protocol::link::Want;
use muster_protocol::{Commit, GoalContext, Merge, Outcome};

use super::{Halt, Task};
use crate::blocking;
use crate::outbox::Parcel;
use crate::worker::Worker;
use crate::workspace::Workspace;

/// Makes sure that this clone has `commit`: from a bundle and those that it builds on, or else from origin.
pub async fn obtain(worker: &Worker, workspace: &Workspace, context: &GoalContext, commit: &str) -> anyhow::Result<()> {
    if workspace.has(commit) {
        return Ok(());
    }
    let mut have = workspace.tips().await?;
    have.extend(Some(context.base.clone()).filter(|base| workspace.has(base)));
    // Each with its bundle, once that is known to wait for the commits above it.
    let mut wanted = vec![(commit.to_owned(), None)];
    while let Some((commit, waiting)) = wanted.pop() {
        if workspace.has(&commit) {
            continue;
        }
        let is_second_try = waiting.is_some();
        let want = Want { context: context.clone(), commit: commit.clone(), have: have.clone() };
        let bundle = match waiting {
            Some(bundle) => bundle,
            None => match worker.remote.locate(&want).await? {
                Some(sha256) => worker.remote.fetch(&worker.blobs, &sha256).await.context("cannot get a bundle")?,
                None if workspace.fetch(&commit).await => continue,
                None => bail!(
                    "the clone at {} lacks commit {commit}, and neither the server, another daemon nor origin has it; \
                     push it, or start the daemon that has it",
                    workspace.checkout().display()
                ),
            },
        };
        let missing = workspace.unbundle(&bundle).await?;
        if missing.is_empty() {
            ensure!(workspace.has(&commit), "the bundle for commit {commit} does not hold it");
            continue;
        }
        let is_circular = wanted.iter().any(|(other, bundle)| bundle.is_some() && missing.contains(other));
        ensure!(!is_second_try && !is_circular, "the bundle for commit {commit} builds on commits that cannot be had");
        wanted.push((commit, Some(bundle)));
        wanted.extend(missing.into_iter().map(|commit| (commit, None)));
    }
    Ok(())
}

/// The blob of a bundle of `commit`, less the history of `known`. `None` when that leaves nothing.
pub async fn make_bundle(
    worker: &Worker,
    workspace: &Workspace,
    commit: &str,
    known: Vec<Commit>,
) -> anyhow::Result<Option<String>> {
    let (file, blobs) = (worker.blobs.scratch_file()?.into_temp_path(), worker.blobs.clone());
    if !workspace.bundle(commit, known, &file).await? {
        return Ok(None);
    }
    Ok(Some(blocking(move || blobs.add(&file, "bundle", "application/x-git-bundle")).await?.sha256))
}

impl Task {
    /// Makes sure that this clone has the goal's base and `commits`.
    pub async fn obtain(&self, commits: impl IntoIterator<Item = &Commit>) -> Result<(), Halt> {
        let workspace = self.workspace()?;
        let commits: Vec<_> = [self.context.base.clone()].into_iter().chain(commits.into_iter().cloned()).collect();
        for commit in &commits {
            self.unless_stopped(obtain(&self.worker, &workspace, &self.context, commit)).await??;
        }
        Ok(())
    }

    /// Has the server get each commit that the task made before it gets the report, so that none is lost with this
    /// machine. A daemon beside its server makes bundles only when another asks.
    pub(super) async fn share(&mut self, input: Option<&Merge>) {
        if !self.worker.is_remote {
            return;
        }
        let mut known = input.map(|input| input.heads.clone()).unwrap_or_default();
        known.push(self.context.base.clone());
        let report = &self.report;
        let merged = if let Outcome::Conflict(conflict) = &report.outcome { Some(&conflict.ours) } else { None };
        let published = report.published.as_ref().map(|published| &published.head);
        let made = [report.input.as_ref(), merged, report.commit.as_ref(), published];
        let sent = async {
            for commit in made.into_iter().flatten() {
                if !known.contains(commit)
                    && let Some(sha256) = make_bundle(&self.worker, &self.workspace()?, commit, known.clone()).await?
                {
                    self.worker.outbox.add_parcel(&report.task, Parcel { sha256, bundle_of: Some(commit.clone()) })?;
                    known.push(commit.clone());
                }
            }
            anyhow::Ok(())
        };
        if let Err(error) = sent.await {
            self.report.outcome = Halt::from(error.context("the result cannot be sent to other machines")).into();
        }
    }
}
