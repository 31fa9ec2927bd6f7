//! `run` and `discuss`: state a goal.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use muster_host::disk;
use muster_host::home::Home;
use muster_protocol::api::NewGoal;
use muster_protocol::{Action, Artifact, Budget, Goal, GoalOptions};
use reqwest::Method;

use crate::client::{ApiError, Client, patiently};
use crate::exit::bad_input;
use crate::ui::text::{quoted, short};
use crate::{follow, input, ui};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  muster run \"Add a --json flag to the report command\"
  muster run --quick \"Fix the typo in the README\"
  muster run --plan plan.yaml --yes
  cargo test 2>&1 | muster run \"Fix this failure\" --attach -")]
pub struct Run {
    #[command(flatten)]
    stated: Stated,
    /// Run this plan (YAML or JSON; - for stdin) in place of the coordinator's
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    /// One author, the gates and one verifier: no planner, approval or model summary
    #[arg(long, short)]
    quick: bool,
    /// Approve the plan without asking
    #[arg(long, short)]
    yes: bool,
    /// Print the goal's id and return at once
    #[arg(long, short)]
    detach: bool,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  muster discuss \"Should the cache move to Redis?\"
  muster discuss --goal 3fa9c1 \"Keep the old API working\"
  muster discuss --goal 3fa9c1 --start --role coder --role evaluator")]
pub struct Discuss {
    #[command(flatten)]
    stated: Stated,
    /// Go on with this goal's discussion; GOAL is then your next message
    #[arg(long = "goal", value_name = "GOAL_ID", conflicts_with_all = FIXED_AT_THE_START)]
    id: Option<String>,
    /// End the discussion and start planning
    #[arg(long, requires = "id")]
    start: bool,
}

/// Options that a goal takes only when it is created.
const FIXED_AT_THE_START: [&str; 12] = [
    "attach",
    "base",
    "include_dirty",
    "runtime",
    "model",
    "max_usd",
    "max_tokens",
    "max_tasks",
    "take_recommendations",
    "no_escalate",
    "accept",
    "branch",
];

/// What `run` and `discuss` share.
#[derive(clap::Args)]
struct Stated {
    /// The goal in words; - for stdin. Without it, your editor opens
    goal: Option<String>,
    /// Read the goal from a file
    #[arg(long, short, value_name = "FILE", conflicts_with = "goal")]
    file: Option<PathBuf>,
    /// Write or finish the goal in $EDITOR
    #[arg(long, short)]
    edit: bool,
    /// A log, image or other file for the agents to read; - for stdin
    #[arg(long, short, value_name = "FILE")]
    attach: Vec<PathBuf>,
    #[command(flatten)]
    repo: input::Repo,
    /// The commit to start from [default: HEAD]
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Start from a snapshot of your uncommitted work, which is never delivered
    #[arg(long, conflicts_with = "base")]
    include_dirty: bool,
    #[command(flatten)]
    tuning: Tuning,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Agents, limits and delivery")]
struct Tuning {
    /// A role that takes part [default: all]
    #[arg(long = "role", value_name = "NAME")]
    roles: Vec<String>,
    /// The runtime for work that names none
    #[arg(long, value_name = "NAME")]
    runtime: Option<String>,
    /// The model for work that names none
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Pause and ask at this cost in US dollars
    #[arg(long, value_name = "USD", value_parser = dollars)]
    max_usd: Option<f64>,
    /// Pause and ask at this many tokens
    #[arg(long, value_name = "N")]
    max_tokens: Option<u64>,
    /// Pause and ask after this many agent tasks
    #[arg(long, value_name = "N")]
    max_tasks: Option<u32>,
    /// At a question's deadline, take the agent's recommendation
    #[arg(long)]
    take_recommendations: bool,
    /// Never move failing work to the stronger model
    #[arg(long)]
    no_escalate: bool,
    /// Merge into the target when the goal completes with green gates
    #[arg(long)]
    accept: bool,
    /// The branch's name [default: muster/ and a few words of the goal]
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim_start_matches('$').parse().ok();
    amount.filter(|usd: &f64| usd.is_finite() && *usd >= 0.0).ok_or("give an amount such as 5 or 2.50")
}

pub async fn run(args: Run, json: bool) -> anyhow::Result<ExitCode> {
    let plan = args.plan.as_deref().map(input::plan).transpose()?;
    let mut request = NewGoal { plan, auto_approve: args.yes, ..NewGoal::default() };
    request.options.quick = args.quick;
    let (client, goal) = args.stated.submit(request).await?;
    if !args.detach {
        return follow::to_end(&client, goal, json).await;
    }
    goal.notices.iter().for_each(|notice| ui::write_message(&ui::goal::notice(notice)));
    note!("Started. {} watches it.", ui::command(format!("muster wait {}", short(&goal.head.id))));
    ui::result(json, &goal, |goal| goal.head.id.clone())
}

pub async fn discuss(args: Discuss, json: bool) -> anyhow::Result<ExitCode> {
    let Some(id) = &args.id else {
        let options = GoalOptions { discuss: true, ..GoalOptions::default() };
        let (client, goal) = args.stated.submit(NewGoal { options, ..NewGoal::default() }).await?;
        return follow::to_end(&client, goal, json).await;
    };
    let client = Client::connect()?;
    let mut goal = client.goal(id).await?;
    if let Some(text) = args.stated.words(false)? {
        goal = client.act(id, &Action::Say { text }).await?;
    }
    if args.start {
        client.settled(id).await?;
        goal = client.act(id, &Action::StartPlanning { roles: args.stated.tuning.roles }).await?;
    }
    follow::to_end(&client, goal, json).await
}

impl Stated {
    fn opens_editor(&self, required: bool) -> bool {
        self.edit || required && self.goal.is_none() && self.file.is_none() && std::io::stdin().is_terminal()
    }

