//! How a lease ends: by its report, or by being found lost.

use std::sync::Arc;

use muster_engine::{Input, admission};
use muster_protocol::link::ToDaemon;
use muster_protocol::{Failure, FailureKind, Millis, Outcome, Report, Task, goal_of};

use super::{Lock, State};
use crate::error::Result;
use crate::link::Link;

impl State {
    pub(super) fn report(&mut self, link: Arc<Link>, report: Box<Report>) {
        let task = report.task.clone();
        self.peers.get_mut(&link.daemon).map(|peer| peer.tasks.remove(&task));
        if let Some(leased) = self.leased_to(&link.daemon, &task) {
            if let (Some(resets_at), Some(route)) = (usage_limit(&report), &leased.route) {
                self.limit(&link.daemon, &route.runtime.clone(), resets_at);
            }
            self.apply_or_log(goal_of(&task), Input::Report(report));
            // The daemon forgets the task even if its report was stale, so the lease must not outlast this.
            if self.leased_to(&link.daemon, &task).is_some() {
                self.lose(&task);
            }
        }
        self.turn.sends.push((link, ToDaemon::Reported { task }));
    }

    /// Notes which of these tasks seem lost. Only a turn that holds a task's goal can be sure.
    pub(super) fn doubt(&mut self, tasks: impl IntoIterator<Item = String>) {
        let lost: Vec<_> = tasks.into_iter().filter(|task| self.is_lost(task)).collect();
        self.doubted.extend(lost);
    }

    pub(super) async fn end_lost_leases(&mut self) -> Result<()> {
        let wanted: Vec<_> = self.doubted.iter().map(|task| Lock::Goal(goal_of(task).into())).collect();
        self.acquire(&wanted).await?;
        for task in std::mem::take(&mut self.doubted) {
            match (self.is_lost(&task), self.locks.holds_goal(goal_of(&task))) {
                (true, true) => self.lose(&task),
                (true, false) => self.doubted.extend([task]),
                (false, _) => {}
            }
        }
        Ok(())
    }

    /// Whether the task is leased to a daemon that has been silent for a whole lease, or that is connected here and
    /// does not know of it. The server that a daemon has just left may still lease it one.
    fn is_lost(&self, id: &str) -> bool {
        let Some(peer) = self.leased(id).and_then(|task| self.peers.get(task.daemon.as_ref()?)) else { return false };
        match peer.link {
            Some(_) => !peer.tasks.contains(id),
            None => peer.is_gone(),
        }
    }

    fn leased(&self, task: &str) -> Option<&Task> {
        Some(&self.run(goal_of(task))?.task(task)?.task).filter(|task| task.status.is_leased())
    }

    pub(super) fn leased_to(&self, daemon: &str, task: &str) -> Option<&Task> {
        self.leased(task).filter(|task| task.daemon.as_deref() == Some(daemon))
    }

    fn lose(&mut self, task: &str) {
        self.app.metrics.lost_leases.inc();
        self.apply_or_log(goal_of(task), Input::Lost { task: task.into() });
    }

    fn limit(&mut self, daemon: &str, runtime: &str, resets_at: Option<Millis>) {
        let runtimes = self.peers.get_mut(daemon).into_iter().flat_map(|peer| &mut peer.row.offer.runtimes);
        for own in runtimes.filter(|own| own.name == runtime) {
            own.limited_until = Some(admission::limited_until(resets_at, self.now));
        }
        self.daemon_changed(daemon);
    }
}

/// When the usage limit that a task met resets, if it met one.
pub(super) fn usage_limit(report: &Report) -> Option<Option<Millis>> {
    match &report.outcome {
        Outcome::Failed(Failure { kind: FailureKind::UsageLimit { resets_at }, .. }) => Some(*resets_at),
        _ => None,
    }
}
