//! What the server has yet to receive, kept on disk so that tasks work on while it is away.
//!
//! Each task has one file from its start until the server acknowledges its report. The files are emptied and reused,
//! so a task creates none.

mod spool;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use muster_protocol::link::ToServer;
use muster_protocol::{EntryBody, Report};
use tokio::sync::Notify;

use crate::blobs::Blobs;
use crate::lock;
use crate::task::Checkpoint;
pub use spool::Parcel;
use spool::Spool;

/// A report that the server acknowledges within this time is durable there, and is never synced here.
const SYNC_AFTER: Duration = Duration::from_millis(50);

pub struct Outbox {
    folder: PathBuf,
    state: Mutex<State>,
    sendable: Notify,
    emptied: Notify,
}

#[derive(Default)]
struct State {
    spools: BTreeMap<String, Spool>,
    spare: Vec<Arc<File>>,
    /// Reports of tasks that could not be given a file.
    unwritten: Vec<(Box<Report>, bool)>,
}

/// A task that was running when the daemon last ended.
pub struct Unfinished {
    pub task: String,
    pub fence: i64,
    pub checkpoint: Option<Box<Checkpoint>>,
}

impl Outbox {
    pub fn open(folder: PathBuf) -> io::Result<(Self, Vec<Unfinished>)> {
        let (mut state, mut unfinished) = (State::default(), Vec::new());
        for entry in fs::read_dir(&folder)? {
            let file = open_file(&entry?.path())?;
            let Some((task, mut spool)) = Spool::load(file.clone())? else {
                state.spare.push(file);
                continue;
            };
            if spool.report.is_none() {
                let checkpoint = spool.checkpoint.take();
                unfinished.push(Unfinished { task: task.clone(), fence: spool.fence, checkpoint });
            }
            state.spools.insert(task, spool);
        }
        Ok((Self { folder, state: Mutex::new(state), sendable: Notify::new(), emptied: Notify::new() }, unfinished))
    }

    /// The tasks that are running, or whose report the server has not acknowledged.
    pub fn tasks(&self) -> Vec<String> {
        let state = lock(&self.state);
        state.spools.keys().chain(state.unwritten.iter().map(|(report, _)| &report.task)).cloned().collect()
    }

    pub fn has(&self, task: &str) -> bool {
        lock(&self.state).spools.contains_key(task)
    }

    pub fn start(&self, task: &str, fence: i64) -> io::Result<()> {
        let mut state = lock(&self.state);
        let file = match state.spare.pop() {
            Some(file) => file,
            None => {
                let file = open_file(&self.folder.join(uuid::Uuid::new_v4().simple().to_string()))?;
                File::open(&self.folder)?.sync_all()?;
                file
            }
        };
        let spool = Spool::start(file.clone(), task, fence).inspect_err(|_| state.spare.push(file))?;
        state.spools.insert(task.into(), spool);
        Ok(())
    }

    fn write(&self, task: &str, write: impl FnOnce(&mut Spool) -> io::Result<()>) -> io::Result<()> {
        let written = lock(&self.state).spools.get_mut(task).map_or(Ok(()), write);
        self.sendable.notify_one();
        written
    }

    pub fn add_entry(&self, task: &str, body: EntryBody) -> io::Result<()> {
        self.write(task, |spool| spool.add_entry(body))
    }

    pub fn add_parcel(&self, task: &str, parcel: Parcel) -> io::Result<()> {
        self.write(task, |spool| spool.add_parcel(parcel))
    }

    pub fn add_checkpoint(&self, task: &str, checkpoint: Checkpoint) -> io::Result<()> {
        self.write(task, |spool| spool.add_checkpoint(checkpoint))
    }

    /// Ends a task. The report goes out at once, and is synced unless the server is quicker.
    pub fn add_report(self: &Arc<Self>, report: Report) {
        let (task, report) = (report.task.clone(), Box::new(report));
        let mut state = lock(&self.state);
        match state.spools.get_mut(&task) {
            Some(spool) => {
                if let Err(error) = spool.add_report(report) {
                    tracing::warn!(task, %error, "cannot write a report to the outbox; it is kept in memory");
                }
            }
            None => state.unwritten.push((report, false)),
        }
        drop(state);
        self.sendable.notify_one();
        let outbox = self.clone();
        tokio::spawn(async move {
            tokio::time::sleep(SYNC_AFTER).await;
            outbox.sync(&task).await;
        });
    }

    /// Makes all that was added for `task` survive a power cut.
    pub async fn sync(&self, task: &str) {
        let Some(file) = lock(&self.state).spools.get(task).map(|spool| spool.file.clone()) else { return };
        if let Ok(Err(error)) = tokio::task::spawn_blocking(move || file.sync_data()).await {
            tracing::warn!(task, %error, "cannot sync the outbox");
        }
    }

    /// The server has the task's entries up to `n`.
    pub fn acknowledge(&self, task: &str, n: u64) {
        if lock(&self.state).spools.get_mut(task).is_some_and(|spool| spool.acknowledge(n)) {
            self.sendable.notify_one();
        }
    }

