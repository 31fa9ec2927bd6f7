//! Muster's worker.

pub mod config;
pub mod project;
pub mod roles;
pub mod runtime;
pub mod workspace;
