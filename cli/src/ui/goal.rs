//! A goal in words: its plan, its checks, what it needs, how it ended and what to type next.

use muster_protocol::{
    Check, CheckOutcome, Disposition, Goal, GoalHead, GoalStatus, Need, NeedKind, Subtask, SubtaskStatus, Verification,
};

use super::text::{self, indent, joined, one_line, quoted, short, table};
use super::{bad, bold, command, dim, good, tree, warn};

/// A longer plan is shown in part.
const MOST_ROWS: usize = 60;

pub fn status(head: &GoalHead) -> String {
    let words = head.status.as_str().replace('_', " ");
    match head.status {
        GoalStatus::Completed => good(words).to_string(),
        GoalStatus::Failed => bad(words).to_string(),
        GoalStatus::Cancelled => dim(words).to_string(),
        GoalStatus::Partial | GoalStatus::Paused | GoalStatus::AwaitingApproval => warn(words).to_string(),
        _ if head.need_count > 0 => warn(format!("{words}, needs you")).to_string(),
        _ => words,
    }
}

pub fn heading(head: &GoalHead) -> String {
    format!("{}  {}", bold(&head.title), dim(short(&head.id)))
}

/// All that a person approves.
pub fn plan(goal: &Goal) -> String {
    let mut shown = format!("{} {}\n", bold("Plan"), dim(format!("(version {})", goal.plan_version)));
    for Subtask { key, plan, state, .. } in goal.subtasks.iter().take(MOST_ROWS) {
        let labelled = |label: &str, items: &[String]| {
            if items.is_empty() { String::new() } else { format!("{label} {}", items.join(", ")) }
        };
        let flag = |is_set: bool, words: &str| if is_set { words.to_owned() } else { String::new() };
        let facts = joined([
            // A follow-up's plan also lists the work that it builds on.
            flag(state.status != SubtaskStatus::Pending, &format!("already {}", state.status)),
            flag(plan.is_verifier(), "verifies"),
            plan.role.clone().or_else(|| state.role.clone()).unwrap_or_default(),
            plan.runtime.clone().unwrap_or_else(|| labelled("race of", &plan.candidates)),
            plan.model.clone().unwrap_or_default(),
            labelled("after", &plan.depends_on),
            labelled("in", &plan.paths),
            flag(plan.tdd, "tests first"),
        ]);
        let title = plan.title.as_ref().map(|title| format!("  {title}")).unwrap_or_default();
        shown += &format!("\n  {}{title}  {}\n", bold(key), dim(facts));
        shown += &indent(&plan.spec, 4);
        shown.extend(plan.run.iter().map(|run| indent(&format!("$ {run}"), 4)));
        shown.extend(plan.acceptance.iter().map(|criterion| indent(&format!("- {criterion}"), 4)));
        if plan.changes_tests {
            shown += &format!("    {}\n", warn("May delete or disable tests, or change how they run."));
        }
    }
    if let Some(more @ 1..) = goal.subtasks.len().checked_sub(MOST_ROWS) {
        shown += &format!("\n  and {more} more: {}\n", command(format!("muster plan export {}", short(&goal.head.id))));
    }
    shown
}

pub fn notice(text: &str) -> String {
    format!("{} {text}\n", warn("note:"))
}

pub fn checks(checks: &[Check]) -> String {
    let mut shown = String::new();
    for check in checks {
        let outcome = check.outcome.as_str().replace('_', " ");
        let outcome = match check.outcome {
            CheckOutcome::Pass => good(outcome),
            CheckOutcome::Reject | CheckOutcome::Error => bad(outcome),
            _ => warn(outcome),
        };
        shown += &format!(
            "{} {}: {}\n",
            check.source,
            check.name,
            joined([outcome.to_string(), one_line(&check.summary, 200)])
        );
        for finding in &check.findings {
            let line = finding.line.map(|line| format!(":{line}")).unwrap_or_default();
            let place = finding.path.as_ref().map(|path| format!("{path}{line}: ")).unwrap_or_default();
            shown += &indent(&format!("- {place}{}", finding.problem), 2);
        }
    }
    shown
}

/// The question and its numbered options.
pub fn need(need: &Need) -> String {
    let about = need.subtask.as_ref().map(|key| format!(" on {key}")).unwrap_or_default();
    let due = need.deadline_at.map(|at| format!(" (due {})", text::relative(at))).unwrap_or_default();
    let mut shown = format!("{}{due}\n{}", warn(format!("{}{about}", need.kind)).bold(), indent(&need.message, 2));
    for (at, option) in need.options.iter().enumerate() {
        let advice = if need.recommendation.as_ref() == Some(option) { " (recommended)" } else { "" };
        shown += &format!("  {}. {option}{}\n", at + 1, dim(advice));
    }
    shown
}

/// The command that settles a need.
pub fn settle(need: &Need) -> String {
    let id = short(&need.goal);
    match (need.kind, &need.subtask) {
        (NeedKind::Approval, _) => format!("muster approve {id}"),
        (NeedKind::Discussion, _) => format!("muster discuss --goal {id}"),
        (NeedKind::Paused, _) => format!("muster resume {id}"),
        (NeedKind::Takeover, Some(key)) => format!("muster takeover {id} {}", quoted(key)),
        _ if need.options.is_empty() => format!("muster answer {}=TEXT", need.id),
        _ => format!("muster answer {}=NUMBER", need.id),
    }
}

