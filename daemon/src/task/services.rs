//! The project's services, which run beside a task and are stopped after it.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use muster_host::clock;
use muster_host::env::{self, Env};
use muster_host::process::{self, Captured, Child};
use muster_protocol::{Command, EntryBody, ProjectConfig, Service, Span};
use serde::{Deserialize, Serialize};
use tokio::task::JoinHandle;

use super::output::read_lines;
use super::place::{self, Place};
use super::{Halt, Task};
use crate::lock;
use crate::project::is_env_file;

const START_TIMEOUT: Span = Span::minutes(2);
const STOP_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Running {
    service: Service,
    child: Child,
    stop: Option<process::Command>,
    reader: JoinHandle<()>,
}

/// A command of a `host` service. What it started may be no process of ours, so its `stop` is run after a crash too.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct HostCommand {
    run: Command,
    checkout: PathBuf,
    env: Env,
}

impl HostCommand {
    pub fn command(&self) -> process::Command {
        process::Command::from_argv(self.run.argv()).envs(&self.env).cwd(&self.checkout)
    }
}

/// A service that did not come up.
pub struct Down {
    pub name: String,
    pub message: String,
}

/// Whether tasks that run side by side would share what a copied env file names, such as a database.
pub fn shares_env_file(config: &ProjectConfig) -> bool {
    config.copy.iter().any(|path| is_env_file(path)) && !place::declares_isolation(config)
}

/// Whether tasks that run side by side would start their services on the same ports.
pub fn shares_services(config: &ProjectConfig) -> bool {
    !config.services.is_empty() && !place::declares_isolation(config)
}

impl Task {
    /// Waits until no other task of the project uses what they share, and keeps them out until this one ends.
    pub async fn take_shared(&mut self) -> Result<(), Halt> {
        if self.shared.is_none() {
            let shared = self.worker.shared(&self.context.project);
            self.shared = Some(match shared.clone().try_lock_owned() {
                Ok(guard) => guard,
                Err(_) => {
                    self.transcript.notice("Waiting for another task: the project's tasks share a database or ports.");
                    self.unless_stopped(shared.lock_owned()).await?
                }
            });
        }
        Ok(())
    }

    /// Starts, in order, the services that are not running. One that runs from the worktree may be down because of
    /// the code there, which is the caller's to judge.
    pub async fn start_services(&mut self, place: &Place) -> Result<Option<Down>, Halt> {
        let context = self.context.clone();
        if shares_services(&context.config) {
            self.take_shared().await?;
        }
        for service in &context.config.services {
            if self.services.iter().any(|running| running.service == *service) {
                continue;
            }
            match self.start_service(place, service).await? {
                Some(message) if service.host => return Err(Halt::failed(message)),
                Some(message) => return Ok(Some(Down { name: service.name.clone(), message })),
                None => {}
            }
        }
        Ok(None)
    }

    /// Says what went wrong, if anything did.
    async fn start_service(&mut self, place: &Place, service: &Service) -> Result<Option<String>, Halt> {
        let Service { name, run, ready, stop, host, timeout } = service;
        self.transcript.notice(format!("Starting the service {name}: {run}"));
        let command = |task: &Self, run| -> Result<process::Command, Halt> {
            Ok(if *host { task.host_command(run)?.command() } else { place.command(run)? }.merge_stderr())
        };
        if let Some(stop) = stop.as_ref().filter(|_| *host) {
            self.stops.push(self.host_command(stop)?);
            self.checkpoint()?;
        }
        let stop = stop.as_ref().map(|stop| command(self, stop)).transpose()?;
        let ready = ready.as_ref().map(|ready| command(self, ready)).transpose()?;
        let mut child = match command(self, run)?.linger().spawn().await {
            Ok(child) => child,
            Err(error) => return Ok(Some(format!("The service {name} did not start: {error}"))),
        };

        let output = Arc::new(Mutex::new(Captured::new(4 << 10)));
        let (transcript, excerpt, prefix) = (self.transcript.clone(), output.clone(), format!("[{name}] "));
        let reader = tokio::spawn(read_lines(child.stdout.take(), move |text| {
            let text = transcript.redactor().redact(text);
            lock(&excerpt).push(text.as_bytes());
            let text = text.split_inclusive('\n').flat_map(|line| [&prefix, line]).collect();
            transcript.push(EntryBody::Output { text, stderr: false });
        }));
        let handle = child.handle();
        self.services.push(Running { service: service.clone(), child, stop, reader });

        let Some(ready) = ready else { return Ok(None) };
        let timeout = timeout.unwrap_or(START_TIMEOUT);
        let comes_up = async {
            tokio::select! {
                () = succeed(ready) => None,
                // One that exits with 0 has put itself in the background.
                Some(exit) = async { Some(handle.wait().await).filter(|exit| !exit.success()) } => {
                    Some(format!("ended with {exit}"))
                }
            }
        };
        let outcome = self.unless_stopped(clock::timeout(timeout.0, comes_up)).await?;
        let Some(why) = outcome.unwrap_or_else(|| Some(format!("was not ready after {timeout}"))) else {
            return Ok(None);
        };
        self.stop_services(|other| other == service).await;
        Ok(Some(format!("The service {name} {why}.\n{}", lock(&output)).trim_end().into()))
    }

    fn host_command(&self, run: &Command) -> Result<HostCommand, Halt> {
        let mut env = env::matching(|name| name.starts_with("DOCKER_") || name == "XDG_RUNTIME_DIR");
        // Compose would otherwise take over, and then remove, the containers that the person runs from the checkout.
        let project = &crate::blobs::digest(format!("{} {}", self.worker.id, self.context.project))[..8];
        env.insert("COMPOSE_PROJECT_NAME".into(), format!("muster-{project}-{}", self.slot.number));
        env.extend(place::variables(self));
        Ok(HostCommand { run: run.clone(), checkout: self.worker.checkout(&self.context)?, env })
    }

    /// Stops the chosen services, the last started first, with all that they started.
    pub async fn stop_services(&mut self, chosen: impl Fn(&Service) -> bool) {
        let stopping: Vec<_> = self.services.extract_if(.., |running| chosen(&running.service)).collect();
        for Running { service, child, stop, reader } in stopping.into_iter().rev() {
            if let Some(stop) = stop
                && let Err(problem) = run_stop(stop).await
            {
                self.transcript.notice(format!("The command that stops the service {} {problem}", service.name));
            }
            child.kill().await;
            // It ends with the pipe, and has nothing to report.
            let _ = reader.await;
        }
    }
}

pub async fn run_stop(stop: process::Command) -> Result<(), String> {
    match clock::timeout(STOP_TIMEOUT, stop.merge_stderr().output(b"", 2 << 10)).await {
        Some(Ok(output)) if output.exit.success() => Ok(()),
        Some(Ok(output)) => Err(format!("ended with {}: {}", output.exit, output.stdout)),
        Some(Err(error)) => Err(format!("did not start: {error}")),
        None => Err("timed out".into()),
    }
}

/// Runs `probe` until it succeeds.
async fn succeed(probe: process::Command) {
    let mut delay = Duration::from_millis(10);
    while !probe.clone().output(b"", 0).await.is_ok_and(|output| output.exit.success()) {
        tokio::time::sleep(delay).await;
        delay = (delay * 2).min(Duration::from_millis(500));
    }
}
