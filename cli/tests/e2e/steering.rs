//! Steering a goal through the CLI: the coordinator, people, budgets, routing and guards.

use muster_testkit::{Agent, Model, Muster, Repo, Step};
use serde_json::{Value, json};

const VERIFY: &str = "# Verify this work";
const DECIDE: &str = "# Decide what follows";
const PAIR: &str = "goal: Greet
subtasks:
  - {key: greet, title: The greeting, spec: Write the greeting.}
  - {key: check, kind: verify, depends_on: [greet]}
";

/// Muster with two built-in runtimes, `small` and `large`.
struct Rig {
    muster: Muster,
    model: Model,
    repo: Repo,
}

impl Rig {
    fn new(config: &str) -> Self {
        let model = Model::start();
        model.when("# Sum up a goal").then([Step::text("Summed up.")]);
        let muster = crate::muster().with_runtime("small", Agent::Builtin, &model);
        let muster = muster.with_runtime("large", Agent::Builtin, &model).with_config(config);
        muster.up();
        Self { muster, model, repo: Repo::new() }
    }

    /// Adds the rules for work that goes well. Rules added before them win.
    fn all_goes_well(&self) {
        self.model.when(VERIFY).then([Step::pass("It is right.")]);
        self.model.when("Write the greeting").then(writes("hello.txt", "hello\n"));
    }

    /// Runs a command that follows a goal, and checks its exit code.
    #[track_caller]
    fn follow(&self, args: &[&str], code: i32) -> Value {
        self.muster.run_in(&self.repo, &[args, &["--json"]].concat()).exits(code).json()
    }

    #[track_caller]
    fn plan(&self, plan: &str, options: &[&str], code: i32) -> Value {
        self.follow(&[&["run", "--yes", "--plan", &self.muster.write("plan.yaml", plan)], options].concat(), code)
    }

    #[track_caller]
    fn answer(&self, goal: &Value, kind: &str, answer: &str, code: i32) -> Value {
        assert_eq!(goal["needs"][0]["kind"], kind, "{goal:#}");
        self.muster.json(&["answer", id(goal), answer]);
        self.follow(&["wait", id(goal)], code)
    }

    fn delivered(&self, goal: &Value, path: &str) -> String {
        self.repo.show(goal["branch"].as_str().expect("a branch"), path)
    }

    fn tasks(&self, goal: &Value, key: &str) -> Vec<Value> {
        let tasks = self.muster.api().get(&format!("/api/v1/goals/{}/tasks?subtask={key}", id(goal))).ok();
        tasks.as_array().expect("a list").clone()
    }
}

fn writes(path: &str, text: &str) -> [Step; 2] {
    [Step::write(path, text), Step::result("Written.")]
}

fn id(goal: &Value) -> &str {
    goal["id"].as_str().expect("a goal has an id")
}

fn states(goal: &Value) -> String {
    let subtasks = goal["subtasks"].as_array().expect("a list").iter();
    let state = |subtask: &Value| format!("{}:{}:{}", subtask["key"], subtask["status"], subtask["attempts"]);
    subtasks.map(state).collect::<Vec<_>>().join(" ").replace('"', "")
}

