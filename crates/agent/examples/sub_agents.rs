//! An agent that hands reading to one sub-agent and writing to another. Configure the model as for `basic`.

use muster_agent::{Agent, Endpoint, SubAgent, ToolFilter, Workspace};
use serde_json::json;

#[tokio::main(flavor = "current_thread")]
async fn main() -> muster_agent::Result<()> {
    let researcher = SubAgent::new("researcher", "Finds facts in the project's files.")
        .allow(ToolFilter::new(["read", "list", "search"]));
    let poet = SubAgent::new("poet", "Turns facts into verse.").system("You write short poems.").parameters(json!({
        "type": "object", "required": ["facts", "form"],
        "properties": {"facts": {"type": "string"}, "form": {"enum": ["haiku", "limerick"]}}
    }));
    let agent = Agent::new(Endpoint::from_env()?)
        .workspace(Workspace::new(".")?.read_only())
        .sub_agent(researcher)
        .sub_agent(poet);
    let outcome = agent.run("Have the researcher find out what this project does, and the poet write a haiku.").await?;
    println!("{}\n\nAll three together: {:?}", outcome.text, outcome.usage);
    Ok(())
}
