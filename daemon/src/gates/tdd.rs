//! The proof that a change's tests test it: green before, red with the new tests alone, green with the whole.

use muster_protocol::{Check, CheckOutcome, CheckSource, Finding, Gate, GateRun};
use tree_sitter::{Node, Parser};

use super::{Obstacle, base, prepare, run};
use crate::project::is_test_path;
use crate::task::{Halt, Place, Task};

/// Proves `commit`, whose gates gave `checks`, against its parent `input`. It leaves the worktree elsewhere.
pub async fn prove(task: &mut Task, place: &Place, input: &str, commit: &str, checks: &[Check]) -> Result<Check, Halt> {
    let mut gates = task.context.config.all_gates();
    gates.retain(|gate| checks.iter().any(|check| check.name == gate.name && !check.runs.is_empty()));
    if gates.iter().any(|gate| gate.name == "test") {
        gates.retain(|gate| gate.name == "test");
    }
    let mut runs = Vec::new();
    let (outcome, summary) = steps(task, place, &gates, (input, commit), checks, &mut runs).await?;
    let findings = Vec::from_iter((outcome == CheckOutcome::Reject).then(|| Finding::blocking(summary)));
    Ok(Check { commit: Some(commit.into()), findings, runs, ..Check::new(CheckSource::Gate, "tdd", outcome, summary) })
}

async fn steps(
    task: &mut Task,
    place: &Place,
    gates: &[Gate],
    (input, commit): (&str, &str),
    checks: &[Check],
    runs: &mut Vec<GateRun>,
) -> Result<(CheckOutcome, &'static str), Halt> {
    use CheckOutcome::{Error, Flaky, Pass, Reject, Untested};
    let last_run =
        |check: &Check, phase: &str| check.runs.last().map(|run| GateRun { phase: phase.into(), ..run.clone() });
    if gates.is_empty() {
        return Ok((Error, "`tdd` needs a test command: set `test` in .muster.toml"));
    }
    for gate in gates {
        let before = base::try_on(task, place, gate, input).await?;
        runs.extend(before.as_ref().and_then(|check| last_run(check, "base")));
        if !before.is_some_and(|check| matches!(check.outcome, Pass | Flaky | Untested)) {
            return Ok((Error, "`tdd` needs tests that pass before the change, and they do not; mend them first"));
        }
    }

    if !check_out_tests_alone(task, place, input, commit).await? {
        return Ok((Reject, "The change adds no test. Add one that fails without the rest of the change."));
    }
    if matches!(prepare(task, place).await?, Some(Obstacle::Setup(_))) {
        return Ok((Error, "The new tests could not be run without the rest of the change"));
    }
    let mut is_red = false;
    for gate in gates {
        let run = run::once(task, place, gate, "red").await?;
        is_red |= run.is_red();
        runs.push(run.record);
    }
    if !is_red {
        return Ok((Reject, "The new tests pass without the rest of the change. Add one that fails without it."));
    }

    let after: Vec<_> = checks.iter().filter(|check| gates.iter().any(|gate| gate.name == check.name)).collect();
    runs.extend(after.iter().filter_map(|check| last_run(check, "green")));
    Ok(match after.iter().all(|check| matches!(check.outcome, Pass | Flaky)) {
        true => (Pass, "The new tests fail without the rest of the change, and pass with it"),
        false => (Reject, "The tests must run and pass with the whole change."),
    })
}

/// Puts `input` in the worktree with only the tests of `commit`. False if those are no different.
async fn check_out_tests_alone(task: &mut Task, place: &Place, input: &str, commit: &str) -> Result<bool, Halt> {
    let workspace = task.workspace()?;
    let (mut paths, mut sources, mut has_tests) = (Vec::new(), Vec::new(), false);
    for change in workspace.changes(input, commit).await? {
        let Some(path) = change.new_path else { continue };
        if is_test_path(&path) {
            has_tests |= change.old_blob != change.new_blob;
            paths.extend(change.old_path.into_iter().filter(|old| *old != path).chain([path.clone()]));
        } else if path.ends_with(".rs") {
            let read = async |commit| workspace.read(commit, &path).await.map(Option::unwrap_or_default);
            let (old, new) = (read(input).await?, read(commit).await?);
            let (old, new) =
                (Rust::split(&String::from_utf8_lossy(&old))?, Rust::split(&String::from_utf8_lossy(&new))?);
            // A new program with its code left out would not build, whatever its tests say.
            if old.code.is_empty() && new.tests.is_empty() && new.code.contains("fn main(") {
                continue;
            }
            has_tests |= !new.tests.is_empty() && new.tests != old.tests;
            sources.push((place.folder.join(&path), old.with_tests_of(&new)));
            paths.push(path);
        }
    }
    if has_tests {
        task.move_to(&workspace.overlay(input, commit, paths).await?).await?;
        for (path, source) in sources {
            // Never through a link, which could lead out of the worktree.
            if path.symlink_metadata().is_ok_and(|file| file.is_file()) {
                std::fs::write(path, source)?;
            }
        }
    }
    Ok(has_tests)
}

/// A Rust file, which holds its tests beside its code.
#[derive(Default)]
struct Rust {
    code: String,
    tests: String,
    /// Its `mod name;` lines, without which the tests of a new file are not compiled.
    modules: Vec<String>,
}

impl Rust {
    fn split(source: &str) -> anyhow::Result<Self> {
        let mut parser = Parser::new();
        parser.set_language(&tree_sitter_rust::LANGUAGE.into())?;
        let tree = parser.parse(source, None).ok_or_else(|| anyhow::anyhow!("a Rust file could not be parsed"))?;
        let text = |node: Node| &source[node.byte_range()];
        let (mut file, mut start, mut is_test) = (Self::default(), 0, false);
        for node in tree.root_node().children(&mut tree.walk()).filter(|node| !node.kind().ends_with("comment")) {
            if node.kind() == "attribute_item" {
                is_test |=
                    ["#[test]", "::test", "cfg(test", "cfg(all(test"].iter().any(|sign| text(node).contains(sign));
                continue;
            }
            let item = &source[std::mem::replace(&mut start, node.end_byte())..node.end_byte()];
            if std::mem::take(&mut is_test) {
                file.tests += item;
                continue;
            }
            file.code += item;
            if node.kind() == "mod_item" && node.child_by_field_name("body").is_none() {
                file.modules.extend(node.child_by_field_name("name").map(|name| text(name).to_owned()));
            }
        }
        Ok(file)
    }

    fn with_tests_of(&self, new: &Self) -> String {
        let added = new.modules.iter().filter(|name| !self.modules.contains(name));
        let modules: String = added.map(|name| format!("\npub mod {name};")).collect();
        format!("{}{modules}\n{}\n", self.code, new.tests)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rust_file_gets_the_new_tests_and_keeps_the_old_code() {
        let old = Rust::split("fn f() -> u8 { 1 }\n#[cfg(test)]\nmod tests { fn old() {} }\n").unwrap();
        let new = Rust::split("mod b;\nfn f() -> u8 { 2 }\n#[cfg(test)]\n// why\nmod tests { fn new() {} }\n").unwrap();
        let alone = "fn f() -> u8 { 1 }\npub mod b;\n\n#[cfg(test)]\n// why\nmod tests { fn new() {} }\n";
        assert_eq!(old.with_tests_of(&new), alone);
    }
}
