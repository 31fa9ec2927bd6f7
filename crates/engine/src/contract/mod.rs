//! Contracts: all that a runtime is told. The words are in `templates/`.

mod coordinator;
mod worker;

use std::fmt::Write;
use std::sync::LazyLock;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, UndefinedBehavior};
use muster_protocol::{Check, CheckOutcome, Material, MaterialBody};

use crate::Run;

macro_rules! templates {
    ($($name:literal),+) => { [$(($name, include_str!(concat!("../../templates/", $name, ".md")))),+] };
}

static TEMPLATES: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let sources = templates![
        "chat",
        "conflict",
        "decision",
        "execute",
        "fit",
        "lessons",
        "persist",
        "pick",
        "plan",
        "plan-fields",
        "progress",
        "pull-request",
        "results",
        "step",
        "summary",
        "verify"
    ];
    let mut environment = Environment::new();
    let syntax = SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build();
    environment.set_syntax(syntax.expect("the syntax settings are valid"));
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    for (name, source) in sources {
        environment.add_template(name, source).expect("the templates are valid");
    }
    environment
});

pub(crate) fn render(name: &str, values: serde_json::Value) -> String {
    let rendered = TEMPLATES.get_template(name).and_then(|template| template.render(Serde(&values)));
    rendered.expect("each template is given its values")
}

fn text(title: impl Into<String>, body: impl Into<String>) -> Material {
    Material { title: title.into(), body: MaterialBody::Text(body.into()) }
}

/// A check in words, with each finding.
pub(crate) fn spell_out(check: &Check) -> String {
    let mut out = format!("{} ({}): {}", check.name, check.source, check.outcome.as_str().replace('_', " "));
    // A command's output is both its reason and its one finding.
    if !check.summary.trim().is_empty() && !check.findings.iter().any(|finding| finding.problem == check.summary.trim())
    {
        let _ = write!(out, "\n{}", check.summary.trim());
    }
    for finding in &check.findings {
        let place = match (&finding.path, finding.line) {
            (Some(path), Some(line)) => format!("{path}:{line}: "),
            (Some(path), None) => format!("{path}: "),
            _ => String::new(),
        };
        let weight = if finding.blocking { "" } else { "(not blocking) " };
        let _ = write!(out, "\n- {weight}{place}{}", finding.problem);
    }
    for run in &check.runs {
        let exit = run.exit_code.map_or("none".into(), |code| code.to_string());
        let _ =
            write!(out, "\nRan `{}` ({}): exit code {exit}, log SHA-256 {}", run.command, run.phase, run.log.sha256);
    }
    out
}

/// Checks as material, each with the log of its last run. Guards that found nothing are left out.
fn evidence<'a>(title: &str, checks: impl IntoIterator<Item = &'a Check>) -> Vec<Material> {
    let says_something =
        |check: &&Check| check.outcome != CheckOutcome::Pass || !check.findings.is_empty() || !check.runs.is_empty();
    let checks: Vec<_> = checks.into_iter().filter(says_something).collect();
    if checks.is_empty() {
        return Vec::new();
    }
    let words = checks.iter().map(|check| spell_out(check)).collect::<Vec<_>>().join("\n\n");
    let logs = checks.iter().filter_map(|check| {
        let log = check.runs.last()?.log.clone();
        Some(Material { title: format!("{title}: log of {}", check.name), body: MaterialBody::Artifact(log) })
    });
    std::iter::once(text(title, words)).chain(logs).collect()
}

impl Run {
    /// The goal, with what the person has asked for since.
    fn background(&self) -> String {
        let brief = &self.row.brief;
        let later = brief.follow_ups.iter().map(|text| format!("\n\nAsked for since: {text}"));
        (brief.goal.clone() + &later.collect::<String>()).trim().to_owned()
    }

    fn attachments(&self) -> impl Iterator<Item = Material> {
        let attachments = self.row.brief.attachments.iter();
        attachments.map(|file| Material {
            title: format!("Attachment: {}", file.name),
            body: MaterialBody::Artifact(file.clone()),
        })
    }
}
