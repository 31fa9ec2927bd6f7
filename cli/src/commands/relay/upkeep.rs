//! `status` and `gc`.

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Map, json};

use super::{Done, Session};

/// A heartbeat is stale, or a dispatch is overdue.
const UNHEALTHY: u8 = 8;

#[derive(clap::Args)]
pub struct Status {
    /// The age at which a heartbeat means that its machine has stopped
    #[arg(long, value_name = "MINUTES", default_value_t = 90)]
    stale_minutes: u32,
}

impl Status {
    pub(super) async fn run(self, session: &Session) -> Result<Done> {
        let (mailbox, store) = session.open().await?;
        let now = Timestamp::now();
        let mut lines = vec![format!("This is the mailbox {}.", mailbox.name())];
        let mut mailboxes = Map::new();
        for (name, new, read) in store.counts() {
            lines.push(format!("mailbox   {name}: {new} unread, {read} read"));
            mailboxes.insert(name, json!({"new": new, "cur": read}));
        }
        let mut hosts = Vec::new();
        for (name, beat) in store.heartbeats() {
            let age = now.duration_since(beat.at).as_mins();
            let stale = age >= i64::from(self.stale_minutes);
            let (running, queued, mark) = (beat.running.len(), beat.queued.len(), if stale { ", STALE" } else { "" });
            lines.push(format!("host      {name}: seen {age} min ago, {running} running, {queued} queued{mark}"));
            hosts.push(json!({
                "name": name, "at": beat.at, "age_minutes": age, "stale": stale,
                "running": beat.running, "queued": beat.queued,
            }));
        }
        let (mut runs, mut overdue) = (Vec::new(), Vec::new());
        for (id, run) in mailbox.runs().all()? {
            let late = now > run.due;
            let (goal, mark) = (run.goal.as_deref().unwrap_or("not created yet"), if late { ", OVERDUE" } else { "" });
            lines.push(format!("dispatch  {id}: goal {goal}{mark}"));
            runs.push(json!({"id": id, "goal": run.goal, "due": run.due, "overdue": late}));
            overdue.extend(late.then_some(id));
        }
        let healthy = overdue.is_empty() && hosts.iter().all(|host| host["stale"] == false);
        let json = json!({
            "agent": mailbox.name(), "mailboxes": mailboxes, "hosts": hosts, "local_runs": runs, "overdue": overdue,
            "queued": store.tips()?.has_unsent(),
        });
        lines
            .extend(store.tips()?.has_unsent().then(|| "Some changes are not pushed; run `muster relay sync`.".into()));
        Ok(Done::new(json, lines.join("\n")).with_code(if healthy { 0 } else { UNHEALTHY }))
    }
}

#[derive(clap::Args)]
pub struct Gc {
    /// Remove them
    #[arg(long)]
    apply: bool,
    /// Only what finished this long ago; at least 8
    #[arg(long, value_name = "DAYS", default_value_t = 14)]
    older_than: u16,
}

impl Gc {
    pub(super) async fn run(self, session: &Session) -> Result<Done> {
        let (mailbox, store) = session.open().await?;
        let (mut items, mut lines, mut code) = (Vec::new(), Vec::new(), 0);
        for garbage in mailbox.garbage(&store, self.older_than)? {
            let error =
                if self.apply { garbage.remove(&store).await.err().map(|error| error.to_string()) } else { None };
            lines.push(match &error {
                Some(error) => format!("kept {garbage}: {error}"),
                None => format!("{} {garbage}", if self.apply { "removed" } else { "would remove" }),
            });
            code |= u8::from(error.is_some());
            let mut item = json!(garbage);
            item["error"] = json!(error);
            items.push(item);
        }
        let text = if lines.is_empty() { "Nothing to remove.".into() } else { lines.join("\n") };
        let done = Done::new(json!({"applied": self.apply, "items": items}), text).with_code(code);
        Ok(if self.apply { session.publish(&store, done).await } else { done })
    }
}