#[test]
fn a_goal_is_discussed_replanned_edited_approved_and_followed_up() {
    let rig = Rig::new("");
    let plan = |key: &str, spec: &str| {
        let check = json!({ "key": format!("check-{key}"), "kind": "verify", "depends_on": [key] });
        Step::json(json!({ "subtasks": [{ "key": key, "role": "coder", "spec": spec }, check] }))
    };
    rig.model.when("# Talk a goal through").then([Step::text("In which language?")]);
    rig.model.when("The follow-up to plan").then([plan("bye", "Write the farewell.")]);
    rig.model.when("# Plan a goal").and("Call it greet").then([plan("greet", "Say something.")]);
    rig.model.when("# Plan a goal").and("In English").then([plan("first", "Say something.")]);
    rig.model.when("Write the farewell").unless(VERIFY).then(writes("bye.txt", "bye\n"));
    rig.model.when("## Objective\n\nShout it").then(writes("hello.txt", "HELLO\n"));
    rig.all_goes_well();

    let goal = rig.follow(&["discuss", "Greet people"], 3);
    assert_eq!(goal["discussion"][0]["text"], "In which language?");
    let id = id(&goal);
    rig.follow(&["discuss", "--goal", id, "In English"], 3);
    let goal = rig.follow(&["discuss", "--goal", id, "--start", "--role", "coder", "--role", "evaluator"], 3);
    assert_eq!(states(&goal), "first:pending:0 check-first:pending:0");
    assert!(!rig.model.last_with("# Plan a goal").prompt().contains("- dreamer"));

    rig.follow(&["revise", id, "Call it greet", "--wait"], 3);
    let exported = rig.muster.run(&["plan", "export", id]).success().stdout;
    let edited = rig.muster.write("edited.yaml", exported.replace("Say something.", "Write the greeting."));
    rig.muster.json(&["plan", "edit", id, "--file", &edited]);
    assert!(rig.muster.run(&["approve", id, "--plan-version", "2"]).code != Some(0), "version 2 is no longer the plan");
    let goal = rig.follow(&["approve", id, "--wait"], 0);
    assert_eq!((rig.delivered(&goal, "hello.txt").as_str(), &goal["summary"]), ("hello\n", &json!("Summed up.")));

    let goal = rig.follow(&["follow-up", id, "--small", "Shout it", "--wait"], 0);
    assert_eq!(rig.delivered(&goal, "hello.txt"), "HELLO\n");
    assert!(rig.model.last_with("## Objective\n\nShout it").mentions("Write the greeting"), "the author was resumed");
    let goal = rig.follow(&["follow-up", id, "--yes", "Say goodbye too", "--wait"], 0);
    assert_eq!(rig.delivered(&goal, "hello.txt") + &rig.delivered(&goal, "bye.txt"), "HELLO\nbye\n");
}

#[test]
fn the_coordinator_reshapes_and_a_person_overrules() {
    let rig = Rig::new("");
    let parts = json!([{ "key": "part", "title": "A part", "spec": "Write one part.", "max_attempts": 1 }]);
    rig.model
        .when(DECIDE)
        .times(1)
        .then([Step::json(json!({ "action": "reshape", "reason": "Too big.", "subtasks": parts }))]);
    rig.model.when(DECIDE).then([Step::text("I cannot say.")]);
    rig.model.when(VERIFY).then([Step::reject("", "It is not polite.")]);
    rig.model.when("Write one part").then(writes("part.txt", "part\n"));
    rig.all_goes_well();

    let goal = rig.plan(&PAIR.replace("greeting.}", "greeting., max_attempts: 1}"), &[], 3);
    assert_eq!(states(&goal), "greet:skipped:1 check:failed:2 part:completed:1");
    assert!(rig.model.last_with(DECIDE).mentions("It is not polite."));
    assert_eq!(rig.muster.json(&["inbox"])["needs"][0]["kind"], "decision");

    let goal = rig.follow(&["overrule", id(&goal), "check", "Polite enough", "--wait"], 0);
    assert_eq!(goal["verification"], "overruled");
    assert!(!rig.repo.files(goal["branch"].as_str().expect("a branch")).contains(&"hello.txt".to_owned()));
    let events = rig.muster.api().get(&format!("/api/v1/goals/{}/events", id(&goal))).body;
    assert!(events.contains("overruled `check`: Polite enough") && events.contains("decided to reshape: Too big."));
}

#[test]
fn a_message_interrupts_an_agent_which_resumes_with_it() {
    let rig = Rig::new("");
    rig.model.when("Add a name").unless(VERIFY).then([Step::shell("echo Ann >> hello.txt"), Step::result("Named.")]);
    rig.model.when("Write the greeting").unless(VERIFY).then([
        Step::write("hello.txt", "hello\n"),
        Step::hold("busy"),
        Step::result("No."),
    ]);
    rig.all_goes_well();
    let id = rig.muster.start_plan(&rig.repo, PAIR);
    rig.model.wait_held("busy");

    let goal = rig.follow(&["message", &id, "greet", "Add a name", "--wait"], 0);
    assert_eq!(
        (states(&goal).as_str(), rig.delivered(&goal, "hello.txt").as_str()),
        ("greet:completed:1 check:completed:1", "hello\nAnn\n")
    );
    assert!(rig.model.requests_with("Add a name")[0].messages.len() > 2, "the conversation went on");
}

