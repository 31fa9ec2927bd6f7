//! What Muster itself writes about a goal: the summary, commit messages, a pull request's text and persisted notes.

use muster_protocol::{Check, NoteFile, SubtaskStatus, Task};
use serde_json::{Value, json};

use crate::Run;
use crate::authoring::excerpt;
use crate::contract::{render, spell_out};
use crate::create::{headline, slug_of};
use crate::finish::Delivery;

/// A rendered summary lists no more subtasks than this, those that went wrong first.
const RESULTS_SHOWN: usize = 50;

impl Run {
    pub(crate) fn rendered_summary(&self, delivery: &Delivery) -> String {
        let mut shown: Vec<_> = (0..self.subtasks.len()).collect();
        shown.sort_by_key(|&at| (self.subtasks[at].state.status != SubtaskStatus::Failed, delivery.deliverable[at]));
        shown.truncate(RESULTS_SHOWN);
        shown.sort_unstable();
        let line = |&at: &usize| {
            let row = &self.subtasks[at];
            let result = row.product.as_ref().map_or("", |product| product.result.trim());
            // Where the words are the work, they are given whole.
            let is_text = row.is_agent()
                && !row.spec.is_verifier()
                && self.graph.dependents[at].iter().all(|&other| self.subtasks[other].spec.is_verifier());
            json!({
                "title": row.spec.title(),
                "status": row.state.status,
                "withheld": row.state.status == SubtaskStatus::Completed && !delivery.deliverable[at],
                "words": if is_text && row.state.error.is_none() { result.replace('\n', "\n  ") } else { excerpt(row.state.error.as_deref().unwrap_or(result)) },
            })
        };
        let lines: Vec<_> = shown.iter().map(line).collect();
        let values = json!({ "done": self.flow.done, "count": self.subtasks.len(), "lines": lines, "gates": outcomes(&self.row.ending.checks) });
        render("results", values).trim().to_owned()
    }

    pub(crate) fn commit_message(&self, at: usize, task: &Task) -> String {
        let spec = &self.subtasks[at].spec;
        let stated = [spec.title.as_deref().unwrap_or(""), &spec.spec].into_iter().find(|text| !text.trim().is_empty());
        let subject = headline(stated.unwrap_or(&spec.key));
        let subject = subject.trim_end_matches('.');
        let mut message = format!("{subject}\n\n");
        if subject != self.row.head.title && !self.row.brief.goal.is_empty() {
            message += &format!("Part of: {}\n\n", self.row.head.title);
        }
        let runtime = task.route.as_ref().map(|route| route.runtime.as_str());
        message + &self.trailers(task.role.as_deref(), runtime)
    }

    /// For the merge or squash commit of an accept, which is the first that can state the verdict.
    pub(crate) fn merge_message(&self) -> String {
        let delivery = self.delivery();
        let rows = self.subtasks.iter().zip(&delivery.deliverable);
        let changes = rows
            .filter(|(row, delivered)| **delivered && row.product.as_ref().is_some_and(|made| made.commit.is_some()));
        let changes: Vec<_> = changes.map(|(row, _)| row).collect();
        let listed: String =
            changes.iter().take(RESULTS_SHOWN).map(|row| format!("- {}\n", row.spec.title())).collect();
        let body = if changes.len() > 1 { listed + "\n" } else { String::new() };
        let roles = changes.iter().filter_map(|row| row.state.role.as_deref());
        let runtimes = changes.iter().filter_map(|row| row.state.runtime.as_deref());
        let head = &self.row.head;
        format!("{}\n\n{body}{}Muster-Verdict: {}\n", head.title, self.trailers(roles, runtimes), head.verification)
    }

