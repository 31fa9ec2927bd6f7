//! Queued tasks, grouped by what they ask for and ordered so that goals share fairly.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use muster_protocol::{Demand, Millis, Route, Task};

use super::{Decision, GoalFacts, Reach};

/// What a task is told once the thing that it waited for has come.
const FREE_SLOT: &str = "a free slot";

pub(super) type LaneId = u64;

/// Lower goes first: the goal's leased tasks, when it last started one, and the task's place in the queue.
pub(super) type Rank = (u32, u64, u64);

/// What all the tasks of a lane ask for.
pub(super) struct Wants {
    pub project: String,
    pub origin: String,
    /// Without its claim, which is each task's own.
    pub demand: Demand,
}

struct Lane {
    key: String,
    wants: Wants,
    /// The routes that it may take, or what it waits for.
    routes: Result<Vec<Route>, String>,
    /// The fleet's epoch when `routes` was worked out.
    epoch: Option<u64>,
    stale_at: Option<Millis>,
    /// The goals that have a task here and are not paused, by the first two parts of their rank.
    goals: BTreeSet<(u32, u64, String)>,
    /// All of its tasks, parked ones too.
    size: usize,
    /// Tasks that may not have been told what the lane waits for.
    untold: Vec<String>,
}

struct Goal {
    project: String,
    origin: String,
    paused: bool,
    day_budget_waived_until: Millis,
    leased: u32,
    last_start: u64,
    /// Task ids by ticket. A lane is listed only while it has some.
    lanes: HashMap<LaneId, BTreeMap<u64, String>>,
}

struct Queued {
    goal: String,
    lane: LaneId,
    ticket: u64,
    claim: Vec<String>,
    told: Option<String>,
}

/// The task that a lane would start next.
pub(super) struct Head<'a> {
    pub task: &'a str,
    pub goal: &'a str,
    pub claim: &'a [String],
    pub wants: &'a Wants,
    pub routes: &'a [Route],
    pub day_budget_waived_until: Millis,
}

#[derive(Default)]
pub(super) struct Queue {
    goals: HashMap<String, Goal>,
    lanes: BTreeMap<LaneId, Lane>,
    lane_ids: HashMap<String, LaneId>,
    tasks: HashMap<String, Queued>,
    /// Numbers tickets, lanes and starts.
    counter: u64,
}

impl Queue {
    pub fn len(&self) -> usize {
        self.tasks.len()
    }

    pub fn set_goal(&mut self, facts: GoalFacts) {
        if let Some(goal) = self.goals.get_mut(facts.id) {
            goal.day_budget_waived_until = facts.day_budget_waived_until;
            return self.pause(facts.id, facts.paused);
        }
        let goal = Goal {
            project: facts.project.into(),
            origin: facts.origin.into(),
            paused: facts.paused,
            day_budget_waived_until: facts.day_budget_waived_until,
            leased: 0,
            last_start: self.next_number(),
            lanes: HashMap::new(),
        };
        self.goals.insert(facts.id.into(), goal);
    }

    pub fn remove_goal(&mut self, id: &str) {
        self.goals.remove(id);
    }

    pub fn pause(&mut self, id: &str, paused: bool) {
        let Some(goal) = self.goals.get(id).filter(|goal| goal.paused != paused) else { return };
        // What its lanes wait for may have changed while it was paused.
        for (lane, tasks) in goal.lanes.iter().filter(|_| !paused) {
            self.lanes.entry(*lane).and_modify(|lane| lane.untold.extend(tasks.values().cloned()));
        }
        self.change(id, |goal| goal.paused = paused);
    }

    /// Counts a lease that began or ended, and returns the goal's project.
    pub fn count_lease(&mut self, id: &str, began: bool) -> Option<&str> {
        let turn = self.next_number();
        self.change(id, |goal| {
            (goal.leased, goal.last_start) =
                if began { (goal.leased + 1, turn) } else { (goal.leased.saturating_sub(1), goal.last_start) };
        });
        self.goals.get(id).map(|goal| goal.project.as_str())
    }

