//! The watcher: it runs a round whenever the store, the settings or a goal changes.

mod auto;
mod claims;
mod orders;
mod questions;
mod round;

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use muster_host::home::Home;
use muster_protocol::api::Info;
use muster_protocol::{Event, EventBody};
use muster_relay::{Mailbox, Tips};
use serde_json::json;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use self::round::{Report, Round};
use super::link::Link;
use super::{Done, QUEUED, Session};
use crate::client::Client;

/// Git cannot announce a push, so the store's refs are read this often. That starts no process.
const TICK: Duration = Duration::from_millis(250);
/// How often a home with no mailbox is checked for one, and a lost event stream is opened again.
const IDLE_TICK: Duration = Duration::from_secs(1);
/// The longest time between rounds, which keeps heartbeats and claims fresh.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const PACK_EVERY: Duration = Duration::from_secs(6 * 3600);

#[derive(clap::Args)]
pub struct Watch {
    /// Act once and exit, for cron
    #[arg(long)]
    once: bool,
}

impl Watch {
    pub(super) async fn run(self, session: &Session) -> Result<Done> {
        let mailbox = session.mailbox()?;
        if !self.once {
            note!("Watching the mailbox {}; Ctrl-C stops.", mailbox.name());
            let watcher =
                Watcher { home: &session.home, may_start: true, sync: session.sync, tell: |line| note!("{line}") };
            match watcher.run().await {}
        }
        let link = Link::new(&session.home, true);
        mailbox.store().await?.commit_all().await?;
        let mut round = Round::new(&mailbox, &link);
        for result in round.run(session.sync, session.sync).await? {
            let accepted = auto::accept(&link, &mailbox, &result).await;
            if let Some(Some(verdict)) = round.note(&result.id, accepted) {
                round.did(&result.id, verdict);
            }
        }
        let store = mailbox.store().await?;
        round.note("packing the store", store.pack().await.map_err(Into::into));
        let report = round.report;
        let lines: Vec<_> = report.steps().chain(report.faults()).collect();
        let text = if lines.is_empty() { "No new mail.".into() } else { lines.join("\n") };
        let done = Done::new(json!(report), text);
        let done = if store.tips()?.has_unsent() { session.publish(&store, done).await } else { done };
        let code = if done.code == QUEUED { QUEUED } else { u8::from(!report.errors.is_empty()) };
        Ok(done.with_code(code))
    }
}

/// Watches the home's mailbox, from whenever it has one, until the future is dropped.
pub async fn serve(home: &Home) -> Infallible {
    Watcher { home, may_start: false, sync: true, tell: |line| note!("relay: {line}") }.run().await
}

struct Watcher<'a> {
    home: &'a Home,
    may_start: bool,
    sync: bool,
    tell: fn(&str),
}

/// What a round starts from. When it differs, another round is due.
#[derive(PartialEq)]
struct Sight {
    settings: Option<SystemTime>,
    tips: Option<Tips>,
}

impl Watcher<'_> {
    async fn run(&self) -> Infallible {
        while !Mailbox::config_file(self.home.root()).exists() {
            sleep(IDLE_TICK).await;
        }
        let news = Notify::new();
        tokio::select! {
            never = self.rounds(&news) => never,
            never = self.listen(&news) => never,
        }
    }

    async fn rounds(&self, news: &Notify) -> Infallible {
        let mut accepting = JoinSet::new();
        let mut told = BTreeSet::new();
        let (mut next_pull, mut next_pack) = (Instant::now(), Instant::now());
        let mut retry = TICK;
        loop {
            let opened = Mailbox::open(self.home.root());
            let mailbox = opened.as_ref().ok();
            let seen = self.look(mailbox);
            let report = match &opened {
                Ok(mailbox) => {
                    let pull = Instant::now() >= next_pull || seen.tips.is_some_and(|tips| tips.sees_remote());
                    if pull {
                        next_pull = Instant::now() + Duration::from_secs(mailbox.config.poll_seconds.min(86_400));
                    }
                    let pack = Instant::now() >= next_pack;
                    if pack {
                        next_pack = Instant::now() + PACK_EVERY;
                    }
                    self.round(mailbox, pull, pack, &mut accepting).await
                }
                Err(error) => Report { errors: vec![error.to_string()], ..Report::default() },
            };
            // A fault that lasts is told once.
            let faults: BTreeSet<_> = report.faults().collect();
            report.steps().chain(faults.difference(&told).cloned()).for_each(|line| (self.tell)(&line));
            told = faults;

            retry = if report.errors.is_empty() { TICK } else { (retry * 2).min(LONGEST_PAUSE) };
            let mut wake = Instant::now() + if report.errors.is_empty() { LONGEST_PAUSE } else { retry };
            if mailbox.is_some() && seen.tips.is_none_or(|tips| !tips.sees_remote()) {
                wake = wake.min(next_pull);
            }
            let changed = async {
                loop {
                    sleep(TICK).await;
                    if Instant::now() >= wake || self.look(mailbox) != seen {
                        break;
                    }
                }
            };
            tokio::select! {
                () = changed => {}
                () = news.notified() => {}
                Some(_) = accepting.join_next() => {}
            }
        }
    }

    async fn round(&self, mailbox: &Mailbox, pull: bool, pack: bool, accepting: &mut JoinSet<()>) -> Report {
        let link = Link::new(self.home, self.may_start);
        let mut round = Round::new(mailbox, &link);
        let results = round.run(self.sync && pull, self.sync).await;
        // Gates take minutes, so accepting goes on beside the rounds.
        if let Some(result) = round.note("reading the mailbox", results).unwrap_or_default().into_iter().next()
            && accepting.is_empty()
        {
            let (link, mailbox, tell) = (link.clone(), mailbox.clone(), self.tell);
            accepting.spawn(async move {
                match auto::accept(&link, &mailbox, &result).await {
                    Ok(verdict) => verdict.iter().for_each(|verdict| tell(&format!("{}: {verdict}", result.id))),
                    Err(error) => {
                        tell(&format!("{}: {error:#}", result.id));
                        sleep(LONGEST_PAUSE).await;
                    }
                }
            });
        }
        if pack {
            let tidy = async {
                let store = mailbox.store().await?;
                store.commit_all().await?;
                Ok(store.pack().await?)
            };
            let tidied = tidy.await;
            round.note("packing the store", tidied);
        }
        round.report
    }

    fn look(&self, mailbox: Option<&Mailbox>) -> Sight {
        let settings = Mailbox::config_file(self.home.root()).metadata().and_then(|file| file.modified()).ok();
        Sight { settings, tips: mailbox.and_then(|mailbox| mailbox.tips().ok()) }
    }

    /// Wakes the rounds when a goal ends or asks, or a project appears to which shared claims may apply.
    async fn listen(&self, news: &Notify) -> Infallible {
        let follow = || async {
            let client = Client::in_home(self.home)?;
            let after = client.get(&["info"]).send::<Info>().await?.seq.to_string();
            let mut events = client.frames(&["events"], &[("after", &after)]).await?;
            news.notify_one();
            while let Some(Event { body, .. }) = events.next().await? {
                let matters = match body {
                    EventBody::Goal { head } => head.is_at_rest(),
                    EventBody::Need { .. } => true,
                    EventBody::Changed { resource } => resource == "projects",
                    _ => false,
                };
                if matters {
                    news.notify_one();
                }
            }
            anyhow::Ok(())
        };
        loop {
            if let Err(error) = follow().await {
                tracing::debug!("the relay has no event stream: {error:#}");
            }
            sleep(IDLE_TICK).await;
        }
    }
}
