//! Muster's home folder, and the locks that give each part of it one owner.

use std::fs::{DirBuilder, File, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// Why the home cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum HomeError {
    #[error("this user has no data folder; set MUSTER_HOME to the folder that Muster should use")]
    Unknown,
    #[error("cannot use {}: {cause}; set MUSTER_HOME to a folder that you can write", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("{} is in use by {holder}; stop that first, or set MUSTER_HOME to another folder", home.display())]
    Held { home: PathBuf, holder: String },
}

/// The folder that holds the configuration, the databases and the worktrees.
#[derive(Debug, Clone)]
pub struct Home {
    root: PathBuf,
}

impl Home {
    /// Where the home is, without creating it: `MUSTER_HOME`, or else `muster` in the per-user data folder.
    pub fn default_path() -> Result<PathBuf, HomeError> {
        match std::env::var_os("MUSTER_HOME").filter(|value| !value.is_empty()) {
            Some(path) => Ok(path.into()),
            None => Ok(dirs::data_local_dir().ok_or(HomeError::Unknown)?.join("muster")),
        }
    }

    /// The other home of a relay pair on one machine: a commander's is `PATH`, and its worker's is `PATH-worker`.
    pub fn partner(path: &Path) -> PathBuf {
        let path = path.components().as_path().to_string_lossy();
        let commander =
            path.strip_suffix("-worker").map(PathBuf::from).filter(|home| home.join("relay/store").exists());
        commander.unwrap_or_else(|| format!("{path}-worker").into())
    }

    /// Opens the home at [`Home::default_path`].
    pub fn locate() -> Result<Self, HomeError> {
        Self::at(Self::default_path()?)
    }

    /// Opens the home at `path`, creating it for this user alone if it is missing.
    pub fn at(path: impl AsRef<Path>) -> Result<Self, HomeError> {
        let path = path.as_ref();
        let root = DirBuilder::new().recursive(true).mode(0o700).create(path).and_then(|()| path.canonicalize());
        Ok(Self { root: root.map_err(|cause| HomeError::Io { path: path.into(), cause })? })
    }

    /// The home itself, absolute and free of links.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The machine's configuration.
    pub fn config_file(&self) -> PathBuf {
        self.root.join("config.toml")
    }

    /// The running server's address and token.
    pub fn server_file(&self) -> PathBuf {
        self.root.join("server.json")
    }

    /// A folder inside the home, created if it is missing.
    pub fn folder(&self, relative: impl AsRef<Path>) -> Result<PathBuf, HomeError> {
        let path = self.root.join(relative);
        match DirBuilder::new().recursive(true).mode(0o700).create(&path) {
            Ok(()) => Ok(path),
            Err(cause) => Err(HomeError::Io { path, cause }),
        }
    }

    /// Takes the lock called `name` (such as `server` or `daemon`), or says who has it.
    ///
    /// The kernel releases it when its process ends, so there is no stale lock.
    pub fn lock(&self, name: &str) -> Result<Lock, HomeError> {
        let path = self.lock_file(name);
        let failed = |cause| HomeError::Io { path: path.clone(), cause };
        let mut file = File::options().read(true).append(true).create(true).mode(0o600).open(&path).map_err(failed)?;
        match file.try_lock() {
            Ok(()) => {
                // Later arguments can hold a database password.
                let subcommand = std::env::args_os().nth(1).unwrap_or_default();
                let note = format!("{} muster {}", std::process::id(), subcommand.display());
                file.set_len(0).and_then(|()| file.write_all(note.as_bytes())).map_err(failed)?;
                Ok(Lock(file))
            }
            Err(TryLockError::WouldBlock) => {
                let holder = read_holder(&mut file).map_or("another process".into(), |holder| holder.to_string());
                Err(HomeError::Held { home: self.root.clone(), holder })
            }
            Err(TryLockError::Error(cause)) => Err(failed(cause)),
        }
    }

    /// The live process that has the lock called `name`.
    pub fn holder(&self, name: &str) -> Option<Holder> {
        let mut file = File::open(self.lock_file(name)).ok()?;
        matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)).then(|| read_holder(&mut file))?
    }

    fn lock_file(&self, name: &str) -> PathBuf {
        self.root.join(format!("{name}.lock"))
    }
}

fn read_holder(file: &mut File) -> Option<Holder> {
    let mut note = String::new();
    file.read_to_string(&mut note).ok()?;
    let (pid, command) = note.split_once(' ')?;
    Some(Holder { pid: pid.parse().ok()?, command: command.into() })
}

/// Ownership of a part of the home, until this is dropped.
#[derive(Debug)]
pub struct Lock(File);

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing alone is not enough while a child that is being started shares the descriptor.
        let _ = self.0.unlock();
    }
}

/// The process that has a lock.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Holder {
    pub pid: u32,
    pub command: String,
}

impl std::fmt::Display for Holder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "`{}` (process {})", self.command, self.pid)
    }
}
