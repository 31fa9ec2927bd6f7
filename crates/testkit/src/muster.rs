//! The built binary in a scratch home.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use serde_json::{Value, json};

use crate::wait::{DEADLINE, poll};
use crate::{Agent, Api, Model, Output, Process, Signal, process, tool};

/// A scratch machine for `muster`: its own `HOME` and `MUSTER_HOME`, a cleared environment, and a `[runtimes]`
/// table, so that nothing installed on the real machine is found.
///
/// Dropping it ends every process that it started, and prints their output if the test failed.
pub struct Muster {
    binary: PathBuf,
    root: PathBuf,
    env: BTreeMap<OsString, OsString>,
    config: Value,
    started: Mutex<Vec<Process>>,
    _folder: tempfile::TempDir,
}

impl Muster {
    /// Starts nothing yet.
    pub fn new(binary: impl Into<PathBuf>) -> Self {
        let (folder, root) = crate::scratch();
        for name in ["home", "muster", "tmp", "bin"] {
            std::fs::create_dir(root.join(name)).expect("create a scratch folder");
        }
        let env = [
            ("HOME", root.join("home").into()),
            ("MUSTER_HOME", root.join("muster").into()),
            ("TMPDIR", root.join("tmp").into()),
            ("PATH", format!("{}/bin:/usr/bin:/bin", root.display()).into()),
            ("USER", "tester".into()),
            ("LANG", "C.UTF-8".into()),
            ("SHELL", "/bin/bash".into()),
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
        ];
        let env = env.into_iter().map(|(name, value)| (name.into(), value)).collect();
        let config = json!({"runtimes": {}});
        let muster = Self { binary: binary.into(), root, env, config, started: Mutex::default(), _folder: folder };
        ["git", "git-lfs", "node", "bwrap", "socat"].into_iter().fold(muster.with_config(""), Self::with_program)
    }

    /// Merges TOML into `config.toml`, table by table.
    pub fn with_config(self, toml: &str) -> Self {
        self.with_settings(toml::from_str(toml).expect("the configuration is TOML"))
    }

    /// Adds runtimes that talk to the scripted model, each named by [`Agent::name`].
    pub fn with_agents(self, model: &Model, agents: &[Agent]) -> Self {
        agents.iter().fold(self, |muster, agent| muster.with_runtime(agent.name(), *agent, model))
    }

    /// Adds one such runtime under a name of your choice.
    pub fn with_runtime(self, name: &str, agent: Agent, model: &Model) -> Self {
        let table = agent.configure(model.url(), &self.user_home());
        self.with_settings(json!({"runtimes": {name: table}}))
    }

