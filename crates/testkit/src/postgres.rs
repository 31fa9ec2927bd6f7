//! A scratch PostgreSQL on loopback.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Process, Signal, wait_for};

/// PostgreSQL refuses to run as root, so a test that is root runs it as `nobody`.
const NOBODY: u32 = 65534;

/// A running server with one empty database. Dropping it stops it.
pub struct Postgres {
    process: Process,
    port: u16,
    data: PathBuf,
    _folder: tempfile::TempDir,
}

impl Postgres {
    pub fn start() -> Self {
        // TMPDIR may be closed to other users.
        let folder = tempfile::Builder::new().prefix("mt-pg").tempdir_in("/tmp").expect("create a scratch folder");
        if rustix::process::geteuid().is_root() {
            std::os::unix::fs::chown(folder.path(), Some(NOBODY), Some(NOBODY)).expect("hand the folder over");
        }
        let data = folder.path().join("data");
        let options = ["--no-sync", "--auth=trust", "--username=muster", "--encoding=UTF8", "--locale=C", "--pgdata"];
        Process::spawn(program("initdb").args(options).arg(&data)).wait().success();
        // Another test can take the free port before the server does.
        let (process, port) = wait_for("PostgreSQL to start", || {
            let port = crate::listen().1.port();
            Some((serve(&data, port)?, port))
        });
        Self { process, port, data, _folder: folder }
    }

    pub fn url(&self) -> String {
        format!("postgres://muster@127.0.0.1:{}/postgres?sslmode=disable", self.port)
    }

    /// Stops it as a crash would, cutting every connection.
    pub fn stop(&self) {
        self.process.signal(Signal::QUIT);
        self.process.wait();
    }

    /// Stops it if it is running, and starts it on the same port.
    pub fn restart(&mut self) {
        self.stop();
        self.process = wait_for("PostgreSQL to start again", || serve(&self.data, self.port));
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}

/// None if the port is taken.
fn serve(data: &Path, port: u16) -> Option<Process> {
    let settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", "fsync=off", "shared_buffers=32MB"];
    let mut command = program("postgres");
    command.arg("-D").arg(data).args(["-p", &port.to_string()]).args(settings.iter().flat_map(|it| ["-c", it]));
    let process = Process::spawn(&mut command);
    let is_ready = wait_for("PostgreSQL to answer", || match process.describe() {
        log if log.contains("ready to accept connections") => Some(true),
        log if log.contains("could not bind") => Some(false),
        log => {
            assert!(process.is_running(), "PostgreSQL did not start: {log}");
            None
        }
    });
    is_ready.then_some(process)
}

fn program(name: &str) -> Command {
    // Debian keeps the server's programs off the PATH.
    let debian = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let path = debian.map(|version| version.path().join("bin").join(name)).filter(|path| path.exists()).max();
    let path = path.or_else(|| which::which(name).ok());
    let mut command = Command::new(path.expect("PostgreSQL's server programs are installed; `make test` does that"));
    command.env_clear().env("PATH", "/usr/bin:/bin").current_dir("/");
    if rustix::process::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}
