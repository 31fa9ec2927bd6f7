//! `example`: a goal made of real commands, in a small repository of its own. It needs no model.

use std::path::PathBuf;
use std::process::ExitCode;

use muster_host::git::Git;
use muster_host::home::Home;
use muster_protocol::Goal;
use muster_protocol::api::NewGoal;

use crate::client::Client;
use crate::ui::text::short;
use crate::{follow, input, ui};

const PLAN: &str = include_str!("plan.yaml");
const FILES: [(&str, &str); 3] = [
    ("sales.csv", "item,sold\napples,30\npears,45\nplums,25\n"),
    (
        ".muster.toml",
        "# The figures are still well formed.\ntest = \"! tail -n +2 sales.csv | grep -vE '^[a-z]+,[0-9]+$'\"\n",
    ),
    ("plan.yaml", PLAN),
];

pub async fn example(json: bool) -> anyhow::Result<ExitCode> {
    let home = Home::locate()?;
    let client = Client::start_in(&home, &[]).await?;
    let goal = start(&home, &client).await?;
    follow::to_end(&client, goal, json).await
}

/// Starts the example, unless this home has had it.
pub async fn start_once(home: &Home) -> anyhow::Result<()> {
    if !repository(home).exists() {
        let goal = start(home, &Client::in_home(home)?).await?;
        let wait = ui::command(format!("muster wait {}", short(&goal.head.id)));
        note!("An example goal is running. Watch it in the dashboard, or with {wait}.");
    }
    Ok(())
}

fn repository(home: &Home) -> PathBuf {
    home.root().join("example")
}

async fn start(home: &Home, client: &Client) -> anyhow::Result<Goal> {
    let repo = repository(home);
    if !repo.exists() {
        // Made under another name, so that a start that is cut short leaves no half of a repository.
        let draft = tempfile::tempdir_in(home.root())?;
        FILES.iter().try_for_each(|(name, text)| std::fs::write(draft.path().join(name), text))?;
        let git = Git::new(draft.path());
        git.command(["init", "--initial-branch=main"]).text().await?;
        git.command(["add", "--force", "."]).text().await?;
        let identity = ["-c", "user.name=Muster", "-c", "user.email=muster@localhost"];
        git.command(identity).args(["commit", "--message=Add the sales figures"]).text().await?;
        std::fs::rename(draft.keep(), &repo)?;
    }
    let plan = Some(input::parse_plan("the example", PLAN.as_bytes())?);
    let request = NewGoal { repo: repo.display().to_string(), plan, auto_approve: true, ..NewGoal::default() };
    super::run::create(client, &request).await
}
