//! A small coding agent: a tool loop over any model, with skills, sub-agents, plans, MCP and compaction.
//!
//! ```no_run
//! use muster_agent::{Agent, Endpoint, Workspace};
//!
//! # async fn run() -> muster_agent::Result<()> {
//! // OPENAI_API_MODEL, OPENAI_API_BASE and OPENAI_API_KEY
//! let agent = Agent::new(Endpoint::from_env()?).workspace(Workspace::new(".")?);
//! println!("{}", agent.run("What does this project do?").await?.text);
//! # Ok(())
//! # }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Reach a model | [`Endpoint`], or your own [`Model`] |
//! | Read, edit and run things in a folder | [`Workspace`] |
//! | Add a tool | [`FnTool`], the [`Tool`] trait, and the rest of [`tools`] |
//! | Continue or save a history | [`Agent::resume`], [`Conversation`] |
//! | Watch or stop a run | [`Agent::on_event`], [`Agent::cancel_on`] |
//! | Load instructions on demand | [`Skills`] |
//! | Hand work on | [`SubAgent`], [`Agent::run_planned`] |
//! | Use an MCP server's tools | [`Mcp`] |
//! | Shorten a history | [`Summarizer`], or your own [`Compactor`] |
//!
//! There are programs to run under `examples/`. Model and tool calls emit `tracing` spans and events at the
//! debug level.
//!
//! Commands are ended by process group. For them to be ended even when they leave the group or your program is
//! killed, call [`muster_host::init`] first in `main`.

#![warn(missing_docs)]

mod agent;
pub mod compaction;
mod error;
mod event;
mod http;
pub mod mcp;
mod message;
pub mod model;
pub mod plan;
mod run;
mod schema;
pub mod skills;
mod sub_agent;
mod text;
mod toolbox;
pub mod tools;
mod workspace;

pub use agent::{Agent, Outcome};
pub use compaction::{Compactor, Summarizer};
pub use error::{Error, Result};
pub use event::{Event, EventKind};
pub use mcp::Mcp;
pub use message::{Conversation, Message, ToolCall, Usage};
pub use model::{Api, Endpoint, Model};
pub use muster_host::sandbox::Policy;
pub use plan::{Order, Plan};
pub use run::Run;
pub use skills::{Skill, Skills};
pub use sub_agent::SubAgent;
pub use tokio_util::sync::CancellationToken;
pub use tools::{FnTool, Tool, ToolFilter, ToolResult, ToolSpec};
pub use workspace::Workspace;
