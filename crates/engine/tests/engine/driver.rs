//! Plays the server and the daemon: stores what changes, claims tasks, and keeps a model of git.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use muster_engine::{Frozen, Input, Refusal, Run, Stored, SubtaskRow, TaskRow};
use muster_protocol::api::NewGoal;
use muster_protocol::*;
use serde_json::{Value, json};

pub const BASE: &str = "base";

pub struct Driver {
    pub run: Run,
    pub now: Millis,
    pub events: Vec<EventBody>,
    /// Every task, in order of creation.
    pub tasks: BTreeMap<u32, TaskRow>,
    pub needs: BTreeMap<String, Need>,
    /// For each commit, the authors' commits in its history.
    pub history: BTreeMap<Commit, BTreeSet<Commit>>,
    subtasks: Vec<SubtaskRow>,
}

pub fn frozen(config: Value) -> Frozen {
    let role = |name: &str| Role { name: name.into(), description: format!("The {name}."), ..Role::default() };
    let runtime = |name: &str| RuntimeInfo {
        name: name.into(),
        kind: RuntimeKind::Builtin,
        version: None,
        auth: String::new(),
        logged_in: None,
        subscription: false,
        lacks_model: false,
        problems: vec![],
        max_concurrent: None,
        limited_until: None,
    };
    let config = serde_json::from_value(config).unwrap();
    Frozen {
        context: Arc::new(GoalContext { goal: "g".into(), base: BASE.into(), config, ..GoalContext::default() }),
        daemon: "d".into(),
        target: Some("main".into()),
        roles: ["coordinator", "coder", "evaluator", "dreamer", "writer"].map(role).into(),
        runtimes: ["claude", "codex"].map(runtime).into(),
        ..Frozen::default()
    }
}

impl Driver {
    pub fn try_new(frozen: Frozen, mut request: Value) -> Result<Self, Refusal> {
        request["repo"] = "repo".into();
        let request: NewGoal = serde_json::from_value(request).unwrap();
        let slug = muster_engine::slug(&request);
        let now = 1_798_891_200_000;
        let run = Run::create(frozen, request, slug, "ann".into(), now)?;
        let history = [(BASE.to_owned(), BTreeSet::new())].into();
        let mut driver = Self {
            run,
            now,
            events: vec![],
            tasks: BTreeMap::new(),
            needs: BTreeMap::new(),
            history,
            subtasks: vec![],
        };
        driver.commit();
        Ok(driver)
    }

    pub fn new(request: Value) -> Self {
        Self::try_new(frozen(json!({})), request).unwrap()
    }

    /// An approved plan file.
    pub fn plan(subtasks: Value) -> Self {
        Self::plan_in(frozen(json!({})), subtasks)
    }

    pub fn plan_in(frozen: Frozen, subtasks: Value) -> Self {
        Self::try_new(frozen, json!({ "goal": "Ship it", "plan": { "subtasks": subtasks }, "auto_approve": true }))
            .unwrap()
    }

    /// Says whether anything changed.
    pub fn apply(&mut self, input: Input) -> Result<bool, Refusal> {
        self.now += 1;
        let applied = self.run.apply(input, self.now);
        let changed = self.commit();
        assert!(applied.is_ok() || !changed, "a refusal changed the goal: {applied:?}");
        applied.map(|()| changed)
    }

    fn commit(&mut self) -> bool {
        self.run.fresh_tasks();
        let Some(changes) = self.run.take_changes() else { return false };
        self.subtasks.truncate(changes.subtask_count);
        for (at, row) in changes.subtasks {
            if at == self.subtasks.len() {
                self.subtasks.push(row);
            } else {
                self.subtasks[at] = row;
            }
        }
        self.tasks.extend(changes.tasks.into_iter().map(|row| (row.task.id[2..].parse().unwrap(), row)));
        self.needs.extend(changes.needs.into_iter().map(|need| (need.id.clone(), need)));
        self.events.extend(changes.events);
        true
    }

    /// Forgets the goal and loads it from the committed rows, through JSON.
    pub fn restart(&mut self) {
        fn stored<T: serde::Serialize + serde::de::DeserializeOwned>(value: &T) -> T {
            serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap()
        }
        let before = self.goal();
        self.run = Run::load(Stored {
            frozen: self.run.frozen().clone(),
            run: stored(self.run.row()),
            subtasks: stored(&self.subtasks),
            tasks: self.tasks.values().filter(|row| row.task.status.is_open()).map(stored).collect(),
            needs: self.needs.values().filter(|need| need.closed_at.is_none()).cloned().collect(),
        });
        assert_eq!(self.goal(), before, "a change was not committed");
    }

