//! Processes that a test started.

use std::io::{Seek, Write};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};

use crate::wait::{DEADLINE, poll};

/// What a finished command printed.
#[derive(Debug, Clone)]
pub struct Output {
    /// `None` when a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Asserts exit code 0.
    #[track_caller]
    pub fn success(self) -> Self {
        self.exits(0)
    }

    /// Asserts the exit code.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "wrong exit code\nstdout: {}\nstderr: {}", self.stdout, self.stderr);
        self
    }

    /// Standard output, which must be one JSON document.
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("not JSON: {error}\nstdout: {}\nstderr: {}", self.stdout, self.stderr),
        }
    }
}

impl From<std::process::Output> for Output {
    fn from(output: std::process::Output) -> Self {
        Self {
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

/// A handle on a process; it is killed when the last handle is dropped.
///
/// Its output goes to files, so it never blocks on a pipe and no descendant can hold a wait open.
#[derive(Clone)]
pub struct Process(Arc<Inner>);

struct Inner {
    name: String,
    child: Mutex<Child>,
    folder: tempfile::TempDir,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        Self::spawn_with_input(command, b"")
    }

    pub fn spawn_with_input(command: &mut Command, input: &[u8]) -> Self {
        let name = format!("{:?} {:?}", command.get_program(), command.get_args().collect::<Vec<_>>());
        let mut start = || -> std::io::Result<_> {
            let folder = tempfile::tempdir()?;
            let mut stdin = tempfile::tempfile()?;
            stdin.write_all(input)?;
            stdin.rewind()?;
            let log = |stream| std::fs::File::create(folder.path().join(stream));
            let child = command.stdin(stdin).stdout(log("stdout")?).stderr(log("stderr")?).spawn()?;
            Ok((child, folder))
        };
        let (child, folder) = start().unwrap_or_else(|error| panic!("start {name}: {error}"));
        Self(Arc::new(Inner { name, child: Mutex::new(child), folder }))
    }

    pub fn pid(&self) -> u32 {
        self.child().id()
    }

    pub fn is_running(&self) -> bool {
        matches!(self.child().try_wait(), Ok(None))
    }

    /// Sends a signal, unless the process has ended.
    pub fn signal(&self, signal: Signal) {
        let mut child = self.child();
        if matches!(child.try_wait(), Ok(None)) {
            send(child.id(), signal);
        }
    }

    /// `kill -9`, and waits for the end.
    pub fn kill(&self) -> Output {
        self.signal(Signal::KILL);
        self.wait()
    }

    /// Ctrl-C, and waits for the end.
    pub fn interrupt(&self) -> Output {
        self.signal(Signal::INT);
        self.wait()
    }

    #[track_caller]
    pub fn wait(&self) -> Output {
        let Some(status) = poll(DEADLINE, || self.child().try_wait().ok().flatten()) else {
            panic!("gave up waiting for {}", self.describe());
        };
        Output { code: status.code(), stdout: self.stdout(), stderr: self.stderr() }
    }

    /// Standard output so far.
    pub fn stdout(&self) -> String {
        self.read("stdout")
    }

    /// Standard error so far.
    pub fn stderr(&self) -> String {
        self.read("stderr")
    }

    pub(crate) fn describe(&self) -> String {
        format!("{}\nstdout: {}\nstderr: {}", self.0.name, self.stdout(), self.stderr())
    }

    /// Asks the process to stop, and gives it a little time.
    pub(crate) fn stop(&self) {
        self.signal(Signal::TERM);
        poll(Duration::from_secs(5), || (!self.is_running()).then_some(()));
    }

    fn read(&self, stream: &str) -> String {
        String::from_utf8_lossy(&std::fs::read(self.0.folder.path().join(stream)).unwrap_or_default()).into_owned()
    }

    fn child(&self) -> MutexGuard<'_, Child> {
        self.0.child.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        let child = self.child.get_mut().unwrap_or_else(PoisonError::into_inner);
        let _ = child.kill();
        let _ = child.wait();
    }
}

/// Whether a process exists and is not a zombie.
pub fn is_alive(pid: u32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat"))
        .is_ok_and(|stat| stat.rsplit_once(") ").is_some_and(|(_, rest)| !rest.starts_with(['Z', 'X'])))
}

pub(crate) fn send(pid: u32, signal: Signal) {
    if let Some(pid) = i32::try_from(pid).ok().and_then(Pid::from_raw) {
        // It may have ended since it was seen.
        let _ = kill_process(pid, signal);
    }
}

/// Processes whose `HOME` is inside a scratch folder, which proves that its test started them.
pub(crate) fn with_home_in(folder: &std::path::Path) -> Vec<u32> {
    let marker = format!("HOME={}/", folder.display());
    let is_ours = |path: PathBuf| {
        std::fs::read(path.join("environ"))
            .is_ok_and(|environ| environ.split(|byte| *byte == 0).any(|entry| entry.starts_with(marker.as_bytes())))
    };
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok().filter(|_| is_ours(entry.path()))).collect()
}
