//! `open` and `down`: reach or stop the Muster that is running.

use std::process::{ExitCode, Stdio};
use std::time::Duration;

use anyhow::anyhow;
use backon::{ExponentialBuilder, Retryable};
use muster_host::home::Home;
use muster_protocol::api::LoginLink;
use serde_json::json;

use crate::client::{Client, SERVER_LOCK, variable};
use crate::ui;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  muster open\n  muster open --no-open")]
pub struct Open {
    /// Only print the link
    #[arg(long, visible_alias = "print")]
    no_open: bool,
}

pub async fn open(args: Open, json: bool) -> anyhow::Result<ExitCode> {
    show_dashboard(&Client::connect_or_start().await?, args.no_open, json).await
}

pub async fn show_dashboard(client: &Client, no_open: bool, json: bool) -> anyhow::Result<ExitCode> {
    let link = async || client.post(&["login-codes"], &()).send::<LoginLink>().await;
    if !no_open && !json && console::user_attended() {
        // A link works once, so the browser gets its own.
        open_browser(&link().await?.url);
    }
    ui::result(json, &link().await?, |link| link.url.clone())
}

/// Does nothing where there is no desktop: the link is always printed too.
pub fn open_browser(url: &str) {
    let has_desktop = ["DISPLAY", "WAYLAND_DISPLAY", "WSL_DISTRO_NAME"].iter().any(|name| variable(name).is_some());
    let system = if cfg!(target_os = "macos") { Some("open") } else { has_desktop.then_some("xdg-open") };
    if let Some(program) = variable("BROWSER").or(system.map(String::from)) {
        let mut command = tokio::process::Command::new(program);
        let _ =
            command.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn();
    }
}

/// Stops only what runs in this machine's home, whatever `MUSTER_URL` says.
pub async fn down(json: bool) -> anyhow::Result<ExitCode> {
    let home = Home::locate()?;
    let mut stopped = false;
    // The daemon first, so that it can still report the work that it saves.
    for lock in ["daemon", SERVER_LOCK] {
        let Some(holder) = home.holder(lock) else { continue };
        muster_host::process::terminate(&holder)?;
        let pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(2))
            .with_max_delay(Duration::from_millis(200));
        let is_gone = || async { if home.holder(lock).as_ref() == Some(&holder) { Err(()) } else { Ok(()) } };
        is_gone
            .retry(pauses.with_max_times(300))
            .await
            .map_err(|()| anyhow!("{holder} has not stopped after a minute"))?;
        stopped = true;
    }
    let said = if stopped { "Stopped. Unfinished goals go on at the next start." } else { "Muster is not running." };
    ui::result(json, &json!({ "stopped": stopped }), |_| said.to_owned())
}
