//! Follows a goal to its end: a live tree and questions on a terminal, and in a pipe only what needs a person.

mod ask;
mod watch;

use std::collections::HashSet;
use std::convert::Infallible;
use std::process::ExitCode;
use std::time::Duration;

use muster_protocol::{Goal, GoalStatus};
use tokio::signal::unix::{SignalKind, signal};

use crate::client::Client;
use crate::exit;
use crate::ui::prompt::Prompt;
use crate::ui::text::short;
use crate::ui::{self, command};

pub use self::ask::edit_plan;

/// Prints the goal when it has ended or needs a person who is not there. Ctrl-C only stops the watching.
pub async fn to_end(client: &Client, goal: Goal, json: bool) -> anyhow::Result<ExitCode> {
    let id = goal.head.id.clone();
    let mut told = Told::default();
    let mut interrupts = signal(SignalKind::interrupt())?;
    note!("{}", ui::goal::heading(&goal.head));
    told.notices(&goal);
    let followed = async {
        match Prompt::open() {
            Some(prompt) => attend(client, goal, prompt, &mut told).await,
            None if goal.is_settled() => Ok(Some(goal)),
            None => tokio::select! {
                goal = client.settled(&id) => Ok(Some(goal?)),
                never = tell_needs(client, goal, &mut told) => match never {},
            },
        }
    };
    let ended = tokio::select! {
        goal = followed => goal?,
        _ = interrupts.recv() => None,
    };
    let Some(goal) = ended else {
        let [wait, cancel] = ["wait", "cancel"].map(|verb| command(format!("muster {verb} {}", short(&id))));
        note!("\nDetached; the goal goes on. {wait} watches it again, and {cancel} ends it.");
        if json {
            ui::json(&client.goal(&id).await?);
        }
        return Ok(exit::NOT_DONE);
    };

    told.notices(&goal);
    if json && goal.head.status != GoalStatus::Completed {
        note!("{}", ui::goal::report(&goal));
    }
    ui::result(json, &goal, |goal| format!("\n{}", ui::goal::report(goal)))?;
    Ok(match goal.head.status {
        GoalStatus::Completed => exit::DONE,
        status if status.is_finished() => exit::NOT_DONE,
        _ => ExitCode::from(exit::NEEDS_PERSON),
    })
}

/// What has been shown, so that nothing is said twice.
#[derive(Default)]
struct Told {
    notices: HashSet<String>,
    /// Needs that the person put off, or that are not for this prompt.
    needs: HashSet<String>,
}

impl Told {
    fn notices(&mut self, goal: &Goal) {
        for notice in goal.notices.iter().filter(|notice| self.notices.insert((*notice).clone())) {
            ui::write_message(&ui::goal::notice(notice));
        }
    }
}

/// Says what waits for a person while other work goes on. It looks now and then, which costs a busy goal less than
/// following its events would.
async fn tell_needs(client: &Client, mut goal: Goal, told: &mut Told) -> Infallible {
    loop {
        for need in goal.needs.iter().filter(|need| told.needs.insert(need.id.clone())) {
            note!("{}Settle it with {}.", ui::goal::need(need), command(ui::goal::settle(need)));
        }
        tokio::time::sleep(Duration::from_secs(2)).await;
        // A server that stays away is reported by the wait for the goal's end.
        goal = client.goal(&goal.head.id).await.unwrap_or(goal);
    }
}

/// `None` when the person leaves.
async fn attend(client: &Client, goal: Goal, mut prompt: Prompt, told: &mut Told) -> anyhow::Result<Option<Goal>> {
    let mut watch = watch::Watch::new(client, goal);
    loop {
        let is_new = |need: &&muster_protocol::Need| !told.needs.contains(&need.id);
        let has_ended = |goal: &Goal| goal.head.status.is_finished() && goal.is_settled();
        watch.show_until(|goal| has_ended(goal) || goal.needs.iter().any(|need| is_new(&need))).await?;
        let goal = watch.refresh().await?.clone();
        let Some(need) = goal.needs.iter().find(is_new) else {
            if has_ended(&goal) {
                return Ok(Some(goal));
            }
            continue;
        };
        told.notices(&goal);
        let is_closed = |goal: &Goal| goal.needs.iter().all(|open| open.id != need.id);
        let reply = tokio::select! {
            reply = ask::about(&goal, need, &mut prompt) => reply,
            closed = watch.until(is_closed) => {
                closed?;
                note!("\nThat was settled elsewhere.");
                continue;
            }
        };
        match reply {
            ask::Reply::Leave => return Ok(None),
            ask::Reply::Later => {
                note!("Settle it with {}.", command(ui::goal::settle(need)));
                told.needs.insert(need.id.clone());
            }
            ask::Reply::EditPlan => report_refusal(edit_plan(client, &goal, Some(&mut prompt)).await),
            ask::Reply::Act(action) => report_refusal(client.act(&goal.head.id, &action).await.map_err(Into::into)),
        }
        watch.refresh().await?;
    }
}

/// The need stays open, so the person is asked again.
fn report_refusal(result: anyhow::Result<Goal>) {
    match result {
        Ok(_) => note!(""),
        Err(error) => note!("{} {error:#}", ui::bad("error:")),
    }
}
