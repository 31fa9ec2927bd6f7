//! Muster's operating-system code: processes, the sandbox, the git command and the home folder.

pub mod clock;
pub mod disk;
pub mod env;
pub mod git;
pub mod home;
pub mod lines;
pub mod ports;
pub mod process;
pub mod registries;
pub mod sandbox;

pub use process::init;