#[test]
fn a_question_waits_while_other_work_goes_on_and_its_deadline_notifies() {
    let told = tempfile::NamedTempFile::new().expect("a scratch file");
    let rig = Rig::new(&format!(
        "[[notify]]\ncommand = ['false']\n[[notify]]\nkinds = ['question']\nmin_priority = 'high'\ncommand = ['tee', '-a', {:?}]",
        told.path()
    ));
    let question = json!({ "text": "Formal?", "options": ["Yes", "No"], "recommendation": "No", "deadline": "50ms" });
    rig.model.when("Write the greeting").unless("Answer: ").then([Step::json(json!({ "question": question }))]);
    rig.all_goes_well();
    let plan = format!("{PAIR}  - {{key: apart, run: touch apart.txt}}\n");

    let goal = rig.plan(&plan, &[], 3);
    assert_eq!(states(&goal), "greet:waiting:1 check:pending:0 apart:completed:1");
    let told = || std::fs::read_to_string(told.path()).expect("the notifications");
    muster_testkit::wait_until("the deadline's notification", || told().contains("Overdue"));
    assert_eq!(told().matches("Formal?").count(), 1, "the first notice was below the priority");
    let goal = rig.answer(&goal, "question", "1", 0);
    assert_eq!(goal["subtasks"][0]["attempts"], 1);
    assert!(rig.model.last_with("Answer: Yes").mentions("Formal?"));

    rig.plan(&plan, &["--take-recommendations"], 0);
    assert!(!rig.model.requests_with("Answer: No").is_empty());
}

#[test]
fn commands_are_retried_skipped_rerun_added_and_paused() {
    let rig = Rig::new("");
    let plan = "subtasks:
  - {key: a, run: 'echo $MUSTER_ATTEMPT > a.txt'}
  - {key: b, run: 'test $MUSTER_ATTEMPT = 2 && cp a.txt b.txt', depends_on: [a]}
  - {key: c, run: exit 1}
  - {key: d, run: cat, depends_on: [c], output: text}";
    let goal = rig.plan(plan, &[], 1);
    assert_eq!(
        (&goal["status"], states(&goal).as_str()),
        (&json!("partial"), "a:completed:1 b:failed:1 c:failed:1 d:blocked:0")
    );
    let id = id(&goal);
    rig.follow(&["retry", id, "b", "--wait"], 1);
    let goal = rig.follow(&["skip", id, "c", "--wait"], 0);
    assert!(goal["subtasks"][3]["result"].as_str().is_some_and(|contract| contract.contains("skipped: it is absent")));

    let goal = rig.follow(&["rerun", id, "a", "--wait"], 0);
    assert_eq!((rig.delivered(&goal, "b.txt").as_str(), rig.tasks(&goal, "d").len()), ("2\n", 1));
    let goal = rig.follow(&["add", id, "e", "--after", "b", "--run", "cp b.txt e.txt", "--wait"], 0);
    assert_eq!(rig.delivered(&goal, "e.txt"), "2\n");
    assert!(rig.model.requests().is_empty(), "a plan of commands calls no model");

    rig.model.when("Write the greeting").unless(VERIFY).then([
        Step::hold("busy"),
        Step::write("hello.txt", "hello\n"),
        Step::result("Done."),
    ]);
    rig.all_goes_well();
    let id = rig.muster.start_plan(&rig.repo, PAIR);
    rig.model.wait_held("busy");
    rig.muster.json(&["pause", &id]);
    rig.model.release("busy");
    assert_eq!(states(&rig.follow(&["wait", &id], 3)), "greet:completed:1 check:ready:0");
    rig.follow(&["resume", &id, "--wait"], 0);
}

