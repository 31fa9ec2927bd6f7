//! `logs`: the transcripts of a goal's tasks.

use std::collections::HashSet;
use std::process::ExitCode;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use muster_protocol::api::TranscriptPage;
use muster_protocol::{Entry, EntryBody, Event, EventBody, Task};
use serde_json::json;

use super::GoalId;
use crate::client::{ApiError, Client, patiently};
use crate::ui::text::{self, indent, joined, one_line};
use crate::{exit, ui};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  muster logs 3fa9c1 --follow\n  muster logs 3fa9c1 flag --attempt 2 --full")]
pub struct Logs {
    #[command(flatten)]
    goal: GoalId,
    /// Only this subtask
    key: Option<String>,
    /// Keep printing until the goal ends or waits for a person
    #[arg(long, short)]
    follow: bool,
    /// Only this attempt
    #[arg(long, value_name = "N")]
    attempt: Option<u32>,
    /// Add the contracts and the reasoning, and shorten nothing
    #[arg(long)]
    full: bool,
}

pub async fn logs(args: Logs, json: bool) -> anyhow::Result<ExitCode> {
    let client = Client::connect()?;
    let goal = client.goal(&args.goal.id).await?;
    let id = &goal.head.id;
    if let Some(key) = &args.key {
        // Refuses an unknown key, which would otherwise look like a subtask that printed nothing.
        client.get(&["goals", id, "subtasks", key]).bytes().await?;
    }
    if args.follow && !json && !goal.is_settled() {
        follow(&client, id, goal.seq, &args).await?;
        return Ok(exit::DONE);
    }
    if args.follow {
        client.settled(id).await?;
    }

    let tasks = args.tasks(&client, id).await?;
    if json {
        // Written as it is read, since a transcript can be larger than memory.
        ui::write_exactly("{\"tasks\": [");
        for (at, task) in tasks.iter().enumerate() {
            ui::write_exactly(&format!(
                "{}\n{{\"task\": {}, \"entries\": [",
                if at > 0 { "," } else { "" },
                json!(task)
            ));
            let mut separator = "";
            read(&client, task, 0, |entry| {
                ui::write_exactly(&format!("{}\n{}", std::mem::replace(&mut separator, ","), json!(entry)))
            })
            .await?;
            ui::write_exactly("]}");
        }
        ui::write_exactly("]}\n");
        return Ok(exit::DONE);
    }
    if tasks.is_empty() {
        note!("Nothing has run yet.");
    }
    for task in &tasks {
        say!("{}", heading(task));
        read(&client, task, 0, |entry| ui::write_result(&render(&entry.body, args.full))).await?;
        say!("{}", task.error.as_ref().map(|error| format!("{}\n", ui::bad(one_line(error, 300)))).unwrap_or_default());
    }
    Ok(exit::DONE)
}

impl Logs {
    async fn tasks(&self, client: &Client, id: &str) -> Result<Vec<Task>, ApiError> {
        let mut tasks: Vec<Task> =
            patiently(|| client.get(&["goals", id, "tasks"]).query("subtask", &self.key).send()).await?;
        tasks.retain(|task| self.wants(task));
        Ok(tasks)
    }

    fn wants(&self, task: &Task) -> bool {
        task.started_at.is_some()
            && self.attempt.is_none_or(|attempt| attempt == task.attempt)
            && (self.key.is_none() || self.key == task.subtask)
    }
}

/// Gives `each` the stored entries after the `after`th, a page at a time.
async fn read(client: &Client, task: &Task, mut after: u64, mut each: impl FnMut(&Entry)) -> Result<(), ApiError> {
    loop {
        let call = || client.get(&["tasks", &task.id, "transcript"]).query("after", after).query("limit", 200).send();
        let page: TranscriptPage = patiently(call).await?;
        page.entries.iter().for_each(&mut each);
        match page.entries.last() {
            Some(last) if last.n < page.total => after = last.n,
            _ => return Ok(()),
        }
    }
}

