//! Muster's own agent, which runs inside the daemon and needs only a model endpoint.

mod settings;

use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::{Duration, SystemTime};

use muster_agent::mcp::ServerConfig;
use muster_agent::model::{ModelError, ModelErrorKind};
use muster_agent::tools::{AddressPolicy, http_request};
use muster_agent::{Agent, Conversation, Error, EventKind, Mcp, Message, Outcome, ToolFilter, Workspace};
use muster_host::sandbox::explain_denial;
use muster_protocol::{EntryBody, FailureKind, NetworkMode, Usage};
use serde_json::json;
pub use settings::Settings;
pub(super) use settings::{from_env, inherited_env, probe};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::denial::Denials;
use super::network::Reach;
use super::{End, Event, Events, Runtime, Session, Turn, TurnReport, Unstarted, common, reply};

/// The engine backs off and resumes, and frees the slot meanwhile, so only a brief fault is waited out here.
const RETRIES: usize = 2;
const KEEP_CONVERSATIONS: Duration = Duration::from_secs(30 * 24 * 3600);

pub(super) async fn run(
    runtime: &Runtime,
    turn: &Turn,
    events: &Events,
    stop: &CancellationToken,
) -> Result<TurnReport, Unstarted> {
    let id = turn.resume.as_ref().map_or_else(|| uuid::Uuid::now_v7().to_string(), |session| session.id.clone());
    let id = uuid::Uuid::parse_str(&id).map_err(|_| Unstarted::LostConversation)?.to_string();
    let file = runtime.folder.join(format!("{id}.json"));
    let mut conversation = match turn.resume {
        Some(_) => Conversation::load(&file).map_err(|_| Unstarted::LostConversation)?,
        None => Conversation::default(),
    };
    forget_old_conversations(&runtime.folder);

    let (sender, mut told) = mpsc::unbounded_channel();
    let mut report = TurnReport::default();
    let (agent, mcp) = match prepare(runtime, turn, sender, &mut report) {
        Ok(prepared) => prepared,
        Err(problem) => return Ok(TurnReport { end: End::failed(FailureKind::Other, problem), ..report }),
    };
    let session = Session { id, counted: Usage::default() };
    events.send(Event::Session(session.clone())).await;
    for path in &turn.images {
        match Message::image(path) {
            Ok(image) if conversation.messages.contains(&image) => {}
            Ok(image) => conversation.messages.push(image),
            Err(error) => events.notice(format!("An image is left out: {error}")).await,
        }
    }

    let agent = agent.autosave(file).cancel_on(stop.clone());
    let (mut processes, mut denials) = (Vec::new(), Denials::default());
    let mut relay = async |event| {
        let mut denial = None;
        match &event {
            Event::Entry(EntryBody::Usage { usage }) => return report.usage += *usage,
            Event::Entry(EntryBody::ToolResult { text, is_error: true, .. }) => {
                denial = explain_denial(text).and_then(|denial| denials.add(denial));
            }
            Event::Process(process) => processes.push(process.clone()),
            _ => {}
        }
        for event in [event].into_iter().chain(denial) {
            events.send(event).await;
        }
    };
    let mut work = Box::pin(agent.resume(&mut conversation, &turn.prompt));
    let outcome = loop {
        tokio::select! {
            biased;
            Some(event) = told.recv() => relay(event).await,
            outcome = &mut work => break outcome,
        }
    };
    while let Ok(event) = told.try_recv() {
        relay(event).await;
    }
    tokio::join!(mcp.close(), futures_util::future::join_all(processes.iter().map(|process| process.kill())));
    Ok(TurnReport { end: ending(runtime, turn, outcome), session: Some(session), denials: denials.0, ..report })
}