    pub fn try_act(&mut self, action: Value) -> Result<bool, Refusal> {
        self.apply(Input::Act { by: "ann".into(), action: serde_json::from_value(action).unwrap() })
    }

    #[track_caller]
    pub fn act(&mut self, action: Value) {
        self.try_act(action).unwrap();
    }

    #[track_caller]
    pub fn answer(&mut self, kind: NeedKind, choice: &str) {
        let need = self.need(kind).id;
        self.act(json!({ "action": "answer", "need": need, "choice": choice }));
    }

    pub fn goal(&self) -> Goal {
        self.run.view(0)
    }

    pub fn status(&self) -> GoalStatus {
        self.run.row().head.status
    }

    #[track_caller]
    pub fn need(&self, kind: NeedKind) -> Need {
        self.goal().needs.into_iter().find(|need| need.kind == kind).unwrap()
    }

    #[track_caller]
    pub fn subtask(&self, key: &str) -> Subtask {
        self.goal().subtasks.into_iter().find(|subtask| subtask.key == key).unwrap()
    }

    /// `key:status` for each subtask.
    pub fn states(&self) -> String {
        let states =
            self.goal().subtasks.into_iter().map(|subtask| format!("{}:{}", subtask.key, subtask.state.status));
        states.collect::<Vec<_>>().join(" ")
    }

    pub fn with_status(&self, status: TaskStatus) -> Vec<TaskRow> {
        self.tasks.values().filter(|row| row.task.status == status).cloned().collect()
    }

    /// The first queued task of this kind, or else of this subtask.
    #[track_caller]
    pub fn queued(&self, name: &str) -> TaskRow {
        let queued = self.with_status(TaskStatus::Queued);
        let found =
            queued.iter().find(|row| row.task.kind.as_str() == name || row.task.subtask.as_deref() == Some(name));
        found.unwrap_or_else(|| panic!("no task `{name}` is queued: {} ({})", self.states(), self.status())).clone()
    }

    pub fn claim_row(&mut self, row: &TaskRow) -> Result<Assignment, Refusal> {
        let route = row.demand.agent.as_ref().map(|agent| {
            let other = ["claude", "codex"].into_iter().find(|name| !agent.avoid.iter().any(|avoided| avoided == name));
            let runtime = agent.runtime.clone().or(agent.prefer.clone()).unwrap_or(other.unwrap_or("claude").into());
            Route { runtime, model: agent.model.clone(), ..Route::default() }
        });
        self.apply(Input::Claim { task: row.task.id.clone(), daemon: "d".into(), route })?;
        Ok(self.run.assignment(&row.task.id).unwrap())
    }

    #[track_caller]
    pub fn claim(&mut self, name: &str) -> Assignment {
        self.claim_row(&self.queued(name)).unwrap()
    }

    /// The report of a task that went well. An author makes a new commit.
    pub fn success(&mut self, task: &Assignment) -> Report {
        let input = task.input.as_ref().map(|merge| self.merge(&merge.heads));
        let mut report =
            Report { task: task.task.clone(), fence: task.fence, input: input.clone(), ..Report::default() };
        if let Some(turn) = turn(task) {
            let (id, runtime) = (format!("talk-{}", task.task), turn.route.runtime.clone());
            report.conversation = Some(Conversation { id, runtime, daemon: "d".into(), ..Conversation::default() });
        }
        report.reply = Some(Reply::Text(format!("result of {}", task.task)));
        match &task.work {
            Work::Author(_) => {
                let commit = format!("c{}", task.task);
                let mut history = self.history[input.as_ref().unwrap()].clone();
                history.insert(commit.clone());
                self.history.insert(commit.clone(), history);
                (report.commit, report.changed) = (Some(commit), vec![format!("{}.rs", task.task)]);
            }
            Work::Verify { .. } => {
                report.reply = Some(reply(ReplyKind::Verify, json!({ "verdict": "pass", "reason": "Sound." })))
            }
            Work::Resolve { conflict, .. } => report.commit = Some(self.merge(&conflict.parents)),
            Work::Deliver { branch, .. } => {
                report.reply = None;
                report.published =
                    input.filter(|head| head != BASE).map(|head| Published { branch: branch.clone(), head });
            }
            _ => {}
        }
        report
    }

