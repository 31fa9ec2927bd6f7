//! Decisions, interventions, questions and budgets.

use muster_engine::{Input, Refusal};
use muster_protocol::*;
use serde_json::{Value, json};

use crate::driver::*;

fn chain() -> Driver {
    Driver::plan(json!([
        { "key": "a", "title": "Alpha" },
        { "key": "b", "title": "Beta", "depends_on": ["a"], "paths": ["src/"], "acceptance": ["It is fast."], "max_attempts": 1 },
        { "key": "v", "kind": "verify", "depends_on": ["b"] },
    ]))
}

/// `b` has been rejected on its only attempt, and the coordinator has answered.
fn decided(decision: Value) -> Driver {
    let mut goal = chain();
    goal.pass("a");
    goal.pass("b");
    goal.reject("v", None, "It is slow.");
    let task = goal.reply("decision", ReplyKind::Decision, decision);
    assert_has(&contract(&task), &["`v` failed", "\"key\":\"a\"", "It is slow.", "[Diff: b]"]);
    goal
}

#[test]
fn a_retry_of_a_rejection_goes_to_the_work() {
    let mut goal = decided(json!({ "action": "retry", "reason": "Close." }));
    assert_eq!(goal.states(), "a:completed b:ready v:pending");
    assert_has(&contract(&goal.claim("b")), &["It is slow."]);
}

#[test]
fn a_reshape_rewrites_the_objective() {
    let mut goal = decided(json!({ "action": "reshape", "reason": "Unclear.", "spec": "Use an index." }));
    assert_has(&contract(&goal.claim("b")), &["Use an index.", "It is fast."]);
}

#[test]
fn replacements_inherit_verifiers_scope_and_criteria() {
    let subtasks = json!([{ "key": "x", "spec": "Half.", "paths": ["."] }, { "key": "y", "spec": "The rest.", "depends_on": ["x"] }]);
    let mut goal = decided(json!({ "action": "reshape", "reason": "Too big.", "subtasks": subtasks }));
    assert_eq!(goal.states(), "a:completed b:skipped v:pending x:ready y:pending");
    let x = goal.pass("x");
    assert!(authoring(&x).binding && authoring(&x).paths == ["src/"]);
    goal.pass("y");
    assert_has(&contract(&goal.pass("v")), &["Work: x", "Work: y", "It is fast."]);
    goal.drain();
    assert_eq!(goal.status(), GoalStatus::Completed);
    assert!(!goal.delivered().contains("cg-2"));
}

#[test]
fn proceeding_without_work_is_partial_and_an_abort_delivers_nothing_unjudged() {
    let mut goal = decided(json!({ "action": "proceed", "reason": "Optional." }));
    assert_has(&contract(&goal.pass("v")), &["skipped and is absent", "Beta"]);
    goal.drain();
    assert_eq!((goal.status(), goal.delivered()), (GoalStatus::Partial, ["cg-1".to_owned()].into()));

    let mut goal = decided(json!({ "action": "abort", "reason": "Hopeless." }));
    goal.drain();
    assert_eq!((goal.status(), goal.goal().head.branch), (GoalStatus::Failed, None));
}

#[test]
fn decisions_are_bounded() {
    let mut goal = chain();
    for _ in 0..5 {
        goal.fail("a", FailureKind::Timeout);
        goal.reply("decision", ReplyKind::Decision, json!({ "action": "retry", "reason": "Again." }));
    }
    goal.fail("a", FailureKind::Timeout);
    assert_has(&goal.need(NeedKind::Decision).message, &["its 5 decisions"]);
}

#[test]
fn an_overrule_is_recorded_and_is_not_verification() {
    let mut goal = decided(json!({ "action": "reshape", "reason": "No spec given." }));
    goal.answer(NeedKind::Decision, "Overrule");
    goal.drain();
    assert_eq!((goal.status(), goal.goal().head.verification), (GoalStatus::Completed, Verification::Overruled));
    assert!(goal.events.iter().any(
        |event| matches!(event, EventBody::Action { by, text } if by == "ann" && text.starts_with("overruled `v`"))
    ));
    goal.act(json!({ "action": "rerun", "key": "b" }));
    assert_eq!(goal.states(), "a:completed b:ready v:pending");
    assert_eq!(goal.subtask("v").state.overruled_by, None, "an overrule belongs to one commit");
}

#[test]
fn a_message_interrupts_and_resumes_the_conversation() {
    let mut goal = chain();
    let first = goal.claim("a");
    goal.act(json!({ "action": "message", "key": "a", "text": "Use tabs." }));
    assert_eq!(goal.with_status(TaskStatus::Stopping).len(), 1);
    goal.finish(&first, |_| {});
    let second = goal.claim("a");
    assert_has(&contract(&second), &["Use tabs."]);
    assert_eq!(
        (second.attempt, turn(&second).unwrap().resume.is_some(), authoring(&second).carry.is_some()),
        (1, true, true)
    );
}

#[test]
fn a_reassignment_starts_a_new_conversation_on_the_same_files() {
    let mut goal = chain();
    let first = goal.claim("a");
    goal.act(json!({ "action": "reassign", "key": "a", "role": "writer" }));
    goal.finish(&first, |report| report.outcome = Outcome::Interrupted);
    let second = goal.claim("a");
    let agent = turn(&second).unwrap();
    assert_eq!((agent.role.name.as_str(), &agent.resume, authoring(&second).carry.is_some()), ("writer", &None, true));
    assert!(matches!(
        goal.try_act(json!({ "action": "reassign", "key": "a", "runtime": "hal" })),
        Err(Refusal::Invalid(_))
    ));
    goal.act(json!({ "action": "reassign", "key": "a", "model": "large" }));
    goal.act(json!({ "action": "reassign", "key": "a", "role": "" }));
    assert_eq!((goal.subtask("a").plan.role, goal.subtask("a").plan.model), (None, Some("large".into())));
}

