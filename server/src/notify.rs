//! Telling a person that they are needed, or that a goal has ended.
//!
//! A notification is a row in the transaction that caused it. Each notifier has a sender of its own, so one that
//! fails or hangs holds up nothing else.

use std::sync::Arc;
use std::time::Duration;

use muster_host::process::Command;
use muster_protocol::api::NewNotice;
use muster_protocol::{GoalHead, GoalStatus, Millis, Need, NeedKind, Notifier, Priority};
use serde::{Deserialize, Serialize};

use crate::app::App;
use crate::error::{Error, Result};
use crate::signals;
use crate::store::inbox;
use crate::store::sql::Sql;
use crate::values::{json, now, sha256};

const TIMEOUT: Duration = Duration::from_secs(20);
/// After this, a notification whose sender died is sent again.
const CLAIM_MS: Millis = 60_000;
const RETRY_AFTER_MS: [Millis; 3] = [2_000, 30_000, 300_000];

/// What a webhook or a command receives.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Notification {
    kind: String,
    priority: Priority,
    title: String,
    message: String,
    goal: Option<String>,
    need: Option<String>,
}

impl Notification {
    /// None for a need that is closed, or that the person opened themselves.
    pub fn of_need(goal: &GoalHead, need: &Need) -> Option<Self> {
        let priority = match need.kind {
            _ if need.closed_at.is_some() => return None,
            NeedKind::Paused | NeedKind::Takeover => return None,
            NeedKind::Approval | NeedKind::Discussion | NeedKind::Question if !need.overdue => Priority::Normal,
            _ => Priority::High,
        };
        Some(Self {
            kind: need.kind.to_string(),
            priority,
            title: format!("{}: {}", if need.overdue { "Overdue" } else { "Needs you" }, goal.title),
            message: need.message.clone(),
            goal: Some(goal.id.clone()),
            need: Some(need.id.clone()),
        })
    }

    pub fn of_end(goal: &GoalHead) -> Option<Self> {
        let (priority, word) = match goal.status {
            GoalStatus::Completed => (Priority::Normal, "Completed"),
            GoalStatus::Partial => (Priority::High, "Partly done"),
            GoalStatus::Failed => (Priority::High, "Failed"),
            GoalStatus::Cancelled => (Priority::Low, "Cancelled"),
            _ => return None,
        };
        let branch = goal.branch.as_ref().map(|branch| format!(", on {branch}")).unwrap_or_default();
        Some(Self {
            kind: goal.status.to_string(),
            priority,
            title: format!("{word}: {}", goal.title),
            message: format!("{} of {} subtasks done{branch}", goal.done_count, goal.subtask_count),
            goal: Some(goal.id.clone()),
            need: None,
        })
    }

    pub fn of_notice(notice: &NewNotice) -> Self {
        let NewNotice { kind, from, title, body, priority, .. } = notice.clone();
        Self { kind, priority, title: format!("{from}: {title}"), message: body, goal: None, need: None }
    }
}

#[derive(Debug, Clone, Serialize)]
enum Channel {
    Desktop,
    Webhook(String),
    Command(Vec<String>),
}

/// One channel of one `[[notify]]` entry.
#[derive(Clone)]
pub struct Sender {
    /// Names it in the store, which never holds an address or a command.
    digest: String,
    channel: Channel,
    kinds: Vec<String>,
    min_priority: Priority,
}

pub struct Notifiers(pub Vec<Sender>);

impl Notifiers {
    pub fn new(entries: &[Notifier]) -> Self {
        let senders = entries.iter().flat_map(|entry| {
            let command = (!entry.command.is_empty()).then(|| Channel::Command(entry.command.clone()));
            let channels =
                [entry.desktop.then_some(Channel::Desktop), entry.webhook.clone().map(Channel::Webhook), command];
            channels.into_iter().flatten().map(|channel| Sender {
                digest: sha256(json(&channel)),
                channel,
                kinds: entry.kinds.clone(),
                min_priority: entry.min_priority.unwrap_or(Priority::Low),
            })
        });
        Self(senders.collect())
    }

