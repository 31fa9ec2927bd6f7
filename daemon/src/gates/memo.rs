//! Remembers what a gate said about a tree, so that an identical tree is not tested twice.

use std::path::PathBuf;
use std::time::Duration;

use muster_protocol::{Check, CheckOutcome, Gate};

use super::Stage;
use crate::blobs::digest;
use crate::task::Task;

/// A base may be red because of the machine, such as a database that is down, so that is soon forgotten.
const RED_KEPT_FOR: Duration = Duration::from_secs(3600);

fn file(task: &Task, gate: &Gate, tree: &str, trusted: bool) -> PathBuf {
    let (context, config) = (&task.context, &task.context.config);
    let setting = (&config.setup, &config.copy, &config.services, &config.env, &config.network, &context.env);
    let key = serde_json::to_vec(&(&context.project, tree, gate, setting, trusted)).unwrap_or_default();
    task.worker.memos.join(digest(key))
}

/// An earlier result that is good for `stage`, and whose logs are still here.
pub fn recall(task: &Task, gate: &Gate, tree: &str, stage: Stage) -> Option<Check> {
    let trusts: &[bool] = match stage {
        Stage::Base | Stage::Attempt => &[true, false],
        Stage::Accept => &[true],
        Stage::Deliver => &[],
    };
    trusts.iter().find_map(|trusted| {
        let path = file(task, gate, tree, *trusted);
        let check: Check = serde_json::from_slice(&std::fs::read(&path).ok()?).ok()?;
        let is_recent = || Some(path.metadata().ok()?.modified().ok()?.elapsed().ok()? < RED_KEPT_FOR);
        let holds = check.outcome != CheckOutcome::AlreadyRed || (stage == Stage::Base && is_recent()?);
        (holds && check.runs.iter().all(|run| task.worker.blobs.find(&run.log.sha256).is_some())).then_some(check)
    })
}

/// A failure of new work is not kept: whoever mends the machine and tries again must get a new run.
pub fn keep(task: &Task, gate: &Gate, tree: &str, stage: Stage, check: &Check) {
    use CheckOutcome::{AlreadyRed, Flaky, Pass, Untested};
    if matches!((check.outcome, stage), (Pass | Flaky | Untested, _) | (AlreadyRed, Stage::Base)) {
        let path = file(task, gate, tree, stage.is_final());
        // A memo that is missing or torn only costs a run.
        let _ = serde_json::to_vec(check).map(|json| std::fs::write(path, json));
    }
}
