//! What scripts and people rely on when their repository, machine or plan is out of the ordinary.

use muster_testkit::{Agent, Model, Muster, Repo, Step, wait_for};
use serde_json::{Value, json};

fn running() -> (Muster, Repo) {
    let muster = crate::muster();
    muster.up();
    (muster, Repo::new())
}

fn plan(subtasks: Value) -> String {
    json!({"goal": "Do the work", "subtasks": subtasks}).to_string()
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not text: {value}"))
}

#[track_caller]
fn changed(muster: &Muster, args: &[&str]) -> Vec<String> {
    let diff = muster.json(&[&["diff"], args].concat());
    diff["files"].as_array().unwrap().iter().map(|file| text(&file["path"]).to_owned()).collect()
}

#[test]
fn a_read_only_folder_reaches_neither_the_next_subtask_nor_the_next_goal() {
    let (muster, repo) = running();
    let subtasks = json!([
        {"key": "lock", "run": "mkdir locked; echo 1 > locked/file; chmod -R a-w locked"},
        {"key": "look", "depends_on": ["lock"], "run": "find locked ! -perm -200; chmod a-w locked"},
    ]);
    let first = muster.run_plan(&repo, &plan(subtasks)).success().json();
    assert_eq!(first["subtasks"][1]["result"], "");

    let second = muster.run_plan(&repo, &plan(json!([{"key": "other", "run": "echo > other"}]))).success().json();
    assert_eq!(repo.files(text(&second["branch"])), ["README.md", "other"]);
}

#[test]
fn a_file_that_git_would_convert_is_not_the_authors_change() {
    let (muster, repo) = running();
    repo.write("old.txt", "one\r\ntwo\r\n").commit("Add a file from Windows");
    repo.write(".gitattributes", "*.txt text\n").git(&["add", ".gitattributes"]);
    repo.git(&["commit", "--quiet", "--message", "Ask for other line ends"]);

    let subtasks = json!([{"key": "a", "paths": ["new"], "run": "touch old.txt; echo > new"}]);
    let goal = muster.run_plan(&repo, &plan(subtasks)).success().json();
    assert_eq!(changed(&muster, &[text(&goal["id"])]), ["new"]);
}

#[test]
fn a_checkout_with_a_separate_git_folder_works_and_a_bare_repository_is_named() {
    let (muster, repo) = running();
    let store = muster.root().join("store.git");
    repo.git(&["init", "--quiet", "--separate-git-dir", &store.display().to_string()]);
    let plan = plan(json!([{"key": "a", "run": "echo new > a"}]));
    let goal = muster.run_plan(&repo, &plan).success().json();
    muster.run(&["accept", text(&goal["id"]), "--unverified"]).success();
    assert_eq!(repo.read("a"), "new\n");

    let bare = muster.root().join("bare.git");
    repo.git(&["clone", "--quiet", "--bare", ".", &bare.display().to_string()]);
    assert!(muster.run_plan(&bare, &plan).exits(2).stderr.contains("bare repository"));
}

#[test]
fn a_missing_folder_is_not_blamed_on_a_program() {
    let (muster, repo) = running();
    let plan = plan(json!([{"key": "a", "run": "echo > a"}]));
    let goal = muster.run_plan(&repo, &plan).success().json();
    repo.write(".muster.toml", "[[gates]]\nname = 'lint'\nrun = 'true'\ncwd = 'fontend'\n");
    let said = muster.run_plan(&repo, &plan).exits(1).stderr;
    assert!(said.contains("fontend, does not exist"), "{said}");

    drop(repo);
    let said = muster.run(&["accept", text(&goal["id"]), "--unverified"]).exits(1).stderr;
    assert!(!said.contains("install git") && said.contains(text(&goal["repo"])), "{said}");
}

