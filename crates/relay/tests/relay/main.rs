//! Mailboxes on a real bare remote, and signatures against the real `ssh-keygen`.
#![allow(clippy::unwrap_used)]

mod policy;
mod signatures;
mod store;

use std::path::{Path, PathBuf};
use std::process::Command;

use muster_relay::{Envelope, Kind, Mail, Mailbox, State};
use tempfile::TempDir;

/// A scratch folder with a bare remote in it.
struct World(TempDir);

impl World {
    fn new() -> Self {
        let world = Self(TempDir::new().unwrap());
        git(world.0.path(), &["init", "--quiet", "--bare", "remote.git"]);
        world
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    async fn join(&self, name: &str) -> Mailbox {
        Mailbox::init(&self.path(name), name, self.path("remote.git").to_str(), "mailbox").await.unwrap()
    }

    /// The mailbox `name` with more settings.
    fn configure(&self, name: &str, settings: &str) -> Mailbox {
        let text = format!("agent = \"{name}\"\nbranch = \"mailbox\"\n{settings}");
        std::fs::write(Mailbox::config_file(&self.path(name)), text).unwrap();
        Mailbox::open(&self.path(name)).unwrap()
    }

    fn repository(&self, name: &str) -> PathBuf {
        git(self.0.path(), &["init", "--quiet", "--initial-branch=main", name]);
        git(&self.path(name), &["commit", "--quiet", "--allow-empty", "--message=start"]);
        self.path(name)
    }
}

fn git(folder: &Path, args: &[&str]) -> String {
    let mut command = Command::new("git");
    command.current_dir(folder).env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
    let output =
        command.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]).args(args).output().unwrap();
    assert!(output.status.success(), "git {args:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

fn note(from: &str, to: &str, subject: &str) -> Envelope {
    Envelope::new(from, to, Kind::Note, subject, "")
}

async fn post(from: &Mailbox, envelope: Envelope) -> Mail {
    let store = from.store().await.unwrap();
    let mail = from.send(&store, envelope, None).unwrap();
    store.sync().await.unwrap();
    mail
}

/// The subjects of the mail in `states`, after a sync.
async fn subjects(mailbox: &Mailbox, states: &[State]) -> Vec<String> {
    let store = mailbox.store().await.unwrap();
    store.sync().await.unwrap();
    store.list(mailbox.name(), states).mail.iter().map(|(_, mail)| mail.subject.clone()).collect()
}
