//! What the guards need to know of one changed file. Its content is not kept, so a large change fits in memory.

use anyhow::{Result, ensure};
use muster_formats::redact::Redactor;
use muster_host::git::git2;
use muster_protocol::Finding;

use super::content::{self, Secret};
use super::runner;
use super::syntax::Outline;
use crate::workspace::Change;

/// A larger file is not read.
const MAX_BYTES: usize = 256 << 20;

#[derive(Debug, Default)]
pub struct File {
    pub old_path: Option<String>,
    pub new_path: Option<String>,
    pub bytes: usize,
    /// Added and removed.
    pub lines: usize,
    pub old_secrets: Vec<Secret>,
    pub new_secrets: Vec<Secret>,
    pub markers: Vec<Finding>,
    pub dangers: Vec<Finding>,
    pub runner: Vec<Finding>,
    pub before: Outline,
    pub after: Outline,
}

impl File {
    pub fn read(objects: &git2::Repository, change: Change, redactor: &Redactor) -> Result<Self> {
        let path = change.new_path.as_ref().or(change.old_path.as_ref()).map_or("", String::as_str);
        let blob = |id: &Option<String>| -> Result<Option<git2::Blob>> {
            let Some(id) = id else { return Ok(None) };
            let id = id.parse()?;
            let (bytes, _) = objects.odb()?.read_header(id)?;
            ensure!(bytes <= MAX_BYTES, "{path} is past the limit of {} MB that the guards read", MAX_BYTES >> 20);
            Ok(Some(objects.find_blob(id)?))
        };
        let (old, new) = (blob(&change.old_blob)?, blob(&change.new_blob)?);
        let [old, new] = [&old, &new].map(|blob| blob.as_ref().map_or(&[][..], git2::Blob::content));
        Self::new(change.old_path, change.new_path, old, new, redactor)
    }

    pub fn new(
        old_path: Option<String>,
        new_path: Option<String>,
        old: &[u8],
        new: &[u8],
        redactor: &Redactor,
    ) -> Result<Self> {
        let (added, lines) = changed_lines(old, new)?;
        let (old_text, new_text) = (String::from_utf8_lossy(old), String::from_utf8_lossy(new));
        let (old_name, new_name) = (old_path.as_deref().unwrap_or(""), new_path.as_deref().unwrap_or(""));
        let added = (1..).zip(new_text.split('\n')).filter(|(number, _)| added.binary_search(number).is_ok());
        let added: Vec<_> = added.map(|(number, line)| (number, line.trim_end_matches('\r'))).collect();
        Ok(Self {
            bytes: new.len(),
            lines,
            old_secrets: content::secrets(&old_text, redactor),
            new_secrets: content::secrets(&new_text, redactor),
            markers: content::markers(new_name, &new_text, &added),
            dangers: content::dangers(new_name, &added),
            runner: runner::changes((old_name, &old_text), (new_name, &new_text)),
            before: Outline::of(old_name, &old_text)?,
            after: Outline::of(new_name, &new_text)?,
            old_path,
            new_path,
        })
    }

    /// Both ends of a rename; otherwise the one path.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        let old = self.old_path.as_deref().filter(|_| self.old_path != self.new_path);
        old.into_iter().chain(self.new_path.as_deref())
    }

    pub fn path(&self) -> &str {
        self.paths().last().unwrap_or("")
    }
}

/// The numbers of the added lines, and how many lines were added or removed. A binary file has none.
fn changed_lines(old: &[u8], new: &[u8]) -> Result<(Vec<usize>, usize)> {
    let patch = git2::Patch::from_buffers(old, None, new, None, Some(git2::DiffOptions::new().context_lines(0)))?;
    let (mut added, mut count) = (Vec::new(), 0);
    for index in 0..patch.num_hunks() {
        let (hunk, _) = patch.hunk(index)?;
        added.extend((hunk.new_start()..hunk.new_start() + hunk.new_lines()).map(|number| number as usize));
        count += (hunk.new_lines() + hunk.old_lines()) as usize;
    }
    Ok((added, count))
}
