//! Contracts for authors and verifiers. They show no topology: work is known by its title alone.

use muster_protocol::{Conflict, Contract, Material, MaterialBody, Saved, SubtaskSpec, SubtaskStatus, Workspace};
use serde_json::json;

use super::{evidence, render, spell_out, text};
use crate::Run;
use crate::graph::reach;
use crate::race::letter;
use crate::rows::{Basis, Product};

impl Run {
    /// What an execute subtask is to do: its spec or, lacking one, its title or the goal.
    pub(crate) fn objective<'a>(&'a self, spec: &'a SubtaskSpec) -> &'a str {
        let stated = [spec.spec.as_str(), spec.title.as_deref().unwrap_or("")];
        stated.into_iter().find(|text| !text.trim().is_empty()).unwrap_or(&self.row.brief.goal)
    }

    pub(crate) fn execute_contract(&self, at: usize, carry: Option<&Saved>) -> Contract {
        let row = &self.subtasks[at];
        let (spec, progress, config) = (&row.spec, &row.progress, &self.frozen.context.config);
        let gates = if spec.changes_files() { config.all_gates() } else { Vec::new() };
        let gates: Vec<_> = gates
            .iter()
            .map(|gate| json!({ "name": gate.name, "run": gate.run.to_string(), "cwd": gate.cwd }))
            .collect();
        let objective = self.objective(spec).trim();
        let values = json!({
            "title": spec.title,
            "background": Some(self.background()).filter(|background| background != objective),
            "objective": objective,
            "acceptance": spec.acceptance,
            "paths": spec.paths,
            "binding": row.terms.binding,
            "agent": row.is_agent(),
            "writes": spec.changes_files(),
            "gates": gates,
            "format": config.format.as_ref().map(ToString::to_string),
            "tdd": spec.tdd,
            "changes_tests": spec.changes_tests,
            "rework": !progress.feedback.is_empty(),
            "carries": carry.is_some(),
            "notes": row.terms.notes,
        });
        let mut material = evidence("Findings to mend", &progress.feedback);
        // A resumed conversation knows its own change; a new one has to be shown it.
        if let Some(saved) = carry.filter(|_| row.is_agent() && progress.thread.conversation.is_none()) {
            material.push(diff("The change so far", saved));
        }
        material.extend(self.sources(at));
        material.extend(self.attachments());
        Contract { text: render("execute", values), material }
    }

    /// The results that a subtask builds on: its dependencies', and through a verifier the verdict and the judged work.
    fn sources(&self, at: usize) -> Vec<Material> {
        let is_skipped = |at: usize| self.subtasks[at].state.status == SubtaskStatus::Skipped;
        let mut sources = reach(at, &self.graph.dependencies, |from, _| from == at || is_skipped(from));
        let verifiers = sources.iter().filter(|&&source| self.subtasks[source].spec.is_verifier());
        let judged: Vec<_> = verifiers.flat_map(|&verifier| self.graph.judged_by(verifier)).collect();
        sources.extend(judged);
        sources.sort_unstable();
        sources.dedup();
        sources.into_iter().map(|source| self.source(source)).collect()
    }

    fn source(&self, at: usize) -> Material {
        let row = &self.subtasks[at];
        let title = row.spec.title();
        let overruled =
            if row.state.overruled_by.is_some() { "\nA person overruled this and let the work through." } else { "" };
        match &row.product {
            _ if row.state.status == SubtaskStatus::Skipped => text(title, "This work was skipped: it is absent."),
            Some(product) if !row.spec.is_verifier() => text(title, &product.result),
            product => {
                let verdict = product.as_ref().and_then(|product| product.checks.first());
                text(format!("Verdict: {title}"), verdict.map_or("No verdict was given.".into(), spell_out) + overruled)
            }
        }
    }