/// The agent for `turn`, which tells `sender` all that it does, and its MCP servers.
fn prepare(
    runtime: &Runtime,
    turn: &Turn,
    sender: mpsc::UnboundedSender<Event>,
    report: &mut TurnReport,
) -> Result<(Agent, Mcp), String> {
    let mut settings = Settings::new(runtime, turn.model.as_deref())?;
    report.model = Some(settings.model.clone());
    settings.endpoint =
        turn.effort.iter().fold(settings.endpoint.retries(RETRIES), |model, effort| model.effort(effort));

    // The receiver outlives the agent, so sending cannot fail.
    let started = sender.clone();
    let policy = common::hide_logins(runtime, turn.access());
    let readable: Vec<PathBuf> = policy.read.iter().chain(&policy.write).cloned().collect();
    let workspace = Workspace::new(&turn.folder)
        .map_err(|error| error.to_string())?
        .sandbox((!turn.unconfined).then_some(policy))
        .env(turn.env.clone())
        .on_process(move |process| drop(started.send(Event::Process(process))));
    let workspace = readable.iter().fold(workspace, Workspace::readable);
    let workspace = if turn.may_write() { workspace } else { workspace.read_only() };

    let servers = json!({"mcpServers": turn.mcp}).to_string();
    let servers = ServerConfig::parse("the project's MCP servers", servers.as_bytes());
    let mcp = Mcp::confined(servers.map_err(|error| error.to_string())?, &workspace);

    // A project's only skill is seldom about the task in hand, so the model chooses.
    let mut agent =
        settings.agent().instruct(&turn.instructions).workspace(workspace).offer_lone_skill().mcp(mcp.clone());
    agent = agent.on_event(move |event| drop(entry(event.kind).map(|entry| sender.send(Event::Entry(entry)))));
    if let Some(addresses) = addresses(turn) {
        agent = agent.tool(http_request(addresses));
    }
    if let Some(search) = settings.web_search.filter(|_| turn.network.mode != NetworkMode::Closed) {
        agent = agent.tool(search);
    }
    if let Some(tools) = &turn.tools {
        // The project gives its servers to every role.
        let servers = turn.mcp.keys().map(|name| format!("mcp__{name}"));
        agent = agent.allow(ToolFilter::new(tools.iter().cloned().chain(servers)));
    }
    if let Some(schema) = &turn.schema {
        agent = agent.reply_schema(schema.clone()).unchecked_replies();
    }
    Ok((agent, mcp))
}

/// What `http_request` may reach, if anything.
fn addresses(turn: &Turn) -> Option<AddressPolicy> {
    // A host that the project names in full may be a private one; a pattern opens only public addresses.
    let named =
        turn.network.allow.iter().filter(|host| !host.contains('*') && turn.network.mode != NetworkMode::Closed);
    let reach = Reach::of(turn);
    let policy = AddressPolicy::allowing(reach.loopback().chain(named.cloned()));
    match reach.hosts {
        None => Some(policy),
        Some(hosts) if hosts.is_empty() && reach.ports.is_empty() => None,
        Some(hosts) => Some(policy.public_only_to(hosts)),
    }
}

fn entry(kind: EventKind<'_>) -> Option<EntryBody> {
    Some(match kind {
        EventKind::Delta(_) => return None,
        EventKind::Text(text) => EntryBody::Text { text: text.into() },
        EventKind::Notice(text) => EntryBody::Notice { text: text.into() },
        EventKind::ToolCall(call) => {
            let input = call.input().unwrap_or_else(|_| call.arguments.as_str().into());
            EntryBody::ToolCall { id: call.id.clone(), name: call.name.clone(), input }
        }
        EventKind::ToolResult { call, text, is_error } => {
            EntryBody::ToolResult { id: call.id.clone(), text: text.into(), is_error }
        }
        EventKind::Usage(usage) => EntryBody::Usage {
            usage: Usage {
                input_tokens: usage.input_tokens.saturating_add(usage.cache_write_tokens),
                cached_tokens: usage.cache_read_tokens,
                output_tokens: usage.output_tokens,
                ..Usage::default()
            },
        },
    })
}

fn ending(runtime: &Runtime, turn: &Turn, outcome: Result<Outcome, Error>) -> End {
    match outcome {
        Ok(Outcome { text, .. }) | Err(Error::InvalidReply { text, .. }) => {
            End::Replied(reply::from_text(&text, turn.schema.as_ref()))
        }
        Err(Error::Cancelled) => End::Stopped,
        Err(Error::TurnLimit(turns)) => End::failed(
            FailureKind::Other,
            format!(
                "the agent had not finished after {turns} turns: raise `max_turns` under [runtimes.{}]",
                runtime.name
            ),
        ),
        Err(Error::Input(problem)) => End::failed(FailureKind::Other, problem),
        Err(Error::Model(ModelError { kind, message, retry_after })) => {
            let resets_at = retry_after.filter(|wait| wait.as_secs() >= 60).and_then(|wait| {
                let at = SystemTime::now().checked_add(wait)?.duration_since(SystemTime::UNIX_EPOCH).ok()?;
                at.as_millis().try_into().ok()
            });
            let kind = match kind {
                ModelErrorKind::Auth => FailureKind::Authentication,
                ModelErrorKind::Billing => FailureKind::UsageLimit { resets_at },
                ModelErrorKind::RateLimit if resets_at.is_some() => FailureKind::UsageLimit { resets_at },
                ModelErrorKind::RateLimit | ModelErrorKind::Unavailable => FailureKind::Transient,
                ModelErrorKind::ContextOverflow | ModelErrorKind::Refused => FailureKind::Other,
            };
            End::failed(kind, message)
        }
    }
}

/// Once in a daemon's life, and beside the work.
fn forget_old_conversations(folder: &Path) {
    static SWEPT: Once = Once::new();
    SWEPT.call_once(|| {
        let folder = folder.to_owned();
        tokio::task::spawn_blocking(move || muster_host::disk::remove_older(&folder, KEEP_CONVERSATIONS));
    });
}
