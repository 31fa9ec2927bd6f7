//! Claude Code, through `claude -p`.

mod events;
mod project;
mod sandbox;
mod settings;

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use muster_host::env::{self, Env};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

pub(super) use project::{files_with_deny_rules, not_carried_over};

use super::common::{cli_home, image_type, not_a_command};
use super::discover::ask;
use super::network::Reach;
use super::placeholders::Placeholders;
use super::stream::{self, text};
use super::{Events, Facts, Runtime, Turn, TurnReport, Unstarted};

const LOG_IN: &str = "run `claude auth login`, or set ANTHROPIC_API_KEY and restart Muster";

/// What an unattended run needs, whatever the person has set.
const UNATTENDED: [(&str, &str); 4] = [
    ("DISABLE_AUTOUPDATER", "1"),
    // A background command keeps the process alive past its result.
    ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"),
    // `@path` in a prompt attaches that file with no permission check, and contracts embed what agents wrote.
    ("CLAUDE_CODE_DISABLE_FILE_MENTIONS", "1"),
    // All worktrees of a repository share one memory, through which an author could speak to its verifier.
    ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1"),
];

pub(super) async fn run(
    runtime: &Runtime,
    turn: &Turn,
    events: &Events,
    stop: &CancellationToken,
) -> Result<TurnReport, Unstarted> {
    let scratch = runtime.scratch()?;
    let file = |name: &str, content: &str| {
        let path = scratch.path().join(name);
        std::fs::write(&path, content).map(|()| path.to_string_lossy().into_owned())
    };
    let mut shell = turn.may_write() && turn.has_tool("Bash");
    if shell && let Some(problem) = sandbox::problem(turn.env.get("PATH")).await {
        events.notice(problem).await;
        shell = false;
    }
    let reach = Reach::of(turn);
    let settings = settings::build(runtime, turn, shell, &reach).to_string();
    let mut command = runtime
        .command(&turn.env)
        .cwd(&turn.folder)
        .envs(UNATTENDED)
        .args(["-p", "--verbose", "--input-format", "stream-json", "--output-format", "stream-json"])
        .args(["--permission-mode", if turn.may_write() { "acceptEdits" } else { "dontAsk" }])
        .args(["--permission-prompts", "none", "--tools", &settings::tools(turn, shell).join(",")])
        // As managed settings they shut out the allow rules and unsandboxed commands of the person, the project and
        // its skills. An organisation's managed settings may displace them, so they are given as plain ones too.
        .args(["--managed-settings", &settings, "--settings", &file("settings.json", &settings)?])
        .args(["--strict-mcp-config", "--mcp-config", &file("mcp.json", &mcp_servers(turn).to_string())?]);

    let mut missed: &[&str] = &[];
    if let Some(reason) = project::distrust(&turn.folder, &turn.checkout) {
        events.notice(reason).await;
        missed = &["AGENTS.md"];
        command = command
            .args(["--setting-sources", "user", "--add-dir", "."])
            .env("CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD", "1");
    } else {
        command = command.args(["--setting-sources", "user,project"]);
    }
    let role = super::project::instructions(&turn.instructions, &turn.folder, missed);
    let options = [
        ("append-system-prompt-file", Some(file("role.md", &role)?)),
        ("model", turn.model.clone()),
        ("effort", turn.effort.clone()),
        ("json-schema", turn.schema.as_ref().map(Value::to_string)),
        ("resume", turn.resume.as_ref().map(|session| session.id.clone())),
    ];
    command = command.args(options.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value?))));

    let short_temp = sandbox::short_temp(turn.env.get("TMPDIR"))?;
    command = command.envs(short_temp.iter().map(|folder| ("TMPDIR", folder.path().to_string_lossy())));
    if let Some(script) = reach.forwards(turn).filter(|_| shell) {
        command = command.env("CLAUDE_ENV_FILE", file("forwards.sh", &script)?);
    }

    let placeholders = Placeholders::absent_from(&turn.folder);
    let mut reader = events::Transcriber::default();
    let ended = stream::drive(command, message(turn)?, &mut reader, events, stop).await?;
    placeholders.remove();
    reader.finish(&runtime.name, turn, &ended)
}

