//! The daemons, indexed by project and by free slots.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use muster_protocol::link::Offer;
use muster_protocol::{Millis, Route, Routing, RuntimeInfo};

use super::Wants;
use super::routing::{self, has_quota};

/// How a daemon stands toward this server.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Presence {
    /// Connected to this server, which alone gives it work.
    Here,
    /// Connected to another server.
    Elsewhere,
    /// Cut off a moment ago. Work that only it can do keeps waiting for it.
    Away,
    /// Gone, draining or shutting down.
    #[default]
    Absent,
}

#[derive(Default)]
pub(super) struct Machine {
    pub offer: Offer,
    presence: Presence,
    leases: BTreeSet<String>,
    by_runtime: HashMap<String, u32>,
}

impl Machine {
    fn free(&self) -> usize {
        (self.offer.slots as usize).saturating_sub(self.leases.len())
    }

    fn is_present(&self) -> bool {
        self.presence != Presence::Absent && self.offer.slots > 0
    }

    fn has_labels(&self, wants: &Wants) -> bool {
        wants.demand.labels.iter().all(|label| self.offer.labels.iter().any(|own| own.eq_ignore_ascii_case(label)))
    }

    fn has_room_on(&self, runtime: &RuntimeInfo) -> bool {
        runtime.max_concurrent.is_none_or(|limit| self.by_runtime.get(&runtime.name).copied().unwrap_or(0) < limit)
    }
}

#[derive(Default)]
struct Project {
    present: BTreeSet<String>,
    /// The daemons here that have a free slot, emptiest first.
    free: BTreeSet<(Reverse<usize>, String)>,
}

#[derive(Default)]
pub(super) struct Fleet {
    machines: HashMap<String, Machine>,
    projects: HashMap<String, Project>,
    free_here: usize,
    /// Rises whenever what the daemons offer changes.
    pub epoch: u64,
}

impl Fleet {
    pub fn set(&mut self, id: &str, offer: &Offer, presence: Presence) {
        let old = self.machines.entry(id.into()).or_default();
        if old.offer == *offer && old.presence == presence {
            return;
        }
        for offered in &old.offer.projects {
            self.projects.entry(offered.project.clone()).or_default().present.remove(id);
        }
        self.change(id, |machine| (machine.offer, machine.presence) = (offer.clone(), presence));
        if self.machines[id].is_present() {
            for offered in &offer.projects {
                self.projects.entry(offered.project.clone()).or_default().present.insert(id.into());
            }
        }
        self.epoch += 1;
    }

    pub fn lease(&mut self, daemon: &str, task: &str, runtime: Option<&str>) {
        self.machines.entry(daemon.into()).or_default();
        self.change(daemon, |machine| {
            machine.leases.insert(task.into());
            if let Some(runtime) = runtime {
                *machine.by_runtime.entry(runtime.into()).or_default() += 1;
            }
        });
    }

    pub fn release(&mut self, daemon: &str, task: &str, runtime: Option<&str>) {
        self.change(daemon, |machine| {
            machine.leases.remove(task);
            if let Some(count) = runtime.and_then(|runtime| machine.by_runtime.get_mut(runtime)) {
                *count -= 1;
            }
        });
    }

    /// Changes a daemon and keeps the index of free slots true.
    fn change(&mut self, id: &str, change: impl FnOnce(&mut Machine)) {
        let Some(machine) = self.machines.get_mut(id) else { return };
        let mut index = |machine: &Machine, listed: bool| {
            let free = machine.free();
            if machine.presence != Presence::Here || free == 0 {
                return;
            }
            self.free_here = if listed { self.free_here + free } else { self.free_here - free };
            for offered in &machine.offer.projects {
                let daemons = &mut self.projects.entry(offered.project.clone()).or_default().free;
                let key = (Reverse(free), id.to_owned());
                if listed {
                    daemons.insert(key);
                } else {
                    daemons.remove(&key);
                }
            }
        };
        index(machine, false);
        change(machine);
        index(machine, true);
    }

