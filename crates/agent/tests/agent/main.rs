//! The library against a scripted model, real files, a real sandbox and a real MCP server.

#![allow(clippy::unwrap_used)]

mod compaction;
mod delegation;
mod mcp;
mod real_model;
mod skills;
mod tools;
mod turns;

use muster_agent::{Agent, Api, Conversation, Endpoint, Message, ToolResult};
use muster_testkit::{Model, Step};

fn endpoint(model: &Model) -> Endpoint {
    Endpoint::new(Api::OpenAi, model.url(), "scripted").unwrap()
}

/// Has a model make `calls`, one a turn, on the agent that `configure` sets up, and returns what each gave.
async fn results(configure: impl FnOnce(Agent) -> Agent, calls: impl IntoIterator<Item = Step>) -> Vec<ToolResult> {
    let model = Model::start();
    model.always().then(calls);
    let mut conversation = Conversation::default();
    configure(Agent::new(endpoint(&model))).resume(&mut conversation, "Go.").await.unwrap();
    let result = |message| match message {
        Message::Tool { text, is_error, .. } => Some(if is_error { Err(text) } else { Ok(text) }),
        _ => None,
    };
    conversation.messages.into_iter().filter_map(result).collect()
}

#[track_caller]
fn assert_gave(result: &ToolResult, expected: &str) {
    assert!(result.as_ref().is_ok_and(|text| text.contains(expected)), "{result:?} lacks {expected:?}");
}

#[track_caller]
fn assert_failed(result: &ToolResult, expected: &str) {
    assert!(result.as_ref().is_err_and(|text| text.contains(expected)), "{result:?} is no failure with {expected:?}");
}

/// Serves `routes` on loopback until the test ends, and returns the address.
async fn serve(routes: axum::Router) -> std::net::SocketAddr {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, routes).into_future());
    address
}