#[test]
fn a_person_settles_a_conflict_with_a_commit_of_their_own() {
    let (muster, repo) = running();
    for prefix in ["", "retry "] {
        let subtasks = json!([{"key": "a", "run": "echo a > both"}, {"key": "b", "run": "echo b > both"}]);
        let goal = muster.run_plan(&repo, &plan(subtasks)).exits(3).json();
        let [ours, theirs] = [0, 1].map(|at| text(&goal["subtasks"][at]["commit"]));
        let merge = repo.git(&["commit-tree", &format!("{theirs}^{{tree}}"), "-p", ours, "-p", theirs, "-m", "Take b"]);

        muster.run(&["answer", &format!("{}={prefix}{merge}", text(&goal["needs"][0]["id"]))]).success();
        let goal = muster.json(&["wait", text(&goal["id"])]);
        assert_eq!(repo.show(text(&goal["branch"]), "both"), "b\n");
    }
}

#[test]
fn a_file_that_a_folder_displaced_is_never_delivered_under_gits_name_for_it() {
    let (model, repo) = (Model::start(), Repo::new());
    model.when("Resolve a merge conflict").times(1).then([Step::result("Nothing to do.")]);
    model.when("Resolve a merge conflict").then([Step::shell("mv notes~* notes/index"), Step::result("Moved.")]);
    model.always().wants_text().then([Step::text("A summary.")]);
    model.always().then([Step::result("Read.")]);
    let muster = crate::muster().with_agents(&model, &[Agent::Builtin]);
    muster.up();
    let subtasks = json!([
        {"key": "file", "run": "echo a > notes"},
        {"key": "folder", "run": "mkdir notes; echo b > notes/more"},
        {"key": "read", "output": "text", "spec": "Read the README"},
    ]);
    let goal = muster.run_plan(&repo, &plan(subtasks)).exits(3).json();
    assert!(text(&goal["needs"][0]["message"]).contains("is still at notes~"), "{goal:#}");

    muster.run(&["answer", text(&goal["id"]), "retry"]).success();
    let goal = muster.json(&["wait", text(&goal["id"])]);
    assert_eq!(repo.files(text(&goal["branch"])), ["README.md", "notes/index", "notes/more"]);
}

#[test]
fn diff_and_try_show_what_accept_would_take_and_a_commit_left_out_is_named() {
    let (muster, repo) = running();
    let goal = muster.run_plan(&repo, &plan(json!([{"key": "a", "run": "echo $MUSTER_ATTEMPT > a"}]))).success().json();
    let id = text(&goal["id"]);
    repo.git(&["checkout", "--quiet", text(&goal["branch"])]);
    repo.write("a", "mine\n").write("added", "").commit("Tidy up");
    repo.git(&["checkout", "--quiet", "main"]);
    assert_eq!(muster.run(&["try", id, "--", "cat", "a"]).success().stdout, "mine\n");
    assert_eq!(changed(&muster, &[id]), ["a", "added"]);

    muster.run(&["rerun", id, "a"]).success();
    let said = muster.run(&["wait", id]).success().stderr;
    assert!(said.contains("\"Tidy up\" conflicts with the new work and is left out"), "{said}");
    let said = muster.run(&["persist", id]).success().stdout;
    assert!(said.contains("docs/task/") && said.contains("on muster/do-the-work-2"), "{said}");
}

#[test]
fn cancelling_releases_the_claim_and_the_work_so_far_can_be_read() {
    let (muster, repo) = running();
    let start = |run: &str| muster.start_plan(&repo, &plan(json!([{"key": "a", "paths": ["half"], "run": run}])));
    let first = start("echo > half; echo written; sleep 600");
    wait_for("the file", || muster.run(&["logs", &first, "a"]).stdout.contains("written\n").then_some(()));
    let second = start("echo whole > half");
    muster.wait_goal(&second, |goal| goal["subtasks"][0]["waiting_for"].to_string().contains("claim"));

    muster.run(&["cancel", &first]).success();
    muster.run(&["wait", &second]).success();
    assert_eq!(changed(&muster, &[&first, "a"]), ["half"]);
}