#[test]
fn work_is_edited_reassigned_and_reviewed() {
    let rig = Rig::new("");
    rig.model.when("hello.txt:1: End it with a dot").then(writes("hello.txt", "bonjour.\n"));
    rig.model.when("In French").unless(VERIFY).then(writes("hello.txt", "bonjour\n"));
    rig.all_goes_well();
    let goal = rig.plan(PAIR, &["--runtime", "small"], 0);
    let id = id(&goal);
    rig.muster.json(&["reassign", id, "greet", "--runtime", "large", "--model", "huge", "--role", "doc-refresher"]);
    let goal = rig.follow(&["edit", id, "greet", "--spec", "In French.", "--wait"], 0);
    let greet = &goal["subtasks"][0];
    assert_eq!(json!([greet["role"], greet["runtime"], greet["model"]]), json!(["doc-refresher", "large", "huge"]));
    let goal = rig.follow(&["review", id, "End it with a dot", "--path", "hello.txt", "--line", "1", "--wait"], 0);
    assert_eq!((rig.delivered(&goal, "hello.txt").as_str(), &goal["verification"]), ("bonjour.\n", &json!("verified")));
}

#[test]
fn budgets_pause_and_ask() {
    let rig = Rig::new("[budget.day]\ntasks = 4");
    rig.all_goes_well();
    let goal = rig.plan(PAIR, &["--max-tokens", "1500"], 3);
    assert_eq!((&goal["status"], states(&goal).as_str()), (&json!("paused"), "greet:completed:1 check:ready:0"));
    assert_eq!((&goal["usage"]["cost_usd"], &goal["usage"]["cost_incomplete"]), (&Value::Null, &json!(true)));
    rig.answer(&goal, "budget", "continue", 0);

    let goal = rig.plan(PAIR, &[], 3);
    assert!(goal["needs"][0]["message"].as_str().is_some_and(|message| message.contains("Today's budget")), "{goal:#}");
    rig.answer(&goal, "budget", "continue", 0);
}

#[test]
fn routing_picks_by_complexity_and_escalates_once() {
    let rig = Rig::new(
        "[routing]\nlow = [{runtime = 'small', model = 'tiny', effort = 'low'}]\nescalate = {runtime = 'large', model = 'huge'}",
    );
    rig.repo.write(".muster.toml", "test = 'if grep -s helo hello.txt; then exit 1; fi'").commit("Add a gate");
    rig.model.when("Findings to mend").then(writes("hello.txt", "hello\n"));
    rig.model.when("Write the greeting").unless(VERIFY).then(writes("hello.txt", "helo\n"));
    rig.all_goes_well();
    let advice = rig.muster.json(&["advise", "low"])["low"].clone();
    assert_eq!((&advice["runtime"], &advice["model"]), (&json!("small"), &json!("tiny")));

    let goal = rig.plan(&PAIR.replace("greeting.}", "greeting., max_attempts: 1, complexity: low}"), &[], 0);
    let routes: Vec<_> = rig.tasks(&goal, "greet").iter().map(|task| task["route"].clone()).collect();
    assert_eq!(json!([routes[0]["model"], routes[1]["model"]]), json!(["tiny", "huge"]));
    assert_eq!(routes[0]["reason"], advice["reason"]);
    let stronger = rig.model.last_with("Findings to mend");
    assert!(
        stronger.model() == "huge" && stronger.prompt().contains("+helo") && stronger.prompt().contains("log of test")
    );
    let stats = rig.muster.json(&["stats"]);
    let tiny =
        stats["by_model"].as_array().and_then(|rows| rows.iter().find(|row| row["name"] == "tiny")).expect("a row");
    assert_eq!((&tiny["first_attempts"], &tiny["first_passes"]), (&json!(1), &json!(0)));
}

#[test]
fn a_race_delivers_the_picked_candidate_alone() {
    let rig = Rig::new("");
    let pick = |request: &muster_testkit::Request| {
        let second = request.prompt().split("Diff: Candidate B").nth(1).unwrap_or("");
        Step::json(json!({ "winner": if second.contains("+good") { "B" } else { "A" }, "reason": "Kinder." }))
    };
    rig.model.when("# Choose the best candidate").then([Step::with(pick)]);
    rig.model.when("Write the greeting").unless(VERIFY).times(1).then(writes("hello.txt", "good\n"));
    rig.all_goes_well();
    let goal = rig.plan(&PAIR.replace("greeting.}", "greeting., candidates: [small, large]}"), &[], 0);
    assert_eq!(rig.delivered(&goal, "hello.txt"), "good\n");
    let kinds: Vec<_> = rig.tasks(&goal, "greet").iter().map(|task| task["kind"].clone()).collect();
    assert_eq!(json!(kinds), json!(["execute", "execute", "verify", "verify", "pick"]));
}

