//! Tests on real repositories.

mod delivering;
mod merging;
mod pooling;
mod repositories;
mod saving;

use muster_host::process::Command;
use muster_protocol::{Commit, Merge, ProjectConfig};
use muster_testkit::Repo;

use super::*;

const MESSAGE: &str = "Do the work\n\nMuster-Goal: goal";

struct Fixture {
    repo: Repo,
    home: tempfile::TempDir,
    all: Workspaces,
    ws: Workspace,
    base: Commit,
}

fn workspaces(home: &tempfile::TempDir, limits: &PoolConfig) -> Workspaces {
    Workspaces::new(Home::at(home.path()).unwrap(), limits, 4)
}

async fn open(all: &Workspaces, folder: &Path, config: ProjectConfig, dirty: bool) -> Workspace {
    let muster_protocol::link::Inspection { repo, project, base, snapshot_of, config, .. } =
        all.inspect(folder, None, dirty, Some("goal".into()), config).await.unwrap();
    let context = GoalContext {
        goal: "goal".into(),
        repo: repo.clone(),
        project,
        base,
        snapshot_of,
        config,
        ..Default::default()
    };
    all.open(Path::new(&repo), Arc::new(context)).unwrap()
}

/// Runs a script as an agent or a person would, and returns its output.
async fn sh(folder: &Path, script: &str) -> String {
    let identity = ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"];
    let command = Command::from_argv(["sh", "-ec", script]).cwd(folder).envs(identity.map(|name| (name, "test")));
    let output = command.env("GIT_CONFIG_GLOBAL", "/dev/null").output(b"", 1 << 20).await.unwrap();
    assert!(output.exit.success(), "{script}: {}", output.stderr);
    output.stdout.to_string().trim().into()
}

fn claim(input: &str) -> Claim {
    Claim { task: "task".into(), input: input.into(), trust: Trust::Agents, prefer: None, keep: true }
}

impl Fixture {
    async fn new(files: &[(&str, &str)]) -> Self {
        Self::of(Repo::with_files(files), ProjectConfig::default(), false).await
    }

    async fn of(repo: Repo, config: ProjectConfig, dirty: bool) -> Self {
        let home = tempfile::tempdir().unwrap();
        let all = workspaces(&home, &PoolConfig::default());
        let ws = open(&all, repo.path(), config, dirty).await;
        Self { base: ws.context.base.clone(), repo, home, all, ws }
    }

    async fn acquire(&self, input: &str) -> Worktree {
        self.ws.acquire(claim(input)).await.unwrap()
    }

    /// One whole task.
    async fn work(&self, input: &str, script: &str) -> Commit {
        let worktree = self.acquire(input).await;
        sh(worktree.path(), script).await;
        let commit = worktree.save(MESSAGE).await.unwrap().expect("the script changes a file");
        worktree.release(Leftovers::None).await.unwrap();
        commit
    }

    /// What a script prints in a worktree at `input`.
    async fn look(&self, input: &str, script: &str) -> String {
        let worktree = self.acquire(input).await;
        let output = sh(worktree.path(), script).await;
        worktree.release(Leftovers::Discard).await.unwrap();
        output
    }

    async fn merge(&self, heads: &[&Commit]) -> Merged {
        self.ws.merge(&Merge { heads: heads.iter().copied().cloned().collect(), resolutions: vec![] }).await.unwrap()
    }

    fn parents(&self, commit: &str) -> String {
        self.repo.git(&["log", "-1", "--format=%P", commit])
    }

    fn is_kept(&self, commit: &str) -> bool {
        !self.repo.git(&["for-each-ref", "--points-at", commit, "refs/muster/"]).is_empty()
    }
}
