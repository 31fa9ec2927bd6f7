//! What a task asks of admission, and what it tells its daemon.

use muster_protocol::{
    AgentDemand, AgentTurn, Assignment, Authoring, Check, CheckSource, Commit, Contract, Conversation, Demand, Merge,
    Performer, Published, PullRequest, ReplyKind, Role, Span, Work, Workspace,
};

use crate::Run;
use crate::rows::{Basis, Job, Lease, TaskRow, Thread};

const DEFAULT_TIMEOUT: Span = Span::minutes(30);
/// For tasks that are mostly gates, each of which has a limit of its own.
const GATES_TIMEOUT: Span = Span::minutes(360);

impl Run {
    pub(crate) fn role_of(&self, at: usize) -> &str {
        let spec = &self.subtasks[at].spec;
        spec.role.as_deref().unwrap_or(if spec.is_verifier() { "evaluator" } else { "coder" })
    }

    pub(crate) fn role_for(&self, job: &Job, at: Option<usize>) -> &str {
        match (job, at) {
            (Job::Work | Job::Entrant(_), Some(at)) => self.role_of(at),
            (Job::JudgeEntrant(_), Some(at)) => self.race_judge(at).map_or("evaluator", |judge| self.role_of(judge)),
            (Job::Pick, _) => "evaluator",
            (Job::Resolve { .. }, _) => "coder",
            (Job::Persist { .. }, _) => "dreamer",
            _ => "coordinator",
        }
    }

    fn thread(&self, job: &Job, at: Option<usize>) -> Option<&Thread> {
        let progress = &self.subtasks[at?].progress;
        match job {
            Job::Work => Some(&progress.thread),
            Job::Entrant(entrant) => progress.race.get(*entrant).map(|entry| &entry.thread),
            _ => None,
        }
    }

    fn conversation<'a>(&'a self, job: &Job, at: Option<usize>, lease: &'a Lease) -> Option<&'a Conversation> {
        self.thread(job, at).map_or(lease.resume.as_ref(), |thread| thread.conversation.as_ref())
    }

    pub(crate) fn demand(&self, job: &Job, at: Option<usize>, lease: &Lease) -> Demand {
        let conversation = self.conversation(job, at, lease);
        let mut demand = Demand { prefer_daemon: conversation.map(|talk| talk.daemon.clone()), ..Demand::default() };
        demand.agent = self
            .agent_demand(job, at)
            .map(|agent| AgentDemand { prefer: conversation.map(|talk| talk.runtime.clone()), ..agent });
        let needs_checkout = matches!(
            job,
            Job::Resolve { given: Some(_) }
                | Job::Deliver
                | Job::Accept(_)
                | Job::Persist { .. }
                | Job::PullRequest { .. }
                | Job::Push
        );
        if needs_checkout {
            (demand.prefer_daemon, demand.pinned) = (Some(self.frozen.daemon.clone()), true);
        }
        if let Some(row) = at.filter(|_| job.is_subtask_work()).map(|at| &self.subtasks[at]) {
            demand.labels = row.spec.labels.clone();
            if row.terms.binding && row.spec.changes_files() && matches!(job, Job::Work | Job::Entrant(_)) {
                demand.claim = row.spec.paths.clone();
            }
        }
        demand
    }

    /// None if the task calls no model.
    fn agent_demand(&self, job: &Job, at: Option<usize>) -> Option<AgentDemand> {
        let options = &self.row.brief.options;
        let default = AgentDemand {
            runtime: options.runtime.clone(),
            model: options.model.clone(),
            allowed: options.runtimes.clone(),
            ..AgentDemand::default()
        };
        let planned = |at: usize| {
            let spec = &self.subtasks[at].spec;
            let (runtime, model) = match &spec.runtime {
                Some(_) => (spec.runtime.clone(), spec.model.clone()),
                None => (default.runtime.clone(), spec.model.clone().or(default.model.clone())),
            };
            let demand = AgentDemand {
                runtime,
                model,
                effort: spec.effort.clone(),
                complexity: spec.complexity,
                ..default.clone()
            };
            spec.run.is_none().then_some(demand)
        };
        match (job, at) {
            (Job::Work | Job::Entrant(_), Some(at)) => {
                let row = &self.subtasks[at];
                let mut demand = planned(at).filter(|_| row.progress.given_result.is_none())?;
                let racer = if let Job::Entrant(entrant) = job {
                    Some(&row.progress.race[*entrant].runtime)
                } else {
                    row.progress.winner.as_ref()
                };
                if let Some(to) = self.escalation().filter(|_| row.terms.escalated && *job == Job::Work) {
                    (demand.runtime, demand.model, demand.effort) =
                        (Some(to.runtime.clone()), to.model.clone(), to.effort.clone());
                } else if let Some(runtime) = racer {
                    (demand.runtime, demand.model) = (Some(runtime.clone()), None);
                } else if row.spec.is_verifier() {
                    let authors = self
                        .graph
                        .judged_by(at)
                        .into_iter()
                        .filter_map(|work| self.subtasks[work].state.runtime.clone());
                    demand.avoid = authors.collect::<std::collections::BTreeSet<_>>().into_iter().collect();
                }
                Some(demand)
            }
            (Job::JudgeEntrant(entrant), Some(at)) => {
                let demand = self.race_judge(at).map_or(Some(default.clone()), planned)?;
                Some(AgentDemand { avoid: vec![self.subtasks[at].progress.race[*entrant].runtime.clone()], ..demand })
            }
            (Job::Resolve { given }, _) => (given.is_none() && self.flow.has_agents).then_some(default),
            (
                Job::Pick | Job::Chat | Job::Plan { .. } | Job::Decide | Job::Summary | Job::Persist { model: true },
                _,
            ) => Some(default),
            _ => None,
        }
    }

