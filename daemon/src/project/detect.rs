//! Setup and test commands for each ecosystem.

use muster_protocol::{Command, Gate};

use super::Detected;
use super::files::Files;

/// Scripts and make targets that usually check without changing anything.
const CHECKS: [&str; 6] = ["lint", "typecheck", "type-check", "check", "format:check", "build"];
const TEST_GROUPS: [&str; 4] = ["test", "tests", "testing", "dev"];
const NOT_PROJECTS: &str =
    "docs doc examples example samples fixtures test tests vendor third_party node_modules target";

#[derive(Default)]
struct Found {
    setup: Option<String>,
    test: Option<String>,
    checks: Vec<(String, String)>,
}

pub(super) fn detect(root: &Files) -> Detected {
    let mut found = ecosystems(root);
    if found.is_empty() {
        let is_project =
            |name: &&str| !name.starts_with(['.', '-']) && !NOT_PROJECTS.split_whitespace().any(|other| other == *name);
        for folder in root.folders().filter(is_project) {
            found.extend(ecosystems(&root.subfolder(folder)).into_iter().map(|inner| inner.inside(folder)));
        }
    }
    // A Makefile's `test` often wraps the same runner with tools that setup did not install, so it comes last.
    let make = make(root);
    let joined = |commands: Vec<String>| (!commands.is_empty()).then(|| commands.join(" && "));
    let setup = joined(found.iter().filter_map(|found| found.setup.clone()).collect());
    let test = joined(found.iter().filter_map(|found| found.test.clone()).collect()).or(make.test);

    let mut gates: Vec<Gate> = Vec::new();
    for (name, run) in found.into_iter().flat_map(|found| found.checks).chain(make.checks) {
        if gates.iter().all(|gate| gate.name != name) {
            gates.push(Gate {
                name,
                run: Command::Shell(run),
                cwd: None,
                paths: vec![],
                timeout: None,
                final_only: false,
            });
        }
    }
    Detected { setup: setup.map(Command::Shell), test: test.map(Command::Shell), gates }
}

fn ecosystems(files: &Files) -> Vec<Found> {
    [node(files), python(files), cargo(files), go(files)].into_iter().flatten().collect()
}

impl Found {
    fn inside(self, folder: &str) -> Self {
        let quoted = shlex::try_quote(folder).unwrap_or_default();
        let there = |command: String| format!("(cd {quoted} && {command})");
        let checks = self.checks.into_iter().map(|(name, run)| (format!("{folder}-{name}"), there(run))).collect();
        Self { setup: self.setup.map(there), test: self.test.map(there), checks }
    }
}

fn node(files: &Files) -> Option<Found> {
    let package: serde_json::Value = serde_json::from_str(&files.text("package.json")).ok()?;
    let locks = [("pnpm", "pnpm-lock.yaml"), ("yarn", "yarn.lock"), ("bun", "bun.lock"), ("bun", "bun.lockb")];
    let locks = locks.into_iter().chain([("npm", "package-lock.json"), ("npm", "npm-shrinkwrap.json")]);
    let locked: Vec<&str> = locks.filter(|(_, lock)| files.has(lock)).map(|(tool, _)| tool).collect();
    let declared = package["packageManager"].as_str().and_then(|manager| manager.split('@').next());
    let declared = declared.filter(|tool| ["npm", "pnpm", "yarn", "bun"].contains(tool));
    let pnpm_workspace = files.has("pnpm-workspace.yaml");
    let tool = declared.or(locked.first().copied()).unwrap_or(if pnpm_workspace { "pnpm" } else { "npm" });
    let modern_yarn = files.has(".yarnrc.yml") || tool == "yarn" && files.text("yarn.lock").contains("__metadata");

    let setup = match (tool, locked.contains(&tool)) {
        ("npm", true) => "npm ci --no-audit --no-fund".into(),
        ("npm", false) => "npm install --no-package-lock --no-audit --no-fund".into(),
        ("yarn", true) if modern_yarn => "yarn install --immutable".into(),
        (_, true) => format!("{tool} install --frozen-lockfile"),
        (_, false) => format!("{tool} install"),
    };
    let workspace = pnpm_workspace || !package["workspaces"].is_null();
    let lists = ["dependencies", "devDependencies", "optionalDependencies"];
    let installs = workspace || lists.iter().any(|list| package[list].as_object().is_some_and(|list| !list.is_empty()));

    let script = |name: &str| package["scripts"][name].as_str().filter(|script| !script.contains("no test specified"));
    let test = match tool {
        "bun" if script("test").is_some() => Some("bun run test".into()),
        _ if script("test").is_some() => Some(format!("{tool} test")),
        "npm" if workspace => Some("npm test --workspaces --if-present".into()),
        "pnpm" if workspace => Some("pnpm --recursive --if-present run test".into()),
        "yarn" if workspace && modern_yarn => Some("yarn workspaces foreach --all run test".into()),
        "bun" => Some("bun test".into()),
        _ => None,
    };
    let checks = CHECKS.iter().filter(|name| script(name).is_some());
    let checks = checks.map(|name| (name.replace(':', "-"), format!("{tool} run {name}"))).collect();
    Some(Found { setup: installs.then_some(setup), test, checks })
}

