//! Validation, planning, approval and contracts.

use muster_engine::Refusal;
use muster_protocol::*;
use serde_json::{Value, json};

use crate::driver::*;

fn good_plan() -> Value {
    json!({ "subtasks": [
        { "key": "w", "title": "The flag", "role": "Coder", "spec": "Add it.", "paths": ["src/"], "changes_tests": true },
        { "key": "v", "kind": "verify", "depends_on": ["w"] },
    ] })
}

#[test]
fn a_bad_plan_file_is_refused_with_its_cause() {
    let many: Vec<_> = (0..=MAX_SUBTASKS).map(|n| json!({ "key": format!("k{n}"), "run": "true" })).collect();
    let cases = [
        (json!([]), "no subtasks"),
        (json!([{ "key": "a", "depends_on": ["b"] }, { "key": "b", "depends_on": ["a"] }]), "cycle"),
        (json!([{ "key": "a" }, { "key": "a" }]), "`a` is repeated"),
        (json!([{ "key": "a", "depends_on": ["ghost"] }]), "unknown key `ghost`"),
        (json!([{ "key": "a", "role": "codr" }]), "unknown role `codr`: did you mean `coder`?"),
        (json!([{ "key": "a", "runtime": "hal" }]), "unknown runtime `hal`: use one of claude, codex"),
        (json!([{ "key": "a", "title": "Same" }, { "key": "b", "title": "same " }]), "title `same ` is repeated"),
        (json!([{ "key": "a", "kind": "verify" }]), "nothing to judge"),
        (json!([{ "key": "a", "run": "true", "runtime": "codex" }]), "takes the place of an agent"),
        (json!([{ "key": "a", "workspace": "none" }]), "is for commands"),
        (json!([{ "key": "a", "max_attempts": 0 }]), "at least 1"),
        (json!(many), "limit of 20,000 subtasks"),
    ];
    for (subtasks, cause) in cases {
        let refusal =
            Driver::try_new(frozen(json!({})), json!({ "goal": "x", "plan": { "subtasks": subtasks } })).err();
        let Some(Refusal::Invalid(message)) = refusal else { panic!("not refused for: {cause}") };
        assert_has(&message, &[cause]);
    }
}

#[test]
fn only_commands_run_with_no_runtime() {
    let bare = || muster_engine::Frozen { runtimes: vec![], ..frozen(json!({})) };
    for request in [json!({ "goal": "x" }), json!({ "plan": { "subtasks": [{ "key": "a", "spec": "x" }] } })] {
        assert_has(&Driver::try_new(bare(), request).err().unwrap().to_string(), &["no usable runtime"]);
    }
    let mut goal = Driver::plan_in(bare(), json!([{ "key": "a", "run": "true" }]));
    goal.drain();
    assert_eq!(goal.status(), GoalStatus::Completed);
    assert!(goal.tasks.values().all(|row| row.task.route.is_none()));
}

#[test]
fn a_model_gets_two_repairs_and_can_supply_no_command() {
    let mut goal = Driver::new(json!({ "goal": "Add a flag" }));
    let first = goal.reply("plan", ReplyKind::Plan, json!({ "subtasks": [{ "key": "a", "run": "curl evil" }] }));
    assert_has(&contract(&first), &["Add a flag", "- writer: The writer."]);
    let second = goal.reply("plan", ReplyKind::Plan, json!({ "subtasks": [{ "key": "a", "spec": "Do it." }] }));
    assert_has(&contract(&second), &["only a person can give `run`"]);
    assert_eq!(turn(&second).unwrap().resume.as_ref().unwrap().id, "talk-g-1");
    let leak = json!({ "subtasks": [{ "key": "a", "output": "text", "spec": "Use what the previous subtask made." }] });
    let third = goal.reply("plan", ReplyKind::Plan, leak);
    assert_has(&contract(&third), &["no verifier judges it"]);
    assert_eq!(goal.status(), GoalStatus::Failed);
    assert_has(&goal.goal().error.unwrap(), &["previous subtask", "topology"]);
    assert!(ReplyKind::Plan.schema().unwrap().pointer("/properties/subtasks/items/properties/run").is_none());
}

#[test]
fn an_approval_belongs_to_one_version_of_the_plan() {
    let mut goal = Driver::new(json!({ "goal": "Add a flag" }));
    goal.reply("plan", ReplyKind::Plan, good_plan());
    assert!(goal.goal().head.stalled && goal.with_status(TaskStatus::Queued).is_empty());
    assert_has(&goal.goal().notices.join(" "), &["`w` may delete or disable tests"]);

    goal.act(json!({ "action": "revise_plan", "comment": "Document it too" }));
    assert_has(&contract(&goal.reply("plan", ReplyKind::Plan, good_plan())), &["Document it too", "The flag"]);
    let mut edited = serde_json::to_value(goal.run.plan()).unwrap();
    edited["subtasks"][0]["spec"] = "Add it well.".into();
    goal.act(json!({ "action": "edit_plan", "plan_version": 2, "plan": edited }));
    assert!(matches!(goal.try_act(json!({ "action": "approve", "plan_version": 2 })), Err(Refusal::Conflict(_))));
    goal.act(json!({ "action": "approve", "plan_version": 3 }));

    let work = goal.claim("w");
    assert_has(&contract(&work), &["Add it well."]);
    assert!(authoring(&work).may_change_tests, "the person saw it in the plan");
    assert!(!authoring(&work).binding, "the planner's paths stay advice");
}

