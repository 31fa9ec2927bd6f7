//! The store's files. Anyone who can push may have written them, so no link is followed and each file is checked.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::envelope::{whole_seconds, words};
use crate::error::{At, require};
use crate::names::{self, check_id, check_name};
use crate::{Error, Mail, Result, files};

/// Below this many files, starting a thread costs more than it saves.
const FILES_PER_THREAD: usize = 500;

words!(State { New = "new", Read = "cur", Done = "done" });

impl State {
    pub const OPEN: [Self; 2] = [Self::New, Self::Read];
    pub const ALL: [Self; 3] = [Self::New, Self::Read, Self::Done];
}

/// A file that is not mail, and why.
#[derive(Debug, Clone, Serialize)]
pub struct Skipped {
    pub path: PathBuf,
    pub reason: String,
}

#[derive(Debug, Default)]
pub struct Listing {
    /// Oldest first.
    pub mail: Vec<(State, Mail)>,
    pub skipped: Vec<Skipped>,
}

/// The store's work tree, held under this machine's lock until dropped.
pub struct Store {
    pub(crate) root: PathBuf,
    pub(crate) branch: String,
    /// Whether there is something to commit.
    pub(crate) changed: AtomicBool,
    _lock: files::Lock,
}

impl Store {
    pub(crate) async fn open(root: PathBuf, branch: &str) -> Result<Self> {
        let lock = files::lock(root.join(".git/muster.lock")).await?;
        let store = Self { root, branch: branch.into(), changed: AtomicBool::new(false), _lock: lock };
        store.recover().await?;
        Ok(store)
    }

    /// Puts `mail` in its recipient's mailbox, and returns the file.
    pub fn deliver(&self, mail: &Mail) -> Result<PathBuf> {
        require!(!self.holds(&mail.to, &mail.id), "the mailbox {} already has a message {}", mail.to, mail.id);
        let path = self.folder(&["mailboxes", &mail.to, State::New.as_str()])?.join(format!("{}.json", mail.id));
        files::write(&path, mail.text())?;
        Ok(path)
    }

    /// Whether a mailbox has a file with this id, in any state.
    pub fn holds(&self, name: &str, id: &str) -> bool {
        self.locate(name, id).is_some()
    }

    pub fn get(&self, name: &str, id: &str) -> Result<(State, Mail)> {
        let (state, path) = self.require(name, id)?;
        let mail = load(&path, name).map_err(|reason| Error::Invalid(format!("{id} cannot be read: {reason}")))?;
        Ok((state, mail))
    }

    /// Moves a message forward to `state`; one that is already there, or further, stays.
    pub fn advance(&self, name: &str, id: &str, state: State) -> Result<()> {
        let (current, path) = self.require(name, id)?;
        if (current as u8) < state as u8 {
            let target = self.folder(&["mailboxes", name, state.as_str()])?.join(format!("{id}.json"));
            fs::rename(&path, target).at(&path)?;
        }
        Ok(())
    }

    /// The mail in `states`. Of two files with one id, the one that is further on counts.
    pub fn list(&self, name: &str, states: &[State]) -> Listing {
        let mut listing = Listing::default();
        let mut further = HashSet::new();
        let mut found = Vec::new();
        for state in State::ALL.into_iter().rev() {
            let paths = self.entries(&["mailboxes", name, state.as_str()]).unwrap_or_else(|error| {
                let path = self.root.join("mailboxes").join(name).join(state.as_str());
                listing.skipped.push(Skipped { path, reason: error.to_string() });
                Vec::new()
            });
            for path in paths {
                let repeated = !further.insert(path.file_name().unwrap_or_default().to_owned());
                match (states.contains(&state), repeated) {
                    (true, true) => listing.skipped.push(Skipped { path, reason: "its id is repeated".into() }),
                    (true, false) => found.push((state, path)),
                    (false, _) => {}
                }
            }
        }
        listing.mail.reserve(found.len());
        for (loaded, (state, path)) in load_all(&found, name).zip(found) {
            match loaded {
                Ok(mail) => listing.mail.push((state, mail)),
                Err(reason) => listing.skipped.push(Skipped { path, reason: reason.to_string() }),
            }
        }
        listing.mail.sort_by(|(_, a), (_, b)| a.id.cmp(&b.id));
        listing
    }

