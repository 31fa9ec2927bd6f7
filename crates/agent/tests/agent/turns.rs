use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use muster_agent::{
    Agent, Api, CancellationToken, Conversation, Endpoint, Error, EventKind, FnTool, Message, Workspace,
    model::ModelErrorKind,
};
use muster_testkit::{Model, Repo, Step, model::INPUT_TOKENS};
use serde_json::{Value, json};

use crate::{assert_failed, endpoint, results};

#[tokio::test]
async fn both_formats_stream_run_calls_in_parallel_and_count_usage() {
    for (api, header, value) in [(Api::OpenAi, "authorization", "Bearer dummy"), (Api::Anthropic, "x-api-key", "dummy")]
    {
        let model = Model::start();
        let meet = |name| Step::tool("meet", json!({"name": name}));
        model.always().then([Step::Together(vec![meet("a"), meet("b")]), Step::text("They met.")]);
        // Neither call returns until both have started.
        let barrier = Arc::new(tokio::sync::Barrier::new(2));
        let tool = FnTool::new("meet", "", json!({"type": "object"}), move |input: Value| {
            let barrier = barrier.clone();
            async move {
                barrier.wait().await;
                Ok(format!("met {}", input["name"]))
            }
        });
        let pieces = Arc::new(Mutex::new(Vec::new()));
        let seen = pieces.clone();
        let agent = Agent::new(Endpoint::new(api, model.url(), "m").unwrap().api_key("dummy"))
            .tool(tool.with_hint("Meet in pairs."))
            .on_event(move |event| {
                if let EventKind::Delta(piece) = event.kind {
                    seen.lock().unwrap().push(piece.to_owned());
                }
            });
        let outcome = tokio::time::timeout(muster_testkit::DEADLINE, agent.run("Go.")).await.unwrap().unwrap();
        assert_eq!(*pieces.lock().unwrap(), ["They", " met."]);
        assert_eq!((outcome.text.as_str(), outcome.usage.input_tokens), ("They met.", 2 * INPUT_TOKENS));
        let request = model.last_with("Go.");
        assert_eq!(request.tool_results(), ["met \"a\"\nmet \"b\"\n"]);
        assert!(request.system.contains("Meet in pairs.") && request.headers[header] == value);
    }
}

#[tokio::test]
async fn bad_calls_and_failures_go_back_to_the_model() {
    let parameters = json!({"type": "object", "required": ["n"], "properties": {"n": {"type": "integer"}}});
    let tool = FnTool::new("fail", "", parameters, |_: Value| async { Err("it broke".into()) });
    let calls = [("absent", json!({})), ("fail", json!({"n": "one"})), ("fail", json!({"n": 1}))];
    let found = results(|agent| agent.tool(tool), calls.map(|(name, input)| Step::tool(name, input))).await;
    assert_failed(&found[0], "no tool `absent`; the tools are: fail");
    assert_failed(&found[1], "$.n must be of type integer");
    assert_failed(&found[2], "it broke");
}

#[tokio::test]
async fn passing_faults_are_retried_and_others_are_not() {
    let model = Model::start();
    let limited = |seconds| Step::error(429, "slow down").header("retry-after", seconds);
    model.when("busy").then([limited(0).times(3), Step::text("Through.")]);
    model.when("cut").times(1).then([Step::Cut]);
    model.when("cut").then([Step::text("Whole.")]);
    model.when("tomorrow").then([limited(86_400)]);
    model.when("locked").then([Step::error(401, "bad key dummy-secret")]);
    let agent = Agent::new(endpoint(&model).api_key("dummy-secret"));
    assert_eq!(agent.run("busy").await.unwrap().text, "Through.");
    assert_eq!(agent.run("cut").await.unwrap().text, "Whole.");
    let Err(Error::Model(error)) = agent.run("tomorrow").await else { panic!("expected a limit") };
    assert_eq!((error.kind, error.retry_after), (ModelErrorKind::RateLimit, Some(Duration::from_secs(86_400))));
    let Err(Error::Model(error)) = agent.run("locked").await else { panic!("expected a refusal") };
    assert!(error.kind == ModelErrorKind::Auth && error.message.contains("bad key [key]"));
    assert_eq!(["busy", "tomorrow", "locked"].map(|prompt| model.requests_with(prompt).len()), [4, 1, 1]);
}

#[tokio::test]
async fn a_structured_reply_is_checked_and_repaired() {
    let model = Model::start();
    model.when("mend").then([Step::text("Yes."), Step::json(json!({"ok": true}))]);
    model.when("never").then([Step::json(json!({"ok": "yes"}))]);
    model.when("forced").then([Step::tool("structured_reply", json!({"ok": false}))]);
    let schema = json!({"type": "object", "required": ["ok"], "properties": {"ok": {"type": "boolean"}}});
    let repo = Repo::new();
    let agent = Agent::new(endpoint(&model)).workspace(Workspace::new(&repo).unwrap()).reply_schema(schema.clone());
    assert_eq!(agent.run("mend").await.unwrap().structured, Some(json!({"ok": true})));
    let enforced = model.requests_with("mend").into_iter().map(|request| request.body["response_format"].is_object());
    assert_eq!(enforced.collect::<Vec<_>>(), [false, true]);
    assert!(matches!(agent.run("never").await, Err(Error::InvalidReply { .. })));

    let anthropic = Agent::new(Endpoint::new(Api::Anthropic, model.url(), "m").unwrap()).reply_schema(schema);
    assert_eq!(anthropic.run("forced").await.unwrap().structured, Some(json!({"ok": false})));
}

#[tokio::test]
async fn the_turn_limit_ends_a_run_that_can_be_saved_and_resumed() {
    let model = Model::start();
    model.when("Loop.").then([Step::with(|_| Step::tool("absent", json!({})))]);
    model.when("Stop.").then([Step::text("Stopped.")]);
    let agent = Agent::new(endpoint(&model)).max_turns(3);
    let mut conversation = Conversation { messages: vec![Message::user("Earlier."), Message::assistant("Noted.")] };
    assert!(matches!(agent.resume(&mut conversation, "Loop.").await, Err(Error::TurnLimit(3))));

    let repo = Repo::new();
    let file = repo.path().join("saved/one.json");
    conversation.save(&file).unwrap();
    assert_eq!(agent.resume(&mut Conversation::load(&file).unwrap(), "Stop.").await.unwrap().text, "Stopped.");
    let request = model.last_with("Stop.");
    assert!(request.mentions("Earlier.") && request.tool_results().len() == 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn cancelling_ends_the_command_and_leaves_a_usable_history() {
    let (model, repo, token) = (Model::start(), Repo::new(), CancellationToken::new());
    model.always().then([Step::shell("sleep 300 & echo $! > pid; wait")]);
    let agent = Agent::new(endpoint(&model)).workspace(Workspace::new(&repo).unwrap()).cancel_on(token.clone());
    let run = tokio::spawn(async move {
        let mut conversation = Conversation::default();
        (agent.resume(&mut conversation, "Go.").await, conversation)
    });
    let pid = muster_testkit::wait_for("the command", || {
        std::fs::read_to_string(repo.path().join("pid")).ok()?.trim().parse().ok()
    });
    token.cancel();
    let (outcome, conversation) = run.await.unwrap();
    assert!(matches!(outcome, Err(Error::Cancelled)));
    assert!(matches!(conversation.messages.last(), Some(Message::Tool { is_error: true, .. })));
    muster_testkit::wait_until("the command to end", || !muster_testkit::is_alive(pid));
}
