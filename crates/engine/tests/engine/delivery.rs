//! Merges, gates, the end of a goal, and its branch.

use muster_engine::Input;
use muster_protocol::api::BranchState;
use muster_protocol::*;
use serde_json::json;

use crate::driver::*;

fn conflicts(report: &mut Report) {
    let parents = vec!["cg-1".to_owned(), "cg-2".to_owned()];
    let conflict =
        Conflict { ours: parents[0].clone(), theirs: parents[1].clone(), parents, files: vec!["g-1.rs".into()] };
    (report.outcome, report.input, report.commit) = (Outcome::Conflict(conflict), None, None);
}

fn gate(outcome: CheckOutcome) -> impl Fn(&mut Report) {
    move |report| report.checks = vec![check(CheckSource::Gate, "test", outcome)]
}

fn verified() -> Driver {
    let mut goal = Driver::plan(
        json!([{ "key": "a", "title": "The flag" }, { "key": "v", "kind": "verify", "depends_on": ["a"] }]),
    );
    goal.drain();
    goal
}

#[test]
fn a_conflict_is_resolved_once_for_all_who_met_it() {
    let mut goal = Driver::plan(json!([
        { "key": "a", "title": "Alpha" }, { "key": "b" }, { "key": "x", "depends_on": ["a", "b"] }, { "key": "y", "depends_on": ["b", "a"] },
    ]));
    goal.pass("a");
    goal.pass("b");
    let (x, y) = (goal.claim("x"), goal.claim("y"));
    goal.finish(&x, conflicts);
    goal.finish(&y, conflicts);
    assert_eq!(goal.with_status(TaskStatus::Queued).len(), 1);
    assert_has(&contract(&goal.pass("conflict")), &["- g-1.rs", "[Alpha]"]);
    for key in ["x", "y"] {
        let task = goal.claim(key);
        assert_eq!((task.attempt, task.input.unwrap().resolutions.len()), (1, 1));
    }
}

#[test]
fn among_commands_a_conflict_is_a_need() {
    let mut goal = Driver::plan(json!([{ "key": "a", "run": "x" }, { "key": "b", "run": "x" }]));
    goal.pass("a");
    goal.pass("b");
    goal.run_as("deliver", conflicts);
    assert!(turn(&goal.fail("conflict", FailureKind::Other)).is_none());
    let need = goal.need(NeedKind::Conflict).id;
    goal.act(json!({ "action": "answer", "need": need, "note": "my-merge" }));
    assert!(matches!(goal.pass("conflict").work, Work::Resolve { given: Some(given), .. } if given == "my-merge"));
    goal.drain();
    assert_eq!((goal.status(), goal.delivered().len()), (GoalStatus::Completed, 2));
}

#[test]
fn no_author_is_paid_before_the_base_is_known_to_run() {
    let mut goal = Driver::plan_in(frozen(json!({ "test": "make check" })), json!([{ "key": "a" }]));
    assert_eq!(goal.states(), "a:waiting");
    goal.fail("baseline", FailureKind::Other);
    assert_eq!((goal.status(), goal.goal().error.unwrap().as_str()), (GoalStatus::Failed, "it broke"));
    goal.act(json!({ "action": "retry" }));
    goal.run_as("baseline", gate(CheckOutcome::AlreadyRed));
    let work = goal.claim("a");
    assert_has(&contract(&work), &["test: `make check`"]);
    assert_eq!(authoring(&work).baseline.len(), 1);
}

