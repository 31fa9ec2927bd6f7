//! Commands that build or test Muster itself cannot run inside its tests, so what they name is looked up.

use std::process::Command;
use std::sync::LazyLock;

use muster_testkit::Output;
use serde_json::Value;

use super::page::root;

/// Says whether this is such a command, and fails if it names something that is not there.
pub fn check(command: &str) -> bool {
    let words = shlex::split(command).unwrap_or_default();
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    let exists = match words[..] {
        ["make", ..] => make(&words[1..]),
        ["cargo", "build" | "doc" | "run" | "test", ..] => cargo(&words[2..]),
        [script, ..] if script.starts_with("scripts/bench") => root().join(script).exists(),
        _ => return false,
    };
    assert!(exists, "a target, variable, package or script is missing for: {command}");
    assert!(!words.iter().any(|word| word.contains([';', '&', '|'])), "give it a line of its own: {command}");
    true
}

fn make(words: &[&str]) -> bool {
    let makefile = std::fs::read_to_string(root().join("Makefile")).unwrap();
    words.iter().all(|word| match word.split_once('=') {
        Some((variable, _)) => makefile.contains(variable),
        None => makefile.contains(&format!("\n{word}:")),
    })
}

fn cargo(words: &[&str]) -> bool {
    static METADATA: LazyLock<Value> = LazyLock::new(|| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1"]).current_dir(root());
        Output::from(cargo.output().unwrap()).success().json()
    });
    let is_named = |item: &Value, options: [&str; 2]| {
        words.windows(2).filter(|pair| options.contains(&pair[0])).all(|pair| item["name"] == pair[1])
    };
    let packages = METADATA["packages"].as_array().unwrap().iter();
    packages
        .filter(|package| is_named(package, ["-p", "--package"]))
        .flat_map(|package| package["targets"].as_array().unwrap())
        .any(|target| is_named(target, ["--example", "--test"]))
}

#[test]
fn what_is_missing_is_noticed() {
    assert!(make(&["run", "GOAL=x"]) && !make(&["walk"]) && !make(&["run", "SPEED=1"]));
    assert!(cargo(&["-p", "muster-agent", "--example", "basic"]) && !cargo(&["-p", "muster", "--example", "basic"]));
}