    fn merge(&mut self, heads: &[Commit]) -> Commit {
        match heads {
            [] => BASE.into(),
            [head] => head.clone(),
            _ => {
                let history: BTreeSet<_> = heads.iter().flat_map(|head| self.history[head].clone()).collect();
                let commit = format!("m({})", history.iter().cloned().collect::<Vec<_>>().join("+"));
                self.history.insert(commit.clone(), history);
                commit
            }
        }
    }

    pub fn finish(&mut self, task: &Assignment, change: impl FnOnce(&mut Report)) -> Report {
        let mut report = self.success(task);
        change(&mut report);
        self.apply(Input::Report(report.clone().into())).unwrap();
        report
    }

    /// Claims a task and ends it as `change` says.
    #[track_caller]
    pub fn run_as(&mut self, name: &str, change: impl FnOnce(&mut Report)) -> Assignment {
        let task = self.claim(name);
        self.finish(&task, change);
        task
    }

    #[track_caller]
    pub fn pass(&mut self, name: &str) -> Assignment {
        self.run_as(name, |_| {})
    }

    #[track_caller]
    pub fn reply(&mut self, name: &str, kind: ReplyKind, value: Value) -> Assignment {
        self.run_as(name, |report| report.reply = Some(reply(kind, value)))
    }

    #[track_caller]
    pub fn reject(&mut self, name: &str, work: Option<&str>, problem: &str) -> Assignment {
        self.reply(
            name,
            ReplyKind::Verify,
            json!({ "verdict": "reject", "reason": "No.", "findings": [{ "work": work, "problem": problem }] }),
        )
    }

    #[track_caller]
    pub fn fail(&mut self, name: &str, kind: FailureKind) -> Assignment {
        self.run_as(name, |report| {
            (report.outcome, report.reply) = (Outcome::Failed(Failure::new(kind, "it broke")), None)
        })
    }

    /// Passes every task until none is queued.
    pub fn drain(&mut self) {
        while let Some(row) = self.with_status(TaskStatus::Queued).first() {
            let task = self.claim_row(row).unwrap();
            self.finish(&task, |_| {});
        }
    }

    /// Moves the clock to the goal's timer.
    pub fn wake(&mut self) {
        self.now = self.now.max(self.run.row().wake_at.unwrap());
        self.apply(Input::Tick).unwrap();
    }

    /// The authors' commits on the goal's branch.
    pub fn delivered(&self) -> BTreeSet<Commit> {
        self.run.row().head.head.as_ref().map(|head| self.history[head].clone()).unwrap_or_default()
    }
}

pub fn reply(kind: ReplyKind, value: Value) -> Reply {
    kind.parse(value).unwrap()
}

pub fn check(source: CheckSource, name: &str, outcome: CheckOutcome) -> Check {
    let findings =
        Vec::from_iter((outcome != CheckOutcome::Pass).then(|| Finding::blocking(format!("{name} objects"))));
    Check { findings, ..Check::new(source, name, outcome, "") }
}

fn performer(task: &Assignment) -> Option<&Performer> {
    match &task.work {
        Work::Read { performer } | Work::Verify { performer } => Some(performer),
        Work::Author(authoring) => authoring.performer.as_ref(),
        _ => None,
    }
}

pub fn turn(task: &Assignment) -> Option<&AgentTurn> {
    match (&task.work, performer(task)) {
        (_, Some(Performer::Agent(turn))) => Some(turn),
        (Work::Resolve { agent, .. } | Work::Persist { agent, .. }, _) => agent.as_deref(),
        _ => None,
    }
}

pub fn authoring(task: &Assignment) -> &Authoring {
    let Work::Author(authoring) = &task.work else { panic!("{} is not an author's task", task.task) };
    authoring
}

/// A task's contract, with its material.
pub fn contract(task: &Assignment) -> String {
    let contract = match performer(task) {
        Some(Performer::Command { contract, .. }) => contract,
        _ => &turn(task).unwrap().contract,
    };
    let material = contract.material.iter().map(|material| match &material.body {
        MaterialBody::Text(text) => format!("\n[{}]\n{text}", material.title),
        body => format!("\n[{}] {body:?}", material.title),
    });
    contract.text.clone() + &material.collect::<String>()
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is missing from:\n{text}");
    }
}
