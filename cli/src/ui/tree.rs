//! A goal's subtasks as a tree, printed once or kept up to date in place.

use std::collections::HashMap;

use console::{Term, truncate_str};
use muster_protocol::{Goal, Subtask, SubtaskStatus, TaskKind, TaskStatus, Verdict};

use super::text::{self, joined, one_line, table};
use super::{bad, dim, good, styled, warn};

/// Deeper subtasks are drawn at this depth, so that a long chain stays on the screen.
const DEEPEST: usize = 5;

/// Each subtask's place in the plan and its branch lines, in the order drawn. A subtask hangs under its last dependency.
pub fn layout(subtasks: &[Subtask]) -> Vec<(usize, String)> {
    let places: HashMap<&str, usize> = subtasks.iter().enumerate().map(|(at, s)| (s.key.as_str(), at)).collect();
    let mut children = vec![Vec::new(); subtasks.len()];
    let mut stack = Vec::new();
    for (at, subtask) in subtasks.iter().enumerate().rev() {
        match subtask.depends_on.iter().filter_map(|key| places.get(key.as_str())).max() {
            Some(&parent) => children[parent].push(at),
            None => stack.push((at, String::new(), None)),
        }
    }
    let mut rows = Vec::with_capacity(subtasks.len());
    while let Some((at, trunk, is_last)) = stack.pop() {
        let (branch, below) = match is_last {
            None => ("", ""),
            Some(true) => ("└ ", "  "),
            Some(false) => ("├ ", "│ "),
        };
        rows.push((at, format!("{trunk}{branch}")));
        let trunk = if trunk.chars().count() < 2 * DEEPEST { trunk + below } else { trunk };
        stack.extend(children[at].iter().enumerate().map(|(nth, &child)| (child, trunk.clone(), Some(nth == 0))));
    }
    rows
}

/// At most `room` rows; when there are more, those that are under way or in trouble come first.
pub fn render(goal: &Goal, room: usize) -> String {
    let mut rows: Vec<_> = layout(&goal.subtasks).into_iter().enumerate().collect();
    let hidden = rows.len().saturating_sub(room);
    if hidden > 0 {
        rows.sort_by_key(|(_, (at, _))| match goal.subtasks[*at].state.status {
            SubtaskStatus::Running | SubtaskStatus::Failed | SubtaskStatus::Waiting => 0,
            SubtaskStatus::Ready | SubtaskStatus::Blocked => 1,
            SubtaskStatus::Pending => 2,
            _ => 3,
        });
        rows.truncate(room);
        rows.sort_by_key(|row| row.0);
    }
    let tree = table(&[], rows.iter().map(|(_, (at, branch))| row(&goal.subtasks[*at], branch)));
    if hidden > 0 { format!("{tree}{}\n", dim(format!("and {hidden} more"))) } else { tree }
}

fn row(subtask: &Subtask, branch: &str) -> [String; 4] {
    let state = &subtask.state;
    let mark = match state.status {
        SubtaskStatus::Completed => good("✓"),
        SubtaskStatus::Running => styled("●").cyan(),
        SubtaskStatus::Waiting => warn("◐"),
        SubtaskStatus::Failed => bad("✗"),
        SubtaskStatus::Pending | SubtaskStatus::Ready => dim("○"),
        SubtaskStatus::Blocked | SubtaskStatus::Skipped | SubtaskStatus::Cancelled => dim("–"),
    };
    let status = match (state.status, state.verdict, &state.overruled_by) {
        (SubtaskStatus::Completed, _, Some(_)) => "overruled",
        (SubtaskStatus::Completed, Some(Verdict::Pass), _) => "passed",
        (SubtaskStatus::Failed, Some(Verdict::Reject), _) => "rejected",
        (status, ..) => status.as_str(),
    };
    let until = if state.status == SubtaskStatus::Running { Some(text::now()) } else { state.finished_at };
    let facts = joined([
        state.role.clone().unwrap_or_default(),
        state.runtime.clone().unwrap_or_default(),
        if state.attempts > 1 { format!("attempt {}", state.attempts) } else { String::new() },
        state.started_at.zip(until).map(|(from, until)| text::duration(until - from)).unwrap_or_default(),
        one_line(&state.error.clone().unwrap_or_else(|| awaited(subtask)), 100),
    ]);
    let title = if subtask.title == subtask.key { String::new() } else { one_line(&subtask.title, 40) };
    [format!("{}{mark} {}", dim(branch), one_line(&subtask.key, 40)), title, status.to_owned(), dim(facts).to_string()]
}

