//! Real workspaces with no configuration and the sandbox on. None of them needs a registry.

use std::path::Path;

use muster_testkit::{Agent, Model, Muster, Repo, tool};
use serde_json::{Value, json};

/// A machine with pnpm, uv and Cargo on its `PATH`.
fn machine() -> Muster {
    let muster = crate::muster();
    for name in ["pnpm", "uv"] {
        std::os::unix::fs::symlink(tool(name), muster.root().join("bin").join(name)).expect("link the tool");
    }
    let rust = Path::new(env!("CARGO")).parent().expect("Cargo is in a folder");
    let path = format!("{}/bin:{}:/usr/bin:/bin", muster.root().display(), rust.display());
    muster.with_env("PATH", path)
}

/// Commits `files` with the lock file that `lock` writes.
fn project(muster: &Muster, files: &[(&str, &str)], lock: &str) -> Repo {
    let repo = Repo::with_files(files);
    muster.spawn(muster.program("/bin/sh").args(["-c", lock]).current_dir(repo.path())).wait().success();
    repo.commit("Lock");
    repo.git(&["clean", "-fdxq"]);
    repo
}

/// Runs three subtasks in a row, each of which adds a test with `add_test` and has `$N` set to its number.
fn three_in_a_row(muster: &Muster, repo: &Repo, add_test: &str) {
    let subtask = |n: u32| {
        let after: Vec<_> = (1..n).map(|earlier| format!("step{earlier}")).collect();
        json!({"key": format!("step{n}"), "depends_on": after, "run": format!("N={n}; {add_test}; pwd")})
    };
    muster.up();
    let plan = json!({"goal": "Add tests", "subtasks": [subtask(1), subtask(2), subtask(3)]});
    let goal = muster.run_plan(repo, &plan.to_string()).success().json();
    assert_eq!(goal["verification"], "verified", "{goal:#}");
    let folders: Vec<&Value> = (0..3).map(|index| &goal["subtasks"][index]["result"]).collect();
    assert!(folders[0].is_string() && folders.iter().all(|folder| folder == &folders[0]), "{folders:?}");
    let added = repo.git(&["diff", "--name-only", "main", goal["branch"].as_str().expect("a branch")]);
    assert_eq!(added.lines().count(), 3, "{added}");

    let api = muster.api();
    let tasks = api.get(&format!("/api/v1/goals/{}/tasks", goal["id"].as_str().expect("an id"))).ok();
    let mut set_up = Vec::new();
    for task in tasks.as_array().expect("a list") {
        let gate = task["checks"].as_array().into_iter().flatten().find(|check| check["name"] == "test");
        assert_eq!(gate.map(|gate| &gate["outcome"]), Some(&json!("pass")), "{task:#}");
        let transcript = api.get(&format!("/api/v1/tasks/{}/transcript", task["id"].as_str().expect("an id"))).ok();
        if transcript.to_string().contains("Running setup: ") {
            set_up.push(task["kind"].clone());
        }
    }
    // The final gates have a worktree of their own, which no author has had.
    assert!(set_up.len() == 2 && set_up[1] == "deliver", "{set_up:?}");
    assert_eq!(repo.git(&["status", "--porcelain", "--ignored"]), "");
}

