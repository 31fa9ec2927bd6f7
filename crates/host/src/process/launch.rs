//! The one place where a command becomes a process.

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::sync::Arc;

use rustix::process::Pid;

use crate::env::Env;

/// A command with everything resolved.
pub(super) struct Launch {
    pub argv: Vec<OsString>,
    pub env: Env,
    pub cwd: PathBuf,
    pub linger: bool,
    pub stdio: [OwnedFd; 3],
    pub ruleset: Option<Arc<OwnedFd>>,
}

impl Launch {
    /// Starts the process as the leader of a new group. The caller must reap it.
    pub fn spawn(self) -> io::Result<Pid> {
        let (program, args) = self.argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let [stdin, stdout, stderr] = self.stdio;
        let mut command = std::process::Command::new(program);
        command.args(args).env_clear().envs(&self.env).current_dir(&self.cwd).process_group(0);
        command.stdin(stdin).stdout(stdout).stderr(stderr);
        let child = match self.ruleset {
            None => command.spawn()?,
            // Landlock confines one thread and what it starts. A throwaway thread is much cheaper than the fork
            // that a `pre_exec` hook would force.
            Some(ruleset) => std::thread::Builder::new()
                .stack_size(256 << 10)
                .spawn(move || crate::sandbox::confine_thread(&ruleset).and_then(|()| command.spawn()))?
                .join()
                .map_err(|_| io::Error::other("the thread that starts the process panicked"))??,
        };
        Ok(Pid::from_child(&child))
    }
}
