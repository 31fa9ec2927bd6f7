//! `muster browser`, with real Chromium.

use muster_testkit::{Agent, Model, Muster, Repo, Site, Step};
use serde_json::json;

const PAGE: &str = "<title>Form</title><input id=who><p id=said></p>\
    <button onclick=\"said.textContent = 'Hello ' + who.value; console.log('greeted')\">Greet</button>";

pub fn with_browser(muster: Muster) -> Muster {
    muster.with_tool("playwright-mcp").with_program("chromium")
}

#[test]
fn actions_run_in_order_and_leave_evidence() {
    let muster = with_browser(crate::muster()).with_env("MUSTER_EVIDENCE_DIR", "proof");
    let site = Site::serve(PAGE);
    let line = format!(
        "browser open {} type #who Ada click text=Greet wait Hello screenshot ../done tree console",
        site.url()
    );
    let words: Vec<_> = line.split(' ').chain(["click", "#absent", "tree"]).collect();
    let output = muster.run(&words).exits(1);
    assert!(output.stdout.contains("Hello Ada") && output.stderr.contains("#absent"), "{}", output.stderr);

    let read = |name: &str| std::fs::read(muster.root().join("proof").join(name)).expect(name);
    assert!(read("---done.png").starts_with(b"\x89PNG") && read("failure.png").starts_with(b"\x89PNG"));
    assert!(String::from_utf8_lossy(&read("console.txt")).contains("greeted"));
    assert_eq!(muster.root().join("proof").read_dir().unwrap().count(), 4);
    muster_testkit::wait_until("the browser to end", || muster.processes().is_empty());
    assert!(muster.run(&["browser", "type", "#who"]).exits(2).stderr.contains("needs TARGET"));
}

#[test]
fn a_command_and_the_built_in_agent_each_attach_a_screenshot() {
    attach_screenshots(Agent::Builtin);
}

#[test]
fn claude_code_attaches_a_screenshot() {
    attach_screenshots(Agent::Claude);
}

#[test]
fn codex_attaches_a_screenshot() {
    attach_screenshots(Agent::Codex);
}

fn attach_screenshots(agent: Agent) {
    let service = r#"
        [[services]]
        name = "site"
        run = ["node", "-e", "http.createServer((_, r) => r.end(fs.readFileSync('page'))).listen(process.env.MUSTER_PORT, '127.0.0.1')"]
        ready = "curl -fs http://127.0.0.1:$MUSTER_PORT"
    "#;
    let (model, repo) = (Model::start(), Repo::with_files(&[(".muster.toml", service), ("page", "Old")]));
    model.when("").wants("verdict").then([
        Step::shell("echo Open http://127.0.0.1:$MUSTER_PORT now"),
        Step::with(|request| {
            let url = request.tool_results()[0].split_whitespace().find(|word| word.starts_with("http://"));
            Step::mcp("browser", "open", json!({"url": url}))
        }),
        Step::mcp("browser", "screenshot", json!({"name": "by-agent"})),
        Step::mcp("browser", "tree", json!({})),
        Step::pass("Seen."),
    ]);
    model.always().then([Step::text("Done.")]);
    let muster = with_browser(crate::muster().with_agents(&model, &[agent]));
    muster.up();
    let plan = "goal: Renew the page
subtasks:
  - {key: a, run: echo Renewed > page}
  - {key: b, kind: verify, depends_on: [a], run: 'muster browser open http://127.0.0.1:$MUSTER_PORT wait Renewed screenshot by-command'}
  - {key: c, kind: verify, depends_on: [a], spec: Look at the page.}";
    let goal = muster.run_plan(&repo, plan).success().json();
    for (verifier, name) in [(1, "by-command.png"), (2, "by-agent.png")] {
        let evidence = &goal["subtasks"][verifier]["checks"][0]["evidence"];
        assert_eq!(evidence[0]["name"], name, "{goal:#}");
    }
    let seen = model.requests().into_iter().rfind(|request| request.wants("verdict")).unwrap();
    assert!(seen.tool_results()[3].contains("Renewed"), "{:?}", seen.tool_results());
}
