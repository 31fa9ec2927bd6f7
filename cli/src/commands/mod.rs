//! The command line. Commands come in the groups that `muster --help` shows.

mod agent;
mod backup;
mod browser;
mod checkout;
mod claims;
mod context;
mod deliver;
mod diff;
mod doctor;
mod example;
mod gc;
mod goals;
mod guards;
mod inbox;
mod init;
mod logs;
mod mcp;
mod plan;
mod reference;
pub mod relay;
mod roles;
mod run;
mod running;
mod serve;
mod service;
mod steer;
mod team;
mod usage;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::client::Client;
use crate::input;

#[derive(Parser)]
#[command(name = "muster", version, arg_required_else_help = true, max_term_width = 120)]
pub struct Cli {
    #[command(subcommand)]
    group: Group,
    /// Print one JSON document on stdout
    #[arg(long, global = true, help_heading = "Output")]
    pub json: bool,
}

#[derive(Subcommand)]
enum Group {
    #[command(flatten)]
    Start(Start),
    #[command(flatten)]
    Watch(Watch),
    #[command(flatten)]
    Join(Join),
    #[command(flatten)]
    Steer(steer::Steer),
    #[command(flatten)]
    Deliver(deliver::Deliver),
    #[command(flatten)]
    Operate(Operate),
    #[command(flatten)]
    Tools(Tools),
}

#[derive(Subcommand)]
enum Start {
    /// Have a goal planned, done and verified, and get one branch
    Run(run::Run),
    /// Talk a goal through with the coordinator before it is planned
    Discuss(run::Discuss),
    /// Run a small goal made of commands; needs no model
    #[command(after_help = "Example:\n  muster example")]
    Example,
    /// Run the server, a daemon and the dashboard
    Up(serve::Up),
    /// Stop the Muster that runs in this home
    #[command(after_help = "Example:\n  muster down")]
    Down,
    /// Open the dashboard, with a fresh link
    Open(running::Open),
    /// Write a commented .muster.toml and starter roles; overwrites nothing
    #[command(after_help = "Example:\n  muster init --repo ~/src/shop")]
    Init(input::Repo),
    /// List a project's roles; needs no server
    Roles(roles::Roles),
    /// Check this machine and this project, and say what to mend
    #[command(after_help = "Example:\n  muster doctor --repo ~/src/shop")]
    Doctor(input::Repo),
}

#[derive(Subcommand)]
enum Watch {
    /// List goals, newest first
    #[command(alias = "ls")]
    List(goals::List),
    /// Show a goal, or one of its subtasks
    Show(goals::Show),
    /// Follow a goal until it ends or needs you
    #[command(after_help = "Example:\n  muster wait 3fa9c1 --json")]
    Wait(GoalId),
    /// Print what a goal's agents and commands did
    Logs(logs::Logs),
    /// Print a goal's change
    Diff(diff::ShowDiff),
    /// List all that needs you
    #[command(after_help = "Example:\n  muster inbox --json")]
    Inbox(inbox::ShowInbox),
    /// Print a handover: notes, open goals, recent memory and git state
    Context(context::Context),
    /// Show pass rates, time and cost by role, runtime and model
    #[command(after_help = "Example:\n  muster stats --days 7")]
    Stats(usage::ShowStats),
    /// Show which runtime and model new work would get, and why
    #[command(after_help = "Example:\n  muster advise high")]
    Advise(usage::Advise),
}

#[derive(Subcommand)]
enum Join {
    /// Answer questions, several at once
    Answer(inbox::Reply),
    /// Export, edit or check a plan
    #[command(subcommand)]
    Plan(plan::PlanCommand),
    /// Do a subtask yourself, in its worktree and conversation
    Takeover(checkout::Takeover),
    /// Keep agents out of files that you are working on
    Claim(claims::Hold),
    /// List who holds which files
    #[command(after_help = "Example:\n  muster claims --repo . --all")]
    Claims(claims::List),
    /// End a claim
    #[command(after_help = "Example:\n  muster release CLAIM")]
    Release(claims::Release),
}

