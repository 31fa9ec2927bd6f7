//! What a gate's log says: how many tests ran, and which failed.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

const MOST_FAILURES: usize = 1000;
/// A test runner says nothing of interest in a longer line.
const LONGEST_LINE: usize = 500;

fn pattern(alternatives: &[&str]) -> Regex {
    Regex::new(&alternatives.join("|")).expect("a constant that the tests compile")
}

static COLOUR: LazyLock<Regex> = LazyLock::new(|| pattern(&[r"\x1b\[[0-9;?]*[A-Za-z]"]));

/// The one group that matches is the test's name.
static FAILED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&[
        // Cargo, and Cargo with --quiet
        r"^test (.+) \.\.\. FAILED$",
        r"^---- (.+) stdout ----$",
        // nextest
        r"^FAIL \[ *[0-9.]+s\] (?:\([ 0-9/]+\) )?(.+)$",
        // pytest
        r"^(?:FAILED|ERROR) ([^ (]+\.py(?:::.+?)?)(?: - .*)?$",
        // unittest
        r"^(?:FAIL|ERROR): ([^ ]+ \(.+\))$",
        // Go
        r"^--- FAIL: ([^ ]+)",
        r"^FAIL\t(.+ \[(?:build|setup) failed\])$",
        // TAP
        r"^not ok [0-9]+ (?:- )?([^#]+)$",
        // Node and Bun
        r"^(?:✖|\(fail\)) (.+) [(\[][0-9.]+m?s[)\]]$",
        // Vitest and Jest
        r"^FAIL +(.+ > .+|.+ \[ .+ \])$",
        r"^● (.+)$",
        // RSpec
        r"^rspec [^ ]+ # (.+)$",
    ])
});

/// The one group that matches counts tests that ran.
static COUNT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&[
        r"(?:^|[ (])([0-9]+) (?:passed|failed|passing|failing|tests? run|examples?,)",
        r"^Ran ([0-9]+) tests?",
        r"^(?:#|ℹ) tests ([0-9]+)$",
        r"^Tests run: ([0-9]+)",
        r"^1\.\.([0-9]+)$",
    ])
});

/// Runners that say these exit with an error.
const NONE_FOUND: [&str; 5] =
    ["no tests ran", "NO TESTS RAN", "No tests found", "No test files found", "no test specified"];
const NONE_IN_PACKAGE: [&str; 2] = ["[no test files]", "[no tests to run]"];
const TROUBLE: [&str; 7] = ["error", "Error", "ERROR", "fail", "Fail", "FAIL", "panic"];

#[derive(Debug, Default)]
pub struct Reading {
    /// `None` until the runner gives a count.
    tests: Option<u64>,
    found_none: bool,
    named: Vec<String>,
    complaints: Vec<String>,
}

impl Reading {
    /// Reads whole lines.
    pub fn push(&mut self, text: &str) {
        for line in text.lines().filter(|line| line.len() <= LONGEST_LINE) {
            let plain = if line.contains('\x1b') { COLOUR.replace_all(line, "") } else { line.into() };
            self.read(plain.trim());
        }
    }

    fn read(&mut self, line: &str) {
        let group = |found: regex::Captures| found.iter().skip(1).flatten().next().map(|it| it.as_str().to_owned());
        if let Some(name) = FAILED.captures(line).and_then(group).filter(|name| name != "Console") {
            if self.named.len() < MOST_FAILURES && !self.named.contains(&name) {
                self.named.push(name);
            }
            return;
        }
        for count in COUNT.captures_iter(line).filter_map(group) {
            self.count(count.parse().unwrap_or(1));
        }
        if NONE_FOUND.iter().any(|sign| line.contains(sign)) {
            self.found_none = true;
            self.count(0);
        } else if NONE_IN_PACKAGE.iter().any(|sign| line.ends_with(sign)) {
            self.count(0);
        } else if line.starts_with("ok ") {
            self.count(1);
        } else if self.complaints.len() < MOST_FAILURES && TROUBLE.iter().any(|sign| line.contains(sign)) {
            self.complaints.push(line.chars().take(200).collect());
        }
    }

    fn count(&mut self, tests: u64) {
        self.tests = Some(self.tests.unwrap_or(0).saturating_add(tests));
    }

