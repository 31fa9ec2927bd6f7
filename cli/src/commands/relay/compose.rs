//! `send`, `ask` and `answer`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use muster_relay::{Answer, Checkout, Dispatch, Effort, Envelope, Kind, Mode, Priority, Question, names, repo};
use serde_json::json;

use super::{Done, Session};
use crate::input;

/// What every kind of mail has.
#[derive(clap::Args)]
pub struct Letter {
    /// The recipient's mailbox
    #[arg(long, value_name = "NAME")]
    to: String,
    /// One line
    #[arg(long, allow_hyphen_values = true)]
    subject: String,
    /// Markdown
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, conflicts_with = "body_file")]
    body: Option<String>,
    /// Read the body from a file, or from stdin with -
    #[arg(long, value_name = "FILE")]
    body_file: Option<PathBuf>,
    /// high, normal or low
    #[arg(long, default_value = "normal")]
    priority: Priority,
    /// The mail that this answers
    #[arg(long, value_name = "ID")]
    reply_to: Option<String>,
    /// The project's folder on the receiver
    #[arg(long, value_name = "DIR")]
    project: Option<String>,
    /// A related path or URL; repeatable
    #[arg(long = "ref", value_name = "REF")]
    refs: Vec<String>,
    /// Names the agent session that sends this
    #[arg(long, value_name = "ID")]
    from_session: Option<String>,
}

