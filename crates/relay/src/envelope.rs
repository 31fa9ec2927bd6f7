//! One message, as version 1 of the agent-relay protocol defines it.

use std::ops::Deref;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::require;
use crate::files::{self, MAX_FILE_BYTES};
use crate::names::{self, check_id, check_name};
use crate::{Error, Question, Result, SigningKey};

const SCHEMA: &str = "agent-relay/envelope@1";

/// Declares an enum whose words are the same in JSON, on the command line and in messages.
macro_rules! words {
    ($(#[$meta:meta])* $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        pub enum $name { $($(#[$variant_meta])* #[serde(rename = $word)] $variant),+ }

        impl $name {
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $word),+ }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> std::result::Result<Self, String> {
                match text {
                    $($word => Ok(Self::$variant),)+
                    _ => Err(format!("use one of: {}", [$($word),+].join(", "))),
                }
            }
        }
    };
}
pub(crate) use words;

words!(Kind { Task = "task", Result = "result", Reply = "reply", Note = "note", Question = "question" });
words!(Priority { High = "high", Normal = "normal", Low = "low" });

/// The fields that Muster knows. [`Mail`] keeps the others.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Envelope {
    schema: String,
    pub id: String,
    pub from: String,
    pub to: String,
    pub created_at: Timestamp,
    pub kind: Kind,
    pub subject: String,
    pub body: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<Priority>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply_to: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refs: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sender_session: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub question: Option<Box<Question>>,
    /// Read with [`crate::Dispatch::parse`]. It stays loose here so that a faulty order is answered, not skipped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dispatch: Option<Box<Value>>,
    /// Read with [`crate::Outcome::parse`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Box<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) sig: Option<String>,
}

impl Envelope {
    /// A message that starts a thread.
    pub fn new(from: &str, to: &str, kind: Kind, subject: &str, body: &str) -> Self {
        let now = Timestamp::now();
        let id = names::new_id(now);
        Self {
            schema: SCHEMA.into(),
            thread: Some(id.clone()),
            id,
            from: from.into(),
            to: to.into(),
            created_at: whole_seconds(now),
            kind,
            subject: subject.into(),
            body: body.into(),
            priority: Some(Priority::Normal),
            reply_to: None,
            host: Some(names::host()),
            project: None,
            refs: Vec::new(),
            sender_session: None,
            question: None,
            dispatch: None,
            result: None,
            sig: None,
        }
    }

    /// A message back to the sender, in the same thread, with the subject `PREFIX: SUBJECT`.
    pub fn respond(&self, kind: Kind, prefix: &str, body: &str) -> Self {
        let subject = one_line(&format!("{prefix}: {}", self.subject));
        let mut response = Self::new(&self.to, &self.from, kind, &subject, body);
        response.follow(self);
        response
    }

    /// Makes this message an answer to `earlier`.
    pub fn follow(&mut self, earlier: &Self) {
        self.reply_to = Some(earlier.id.clone());
        self.thread = Some(earlier.thread.as_ref().unwrap_or(&earlier.id).clone());
    }

    /// Whether this is a note that only tells a worker what became of its work.
    pub fn only_informs(&self) -> bool {
        self.kind == Kind::Note
            && self.reply_to.is_some()
            && ["accepted:", "rejected:"].iter().any(|start| self.subject.starts_with(start))
    }

    /// Checks the message, signs it if there is a key, and fixes its bytes.
    pub fn seal(mut self, key: Option<&SigningKey>) -> Result<Mail> {
        self.validate()?;
        self.sig = key.map(|key| key.sign(&files::to_json(&self)?)).transpose()?;
        let text = files::to_json(&self)?;
        require!(text.len() <= MAX_FILE_BYTES, "the message is larger than the limit of 1 MiB; send a --ref instead");
        Ok(Mail { envelope: Box::new(self), text })
    }

