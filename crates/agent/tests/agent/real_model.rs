//! The wire format against a server that we did not write. `make test-model` starts one and runs these.

use std::sync::Mutex;

use muster_agent::{Agent, Endpoint, Message, Model, ToolSpec, model::Request};
use serde_json::json;

fn model() -> Endpoint {
    Endpoint::from_env().unwrap().max_output_tokens(80)
}

#[tokio::test]
#[ignore = "needs a real model: make test-model"]
async fn a_reply_is_streamed() {
    let pieces = Mutex::new(Vec::new());
    let request = Request { messages: &[Message::user("Describe the sea in one sentence.")], ..Request::default() };
    let reply = model().reply(request, &|piece| pieces.lock().unwrap().push(piece.to_owned())).await.unwrap();
    let pieces = pieces.into_inner().unwrap();
    assert!(pieces.len() > 1 && pieces.concat() == reply.text, "{pieces:?}");
    assert!(reply.usage.input_tokens > 0 && reply.usage.output_tokens > 0, "{:?}", reply.usage);
}

#[tokio::test]
#[ignore = "needs a real model: make test-model"]
async fn a_tool_is_called_and_its_result_accepted() {
    let parameters = json!({"type": "object", "required": ["city"], "properties": {"city": {"type": "string"}}});
    let tools = [ToolSpec::new("get_weather", "Gets the weather in a city.", parameters)];
    let mut messages = vec![Message::user("Call get_weather for Paris.")];
    let reply =
        model().reply(Request { messages: &messages, tools: &tools, ..Request::default() }, &|_| {}).await.unwrap();
    let call = reply.calls.first().unwrap_or_else(|| panic!("no call in {reply:?}")).clone();
    assert_eq!((call.name.as_str(), call.input().unwrap()), ("get_weather", json!({"city": "Paris"})));

    messages.push(Message::Assistant { text: reply.text, calls: vec![call.clone()], reasoning: reply.reasoning });
    messages.push(Message::Tool { call_id: call.id, text: "Sunny".into(), is_error: false });
    let reply =
        model().reply(Request { messages: &messages, tools: &tools, ..Request::default() }, &|_| {}).await.unwrap();
    assert!(reply.usage.output_tokens > 0);
}

#[tokio::test]
#[ignore = "needs a real model: make test-model"]
async fn a_reply_fits_its_schema() {
    let schema = json!({"type": "object", "required": ["answer"], "additionalProperties": false,
                        "properties": {"answer": {"type": "string", "enum": ["yes", "no"]}}});
    let outcome = Agent::new(model()).reply_schema(schema).run("Is the sea wet?").await.unwrap();
    assert!(matches!(outcome.structured.unwrap()["answer"].as_str(), Some("yes" | "no")));
}
