//! `accept`: the relay checks where a result came from, and Muster's own accept runs the gates and merges.

use std::path::PathBuf;

use anyhow::{Result, bail};
use muster_protocol::api::NewGoal;
use muster_protocol::{AcceptOptions, Action, Check, CheckOutcome, Goal, GoalOptions, GoalStatus};
use muster_relay::{Checkout, Error, Kind, Mail, Mailbox, Offer, State, Verdict, repo};
use serde_json::json;

use super::link::Link;
use super::report::describe_checks;
use super::{Done, Session};
use crate::exit::bad_input;
use crate::input::environment;

#[derive(clap::Args)]
pub struct Accept {
    /// The result's id
    id: String,
    /// Your clone of the repository
    #[arg(long, value_name = "DIR", default_value = ".")]
    repo: PathBuf,
    /// The branch to merge into [default: the one checked out]
    #[arg(long, value_name = "BRANCH", visible_alias = "target")]
    into: Option<String>,
    /// Push that branch afterwards
    #[arg(long)]
    push: bool,
    /// Merge although this clone has no gate to run
    #[arg(long)]
    unverified: bool,
}

impl Accept {
    pub(super) async fn run(self, session: &Session) -> Result<Done> {
        let (mailbox, store) = session.open().await?;
        let (_, result) = store.get(mailbox.name(), &self.id)?;
        drop(store);
        if result.kind != Kind::Result {
            return Err(bad_input(format!("{} is a {}, not a result", self.id, result.kind)));
        }
        let checkout = match self.into {
            Some(branch) => Checkout { path: repo::top(&self.repo)?, branch },
            None => Checkout::at(&self.repo)?,
        };
        let options = AcceptOptions { push: self.push, unverified: self.unverified, ..AcceptOptions::default() };
        let _turn = mailbox.accept_turn().await?;
        let (verdict, reason) = accept(&Link::new(&session.home, true), &mailbox, &result, &checkout, options).await?;
        let json = json!({"id": self.id, "status": verdict, "reason": reason, "into": checkout.branch});
        let done = Done::new(json, format!("{verdict}: {reason}")).with_code(u8::from(verdict != Verdict::Accepted));
        Ok(session.publish(&mailbox.store().await?, done).await)
    }
}

/// Merges or rejects `result`, and tells the worker. An error is a fault on this side, such as uncommitted changes
/// in the way; then the worker is told nothing and the result stays open. The caller holds the accept turn.
pub async fn accept(
    link: &Link,
    mailbox: &Mailbox,
    result: &Mail,
    checkout: &Checkout,
    options: AcceptOptions,
) -> Result<(Verdict, String)> {
    let target = format!("refs/heads/{}", checkout.branch);
    let mut is_news = true;
    let (verdict, reason) = match mailbox.offer(result) {
        Err(Error::Invalid(reason)) => (Verdict::Rejected, reason),
        Err(other) => return Err(other.into()),
        Ok(offer) if repo::includes(&checkout.path, &target, &offer.commit) => {
            is_news = false;
            (Verdict::Accepted, format!("{} already has {}.", checkout.branch, offer.commit))
        }
        Ok(offer) => match repo::fetch(&checkout.path, &offer).await? {
            Err(reason) => (Verdict::Rejected, reason),
            Ok(()) => merge(link, result, &offer, checkout, options).await?,
        },
    };
    let store = mailbox.store().await?;
    if is_news || store.get(mailbox.name(), &result.id)?.0 != State::Done {
        mailbox.settle(&store, result, verdict, &reason)?;
        store.commit().await?;
    }
    Ok((verdict, reason))
}

async fn merge(
    link: &Link,
    result: &Mail,
    offer: &Offer,
    checkout: &Checkout,
    options: AcceptOptions,
) -> Result<(Verdict, String)> {
    let new = NewGoal {
        repo: checkout.path.display().to_string(),
        goal: Some(result.subject.trim_start_matches("ok: ").into()),
        base: Some(offer.base.clone()),
        auto_approve: true,
        env: environment(&checkout.path)?,
        options: GoalOptions {
            adopt: Some(offer.commit.clone()),
            branch: Some(offer.branch.clone()),
            no_auto_accept: true,
            ..GoalOptions::default()
        },
        ..NewGoal::default()
    };
    let client = link.client().await?;
    let goal = link.create(&new, &uuid::Uuid::new_v4().to_string()).await?;
    let goal = client.settled(&goal.head.id).await?;
    let id = &goal.head.id;
    if goal.head.status != GoalStatus::Completed {
        return rejection(&goal, &goal.checks, &[], goal.error.as_deref().unwrap_or("the gates did not finish"));
    }
    let accept = Action::Accept(AcceptOptions { target: Some(checkout.branch.clone()), ..options });
    let errand = link.errand(id, &accept).await;
    let merged = repo::includes(&checkout.path, &format!("refs/heads/{}", checkout.branch), &offer.commit);
    if !merged && let Err(error) = client.act(id, &Action::Discard).await {
        tracing::warn!("the goal {id} was not discarded: {error:#}");
    }
    let errand = errand?;
    if merged || errand.ok == Some(true) {
        let checks = if errand.checks.is_empty() { &goal.checks } else { &errand.checks };
        return Ok((Verdict::Accepted, format!("{}\n{}", errand.message, describe_checks(checks))));
    }
    rejection(&goal, &errand.checks, &errand.conflicts, &errand.message)
}

/// Only a red gate or a conflict is the work's fault.
fn rejection(goal: &Goal, checks: &[Check], conflicts: &[String], message: &str) -> Result<(Verdict, String)> {
    if conflicts.is_empty() && !checks.iter().any(|check| check.outcome == CheckOutcome::Reject) {
        bail!("not merged: {message} (goal {})", goal.head.id);
    }
    Ok((Verdict::Rejected, format!("{message}\n{}", describe_checks(checks))))
}