    /// The server has the task's report.
    pub fn forget(&self, task: &str) {
        let mut state = lock(&self.state);
        state.unwritten.retain(|(report, _)| report.task != task);
        if state.spools.get(task).is_some_and(|spool| spool.report.is_some())
            && let Some(spool) = state.spools.remove(task)
            && spool.file.set_len(0).is_ok()
        {
            state.spare.push(spool.file);
        }
        self.emptied.notify_one();
    }

    /// For a new connection: all that is not acknowledged goes out again.
    pub fn rewind(&self) {
        let mut state = lock(&self.state);
        state.spools.values_mut().for_each(Spool::rewind);
        state.unwritten.iter_mut().for_each(|(_, sent)| *sent = false);
    }

    /// The next message of each task that has one. Waits until there is any; a cancelled call loses nothing.
    pub async fn take(&self, blobs: &Blobs) -> Vec<ToServer> {
        loop {
            let messages = lock(&self.state).take(blobs);
            if !messages.is_empty() {
                return messages;
            }
            self.sendable.notified().await;
        }
    }

    /// Waits until the server has everything.
    pub async fn empty(&self) {
        while !self.tasks().is_empty() {
            self.emptied.notified().await;
        }
    }
}

impl State {
    fn take(&mut self, blobs: &Blobs) -> Vec<ToServer> {
        let spooled = self.spools.iter_mut().filter_map(|(task, spool)| spool.next(task, blobs));
        let unwritten = self
            .unwritten
            .iter_mut()
            .filter_map(|(report, sent)| (!std::mem::replace(sent, true)).then(|| ToServer::Report(report.clone())));
        spooled.chain(unwritten).collect()
    }
}

fn open_file(path: &Path) -> io::Result<Arc<File>> {
    File::options().read(true).append(true).create(true).mode(0o600).open(path).map(Arc::new)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn line(text: &str) -> EntryBody {
        EntryBody::Output { text: text.into(), stderr: false }
    }

    /// All that the outbox would send now: entries' numbers, and 0 for a report.
    fn drain(outbox: &Outbox) -> Vec<u64> {
        let blobs = Blobs::new(PathBuf::new());
        let batches = std::iter::repeat_with(|| lock(&outbox.state).take(&blobs)).take_while(|batch| !batch.is_empty());
        let numbers = |message| match message {
            ToServer::Output { entries, .. } => entries.iter().map(|entry| entry.n).collect(),
            _ => vec![0],
        };
        batches.flatten().flat_map(numbers).collect()
    }

    #[tokio::test]
    async fn only_what_is_not_acknowledged_is_sent_again_and_the_report_comes_last() {
        let folder = tempfile::tempdir().unwrap();
        let outbox = Arc::new(Outbox::open(folder.path().into()).unwrap().0);
        outbox.start("g-1", 1).unwrap();
        outbox.add_entry("g-1", line("one")).unwrap();
        assert_eq!(drain(&outbox), [1]);
        outbox.acknowledge("g-1", 1);
        outbox.add_entry("g-1", line("two")).unwrap();
        outbox.add_report(Report { task: "g-1".into(), ..Report::default() });
        assert_eq!(drain(&outbox), [2, 0]);
        outbox.rewind();
        assert_eq!(drain(&outbox), [2, 0]);

        outbox.forget("g-1");
        outbox.start("g-2", 1).unwrap();
        assert_eq!(outbox.tasks(), ["g-2"]);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1, "the file is reused");
    }

    #[test]
    fn a_silent_server_is_sent_a_bounded_amount() {
        let folder = tempfile::tempdir().unwrap();
        let (outbox, _) = Outbox::open(folder.path().into()).unwrap();
        outbox.start("g-1", 1).unwrap();
        (0..6).for_each(|_| outbox.add_entry("g-1", line(&"x".repeat(1 << 20))).unwrap());
        assert_eq!(drain(&outbox), [1, 2, 3, 4]);
        outbox.acknowledge("g-1", 2);
        assert_eq!(drain(&outbox), [5, 6]);
    }

    #[test]
    fn a_line_that_a_crash_cut_short_is_dropped() {
        let folder = tempfile::tempdir().unwrap();
        let (outbox, _) = Outbox::open(folder.path().into()).unwrap();
        outbox.start("g-1", 7).unwrap();
        outbox.add_entry("g-1", line("whole")).unwrap();
        (&*lock(&outbox.state).spools["g-1"].file).write_all(b"{\"entry\":{\"n\":2,").unwrap();

        let (outbox, unfinished) = Outbox::open(folder.path().into()).unwrap();
        assert_eq!((unfinished[0].task.as_str(), unfinished[0].fence), ("g-1", 7));
        outbox.add_entry("g-1", line("after the restart")).unwrap();
        assert_eq!(drain(&outbox), [1, 2]);
    }
}