    /// Sets a variable for every command.
    pub fn with_env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.insert(name.into(), value.as_ref().into());
        self
    }

    /// Links a program of the test's own `PATH`, if it has one, into the scratch `PATH`.
    pub fn with_program(self, name: &str) -> Self {
        if let Ok(program) = which::which(name) {
            self.link(name, program);
        }
        self
    }

    /// Links a [`tool`] into the scratch `PATH`.
    pub fn with_tool(self, name: &str) -> Self {
        self.link(name, tool(name));
        self
    }

    /// Puts a program on the scratch `PATH` under this name.
    pub fn link(&self, name: &str, program: impl AsRef<Path>) {
        std::os::unix::fs::symlink(program, self.root.join("bin").join(name)).expect("link the program");
    }

    /// Makes a certificate for loopback, and returns the paths of `cert.pem` and `key.pem`.
    pub fn certificate(&self) -> (String, String) {
        let (certificate, key) = (self.write("cert.pem", ""), self.write("key.pem", ""));
        let mut openssl = self.program("openssl");
        openssl
            .args("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=muster".split(' '));
        openssl.args(["-addext", "subjectAltName=IP:127.0.0.1,DNS:localhost", "-addext", "basicConstraints=CA:FALSE"]);
        Process::spawn(openssl.args(["-out", &certificate, "-keyout", &key])).wait().success();
        (certificate, key)
    }

    fn with_settings(mut self, settings: Value) -> Self {
        merge(&mut self.config, settings);
        crate::write_file(&self.home().join("config.toml"), crate::agents::to_toml(&self.config));
        self
    }

    /// `MUSTER_HOME`.
    pub fn home(&self) -> PathBuf {
        self.root.join("muster")
    }

    /// `HOME`.
    pub fn user_home(&self) -> PathBuf {
        self.root.join("home")
    }

    /// The scratch folder that holds both homes. Commands start here.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Writes a file under [`Muster::root`], and returns its path.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.root.join(path);
        crate::write_file(&path, content);
        path.display().to_string()
    }

    /// Any program, with the scratch environment.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.env).current_dir(&self.root);
        command
    }

    /// A shell line on a terminal, from util-linux's `script`. Its input is what is typed ahead.
    pub fn terminal(&self, line: &str) -> Command {
        let mut command = self.program("script");
        command.args(["-qec", line, "/dev/null"]).env("TERM", "xterm");
        command
    }

    /// `muster ARGS`, to adjust and give to [`Muster::spawn`].
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(&self.binary);
        command.args(args);
        command
    }

    /// Starts a command in the background.
    pub fn spawn(&self, command: &mut Command) -> Process {
        let process = Process::spawn(command);
        self.started.lock().unwrap_or_else(PoisonError::into_inner).push(process.clone());
        process
    }

    /// Runs `muster ARGS` to its end.
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Output {
        self.run_in(&self.root, args)
    }

    /// Runs `muster ARGS` to its end in a folder, such as a [`crate::Repo`].
    #[track_caller]
    pub fn run_in(&self, folder: impl AsRef<Path>, args: &[&str]) -> Output {
        Process::spawn(self.command(args).current_dir(&folder)).wait()
    }

    /// Runs `muster ARGS --json`, which must succeed.
    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        self.run(&[args, &["--json"]].concat()).success().json()
    }

    /// `muster run --plan FILE --yes --json`, to the goal's end.
    #[track_caller]
    pub fn run_plan(&self, repo: impl AsRef<Path>, plan: &str) -> Output {
        self.submit(repo.as_ref(), plan, &[])
    }

    /// The same with `--detach`; returns the goal's id.
    #[track_caller]
    pub fn start_plan(&self, repo: impl AsRef<Path>, plan: &str) -> String {
        let goal = self.submit(repo.as_ref(), plan, &["--detach"]).success().json();
        goal["id"].as_str().expect("a goal has an id").to_owned()
    }

    #[track_caller]
    fn submit(&self, repo: &Path, plan: &str, more: &[&str]) -> Output {
        let file = tempfile::Builder::new().suffix(".yaml").tempfile_in(&self.root).expect("create a plan file");
        crate::write_file(file.path(), plan);
        let path = file.path().display().to_string();
        self.run_in(repo, &[&["run", "--plan", &path, "--yes", "--json"], more].concat())
    }

    /// Starts `muster up` with four slots on a free port, and waits until it answers.
    #[track_caller]
    pub fn up(&self) -> Process {
        self.serve(&["up", "--port", "0", "--no-open", "--slots", "4"])
    }

    /// Starts `muster server` on a free port, and waits until it answers.
    #[track_caller]
    pub fn server(&self) -> Process {
        self.serve(&["server", "--port", "0"])
    }

    /// Starts `muster ARGS`, and waits until the server named in `server.json` answers.
    #[track_caller]
    pub fn serve(&self, args: &[&str]) -> Process {
        self.spawn_until(args, || self.try_api().is_some_and(|api| api.is_healthy()))
    }

    /// Starts `muster daemon` with four slots, and waits until the server lists the repository.
    #[track_caller]
    pub fn daemon(&self, repo: impl AsRef<Path>) -> Process {
        let repo = repo.as_ref().display().to_string();
        self.spawn_until(&["daemon", "--slots", "4", "--repo", &repo], || {
            self.api().get("/api/v1/projects").body.contains(&repo)
        })
    }

    #[track_caller]
    fn spawn_until(&self, args: &[&str], is_ready: impl Fn() -> bool) -> Process {
        let process = self.spawn(&mut self.command(args));
        let ready = poll(DEADLINE, || if process.is_running() { is_ready().then_some(true) } else { Some(false) });
        assert_eq!(ready, Some(true), "not ready: {}", process.describe());
        process
    }

    /// The server named in `server.json`.
    #[track_caller]
    pub fn api(&self) -> Api {
        self.try_api().expect("a server has written server.json")
    }

    fn try_api(&self) -> Option<Api> {
        serde_json::from_slice(&std::fs::read(self.home().join("server.json")).ok()?).ok()
    }

    /// A goal, from the API.
    #[track_caller]
    pub fn goal(&self, id: &str) -> Value {
        self.api().get(&format!("/api/v1/goals/{id}")).ok()
    }

    /// Waits until a goal meets a condition, and returns it.
    #[track_caller]
    pub fn wait_goal(&self, id: &str, mut condition: impl FnMut(&Value) -> bool) -> Value {
        match poll(DEADLINE, || Some(self.goal(id)).filter(&mut condition)) {
            Some(goal) => goal,
            None => panic!("gave up waiting for the goal: {:#}", self.goal(id)),
        }
    }

    /// Waits until a goal has ended, in any way, and returns it.
    #[track_caller]
    pub fn wait_finished(&self, id: &str) -> Value {
        self.wait_goal(id, |goal| {
            matches!(goal["status"].as_str(), Some("completed" | "partial" | "failed" | "cancelled"))
        })
    }

    /// Every live process that has this scratch `HOME`: Muster's own, and all that they started.
    pub fn processes(&self) -> Vec<u32> {
        process::with_home_in(&self.root)
    }
}

impl Drop for Muster {
    fn drop(&mut self) {
        for process in self.started.get_mut().unwrap_or_else(PoisonError::into_inner).iter().rev() {
            process.stop();
            if std::thread::panicking() {
                eprintln!("--- {}", process.describe());
            }
        }
        poll(std::time::Duration::from_secs(5), || {
            let left = self.processes();
            left.iter().for_each(|pid| process::send(*pid, Signal::KILL));
            left.is_empty().then_some(())
        });
    }
}

fn merge(into: &mut Value, from: Value) {
    match (into, from) {
        (Value::Object(into), Value::Object(from)) => {
            from.into_iter().for_each(|(key, value)| merge(into.entry(key).or_insert(Value::Null), value));
        }
        (into, from) => *into = from,
    }
}
