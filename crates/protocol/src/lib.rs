//! The types that Muster's server, daemon and clients exchange. No I/O.
//!
//! Every type is exported at the root, except the HTTP bodies in [`api`] and the daemon's messages in [`link`].

pub mod api;
pub mod link;

mod action;
mod assignment;
mod check;
mod event;
mod goal;
mod machine;
mod need;
mod plan;
mod project;
mod reply;
mod report;
mod scalar;
mod task;
mod transcript;
mod typed;
mod usage;

pub use action::*;
pub use assignment::*;
pub use check::*;
pub use event::*;
pub use goal::*;
pub use machine::*;
pub use need::*;
pub use plan::*;
pub use project::*;
pub use reply::*;
pub use report::*;
pub use scalar::*;
pub use task::*;
pub use transcript::*;
pub use usage::*;
