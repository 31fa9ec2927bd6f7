//! What the person gives a command: a repository, a file, stdin, or text from their editor.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use muster_formats::{graph, read};
use muster_host::env::{self, Env};
use muster_host::git;
use muster_protocol::{Answer, MAX_SUBTASKS, Need, NeedKind, Plan};

use crate::client::variable;
use crate::exit::bad_input;
use crate::ui::prompt::TERMINAL;

#[derive(clap::Args)]
pub struct Repo {
    /// The project [default: the current folder]
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    pub repo: Option<PathBuf>,
}

impl Repo {
    fn folder(&self) -> anyhow::Result<PathBuf> {
        let folder = self.repo.as_deref().unwrap_or(Path::new("."));
        let real = folder.canonicalize().ok().filter(|real| real.is_dir());
        real.ok_or_else(|| bad_input(format!("{} is not a folder; give --repo a git repository", folder.display())))
    }

    /// The top of the checkout.
    pub fn top(&self) -> anyhow::Result<PathBuf> {
        Ok(git::top_level(&self.folder()?)?)
    }

    /// The top of the checkout, or the folder itself when it is in none.
    pub fn top_or_folder(&self) -> anyhow::Result<PathBuf> {
        self.top().or_else(|_| self.folder())
    }

    /// The project's name to the server. With `MUSTER_URL`, it may be a path on a daemon's machine.
    pub fn name(&self) -> anyhow::Result<String> {
        let top = match &self.repo {
            Some(path) if !path.exists() && variable("MUSTER_URL").is_some() => path.clone(),
            _ => self.top()?,
        };
        top.into_os_string()
            .into_string()
            .map_err(|path| bad_input(format!("{} is not UTF-8; rename it", path.display())))
    }
}

/// What a goal in `repo` gets of this process's environment: `PATH`, and the variables that the project asks for.
pub fn environment(repo: &Path) -> anyhow::Result<Env> {
    let wanted = muster_daemon::config::project(repo)?.pass_env;
    Ok(env::matching(|name| name == "PATH" || wanted.iter().any(|wanted| wanted == name)))
}

/// A file's bytes, or stdin's for `-`, with the name to use in messages.
pub fn bytes(path: &Path) -> anyhow::Result<(String, Vec<u8>)> {
    let is_stdin = path == Path::new("-");
    let name = if is_stdin { "stdin".to_owned() } else { path.display().to_string() };
    let mut bytes = Vec::new();
    let mut fill = |source: &mut dyn Read| source.take(read::MAX_BYTES as u64 + 1).read_to_end(&mut bytes);
    let length =
        if is_stdin { fill(&mut std::io::stdin()) } else { File::open(path).and_then(|mut file| fill(&mut file)) };
    if length.map_err(|error| bad_input(format!("cannot read {name}: {error}")))? > read::MAX_BYTES {
        return Err(bad_input(format!("{name} is over the limit of 16 MB: make it smaller")));
    }
    Ok((name, bytes))
}

pub fn text_file(path: &Path) -> anyhow::Result<String> {
    let (name, bytes) = bytes(path)?;
    Ok(read::text(&name, &bytes)?.trim().to_owned())
}

/// The argument itself, or stdin for `-`.
pub fn text(argument: String) -> anyhow::Result<String> {
    if argument == "-" { text_file(Path::new("-")) } else { Ok(argument) }
}

/// A plan file with a sound graph. Its roles and runtimes are the server's to judge.
pub fn plan(path: &Path) -> anyhow::Result<Plan> {
    let (name, bytes) = bytes(path)?;
    parse_plan(&name, &bytes)
}

pub fn parse_plan(name: &str, bytes: &[u8]) -> anyhow::Result<Plan> {
    if bytes.trim_ascii().is_empty() {
        return Err(bad_input(format!("{name} is empty: a plan lists its `subtasks`")));
    }
    let plan: Plan = read::yaml_or_json(name, bytes)?;
    if plan.subtasks.len() > MAX_SUBTASKS {
        let count = plan.subtasks.len();
        return Err(bad_input(format!(
            "{name} has {count} subtasks, over the limit of 20,000: split it into several goals"
        )));
    }
    let nodes: Vec<_> = plan.subtasks.iter().map(|subtask| (subtask.key.as_str(), &subtask.depends_on[..])).collect();
    graph::resolve(&nodes).with_context(|| name.to_owned())?;
    Ok(plan)
}

/// Opens `start` in `$VISUAL` or `$EDITOR`, and returns what was saved.
pub fn edit(start: &str, suffix: &str) -> anyhow::Result<String> {
    let file = tempfile::Builder::new().prefix("muster-").suffix(suffix).tempfile()?;
    std::fs::write(&file, start)?;
    let editor = variable("VISUAL").or_else(|| variable("EDITOR")).unwrap_or_else(|| "vi".to_owned());
    // As git does: the setting is a shell command, and the file is its argument.
    let mut command = std::process::Command::new("sh");
    command.arg("-c").arg(format!("{editor} \"$1\"")).arg("sh").arg(file.path()).stdout(std::io::stderr());
    if let Ok(terminal) = File::open(TERMINAL) {
        command.stdin(terminal);
    }
    if !command.status()?.success() {
        bail!("the editor `{editor}` failed, so nothing was changed; set EDITOR to one that works");
    }
    text_file(file.path())
}

/// Reads `2`, `retry`, `2 and keep the old name` or free text as an answer to `need`.
pub fn answer(need: &Need, typed: &str) -> Answer {
    let typed = typed.trim();
    let is_option = |text: &str| {
        text.parse().is_ok_and(|number: usize| (1..=need.options.len()).contains(&number))
            || need.options.iter().any(|option| option.eq_ignore_ascii_case(text))
    };
    let (first, rest) = typed.split_once([' ', ':']).unwrap_or((typed, ""));
    // A question can be answered in the person's own words, but a bare number is always meant as a choice.
    let takes_words = need.options.is_empty() || need.kind == NeedKind::Question && typed.parse::<usize>().is_err();
    // A conflict is answered with a revision, and a commit's short id can be all digits.
    let takes_words =
        takes_words || need.kind == NeedKind::Conflict && (typed.len() > 3 || typed.parse::<u8>().is_err());
    let (choice, note) = if !is_option(typed) && is_option(first) {
        (first, rest.trim())
    } else if !is_option(typed) && takes_words {
        ("", typed)
    } else {
        (typed, "")
    };
    let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    Answer { need: need.id.clone(), choice: given(choice), note: given(note) }
}