#[test]
fn a_persons_files_are_checked_like_an_authors() {
    let mut goal = chain();
    let first = goal.claim("a");
    goal.act(json!({ "action": "take_over", "key": "a" }));
    assert!(goal.run.checkout_request(Some("a")).is_err(), "not while the agent still writes");
    goal.finish(&first, |report| report.outcome = Outcome::Interrupted);
    assert!(goal.run.checkout_request(Some("a")).is_ok() && goal.goal().head.stalled);
    goal.act(json!({ "action": "hand_back", "key": "a", "saved": { "input": BASE, "commit": "mine" } }));
    let check = goal.pass("a");
    assert_eq!(
        (&authoring(&check).performer, authoring(&check).carry.as_ref().unwrap().commit.as_str()),
        (&None, "mine")
    );
    assert_eq!(goal.subtask("a").result.unwrap(), "ann made this change by hand.");
}

#[test]
fn a_question_holds_no_slot_and_its_deadline_only_tells_unless_asked() {
    for takes in [false, true] {
        let plan = json!({ "subtasks": [{ "key": "a" }] });
        let mut goal = Driver::new(
            json!({ "goal": "x", "plan": plan, "auto_approve": true, "options": { "take_recommendations": takes } }),
        );
        let question = json!({ "text": "Which store?", "options": ["SQLite", "Files"], "recommendation": "Files", "deadline": "1h" });
        goal.reply("a", ReplyKind::Execute, json!({ "question": question }));
        assert_eq!((goal.states().as_str(), goal.goal().head.stalled), ("a:waiting", !takes));
        goal.wake();
        if !takes {
            let need = goal.need(NeedKind::Question);
            assert!(need.overdue);
            assert!(goal.try_act(json!({ "action": "answer", "need": need.id, "choice": "Redis" })).is_err());
            goal.answer(NeedKind::Question, "2");
        }
        let resumed = goal.claim("a");
        assert_eq!(resumed.attempt, 1);
        assert_has(&contract(&resumed), &["Question: Which store?\nAnswer: Files"]);
    }
}

#[test]
fn a_guard_can_be_waived_or_consented_to_but_a_gate_cannot() {
    let mut goal = chain();
    goal.run_as("a", |report| report.checks = vec![check(CheckSource::Guard, "tests", CheckOutcome::NeedsApproval)]);
    goal.answer(NeedKind::Consent, "allow");
    goal.run_as("b", |report| {
        report.checks = vec![
            check(CheckSource::Guard, "scope", CheckOutcome::Reject),
            check(CheckSource::Gate, "test", CheckOutcome::Reject),
        ];
    });
    assert!(goal.try_act(json!({ "action": "waive", "key": "b", "rule": "test" })).is_err());
    goal.act(json!({ "action": "waive", "key": "b", "rule": "scope" }));
    let again = goal.claim("b");
    assert!(authoring(&again).performer.is_none() && authoring(&again).waived == ["scope"]);
}

#[test]
fn a_review_comment_goes_to_whoever_changed_the_file() {
    let mut goal = chain();
    goal.drain();
    goal.act(json!({ "action": "review", "comments": [{ "text": "Name this.", "path": "g-1.rs", "line": 7 }] }));
    assert_eq!((goal.status(), goal.states().as_str()), (GoalStatus::Running, "a:ready b:pending v:pending"));
    assert_has(&contract(&goal.claim("a")), &["g-1.rs:7: Name this."]);
}

#[test]
fn a_pause_starts_nothing_and_a_cancelled_goal_can_go_on() {
    let mut goal = chain();
    let running = goal.claim("a");
    goal.act(json!({ "action": "pause" }));
    assert!(!goal.goal().head.stalled);
    goal.finish(&running, |_| {});
    assert!(goal.goal().head.stalled && goal.claim_row(&goal.queued("b")).is_err());
    goal.act(json!({ "action": "cancel" }));
    assert_eq!(goal.states(), "a:completed b:cancelled v:cancelled");
    goal.act(json!({ "action": "retry" }));
    goal.drain();
    assert_eq!(goal.status(), GoalStatus::Completed);
}

#[test]
fn a_budget_pauses_and_asks() {
    let mut goal = chain();
    goal.run_as("a", |report| report.usage = Usage { output_tokens: 9, cost_usd: Some(26.0), ..Usage::default() });
    assert_eq!(goal.status(), GoalStatus::Paused);
    assert_has(&goal.need(NeedKind::Budget).message, &["$26.00 of $25.00"]);
    goal.answer(NeedKind::Budget, "continue");
    goal.run_as("b", |report| report.usage = Usage { output_tokens: 9, ..Usage::default() });
    assert!(goal.goal().head.usage.cost_incomplete, "an unknown cost is not zero");

    goal.apply(Input::DayBudget { reached: "9 of 9 tokens".into() }).unwrap();
    goal.answer(NeedKind::Budget, "continue");
    assert_eq!(goal.apply(Input::DayBudget { reached: "9 of 9 tokens".into() }), Ok(false));
}