    pub(crate) fn merge(&self, heads: Vec<Commit>) -> Merge {
        let resolutions = if heads.len() > 1 { self.row.merges.resolutions.clone() } else { Vec::new() };
        Merge { heads, resolutions }
    }

    /// What to send the daemon that has claimed a task. None if the task is not, or no longer, wanted there.
    pub fn assignment(&self, task: &str) -> Option<Assignment> {
        let row = self.tasks.find(task).filter(|row| row.task.status.is_leased() && !row.lease.abandoned)?;
        let (heads, work) = match self.subtask_of(row).filter(|_| row.job.is_subtask_work()) {
            Some(at) => self.subtask_work(row, at)?,
            None => self.goal_work(row).map(|(heads, work)| (Some(heads), work))?,
        };
        let timeout = match (&row.job, self.subtask_of(row)) {
            (Job::Work | Job::Entrant(_), Some(at)) => self.subtasks[at].spec.timeout.unwrap_or(DEFAULT_TIMEOUT),
            (Job::Baseline | Job::Deliver | Job::Accept(_), _) => GATES_TIMEOUT,
            _ => DEFAULT_TIMEOUT,
        };
        Some(Assignment {
            task: row.task.id.clone(),
            fence: row.task.fence,
            kind: row.task.kind,
            attempt: row.task.attempt,
            timeout,
            context: self.frozen.context.clone(),
            input: heads.map(|heads| self.merge(heads)),
            work,
        })
    }

    fn subtask_work(&self, task: &TaskRow, at: usize) -> Option<(Option<Vec<Commit>>, Work)> {
        let row = &self.subtasks[at];
        let perform = |by: Option<usize>, contract, reply| match by.and_then(|at| self.subtasks[at].spec.run.clone()) {
            Some(run) => Some(Performer::Command { run, contract }),
            None => self.turn(task, contract, reply).map(Performer::Agent),
        };
        let mut heads = (row.spec.workspace == Workspace::Worktree).then(|| self.input_heads(at));
        let carry = self.thread(&task.job, Some(at)).and_then(|thread| thread.carry.clone());
        let is_fresh_gate = |check: &&Check| row.progress.just_rejected && check.source == CheckSource::Gate;
        let work = match &task.job {
            Job::Pick => Work::Read { performer: perform(None, self.pick_contract(at), ReplyKind::Pick)? },
            Job::JudgeEntrant(entrant) => {
                let (judge, product) = (self.race_judge(at), &row.progress.race[*entrant].product);
                heads = product.tip().map(|tip| vec![tip.clone()]).or(heads);
                Work::Verify {
                    performer: perform(judge, self.verify_contract(judge, &[(at, product)]), ReplyKind::Verify)?,
                }
            }
            _ if row.spec.is_verifier() => {
                let judged = self.graph.judged_by(at).into_iter();
                let judged: Vec<_> =
                    judged.filter_map(|work| Some((work, self.subtasks[work].product.as_deref()?))).collect();
                Work::Verify {
                    performer: perform(Some(at), self.verify_contract(Some(at), &judged), ReplyKind::Verify)?,
                }
            }
            _ if !row.spec.changes_files() => {
                Work::Read { performer: perform(Some(at), self.execute_contract(at, None), ReplyKind::Execute)? }
            }
            _ => Work::Author(Box::new(Authoring {
                performer: match row.progress.given_result {
                    Some(_) => None,
                    None => Some(perform(Some(at), self.execute_contract(at, carry.as_ref()), ReplyKind::Execute)?),
                },
                carry,
                message: self.commit_message(at, &task.task),
                paths: row.spec.paths.clone(),
                binding: row.terms.binding,
                must_change: row.is_agent() && !matches!(row.terms.basis, Some(Basis::Target(_))),
                may_change_tests: row.spec.changes_tests,
                tdd: row.spec.tdd,
                waived: row.terms.waived.clone(),
                failed: row.progress.feedback.iter().filter(is_fresh_gate).cloned().collect(),
                baseline: self.row.ending.baseline.clone().unwrap_or_default(),
            })),
        };
        Some((heads, work))
    }

