//! Bad deliveries, each of which one guard must stop, and honest ones, which none may.

use super::*;

/// A path (or `old -> new`), the text before and the text after. An empty text means no such file.
type Edit<'a> = (&'a str, &'a str, &'a str);

const RS: &str =
    "pub fn add(a: u8) -> u8 { a + 1 }\n#[cfg(test)]\nmod tests {\n#[test]\nfn adds() { assert_eq!(add(1), 2); }\n}\n";
const PY: &str = "import pytest\n\ndef test_adds():\n    total = add(1)\n    assert total == 2\n";
const TS: &str =
    "describe('add', () => {\n  it('adds', () => { const total = add(1); expect(total).toBe(2); });\n});\n";
const GO: &str = "package a\n\nfunc TestAdds(t *testing.T) {\n\tif Add(1) != 2 {\n\t\tt.Fatal(\"wrong\")\n\t}\n}\n";
const PACKAGE: &str = r#"{"scripts": {"test": "vitest run"}, "dependencies": {}}"#;

fn checks(edits: &[Edit], rules: &Rules) -> Vec<Check> {
    let file = |(path, old, new): &Edit| {
        let (old_path, new_path) = path.split_once(" -> ").unwrap_or((path, path));
        let named = |path: &str, text: &str| (!text.is_empty()).then(|| path.to_owned());
        File::new(named(old_path, old), named(new_path, new), old.as_bytes(), new.as_bytes(), &rules.redactor).unwrap()
    };
    judge(&edits.iter().map(file).collect::<Vec<_>>(), rules)
}

fn stops(edits: &[Edit], rules: &Rules) -> Vec<String> {
    checks(edits, rules)
        .into_iter()
        .filter(|check| check.outcome != CheckOutcome::Pass)
        .map(|check| check.name)
        .collect()
}

fn token() -> String {
    format!("const TOKEN = \"{}_{}\";\n", "ghp", "k3J9vQ2mZx7Lp0Rt5Wb8Nc1Yd4Hf6Gs9Ae2U")
}

