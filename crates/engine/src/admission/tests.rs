use muster_protocol::link::{Offer, ProjectOffer};
use muster_protocol::{AgentDemand, RouteChoice, RuntimeInfo, RuntimeKind, TaskKind, goal_of};

use super::*;

const NOW: Millis = 1_800_000_000_000;

/// The only server.
struct Alone;

impl Reach for Alone {
    fn goal(&self, _: &str) -> Option<bool> {
        Some(true)
    }

    fn limits(&self) -> Option<bool> {
        Some(true)
    }
}

/// The locks that one of several servers has tried for, by goal or as `limits`.
impl<const N: usize> Reach for [(&str, bool); N] {
    fn goal(&self, id: &str) -> Option<bool> {
        self.iter().find(|(name, _)| *name == id).map(|(_, held)| *held)
    }

    fn limits(&self) -> Option<bool> {
        self.goal("limits")
    }
}

fn runtime(kind: RuntimeKind) -> RuntimeInfo {
    RuntimeInfo {
        name: kind.to_string(),
        kind,
        version: None,
        auth: String::new(),
        logged_in: None,
        subscription: false,
        lacks_model: false,
        problems: vec![],
        max_concurrent: None,
        limited_until: None,
    }
}

fn offer(slots: u32) -> Offer {
    let projects = vec![ProjectOffer { repo: "/repo".into(), project: "p".into() }];
    let runtimes = vec![runtime(RuntimeKind::Claude), runtime(RuntimeKind::Codex)];
    Offer { slots, projects, runtimes, ..Offer::default() }
}

fn task(id: &str, status: TaskStatus) -> Task {
    Task {
        id: id.into(),
        goal: goal_of(id).into(),
        kind: TaskKind::Execute,
        subtask: None,
        attempt: 1,
        status,
        waiting_for: None,
        role: None,
        route: None,
        daemon: None,
        fence: 0,
        usage: Usage::default(),
        input: None,
        commit: None,
        result: None,
        error: None,
        timed_out: false,
        checks: vec![],
        created_at: NOW,
        started_at: None,
        finished_at: None,
    }
}

fn facts(id: &str) -> GoalFacts<'_> {
    GoalFacts { id, project: "p", origin: "d", paused: false, day_budget_waived_until: 0 }
}

fn with(offer: &Offer) -> Admission {
    let mut admission = Admission::default();
    admission.set_daemon("d", offer, Presence::Here);
    admission
}

fn agent(agent: AgentDemand) -> Demand {
    Demand { agent: Some(agent), ..Demand::default() }
}

fn claiming(path: &str) -> Demand {
    Demand { claim: vec![path.into()], ..Demand::default() }
}

impl Admission {
    fn add(&mut self, ids: &[&str], demand: &Demand) {
        for id in ids {
            self.set_goal(facts(goal_of(id)));
            self.set_task(&task(id, TaskStatus::Queued), demand);
        }
    }

    fn finish(&mut self, id: &str) {
        self.set_task(&task(id, TaskStatus::Done), &Demand::default());
    }

    fn decide(&mut self, now: Millis) -> Vec<String> {
        let decisions = self.place(now, &Alone);
        let words = |decision| {
            Some(match decision {
                Decision::Start { task, daemon, route: None } => format!("{task} on {daemon}"),
                Decision::Start { task, route: Some(route), .. } => format!("{task} by {}", route.runtime),
                // One that started in the same pass waits for nothing.
                Decision::Waits { task } => {
                    return self.waits_for(&task).map(|reason| format!("{task} waits for {reason}"));
                }
                Decision::Lock { .. } => panic!("the only server holds every lock"),
                Decision::DayBudget { goal, reached } => format!("{goal} reached {reached}"),
            })
        };
        decisions.into_iter().filter_map(words).collect()
    }
}

#[test]
fn goals_share_slots_and_take_turns() {
    let mut admission = with(&offer(3));
    admission.add(&["a-1", "a-2", "a-3", "a-4", "b-1", "b-2"], &Demand::default());
    assert_eq!(admission.decide(NOW), ["a-1 on d", "b-1 on d", "a-2 on d"]);
    assert!(admission.decide(NOW).is_empty());
    admission.finish("a-1");
    assert_eq!(admission.decide(NOW), ["b-2 on d"]);
}

#[test]
fn a_paused_goal_starts_nothing() {
    let mut admission = with(&offer(1));
    admission.add(&["a-1"], &Demand::default());
    admission.set_goal(GoalFacts { paused: true, ..facts("a") });
    assert!(admission.decide(NOW).is_empty());
    admission.set_goal(facts("a"));
    assert_eq!(admission.decide(NOW), ["a-1 on d"]);
}