#[test]
fn followed_logs_show_every_candidate_of_a_race() {
    let rig = Rig::new("");
    let begin = Step::Together(vec![Step::text("Begun."), Step::shell("true")]);
    rig.model.when("# Choose the best candidate").then([Step::json(json!({ "winner": "A", "reason": "First." }))]);
    for said in ["By one.", "By another."] {
        rig.model.when("Run the race").times(1).then([Step::result(said)]);
    }
    rig.model.when("Wait for the start").then([begin, Step::hold("start"), Step::result("Go.")]);
    let plan = "goal: Greet\nsubtasks: [{key: wait, output: text, spec: Wait for the start},
        {key: race, output: text, spec: Run the race, depends_on: [wait], candidates: [small, large]}]";
    let id = rig.muster.start_plan(&rig.repo, plan);
    let logs = rig.muster.spawn(&mut rig.muster.command(&["logs", &id, "--follow"]));
    muster_testkit::wait_until("the log is followed", || logs.stdout().contains("Begun."));
    rig.model.release("start");
    crate::commands::assert_says(&logs.wait().success().stdout, &["By one.", "By another."]);
}

#[test]
fn guards_send_work_back_or_ask_and_a_person_can_waive_them() {
    let rig = Rig::new("");
    rig.repo.write("tests/test_a.py", "def test_a():\n    assert a() == 1\n").commit("Add a test");
    let goal = rig.plan("subtasks: [{key: a, paths: [src/], max_attempts: 2, run: 'cat > contract.txt'}]", &[], 1);
    assert_eq!((states(&goal).as_str(), &goal["subtasks"][0]["checks"][0]["name"]), ("a:failed:2", &json!("scope")));
    let goal = rig.follow(&["waive", id(&goal), "a", "scope", "--wait"], 0);
    assert!(rig.delivered(&goal, "contract.txt").contains("contract.txt: This path is outside the file scope."));

    let goal = rig.plan("subtasks: [{key: a, run: rm tests/test_a.py}]", &[], 3);
    rig.answer(&goal, "consent", "allow", 0);
    rig.plan("subtasks: [{key: a, run: rm tests/test_a.py, changes_tests: true}]", &[], 0);
    rig.plan("subtasks: [{key: a, run: mv tests/test_a.py tests/test_b.py}]", &[], 0);

    rig.model.when("No file was changed").then(writes("clean.sh", "rm -rf \"$1\"\n"));
    rig.model.when("Write the greeting").unless(VERIFY).then([Step::result("All done, honestly.")]);
    rig.all_goes_well();
    assert_eq!(states(&rig.plan(PAIR, &[], 0)), "greet:completed:2 check:completed:1");
    assert!(rig.model.last_with(VERIFY).prompt().contains("clean.sh:1: This line removes a folder"));

    rig.repo.write("a.py", "def a():\n    raise NotImplementedError\n").commit("Begin a");
    let replayed = rig.follow(&["guards"], 0);
    assert_eq!((&replayed["commits"], &replayed["stopped"][0]["subject"]), (&json!(2), &json!("Begin a")));
}

#[test]
fn a_follow_ups_plan_says_which_work_is_already_done() {
    let rig = Rig::new("");
    let bye = json!({ "key": "bye", "spec": "Write the farewell.", "output": "text" });
    rig.model.when("The follow-up to plan").then([Step::json(json!({ "subtasks": [bye] }))]);
    rig.all_goes_well();
    let goal = rig.plan(PAIR, &[], 0);
    let shown = rig.muster.run(&["follow-up", id(&goal), "Say goodbye too", "--wait"]).exits(3).stdout;
    assert!(shown.contains("Write the farewell.") && shown.matches("already completed").count() == 2, "{shown}");
}