#[derive(clap::Args)]
pub struct Send {
    #[command(flatten)]
    letter: Letter,
    /// task, result, reply, note or question [default: task with --run, otherwise note]
    #[arg(long)]
    kind: Option<Kind>,
    #[command(flatten)]
    order: Order,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Dispatch")]
struct Order {
    /// Have the receiver do the task on this runtime, or on one that it picks (auto)
    #[arg(long, value_name = "RUNTIME", requires = "repo")]
    run: Option<String>,
    /// The repository's path on the receiver
    #[arg(long, value_name = "DIR", requires = "run")]
    repo: Option<String>,
    /// The commit to start from, resolved in the current folder [default: the receiver's HEAD]
    #[arg(long, value_name = "REF", requires = "run")]
    base: Option<String>,
    /// build, or the read-only plan
    #[arg(long, requires = "run")]
    mode: Option<Mode>,
    /// A model of that runtime
    #[arg(long, requires = "run")]
    model: Option<String>,
    /// low, medium, high or xhigh
    #[arg(long, requires = "run")]
    effort: Option<Effort>,
    /// The time for each attempt, from 1 to 120 [default: 30]
    #[arg(long, visible_alias = "timeout", value_name = "MINUTES", requires = "run")]
    timeout_minutes: Option<u32>,
    /// Files that the work may change; repeatable
    #[arg(long = "path", alias = "paths", value_name = "PATH", num_args = 1.., requires = "run")]
    paths: Vec<String>,
    /// Require new tests that fail without the change
    #[arg(long, requires = "run")]
    tdd: bool,
    /// Whether failing work may go to a stronger model [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true", requires = "run")]
    escalate: Option<bool>,
    /// The same as --escalate false
    #[arg(long, requires = "run", conflicts_with = "escalate")]
    no_escalate: bool,
}

#[derive(clap::Args)]
pub struct Ask {
    #[command(flatten)]
    letter: Letter,
    /// A choice; give two or more, or none for an open question
    #[arg(long = "option", value_name = "CODE=TEXT", num_args = 1..)]
    options: Vec<String>,
    /// The option that you would take
    #[arg(long, value_name = "CODE")]
    recommend: Option<String>,
    /// When you need the answer
    #[arg(long)]
    deadline: Option<String>,
}

#[derive(clap::Args)]
pub struct Reply {
    #[arg(value_name = "ID", required = true)]
    ids: Vec<String>,
    /// The code of an option
    #[arg(long, value_name = "CODE")]
    choice: Option<String>,
    /// One line
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    note: Option<String>,
}

impl Send {
    pub(super) async fn run(self, session: &Session) -> Result<Done> {
        let dispatch = self.order.into_dispatch()?;
        let kind = self.kind.unwrap_or(if dispatch.is_some() { Kind::Task } else { Kind::Note });
        self.letter.send(session, kind, |envelope| dispatch.iter().for_each(|order| order.attach(envelope))).await
    }
}

impl Order {
    fn into_dispatch(self) -> Result<Option<Dispatch>> {
        let Self { run, repo, base, mode, model, effort, timeout_minutes, paths, tdd, escalate, no_escalate } = self;
        let (Some(runtime), Some(repo)) = (run, repo) else { return Ok(None) };
        // A whole commit id needs no repository; on one machine, the receiver's repository can resolve a name.
        let resolve = |base: String| match repo::resolve(Path::new("."), &base) {
            Err(_) if base.len() == 40 => Ok(base),
            Err(error) => repo::resolve(Path::new(&repo), &base).map_err(|_| error),
            resolved => resolved,
        };
        let base = base.map(resolve).transpose()?;
        let escalate = if no_escalate { Some(false) } else { escalate };
        let dispatch = Dispatch { runtime, repo, mode, model, effort, timeout_minutes, base, paths, tdd, escalate };
        Ok(Some(dispatch.checked()?))
    }
}

impl Ask {
    pub(super) async fn run(self, session: &Session) -> Result<Done> {
        let options = Some(self.options).filter(|options| !options.is_empty());
        let question = Question { options, recommend: self.recommend, deadline: self.deadline };
        self.letter.send(session, Kind::Question, |envelope| envelope.question = Some(Box::new(question))).await
    }
}

impl Letter {
    async fn send(self, session: &Session, kind: Kind, complete: impl FnOnce(&mut Envelope)) -> Result<Done> {
        let mailbox = session.mailbox()?;
        let body = self.body_file.as_deref().map(read_body).transpose()?.or(self.body).unwrap_or_default();
        let mut envelope = Envelope::new(mailbox.name(), &self.to, kind, &self.subject, &body);
        envelope.priority = Some(self.priority);
        envelope.project = self.project;
        envelope.refs = self.refs;
        envelope.sender_session = self.from_session;
        complete(&mut envelope);
        if envelope.dispatch.is_some() && mailbox.key()?.is_none() {
            note!("warning: the receiver will refuse this unsigned dispatch; run `muster relay keygen`");
        }

        let store = mailbox.store().await?;
        if let Some(id) = self.reply_to {
            names::check_id(&id)?;
            if !store.holds(mailbox.name(), &id) {
                session.pull(&store).await;
            }
            match store.get(mailbox.name(), &id).or_else(|_| store.get(&self.to, &id)) {
                Ok((_, earlier)) => envelope.follow(&earlier),
                Err(_) => (envelope.thread, envelope.reply_to) = (Some(id.clone()), Some(id)),
            }
        }
        let mail = mailbox.send(&store, envelope, Checkout::at(Path::new(".")).ok())?;
        let path = mailbox.store_path().join(format!("mailboxes/{}/new/{}.json", mail.to, mail.id));
        let done = Done::new(json!({"id": mail.id, "path": path}), format!("{} to {}", mail.id, mail.to));
        Ok(session.publish(&store, done).await)
    }
}

fn read_body(file: &Path) -> Result<String> {
    let (name, bytes) = input::bytes(file)?;
    Ok(muster_formats::read::text(&name, &bytes)?)
}

impl Reply {
    pub(super) async fn run(self, session: &Session) -> Result<Done> {
        let (mailbox, store) = session.open().await?;
        let replies = mailbox.answer(&store, &self.ids, &Answer::new(self.choice.as_deref(), self.note.as_deref()))?;
        let answers: Vec<_> = replies.iter().map(|reply| json!({"id": reply.id, "acked": reply.reply_to})).collect();
        let json = if let [only] = &answers[..] { only.clone() } else { json!({"answers": answers}) };
        Ok(session.publish(&store, Done::new(json, format!("Answered {}", self.ids.join(", ")))).await)
    }
}
