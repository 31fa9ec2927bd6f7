//! Pausing: on request, and when a budget is reached.

use muster_protocol::{Budget, GoalOptions, GoalStatus, NeedKind};

use crate::admission::DAY;
use crate::needs::Ask;
use crate::rows::Frozen;
use crate::{Refusal, Run};

const OPTIONS: [&str; 2] = ["continue", "stop"];

/// What a goal may spend before it asks, and again after each yes.
pub(crate) fn allotment(frozen: &Frozen, options: &GoalOptions) -> Budget {
    // A subscription's cost is only an estimate, so it gets no default in money.
    let usd = (!frozen.runtimes.iter().any(|runtime| runtime.subscription)).then_some(25.0);
    options.budget.or(frozen.budget).unwrap_or(Budget { usd, tokens: Some(20_000_000), tasks: Some(200) })
}

impl Run {
    pub(crate) fn budget_reached(&self) -> Option<String> {
        self.row.budget.reached(&self.row.head.usage, self.row.counts.agent_tasks)
    }

    /// A spent budget matters only when an agent is about to be paid.
    pub(crate) fn enforce_budget(&mut self) {
        if self.status() == GoalStatus::Running
            && !self.tasks.queued_agents().is_empty()
            && let Some(reached) = self.budget_reached()
        {
            self.row.head.status = GoalStatus::Paused;
            self.ask(Ask::new(
                NeedKind::Budget,
                None,
                format!("The goal has used {reached}. Allow as much again?"),
                &OPTIONS,
            ));
        }
    }

    pub(crate) fn reach_day_budget(&mut self, reached: &str) -> bool {
        let held = self.tasks.queued_agents().clone();
        if held.is_empty() || self.status() == GoalStatus::Paused || self.now < self.row.day_budget_waived_until {
            return false;
        }
        let ask = || {
            Ask::new(
                NeedKind::Budget,
                None,
                format!("Today's budget is spent: {reached}. Go on with this goal?"),
                &OPTIONS,
            )
        };
        if self.status() == GoalStatus::Running {
            self.row.head.status = GoalStatus::Paused;
            self.ask(ask());
        } else {
            for number in held {
                self.hold_task(number, "today's budget".into(), None);
                self.ask(Ask { task: Some(number), ..ask() });
            }
        }
        true
    }

    pub(crate) fn answer_budget(&mut self, goes_on: bool) {
        let paused = self.status() == GoalStatus::Paused;
        if !goes_on && !paused {
            return self.cancel();
        }
        if paused {
            self.row.head.status = GoalStatus::Running;
        }
        if !goes_on {
            self.stop_everything();
            if self.budget_reached().is_none() {
                // Spends the goal's own budget, so that no model is paid for a repair or a summary.
                self.row.budget.tasks = Some(self.row.counts.agent_tasks);
            }
        } else if self.budget_reached().is_some() {
            let more = allotment(&self.frozen, &self.row.brief.options);
            let used = &self.row.head.usage;
            self.row.budget = Budget {
                usd: more.usd.map(|more| used.cost_usd.unwrap_or(0.0) + more.max(0.01)),
                tokens: more.tokens.map(|more| used.tokens().saturating_add(more.max(1))),
                tasks: more.tasks.map(|more| self.row.counts.agent_tasks.saturating_add(more.max(1))),
            };
        } else {
            self.row.day_budget_waived_until = (self.now / DAY + 1) * DAY;
        }
    }

    pub(crate) fn pause(&mut self, by: &str) -> Result<(), Refusal> {
        self.require(&[GoalStatus::Running], "paused")?;
        self.row.head.status = GoalStatus::Paused;
        self.ask(Ask::new(NeedKind::Paused, None, format!("Paused by {by}."), &["resume"]));
        Ok(())
    }

    pub(crate) fn resume(&mut self) -> Result<(), Refusal> {
        self.require(&[GoalStatus::Paused], "resumed")?;
        let over_budget = self.needs.iter().any(|need| need.kind == NeedKind::Budget);
        self.close_needs(|need| matches!(need.kind, NeedKind::Paused | NeedKind::Budget));
        if over_budget {
            self.answer_budget(true);
        }
        self.row.head.status = GoalStatus::Running;
        Ok(())
    }
}