/// Prints every task as it runs, each line under its subtask's key.
async fn follow(client: &Client, id: &str, mut seq: i64, args: &Logs) -> Result<(), ApiError> {
    let mut seen = HashSet::new();
    let mut streams = FuturesUnordered::new();
    let mut found = args.tasks(client, id).await?;
    let mut events = None;
    let mut has_settled = false;
    while !has_settled || !found.is_empty() {
        for task in found.drain(..).filter(|task| args.wants(task) && seen.insert(task.id.clone())) {
            if task.status.is_open() {
                streams.push(stream(client, task, args));
            } else {
                read(client, &task, 0, |entry| print_live(&task, entry, args)).await?;
            }
        }
        if has_settled {
            break;
        }
        let frames = match &mut events {
            Some(frames) => frames,
            None => {
                let query = [("after", &*seq.to_string()), ("goal", id)];
                events.insert(patiently(|| client.frames(&["events"], &query)).await?)
            }
        };
        let event = tokio::select! {
            Some(ended) = streams.next() => { ended?; continue }
            event = frames.next::<Event>() => event?,
        };
        let Some(event) = event else {
            events = None;
            continue;
        };
        seq = event.seq;
        let task = match event.body {
            EventBody::Subtask { state, .. } => state.task,
            EventBody::Task { id, .. } => Some(id),
            EventBody::Goal { head } if head.is_at_rest() => {
                // A subtask's events name only its latest task, and a race runs several at once.
                (has_settled, found) = (true, args.tasks(client, id).await?);
                None
            }
            _ => None,
        };
        if let Some(task) = task.filter(|task| !seen.contains(task)) {
            found.push(patiently(|| client.get(&["tasks", &task]).send()).await?);
        }
    }
    while streams.next().await.transpose()?.is_some() {}
    Ok(())
}

async fn stream(client: &Client, task: Task, args: &Logs) -> Result<(), ApiError> {
    let (path, mut after) = (["tasks", &task.id, "stream"], 0);
    loop {
        let query = [("after", &*after.to_string())];
        let mut frames = patiently(|| client.frames(&path, &query)).await?;
        while let Some(entry) = frames.next::<Entry>().await? {
            after = entry.n;
            print_live(&task, &entry, args);
        }
        // The stream also ends when the server restarts.
        if !patiently(|| client.get(&path[..2]).send::<Task>()).await?.status.is_open() {
            return read(client, &task, after, |entry| print_live(&task, entry, args)).await;
        }
    }
}

fn print_live(task: &Task, entry: &Entry, args: &Logs) {
    let label = if args.key.is_some() { String::new() } else { ui::dim(format!("{} │ ", name(task))).to_string() };
    ui::write_result(
        &render(&entry.body, args.full).lines().map(|line| format!("{label}{line}\n")).collect::<String>(),
    );
}

fn name(task: &Task) -> &str {
    task.subtask.as_deref().unwrap_or(task.kind.as_str())
}

fn heading(task: &Task) -> String {
    let route = task.route.as_ref();
    let facts = joined([
        if task.subtask.is_some() { format!("attempt {}", task.attempt) } else { String::new() },
        task.role.clone().unwrap_or_default(),
        route.map(|route| route.runtime.clone()).unwrap_or_default(),
        route.and_then(|route| route.model.clone()).unwrap_or_default(),
        task.status.to_string(),
        text::usage(&task.usage),
    ]);
    format!("{} {}", ui::bold(format!("── {}", name(task))), ui::dim(facts))
}

fn render(entry: &EntryBody, full: bool) -> String {
    const RESULT_LINES: usize = 5;
    let dimmed = |text: &str| text.lines().map(|line| format!("{}\n", ui::dim(line))).collect();
    match entry {
        EntryBody::Contract { text } | EntryBody::Reasoning { text } if full => dimmed(text),
        EntryBody::Contract { .. } | EntryBody::Reasoning { .. } | EntryBody::Usage { .. } => String::new(),
        EntryBody::Text { text } | EntryBody::Output { text, .. } => {
            format!("{}\n", text.strip_suffix('\n').unwrap_or(text))
        }
        EntryBody::Notice { text } => format!("{}\n", ui::warn(text)),
        EntryBody::ToolCall { name, input, .. } => {
            let main = ["command", "file_path", "path", "pattern", "url"].iter().find_map(|key| input[key].as_str());
            let input = if full {
                input.to_string()
            } else {
                one_line(&main.map_or_else(|| input.to_string(), String::from), 160)
            };
            format!("{} {input}\n", ui::command(format!("→ {name}")))
        }
        EntryBody::ToolResult { text, is_error, .. } if full || *is_error => dimmed(&indent(text, 2)),
        EntryBody::ToolResult { text, .. } => {
            let mut lines: Vec<String> = text.lines().take(RESULT_LINES).map(|line| one_line(line, 160)).collect();
            if let more @ 1.. = text.lines().skip(RESULT_LINES).count() {
                lines.push(format!("({more} more)"));
            }
            dimmed(&indent(&lines.join("\n"), 2))
        }
    }
}
