use std::sync::{Arc, Mutex};

use muster_agent::{Agent, Conversation, FnTool, Order, Plan, SubAgent, ToolFilter, Workspace};
use muster_testkit::{Model, Repo, Step, model::INPUT_TOKENS};
use serde_json::{Value, json};

use crate::endpoint;

#[tokio::test]
async fn sub_agents_inherit_keep_their_own_history_and_stop_at_the_depth() {
    let (model, repo) = (Model::start(), Repo::new());
    model.when("First").then([Step::tool("a", json!({"task": "Second"})), Step::text("1")]);
    model.when("Second").then([Step::tool("b", json!({"topic": "Third"})), Step::text("2")]);
    model.when("Third").then([Step::text("3")]);
    let b = SubAgent::new("b", "").system("Be B.").parameters(json!({"type": "object", "required": ["topic"]}));
    let agent = Agent::new(endpoint(&model))
        .system("Be the lead.")
        .workspace(Workspace::new(&repo).unwrap())
        .sub_agent(SubAgent::new("a", "").allow(ToolFilter::new(["read b c"])))
        .sub_agent(b)
        .sub_agent(SubAgent::new("c", ""));
    let outcome = agent.run("First").await.unwrap();
    assert_eq!((outcome.text.as_str(), outcome.usage.input_tokens), ("1", 5 * INPUT_TOKENS));
    let (second, third) = (model.last_with("Second"), model.last_with("Third"));
    assert!(second.system.starts_with("Be the lead.") && !second.mentions("First"));
    assert_eq!(second.tools, ["read", "b", "c"]);
    assert!(third.system.starts_with("Be B.") && third.prompt().contains(r#""topic": "Third""#));
    assert_eq!(third.tools, ["read"]);
}

/// A tool that returns its text or fails on "fail", and logs when it starts and ends.
fn echo(log: Arc<Mutex<Vec<String>>>) -> FnTool {
    FnTool::new("echo", "", json!({"type": "object", "required": ["text"]}), move |input: Value| {
        let log = log.clone();
        async move {
            let text = input["text"].as_str().unwrap().to_owned();
            log.lock().unwrap().push(format!("+{text}"));
            tokio::task::yield_now().await;
            log.lock().unwrap().push(format!("-{text}"));
            if text == "fail" { Err(text) } else { Ok(text) }
        }
    })
}

#[tokio::test]
async fn a_plan_runs_as_a_graph_or_in_sequence() {
    let plan = json!([
        {"name": "echo", "id": "join", "input": {"text": "{{result:a}}{{ result:b }}"}},
        {"name": "echo", "id": "a", "input": "\""},
        {"name": "echo", "id": "b", "input": "fai"},
        {"name": "echo", "id": "bad", "input": "{{result:b}}l", "after": ["join"]},
        {"name": "echo", "id": "late", "input": "never", "after": ["bad"]},
    ]);
    let plan = Plan::from_json("plan.json", plan.to_string().as_bytes()).unwrap();
    for (order, start) in [(Order::Parallel, ["+\"", "+fai"]), (Order::Sequential, ["+\"", "-\""])] {
        let (model, log) = (Model::start(), Arc::default());
        let steps = Agent::new(endpoint(&model)).tool(echo(Arc::clone(&log))).execute(&plan, order).await.unwrap();
        let texts: Vec<_> = steps.iter().map(|step| step.text.as_str()).collect();
        assert_eq!(texts, ["\"fai", "\"", "fai", "fail", "not run, because `bad` failed"]);
        assert_eq!(log.lock().unwrap()[..2], start);
        assert!(model.requests().is_empty());
    }
}

#[tokio::test]
async fn the_model_writes_the_plan_and_mends_a_cycle() {
    let model = Model::start();
    let plan = |input| Step::json(json!({"steps": [{"name": "scout", "input": input}]}));
    model.when("Explore").wants("steps").then([plan("{{result:scout}}"), plan("Look")]);
    model.when("Look").then([Step::text("An island.")]);
    model.when("Explore").then([Step::text("Answered.")]);
    let run =
        async |agent: Agent| agent.run_planned(&mut Conversation::default(), "Explore", None, Order::Parallel).await;

    assert!(run(Agent::new(endpoint(&model))).await.unwrap().steps.is_empty() && model.requests().len() == 1);
    let planned = run(Agent::new(endpoint(&model)).sub_agent(SubAgent::new("scout", ""))).await.unwrap();
    assert_eq!((planned.outcome.text.as_str(), planned.outcome.usage.input_tokens), ("Answered.", 4 * INPUT_TOKENS));
    assert_eq!(model.requests_with("cycle: scout -> scout").len(), 1);
    assert!(model.last_with("Explore").mentions("An island."));
}
