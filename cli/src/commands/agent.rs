//! `muster agent`: the built-in agent in the current folder, with no server.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};

use muster_agent::mcp::ServerConfig;
use muster_agent::tools::{AddressPolicy, http_request};
use muster_agent::{
    Agent, CancellationToken, Conversation, Error, Event, EventKind, Mcp, Order, Plan, Skills, SubAgent, ToolFilter,
    Workspace,
};
use muster_daemon::runtime::builtin::Settings;
use muster_formats::read;
use muster_host::home::Home;
use muster_host::sandbox::{Policy, ToolCaches};
use muster_protocol::{MachineConfig, Switch};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};

use crate::exit::{bad_input, done_if};
use crate::ui::text::one_line;
use crate::{input, ui};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  muster agent \"Why does the parser test fail?\"
  muster agent \"Write the release notes\" --skills skills/ --mcp-config mcp.json
  muster agent \"Review this branch\" --agents reviewers.yaml --plan

With no built-in runtime in config.toml, OPENAI_API_MODEL, OPENAI_API_BASE and OPENAI_API_KEY name the model.")]
pub struct Args {
    /// The request; - for stdin
    prompt: String,
    /// A runtime of kind `builtin` [default: the first]
    #[arg(long, value_name = "NAME")]
    runtime: Option<String>,
    /// A model in place of the runtime's
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Skills: a folder, a SKILL.md, a ZIP file or the URL of one
    #[arg(long, value_name = "PATH")]
    skills: Vec<String>,
    /// An `mcpServers` file
    #[arg(long, value_name = "FILE")]
    mcp_config: Option<PathBuf>,
    /// A list of sub-agents, in YAML or JSON
    #[arg(long, value_name = "FILE")]
    agents: Option<PathBuf>,
    /// Have the model write steps for its sub-agents first
    #[arg(long, group = "planned")]
    plan: bool,
    /// Run the steps in this JSON file first
    #[arg(long, value_name = "FILE", group = "planned")]
    plan_file: Option<PathBuf>,
    /// Run a plan's steps one at a time
    #[arg(long, requires = "planned")]
    sequential: bool,
    /// Add to the system prompt
    #[arg(long, value_name = "TEXT")]
    system: Option<String>,
    /// A JSON Schema that the answer must fit
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
    /// Continue the conversation in this file, and save it there
    #[arg(long, value_name = "FILE")]
    session: Option<PathBuf>,
    /// Stop after this many replies from the model [default: 100]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_turns: Option<u32>,
    /// Let it change nothing in the folder
    #[arg(long)]
    read_only: bool,
    /// Let http_request reach this loopback or private host (host, host:port or *)
    #[arg(long, value_name = "HOST")]
    allow_host: Vec<String>,
    #[command(flatten)]
    logging: crate::logging::Logging,
}

pub async fn run(args: Args, json: bool) -> anyhow::Result<ExitCode> {
    args.logging.start()?;
    let prompt = input::text(args.prompt.clone())?;
    if prompt.trim().is_empty() {
        return Err(bad_input("the prompt is empty; say what you want, as in `muster agent \"Explain this project\"`"));
    }
    let plan = args.plan_file.as_deref().map(input::bytes).transpose()?;
    let plan = plan.map(|(name, bytes)| Plan::from_json(&name, &bytes)).transpose().map_err(bad_input)?;
    let saved = args.session.as_deref().filter(|file| file.exists()).map(Conversation::load);
    let mut conversation = saved.transpose().map_err(bad_input)?.unwrap_or_default();

    let stop = CancellationToken::new();
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let signalled = stop.clone();
    tokio::spawn(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        signalled.cancel();
    });

    // Only a terminal gets the words as they come: a pipe gets the answer alone.
    let live = !json && args.schema.is_none() && std::io::stdout().is_terminal();
    let mut servers = Vec::new();
    let agent = args.agent(&mut servers)?.cancel_on(stop).on_event(progress(live));
    let ended = if args.plan || plan.is_some() {
        let order = if args.sequential { Order::Sequential } else { Order::Parallel };
        let planned = agent.run_planned(&mut conversation, &prompt, plan.as_ref(), order).await;
        planned.map(|planned| (planned.outcome, planned.steps))
    } else {
        agent.resume(&mut conversation, &prompt).await.map(|outcome| (outcome, Vec::new()))
    };
    futures_util::future::join_all(servers.iter().map(Mcp::close)).await;

    let (outcome, steps) =
        ended.map_err(|error| if matches!(error, Error::Input(_)) { bad_input(error) } else { error.into() })?;
    if outcome.text.trim().is_empty() {
        anyhow::bail!("the model ended with no answer");
    }
    if json {
        ui::json(
            &json!({"text": outcome.text, "structured": outcome.structured, "usage": outcome.usage, "steps": steps}),
        );
    } else if let Some(structured) = &outcome.structured {
        ui::json(structured);
    } else if !live {
        say!("{}", outcome.text.trim_end());
    }
    Ok(done_if(steps.iter().all(|step| !step.is_error)))
}

