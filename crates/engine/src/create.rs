//! A new goal.

use muster_protocol::api::NewGoal;
use muster_protocol::{GoalHead, GoalStatus, Millis, RuntimeInfo, SubtaskKind, SubtaskSpec, Usage, Verification};

use crate::rows::{Brief, Counts, Ending, Frozen, Merges, Planning, RunRow, Stored};
use crate::validate::{Author, NO_RUNTIME};
use crate::{Refusal, Run};

const TITLE_CHARS: usize = 72;
const SLUG_CHARS: usize = 40;

impl Run {
    pub fn create(frozen: Frozen, request: NewGoal, slug: String, by: String, now: Millis) -> Result<Self, Refusal> {
        let goal = goal_text(&request).to_owned();
        let context = &frozen.context;
        let head = GoalHead {
            id: context.goal.clone(),
            title: title(&request),
            slug,
            repo: context.repo.clone(),
            status: GoalStatus::Planning,
            verification: Verification::Unverified,
            branch: None,
            head: None,
            base: context.base.clone(),
            target: frozen.target.clone(),
            disposition: None,
            subtask_count: 0,
            done_count: 0,
            need_count: 0,
            stalled: false,
            usage: Usage::default(),
            created_by: by,
            created_at: now,
            updated_at: now,
            finished_at: None,
        };
        let NewGoal { plan, auto_approve, attachments, options, .. } = request;
        let row = RunRow {
            head,
            wake_at: None,
            day_budget_waived_until: 0,
            planning: Planning { auto_approve: auto_approve || options.quick, ..Planning::default() },
            counts: Counts::default(),
            budget: crate::budget::allotment(&frozen, &options),
            merges: Merges::default(),
            ending: Ending::default(),
            brief: Brief { goal, options, attachments, ..Brief::default() },
        };
        let mut run = Self::load(Stored { frozen, run: row, subtasks: vec![], tasks: vec![], needs: vec![] });
        run.begin(plan.map(|plan| plan.subtasks))?;
        run.advance();
        run.pending.head = true;
        Ok(run)
    }

    fn begin(&mut self, plan: Option<Vec<SubtaskSpec>>) -> Result<(), Refusal> {
        let mut options = self.row.brief.options.clone();
        options.roles = self.role_names(&options.roles)?;
        if let Some(runtime) = &mut options.runtime {
            *runtime = self.runtime_name(runtime).map_err(Refusal::Invalid)?;
        }
        let allowed = &options.runtimes;
        if !allowed.is_empty() && !self.frozen.runtimes.iter().any(|runtime| allowed.contains(&runtime.name)) {
            return Err(Refusal::Invalid(format!(
                "no daemon offers any of the allowed runtimes: {}",
                allowed.join(", ")
            )));
        }
        let (quick, discuss, adopts) = (options.quick, options.discuss, options.adopt.is_some());
        self.row.brief.options = options;

        if usize::from(plan.is_some() || quick) + usize::from(discuss) + usize::from(adopts) > 1 {
            return Err(Refusal::Invalid(
                "choose one of: a plan or a quick goal, a discussion, a commit to adopt".into(),
            ));
        }
        if adopts {
            self.start_working();
            return Ok(());
        }
        if plan.is_none() && self.row.brief.goal.is_empty() {
            return Err(Refusal::Invalid("the goal is empty: say what you want done, or give a plan".into()));
        }
        if plan.is_none() && self.frozen.runtimes.is_empty() {
            return Err(Refusal::Invalid(NO_RUNTIME.into()));
        }
        let lacks_model = |spec: &SubtaskSpec| spec.run.is_none() && spec.model.is_none();
        if plan.as_ref().is_none_or(|subtasks| subtasks.iter().any(lacks_model)) {
            self.require_model()?;
        }
        match plan.or_else(|| quick.then(|| self.quick_plan())) {
            Some(subtasks) => self.propose(subtasks, Author::Person)?,
            None if discuss => self.start_discussion(),
            None => self.start_planning(),
        }
        Ok(())
    }

    /// Refuses a goal that names no model, when none of the runtimes that it may use has one.
    fn require_model(&self) -> Result<(), Refusal> {
        let options = &self.row.brief.options;
        let is_only_choice = |own: &&RuntimeInfo| match &options.runtime {
            Some(name) => *name == own.name,
            None => self.frozen.runtimes.iter().all(|other| other.lacks_model),
        };
        match self.frozen.runtimes.iter().find(is_only_choice).filter(|own| own.lacks_model && options.model.is_none())
        {
            Some(RuntimeInfo { name, .. }) => Err(Refusal::Invalid(format!(
                "the runtime `{name}` has no model: set `model` in its table in config.toml and restart Muster, or pass --model"
            ))),
            None => Ok(()),
        }
    }

    fn quick_plan(&self) -> Vec<SubtaskSpec> {
        let role = self.row.brief.options.roles.first().cloned();
        let work =
            SubtaskSpec { key: "work".into(), title: Some(self.row.head.title.clone()), role, ..Default::default() };
        let work = SubtaskSpec { spec: self.row.brief.goal.clone(), ..work };
        let verifier = verifier_for(&work, "verify".into());
        vec![work, verifier]
    }
}

/// A verifier with the default role, that judges `work`.
pub(crate) fn verifier_for(work: &SubtaskSpec, key: String) -> SubtaskSpec {
    let title = Some(format!("Verify: {}", work.title()));
    SubtaskSpec { key, title, kind: SubtaskKind::Verify, depends_on: vec![work.key.clone()], ..Default::default() }
}

fn goal_text(request: &NewGoal) -> &str {
    let planned = request.plan.as_ref().and_then(|plan| plan.goal.as_deref());
    [request.goal.as_deref(), planned].into_iter().flatten().map(str::trim).find(|text| !text.is_empty()).unwrap_or("")
}

fn title(request: &NewGoal) -> String {
    let first = request.plan.as_ref().and_then(|plan| plan.subtasks.first());
    match goal_text(request) {
        "" => headline(first.map_or("Adopt a commit", SubtaskSpec::title)),
        text => headline(text),
    }
}

/// The first line of `text`, cut at a word if it is long.
pub(crate) fn headline(text: &str) -> String {
    let line = text.trim().lines().next().unwrap_or("").trim_start_matches(['#', ' ']).trim_end();
    let line = line.replace(char::is_control, " ");
    match line.char_indices().nth(TITLE_CHARS) {
        Some((end, _)) => format!("{}…", &line[..line[..end].rfind(' ').filter(|at| *at > end / 2).unwrap_or(end)]),
        None if line.is_empty() => "Untitled".into(),
        None => line,
    }
}

/// A readable name for the goal's branch and folder. The caller makes it unique.
pub fn slug(request: &NewGoal) -> String {
    slug_of(&title(request))
}

/// Lower-case ASCII words joined by dashes. Other scripts are transliterated.
pub(crate) fn slug_of(text: &str) -> String {
    let ascii = deunicode::deunicode(text).to_lowercase().replace('\'', "");
    let mut slug = String::new();
    for word in ascii.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()) {
        if slug.is_empty() {
            slug.push_str(&word[..word.len().min(SLUG_CHARS)]);
        } else if slug.len() + word.len() < SLUG_CHARS {
            slug.push('-');
            slug.push_str(word);
        } else {
            break;
        }
    }
    if slug.is_empty() { "goal".into() } else { slug }
}
