//! Muster's worker.

pub mod config;
pub mod guards;
pub mod project;
pub mod roles;
pub mod runtime;
pub mod workspace;

mod blobs;
mod gates;
mod link;
mod mcp_file;
mod outbox;
mod request;
mod task;
mod transcript;
mod work;
mod worker;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use link::{Connector, Link, enrol, enrolment};
pub use worker::{Options, run};

/// No lock here guards anything that a panic could leave half done.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work` on a thread that may block.
async fn blocking<T, E>(work: impl FnOnce() -> Result<T, E> + Send + 'static) -> Result<T, E>
where
    T: Send + 'static,
    E: From<std::io::Error> + Send + 'static,
{
    tokio::task::spawn_blocking(work).await.map_err(std::io::Error::other)?
}
