//! Choosing a skill, and the instructions and tools that it brings.

use std::{path::Path, sync::Arc};

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Skill;
use crate::{
    FnTool, Run, Tool, ToolResult, ToolSpec, Workspace,
    tools::{files::page, object},
    workspace::Job,
};

/// The most resources that the system prompt names.
const MAX_LISTED: usize = 100;

/// The skill that a run uses.
pub(crate) struct Active {
    pub skill: Skill,
    /// Its part of the system prompt, where compaction cannot reach it.
    pub prompt: String,
    /// Its scripts and declared tools.
    pub tools: Vec<Arc<dyn Tool>>,
    /// Reads its files, if it has any.
    pub resources: Option<Arc<dyn Tool>>,
}

impl Active {
    pub fn new(skill: &Skill) -> Self {
        let resources = skill.resources();
        let mut prompt = format!("Follow the skill \"{}\":\n\n{}", skill.name, skill.body);
        if !resources.is_empty() {
            let listed = resources[..resources.len().min(MAX_LISTED)].join(", ");
            prompt += &format!("\n\nRead the skill's files with `skill_resource`. They include: {listed}");
        }
        let tools = scripts(skill, &resources).into_iter().map(|script| Arc::new(script) as Arc<dyn Tool>).collect();
        Self { skill: skill.clone(), prompt, tools, resources: (!resources.is_empty()).then(|| resource_tool(skill)) }
    }
}

/// `use_skill`, whose description is all that the model sees of the skills before it chooses.
pub(crate) fn chooser(skills: &[Skill]) -> Arc<dyn Tool> {
    let list: String = skills.iter().map(|skill| format!("\n- {}: {}", skill.name, skill.description)).collect();
    let names: Vec<_> = skills.iter().map(|skill| &skill.name).collect();
    let description = format!("Loads a skill's instructions and tools. You can load one. The skills:{list}");
    let parameters = object(&["name"], json!({"name": {"type": "string", "enum": names}}));
    Arc::new(Chooser(ToolSpec::new("use_skill", description, parameters)))
}

struct Chooser(ToolSpec);

#[async_trait]
impl Tool for Chooser {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn hint(&self) -> Option<&str> {
        Some("If one of the skills that `use_skill` lists fits the task, load it before you start.")
    }

    fn exclusive(&self) -> bool {
        true
    }

    async fn call(&self, input: Value, run: &Run) -> ToolResult {
        let skill =
            run.toolbox.skills.iter().find(|skill| input["name"] == skill.name).ok_or("there is no such skill")?;
        run.toolbox.active.set(Active::new(skill)).map_err(|_| "a skill is loaded already")?;
        Ok(format!("The skill \"{}\" is loaded. Its instructions are now in your system prompt.", skill.name))
    }
}

#[derive(Deserialize)]
struct Resource {
    path: String,
    offset: Option<usize>,
}

fn resource_tool(skill: &Skill) -> Arc<dyn Tool> {
    let files = skill.files.clone();
    let parameters = object(&["path"], json!({"path": {"type": "string"}, "offset": {"type": "integer"}}));
    let description = "Reads one of the skill's files, by its path in the skill, from line `offset`.";
    Arc::new(FnTool::new("skill_resource", description, parameters, move |input: Resource| {
        std::future::ready(files.read(&input.path).and_then(|bytes| page(&bytes, input.offset, None)))
    }))
}

struct Script {
    spec: ToolSpec,
    skill: Skill,
    /// The interpreter, or a whole command.
    argv: Vec<String>,
    path: Option<String>,
    /// A declared tool gets named arguments; a file found in `scripts/` gets `args` and `stdin`.
    declared: bool,
}

fn scripts(skill: &Skill, resources: &[String]) -> Vec<Script> {
    let mut scripts = Vec::new();
    for tool in &skill.declared {
        let argv = match (&tool.script, &tool.command) {
            (Some(path), _) => interpreter(skill, path).unwrap_or_default(),
            (None, command) => ["bash", "-c"].into_iter().chain(command.as_deref()).map(String::from).collect(),
        };
        let spec = ToolSpec::new(&tool.name, &tool.description, tool.schema());
        let path = tool.script.as_ref().map(|path| path.trim_start_matches("./").to_owned());
        scripts.push(Script { spec, skill: skill.clone(), argv, path, declared: true });
    }
    for path in resources {
        let Some((name, argv)) = path.strip_prefix("scripts/").zip(interpreter(skill, path)) else { continue };
        let parameters =
            object(&[], json!({"args": {"type": "array", "items": {"type": "string"}}, "stdin": {"type": "string"}}));
        let spec = ToolSpec::new(name, format!("Runs the skill's {path} in the working folder."), parameters);
        if !scripts.iter().any(|known| known.path.as_ref() == Some(path) || known.spec.name == spec.name) {
            scripts.push(Script { spec, skill: skill.clone(), argv, path: Some(path.clone()), declared: false });
        }
    }
    scripts
}

fn interpreter(skill: &Skill, path: &str) -> Option<Vec<String>> {
    let extension = Path::new(path).extension()?.to_str()?.to_lowercase();
    if let Some(command) = skill.interpreters.get(&extension) {
        return Some(command.clone());
    }
    let program = match extension.as_str() {
        "py" => "python3",
        "js" | "mjs" | "cjs" => "node",
        // Node itself runs TypeScript from version 22.18.
        "ts" => ["tsx", "bun", "ts-node"].into_iter().find(|program| which::which(program).is_ok()).unwrap_or("node"),
        "sh" => "bash",
        "rb" => "ruby",
        "php" => "php",
        _ => return None,
    };
    Some(vec![program.into()])
}

#[async_trait]
impl Tool for Script {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, input: Value, run: &Run) -> ToolResult {
        let (folder, _unpacked) = self.skill.files.on_disk()?;
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        let mut job = Job::new(&self.argv);
        job.argv.extend(self.path.iter().map(|path| folder.join(path).display().to_string()));
        job.env.push(("SKILL_DIR".into(), folder.display().to_string()));
        job.readable.push(folder);
        if self.declared {
            let variable =
                |name: &str| format!("ARG_{}", name.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
            let arguments = input.as_object().into_iter().flatten().map(|(name, value)| (variable(name), text(value)));
            // The kernel refuses a variable past 128 KiB; stdin has every argument.
            job.env.extend(arguments.filter(|(_, value)| value.len() < 100_000));
            job.stdin = input.to_string();
        } else {
            job.argv.extend(input["args"].as_array().into_iter().flatten().map(text));
            job.stdin = input["stdin"].as_str().unwrap_or_default().into();
        }
        if let Some(workspace) = &run.agent.workspace {
            return workspace.run(job).await;
        }
        let scratch = tempfile::tempdir().map_err(|error| format!("cannot make a working folder: {error}"))?;
        Workspace::new(scratch.path()).map_err(|error| error.to_string())?.run(job).await
    }
}
