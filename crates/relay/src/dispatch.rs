//! A work order, and the outcome that answers it.

use muster_formats::scope::Scope;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::envelope::{is_one_line, words};
use crate::error::require;
use crate::{Envelope, Error, Kind, Result};

/// The runtime name that leaves the choice to the receiver.
pub const AUTO: &str = "auto";
const DEFAULT_TIMEOUT_MINUTES: u32 = 30;
const MAX_PATHS: usize = 50;

words!(Mode { Build = "build", Plan = "plan" });
words!(Effort { Low = "low", Medium = "medium", High = "high", Xhigh = "xhigh" });
words!(Status {
    Ok = "ok",
    Failed = "failed",
    Timeout = "timeout",
    Refused = "refused",
    Deferred = "deferred",
    Error = "error",
    Interrupted = "interrupted",
    OutOfScope = "out-of-scope",
    Guarded = "guarded",
    StubRejected = "stub-rejected",
    TddNotProven = "tdd-not-proven",
    VerificationFailed = "verification-failed",
    Unverified = "unverified",
});

/// What a task asks the receiver to run. It has no field for a command, and an unknown field is refused.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dispatch {
    pub runtime: String,
    /// A path on the receiver.
    #[serde(default)]
    pub repo: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effort: Option<Effort>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_minutes: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub tdd: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub escalate: Option<bool>,
}

impl Dispatch {
    pub fn parse(json: &Value) -> Result<Self> {
        Self::deserialize(json)
            .map_err(|error| Error::Invalid(format!("the dispatch is malformed: {error}")))?
            .checked()
    }

    /// This order with its paths in normal form, if every field is sound.
    pub fn checked(mut self) -> Result<Self> {
        for name in [Some(&self.runtime), self.model.as_ref()].into_iter().flatten() {
            let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._:/-".contains(&byte));
            require!(
                plain && !name.is_empty() && !name.starts_with('-'),
                "{name:?} cannot name a runtime or model: use letters, digits and . _ : / -"
            );
        }
        require!(!self.repo.trim().is_empty() && is_one_line(&self.repo), "the dispatch names no repository");
        require!(
            self.runtime != AUTO || (self.model.is_none() && self.effort.is_none()),
            "with the runtime `auto` the receiver picks the model and effort; leave them out"
        );
        require!((1..=120).contains(&self.minutes()), "timeout_minutes must be from 1 to 120");
        require!(self.base.as_deref().is_none_or(is_commit_id), "base must be a commit's 40 lower-case hex digits");
        self.paths = normal_paths(&self.paths)?;
        Ok(self)
    }

    pub fn minutes(&self) -> u32 {
        self.timeout_minutes.unwrap_or(DEFAULT_TIMEOUT_MINUTES)
    }

    pub fn attach(&self, task: &mut Envelope) {
        task.dispatch = Some(Box::new(json!(self)));
    }
}

/// What became of a dispatch.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Outcome {
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runtime: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// Written for the sender to read, and never relied on: the sender runs its own gates.
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub gate: Option<Gate>,
    #[serde(skip_deserializing, skip_serializing_if = "Vec::is_empty")]
    pub usage: Vec<Usage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pushed: Option<Pushed>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Gate {
    pub status: Status,
    pub logs: Vec<GateLog>,
}

#[derive(Debug, Clone, Serialize)]
pub struct GateLog {
    pub phase: String,
    pub exit: Option<i32>,
    pub sha256: String,
}

#[derive(Debug, Clone, Serialize)]
pub struct Usage {
    pub attempt: usize,
    pub model: Option<String>,
    pub total_tokens: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Pushed {
    pub remote: String,
    #[serde(rename = "ref")]
    pub reference: String,
    pub commit: String,
}

impl Outcome {
    /// The outcome of work that did not run.
    pub fn new(status: Status) -> Self {
        Self { status, runtime: None, branch: None, base: None, commit: None, gate: None, usage: vec![], pushed: None }
    }

    pub fn parse(mail: &Envelope) -> Result<Self> {
        let json = mail.result.as_deref().ok_or_else(|| Error::Invalid("it is not the result of a dispatch".into()))?;
        Self::deserialize(json).map_err(|error| Error::Invalid(format!("its result is malformed: {error}")))
    }

    /// The result mail for `task`. A long report is cut, with a mark, so that the mail always fits the store.
    pub fn answer(&self, task: &Envelope, report: &str) -> Envelope {
        let kept = &report[..report.floor_char_boundary(100_000)];
        let mark =
            if kept.len() < report.len() { "\n\n[Cut here; the goal on the receiver has the rest.]" } else { "" };
        let mut mail = task.respond(Kind::Result, self.status.as_str(), &format!("{kept}{mark}"));
        mail.result = Some(Box::new(json!(self)));
        mail
    }
}

/// The branch that carries a task's work.
pub fn branch_of(task_id: &str) -> String {
    format!("relay/{task_id}")
}

pub(crate) fn is_commit_id(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// Patterns relative to a repository, with `/` between parts and no `.` part.
pub(crate) fn normal_paths(paths: &[String]) -> Result<Vec<String>> {
    require!(paths.len() <= MAX_PATHS, "there are more than {MAX_PATHS} paths; name a folder instead");
    let normal = |given: &String| {
        let path = given.trim().replace('\\', "/");
        let parts: Vec<_> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        let absolute = path.starts_with('/') || path.get(1..2) == Some(":");
        require!(
            !absolute && !parts.is_empty() && !parts.contains(&"..") && is_one_line(&path),
            "the path {given:?} must name files inside the repository, relative to its root"
        );
        Ok(parts.join("/") + if path.ends_with('/') { "/" } else { "" })
    };
    let paths = paths.iter().map(normal).collect::<Result<Vec<_>>>()?;
    Scope::new(&paths).map_err(|error| Error::Invalid(error.to_string()))?;
    Ok(paths)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unsound_orders_are_refused() {
        for (field, value) in [
            ("command", json!("make")),
            ("model", json!("--yolo")),
            ("timeout_minutes", json!(0)),
            ("timeout_minutes", json!(121)),
            ("base", json!("abc123")),
            ("paths", json!(["../x"])),
            ("paths", json!(["C:\\x"])),
            ("mode", json!("deploy")),
            ("repo", json!("")),
        ] {
            let mut order = json!({"runtime": "codex", "repo": "/r"});
            order[field] = value;
            assert!(Dispatch::parse(&order).is_err(), "{order}");
        }
        let order = Dispatch::parse(&json!({"runtime": "auto", "repo": "/r", "paths": ["./a//b/"]})).unwrap();
        assert_eq!((order.minutes(), order.paths), (30, vec!["a/b/".to_owned()]));
    }

    #[test]
    fn a_huge_report_still_fits() {
        let task = Envelope::new("a", "b", Kind::Task, "s", "");
        let mail = Outcome::new(Status::Ok).answer(&task, &"\u{1}".repeat(2 << 20)).seal(None).unwrap();
        assert!(mail.body.ends_with("the rest.]"));
    }
}
