//! One task's file in the outbox: JSON lines that are only appended, and how far the server has them.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::sync::Arc;

use muster_protocol::link::ToServer;
use muster_protocol::{Commit, Entry, EntryBody, Report};
use serde::{Deserialize, Serialize};

use crate::blobs::Blobs;
use crate::task::Checkpoint;

/// How many bytes of entries make a message.
const BATCH: u64 = 256 << 10;
/// How many bytes may be sent and not yet acknowledged.
const WINDOW: u64 = 4 << 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Record {
    Start { task: String, fence: i64 },
    Checkpoint(Box<Checkpoint>),
    Entry(Entry),
    Parcel(Parcel),
    Report(Box<Report>),
}

/// A blob that must reach the server before the report.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Parcel {
    pub sha256: String,
    /// Set when the blob is a git bundle of this commit.
    pub bundle_of: Option<Commit>,
}

/// What has gone out on the present connection.
#[derive(Default)]
struct Cursor {
    offset: u64,
    /// The last entry and the end of each message that is not yet acknowledged.
    in_flight: VecDeque<(u64, u64)>,
    parcel: usize,
    /// `None` once the parcel's last chunk has gone.
    parcel_offset: Option<u64>,
    reported: bool,
}

pub struct Spool {
    pub file: Arc<File>,
    pub fence: i64,
    /// The latest one, in a spool that was read back.
    pub checkpoint: Option<Box<Checkpoint>>,
    pub report: Option<Box<Report>>,
    parcels: Vec<Parcel>,
    length: u64,
    entries: u64,
    entries_end: u64,
    stored: u64,
    sent: Cursor,
}

impl Spool {
    fn empty(file: Arc<File>, fence: i64) -> Self {
        let sent = Cursor { parcel_offset: Some(0), ..Cursor::default() };
        let parcels = Vec::new();
        Self {
            file,
            fence,
            checkpoint: None,
            report: None,
            parcels,
            length: 0,
            entries: 0,
            entries_end: 0,
            stored: 0,
            sent,
        }
    }

    /// Begins a task in an empty file.
    pub fn start(file: Arc<File>, task: &str, fence: i64) -> io::Result<Self> {
        let mut spool = Self::empty(file, fence);
        spool.append(&Record::Start { task: task.into(), fence })?;
        spool.stored = spool.length;
        spool.rewind();
        Ok(spool)
    }

    /// Reads a file back, cutting off a last line that a crash left unfinished. `None` if it holds no task.
    pub fn load(file: Arc<File>) -> io::Result<Option<(String, Self)>> {
        let mut reader = BufReader::new(&*file);
        let (mut spool, mut id) = (Self::empty(file.clone(), 0), None);
        while let Some((record, length)) = read_record(&mut reader)? {
            spool.length += length;
            match record {
                Record::Start { task, fence } => (id, spool.fence) = (Some(task), fence),
                Record::Checkpoint(checkpoint) => spool.checkpoint = Some(checkpoint),
                Record::Entry(entry) => (spool.entries, spool.entries_end) = (entry.n, spool.length),
                Record::Parcel(parcel) => spool.parcels.push(parcel),
                Record::Report(report) => spool.report = Some(report),
            }
        }
        file.set_len(if id.is_some() { spool.length } else { 0 })?;
        Ok(id.map(|id| (id, spool)))
    }

    fn append(&mut self, record: &Record) -> io::Result<()> {
        let mut line = serde_json::to_vec(record)?;
        line.push(b'\n');
        if let Err(error) = (&*self.file).write_all(&line) {
            // A full disk may have taken half a line.
            self.file.set_len(self.length)?;
            return Err(error);
        }
        self.length += line.len() as u64;
        Ok(())
    }

    pub fn add_entry(&mut self, body: EntryBody) -> io::Result<()> {
        let at = jiff::Timestamp::now().as_millisecond();
        self.append(&Record::Entry(Entry { n: self.entries + 1, at, body }))?;
        self.entries += 1;
        self.entries_end = self.length;
        Ok(())
    }

