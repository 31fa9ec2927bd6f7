//! Commands that are one action on a goal.

use std::path::PathBuf;
use std::process::ExitCode;

use muster_formats::read;
use muster_protocol::{Action, Command, Plan, ReviewComment, SubtaskKind, SubtaskSpec};

use super::{GoalId, SubtaskKey};
use crate::client::Client;
use crate::exit::bad_input;
use crate::ui::text::short;
use crate::{follow, input, ui};

#[derive(clap::Subcommand)]
pub enum Steer {
    /// Approve a goal's plan
    #[command(after_help = "Example:\n  muster approve 3fa9c1 --plan-version 2 --wait")]
    Approve {
        #[command(flatten)]
        on: On<GoalId>,
        /// Approve only if this is still the plan's version [default: the current one]
        #[arg(long, value_name = "N")]
        plan_version: Option<u32>,
    },
    /// Send a plan back to the coordinator with a comment
    #[command(after_help = "Example:\n  muster revise 3fa9c1 \"Leave the old endpoint in place\"")]
    Revise {
        #[command(flatten)]
        on: On<GoalId>,
        /// What should change; - for stdin
        comment: String,
    },
    /// Let running tasks finish, and start no more
    #[command(after_help = "Example:\n  muster pause 3fa9c1")]
    Pause(On<GoalId>),
    /// Go on with a paused goal
    #[command(after_help = "Example:\n  muster resume 3fa9c1 --wait")]
    Resume(On<GoalId>),
    /// Stop a goal; the work done so far is kept
    #[command(after_help = "Example:\n  muster cancel 3fa9c1")]
    Cancel(On<GoalId>),
    /// Give failed or cancelled work another attempt
    #[command(after_help = "Examples:\n  muster retry 3fa9c1 --wait\n  muster retry 3fa9c1 flag")]
    Retry {
        #[command(flatten)]
        on: On<GoalId>,
        /// Only this subtask
        key: Option<String>,
    },
    /// Do a subtask afresh, and all that depends on it
    #[command(after_help = "Example:\n  muster rerun 3fa9c1 flag --wait")]
    Rerun(On<SubtaskKey>),
    /// Go on without a subtask
    #[command(after_help = "Example:\n  muster skip 3fa9c1 docs")]
    Skip(On<SubtaskKey>),
    /// Give a subtask another role, runtime or model
    #[command(after_help = "Example:\n  muster reassign 3fa9c1 flag --runtime codex")]
    #[command(group = clap::ArgGroup::new("to").required(true).multiple(true))]
    Reassign {
        #[command(flatten)]
        on: On<SubtaskKey>,
        /// A role that `muster roles` lists
        #[arg(long, group = "to")]
        role: Option<String>,
        /// A runtime that `muster doctor` lists
        #[arg(long, group = "to")]
        runtime: Option<String>,
        /// A model that the runtime knows
        #[arg(long, group = "to")]
        model: Option<String>,
    },
    /// Rewrite a subtask's objective, criteria or scope
    #[command(
        after_help = "With no option, your editor opens on the objective.\n\nExample:\n  muster edit 3fa9c1 flag --spec \"Print one JSON object a line\" --path src/"
    )]
    Edit {
        #[command(flatten)]
        on: On<SubtaskKey>,
        #[command(flatten)]
        brief: Brief,
    },
    /// Add subtasks to a goal
    #[command(
        after_help = "Examples:\n  muster add 3fa9c1 docs --spec \"Document the flag\" --after flag\n  muster add 3fa9c1 lint --verify --after flag --run \"cargo clippy\"\n  muster add 3fa9c1 --plan more.yaml"
    )]
    Add(Add),
    /// Let work through that a verifier rejected or could not judge
    #[command(
        after_help = "Example:\n  muster overrule 3fa9c1 review \"The finding is about code that we are removing\""
    )]
    Overrule {
        #[command(flatten)]
        on: On<SubtaskKey>,
        /// Why; this is recorded
        reason: String,
    },
    /// Stop a guard's rule from holding a subtask back
    #[command(after_help = "Example:\n  muster waive 3fa9c1 flag scope")]
    Waive {
        #[command(flatten)]
        on: On<SubtaskKey>,
        /// The rule, as `muster show GOAL_ID KEY` names it
        rule: String,
    },
    /// Interrupt a running agent with a message
    #[command(after_help = "Example:\n  muster message 3fa9c1 flag \"Use serde, not a hand-written encoder\"")]
    Message {
        #[command(flatten)]
        on: On<SubtaskKey>,
        /// The message; - for stdin
        text: String,
    },
    /// Send work back with a comment on its diff
    #[command(after_help = "Example:\n  muster review 3fa9c1 \"This can overflow\" --path src/sum.rs --line 42")]
    Review {
        #[command(flatten)]
        on: On<GoalId>,
        /// The comment; - for stdin
        text: String,
        /// The file; the comment goes to the subtask that last changed it
        #[arg(long)]
        path: Option<String>,
        /// The line in that file
        #[arg(long, requires = "path")]
        line: Option<u32>,
    },
    /// Ask a finished goal for more, on the same branch
    #[command(after_help = "Example:\n  muster follow-up 3fa9c1 --small \"Mention the flag in --help\" --wait")]
    FollowUp {
        #[command(flatten)]
        on: On<GoalId>,
        /// The request; - for stdin
        text: String,
        /// Go straight to the last author, with no new plan
        #[arg(long)]
        small: bool,
        /// Approve the plan without asking
        #[arg(long, short)]
        yes: bool,
    },
}

