//! `inbox`, `read`, `ack` and `sync`.

use std::fmt::Write;

use anyhow::Result;
use muster_relay::{Kind, Mail, Priority, State};
use serde::Serialize;
use serde_json::json;

use super::{Done, Session};

#[derive(clap::Args)]
pub struct Inbox {
    /// Only task, result, reply, note or question
    #[arg(long)]
    kind: Option<Kind>,
    /// Only questions
    #[arg(long, conflicts_with = "kind")]
    questions: bool,
    /// Acknowledged mail too
    #[arg(long)]
    all: bool,
}

#[derive(Serialize)]
struct Row<'a> {
    state: State,
    id: &'a str,
    from: &'a str,
    kind: Kind,
    priority: Priority,
    subject: &'a str,
    reply_to: Option<&'a str>,
}

impl Inbox {
    pub(super) async fn run(self, session: &Session) -> Result<Done> {
        let (mailbox, store) = session.open().await?;
        let listing = store.list(mailbox.name(), if self.all { &State::ALL } else { &State::OPEN });
        for file in &listing.skipped {
            note!("skipped {}: {}", file.path.display(), file.reason);
        }
        let kind = if self.questions { Some(Kind::Question) } else { self.kind };
        let wanted = listing.mail.iter().filter(|(_, mail)| kind.is_none_or(|kind| mail.kind == kind));
        let rows = wanted.map(|(state, mail)| Row {
            state: *state,
            id: &mail.id,
            from: &mail.from,
            kind: mail.kind,
            priority: mail.priority.unwrap_or(Priority::Normal),
            subject: &mail.subject,
            reply_to: mail.reply_to.as_deref(),
        });
        if session.json {
            return Ok(Done::rendered(serde_json::to_string(&rows.collect::<Vec<_>>())?));
        }
        let mut text = String::new();
        for Row { state, id, from, kind, subject, .. } in rows {
            writeln!(text, "{state:4}  {id}  {from:12}  {kind:8}  {subject}")?;
        }
        Ok(Done::rendered(if text.is_empty() { format!("No mail for {}.", mailbox.name()) } else { text }))
    }
}

pub(super) async fn read(session: &Session, id: &str) -> Result<Done> {
    let (mailbox, store) = session.open().await?;
    let (_, mail) = store.get(mailbox.name(), id)?;
    store.advance(mailbox.name(), id, State::Read)?;
    // The mail has been read even if the others cannot be told yet.
    session.publish(&store, Done::new(json!({}), "")).await;
    if session.json {
        return Ok(Done::rendered(mail.text().into()));
    }
    let trust =
        mailbox.signers().verify(&mail).map_or_else(|reason| format!("not proven: {reason}"), |()| "signed".into());
    let heading = format!(
        "{}\n{} {} from {} ({trust}), {}, {} priority",
        mail.subject,
        mail.kind,
        mail.id,
        mail.from,
        mail.created_at,
        mail.priority.unwrap_or(Priority::Normal)
    );
    Ok(Done::rendered(format!("{heading}\n\n{}", content(&mail))))
}

/// The body, then the other fields that a reader acts on, as Markdown.
pub fn content(mail: &Mail) -> String {
    let mut facts: Vec<String> = Vec::new();
    if let Some(question) = &mail.question {
        for (code, text) in question.choices() {
            let mark = if question.recommend.as_deref() == Some(code) { " (recommended)" } else { "" };
            facts.push(format!("{code}: {text}{mark}"));
        }
        facts.extend(question.deadline.iter().map(|deadline| format!("deadline: {deadline}")));
    }
    facts.extend(mail.reply_to.iter().map(|id| format!("answers: {id}")));
    facts.extend(mail.project.iter().map(|project| format!("project: {project}")));
    facts.extend(mail.refs.iter().map(|reference| format!("see: {reference}")));
    facts.extend(mail.dispatch.iter().map(|order| format!("dispatch: `{order}`")));
    for field in ["branch", "commit"] {
        facts.extend(
            mail.result.as_ref().and_then(|result| result[field].as_str()).map(|text| format!("{field}: {text}")),
        );
    }
    let next = match mail.kind {
        Kind::Question => format!("answer {} --choice CODE --note TEXT", mail.id),
        Kind::Result if mail.result.as_ref().is_some_and(|result| result["pushed"].is_object()) => {
            format!("accept {} --repo DIR", mail.id)
        }
        _ => format!("ack {}", mail.id),
    };
    facts.push(format!("next: `muster relay {next}`"));
    let facts: String = facts.iter().map(|fact| format!("\n- {fact}")).collect();
    format!("{}\n{facts}", mail.body.trim_end()).trim_start().into()
}

pub(super) async fn ack(session: &Session, id: &str) -> Result<Done> {
    let (mailbox, store) = session.open().await?;
    store.advance(mailbox.name(), id, State::Done)?;
    Ok(session.publish(&store, Done::new(json!({"id": id}), format!("Acknowledged {id}"))).await)
}

pub(super) async fn sync(session: &Session) -> Result<Done> {
    let store = session.mailbox()?.store().await?;
    store.commit_all().await?;
    let done = session.publish(&store, Done::new(json!({}), "")).await;
    let text = if done.code == 0 && session.sync { "The store is in step with its remote." } else { "Not synced." };
    Ok(Done { text: text.into(), ..done })
}