/// The whole goal as it stands.
pub fn report(goal: &Goal) -> String {
    let head = &goal.head;
    let body = if head.status == GoalStatus::AwaitingApproval { plan(goal) } else { tree::render(goal, MOST_ROWS) };
    let is_failed = |subtask: &&Subtask| subtask.state.status == SubtaskStatus::Failed;
    let failures = goal.subtasks.iter().filter(is_failed).take(5).map(|subtask| {
        let why = subtask.state.error.as_deref().unwrap_or_default();
        let rejected: Vec<Check> = subtask.checks.iter().filter(|c| c.outcome != CheckOutcome::Pass).cloned().collect();
        let why = if rejected.is_empty() { why.to_owned() } else { checks(&rejected) };
        format!("{}\n{}", bad(format!("{} failed", subtask.key)), indent(&last_lines(&why, 20), 2))
    });
    let asks = goal.needs.iter().filter(|need| !matches!(need.kind, NeedKind::Approval | NeedKind::Paused));
    let sections = [body].into_iter().chain(failures).chain([
        goal.summary.clone().unwrap_or_default(),
        goal.error.as_ref().map(|error| format!("{} {error}", bad("error:"))).unwrap_or_default(),
        checks(&goal.checks),
    ]);
    let sections = sections.chain(asks.map(need)).chain([outcome(goal), next_steps(goal)]);
    let sections: Vec<String> =
        sections.filter(|text| !text.trim().is_empty()).map(|text| text.trim_end().to_owned()).collect();
    sections.join("\n\n")
}

fn last_lines(text: &str, most: usize) -> String {
    let lines: Vec<&str> = text.lines().collect();
    match lines.len().checked_sub(most) {
        Some(left_out @ 2..) => {
            format!("{}\n({} lines left out)\n{}", lines[0], left_out - 1, lines[left_out..].join("\n"))
        }
        _ => text.to_owned(),
    }
}

fn outcome(goal: &Goal) -> String {
    let head = &goal.head;
    let verification = match head.verification {
        _ if head.branch.is_none() => String::new(),
        Verification::Verified => good("verified").to_string(),
        Verification::Failed => bad("failed its checks").to_string(),
        other => warn(other).to_string(),
    };
    let took = text::duration(head.finished_at.unwrap_or_else(text::now) - head.created_at);
    let doing = goal.tasks.iter().map(|task| tree::activity(task.kind).to_owned());
    let state = joined([status(head), verification].into_iter().chain(doing).chain([took, text::usage(&head.usage)]));
    let decided = head.disposition.filter(|disposition| *disposition != Disposition::Open);
    let branch = head.branch.iter().map(|branch| {
        ["Branch".to_owned(), joined([bold(branch).to_string(), decided.map(|d| d.to_string()).unwrap_or_default()])]
    });
    let pull_request = goal.pull_request.iter().map(|url| ["Pull request".to_owned(), url.clone()]);
    let failed = goal.errand.iter().filter(|errand| errand.ok == Some(false));
    let failed =
        failed.map(|errand| [bad(format!("{} failed", errand.kind)).to_string(), one_line(&errand.message, 300)]);
    table(&[], [["Status".to_owned(), state]].into_iter().chain(branch).chain(pull_request).chain(failed))
}

fn next_steps(goal: &Goal) -> String {
    let head = &goal.head;
    let id = short(&head.id);
    let mut steps: Vec<(String, String)> =
        goal.needs.iter().take(5).map(|need| (settle(need), String::new())).collect();
    let mut step = |words: String, why: &str| steps.push((format!("muster {words}"), why.to_owned()));
    if head.status == GoalStatus::AwaitingApproval {
        step(format!("plan edit {id}"), "change the plan yourself");
        step(format!("cancel {id}"), "");
    } else if !head.status.is_finished() && !head.stalled {
        step(format!("wait {id}"), "watch it");
    }
    if matches!(head.status, GoalStatus::Failed | GoalStatus::Partial | GoalStatus::Cancelled) {
        let failed = goal.subtasks.iter().find(|subtask| subtask.state.status == SubtaskStatus::Failed);
        step(format!("logs {id} {}", failed.map(|s| quoted(&s.key)).unwrap_or_default()), "see what happened");
        step(format!("retry {id}"), "try the unfinished work again");
    }
    if head.status.is_finished() && head.branch.is_some() && head.disposition == Some(Disposition::Open) {
        step(format!("diff {id}"), "read the change");
        let flag = if head.verification == Verification::Verified { "" } else { " --unverified" };
        match &head.target {
            _ if head.verification == Verification::Failed => {}
            Some(target) => step(format!("accept {id}{flag}"), &format!("merge it into {target}")),
            None => step(format!("accept {id}{flag} --target BRANCH"), "merge it"),
        }
    }
    let rows = steps.into_iter().enumerate().map(|(at, (words, why))| {
        let why = if why.is_empty() { why } else { dim(why).to_string() };
        [if at == 0 { "Next  " } else { "" }.to_owned(), command(words.trim_end()).to_string(), why]
    });
    table(&[], rows)
}

/// Goals, one a row.
pub fn list(goals: &[GoalHead]) -> String {
    let row = |head: &GoalHead| {
        let decided = head.disposition.filter(|disposition| *disposition != Disposition::Open);
        let project = head.repo.rsplit('/').next().unwrap_or_default();
        [
            short(&head.id).to_owned(),
            decided.map_or_else(|| status(head), |disposition| dim(disposition).to_string()),
            format!("{}/{}", head.done_count, head.subtask_count),
            text::relative(head.created_at),
            one_line(project, 24),
            one_line(&head.title, 60),
        ]
    };
    table(&["ID", "STATUS", "DONE", "STARTED", "PROJECT", "GOAL"], goals.iter().map(row))
}
