//! Carries out what admission decides.

use muster_engine::Input;
use muster_engine::admission::Decision;
use muster_protocol::link::ToDaemon;
use muster_protocol::{Route, goal_of};

use super::{Lock, State};
use crate::error::Result;

impl State {
    pub(super) async fn place(&mut self) -> Result<()> {
        // A decision can call for others: a start that a goal's budget refuses leaves a slot free.
        let mut passes = 8;
        while passes > 0 {
            let (decisions, mut wanted) = (self.admission.place(self.now, &self.locks), vec![]);
            if decisions.is_empty() {
                break;
            }
            for decision in decisions {
                match decision {
                    Decision::Start { task, daemon, route } => self.start(task, daemon, route),
                    Decision::Waits { task } => {
                        let goal = goal_of(&task).to_owned();
                        self.once_held(Lock::Goal(goal.clone()), move |state| {
                            if let Some(reason) = state.admission.waits_for(&task).cloned() {
                                state.apply_or_log(&goal, Input::Waits { task, reason });
                            }
                        });
                    }
                    Decision::DayBudget { goal, reached } => self.apply_or_log(&goal, Input::DayBudget { reached }),
                    Decision::Lock { goals, limits } => {
                        wanted.extend(goals.into_iter().map(Lock::Goal).chain(limits.then_some(Lock::Limits)));
                    }
                }
            }
            if !self.acquire(&wanted).await? {
                passes -= 1;
            }
        }
        Ok(())
    }

    fn start(&mut self, task: String, daemon: String, route: Option<Route>) {
        let goal = goal_of(&task);
        self.apply_or_log(goal, Input::Claim { task: task.clone(), daemon: daemon.clone(), route });
        let Some(run) = self.goals.get(goal).map(|active| &active.run) else { return };
        match run.task(&task) {
            Some(row) if row.task.status.is_leased() => {
                if let (Some(peer), Some(assignment)) = (self.peers.get_mut(&daemon), run.assignment(&task)) {
                    let assign = ToDaemon::Assign(Box::new(assignment));
                    self.turn.sends.extend(peer.link.clone().map(|link| (link, assign)));
                    peer.tasks.insert(task);
                }
            }
            Some(row) => self.admission.set_task(&row.task, &row.demand),
            None => self.admission.remove_task(&task),
        }
    }
}
