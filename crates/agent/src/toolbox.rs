//! Which tools a run offers, and the one gate that every call passes.

use std::sync::{Arc, OnceLock};

use serde_json::Value;

use crate::{
    Agent, Result, Skill, Tool, ToolCall, ToolFilter, Workspace, schema,
    skills::{self, Active},
};

pub(crate) struct Toolbox {
    /// The agent's own tools, its MCP servers' and its sub-agents.
    tools: Vec<Arc<dyn Tool>>,
    pub skills: Vec<Skill>,
    /// The working folder's part of the system prompt.
    briefing: Option<String>,
    /// Offered until a skill is in use.
    chooser: Option<Arc<dyn Tool>>,
    /// A run uses one skill at most, so that choosing another cannot lift the first one's limits.
    pub active: OnceLock<Active>,
}

impl Toolbox {
    /// Reads the skills and lists the MCP tools. Also returns what was skipped, and why.
    pub async fn gather(agent: &Agent, depth: usize) -> Result<(Self, Vec<String>)> {
        let (found, (mcp_tools, mut notices)) = tokio::join!(agent.skills.load(), agent.mcp.tools());
        let found = found?;
        notices.extend(found.skipped.iter().map(|reason| format!("skipped a skill: {reason}")));
        let sub_agents = agent.sub_agents.iter().filter(|_| depth < agent.max_depth);
        let sub_agents = sub_agents.map(|sub_agent| Arc::new(sub_agent.clone()) as Arc<dyn Tool>);
        let mut tools: Vec<Arc<dyn Tool>> = Vec::new();
        for tool in mcp_tools.into_iter().chain(agent.tools.iter().cloned()).chain(sub_agents) {
            tools.retain(|earlier| earlier.spec().name != tool.spec().name);
            tools.push(tool);
        }
        let (active, chooser) = match &found.skills[..] {
            [] => (OnceLock::new(), None),
            [skill] if agent.use_lone_skill => (OnceLock::from(Active::new(skill)), None),
            several => (OnceLock::new(), Some(skills::chooser(several))),
        };
        let briefing = agent.workspace.as_ref().map(Workspace::briefing);
        Ok((Self { tools, skills: found.skills, briefing, chooser, active }, notices))
    }

    /// The skill in use.
    pub fn skill(&self) -> Option<&Skill> {
        self.active.get().map(|active| &active.skill)
    }

    /// Every tool, with the filters that it must pass.
    fn guarded<'a>(&'a self, agent: &'a Agent) -> Vec<(&'a Arc<dyn Tool>, Vec<&'a ToolFilter>)> {
        let under = |more: Option<&'a ToolFilter>| agent.filters.iter().chain(more).collect::<Vec<_>>();
        let Some(active) = self.active.get() else {
            let tools = self.tools.iter().map(|tool| (tool, under(None)));
            return tools.chain(self.chooser.iter().map(|tool| (tool, Vec::new()))).collect();
        };
        let allowed = active.skill.allowed_tools.as_ref();
        // A skill's own tools are there to be used, unless its list picks among them.
        let picks = allowed.filter(|list| active.tools.iter().any(|tool| list.offers(&tool.spec().name)));
        let replaced = |tool: &Arc<dyn Tool>| active.tools.iter().any(|own| own.spec().name == tool.spec().name);
        (self.tools.iter().filter(|tool| !replaced(tool)).map(|tool| (tool, under(allowed))))
            .chain(active.tools.iter().map(|tool| (tool, under(picks))))
            .chain(active.resources.iter().map(|tool| (tool, Vec::new())))
            .collect()
    }

    pub fn offered(&self, agent: &Agent) -> Vec<Arc<dyn Tool>> {
        let guarded = self.guarded(agent).into_iter();
        let offered = guarded.filter(|(tool, filters)| filters.iter().all(|filter| filter.offers(&tool.spec().name)));
        offered.map(|(tool, _)| tool.clone()).collect()
    }

    pub fn is_exclusive(&self, name: &str) -> bool {
        let own = self.active.get().into_iter().flat_map(|active| &active.tools);
        self.tools.iter().chain(&self.chooser).chain(own).any(|tool| tool.spec().name == name && tool.exclusive())
    }

    /// The tool and input of a call that may run, or what to tell the model.
    pub fn admit(&self, agent: &Agent, call: &ToolCall) -> Result<(Arc<dyn Tool>, Value), String> {
        let name = &call.name;
        let names = || self.offered(agent).iter().map(|tool| tool.spec().name.as_str()).collect::<Vec<_>>().join(", ");
        let Some((tool, filters)) = self.guarded(agent).into_iter().find(|(tool, _)| tool.spec().name == *name) else {
            return Err(format!("there is no tool `{name}`; the tools are: {}", names()));
        };
        let mut input = call.input().map_err(|error| format!("the arguments are not JSON: {error}"))?;
        if !filters.iter().all(|filter| filter.allows(name, &input)) {
            return Err(format!("this call to `{name}` is not allowed here; the tools are: {}", names()));
        }
        // Models write null for an argument that they mean to leave out.
        let parameters = &tool.spec().parameters;
        if let Some(fields) = input.as_object_mut() {
            fields.retain(|name, value| {
                !value.is_null() || schema::check(&parameters["properties"][name], value).is_ok()
            });
        }
        schema::check(parameters, &input).map_err(|problem| format!("bad arguments: {problem}"))?;
        Ok((tool.clone(), input))
    }

    pub fn system_prompt(&self, agent: &Agent, offered: &[Arc<dyn Tool>]) -> String {
        let mut parts = vec![agent.system.clone()];
        parts.extend(self.briefing.clone());
        parts.extend(offered.iter().filter_map(|tool| tool.hint().map(String::from)));
        parts.extend(self.active.get().map(|active| active.prompt.clone()));
        parts.extend(agent.reply_schema.iter().map(|schema| {
            format!("Your final message must be only a JSON object that fits this JSON Schema:\n{schema}")
        }));
        parts.retain(|part| !part.is_empty());
        parts.join("\n\n")
    }
}
