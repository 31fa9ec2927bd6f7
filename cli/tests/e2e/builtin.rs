//! Goals on the built-in runtime alone.

use muster_testkit::{Agent, Model, Muster, Repo, Step, tool};
use serde_json::json;

use crate::muster;

#[test]
fn a_goal_is_planned_rejected_reworked_and_summed_up_with_only_an_endpoint() {
    let (model, repo) = (Model::start(), Repo::new());
    let write = |content: &str| Step::tool("write", json!({"path": "greeting.txt", "content": content}));
    let plan = json!({"subtasks": [
        {"key": "greet", "title": "The greeting", "role": "coder", "spec": "Put a greeting in greeting.txt."},
        {"key": "check", "title": "The check", "kind": "verify", "role": "evaluator", "depends_on": ["greet"],
         "spec": "Read the greeting."},
    ]});
    let judge = Step::with(|request| match request.tool_results().last() {
        Some(text) if text.contains("Hello") => Step::pass("It is polite."),
        _ => Step::reject("The greeting", "The greeting is rude."),
    });
    model.when("").wants("verdict").then([Step::shell("cat greeting.txt; touch scratch"), judge]);
    model.when("").wants("subtasks").then([Step::shell("touch planned"), Step::json(plan)]);
    model.when("The greeting is rude.").wants("result").then([write("Hello\n"), Step::result("Now polite.")]);
    model.when("").wants("result").then([write("Go away\n"), Step::result("Written.")]);
    model.always().then([Step::text("A polite greeting was added.")]);

    // With no `[runtimes]` table, agent CLIs are looked for on PATH, so it holds only what is named here.
    let muster = ["sh", "bash", "cat", "touch"].into_iter().fold(muster(), Muster::with_program);
    std::fs::remove_file(muster.home().join("config.toml")).unwrap();
    let path = muster.root().join("bin");
    let muster = (muster.with_env("PATH", path))
        .with_env("OPENAI_API_BASE", format!("{}/v1", model.url()))
        .with_env("OPENAI_API_MODEL", "scripted");
    muster.up();
    let goal = muster.run_in(&repo, &["run", "Greet the reader", "--yes", "--json"]).success().json();

    assert_eq!((&goal["status"], &goal["verification"]), (&json!("completed"), &json!("verified")), "{goal:#}");
    assert!(goal["summary"].as_str().unwrap().contains("A polite greeting was added."));
    let author = &goal["subtasks"][0];
    assert_eq!((&author["attempts"], &author["runtime"]), (&json!(2), &json!("builtin")));
    assert_eq!(goal["usage"]["input_tokens"], 1000 * model.requests().len());
    let branch = goal["branch"].as_str().unwrap();
    assert_eq!(repo.show(branch, "greeting.txt"), "Hello\n");
    assert_eq!(repo.files(branch), ["README.md", "greeting.txt"]);

    let requests = model.requests();
    assert!(
        !requests[1].offers("write") && requests[1].tool_results()[0].starts_with("Error"),
        "planning is read-only"
    );
    let rework = requests.iter().rfind(|request| request.wants("result")).unwrap();
    assert!(rework.mentions("Written."), "rework continues the first conversation");
}

#[test]
fn a_task_has_its_roles_tools_and_the_projects_skills_and_servers() {
    let model = Model::start();
    let config = format!("[mcp.all]\ncommand = {:?}\n", tool("mcp-server-everything"));
    let repo = Repo::with_files(&[
        (".muster.toml", &config),
        (".claude/agents/clerk.md", "---\nname: clerk\ndescription: Adds.\ntools: Read, Write\n---\nBe exact."),
        (".claude/skills/sums/SKILL.md", "---\ndescription: For sums.\n---\nShow your working."),
    ]);
    model.when("Add up").then([
        Step::tool("use_skill", json!({"name": "sums"})),
        Step::tool("all__get-sum", json!({"a": 19, "b": 23})),
        Step::with(|request| Step::tool("write", json!({"path": "sum.txt", "content": request.tool_results()[1]}))),
        Step::result("Added."),
    ]);
    let muster = muster().with_agents(&model, &[Agent::Builtin]);
    muster.up();
    let goal = muster.run_plan(&repo, "goal: Sum\nsubtasks: [{key: a, role: clerk, spec: Add up}]").success().json();
    assert!(repo.show(goal["branch"].as_str().unwrap(), "sum.txt").contains("42"));
    let request = model.requests().into_iter().rfind(|request| request.system.contains("Be exact.")).unwrap();
    assert!(request.system.contains("Show your working.") && request.offers("read") && !request.offers("bash"));
}

#[test]
fn a_runtime_with_no_model_takes_only_work_that_names_one() {
    let (model, repo) = (Model::start(), Repo::new());
    model.always().wants("verdict").then([Step::pass("Fine.")]);
    model.always().then([Step::write("a.txt", "a\n"), Step::result("Written.")]);
    let bare = format!("[runtimes.bare]\nkind = 'builtin'\nbase_url = '{}/v1'\n", model.url());
    let quick = |muster: &Muster, more: &[&str]| muster.run_in(&repo, &[&["run", "--quick", "Write"], more].concat());

    let alone = muster().with_config(&bare);
    assert!(quick(&alone, &[]).exits(2).stderr.contains("`bare` has no model"));
    assert_eq!(alone.json(&["list"])["goals"], json!([]));
    quick(&alone, &["--model", "scripted"]).success();
    alone.run_plan(&repo, "subtasks: [{key: a, run: 'true'}]").success();

    let routed = muster().with_config(&format!("{bare}[routing]\nmedium = [{{runtime = 'bare', model = 'scripted'}}]"));
    quick(&routed, &[]).success();

    // A verifier would rather have another runtime than the author's.
    let beside = muster().with_config(&bare).with_agents(&model, &[Agent::Builtin]);
    quick(&beside, &[]).success();
    quick(&beside, &["--runtime", "bare"]).exits(2);
}
