//! Questions and the fixed form of their answers.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::envelope::is_one_line;
use crate::error::require;

const CHOICE: &str = "選擇：";
const NOTE: &str = "補充：";

/// Spaces and invisible format characters would let two codes look the same.
static UNSEEN: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[\s\p{Cf}]").expect("the pattern is valid"));

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Question {
    /// `CODE=text` lines; absent for an open question.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub options: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recommend: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline: Option<String>,
}

impl Question {
    /// Each option's code and text.
    pub fn choices(&self) -> impl Iterator<Item = (&str, &str)> {
        self.options.iter().flatten().map(|option| option.split_once('=').unwrap_or((option, "")))
    }

    pub(crate) fn validate(&self) -> Result<()> {
        require!(
            self.options.as_ref().is_none_or(|options| options.len() >= 2),
            "a question needs two or more options, or none"
        );
        let mut codes = HashSet::new();
        for (code, text) in self.choices() {
            let plain = code.bytes().all(|byte| byte.is_ascii_graphic()) || !UNSEEN.is_match(code);
            require!(
                !code.is_empty() && plain && !text.trim().is_empty() && is_one_line(text),
                "the option {code:?} must be one line of the form CODE=text, with no space or invisible character in CODE"
            );
            require!(codes.insert(code), "two options have the code {code:?}");
        }
        if let Some(code) = &self.recommend {
            require!(codes.contains(code.as_str()), "the recommendation {code:?} is not the code of an option");
        }
        require!(
            self.deadline.as_ref().is_none_or(|deadline| !deadline.trim().is_empty() && is_one_line(deadline)),
            "the deadline must be one non-blank line"
        );
        Ok(())
    }

    /// Checks that `answer` is one that this question takes.
    pub fn check(&self, answer: &Answer) -> Result<()> {
        require!(answer.choice.is_some() || answer.note.is_some(), "an answer needs a choice or a note");
        require!(answer.note.as_deref().is_none_or(is_one_line), "the note must be one line");
        if let Some(choice) = &answer.choice {
            let codes: Vec<_> = self.choices().map(|(code, _)| code).collect();
            require!(!codes.is_empty(), "it is an open question, so it takes only a note");
            require!(codes.contains(&choice.as_str()), "{choice:?} is not among its codes: {}", codes.join(", "));
        }
        Ok(())
    }
}

/// The body of a reply to a question.
#[derive(Debug, Clone, PartialEq)]
pub struct Answer {
    pub choice: Option<String>,
    pub note: Option<String>,
}

impl Answer {
    /// A blank note counts as none.
    pub fn new(choice: Option<&str>, note: Option<&str>) -> Self {
        let note = note.filter(|note| !note.trim().is_empty());
        Self { choice: choice.map(Into::into), note: note.map(|note| note.trim_matches(' ').into()) }
    }

    /// Reads a reply. One that is not in the fixed form is a note.
    pub fn parse(body: &str) -> Self {
        let line = |label: &str| body.lines().find_map(|line| line.trim().strip_prefix(label)).map(str::trim);
        match (line(CHOICE), line(NOTE)) {
            (None, None) => Self::new(None, Some(&body.split_whitespace().collect::<Vec<_>>().join(" "))),
            (choice, note) => Self::new(choice, note),
        }
    }

    pub fn body(&self) -> String {
        let lines = [(CHOICE, &self.choice), (NOTE, &self.note)];
        lines
            .iter()
            .filter_map(|(label, text)| Some(format!("{label}{}", text.as_ref()?)))
            .collect::<Vec<_>>()
            .join("\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn question(options: &[&str]) -> Question {
        Question { options: Some(options.iter().map(|&option| option.into()).collect()), ..Question::default() }
    }

    #[test]
    fn options_need_distinct_visible_codes() {
        assert!(question(&["甲=keep", "B=a=b"]).validate().is_ok());
        for bad in [&["A=x"][..], &["A=x", "A=y"], &["A=x", "B"], &["A=x", "B C=y"], &["A=x", "A\u{200b}=y"], &[]] {
            assert!(question(bad).validate().is_err(), "{bad:?}");
        }
        assert!(Question { recommend: Some("a".into()), ..question(&["A=x", "B=y"]) }.validate().is_err());
    }

    #[test]
    fn answers_have_a_fixed_form() {
        let answer = Answer::new(Some("A"), Some("soon"));
        assert_eq!(answer.body(), "選擇：A\n補充：soon");
        assert_eq!(Answer::parse("選擇：A\r\n補充：soon\r\n"), answer);
        assert_eq!(Answer::parse("use\nblue"), Answer::new(None, Some("use blue")));
        assert!(question(&["A=x", "B=y"]).check(&answer).is_ok());
        assert!(question(&["a=x", "B=y"]).check(&answer).is_err());
        assert!(Question::default().check(&answer).is_err());
        assert!(Question::default().check(&Answer::new(None, Some(" "))).is_err());
    }
}
