//! A daemon's identity, and the token that a join code buys it.

use std::path::PathBuf;

use anyhow::{Context, bail};
use muster_host::disk;
use muster_host::home::Home;
use muster_protocol::api::{Join, Secret, ServerFile};

use super::wire;

/// The id that makes a restart the same daemon.
pub fn identity(home: &Home) -> anyhow::Result<String> {
    let path = home.folder("daemon")?.join("id");
    if let Some(id) = std::fs::read_to_string(&path).ok().filter(|id| !id.trim().is_empty()) {
        return Ok(id.trim().into());
    }
    let id = uuid::Uuid::new_v4().simple().to_string()[..12].to_owned();
    disk::write_private(&path, id.as_bytes()).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(id)
}

fn enrolment_file(home: &Home) -> PathBuf {
    home.root().join("daemon/enrolment.json")
}

/// The server that this home's daemon has joined, and its own token there.
pub fn enrolment(home: &Home) -> Option<ServerFile> {
    serde_json::from_slice(&std::fs::read(enrolment_file(home)).ok()?).ok()
}

/// Trades a one-time join code for this daemon's own token, and keeps that for later starts.
pub async fn enrol(home: &Home, url: &str, code: &str) -> anyhow::Result<ServerFile> {
    let join = Join { code: code.trim().into(), daemon: identity(home)? };
    let client = reqwest::Client::builder().no_proxy().timeout(std::time::Duration::from_secs(30)).build()?;
    let response = client.post(wire::address(url, "join")?).json(&join).send().await;
    let response = response.map_err(|error| wire::explain(error.into()));
    let response = response.with_context(|| format!("cannot reach the server at {url}"))?;
    if !response.status().is_success() {
        bail!("the server at {url} refused to enrol this daemon: {}", super::problem(&response.text().await?));
    }
    let Secret { secret } = response.json().await.with_context(|| format!("{url} is not a Muster server"))?;
    let server = ServerFile { url: url.into(), token: secret };
    let path = enrolment_file(home);
    disk::write_private(&path, &serde_json::to_vec(&server)?)
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok(server)
}