    /// Changes a goal and keeps its place in each lane true.
    fn change(&mut self, id: &str, change: impl FnOnce(&mut Goal)) {
        let Some(goal) = self.goals.get_mut(id) else { return };
        let before = (goal.leased, goal.last_start, id.to_owned());
        change(goal);
        for lane in goal.lanes.keys() {
            let Some(lane) = self.lanes.get_mut(lane) else { continue };
            lane.goals.remove(&before);
            lane.goals.extend((!goal.paused).then(|| (goal.leased, goal.last_start, id.to_owned())));
        }
    }

    /// Adds a task, or changes what it asks for. A task keeps its place.
    pub fn push(&mut self, task: &Task, demand: &Demand) {
        let Some(goal) = self.goals.get(&task.goal) else { return };
        let (project, origin) = (goal.project.clone(), goal.origin.clone());
        let (claim, demand) = (demand.claim.clone(), Demand { claim: vec![], ..demand.clone() });
        let key = format!("{:?}", (&project, &origin, &demand));
        let lane = self.lane_ids.get(&key);
        if let Some(known) =
            self.tasks.get_mut(&task.id).filter(|known| lane == Some(&known.lane) && known.claim == claim)
        {
            // Another server may see the fleet differently for a moment. Contradicting it would never end.
            return known.told.clone_from(&task.waiting_for);
        }
        let ticket = self.remove(&task.id).unwrap_or_else(|| self.next_number());
        let id = *self.lane_ids.entry(key.clone()).or_insert_with(|| {
            self.counter += 1;
            self.counter
        });
        let lane = self.lanes.entry(id).or_insert_with(|| Lane {
            key,
            wants: Wants { project, origin, demand },
            routes: Ok(vec![]),
            epoch: None,
            stale_at: None,
            goals: BTreeSet::new(),
            size: 0,
            untold: vec![],
        });
        lane.size += 1;
        let queued = Queued { goal: task.goal.clone(), lane: id, ticket, claim, told: task.waiting_for.clone() };
        self.tasks.insert(task.id.clone(), queued);
        self.unpark(&task.id);
    }

    pub fn told(&self, id: &str) -> Option<&String> {
        self.tasks.get(id)?.told.as_ref()
    }

    /// Returns the task's ticket, if it was queued.
    pub fn remove(&mut self, id: &str) -> Option<u64> {
        self.unlist(id);
        let task = self.tasks.remove(id)?;
        let lane = self.lanes.get_mut(&task.lane)?;
        lane.size -= 1;
        if lane.size == 0 {
            self.lane_ids.remove(&lane.key);
            self.lanes.remove(&task.lane);
        }
        Some(task.ticket)
    }

    /// Sets a task aside, so that those behind it can start.
    pub fn park(&mut self, id: &str, reason: String, decisions: &mut Vec<Decision>) {
        self.unlist(id);
        if let Some(task) = self.tasks.get_mut(id) {
            task.tell(id, &reason, decisions);
        }
    }

    pub fn unpark(&mut self, id: &str) -> Option<()> {
        let task = self.tasks.get(id)?;
        let (goal, lane) = (self.goals.get_mut(&task.goal)?, self.lanes.get_mut(&task.lane)?);
        goal.lanes.entry(task.lane).or_default().insert(task.ticket, id.into());
        lane.goals.extend((!goal.paused).then(|| (goal.leased, goal.last_start, task.goal.clone())));
        lane.untold.push(id.into());
        Some(())
    }

    fn unlist(&mut self, id: &str) -> Option<()> {
        let task = self.tasks.get(id)?;
        let goal = self.goals.get_mut(&task.goal)?;
        let listed = goal.lanes.get_mut(&task.lane)?;
        listed.remove(&task.ticket);
        if listed.is_empty() {
            goal.lanes.remove(&task.lane);
            self.lanes.get_mut(&task.lane)?.goals.remove(&(goal.leased, goal.last_start, task.goal.clone()));
        }
        Some(())
    }

