//! Decides whether subtasks may join a goal.

use std::collections::HashSet;

use muster_formats::graph::nearest;
use muster_formats::scope::Scope;
use muster_protocol::{MAX_SUBTASKS, SubtaskSpec, Workspace};

use crate::graph::Graph;
use crate::{Refusal, Run};

const MAX_NAME_CHARS: usize = 200;
const PROBLEMS_SHOWN: usize = 10;

pub(crate) const NO_RUNTIME: &str = "no usable runtime: install Claude Code or Codex, or add one under [runtimes] in \
    config.toml, then run `muster doctor`. A plan made only of `run` commands needs none";

/// Who wrote a subtask. A model is held to more rules, and can supply no command.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Author {
    Person,
    Model,
}

impl Run {
    /// Checks `added` as the subtasks that follow `kept`, and spells their roles and runtimes as the goal does.
    pub(crate) fn validate(
        &self,
        kept: &[&SubtaskSpec],
        added: &mut [SubtaskSpec],
        author: Author,
    ) -> Result<(), Refusal> {
        let graph = self.validate_shape(kept, added, author)?;
        if author == Author::Person {
            return Ok(());
        }
        let judged = graph.judged_by_any(|_| true);
        let unjudged =
            added.iter().zip(&judged[kept.len()..]).filter(|(spec, judged)| spec.changes_files() && !**judged);
        refuse(unjudged.map(|(spec, _)| {
            format!(
                "subtask `{}` changes files and no verifier judges it: add a `verify` subtask that depends on it, or \
                 mark it `output: text`",
                spec.key
            )
        }))
    }

    /// [`Self::validate`], less the rule that a model's work needs a verifier.
    pub(crate) fn validate_shape(
        &self,
        kept: &[&SubtaskSpec],
        added: &mut [SubtaskSpec],
        author: Author,
    ) -> Result<Graph, Refusal> {
        let count = kept.len() + added.len();
        if added.is_empty() {
            return Err(Refusal::Invalid("the plan has no subtasks: add at least one under `subtasks`".into()));
        }
        if count > MAX_SUBTASKS {
            return Err(Refusal::Invalid(format!(
                "the plan has {count} subtasks, past the limit of 20,000 subtasks in a plan: split it into several goals"
            )));
        }
        let graph = Graph::new(kept.iter().copied().chain(added.iter()));
        let graph = graph.map_err(|error| Refusal::Invalid(error.to_string()))?;
        let keys: HashSet<String> = added.iter().map(|spec| spec.key.to_lowercase()).collect();
        let mut titles: HashSet<String> = kept.iter().map(|spec| title_key(spec.title())).collect();
        refuse(added.iter_mut().filter_map(|spec| {
            let mut checked = self.check_subtask(spec, author);
            if author == Author::Model {
                checked = checked.and_then(|()| self.check_model_subtask(spec, &keys));
            }
            if checked.is_ok() && !titles.insert(title_key(spec.title())) {
                checked = Err(format!("the title `{}` is repeated: findings name work by its title", spec.title()));
            }
            checked.err().map(|problem| format!("subtask `{}`: {problem}", spec.key))
        }))?;
        if self.frozen.runtimes.is_empty() && added.iter().any(|spec| spec.run.is_none()) {
            return Err(Refusal::Invalid(NO_RUNTIME.into()));
        }
        Ok(graph)
    }

    pub(crate) fn check_subtask(&self, spec: &mut SubtaskSpec, author: Author) -> Result<(), String> {
        let is_name = |text: &str| {
            !text.trim().is_empty() && text.chars().count() <= MAX_NAME_CHARS && !text.contains(char::is_control)
        };
        let names_agent = spec.runtime.is_some() || spec.model.is_some() || !spec.candidates.is_empty();
        if let Some(role) = &mut spec.role {
            *role = self.role_name(role, author)?;
        }
        for runtime in spec.runtime.iter_mut().chain(&mut spec.candidates) {
            *runtime = self.runtime_name(runtime)?;
        }
        Scope::new(&spec.paths).map_err(|error| error.to_string())?;
        let problem = if !is_name(&spec.key) || !is_name(spec.title()) {
            "a key or a title is one line of 1 to 200 characters"
        } else if spec.is_verifier() && spec.depends_on.is_empty() {
            "a verifier has nothing to judge: name the work in `depends_on`"
        } else if spec.max_attempts == Some(0) {
            "`max_attempts` must be at least 1"
        } else if spec.timeout.is_some_and(|timeout| timeout.0.is_zero()) {
            "`timeout` must be longer than zero"
        } else if spec.run.as_ref().is_some_and(|run| run.is_empty()) {
            "`run` is empty: give a command, or remove it"
        } else if spec.run.is_some() && names_agent {
            "`run` takes the place of an agent: remove it, or remove `runtime`, `model` and `candidates`"
        } else if spec.run.is_none() && spec.workspace == Workspace::None {
            "`workspace: none` is for commands: add `run`, or use `output: text`"
        } else if !spec.candidates.is_empty() && (spec.is_verifier() || spec.runtime.is_some()) {
            "`candidates` is for an execute subtask that names no `runtime`"
        } else if spec.run.is_none() && !spec.is_verifier() && self.objective(spec).trim().is_empty() {
            "nothing says what to do: add `spec` for an agent, or `run` for a command"
        } else {
            return Ok(());
        };
        Err(problem.into())
    }

