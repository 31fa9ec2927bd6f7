//! A goal as clients see it, and the reads that they can ask of a daemon.

use muster_protocol::link::{GcGoal, Request};
use muster_protocol::{Goal, GoalContext, GoalStatus, Merge, Plan, Subtask, SubtaskStatus as Status};

use crate::flow::is_done;
use crate::rows::{Hold, Skip, SubtaskRow};
use crate::{Refusal, Run};

impl Run {
    /// The goal as of event `seq`.
    pub fn view(&self, seq: i64) -> Goal {
        let (brief, ending) = (&self.row.brief, &self.row.ending);
        Goal {
            head: self.row.head.clone(),
            goal: brief.goal.clone(),
            plan_version: self.row.planning.version,
            subtasks: (0..self.subtasks.len()).map(|at| self.subtask_view(at)).collect(),
            needs: self.needs.clone(),
            tasks: self.tasks.side().map(|(_, row)| row.task.clone()).collect(),
            discussion: brief.discussion.clone(),
            notices: self.notices(),
            attachments: brief.attachments.clone(),
            baseline: ending.baseline.clone().unwrap_or_default(),
            checks: ending.checks.clone(),
            summary: ending.summary.clone(),
            error: ending.error.clone(),
            budget: self.row.budget,
            errand: ending.errand.clone(),
            pull_request: ending.pull_request.clone(),
            seq,
        }
    }

    pub fn subtask(&self, key: &str) -> Result<Subtask, Refusal> {
        self.position(key).map(|at| self.subtask_view(at))
    }

    fn subtask_view(&self, at: usize) -> Subtask {
        let row = &self.subtasks[at];
        let product = row.product.as_deref();
        let mut state = row.state.clone();
        state.waiting_for = state.waiting_for.or_else(|| self.awaited(at));
        if row.is_agent() && state.role.is_none() {
            state.role = Some(self.role_of(at).to_owned());
        }
        let mut checks = product.map(|product| product.checks.clone()).unwrap_or_default();
        checks.extend(row.progress.objections.iter().cloned());
        Subtask {
            key: row.spec.key.clone(),
            title: row.spec.title().to_owned(),
            kind: row.spec.kind,
            depends_on: row.spec.depends_on.clone(),
            state,
            result: product.map(|product| product.result.clone()),
            commit: product.and_then(|product| product.tip().cloned()),
            input: product.and_then(|product| product.input.clone()),
            checks,
            denials: row.progress.denials.clone(),
            plan: row.spec.clone(),
        }
    }

    /// The dependencies that keep a subtask from starting.
    fn awaited(&self, at: usize) -> Option<String> {
        const SHOWN: usize = 5;
        let unmet = self.flow.unmet[at] as usize;
        if unmet == 0 || !matches!(self.subtasks[at].state.status, Status::Pending | Status::Blocked) {
            return None;
        }
        let rows = self.graph.dependencies[at].iter().map(|&dependency| &self.subtasks[dependency]);
        let keys: Vec<_> =
            rows.filter(|row| !is_done(row.state.status)).take(SHOWN).map(|row| row.spec.key.as_str()).collect();
        let more = if unmet > SHOWN { format!(" and {} more", unmet - SHOWN) } else { String::new() };
        Some(keys.join(", ") + &more)
    }

    fn notices(&self) -> Vec<String> {
        let mut notices = self.frozen.notices.clone();
        if self.flow.has_agents || self.subtasks.is_empty() {
            for runtime in &self.frozen.runtimes {
                notices.extend(runtime.problems.iter().map(|problem| format!("{}: {problem}", runtime.name)));
            }
            if let Some(mcp) = self.frozen.mcp.as_ref().filter(|mcp| !mcp.approved && !self.row.planning.mcp_approved) {
                let names = mcp.servers.keys().cloned().collect::<Vec<_>>().join(", ");
                notices.push(format!(
                    "Agents get the servers in .mcp.json ({names}) once you approve a plan yourself; --yes does not approve them."
                ));
            }
        }
        let changers = self.subtasks[self.row.planning.approved..].iter().filter(|row| row.spec.changes_tests);
        notices.extend(
            changers.map(|row| format!("`{}` may delete or disable tests, or change how they run.", row.spec.key)),
        );
        notices.extend(self.row.ending.surprises.iter().cloned());
        notices.dedup();
        notices
    }

    /// The plan, as a plan file that does the same work.
    pub fn plan(&self) -> Plan {
        let rows = self.subtasks.iter().filter(|row| row.terms.skip != Some(Skip::Replaced));
        let goal = Some(self.row.brief.goal.clone()).filter(|goal| !goal.is_empty());
        Plan { goal, subtasks: rows.map(|row| row.spec.clone()).collect() }
    }

    /// The diff of one subtask's output, or of the whole goal: its branch, or the latest work while it has none.
    pub fn diff_request(&self, subtask: Option<&str>) -> Result<Request, Refusal> {
        let context = self.context();
        let saved = match subtask {
            Some(key) => {
                let row = &self.subtasks[self.position(key)?];
                row.product.as_ref().and_then(|product| product.saved()).or_else(|| row.progress.thread.carry.clone())
            }
            None => None,
        };
        let (from, to) = match (subtask, saved, &self.row.ending.published) {
            (Some(_), Some(saved), _) => (saved.input, saved.commit),
            (None, _, Some(published)) => {
                let tip = self.row.ending.tip.as_ref().unwrap_or(&published.head);
                (self.branch_start().clone(), tip.clone())
            }
            (None, _, None) if !self.status().is_finished() => {
                return Err(Refusal::Conflict("the goal has no branch yet: name a subtask to see its diff".into()));
            }
            _ => (context.base.clone(), context.base.clone()),
        };
        Ok(Request::Diff { context, from, to })
    }

    pub fn branch_request(&self) -> Result<Request, Refusal> {
        Ok(Request::Branch {
            context: self.context(),
            published: self.published()?.clone(),
            target: self.frozen.target.clone(),
        })
    }

    /// A worktree of a subtask that is taken over, or of the goal's result.
    pub fn checkout_request(&self, subtask: Option<&str>) -> Result<Request, Refusal> {
        let context = self.context();
        let Some(key) = subtask else {
            let head = self.row.ending.tip.as_ref().unwrap_or(&self.published()?.head);
            let input = Merge { heads: vec![head.clone()], resolutions: Vec::new() };
            return Ok(Request::Checkout { context, input, carry: None, conversation: None });
        };
        let at = self.position(key)?;
        let progress = &self.subtasks[at].progress;
        if progress.hold != Some(Hold::Takeover) || !self.tasks.of_subtask(key).is_empty() {
            return Err(Refusal::Conflict(format!("`{key}` is not taken over, or its agent has not stopped yet")));
        }
        let (carry, conversation) = (progress.thread.carry.clone(), progress.thread.conversation.clone());
        Ok(Request::Checkout { context, input: self.merge(self.input_heads(at)), carry, conversation })
    }

    pub fn gc_goal(&self) -> GcGoal {
        let ending = &self.row.ending;
        let left_work = |row: &SubtaskRow| {
            row.state.status != Status::Completed && row.spec.changes_files() && row.terms.skip != Some(Skip::Replaced)
        };
        GcGoal {
            context: self.context(),
            published: ending.published.clone(),
            target: ending.accepted_into.clone().or_else(|| self.frozen.target.clone()),
            whole: self.status() == GoalStatus::Completed && !self.subtasks.iter().any(left_work),
        }
    }

    fn context(&self) -> GoalContext {
        GoalContext::clone(&self.frozen.context)
    }
}
