//! Any agent that speaks the Agent Client Protocol, inside Muster's sandbox.

mod peer;
mod preset;
mod session;
mod updates;

use std::path::PathBuf;
use std::time::Duration;

use muster_host::env::Env;
use muster_host::sandbox::{self, Sandbox};
use muster_protocol::{FailureKind, RuntimeConfig, Usage};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::stream::{self, Ended, count, text};
use super::{End, Event, Events, Facts, Runtime, Session, Turn, TurnReport, Unstarted, common, reply};
use peer::{Fault, Peer};
use preset::{Launch, Preset};
use updates::Transcriber;

/// How long an agent has to acknowledge a cancel.
const TO_CANCEL: Duration = Duration::from_millis(500);
/// ACP's error code for "authentication required".
const AUTH_REQUIRED: i64 = -32000;

/// Fills in the command of a runtime that names a preset, or has a preset's name.
pub(super) fn complete(name: &str, config: &mut RuntimeConfig) {
    let preset = Preset::of(config).or_else(|| Preset::named(name).filter(|_| config.command.is_empty()));
    let Some([program, option]) = preset.map(Preset::command) else { return };
    if config.command.is_empty() {
        config.command.push(program.into());
    }
    if !config.command.iter().skip(1).any(|word| word.ends_with("acp") && !word.contains('/')) {
        config.command.push(option.into());
    }
}

pub(super) fn inherited_env(config: &RuntimeConfig) -> Env {
    let mut env = Preset::of(config).map(Preset::inherited_env).unwrap_or_default();
    env.extend(muster_host::env::matching(|name| config.api_key_env.as_deref() == Some(name)));
    env
}

pub(super) async fn probe(runtime: &Runtime) -> Facts {
    let preset = Preset::of(&runtime.config);
    let auth = preset.and_then(|preset| preset.auth(&runtime.login_env())).unwrap_or("its own settings".into());
    let unknown = runtime.config.preset.as_ref().filter(|_| preset.is_none());
    let unknown =
        unknown.map(|name| format!("There is no preset `{name}`: use gemini or opencode, or give only `command`."));
    // Another agent may not know `--version`, and start for real.
    let version = if preset.is_some() { runtime.version().await } else { None };
    Facts { version, auth, problems: unknown.into_iter().collect(), ..Facts::default() }
}

pub(super) fn not_carried_over() -> Vec<String> {
    vec![
        "its saved conversations, extensions and plugins, and files in your home that `sandbox_read` does not name"
            .into(),
    ]
}

pub(super) async fn run(
    runtime: &Runtime,
    turn: &Turn,
    events: &Events,
    stop: &CancellationToken,
) -> Result<TurnReport, Unstarted> {
    let preset = Preset::of(&runtime.config);
    let (key, earlier) = match &turn.resume {
        Some(session) => session.id.split_once(':').map(|(key, id)| (key.into(), Some(id))),
        None => Some((format!("{:016x}", fastrand::u64(..)), None)),
    }
    .ok_or(Unstarted::LostConversation)?;
    let Launch { env, policy } = launch(runtime, preset, turn, state_folder(runtime, &key, earlier.is_none())?)?;
    let sandbox = (!turn.unconfined).then(|| Sandbox::new(&policy)).transpose()?;
    let prompt = session::prompt(turn, preset)?;

    let mut child = runtime.command(&turn.env).envs(env).cwd(&turn.folder).sandbox(sandbox).spawn().await?;
    events.send(Event::Process(child.handle())).await;
    let (Some(stdin), Some(stdout)) = (child.stdin.take(), child.stdout.take()) else {
        return Err(std::io::Error::from(std::io::ErrorKind::BrokenPipe).into());
    };
    let stderr = tokio::spawn(stream::capture(child.stderr.take()));
    let mut peer = Peer::new(stdin, stdout, Transcriber::new(turn, events));
    let mut report = TurnReport::default();
    let mut counted = turn.resume.as_ref().map(|earlier| earlier.counted).unwrap_or_default();

    let answer = match stop.run_until_cancelled(session::open(&mut peer, turn, earlier)).await {
        None => Ok(Value::Null),
        Some(Err(fault)) => Err(fault),
        Some(Ok(None)) => {
            child.kill().await;
            return Err(Unstarted::LostConversation);
        }
        Some(Ok(Some(opened))) => {
            let session = report.session.insert(Session { id: format!("{key}:{}", opened.id), counted });
            events.send(Event::Session(session.clone())).await;
            report.model = opened.model.clone();
            peer.transcriber.is_live = true;
            let params = json!({"sessionId": opened.id, "prompt": opened.blocks(prompt)});
            match stop.run_until_cancelled(peer.call("session/prompt", params)).await {
                Some(answer) => answer,
                None => {
                    peer.sender.send(json!({"method": "session/cancel", "params": {"sessionId": opened.id}}));
                    tokio::time::timeout(TO_CANCEL, peer.answer()).await.unwrap_or(Ok(Value::Null))
                }
            }
        }
    };
    peer.transcriber.flush().await;
    let stopped = stop.is_cancelled() && !answer.as_ref().is_ok_and(|answer| answer["stopReason"] == "end_turn");
    let ended = Ended { exit: child.kill().await, stderr: stderr.await.unwrap_or_default(), stopped };

    let Transcriber { last_words, cost, denials, .. } = peer.transcriber;
    report.usage = usage(answer.as_ref().map_or(&Value::Null, |answer| &answer["usage"]), cost, counted);
    counted += report.usage;
    report.session = report.session.map(|session| Session { counted, ..session });
    report.denials = denials.0;
    let name = &runtime.name;
    report.end = match answer {
        _ if ended.stopped => End::Stopped,
        Ok(answer) if answer["stopReason"] == "end_turn" => {
            End::Replied(reply::from_text(&last_words, turn.schema.as_ref()))
        }
        Ok(answer) => End::failed(FailureKind::Other, format!("{name} stopped early: {}", text(&answer["stopReason"]))),
        Err(Fault::Error(error)) => failure(name, preset, &error),
        Err(Fault::Gone) => {
            report.denials.extend(sandbox::explain_denial(&ended.stderr).filter(|_| !turn.unconfined));
            End::failed(FailureKind::Other, ended.explain(name))
        }
    };
    Ok(report)
}

