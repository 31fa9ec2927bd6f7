//! The one place that builds git commands. Reads that need no command go through [`git2`].

use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::LazyLock;

pub use git2;
use tokio::io::AsyncWriteExt;

/// The oldest git that can merge without a working tree, taking attributes from a commit.
const MINIMUM_VERSION: (u32, u32) = (2, 43);

/// Git's own limit for keeping what it fetches as a pack.
const MANY_FILES: usize = 100;

/// Looked up once: a task runs several git commands, and each would otherwise try every folder of `PATH`.
static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| which::which("git").unwrap_or_else(|_| "git".into()));

/// These override the person's configuration: nothing may run, prompt, or be lost in a crash.
const SETTINGS: [&str; 13] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.fsync=committed,reference",
    "core.quotePath=false",
    "commit.gpgSign=false",
    "tag.gpgSign=false",
    "log.showSignature=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
    "color.ui=false",
    "core.filesRefLockTimeout=5000",
    "core.packedRefsTimeout=5000",
];

/// For Muster's own worktrees, whose index is rewritten often and must notice every change.
const WORKTREE_SETTINGS: [&str; 6] = [
    "index.skipHash=true",
    "core.ignoreStat=false",
    "core.splitIndex=false",
    "core.safecrlf=false",
    "core.logAllRefUpdates=false",
    "checkout.workers=0",
];

/// Set when Muster is started from a git hook or alias; they would point every command at the wrong repository.
const FOREIGN: &str = "GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_COMMON_DIR GIT_OBJECT_DIRECTORY GIT_NAMESPACE GIT_PREFIX \
    GIT_ALTERNATE_OBJECT_DIRECTORIES GIT_EXTERNAL_DIFF GIT_AUTHOR_DATE GIT_COMMITTER_DATE MUSTER_TOKEN";

/// Why git did not do what was asked.
#[derive(Debug, thiserror::Error)]
pub enum GitError {
    #[error("git could not be started ({0}); install git 2.43 or later")]
    Start(io::Error),
    #[error("`git {command}` failed: {stderr}")]
    Failed { command: String, code: Option<i32>, stderr: String },
    #[error("Muster needs git 2.43 or later, and found {0}; install a newer git")]
    TooOld(String),
    #[error("{} is not in a git repository; run `git init` there and make a first commit", .0.display())]
    NoRepository(PathBuf),
    #[error("{} is in a bare repository; name a checkout of it, such as one from `git worktree add`", .0.display())]
    Bare(PathBuf),
    #[error("{} belongs to another user; if you trust it, add it to `safe.directory` in git's settings", .0.display())]
    NotOwned(PathBuf),
    #[error("the folder {} is gone; put the repository back there", .0.display())]
    Gone(PathBuf),
    #[error("git: {}", .0.message())]
    Read(git2::Error),
}

impl From<git2::Error> for GitError {
    fn from(error: git2::Error) -> Self {
        Self::Read(error)
    }
}

/// The installed git's version, if it is new enough.
pub fn check_version() -> Result<String, GitError> {
    let output = Git::new("/").command(["version"]).text_blocking()?;
    let version = output.trim_start_matches("git version ");
    let mut numbers = version.split('.').map(|number| number.parse().unwrap_or(0));
    let found = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
    if found < MINIMUM_VERSION { Err(GitError::TooOld(version.into())) } else { Ok(version.into()) }
}

/// The top of the working tree that holds `folder`, absolute and free of links.
pub fn top_level(folder: &Path) -> Result<PathBuf, GitError> {
    let repository = Git::new(folder).open()?;
    let top = repository.workdir().ok_or_else(|| GitError::Bare(folder.into()))?;
    top.canonicalize().map_err(|_| GitError::NoRepository(folder.into()))
}

/// Where git commands run.
#[derive(Debug, Clone)]
pub struct Git {
    folder: PathBuf,
    git_dir: Option<PathBuf>,
    index: Option<PathBuf>,
    packs: bool,
}