    /// `verifier` is None for a race that has no verifier of its own.
    pub(crate) fn verify_contract(&self, verifier: Option<usize>, judged: &[(usize, &Product)]) -> Contract {
        let row = verifier.map(|at| &self.subtasks[at]);
        let spec = row.map(|row| &row.spec);
        let has_git = spec.is_none_or(|spec| spec.workspace == Workspace::Worktree);
        let absent =
            verifier.map(|at| self.graph.judged_by(at)).unwrap_or_default().into_iter().map(|at| &self.subtasks[at]);
        let absent = absent.filter(|row| row.state.status == SubtaskStatus::Skipped);
        let values = json!({
            "background": self.background(),
            "focus": spec.map(|spec| spec.spec.trim()),
            "acceptance": spec.map(|spec| spec.acceptance.clone()).unwrap_or_default(),
            "agent": row.is_none_or(|row| row.is_agent()),
            "works": judged.iter().map(|(at, _)| self.terms_of(*at)).collect::<Vec<_>>(),
            "absent": absent.map(|row| row.spec.title()).collect::<Vec<_>>(),
            "notes": row.map(|row| row.terms.notes.clone()).unwrap_or_default(),
            "services": self.frozen.context.config.services.iter().map(|service| &service.name).collect::<Vec<_>>(),
        });
        let mut material = Vec::new();
        for (at, product) in judged {
            material.extend(self.made(self.subtasks[*at].spec.title(), *at, product, has_git));
        }
        let verdicts = verifier.iter().flat_map(|&at| &self.graph.dependencies[at]);
        material.extend(verdicts.filter(|&&at| self.subtasks[at].spec.is_verifier()).map(|&at| self.source(at)));
        material.extend(self.attachments());
        Contract { text: render("verify", values), material }
    }

    pub(crate) fn pick_contract(&self, at: usize) -> Contract {
        let finalists = self.finalists(at);
        let letters: Vec<_> = finalists.iter().map(|&entrant| letter(entrant)).collect();
        let race = &self.subtasks[at].progress.race;
        let entry =
            |&entrant: &usize| self.made(&format!("Candidate {}", letter(entrant)), at, &race[entrant].product, true);
        Contract {
            text: render(
                "pick",
                json!({ "background": self.background(), "work": self.terms_of(at), "letters": letters }),
            ),
            material: finalists.iter().flat_map(entry).collect(),
        }
    }

    pub(crate) fn conflict_contract(&self, conflict: &Conflict) -> Contract {
        let touches = |product: &Product| product.changed.iter().any(|path| conflict.files.contains(path));
        let sides = self
            .subtasks
            .iter()
            .filter_map(|row| Some((&row.spec, row.product.as_deref().filter(|made| touches(made))?)));
        let side = |(spec, product): (&SubtaskSpec, &Product)| {
            text(spec.title(), format!("Objective: {}\n\nResult: {}", self.objective(spec), product.result))
        };
        Contract {
            text: render("conflict", json!({ "background": self.background(), "files": conflict.files })),
            material: sides.map(side).collect(),
        }
    }

    /// What was asked of a piece of work.
    fn terms_of(&self, at: usize) -> serde_json::Value {
        let row = &self.subtasks[at];
        let spec = &row.spec;
        json!({
            "title": spec.title(),
            "objective": self.objective(spec).trim(),
            "acceptance": spec.acceptance,
            "paths": spec.paths,
            "notes": row.terms.notes,
        })
    }

    /// What an attempt made: its result, its checks and its diff.
    pub(super) fn made(&self, title: &str, at: usize, product: &Product, with_diff: bool) -> Vec<Material> {
        let mut material = vec![text(format!("Result: {title}"), &product.result)];
        material.extend(evidence(&format!("Checks: {title}"), &product.checks));
        let change = match &self.subtasks[at].terms.basis {
            // Here the merge itself is the work, so the diff is all that the target would gain.
            Some(Basis::Target(tip)) => {
                product.tip().map(|commit| Saved { input: tip.clone(), commit: commit.clone() })
            }
            _ => product.saved(),
        };
        material.extend(change.filter(|_| with_diff).map(|saved| diff(&format!("Diff: {title}"), &saved)));
        material
    }
}

fn diff(title: &str, saved: &Saved) -> Material {
    Material {
        title: title.to_owned(),
        body: MaterialBody::Diff { from: saved.input.clone(), to: saved.commit.clone() },
    }
}
