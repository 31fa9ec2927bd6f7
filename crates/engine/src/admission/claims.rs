//! Files that a running subtask or a person holds against everyone else.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use muster_formats::scope::Scope;
use muster_protocol::Millis;

/// One holder's files.
#[derive(Debug, Clone, PartialEq)]
pub struct Hold {
    /// A claim's id, or a task's.
    pub id: String,
    pub project: String,
    pub holder: String,
    /// Set when a subtask holds it. The goal's other subtasks are not held back.
    pub goal: Option<String>,
    pub paths: Vec<String>,
    pub expires_at: Option<Millis>,
}

impl Hold {
    pub(super) fn of_task(task: &str, goal: &str, project: &str, paths: &[String]) -> Self {
        Self {
            id: task.into(),
            project: project.into(),
            holder: format!("goal {goal}"),
            goal: Some(goal.into()),
            paths: paths.into(),
            expires_at: None,
        }
    }

    /// Names the files, the holder and the expiry.
    pub fn describe(&self) -> String {
        let until = self.expires_at.map(|at| format!(" until {}", super::clock_time(at))).unwrap_or_default();
        format!("{}, which {} holds{until}", self.paths.join(", "), self.holder)
    }
}

struct Held {
    hold: Hold,
    scope: Scope,
    /// Tasks that wait for this hold to end.
    blocked: Vec<String>,
}

/// The claims in force.
#[derive(Default)]
pub struct Claims {
    held: HashMap<String, Held>,
    by_project: HashMap<String, BTreeSet<String>>,
    /// People's claims, which all expire.
    expiries: BTreeMap<String, Millis>,
    unblocked: Vec<String>,
}

impl Claims {
    /// Puts a hold in force, whatever it overlaps.
    pub fn hold(&mut self, hold: Hold) {
        self.release(&hold.id);
        self.by_project.entry(hold.project.clone()).or_default().insert(hold.id.clone());
        self.expiries.extend(hold.expires_at.map(|at| (hold.id.clone(), at)));
        self.held.insert(hold.id.clone(), Held { scope: scope(&hold.paths), hold, blocked: vec![] });
    }

    /// Puts a person's hold in force, unless someone else may hold some of its files: then it returns theirs.
    pub fn try_hold(&mut self, hold: Hold, now: Millis) -> Result<(), Box<Hold>> {
        self.expire(now);
        match self.overlap(&hold.project, &hold.paths, |other| other.holder != hold.holder) {
            Some(other) => Err(Box::new(other.clone())),
            None => {
                self.hold(hold);
                Ok(())
            }
        }
    }

    /// Whether the hold was in force.
    pub fn release(&mut self, id: &str) -> bool {
        let Some(held) = self.held.remove(id) else { return false };
        self.expiries.remove(id);
        self.unblocked.extend(held.blocked);
        if let Some(ids) = self.by_project.get_mut(&held.hold.project) {
            ids.remove(id);
        }
        true
    }

    /// Replaces all of people's holds.
    pub fn replace_personal(&mut self, holds: impl IntoIterator<Item = Hold>) {
        for id in std::mem::take(&mut self.expiries).keys() {
            self.release(id);
        }
        holds.into_iter().for_each(|hold| self.hold(hold));
    }

    /// Why a task may not start. [`Claims::take_unblocked`] names it once that reason has gone.
    pub(super) fn block(&mut self, project: &str, goal: &str, task: &str, paths: &[String]) -> Option<String> {
        let id = self.overlap(project, paths, |other| other.goal.as_deref() != Some(goal))?.id.clone();
        let held = self.held.get_mut(&id)?;
        held.blocked.push(task.into());
        Some(format!("a claim on {}", held.hold.describe()))
    }

    pub(super) fn take_unblocked(&mut self, now: Millis) -> Vec<String> {
        self.expire(now);
        std::mem::take(&mut self.unblocked)
    }

    pub(super) fn next_expiry(&self) -> Option<Millis> {
        self.expiries.values().copied().min()
    }

    fn expire(&mut self, now: Millis) {
        let expired: Vec<_> = self.expiries.iter().filter(|(_, at)| **at <= now).map(|(id, _)| id.clone()).collect();
        for id in expired {
            self.release(&id);
        }
    }

    fn overlap(&self, project: &str, paths: &[String], counts: impl Fn(&Hold) -> bool) -> Option<&Hold> {
        let ids = self.by_project.get(project).filter(|_| !paths.is_empty())?;
        let mut others = ids.iter().filter_map(|id| self.held.get(id)).filter(|held| counts(&held.hold)).peekable();
        others.peek()?;
        let wanted = scope(paths);
        others.find(|held| held.scope.may_overlap(&wanted)).map(|held| &held.hold)
    }
}

/// Paths are checked where they enter. One that still cannot be read is taken to cover everything.
fn scope(paths: &[String]) -> Scope {
    Scope::new(paths).or_else(|_| Scope::new(["."])).unwrap_or_default()
}
