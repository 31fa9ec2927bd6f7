//! Rejection, rework, stale consumers and races.

use muster_engine::Input;
use muster_protocol::*;
use serde_json::json;

use crate::driver::*;

fn pair() -> Driver {
    Driver::plan(json!([{ "key": "a" }, { "key": "v", "kind": "verify", "depends_on": ["a"] }]))
}

#[test]
fn only_the_named_work_is_reworked_and_its_rejected_commit_is_never_delivered() {
    let mut goal = Driver::plan(json!([
        { "key": "a", "title": "Alpha" }, { "key": "b", "title": "Beta" },
        { "key": "v", "kind": "verify", "depends_on": ["a", "b"] },
    ]));
    goal.pass("a");
    goal.pass("b");
    goal.reject("v", Some("beta"), "It drops the last row.");
    assert_eq!(goal.states(), "a:completed b:ready v:pending");
    let rework = goal.pass("b");
    assert_eq!(rework.attempt, 2);
    assert_has(&contract(&rework), &["It drops the last row."]);
    assert_eq!(authoring(&rework).carry, Some(Saved { input: BASE.into(), commit: "cg-2".into() }));
    assert_eq!(turn(&rework).unwrap().resume.as_ref().unwrap().id, "talk-g-2");
    assert!(turn(&goal.pass("v")).unwrap().resume.is_none(), "a verifier starts afresh");
    goal.drain();
    assert_eq!(goal.delivered(), ["cg-1".to_owned(), "cg-4".to_owned()].into());
    assert_eq!((goal.status(), goal.goal().head.verification), (GoalStatus::Completed, Verification::Verified));
}

#[test]
fn rework_waits_for_every_verifier_and_uses_one_attempt() {
    let mut goal = Driver::plan(json!([
        { "key": "a" }, { "key": "v", "kind": "verify", "depends_on": ["a"] }, { "key": "w", "kind": "verify", "depends_on": ["a"] },
    ]));
    goal.pass("a");
    goal.reject("v", None, "Too slow.");
    assert_eq!(goal.states(), "a:completed v:waiting w:ready");
    goal.reject("w", None, "Too loud.");
    let rework = goal.claim("a");
    assert_eq!(rework.attempt, 2);
    assert_has(&contract(&rework), &["Too slow.", "Too loud."]);
}

#[test]
fn consumers_of_rejected_work_are_redone_clean_with_no_attempt() {
    let mut goal = Driver::plan(json!([
        { "key": "a" }, { "key": "v", "kind": "verify", "depends_on": ["a"] },
        { "key": "done", "depends_on": ["a"] }, { "key": "busy", "depends_on": ["a"] }, { "key": "apart" },
    ]));
    for key in ["a", "apart", "done"] {
        goal.pass(key);
    }
    let busy = goal.claim("busy");
    goal.reject("v", None, "Wrong.");
    assert_eq!(goal.states(), "a:ready v:pending done:pending busy:pending apart:completed");
    assert_eq!(goal.with_status(TaskStatus::Stopping)[0].task.id, busy.task);
    goal.finish(&busy, |_| {});
    assert_eq!(goal.subtask("busy").commit, None, "a late result decides nothing");
    goal.pass("a");
    let redo = goal.claim("done");
    assert_eq!((redo.attempt, &authoring(&redo).carry, &turn(&redo).unwrap().resume), (1, &None, &None));
}

#[test]
fn verification_fails_closed() {
    let mut goal = pair();
    goal.pass("a");
    goal.reply(
        "v",
        ReplyKind::Verify,
        json!({ "verdict": "pass", "findings": [{ "problem": "It crashes.", "blocking": true }] }),
    );
    assert_eq!(goal.states(), "a:ready v:pending", "a pass with a blocking finding is a reject");
    goal.pass("a");
    goal.reply("v", ReplyKind::Text, json!("VERDICT: pass"));
    assert_eq!(goal.states(), "a:completed v:failed");
    goal.reply("decision", ReplyKind::Decision, json!({ "action": "proceed", "reason": "Looks fine." }));
    assert_has(&goal.need(NeedKind::Decision).message, &["can only be retried"]);
    goal.answer(NeedKind::Decision, "leave");
    goal.drain();
    assert_eq!((goal.status(), goal.goal().head.branch), (GoalStatus::Failed, None));
}

#[test]
fn attempts_run_out_and_the_rest_is_delivered() {
    let mut goal = Driver::plan(json!([
        { "key": "a", "run": "x", "max_attempts": 4 }, { "key": "v", "kind": "verify", "run": "x", "depends_on": ["a"] },
        { "key": "after", "run": "x", "depends_on": ["v"] }, { "key": "apart", "run": "x" },
    ]));
    let apart = goal.pass("apart");
    for _ in 0..4 {
        goal.pass("a");
        goal.reject("v", None, "Still wrong.");
    }
    assert_eq!(goal.states(), "a:completed v:failed after:blocked apart:completed");
    assert_eq!(goal.subtask("after").state.waiting_for.unwrap(), "v");
    goal.drain();
    assert_eq!((goal.status(), goal.delivered()), (GoalStatus::Partial, [format!("c{}", apart.task)].into()));
    assert_has(&goal.goal().summary.unwrap(), &["a (completed, not delivered)", "after 4 attempts"]);
}