    /// Each mailbox with its numbers of unread and read files.
    pub fn counts(&self) -> Vec<(String, usize, usize)> {
        let count =
            |name: &str, state: State| self.entries(&["mailboxes", name, state.as_str()]).map_or(0, |all| all.len());
        let folders = self.entries(&["mailboxes"]).unwrap_or_default();
        let names =
            folders.iter().filter_map(|path| path.file_name()?.to_str()).filter(|name| check_name(name).is_ok());
        names.map(|name| (name.to_owned(), count(name, State::New), count(name, State::Read))).collect()
    }

    /// Records an event in a file of its own, so that two machines never write the same one.
    pub fn audit(&self, event: &str, mut fields: Value) -> Result<()> {
        let now = Timestamp::now();
        fields["schema"] = json!("agent-relay/audit@1");
        fields["event"] = json!(event);
        fields["at"] = json!(whole_seconds(now));
        fields["host"] = json!(names::host());
        self.put(&["audit", &now.strftime("%Y-%m-%d").to_string()], &format!("{}-{event}", names::new_id(now)), &fields)
    }

    pub(crate) fn put(&self, folder: &[&str], stem: &str, value: &impl Serialize) -> Result<()> {
        files::write(&self.folder(folder)?.join(format!("{stem}.json")), &files::to_json(value)?)
    }

    pub(crate) fn remove(&self, path: &Path) -> Result<()> {
        self.changed.store(true, Ordering::Relaxed);
        files::remove(path)
    }

    /// The JSON files of a folder that read as `T`, by name. The others are logged and left out.
    pub(crate) fn read_all<T: DeserializeOwned>(&self, folder: &[&str]) -> Vec<(String, T)> {
        let skip = |path: &Path, error: Error| tracing::warn!("skipped {}: {error}", path.display());
        let paths = self.entries(folder).map_err(|error| skip(&self.root, error)).unwrap_or_default();
        let read = |path: &PathBuf| {
            Some((files::json_stem(path)?.to_owned(), files::read_json(path).map_err(|error| skip(path, error)).ok()?))
        };
        paths.iter().filter_map(read).collect()
    }

    pub(crate) fn entries(&self, folder: &[&str]) -> Result<Vec<PathBuf>> {
        files::real_folder(&self.root, folder)?.map_or(Ok(Vec::new()), |folder| files::entries(&folder))
    }

    /// Makes a folder. A link or file in its place is removed: it would lead out of the store or block all mail.
    fn folder(&self, parts: &[&str]) -> Result<PathBuf> {
        self.changed.store(true, Ordering::Relaxed);
        let mut path = self.root.clone();
        for part in parts {
            path.push(part);
            if fs::symlink_metadata(&path).is_ok_and(|found| !found.is_dir()) {
                tracing::warn!("removed {}: a link or file stood where a folder belongs", path.display());
                files::remove(&path)?;
            }
        }
        fs::create_dir_all(&path).at(&path)?;
        Ok(path)
    }

    fn require(&self, name: &str, id: &str) -> Result<(State, PathBuf)> {
        check_id(id)?;
        self.locate(name, id).ok_or_else(|| {
            Error::Invalid(format!("the mailbox {name} has no message {id}; `muster relay inbox` lists its mail"))
        })
    }

    pub(crate) fn locate(&self, name: &str, id: &str) -> Option<(State, PathBuf)> {
        State::ALL.into_iter().rev().find_map(|state| {
            let folder = files::real_folder(&self.root, &["mailboxes", name, state.as_str()]).ok()??;
            let path = folder.join(format!("{id}.json"));
            fs::symlink_metadata(&path).is_ok().then_some((state, path))
        })
    }
}

fn load(path: &Path, mailbox: &str) -> Result<Mail> {
    let mail = Mail::try_from(files::read_text(path)?)?;
    require!(files::json_stem(path) == Some(&mail.id), "it is misfiled: its id is {}", mail.id);
    require!(mail.to == mailbox, "it is misfiled: it is addressed to {}", mail.to);
    Ok(mail)
}

fn load_all(found: &[(State, PathBuf)], mailbox: &str) -> impl Iterator<Item = Result<Mail>> + use<> {
    let load_part = |part: &[(State, PathBuf)]| part.iter().map(|(_, path)| load(path, mailbox)).collect::<Vec<_>>();
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let mut parts = found.chunks(found.len().div_ceil(cores).max(FILES_PER_THREAD));
    let first = parts.next().unwrap_or_default();
    let loaded = std::thread::scope(|scope| {
        let others: Vec<_> = parts.map(|part| scope.spawn(move || load_part(part))).collect();
        let mut loaded = vec![load_part(first)];
        loaded.extend(
            others.into_iter().map(|part| part.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))),
        );
        loaded
    });
    loaded.into_iter().flatten()
}
