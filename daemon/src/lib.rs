//! Muster's worker.

pub mod config;
pub mod roles;
pub mod runtime;
