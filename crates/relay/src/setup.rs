//! A commander and a worker on one machine, each trusting the other.

use std::path::{Path, PathBuf};

use toml_edit::{Array, DocumentMut, InlineTable, Item, Value};

use crate::dispatch::AUTO;
use crate::error::{At, require};
use crate::{Mailbox, Result, config, repo, sync};

pub struct LocalSetup<'a> {
    pub home: &'a Path,
    pub worker_home: &'a Path,
    /// The name for a worker that does not exist yet.
    pub worker: &'a str,
    pub repo_roots: &'a [PathBuf],
    pub runtimes: &'a [String],
    /// Also run plain tasks, and accept results, with no person in between.
    pub auto: bool,
}

impl LocalSetup<'_> {
    /// Adds what is missing and keeps every key and setting that exists. Returns the commander and the worker.
    pub async fn run(&self) -> Result<(Mailbox, Mailbox)> {
        let commander = open_or_init(self.home, "commander", None, "mailbox").await?;
        let url = sync::origin(&repo::open(&commander.store_path())?)?;
        let worker = open_or_init(self.worker_home, self.worker, Some(&url), &commander.config.branch).await?;
        require!(commander.name() != worker.name(), "the worker needs a home and a name of its own");
        worker.signers().trust(commander.name(), &commander.keygen()?.public())?;
        commander.signers().trust(worker.name(), &worker.keygen()?.public())?;

        let real = |root: &PathBuf| Ok(root.canonicalize().at(root)?.display().to_string());
        let roots: Array = self.repo_roots.iter().map(real).collect::<Result<_>>()?;
        config::edit(&Mailbox::config_file(self.worker_home), |document| {
            fill(document, "dispatch", "senders", Array::from_iter([commander.name()]));
            fill(document, "dispatch", "runtimes", Array::from_iter(self.runtimes));
            fill(document, "dispatch", "repo_roots", roots.clone());
            fill(document, "dispatch", "push_branch", true);
            fill(document, "dispatch", "max_concurrent", 2);
            fill(document, "dispatch", "daily_limit", 20);
            if self.auto {
                fill(document, "dispatch", "default", InlineTable::from_iter([("runtime", AUTO)]));
            }
        })?;
        config::edit(&Mailbox::config_file(self.home), |document| {
            fill(document, "accept", "repo_roots", roots);
            if self.auto {
                document["accept"]["auto"] = toml_edit::value(true);
            }
        })?;
        Ok((Mailbox::open(self.home)?, Mailbox::open(self.worker_home)?))
    }
}

async fn open_or_init(home: &Path, name: &str, url: Option<&str>, branch: &str) -> Result<Mailbox> {
    if !Mailbox::config_file(home).exists() {
        return Mailbox::init(home, name, url, branch).await;
    }
    let existing = Mailbox::open(home)?;
    Mailbox::init(home, existing.name(), url, &existing.config.branch).await
}

/// Sets a key unless the person has.
fn fill(document: &mut DocumentMut, table: &str, key: &str, value: impl Into<Value>) {
    let table = document.entry(table).or_insert_with(toml_edit::table);
    if table.get(key).is_none() {
        table[key] = Item::Value(value.into());
    }
}
