//! A runner for each kind of work. Each leaves facts in the task's report; the engine decides what they mean.

mod author;
mod deliver;
mod push;
mod resolve;

use std::collections::BTreeMap;
use std::path::PathBuf;

use muster_protocol::{Contract, Material, MaterialBody, McpServer, Merge, Performer, Work};

use crate::gates;
use crate::task::{Halt, Place, Task, Wanted};
use crate::workspace::AcceptStyle;

pub async fn run(task: &mut Task, input: Option<&Merge>, work: Work) -> Result<(), Halt> {
    let base = Merge::default();
    let merge = input.unwrap_or(&base);
    // Boxed, so that a small task does not pay for the size of a large one's future.
    match work {
        Work::Read { performer } if input.is_none() => {
            let place = task.enter_scratch()?;
            perform(task, &place, &performer, None).await
        }
        Work::Read { performer } => Box::pin(read(task, merge, performer)).await,
        Work::Verify { performer } => Box::pin(verify(task, input, performer)).await,
        Work::Author(authoring) => Box::pin(author::author(task, merge, *authoring)).await,
        Work::Resolve { conflict, agent, given } => Box::pin(resolve::resolve(task, conflict, agent, given)).await,
        Work::Baseline => Box::pin(gates::baseline(task)).await,
        Work::Deliver { branch, published, unsnapping, baseline } => {
            Box::pin(deliver::deliver(task, merge, &branch, published, unsnapping, &baseline)).await
        }
        Work::Accept { published, target, options, message, keep_commit, baseline } => {
            let style = match (options.squash, keep_commit) {
                (true, _) => AcceptStyle::Squash,
                (false, true) => AcceptStyle::KeepCommit,
                (false, false) => AcceptStyle::Merge,
            };
            Box::pin(deliver::accept(task, &published, &target, style, &options, &message, &baseline)).await
        }
        Work::Persist { published, folder, files, agent, message } => {
            Box::pin(deliver::persist(task, &published, &folder, files, agent, &message)).await
        }
        Work::Push { published, pull_request } => Box::pin(push::push(task, &published, pull_request)).await,
    }
}

async fn read(task: &mut Task, input: &Merge, performer: Performer) -> Result<(), Halt> {
    let input = task.merge(input).await?;
    let place = task.enter(&input, Wanted::Reader(conversation_folder(task, &performer))).await?;
    // Planning and research need no dependencies, and should not wait for them.
    if matches!(performer, Performer::Command { .. }) {
        require_setup(task, &place).await?;
    }
    perform(task, &place.read_only(), &performer, None).await
}

async fn verify(task: &mut Task, input: Option<&Merge>, mut performer: Performer) -> Result<(), Halt> {
    let place = match input {
        Some(input) => {
            let input = task.merge(input).await?;
            let place = task.enter(&input, Wanted::Reader(conversation_folder(task, &performer))).await?;
            require_setup(task, &place).await?;
            start_services(task, &place, &mut performer).await?;
            place
        }
        None => Place::clone(&*task.enter_scratch()?),
    };
    let (place, tools) = task.equip_verifier(&place)?;
    let performed = perform(task, &place, &performer, Some(tools)).await;
    task.stop_services(|_| true).await;
    let collected = task.collect_evidence().await;
    performed.and(collected)
}

async fn require_setup(task: &mut Task, place: &Place) -> Result<(), Halt> {
    task.set_up(place).await?.map_or(Ok(()), |failure| Err(Halt::Failed(failure)))
}

/// A service that the code keeps from starting is the performer's to mend or to judge, so it is told.
async fn start_services(task: &mut Task, place: &Place, performer: &mut Performer) -> Result<(), Halt> {
    if let Some(down) = task.start_services(place).await? {
        task.transcript.notice(&down.message);
        add_material(performer, "A service that did not start", MaterialBody::Text(down.message));
    }
    Ok(())
}

fn conversation_folder(task: &Task, performer: &Performer) -> Option<PathBuf> {
    match performer {
        Performer::Agent(agent) => task.conversation_folder(agent),
        Performer::Command { .. } => None,
    }
}

fn add_material(performer: &mut Performer, title: &str, body: MaterialBody) {
    let contract: &mut Contract = match performer {
        Performer::Agent(agent) => &mut agent.contract,
        Performer::Command { contract, .. } => contract,
    };
    contract.material.push(Material { title: title.into(), body });
}

/// Leaves the performer's reply in the report. Only a verifier has `verifier_tools`.
async fn perform(
    task: &mut Task,
    place: &Place,
    performer: &Performer,
    verifier_tools: Option<BTreeMap<String, McpServer>>,
) -> Result<(), Halt> {
    match performer {
        Performer::Command { run, contract } => {
            let contract = task.render(contract).await?;
            task.perform_command(place, run, contract.text, verifier_tools.is_some()).await
        }
        Performer::Agent(agent) => Box::pin(task.perform_agent(place, agent, verifier_tools.unwrap_or_default())).await,
    }
}
