//! `muster agent`.

use muster_testkit::{Agent, Model, Repo, Step, is_alive, tool, wait_for};
use serde_json::json;

use crate::muster;

#[test]
fn three_variables_are_enough_and_commands_never_see_the_key() {
    let (model, repo) = (Model::start(), Repo::with_files(&[("AGENTS.md", "Use tabs.")]));
    model.always().then([Step::shell("env > env.txt; git status --short"), Step::text("Written.")]);
    let muster = muster()
        .with_env("OPENAI_API_BASE", format!("{}/v1", model.url()))
        .with_env("OPENAI_API_MODEL", "scripted")
        .with_env("OPENAI_API_KEY", "dummy-key")
        .with_env("MUSTER_LOG", "muster_agent=debug");
    let output = muster.run_in(&repo, &["agent", "Write it"]).success();
    assert_eq!(output.stdout, "Written.\n");
    assert!(output.stderr.contains("model call") && output.stderr.contains("tool call"), "{}", output.stderr);
    let request = model.last_with("Write it");
    assert_eq!(request.headers["authorization"], "Bearer dummy-key");
    assert_eq!(request.tool_results()[0].trim(), "?? env.txt");
    assert!(request.system.contains("Use tabs.") && !repo.read("env.txt").contains("dummy-key"));
}

#[test]
fn a_plan_uses_sub_agents_with_their_own_skills_and_servers() {
    let (model, repo) = (Model::start(), Repo::new());
    let steps = json!([{"name": "adder", "input": "Add them"}, {"name": "poet", "input": "Rhyme {{result:adder}}"}]);
    model.when("Begin").wants("steps").then([Step::json(json!({"steps": steps}))]);
    model.when("Begin").then([Step::text("All done.")]);
    model.when("Add them").then([Step::tool("all__get-sum", json!({"a": 19, "b": 23})), Step::text("42")]);
    model.when("Rhyme 42").system("Rhyme in pairs.").then([Step::text("A verse.")]);
    let muster = muster().with_agents(&model, &[Agent::Builtin]).with_env("OPENAI_API_KEY", "for-another-host");
    muster.write("team/verse/SKILL.md", "Rhyme in pairs.");
    let server = tool("mcp-server-everything");
    let agents = json!([{"name": "adder", "description": "Adds.", "mcpServers": {"all": {"command": server}}},
                        {"name": "poet", "description": "Rhymes.", "skills": ["verse"]}]);
    let agents = muster.write("team/agents.json", agents.to_string());

    let result = muster.run_in(&repo, &["agent", "Begin", "--plan", "--agents", &agents, "--json"]).success().json();
    assert_eq!((&result["text"], &result["steps"][1]["text"]), (&json!("All done."), &json!("A verse.")));
    assert_eq!(result["usage"]["input_tokens"], 5000);
    let adder = model.last_with("Add them");
    assert!(adder.tool_results()[0].contains("42") && !adder.headers.contains_key("authorization"));
}

#[test]
fn ctrl_c_ends_its_commands_and_the_session_goes_on() {
    let (model, repo) = (Model::start(), Repo::new());
    model.when("Start").then([Step::shell("setsid sleep 300 & echo $! > pid; wait")]);
    model.when("Finish").then([Step::json(json!({"done": true}))]);
    let muster = muster().with_agents(&model, &[Agent::Builtin]);
    let session = muster.root().join("session.json").display().to_string();
    let agent = muster.spawn(muster.command(&["agent", "Start", "--session", &session]).current_dir(&repo));
    let pid = wait_for("the command", || std::fs::read_to_string(repo.path().join("pid")).ok()?.trim().parse().ok());
    assert!(agent.interrupt().exits(1).stderr.contains("cancelled"));
    muster_testkit::wait_until("the command to end", || !is_alive(pid));

    let schema = muster.write("schema.json", r#"{"type": "object", "required": ["done"]}"#);
    let output = muster.run_in(&repo, &["agent", "Finish", "--session", &session, "--schema", &schema]).success();
    assert_eq!(output.json(), json!({"done": true}));
    assert!(model.last_with("Finish").tool_results()[0].contains("interrupted"));
}

#[test]
fn bad_input_is_refused_before_the_model_is_called() {
    assert!(muster().run(&["agent", "Go"]).exits(2).stderr.contains("set OPENAI_API_MODEL"));
    let model = Model::start();
    let muster = muster().with_agents(&model, &[Agent::Builtin]);
    let servers = muster.write("mcp.json", "{\"mcpServers\": {\n\"a\": {\"command\": 1}}}");
    let cycle = muster.write("plan.json", r#"[{"name": "list", "after": ["list"]}]"#);
    for (option, value, cause) in [
        ("--runtime", "other", "choose `builtin`"),
        ("--skills", "absent", "absent: No such file"),
        ("--skills", "bin", "no SKILL.md"),
        ("--mcp-config", &servers, "mcp.json:2"),
        ("--plan-file", &cycle, "cycle: list -> list"),
    ] {
        let said = muster.run(&["agent", "Go", option, value]).exits(2).stderr;
        assert!(said.contains(cause), "{said}");
    }
    assert!(model.requests().is_empty());
}
