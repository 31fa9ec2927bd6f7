//! Contracts for the coordinator, who alone sees the graph.

use muster_protocol::{Contract, Material, MaterialBody, NoteFile};
use serde_json::{Value, json};

use super::{evidence, render, text};
use crate::Run;
use crate::authoring::excerpt;
use crate::rows::RefusedPlan;

impl Run {
    pub(crate) fn chat_contract(&self) -> Contract {
        let values =
            json!({ "goal": self.row.brief.goal, "roles": self.role_list(), "discussion": self.row.brief.discussion });
        Contract { text: render("chat", values), material: self.planning_material().collect() }
    }

    pub(crate) fn plan_contract(&self, refused: Option<&RefusedPlan>) -> Contract {
        let (brief, approved) = (&self.row.brief, self.row.planning.approved);
        let gates: Vec<_> = self.frozen.context.config.all_gates().iter().map(|gate| gate.run.to_string()).collect();
        let draft: Vec<_> = self.subtasks[approved..].iter().map(|row| &row.spec).collect();
        let values = json!({
            "goal": brief.goal,
            "follow_up": brief.follow_ups.last().filter(|_| approved > 0),
            "discussion": brief.discussion,
            "roles": self.role_list(),
            "runtimes": self.runtime_names(),
            "gates": gates,
            "revises": !draft.is_empty(),
            "problems": refused.map(|refused| &refused.problems),
        });
        let mut material = Vec::new();
        material.extend((approved > 0).then(|| text("The work so far", self.graph_text(approved))));
        material.extend((!draft.is_empty()).then(|| text("The plan that was sent back", pretty(&json!(draft)))));
        material.extend(refused.map(|refused| text("The plan that was refused", pretty(&json!(refused.subtasks)))));
        material.extend(self.planning_material());
        Contract { text: render("plan", values), material }
    }

    /// `at` is the failed subtask; with none, the final gates are red.
    pub(crate) fn decision_contract(&self, at: Option<usize>) -> Contract {
        let culprits = at.map(|at| self.culprits(at)).unwrap_or_default();
        let can_reshape = |&at: &usize| self.subtasks[at].is_agent() && !self.subtasks[at].spec.is_verifier();
        let values = json!({
            "goal": self.background(),
            "failed": at.map(|at| &self.subtasks[at].spec.key),
            "culprits": self.keys(&culprits),
            "can_reshape": culprits.iter().any(can_reshape),
            "roles": self.role_list(),
            "runtimes": self.runtime_names(),
        });
        let mut material = vec![text("The plan and its state", self.graph_text(self.subtasks.len()))];
        material.extend(evidence("The gates on the merged result", &self.row.ending.checks));
        for at in at.into_iter().chain(culprits.iter().copied().filter(|&work| Some(work) != at)) {
            let row = &self.subtasks[at];
            material.extend(row.state.error.iter().map(|error| text(format!("Failure: {}", row.spec.key), error)));
            material.extend(row.product.iter().flat_map(|product| self.made(&row.spec.key, at, product, true)));
        }
        Contract { text: render("decision", values), material }
    }

    pub(crate) fn summary_contract(&self) -> Contract {
        let delivery = self.delivery();
        let (status, verification) = self.outcome(&delivery);
        let values = json!({ "goal": self.background(), "status": status, "verification": verification, "branch": self.row.head.branch });
        let mut material = Vec::new();
        for (row, delivered) in self.subtasks.iter().zip(&delivery.deliverable) {
            let fate = if *delivered { "" } else { ", not delivered" };
            let words = row.state.error.as_deref().or(row.product.as_ref().map(|product| product.result.as_str()));
            material.push(text(format!("{} ({}{fate})", row.spec.title(), row.state.status), words.unwrap_or("")));
        }
        material.extend(evidence("The gates on the merged result", &self.row.ending.checks));
        Contract { text: render("summary", values), material }
    }

    pub(crate) fn persist_contract(&self, files: &[NoteFile]) -> Contract {
        Contract {
            text: render("persist", json!({ "folder": self.notes_folder() })),
            material: files.iter().map(|file| text(&file.path, &file.text)).collect(),
        }
    }

    fn planning_material(&self) -> impl Iterator<Item = Material> {
        let memory = Material {
            title: "Notes from earlier goals".into(),
            body: MaterialBody::Memory { about: self.background() },
        };
        self.attachments().chain([memory])
    }

    fn role_list(&self) -> Vec<Value> {
        self.role_pool().map(|role| json!({ "name": role.name, "description": excerpt(&role.description) })).collect()
    }

    /// The first `count` subtasks with their state, one JSON object a line.
    fn graph_text(&self, count: usize) -> String {
        let line = |row: &crate::SubtaskRow| {
            let result = row.product.as_ref().map(|product| excerpt(&product.result));
            json!({ "plan": row.spec, "status": row.state.status, "attempts": row.state.attempts, "result_starts": result }).to_string()
        };
        self.subtasks[..count].iter().map(line).collect::<Vec<_>>().join("\n")
    }
}

fn pretty(value: &Value) -> String {
    format!("{value:#}")
}