impl Git {
    /// Runs in `folder` and lets git find the repository. Only for folders that no agent can write.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), git_dir: None, index: None, packs: false }
    }

    /// Runs in `work_tree` with this git folder, whatever the `.git` there says.
    pub fn pinned(git_dir: impl Into<PathBuf>, work_tree: impl Into<PathBuf>) -> Self {
        Self { folder: work_tree.into(), git_dir: Some(git_dir.into()), index: None, packs: false }
    }

    /// Uses the index file at `path`, and leaves the checkout's own alone.
    pub fn with_index(self, path: PathBuf) -> Self {
        Self { index: Some(path), ..self }
    }

    /// For adding `files` files to the index. Each loose object costs a file and a sync, so many go into one pack,
    /// which git does with what it takes for big files. Those that it has to convert first stay loose.
    pub fn adding(self, files: usize) -> Self {
        Self { packs: files >= MANY_FILES, ..self }
    }

    /// Opens the repository for reading.
    pub fn open(&self) -> Result<git2::Repository, GitError> {
        let opened = match &self.git_dir {
            Some(git_dir) => git2::Repository::open(git_dir),
            // `discover` forgets the checkout that it came from, which a separate git folder does not record.
            None => git2::Repository::open_ext(&self.folder, git2::RepositoryOpenFlags::CROSS_FS, [""; 0]),
        };
        opened.map_err(|error| match error.code() {
            git2::ErrorCode::NotFound if !self.folder.exists() => GitError::Gone(self.folder.clone()),
            git2::ErrorCode::NotFound => GitError::NoRepository(self.folder.clone()),
            git2::ErrorCode::Owner => GitError::NotOwned(self.folder.clone()),
            _ => error.into(),
        })
    }

    /// A git command, starting with its subcommand. One that makes commits works even if the person has no identity.
    pub fn command(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> GitCommand {
        let mut args = args.into_iter().peekable();
        let name = args.peek().map(|name| name.as_ref().to_string_lossy().into_owned()).unwrap_or_default();
        let mut command = std::process::Command::new(&*PROGRAM);
        // Ctrl-C at Muster's terminal must not cut a save short.
        command.current_dir(&self.folder).process_group(0);
        for name in FOREIGN.split_whitespace() {
            command.env_remove(name);
        }
        command.envs([
            ("GIT_TERMINAL_PROMPT", "0"),
            // In a process group of its own, an ssh that asked at the terminal would wait for ever.
            ("SSH_ASKPASS_REQUIRE", "force"),
            ("GIT_EDITOR", "true"),
            ("GIT_OPTIONAL_LOCKS", "0"),
            ("LC_ALL", "C"),
        ]);
        if let Some(git_dir) = &self.git_dir {
            command.env("GIT_DIR", git_dir).env("GIT_WORK_TREE", &self.folder);
            command.args(WORKTREE_SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        }
        command.envs(self.index.iter().map(|index| ("GIT_INDEX_FILE", index)));
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        if self.packs {
            command.args(["-c", "core.bigFileThreshold=1"]);
        }
        if ["commit", "commit-tree", "merge", "rebase", "cherry-pick", "pull", "tag", "var"].contains(&name.as_str()) {
            command.args(self.missing_identity().iter().flat_map(|setting| ["-c", setting]));
        }
        command.args(args);
        GitCommand { command, name, input: None }
    }

    fn missing_identity(&self) -> Vec<&'static str> {
        let config = self.open().ok().and_then(|repository| repository.config().ok());
        let has =
            |key| config.as_ref().is_some_and(|config| config.get_string(key).is_ok_and(|value| !value.is_empty()));
        let fallbacks = [("user.name", "user.name=Muster"), ("user.email", "user.email=muster@localhost")];
        fallbacks.into_iter().filter(|(key, _)| !has(key)).map(|(_, setting)| setting).collect()
    }
}

/// A git command that is ready to run.
#[derive(Debug)]
#[must_use]
pub struct GitCommand {
    command: std::process::Command,
    name: String,
    input: Option<Vec<u8>>,
}

/// What a git command printed, whether or not it succeeded.
#[derive(Debug)]
pub struct GitOutput {
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
    name: String,
}

impl GitOutput {
    fn new(name: String, output: std::process::Output) -> Self {
        let stderr = String::from_utf8_lossy(&output.stderr).trim().into();
        Self { code: output.status.code(), stdout: output.stdout, stderr, name }
    }

    /// Whether git exited with code 0.
    pub fn success(&self) -> bool {
        self.code == Some(0)
    }

    /// Its stdout if git succeeded, and otherwise its complaint.
    pub fn checked(self) -> Result<Vec<u8>, GitError> {
        match self.code {
            Some(0) => Ok(self.stdout),
            code => Err(GitError::Failed { command: self.name, code, stderr: self.stderr }),
        }
    }
}

impl GitCommand {
    /// Appends an argument.
    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    /// Appends arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    /// Sets a variable.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Gives git this on stdin.
    pub fn input(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = Some(input.into());
        self
    }

    /// Runs git and returns its stdout, less the final newline. Any exit but 0 is an error.
    pub async fn text(self) -> Result<String, GitError> {
        self.output().await?.checked().map(to_text)
    }

    /// [`GitCommand::text`], for code that may block.
    pub fn text_blocking(self) -> Result<String, GitError> {
        self.output_blocking()?.checked().map(to_text)
    }

    /// Runs git. Dropping the future kills it.
    pub async fn output(mut self) -> Result<GitOutput, GitError> {
        self.pipe();
        let mut command = tokio::process::Command::from(self.command);
        let mut child = command.kill_on_drop(true).spawn().map_err(|error| unstarted(command.as_std(), error))?;
        let stdin = child.stdin.take().zip(self.input);
        // If git stops reading, its exit code says why.
        let feed = async move {
            if let Some((mut stdin, input)) = stdin {
                let _ = stdin.write_all(&input).await;
            }
        };
        let ((), output) = tokio::join!(feed, child.wait_with_output());
        Ok(GitOutput::new(self.name, output.map_err(GitError::Start)?))
    }

    /// [`GitCommand::output`], for code that may block.
    pub fn output_blocking(mut self) -> Result<GitOutput, GitError> {
        self.pipe();
        let mut child = self.command.spawn().map_err(|error| unstarted(&self.command, error))?;
        let output = std::thread::scope(|scope| {
            if let Some((mut stdin, input)) = child.stdin.take().zip(self.input) {
                scope.spawn(move || stdin.write_all(&input));
            }
            child.wait_with_output()
        });
        Ok(GitOutput::new(self.name, output.map_err(GitError::Start)?))
    }

    fn pipe(&mut self) {
        let stdin = if self.input.is_some() { Stdio::piped() } else { Stdio::null() };
        self.command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped());
    }
}

/// The system reports a missing folder as it does a missing program.
fn unstarted(command: &std::process::Command, error: io::Error) -> GitError {
    match command.get_current_dir() {
        Some(folder) if !folder.exists() => GitError::Gone(folder.into()),
        _ => GitError::Start(error),
    }
}

fn to_text(stdout: Vec<u8>) -> String {
    String::from_utf8_lossy(stdout.strip_suffix(b"\n").unwrap_or(&stdout)).into_owned()
}
