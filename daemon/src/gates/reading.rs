//! What a gate's log says: whether any test passed, and which failed.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use regex::Regex;

const MOST_FAILURES: usize = 1000;
/// A test runner says nothing of interest in a longer line.
const LONGEST_LINE: usize = 500;

/// In each alternative, at most one group matches.
fn pattern(alternatives: &[&str]) -> Regex {
    Regex::new(&alternatives.join("|")).expect("a constant that the tests compile")
}

fn group<'a>(found: &regex::Captures<'a>) -> Option<&'a str> {
    found.iter().skip(1).flatten().next().map(|group| group.as_str())
}

fn find<'a>(pattern: &Regex, line: &'a str) -> Option<&'a str> {
    group(&pattern.captures(line)?)
}

static COLOUR: LazyLock<Regex> = LazyLock::new(|| pattern(&[r"\x1b\[[0-9;?]*[A-Za-z]"]));
/// What pnpm puts before each line of a workspace's package.
static PACKAGE: LazyLock<Regex> = LazyLock::new(|| pattern(&[r"^(\S+) test(?::\S+)?:(?: |$)"]));

/// Runners print these once for each failure, so the same name twice is two tests, as in two crates.
static FAILED_ONCE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&[
        // Cargo, Cargo with --quiet, and a test program that crashed. nextest repeats the first, indented.
        r"^test (.+) \.\.\. FAILED$",
        r"^(\S.*) --- FAILED$",
        r"^ +process didn't exit successfully: `(\S*/deps/\S+)-[0-9a-f]{16}[ `]",
        // pytest
        r"^(?:FAILED|ERROR|SUBFAILED.*?) ([^ (]+\.py|[^ (]+::[^ \[]+(?:\[.*?\])?)(?: - .*)?$",
        // unittest
        r"^(?:FAIL|ERROR): ([^ ]+ \(.+\).*)$",
        // Go: a test, and its package, which can also fail with no test named
        r"^ *--- FAIL: ([^ ]+)",
        r"^FAIL\t([^\t]+)",
        // TAP
        r"^ *not ok [0-9]+ (?:- )?((?:[^#\\]|\\.)+?)(?: # time=.*)?$",
        // Bun
        r"^# (Unhandled error between tests)$",
    ])
});

/// Runners may print these again in a summary.
static FAILED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&[
        // nextest
        r"^ *(?:FAIL|FAIL \+ LEAK|LEAK-FAIL|SIG[A-Z]+|ABORT|TIMEOUT) \[ *[0-9.]+s\] (?:\([^)]+\) )?(.+)$",
        // Node
        r"^ *✖ (.+) \([0-9.]+m?s\)$",
        // Bun, which leaves out a time that is too short
        r"^\(fail\) (.+?)(?: \[[0-9.]+m?s\])?$",
        // Vitest
        r"^ *FAIL +(.+ > .+|.+ \[ .+ \])$",
        // RSpec
        r"^rspec [^ ]+ # (.+)$",
    ])
});

/// Jest names a file, and then its failures.
static JEST_FILE: LazyLock<Regex> = LazyLock::new(|| pattern(&[r"^ ?FAIL +(.+?)(?: \([0-9.]+ m?s.*\))?$"]));
/// After `N failing`, Mocha numbers each failure, and gives its titles a line each up to a colon.
static MOCHA_LIST: LazyLock<Regex> = LazyLock::new(|| pattern(&[r"^  [0-9]+ failing$"]));
static MOCHA_ITEM: LazyLock<Regex> = LazyLock::new(|| pattern(&[r"^  [0-9]+\) (.+)$"]));

/// A count of tests, from which those of [`NOT_PASSED`] are taken away.
static COUNTED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&[
        r"(?:^|[ (])([0-9]+) (?:passed|passing|pass$|examples?,)",
        r"^(?:#|ℹ) pass ([0-9]+)$",
        r"^Ran ([0-9]+) tests? in ",
        r"^(?:\[[A-Z]+\] )?Tests run: ([0-9]+)",
        r"^1\.\.(0)\b",
    ])
});
/// From the runners that count all tests together: unittest, RSpec and Maven.
static SUMMARY: LazyLock<Regex> =
    LazyLock::new(|| pattern(&[r"^(?:OK|FAILED) \(", r"^[0-9]+ examples?, ", r"^(?:\[[A-Z]+\] )?Tests run: "]));
