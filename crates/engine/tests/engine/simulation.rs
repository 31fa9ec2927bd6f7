//! Seeded random goals, with failures, duplicates, restarts and interventions, checked against the design's rules.

use std::collections::BTreeSet;

use fastrand::Rng;
use muster_engine::Input;
use muster_protocol::*;
use serde_json::{Value, json};

use crate::driver::*;

const GOALS: u64 = 10_000;
/// Faults and interventions stop after this many steps, and the goal must then end.
const WILD_STEPS: u32 = 30;
const MAX_STEPS: u32 = 1_500;

#[test]
fn random_goals_keep_the_rules() {
    std::thread::scope(|scope| {
        for first in 0..2 {
            scope.spawn(move || {
                let ends: Vec<_> = (first..GOALS).step_by(2).map(Simulation::play).collect();
                for status in [GoalStatus::Completed, GoalStatus::Partial, GoalStatus::Failed, GoalStatus::Cancelled] {
                    assert!(ends.contains(&status), "no goal ended {status}");
                }
            });
        }
    });
}

struct Simulation {
    seed: u64,
    rng: Rng,
    goal: Driver,
    leased: Vec<Assignment>,
    sent: Vec<Report>,
    wild: bool,
    log: Vec<String>,
}

impl Drop for Simulation {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "seed {}: {}\n{}\n{}",
                self.seed,
                json!(self.goal.run.plan()),
                self.log.join("\n"),
                self.goal.states()
            );
        }
    }
}

fn random_plan(rng: &mut Rng) -> Value {
    let (count, commands_only) = (rng.usize(1..8), rng.u8(..3) == 0);
    let subtask = |n: usize| {
        let depends_on: Vec<_> = (0..n).filter(|_| rng.u8(..5) < 2).map(|other| format!("k{other}")).collect();
        let verifies = !depends_on.is_empty() && rng.u8(..5) < 2;
        let mut spec = json!({ "key": format!("k{n}"), "kind": if verifies { "verify" } else { "execute" }, "depends_on": depends_on });
        match rng.u8(..10) {
            0 => (spec["run"], spec["workspace"]) = ("x".into(), if verifies { "worktree" } else { "none" }.into()),
            kind if commands_only || kind == 1 => spec["run"] = "x".into(),
            2 if !verifies => spec["output"] = "text".into(),
            3 if !verifies => spec["candidates"] = json!(["claude", "codex"]),
            _ => {}
        }
        if rng.bool() {
            spec["max_attempts"] = rng.u8(1..3).into();
        }
        spec
    };
    (0..count).map(subtask).collect()
}

impl Simulation {
    fn play(seed: u64) -> GoalStatus {
        let mut rng = Rng::with_seed(seed);
        let mut frozen = frozen(if rng.u8(..4) == 0 { json!({ "test": "x" }) } else { json!({}) });
        frozen.escalation = rng.bool().then(|| RouteChoice { runtime: "codex".into(), model: None, effort: None });
        frozen.budget = (rng.u8(..5) == 0).then(|| Budget { tasks: Some(rng.u32(1..6)), ..Budget::default() });
        let goal = Driver::plan_in(frozen, random_plan(&mut rng));
        let mut this = Self { seed, rng, goal, leased: vec![], sent: vec![], wild: true, log: vec![] };
        for step in 0..MAX_STEPS {
            this.wild = step < WILD_STEPS;
            if !this.step() {
                return this.goal.status();
            }
            this.check();
        }
        panic!("the goal did not end");
    }

