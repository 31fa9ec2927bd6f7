//! A goal's end, in the words of the mailbox protocol.

use muster_protocol::{Check, CheckOutcome, CheckSource, Goal, GoalStatus, NeedKind, Task, TaskKind, Verification};
use muster_relay::{Gate, GateLog, Mode, Outcome, Run, Status, Usage};

/// How the goal ended, or `None` while it can still move. A goal that waits for anything but an answer, or for a
/// person who has stepped in, has ended too: nobody may be at this machine, and the sender must hear why.
pub fn status(goal: &Goal, run: &Run) -> Option<Status> {
    match goal.head.status {
        GoalStatus::Completed => Some(match goal.head.verification {
            _ if run.order.mode == Some(Mode::Plan) => Status::Ok,
            Verification::Verified | Verification::Overruled => Status::Ok,
            Verification::Unverified => Status::Unverified,
            Verification::Failed => Status::VerificationFailed,
        }),
        GoalStatus::Cancelled => Some(Status::Interrupted),
        GoalStatus::Failed | GoalStatus::Partial => Some(Status::Failed),
        _ if !goal.head.stalled => None,
        _ => {
            let ends = goal.needs.iter().map(|need| match need.kind {
                NeedKind::Consent => Some(Status::Guarded),
                NeedKind::Budget => Some(Status::Deferred),
                NeedKind::Login => Some(Status::Error),
                NeedKind::Decision | NeedKind::Conflict => Some(Status::Failed),
                _ => None,
            });
            ends.collect::<Option<Vec<_>>>()?.first().copied()
        }
    }
}

fn checks(goal: &Goal) -> impl Iterator<Item = &Check> {
    // The final gates have the last word over the same gates on the author's commit.
    let is_repeated =
        |check: &Check| check.source == CheckSource::Gate && goal.checks.iter().any(|last| last.name == check.name);
    goal.subtasks
        .iter()
        .flat_map(|subtask| &subtask.checks)
        .filter(move |check| !is_repeated(check))
        .chain(&goal.checks)
}

/// Why a failed goal failed.
pub fn cause(goal: &Goal, tasks: &[Task]) -> Status {
    if tasks.iter().rfind(|task| task.subtask.is_some() && task.started_at.is_some()).is_some_and(|task| task.timed_out)
    {
        return Status::Timeout;
    }
    checks(goal).find_map(fault).unwrap_or(Status::Failed)
}

fn fault(check: &Check) -> Option<Status> {
    Some(match (check.outcome, check.source, check.name.as_str()) {
        (CheckOutcome::NeedsApproval, ..) => Status::Guarded,
        (CheckOutcome::Reject, _, "scope") => Status::OutOfScope,
        (CheckOutcome::Reject, _, "placeholders") => Status::StubRejected,
        (CheckOutcome::Reject, _, "tdd") => Status::TddNotProven,
        (CheckOutcome::Reject, CheckSource::Guard, "no-change") => Status::Failed,
        (CheckOutcome::Reject, CheckSource::Guard, _) => Status::Guarded,
        (CheckOutcome::Reject, ..) => Status::VerificationFailed,
        _ => return None,
    })
}

/// The structured result, less `pushed`. Only passed work is named.
pub fn outcome(status: Status, goal: &Goal, tasks: &[Task]) -> Outcome {
    let gates: Vec<_> = checks(goal).filter(|check| check.source == CheckSource::Gate).collect();
    let logs = gates.iter().flat_map(|gate| &gate.runs).map(|run| GateLog {
        phase: run.phase.clone(),
        exit: run.exit_code,
        sha256: run.log.sha256.clone(),
    });
    let passed = gates.iter().all(|gate| matches!(gate.outcome, CheckOutcome::Pass | CheckOutcome::Flaky));
    let gate_status =
        gates.iter().find_map(|gate| fault(gate)).unwrap_or(if passed { Status::Ok } else { Status::Unverified });

    let mut usage: Vec<Usage> = Vec::new();
    for task in tasks.iter().filter(|task| task.route.is_some()) {
        let model = task.route.as_ref().and_then(|route| route.model.clone());
        let tokens = task.usage.tokens() + task.usage.cached_tokens;
        // A verifier's tokens, and those of a resumed turn, belong to the author's attempt.
        match usage.last_mut() {
            Some(last) if task.kind != TaskKind::Execute || last.attempt == task.attempt as usize => {
                last.total_tokens += tokens;
                last.model = last.model.take().or(model);
            }
            _ => usage.push(Usage { attempt: task.attempt as usize, model, total_tokens: tokens }),
        }
    }
    let branch = goal.head.branch.clone().filter(|_| matches!(status, Status::Ok | Status::Unverified));
    Outcome {
        runtime: goal.subtasks.first().and_then(|author| author.state.runtime.clone()),
        base: Some(goal.head.base.clone()),
        commit: branch.as_ref().and(goal.head.head.clone()),
        branch,
        gate: (!gates.is_empty()).then(|| Gate { status: gate_status, logs: logs.collect() }),
        usage,
        ..Outcome::new(status)
    }
}

/// The result's body: what the author said, what went wrong, and each check.
pub fn body(goal: &Goal) -> String {
    let said = goal.subtasks.first().and_then(|author| author.result.as_deref());
    let error = goal.subtasks.iter().find_map(|subtask| subtask.state.error.as_deref()).or(goal.error.as_deref());
    let needs = goal.needs.iter().map(|need| need.message.as_str());
    let checks = describe_checks(checks(goal));
    let origin = format!("This was the goal {} on the receiver.", goal.head.id);
    let parts = said.into_iter().chain(error).chain(needs).chain([checks.as_str(), &origin]);
    parts.map(str::trim).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

/// A Markdown list. A guard with nothing to say is left out.
pub fn describe_checks<'a>(checks: impl IntoIterator<Item = &'a Check>) -> String {
    let mut text = String::new();
    for check in checks {
        if check.source != CheckSource::Guard || check.outcome != CheckOutcome::Pass {
            text += &format!("- {} {}: {}. {}\n", check.source, check.name, check.outcome, check.summary);
            text.extend(check.findings.iter().map(|finding| format!("  - {}\n", finding.problem)));
        }
    }
    text
}
