use std::{
    fs::File,
    io::{self, Read, Write},
    path::{Component, Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
    time::Duration,
};

use muster_host::{
    env::Env,
    process::{Captured, Command, Handle},
    sandbox::{self, Policy, Sandbox},
};
use rustix::fs::{Mode, OFlags};
use tokio::io::AsyncReadExt;

use crate::{
    Error, Result, ToolResult,
    text::{MAX_OUTPUT, clip},
};

const MAX_FILE: u64 = 32 << 20;

/// The folder that an agent works in, and the limits on what it does there.
///
/// File tools reach nothing outside it, through a link or otherwise. Commands get an allow-list of the environment
/// and run in a sandbox that lets them write only there and in a temporary folder of their own.
#[derive(Clone)]
pub struct Workspace {
    root: PathBuf,
    read_only: bool,
    readable: Vec<PathBuf>,
    policy: Option<Policy>,
    env: Env,
    on_process: Option<Arc<dyn Fn(Handle) + Send + Sync>>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    temp: OnceLock<tempfile::TempDir>,
    writing: Mutex<()>,
}

/// A command for [`Workspace::run`].
pub(crate) struct Job {
    pub argv: Vec<String>,
    pub env: Vec<(String, String)>,
    pub stdin: String,
    pub timeout: Duration,
    /// Files, folders and programs that it may read beyond the workspace's own.
    pub readable: Vec<PathBuf>,
}

impl Job {
    pub fn new(argv: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let argv = argv.into_iter().map(Into::into).collect();
        Self { argv, env: Vec::new(), stdin: String::new(), timeout: Duration::from_secs(120), readable: Vec::new() }
    }
}

impl Workspace {
    /// The existing folder `root`.
    pub fn new(root: impl AsRef<Path>) -> Result<Self> {
        let root = root.as_ref().canonicalize().map_err(|error| Error::at(root.as_ref().display(), error))?;
        let policy = Some(Policy::default());
        Ok(Self {
            root,
            read_only: false,
            readable: Vec::new(),
            policy,
            env: Env::new(),
            on_process: None,
            shared: Arc::default(),
        })
    }

    /// Lets neither file tools nor commands write in the folder.
    pub fn read_only(mut self) -> Self {
        self.read_only = true;
        self
    }

    /// Lets file tools and commands also read under `path`, if it exists.
    pub fn readable(mut self, path: impl AsRef<Path>) -> Self {
        self.readable.extend(path.as_ref().canonicalize());
        self
    }

    /// What commands may do beyond working in the folder. `None` turns the sandbox off.
    pub fn sandbox(mut self, policy: Option<Policy>) -> Self {
        self.policy = policy;
        self
    }

    /// Adds variables to the environment of commands.
    pub fn env(mut self, variables: impl IntoIterator<Item = (String, String)>) -> Self {
        self.env.extend(variables);
        self
    }

    /// Calls `listener` with each command that starts, so that a caller can watch it or wait for its end.
    pub fn on_process(mut self, listener: impl Fn(Handle) + Send + Sync + 'static) -> Self {
        self.on_process = Some(Arc::new(listener));
        self
    }

    /// The folder, absolute and free of links.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Whether the folder is [read-only](Self::read_only).
    pub fn is_read_only(&self) -> bool {
        self.read_only
    }

    /// What a model is told about the folder, with the project's own instructions for agents.
    pub(crate) fn briefing(&self) -> String {
        let access = if self.read_only { ", which is read-only" } else { "" };
        let mut briefing = format!("The working folder is {}{access}.", self.root.display());
        for name in ["AGENTS.md", "CLAUDE.md"] {
            let text = self.read(Path::new(name)).ok().and_then(|bytes| muster_formats::read::text(name, &bytes).ok());
            // One is often a link to the other.
            if let Some(text) = text.map(|text| clip(text.trim(), MAX_OUTPUT)).filter(|text| !briefing.contains(text)) {
                briefing += &format!("\n\nThe project's {name}:\n\n{text}");
            }
        }
        briefing
    }

    /// Held from reading a file to writing it back, so that parallel agents do not lose each other's edits.
    pub(crate) fn lock(&self) -> MutexGuard<'_, ()> {
        self.shared.writing.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Where `path` really leads, if that may be read. It need not exist.
    pub(crate) fn resolve(&self, path: &Path) -> Result<PathBuf, String> {
        let outside = || format!("{} is outside the working folder", path.display());
        let full = self.root.join(path);
        let existing = full.ancestors().find(|ancestor| ancestor.symlink_metadata().is_ok()).ok_or_else(outside)?;
        let rest = full.strip_prefix(existing).map_err(|_| outside())?;
        let mut real = existing.canonicalize().map_err(|error| format!("{}: {error}", path.display()))?;
        real.extend(rest);
        // A working folder may hold the person's keys, or lie inside Muster's home.
        let hidden = self.policy.as_ref().map_or(sandbox::private_paths(), |policy| &policy.hidden);
        let reaches = |folder: &PathBuf| {
            real.starts_with(folder) && hidden.iter().all(|path| !real.starts_with(path) || folder.starts_with(path))
        };
        let climbs = rest.components().any(|part| part == Component::ParentDir);
        if !climbs && std::iter::once(&self.root).chain(&self.readable).any(reaches) {
            Ok(real)
        } else {
            Err(outside())
        }
    }

    pub(crate) fn read(&self, path: &Path) -> Result<Vec<u8>, String> {
        let real = self.resolve(path)?;
        let read = || {
            let file = open(&real, OFlags::RDONLY)?;
            if file.metadata()?.len() > MAX_FILE {
                return Err(io::Error::other("the file is over the limit of 32 MiB"));
            }
            let mut bytes = Vec::new();
            file.take(MAX_FILE).read_to_end(&mut bytes).map(|_| bytes)
        };
        read().map_err(|error| format!("{}: {error}", path.display()))
    }

    pub(crate) fn write(&self, path: &Path, bytes: &[u8]) -> Result<(), String> {
        let real = self.resolve(path)?;
        let inside = real.strip_prefix(&self.root).ok().filter(|_| !self.read_only);
        // Git runs what its own files name, outside any sandbox.
        if inside.is_none_or(|inside| inside.iter().any(|part| part.eq_ignore_ascii_case(".git"))) {
            return Err(format!("{} is read-only", path.display()));
        }
        let written =
            open(&real, OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC).and_then(|mut file| file.write_all(bytes));
        written.map_err(|error| format!("{}: {error}", path.display()))
    }

    /// `job` as a command in this folder and its sandbox.
    pub(crate) fn command(&self, job: &Job) -> Result<Command, String> {
        let mut command = Command::from_argv(&job.argv).cwd(&self.root).envs(&self.env).envs(job.env.iter().cloned());
        let Some(mut policy) = self.policy.clone() else { return Ok(command) };
        if !self.env.contains_key("TMPDIR") {
            if self.shared.temp.get().is_none() {
                let folder = tempfile::tempdir().map_err(|error| format!("cannot make a temporary folder: {error}"))?;
                self.shared.temp.get_or_init(|| folder);
            }
            policy.write.extend(self.shared.temp.get().map(|temp| temp.path().to_owned()));
            command = command.envs(self.shared.temp.get().map(|temp| ("TMPDIR", temp.path().to_string_lossy())));
        }
        policy = if self.read_only { policy.read(&self.root) } else { policy.write(&self.root) };
        policy.read.extend(self.readable.iter().cloned());
        for path in &job.readable {
            policy = if path.is_dir() { policy.read(path) } else { policy.program(path) };
        }
        Ok(command.sandbox(Sandbox::new(&policy).map_err(|error| error.to_string())?))
    }

    /// Runs `job` to its end or its timeout. Either way, and if the future is dropped, none of its processes is left.
    pub(crate) async fn run(&self, job: Job) -> ToolResult {
        let mut child = self.command(&job)?.merge_stderr().spawn().await.map_err(|error| error.to_string())?;
        self.on_process.iter().for_each(|listener| listener(child.handle()));
        child.feed(job.stdin);
        let mut stdout = child.stdout.take().ok_or("the command has no output pipe")?;
        let mut output = Captured::new(MAX_OUTPUT - 1000);
        let work = async {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(count @ 1..) = stdout.read(&mut buffer).await {
                output.push(&buffer[..count]);
            }
            child.wait().await
        };
        let exit = muster_host::clock::timeout(job.timeout, work).await;
        let output = output.to_string();
        match exit {
            Some(exit) if exit.success() => Ok(if output.is_empty() { "[no output]".into() } else { output }),
            Some(exit) => Err(format!("{output}\n[{exit}]").trim_start().into()),
            None => {
                child.kill().await;
                Err(format!("{output}\n[timed out after {} s]", job.timeout.as_secs()).trim_start().into())
            }
        }
    }
}

/// Opens a regular file by a path that had no links when it was checked, and fails if one has been put there since.
/// With `CREATE`, missing folders are made on the way.
fn open(real: &Path, flags: OFlags) -> io::Result<File> {
    #[cfg(target_os = "linux")]
    const TRAVERSE: OFlags = OFlags::PATH;
    #[cfg(not(target_os = "linux"))]
    const TRAVERSE: OFlags = OFlags::RDONLY;
    // Without NONBLOCK, a named pipe would hang the call.
    let guarded = OFlags::NOFOLLOW | OFlags::CLOEXEC | OFlags::NONBLOCK;
    let as_folder = guarded | TRAVERSE | OFlags::DIRECTORY;
    let mut folder = rustix::fs::open("/", as_folder, Mode::empty())?;
    for name in real.parent().into_iter().flatten().skip(1) {
        let enter = || rustix::fs::openat(&folder, name, as_folder, Mode::empty());
        folder = match enter() {
            Err(rustix::io::Errno::NOENT) if flags.contains(OFlags::CREATE) => {
                rustix::fs::mkdirat(&folder, name, Mode::from_raw_mode(0o777))?;
                enter()?
            }
            entered => entered?,
        };
    }
    let name = real.file_name().unwrap_or_default();
    let file = File::from(rustix::fs::openat(&folder, name, flags | guarded, Mode::from_raw_mode(0o666))?);
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("not a regular file")) }
}
