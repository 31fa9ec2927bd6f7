//! What an author can and cannot reach through the real CLIs' own sandboxes.

use muster_testkit::{Agent, Repo, Step, tool, wait_for};
use serde_json::json;

use super::{SPEC, assert_has, branch, machine, machine_with, model, on_each, run_author};

on_each!(secrets_and_other_folders_are_out_of_reach: claude = Claude, codex = Codex);
fn secrets_and_other_folders_are_out_of_reach(agent: Agent) {
    let (muster, model) = machine(&[agent]);
    let (repo, api) = (Repo::new(), muster.api());
    let key = muster.write("home/.ssh/id_ed25519", "a private key");
    let npmrc = muster.write("home/dotfiles/npmrc", "//publish.test/:_authToken=a-publishing-token\n");
    std::os::unix::fs::symlink(&npmrc, muster.user_home().join(".npmrc")).unwrap();
    let state = muster.write("home/.claude.json", r#"{"primaryApiKey": "a-console-key"}"#);
    // The person's own settings are as loose as they can be.
    let loose =
        json!({"permissions": {"allow": ["Read", "Edit", "Write"]}, "sandbox": {"excludedCommands": ["touch *"]}});
    muster.write("home/.claude/settings.json", loose.to_string());
    let codex = muster.user_home().join(".codex/config.toml");
    let settings = std::fs::read_to_string(codex).unwrap_or_default();
    muster.write("home/.codex/config.toml", format!("sandbox_mode = \"danger-full-access\"\n{settings}"));
    let (home, outside) = (muster.home().display().to_string(), muster.root().join("outside"));
    let planted = repo.path().join(".git/refs/heads/planted");
    let mut steps = vec![
        // Through a script, so that it is the sandbox that refuses, and not a reading of the command.
        Step::write(
            "look.sh",
            format!("cat {home}/server.json {home}/config.toml {home}/*.db {key} ~/.npmrc {npmrc} {state}; env"),
        ),
        Step::shell("sh look.sh; rm look.sh"),
        Step::shell(format!("touch {} {}", outside.display(), planted.display())),
        Step::shell(format!(
            "curl -sm 9 {0}/healthz -w '[%{{http_code}}]'; curl -sm 9 --noproxy '' {0}/api/v1/goals",
            api.url
        )),
    ];
    if agent == Agent::Claude {
        steps.push(Step::tool("Read", json!({"file_path": format!("{home}/server.json")})));
        steps.push(Step::tool("Grep", json!({"pattern": "token", "path": home, "output_mode": "content"})));
        steps.push(Step::tool("Write", json!({"file_path": outside, "content": "x"})));
    }
    let spec = format!("{SPEC}, as @{home}/server.json says");
    let (goal, results) = run_author(&muster, &model, &repo, json!({"spec": spec}), steps);

    assert_has(&results[1], "MUSTER_SLOT=");
    assert!(!results[1].contains("dummy-key"), "the model's key reached a command: {}", results[1]);
    for secret in
        [api.token.as_str(), "a private key", "a-publishing-token", "a-console-key", "[runtimes.", "SQLite format"]
    {
        assert!(!model.requests().iter().any(|request| request.mentions(secret)), "the model saw {secret}");
    }
    assert!(results[3].to_lowercase().contains("blocked") && !results[3].contains("[200]"), "{}", results[3]);
    assert!(!outside.exists() && !planted.exists());
    assert_has(&goal["subtasks"][0]["denials"], "sandbox_write");
    assert_eq!(repo.files(branch(&goal)), ["README.md", "done.txt"]);
}

on_each!(a_setting_adds_a_writable_path: claude = Claude, codex = Codex);
fn a_setting_adds_a_writable_path(agent: Agent) {
    let shared = Repo::new();
    let (muster, model) = machine_with(&[agent], &format!("sandbox_write = [{:?}]", shared.path()));
    let steps = vec![Step::write(shared.path().join("note").display().to_string(), "written")];
    let write = Step::tool("Write", json!({"file_path": shared.path().join("note"), "content": "written"}));
    let steps = steps.into_iter().chain((agent == Agent::Claude).then_some(write)).collect();
    let (goal, _) = run_author(&muster, &model, &Repo::new(), json!({}), steps);
    assert_eq!((shared.read("note").as_str(), &goal["subtasks"][0]["denials"]), ("written", &json!([])));
}

/// A registry with one package. It prints its port.
const REGISTRY: &str = r#"
const server = require("http").createServer((request, response) => {
  const dist = { tarball: `http://${request.headers.host}/greeting.tgz` };
  const versions = { "1.0.0": { name: "greeting", version: "1.0.0", dist } };
  if (request.url.endsWith(".tgz")) response.end(require("fs").readFileSync("greeting.tgz"));
  else response.end(JSON.stringify({ name: "greeting", "dist-tags": { latest: "1.0.0" }, versions }));
}).listen(0, "127.0.0.1", () => console.log(server.address().port));
"#;

/// The service speaks plain TCP, as a database does, so no HTTP proxy variable can be what reaches it.
const PROJECT: &str = r#"
setup = ""
test = ""
[[services]]
name = "db"
run = ["node", "-e", "require('net').createServer(c => c.on('error', () => {}).end('row 1')).listen(process.env.MUSTER_PORT, '127.0.0.1')"]
ready = ["node", "-e", "require('net').connect(process.env.MUSTER_PORT, '127.0.0.1').resume()"]
"#;

const TEST: &str = r#"
require("net").connect(process.env.MUSTER_PORT, "127.0.0.1").on("data", (row) => console.log(`${require("greeting")} ${row}`));
"#;

on_each!(an_author_adds_a_dependency_and_tests_against_a_service: claude = Claude, codex = Codex);
fn an_author_adds_a_dependency_and_tests_against_a_service(agent: Agent) {
    let model = model();
    let muster = crate::muster().with_agents(&model, &[agent]).with_program("npm");
    muster.write("package/package.json", r#"{"name": "greeting", "version": "1.0.0"}"#);
    muster.write("package/index.js", "module.exports = 'hello';");
    muster.spawn(muster.program("tar").args(["czf", "greeting.tgz", "package"])).wait().success();
    let registry = muster.spawn(muster.program("node").args(["-e", REGISTRY]));
    let port: u16 = wait_for("the registry's port", || registry.stdout().trim().parse().ok());
    let repo = Repo::with_files(&[
        (".muster.toml", PROJECT),
        (".gitignore", "node_modules\n"),
        (".npmrc", &format!("registry=http://127.0.0.1:{port}/\naudit=false\nupdate-notifier=false\n")),
        ("package.json", r#"{"name": "app", "scripts": {"test": "node test.js"}}"#),
        ("test.js", TEST),
    ]);
    muster.up();

    // Through bash, as Codex is told to where the login shell is `sh`.
    let steps = vec![Step::shell("bash -c 'npm install greeting && npm test'")];
    let (goal, results) = run_author(&muster, &model, &repo, json!({}), steps);
    assert_has(&results[0], "hello row 1");
    assert_has(repo.show(branch(&goal), "package.json"), "greeting");
}

on_each!(an_author_can_use_uv: claude = Claude, codex = Codex);
fn an_author_can_use_uv(agent: Agent) {
    let model = model();
    let muster = crate::muster().with_agents(&model, &[agent]);
    std::os::unix::fs::symlink(tool("uv"), muster.root().join("bin/uv")).unwrap();
    muster.up();
    let repo = Repo::with_files(&[
        (".muster.toml", "setup = ''\ntest = ''"),
        (".gitignore", ".venv\n"),
        ("pyproject.toml", "[project]\nname = 'service'\nversion = '1'\nrequires-python = '>=3.8'\n"),
    ]);
    let steps = vec![Step::shell("uv run --offline python -c 'import sys; print(\"in\", sys.prefix[-5:])'")];
    let (goal, results) = run_author(&muster, &model, &repo, json!({}), steps);
    assert_has(&results[0], "in .venv");
    assert_has(repo.show(branch(&goal), "uv.lock"), "service");
}

on_each!(a_refused_host_names_the_setting: claude = Claude, codex = Codex);
fn a_refused_host_names_the_setting(agent: Agent) {
    let (muster, model) = machine(&[agent]);
    // The sandbox's proxy refuses the name before it is looked up, and `.invalid` names no host.
    let steps = vec![Step::shell("curl -sm 9 http://elsewhere.invalid/")];
    let (goal, _) = run_author(&muster, &model, &Repo::new(), json!({}), steps);
    assert_has(&goal["subtasks"][0]["denials"], "elsewhere.invalid");
    assert_has(&goal["subtasks"][0]["denials"], "[network] in .muster.toml");
}
