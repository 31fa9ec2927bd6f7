//! Child processes that leave nothing behind.
//!
//! Each running [`Command`] has a supervisor to itself: a resident copy of this program that is the subreaper of
//! the command's whole tree, and is reused for the next command. A program that has not called [`init`] has no
//! supervisors, and its commands are ended by process group and parentage instead.

mod child;
mod direct;
mod launch;
mod pool;
mod supervisor;
mod tree;
mod wire;

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use child::{Captured, Child, Exit, Handle, Output, Pipe, Stdin, capture};
pub use supervisor::init;

use crate::env::{self, Env};
use crate::sandbox::Sandbox;
use launch::Launch;

/// How long a process has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);

/// Why a command did not start.
#[derive(Debug, thiserror::Error)]
pub enum SpawnError {
    #[error("`{program}` was not found; install it, or add its folder to PATH")]
    NotFound { program: String },
    #[error("the folder to run it in, {}, does not exist", .0.display())]
    NoFolder(PathBuf),
    #[error("`{program}` could not be started: {cause}")]
    Failed { program: String, cause: io::Error },
}

/// A program to run. It gets the allow-listed environment, and its three standard streams are pipes.
#[derive(Debug, Clone)]
pub struct Command {
    argv: Vec<OsString>,
    env: Env,
    cwd: Option<PathBuf>,
    sandbox: Option<Sandbox>,
    merge_stderr: bool,
    linger: bool,
}

impl Command {
    /// A command for `program`, which is looked up on the command's own `PATH`.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self::from_argv([program])
    }

    /// A command from a program and its arguments.
    pub fn from_argv(argv: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        let env = env::inherited().clone();
        Self { argv: Vec::new(), env, cwd: None, sandbox: None, merge_stderr: false, linger: false }.args(argv)
    }

    /// A command that gives `script` to `sh -c`.
    pub fn shell(script: &str) -> Self {
        Self::from_argv(["/bin/sh", "-c", script])
    }

    /// Appends an argument.
    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    /// Appends arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.argv.extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    /// Sets a variable.
    pub fn env(self, name: impl AsRef<str>, value: impl AsRef<str>) -> Self {
        self.envs([(name, value)])
    }

    /// Sets variables. `MUSTER_TOKEN` is left out.
    pub fn envs(mut self, vars: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Self {
        let vars = vars.into_iter().filter(|(name, _)| name.as_ref() != env::TOKEN);
        self.env.extend(vars.map(|(name, value)| (name.as_ref().into(), value.as_ref().into())));
        self
    }

    /// Sets the working folder.
    pub fn cwd(mut self, folder: impl Into<PathBuf>) -> Self {
        self.cwd = Some(folder.into());
        self
    }

    /// Confines the command and all that it starts; `None` leaves it unconfined.
    pub fn sandbox(mut self, sandbox: impl Into<Option<Sandbox>>) -> Self {
        self.sandbox = sandbox.into();
        self
    }

    /// Sends stderr down the stdout pipe, so that their order is kept. [`Child::stderr`] is then `None`.
    pub fn merge_stderr(mut self) -> Self {
        self.merge_stderr = true;
        self
    }

    /// Lets what the command started outlive it, until the [`Child`] is killed or dropped. For services that
    /// put themselves in the background.
    pub fn linger(mut self) -> Self {
        self.linger = true;
        self
    }

    /// Starts the command.
    pub async fn spawn(self) -> Result<Child, SpawnError> {
        let name = self.argv.first().map(|program| program.to_string_lossy().into_owned()).unwrap_or_default();
        let failed = |cause| SpawnError::Failed { program: name.clone(), cause };
        let cwd = self.cwd.clone().map_or_else(std::env::current_dir, std::path::absolute).map_err(failed)?;
        let program = self.resolve(&cwd).ok_or_else(|| SpawnError::NotFound { program: name.clone() })?;
        let started = self.start(program, cwd.clone()).await;
        started.map_err(|cause| if cwd.is_dir() { failed(cause) } else { SpawnError::NoFolder(cwd) })
    }

    /// Runs the command to its end with `input` on stdin, keeping at most `limit` bytes of each stream.
    pub async fn output(self, input: &[u8], limit: usize) -> Result<Output, SpawnError> {
        Ok(self.spawn().await?.output(input, limit).await)
    }

    /// An absolute path lets the standard library use `posix_spawn` where it would otherwise fork.
    fn resolve(&self, cwd: &Path) -> Option<PathBuf> {
        let program = self.argv.first()?;
        if program.as_encoded_bytes().contains(&b'/') {
            return Some(cwd.join(program)).filter(|path| path.exists());
        }
        which::which_in(program, Some(self.env.get("PATH").map_or("/usr/bin:/bin", String::as_str)), cwd).ok()
    }

    async fn start(mut self, program: PathBuf, cwd: PathBuf) -> io::Result<Child> {
        self.argv[0] = program.into();
        let (child_stdin, stdin) = io::pipe()?;
        let (stdout, child_stdout) = io::pipe()?;
        let (stderr, child_stderr) = match self.merge_stderr {
            true => (None, child_stdout.try_clone()?),
            false => io::pipe().map(|(reader, writer)| (Some(reader.into()), writer))?,
        };
        let launch = Launch {
            argv: self.sandbox.iter().flat_map(Sandbox::wrapper).chain(self.argv).collect(),
            env: self.env,
            cwd,
            linger: self.linger,
            stdio: [child_stdin.into(), child_stdout.into(), child_stderr.into()],
            ruleset: self.sandbox.as_ref().and_then(Sandbox::ruleset),
        };
        let handle = if supervisor::is_available() { pool::start(launch).await? } else { direct::start(launch)? };
        Child::new(handle, stdin.into(), stdout.into(), stderr)
    }
}

fn nonblocking(fd: OwnedFd) -> io::Result<File> {
    rustix::io::ioctl_fionbio(&fd, true)?;
    Ok(fd.into())
}

/// Lets this process open as many files and sockets as the system allows it. Failing to changes nothing.
pub fn raise_open_file_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let maximum = getrlimit(Resource::Nofile).maximum;
    // macOS reports no maximum, and refuses more than this.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum.or(Some(10_240)), maximum });
}

/// Asks the holder of one of the home's locks to stop. Holding the lock is the proof that the process is Muster's.
pub fn terminate(holder: &crate::home::Holder) -> io::Result<()> {
    let pid = rustix::process::Pid::from_raw(holder.pid.cast_signed()).ok_or(io::ErrorKind::InvalidInput)?;
    Ok(rustix::process::kill_process(pid, rustix::process::Signal::TERM)?)
}
