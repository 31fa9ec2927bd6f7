//! Codex, through `codex exec --json`.

mod config;
mod events;
mod network;
mod project;
mod rollout;

use std::path::PathBuf;

use muster_host::env::{self, Env};
use muster_protocol::RuntimeConfig;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

pub(super) use project::not_carried_over;

use super::common::cli_home;
use super::discover::ask;
use super::placeholders::Placeholders;
use super::stream::{self, text};
use super::{Events, Facts, Runtime, Turn, TurnReport, Unstarted, reply};
use network::Network;
use project::Trust;
use rollout::Rollout;

const LOG_IN: &str = "run `codex login`, or set CODEX_API_KEY or your provider's key and restart Muster";

/// Instructions travel in one argument, which Linux limits to 128 KiB, escapes included.
const LONGEST_INSTRUCTIONS: usize = 48 << 10;

pub(super) async fn run(
    runtime: &Runtime,
    turn: &Turn,
    events: &Events,
    stop: &CancellationToken,
) -> Result<TurnReport, Unstarted> {
    let (trust, network) = (Trust::of(&turn.folder, &turn.checkout), Network::of(turn).await?);
    let mut instructions =
        super::project::instructions(&turn.instructions, &turn.folder, trust.missed_files(&turn.folder))
            + network.advice;
    let mut prompt = turn.prompt.clone();
    if instructions.len() > LONGEST_INSTRUCTIONS {
        prompt = format!("{}\n\n{prompt}", std::mem::take(&mut instructions));
    }
    let scratch = runtime.scratch()?;
    let overrides = config::overrides(runtime, turn, instructions, &trust, &network);
    for text in &overrides.notices {
        events.notice(text).await;
    }
    // Before `exec`, so that they add to any `-c` of the configured command; after it they would replace those.
    let mut command = runtime.command(&turn.env).envs(&overrides.env).cwd(&turn.folder).args(overrides.arguments());
    command = command.args(["exec", "--json", "--skip-git-repo-check"]);
    command = command.args(turn.model.iter().map(|model| format!("--model={model}")));
    if let Some(schema) = &turn.schema {
        let path = scratch.path().join("schema.json");
        std::fs::write(&path, reply::strict(schema).to_string())?;
        command = command.arg("--output-schema").arg(path);
    }
    command = command.args(turn.resume.iter().flat_map(|session| ["resume", &session.id]));
    command = command.args(turn.images.iter().map(|image| format!("--image={}", image.display()))).args(["--", "-"]);

    let home = home(&runtime.config.env);
    let earlier = turn.resume.as_ref().map_or(0, |session| Rollout::length(&home, &session.id));
    let mut reader = events::Transcriber::new(turn);
    let placeholders = Placeholders::absent_from(&turn.folder);
    let ended = stream::drive(command, prompt, &mut reader, events, stop).await?;
    placeholders.remove();
    let rollout = match reader.thread() {
        Some(thread) => Rollout::read(&home, &thread, earlier).await,
        None if ended.stderr.contains("no rollout found") => return Err(Unstarted::LostConversation),
        None => Rollout::default(),
    };
    Ok(reader.finish(&runtime.name, &ended, rollout, events).await)
}

/// Where Codex keeps the person's settings and login, given the runtime's own variables.
pub(super) fn home(env: &Env) -> PathBuf {
    cli_home(env, "CODEX_HOME", ".codex")
}

/// The person's `config.toml`.
fn settings(config: &RuntimeConfig) -> Value {
    let bytes = std::fs::read(home(&config.env).join("config.toml")).unwrap_or_default();
    muster_formats::read::toml("config.toml", &bytes).unwrap_or_default()
}

/// Codex's own variables, and those that the person's providers name.
pub(super) fn inherited_env(config: &RuntimeConfig) -> Env {
    const OWN: &str = "CODEX_HOME CODEX_SQLITE_HOME CODEX_API_KEY CODEX_ACCESS_TOKEN CODEX_CA_CERTIFICATE \
        OPENAI_API_KEY OPENAI_BASE_URL OPENAI_ORGANIZATION OPENAI_PROJECT DBUS_SESSION_BUS_ADDRESS";
    let settings = settings(config);
    let providers = settings["model_providers"].as_object().into_iter().flat_map(|table| table.values());
    let named = providers.flat_map(|provider| {
        let headers = provider["env_http_headers"].as_object().into_iter().flat_map(|table| table.values());
        headers.chain([&provider["env_key"]]).map(text)
    });
    let names: Vec<&str> = named.chain(OWN.split_whitespace()).collect();
    env::matching(|name| names.contains(&name))
}

pub(super) async fn probe(runtime: &Runtime) -> Facts {
    let command = runtime.command(&Env::new());
    let trial = ask(command.clone().args(["sandbox", "--", "/bin/sh", "-c", ":"]));
    let (version, login, trial) = tokio::join!(runtime.version(), login(runtime), trial);
    let no_login = (login.logged_in == Some(false)).then(|| format!("Codex is not logged in: {LOG_IN}."));
    let no_shell = trial.filter(|output| !output.exit.success()).map(|output| {
        let said = output.stderr.to_string();
        format!(
            "Codex's sandbox does not work here, so it can run no command ({}). On Linux, allow user namespaces.",
            said.trim().lines().last().unwrap_or_default()
        )
    });
    Facts { version, problems: no_login.into_iter().chain(no_shell).collect(), ..login }
}

/// `codex login status` knows nothing of custom providers and of keys in the environment.
async fn login(runtime: &Runtime) -> Facts {
    let facts = |auth: String, logged_in| Facts { auth, logged_in, ..Facts::default() };
    let (settings, env) = (settings(&runtime.config), runtime.login_env());
    let name = text(&settings["model_provider"]);
    let provider = &settings["model_providers"][name];
    if runtime.config.command.iter().any(|word| word.starts_with('-')) || settings["profile"].is_string() {
        return facts("as its options or its profile say".into(), None);
    }
    if let Some(key) = provider["env_key"].as_str() {
        return facts(format!("the provider {name}, with a key from {key}"), Some(env.contains_key(key)));
    }
    if !matches!(name, "" | "openai") && provider["requires_openai_auth"] != true {
        return facts(format!("the provider {name}"), None);
    }
    if env.contains_key("CODEX_API_KEY") {
        return facts("an API key from CODEX_API_KEY".into(), Some(true));
    }
    match ask(runtime.command(&Env::new()).args(["login", "status"])).await {
        None => facts("unknown".into(), None),
        Some(status) if !status.exit.success() => facts("not logged in".into(), Some(false)),
        // The line for an API key shows a part of it, so it is not passed on.
        Some(status) if format!("{}{}", status.stdout, status.stderr).contains("ChatGPT") => {
            Facts { subscription: true, ..facts("a ChatGPT login".into(), Some(true)) }
        }
        Some(_) => facts("an API key from `codex login`".into(), Some(true)),
    }
}
