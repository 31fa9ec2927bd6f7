use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};

use crate::{Conversation, Mcp, Run, Skills, Tool, ToolFilter, ToolResult, ToolSpec, tools::object};

/// An agent that another calls as a tool. Each call has a history of its own, and returns only the final reply.
///
/// Whatever is not set here is inherited from the caller. The caller's limits on tools always apply.
#[derive(Clone)]
pub struct SubAgent {
    spec: ToolSpec,
    system: Option<String>,
    skills: Option<Skills>,
    tools: Option<Vec<Arc<dyn Tool>>>,
    filter: Option<ToolFilter>,
    mcp: Option<Mcp>,
}

impl SubAgent {
    /// A sub-agent that takes one argument, `task`. `description` tells the caller's model when to use it.
    pub fn new(name: &str, description: impl Into<String>) -> Self {
        let task = json!({"task": {"type": "string", "description": "All that it needs: it sees no other message."}});
        let spec = ToolSpec::new(name, description, object(&["task"], task));
        Self { spec, system: None, skills: None, tools: None, filter: None, mcp: None }
    }

    /// Its system prompt.
    pub fn system(mut self, prompt: impl Into<String>) -> Self {
        self.system = Some(prompt.into());
        self
    }

    /// Its skills.
    pub fn skills(mut self, skills: Skills) -> Self {
        self.skills = Some(skills);
        self
    }

    /// Gives it a tool. It then has only the tools given so, in place of the caller's tools and sub-agents.
    pub fn tool(mut self, tool: impl Tool + 'static) -> Self {
        self.tools.get_or_insert_default().push(Arc::new(tool));
        self
    }

    /// Keeps it to the tools that `filter` allows.
    pub fn allow(mut self, filter: ToolFilter) -> Self {
        self.filter = Some(filter);
        self
    }

    /// Its MCP servers.
    pub fn mcp(mut self, mcp: Mcp) -> Self {
        self.mcp = Some(mcp);
        self
    }

    /// The JSON Schema of its arguments, which it receives as JSON.
    pub fn parameters(mut self, schema: Value) -> Self {
        self.spec.parameters = schema;
        self
    }
}

#[async_trait]
impl Tool for SubAgent {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, input: Value, caller: &Run) -> ToolResult {
        let name = &self.spec.name;
        let mut agent = caller.agent.clone();
        if caller.lineage.len() >= agent.max_depth {
            return Err(format!("sub-agents nest at most {} deep; do this part yourself", agent.max_depth));
        }
        (agent.reply_schema, agent.autosave) = (None, None);
        agent.system = self.system.clone().unwrap_or(agent.system);
        agent.mcp = self.mcp.clone().unwrap_or(agent.mcp);
        agent.use_lone_skill |= self.skills.is_some();
        agent.skills = self.skills.clone().unwrap_or_else(|| caller.toolbox.skills.iter().cloned().collect());
        if let Some(tools) = &self.tools {
            (agent.tools, agent.sub_agents) = (tools.clone(), Vec::new());
        }
        agent.tools.retain(|tool| tool.spec().name != *name);
        agent.sub_agents.retain(|other| other.spec.name != *name);
        agent.filters.extend(self.filter.clone());
        agent.filters.extend(caller.toolbox.skill().and_then(|skill| skill.allowed_tools.clone()));

        let task = input["task"].as_str().filter(|_| input.as_object().is_some_and(|fields| fields.len() == 1));
        let prompt = task.map_or_else(|| format!("{input:#}"), String::from);
        let work = async {
            Run::new(agent, Some((caller, name))).await?.converse(&mut Conversation::default(), &prompt).await
        };
        work.await.map(|outcome| outcome.text).map_err(|error| error.to_string())
    }
}
