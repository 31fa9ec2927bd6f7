//! Every rule of a goal's life, as a state machine with no I/O, no clock and no async.
//!
//! A [`Run`] takes [`Input`]s and gives back the rows and events that changed, which the caller commits in one
//! transaction. An input costs what it changes, not the size of the graph.

pub mod admission;

mod assignment;
mod authoring;
mod budget;
mod conflict;
mod contract;
mod create;
mod decision;
mod errand;
mod extend;
mod finish;
mod flow;
mod graph;
mod judging;
mod needs;
mod notes;
mod planning;
mod race;
mod report;
mod review;
mod rows;
mod run;
mod steering;
mod takeover;
mod tasks;
mod uncommitted;
mod validate;
mod view;

pub use create::slug;
pub use errand::keeps_transcripts;
pub use rows::{Changes, Frozen, RunRow, Stored, SubtaskRow, TaskRow};
pub use run::{Input, Refusal, Run};
