//! What only a person can settle, and their answers.

use muster_protocol::{Action, Answer, Millis, Need, NeedKind};

use crate::tasks::number_of;
use crate::{Refusal, Run};

/// A need that is about to open.
pub(crate) struct Ask {
    pub kind: NeedKind,
    pub at: Option<usize>,
    pub message: String,
    pub options: Vec<String>,
    pub recommendation: Option<String>,
    pub deadline_at: Option<Millis>,
    /// The task that is held for it.
    pub task: Option<u32>,
}

impl Ask {
    pub fn new(kind: NeedKind, at: Option<usize>, message: impl Into<String>, options: &[&str]) -> Self {
        let options = options.iter().map(|option| (*option).to_owned()).collect();
        Self { kind, at, message: message.into(), options, recommendation: None, deadline_at: None, task: None }
    }
}

/// An answer that fits its need.
struct Reading {
    need: Need,
    choice: Option<String>,
    note: Option<String>,
}

impl Run {
    pub(crate) fn ask(&mut self, ask: Ask) {
        self.row.counts.needs += 1;
        let goal = &self.row.head.id;
        let need = Need {
            id: format!("{goal}-n{}", self.row.counts.needs),
            goal: goal.clone(),
            kind: ask.kind,
            subtask: ask.at.map(|at| self.subtasks[at].spec.key.clone()),
            message: ask.message,
            options: ask.options,
            recommendation: ask.recommendation,
            deadline_at: ask.deadline_at,
            overdue: false,
            task: ask.task.map(|number| format!("{goal}-{number}")),
            opened_at: self.now,
            closed_at: None,
        };
        self.pending.needs.insert(need.id.clone(), need.clone());
        self.needs.push(need);
    }

    /// Closes the needs that match, and releases the tasks that were held for them.
    pub(crate) fn close_needs(&mut self, matches: impl Fn(&Need) -> bool) {
        let closed: Vec<_> = self.needs.extract_if(.., |need| matches(need)).collect();
        for need in closed {
            if let Some(number) = need.task.as_deref().and_then(number_of) {
                self.release_task(number);
            }
            self.pending.needs.insert(need.id.clone(), Need { closed_at: Some(self.now), ..need });
        }
    }