/// The folder of a conversation's state.
fn state_folder(runtime: &Runtime, key: &str, is_new: bool) -> Result<PathBuf, Unstarted> {
    let folder = runtime.folder.join(key);
    if is_new {
        runtime.tidy()?;
        std::fs::create_dir_all(&folder)?;
    }
    let is_ours = !key.is_empty() && key.chars().all(|c| c.is_ascii_hexdigit()) && folder.is_dir();
    if is_ours { Ok(folder) } else { Err(Unstarted::LostConversation) }
}

fn launch(runtime: &Runtime, preset: Option<Preset>, turn: &Turn, state: PathBuf) -> std::io::Result<Launch> {
    let mut policy = turn.access().write(&state);
    // The agent has to reach its model, and the sandbox cannot tell it from its commands.
    policy.ports = None;
    let scripts = runtime.config.command.iter().skip(1).map(PathBuf::from).filter(|path| path.is_absolute());
    let servers = turn.mcp.values().filter_map(|server| server.command.as_ref()).map(PathBuf::from);
    for program in runtime.program().into_iter().chain(scripts.filter(|path| path.is_file())).chain(servers) {
        policy = policy.program(&program);
        policy.read.extend(Some(program).filter(|program| program.is_absolute()));
    }
    match preset {
        Some(preset) => preset.launch(turn, &runtime.login_env(), &state, common::hide_logins(runtime, policy)),
        // This may be an adapter for Claude Code or Codex, whose login the person has let it read.
        None => Ok(Launch { env: Env::new(), policy }),
    }
}

/// Tokens are reported for the prompt, and cost for the whole session. An agent that knows no price says zero.
fn usage(tokens: &Value, cost: Option<f64>, counted: Usage) -> Usage {
    let cost = common::since(Usage { cost_usd: cost.filter(|cost| *cost > 0.0), ..Usage::default() }, counted);
    Usage {
        input_tokens: count(&tokens["inputTokens"]) + count(&tokens["cachedWriteTokens"]),
        cached_tokens: count(&tokens["cachedReadTokens"]),
        output_tokens: count(&tokens["outputTokens"]),
        ..cost
    }
}

/// ACP has a code only for authentication. Gemini CLI sends the HTTP status; OpenCode sends the provider's words.
fn failure(name: &str, preset: Option<Preset>, error: &Value) -> End {
    let details = error.get("data").filter(|data| !data.is_null()).map(Value::to_string).unwrap_or_default();
    let message = format!("{} {details}", text(&error["message"]));
    let lower = message.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
    let code = error["data"]["statusCode"].as_i64().or(error["code"].as_i64()).unwrap_or_default();
    if matches!(code, AUTH_REQUIRED | 401)
        || says(&["autherror", "unauthorized", "api key", "api-key", "authentication"])
    {
        let log_in = preset.map_or("log in with its own command line", Preset::log_in);
        return End::failed(FailureKind::Authentication, format!("{name} could not authenticate: {log_in}. {message}"));
    }
    let kind = match code {
        _ if says(&["quota", "usage limit", "credit balance"]) => FailureKind::UsageLimit { resets_at: None },
        408 | 429 | 500..600 => FailureKind::Transient,
        _ if says(&["rate limit", "overloaded", "fetch failed", "cannot connect"]) => FailureKind::Transient,
        _ => FailureKind::Other,
    };
    End::failed(kind, format!("{name}: {}", message.trim_end()))
}
