//! One pass over the mailbox. Every step can be repeated, so a pass that was cut short is simply run again.

use std::collections::BTreeSet;

use anyhow::Result;
use muster_protocol::api::NewNotice;
use muster_relay::{Kind, Mail, Mailbox, Priority, Skipped, State};
use serde::Serialize;

use super::auto;
use crate::commands::relay::inbox::content;
use crate::commands::relay::link::Link;

/// The open mail that has rung.
const RUNG: &str = "rung";
/// Mail that may have a notice already. It is written first, so that a crash leaves no notice that nothing removes.
const RINGING: &str = "ringing";

/// What a round did with one piece of mail.
#[derive(Debug, Serialize)]
pub struct Step {
    pub id: String,
    pub did: String,
}

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub steps: Vec<Step>,
    pub skipped: Vec<Skipped>,
    /// What could not be done now and will be tried again.
    pub errors: Vec<String>,
}

impl Report {
    pub fn steps(&self) -> impl Iterator<Item = String> {
        self.steps.iter().map(|Step { id, did }| format!("{id}: {did}"))
    }

    pub fn faults(&self) -> impl Iterator<Item = String> {
        let skipped = self.skipped.iter().map(|file| format!("skipped {}: {}", file.path.display(), file.reason));
        skipped.chain(self.errors.iter().cloned())
    }
}

pub struct Round<'a> {
    pub mailbox: &'a Mailbox,
    pub link: &'a Link,
    pub report: Report,
}

impl<'a> Round<'a> {
    pub fn new(mailbox: &'a Mailbox, link: &'a Link) -> Self {
        Self { mailbox, link, report: Report::default() }
    }

    /// Acts on the open mail, and returns the results in it that are to be accepted automatically.
    pub async fn run(&mut self, pull: bool, push: bool) -> Result<Vec<Mail>> {
        let mailbox = self.mailbox;
        let _turn = mailbox.turn().await?;
        let store = mailbox.store().await?;
        if pull {
            self.note("pulling the store", store.pull().await.map_err(Into::into));
        }
        mailbox.send_results(&store).await?;
        let listing = store.list(mailbox.name(), &State::OPEN);
        drop(store);
        self.report.skipped = listing.skipped;
        let open = listing.mail;

        self.follow_runs().await?;
        let shared = self.share_claims().await;
        self.note("applying the store's claims", shared);
        let mut queued = self.start_orders(&open).await?;
        let asked = self.exchange_questions(&open).await;
        self.note("passing on questions", asked);
        let rung = self.ring(&open).await;
        let rung = self.note("announcing mail", rung).is_some();

        let store = mailbox.store().await?;
        for (_, note) in open.iter().filter(|(_, mail)| rung && mail.only_informs()) {
            mailbox.take_note(&store, note)?;
            self.did(&note.id, "acknowledged");
        }
        let running = mailbox.runs().ids()?;
        queued.retain(|id| !running.contains(id));
        store.beat(mailbox.name(), &running, &queued)?;
        store.commit().await?;
        if push && store.tips()?.has_unsent() {
            self.note("pushing the store", store.sync().await.map_err(Into::into));
        }

        Ok(open.into_iter().map(|(_, mail)| mail).filter(|mail| auto::awaited(mailbox, mail).is_some()).collect())
    }

    /// Puts new mail in the dashboard's inbox, which rings the notifications, and takes closed mail out of it.
    async fn ring(&mut self, open: &[(State, Mail)]) -> Result<()> {
        let marks = self.mailbox.marks();
        let (before, cut_short) = (marks.get(RUNG)?.unwrap_or_default(), marks.get(RINGING)?.unwrap_or_default());
        let fresh = open.iter().filter(|(state, mail)| *state == State::New && !before.contains(&mail.id));
        let fresh: Vec<_> = fresh.map(|(_, mail)| mail).collect();
        let ringing: BTreeSet<_> = fresh.iter().map(|mail| &mail.id).chain(&cut_short).cloned().collect();
        if ringing != cut_short {
            marks.put(RINGING, &ringing)?;
        }
        let mut rung = before.clone();
        let outcome = async {
            for id in before.union(&cut_short) {
                if open.binary_search_by(|(_, mail)| mail.id.cmp(id)).is_ok() {
                    // Unread mail that was cut short rings below. Other mail only has to be remembered.
                    if fresh.binary_search_by(|mail| mail.id.cmp(id)).is_err() {
                        rung.insert(id.clone());
                    }
                    continue;
                }
                self.link.dismiss(&notice_id(id)).await?;
                if self.mailbox.config.accept.auto {
                    self.link.dismiss(&fault_id(id)).await?;
                }
                rung.remove(id);
            }
            for mail in &fresh {
                self.leave_card(mail);
                self.link.notify(&notice(mail)).await?;
                rung.insert(mail.id.clone());
                self.did(&mail.id, "rang");
            }
            Ok(())
        };
        let outcome = outcome.await;
        // The server rings each id once, so a crash before this line rings nothing twice.
        if rung != before {
            marks.put(RUNG, &rung)?;
        }
        if outcome.is_ok() && !ringing.is_empty() {
            marks.remove(RINGING)?;
        }
        outcome
    }

    /// A task that runs by itself gets no card, or it would be done twice.
    fn leave_card(&mut self, mail: &Mail) {
        if !self.mailbox.is_order(mail) {
            match self.mailbox.leave_card(mail) {
                Ok(Some(card)) => self.did(&mail.id, format!("left the card {}", card.display())),
                Ok(None) => {}
                Err(error) => self.did(&mail.id, format!("left no card: {error}")),
            }
        }
    }

    pub fn did(&mut self, id: &str, what: impl Into<String>) {
        self.report.steps.push(Step { id: id.into(), did: what.into() });
    }

    /// Keeps one failure from stopping the rest of the round.
    pub fn note<T>(&mut self, doing: &str, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| self.report.errors.push(format!("{doing}: {error:#}"))).ok()
    }
}

/// The id of the notice that says why a result was not accepted automatically.
pub fn fault_id(mail_id: &str) -> String {
    format!("fault-{mail_id}")
}

fn notice_id(mail_id: &str) -> String {
    format!("mail-{mail_id}")
}

pub fn notice(mail: &Mail) -> NewNotice {
    let content = content(mail);
    let kept = &content[..content.floor_char_boundary(8000)];
    let rest =
        if kept.len() < content.len() { format!("\n\n… `muster relay read {}`", mail.id) } else { String::new() };
    NewNotice {
        id: notice_id(&mail.id),
        kind: "mail".into(),
        from: mail.from.clone(),
        title: muster_relay::one_line(&match mail.kind {
            Kind::Note | Kind::Reply => mail.subject.clone(),
            kind => format!("[{kind}] {}", mail.subject),
        }),
        body: format!("{kept}{rest}"),
        priority: match mail.priority {
            Some(Priority::High) => muster_protocol::Priority::High,
            Some(Priority::Low) => muster_protocol::Priority::Low,
            Some(Priority::Normal) | None => muster_protocol::Priority::Normal,
        },
    }
}
