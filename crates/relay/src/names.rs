//! Mailbox names and message ids. Both become file names on every system that shares the store.

use jiff::Timestamp;

use crate::Result;
use crate::error::require;

pub fn check_name(name: &str) -> Result<()> {
    require!(
        is_file_name(name, 64) && !name.bytes().any(|byte| byte.is_ascii_uppercase()),
        "{name:?} is not a mailbox name: use up to 64 lower-case letters, digits, '.', '_' or '-', \
         starting with a letter or digit, not ending in '.', and no Windows device name"
    );
    Ok(())
}

pub fn check_id(id: &str) -> Result<()> {
    require!(
        is_file_name(id, 128),
        "{id:?} is not an id: an id has up to 128 letters, digits, '.', '_' or '-', \
         starts with a letter or digit, does not end in '.', and is no Windows device name"
    );
    Ok(())
}

/// An id that sorts by time.
pub fn new_id(now: Timestamp) -> String {
    let random = &uuid::Uuid::new_v4().simple().to_string()[..6];
    format!("{}{:03}Z-{random}", now.strftime("%Y%m%dT%H%M%S"), now.subsec_millisecond())
}

/// This machine's name, fit for a file name.
pub fn host() -> String {
    let name = whoami::hostname().unwrap_or_else(|_| "host".into());
    name.chars().take(63).map(|c| if c.is_ascii_alphanumeric() || "._-".contains(c) { c } else { '-' }).collect()
}

fn is_file_name(text: &str, longest: usize) -> bool {
    text.len() <= longest
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && !text.ends_with('.')
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'_' | b'-'))
        && !is_windows_device(text)
}

fn is_windows_device(text: &str) -> bool {
    let among = |stem: &[u8], names: &[&str]| names.iter().any(|name| stem.eq_ignore_ascii_case(name.as_bytes()));
    match text.split('.').next().unwrap_or(text).as_bytes() {
        [stem @ .., b'0'..=b'9'] => among(stem, &["com", "lpt"]),
        stem => among(stem, &["con", "prn", "aux", "nul"]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_safe_file_names() {
        for good in ["a", "claude-code", "a.b_", "com10", "console", &"a".repeat(64)] {
            assert!(check_name(good).is_ok(), "{good}");
        }
        for bad in ["", "A", "a.", ".a", "-a", "a/b", "a\n", "*", "a,b", "nul", "com0", "lpt9.txt", &"a".repeat(65)] {
            assert!(check_name(bad).is_err(), "{bad}");
        }
        assert!(check_id("Mixed.Case-1").is_ok());
        assert!(check_id("NUL.json").is_err());
    }

    #[test]
    fn ids_start_with_the_time() {
        let id = new_id("2027-01-02T03:04:05.006Z".parse().unwrap());
        assert_eq!((&id[..20], id.len()), ("20270102T030405006Z-", 26));
    }
}
