//! An agent's part of a task: its turn, and one more if its reply is not valid.

use std::collections::BTreeMap;
use std::path::PathBuf;

use muster_protocol::{AgentTurn, Conversation, Failure, FailureKind, MAX_RESULT_BYTES, McpServer, Reply, ReplyKind};
use serde_json::Value;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::contract::Rendered;
use super::place::{self, Place};
use super::watchdog::Watchdog;
use super::{Halt, Task};
use crate::runtime::{End, Event, Events, Runtime, Session, Turn};
use crate::transcript::clip;

/// Leaves room in a report for all else.
const LARGEST_REPLY: usize = 8 << 20;

impl Task {
    /// The folder in which the agent's conversation can be resumed here.
    pub fn conversation_folder(&self, agent: &AgentTurn) -> Option<PathBuf> {
        let conversation = agent.resume.as_ref()?;
        let is_here = conversation.daemon == self.worker.id && conversation.runtime == agent.route.runtime;
        is_here.then(|| PathBuf::from(&conversation.worktree))
    }

    /// Leaves the agent's valid reply in the report. `tools` are MCP servers beside the project's.
    pub async fn perform_agent(
        &mut self,
        place: &Place,
        agent: &AgentTurn,
        tools: BTreeMap<String, McpServer>,
    ) -> Result<(), Halt> {
        let worker = self.worker.clone();
        let runtime = worker.runtimes.get(&agent.route.runtime).ok_or_else(|| {
            Halt::failed(format!("This machine has no runtime `{}`; `muster doctor` lists them.", agent.route.runtime))
        })?;
        let contract = self.render(&agent.contract).await?;
        let mut turn = self.turn(place, agent, contract, tools)?;
        let watchdog = Watchdog::new(self, self.timeout);
        // One alarm for both turns, so that they share the timeout.
        let mut alarm = std::pin::pin!(watchdog.alarm());

        let (reply, session) = self.take_turn(runtime, turn.clone(), &watchdog, &mut alarm).await?;
        let problem = match self.accept_reply(agent.reply, reply) {
            Ok(()) => return Ok(()),
            Err(problem) => problem,
        };
        let schema = agent.reply.schema().map(|schema| format!(" It must follow this schema: {schema}"));
        let repair = format!(
            "Your reply could not be used: {problem}\n\nDo no more work. Give the reply again, corrected.{}",
            schema.unwrap_or_default()
        );
        let prompt = if session.is_some() { repair } else { format!("{}\n\n{repair}", turn.prompt) };
        (turn.prompt, turn.resume, turn.images) = (self.transcript.contract(&prompt)?, session, Vec::new());
        let (reply, _) = self.take_turn(runtime, turn, &watchdog, &mut alarm).await?;
        self.accept_reply(agent.reply, reply).map_err(|problem| {
            let message = format!("The agent's reply was not valid, even when it was asked again: {problem}");
            Halt::Failed(Failure::new(FailureKind::InvalidReply, message))
        })
    }

    fn turn(
        &self,
        place: &Place,
        agent: &AgentTurn,
        contract: Rendered,
        tools: BTreeMap<String, McpServer>,
    ) -> Result<Turn, Halt> {
        let config = &self.context.config;
        let mut mcp = BTreeMap::new();
        if let Some(file) = &agent.mcp {
            crate::mcp_file::remember_approval(&self.worker.home, &self.context.project, file)?;
            mcp.clone_from(&file.servers);
        }
        mcp.extend(config.mcp.clone().into_iter().chain(tools));
        let can_resume = self.conversation_folder(agent).is_some_and(|folder| place.folder == folder);
        let resume = agent.resume.clone().filter(|_| can_resume);
        if agent.resume.is_some() && !can_resume {
            self.transcript.notice("The earlier conversation's worktree is not free here, so a new one starts.");
        }
        Ok(Turn {
            folder: place.folder.clone(),
            checkout: self.worker.checkout(&self.context)?,
            prompt: contract.text,
            instructions: agent.role.instructions.clone(),
            tools: agent.role.tools.clone(),
            model: agent.route.model.clone(),
            role_model: agent.role.model.clone(),
            effort: agent.route.effort.clone(),
            images: contract.images,
            schema: agent.reply.schema(),
            writable: place.policy.write.contains(&place.folder),
            resume: resume.map(|Conversation { id, counted, .. }| Session { id, counted }),
            mcp,
            env: place.env.clone(),
            policy: place.policy.clone(),
            unconfined: !place.confined,
            network: config.network.clone(),
            service_ports: place::service_ports(self),
            services_are_ready: config.services.iter().all(|service| service.ready.is_some()),
        })
    }