    /// Says whether anything was left to do.
    fn step(&mut self) -> bool {
        if self.wild && self.rng.u8(..5) == 0 {
            self.disturb();
            return true;
        }
        let queued =
            if self.goal.status() == GoalStatus::Paused { vec![] } else { self.goal.with_status(TaskStatus::Queued) };
        let needs: Vec<_> = self.goal.needs.values().filter(|need| need.closed_at.is_none()).cloned().collect();
        let timers = usize::from(self.goal.run.row().wake_at.is_some());
        let choices = queued.len() + self.leased.len() + needs.len() + timers;
        if choices == 0 {
            assert!(self.goal.status().is_finished(), "the goal is stuck, with no task, timer or need");
            return false;
        }
        let choice = self.rng.usize(..choices);
        if let Some(row) = queued.get(choice) {
            self.log.push(format!("claim {} {} {:?}", row.task.id, row.task.kind, row.task.subtask));
            self.leased.push(self.goal.claim_row(row).unwrap());
        } else if choice - queued.len() < self.leased.len() {
            let task = self.leased.swap_remove(choice - queued.len());
            self.report(&task);
        } else if let Some(need) = needs.get(choice - queued.len() - self.leased.len()) {
            let choice = if self.wild { self.rng.choice(&need.options) } else { need.options.first() };
            self.log.push(format!("answer {} {:?} {choice:?}", need.kind, need.subtask));
            self.goal.act(json!({ "action": "answer", "need": need.id, "choice": choice, "note": "A note." }));
        } else {
            self.goal.wake();
        }
        true
    }

    fn report(&mut self, task: &Assignment) {
        let mut report = self.goal.success(task);
        let (rng, next) = (&mut self.rng, self.sent.len());
        let new_work = |prefix: &str| json!([{ "key": format!("{prefix}{next}"), "spec": "More." }]);
        let verified = json!([new_work("n")[0], { "key": format!("v{next}"), "kind": "verify", "depends_on": [format!("n{next}")] }]);
        match task.kind {
            TaskKind::Plan => report.reply = Some(reply(ReplyKind::Plan, json!({ "subtasks": verified }))),
            TaskKind::Decision => {
                let action = rng.choice(["retry", "reshape", "reshape", "proceed", "abort"]);
                let subtasks = rng.choice([json!([]), new_work("r"), verified]);
                let decision = json!({ "action": action, "reason": "Why not.", "spec": "Anew.", "subtasks": subtasks });
                report.reply = Some(reply(ReplyKind::Decision, decision));
            }
            TaskKind::Verify if self.wild && rng.bool() => {
                let mut finding =
                    || json!({ "work": format!("k{}", rng.u8(..6)), "problem": format!("Fault {}", rng.u8(..2)) });
                report.reply =
                    Some(reply(ReplyKind::Verify, json!({ "verdict": "reject", "findings": [finding(), finding()] })));
            }
            _ => {}
        }
        let heads = task.input.as_ref().map(|merge| merge.heads.clone()).unwrap_or_default();
        let is_checked = matches!(task.work, Work::Author(_) | Work::Deliver { .. });
        match if self.wild { rng.u8(..24) } else { u8::MAX } {
            0 => report.outcome = Outcome::Crashed,
            1 => report.outcome = Outcome::Interrupted,
            2 | 3 => {
                let kinds = [
                    FailureKind::Other,
                    FailureKind::Other,
                    FailureKind::Transient,
                    FailureKind::Authentication,
                    FailureKind::DiskFull,
                ];
                report.outcome = Outcome::Failed(Failure::new(rng.choice(kinds).unwrap(), "It broke."));
            }
            4 | 5 if is_checked => report.checks = vec![check(CheckSource::Gate, "test", CheckOutcome::Reject)],
            6 if task.kind == TaskKind::Execute => {
                let outcome =
                    rng.choice([CheckOutcome::NeedsApproval, CheckOutcome::Reject, CheckOutcome::Error]).unwrap();
                report.checks = vec![check(CheckSource::Guard, "rule", outcome)];
            }
            7 if task.kind == TaskKind::Execute && turn(task).is_some() => {
                report.reply =
                    Some(reply(ReplyKind::Execute, json!({ "question": { "text": "Which?", "deadline": "1m" } })));
            }
            8 if task.kind == TaskKind::Verify => report.reply = None,
            8 if task.kind == TaskKind::Deliver => {
                (report.outcome, report.published) = (Outcome::Entangled(vec!["f".into()]), None);
            }
            9..14 if heads.len() > 1 => {
                let conflict = Conflict {
                    ours: heads[0].clone(),
                    theirs: heads[1].clone(),
                    parents: heads,
                    files: vec!["f".into()],
                };
                (report.outcome, report.input, report.commit) = (Outcome::Conflict(conflict), None, None);
            }
            _ => {}
        }
        self.log.push(format!("report {} {:?} {:?} {:?}", task.task, report.outcome, report.reply, report.checks));
        self.goal.apply(Input::Report(report.clone().into())).unwrap();
        self.sent.push(report);
    }

