//! `doctor`: what this machine and this project have, and how to mend what they lack.

use std::path::Path;
use std::process::ExitCode;

use muster_daemon::runtime::Runtimes;
use muster_daemon::{config, project, roles};
use muster_host::home::Home;
use muster_host::{disk, git, sandbox};
use muster_protocol::api::Info;
use muster_protocol::{Command, MachineConfig, RuntimeInfo, Switch};
use serde::Serialize;

use crate::client::{ApiError, Client};
use crate::ui::text::{self, joined, table};
use crate::{exit, input, ui};

#[derive(Serialize, Default)]
struct Report {
    /// Nothing stops a goal from running.
    ok: bool,
    checks: Vec<Finding>,
    runtimes: Vec<RuntimeInfo>,
}

#[derive(Serialize)]
struct Finding {
    name: String,
    level: Level,
    message: String,
}

#[derive(Serialize, Clone, Copy, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Level {
    Ok,
    Warning,
    Problem,
}

impl Report {
    fn add(&mut self, name: &str, level: Level, message: impl ToString) {
        self.checks.push(Finding { name: name.to_owned(), level, message: message.to_string() });
    }

    fn require(&mut self, name: &str, found: Result<impl ToString, impl ToString>) {
        match found {
            Ok(message) => self.add(name, Level::Ok, message),
            Err(message) => self.add(name, Level::Problem, message),
        }
    }
}

pub async fn doctor(repo: input::Repo, json: bool) -> anyhow::Result<ExitCode> {
    let home = Home::locate()?;
    let checkout = if repo.repo.is_some() { Some(repo.top()?) } else { repo.top().ok() };
    let mut report = Report::default();
    report.require("git", git::check_version());
    let free = format!("{} ({} free)", home.root().display(), text::bytes(disk::free_space(home.root())?));
    report.require("home", if disk::is_low(home.root()) { Err(format!("{free}; free some space")) } else { Ok(free) });
    server(&mut report).await;
    match config::machine(&home) {
        Ok(config) => machine(&mut report, &home, &config, checkout.as_deref()).await,
        Err(error) => report.add("config", Level::Problem, error),
    }
    if let Some(checkout) = &checkout {
        check_project(&mut report, checkout);
    }
    report.ok = report.checks.iter().all(|finding| finding.level != Level::Problem);

    let row = |finding: &Finding| {
        let mark = match finding.level {
            Level::Ok => ui::good("✓"),
            Level::Warning => ui::warn("!"),
            Level::Problem => ui::bad("✗"),
        };
        [format!("{mark} {}", finding.name), finding.message.clone()]
    };
    ui::result(json, &report, |report| table(&[], report.checks.iter().map(row)))?;
    Ok(exit::done_if(report.ok))
}

async fn server(report: &mut Report) {
    let reach = async {
        let client = Client::connect()?;
        anyhow::Ok((client.get(&["info"]).send::<Info>().await?.version, client))
    };
    match reach.await {
        Ok((version, client)) => match client.version_mismatch(&version) {
            Some(mismatch) => report.add("server", Level::Warning, mismatch),
            None => report.add("server", Level::Ok, format!("{version} at {}", client.url())),
        },
        Err(error) if matches!(error.downcast_ref(), Some(ApiError::NotRunning)) => {
            report.add("server", Level::Ok, "not running; `muster run` starts it");
        }
        Err(error) => report.add("server", Level::Problem, error),
    }
}

async fn machine(report: &mut Report, home: &Home, config: &MachineConfig, checkout: Option<&Path>) {
    match config.sandbox {
        Switch::On => report.require("sandbox", sandbox::check()),
        Switch::Off => report.add("sandbox", Level::Warning, "off: setup, gates and commands run with all your rights"),
    }
    let runtimes = Runtimes::new(config, home);
    let infos = runtimes.probe().await;
    for info in &infos {
        let level = if info.logged_in == Some(false) { Level::Warning } else { Level::Ok };
        let facts = joined([info.version.as_deref().unwrap_or_default(), &info.auth]);
        if !facts.is_empty() {
            report.add(&info.name, level, facts);
        }
        info.problems.iter().for_each(|problem| report.add(&info.name, Level::Warning, problem));
        let left = runtimes.get(&info.name).zip(checkout).map(|(runtime, checkout)| runtime.not_carried_over(checkout));
        left.iter()
            .flatten()
            .for_each(|what| report.add(&info.name, Level::Warning, format!("not carried over: {what}")));
    }
    let is_absent = |info: &RuntimeInfo| info.version.is_none() && !info.problems.is_empty();
    if infos.iter().all(|info| info.logged_in == Some(false) || is_absent(info)) {
        let mend = format!(
            "none is ready, so only plans of commands can run; install Claude Code or Codex and log in, or add one to {}",
            home.config_file().display()
        );
        report.add("runtimes", Level::Problem, mend);
    }
    report.runtimes = infos;
}

fn check_project(report: &mut Report, checkout: &Path) {
    let head = git::Git::new(checkout).command(["rev-parse", "--verify", "--quiet", "HEAD"]).text_blocking();
    let shown = checkout.display();
    report.require(
        "project",
        head.as_ref().map(|_| &shown).map_err(|_| format!("{shown} has no commit; make a first one")),
    );
    match config::project(checkout) {
        Err(error) => report.add("project", Level::Problem, error),
        Ok(mut config) => {
            if let Ok(head) = &head {
                project::fill(&mut config, checkout, head);
            }
            let setup = config.setup.as_ref().filter(|setup| !setup.is_empty());
            report.add("setup", Level::Ok, setup.map_or("none needed".to_owned(), Command::to_string));
            let gates = config.all_gates();
            gates.iter().for_each(|gate| report.add("gate", Level::Ok, format!("{}: {}", gate.name, gate.run)));
            if gates.is_empty() {
                report.add(
                    "gate",
                    Level::Warning,
                    "no test command was found, so work is untested; set `test` in .muster.toml",
                );
            }
        }
    }
    let pool = roles::load(checkout);
    let own = pool.roles.iter().filter(|role| role.source != "builtin").count();
    let counts = format!(
        "{own} of the project's, {} built in, {} skipped",
        pool.roles.len() - own,
        text::count(pool.skipped.len(), "file")
    );
    report.add("roles", Level::Ok, counts);
}