    /// Works out stale routes again, and tells each task whose reason to wait has changed.
    pub fn review(
        &mut self,
        epoch: u64,
        now: Millis,
        decisions: &mut Vec<Decision>,
        routes: impl Fn(&Wants) -> (Result<Vec<Route>, String>, Option<Millis>),
    ) {
        for (id, lane) in &mut self.lanes {
            if lane.epoch != Some(epoch) || lane.stale_at.is_some_and(|at| at <= now) {
                let (fresh, stale_at) = routes(&lane.wants);
                if fresh.as_ref().err() != lane.routes.as_ref().err() {
                    let queues = lane.goals.iter().filter_map(|(.., goal)| self.goals.get(goal)?.lanes.get(id));
                    lane.untold.extend(queues.flat_map(BTreeMap::values).cloned());
                }
                (lane.routes, lane.epoch, lane.stale_at) = (fresh, Some(epoch), stale_at);
            }
            for id in std::mem::take(&mut lane.untold) {
                let Some(task) = self.tasks.get_mut(&id) else { continue };
                match &lane.routes {
                    Err(reason) => task.tell(&id, reason, decisions),
                    // Whether a claim still holds it back is only found out when there is a slot.
                    Ok(_) if task.told.is_some() && task.claim.is_empty() => task.tell(&id, FREE_SLOT, decisions),
                    Ok(_) => {}
                }
            }
        }
    }

    pub fn routes_stale_at(&self) -> Option<Millis> {
        self.lanes.values().filter_map(|lane| lane.stale_at).min()
    }

    /// The lanes that wait for nothing but a slot.
    pub fn open_lanes(&self, reach: &impl Reach) -> impl Iterator<Item = (Rank, LaneId)> {
        self.lanes.keys().filter_map(|id| Some((self.rank(*id, reach)?, *id)))
    }

    pub fn rank(&self, id: LaneId, reach: &impl Reach) -> Option<Rank> {
        let (leased, last_start, goal) = self.lanes.get(&id).filter(|lane| lane.routes.is_ok())?.first(reach)?;
        Some((*leased, *last_start, *self.goals.get(goal)?.lanes.get(&id)?.first_key_value()?.0))
    }

    /// The goals to lock so as to fill `slots` from these lanes. Each goal that was skipped adds one, so that a long
    /// run of them takes few tries.
    pub fn next_goals(&self, lanes: impl Iterator<Item = LaneId>, slots: usize, reach: &impl Reach) -> Vec<String> {
        let (mut next, mut count) = (BTreeSet::new(), slots);
        for lane in lanes.filter_map(|id| self.lanes.get(&id)) {
            count += lane.goals.iter().take_while(|(.., goal)| reach.goal(goal) == Some(false)).count();
            next.extend(lane.goals.iter().filter(|(.., goal)| reach.goal(goal).is_none()).take(count));
        }
        next.into_iter().take(count).map(|(.., goal)| goal.clone()).collect()
    }

    pub fn head(&self, id: LaneId, reach: &impl Reach) -> Option<Head<'_>> {
        let lane = self.lanes.get(&id)?;
        let (.., goal_id) = lane.first(reach)?;
        let goal = self.goals.get(goal_id)?;
        let task = goal.lanes.get(&id)?.values().next()?;
        Some(Head {
            task,
            goal: goal_id,
            claim: &self.tasks.get(task)?.claim,
            wants: &lane.wants,
            routes: lane.routes.as_deref().ok()?,
            day_budget_waived_until: goal.day_budget_waived_until,
        })
    }

    fn next_number(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }
}

impl Lane {
    /// The first goal that no other server has locked.
    fn first(&self, reach: &impl Reach) -> Option<&(u32, u64, String)> {
        self.goals.iter().find(|(.., goal)| reach.goal(goal) != Some(false))
    }
}

impl Queued {
    fn tell(&mut self, id: &str, reason: &str, decisions: &mut Vec<Decision>) {
        if self.told.as_deref() != Some(reason) {
            self.told = Some(reason.into());
            decisions.push(Decision::Waits { task: id.into() });
        }
    }
}
