//! Guards: what can be told from a diff alone, before a gate or a verifier is paid to look.

mod content;
mod file;
mod history;
mod placeholders;
mod runner;
mod scope;
mod suite;
mod syntax;

use anyhow::Result;
use muster_formats::redact::Redactor;
use muster_protocol::{Authoring, Check, CheckOutcome, CheckSource, Finding, GuardConfig};

pub use history::{Replayed, replay};

use crate::workspace::{Change, Workspace};
use file::File;

/// A check lists no more findings than this, and says how many there are.
const FINDINGS_SHOWN: usize = 50;

/// What one change is held to.
#[derive(Debug, Clone, Default)]
pub struct Rules {
    pub paths: Vec<String>,
    pub binding: bool,
    pub must_change: bool,
    pub may_change_tests: bool,
    pub waived: Vec<String>,
    pub config: GuardConfig,
    pub redactor: Redactor,
}

impl Rules {
    pub fn of(authoring: &Authoring, config: &GuardConfig, redactor: Redactor) -> Self {
        Self {
            paths: authoring.paths.clone(),
            binding: authoring.binding,
            must_change: authoring.must_change,
            may_change_tests: authoring.may_change_tests,
            waived: authoring.waived.clone(),
            config: config.clone(),
            redactor,
        }
    }
}

/// Judges the `changes` that `commit` makes; `None` stands for no change. Guards that find nothing say nothing.
pub async fn check(workspace: &Workspace, commit: Option<&str>, changes: Vec<Change>, rules: Rules) -> Vec<Check> {
    let (workspace, waived) = (workspace.clone(), rules.waived.clone());
    let judged = crate::blocking(move || {
        let objects = workspace.objects()?;
        let files = changes.into_iter().map(|change| File::read(&objects, change, &rules.redactor));
        anyhow::Ok(judge(&files.collect::<Result<Vec<_>>>()?, &rules))
    });
    let unread = |error| vec![Check::new(CheckSource::Guard, "diff", CheckOutcome::Error, format!("{error:#}"))];
    let mut checks = judged.await.unwrap_or_else(unread);
    for check in &mut checks {
        check.commit = commit.map(str::to_owned);
        if check.outcome != CheckOutcome::Pass && waived.contains(&check.name) {
            check.outcome = CheckOutcome::Waived;
        }
    }
    checks
}

fn judge(files: &[File], rules: &Rules) -> Vec<Check> {
    use CheckOutcome::{NeedsApproval, Pass, Reject};
    let each = |of: fn(&File) -> &Vec<Finding>| Ok(files.iter().flat_map(of).cloned().collect());
    let unchanged = (rules.must_change && files.is_empty()).then(|| Finding::blocking("No file was changed."));
    let tests = [suite::weakened(files), files.iter().flat_map(|file| file.runner.clone()).collect()].concat();
    let guards: [(&str, CheckOutcome, &str, Result<Vec<Finding>>); 9] = [
        ("no-change", Reject, "The work has to change something", Ok(Vec::from_iter(unchanged))),
        (
            "scope",
            if rules.binding { Reject } else { Pass },
            "Changes outside the file scope",
            scope::excess(files, &rules.paths),
        ),
        ("blocked-paths", Reject, "Changes to paths that the project blocks", scope::blocked(files, &rules.config)),
        ("size", Reject, "The change is past the project's size limits", Ok(scope::oversized(files, &rules.config))),
        ("secrets", Reject, "Secrets were added", Ok(content::new_secrets(files))),
        ("conflict-markers", Reject, "Conflict markers were left in", each(|file| &file.markers)),
        ("placeholders", Reject, "Placeholder bodies were added", Ok(placeholders::added(files))),
        (
            "tests",
            if rules.may_change_tests { Pass } else { NeedsApproval },
            "Tests were deleted or disabled, or run differently",
            Ok(tests),
        ),
        ("dangerous-calls", Pass, "Calls that deserve a close look were added", each(|file| &file.dangers)),
    ];
    let check = |(name, outcome, summary, found): (&str, CheckOutcome, &str, Result<Vec<Finding>>)| match found {
        Err(error) => Some(Check::new(CheckSource::Guard, name, CheckOutcome::Error, format!("{error:#}"))),
        Ok(findings) if findings.is_empty() => None,
        Ok(mut findings) => {
            let count = findings.len();
            let summary = if count > FINDINGS_SHOWN { format!("{summary} ({count} in all)") } else { summary.into() };
            findings.truncate(FINDINGS_SHOWN);
            findings.iter_mut().for_each(|finding| finding.blocking = outcome != Pass);
            Some(Check { findings, ..Check::new(CheckSource::Guard, name, outcome, summary) })
        }
    };
    guards.into_iter().filter_map(check).collect()
}

fn finding(path: &str, line: Option<usize>, problem: impl Into<String>) -> Finding {
    Finding { path: Some(path.to_owned()), line: line.map(|line| line as u32), ..Finding::blocking(problem) }
}

#[cfg(test)]
mod deliveries;