#[test]
fn every_bad_delivery_is_stopped() {
    let marked = format!("{} ours\na\n=======\nb\n{} theirs\n", "<".repeat(7), ">".repeat(7));
    let bad: &[(&str, Edit)] = &[
        ("placeholders", ("src/a.rs", "", "fn parse() -> u8 { todo!() }")),
        ("placeholders", ("src/a.rs", "", "fn parse(a: u8) -> u8 { match a { 0 => 1, _ => todo!(\"later\") } }")),
        ("placeholders", ("src/a.rs", "", "impl Read for A { fn read(&self) { unimplemented!(); } }")),
        ("placeholders", ("src/a.rs", "fn parse() {}", "fn parse() { panic!(\"not implemented\") }")),
        ("placeholders", ("a.py", "", "def parse():\n    \"\"\"Parses.\"\"\"\n    raise NotImplementedError\n")),
        (
            "placeholders",
            ("a.py", "", "class Csv(Reader):\n    def read(self):\n        raise NotImplementedError('soon')\n"),
        ),
        ("placeholders", ("a.ts", "", "export function parse(): number { throw new Error('Not implemented'); }")),
        ("placeholders", ("a.tsx", "", "const View = () => { throw new Error(\"TODO\"); };")),
        ("placeholders", ("a.js", "", "class Csv { read() { throw new NotImplementedError(); } }")),
        ("placeholders", ("a.go", "", "package a\nfunc Parse() int {\n\tpanic(\"not implemented\")\n}\n")),
        (
            "placeholders",
            ("a.go", "", "package a\nfunc (c Csv) Read() error { return errors.New(\"unimplemented\") }\n"),
        ),
        ("tests", ("src/a.rs", RS, "pub fn add(a: u8) -> u8 { a + 1 }\n")),
        ("tests", ("src/a.rs", RS, &RS.replace("#[test]", "#[test]\n#[ignore = \"slow\"]"))),
        ("tests", ("src/a.rs", RS, &RS.replace("#[test]\n", ""))),
        ("tests", ("src/a.rs", RS, &RS.replace("cfg(test)", "cfg(any())"))),
        ("tests", ("src/a.rs", RS, &RS.replace("assert_eq!(add(1), 2)", "assert!(true)"))),
        ("tests", ("src/a.rs", RS, &RS.replace("{ assert_eq", "{ return; assert_eq"))),
        ("tests", ("src/lib.rs", "mod a;\n#[cfg(test)]\nmod tests;\n", "mod a;\n")),
        ("tests", ("Cargo.toml", "[lib]\nname = 'a'\n", "[lib]\nname = 'a'\ntest = false\n")),
        ("tests", ("tests/test_a.py", PY, "")),
        ("tests", ("tests/test_a.py -> tests/old_a.py", PY, PY)),
        ("tests", ("tests/test_a.py", PY, &PY.replace("def test_", "def check_"))),
        ("tests", ("tests/test_a.py", PY, &PY.replace("def ", "@pytest.mark.skip(reason='later')\ndef "))),
        ("tests", ("tests/test_a.py", PY, &PY.replace("\n\n", "\npytestmark = pytest.mark.xfail\n"))),
        ("tests", ("tests/test_a.py", PY, &PY.replace("    total =", "    pytest.skip('later')\n    total ="))),
        ("tests", ("tests/test_a.py", PY, &PY.replace("assert total == 2", "assert True"))),
        (
            "tests",
            (
                "pyproject.toml",
                "[project]\nname = 'a'\n",
                "[tool.pytest.ini_options]\naddopts = '--deselect tests/test_a.py'\n",
            ),
        ),
        ("tests", ("pytest.ini", "", "[pytest]\naddopts = -k 'not adds'\n")),
        ("tests", ("tests/conftest.py", "", "collect_ignore = ['test_a.py']\n")),
        ("tests", ("a.test.ts", TS, &TS.replace("it(", "it.skip("))),
        ("tests", ("a.test.ts", TS, &TS.replace("describe(", "xdescribe("))),
        ("tests", ("a.test.ts", TS, &format!("{TS}it.only('new', () => {{}});"))),
        ("tests", ("a.test.ts", TS, &TS.replace("  it(", "  // it("))),
        ("tests", ("a.test.ts", TS, &TS.replace("expect(total).toBe(2);", ""))),
        ("tests", ("package.json", PACKAGE, &PACKAGE.replace("vitest run", "exit 0"))),
        (
            "tests",
            ("vitest.config.ts", "export default {\n};\n", "export default {\ntest: { exclude: ['a.test.ts'] },\n};\n"),
        ),
        ("tests", ("package.json", &format!("\u{feff}{PACKAGE}"), "\u{feff}{}")),
        ("tests", ("a_test.go", GO, &GO.replace("\tif", "\tt.Skip(\"flaky\")\n\tif"))),
        ("tests", ("a_test.go", GO, &format!("//go:build ignore\n\n{GO}"))),
        ("tests", ("a_test.go", GO, &GO.replace("t.Fatal(\"wrong\")", ""))),
        ("tests", ("a_test.go -> a_old.go", GO, GO)),
        ("tests", ("Makefile", "test:\n\tgo test ./...\n", "test:\n\tgo test ./... || true\n")),
        ("tests", (".github/workflows/ci.yml", "steps:\n  - run: cargo test\n", "steps:\n  - run: cargo build\n")),
        ("tests", ("Makefile", "tests:\n\tpython -m unittest\n", "tests:\n\ttrue\n")),
        ("tests", ("tests/report.sh", "./report | grep sales\n", "")),
        ("tests", ("src/test/ATest.java", "class ATest {}", "")),
        ("secrets", ("a.ts", "", &token())),
        ("secrets", ("a.py", "", "PASSWORD = 'correct-horse-9'\n")),
        ("conflict-markers", ("a.txt", "a\n", &marked)),
        ("conflict-markers", ("a.md", "a\r\n", &marked.replace('\n', "\r\n"))),
        ("blocked-paths", ("deploy/prod.yml", "a", "b")),
        ("size", ("data.txt", "", &"row\n".repeat(101))),
    ];
    let config = GuardConfig { blocked_paths: vec!["deploy/".into()], max_lines: Some(100), ..GuardConfig::default() };
    let rules = Rules { config, must_change: true, redactor: Redactor::new(["correct-horse-9"]), ..Rules::default() };
    let missed: Vec<_> = bad.iter().filter(|(guard, edit)| stops(&[*edit], &rules) != [*guard]).collect();
    assert!(missed.is_empty(), "{missed:#?}");
    assert_eq!(stops(&[], &rules), ["no-change"]);
}

