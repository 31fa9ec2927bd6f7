//! `init`: a commented `.muster.toml` and starter roles. Nothing is overwritten.

use std::io::{ErrorKind, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use muster_daemon::config::PROJECT_FILE;
use muster_daemon::project::{self, Detected};
use muster_daemon::roles;
use muster_protocol::Command;
use serde::Serialize;
use serde_json::json;

use crate::ui::text::table;
use crate::{input, ui};

/// The roles that projects most often make their own.
const STARTERS: [&str; 3] = ["coder", "code-reviewer", "evaluator"];

#[derive(Serialize, Default)]
struct Written {
    created: Vec<String>,
    /// What was there already.
    kept: Vec<String>,
}

pub fn init(repo: input::Repo, json: bool) -> anyhow::Result<ExitCode> {
    let top = repo.top()?;
    let mut written = Written::default();
    written.create(&top, PROJECT_FILE.to_owned(), &configuration(&project::detect(&top)))?;
    let pool = roles::load(&top);
    for (name, text) in roles::BUILT_IN.iter().filter(|role| STARTERS.contains(&role.0)) {
        // A new file in the first folder would hide the project's own role of that name.
        match pool.roles.iter().find(|role| role.name.eq_ignore_ascii_case(name) && role.source != "builtin") {
            Some(own) => written.kept.push(own.source.clone()),
            None => written.create(&top, format!("{}/{name}.md", roles::FOLDERS[0]), text)?,
        }
    }
    ui::result(json, &written, |written| {
        let created = written.created.iter().map(|path| [ui::good("created").to_string(), path.clone()]);
        let kept = written.kept.iter().map(|path| [ui::dim("kept").to_string(), path.clone()]);
        format!(
            "{}\nEdit them as you like, then check with {}.",
            table(&[], created.chain(kept)),
            ui::command("muster doctor")
        )
    })
}

impl Written {
    fn create(&mut self, top: &Path, relative: String, text: &str) -> anyhow::Result<()> {
        let path = top.join(&relative);
        let failed = || format!("cannot write {}", path.display());
        std::fs::create_dir_all(path.parent().unwrap_or(top)).with_context(failed)?;
        match std::fs::File::create_new(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => self.kept.push(relative),
            file => {
                file.and_then(|mut file| file.write_all(text.as_bytes())).with_context(failed)?;
                self.created.push(relative);
            }
        }
        Ok(())
    }
}

/// A JSON string or list of strings is also one in TOML.
fn configuration(detected: &Detected) -> String {
    let setting = |name: &str, found: &Option<Command>, example: &str| match found {
        Some(command) => format!("{name} = {}", json!(command)),
        None => format!("# {name} = \"{example}\""),
    };
    let gate = |name: &str, run: &Command| format!("# [[gates]]\n# name = {}\n# run = {}\n", json!(name), json!(run));
    let gates =
        detected.gates.iter().map(|found| gate(&found.name, &found.run)).reduce(|above, below| above + "\n" + &below);
    include_str!("template.toml")
        .replace("{setup}", &setting("setup", &detected.setup, "npm ci"))
        .replace("{test}", &setting("test", &detected.test, "npm test"))
        .replace("{gates}", &gates.unwrap_or_else(|| gate("lint", &Command::Shell("make lint".into()))))
}
