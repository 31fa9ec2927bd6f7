//! Plan mode, with a plan from JSON and then one that the model writes. Configure the model as for `basic`.

use muster_agent::{Agent, Conversation, Endpoint, Order, Plan, SubAgent};

const PLAN: &str = r#"{"steps": [
    {"name": "optimist", "input": "Should a small team rewrite its product?"},
    {"name": "sceptic", "input": "Should a small team rewrite its product?"},
    {"name": "judge", "input": "For: {{result:optimist}}\nAgainst: {{result:sceptic}}"}
]}"#;

#[tokio::main(flavor = "current_thread")]
async fn main() -> muster_agent::Result<()> {
    let agent = Agent::new(Endpoint::from_env()?)
        .max_depth(1)
        .sub_agent(SubAgent::new("optimist", "Argues for.").system("Argue for, in two sentences."))
        .sub_agent(SubAgent::new("sceptic", "Argues against.").system("Argue against, in two sentences."))
        .sub_agent(SubAgent::new("judge", "Weighs arguments.").system("Decide, in one sentence."));

    // The first two steps run together, and the third waits for their results.
    for step in agent.execute(&Plan::from_json("PLAN", PLAN.as_bytes())?, Order::Parallel).await? {
        println!("{}: {}\n", step.step, step.text);
    }

    let planned = agent.run_planned(&mut Conversation::default(), "Tabs or spaces?", None, Order::Parallel).await?;
    println!("After {} steps: {}", planned.steps.len(), planned.outcome.text);
    Ok(())
}