impl Args {
    /// Adds the MCP servers that the agent and its sub-agents use to `servers`.
    fn agent(&self, servers: &mut Vec<Mcp>) -> anyhow::Result<Agent> {
        let home = Home::locate()?;
        let machine = muster_daemon::config::machine(&home).map_err(bad_input)?;
        let settings =
            Settings::find(&machine, &home, self.runtime.as_deref(), self.model.as_deref()).map_err(bad_input)?;
        let workspace = workspace(&machine, &home)?;
        let mut agent = (settings.agent())
            .instruct(self.system.as_deref().unwrap_or_default())
            .workspace(if self.read_only { workspace.read_only() } else { workspace })
            .skills(skills(&self.skills, Path::new("")))
            .tool(http_request(AddressPolicy::allowing(&self.allow_host)));
        agent = settings.web_search.into_iter().fold(agent, Agent::tool);
        agent = self.session.iter().fold(agent, Agent::autosave);
        if let Some(turns) = self.max_turns {
            agent = agent.max_turns(turns as usize);
        }
        if let Some(file) = &self.schema {
            let (name, bytes) = input::bytes(file)?;
            agent = agent.reply_schema(Value::Object(read::yaml_or_json(&name, &bytes)?));
        }
        if let Some(file) = &self.mcp_config {
            let (name, bytes) = input::bytes(file)?;
            agent = agent.mcp(connect(&name, &bytes, servers)?);
        }
        if let Some(file) = &self.agents {
            let (name, bytes) = input::bytes(file)?;
            for declared in read::yaml_or_json::<Vec<Declared>>(&name, &bytes)? {
                agent = agent.sub_agent(declared.sub_agent(file, servers)?);
            }
        }
        Ok(agent)
    }
}

/// The current folder, with the machine's sandbox settings and package caches that commands may write.
fn workspace(machine: &MachineConfig, home: &Home) -> anyhow::Result<Workspace> {
    let workspace = machine.sandbox_read.iter().fold(Workspace::new(".")?, Workspace::readable);
    if machine.sandbox == Switch::Off {
        return Ok(workspace.sandbox(None));
    }
    let caches = ToolCaches::prepare(home.folder("agent-caches")?, workspace.root())?;
    let mut policy = machine.sandbox_write.iter().fold(caches.allow(Policy::default()), Policy::write);
    // In a subfolder or a linked worktree, git's files lie outside.
    if let Ok(repository) = muster_host::git::Git::new(workspace.root()).open() {
        policy = policy.read(repository.commondir());
    }
    let env = caches.env(workspace.root());
    Ok(workspace.sandbox(Some(policy)).env(env))
}

fn skills(places: &[String], folder: &Path) -> Skills {
    places.iter().map(|place| Skills::locate(place, folder)).fold(Skills::default(), Skills::merge)
}

fn connect(file: &str, bytes: &[u8], servers: &mut Vec<Mcp>) -> anyhow::Result<Mcp> {
    let mcp = Mcp::new(ServerConfig::parse(file, bytes).map_err(bad_input)?);
    servers.push(mcp.clone());
    Ok(mcp)
}

/// An entry of the `--agents` file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Declared {
    name: String,
    description: String,
    #[serde(alias = "system_prompt", alias = "prompt")]
    system: Option<String>,
    tools: Option<Vec<String>>,
    skills: Option<Vec<String>>,
    #[serde(rename = "mcpServers", alias = "mcp_servers")]
    servers: Option<Value>,
    parameters: Option<serde_json::Map<String, Value>>,
}

impl Declared {
    fn sub_agent(self, file: &Path, servers: &mut Vec<Mcp>) -> anyhow::Result<SubAgent> {
        let mut agent = SubAgent::new(&self.name, self.description);
        agent = self.system.into_iter().fold(agent, SubAgent::system);
        agent = self.parameters.into_iter().map(Value::Object).fold(agent, SubAgent::parameters);
        agent = self.tools.into_iter().map(ToolFilter::new).fold(agent, SubAgent::allow);
        if let Some(places) = self.skills {
            agent = agent.skills(skills(&places, file.parent().unwrap_or(file)));
        }
        if let Some(entries) = self.servers {
            let place = format!("{}: the sub-agent `{}`", file.display(), self.name);
            agent = agent.mcp(connect(&place, json!({"mcpServers": entries}).to_string().as_bytes(), servers)?);
        }
        Ok(agent)
    }
}

fn progress(live: bool) -> impl Fn(Event<'_>) + Send + Sync {
    let mid_line = AtomicBool::new(false);
    move |Event { sub_agent, kind }| {
        if let (EventKind::Delta(piece), None, true) = (kind, sub_agent, live) {
            mid_line.store(!piece.ends_with('\n'), Ordering::Relaxed);
            return ui::write_result(piece);
        }
        if !matches!(kind, EventKind::Delta(_)) && mid_line.swap(false, Ordering::Relaxed) {
            ui::write_result("\n");
        }
        let who = sub_agent.map(|name| format!("{name}: ")).unwrap_or_default();
        match kind {
            EventKind::ToolCall(call) => {
                note!("{}", ui::dim(format!("{who}{} {}", call.name, one_line(&call.arguments, 160))));
            }
            EventKind::ToolResult { call, text, is_error: true } => {
                let last = text.trim_end().lines().last().unwrap_or_default();
                note!("{}", ui::warn(format!("{who}{} failed: {}", call.name, one_line(last, 160))));
            }
            EventKind::Notice(text) => note!("{}", ui::warn(format!("{who}{text}"))),
            _ => {}
        }
    }
}
