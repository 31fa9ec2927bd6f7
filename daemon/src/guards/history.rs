//! Runs a repository's past commits through the guards, to see how often they would have stopped honest work.

use anyhow::Result;
use muster_host::git::git2;
use muster_protocol::{Check, CheckOutcome, Commit, GuardConfig};
use serde::Serialize;

use super::{Rules, check};
use crate::workspace::Workspace;

#[derive(Debug, Serialize)]
pub struct Replayed {
    pub commit: Commit,
    pub subject: String,
    /// The checks that would have sent the commit back, or asked a person.
    pub stops: Vec<Check>,
}

/// Judges the newest `limit` commits of `range` (`REV` or `FROM..TO`) that have exactly one parent.
pub async fn replay(workspace: &Workspace, range: &str, limit: usize, config: GuardConfig) -> Result<Vec<Replayed>> {
    let mut replayed = Vec::new();
    for (parent, commit, subject) in commits(&workspace.objects()?, range, limit)? {
        let rules = Rules { config: config.clone(), ..Rules::default() };
        let mut stops = check(workspace, Some(&commit), workspace.changes(&parent, &commit).await?, rules).await;
        stops.retain(|check| check.outcome != CheckOutcome::Pass);
        replayed.push(Replayed { commit, subject, stops });
    }
    Ok(replayed)
}

fn commits(objects: &git2::Repository, range: &str, limit: usize) -> Result<Vec<(Commit, Commit, String)>> {
    let mut walk = objects.revwalk()?;
    if range.contains("..") {
        walk.push_range(range)?;
    } else {
        walk.push(objects.revparse_single(range)?.peel_to_commit()?.id())?;
    }
    let mut commits = Vec::new();
    for id in walk {
        let commit = objects.find_commit(id?)?;
        if commits.len() == limit {
            break;
        } else if commit.parent_count() == 1 {
            let subject = String::from_utf8_lossy(commit.summary_bytes().unwrap_or_default()).into_owned();
            commits.push((commit.parent_id(0)?.to_string(), commit.id().to_string(), subject));
        }
    }
    Ok(commits)
}