#[test]
fn a_task_says_once_what_daemon_it_lacks() {
    let mut admission = Admission::default();
    admission.add(&["a-1"], &Demand { labels: vec!["gpu".into()], ..Demand::default() });
    assert_eq!(admission.decide(NOW), ["a-1 waits for a daemon that offers this repository"]);
    admission.set_daemon("d", &offer(1), Presence::Here);
    assert_eq!(admission.decide(NOW), ["a-1 waits for a daemon with the labels gpu"]);
    assert!(admission.decide(NOW).is_empty());
    admission.set_daemon("e", &Offer { labels: vec!["GPU".into()], ..offer(1) }, Presence::Here);
    assert_eq!(admission.decide(NOW).last().unwrap(), "a-1 on e");
}

#[test]
fn a_preference_yields_to_a_busy_daemon_and_a_pin_only_to_an_absent_one() {
    let mut admission = with(&offer(4));
    admission.set_daemon("e", &offer(1), Presence::Here);
    let prefer = Demand { prefer_daemon: Some("e".into()), ..Demand::default() };
    admission.add(&["a-1", "a-2"], &prefer);
    admission.add(&["a-3"], &Demand { pinned: true, ..prefer });
    assert_eq!(admission.decide(NOW), ["a-1 on e", "a-2 on d"]);
    admission.set_daemon("e", &offer(1), Presence::Away);
    assert!(admission.decide(NOW).is_empty());
    admission.set_daemon("e", &offer(1), Presence::Absent);
    assert_eq!(admission.decide(NOW), ["a-3 on d"]);
}

#[test]
fn a_verifier_waits_for_the_other_runtime_while_authors_take_any() {
    let mut limited = offer(8);
    limited.runtimes.iter_mut().for_each(|runtime| runtime.max_concurrent = Some(1));
    let mut admission = with(&limited);
    admission.add(&["a-1", "a-2"], &agent(AgentDemand { avoid: vec!["claude".into()], ..Default::default() }));
    admission.add(&["a-3", "a-4"], &agent(AgentDemand::default()));
    assert_eq!(admission.decide(NOW), ["a-1 by codex", "a-3 by claude"]);
    admission.finish("a-1");
    assert_eq!(admission.decide(NOW), ["a-2 by codex"]);
}

#[test]
fn the_table_picks_the_first_choice_with_quota_and_says_why() {
    let choice =
        |runtime: &str, model: &str| RouteChoice { runtime: runtime.into(), model: Some(model.into()), effort: None };
    let table = Routing { high: vec![choice("codex", "big"), choice("claude", "opus")], ..Routing::default() };
    let mut admission = Admission::new(table, Budget::default());
    let mut offer = offer(1);
    admission.set_daemon("d", &offer, Presence::Here);
    assert_eq!(admission.advise(Some(Complexity::High), NOW).unwrap().model.as_deref(), Some("big"));
    assert_eq!(admission.advise(Some(Complexity::Low), NOW).unwrap().model, None);

    offer.runtimes[1].limited_until = Some(NOW + 5000);
    admission.set_daemon("d", &offer, Presence::Here);
    let route = admission.advise(Some(Complexity::High), NOW).unwrap();
    assert_eq!(route.model.as_deref(), Some("opus"));
    assert_eq!(route.reason, "choice 2 of the routing table for high complexity; codex is out of quota");
}

#[test]
fn a_task_bound_to_a_spent_runtime_waits_for_the_reset() {
    let mut offer = offer(2);
    offer.runtimes[0].limited_until = Some(NOW + 5000);
    let mut admission = with(&offer);
    admission.add(&["a-1"], &agent(AgentDemand { runtime: Some("claude".into()), ..Default::default() }));
    admission.add(&["a-2"], &agent(AgentDemand { prefer: Some("claude".into()), ..Default::default() }));
    let waits = "a-1 waits for the usage limit of claude to reset, at 2027-01-15T08:00:05Z";
    assert_eq!(admission.decide(NOW), [waits, "a-2 by codex"]);
    // The engine hands the task back with its reason, and that must not lose the timer.
    let told =
        Task { waiting_for: waits.strip_prefix("a-1 waits for ").map(Into::into), ..task("a-1", TaskStatus::Queued) };
    admission.set_task(&told, &agent(AgentDemand { runtime: Some("claude".into()), ..Default::default() }));
    assert_eq!(admission.wake_at(NOW), Some(NOW + 5000));
    assert_eq!(admission.decide(NOW + 5000).last().unwrap(), "a-1 by claude");
}

#[test]
fn overlapping_scopes_of_different_goals_do_not_run_at_once() {
    let mut admission = with(&offer(8));
    admission.add(&["a-1", "a-2"], &claiming("src/"));
    admission.add(&["b-1"], &claiming("src/main.rs"));
    admission.add(&["b-2"], &claiming("docs/"));
    let waits = "b-1 waits for a claim on src/, which goal a holds";
    assert_eq!(admission.decide(NOW), ["a-1 on d", waits, "b-2 on d", "a-2 on d"]);
    admission.finish("a-1");
    assert!(admission.decide(NOW).is_empty());
    admission.finish("a-2");
    assert_eq!(admission.decide(NOW), ["b-1 on d"]);
}