#[derive(Subcommand)]
enum Operate {
    /// Run the server alone
    Server(serve::Serve),
    /// Run a daemon alone, for a server here or elsewhere
    Daemon(serve::Daemon),
    /// Have systemd or launchd keep Muster running
    #[command(subcommand)]
    Service(service::Service),
    /// List the daemons and what they offer
    #[command(after_help = "Example:\n  muster daemons --json")]
    Daemons,
    /// Let a daemon finish its tasks, and give it no more
    Drain(team::Drain),
    /// Make a one-time code with which another machine's daemon can join
    #[command(after_help = "Example:\n  muster join-code")]
    JoinCode,
    /// Create, list or revoke tokens
    #[command(subcommand, alias = "tokens")]
    Token(team::TokenCommand),
    /// List or remove old worktrees, refs and transcripts
    Gc(gc::Gc),
    /// Copy Muster's data to a folder; safe while it runs
    Backup(backup::Backup),
    /// Go back to a backup
    Restore(backup::Restore),
    /// Move Muster's data to PostgreSQL
    #[command(subcommand)]
    Db(backup::Database),
}

#[derive(Subcommand)]
enum Tools {
    /// Run the built-in agent in this folder; needs no server
    Agent(agent::Args),
    /// Serve goals as MCP tools on stdio, for Claude Code or Codex
    #[command(after_help = "To add it to a client: claude mcp add muster -- muster mcp")]
    Mcp,
    /// Drive a headless browser, and keep what it shows as evidence
    Browser(browser::Args),
    /// Exchange mail and signed work orders with other machines, over git
    Relay(relay::Args),
    /// Replay past commits through the guards; needs no server
    Guards(guards::Guards),
    /// Print the JSON Schema of a plan or configuration file
    Schema(reference::Schema),
    /// Print a shell's completion script
    Completions(reference::Completions),
}

impl Cli {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let json = self.json;
        match self.group {
            Group::Start(command) => match command {
                Start::Run(args) => run::run(args, json).await,
                Start::Discuss(args) => run::discuss(args, json).await,
                Start::Example => example::example(json).await,
                Start::Up(args) => serve::up(args, json).await,
                Start::Down => running::down(json).await,
                Start::Open(args) => running::open(args, json).await,
                Start::Init(repo) => init::init(repo, json),
                Start::Roles(args) => roles::roles(args, json),
                Start::Doctor(repo) => doctor::doctor(repo, json).await,
            },
            Group::Watch(command) => match command {
                Watch::List(args) => goals::list(args, json).await,
                Watch::Show(args) => goals::show(args, json).await,
                Watch::Wait(args) => goals::wait(args, json).await,
                Watch::Logs(args) => logs::logs(args, json).await,
                Watch::Diff(args) => diff::diff(args, json).await,
                Watch::Inbox(args) => inbox::inbox(args, json).await,
                Watch::Context(args) => context::context(args, Client::connect().ok(), json).await,
                Watch::Stats(args) => usage::stats(args, json).await,
                Watch::Advise(args) => usage::advise(args, Client::connect()?, json).await,
            },
            Group::Join(command) => match command {
                Join::Answer(args) => inbox::answer(args, json).await,
                Join::Plan(command) => plan::run(command, json).await,
                Join::Takeover(args) => checkout::takeover(args, json).await,
                Join::Claim(args) => claims::claim(args, json).await,
                Join::Claims(args) => claims::claims(args, json).await,
                Join::Release(args) => claims::release(args, json).await,
            },
            Group::Steer(command) => command.run(json).await,
            Group::Deliver(command) => command.run(json).await,
            Group::Operate(command) => match command {
                Operate::Server(args) => serve::server(args, json).await,
                Operate::Daemon(args) => serve::daemon(args, json).await,
                Operate::Service(command) => service::service(command, json),
                Operate::Daemons => team::daemons(json).await,
                Operate::Drain(args) => team::drain(args, json).await,
                Operate::JoinCode => team::join_code(json).await,
                Operate::Token(command) => team::token(command, json).await,
                Operate::Gc(args) => gc::gc(args, json).await,
                Operate::Backup(args) => backup::backup(args, json).await,
                Operate::Restore(args) => backup::restore(args, json).await,
                Operate::Db(command) => backup::database(command, json).await,
            },
            Group::Tools(command) => match command {
                Tools::Relay(args) => relay::run(args, json).await,
                Tools::Agent(args) => agent::run(args, json).await,
                Tools::Mcp => mcp::run().await,
                Tools::Browser(args) => browser::run(args, json).await,
                Tools::Guards(args) => guards::guards(args, json).await,
                Tools::Schema(args) => reference::schema(args),
                Tools::Completions(args) => reference::completions(args, json),
            },
        }
    }
}