#[test]
fn verification_says_what_was_proved() {
    let cases = [
        (CheckOutcome::Pass, GoalStatus::Completed, Verification::Verified),
        (CheckOutcome::Untested, GoalStatus::Completed, Verification::Unverified),
        (CheckOutcome::AlreadyRed, GoalStatus::Completed, Verification::Unverified),
        (CheckOutcome::Reject, GoalStatus::Failed, Verification::Failed),
        (CheckOutcome::Error, GoalStatus::Failed, Verification::Failed),
    ];
    for (outcome, status, verification) in cases {
        let mut goal = Driver::plan(json!([{ "key": "a", "run": "x" }]));
        goal.pass("a");
        goal.run_as("deliver", gate(outcome));
        let head = goal.goal().head;
        assert_eq!((head.status, head.verification, head.branch.is_some()), (status, verification, true), "{outcome}");
        assert_eq!(goal.try_act(json!({ "action": "accept" })).is_ok(), verification == Verification::Verified);
    }
}

#[test]
fn red_final_gates_get_a_verified_repair() {
    let mut goal = Driver::plan(json!([{ "key": "a" }, { "key": "b" }]));
    goal.pass("a");
    goal.pass("b");
    goal.run_as("deliver", gate(CheckOutcome::Reject));
    let subtasks =
        json!([{ "key": "fix", "spec": "Mend it." }, { "key": "v", "kind": "verify", "depends_on": ["fix"] }]);
    let decision = goal.reply(
        "decision",
        ReplyKind::Decision,
        json!({ "action": "reshape", "reason": "A clash.", "subtasks": subtasks }),
    );
    assert_has(&contract(&decision), &["test objects"]);
    assert_eq!(goal.subtask("fix").depends_on, ["a", "b"]);
    goal.drain();
    assert_eq!((goal.status(), goal.delivered().len(), goal.goal().error), (GoalStatus::Completed, 3, None));
}

#[test]
fn a_failed_summary_does_not_fail_the_work() {
    let mut goal = Driver::plan(json!([{ "key": "a", "output": "text" }]));
    goal.reply("a", ReplyKind::Execute, json!({ "result": "The answer is 42." }));
    goal.fail("summary", FailureKind::Timeout);
    assert_eq!((goal.status(), goal.goal().head.branch), (GoalStatus::Completed, None));
    assert_has(&goal.goal().summary.unwrap(), &["The answer is 42."]);
}

#[test]
fn green_gates_allow_an_automatic_accept() {
    let left_out = Some("Your commit is left out.");
    for (outcome, note, accepts) in
        [(CheckOutcome::Pass, None, true), (CheckOutcome::Untested, None, false), (CheckOutcome::Pass, left_out, false)]
    {
        let plan =
            json!([{ "key": "a", "run": "x" }, { "key": "v", "kind": "verify", "run": "x", "depends_on": ["a"] }]);
        let mut goal = Driver::plan_in(frozen(json!({ "auto_accept": true })), plan);
        goal.pass("a");
        goal.pass("v");
        goal.run_as("deliver", |report| {
            gate(outcome)(report);
            report.reply = note.map(|note| Reply::Text(note.into()));
        });
        goal.drain();
        assert_eq!(goal.goal().notices, note.as_slice());
        assert_eq!(goal.goal().head.disposition == Some(Disposition::Accepted), accepts);
    }
}

#[test]
fn a_conflict_with_the_target_goes_back_as_a_verified_fix() {
    let mut goal = verified();
    goal.history.insert("cg-2".into(), Default::default());
    goal.act(json!({ "action": "accept" }));
    let accept = goal.run_as("accept", conflicts);
    let Work::Accept { message, .. } = accept.work else { panic!("not an accept") };
    assert_has(
        &message,
        &["Ship it\n", "Muster-Goal: g", "Muster-Role: coder", "Muster-Runtime: claude", "Muster-Verdict: verified"],
    );
    assert_eq!(goal.goal().errand.unwrap().conflicts, ["g-1.rs"]);

    goal.act(json!({ "action": "accept", "fix": true }));
    goal.run_as("accept", conflicts);
    assert_eq!(goal.states(), "a:completed v:completed merge:ready verify-merge:pending");
    assert_eq!(goal.claim("merge").input.unwrap().heads, ["cg-1", "cg-2"]);
}

