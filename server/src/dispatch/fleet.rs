//! The daemons: their connections, offers and silences.
//!
//! Silence is measured in beats that this server was awake for, never by the clock, so neither a sleep nor a clock
//! that jumps can end a lease.

use std::collections::HashSet;
use std::sync::Arc;

use muster_engine::admission::Presence;
use muster_protocol::TaskStatus;
use muster_protocol::api::Daemon;
use muster_protocol::link::{Hello, Offer, ToDaemon};

use super::{Lock, State};
use crate::error::{Error, Result};
use crate::link::{Address, Contact, Link};
use crate::store::daemons::DaemonRow;

pub const BEATS_PER_LEASE: u32 = 4;

/// How long work that prefers a daemon waits for it to come back.
const BEATS_AWAY: u32 = 2;

#[derive(Default)]
pub(super) struct Peer {
    pub row: DaemonRow,
    pub link: Option<Arc<Link>>,
    /// The tasks that it announced or was given on that link.
    pub tasks: HashSet<String>,
    silent_beats: u32,
    /// It was cut off a moment ago, and is expected back.
    away: bool,
}

impl Peer {
    fn presence(&self) -> Presence {
        match (&self.link, &self.row.server) {
            _ if self.row.draining => Presence::Absent,
            (Some(_), _) => Presence::Here,
            (None, Some(_)) => Presence::Elsewhere,
            (None, None) if self.away => Presence::Away,
            (None, None) => Presence::Absent,
        }
    }

    /// It has been silent for a whole lease.
    pub fn is_gone(&self) -> bool {
        self.row.server.is_none() && self.silent_beats > BEATS_PER_LEASE
    }

    fn close(&mut self) {
        self.tasks.clear();
        if let Some(link) = self.link.take() {
            link.closed.cancel();
        }
    }
}

impl State {
    pub fn hello(&mut self, link: Arc<Link>, hello: Hello) {
        if link.closed.is_cancelled() {
            return;
        }
        let Hello { id, name, version, offer, leases, .. } = hello;
        let peer = self.peers.entry(id.clone()).or_default();
        peer.close();
        peer.link = Some(link.clone());
        peer.silent_beats = 0;
        peer.row.server = Some(self.app.id.clone());
        (peer.row.id, peer.row.name, peer.row.version) = (id.clone(), name, version);
        let heartbeat_ms = self.app.beat().as_millis() as u64;
        self.turn.sends.push((link.clone(), ToDaemon::Welcome { heartbeat_ms }));
        self.offer(&link, offer);

        let mut held = HashSet::new();
        for task in leases {
            let status = self.leased_to(&id, &task).map(|task| task.status);
            held.extend(status.map(|_| task.clone()));
            if status != Some(TaskStatus::Running) {
                self.turn.sends.push((link.clone(), ToDaemon::Stop { task }));
            }
        }
        self.peers.entry(id.clone()).or_default().tasks = held;
        self.doubt(self.admission.leases_of(&id).cloned().collect::<Vec<_>>());
    }

    pub fn offer(&mut self, link: &Arc<Link>, mut offer: Offer) {
        let now = self.now;
        let Some(peer) = self.peer_on(link) else { return };
        // A daemon that restarts has forgotten the usage limits that it met.
        for runtime in &mut offer.runtimes {
            let known = peer.row.offer.runtimes.iter().find(|known| known.name == runtime.name);
            let remembered = known.and_then(|known| known.limited_until).filter(|until| *until > now);
            runtime.limited_until = runtime.limited_until.max(remembered);
        }
        // A drain ends with the shutdown that it prepared.
        peer.row.draining &= offer.slots > 0;
        (peer.row.offer, peer.row.seen_at) = (offer, now);
        self.changed("projects");
        self.daemon_changed(&link.daemon);
    }

    pub fn disconnected(&mut self, link: &Arc<Link>) {
        let now = self.now;
        let Some(peer) = self.peer_on(link) else { return };
        peer.close();
        (peer.row.server, peer.row.seen_at, peer.away) = (None, now, true);
        self.changed("projects");
        self.daemon_changed(&link.daemon);
    }

    /// The id of the daemon with this id or name.
    pub fn daemon_id(&self, daemon: String) -> String {
        let named: Vec<_> = self.peers.values().filter(|peer| peer.row.name == daemon).collect();
        match named.as_slice() {
            [only] if !self.peers.contains_key(&daemon) => only.row.id.clone(),
            _ => daemon,
        }
    }

    /// Stops or resumes giving work to a daemon, and returns its name.
    pub fn drain(&mut self, id: &str, draining: bool) -> Result<String> {
        let unknown = || Error::NotFound(format!("there is no daemon `{id}`; `muster daemons` lists their ids"));
        let row = &mut self.peers.get_mut(id).ok_or_else(unknown)?.row;
        row.draining = draining;
        let name = row.name.clone();
        self.daemon_changed(id);
        Ok(name)
    }

    /// The daemons whose rows the next beat may write.
    pub(super) fn locks_for_beat(&self) -> Vec<Lock> {
        let is_overdue = |peer: &Peer| peer.row.server.is_some() && peer.silent_beats >= BEATS_PER_LEASE;
        let written = self.peers.iter().filter(|(_, peer)| peer.link.is_some() || is_overdue(peer));
        written.map(|(id, _)| Lock::Daemon(id.clone())).collect()
    }