#[test]
fn a_persons_claim_holds_until_it_expires() {
    let mut admission = with(&offer(1));
    let hold = |id: &str, holder: &str| Hold {
        holder: holder.into(),
        goal: None,
        expires_at: Some(NOW + 1000),
        ..Hold::of_task(id, "", "p", &["src/".into()])
    };
    admission.claims().try_hold(hold("c1", "one"), NOW).unwrap();
    assert_eq!(admission.claims().try_hold(hold("c2", "two"), NOW).unwrap_err().id, "c1");
    admission.add(&["a-1"], &claiming("src/lib.rs"));
    assert!(admission.decide(NOW)[0].starts_with("a-1 waits for a claim on src/, which one holds until"));
    assert_eq!(admission.wake_at(NOW), Some(NOW + 1000));
    assert_eq!(admission.decide(NOW + 1000), ["a-1 on d"]);
}

#[test]
fn the_days_budget_stops_agents_until_it_is_waived_or_the_day_ends() {
    let mut admission = Admission::new(Routing::default(), Budget { tasks: Some(1), ..Budget::default() });
    admission.set_daemon("d", &offer(8), Presence::Here);
    admission.add(&["a-1", "b-1", "c-1"], &agent(AgentDemand::default()));
    admission.add(&["e-1"], &Demand::default());
    let reached = ["a-1 by claude", "b reached 1 of 1 agent tasks", "c reached 1 of 1 agent tasks", "e-1 on d"];
    assert_eq!(admission.decide(NOW), reached);
    admission.set_goal(GoalFacts { day_budget_waived_until: NOW + 1, ..facts("b") });
    assert_eq!(admission.decide(NOW), ["b-1 by claude"]);
    for id in ["a-1", "b-1"] {
        let ended = Task { route: Some(Route::default()), finished_at: Some(NOW), ..task(id, TaskStatus::Done) };
        admission.set_task(&ended, &Demand::default());
    }
    admission.set_goal(facts("c"));
    assert_eq!(admission.decide(NOW), ["c reached 2 of 1 agent tasks"]);
    admission.set_goal(facts("c"));
    assert_eq!(admission.decide(NOW + DAY), ["c-1 by claude"]);
}

#[test]
fn ten_thousand_tasks_each_start_once_on_a_thousand_daemons() {
    let mut admission = Admission::default();
    (0..1000).for_each(|n| admission.set_daemon(&format!("d{n}"), &offer(1), Presence::Here));
    (0..10_000).for_each(|n| admission.add(&[&format!("g{}-{n}", n % 500)], &Demand::default()));
    let mut running = std::collections::VecDeque::new();
    let mut started = std::collections::HashSet::new();
    loop {
        for decision in admission.place(NOW, &Alone) {
            let Decision::Start { task, daemon, .. } = decision else { panic!("{decision:?}") };
            assert_eq!(admission.leases_of(&daemon).count(), 1);
            assert!(started.insert(task.clone()));
            running.push_back(task);
        }
        let Some(task) = running.pop_front() else { break };
        admission.finish(&task);
    }
    assert_eq!((started.len(), admission.queued(), admission.leased()), (10_000, 0, 0));
}

#[test]
fn only_locked_goals_start_and_those_of_another_server_are_skipped() {
    let mut admission = with(&offer(1));
    for (goal, demand) in [("a", Demand::default()), ("b", claiming("src")), ("c", Demand::default())] {
        admission.add(&[&format!("{goal}-1")], &demand);
    }
    let lock = |goals: &[&str], limits| [Decision::Lock { goals: goals.iter().map(|&id| id.into()).collect(), limits }];
    assert_eq!(admission.place(NOW, &[]), lock(&["a"], false));
    assert_eq!(admission.place(NOW, &[("a", false)]), lock(&["b", "c"], true));
    assert_eq!(admission.place(NOW, &[("a", false), ("b", true), ("c", true), ("limits", false)]), []);
    let started = admission.place(NOW, &[("a", false), ("b", true), ("c", true), ("limits", true)]);
    assert_eq!(started, [Decision::Start { task: "b-1".into(), daemon: "d".into(), route: None }]);
}

#[test]
fn a_reason_that_another_server_gave_stands_until_this_one_sees_a_change() {
    let mut admission = Admission::default();
    admission.add(&["g-1"], &Demand::default());
    assert_eq!(admission.place(NOW, &Alone).len(), 1);
    let theirs = Task { waiting_for: Some("their reason".into()), ..task("g-1", TaskStatus::Queued) };
    admission.set_task(&theirs, &Demand::default());
    assert_eq!(admission.place(NOW, &Alone), []);

    admission.set_daemon("d", &offer(1), Presence::Elsewhere);
    assert_eq!(admission.decide(NOW), ["g-1 waits for a free slot"]);
}