#[test]
fn a_pnpm_workspace_is_set_up_once() {
    let muster = machine();
    let app = r#"{"name": "app", "scripts": {"test": "node --test"}, "dependencies": {"lib": "workspace:*"}}"#;
    let files = [
        (".gitignore", "node_modules\n"),
        ("package.json", r#"{"private": true}"#),
        ("pnpm-workspace.yaml", "packages: [packages/*]\nupdateNotifier: false\n"),
        ("packages/lib/package.json", r#"{"name": "lib", "version": "1.0.0"}"#),
        ("packages/lib/index.js", "exports.one = 1;\n"),
        ("packages/app/package.json", app),
        (
            "packages/app/0.test.js",
            "require('node:test')('one', () => require('assert').equal(require('lib').one, 1));\n",
        ),
    ];
    let repo = project(&muster, &files, "pnpm install --offline");
    three_in_a_row(&muster, &repo, "cp packages/app/0.test.js packages/app/$N.test.js");
}

#[test]
fn a_uv_project_is_set_up_once() {
    let muster = machine();
    let test = "import sys, unittest\n\nclass Test(unittest.TestCase):\n    def test_venv(self):\n        \
                self.assertTrue(sys.prefix.endswith('.venv'))\n";
    let manifest = "[project]\nname = 'service'\nversion = '1'\nrequires-python = '>=3.8'\n";
    let repo = project(&muster, &[("pyproject.toml", manifest), ("tests/test_0.py", test)], "uv lock --offline");
    three_in_a_row(&muster, &repo, "uv run python -c 'import tests.test_0' && cp tests/test_0.py tests/test_$N.py");
}

#[test]
fn a_cargo_workspace_is_set_up_once() {
    let muster = machine();
    let files = [
        ("Cargo.toml", "[workspace]\nresolver = '2'\nmembers = ['app', 'lib']\n"),
        ("lib/Cargo.toml", "[package]\nname = 'one'\nedition = '2021'\n[lib]\ntest = false\ndoctest = false\n"),
        ("lib/src/lib.rs", "pub const ONE: u8 = 1;\n"),
        ("app/Cargo.toml", "[package]\nname = 'app'\nedition = '2021'\n[dependencies]\none.path = '../lib'\n"),
        ("app/tests/t0.rs", "#[test]\nfn one() {\n    assert_eq!(one::ONE, 1);\n}\n"),
    ];
    let repo = project(&muster, &files, "cargo generate-lockfile --offline");
    three_in_a_row(&muster, &repo, "test -d target && cp app/tests/t0.rs app/tests/t$N.rs");
}

#[test]
fn commands_can_read_git_and_their_copies_but_not_the_token_the_keys_or_the_checkout() {
    let muster = crate::muster();
    let repo = Repo::with_files(&[(".muster.toml", "copy = ['.env']\n"), (".gitignore", ".env\n")]);
    repo.write(".env", "API_TOKEN=f00dfeed8badc0de1234\n");
    let key = muster.write("home/.ssh/id_ed25519", "private");
    muster.write("home/.gitconfig", "[user]\nname = Tester\nemail = tester@example.com\n");
    muster.up();
    let (home, checkout) = (muster.home().display().to_string(), repo.path().display());
    let refused = [
        format!("cat {home}/server.json"),
        format!("cat {home}/config.toml"),
        format!("cat {key}"),
        format!("touch {checkout}/written"),
        "git branch mine".into(),
    ];
    let tries: String = refused.iter().map(|command| format!("if {command}; then exit 1; fi; ")).collect();
    let run = format!("{tries}git log -1 --format=%s && cat .env && echo > made");
    let goal = muster.run_plan(&repo, &json!({"goal": "Look", "subtasks": [{"key": "a", "run": run}]}).to_string());
    let goal = goal.success().json();
    assert_eq!(goal["subtasks"][0]["result"].as_str().map(str::trim), Some("Start\nAPI_TOKEN=[redacted]"));
    let branch = goal["branch"].as_str().expect("a branch");
    assert_eq!(repo.files(branch), [".gitignore", ".muster.toml", "made"]);
    assert_eq!(repo.git(&["log", "-1", "--format=%an", branch]), "Tester");
}

#[test]
fn git_can_compare_lfs_files_in_the_sandbox() {
    let (muster, repo) = (crate::muster(), Repo::new());
    repo.git(&["lfs", "install", "--local"]);
    repo.write(".gitattributes", "*.bin filter=lfs -text\n").write("data.bin", "old").commit("Add data");
    muster.up();
    let plan = "goal: Edit\nsubtasks: [{key: a, run: 'printf new > data.bin && git status --short'}]";
    let goal = muster.run_plan(&repo, plan).success().json();
    assert_eq!(goal["subtasks"][0]["result"].as_str().map(str::trim), Some("M data.bin"));
    repo.git(&["merge", "--quiet", goal["branch"].as_str().expect("a branch")]);
    assert_eq!(repo.read("data.bin"), "new");
}

#[test]
fn a_setup_that_cannot_run_stops_the_goal_with_the_lines_to_add() {
    let model = Model::start();
    let muster = crate::muster().with_agents(&model, &[Agent::Builtin]);
    let outside = muster.write("outside/settings", "x");
    let repo = Repo::with_files(&[(".muster.toml", &format!("setup = 'cat {outside}'\n")), (".gitignore", ".env\n")]);
    repo.write(".env", "A=1\n");
    muster.up();
    let output = muster.run_plan(&repo, "goal: Try\nsubtasks: [{key: a, spec: Write a}]");
    let goal = output.json();
    let said = goal.to_string();
    assert!(said.contains("sandbox_read") && said.contains(r#"copy = [\".env\"]"#), "{goal:#}");
    assert!(model.requests().is_empty());
}

/// Reads `~/.npmrc` as Yarn 1 does, and so stops if it may not.
const YARN: &str = "require('fs').readFile(`${process.env.HOME}/.npmrc`, 'utf8', (error, text) => {
  if (error) throw error;
  console.log(text, process.env.NODE_OPTIONS);
});";

#[test]
fn yarn_gets_the_tokens_for_installs_and_a_publishing_token_stays_behind() {
    let muster = crate::muster();
    muster.write("home/.npmrc", "//publish.test/:_authToken=publishes\n//npm.acme.test/:_authToken=installs\n");
    muster.up();
    let repo = Repo::with_files(&[
        (".muster.toml", "env = { NODE_OPTIONS = '--no-warnings' }"),
        (".npmrc", "@acme:registry=https://npm.acme.test/\n"),
        ("web/yarn.lock", ""),
        ("yarn.js", YARN),
    ]);
    let plan = json!({"subtasks": [{"key": "a", "run": "node yarn.js > seen && ! cat ~/.npmrc"}]});
    let goal = muster.run_plan(&repo, &plan.to_string()).success().json();
    let seen = repo.show(goal["branch"].as_str().expect("a branch"), "seen");
    assert_eq!(
        ["installs", "--no-warnings", "publishes"].map(|word| seen.contains(word)),
        [true, true, false],
        "{seen}"
    );
}

#[test]
fn tests_that_write_into_the_home_pass_and_leave_it_alone() {
    let muster = crate::muster();
    std::fs::write(muster.user_home().join(".gitconfig"), "[user]\nname = Kept\n").unwrap();
    std::fs::write(muster.user_home().join("diary"), "private").unwrap();
    muster.up();
    let test =
        "mkdir ~/.tool-$$ && git config --global user.name | grep Kept && ! cat ~/diary && ! echo >> ~/.gitconfig";
    let repo = Repo::with_files(&[(".muster.toml", &format!("test = '{test}'"))]);
    let goal = muster.run_plan(&repo, "subtasks: [{key: a, run: echo > a}]").success().json();
    assert_eq!(
        (&goal["checks"][0]["outcome"], &goal["subtasks"][0]["denials"]),
        (&json!("pass"), &json!([])),
        "{goal:#}"
    );
    let mut entries = muster.user_home().read_dir().unwrap();
    assert!(!entries.any(|entry| entry.unwrap().file_name().to_string_lossy().starts_with(".tool")));
}