static NOT_PASSED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&[
        r"(?:\(|, )(?:failures|errors|skipped)=([0-9]+)",
        r", ([0-9]+) (?:failures?|pending)",
        r", (?:Failures|Errors|Skipped): ([0-9]+)",
    ])
});
/// One test or package that passed, in Go or TAP.
static PASSED: LazyLock<Regex> = LazyLock::new(|| pattern(&[r"^ok +\t", r"^--- PASS: ", r"^ok [0-9]+"]));

/// Runners that say these exit with 0.
static NONE_RAN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&[
        // Go, TAP, pytest, and Jest and Vitest
        r"\[no (?:test files|tests to run)\]$",
        r"^ok [0-9]+.* # (?i:skip|todo)",
        r"^(?:=+ )?[0-9]+ skipped.* in [0-9.]+s",
        r"^Tests:? +[0-9]+ (?:skipped|todo)",
        r"^No test.* found, exiting with code 0",
    ])
});
/// Runners that say these exit with an error.
static NONE_FOUND: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&[
        "no tests ran|NO TESTS RAN|No tests found|No test files found|no test specified|^error: no tests to run",
        r"^(?:=+ )?[0-9]+ deselected.* in [0-9.]+s",
    ])
});

fn is_complaint(line: &str) -> bool {
    ["error", "Error", "ERROR", "fail", "Fail", "FAIL", "panic"].iter().any(|sign| line.contains(sign))
}

/// What earlier lines say about the next one.
#[derive(Debug)]
enum Context {
    JestFile(String),
    /// With the titles so far of the failure that is being named.
    MochaList(Option<String>),
}

#[derive(Debug, Default)]
pub struct Reading {
    /// `None` until the runner gives a count. A test may be counted more than once.
    passed: Option<u64>,
    found_none: bool,
    named: Vec<String>,
    complaints: Vec<String>,
    /// By package, since their lines are mixed.
    contexts: HashMap<String, Context>,
}

impl Reading {
    /// Reads whole lines.
    pub fn push(&mut self, text: &str) {
        for line in text.lines().filter(|line| line.len() <= LONGEST_LINE) {
            let plain = if line.contains('\x1b') { COLOUR.replace_all(line, "") } else { line.into() };
            let whole = plain.trim_end();
            let (package, line) = match PACKAGE.captures(whole) {
                Some(found) => (group(&found).unwrap_or_default(), &whole[found[0].len()..]),
                None => ("", whole),
            };
            let is_read = self.name_failure(package, line) || self.count(line.trim_start());
            if !is_read && self.complaints.len() < MOST_FAILURES && is_complaint(line) {
                self.complaints.push(whole.trim_start().chars().take(200).collect());
            }
        }
    }

    /// Says whether the line names a failure.
    fn name_failure(&mut self, package: &str, line: &str) -> bool {
        let once = find(&FAILED_ONCE, line);
        let name = once.or_else(|| find(&FAILED, line)).map(String::from);
        let Some(name) = name.or_else(|| self.name_in_context(package, line)) else { return false };
        let name = if package.is_empty() { name } else { format!("{package} › {name}") };
        if self.named.len() < MOST_FAILURES && (once.is_some() || !self.named.contains(&name)) {
            self.named.push(name);
        }
        true
    }

    fn name_in_context(&mut self, package: &str, line: &str) -> Option<String> {
        let file = find(&JEST_FILE, line).map(|file| Context::JestFile(file.into()));
        let begun = file.or_else(|| MOCHA_LIST.is_match(line).then_some(Context::MochaList(None)));
        if let Some(context) = begun.filter(|_| self.contexts.len() < MOST_FAILURES) {
            self.contexts.insert(package.into(), context);
            return None;
        }
        match self.contexts.get_mut(package)? {
            Context::JestFile(file) => {
                let title = line.trim_start().strip_prefix("● ").filter(|title| *title != "Console")?;
                Some(format!("{file} › {title}"))
            }
            Context::MochaList(open) => {
                let titles = match find(&MOCHA_ITEM, line) {
                    Some(first) => first.into(),
                    None => format!("{} › {}", open.take()?, line.trim_start()),
                };
                let name = titles.strip_suffix(':').map(String::from);
                *open = Some(titles).filter(|titles| name.is_none() && titles.len() < LONGEST_LINE);
                name
            }
        }
    }

