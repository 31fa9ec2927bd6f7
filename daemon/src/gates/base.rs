//! The gates on code that no agent of the goal has touched.

use muster_protocol::{Check, CheckOutcome, Gate};

use super::run::{self, Run};
use super::{Obstacle, Round, Stage, excused, memo, prepare};
use crate::project;
use crate::task::{Ending, Halt, Place, Task, Wanted};

/// What tools say when the test runner itself is not installed.
const NO_RUNNER: [&str; 4] = ["No module named pytest", "Failed to spawn", "Missing script", "No rule to make target"];

/// Runs setup and the gates on the goal's base, and fails, with the lines to add, if they cannot run.
pub async fn baseline(task: &mut Task) -> Result<(), Halt> {
    let base = task.context.base.clone();
    task.obtain([]).await?;
    let round = Round::new(task, Stage::Base, &base, &[], &[])?;
    let has_setup = task.context.config.setup.as_ref().is_some_and(|setup| !setup.is_empty());
    if let Some(checks) = round.known(task)?.filter(|_| !round.gates.is_empty() || !has_setup) {
        task.report.checks = checks;
        return Ok(());
    }

    let place = task.enter(&base, Wanted::Reader(None)).await?;
    let problem = |check: &Check| check.findings.first().map_or(&check.summary, |finding| &finding.problem).clone();
    // The goal may be there to write or mend a service, so one that is down stops it only if the tests need it.
    let down = match prepare(task, &place).await? {
        Some(Obstacle::Setup(check)) => return Err(cannot_run(task, &problem(&check)).await),
        Some(Obstacle::Service(check)) => Some(round.stamp(excused(check))),
        None => None,
    };
    if round.gates.is_empty() {
        task.report.checks = round.known(task)?.unwrap_or_default();
    }
    for gate in &round.gates {
        if let Some(check) = round.recall(task, gate)? {
            task.report.checks.push(check);
            continue;
        }
        let (check, run) = judge(task, &place, gate).await?;
        if run.is_red() && could_not_run(&run, down.is_some() || lacks_env_file(task, &place).await?) {
            let failure = run.ran.failure(&format!("The gate {} (`{}`)", gate.name, gate.run)).message;
            let problems: Vec<_> = down.iter().map(problem).chain([failure]).collect();
            return Err(cannot_run(task, &problems.join("\n")).await);
        }
        if down.is_none() {
            memo::keep(task, gate, &round.tree, Stage::Base, &check);
        }
        task.report.checks.push(round.stamp(check));
    }
    task.report.checks.extend(down);
    Ok(())
}

/// What the gate says about `commit`, to compare new work with. It may move the worktree there.
pub async fn try_on(task: &mut Task, place: &Place, gate: &Gate, commit: &str) -> Result<Option<Check>, Halt> {
    let tree = task.workspace()?.tree_of(commit)?;
    if let Some(check) = memo::recall(task, gate, &tree, Stage::Base) {
        check.runs.iter().try_for_each(|run| task.send_blob(&run.log))?;
        return Ok(Some(check));
    }
    task.transcript.notice(format!("Trying the gate {} without the change.", gate.name));
    task.move_to(commit).await?;
    let obstacle = prepare(task, place).await?;
    if matches!(obstacle, Some(Obstacle::Setup(_))) {
        return Ok(None);
    }
    let (check, run) = judge(task, place, gate).await?;
    if could_not_run(&run, false) {
        return Ok(None);
    }
    if obstacle.is_none() {
        memo::keep(task, gate, &tree, Stage::Base, &check);
    }
    Ok(Some(check))
}

async fn judge(task: &mut Task, place: &Place, gate: &Gate) -> Result<(Check, Run), Halt> {
    let (mut check, run) = run::judge(task, place, gate, None).await?;
    if check.outcome == CheckOutcome::Reject {
        check.summary += " on the base; only new failures will count";
        check = excused(check);
    }
    Ok((check, run))
}

/// Tells a gate that cannot work here from one that finds fault with the code, which the goal may be there to mend.
fn could_not_run(run: &Run, lacks_something: bool) -> bool {
    let output = &run.ran.excerpt;
    let is_refused = muster_host::sandbox::explain_denial(output).is_some();
    let is_explained = lacks_something || is_refused || NO_RUNNER.iter().any(|sign| output.contains(sign));
    let is_overdue = matches!(run.ran.ending, Ending::Overdue(_));
    run.is_red() && (run.never_started() || is_overdue || (is_explained && !run.reading.passed_any()))
}

async fn cannot_run(task: &Task, problem: &str) -> Halt {
    let advice = project::advice(&task.worker.checkout(&task.context).unwrap_or_default(), &task.context.config).await;
    Halt::failed(format!(
        "The project's commands cannot run on the base, so no work was started. {problem}\n\n{advice}"
    ))
}

/// Whether the person's checkout has an ignored env file that the worktree lacks.
async fn lacks_env_file(task: &Task, place: &Place) -> Result<bool, Halt> {
    let files = project::ignored_env_files(&task.worker.checkout(&task.context)?).await;
    Ok(files.iter().any(|file| !place.folder.join(file).exists()))
}