    fn words(&self, required: bool) -> anyhow::Result<Option<String>> {
        const HINT: &str = "<!-- Write the goal above. An empty file starts nothing. -->";
        let mut words = match (&self.goal, &self.file) {
            (Some(goal), _) => Some(input::text(goal.clone())?),
            (None, Some(file)) => Some(input::text_file(file)?),
            (None, None) if required && !self.opens_editor(required) => Some(input::text_file(Path::new("-"))?),
            (None, None) => None,
        };
        if self.opens_editor(required) {
            let start = format!("{}\n\n{HINT}\n", words.unwrap_or_default());
            words = Some(input::edit(&start, ".md")?.replace(HINT, ""));
        }
        match words.as_deref().map(str::trim) {
            Some("") => {
                Err(bad_input("the goal is empty; say what you want, as in `muster run \"Add a --json flag\"`"))
            }
            words => Ok(words.map(String::from)),
        }
    }

    /// All that can be refused here is refused before a server is started.
    async fn submit(self, mut request: NewGoal) -> anyhow::Result<(Client, Goal)> {
        request.repo = self.repo.name()?;
        request.env = input::environment(Path::new(&request.repo))?;
        let attachments = self.attach.iter().map(|path| input::bytes(path)).collect::<anyhow::Result<Vec<_>>>()?;
        let is_edited = self.opens_editor(request.plan.is_none());
        request.goal = self.words(request.plan.is_none())?;
        (request.base, request.include_dirty) = (self.base, self.include_dirty);
        request.options = self.tuning.apply(request.options);
        let edited = request.goal.clone().filter(|_| is_edited);
        send(request, attachments).await.inspect_err(|_| edited.iter().for_each(|words| keep(words)))
    }
}

async fn send(mut request: NewGoal, attachments: Vec<(String, Vec<u8>)>) -> anyhow::Result<(Client, Goal)> {
    let client = Client::connect_or_start().await?;
    if !client.is_local() {
        request.env.clear();
    }
    for (path, bytes) in attachments {
        let upload = client.call(Method::POST, &["artifacts"]).query("name", path.rsplit('/').next());
        request.attachments.push(upload.with(|upload| upload.body(bytes)).send::<Artifact>().await?);
    }
    let goal = create(&client, &request).await?;
    Ok((client, goal))
}

/// What was written in the editor is nowhere else, so a refusal must not lose it.
fn keep(words: &str) {
    let save = || {
        let path = Home::locate()?.root().join("last-goal.md");
        disk::write_private(&path, words.as_bytes())?;
        anyhow::Ok(format!("--file {}", quoted(&path.display().to_string())))
    };
    match save() {
        Ok(option) => note!("Your goal is kept: give it again with {}.", ui::command(option)),
        Err(_) => note!("Your goal was:\n{words}"),
    }
}

/// Creates exactly one goal, even if the reply is lost on the way.
pub async fn create(client: &Client, request: &NewGoal) -> anyhow::Result<Goal> {
    let key = uuid::Uuid::new_v4().to_string();
    match patiently(|| client.post(&["goals"], request).with(|post| post.header("Idempotency-Key", &key)).send()).await
    {
        Err(ApiError::Refused { status: 409, detail }) => Err(bad_input(detail)),
        other => Ok(other?),
    }
}

impl Tuning {
    fn apply(self, options: GoalOptions) -> GoalOptions {
        let budget = Budget { usd: self.max_usd, tokens: self.max_tokens, tasks: self.max_tasks };
        GoalOptions {
            roles: self.roles,
            runtime: self.runtime,
            model: self.model,
            budget: (budget != Budget::default()).then_some(budget),
            take_recommendations: self.take_recommendations,
            auto_accept: self.accept,
            escalate: self.no_escalate.then_some(false),
            branch: self.branch,
            ..options
        }
    }
}