    fn disturb(&mut self) {
        let keys = self.goal.run.plan().subtasks.into_iter().map(|spec| spec.key).collect::<Vec<_>>();
        let key = self.rng.choice(&keys).unwrap();
        let added = json!([{ "key": format!("p{}", self.log.len()), "run": "x", "depends_on": [key], "kind": self.rng.choice(["execute", "verify"]) }]);
        let action = match self.rng.u8(..24) {
            0..3 => return self.goal.restart(),
            3 | 4 if !self.sent.is_empty() => {
                let repeat = self.rng.choice(&self.sent).unwrap().clone();
                return assert_eq!(
                    self.goal.apply(Input::Report(repeat.into())),
                    Ok(false),
                    "a repeated report changed the goal"
                );
            }
            5 if !self.leased.is_empty() => {
                let task = self.leased.swap_remove(self.rng.usize(..self.leased.len()));
                self.log.push(format!("lose {}", task.task));
                self.goal.apply(Input::Lost { task: task.task.clone() }).unwrap();
                let late = self.goal.success(&task);
                return self.sent.push(late);
            }
            6 => json!({ "action": "pause" }),
            7 if self.rng.bool() => json!({ "action": "cancel" }),
            8 => json!({ "action": "retry" }),
            9 | 10 => json!({ "action": "rerun", "key": key }),
            11 => json!({ "action": "skip", "key": key }),
            12 => json!({ "action": "reassign", "key": key, "runtime": "codex" }),
            13 => json!({ "action": "edit_spec", "key": key, "spec": "Otherwise." }),
            14 => json!({ "action": "add_subtasks", "subtasks": added }),
            15 | 16 => json!({ "action": "overrule", "key": key, "reason": "Fine." }),
            17 => json!({ "action": "message", "key": key, "text": "Mind this." }),
            18 => json!({ "action": "take_over", "key": key }),
            19 => json!({ "action": "review", "comments": [{ "text": "Again." }] }),
            20 => {
                json!({ "action": "follow_up", "text": "More.", "small": self.rng.bool(), "auto_approve": self.rng.bool() })
            }
            21 => json!({ "action": "waive", "key": key, "rule": "rule" }),
            22 => json!({ "action": "hand_back", "key": key, "saved": { "input": BASE, "commit": "mine" } }),
            _ => json!({ "action": "retry", "key": key }),
        };
        self.log.push(action.to_string());
        if self.goal.try_act(action).is_err() {
            self.log.pop();
            // A refusal must leave nothing uncommitted behind.
            self.goal.restart();
        }
    }

    fn check(&self) {
        let goal = self.goal.goal();
        let oracle = Oracle { goal: &goal, driver: &self.goal };
        for subtask in &goal.subtasks {
            oracle.check_is_attended(subtask);
            oracle.check_is_current(subtask);
        }
        if goal.head.status.is_finished() && goal.summary.is_some() {
            oracle.check_branch();
        }
    }
}

/// The rules, worked out from what a client can see and with none of the engine's code.
struct Oracle<'a> {
    goal: &'a Goal,
    driver: &'a Driver,
}

impl<'a> Oracle<'a> {
    fn dependencies(&self, subtask: &'a Subtask) -> impl Iterator<Item = &'a Subtask> + use<'a> {
        self.goal.subtasks.iter().filter(|other| subtask.depends_on.contains(&other.key))
    }