    pub fn add_checkpoint(&mut self, checkpoint: Checkpoint) -> io::Result<()> {
        self.append(&Record::Checkpoint(Box::new(checkpoint)))
    }

    pub fn add_parcel(&mut self, parcel: Parcel) -> io::Result<()> {
        if !self.parcels.contains(&parcel) {
            self.append(&Record::Parcel(parcel.clone()))?;
            self.parcels.push(parcel);
        }
        Ok(())
    }

    /// The report is sent even if it cannot be written.
    pub fn add_report(&mut self, report: Box<Report>) -> io::Result<()> {
        self.report = Some(report.clone());
        self.append(&Record::Report(report))
    }

    /// The server has the entries up to `n`. Says whether more are waiting.
    pub fn acknowledge(&mut self, n: u64) -> bool {
        while let Some((_, end)) = self.sent.in_flight.pop_front_if(|(last, _)| *last <= n) {
            self.stored = end;
        }
        self.sent.offset < self.entries_end
    }

    /// Starts again from what the server is known to have.
    pub fn rewind(&mut self) {
        self.sent = Cursor { offset: self.stored, parcel_offset: Some(0), ..Cursor::default() };
    }

    /// The next message for the server: entries, then blobs, and the report last.
    pub fn next(&mut self, task: &str, blobs: &Blobs) -> Option<ToServer> {
        if self.sent.offset < self.entries_end {
            if self.sent.offset - self.stored >= WINDOW {
                return None;
            }
            match self.read_entries() {
                Ok(entries) => return Some(ToServer::Output { task: task.into(), entries }),
                Err(error) => {
                    tracing::error!(task, %error, "cannot read the outbox; the transcript will be incomplete");
                    self.sent.offset = self.entries_end;
                }
            }
        }
        self.next_parcel(blobs).or_else(|| {
            let report = self.report.as_ref().filter(|_| !self.sent.reported)?.clone();
            self.sent.reported = true;
            Some(ToServer::Report(report))
        })
    }

    fn read_entries(&mut self) -> io::Result<Vec<Entry>> {
        let end = self.entries_end.min(self.sent.offset + BATCH);
        let mut reader = BufReader::new(&*self.file);
        reader.get_mut().seek(SeekFrom::Start(self.sent.offset))?;
        let mut entries = Vec::new();
        while self.sent.offset < end || entries.is_empty() {
            let (record, length) = read_record(&mut reader)?.ok_or(io::ErrorKind::InvalidData)?;
            self.sent.offset += length;
            if let Record::Entry(entry) = record {
                entries.push(entry);
            }
        }
        self.sent.in_flight.extend(entries.last().map(|entry| (entry.n, self.sent.offset)));
        Ok(entries)
    }

    fn next_parcel(&mut self, blobs: &Blobs) -> Option<ToServer> {
        loop {
            let Parcel { sha256, bundle_of } = self.parcels.get(self.sent.parcel)?.clone();
            let whole = match self.sent.parcel_offset.map(|offset| blobs.chunk(&sha256, offset)) {
                Some(Ok((chunk, next))) => {
                    self.sent.parcel_offset = next;
                    return Some(ToServer::Blob(chunk));
                }
                Some(Err(error)) => {
                    tracing::error!(sha256, %error, "cannot read a file that the server should get");
                    false
                }
                None => true,
            };
            self.sent.parcel += 1;
            self.sent.parcel_offset = Some(0);
            if let Some(commit) = bundle_of.filter(|_| whole) {
                return Some(ToServer::Bundle { commit, sha256 });
            }
        }
    }
}

/// The next record and its length; `None` at the end, or at a line that is not whole.
fn read_record(reader: &mut impl BufRead) -> io::Result<Option<(Record, u64)>> {
    let mut line = Vec::new();
    reader.read_until(b'\n', &mut line)?;
    let record = line.strip_suffix(b"\n").and_then(|json| serde_json::from_slice(json).ok());
    Ok(record.map(|record| (record, line.len() as u64)))
}