#[test]
fn a_follow_up_extends_the_branch_with_a_persons_commits() {
    let mut goal = verified();
    goal.history.insert("by-hand".into(), ["cg-1".to_owned(), "by-hand".to_owned()].into());
    goal.apply(Input::Branch { state: BranchState { tip: Some("by-hand".into()), ..BranchState::default() } }).unwrap();
    goal.act(json!({ "action": "follow_up", "text": "Rename it", "small": true }));
    let small = goal.pass("follow-up");
    assert_eq!(turn(&small).unwrap().resume.as_ref().unwrap().id, "talk-g-1");
    goal.drain();
    assert!(goal.delivered().contains("by-hand"));

    goal.act(json!({ "action": "follow_up", "text": "Now document it", "auto_approve": true }));
    let subtasks =
        json!([{ "key": "docs", "spec": "Write." }, { "key": "read", "kind": "verify", "depends_on": ["docs"] }]);
    assert_has(
        &contract(&goal.reply("plan", ReplyKind::Plan, json!({ "subtasks": subtasks }))),
        &["Now document it", "The flag"],
    );
    assert_eq!(goal.subtask("docs").depends_on, ["verify-follow-up"]);
    goal.drain();
    assert_eq!((goal.status(), goal.delivered().len()), (GoalStatus::Completed, 4));
}

#[test]
fn notes_are_written_from_the_records() {
    let mut goal = Driver::plan(json!([
        { "key": "a", "title": "The flag", "spec": "Add --json.", "acceptance": ["Text is unchanged."] },
        { "key": "v", "kind": "verify", "depends_on": ["a"] },
    ]));
    goal.pass("a");
    goal.reject("v", None, "Dates lose their zone.");
    goal.drain();
    goal.act(json!({ "action": "persist" }));
    let task = goal.pass("persist");
    assert_has(&contract(&task), &["docs/task/270102-ship-it", "[progress.md]"]);
    let Work::Persist { files, .. } = task.work else { panic!("not a persist") };
    let paths: Vec<_> = files.iter().map(|file| file.path.as_str()).collect();
    assert_eq!(paths, ["progress.md", "plan/step-01-the-flag.md", "memory/lessons.md"]);
    assert_has(&files[1].text, &["## Build contract\n\nAdd --json.", "## Acceptance contract\n\n- Text is unchanged."]);
    assert_has(&files[2].text, &["Dates lose their zone."]);

    goal.act(json!({ "action": "pull_request" }));
    let Work::Push { pull_request: Some(request), .. } = goal.claim("pull_request").work else {
        panic!("not a pull request")
    };
    assert_has(&request.body, &["**verified**", "v: **pass**. Sound."]);
}

#[test]
fn notes_hold_no_output_of_a_command() {
    let mut goal = Driver::plan(
        json!([{ "key": "a", "run": "x" }, { "key": "v", "kind": "verify", "run": "lint", "depends_on": ["a"] }]),
    );
    goal.drain();
    goal.act(json!({ "action": "persist" }));
    let Work::Persist { files, .. } = goal.claim("persist").work else { panic!("not a persist") };
    assert!(files[1].text.contains("`lint`: pass") && !files[1].text.contains("Sound."), "{}", files[1].text);
}

#[test]
fn an_input_changes_few_rows_in_a_large_goal() {
    let middle: Vec<_> = (0..5_000).map(|n| format!("n{n}")).collect();
    let mut subtasks: Vec<_> =
        middle.iter().map(|key| json!({ "key": key, "run": "x", "workspace": "none" })).collect();
    subtasks.push(json!({ "key": "last", "run": "x", "workspace": "none", "depends_on": middle }));
    let mut goal = Driver::plan(json!(subtasks));
    let task = goal.claim("n7");
    let report = goal.success(&task);
    goal.run.apply(Input::Report(report.into()), goal.now).unwrap();
    let changes = goal.run.take_changes().unwrap();
    assert_eq!((changes.subtasks.len(), changes.tasks.len(), changes.events.len()), (1, 1, 1));
}
