//! A signed mailbox kept in git, compatible with version 1 of the agent-relay protocol.
//!
//! A [`Mailbox`] is one machine's name, settings, keys and records. Its [`Store`] is a clone of the shared branch.
//! This crate moves mail and decides what to trust; it runs no work and knows nothing of goals.

mod claims;
mod config;
mod dispatch;
mod envelope;
mod error;
mod files;
mod gc;
mod handoff;
mod heartbeat;
mod ledger;
mod mailbox;
pub mod names;
mod policy;
mod question;
mod records;
pub mod repo;
mod setup;
mod signing;
mod store;
mod sync;

pub use claims::{Claim, RepoKey};
pub use config::{AcceptConfig, Config, Escalation, HandoffConfig, Policy, QuestionConfig};
pub use dispatch::{AUTO, Dispatch, Effort, Gate, GateLog, Mode, Outcome, Pushed, Status, Usage, branch_of};
pub use envelope::{Envelope, Kind, Mail, Priority, one_line};
pub use error::{Error, Result};
pub use files::Lock;
pub use gc::Garbage;
pub use heartbeat::Heartbeat;
pub use ledger::Ledger;
pub use mailbox::{Mailbox, Verdict};
pub use policy::Offer;
pub use question::{Answer, Question};
pub use records::{Asked, Finished, Run, Sent, holder_of};
pub use repo::Checkout;
pub use setup::LocalSetup;
pub use signing::{Signers, SigningKey};
pub use store::{Listing, Skipped, State, Store};
pub use sync::Tips;
