//! Puts a goal's needs to the person at the terminal.

use anyhow::bail;
use muster_formats::read;
use muster_protocol::{Action, Goal, Need, NeedKind, Plan};

use crate::client::Client;
use crate::ui::prompt::Prompt;
use crate::{input, ui};

pub enum Reply {
    Act(Action),
    EditPlan,
    /// Leave the need open, and keep watching.
    Later,
    /// Stop watching.
    Leave,
}

pub async fn about(goal: &Goal, need: &Need, prompt: &mut Prompt) -> Reply {
    let reply = match need.kind {
        NeedKind::Approval => approval(goal, prompt).await,
        NeedKind::Discussion => discussion(goal, prompt).await,
        NeedKind::Paused | NeedKind::Takeover => {
            note!("{}", need.message);
            Some(Reply::Later)
        }
        _ => question(need, prompt).await,
    };
    reply.unwrap_or(Reply::Leave)
}

async fn approval(goal: &Goal, prompt: &mut Prompt) -> Option<Reply> {
    note!("\n{}", ui::goal::plan(goal));
    loop {
        let action = match prompt.ask("Run this plan? [y]es, [e]dit, [c]omment, [n]o:").await?.to_lowercase().as_str() {
            "y" | "yes" => Action::Approve { plan_version: goal.plan_version },
            "n" | "no" => Action::Cancel,
            "c" | "comment" => Action::RevisePlan { comment: prompt.ask("What should change?").await? },
            "e" | "edit" => return Some(Reply::EditPlan),
            _ => continue,
        };
        return Some(Reply::Act(action));
    }
}

async fn discussion(goal: &Goal, prompt: &mut Prompt) -> Option<Reply> {
    if let Some(message) = goal.discussion.last() {
        note!("\n{}\n", message.text.trim());
    }
    note!("{}", ui::dim("Reply, or type /plan to start planning (/plan ROLE... chooses who takes part)."));
    loop {
        let text = prompt.ask(">").await?;
        let mut words = text.split([' ', ',']).filter(|word| !word.is_empty());
        match words.next() {
            None => {}
            Some("/plan") => {
                return Some(Reply::Act(Action::StartPlanning { roles: words.map(String::from).collect() }));
            }
            Some(_) => return Some(Reply::Act(Action::Say { text })),
        }
    }
}

async fn question(need: &Need, prompt: &mut Prompt) -> Option<Reply> {
    note!("\n{}", ui::goal::need(need));
    let how = if need.options.is_empty() { "Your answer" } else { "A number, with a note after it if you like" };
    let typed = prompt.ask(&format!("{how} (Enter for later):")).await?;
    Some(if typed.is_empty() { Reply::Later } else { Reply::Act(Action::Answer(input::answer(need, &typed))) })
}

/// Opens the plan in the person's editor and submits it. A refused edit is offered again, so that no typing is lost.
pub async fn edit_plan(client: &Client, goal: &Goal, mut prompt: Option<&mut Prompt>) -> anyhow::Result<Goal> {
    let id = &goal.head.id;
    let mut text = read::to_yaml(&client.get(&["goals", id, "plan"]).send::<Plan>().await?)?;
    loop {
        text = input::edit(&text, ".yaml")?;
        if text.is_empty() {
            bail!("the file was emptied, so the plan is unchanged");
        }
        let submit = async {
            let plan = input::parse_plan("the plan", text.as_bytes())?;
            anyhow::Ok(client.act(id, &Action::EditPlan { plan_version: goal.plan_version, plan }).await?)
        };
        let (error, prompt) = match (submit.await, prompt.as_deref_mut()) {
            (Err(error), Some(prompt)) => (error, prompt),
            (result, _) => return result,
        };
        note!("{} {error:#}", ui::bad("error:"));
        if prompt.ask("Edit it again? [Y/n]").await.is_none_or(|typed| typed.to_lowercase().starts_with('n')) {
            bail!("the plan is unchanged");
        }
    }
}
