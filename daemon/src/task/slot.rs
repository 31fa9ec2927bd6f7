//! What a running task has to itself: a number, ports and a few folders. All of it is reused by the next task.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use muster_host::disk;
use muster_host::ports::{self, Ports};
use muster_protocol::GoalContext;

use super::place::Place;
use crate::{blocking, lock};

const PORTS: usize = 4;

pub struct Slots {
    folder: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    idle: BTreeMap<u32, Slot>,
    /// Slots that exist, idle or not.
    made: BTreeSet<u32>,
}

pub struct Slot {
    /// `MUSTER_SLOT`, from 0.
    pub number: u32,
    pub ports: Ports,
    pub temp: PathBuf,
    /// Where a task with no worktree runs.
    pub scratch: PathBuf,
    /// The files that a contract names. Tasks can only read them.
    pub material: PathBuf,
    pub evidence: PathBuf,
    /// Whether `material` or `evidence` may hold anything.
    pub has_files: bool,
    /// The last task's place in `scratch`, which the goal's next such task takes over.
    pub kept: Option<(Arc<GoalContext>, Arc<Place>)>,
}

impl Slots {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, state: Mutex::default() }
    }

    /// The free slot with the lowest number. Its folders are empty.
    pub async fn take(&self) -> io::Result<Slot> {
        let number = {
            let mut state = lock(&self.state);
            if let Some((_, slot)) = state.idle.pop_first() {
                return Ok(slot);
            }
            let number = (0..).find(|number| !state.made.contains(number)).unwrap_or_default();
            state.made.insert(number);
            number
        };
        let folder = self.folder.join(number.to_string());
        let made = async {
            let [temp, scratch, material, evidence] =
                ["tmp", "scratch", "material", "evidence"].map(|name| folder.join(name));
            let ports = ports::reserve(PORTS)?;
            let mut slot = Slot { number, ports, temp, scratch, material, evidence, has_files: true, kept: None };
            slot.clear().await.map(|()| slot)
        };
        made.await.inspect_err(|_| self.give_up(number))
    }

    pub async fn put_back(&self, mut slot: Slot) {
        match slot.clear().await {
            Ok(()) => drop(lock(&self.state).idle.insert(slot.number, slot)),
            // Its number stays taken, so that no task meets what is left there.
            Err(error) => tracing::warn!(slot = slot.number, %error, "cannot empty a slot's folders"),
        }
    }

    fn give_up(&self, number: u32) {
        lock(&self.state).made.remove(&number);
    }
}

impl Slot {
    /// Ports that were free long ago may be another program's by now.
    pub fn renew_ports(&mut self) -> io::Result<()> {
        self.ports = ports::reserve(PORTS)?;
        self.kept = None;
        Ok(())
    }

    async fn clear(&mut self) -> io::Result<()> {
        let used = if std::mem::take(&mut self.has_files) { 4 } else { 2 };
        for folder in &[&self.temp, &self.scratch, &self.material, &self.evidence][..used] {
            if !disk::is_empty(folder) {
                let folder = PathBuf::clone(folder);
                blocking(move || disk::empty(&folder)).await?;
            }
        }
        Ok(())
    }
}