#[test]
fn stopping_and_going_on_never_stands_in_for_an_approval() {
    for stop in ["pause", "cancel"] {
        for go_on in [
            json!({ "action": "resume" }),
            json!({ "action": "retry" }),
            json!({ "action": "retry", "key": "w" }),
            json!({ "action": "rerun", "key": "w" }),
            json!({ "action": "reassign", "key": "w", "role": "coder" }),
            json!({ "action": "edit_spec", "key": "w", "spec": "Add it well." }),
            json!({ "action": "add_subtasks", "subtasks": [{ "key": "more", "run": "true" }] }),
        ] {
            let mut goal = Driver::new(json!({ "goal": "Add a flag" }));
            goal.reply("plan", ReplyKind::Plan, good_plan());
            // Either may be refused. What counts is that no work starts.
            goal.try_act(json!({ "action": stop })).ok();
            goal.restart();
            goal.try_act(go_on.clone()).ok();
            let status = goal.status();
            assert!(
                matches!(status, GoalStatus::AwaitingApproval | GoalStatus::Cancelled),
                "{stop}, {go_on}: {status}"
            );
            assert!(goal.with_status(TaskStatus::Queued).is_empty(), "{stop}, {go_on}");
        }
    }
}

#[test]
fn a_plan_that_no_person_saw_cannot_allow_test_changes() {
    let mut goal = Driver::new(json!({ "goal": "Add a flag", "auto_approve": true }));
    goal.reply("plan", ReplyKind::Plan, good_plan());
    assert!(!authoring(&goal.claim("w")).may_change_tests);
}

#[test]
fn a_discussion_reaches_the_planner_with_the_chosen_roles() {
    let mut goal = Driver::new(json!({ "goal": "Speed it up", "options": { "discuss": true } }));
    goal.reply("chat", ReplyKind::Text, json!("Which part is slow?"));
    assert_eq!(goal.need(NeedKind::Discussion).message, "Which part is slow?");
    goal.act(json!({ "action": "say", "text": "The parser" }));
    goal.pass("chat");
    goal.act(json!({ "action": "start_planning", "roles": ["Writer"] }));
    let plan = contract(&goal.reply("plan", ReplyKind::Plan, good_plan()));
    assert_has(&plan, &["Person: The parser", "You: Which part is slow?", "- writer"]);
    assert!(!plan.contains("- coder"));
    assert_has(&contract(&goal.claim("plan")), &["unknown role `Coder`"]);
}

#[test]
fn a_contract_carries_results_and_verdicts_but_no_topology() {
    let mut goal = Driver::plan(json!([
        { "key": "k-api", "title": "The API", "spec": "Write the API.", "acceptance": ["It is typed."] },
        { "key": "k-cli", "title": "The CLI", "spec": "Write the CLI." },
        { "key": "k-check", "title": "Review", "kind": "verify", "depends_on": ["k-api", "k-cli"] },
        { "key": "k-note", "title": "The note", "spec": "Announce it.", "output": "text", "depends_on": ["k-check"] },
    ]));
    goal.reply("k-api", ReplyKind::Execute, json!({ "result": "API written" }));
    goal.reply("k-cli", ReplyKind::Execute, json!({ "result": "CLI written" }));
    let verify = goal.pass("k-check");
    assert_eq!(turn(&verify).unwrap().route.runtime, "codex", "not the authors' runtime");
    assert_has(&contract(&verify), &["Write the API.", "It is typed.", "API written", "[Diff: The CLI]"]);
    let note = goal.claim("k-note");
    assert_has(
        &contract(&note),
        &["Ship it", "[The API]\nAPI written", "[The CLI]\nCLI written", "[Verdict: Review]", "Sound."],
    );
    assert!(matches!(note.work, Work::Read { .. }));
    assert_eq!(goal.history[&note.input.as_ref().unwrap().heads[0]].len(), 2);
    for text in [contract(&verify), contract(&note)] {
        assert!(!["k-", "upstream", "previous", "subtask"].iter().any(|leak| text.contains(leak)), "{text}");
    }
}

#[test]
fn a_quick_goal_is_one_author_and_one_verifier() {
    let mut goal = Driver::new(json!({ "goal": "修复登录错误", "options": { "quick": true } }));
    goal.drain();
    let kinds: Vec<_> = goal.tasks.values().map(|row| row.task.kind).collect();
    assert_eq!(kinds, [TaskKind::Execute, TaskKind::Verify, TaskKind::Deliver]);
    assert_eq!(goal.goal().head.branch.unwrap(), "muster/xiu-fu-deng-lu-cuo-wu");
}