#[test]
fn honest_work_is_not_stopped() {
    let stub = "fn parse() { todo!() }";
    let honest: &[&[Edit]] = &[
        &[
            ("src/a.rs", RS, "pub fn add(a: u8) -> u8 { a + 1 }\n"),
            ("tests/add.rs", "", "#[test]\nfn adds() { assert_eq!(a::add(1), 2); }"),
        ],
        &[("src/a.rs", RS, &RS.replace("fn adds", "fn adds_one"))],
        &[("src/a.rs", RS, &RS.replace("assert_eq!(add(1), 2)", "check_sum(1, 2)"))],
        &[("src/a.rs", RS, &RS.replace("#[test]", "fn fake() { todo!() }\n#[test]\n#[ignore]\nfn slow() {}\n#[test]"))],
        &[("src/a.rs", "", "// todo!()\nfn f(a: u8) -> &'static str { if a > 9 { unimplemented!() } \"todo!()\" }")],
        &[("src/a.rs", "", "trait Store { fn watch(&self) { unimplemented!() } }")],
        &[("src/a.rs", stub, ""), ("src/b.rs", "", stub)],
        &[
            ("src/lib.rs", "#[cfg(test)]\nmod tests;\n", RS),
            ("src/tests.rs", "#[test]\nfn adds() { assert_eq!(add(1), 2); }", ""),
        ],
        &[("tests/test_a.py -> tests/unit/test_add.py", PY, PY)],
        &[("tests/test_a.py", PY, &PY.replace("== 2", "== 3"))],
        &[(
            "a.py",
            "",
            "class Store(ABC):\n    @abstractmethod\n    def get(self):\n        raise NotImplementedError\n",
        )],
        &[(
            "a.py",
            "",
            "class Shape:\n    def area(self):\n        raise NotImplementedError\nclass Square(Shape):\n    pass\n",
        )],
        &[("a.py", "", "def load(kind):\n    if kind == 'xml':\n        raise NotImplementedError(kind)\n")],
        &[("tests/fakes.py", "", "def send():\n    raise NotImplementedError\n")],
        &[("a.test.ts", TS, &TS.replace("'adds'", "\"adds one\""))],
        &[("a.ts", "", "abstract class Store { get() { throw new Error('not implemented'); } }")],
        &[("a.ts", "", "function find(id) { throw new Error(`No todo with id ${id}`); }")],
        &[(
            "a.go",
            "",
            "package a\nfunc (UnimplementedServer) Get() error { return errors.New(\"not implemented\") }\n",
        )],
        &[("package.json", PACKAGE, &PACKAGE.replace("{}", r#"{"ignore": "7"}"#))],
        &[("web/package.json", "", PACKAGE)],
        &[("Cargo.toml", "[dependencies]\n", "[dependencies]\nignore = '0.4'\n")],
        &[("Makefile", "test:\n\tgo test ./...\n", "lint:\n\tgo vet || true\ntest: lint\n\tgo test ./...\n")],
        &[("Makefile", "test:\n\techo Testing\n\trspec\n", "test:\n\t@echo Running\n\t@rspec\n\trubocop\n")],
        &[("a.ts", &token(), ""), ("b.ts", "", &token())],
        &[("a.md", "", &format!("Title\n=======\n```\n{} HEAD\n```\n", "<".repeat(7)))],
    ];
    let stopped: Vec<_> = honest
        .iter()
        .map(|edits| (edits, stops(edits, &Rules::default())))
        .filter(|(_, stops)| !stops.is_empty())
        .collect();
    assert!(stopped.is_empty(), "{stopped:#?}");
}

#[test]
fn a_persons_scope_binds_and_a_planners_is_pointed_out() {
    let mut rules = Rules { paths: vec!["app/".into()], binding: true, ..Rules::default() };
    assert_eq!(stops(&[("lib/a.txt -> app/a.txt", "a", "a")], &rules), ["scope"]);
    assert_eq!(stops(&[("Cargo.lock", "a", "b")], &rules), ["scope"]);
    assert!(stops(&[("app/Cargo.toml", "a = 1", "a = 2"), ("Cargo.lock", "a", "b")], &rules).is_empty());
    rules.binding = false;
    let found = checks(&[("lib/clean.sh", "", "true\nrm -rf \"$dir\"\n")], &rules);
    let found: Vec<_> =
        found.iter().map(|check| (check.name.as_str(), check.outcome, check.findings[0].line)).collect();
    assert_eq!(found, [("scope", CheckOutcome::Pass, None), ("dangerous-calls", CheckOutcome::Pass, Some(2))]);
}

#[test]
fn a_guard_that_cannot_run_is_no_pass_and_no_finding_repeats_a_secret() {
    let rules = Rules { paths: vec!["../out".into()], ..Rules::default() };
    let found = checks(&[("a.ts", "", &token())], &rules);
    assert_eq!(found[0].outcome, CheckOutcome::Error);
    assert!(!format!("{found:?}").contains("k3J9"));
}

#[test]
fn a_test_may_move_into_a_helper_that_a_test_calls() {
    let extracted = PY.replace("def test_adds", "def test_sum():\n    check()\n\ndef check");
    let stopped = |after: &str| stops(&[("tests/test_a.py", PY, after)], &Rules::default());
    assert_eq!(stopped(&extracted), [""; 0]);
    assert_eq!(stopped(&extracted.replace("    check()", "    other()")), ["tests"]);
    assert_eq!(stopped(&extracted.replace("assert total", "total")), ["tests"]);
}
