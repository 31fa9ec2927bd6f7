//! Accepting results with no person in between.

use anyhow::{Result, anyhow};
use muster_protocol::AcceptOptions;
use muster_protocol::api::NewNotice;
use muster_relay::{Mail, Mailbox, Sent, State};

use super::round::notice;
use crate::client::ApiError;
use crate::commands::relay::accept;
use crate::commands::relay::link::Link;

/// The task that `result` answers, if it was sent from here and the result waits for its one automatic try.
pub fn awaited(mailbox: &Mailbox, result: &Mail) -> Option<(String, Sent)> {
    let offers = result.result.as_ref().is_some_and(|result| result["status"] == "ok" && result["pushed"].is_object());
    let task = result.reply_to.clone().filter(|_| offers && mailbox.config.accept.auto)?;
    let sent = mailbox.sent().get(&task).ok()?.filter(|sent| !sent.tried)?;
    Some((task, sent))
}

/// Says what came of it, or nothing if another process got there first. An error is worth another try.
pub async fn accept(link: &Link, mailbox: &Mailbox, result: &Mail) -> Result<Option<String>> {
    let _turn = mailbox.accept_turn().await?;
    let is_open = mailbox.store().await?.get(mailbox.name(), &result.id)?.0 != State::Done;
    let Some((task, sent)) = awaited(mailbox, result).filter(|_| is_open) else { return Ok(None) };
    if let Err(muster_relay::Error::Invalid(reason)) = mailbox.offer(result) {
        // A forgery must not use up the try of the real result.
        let store = mailbox.store().await?;
        mailbox.settle(&store, result, muster_relay::Verdict::Rejected, &reason)?;
        store.commit().await?;
        return Ok(Some(format!("rejected: {reason}")));
    }
    let outcome = match mailbox.checkout_for(result)? {
        Some(checkout) => accept::accept(link, mailbox, result, &checkout, AcceptOptions::default()).await,
        None => Err(anyhow!("no clone of its repository is under accept.repo_roots")),
    };
    let said = match outcome {
        Ok((verdict, reason)) => format!("{verdict}: {}", reason.lines().next().unwrap_or_default()),
        Err(error) if is_passing(&error) => return Err(error),
        Err(error) => {
            let body = format!("{error:#}\n\nWhen that is mended: `muster relay accept {} --repo DIR`", result.id);
            let arrival = notice(result);
            let (id, title) = (super::round::fault_id(&result.id), format!("Not accepted: {}", result.subject));
            link.notify(&NewNotice { id, title, body, ..arrival }).await?;
            format!("left for you to accept: {error:#}")
        }
    };
    mailbox.sent().put(&task, &Sent { tried: true, ..sent })?;
    Ok(Some(said))
}

/// The server or the origin was out of reach.
fn is_passing(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(muster_relay::Error::Git(_)))
        || error
            .downcast_ref::<ApiError>()
            .is_some_and(|error| error.is_passing() || matches!(error, ApiError::NotRunning))
}
