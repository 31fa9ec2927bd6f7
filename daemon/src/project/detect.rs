//! Setup and test commands for each ecosystem.

use muster_protocol::{Command, Gate};

use super::Detected;
use super::files::Files;
use super::python::python;

/// Scripts and make targets that usually check without changing anything.
const CHECKS: [&str; 6] = ["lint", "typecheck", "type-check", "check", "format:check", "build"];
const NOT_PROJECTS: &str =
    "docs doc examples example samples fixtures test tests vendor third_party node_modules target";

/// One ecosystem's shell commands.
pub(super) struct Found {
    pub setup: Option<String>,
    pub test: Option<String>,
    /// Each with its name.
    pub checks: Vec<(String, String)>,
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
