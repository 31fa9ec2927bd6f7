//! The text formats that Muster reads. Nothing here does I/O: callers pass bytes and a name for messages.

pub mod frontmatter;
pub mod graph;
pub mod mcp;
pub mod read;
pub mod redact;
pub mod scope;
