use std::io;
use std::path::{Path, PathBuf};

/// What can go wrong in the relay, sorted by who has to act.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request or a setting is wrong; the text says how to mend it.
    #[error("{0}")]
    Invalid(String),
    /// A local file could not be used.
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    /// Git failed, most often because the remote is out of reach. Trying later may work.
    #[error("{0}")]
    Git(String),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl From<git2::Error> for Error {
    fn from(error: git2::Error) -> Self {
        Self::Git(error.message().to_owned())
    }
}

impl From<muster_host::git::GitError> for Error {
    fn from(error: muster_host::git::GitError) -> Self {
        Self::Git(error.to_string())
    }
}

/// Names the file in an I/O error.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Io { path: path.to_owned(), cause })
    }
}

/// Returns [`Error::Invalid`] with the formatted text unless the condition holds.
macro_rules! require {
    ($condition:expr, $($text:tt)+) => {
        if !$condition {
            return Err($crate::Error::Invalid(format!($($text)+)));
        }
    };
}
pub(crate) use require;