    fn check_model_subtask(&self, spec: &SubtaskSpec, keys: &HashSet<String>) -> Result<(), String> {
        if spec.run.is_some() || !spec.labels.is_empty() {
            return Err("only a person can give `run` or `labels`: describe the work in `spec`".into());
        }
        if !spec.is_verifier() && spec.spec.trim().is_empty() {
            return Err("`spec` is empty: state the objective".into());
        }
        std::iter::once(&spec.spec).chain(&spec.acceptance).try_for_each(|text| self.check_topology(text, keys))
    }

    /// Refuses text that points at the graph, which its reader will never see. The person's own words are allowed.
    pub(crate) fn check_topology(&self, text: &str, keys: &HashSet<String>) -> Result<(), String> {
        let own = self.row.brief.goal.to_lowercase();
        match topology_phrases(&text.to_lowercase(), keys).into_iter().find(|phrase| !own.contains(phrase)) {
            Some(phrase) => Err(format!(
                "\"{phrase}\" refers to the plan's topology, which its reader cannot see: name the work by what it is"
            )),
            None => Ok(()),
        }
    }

    pub(crate) fn role_name(&self, name: &str, author: Author) -> Result<String, String> {
        match author {
            Author::Person => spell("role", name, self.frozen.roles.iter().map(|role| role.name.as_str()).collect()),
            Author::Model => spell("role", name, self.role_pool().map(|role| role.name.as_str()).collect()),
        }
    }

    pub(crate) fn runtime_name(&self, name: &str) -> Result<String, String> {
        if self.frozen.runtimes.is_empty() {
            return Err(format!("unknown runtime `{name}`; there is {NO_RUNTIME}"));
        }
        spell("runtime", name, self.runtime_names())
            .map_err(|problem| format!("{problem} (`muster doctor` names any that is configured but not installed)"))
    }

    pub(crate) fn runtime_names(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.frozen.runtimes.iter().map(|runtime| runtime.name.as_str()).collect();
        names.sort_unstable();
        names.dedup();
        names
    }
}

/// The form in which titles are compared.
pub(crate) fn title_key(title: &str) -> String {
    title.trim().to_lowercase()
}

fn refuse(problems: impl Iterator<Item = String>) -> Result<(), Refusal> {
    let problems: Vec<_> = problems.take(PROBLEMS_SHOWN).collect();
    if problems.is_empty() { Ok(()) } else { Err(Refusal::Invalid(problems.join("\n"))) }
}

/// The entry of `known` that `name` is, in any letter case.
fn spell(what: &str, name: &str, known: Vec<&str>) -> Result<String, String> {
    let exact = known.iter().find(|known| **known == name);
    if let Some(found) = exact.or_else(|| known.iter().find(|known| title_key(known) == title_key(name))) {
        return Ok((*found).to_owned());
    }
    Err(match nearest(name, known.iter().copied()) {
        Some(other) => format!("unknown {what} `{name}`: did you mean `{other}`?"),
        None => format!("unknown {what} `{name}`: use one of {}", known[..known.len().min(30)].join(", ")),
    })
}

fn topology_phrases(text: &str, keys: &HashSet<String>) -> Vec<String> {
    const NODES: [&str; 4] = ["subtask", "task", "node", "step"];
    const CHINESE: [&str; 6] = ["上游节点", "下游节点", "上游任务", "上一个任务", "上一个节点", "子任务"];
    let words: Vec<_> = text.split_whitespace().map(|word| word.trim_matches(|c: char| !c.is_alphanumeric())).collect();
    let leaks = |first: &str, second: &str| {
        let noun = second.trim_end_matches("'s").trim_end_matches('s');
        match first {
            "upstream" | "downstream" => NODES.contains(&noun) || matches!(noun, "result" | "output" | "work"),
            "previous" | "preceding" | "prior" | "earlier" => NODES.contains(&noun),
            "next" | "other" | "first" | "second" | "last" => noun == "subtask",
            "subtask" => keys.contains(second) || second.parse::<u32>().is_ok(),
            // Larger numbers are ticket numbers, or versions of Node.
            "task" | "node" => second.parse::<u32>().is_ok_and(|number| number < 10),
            _ => second == "subtask" && keys.contains(first) && first.len() > 1,
        }
    };
    let pairs = words.windows(2).filter(|pair| leaks(pair[0], pair[1])).map(|pair| pair.join(" "));
    pairs.chain(CHINESE.into_iter().filter(|phrase| text.contains(phrase)).map(str::to_owned)).collect()
}
