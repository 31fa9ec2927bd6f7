//! Muster's own agent as a runtime.

use muster_protocol::{FailureKind, RuntimeConfig};
use tokio_util::sync::CancellationToken;

use super::{End, Events, Facts, Runtime, Turn, TurnReport, Unstarted};

pub(super) async fn run(_: &Runtime, _: &Turn, _: &Events, _: &CancellationToken) -> Result<TurnReport, Unstarted> {
    Ok(TurnReport {
        end: End::failed(FailureKind::Other, "the built-in runtime is not wired yet"),
        ..Default::default()
    })
}

pub(super) fn probe(_: &Runtime) -> Facts {
    Facts::default()
}

pub(super) fn from_env() -> Option<RuntimeConfig> {
    None
}
