use std::{collections::BTreeMap, path::Path};

use muster_formats::frontmatter;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::files::Files;
use crate::{Error, Result, SubAgent, ToolFilter, Workspace, text::clip};

/// One skill, read from its `SKILL.md`.
#[derive(Clone)]
pub struct Skill {
    /// From the frontmatter, or else the folder.
    pub name: String,
    /// What the model chooses by. From the frontmatter, or else the body's first paragraph.
    pub description: String,
    /// The instructions.
    pub body: String,
    /// The agent's tools that may be used with it; `None` allows all.
    pub allowed_tools: Option<ToolFilter>,
    /// The model to use with it, if the endpoint has it.
    pub model: Option<String>,
    /// Who wrote it.
    pub author: Option<String>,
    /// Its version.
    pub version: Option<String>,
    /// Its licence.
    pub license: Option<String>,
    pub(super) declared: Vec<Declared>,
    pub(super) interpreters: BTreeMap<String, Vec<String>>,
    pub(super) files: Files,
    main: String,
}

/// An entry of the frontmatter's `tools`.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Declared {
    pub name: String,
    #[serde(default)]
    pub description: String,
    /// A file of the skill, or else a shell command.
    pub script: Option<String>,
    pub command: Option<String>,
    #[serde(default)]
    parameters: Map<String, Value>,
}

impl Declared {
    /// `parameters` is a JSON Schema, or a map from each name to its type or to its schema with `required: true`.
    pub fn schema(&self) -> Value {
        if self.parameters.get("type").is_some_and(|kind| kind == "object") {
            return self.parameters.clone().into();
        }
        let (mut properties, mut required) = (self.parameters.clone(), Vec::new());
        for (name, property) in &mut properties {
            match property {
                Value::Object(schema) if schema.get("required").is_some_and(Value::is_boolean) => {
                    required.extend((schema.remove("required") == Some(true.into())).then(|| name.clone()));
                }
                Value::Object(_) => {}
                kind => *kind = json!({"type": kind.as_str().unwrap_or("string")}),
            }
        }
        json!({"type": "object", "properties": properties, "required": required})
    }
}

impl Skill {
    pub(super) fn in_folder(main: &Path) -> Result<Self> {
        let folder = main.parent().unwrap_or(main);
        let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Self::read(
            &main.display().to_string(),
            &name(folder),
            name(main),
            Files::Folder(Workspace::new(folder)?.into()),
        )
    }

    /// `label` names the file `main` in errors.
    pub(super) fn read(label: &str, fallback_name: &str, main: String, files: Files) -> Result<Self> {
        let document = frontmatter::parse(label, &files.read(&main).map_err(|cause| Error::at(label, cause))?)?;
        // A plain list of names is a role's way to say `allowed-tools`, and many skills borrow it.
        let is_name = |tool: &String| !tool.split('(').next().unwrap_or(tool).contains(':');
        let named = document.list("tools").filter(|tools| !tools.is_empty() && tools.iter().all(is_name));
        let named = named.filter(|_| document.value("tools").is_some_and(holds_only_text));
        let declared: Vec<Declared> = match document.value("tools").filter(|_| named.is_none()) {
            None => Vec::new(),
            Some(tools) => serde_json::from_value(tools.clone()).map_err(|error| {
                let mend = "`tools` defines custom tools, each with a name and a script or command; to limit the \
                            agent's tools, use `allowed-tools`";
                Error::at(label, format!("{mend} ({error})"))
            })?,
        };
        for tool in &declared {
            let fault = match (&tool.script, &tool.command) {
                (Some(script), None) => files.read(script).err(),
                (None, Some(_)) => None,
                _ => Some("give it either `script` or `command`".into()),
            };
            if let Some(fault) = fault {
                return Err(Error::at(label, format!("the tool `{}`: {fault}", tool.name)));
            }
        }
        let text = |key| document.text(key);
        let metadata = |key| text(key).or_else(|| Some(document.value("metadata")?[key].as_str()?.to_owned()));
        let Some(description) = text("description").or_else(|| first_paragraph(&document.body)) else {
            return Err(Error::at(label, "the file is empty; write the skill's instructions in it"));
        };
        Ok(Self {
            name: text("name").unwrap_or_else(|| fallback_name.into()),
            description: clip(&description, 1500),
            allowed_tools: document.list("allowed-tools").or(named).map(ToolFilter::new),
            model: text("model"),
            author: metadata("author"),
            version: metadata("version"),
            license: text("license"),
            body: document.body,
            declared,
            interpreters: BTreeMap::new(),
            files,
            main,
        })
    }

    /// The paths of its files other than `SKILL.md`.
    pub fn resources(&self) -> Vec<String> {
        self.files.list().into_iter().filter(|path| *path != self.main).collect()
    }

    /// The content of one of its files.
    pub fn resource(&self, path: &str) -> Result<Vec<u8>> {
        self.files.read(path).map_err(Error::Input)
    }

    /// The skill as a tool: a sub-agent that has only this skill.
    pub fn into_tool(self) -> SubAgent {
        SubAgent::new(&self.name, &self.description).skills([self].into_iter().collect())
    }
}

impl std::fmt::Debug for Skill {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Skill").field("name", &self.name).finish_non_exhaustive()
    }
}

fn holds_only_text(value: &Value) -> bool {
    value.as_array().map_or(value.is_string(), |items| items.iter().all(Value::is_string))
}

fn first_paragraph(body: &str) -> Option<String> {
    let is_prose = |line: &&str| !line.is_empty() && !line.starts_with('#');
    let lines: Vec<_> = body.lines().map(str::trim).skip_while(|line| !is_prose(line)).take_while(is_prose).collect();
    let heading = || body.lines().next().map(|line| line.trim_matches(['#', ' ']).to_owned());
    if lines.is_empty() { heading() } else { Some(lines.join(" ")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn skill(tools: &str) -> Result<Skill> {
        let file = ("SKILL.md".to_owned(), format!("---\ntools: {tools}\n---\nBody").into_bytes());
        Skill::read("SKILL.md", "a", file.0.clone(), Files::Memory(BTreeMap::from([file]).into()))
    }

    #[test]
    fn tools_that_are_only_named_are_the_allowed_ones() {
        for tools in ["Read, Bash(git log:*)", "\n  - Read\n  - Bash(git log:*)"] {
            assert_eq!(skill(tools).unwrap().allowed_tools, Some(ToolFilter::new(["Read", "Bash(git log:*)"])));
        }
        for faulty in ["\n  - name: a\n   command: b: c", "[Read, {name: a}]"] {
            assert!(skill(faulty).unwrap_err().to_string().contains("defines custom tools"), "{faulty}");
        }
    }
}