    /// Whether the runner says that it ran no test, and `succeeded` or failed for that reason alone.
    pub fn ran_nothing(&self, succeeded: bool) -> bool {
        self.tests == Some(0) && self.named.is_empty() && (succeeded || self.found_none)
    }

    /// Whether more tests ran than failed.
    pub fn passed_any(&self) -> bool {
        self.tests.is_some_and(|tests| tests > self.named.len() as u64)
    }

    /// The failing tests or, from a tool that names none, the lines in which it complains.
    pub fn failures(&self) -> &[String] {
        if self.named.is_empty() { &self.complaints } else { &self.named }
    }
}

/// Those of `now` that `before` does not account for. Line numbers, counts and times do not tell two failures apart.
pub fn new_failures<'a>(before: &[String], now: &'a [String]) -> Vec<&'a String> {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern(&[r"(^|[ :(,])[0-9][0-9.]*"]));
    let mut known = BTreeMap::<_, usize>::new();
    for failure in before {
        *known.entry(NUMBER.replace_all(failure, "$1#").into_owned()).or_default() += 1;
    }
    let mut is_known = |failure: &str| {
        let left = known.get_mut(&*NUMBER.replace_all(failure, "$1#")).filter(|left| **left > 0);
        left.map(|left| *left -= 1).is_some()
    };
    now.iter().filter(|failure| !is_known(failure)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(log: &str) -> Reading {
        let mut reading = Reading::default();
        reading.push(log);
        reading
    }

    #[test]
    fn failing_tests_are_named() {
        for (log, name) in [
            ("test a::b ... FAILED\ntest a::c ... ok\n---- a::b stdout ----\nerror: test failed", "a::b"),
            ("\x1b[31mFAILED\x1b[0m tests/test_a.py::test_b[1] - assert 1 == 2", "tests/test_a.py::test_b[1]"),
            ("ERROR tests/test_a.py\n1 error in 0.1s", "tests/test_a.py"),
            ("FAIL: test_b (test_a.A.test_b)\nFAILED (failures=1)", "test_b (test_a.A.test_b)"),
            ("    --- FAIL: TestAdd/zero (0.00s)\nFAIL\tm\t0.002s", "TestAdd/zero"),
            ("ok 1 - adds\nnot ok 2 - subtracts\nnot ok 3 - later # TODO", "subtracts"),
            ("✖ subtracts (1.2ms)\r\n✖ failing tests:", "subtracts"),
            (" FAIL  src/a.test.ts > sum > adds", "src/a.test.ts > sum > adds"),
            ("FAIL src/a.test.js\n  ● sum › adds\n  ● Console", "sum › adds"),
        ] {
            assert_eq!(read(log).failures(), [name], "{log}");
        }
    }

    #[test]
    fn a_run_of_no_tests_is_told_from_one_of_some() {
        let cargo = |count| format!("test result: ok. {count} passed; 0 failed; 2 ignored\n");
        let go = "?   \tm/a\t[no test files]\nok  \tm/b\t0.1s [no tests to run]\n";
        for log in [&cargo(0), go, "Ran 0 tests in 0.000s", "1..0\n# tests 0", "  0 passing (1ms)"] {
            assert!(read(log).ran_nothing(true), "{log}");
            assert!(!read(log).ran_nothing(false), "{log}");
        }
        assert!(read("===== no tests ran in 0.01s =====").ran_nothing(false));
        for log in [&(cargo(3) + &cargo(0)), &format!("{go}ok  \tm/c\t0.1s"), "all good", ""] {
            assert!(!read(log).ran_nothing(true), "{log}");
        }
    }

    #[test]
    fn only_a_further_complaint_is_new() {
        let before = read("a.ts(3,1): error TS2304: no x\nFound 1 error.");
        let moved = read("a.ts(9,1): error TS2304: no x\nFound 1 error.");
        let doubled = read("a.ts(3,1): error TS2304: no x\na.ts(4,1): error TS2304: no x");
        assert!(new_failures(before.failures(), moved.failures()).is_empty());
        assert_eq!(new_failures(before.failures(), doubled.failures()), ["a.ts(4,1): error TS2304: no x"]);
        assert_eq!(new_failures(&["test_1".into()], &["test_2".into()]), ["test_2"]);
    }
}