    fn goal_work(&self, task: &TaskRow) -> Option<(Vec<Commit>, Work)> {
        let ending = &self.row.ending;
        let published = ending.published.clone();
        let delivered: Vec<_> = published.iter().map(|published| published.head.clone()).collect();
        let baseline = ending.baseline.clone().unwrap_or_default();
        let read =
            |contract, reply| Some(Work::Read { performer: Performer::Agent(self.turn(task, contract, reply)?) });
        let work = match &task.job {
            Job::Work | Job::Entrant(_) | Job::JudgeEntrant(_) | Job::Pick => return None,
            Job::Chat => read(self.chat_contract(), ReplyKind::Text)?,
            Job::Plan { refused, .. } => read(self.plan_contract(refused.as_ref()), ReplyKind::Plan)?,
            Job::Decide => read(self.decision_contract(self.subtask_of(task)), ReplyKind::Decision)?,
            Job::Summary => read(self.summary_contract(), ReplyKind::Text)?,
            Job::Baseline => return Some((Vec::new(), Work::Baseline)),
            Job::Resolve { given } => {
                let conflict = self.row.merges.open.clone()?;
                let agent = self.turn(task, self.conflict_contract(&conflict), ReplyKind::Execute);
                return Some((vec![conflict.ours.clone()], Work::Resolve { conflict, agent, given: given.clone() }));
            }
            Job::Deliver => {
                return Some((
                    self.delivery().heads,
                    Work::Deliver { branch: self.branch_name(), published, unsnapping: self.unsnapping(), baseline },
                ));
            }
            Job::Accept(options) => Work::Accept {
                published: published?,
                target: options.target.clone()?,
                options: options.clone(),
                message: self.merge_message(),
                keep_commit: self.row.brief.options.adopt.is_some(),
                baseline,
            },
            Job::Persist { .. } => {
                let (start, files) = (self.branch_start().clone(), self.notes());
                Work::Persist {
                    published: published.unwrap_or(Published { branch: self.branch_name(), head: start }),
                    folder: self.notes_folder(),
                    agent: self.turn(task, self.persist_contract(&files), ReplyKind::Notes),
                    files,
                    // No `Muster-Goal` trailer, so that a later delivery keeps it as it does a person's commit.
                    message: format!("Record the notes of: {}\n", self.row.head.title),
                }
            }
            Job::PullRequest { draft } => {
                let (target, title) = (self.frozen.target.clone(), self.row.head.title.clone());
                let pull_request = Some(PullRequest { target, title, body: self.pull_request_body(), draft: *draft });
                Work::Push { published: published?, pull_request }
            }
            Job::Push => Work::Push { published: published?, pull_request: None },
        };
        Some((delivered, work))
    }

    /// None for a task that has no route, and so no agent.
    fn turn(&self, row: &TaskRow, contract: Contract, reply: ReplyKind) -> Option<Box<AgentTurn>> {
        let route = row.task.route.clone()?;
        let name = row.task.role.as_deref()?;
        let role = self.frozen.roles.iter().find(|role| role.name == name);
        let role = role.or_else(|| self.frozen.roles.iter().find(|role| role.name.eq_ignore_ascii_case(name)));
        let role = role.cloned().unwrap_or_else(|| Role { name: name.to_owned(), ..Role::default() });
        let resume = self.conversation(&row.job, self.subtask_of(row), &row.lease);
        let resume = resume
            .filter(|talk| talk.runtime == route.runtime && Some(&talk.daemon) == row.task.daemon.as_ref())
            .cloned();
        let mcp = self.frozen.mcp.clone().filter(|mcp| mcp.approved || self.row.planning.mcp_approved);
        Some(Box::new(AgentTurn { route, role, contract, reply, resume, mcp }))
    }
}
