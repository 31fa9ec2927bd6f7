//! Which queued task starts next, where, and on which runtime: every rule that spans goals.
//!
//! Tasks that ask for the same thing share a *lane*, so a pass costs the number of distinct demands and the tasks that
//! it places, however many tasks wait.

mod claims;
mod fleet;
mod queue;
mod routing;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use muster_protocol::{Budget, Complexity, Demand, Millis, Route, Routing, Task, TaskStatus, Usage};

pub use claims::{Claims, Hold};
use fleet::Fleet;
pub use fleet::Presence;
use queue::{LaneId, Queue, Wants};

/// The length of a UTC day.
pub const DAY: Millis = 86_400_000;

/// What admission must know of a goal.
#[derive(Debug, Clone, Copy)]
pub struct GoalFacts<'a> {
    pub id: &'a str,
    pub project: &'a str,
    /// The daemon that was asked about the repository.
    pub origin: &'a str,
    pub paused: bool,
    pub day_budget_waived_until: Millis,
}

/// Something for the engine to apply.
#[derive(Debug, Clone, PartialEq)]
pub enum Decision {
    Start {
        task: String,
        daemon: String,
        route: Option<Route>,
    },
    /// What [`Admission::waits_for`] says of the task has changed.
    Waits {
        task: String,
    },
    DayBudget {
        goal: String,
        reached: String,
    },
    /// Always the last. Try for these locks, take in what other servers have changed, and place again.
    Lock {
        goals: Vec<String>,
        limits: bool,
    },
}

/// What this server may change while others work too. Each answer is `None` until it has tried for the lock, and
/// false if another server has it.
pub trait Reach {
    fn goal(&self, id: &str) -> Option<bool>;
    /// Claims on files, and the day's budget.
    fn limits(&self) -> Option<bool>;
}

/// What came of a lane's first task.
enum Step {
    /// It was started or set aside.
    Taken,
    Stuck,
    Unlocked {
        limits: bool,
    },
}

/// What the agent tasks that ended on one UTC day used.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Spent {
    /// Days since the Unix epoch.
    pub day: i64,
    pub usage: Usage,
    pub tasks: u32,
}

struct Lease {
    goal: String,
    daemon: String,
    runtime: Option<String>,
}

/// The queued and leased tasks of all goals, and the daemons that can take them.
#[derive(Default)]
pub struct Admission {
    routing: Routing,
    day_budget: Budget,
    fleet: Fleet,
    queue: Queue,
    claims: Claims,
    leases: HashMap<String, Lease>,
    agents_running: u32,
    spent: Spent,
    halted: Option<String>,
}

impl Admission {
    pub fn new(routing: Routing, day_budget: Budget) -> Self {
        Self { routing, day_budget, ..Self::default() }
    }

    /// Adds or changes a daemon.
    pub fn set_daemon(&mut self, id: &str, offer: &muster_protocol::link::Offer, presence: Presence) {
        self.fleet.set(id, offer, presence);
    }

    /// Adds or changes a goal. Call it before [`Admission::set_task`] for the goal's tasks.
    pub fn set_goal(&mut self, facts: GoalFacts) {
        self.queue.set_goal(facts);
    }

    /// Forgets a goal that has no queued or leased task.
    pub fn remove_goal(&mut self, id: &str) {
        self.queue.remove_goal(id);
    }

    /// Records a task's present state. Repeating it changes nothing.
    pub fn set_task(&mut self, task: &Task, demand: &Demand) {
        if task.status.is_leased() {
            if let Some(daemon) = task.daemon.as_ref().filter(|_| !self.leases.contains_key(&task.id)) {
                self.queue.remove(&task.id);
                self.lease(&task.id, &task.goal, daemon, task.route.as_ref(), &demand.claim);
            }
            return;
        }
        if self.release(&task.id) {
            self.count_spent(task);
        }
        if task.status == TaskStatus::Queued {
            self.queue.push(task, demand);
        } else {
            self.queue.remove(&task.id);
        }
    }

    /// Forgets a task that is no longer open.
    pub fn remove_task(&mut self, id: &str) {
        self.release(id);
        self.queue.remove(id);
    }

    pub fn set_spent(&mut self, spent: Spent) {
        self.spent = spent;
    }

    /// Adds what a task used, if it ran an agent and has ended.
    pub fn count_spent(&mut self, task: &Task) {
        if let Some(at) = task.finished_at.filter(|_| task.route.is_some()) {
            self.spent = self.spent_on(at / DAY);
            self.spent.usage += task.usage;
            self.spent.tasks += 1;
        }
    }

    /// What a queued task was last found to wait for.
    pub fn waits_for(&self, task: &str) -> Option<&String> {
        self.queue.told(task)
    }

    /// While there is a reason, nothing starts.
    pub fn halt(&mut self, reason: Option<String>) {
        if self.halted != reason {
            self.halted = reason;
            self.fleet.epoch += 1;
        }
    }

    pub fn claims(&mut self) -> &mut Claims {
        &mut self.claims
    }

    /// The tasks that a daemon holds.
    pub fn leases_of(&self, daemon: &str) -> impl Iterator<Item = &String> {
        self.fleet.leases_of(daemon)
    }

    pub fn queued(&self) -> usize {
        self.queue.len()
    }

    pub fn leased(&self) -> usize {
        self.leases.len()
    }

    /// When a quota's reset or a claim's expiry may let a waiting task start.
    pub fn wake_at(&self, now: Millis) -> Option<Millis> {
        self.queue.routes_stale_at().into_iter().chain(self.claims.next_expiry()).filter(|at| *at > now).min()
    }

