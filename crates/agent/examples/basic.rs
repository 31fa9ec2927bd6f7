//! An agent that reads the current folder, has one custom tool, and streams its answer.
//!
//! `OPENAI_API_BASE=http://127.0.0.1:11434/v1 OPENAI_API_MODEL=qwen3 cargo run -p muster-agent --example basic`

use muster_agent::{Agent, Endpoint, EventKind, FnTool, Workspace};
use serde_json::json;

#[derive(serde::Deserialize)]
struct Terms {
    numbers: Vec<f64>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> muster_agent::Result<()> {
    let parameters = json!({"type": "object", "required": ["numbers"],
                            "properties": {"numbers": {"type": "array", "items": {"type": "number"}}}});
    let add = FnTool::new("add", "Adds numbers.", parameters, |terms: Terms| async move {
        Ok(terms.numbers.iter().sum::<f64>().to_string())
    });
    let agent = Agent::new(Endpoint::from_env()?)
        .workspace(Workspace::new(".")?.read_only())
        .tool(add.with_hint("Never add in your head."))
        .on_event(|event| match event.kind {
            EventKind::Delta(text) => print!("{text}"),
            EventKind::ToolCall(call) => println!("[{} {}]", call.name, call.arguments),
            _ => {}
        });
    let outcome = agent.run("How many lines do this folder's Markdown files have in all?").await?;
    println!("\n{:?}", outcome.usage);
    Ok(())
}