    fn trailers<'a>(
        &self,
        roles: impl IntoIterator<Item = &'a str>,
        runtimes: impl IntoIterator<Item = &'a str>,
    ) -> String {
        let roles = roles.into_iter().map(|role| format!("Muster-Role: {}\n", headline(role)));
        let runtimes = runtimes.into_iter().map(|runtime| format!("Muster-Runtime: {}\n", headline(runtime)));
        let lines: std::collections::BTreeSet<_> = roles.chain(runtimes).collect();
        format!("Muster-Goal: {}\n{}", self.row.head.id, lines.into_iter().collect::<String>())
    }

    pub(crate) fn pull_request_body(&self) -> String {
        let verdicts = self.subtasks.iter().filter(|row| row.spec.is_verifier()).filter_map(|row| row.product.as_ref());
        let checks: Vec<_> =
            verdicts.flat_map(|product| &product.checks).chain(&self.row.ending.checks).take(RESULTS_SHOWN).collect();
        let check = |check: &&Check| json!({ "name": check.name, "outcome": check.outcome, "summary": excerpt(&check.summary), "runs": check.runs, "evidence": check.evidence });
        let checks: Vec<_> = checks.iter().map(check).collect();
        render(
            "pull-request",
            json!({ "summary": self.row.ending.summary, "verification": self.row.head.verification, "checks": checks }),
        )
    }

    /// The same each time: it is named after the day on which the goal was created, in UTC.
    pub(crate) fn notes_folder(&self) -> String {
        let created = jiff::Timestamp::from_millisecond(self.row.head.created_at).unwrap_or_default();
        format!("docs/task/{}-{}", created.strftime("%y%m%d"), self.row.head.slug)
    }

    /// The goal's documents, from its records alone.
    pub(crate) fn notes(&self) -> Vec<NoteFile> {
        let steps: Vec<_> =
            self.graph.order.iter().copied().filter(|&at| !self.subtasks[at].spec.is_verifier()).collect();
        let steps: Vec<_> = steps.iter().enumerate().map(|(n, &at)| self.step(n + 1, at)).collect();
        let (head, ending) = (&self.row.head, &self.row.ending);
        let values = json!({
            "title": head.title,
            "goal": self.row.brief.goal,
            "follow_ups": self.row.brief.follow_ups,
            "status": head.status,
            "verification": head.verification,
            "summary": ending.summary,
            "gates": outcomes(&ending.checks),
            "steps": steps,
        });
        let mut files = vec![NoteFile { path: "progress.md".into(), text: render("progress", values.clone()) }];
        let step_file = |step: &Value| NoteFile {
            path: step["path"].as_str().unwrap_or("").into(),
            text: render("step", step.clone()),
        };
        files.extend(steps.iter().map(step_file));
        files.push(NoteFile { path: "memory/lessons.md".into(), text: render("lessons", values) });
        files
    }

    fn step(&self, number: usize, at: usize) -> Value {
        let row = &self.subtasks[at];
        let verdict = |verifier: usize| {
            let row = &self.subtasks[verifier];
            let check = row.product.as_ref().and_then(|product| product.checks.first());
            // A command's reason is its output, which is a transcript.
            let verdict = check.map(|check| {
                row.spec.run.as_ref().map_or_else(|| spell_out(check), |run| format!("`{run}`: {}", check.outcome))
            });
            json!({ "title": row.spec.title(), "focus": row.spec.spec, "acceptance": row.spec.acceptance, "verdict": verdict })
        };
        let mut lessons: Vec<_> = row.terms.seen.iter().map(|seen| seen.excerpt.as_str()).collect();
        lessons.sort_unstable();
        lessons.dedup();
        json!({
            "path": format!("plan/step-{number:02}-{}.md", slug_of(row.spec.title())),
            "title": row.spec.title(),
            "status": row.state.status,
            "attempts": row.state.attempts,
            "objective": self.objective(&row.spec),
            "run": row.spec.run.as_ref().map(ToString::to_string),
            "paths": row.spec.paths,
            "acceptance": row.spec.acceptance,
            "result": row.product.as_ref().filter(|_| row.is_agent()).map(|product| &product.result),
            "verifiers": self.graph.verifiers_of(at).into_iter().map(verdict).collect::<Vec<_>>(),
            "lessons": lessons,
            "notes": row.terms.notes,
        })
    }
}

fn outcomes(checks: &[Check]) -> Vec<String> {
    checks.iter().map(|check| format!("{}: {}", check.name, check.outcome.as_str().replace('_', " "))).collect()
}
