//! `context`: a bounded, redacted handover for whoever works on the project next.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use muster_formats::redact::{Redactor, env_secrets};
use muster_formats::{frontmatter, read};
use muster_host::git::Git;
use muster_protocol::Disposition;
use muster_protocol::api::GoalPage;
use serde::Serialize;
use serde_json::json;

use crate::client::Client;
use crate::ui::text::short;
use crate::{exit, input, ui};

/// Of each kind, the newest this many.
const MOST_FILES: usize = 10;
const CUT: &str = "\n[cut for length]";

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  muster context\n  muster context --hook      # as a SessionStart hook in .claude/settings.json"
)]
pub struct Context {
    #[command(flatten)]
    repo: input::Repo,
    /// Print the JSON that a Claude Code SessionStart hook must give
    #[arg(long)]
    hook: bool,
    /// The most that the handover may take
    #[arg(long, default_value_t = 9000, value_name = "N", value_parser = clap::value_parser!(u32).range(500..))]
    max_bytes: u32,
}

#[derive(Serialize)]
struct Section {
    title: String,
    text: String,
}

/// Without a client, the open goals are left out.
pub async fn context(args: Context, client: Option<Client>, json: bool) -> anyhow::Result<ExitCode> {
    let top = args.repo.top_or_folder()?;
    let config = muster_daemon::config::project(&top)?;
    let project = Project { top: &top };

    let cards = project
        .markdown_in(Path::new(".claude/handoffs"))
        .into_iter()
        .filter_map(|path| project.section("Handoff card", &path));
    let memory =
        project.entries(Path::new("docs/task")).into_iter().flat_map(|task| project.markdown_in(&task.join("memory")));
    let mut sections: Vec<Section> = project.section("Handoff", Path::new("HANDOFF.md")).into_iter().collect();
    sections.extend(cards.filter(is_pending).take(MOST_FILES));
    sections.extend(config.notes.iter().filter_map(|path| project.section("Notes", Path::new(path))));
    sections.extend(open_goals(client, &top).await);
    sections.extend(memory.filter_map(|path| project.section("Memory", &path)).take(MOST_FILES));
    sections.extend(git_state(&top).await);

    let env_files = config.copy.iter().map(String::as_str).chain([".env", ".env.local"]);
    let redactor =
        Redactor::new(env_files.filter_map(|path| project.read(Path::new(path))).flat_map(|text| env_secrets(&text)));
    sections.iter_mut().for_each(|section| section.text = redactor.redact(&section.text).into_owned());
    fit(&mut sections, args.max_bytes as usize);
    let text: String = sections.iter().map(render).collect();

    if args.hook {
        ui::json(&json!({ "hookSpecificOutput": { "hookEventName": "SessionStart", "additionalContext": text } }));
        return Ok(exit::DONE);
    }
    ui::result(json, &json!({ "text": text, "sections": sections }), |_| text.clone())
}

fn render(section: &Section) -> String {
    format!("## {}\n\n{}\n\n", section.title, section.text)
}

/// Shares the room evenly, and gives what short sections leave to the long ones.
fn fit(sections: &mut Vec<Section>, most: usize) {
    const LEAST_TEXT: usize = 100;
    let frame = |section: &Section| render(section).len() - section.text.len();
    while sections.iter().map(|section| frame(section) + LEAST_TEXT).sum::<usize>() > most {
        sections.pop();
    }
    let mut room = most - sections.iter().map(frame).sum::<usize>();
    let mut texts: Vec<&mut String> = sections.iter_mut().map(|section| &mut section.text).collect();
    texts.sort_by_key(|text| text.len());
    let count = texts.len();
    for (done, text) in texts.into_iter().enumerate() {
        let share = room / (count - done);
        if text.len() > share {
            text.truncate(text.floor_char_boundary(share - CUT.len()));
            text.push_str(CUT);
        }
        room -= text.len();
    }
}

/// A card with no status has not been dealt with either.
fn is_pending(card: &Section) -> bool {
    let status = frontmatter::parse("", card.text.as_bytes()).ok().and_then(|document| document.text("status"));
    status.is_none_or(|status| status.eq_ignore_ascii_case("pending"))
}

struct Project<'a> {
    top: &'a Path,
}

impl Project<'_> {
    /// A link that leaves the project is not followed: a cloned repository could point one at the person's files.
    fn read(&self, path: &Path) -> Option<String> {
        let real =
            self.top.join(path).canonicalize().ok().filter(|real| real.starts_with(self.top) && real.is_file())?;
        let mut bytes = Vec::new();
        std::fs::File::open(real).ok()?.take(read::MAX_BYTES as u64 + 1).read_to_end(&mut bytes).ok()?;
        Some(read::text(&path.display().to_string(), &bytes).unwrap_or_else(|error| format!("[not read: {error}]")))
    }

    fn section(&self, kind: &str, path: &Path) -> Option<Section> {
        let text = self.read(path)?.trim().to_owned();
        (!text.is_empty()).then(|| Section { title: format!("{kind}: {}", path.display()), text })
    }

    /// Last name first: these names start with their date.
    fn entries(&self, folder: &Path) -> Vec<PathBuf> {
        let entries = std::fs::read_dir(self.top.join(folder)).into_iter().flatten().flatten();
        let mut paths: Vec<PathBuf> = entries.map(|entry| folder.join(entry.file_name())).collect();
        paths.sort_by(|a, b| b.cmp(a));
        paths
    }

    fn markdown_in(&self, folder: &Path) -> Vec<PathBuf> {
        let mut paths = self.entries(folder);
        paths.retain(|path| {
            path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
                && !path.ends_with("README.md")
        });
        paths
    }
}

/// Left out when no server answers quickly, since a session's start waits for this.
async fn open_goals(client: Option<Client>, top: &Path) -> Option<Section> {
    let call = client?.get(&["goals"]).query("repo", top).query("limit", 100);
    let page: GoalPage = call.with(|request| request.timeout(Duration::from_secs(3))).send().await.ok()?;
    let open =
        page.goals.iter().filter(|goal| !goal.status.is_finished() || goal.disposition == Some(Disposition::Open));
    let lines = open.map(|goal| {
        let needs = if goal.need_count > 0 { ", needs a person" } else { "" };
        let branch = goal.branch.as_ref().map(|branch| format!(", on {branch}")).unwrap_or_default();
        format!("- {} {} ({}{needs}{branch})", short(&goal.id), goal.title, goal.status)
    });
    Some(Section { title: "Open goals".to_owned(), text: lines.reduce(|above, below| above + "\n" + &below)? })
}

async fn git_state(top: &Path) -> Option<Section> {
    let git = Git::new(top);
    let status = git.command(["--no-optional-locks", "status", "--short", "--branch"]).text();
    let (status, log) = tokio::join!(status, git.command(["log", "--oneline", "--no-decorate", "-5"]).text());
    let text = format!(
        "Recent commits:\n{}\n\nBranch and changes:\n{}",
        log.unwrap_or_default(),
        status.ok()?.trim_start_matches("## ")
    );
    Some(Section { title: "Git".to_owned(), text })
}