    /// Says whether the line is only about tests that passed or did not run.
    fn count(&mut self, line: &str) -> bool {
        let sum = |pattern: &Regex| {
            let counts = pattern.captures_iter(line).filter_map(|found| group(&found)?.parse().ok());
            counts.reduce(u64::saturating_add)
        };
        let before = self.passed.unwrap_or(0);
        if let Some(counted) = sum(&COUNTED) {
            self.passed = Some(before.saturating_add(counted));
        }
        if SUMMARY.is_match(line) {
            self.passed = self.passed.map(|passed| passed.saturating_sub(sum(&NOT_PASSED).unwrap_or(0)));
        } else if NONE_RAN.is_match(line) {
            self.passed.get_or_insert(0);
            return true;
        } else if NONE_FOUND.is_match(line) {
            self.passed.get_or_insert(0);
            self.found_none = true;
            return true;
        } else if PASSED.is_match(line) {
            self.passed = Some(before.saturating_add(1));
            return true;
        }
        false
    }

    /// Whether the runner says that it ran no test, and `succeeded` or failed for that reason alone.
    pub fn ran_nothing(&self, succeeded: bool) -> bool {
        self.passed == Some(0) && self.named.is_empty() && (succeeded || self.found_none)
    }

    pub fn passed_any(&self) -> bool {
        self.passed > Some(0)
    }

    /// The failing tests or, from a tool that names none, the lines in which it complains.
    pub fn failures(&self) -> &[String] {
        if self.named.is_empty() { &self.complaints } else { &self.named }
    }
}

/// Those of `now` that `before` does not account for.
pub fn new_failures<'a>(before: &[String], now: &'a [String]) -> Vec<&'a String> {
    let mut known = BTreeMap::<_, usize>::new();
    for failure in before {
        *known.entry(identity(failure)).or_default() += 1;
    }
    let mut is_known = |failure: &str| {
        let left = known.get_mut(&identity(failure)).filter(|left| **left > 0);
        left.map(|left| *left -= 1).is_some()
    };
    now.iter().filter(|failure| !is_known(failure)).collect()
}

/// Line numbers, counts and times do not tell two complaints apart, or two of Rust's documentation tests. In any other
/// test's name, a number does.
fn identity(failure: &str) -> String {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern(&[r"(^|[ :(,])[0-9][0-9.]*"]));
    let has_positions = is_complaint(failure) || failure.contains(" (line ");
    if has_positions { NUMBER.replace_all(failure, "$1#").into() } else { failure.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(log: &str) -> Reading {
        let mut reading = Reading::default();
        reading.push(log);
        reading
    }

    /// Each file in `logs` holds runs of one real runner, less their stack traces: `>>> ` and what the run comes to,
    /// its output, and its exit code.
    #[test]
    fn real_runners_are_read_rightly() {
        let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/gates/logs")).unwrap();
        let logs: String = files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect();
        let runs: Vec<_> = logs.split(">>> ").filter_map(|run| run.split_once('\n')).collect();
        let misread = runs.iter().filter_map(|(expected, log)| {
            let (reading, succeeded) = (read(log), log.contains("[exit 0]"));
            let found = match (succeeded, reading.passed_any()) {
                _ if reading.ran_nothing(succeeded) => "no test ran".into(),
                (true, true) => "passed".into(),
                (_, any) => {
                    let passed = if any { "some" } else { "none" };
                    format!("{passed} passed; failed: {}", reading.failures().join(" | "))
                }
            };
            (found != *expected).then(|| format!("{found}\nand not\n{expected}\nin\n{log}"))
        });
        let misread: String = misread.collect();
        assert!(!runs.is_empty() && misread.is_empty(), "{misread}");
    }

    #[test]
    fn a_run_is_empty_only_if_every_runner_in_it_says_so() {
        let cargo = |count| format!("test result: ok. {count} passed; 0 failed; 2 ignored\n");
        let go = "?   \tm/a\t[no test files]\nok  \tm/c\t(cached)\n";
        for log in [&(cargo(3) + &cargo(0)), go, "10 checked, 0 failed", "all good", ""] {
            assert!(!read(log).ran_nothing(true), "{log}");
        }
        assert!(!read(&cargo(0)).ran_nothing(false));
    }

    #[test]
    fn only_a_further_failure_is_new() {
        let before = read("a.ts(3,1): error TS2304: no x\nFound 1 error.");
        let moved = read("a.ts(9,1): error TS2304: no x\nFound 1 error.");
        let doubled = read("a.ts(3,1): error TS2304: no x\na.ts(4,1): error TS2304: no x");
        assert!(new_failures(before.failures(), moved.failures()).is_empty());
        assert_eq!(new_failures(before.failures(), doubled.failures()), ["a.ts(4,1): error TS2304: no x"]);
        assert_eq!(new_failures(&["case 1".into()], &["case 2".into()]), ["case 2"]);
        assert!(new_failures(&["src/a.rs - f (line 1)".into()], &["src/a.rs - f (line 9)".into()]).is_empty());
    }
}
