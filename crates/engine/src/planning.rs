//! From words to an approved plan: discussion, planning, repair and approval.

use muster_protocol::{EventBody, GoalStatus, Message, NeedKind, Plan, Reply, Report, Role, SubtaskSpec};

use crate::needs::Ask;
use crate::report::result_of;
use crate::rows::{Job, Lease, RefusedPlan, SubtaskRow};
use crate::validate::Author;
use crate::{Refusal, Run};

const MAX_REPAIRS: u32 = 2;

impl Run {
    /// The roles that the coordinator may hand work to.
    pub(crate) fn role_pool(&self) -> impl Iterator<Item = &Role> {
        let chosen = &self.row.brief.options.roles;
        self.frozen.roles.iter().filter(|role| chosen.is_empty() || chosen.contains(&role.name))
    }

    pub(crate) fn role_names(&self, names: &[String]) -> Result<Vec<String>, Refusal> {
        names.iter().map(|name| self.role_name(name, Author::Person).map_err(Refusal::Invalid)).collect()
    }

    pub(crate) fn start_discussion(&mut self) {
        self.enter(GoalStatus::Discussing);
        self.queue_coordinator(Job::Chat);
    }

    pub(crate) fn start_planning(&mut self) {
        self.enter(GoalStatus::Planning);
        self.queue_coordinator(Job::Plan { repairs: 0, refused: None });
    }

    /// Moves to a stage before the work, dropping what the last one left open.
    fn enter(&mut self, status: GoalStatus) {
        for number in self.tasks.wanted() {
            self.abandon(number);
        }
        self.close_needs(|_| true);
        self.unfinish(status);
    }

    fn queue_coordinator(&mut self, job: Job) {
        self.queue_leased(job, None, Lease { resume: self.row.planning.conversation.clone(), ..Lease::default() });
    }

    pub(crate) fn add_message(&mut self, person: Option<&str>, text: &str) {
        let message = Message { person: person.map(str::to_owned), text: text.to_owned(), at: self.now };
        self.row.brief.discussion.push(message.clone());
        self.pending.events.push(EventBody::Message { message });
    }

    pub(crate) fn say(&mut self, by: &str, text: &str) -> Result<(), Refusal> {
        self.require(&[GoalStatus::Discussing], "discussed")?;
        self.add_message(Some(by), words(text)?);
        self.start_discussion();
        Ok(())
    }

    pub(crate) fn take_chat(&mut self, report: Report) {
        let text = result_of(&report).unwrap_or("").to_owned();
        self.row.planning.conversation = report.conversation;
        self.add_message(None, &text);
        self.await_person(text);
    }

    pub(crate) fn await_person(&mut self, message: String) {
        self.ask(Ask::new(NeedKind::Discussion, None, message, &["plan"]));
    }

    pub(crate) fn end_discussion(&mut self, by: &str, last_words: Option<&str>) {
        if let Some(text) = last_words {
            self.add_message(Some(by), text);
        }
        self.start_planning();
    }

    pub(crate) fn confirm_discussion(&mut self, by: &str, roles: &[String]) -> Result<(), Refusal> {
        self.require(&[GoalStatus::Discussing], "sent to planning")?;
        if !roles.is_empty() {
            self.row.brief.options.roles = self.role_names(roles)?;
        }
        self.end_discussion(by, None);
        Ok(())
    }

    pub(crate) fn take_plan(&mut self, repairs: u32, report: Report) {
        self.row.planning.conversation = report.conversation;
        let Some(Reply::Plan(plan)) = report.reply else {
            return self.planning_failed("the coordinator gave no plan".into());
        };
        match self.propose(plan.subtasks.clone(), Author::Model) {
            Ok(()) => {}
            Err(refusal) if repairs < MAX_REPAIRS => {
                let refused = Some(RefusedPlan { subtasks: plan.subtasks, problems: refusal.to_string() });
                self.queue_coordinator(Job::Plan { repairs: repairs + 1, refused });
            }
            Err(refusal) => {
                self.planning_failed(format!("the plan was still not valid after {MAX_REPAIRS} repairs: {refusal}"))
            }
        }
    }

