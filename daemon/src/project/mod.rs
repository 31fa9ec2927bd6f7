//! What a project's own files say about how to set it up and test it.

mod detect;
mod files;
mod manifests;
mod names;
mod python;
#[cfg(test)]
mod tests;

use std::path::Path;

use muster_host::git::Git;
use muster_protocol::{Command, Gate, ProjectConfig};

use files::Files;
pub use manifests::{LockFile, is_manifest, lock_file};
pub use names::{is_env_file, is_test_path};

/// Commands found in a project's manifests.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Detected {
    pub setup: Option<Command>,
    pub test: Option<Command>,
    /// Other checks that the project has. They are only proposals: none runs until a person configures it.
    pub gates: Vec<Gate>,
}

/// Detects commands from the files in `checkout`.
pub fn detect(checkout: &Path) -> Detected {
    detect::detect(&Files::in_folder(checkout))
}

/// Fills in what `config` leaves out, from the files of `commit`: a worktree will have no others.
pub fn fill(config: &mut ProjectConfig, checkout: &Path, commit: &str) {
    let detected = detect::detect(&Files::in_commit(checkout, commit));
    config.setup = config.setup.take().or(detected.setup);
    if config.gates.iter().all(|gate| gate.name != "test") {
        config.test = config.test.take().or(detected.test);
    }
}

/// The lines to add to `.muster.toml` when setup or the tests cannot run.
pub async fn advice(checkout: &Path, config: &ProjectConfig) -> String {
    let line = |name: &str, command: &Option<Command>, purpose: &str| {
        let command = command.as_ref().map_or("...".into(), ToString::to_string);
        format!("\n  {name} = {}  # {purpose}; \"\" for none", serde_json::Value::from(command))
    };
    let mut advice =
        format!("Put the commands that work in a fresh clone in {}:", checkout.join(".muster.toml").display());
    advice += &line("setup", &config.setup, "installs the dependencies");
    advice += &line("test", &config.test, "runs the tests");
    let mut copy = config.copy.clone();
    copy.extend(ignored_env_files(checkout).await.into_iter().filter(|file| !config.copy.contains(file)));
    if copy != config.copy {
        advice += &format!("\n  copy = {}  # ignored files that a worktree lacks", serde_json::Value::from(copy));
    }
    advice
}

/// The env files in `checkout` that git ignores.
pub async fn ignored_env_files(checkout: &Path) -> Vec<String> {
    let list =
        Git::new(checkout).command(["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]);
    list.text().await.unwrap_or_default().split('\0').filter(|path| is_env_file(path)).map(String::from).collect()
}