    async fn take_turn(
        &mut self,
        runtime: &Runtime,
        turn: Turn,
        watchdog: &Watchdog,
        alarm: &mut (impl Future<Output = Halt> + Unpin),
    ) -> Result<(Value, Option<Session>), Halt> {
        self.check_stop()?;
        let (daemon, worktree) = (self.worker.id.clone(), place::text(&turn.folder));
        let conversation = |Session { id, counted }| {
            Some(Conversation {
                id,
                runtime: runtime.name.clone(),
                daemon: daemon.clone(),
                worktree: worktree.clone(),
                counted,
            })
        };
        let (sender, mut events) = mpsc::channel(8);
        let stop = CancellationToken::new();
        let mut halt = None;
        let run = async { runtime.run(turn, &Events(sender), &stop).await };
        let follow = async {
            loop {
                tokio::select! {
                    event = events.recv() => match event {
                        Some(Event::Entry(body)) => self.transcript.push(body),
                        Some(Event::Process(process)) => watchdog.follow(process),
                        Some(Event::Session(session)) => {
                            self.report.conversation = conversation(session);
                            if let Err(error) = self.checkpoint() {
                                tracing::warn!(%error, "cannot record the conversation; a crash would lose it");
                            }
                        }
                        None => break,
                    },
                    cause = &mut *alarm, if halt.is_none() => {
                        halt = Some(cause);
                        stop.cancel();
                    }
                }
            }
        };
        let (ended, ()) = tokio::join!(Box::pin(run), follow);

        self.worker.offer_runtimes();
        self.report.usage += ended.usage;
        self.report.model = ended.model.or(self.report.model.take());
        self.report.denials.extend(ended.denials);
        self.report.conversation = ended.session.clone().and_then(conversation).or(self.report.conversation.take());
        match (halt, ended.end) {
            (Some(Halt::Failed(Failure { kind, message })), _) => {
                Err(Halt::Failed(Failure::new(kind, format!("The agent {message}."))))
            }
            (Some(_), _) | (None, End::Stopped) => Err(Halt::Interrupted),
            (None, End::Failed(failure)) => self.check_space().and(Err(Halt::Failed(failure))),
            (None, End::Replied(reply)) => Ok((reply, ended.session)),
        }
    }

    /// The error goes to the model, and after a second failure to the person.
    fn accept_reply(&mut self, kind: ReplyKind, mut reply: Value) -> Result<(), String> {
        if kind != ReplyKind::Text && !reply.is_object() {
            return Err("it must be one JSON object, and nothing else".into());
        }
        self.transcript.redactor().redact_json(&mut reply);
        let mut reply = kind.parse(reply).map_err(|mut problem| {
            clip(&mut problem, 2000);
            problem
        })?;
        match &mut reply {
            Reply::Text(text) => clip(text, MAX_RESULT_BYTES),
            Reply::Execute(execute) => execute.result.iter_mut().for_each(|text| clip(text, MAX_RESULT_BYTES)),
            _ => {}
        }
        if serde_json::to_vec(&reply).is_ok_and(|json| json.len() > LARGEST_REPLY) {
            return Err(format!("it is over the limit of {} MiB", LARGEST_REPLY >> 20));
        }
        self.report.reply = Some(reply);
        Ok(())
    }
}