/// The prompt and its images as one line of input.
fn message(turn: &Turn) -> std::io::Result<String> {
    let mut content = Vec::new();
    for path in &turn.images {
        let bytes = std::fs::read(path)?;
        let (media_type, data) = (image_type(&bytes), BASE64_STANDARD.encode(&bytes));
        content.push(json!({"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}));
    }
    content.push(json!({"type": "text", "text": not_a_command(&turn.prompt)}));
    Ok(format!("{}\n", json!({"type": "user", "message": {"role": "user", "content": content}})))
}

fn mcp_servers(turn: &Turn) -> Value {
    let mut servers = turn.mcp.clone();
    for server in servers.values_mut().filter(|server| server.url.is_some()) {
        server.transport.get_or_insert_with(|| "http".into());
    }
    json!({"mcpServers": servers})
}

/// The person's key, provider and preferences. A cloud's credentials go along only when that cloud is the provider.
pub(super) fn inherited_env() -> Env {
    let mut prefixes = "ANTHROPIC_ CLAUDE_CONFIG_DIR CLAUDE_CODE_OAUTH_TOKEN CLAUDE_CODE_USE_ CLAUDE_CODE_SKIP_ \
        CLAUDE_CODE_CLIENT_ CLAUDE_CODE_MAX_ CLAUDE_CODE_DISABLE_ CLAUDE_CODE_SUBAGENT_MODEL CLAUDE_CODE_EFFORT_LEVEL \
        CLAUDE_CODE_API_KEY_HELPER_TTL_MS DISABLE_TELEMETRY DISABLE_ERROR_REPORTING DISABLE_PROMPT_CACHING DO_NOT_TRACK \
        MAX_THINKING_TOKENS API_TIMEOUT_MS BASH_DEFAULT_TIMEOUT_MS BASH_MAX_TIMEOUT_MS"
        .to_owned();
    let clouds = [
        ("CLAUDE_CODE_USE_BEDROCK", " AWS_"),
        ("CLAUDE_CODE_USE_VERTEX", " GOOGLE_ GCLOUD_ CLOUDSDK_ CLOUD_ML_ VERTEX_"),
        ("CLAUDE_CODE_USE_FOUNDRY", " AZURE_"),
    ];
    prefixes.extend(clouds.iter().filter(|(switch, _)| std::env::var_os(switch).is_some()).map(|(_, more)| *more));
    env::matching(|name| prefixes.split_whitespace().any(|prefix| name.starts_with(prefix)))
}

pub(super) async fn probe(runtime: &Runtime) -> Facts {
    let status = ask(runtime.command(&Env::new()).args(["auth", "status"]));
    let (version, status, no_shell) = tokio::join!(runtime.version(), status, sandbox::problem(None));
    let status: Value =
        status.and_then(|output| serde_json::from_str(&output.stdout.to_string()).ok()).unwrap_or_default();
    let logged_in = status["loggedIn"].as_bool();
    let (auth, subscription) = match (text(&status["authMethod"]), status["apiKeySource"].as_str()) {
        ("", _) => ("unknown".into(), false),
        ("none", None) => ("not logged in".into(), false),
        _ if status["apiProvider"] != "firstParty" => (format!("through {}", text(&status["apiProvider"])), false),
        (_, Some(source)) => (format!("an API key from {source}"), false),
        _ if runtime.login_env().contains_key("ANTHROPIC_AUTH_TOKEN") => {
            ("a token from ANTHROPIC_AUTH_TOKEN".into(), false)
        }
        (method, None) => (format!("a Claude login ({method})"), true),
    };
    let no_login = (logged_in == Some(false)).then(|| format!("Claude Code is not logged in: {LOG_IN}."));
    Facts { version, auth, logged_in, subscription, problems: no_login.into_iter().chain(no_shell).collect() }
}

/// Where Claude Code keeps the person's settings and login, given the runtime's own variables.
pub(super) fn home(env: &Env) -> PathBuf {
    cli_home(env, "CLAUDE_CONFIG_DIR", ".claude")
}
