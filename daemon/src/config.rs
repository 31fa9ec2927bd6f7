//! Reads the machine's `config.toml` and a project's `.muster.toml`. A missing file gives the defaults.

use std::collections::HashSet;
use std::io::{ErrorKind, Read};
use std::path::{Component, Path};

use muster_formats::graph::nearest;
use muster_formats::read;
pub use muster_formats::read::ReadError as ConfigError;
use muster_formats::scope::Scope;
use muster_host::home::Home;
use muster_protocol::{Budget, MachineConfig, ProjectConfig};
use serde::de::DeserializeOwned;

/// A project's configuration, at the top of its checkout.
pub const PROJECT_FILE: &str = ".muster.toml";

/// The home's `config.toml`, with `~/` expanded in its paths.
pub fn machine(home: &Home) -> Result<MachineConfig, ConfigError> {
    let mut config: MachineConfig = load(&home.config_file(), check_machine)?;
    let programs = config.runtimes.iter_mut().flatten().filter_map(|(_, runtime)| runtime.command.first_mut());
    let lists = [&mut config.sandbox_read, &mut config.sandbox_write, &mut config.repos].into_iter().flatten();
    for path in lists.chain(programs).chain(&mut config.server.tls_cert).chain(&mut config.server.tls_key) {
        if let (Some(rest), Some(user_home)) = (path.strip_prefix("~/"), std::env::home_dir()) {
            *path = user_home.join(rest).to_string_lossy().into_owned();
        }
    }
    Ok(config)
}

/// The checkout's `.muster.toml` as it is written: nothing is detected here.
pub fn project(repo: &Path) -> Result<ProjectConfig, ConfigError> {
    load(&repo.join(PROJECT_FILE), check_project)
}

/// A setting that parses but cannot be meant.
struct Fault {
    /// Text on the setting's line.
    near: String,
    message: String,
}

fn require(holds: bool, near: &str, message: impl Into<String>) -> Result<(), Fault> {
    if holds { Ok(()) } else { Err(Fault { near: near.to_owned(), message: message.into() }) }
}

fn load<T: DeserializeOwned + Default>(path: &Path, check: fn(&T) -> Result<(), Fault>) -> Result<T, ConfigError> {
    let file = path.display().to_string();
    let mut bytes = Vec::new();
    match std::fs::File::open(path).and_then(|file| file.take(read::MAX_BYTES as u64 + 1).read_to_end(&mut bytes)) {
        Ok(_) => {}
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(T::default()),
        Err(error) => return Err(ConfigError::new(&file, None, error.to_string())),
    }
    let config = read::toml(&file, &bytes)?;
    if let Err(Fault { near, message }) = check(&config) {
        let text = read::text(&file, &bytes)?;
        let line = text.lines().position(|line| !line.trim_start().starts_with('#') && line.contains(&near));
        return Err(ConfigError::new(&file, line.map(|line| line + 1), message));
    }
    Ok(config)
}

fn check_machine(config: &MachineConfig) -> Result<(), Fault> {
    require(config.slots != Some(0), "slots", "`slots` is 0, so nothing would run: set 1 or more")?;
    for (name, span) in [("lease", config.lease), ("idle_timeout", config.idle_timeout)] {
        require(span.is_none_or(|span| !span.0.is_zero()), name, format!("`{name}` is zero: set a time such as 60s"))?;
    }
    for Budget { usd, .. } in config.budget.goal.iter().chain([&config.budget.day]) {
        require(usd.is_none_or(|usd| usd >= 0.0), "usd", "`usd` must be an amount of 0 or more")?;
    }
    for (name, runtime) in config.runtimes.iter().flatten() {
        let message = format!("the runtime `{name}` has `max_concurrent = 0`: set 1 or more, or remove the runtime");
        require(runtime.max_concurrent != Some(0), "max_concurrent", message)?;
    }
    if let Some(runtimes) = &config.runtimes {
        let routing = &config.routing;
        for choice in [&routing.low, &routing.medium, &routing.high].into_iter().flatten().chain(&routing.escalate) {
            // A name that is far from every local one may be another daemon's runtime.
            let meant = nearest(&choice.runtime, runtimes.keys().map(String::as_str)).unwrap_or(&choice.runtime);
            if meant != choice.runtime {
                tracing::warn!("[routing] names the runtime `{}`; did you mean `{meant}`?", choice.runtime);
            }
        }
    }
    for notifier in &config.notify {
        let has_channel = notifier.desktop || notifier.webhook.is_some() || !notifier.command.is_empty();
        require(has_channel, "notify", "a [[notify]] entry needs `desktop = true`, `webhook` or `command`")?;
    }
    let server = &config.server;
    require(server.tls_cert.is_some() == server.tls_key.is_some(), "tls_", "set both `tls_cert` and `tls_key`")
}