    pub fn leases_of(&self, daemon: &str) -> impl Iterator<Item = &String> {
        self.machines.get(daemon).into_iter().flat_map(|machine| &machine.leases)
    }

    pub fn free_slots(&self) -> usize {
        self.free_here
    }

    pub fn present(&self) -> impl Iterator<Item = &Machine> {
        self.machines.values().filter(|machine| machine.is_present())
    }

    /// The daemon, if it is present and offers the project.
    fn offering(&self, id: &str, wants: &Wants) -> Option<&Machine> {
        let listed = self.projects.get(&wants.project).is_some_and(|project| project.present.contains(id));
        let machine = self.machines.get(id)?;
        (listed || (machine.is_present() && machine.offer.any_repo && id == wants.origin)).then_some(machine)
    }

    fn preferred<'a>(&'a self, wants: &'a Wants) -> Option<(&'a String, &'a Machine)> {
        let id = wants.demand.prefer_daemon.as_ref()?;
        Some((id, self.offering(id, wants)?))
    }

    /// The routes that a lane may take (none for a command), or what it waits for; and when a quota's reset makes
    /// that answer stale.
    pub fn routes(&self, table: &Routing, wants: &Wants, now: Millis) -> (Result<Vec<Route>, String>, Option<Millis>) {
        let mut machines: Vec<&Machine> = match self.preferred(wants).filter(|_| wants.demand.pinned) {
            Some((_, machine)) => vec![machine],
            None => {
                let listed = self.projects.get(&wants.project).into_iter().flat_map(|project| &project.present);
                listed.filter_map(|id| self.machines.get(id)).chain(self.offering(&wants.origin, wants)).collect()
            }
        };
        if machines.is_empty() {
            return (Err("a daemon that offers this repository".into()), None);
        }
        machines.retain(|machine| machine.has_labels(wants));
        if machines.is_empty() {
            return (Err(format!("a daemon with the labels {}", wants.demand.labels.join(", "))), None);
        }
        let Some(agent) = &wants.demand.agent else { return (Ok(vec![]), None) };
        let runtimes: Vec<_> = machines.iter().flat_map(|machine| &machine.offer.runtimes).collect();
        let stale_at = runtimes.iter().filter_map(|runtime| runtime.limited_until).filter(|at| *at > now).min();
        (routing::routes(table, agent, &runtimes, now), stale_at)
    }

    /// A free slot here for a lane, on the first of its routes that has room.
    pub fn fit(&self, wants: &Wants, routes: &[Route], now: Millis) -> Option<(String, Option<Route>)> {
        if routes.is_empty() {
            return self.find(wants, |_| true).map(|id| (id, None));
        }
        routes.iter().find_map(|route| {
            let id = self.find(wants, |machine| {
                let mut runtimes = machine.offer.runtimes.iter();
                runtimes.any(|own| own.name == route.runtime && has_quota(own, now) && machine.has_room_on(own))
            })?;
            Some((id, Some(route.clone())))
        })
    }

    fn find(&self, wants: &Wants, can_run: impl Fn(&Machine) -> bool) -> Option<String> {
        let suits = |machine: &Machine| machine.free() > 0 && machine.has_labels(wants) && can_run(machine);
        if let Some((id, machine)) = self.preferred(wants) {
            match (suits(machine), machine.presence) {
                (true, Presence::Here) => return Some(id.clone()),
                // Its own server is woken by the same commit.
                (true, Presence::Elsewhere) => return None,
                _ if wants.demand.pinned => return None,
                _ => {}
            }
        }
        let free = self.projects.get(&wants.project).into_iter().flat_map(|project| &project.free).map(|(_, id)| id);
        let origin = self.offering(&wants.origin, wants).filter(|machine| machine.presence == Presence::Here);
        let mut candidates = free.chain(origin.map(|_| &wants.origin));
        candidates.find(|id| self.machines.get(*id).is_some_and(suits)).cloned()
    }
}
