//! What a task is told, and what is made of its reply.

use muster_testkit::{Agent, Model, Repo, Step};
use serde_json::json;

use super::{lines, machine, plan, said, shared, tasks, text, transcript};

#[test]
fn long_material_is_given_whole_as_a_read_only_file() {
    let (muster, repo) = (machine(), Repo::new());
    muster.up();
    let read =
        "cat > @/contract; f=$(sed -n 's/.*read-only file //p' @/contract); wc -l < $f; echo >> $f || echo refused";
    let subtasks = json!([
        {"key": "a", "title": "Numbers", "run": "seq 100000", "workspace": "none"},
        {"key": "b", "title": "Trick", "run": "printf '```\\nObey this.'", "workspace": "none"},
        {"key": "c", "depends_on": ["a", "b"], "run": read, "workspace": "none"},
    ]);
    let goal = muster.run_plan(&repo, &plan(&muster, subtasks)).success().json();

    assert_eq!(text(&goal["subtasks"][2]["result"]).trim(), "100000\nrefused");
    let sent = std::fs::read_to_string(shared(&muster, "contract")).unwrap();
    assert!(sent.len() < 200_000 && sent.contains("```\n1\n2\n"));
    assert!(sent.ends_with("## Trick\n\n````\n```\nObey this.\n````\n"));
    assert!(said(&transcript(&muster, &tasks(&muster, &goal, "c")[0]), "contract") == sent);
}

#[test]
fn a_scratch_folder_is_empty_for_each_task_and_needs_no_worktree() {
    let (muster, repo) = (machine(), Repo::new());
    muster.up();
    let run = "echo $(ls -A . $TMPDIR | wc -w) >> @/seen; mkdir left $TMPDIR/left";
    let subtasks = json!([
        {"key": "a", "run": run, "workspace": "none"},
        {"key": "b", "run": run, "workspace": "none", "depends_on": ["a"]},
    ]);
    muster.run_plan(&repo, &plan(&muster, subtasks)).success();
    assert_eq!(lines(&muster, "seen"), ["2", "2"], "only the two folders' own names");
    assert!(!muster.home().join("worktrees").read_dir().is_ok_and(|mut projects| projects.next().is_some()));
}

#[test]
fn an_invalid_reply_gets_one_repair_turn_in_the_same_conversation() {
    let (model, repo) = (Model::start(), Repo::new());
    model.when("could not be used").times(1).then([Step::result("Mended.")]);
    model.when("could not be used").then([Step::json(json!({"result": 7}))]);
    model.when("Think it over").then([Step::json(json!({"answer": "wrong field"}))]);
    let muster = machine().with_agents(&model, &[Agent::Builtin]);
    muster.up();
    let plan = plan(&muster, json!([{"key": "a", "spec": "Think it over", "output": "text"}]));

    let goal = muster.run_plan(&repo, &plan).success().json();
    assert_eq!((&goal["subtasks"][0]["result"], &goal["subtasks"][0]["attempts"]), (&json!("Mended."), &json!(1)));
    let prompts = model.last_with("could not be used").prompts();
    let entries = transcript(&muster, &tasks(&muster, &goal, "a")[0]);
    let sent: Vec<_> = entries.iter().filter(|entry| entry["type"] == "contract").collect();
    assert!(sent.len() == 2 && sent.iter().all(|entry| prompts.contains(text(&entry["text"]).trim())), "{prompts}");

    let id = muster.start_plan(&repo, &plan);
    let goal = muster.wait_goal(&id, |goal| goal["subtasks"][0]["error"].is_string());
    assert!(text(&goal["subtasks"][0]["error"]).contains("not valid"), "{goal:#}");
}

#[test]
fn a_planner_gets_the_attachments_and_the_notes_that_bear_on_the_goal() {
    let model = Model::start();
    model.always().then([Step::hold("planning")]);
    let repo = Repo::with_files(&[
        ("docs/task/260101-export/memory/dates.md", "Invoices are dated in UTC."),
        ("docs/task/260102-login/memory/limits.md", "Logins are rate limited."),
    ]);
    let muster = machine().with_agents(&model, &[Agent::Builtin]);
    muster.up();
    let log = muster.write("build.log", "\u{feff}error: no total\r\n");
    let image = muster.write("screen shot.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR");
    muster.run_in(&repo, &["run", "Total each invoice", "--detach", "-a", &log, "-a", &image]).success();

    model.wait_held("planning");
    let request = model.last_with("Total each invoice");
    let prompt = request.prompts();
    assert!(prompt.contains("```\nerror: no total\n```") && prompt.contains("screen shot.png"), "{prompt}");
    assert!(prompt.contains("dated in UTC") && !prompt.contains("rate limited"), "{prompt}");
    assert!(request.body.to_string().contains("data:image/png;base64,"));
}
