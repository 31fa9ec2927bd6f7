//! Confines code that agents wrote: Landlock on Linux and Seatbelt on macOS, from one [`Policy`].

mod caches;
mod home;
#[cfg(target_os = "linux")]
mod landlock;
mod npmrc;
mod readable;
#[cfg(any(target_os = "macos", test))]
mod seatbelt;

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use caches::ToolCaches;
pub use home::{mirror_home, wanted_home};
pub use readable::private_paths;

/// Why there is no sandbox.
#[derive(Debug, thiserror::Error)]
pub enum SandboxError {
    #[error("no sandbox is available: {0}. To run commands unconfined, put `sandbox = \"off\"` in config.toml")]
    Unavailable(String),
    #[error("the sandbox cannot allow {}: {cause}", path.display())]
    Path { path: PathBuf, cause: io::Error },
}

/// What a confined command may do, beyond reading system folders and toolchains.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Policy {
    /// The command's `PATH`. The toolchains on it are readable.
    pub search_path: String,
    /// Readable files and folders. Missing ones are skipped.
    pub read: Vec<PathBuf>,
    /// Writable files and folders. A missing one is created, as a folder.
    pub write: Vec<PathBuf>,
    /// Out of reach even under an allowed folder. A path inside one of these can still be allowed by name.
    pub hidden: Vec<PathBuf>,
    /// `None` leaves the network open; otherwise, the only TCP ports that may be connected to.
    pub ports: Option<Vec<u16>>,
}

impl Default for Policy {
    /// Nothing is writable, the network is open, and Muster's home and the person's keys are hidden.
    fn default() -> Self {
        let search_path = crate::env::inherited().get("PATH").cloned().unwrap_or_default();
        Self { search_path, read: Vec::new(), write: Vec::new(), hidden: private_paths().to_vec(), ports: None }
    }
}

impl Policy {
    /// Allows reading under `path`.
    pub fn read(mut self, path: impl Into<PathBuf>) -> Self {
        self.read.push(path.into());
        self
    }

    /// Allows reading and writing under `path`.
    pub fn write(mut self, path: impl Into<PathBuf>) -> Self {
        self.write.push(path.into());
        self
    }

    /// Keeps `path` out of reach.
    pub fn hide(mut self, path: impl Into<PathBuf>) -> Self {
        self.hidden.push(path.into());
        self
    }

    /// Allows running `program` wherever it is installed, with the package that it belongs to.
    pub fn program(mut self, program: impl AsRef<Path>) -> Self {
        self.read.extend(readable::installation(program.as_ref(), &self.search_path));
        self
    }
}

/// A policy made ready for use. It is cheap to clone, and good for as long as the folders that it allows exist.
#[derive(Debug, Clone)]
pub struct Sandbox {
    ruleset: Option<Arc<OwnedFd>>,
    wrapper: Vec<OsString>,
}

impl Sandbox {
    /// Prepares `policy`, or refuses if this system cannot enforce it.
    pub fn new(policy: &Policy) -> Result<Self, SandboxError> {
        for path in policy.write.iter().filter(|path| !path.exists()) {
            std::fs::create_dir_all(path).map_err(|cause| SandboxError::Path { path: path.clone(), cause })?;
        }
        #[cfg(target_os = "linux")]
        return Ok(Self { ruleset: Some(Arc::new(landlock::ruleset(policy)?)), wrapper: Vec::new() });
        #[cfg(target_os = "macos")]
        return Ok(Self { ruleset: None, wrapper: seatbelt::wrapper(policy)? });
        #[cfg(not(any(target_os = "linux", target_os = "macos")))]
        Err(SandboxError::Unavailable("Muster has one only for Linux and macOS".into()))
    }

    pub(crate) fn ruleset(&self) -> Option<Arc<OwnedFd>> {
        self.ruleset.clone()
    }

    /// What goes before the command's own arguments.
    pub(crate) fn wrapper(&self) -> Vec<OsString> {
        self.wrapper.clone()
    }
}

/// The name of this system's sandbox, if it works.
pub fn check() -> Result<&'static str, SandboxError> {
    Sandbox::new(&Policy::default()).map(|_| if cfg!(target_os = "linux") { "Landlock" } else { "Seatbelt" })
}

/// If a confined command's output shows that it was refused something, that line and the setting that allows it.
pub fn explain_denial(output: &str) -> Option<String> {
    let line: String = denial(output)?.trim().chars().take(300).collect();
    Some(format!(
        "The sandbox may have refused this: {line}\nTo allow a path, add it to `sandbox_read` or `sandbox_write` in config.toml."
    ))
}

fn denial(output: &str) -> Option<&str> {
    const SIGNS: [&str; 4] = ["permission denied", "operation not permitted", "eacces", "eperm:"];
    output.lines().find(|line| {
        let line = line.to_ascii_lowercase();
        SIGNS.iter().any(|sign| line.contains(sign))
    })
}

#[cfg(target_os = "linux")]
pub(crate) use landlock::confine_thread;

#[cfg(not(target_os = "linux"))]
pub(crate) fn confine_thread(_ruleset: &OwnedFd) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// `path` without links, as far as it exists.
fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => real(parent).join(name),
        _ => path.into(),
    })
}
