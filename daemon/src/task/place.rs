//! Where a task's commands run: the folder, the environment and the sandbox.

use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};

use muster_host::env::Env;
use muster_host::process;
use muster_host::sandbox::{self, Policy, Sandbox, SandboxError, ToolCaches};
use muster_protocol::{Command, MachineConfig, NetworkMode, ProjectConfig, Switch};
use regex::Regex;
use tempfile::TempDir;

use super::Task;

#[derive(Debug, Clone)]
pub struct Place {
    pub folder: PathBuf,
    /// Added to the allow-listed environment.
    pub env: Env,
    pub policy: Policy,
    pub confined: bool,
    /// Made for the first command, since an agent's turn brings its own.
    sandbox: OnceLock<Sandbox>,
}

impl Place {
    /// Commands can write in `folder`, the slot's temp folder and `caches`.
    pub fn new(task: &Task, folder: &Path, caches: &ToolCaches) -> Self {
        let MachineConfig { sandbox, sandbox_read, sandbox_write, .. } = &task.worker.config;
        let mut env = caches.env(folder);
        env.insert("TMPDIR".into(), text(&task.slot.temp));
        let preload = env.remove("NODE_OPTIONS");
        env.extend(variables(task));
        if let Some(preload) = preload {
            env.entry("NODE_OPTIONS".into()).and_modify(|own| *own = format!("{own} {preload}")).or_insert(preload);
        }

        let mut policy = Policy::default().hide(task.worker.home.root());
        policy = policy.write(folder).write(&task.slot.temp).read(&task.slot.material);
        policy.read.extend(sandbox_read.iter().map(PathBuf::from));
        policy.write.extend(sandbox_write.iter().map(PathBuf::from));
        policy = caches.allow(policy);
        if let Some(path) = env.get("PATH") {
            policy.search_path.clone_from(path);
        }
        if task.context.config.network.mode == NetworkMode::Closed {
            policy.ports = Some(service_ports(task));
        }
        Self { folder: folder.into(), env, policy, confined: *sandbox == Switch::On, sandbox: OnceLock::new() }
    }

    /// The same place under another policy.
    pub fn with(&self, change: impl FnOnce(Policy) -> Policy) -> Self {
        Self { policy: change(self.policy.clone()), sandbox: OnceLock::new(), ..self.clone() }
    }

    /// For commands that fetch packages, whatever authors may reach.
    pub fn online(&self) -> Self {
        self.with(|policy| Policy { ports: None, ..policy })
    }

    /// With a `HOME` that can be added to, which lasts as long as the folder that comes with it.
    pub fn with_own_home(&self, task: &Task) -> std::io::Result<(Self, TempDir)> {
        let (mut place, home) = (self.clone(), tempfile::tempdir_in(&task.slot.temp)?);
        sandbox::mirror_home(home.path())?;
        place.env.insert("HOME".into(), text(home.path()));
        Ok((place, home))
    }

    pub fn read_only(&self) -> Self {
        self.with(|mut policy| {
            policy.write.retain(|path| !path.starts_with(&self.folder));
            policy.read(&self.folder)
        })
    }

    pub fn command(&self, run: &Command) -> Result<process::Command, SandboxError> {
        let sandbox = match self.sandbox.get() {
            None if self.confined => {
                let made = Sandbox::new(&self.policy)?;
                Some(self.sandbox.get_or_init(|| made))
            }
            known => known,
        };
        Ok(process::Command::from_argv(run.argv()).envs(&self.env).cwd(&self.folder).sandbox(sandbox.cloned()))
    }
}

pub fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

/// The caller's variables, the slot's, and the project's `[env]` with the slot's filled in.
pub fn variables(task: &Task) -> Env {
    let names = ["MUSTER_PORT", "MUSTER_PORT_2", "MUSTER_PORT_3", "MUSTER_PORT_4"];
    let mut own: Env =
        names.iter().zip(task.slot.ports.iter()).map(|(&name, port)| (name.into(), port.to_string())).collect();
    own.insert("MUSTER_SLOT".into(), task.slot.number.to_string());
    let mut env = task.context.env.clone();
    env.extend(task.context.config.env.iter().map(|(name, value)| (name.clone(), fill(value, &own))));
    env.extend(own);
    env
}

fn fill(value: &str, variables: &Env) -> String {
    // In reverse order of names, so that `$MUSTER_PORT_2` is not read as `$MUSTER_PORT` and `_2`.
    variables.iter().rev().fold(value.into(), |value, (name, with)| {
        value.replace(&format!("${{{name}}}"), with).replace(&format!("${name}"), with)
    })
}

/// What the project says about its services and environment.
fn declarations(config: &ProjectConfig) -> impl Iterator<Item = String> {
    let commands = config.services.iter().flat_map(|service| [Some(&service.run), service.ready.as_ref()]).flatten();
    config.env.iter().map(|(name, value)| format!("{name}={value}")).chain(commands.map(Command::to_string))
}

/// Whether the project keeps tasks that run side by side apart.
pub fn declares_isolation(config: &ProjectConfig) -> bool {
    declarations(config).any(|text| text.contains("MUSTER_SLOT") || text.contains("MUSTER_PORT"))
}

/// The slot's ports and the fixed ones that the project names; none when it declares no service.
pub fn service_ports(task: &Task) -> Vec<u16> {
    static PORT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?:localhost:|127\.0\.0\.1:|PORT=|--port[ =]|-p )([0-9]{2,5})").expect("a constant")
    });
    if task.context.config.services.is_empty() {
        return Vec::new();
    }
    let mut ports = task.slot.ports.to_vec();
    for text in declarations(&task.context.config) {
        ports.extend(PORT.captures_iter(&text).filter_map(|found| found[1].parse::<u16>().ok()));
    }
    ports
}