    /// The route that a new task of this complexity would take, or why there is none.
    pub fn advise(&self, complexity: Option<Complexity>, now: Millis) -> Result<Route, String> {
        let demand = muster_protocol::AgentDemand { complexity, ..Default::default() };
        let runtimes: Vec<_> = self.fleet.present().flat_map(|machine| &machine.offer.runtimes).collect();
        routing::routes(&self.routing, &demand, &runtimes, now).map(|mut routes| routes.swap_remove(0))
    }

    /// Fills the free slots. The goal with the fewest tasks running goes first, then the one that has waited longest.
    /// A started task counts as leased from now on, so pass its state to [`Admission::set_task`] once it is applied.
    /// A goal that another server has locked is skipped.
    pub fn place(&mut self, now: Millis, reach: &impl Reach) -> Vec<Decision> {
        let mut decisions = Vec::new();
        for task in self.claims.take_unblocked(now) {
            self.queue.unpark(&task);
        }
        let (fleet, routing, halted) = (&self.fleet, &self.routing, &self.halted);
        self.queue.review(fleet.epoch, now, &mut decisions, |wants| match halted {
            Some(reason) => (Err(reason.clone()), None),
            None => fleet.routes(routing, wants, now),
        });
        if self.fleet.free_slots() == 0 {
            return decisions;
        }
        let mut turns: BinaryHeap<_> = self.queue.open_lanes(reach).map(Reverse).collect();
        while let Some(Reverse((rank, lane))) = turns.pop().filter(|_| self.fleet.free_slots() > 0) {
            // A goal's rank in this lane is out of date once the goal has started a task from another.
            let is_current = self.queue.rank(lane, reach) == Some(rank);
            match if is_current { self.advance(lane, now, reach, &mut decisions) } else { Step::Taken } {
                Step::Taken => turns.extend(self.queue.rank(lane, reach).map(|rank| Reverse((rank, lane)))),
                Step::Stuck => {}
                Step::Unlocked { limits } => {
                    let lanes = turns.into_iter().map(|Reverse((_, lane))| lane).chain([lane]);
                    let fits = |&lane: &LaneId| {
                        let head = self.queue.head(lane, reach);
                        head.is_some_and(|head| self.fleet.fit(head.wants, head.routes, now).is_some())
                    };
                    let goals = self.queue.next_goals(lanes.filter(fits), self.fleet.free_slots(), reach);
                    decisions.push(Decision::Lock { goals, limits });
                    break;
                }
            }
        }
        decisions
    }

    fn advance(&mut self, lane: LaneId, now: Millis, reach: &impl Reach, decisions: &mut Vec<Decision>) -> Step {
        let Some(head) = self.queue.head(lane, reach) else { return Step::Stuck };
        let Some((daemon, route)) = self.fleet.fit(head.wants, head.routes, now) else { return Step::Stuck };
        let is_budgeted =
            route.is_some() && head.day_budget_waived_until <= now && self.day_budget != Budget::default();
        let limits = if is_budgeted || !head.claim.is_empty() { reach.limits() } else { Some(true) };
        match (reach.goal(head.goal), limits) {
            (_, Some(false)) => return Step::Stuck,
            (None, _) | (_, None) => return Step::Unlocked { limits: limits.is_none() },
            _ => {}
        }
        let (task, goal, claim) = (head.task.to_owned(), head.goal.to_owned(), head.claim.to_vec());
        if is_budgeted {
            let spent = self.spent_on(now / DAY);
            if let Some(reached) = self.day_budget.reached(&spent.usage, spent.tasks + self.agents_running) {
                self.queue.pause(&goal, true);
                decisions.push(Decision::DayBudget { goal, reached });
                return Step::Taken;
            }
        }
        if let Some(reason) = self.claims.block(&head.wants.project, &goal, &task, &claim) {
            self.queue.park(&task, reason, decisions);
            return Step::Taken;
        }
        self.queue.remove(&task);
        self.lease(&task, &goal, &daemon, route.as_ref(), &claim);
        decisions.push(Decision::Start { task, daemon, route });
        Step::Taken
    }

    fn spent_on(&self, day: i64) -> Spent {
        if self.spent.day == day { self.spent } else { Spent { day, ..Spent::default() } }
    }

    fn lease(&mut self, task: &str, goal: &str, daemon: &str, route: Option<&Route>, claim: &[String]) {
        let runtime = route.map(|route| route.runtime.clone());
        self.agents_running += u32::from(runtime.is_some());
        self.fleet.lease(daemon, task, runtime.as_deref());
        if let Some(project) = self.queue.count_lease(goal, true).filter(|_| !claim.is_empty()) {
            self.claims.hold(Hold::of_task(task, goal, project, claim));
        }
        self.leases.insert(task.into(), Lease { goal: goal.into(), daemon: daemon.into(), runtime });
    }

    /// Whether the task was leased.
    fn release(&mut self, task: &str) -> bool {
        let Some(lease) = self.leases.remove(task) else { return false };
        self.agents_running -= u32::from(lease.runtime.is_some());
        self.fleet.release(&lease.daemon, task, lease.runtime.as_deref());
        self.queue.count_lease(&lease.goal, false);
        self.claims.release(task);
        true
    }
}

/// When a runtime that has just reported a usage limit may be tried again.
pub fn limited_until(resets_at: Option<Millis>, now: Millis) -> Millis {
    match resets_at {
        Some(at) if at > now => at,
        // The provider's clock differs from ours; trying again at once would only spin.
        Some(_) => now + 10_000,
        None => now + 5 * 60_000,
    }
}

fn clock_time(at: Millis) -> impl std::fmt::Display {
    const END_OF_9999: Millis = 253_402_300_799_000;
    let since_epoch = std::time::Duration::from_millis(at.clamp(0, END_OF_9999).unsigned_abs());
    humantime::format_rfc3339_seconds(std::time::UNIX_EPOCH + since_epoch)
}
