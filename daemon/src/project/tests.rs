use muster_testkit::Repo;

use super::*;

const PACKAGE: (&str, &str) =
    ("package.json", r#"{"scripts": {"test": "x", "lint": "y"}, "dependencies": {"a": "1"}}"#);
const PROJECT: &str = "[project]\nname = 'a'\n[project.optional-dependencies]\ntest = ['pytest']\n";

fn commands(files: &[(&str, &str)]) -> [String; 2] {
    let repo = Repo::with_files(files);
    let mut config = ProjectConfig::default();
    fill(&mut config, repo.path(), &repo.head());
    let from_folder = detect(repo.path());
    assert_eq!((&config.setup, &config.test), (&from_folder.setup, &from_folder.test));
    [config.setup, config.test].map(|command| command.map(|command| command.to_string()).unwrap_or_default())
}

#[test]
fn the_lock_file_picks_the_javascript_tool() {
    for (lock, expected) in [
        (("package-lock.json", ""), ["npm ci --no-audit --no-fund", "npm test"]),
        (("pnpm-lock.yaml", ""), ["pnpm install --frozen-lockfile", "pnpm test"]),
        (("yarn.lock", "# yarn lockfile v1"), ["yarn install --frozen-lockfile", "yarn test"]),
        (("yarn.lock", "__metadata:"), ["yarn install --immutable", "yarn test"]),
        (("bun.lock", ""), ["bun install --frozen-lockfile", "bun run test"]),
    ] {
        assert_eq!(commands(&[PACKAGE, lock]), expected);
    }
    let workspace = commands(&[("package.json", "\u{feff}{}\r\n"), ("pnpm-workspace.yaml", "")]);
    assert_eq!(workspace, ["pnpm install", "pnpm --recursive --if-present run test"]);
    let stub = r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#;
    assert_eq!(commands(&[("package.json", stub)]), ["", ""]);
}

#[test]
fn python_projects_get_their_own_tool_and_their_test_extra() {
    let with = |other| commands(&[("pyproject.toml", PROJECT), (other, "")]);
    assert_eq!(with("uv.lock"), ["uv sync --frozen --extra test", "uv run --no-sync python -m pytest"]);
    assert_eq!(with("poetry.lock"), ["poetry install --no-interaction --extras test", "poetry run python -m pytest"]);
    let [setup, test] = with("requirements-dev.txt");
    assert!(setup.ends_with("pip install --quiet -r requirements-dev.txt -e '.[test]' pytest"), "{setup}");
    assert_eq!(test, ".venv/bin/python -m pytest");

    let undeclared = |test| commands(&[("uv.lock", ""), ("tests/test_a.py", test)])[1].clone();
    assert_eq!(undeclared("import unittest\n"), "uv run --no-sync python -m unittest discover -s tests");
    assert_eq!(undeclared("def test_a(): ...\n"), "uv run --no-sync --with pytest python -m pytest");
}

#[test]
fn several_ecosystems_add_up_and_make_fills_a_gap() {
    let both = commands(&[("Cargo.toml", ""), ("go.mod", ""), ("Makefile", "test:\n\ttrue\n")]);
    assert_eq!(both, ["cargo fetch && go mod download", "cargo test --workspace --no-fail-fast && go test ./..."]);
    assert_eq!(commands(&[("Makefile", "test := 1\r\nall check: x\r\n\ttrue\r\n")]), ["", "make check"]);
    let nested = commands(&[("my api/go.mod", ""), ("examples/go.mod", "")]);
    assert_eq!(nested, ["(cd 'my api' && go mod download)", "(cd 'my api' && go test ./...)"]);
}

#[tokio::test]
async fn a_persons_commands_win_and_advice_names_ignored_env_files() {
    let repo = Repo::with_files(&[PACKAGE, (".gitignore", ".env\n"), ("api/main.js", "")]);
    repo.write("api/.env", "A=1");
    let mut config = ProjectConfig { setup: Some(Command::Shell(String::new())), ..Default::default() };
    fill(&mut config, repo.path(), &repo.head());
    assert!(config.setup.as_ref().unwrap().is_empty());
    let advice = advice(repo.path(), &config).await;
    assert!(advice.contains("test = \"npm test\"") && advice.contains("copy = [\"api/.env\"]"), "{advice}");
    assert_eq!(detect(repo.path()).gates[0].run.to_string(), "npm run lint");
}