fn python(files: &Files) -> Option<Found> {
    let is_requirements = |name: &&str| {
        let kind = name
            .strip_suffix(".txt")
            .filter(|stem| stem.contains("requirements"))
            .map(|stem| stem.replace("requirements", ""));
        kind.is_some_and(|kind| kind.is_empty() || TEST_GROUPS.contains(&kind.trim_matches(['-', '_', '.'])))
    };
    let requirements: Vec<&str> = files.names().filter(is_requirements).collect();
    let pyproject: toml::Table = files.text("pyproject.toml").parse().unwrap_or_default();
    let get = |path: &str| {
        let mut keys = path.split('.');
        keys.next()
            .and_then(|first| pyproject.get(first))
            .and_then(|table| keys.try_fold(table, |table, key| table.get(key)))
    };
    let package = get("project").is_some() || get("build-system").is_some() || files.has("setup.py");
    let uv = files.has("uv.lock") || get("tool.uv").is_some();
    let poetry = files.has("poetry.lock") || get("tool.poetry").is_some();
    if !package && !uv && !poetry && requirements.is_empty() {
        return None;
    }
    let named = |table: &str| TEST_GROUPS.into_iter().find(|group| get(&format!("{table}.{group}")).is_some());
    let (extra, group) = (named("project.optional-dependencies"), named("dependency-groups"));
    let is_test = |name: &str| {
        ["test", "tests", "testing", "tests.py", "test.py", "conftest.py", "pytest.ini"].contains(&name)
            || name.ends_with(".py") && (name.starts_with("test_") || name.ends_with("_test.py"))
    };
    let declarations = ["pyproject.toml", "uv.lock", "poetry.lock"].iter().chain(&requirements);
    let pytest = declarations.into_iter().any(|file| files.text(file).contains("pytest"));
    let tested =
        pytest || files.names().any(is_test) || files.folders().any(|name| files.subfolder(name).names().any(is_test));

    let (setup, run) = if uv {
        let mut setup = String::from(if files.has("uv.lock") { "uv sync --frozen" } else { "uv sync" });
        setup.extend(get("tool.uv.workspace").map(|_| " --all-packages"));
        setup.extend(extra.map(|extra| format!(" --extra {extra}")));
        setup.extend(group.filter(|group| *group != "dev").map(|group| format!(" --group {group}")));
        (setup, if pytest { "uv run --no-sync " } else { "uv run --no-sync --with pytest " })
    } else if poetry {
        let extra = extra.map(|extra| format!(" --extras {extra}")).unwrap_or_default();
        (format!("poetry install --no-interaction{extra}"), "poetry run ")
    } else {
        let mut wanted: Vec<String> = requirements.iter().map(|file| format!("-r {file}")).collect();
        wanted.extend(package.then(|| extra.map_or("-e .".into(), |extra| format!("-e '.[{extra}]'"))));
        // Only the newest pip reads dependency groups itself.
        let members = group.and_then(|group| get(&format!("dependency-groups.{group}"))?.as_array());
        let members =
            members.into_iter().flatten().filter_map(toml::Value::as_str).filter(|member| !member.starts_with('-'));
        wanted.extend(members.filter_map(|member| shlex::try_quote(member).ok()).map(String::from));
        wanted.extend(tested.then(|| "pytest".into()));
        (format!("python3 -m venv .venv && .venv/bin/python -m pip install --quiet {}", wanted.join(" ")), ".venv/bin/")
    };
    let test = match files.has("manage.py") && !pytest {
        true => Some(format!("{run}python manage.py test")),
        false if poetry && !uv && !pytest => tested.then(|| format!("{run}python -m unittest discover")),
        false => tested.then(|| format!("{run}python -m pytest")),
    };
    let tools = [("ruff", "ruff check ."), ("mypy", "mypy .")]
        .into_iter()
        .filter(|(tool, _)| get(&format!("tool.{tool}")).is_some());
    Some(Found {
        setup: Some(setup),
        test,
        checks: tools.map(|(tool, line)| (tool.into(), format!("{run}{line}"))).collect(),
    })
}

fn cargo(files: &Files) -> Option<Found> {
    let checks =
        [("clippy", "cargo clippy --workspace --all-targets -- -D warnings"), ("fmt", "cargo fmt --all --check")];
    files.has("Cargo.toml").then(|| Found {
        setup: Some("cargo fetch".into()),
        test: Some("cargo test --workspace --no-fail-fast".into()),
        checks: checks.map(|(name, run)| (name.into(), run.into())).into(),
    })
}

fn go(files: &Files) -> Option<Found> {
    files.has("go.mod").then(|| Found {
        setup: (!files.has("vendor")).then(|| "go mod download".into()),
        test: Some("go test ./...".into()),
        checks: vec![("vet".into(), "go vet ./...".into())],
    })
}

fn make(files: &Files) -> Found {
    let makefile = ["GNUmakefile", "makefile", "Makefile"].into_iter().find(|name| files.has(name));
    let makefile = makefile.map(|name| files.text(name)).unwrap_or_default();
    let rules = makefile.lines().filter(|line| !line.starts_with(['\t', '#'])).filter_map(|line| line.split_once(':'));
    let targets: Vec<&str> = rules
        .filter(|(names, rest)| !names.contains('=') && !rest.trim_start_matches(':').starts_with('='))
        .flat_map(|(names, _)| names.split_whitespace())
        .collect();
    let test = ["test", "tests", "check"].into_iter().find(|name| targets.contains(name));
    let checks = CHECKS.iter().filter(|name| targets.contains(name) && test != Some(**name));
    Found {
        setup: None,
        test: test.map(|target| format!("make {target}")),
        checks: checks.map(|name| ((*name).into(), format!("make {name}"))).collect(),
    }
}