#[derive(clap::Args)]
pub struct On<T: clap::Args> {
    #[command(flatten)]
    what: T,
    /// Then follow the goal, as `muster wait` does
    #[arg(long, short)]
    wait: bool,
}

#[derive(clap::Args)]
pub struct Brief {
    /// The objective; - for stdin
    #[arg(long, value_name = "TEXT")]
    spec: Option<String>,
    /// An acceptance criterion; repeat it for each
    #[arg(long, value_name = "TEXT")]
    acceptance: Option<Vec<String>>,
    /// A folder, file or glob that the work may change; repeat it for each
    #[arg(long = "path", value_name = "PATH")]
    paths: Option<Vec<String>>,
}

#[derive(clap::Args)]
pub struct Add {
    #[command(flatten)]
    on: On<GoalId>,
    /// The new subtask's key
    #[arg(required_unless_present = "plan")]
    key: Option<String>,
    /// Add the subtasks of a plan file, which may depend on the goal's own
    #[arg(long, value_name = "FILE", conflicts_with_all = ["key", "Brief", "run", "after", "verify", "role"])]
    plan: Option<PathBuf>,
    #[command(flatten)]
    brief: Brief,
    /// A shell command, in place of an agent
    #[arg(long, value_name = "COMMAND")]
    run: Option<String>,
    /// The subtasks that it depends on
    #[arg(long, value_name = "KEY", value_delimiter = ',')]
    after: Vec<String>,
    /// Make it a verifier of what it depends on
    #[arg(long)]
    verify: bool,
    /// The role that does it
    #[arg(long)]
    role: Option<String>,
}

/// Where an action goes, and what to do after it.
struct Target {
    id: String,
    wait: bool,
}

impl On<GoalId> {
    fn target(&self) -> Target {
        Target { id: self.what.id.clone(), wait: self.wait }
    }
}

impl On<SubtaskKey> {
    fn target(&self) -> Target {
        Target { id: self.what.goal.id.clone(), wait: self.wait }
    }
}

impl Steer {
    pub async fn run(self, json: bool) -> anyhow::Result<ExitCode> {
        let client = Client::connect()?;
        let (Target { id, wait }, action, done) = self.action(&client).await?;
        let goal = client.act(&id, &action).await?;
        if wait {
            return follow::to_end(&client, goal, json).await;
        }
        ui::result(json, &goal, |goal| {
            let id = short(&goal.head.id);
            match goal.needs.first() {
                _ if goal.head.status.is_finished() => format!("{done}. The goal is {}.", ui::goal::status(&goal.head)),
                Some(need) => format!("{done}. Next: {}", ui::command(ui::goal::settle(need))),
                None => format!("{done}. {} watches the goal.", ui::command(format!("muster wait {id}"))),
            }
        })
    }