    fn validate(&self) -> Result<()> {
        require!(self.schema == SCHEMA, "its schema is {:?}, not {SCHEMA}", self.schema);
        check_name(&self.from)?;
        check_name(&self.to)?;
        for id in [Some(&self.id), self.thread.as_ref(), self.reply_to.as_ref()].into_iter().flatten() {
            check_id(id)?;
        }
        require!(!self.subject.trim().is_empty(), "the subject is blank");
        let lines =
            [("subject", Some(&self.subject)), ("host", self.host.as_ref()), ("project", self.project.as_ref())];
        for (field, text) in lines {
            require!(text.is_none_or(|text| is_one_line(text)), "the {field} must be one line");
        }
        if let Some(session) = &self.sender_session {
            let fits = (1..=128).contains(&session.len()) && session.bytes().all(|byte| byte.is_ascii_graphic());
            require!(fits, "sender_session must be 1 to 128 printable ASCII characters with no space");
        }
        for (field, present, kind) in [
            ("question", self.question.is_some(), Kind::Question),
            ("dispatch", self.dispatch.is_some(), Kind::Task),
            ("result", self.result.is_some(), Kind::Result),
        ] {
            require!(!present || self.kind == kind, "only a {kind} can carry `{field}`, and this is a {}", self.kind);
        }
        require!(self.result.as_ref().is_none_or(|result| result["status"].is_string()), "the result has no status");
        self.question.as_deref().map_or(Ok(()), Question::validate)
    }
}

/// A valid message with its exact text, which never changes and holds any unknown fields.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Mail {
    /// Boxed, because a listing moves and sorts thousands of these.
    envelope: Box<Envelope>,
    text: String,
}

impl Mail {
    pub fn text(&self) -> &str {
        &self.text
    }
}

impl TryFrom<String> for Mail {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        require!(text.trim_start().starts_with('{'), "it is not a JSON object");
        let envelope: Box<Envelope> =
            serde_json::from_str(&text).map_err(|error| Error::Invalid(format!("it is malformed: {error}")))?;
        envelope.validate()?;
        Ok(Self { envelope, text })
    }
}

impl From<Mail> for String {
    fn from(mail: Mail) -> Self {
        mail.text
    }
}

impl Deref for Mail {
    type Target = Envelope;

    fn deref(&self) -> &Envelope {
        &self.envelope
    }
}

/// Any text as one line of at most 200 characters.
pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(200).collect()
}

pub(crate) fn is_one_line(text: &str) -> bool {
    !text.contains(['\n', '\r'])
}

pub(crate) fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse_with(field: &str, value: Value) -> Result<Mail> {
        let mut json = serde_json::to_value(Envelope::new("a", "b", Kind::Note, "s", "")).unwrap();
        json[field] = value;
        json.to_string().try_into()
    }

    #[test]
    fn faulty_fields_are_named() {
        for (field, value, reason) in [
            ("schema", json!("agent-relay/envelope@2"), "schema"),
            ("id", json!("../x"), "not an id"),
            ("from", json!("Boss"), "not a mailbox name"),
            ("created_at", json!("2027-01-02T03:04:05"), "malformed"),
            ("kind", json!("order"), "unknown variant"),
            ("subject", json!(" "), "blank"),
            ("project", json!("a\nb"), "one line"),
            ("refs", json!([1]), "malformed"),
            ("sender_session", json!("a b"), "sender_session"),
            ("dispatch", json!({}), "only a task"),
            ("question", json!({}), "only a question"),
        ] {
            let error = parse_with(field, value).unwrap_err().to_string();
            assert!(error.contains(reason), "{field}: {error}");
        }
    }

    #[test]
    fn offsets_and_unknown_fields_are_accepted() {
        assert!(parse_with("created_at", json!("2027-01-02T03:04:05.5+08:00")).is_ok());
        assert!(parse_with("later", json!({"x": 1})).unwrap().text().contains("later"));
    }

    #[test]
    fn a_reply_to_a_reply_stays_in_the_thread() {
        let first = Envelope::new("a", "b", Kind::Note, "s", "");
        let second = first.respond(Kind::Reply, "Re", "");
        let third = second.respond(Kind::Reply, "Re", "");
        assert_eq!((third.thread, third.reply_to, third.to), (Some(first.id), Some(second.id), first.to));
    }
}