fn check_project(config: &ProjectConfig) -> Result<(), Fault> {
    let gates = config.all_gates();
    let mut names = HashSet::new();
    for gate in &gates {
        let name = &gate.name;
        require(!name.trim().is_empty(), "name = \"\"", "a gate's `name` is empty: give it one")?;
        let message = format!("two gates are named `{name}` (the `test` setting is a gate named `test`): rename one");
        require(names.insert(name), &format!("\"{name}\""), message)?;
        require(!gate.run.is_empty(), name, format!("the gate `{name}` has an empty `run`: give it a command"))?;
    }
    let mut names = HashSet::new();
    for name in config.services.iter().map(|service| &service.name) {
        require(names.insert(name), name, format!("two services are named `{name}`: rename one"))?;
    }
    for path in config.copy.iter().chain(config.cache.iter().flatten()).chain(gates.iter().flat_map(|gate| &gate.cwd)) {
        let is_inside =
            Path::new(path).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        require(is_inside, path, format!("`{path}` is outside the project: give a path from its top folder"))?;
    }
    let scoped = gates.iter().flat_map(|gate| &gate.paths).chain(&config.guards.blocked_paths);
    Scope::new(scoped.chain(config.cache.iter().flatten()))
        .map_err(|error| Fault { message: error.to_string(), near: error.entry })?;
    for name in config.env.keys().chain(&config.pass_env) {
        require(!name.is_empty() && !name.contains(['=', ' ']), name, format!("`{name}` is not a variable's name"))?;
        require(name != "MUSTER_TOKEN", name, "Muster's token is never given to a task: remove `MUSTER_TOKEN`")?;
    }
    for (name, server) in config.mcp.iter().chain(&config.evidence) {
        let message = format!("the MCP server `{name}` needs either `command` or `url`");
        require(server.command.is_some() != server.url.is_some(), name, message)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn project_with(text: &str) -> Result<ProjectConfig, ConfigError> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(PROJECT_FILE), text).unwrap();
        project(folder.path())
    }

    #[test]
    fn a_missing_file_gives_the_defaults() {
        assert_eq!(project(tempfile::tempdir().unwrap().path()).unwrap(), ProjectConfig::default());
    }

    #[test]
    fn a_file_from_windows_reads_the_same() {
        assert_eq!(project_with("\u{feff}test = 'make'\r\n").unwrap(), project_with("test = 'make'").unwrap());
    }

    #[test]
    fn a_fault_has_its_line_and_its_mend() {
        for (text, mend) in [
            ("\ntests = 'make'", "did you mean `test`?"),
            ("\ncopy = ['../.env']", "outside the project"),
            ("\npass_env = ['MUSTER_TOKEN']", "never given"),
            ("test = 'a'\ngates = [{name = \"test\", run = 'b'}]", "rename one"),
        ] {
            let error = project_with(text).unwrap_err();
            assert!(error.line == Some(2) && error.message.contains(mend), "{error}");
        }
    }
}
