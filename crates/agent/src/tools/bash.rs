use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use super::{FnTool, destructive, object};
use crate::{Workspace, workspace::Job};

const MAX_TIMEOUT: Duration = Duration::from_secs(3600);

#[derive(Deserialize)]
struct Input {
    command: String,
    timeout_seconds: Option<u64>,
}

/// `bash`: runs a command in the workspace's sandbox, for two minutes unless the call asks for another limit.
pub fn bash(workspace: &Workspace) -> FnTool {
    let workspace = workspace.clone();
    let parameters = object(
        &["command"],
        json!({"command": {"type": "string"},
               "timeout_seconds": {"type": "integer", "description": "Default 120, at most 3600."}}),
    );
    let description = "Runs a shell command in the working folder and returns its output. Each call is a new \
                       sandboxed shell with no input, and whatever it starts is stopped when it returns.";
    FnTool::new("bash", description, parameters, move |input: Input| {
        let workspace = workspace.clone();
        async move {
            if let Some(reason) = destructive::reason(&input.command) {
                return Err(format!("refused, because {reason}"));
            }
            let mut job = Job::new(["bash", "-c", &input.command]);
            if let Some(seconds) = input.timeout_seconds.filter(|seconds| *seconds > 0) {
                job.timeout = Duration::from_secs(seconds).min(MAX_TIMEOUT);
            }
            workspace.run(job).await
        }
    })
}
