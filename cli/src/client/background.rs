//! Starts `muster up` in the background.

use std::fs::File;
use std::io::{Read, Seek};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, anyhow};
use backon::{ExponentialBuilder, Retryable};
use muster_host::home::Home;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::{ApiError, Client, SERVER_LOCK};
use crate::ui;

impl Client {
    /// The server that runs in `home`. If there is none, starts `muster up ARGS` there, and says so.
    pub async fn start_in(home: &Home, args: &[String]) -> anyhow::Result<Self> {
        if home.holder(SERVER_LOCK).is_none() {
            check_can_start(home)?;
            match start(home, args).await {
                Ok(()) => note!("Started Muster in the background; {} stops it.", ui::command("muster down")),
                // Another command started one at the same moment.
                Err(_) if home.holder(SERVER_LOCK).is_some() => {}
                Err(error) => return Err(error),
            }
        }
        // A server holds the lock a moment before it listens.
        let pauses = ExponentialBuilder::new().with_min_delay(Duration::from_millis(5)).with_max_times(11);
        let connect = || async {
            let client = Self::in_home(home)?;
            client.check_version().await?;
            anyhow::Ok(client)
        };
        connect.retry(pauses).when(|error| error.is::<ApiError>() && home.holder(SERVER_LOCK).is_some()).await
    }
}

/// What would stop the daemon just after the server had said that it was ready, with the cause only in a log.
fn check_can_start(home: &Home) -> anyhow::Result<()> {
    muster_daemon::config::machine(home)?;
    muster_host::git::check_version()?;
    match home.holder("daemon").filter(|holder| holder.command != "muster up") {
        Some(holder) => Err(anyhow!("{holder} runs in this home with no server; start one with `muster server`")),
        None => Ok(()),
    }
}

async fn start(home: &Home, args: &[String]) -> anyhow::Result<()> {
    let path = home.folder("logs")?.join("up.log");
    if path.metadata().is_ok_and(|log| log.len() > 10 << 20) {
        std::fs::rename(&path, path.with_extension("log.old"))?;
    }
    let mut log = File::options().create(true).append(true).read(true).open(&path)?;
    let start = log.metadata()?.len();
    let mut child = tokio::process::Command::new(std::env::current_exe()?)
        .args(["up", "--background"])
        .args(args)
        .env("MUSTER_HOME", home.root())
        .current_dir(home.root())
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(log.try_clone()?)
        .spawn()
        .context("cannot start `muster up`")?;
    // It prints one line when it is ready, and nothing if it fails.
    let stdout = child.stdout.take().context("`muster up` has no output")?;
    if BufReader::new(stdout).lines().next_line().await?.is_some() {
        return Ok(());
    }
    let mut said = String::new();
    log.seek(std::io::SeekFrom::Start(start)).and_then(|_| log.read_to_string(&mut said))?;
    Err(anyhow!("Muster did not start: {}", said.trim().trim_start_matches("error: ")))
}
