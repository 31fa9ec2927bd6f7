//! The ways in which a task ends before its work is done.

use muster_host::disk;
use muster_protocol::{Conflict, Failure, FailureKind, Outcome};

#[derive(Debug)]
pub enum Halt {
    Interrupted,
    Conflict(Conflict),
    Entangled(Vec<String>),
    Failed(Failure),
}

impl Halt {
    pub fn failed(message: impl Into<String>) -> Self {
        Self::Failed(Failure::new(FailureKind::Other, message))
    }

    pub fn disk_full(cause: &str) -> Self {
        let message =
            format!("The disk that holds Muster's home is full ({cause}). Free some space; `muster gc` helps.");
        Self::Failed(Failure::new(FailureKind::DiskFull, message))
    }
}

impl<E: Into<anyhow::Error>> From<E> for Halt {
    fn from(error: E) -> Self {
        let error = error.into();
        let cause = format!("{error:#}");
        if disk::is_full(error.as_ref()) { Self::disk_full(&cause) } else { Self::failed(cause) }
    }
}

impl From<Halt> for Outcome {
    fn from(halt: Halt) -> Self {
        match halt {
            Halt::Interrupted => Self::Interrupted,
            Halt::Conflict(conflict) => Self::Conflict(conflict),
            Halt::Entangled(files) => Self::Entangled(files),
            Halt::Failed(failure) => Self::Failed(failure),
        }
    }
}
