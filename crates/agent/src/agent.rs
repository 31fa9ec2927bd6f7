use std::{path::PathBuf, sync::Arc};

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::{
    Compactor, Conversation, Error, Event, Mcp, Model, Result, Run, Skills, SubAgent, Summarizer, Tool, ToolFilter,
    Usage, Workspace, tools,
};

const SYSTEM_PROMPT: &str = "You are a careful software engineer. Do what is asked with the tools that you have, \
                             check your work, and end with a short, truthful account of the result.";

/// A model with its instructions and tools. It holds no history, so one agent can serve many runs at once.
#[derive(Clone)]
pub struct Agent {
    pub(crate) model: Arc<dyn Model>,
    pub(crate) system: String,
    pub(crate) workspace: Option<Workspace>,
    pub(crate) tools: Vec<Arc<dyn Tool>>,
    pub(crate) filters: Vec<ToolFilter>,
    pub(crate) skills: Skills,
    pub(crate) use_lone_skill: bool,
    pub(crate) sub_agents: Vec<SubAgent>,
    pub(crate) mcp: Mcp,
    pub(crate) reply_schema: Option<Value>,
    pub(crate) check_replies: bool,
    pub(crate) autosave: Option<PathBuf>,
    pub(crate) max_turns: usize,
    pub(crate) max_depth: usize,
    pub(crate) context_tokens: usize,
    pub(crate) compactor: Arc<dyn Compactor>,
    pub(crate) on_event: Arc<dyn Fn(Event<'_>) + Send + Sync>,
    pub(crate) cancel: CancellationToken,
}

/// What a finished run produced.
#[derive(Debug, Clone, PartialEq, serde::Serialize)]
pub struct Outcome {
    /// The final reply.
    pub text: String,
    /// The reply as JSON, when the agent has a [reply schema](Agent::reply_schema).
    pub structured: Option<Value>,
    /// The tokens of every model call, those of sub-agents, planning and compaction included.
    pub usage: Usage,
}

impl Agent {
    /// An agent with no tools.
    pub fn new(model: impl Model + 'static) -> Self {
        Self {
            model: Arc::new(model),
            system: SYSTEM_PROMPT.into(),
            workspace: None,
            tools: Vec::new(),
            filters: Vec::new(),
            skills: Skills::default(),
            use_lone_skill: true,
            sub_agents: Vec::new(),
            mcp: Mcp::default(),
            reply_schema: None,
            check_replies: true,
            autosave: None,
            max_turns: 100,
            max_depth: 2,
            context_tokens: 128_000,
            compactor: Arc::new(Summarizer::default()),
            on_event: Arc::new(|_| {}),
            cancel: CancellationToken::new(),
        }
    }

    /// Replaces the system prompt.
    pub fn system(mut self, prompt: impl Into<String>) -> Self {
        self.system = prompt.into();
        self
    }

    /// Adds to the system prompt.
    pub fn instruct(mut self, instructions: &str) -> Self {
        self.system = format!("{}\n\n{}", self.system, instructions.trim()).trim().to_owned();
        self
    }

    /// Works in a folder: adds the [coding tools](tools::coding), the [project's skills](Skills::project), and the
    /// instructions in its `AGENTS.md` and `CLAUDE.md`.
    pub fn workspace(mut self, workspace: Workspace) -> Self {
        self.skills = Skills::project(workspace.root()).merge(self.skills);
        let coding = tools::coding(&workspace).into_iter().map(|tool| Arc::new(tool) as Arc<dyn Tool>);
        self.tools.splice(..0, coding);
        self.workspace = Some(workspace);
        self
    }

    /// Adds a tool, in place of any earlier one with its name.
    pub fn tool(mut self, tool: impl Tool + 'static) -> Self {
        self.tools.push(Arc::new(tool));
        self
    }

    /// Keeps the agent, its skills and its sub-agents to the tools that `filter` allows.
    pub fn allow(mut self, filter: ToolFilter) -> Self {
        self.filters.push(filter);
        self
    }

    /// Adds sources of skills, which are read afresh on each run.
    pub fn skills(mut self, skills: Skills) -> Self {
        self.skills = self.skills.merge(skills);
        self
    }

    /// Lets the model choose even when there is only one skill, which is otherwise used without asking.
    pub fn offer_lone_skill(mut self) -> Self {
        self.use_lone_skill = false;
        self
    }

    /// Adds a sub-agent.
    pub fn sub_agent(mut self, sub_agent: SubAgent) -> Self {
        self.sub_agents.push(sub_agent);
        self
    }

    /// Offers the tools of these MCP servers.
    pub fn mcp(mut self, mcp: Mcp) -> Self {
        self.mcp = mcp;
        self
    }

    /// Makes the final reply JSON that fits `schema`. A reply that does not is asked for again, twice at most.
    pub fn reply_schema(mut self, schema: Value) -> Self {
        self.reply_schema = Some(schema);
        self
    }

    /// Takes any JSON object as fitting the reply schema, for a caller that validates replies itself.
    pub fn unchecked_replies(mut self) -> Self {
        self.check_replies = false;
        self
    }

    /// [Saves](Conversation::save) the conversation after every turn, so that it survives a crash.
    pub fn autosave(mut self, path: impl Into<PathBuf>) -> Self {
        self.autosave = Some(path.into());
        self
    }

    /// Bounds the model's replies in one run (default 100). Each sub-agent counts its own.
    pub fn max_turns(mut self, turns: usize) -> Self {
        self.max_turns = turns;
        self
    }

    /// Bounds how deep sub-agents nest (default 2).
    pub fn max_depth(mut self, depth: usize) -> Self {
        self.max_depth = depth;
        self
    }

    /// The size of the model's context (default 128,000). The history is compacted at three quarters of it.
    pub fn context_tokens(mut self, tokens: usize) -> Self {
        self.context_tokens = tokens;
        self
    }

    /// Replaces the [`Summarizer`].
    pub fn compactor(mut self, compactor: impl Compactor + 'static) -> Self {
        self.compactor = Arc::new(compactor);
        self
    }

    /// Calls `listener` with each [`Event`]. It runs inside the loop, so it should not block.
    pub fn on_event(mut self, listener: impl Fn(Event<'_>) + Send + Sync + 'static) -> Self {
        self.on_event = Arc::new(listener);
        self
    }

    /// Ends runs with [`Error::Cancelled`] when `token` fires, stopping any command that they started.
    pub fn cancel_on(mut self, token: CancellationToken) -> Self {
        self.cancel = token;
        self
    }

    /// Works on `prompt` until the model calls no more tools.
    pub async fn run(&self, prompt: &str) -> Result<Outcome> {
        self.resume(&mut Conversation::default(), prompt).await
    }

    /// Like [`run`](Self::run), after an earlier history. `conversation` grows by all that happens.
    pub async fn resume(&self, conversation: &mut Conversation, prompt: &str) -> Result<Outcome> {
        let run = self.start().await?;
        let outcome = self.unless_cancelled(run.converse(conversation, prompt)).await;
        run.checkpoint(conversation);
        outcome
    }

    pub(crate) async fn start(&self) -> Result<Run> {
        self.unless_cancelled(Run::new(self.clone(), None)).await
    }

    /// Cancelling drops `work`, and with it every request and process that it has under way.
    pub(crate) async fn unless_cancelled<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.cancel.run_until_cancelled(work).await.unwrap_or(Err(Error::Cancelled))
    }
}
