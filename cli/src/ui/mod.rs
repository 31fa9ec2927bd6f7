//! What the person sees. Results go to stdout; progress and messages go to stderr.
//!
//! Text is always styled, and the stream that prints it decides whether the colours stay.

/// Prints a line of a command's result.
macro_rules! say {
    ($($format:tt)*) => { $crate::ui::write_result(&format!("{}\n", format_args!($($format)*))) };
}

/// Prints a line of progress or advice.
macro_rules! note {
    ($($format:tt)*) => { $crate::ui::write_message(&format!("{}\n", format_args!($($format)*))) };
}

pub mod goal;
pub mod prompt;
pub mod text;
pub mod tree;

use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};

use console::{AnsiCodeIterator, StyledObject};
use serde::Serialize;

pub fn write_result(text: &str) {
    write_exactly(&printable(text, console::colors_enabled()));
}

pub fn write_message(text: &str) {
    // A message that cannot be shown is no reason to stop.
    let _ = std::io::stderr().write_all(printable(text, console::colors_enabled_stderr()).as_bytes());
}

/// Writes to stdout byte for byte. A reader that has had enough, such as `head`, is no error.
pub fn write_exactly(bytes: &(impl AsRef<[u8]> + ?Sized)) {
    let mut stdout = std::io::stdout().lock();
    if let Err(error) = stdout.write_all(bytes.as_ref()).and_then(|()| stdout.flush()) {
        if error.kind() != ErrorKind::BrokenPipe {
            note!("cannot write the output: {error}");
        }
        std::process::exit(i32::from(error.kind() != ErrorKind::BrokenPipe));
    }
}

/// Prints a command's one JSON document. A server that fails after it has announced itself prints no second one.
pub fn json(value: &impl Serialize) {
    static PRINTED: AtomicBool = AtomicBool::new(false);
    if PRINTED.swap(true, Ordering::Relaxed) {
        return;
    }
    match serde_json::to_string_pretty(value) {
        Ok(text) => write_exactly(&(text + "\n")),
        Err(error) => note!("cannot write the result as JSON: {error}"),
    }
}

/// Prints the result of a command that succeeded: `value` as JSON, or else what `plain` makes of it.
pub fn result<T: Serialize>(as_json: bool, value: &T, plain: impl FnOnce(&T) -> String) -> anyhow::Result<ExitCode> {
    if as_json {
        json(value);
    } else {
        say!("{}", plain(value).trim_end());
    }
    Ok(crate::exit::DONE)
}

/// Agents and commands write much of what is shown, so no control code but colour ever reaches the terminal.
fn printable(text: &str, colors: bool) -> String {
    let mut shown = String::with_capacity(text.len());
    for (part, is_code) in AnsiCodeIterator::new(text) {
        if !is_code {
            shown.extend(part.chars().filter(|&c| !c.is_control() || c == '\n' || c == '\t'));
        } else if colors && part.starts_with("\x1b[") && part.ends_with('m') {
            shown.push_str(part);
        }
    }
    shown
}

pub fn styled<D: Display>(text: D) -> StyledObject<D> {
    console::style(text).force_styling(true)
}

pub fn bold<D: Display>(text: D) -> StyledObject<D> {
    styled(text).bold()
}

pub fn dim<D: Display>(text: D) -> StyledObject<D> {
    styled(text).dim()
}

pub fn good<D: Display>(text: D) -> StyledObject<D> {
    styled(text).green()
}

pub fn warn<D: Display>(text: D) -> StyledObject<D> {
    styled(text).yellow()
}

pub fn bad<D: Display>(text: D) -> StyledObject<D> {
    styled(text).red()
}

/// Something to type.
pub fn command<D: Display>(text: D) -> StyledObject<D> {
    styled(text).cyan()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_colour_codes_reach_a_terminal() {
        let text = "\x1b[31mred\x1b[0m\x1b[2J\r\x07 text\n";
        assert_eq!(printable(text, true), "\x1b[31mred\x1b[0m text\n");
        assert_eq!(printable(text, false), "red text\n");
    }
}
