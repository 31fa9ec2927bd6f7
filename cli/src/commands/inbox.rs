//! `inbox` and `answer`: all that waits for a person.

use std::process::ExitCode;

use muster_protocol::api::{Answers, Inbox};
use muster_protocol::{GoalHead, Need, goal_of};

use crate::client::Client;
use crate::exit::bad_input;
use crate::ui::text::{count, indent, one_line, short, table};
use crate::{input, ui};

#[derive(clap::Args)]
pub struct ShowInbox {
    /// First remove this notice
    #[arg(long, value_name = "ID")]
    dismiss: Vec<String>,
}

pub async fn inbox(args: ShowInbox, json: bool) -> anyhow::Result<ExitCode> {
    let client = Client::connect()?;
    for id in &args.dismiss {
        client.delete(&["notices", id]).send::<()>().await?;
    }
    ui::result(json, &client.get(&["inbox"]).send().await?, render)
}

fn render(inbox: &Inbox) -> String {
    let needs = inbox.needs.iter().map(|need| {
        format!("{} {}  {}\n", ui::dim(short(&need.goal)), ui::goal::need(need), ui::command(ui::goal::settle(need)))
    });
    let goals = |goals: &[GoalHead], verb: &str| {
        let row = |head: &GoalHead| {
            [one_line(&head.title, 60), ui::command(format!("muster {verb} {}", short(&head.id))).to_string()]
        };
        table(&[], goals.iter().map(row))
    };
    let notices = inbox.notices.iter().map(|notice| &notice.content);
    let notices =
        notices.map(|notice| [notice.from.clone(), one_line(&notice.title, 60), ui::dim(&notice.id).to_string()]);
    let sections = [
        ("Waiting for you", needs.collect::<Vec<_>>().join("\n")),
        ("Ready to accept", goals(&inbox.ready, "accept")),
        ("Failed", goals(&inbox.failed, "show")),
        ("Notices", table(&[], notices)),
    ];
    let sections = sections.iter().filter(|section| !section.1.is_empty());
    let shown: String = sections.map(|(title, body)| format!("{}\n{}\n", ui::bold(title), indent(body, 2))).collect();
    if shown.is_empty() { "Nothing needs you.".to_owned() } else { shown }
}

#[derive(clap::Args)]
#[command(after_help = "An answer is an option's number or name, with a note after it if you like, or your own words.
If one answer is refused, none is taken.

Examples:
  muster answer 3fa9c1-n2=1
  muster answer 3fa9c1-n2=\"2 but keep the old name\" 77b0e4-n1=retry
  muster answer 3fa9c1 \"Use the staging database\"      # the goal's only open need")]
pub struct Reply {
    /// NEED=ANSWER for each need, or one NEED and its ANSWER
    #[arg(required = true, value_name = "NEED=ANSWER")]
    answers: Vec<String>,
}

pub async fn answer(args: Reply, json: bool) -> anyhow::Result<ExitCode> {
    let pairs: Option<Vec<(&str, &str)>> = match &args.answers[..] {
        [need, text] if !need.contains('=') => Some(vec![(need, text)]),
        pairs => pairs.iter().map(|pair| pair.split_once('=')).collect(),
    };
    let pairs = pairs.ok_or_else(|| bad_input("write each answer as NEED=ANSWER; `muster inbox` lists the needs"))?;
    let client = Client::connect()?;
    let open = client.get(&["inbox"]).send::<Inbox>().await?.needs;
    let answers = pairs.iter().map(|(name, typed)| Ok(input::answer(find(&open, name)?, typed)));
    let answers = Answers { answers: answers.collect::<anyhow::Result<_>>()? };
    client.post(&["answers"], &answers).send::<()>().await?;
    ui::result(json, &answers, |sent| format!("Sent {}.", count(sent.answers.len(), "answer")))
}

/// A need by its id, in which the goal's id may be short, or by its goal alone.
fn find<'a>(open: &'a [Need], name: &str) -> anyhow::Result<&'a Need> {
    let goal = goal_of(name);
    let mut found = open.iter().filter(|need| need.goal.starts_with(goal) && need.id.ends_with(&name[goal.len()..]));
    match (found.next(), found.next()) {
        (Some(need), None) if !goal.is_empty() => Ok(need),
        (Some(_), _) => Err(bad_input(format!("`{name}` fits more than one need; `muster inbox` lists their ids"))),
        (None, _) => Err(bad_input(format!("no need `{name}` is open; `muster inbox` lists those that are"))),
    }
}
