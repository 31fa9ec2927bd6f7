//! A stand-in for the person's home, for tools that insist on making something there.

use std::io;
use std::path::Path;

use super::readable::person_home;

/// Whether `output` shows a refusal to make a new entry in the person's home.
pub fn wanted_home(output: &str) -> bool {
    let Some((home, line)) = person_home().zip(super::denial(output)) else { return false };
    let name = line.split_once(&format!("{}/", home.display())).map(|(_, rest)| rest);
    let name = name.and_then(|rest| rest.split(['/', '\'', '"', '`', '’', ':', ' ']).next());
    name.is_some_and(|name| home.join(name).symlink_metadata().is_err())
}

/// Fills `folder` with links to all that is in the person's home, so that toolchains and settings are still found. The
/// sandbox judges a link by where it leads, so they allow nothing new.
pub fn mirror_home(folder: &Path) -> io::Result<()> {
    for entry in person_home().map(std::fs::read_dir).transpose()?.into_iter().flatten() {
        let entry = entry?;
        std::os::unix::fs::symlink(entry.path(), folder.join(entry.file_name()))?;
    }
    Ok(())
}
