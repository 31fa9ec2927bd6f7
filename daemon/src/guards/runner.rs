//! Changes to how tests are run: scripts, runners' settings and CI.
//!
//! Each kind of file is reduced to the settings that govern tests. Losing or altering one is a change. A new one is a
//! change only if it can narrow what runs, so that adding a package, a dependency or a CI job is not.

use std::sync::LazyLock;

use muster_protocol::Finding;
use regex::Regex;
use serde_json::Value;

use super::finding;

static NARROWS: LazyLock<Regex> = LazyLock::new(|| {
    let words = "ignore|exclude|deselect|skip|norecursedirs|collect-only|pass-?with-?no-?tests|default-filter|default-members|\
        continue-on-error|allow_failure|modifyitems|testNamePattern|runner *=";
    let flags = r#"[ "'](-k|-m|--grep|-run)[ ="']|\|\| *(true|exit 0)|(test|tests|harness) *= *false"#;
    Regex::new(&format!("(?i-u){words}|{flags}")).expect("the pattern is valid")
});

/// Each side is a path, empty if there is no such file, and its text.
pub fn changes(old: (&str, &str), new: (&str, &str)) -> Vec<Finding> {
    let (before, after) = (settings(old), settings(new));
    let lost = before.iter().find(|setting| !after.contains(setting) && !setting.contains("no test specified"));
    let narrowing = || after.iter().find(|setting| !before.contains(setting) && NARROWS.is_match(setting));
    let shown = |setting: &String| setting.chars().take(120).collect::<String>();
    let problem = match lost {
        Some(setting) => Some(format!("How tests run has changed: `{}` was altered or removed.", shown(setting))),
        None => narrowing().map(|setting| format!("How tests run has changed: `{}` was added.", shown(setting))),
    };
    Vec::from_iter(problem.map(|problem| finding(if new.0.is_empty() { old.0 } else { new.0 }, None, problem)))
}

fn settings((path, text): (&str, &str)) -> Vec<String> {
    let (name, text) = (path.rsplit('/').next().unwrap_or(path), text.trim_start_matches('\u{feff}'));
    let is_config = |tool: &&str| {
        name.strip_prefix(*tool).is_some_and(|rest| rest.starts_with(".config.") || rest.starts_with(".workspace."))
    };
    let is_ci = path.starts_with(".github/workflows/") || path.starts_with(".ci/") || name == ".gitlab-ci.yml";
    let runs_tests = |line: &String| {
        let mut words = line.split(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_');
        !line.contains("name:")
            && words.any(|word| {
                ["test", "pytest", "nextest", "vitest", "jest", "tox", "continue-on-error", "allow_failure"]
                    .contains(&word)
            })
    };
    match name {
        "package.json" => picked(serde_json::from_str(text).ok(), |key| {
            ["scripts.test", "scripts.pretest", "jest.", "mocha.", "ava."].iter().any(|start| key.starts_with(start))
        }),
        "pyproject.toml" => {
            picked(toml::from_str(text).ok(), |key| key.starts_with("tool.pytest.") && !key.ends_with(".markers"))
        }
        "Cargo.toml" => picked(toml::from_str(text).ok(), |key| {
            let switches = [
                "lib.test",
                "lib.doctest",
                "lib.harness",
                "bin.test",
                "test.test",
                "test.harness",
                "package.autotests",
            ];
            switches.contains(&key) || key.starts_with("workspace.default-members") || key == "workspace.exclude"
        }),
        "config.toml" if path.ends_with(".cargo/config.toml") => {
            picked(toml::from_str(text).ok(), |key| key.ends_with(".runner"))
        }
        "nextest.toml" => picked(toml::from_str(text).ok(), |_| true),
        ".muster.toml" => picked(toml::from_str(text).ok(), |key| {
            key == "test" || key.starts_with("gates.") || key.starts_with("guards.")
        }),
        "pytest.ini" | ".pytest.ini" | "tox.ini" | "setup.cfg" => {
            section(text, |line| line.starts_with('['), |line| line.contains("pytest]") || line == "[testenv]")
        }
        "conftest.py" => lines(text)
            .filter(|line| {
                ["collect_ignore", "def pytest_collection_modifyitems", "def pytest_ignore_collect"]
                    .iter()
                    .any(|start| line.starts_with(start))
            })
            .collect(),
        "Makefile" | "GNUmakefile" | "makefile" | "justfile" => {
            let recipes = section(
                text,
                |line| !line.starts_with(['\t', ' ']),
                |line| ["test:", "tests:", "check:"].iter().any(|target| line.starts_with(target)),
            );
            // A runner can have any name, so every line counts but plain chores.
            let is_chore = |line: &str| {
                !line.contains([';', '&', '|'])
                    && ["echo ", "mkdir ", "rm "].iter().any(|chore| line.starts_with(chore))
            };
            let commands = recipes.iter().map(|line| line.trim_start_matches('@'));
            commands.filter(|line| !is_chore(line)).map(String::from).collect()
        }
        _ if ["jest", "vitest", "playwright"].iter().any(is_config) || name.starts_with(".mocharc") => {
            let selects = |line: &String| {
                NARROWS.is_match(line)
                    || ["include", "testMatch", "testDir", "testRegex", "roots", "spec"]
                        .iter()
                        .any(|key| line.contains(key))
            };
            lines(text).filter(selects).collect()
        }
        _ if is_ci => lines(text).filter(runs_tests).collect(),
        _ => Vec::new(),
    }
}

/// The lines that say something, with their spacing evened out.
fn lines(text: &str) -> impl Iterator<Item = String> {
    let lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    lines.filter(|line| !line.is_empty() && !line.starts_with(['#', ';']) && !line.starts_with("//"))
}

/// The lines under each heading that is `wanted`.
fn section(text: &str, is_heading: fn(&str) -> bool, wanted: fn(&str) -> bool) -> Vec<String> {
    let mut inside = false;
    let body = text.lines().filter(|line| {
        let heading = !line.trim().is_empty() && !line.starts_with('#') && is_heading(line);
        if heading {
            inside = wanted(line.trim_end());
        }
        inside && !heading
    });
    body.flat_map(lines).collect()
}

/// A document's values as `dotted.key = value`, one for each entry of a list.
fn picked(document: Option<Value>, wanted: fn(&str) -> bool) -> Vec<String> {
    let mut settings = Vec::new();
    let mut stack = Vec::from_iter(document.map(|document| (String::new(), document)));
    while let Some((key, value)) = stack.pop() {
        match value {
            Value::Object(fields) => {
                stack.extend(
                    fields
                        .into_iter()
                        .map(|(name, value)| (format!("{key}.{name}").trim_start_matches('.').into(), value)),
                );
            }
            Value::Array(items) => stack.extend(items.into_iter().map(|item| (key.clone(), item))),
            value if wanted(&key) => settings.push(format!("{key} = {value}")),
            _ => {}
        }
    }
    settings
}