#[test]
fn a_runtime_that_is_not_installed_gets_no_work() {
    let (model, repo) = (Model::start(), Repo::new());
    let machine = || crate::muster().with_config("[runtimes.claude]\nkind = 'claude'\ncommand = ['/no/such/claude']");
    let alone = machine();
    alone.up();
    let said = alone.run_in(&repo, &["run", "Anything", "--yes"]).exits(2).stderr;
    assert!(said.contains("no usable runtime"), "{said}");
    assert!(alone.run_in(&repo, &["doctor"]).exits(1).stdout.contains("`/no/such/claude` was not found"));

    model.always().wants_text().then([Step::text("A summary.")]);
    model.always().then([Step::result("Read.")]);
    let muster = machine().with_agents(&model, &[Agent::Builtin]);
    muster.up();
    let goal = muster.run_plan(&repo, &plan(json!([{"key": "a", "output": "text", "spec": "Read"}]))).success().json();
    assert_eq!(goal["subtasks"][0]["runtime"], "builtin");
}

#[test]
fn a_role_and_a_contract_too_long_for_an_argument_reach_the_model() {
    let (model, long) = (Model::start(), "word ".repeat(30_000));
    model.always().wants_text().then([Step::text("A summary.")]);
    model.always().then([Step::result("Read.")]);
    let repo = Repo::with_files(&[("roles/wordy.md", &format!("# Wordy\n\n{long}end of the role"))]);
    let muster = crate::muster().with_agents(&model, &[Agent::Claude, Agent::Codex]);
    muster.up();
    let names = ["claude", "codex"];
    let subtask = |name| {
        let spec = format!("{long}end for {name}");
        json!({"key": name, "runtime": name, "role": "wordy", "output": "text", "spec": spec})
    };
    muster.run_plan(&repo, &plan(json!(names.map(subtask)))).success();
    for name in names {
        let requests = model.requests_with(&format!("end for {name}"));
        assert!(requests.iter().any(|request| request.mentions("end of the role")), "{name}");
    }
}

#[test]
fn the_api_returns_no_secret_of_the_machine_or_the_caller() {
    let (key, passed) = ("Qx7mKey29dkPwz81La", "Zt4mPassed03vbNq72");
    let repo = Repo::with_files(&[(".muster.toml", "pass_env = ['SHOP_TOKEN']\n")]);
    let runtime = format!("[runtimes.local]\nkind = 'builtin'\nmodel = 'm'\nenv = {{ OPENAI_API_KEY = '{key}' }}");
    let muster = crate::muster().with_config(&runtime).with_env("SHOP_TOKEN", passed);
    muster.up();
    let goal = muster.run_plan(&repo, &plan(json!([{"key": "a", "run": "env"}]))).success().json();
    assert!(text(&goal["subtasks"][0]["result"]).contains("SHOP_TOKEN=[redacted]"), "{goal:#}");

    let (api, id, task) = (muster.api(), text(&goal["id"]), text(&goal["subtasks"][0]["task"]));
    let server: Value = serde_json::from_slice(&std::fs::read(muster.home().join("server.json")).unwrap()).unwrap();
    let mut answered = 0;
    for route in api.get("/api/v1/openapi.json").ok()["paths"].as_object().unwrap().keys() {
        let path = route.replace("/goals/{id}", &format!("/goals/{id}")).replace("{id}", task).replace("{key}", "a");
        let response = api.get(&path);
        answered += usize::from(response.status == 200);
        for secret in [key, passed, text(&server["token"])] {
            assert!(!response.body.contains(secret), "{path}: {}", response.body);
        }
    }
    assert!(answered >= 20, "only {answered} routes answered");
}

#[test]
fn a_daemon_that_cannot_start_prints_one_document() {
    let (muster, repo) = running();
    muster.run_plan(&repo, &plan(json!([{"key": "a", "run": "true"}]))).success();
    let refusal = muster.run_in(&repo, &["daemon", "--json"]).exits(1).json();
    assert!(text(&refusal["error"]).contains("is in use by `muster up`"), "{refusal}");
}