    pub(crate) fn planning_failed(&mut self, error: String) {
        let approved = self.row.planning.approved;
        if approved == 0 {
            return self.fail_goal(format!("planning failed: {error}"));
        }
        // A follow-up that cannot be planned takes nothing from the work that was delivered.
        self.add_message(None, &format!("The follow-up could not be planned: {error}"));
        self.replace_from(approved, Vec::new());
        self.start_working();
    }

    /// Makes `specs` the draft, in place of any other, and asks for approval.
    pub(crate) fn propose(&mut self, specs: Vec<SubtaskSpec>, author: Author) -> Result<(), Refusal> {
        let approved = self.row.planning.approved;
        let mut specs = self.attach(specs, &self.row.planning.extends);
        let kept: Vec<_> = self.subtasks[..approved].iter().map(|row| &row.spec).collect();
        self.validate(&kept, &mut specs, author)?;
        let auto_approve = self.row.planning.auto_approve;
        let row = |mut spec: SubtaskSpec| {
            // Consent to change tests counts only if a person sees it in the plan.
            spec.changes_tests &= author == Author::Person || !auto_approve;
            // Paths that a person leaves as the planner wrote them are still the planner's advice.
            let earlier = self.graph.position(&spec.key).map(|at| &self.subtasks[at]);
            let advice = earlier.is_some_and(|row| !row.terms.binding && row.spec.paths == spec.paths);
            self.branch_row(spec, author == Author::Person && !advice)
        };
        let rows: Vec<SubtaskRow> = specs.into_iter().map(row).collect();
        self.replace_from(approved, rows);
        if auto_approve {
            self.start_working();
        } else {
            self.await_approval();
        }
        Ok(())
    }

    pub(crate) fn await_approval(&mut self) {
        self.enter(GoalStatus::AwaitingApproval);
        let count = self.subtasks.len() - self.row.planning.approved;
        let plural = if count == 1 { "" } else { "s" };
        let message =
            format!("The plan (version {}, {count} subtask{plural}) awaits your approval.", self.row.planning.version);
        let can_revise = !self.frozen.runtimes.is_empty() && self.flow.has_agents;
        let options: &[&str] = if can_revise { &["approve", "revise", "cancel"] } else { &["approve", "cancel"] };
        self.ask(Ask::new(NeedKind::Approval, None, message, options));
    }

    fn require_version(&self, version: u32) -> Result<(), Refusal> {
        self.require(&[GoalStatus::AwaitingApproval], "approved or replanned")?;
        match self.row.planning.version {
            current if current == version => Ok(()),
            current => {
                Err(Refusal::Conflict(format!("the plan is at version {current}, not {version}: read it again")))
            }
        }
    }

    pub(crate) fn approve(&mut self, version: u32) -> Result<(), Refusal> {
        self.require_version(version)?;
        self.row.planning.mcp_approved = true;
        self.start_working();
        Ok(())
    }

    pub(crate) fn edit_plan(&mut self, version: u32, plan: Plan) -> Result<(), Refusal> {
        self.require_version(version)?;
        let approved = self.row.planning.approved;
        // An exported plan also lists the work that a follow-up extends.
        let is_draft = |spec: &SubtaskSpec| self.graph.position(&spec.key).is_none_or(|at| at >= approved);
        self.propose(plan.subtasks.into_iter().filter(is_draft).collect(), Author::Person)
    }

    pub(crate) fn revise_plan(&mut self, by: &str, comment: &str) -> Result<(), Refusal> {
        self.require(&[GoalStatus::AwaitingApproval], "sent back")?;
        if !self.flow.has_agents {
            return Err(Refusal::Conflict("a plan made only of commands has no coordinator: edit it instead".into()));
        }
        self.add_message(Some(by), words(comment)?);
        self.start_planning();
        Ok(())
    }

    pub(crate) fn start_working(&mut self) {
        self.enter(GoalStatus::Running);
        self.row.planning.approved = self.subtasks.len();
        self.row.planning.extends.clear();
        self.restore_cancelled();
    }
}

/// Text from a person, which must say something.
pub(crate) fn words(text: &str) -> Result<&str, Refusal> {
    Some(text.trim()).filter(|text| !text.is_empty()).ok_or_else(|| Refusal::Invalid("the text is empty".into()))
}