    /// A row for each sender that wants it.
    pub fn rows(&self, notification: &Notification) -> Vec<Sql> {
        let wanted = self.0.iter().filter(|sender| {
            let kind_suits = sender.kinds.iter().any(|kind| kind.eq_ignore_ascii_case(&notification.kind));
            (kind_suits || sender.kinds.is_empty()) && notification.priority >= sender.min_priority
        });
        let id = || uuid::Uuid::now_v7().simple().to_string();
        wanted.map(|sender| inbox::add_notification(&id(), &sender.digest, &json(notification))).collect()
    }
}

impl Sender {
    pub async fn run(self, app: Arc<App>) {
        let mut stored = app.signals.subscribe(signals::NOTIFICATIONS);
        let work = async {
            // With no other server, whatever is claimed was claimed by this one before it stopped.
            if let (false, Ok(mut conn)) = (app.is_shared(), app.conn().await) {
                inbox::release_notifications(&mut conn, &self.digest).await.ok();
            }
            loop {
                let next = self.send_due(&app).await.unwrap_or_else(|_| Some(now() + RETRY_AFTER_MS[0]));
                // Another server may have died with notifications unsent.
                let next = next.or(app.is_shared().then(|| now() + CLAIM_MS));
                let pause = next.map_or(Duration::MAX, |at| Duration::from_millis((at - now()).max(1).unsigned_abs()));
                muster_host::clock::timeout(pause, stored.raised()).await;
            }
        };
        app.closing.run_until_cancelled(work).await;
    }

    /// Returns when the next one is due.
    async fn send_due(&self, app: &App) -> Result<Option<Millis>> {
        loop {
            let claimed =
                inbox::claim_notification(&mut app.conn().await?, &self.digest, now(), now() + CLAIM_MS).await?;
            let Some((id, tries, body)) = claimed else {
                return inbox::next_notification_at(&mut app.conn().await?, &self.digest).await;
            };
            let sent = muster_host::clock::timeout(TIMEOUT, self.send(&body)).await;
            let retry_at = sent.unwrap_or_else(|| Err("it did not finish in time".into())).err().and_then(|cause| {
                tracing::warn!("a notification failed: {cause}; check [[notify]] in config.toml");
                RETRY_AFTER_MS.get(tries as usize - 1).map(|pause| now() + pause)
            });
            inbox::settle_notification(&mut app.conn().await?, &id, retry_at).await?;
        }
    }

    async fn send(&self, body: &str) -> Result<(), String> {
        match &self.channel {
            Channel::Command(argv) => run(Command::from_argv(argv), &format!("{body}\n")).await,
            Channel::Desktop => {
                let notification = serde_json::from_str(body).map_err(|error| Error::from(error).to_string())?;
                run(desktop(&notification), "").await
            }
            Channel::Webhook(url) => {
                // An error's text would show the address, which often holds a secret.
                let failed = |error: reqwest::Error| format!("the webhook: {}", error.without_url());
                let request = reqwest::Client::builder().build().map_err(failed)?.post(url);
                let response = request.header("content-type", "application/json").body(body.to_owned()).send().await;
                response.and_then(reqwest::Response::error_for_status).map(drop).map_err(failed)
            }
        }
    }
}

fn desktop(notification: &Notification) -> Command {
    let printable = |text: &str| text.chars().filter(|c| *c != '\0').take(400).collect::<String>();
    let (title, message) = (printable(&notification.title), printable(&notification.message));
    if cfg!(target_os = "macos") {
        let script = "on run argv\ndisplay notification (item 2 of argv) with title (item 1 of argv)\nend run";
        return Command::from_argv(["osascript", "-e", script, "--", &title, &message]);
    }
    // The body of a Linux notification is markup.
    let message = message.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    Command::from_argv(["notify-send", "--app-name=Muster", "--", &title, &message])
}

async fn run(command: Command, input: &str) -> Result<(), String> {
    const SESSION: [&str; 4] = ["DBUS_SESSION_BUS_ADDRESS", "DISPLAY", "WAYLAND_DISPLAY", "XDG_RUNTIME_DIR"];
    let command = command.envs(muster_host::env::matching(|name| SESSION.contains(&name)));
    let output = command.output(input.as_bytes(), 1000).await.map_err(|error| error.to_string())?;
    if output.exit.success() { Ok(()) } else { Err(format!("the command failed: {}", output.stderr)) }
}