/// A list of unfinished dependencies goes stale between events, and the tree shows it anyway, so only a join is named.
fn awaited(subtask: &Subtask) -> String {
    let reason = subtask.state.waiting_for.as_deref().unwrap_or_default();
    let names_dependency = subtask.depends_on.iter().any(|key| reason.split(", ").next() == Some(key));
    match subtask.state.status {
        SubtaskStatus::Blocked if names_dependency => format!("by {reason}"),
        SubtaskStatus::Pending if names_dependency || reason.is_empty() => match subtask.depends_on.len() {
            0 | 1 => String::new(),
            _ => format!("after {}", subtask.depends_on.join(", ")),
        },
        _ => reason.to_owned(),
    }
}

/// The lines at the bottom of the terminal that are redrawn as the goal moves. Dropping it wipes them.
#[derive(Default)]
pub struct Live {
    lines: usize,
}

impl Live {
    pub fn draw(&mut self, goal: &Goal) {
        let (height, width) = Term::stderr().size();
        let tree = render(goal, usize::from(height).saturating_sub(6).max(1));
        let lines = tree.lines().map(String::from).chain([progress(goal)]);
        let frame: String =
            lines.map(|line| format!("{}\n", truncate_str(&line, usize::from(width) - 1, "…"))).collect();
        self.replace(&frame);
    }

    /// One write, so that the terminal never shows half a frame.
    fn replace(&mut self, frame: &str) {
        let back = if self.lines > 0 { format!("\r\x1b[{}A\x1b[J", self.lines) } else { String::new() };
        let _ = Term::stderr().write_str(&(back + &super::printable(frame, console::colors_enabled_stderr())));
        self.lines = frame.lines().count();
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.replace("");
    }
}

fn progress(goal: &Goal) -> String {
    const WIDTH: usize = 20;
    let total = goal.subtasks.len();
    let is_done = |s: &&Subtask| matches!(s.state.status, SubtaskStatus::Completed | SubtaskStatus::Skipped);
    let done = goal.subtasks.iter().filter(is_done).count();
    let filled = (WIDTH * done).checked_div(total);
    let bar =
        filled.map(|filled| format!("{}{} {done}/{total}", good("━".repeat(filled)), dim("─".repeat(WIDTH - filled))));
    let doing = goal.tasks.iter().map(|task| match &task.waiting_for {
        Some(reason) if task.status != TaskStatus::Running => format!("{} ({reason})", activity(task.kind)),
        _ => activity(task.kind).to_owned(),
    });
    let doing = if goal.tasks.is_empty() { super::goal::status(&goal.head) } else { joined(doing) };
    let spent = joined([text::duration(text::now() - goal.head.created_at), text::usage(&goal.head.usage)]);
    joined([bar.unwrap_or_default(), doing, dim(spent).to_string()])
}

pub fn activity(kind: TaskKind) -> &'static str {
    match kind {
        TaskKind::Chat => "the coordinator is thinking",
        TaskKind::Plan => "planning",
        TaskKind::Baseline => "trying setup and tests on the base",
        TaskKind::Execute => "working",
        TaskKind::Verify => "verifying",
        TaskKind::Pick => "picking the best result",
        TaskKind::Conflict => "resolving a conflict",
        TaskKind::Decision => "deciding what to do about a failure",
        TaskKind::Deliver => "merging and running the gates",
        TaskKind::Summary => "summing up",
        TaskKind::Accept => "merging with the target and running the gates",
        TaskKind::Persist => "writing the documents",
        TaskKind::PullRequest => "opening the pull request",
        TaskKind::Push => "pushing",
    }
}
