//! What an agent was refused, and the setting that allows it.

use super::Event;
use super::stream::notice;

const MOST: usize = 20;
const LONGEST: usize = 300;

/// A turn's denials, each once.
#[derive(Debug, Default)]
pub(super) struct Denials(pub Vec<String>);

impl Denials {
    /// Records a denial, and returns the notice for the transcript if it is new.
    pub fn add(&mut self, denial: String) -> Option<Event> {
        (self.0.len() < MOST && !self.0.contains(&denial)).then(|| {
            self.0.push(denial.clone());
            notice(denial)
        })
    }
}

pub(super) fn host(host: &str) -> String {
    format!("The network refused {}. To allow it, add the host to `allow` under [network] in .muster.toml.", cut(host))
}

pub(super) fn tool(name: &str, subject: &str) -> String {
    format!(
        "{name} was refused: {}\nThe role's tools and the project's deny rules decide this. To allow a path, add it to \
         `sandbox_read` or `sandbox_write` in config.toml.",
        cut(subject)
    )
}

/// The denial that a command's output shows, in Claude Code's sandbox or in Codex's.
pub(super) fn in_output(output: &str) -> Option<String> {
    let blocked = output.split_once("Network access to ").and_then(|(_, rest)| rest.split_once(" was blocked"));
    if let Some((name, _)) = blocked {
        return Some(host(name.trim_matches(['\\', '"'])));
    }
    let signs = ["Read-only file system", "read-only file system", "Operation not permitted"];
    let line = output.lines().find(|line| signs.iter().any(|sign| line.contains(sign)))?;
    Some(format!(
        "The sandbox may have refused this: {}\nTo allow a path, add it to `sandbox_write` in config.toml.",
        cut(line.trim())
    ))
}

fn cut(text: &str) -> &str {
    &text[..text.floor_char_boundary(LONGEST)]
}
