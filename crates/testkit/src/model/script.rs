//! Choosing the step that answers a request.

use std::collections::HashMap;

use serde::Deserialize;

use super::{Dialect, Request, Speaker, Step};

/// The fields mean what the methods of [`super::When`] say.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rule {
    pub when: Vec<String>,
    pub unless: Vec<String>,
    pub system: Vec<String>,
    pub wants: Option<String>,
    pub dialect: Option<Dialect>,
    pub times: Option<usize>,
    pub steps: Vec<Step>,
}

#[derive(Default)]
pub(super) struct Script {
    rules: Vec<Rule>,
    /// The rule under which each prompt last started, which it keeps when that rule's `times` have run out.
    started: HashMap<(Dialect, String), usize>,
}

impl Script {
    pub fn add(&mut self, rule: Rule) {
        self.rules.push(rule);
    }

    /// The holds to wait for, and then the step.
    pub fn next(&mut self, request: &Request) -> (Vec<String>, Step) {
        let Some((rule, position)) = self.choose(request) else {
            let message = format!("no scripted rule matches this prompt: {}", request.prompt());
            return (Vec::new(), Step::error(400, &message));
        };
        self.rules[rule].step(position, request)
    }

    fn choose(&mut self, request: &Request) -> Option<(usize, usize)> {
        let messages = &request.messages;
        let first = messages.iter().position(|message| message.speaker == Speaker::User)?;
        let prompts = messages.iter().enumerate().rev().filter(|(_, message)| message.speaker == Speaker::User);
        for (at, prompt) in prompts {
            let position = messages[at..].iter().filter(|message| message.speaker == Speaker::Model).count();
            let key = (request.dialect, prompt.text.clone());
            let fits = |rule: &Rule| (at == first || !rule.when.is_empty()) && rule.matches(request, &prompt.text);
            if let Some(&rule) = self.started.get(&key).filter(|rule| position > 0 && fits(&self.rules[**rule])) {
                return Some((rule, position));
            }
            if let Some(rule) = self.rules.iter().position(|rule| rule.times != Some(0) && fits(rule)) {
                self.rules[rule].times = self.rules[rule].times.map(|times| times - 1);
                self.started.insert(key, rule);
                return Some((rule, position));
            }
        }
        None
    }
}

impl Rule {
    fn matches(&self, request: &Request, prompt: &str) -> bool {
        self.when.iter().all(|text| prompt.contains(text))
            && !self.unless.iter().any(|text| prompt.contains(text))
            && self.system.iter().all(|text| request.system.contains(text))
            && self.wants.as_ref().is_none_or(|property| request.wants(property))
            && self.dialect.is_none_or(|dialect| dialect == request.dialect)
    }

    /// Holds and errors leave nothing in a conversation, so only the other steps have a position.
    fn step(&mut self, position: usize, request: &Request) -> (Vec<String>, Step) {
        let mut holds = Vec::new();
        let mut passed = 0;
        for step in &mut self.steps {
            match step {
                Step::Hold(name) if passed == position => holds.push(name.clone()),
                Step::Error(error) if passed == position && error.times != Some(0) => {
                    error.times = error.times.map(|times| times - 1);
                    return (holds, step.clone());
                }
                Step::Hold(_) | Step::Error(_) => {}
                _ if passed == position => return (holds, step.clone()),
                _ => passed += 1,
            }
        }
        let answers_reply = request.reply_tool().is_some()
            && request.messages.last().is_some_and(|message| message.speaker == Speaker::Tool);
        let last = self.steps.last().filter(|step| match step {
            Step::Json(_) | Step::With(_) => !answers_reply,
            Step::Error(error) => error.times.is_none(),
            step => matches!(step, Step::Text(_) | Step::Cut),
        });
        (holds, last.cloned().unwrap_or_else(|| Step::text("Done.")))
    }
}
