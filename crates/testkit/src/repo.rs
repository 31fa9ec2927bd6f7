//! Scratch git repositories.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::Output;

/// A repository on branch `main`, removed when dropped. It sees none of the machine's git configuration.
pub struct Repo {
    _folder: tempfile::TempDir,
    path: PathBuf,
}

impl Default for Repo {
    fn default() -> Self {
        Self::new()
    }
}

impl Repo {
    /// A repository with one commit, which holds `README.md`.
    pub fn new() -> Self {
        Self::with_files(&[("README.md", "# Scratch\n")])
    }

    /// A repository with one commit, which holds these files.
    pub fn with_files(files: &[(&str, &str)]) -> Self {
        let repo = Self::empty("project");
        for (path, content) in files {
            repo.write(path, content);
        }
        repo.commit("Start");
        repo
    }

    /// A repository with no commit and no identity, in a folder of this name.
    pub fn empty(name: &str) -> Self {
        let (folder, root) = crate::scratch();
        let repo = Self { _folder: folder, path: root.join(name) };
        std::fs::create_dir_all(&repo.path).expect("create the repository's folder");
        repo.git(&["init", "--quiet", "--initial-branch=main"]);
        repo
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes a file in the checkout, with its folders.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        crate::write_file(&self.path.join(path), content);
        self
    }

    /// Reads a file in the checkout.
    pub fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.path.join(path)).unwrap_or_else(|error| panic!("read {path}: {error}"))
    }

    /// Commits everything in the checkout, and returns the commit.
    pub fn commit(&self, message: &str) -> String {
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--allow-empty", "--message", message]);
        self.head()
    }

    pub fn head(&self) -> String {
        self.git(&["rev-parse", "HEAD"])
    }

    /// The content of a file at a revision.
    #[track_caller]
    pub fn show(&self, revision: &str, path: &str) -> String {
        self.try_git(&["show", &format!("{revision}:{path}")]).success().stdout
    }

    /// Every path at a revision, in git's order.
    #[track_caller]
    pub fn files(&self, revision: &str) -> Vec<String> {
        self.git(&["ls-tree", "-rz", "--name-only", revision]).split_terminator('\0').map(String::from).collect()
    }

    /// Runs git, which must succeed, and returns its trimmed output.
    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        self.try_git(args).success().stdout.trim_end().to_owned()
    }

    pub fn try_git(&self, args: &[&str]) -> Output {
        let mut command = Command::new("git");
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).env("GIT_CONFIG_NOSYSTEM", "1");
        command.args(["-c", "user.name=Test", "-c", "user.email=test@example.com"]).args(args).current_dir(&self.path);
        command.output().expect("run git").into()
    }
}

impl AsRef<Path> for Repo {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}