    pub(super) fn beat(&mut self) {
        let mut overdue = vec![];
        for (id, peer) in &mut self.peers {
            let is_held = self.locks.holds_daemon(id);
            if peer.link.as_ref().is_some_and(|link| link.was_heard()) {
                (peer.silent_beats, peer.row.seen_at) = (0, self.now);
                // Writing the row again is how other servers learn that the daemon is alive.
                self.turn.daemons.extend((self.app.is_shared() && is_held).then(|| id.clone()));
                continue;
            }
            peer.silent_beats = peer.silent_beats.saturating_add(1);
            if peer.away && peer.silent_beats >= BEATS_AWAY {
                peer.away = false;
                self.admission.set_daemon(id, &peer.row.offer, peer.presence());
            }
            if peer.silent_beats > BEATS_PER_LEASE && (is_held || peer.row.server.is_none()) {
                peer.close();
                overdue.push((id.clone(), peer.row.server.take().is_some()));
            }
        }
        for (id, was_connected) in overdue {
            if was_connected {
                tracing::warn!(daemon = id, "a daemon has been silent for a whole lease");
                self.daemon_changed(&id);
            }
            self.doubt(self.admission.leases_of(&id).cloned().collect::<Vec<_>>());
        }
    }

    /// Takes in a daemon's row from the store.
    pub(super) fn adopt_daemon(&mut self, mut row: DaemonRow) {
        let peer = self.peers.entry(row.id.clone()).or_default();
        let (id, was_connected, mut is_outdated) = (row.id.clone(), peer.row.server.is_some(), false);
        if row.server.as_ref() != Some(&self.app.id) && self.app.is_shared() {
            peer.close();
            peer.away = row.server.is_none() && (peer.away || was_connected);
            let was_heard = row.server.is_some() || row.seen_at != peer.row.seen_at;
            peer.silent_beats = if was_heard { 0 } else { peer.silent_beats };
        } else if peer.link.is_none() && row.server.take().is_some() {
            // It was connected when this server stopped.
            (peer.away, is_outdated) = (true, self.app.is_shared());
        }
        peer.row = row;
        self.admission.set_daemon(&id, &peer.row.offer, peer.presence());
        if is_outdated {
            self.once_held(Lock::Daemon(id.clone()), |state| state.turn.daemons.extend([id]));
        }
    }

    pub fn daemons(&self) -> Vec<Daemon> {
        let describe = |row: &DaemonRow| {
            let mut runtimes = row.offer.runtimes.clone();
            for runtime in &mut runtimes {
                runtime.limited_until.take_if(|until| *until <= self.now);
            }
            Daemon {
                id: row.id.clone(),
                name: row.name.clone(),
                version: row.version.clone(),
                connected: row.server.is_some(),
                draining: row.draining,
                slots: row.offer.slots,
                running: self.admission.leases_of(&row.id).count() as u32,
                labels: row.offer.labels.clone(),
                runtimes,
                repos: row.offer.projects.iter().map(|offered| offered.repo.clone()).collect(),
                seen_at: row.seen_at,
            }
        };
        self.peers.values().map(|peer| describe(&peer.row)).collect()
    }

    /// The daemons that are connected, to any server.
    pub fn connected(&self) -> impl Iterator<Item = &DaemonRow> {
        self.peers.values().map(|peer| &peer.row).filter(|row| row.server.is_some())
    }

    /// The daemons that were cut off a moment ago.
    pub fn away(&self) -> impl Iterator<Item = &DaemonRow> {
        self.peers.values().filter(|peer| peer.away && peer.row.server.is_none()).map(|peer| &peer.row)
    }

    pub fn connected_here(&self) -> usize {
        self.peers.values().filter(|peer| peer.link.is_some()).count()
    }

    /// The connected daemons that `rank` accepts, lowest rank first, and among equals those connected here.
    pub fn contacts(&self, rank: impl Fn(&DaemonRow) -> Option<u8>) -> Vec<Contact> {
        let ranked = self.peers.values().filter_map(|peer| {
            let address = match &peer.link {
                Some(link) => Address::Here(link.clone()),
                None => Address::Elsewhere(peer.row.server.clone()?),
            };
            let order = (rank(&peer.row)?, peer.presence() == Presence::Absent, peer.link.is_none());
            Some((order, Contact { daemon: peer.row.id.clone(), address }))
        });
        let mut ranked: Vec<_> = ranked.collect();
        ranked.sort_by_key(|(order, _)| *order);
        ranked.into_iter().map(|(_, contact)| contact).collect()
    }

    /// The daemon, unless it has connected again since this link.
    fn peer_on(&mut self, link: &Arc<Link>) -> Option<&mut Peer> {
        self.peers.get_mut(&link.daemon).filter(|peer| peer.link.as_ref().is_some_and(|own| Arc::ptr_eq(own, link)))
    }

    pub(super) fn daemon_changed(&mut self, id: &str) {
        let Some(peer) = self.peers.get(id) else { return };
        self.admission.set_daemon(id, &peer.row.offer, peer.presence());
        self.turn.daemons.insert(id.into());
        self.changed(crate::signals::DAEMONS);
    }
}