#[test]
fn a_repeated_or_forged_report_changes_nothing() {
    let mut goal = pair();
    let task = goal.claim("a");
    let report = goal.success(&task);
    let stale = Report { fence: task.fence - 1, ..report.clone() };
    assert_eq!(goal.apply(Input::Report(stale.into())), Ok(false));
    assert_eq!(goal.apply(Input::Report(report.clone().into())), Ok(true));
    assert_eq!(goal.apply(Input::Report(report.into())), Ok(false));
}

#[test]
fn a_crash_resumes_with_no_attempt_until_the_third() {
    let mut goal = pair();
    goal.run_as("a", |report| report.outcome = Outcome::Crashed);
    let resumed = goal.run_as("a", |report| report.outcome = Outcome::Crashed);
    assert_eq!((resumed.attempt, authoring(&resumed).carry.as_ref().unwrap().commit.as_str()), (1, "cg-1"));
    let lost = goal.claim("a");
    goal.apply(Input::Lost { task: lost.task }).unwrap();
    goal.run_as("a", |report| report.outcome = Outcome::Crashed);
    assert_has(&goal.subtask("a").state.error.unwrap(), &["crashed 3 times"]);
}

#[test]
fn a_failure_is_met_by_its_class() {
    let mut goal = pair();
    goal.fail("a", FailureKind::Transient);
    assert_eq!((goal.states().as_str(), goal.goal().head.stalled), ("a:waiting v:pending", false));
    goal.wake();
    goal.fail("a", FailureKind::UsageLimit { resets_at: Some(goal.now + 3_600_000) });
    goal.fail("a", FailureKind::Authentication);
    assert!(goal.goal().head.stalled);
    goal.answer(NeedKind::Login, "retry");
    assert_eq!(goal.pass("a").attempt, 1);
}

#[test]
fn work_that_keeps_failing_goes_once_to_a_stronger_model() {
    let escalation = Some(RouteChoice { runtime: "codex".into(), model: Some("big".into()), effort: None });
    let frozen = muster_engine::Frozen { escalation, ..frozen(json!({})) };
    let mut goal = Driver::plan_in(frozen, json!([{ "key": "a", "max_attempts": 1 }]));
    let red = |report: &mut Report| report.checks = vec![check(CheckSource::Gate, "test", CheckOutcome::Reject)];
    goal.run_as("a", red);
    let stronger = goal.run_as("a", red);
    assert_eq!(turn(&stronger).unwrap().route.model.as_deref(), Some("big"));
    assert_has(&contract(&stronger), &["test objects", "[The change so far] Diff { from: \"base\", to: \"cg-1\" }"]);
    assert_eq!(goal.states(), "a:failed");
}

#[test]
fn the_same_finding_three_times_goes_to_a_person() {
    let mut goal =
        Driver::plan(json!([{ "key": "a", "max_attempts": 9 }, { "key": "v", "kind": "verify", "depends_on": ["a"] }]));
    for _ in 0..3 {
        goal.pass("a");
        goal.reject("v", None, "The same thing.");
    }
    assert_has(&goal.need(NeedKind::Decision).message, &["the same finding 3 times"]);
    goal.answer(NeedKind::Decision, "retry");
    assert_eq!(goal.claim("a").attempt, 4);
}

#[test]
fn findings_that_only_begin_alike_are_not_the_same() {
    let mut goal =
        Driver::plan(json!([{ "key": "a", "max_attempts": 9 }, { "key": "v", "kind": "verify", "depends_on": ["a"] }]));
    for n in 0..3 {
        goal.pass("a");
        goal.reject("v", None, &format!("{} error {n}", "Compiling... ".repeat(50)));
    }
    assert_eq!(goal.claim("a").attempt, 4);
}

#[test]
fn the_winner_of_a_race_alone_goes_on() {
    let mut goal = Driver::plan(json!([
        { "key": "a", "candidates": ["claude", "codex"] }, { "key": "v", "kind": "verify", "depends_on": ["a"], "spec": "Be strict." },
    ]));
    let (first, second) = (goal.pass("execute"), goal.pass("execute"));
    assert_eq!(contract(&first), contract(&second));
    assert_eq!(turn(&second).unwrap().route.runtime, "codex");
    let verdict = goal.pass("verify");
    assert_eq!(verdict.input.as_ref().unwrap().heads, ["cg-1"]);
    assert_has(&contract(&verdict), &["Be strict."]);
    goal.pass("verify");
    let pick = goal.reply("pick", ReplyKind::Pick, json!({ "winner": "b", "reason": "Smaller." }));
    assert_has(&contract(&pick), &["[Diff: Candidate A]", "[Diff: Candidate B]"]);
    goal.drain();
    assert_eq!(goal.delivered(), ["cg-2".to_owned()].into());
    assert_eq!((goal.subtask("a").state.runtime.unwrap().as_str(), goal.subtask("a").state.attempts), ("codex", 1));
}