#[derive(clap::Args)]
pub struct GoalId {
    /// The goal's id, or the start of it
    #[arg(value_name = "GOAL_ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    id: String,
}

#[derive(clap::Args)]
pub struct SubtaskKey {
    #[command(flatten)]
    goal: GoalId,
    /// The subtask's key
    key: String,
}

pub fn parse() -> Result<Cli, clap::Error> {
    Cli::from_arg_matches(&command().try_get_matches()?)
}

/// clap lists subcommands under one heading, so the top page is laid out here.
fn command() -> clap::Command {
    let command = Cli::command();
    let groups = [
        ("Start", Start::has_subcommand as fn(&str) -> bool),
        ("Watch", Watch::has_subcommand),
        ("Take part", Join::has_subcommand),
        ("Steer", steer::Steer::has_subcommand),
        ("Deliver", deliver::Deliver::has_subcommand),
        ("Operate", Operate::has_subcommand),
        ("Tools", Tools::has_subcommand),
    ];
    let (heading, literal) = (*command.get_styles().get_header(), *command.get_styles().get_literal());
    let mut page = "State a goal; get one tested branch.\n\n{usage-heading} {usage}\n".to_owned();
    for (title, has) in groups {
        page += &format!("\n{heading}{title}:{heading:#}\n");
        for listed in command.get_subcommands().filter(|listed| has(listed.get_name()) && !listed.is_hide_set()) {
            let about = listed.get_about().map(ToString::to_string).unwrap_or_default();
            page += &format!("  {literal}{:<12}{literal:#} {about}\n", listed.get_name());
        }
    }
    page += &format!("\n{heading}Options:{heading:#}\n{{options}}\n\n{heading}Examples:{heading:#}\n{EXAMPLES}");
    command.help_template(page)
}

const EXAMPLES: &str = "  muster run \"Add a --json flag to the report command\"
  muster diff 3fa9c1
  muster accept 3fa9c1
  muster help run

Exit codes: 0 done; 1 not done; 2 bad usage or input; 3 the goal needs a person, and there is no terminal.
";

#[cfg(test)]
mod tests {
    use super::*;

    fn examples(command: &clap::Command) -> String {
        let own = command.get_after_help().map(|help| format!("{help}\n")).unwrap_or_default();
        own + &command.get_subcommands().map(examples).collect::<String>()
    }

    #[test]
    fn every_example_in_the_help_parses() {
        command().debug_assert();
        let text = examples(&command()) + EXAMPLES;
        let lines: Vec<&str> = text.lines().filter(|line| line.starts_with("  muster ")).collect();
        assert!(lines.len() > 30);
        for line in lines {
            let words =
                shlex::split(line).unwrap().into_iter().take_while(|word| !["|", ">", "<"].contains(&word.as_str()));
            if let Err(error) = command().try_get_matches_from(words) {
                assert!(!error.use_stderr(), "{line}: {error}");
            }
        }
    }
}