    /// No subtask is stuck in silence.
    fn check_is_attended(&self, subtask: &Subtask) {
        let (key, state) = (&subtask.key, &subtask.state);
        let has_task = |status| {
            self.driver.tasks.values().any(|row| row.task.subtask.as_ref() == Some(key) && row.task.status == status)
        };
        match state.status {
            SubtaskStatus::Ready => assert!(has_task(TaskStatus::Queued), "{key} is ready with no task"),
            SubtaskStatus::Running => {
                assert!(has_task(TaskStatus::Running) || has_task(TaskStatus::Stopping), "{key} runs with no task")
            }
            SubtaskStatus::Waiting | SubtaskStatus::Blocked => {
                assert!(state.waiting_for.is_some(), "{key} waits in silence")
            }
            _ => {}
        }
        let is_open = matches!(
            state.status,
            SubtaskStatus::Pending | SubtaskStatus::Ready | SubtaskStatus::Running | SubtaskStatus::Waiting
        );
        assert!(!(is_open && self.goal.head.status.is_finished()), "{key} is {} in a finished goal", state.status);
    }

    /// The authors' commits that a done subtask passes on.
    fn output(&self, subtask: &'a Subtask) -> BTreeSet<Commit> {
        let own = subtask
            .commit
            .iter()
            .filter(|_| subtask.state.status == SubtaskStatus::Completed && subtask.commit != subtask.input);
        self.input(subtask).into_iter().chain(own.cloned()).collect()
    }

    fn input(&self, subtask: &'a Subtask) -> BTreeSet<Commit> {
        self.dependencies(subtask).flat_map(|other| self.output(other)).collect()
    }

    /// No output and no verdict outlives what it was made from, and no verifier completes without a pass or a person.
    fn check_is_current(&self, subtask: &'a Subtask) {
        let (key, state) = (&subtask.key, &subtask.state);
        if !is_done(subtask)
            && state.verdict.is_none()
            && !matches!(state.status, SubtaskStatus::Ready | SubtaskStatus::Running)
        {
            return;
        }
        assert!(self.dependencies(subtask).all(is_done), "{key} is {} ahead of its dependencies", state.status);
        if let Some(input) = subtask.input.as_ref().filter(|_| is_done(subtask) || state.verdict.is_some()) {
            assert_eq!(self.driver.history[input], self.input(subtask), "{key} rests on a stale input");
        }
        if subtask.kind == SubtaskKind::Verify && state.status == SubtaskStatus::Completed {
            assert!(
                state.verdict == Some(Verdict::Pass) || state.overruled_by.is_some(),
                "{key} completed with no pass"
            );
        }
    }

    fn judged(&self, verifier: &'a Subtask) -> Vec<&'a Subtask> {
        let is_verifier = |subtask: &Subtask| subtask.kind == SubtaskKind::Verify;
        let only_verifiers = is_verifier(verifier) && self.dependencies(verifier).all(is_verifier);
        let reached = self.dependencies(verifier).filter(|other| only_verifiers || !is_verifier(other));
        reached.flat_map(|other| self.judged(other).into_iter().chain((!is_verifier(other)).then_some(other))).collect()
    }

    /// The branch holds exactly the current work that all of its verifiers have let through.
    fn check_branch(&self) {
        let verifiers =
            self.goal.subtasks.iter().filter(|subtask| subtask.kind == SubtaskKind::Verify && !is_done(subtask));
        let doubted = verifiers
            .flat_map(|verifier| self.judged(verifier))
            .filter(|work| work.state.status == SubtaskStatus::Completed);
        let doubted: Vec<_> = doubted.collect();
        let sound = self.goal.subtasks.iter().filter(|subtask| self.is_sound(subtask, &doubted));
        assert_eq!(self.driver.delivered(), sound.flat_map(|subtask| self.output(subtask)).collect());
        if self.goal.head.status == GoalStatus::Completed {
            assert!(self.goal.subtasks.iter().all(is_done));
        }
    }

    fn is_sound(&self, subtask: &'a Subtask, doubted: &[&Subtask]) -> bool {
        is_done(subtask)
            && doubted.iter().all(|work| work.key != subtask.key)
            && self.dependencies(subtask).all(|other| self.is_sound(other, doubted))
    }
}

fn is_done(subtask: &Subtask) -> bool {
    matches!(subtask.state.status, SubtaskStatus::Completed | SubtaskStatus::Skipped)
}
