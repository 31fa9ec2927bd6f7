//! The project's commands that judge a commit.

mod base;
mod memo;
mod reading;
mod run;
mod tdd;

use muster_formats::scope::Scope;
use muster_protocol::{Check, CheckOutcome, CheckSource, Commit, Finding, Gate};

use crate::task::{Halt, Place, Task, shares_env_file};
pub use base::baseline;
pub use tdd::prove;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Base,
    /// An author's work, in the author's worktree: feedback, not proof.
    Attempt,
    Deliver,
    Accept,
}

impl Stage {
    /// Whether it runs every gate, in a worktree that no agent has had.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Deliver | Self::Accept)
    }
}

/// The gates that are due on one commit.
pub struct Round<'a> {
    stage: Stage,
    commit: Commit,
    tree: String,
    gates: Vec<Gate>,
    baseline: &'a [Check],
}

/// Whether the base is tried with this gate only once new work has failed it. Such gates are often the slow ones.
fn is_occasional(gate: &Gate) -> bool {
    gate.final_only || !gate.paths.is_empty()
}

impl<'a> Round<'a> {
    /// `changed` are the paths that the work changes.
    pub fn new(
        task: &Task,
        stage: Stage,
        commit: &str,
        changed: &[String],
        baseline: &'a [Check],
    ) -> Result<Self, Halt> {
        let mut gates = Vec::new();
        for gate in task.context.config.all_gates().into_iter().filter(|gate| stage.is_final() || !gate.final_only) {
            let scope = Scope::new(&gate.paths)?;
            if gate.paths.is_empty() || changed.iter().any(|path| scope.contains(path)) {
                gates.push(gate);
            }
        }
        let tree = if gates.is_empty() { String::new() } else { task.workspace()?.tree_of(commit)? };
        Ok(Self { stage, commit: commit.into(), tree, gates, baseline })
    }

    /// The checks, if they can be had without running anything.
    pub fn known(&self, task: &Task) -> Result<Option<Vec<Check>>, Halt> {
        if self.gates.is_empty() {
            let summary = match task.context.config.all_gates().is_empty() {
                true => "No test command: set `test` in .muster.toml",
                false => "No gate is due here",
            };
            return Ok(Some(vec![self.stamp(Check::new(CheckSource::Gate, "test", CheckOutcome::Untested, summary))]));
        }
        if !self.gates.iter().all(|gate| memo::recall(task, gate, &self.tree, self.stage).is_some()) {
            return Ok(None);
        }
        self.gates.iter().map(|gate| self.recall(task, gate).transpose()).collect::<Option<_>>().transpose()
    }

    fn recall(&self, task: &Task, gate: &Gate) -> Result<Option<Check>, Halt> {
        let Some(check) = memo::recall(task, gate, &self.tree, self.stage) else { return Ok(None) };
        task.transcript.notice(format!("Gate {}: these files were tested before. {}", gate.name, check.summary));
        check.runs.iter().try_for_each(|run| task.send_blob(&run.log))?;
        Ok(Some(self.stamp(check)))
    }

    fn stamp(&self, check: Check) -> Check {
        Check { commit: Some(self.commit.clone()), ..check }
    }

    /// Runs the gates in the task's worktree, which holds the commit and may be left at another.
    pub async fn run(&self, task: &mut Task, place: &Place) -> Result<Vec<Check>, Halt> {
        if let Some(checks) = self.known(task)? {
            return Ok(checks);
        }
        task.checkpoint()?;
        let on_base = |name: &str| self.baseline.iter().find(|base| base.name == name);
        let down = match prepare(task, place).await? {
            Some(Obstacle::Service(check)) if on_base(&check.name).is_some() => Some(self.stamp(excused(check))),
            Some(Obstacle::Setup(check) | Obstacle::Service(check)) => return Ok(vec![self.stamp(check)]),
            None => None,
        };
        let mut checks = Vec::new();
        for gate in &self.gates {
            let check = match self.recall(task, gate)? {
                Some(check) => check,
                None => run::judge(task, place, gate, on_base(&gate.name)).await?.0,
            };
            if down.is_none() {
                memo::keep(task, gate, &self.tree, self.stage, &check);
            }
            checks.push(self.stamp(check));
        }
        for (gate, check) in self.gates.iter().zip(&mut checks) {
            if check.outcome == CheckOutcome::Reject && is_occasional(gate) {
                let base = task.context.base.clone();
                run::weigh(check, base::try_on(task, place, gate, &base).await?.as_ref());
            }
        }
        checks.extend(down);
        Ok(checks)
    }
}

/// What the code in a worktree keeps from working, as a check.
enum Obstacle {
    Setup(Check),
    Service(Check),
}

/// Makes the worktree ready for gates.
async fn prepare(task: &mut Task, place: &Place) -> Result<Option<Obstacle>, Halt> {
    let rejection = |name: String, message: String| {
        let summary = message.lines().next().unwrap_or_default();
        let check = Check::new(CheckSource::Gate, name, CheckOutcome::Reject, summary);
        Check { findings: vec![Finding::blocking(&message)], ..check }
    };
    if let Some(failure) = task.set_up(place).await? {
        return Ok(Some(Obstacle::Setup(rejection("setup".into(), failure.message))));
    }
    if shares_env_file(&task.context.config) {
        task.take_shared().await?;
    }
    let down = task.start_services(place).await?;
    Ok(down.map(|down| Obstacle::Service(rejection(format!("service {}", down.name), down.message))))
}

/// The same failure, as one that is not held against new work.
fn excused(mut check: Check) -> Check {
    check.outcome = CheckOutcome::AlreadyRed;
    check.findings.iter_mut().for_each(|finding| finding.blocking = false);
    check
}