    fn read_answer(&self, answer: &Answer) -> Result<Reading, Refusal> {
        let Some(need) = self.needs.iter().find(|need| need.id == answer.need) else {
            return Err(Refusal::Conflict(format!(
                "need {} is not open: `muster inbox` lists those that are",
                answer.need
            )));
        };
        let given =
            |text: &Option<String>| text.as_deref().map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned);
        let (mut choice, mut note) = (given(&answer.choice), given(&answer.note));
        let options = &need.options;
        let refuse = |what: &str| Err(Refusal::Invalid(format!("need {}: {what}", need.id)));
        let choose = format!("choose one of: {}", options.join(", "));
        if options.is_empty() {
            note = [choice.take(), note].into_iter().flatten().reduce(|first, second| format!("{first}\n{second}"));
        } else if let Some(text) = &choice {
            let named = options.iter().find(|option| option.trim().to_lowercase() == text.to_lowercase());
            match named.or_else(|| options.get(text.parse::<usize>().ok()?.checked_sub(1)?)) {
                Some(option) => choice = Some(option.clone()),
                None => return refuse(&format!("`{text}` is not an option; {choose}")),
            }
        }
        let takes_note = matches!(need.kind, NeedKind::Question | NeedKind::Discussion | NeedKind::Conflict);
        if choice.is_none() && options.len() == 1 && !takes_note {
            choice = options.first().cloned();
        }
        match (choice.as_deref(), &note) {
            (None, None) if options.is_empty() => refuse("the answer is empty"),
            (None, note) if note.is_none() || !takes_note => refuse(&choose),
            (Some("revise"), None) if need.kind == NeedKind::Approval => refuse("say in a note what should change"),
            _ => Ok(Reading { need: need.clone(), choice, note }),
        }
    }

    pub(crate) fn answer(&mut self, by: &str, answer: &Answer) -> Result<(), Refusal> {
        let Reading { need, choice, note } = self.read_answer(answer)?;
        let (choice, note) = (choice.as_deref(), note.as_deref());
        let at = need.subtask.as_deref().and_then(|key| self.graph.position(key));
        let key = need.subtask.clone().unwrap_or_default();
        let text = note.unwrap_or("").to_owned();
        // Most answers are another name for an action, which closes the need by its effect.
        let action = match (need.kind, choice) {
            (NeedKind::Approval, Some("approve")) => Some(Action::Approve { plan_version: self.row.planning.version }),
            (NeedKind::Approval, Some("revise")) => Some(Action::RevisePlan { comment: text }),
            (NeedKind::Approval, _) => Some(Action::Cancel),
            (NeedKind::Discussion, None) => Some(Action::Say { text }),
            (NeedKind::Decision, Some("retry")) => Some(Action::Retry { key: Some(key) }),
            (NeedKind::Decision, Some("overrule")) => Some(Action::Overrule { key, reason: text }),
            (NeedKind::Takeover, _) => Some(Action::HandBack { key, saved: None, result: None }),
            (NeedKind::Paused, _) => Some(Action::Resume),
            _ => None,
        };
        if let Some(action) = action {
            return self.act(by, action);
        }
        let said = [choice, note].into_iter().flatten().collect::<Vec<_>>().join(": ");
        self.record(by, format!("answered a {} need: {said}", need.kind));
        // One log-in serves every task that lacked it, and one budget every task that it held.
        let is_shared = matches!(need.kind, NeedKind::Login | NeedKind::Budget);
        self.close_needs(|other| other.id == need.id || (is_shared && other.kind == need.kind));
        match (need.kind, at) {
            (NeedKind::Discussion, _) => self.end_discussion(by, note),
            (NeedKind::Question, Some(at)) => {
                self.edit(at).terms.notes.push(format!("Question: {}\nAnswer: {said}", need.message));
                self.reopen(at);
            }
            (NeedKind::Consent, Some(at)) => self.answer_consent(at, choice == Some("allow"), note),
            (NeedKind::Consent, None) if choice == Some("allow") => self.allow_uncommitted(),
            (NeedKind::Conflict, at) => self.answer_conflict(at, choice, note),
            (NeedKind::Budget, _) => self.answer_budget(choice == Some("continue")),
            (NeedKind::Decision, Some(at)) if choice == Some("skip") => self.skip_culprits(by, at),
            // The tasks that were held for a retry were released above, and a failure that is left alone stays as it is.
            _ => {}
        }
        Ok(())
    }

    pub(crate) fn next_deadline(&self) -> Option<Millis> {
        self.needs.iter().filter(|need| !need.overdue).filter_map(|need| need.deadline_at).min()
    }

    /// Whether a deadline will answer a question.
    pub(crate) fn awaits_recommendation(&self) -> bool {
        let will_answer = |need: &Need| need.deadline_at.is_some() && need.recommendation.is_some() && !need.overdue;
        self.row.brief.options.take_recommendations && self.needs.iter().any(will_answer)
    }

    /// At a deadline, takes the recommendation if the person chose that; otherwise tells them and keeps waiting.
    pub(crate) fn pass_deadlines(&mut self) -> bool {
        let mut due = Vec::new();
        for need in
            self.needs.iter_mut().filter(|need| !need.overdue && need.deadline_at.is_some_and(|at| at <= self.now))
        {
            need.overdue = true;
            self.pending.needs.insert(need.id.clone(), need.clone());
            due.push(need.clone());
        }
        for need in &due {
            if self.row.brief.options.take_recommendations
                && let Some(text) = &need.recommendation
            {
                let answer = Answer { need: need.id.clone(), choice: Some(text.clone()), note: None };
                let as_note = Answer { choice: None, note: Some(text.clone()), ..answer.clone() };
                // An empty recommendation is refused, and the question stays open.
                self.answer("muster", &answer).or_else(|_| self.answer("muster", &as_note)).ok();
            }
        }
        !due.is_empty()
    }
}