    async fn action(self, client: &Client) -> anyhow::Result<(Target, Action, &'static str)> {
        Ok(match self {
            Self::Approve { on, plan_version: Some(plan_version) } => {
                (on.target(), Action::Approve { plan_version }, "Approved")
            }
            Self::Approve { on, plan_version: None } => {
                let plan_version = client.goal(&on.what.id).await?.plan_version;
                (on.target(), Action::Approve { plan_version }, "Approved")
            }
            Self::Revise { on, comment } => {
                (on.target(), Action::RevisePlan { comment: input::text(comment)? }, "Sent back")
            }
            Self::Pause(on) => (on.target(), Action::Pause, "Paused"),
            Self::Resume(on) => (on.target(), Action::Resume, "Resumed"),
            Self::Cancel(on) => (on.target(), Action::Cancel, "Stopped"),
            Self::Retry { on, key } => (on.target(), Action::Retry { key }, "Trying again"),
            Self::Rerun(on) => (on.target(), Action::Rerun { key: on.what.key }, "Running it again"),
            Self::Skip(on) => (on.target(), Action::Skip { key: on.what.key }, "Skipped"),
            Self::Reassign { on, role, runtime, model } => {
                (on.target(), Action::Reassign { key: on.what.key, role, runtime, model }, "Reassigned")
            }
            Self::Edit { on, brief: Brief { spec, acceptance, paths } } => {
                let SubtaskKey { goal, key } = &on.what;
                let spec = if spec.is_none() && acceptance.is_none() && paths.is_none() {
                    let subtask: muster_protocol::Subtask =
                        client.get(&["goals", &goal.id, "subtasks", key]).send().await?;
                    let spec = input::edit(&subtask.plan.spec, ".md")?;
                    if spec.is_empty() || spec == subtask.plan.spec.trim() {
                        return Err(bad_input("the objective is empty or the same, so nothing was changed"));
                    }
                    Some(spec)
                } else {
                    spec.map(input::text).transpose()?
                };
                (on.target(), Action::EditSpec { key: on.what.key, spec, acceptance, paths }, "Edited")
            }
            Self::Add(add) => (add.on.target(), Action::AddSubtasks { subtasks: add.subtasks()? }, "Added"),
            Self::Overrule { on, reason } => (on.target(), Action::Overrule { key: on.what.key, reason }, "Overruled"),
            Self::Waive { on, rule } => (on.target(), Action::Waive { key: on.what.key, rule }, "Waived"),
            Self::Message { on, text } => {
                (on.target(), Action::Message { key: on.what.key, text: input::text(text)? }, "Sent")
            }
            Self::Review { on, text, path, line } => {
                let comments = vec![ReviewComment { text: input::text(text)?, path, line }];
                (on.target(), Action::Review { comments }, "Sent back")
            }
            Self::FollowUp { on, text, small, yes } => {
                (on.target(), Action::FollowUp { text: input::text(text)?, small, auto_approve: yes }, "Asked")
            }
        })
    }
}

impl Add {
    fn subtasks(self) -> anyhow::Result<Vec<SubtaskSpec>> {
        if let Some(path) = &self.plan {
            let (name, bytes) = input::bytes(path)?;
            return Ok(read::yaml_or_json::<Plan>(&name, &bytes)?.subtasks);
        }
        Ok(vec![SubtaskSpec {
            key: self.key.unwrap_or_default(),
            kind: if self.verify { SubtaskKind::Verify } else { SubtaskKind::Execute },
            depends_on: self.after,
            role: self.role,
            spec: input::text(self.brief.spec.unwrap_or_default())?,
            acceptance: self.brief.acceptance.unwrap_or_default(),
            paths: self.brief.paths.unwrap_or_default(),
            run: self.run.map(Command::Shell),
            ..SubtaskSpec::default()
        }])
    }
}
