//! `muster mcp`.

use muster_agent::Mcp;
use muster_agent::mcp::{ServerConfig, Transport};
use muster_testkit::{Agent, Dialect, Model, Repo, Step, tool};
use serde_json::{Value, json};

use crate::muster;

const MUSTER: &str = env!("CARGO_BIN_EXE_muster");

#[test]
fn claude_code_starts_a_goal() {
    let (model, repo) = (Model::start(), Repo::new());
    let start = Step::mcp("muster", "start_goal", json!({"goal": "Greet the reader", "quick": true}));
    model.always().dialect(Dialect::Anthropic).then([start, Step::text("It has started.")]);
    model.always().wants("verdict").then([Step::pass("Polite.")]);
    model.always().then([Step::write("greeting.txt", "Hello\n"), Step::result("Written.")]);
    let muster = muster().with_agents(&model, &[Agent::Builtin]);
    muster.up();

    let servers = json!({"mcpServers": {"muster": {"command": MUSTER, "args": ["mcp"]}}});
    let servers = muster.write("mcp.json", servers.to_string());
    let mut claude = muster.program(tool("claude"));
    for (name, value) in Agent::Claude.configure(model.url(), &muster.user_home())["env"].as_object().unwrap() {
        claude.env(name, value.as_str().unwrap());
    }
    claude.args(["--print", "Hand this to Muster", "--allowedTools", "mcp__muster", "--mcp-config", &servers]);
    assert!(muster.spawn(claude.current_dir(&repo)).wait().success().stdout.contains("It has started."));

    let id = muster.api().get("/api/v1/goals").ok()["goals"][0]["id"].as_str().expect("a goal").to_owned();
    assert!(model.last_with("Hand this to Muster").tool_results()[0].contains(&id));
    let goal = muster.wait_finished(&id);
    assert_eq!(repo.show(goal["branch"].as_str().unwrap(), "greeting.txt"), "Hello\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_goal_is_approved_answered_and_fetched_but_never_overruled() {
    let (model, repo) = (Model::start(), Repo::new());
    let plan = json!({"subtasks": [{"key": "a", "spec": "Greet."},
                                   {"key": "b", "kind": "verify", "depends_on": ["a"], "spec": "Read it."}]});
    let question = json!({"question": {"text": "Which language?", "options": ["English", "Welsh"]}});
    model.when("").wants("verdict").then([Step::pass("Polite.")]);
    model.when("").wants("subtasks").then([Step::json(plan)]);
    model.when("Welsh").wants("result").then([Step::write("greeting.txt", "Helo\n"), Step::result("Written.")]);
    model.when("").wants("result").then([Step::json(question)]);
    model.always().then([Step::text("A greeting was added.")]);
    let muster = muster().with_agents(&model, &[Agent::Builtin]);
    muster.up();

    let scratch = muster.command(&[]);
    let env = scratch.get_envs().map(|(name, value)| format!("{}={}", name.display(), value.unwrap().display()));
    let argv = ["env".into(), "-i".into()].into_iter().chain(env).chain([MUSTER.into(), "mcp".into()]).collect();
    let transport = Transport::Stdio { argv, env: Default::default(), cwd: Some(repo.path().into()) };
    let mcp = Mcp::new([ServerConfig::new("m", transport)]);
    let refusal = async |tool, input| mcp.call("m", tool, input).await.unwrap_err();
    let call = async |tool, input| serde_json::from_str::<Value>(&mcp.call("m", tool, input).await.unwrap()).unwrap();

    let names: Vec<_> = mcp.tools().await.0.iter().map(|tool| tool.spec().name[3..].to_owned()).collect();
    assert_eq!(names, ["answer_question", "get_goal", "get_result", "list_goals", "list_questions", "start_goal"]);
    let with_command = json!({"goal": "Go", "plan": {"subtasks": [{"key": "a", "run": "true"}]}});
    assert!(refusal("start_goal", with_command).await.contains("unknown field `plan`"));

    let id = call("start_goal", json!({"goal": "Greet the reader"})).await["id"].clone();
    let settled = async || call("get_goal", json!({"id": id, "wait_seconds": 120})).await;
    let planned = settled().await;
    assert_eq!(planned["subtasks"][0]["plan"]["spec"], "Greet.");
    assert!(refusal("get_result", json!({"id": id})).await.contains("no result yet"));
    call("answer_question", json!({"id": planned["questions"][0]["id"], "choice": "approve"})).await;
    settled().await;
    let asked = &call("list_questions", json!({})).await["questions"][0];
    assert_eq!(asked["message"], "Which language?");
    call("answer_question", json!({"id": asked["id"], "choice": "Welsh"})).await;
    assert_eq!(settled().await["status"], "completed");
    let result = call("get_result", json!({"id": id, "diff": true})).await;
    assert!(result["verification"] == "verified" && result["diff"].as_str().unwrap().contains("+Helo"), "{result:#}");

    let broke = muster.run_in(&repo, &["run", "Greet again", "--max-tasks", "1", "--yes", "--json"]).exits(3).json();
    let need = json!({"id": broke["needs"][0]["id"], "choice": "1"});
    assert!(refusal("answer_question", need).await.contains("budget need is for the person alone"));
    assert_eq!(call("list_goals", json!({})).await["goals"].as_array().unwrap().len(), 2);
    mcp.close().await;
}
