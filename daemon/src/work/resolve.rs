//! Settles a merge conflict.

use std::collections::BTreeMap;

use muster_protocol::{AgentTurn, Conflict, Reply};

use crate::task::{Halt, Task, Wanted};
use crate::workspace::Resolving;

pub async fn resolve(
    task: &mut Task,
    conflict: Conflict,
    agent: Option<Box<AgentTurn>>,
    given: Option<String>,
) -> Result<(), Halt> {
    task.obtain([&conflict.ours, &conflict.theirs]).await?;
    let workspace = task.workspace()?;
    let resolution = match given {
        Some(revision) => workspace.given_resolution(&conflict, &revision).await?,
        None => {
            let resolving = workspace.begin_resolution(&conflict).await?;
            let agent = agent.filter(|_| !resolving.files.is_empty());
            if agent.is_none() && !resolving.files.is_empty() {
                return Err(Halt::failed("no agent takes part in this goal"));
            }
            settle(task, &resolving, agent.as_deref()).await?;
            workspace.finish_resolution(&resolving, task.report.commit.clone()).await?
        }
    };
    task.report.commit = Some(resolution);
    Ok(())
}

async fn settle(task: &mut Task, resolving: &Resolving, agent: Option<&AgentTurn>) -> Result<(), Halt> {
    let prefer = agent.and_then(|agent| task.conversation_folder(agent));
    let place = task.enter(&resolving.start, Wanted::Author(prefer)).await?;
    if let Some(agent) = agent {
        // It may well fail while a manifest has markers in it, and the agent can do without.
        if resolving.locks.is_empty() && task.set_up(&place).await?.is_some() {
            task.transcript.notice("Setup fails while the conflict stands; going on without it.");
        }
        task.perform_agent(&place, agent, BTreeMap::new()).await?;
        if let Some(Reply::Execute(reply)) = &task.report.reply
            && let Some(question) = &reply.question
        {
            return Err(Halt::failed(format!("The agent could not settle the conflict: {}", question.text)));
        }
    }
    task.worktree()?.restore(resolving.locks.iter().map(|lock| lock.path.clone()).collect()).await?;
    for lock in &resolving.locks {
        let mut place = place.online();
        place.folder.push(&lock.folder);
        let ran = task.run_step(&place, &format!("the tool of {}", lock.path), &lock.command).await?;
        if !ran.ending.success() {
            return Err(Halt::Failed(ran.failure(&format!("`{}`, which writes {},", lock.command, lock.path))));
        }
    }
    task.save(None).await.map(drop)
}
