//! Exit codes, and how an error reaches the person.

use std::process::ExitCode;

use muster_formats::graph::GraphError;
use muster_formats::read::ReadError;
use muster_host::git::GitError;
use serde_json::json;

use crate::client::ApiError;
use crate::ui;

pub const DONE: ExitCode = ExitCode::SUCCESS;
pub const NOT_DONE: ExitCode = ExitCode::FAILURE;
const BAD_INPUT: u8 = 2;
/// There is no terminal, and only a person can move the goal.
pub const NEEDS_PERSON: u8 = 3;

/// Bad usage or input: exit code 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(String);

pub fn bad_input(message: impl std::fmt::Display) -> anyhow::Error {
    BadInput(message.to_string()).into()
}

pub fn done_if(done: bool) -> ExitCode {
    if done { DONE } else { NOT_DONE }
}

pub fn report(error: &anyhow::Error, json: bool) -> ExitCode {
    let is_bad_input = error.chain().any(|cause| {
        cause.is::<BadInput>()
            || cause.is::<ReadError>()
            || cause.is::<GraphError>()
            || matches!(
                cause.downcast_ref(),
                Some(GitError::NoRepository(_) | GitError::Bare(_) | GitError::NotOwned(_))
            )
            || cause.downcast_ref().is_some_and(ApiError::is_bad_request)
    });
    let code = if is_bad_input { BAD_INPUT } else { 1 };
    let message = format!("{error:#}");
    note!("{} {message}", ui::bad("error:").bold());
    if json {
        ui::json(&json!({ "error": message, "exit_code": code }));
    }
    ExitCode::from(code)
}

/// Prints what the argument parser has to say, which may be the help that was asked for.
pub fn from_parser(error: &clap::Error) -> ExitCode {
    // With nowhere to print, the exit code is all that is left to say.
    let _ = error.print();
    if !error.use_stderr() {
        return DONE;
    }
    if std::env::args_os().any(|word| word == "--json") {
        ui::json(&json!({ "error": error.to_string().trim_start_matches("error: ").trim(), "exit_code": BAD_INPUT }));
    }
    ExitCode::from(BAD_INPUT)
}
