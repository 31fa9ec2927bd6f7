//! What happens to a goal's branch in the person's repository.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use muster_testkit::{Agent, Model, Muster, Repo, Step, tool, wait_until};
use serde_json::{Value, json};

/// A project whose tests fail when both `left` and `right` exist.
fn running() -> (Muster, Repo) {
    let muster = crate::muster();
    muster.up();
    (muster, Repo::with_files(&[(".muster.toml", "test = '! ls left right'\n"), ("a", "1\n")]))
}

/// Runs a goal of one command, and returns its id and branch.
fn goal(muster: &Muster, repo: &Repo, title: &str, run: &str) -> (String, String) {
    let plan = json!({"goal": title, "subtasks": [{"key": "work", "run": run}]});
    names(&muster.run_plan(repo, &plan.to_string()).success().json())
}

fn names(goal: &Value) -> (String, String) {
    let text = |field: &str| goal[field].as_str().unwrap_or_else(|| panic!("no {field} in {goal:#}")).to_owned();
    (text("id"), text("branch"))
}

fn add_origin(muster: &Muster, repo: &Repo) {
    let origin = muster.root().join("origin.git").display().to_string();
    repo.git(&["init", "--quiet", "--bare", &origin]);
    repo.git(&["remote", "add", "origin", &origin]);
}

#[test]
fn accept_moves_the_target_only_for_a_green_merge_that_overwrites_nothing() {
    let (muster, repo) = running();
    let (id, _) = goal(&muster, &repo, "Go left", "echo > left; echo 2 > a");
    let tip = repo.write("right", "").commit("Go right");
    let red = muster.run(&["accept", &id]).exits(1).stderr;
    assert!(red.contains("was not moved") && repo.head() == tip, "{red}");

    repo.git(&["rm", "--quiet", "right"]);
    let tip = repo.commit("Go back");
    repo.write("a", "mine\n");
    let blocked = muster.run(&["accept", &id]).exits(1).stderr;
    assert!(blocked.contains("commit or stash"), "{blocked}");
    assert_eq!((repo.head(), repo.read("a")), (tip.clone(), "mine\n".into()));

    repo.git(&["branch", "release"]);
    add_origin(&muster, &repo);
    muster.run(&["accept", &id, "--target", "release", "--squash", "--push"]).success();
    assert_eq!(repo.git(&["log", "-1", "--format=%P", "origin/release"]), tip);
    assert_eq!((repo.show("release", "a"), repo.read("a")), ("2\n".into(), "mine\n".into()));
}

#[test]
fn a_conflict_with_the_target_is_shown_for_as_long_as_it_stands() {
    let (muster, repo) = running();
    let (id, _) = goal(&muster, &repo, "Change two files", "echo 2 > a; echo > b");
    let predicted = || muster.api().get(&format!("/api/v1/goals/{id}/branch")).ok()["conflicts"].take();
    repo.write("c", "").commit("Add another file");
    assert_eq!(predicted(), json!([]));

    repo.write("a", "3\n").commit("Change the same line");
    assert_eq!(predicted(), json!(["a"]));
    assert!(muster.run(&["show", &id]).success().stdout.contains("conflicts with its target in a;"));
    assert!(muster.run(&["accept", &id]).exits(1).stderr.contains("conflicts with main in a:"));

    repo.git(&["revert", "--no-edit", "HEAD"]);
    assert!(!muster.run(&["show", &id]).success().stdout.contains("conflicts with its target"));
    muster.run(&["accept", &id]).success();
}

#[test]
fn a_persons_commit_and_the_notes_survive_a_rerun() {
    let (muster, repo) = running();
    let (id, branch) = goal(&muster, &repo, "给报告加上日期", "date +%N > stamp");
    assert!(branch.is_ascii() && branch.len() > "muster/".len() + 4, "{branch}");
    muster.run(&["persist", &id]).success();
    repo.git(&["switch", "--quiet", &branch]);
    let mine = repo.write("mine", "").commit("Add mine");

    muster.run(&["rerun", &id, "work", "--wait"]).success();
    let (_, new) = names(&muster.goal(&id));
    assert_eq!((new.as_str(), repo.head()), (format!("{branch}-2").as_str(), mine));
    assert_eq!(repo.files(&new), repo.files(&branch));
    assert!(repo.files(&new).iter().any(|file| file.ends_with("/progress.md")));
    assert_ne!(repo.show(&new, "stamp"), repo.read("stamp"));
}

#[test]
fn uncommitted_work_is_used_and_never_pushed() {
    let (muster, repo) = running();
    repo.write("draft", "private\n");
    add_origin(&muster, &repo);
    let gh = muster.write("bin/gh", "#!/bin/sh\necho \"$@\" > \"$HOME/gh\"; echo https://forge.test/a/b/pull/7\n");
    std::fs::set_permissions(gh, std::fs::Permissions::from_mode(0o755)).unwrap();
    let plan = muster.write("plan.yaml", "goal: Count\nsubtasks: [{key: a, run: wc -l draft > count}]");
    let run = muster.run_in(&repo, &["run", "--plan", &plan, "--yes", "--json", "--include-dirty"]);
    let (id, branch) = names(&run.success().json());

    let tried = muster.run(&["try", &id]).success().stdout;
    assert!(Path::new(tried.trim()).join("count").exists());
    assert!(muster.run(&["pr", &id]).success().stdout.contains("https://forge.test/a/b/pull/7"));
    let asked = std::fs::read_to_string(muster.user_home().join("gh")).unwrap();
    assert!(asked.starts_with(&format!("pr create --head {branch} ")) && asked.contains("--base main"), "{asked}");
    assert_eq!(repo.git(&["log", "--format=", "--name-only", &format!("main..origin/{branch}")]), "count");
    muster.run(&["accept", &id]).success();
    assert_eq!((repo.read("count"), repo.git(&["status", "--porcelain"])), ("1 draft\n".into(), "?? draft".into()));
}

#[test]
fn work_that_builds_on_uncommitted_lines_waits_until_they_are_committed_or_allowed() {
    let (muster, repo) = running();
    repo.write("draft", "half\n").write("a", "private\n");
    let plan = muster.write("plan.yaml", "goal: Finish\nsubtasks: [{key: a, run: echo rest >> draft}]");
    let answer = |goal: &Value, choice| {
        let need = &goal["needs"][0];
        assert!(need["message"].as_str().unwrap().contains("would hold them, in draft."), "{goal:#}");
        muster.run(&["answer", need["id"].as_str().unwrap(), choice]).success();
        muster.run(&["wait", goal["id"].as_str().unwrap(), "--json"]).json()
    };
    let start = || muster.run_in(&repo, &["run", "--plan", &plan, "--yes", "--json", "--include-dirty"]).json();

    let (committed, allowed) = (answer(&start(), "retry"), start());
    assert_eq!(repo.git(&["branch", "--list", "muster/*"]), "");
    let (_, branch) = names(&answer(&allowed, "allow"));
    assert_eq!((repo.show(&branch, "draft"), repo.show(&branch, "a")), ("half\nrest\n".into(), "1\n".into()));
    let more = json!([{"key": "b", "run": "echo end >> draft", "depends_on": ["a"]}]);
    let (id, action) = (allowed["id"].as_str().unwrap(), json!({"action": "add_subtasks", "subtasks": more}));
    muster.api().post(&format!("/api/v1/goals/{id}/actions"), &action).ok();
    assert_eq!(muster.run(&["wait", id, "--json"]).json()["needs"][0]["kind"], "consent", "other work asks again");

    repo.git(&["add", "draft"]);
    repo.git(&["commit", "--quiet", "--message", "Begin the draft"]);
    let (id, branch) = names(&answer(&committed, "retry"));
    assert_eq!(repo.git(&["rev-parse", &format!("{branch}~")]), repo.head());
    let diff = muster.run(&["diff", &id]).success().stdout;
    assert!(diff.contains("\n half\n+rest") && !diff.contains("private"), "{diff}");
    muster.run(&["accept", &id]).success();
    assert_eq!((repo.read("draft"), repo.read("a")), ("half\nrest\n".into(), "private\n".into()));
}

#[test]
fn squashed_and_discarded_goals_leave_the_inbox_and_only_merged_work_is_collected() {
    let (muster, repo) = running();
    let [squashed, discarded, waiting] =
        ["Squashed", "Discarded", "Waiting"].map(|title| goal(&muster, &repo, title, &format!("echo > {title}")));
    repo.git(&["merge", "--squash", &squashed.1]);
    repo.commit("By hand");
    muster.run(&["discard", &discarded.0]).success();
    let elsewhere = goal(&muster, &repo, "Elsewhere", "echo > elsewhere");
    repo.git(&["branch", "release"]);
    muster.run(&["accept", &elsewhere.0, "--target", "release", "--squash"]).success();
    wait_until("only one goal is left in the inbox", || {
        let inbox = muster.run(&["inbox"]).success().stdout;
        inbox.contains("Waiting") && !inbox.contains("Squashed") && !inbox.contains("Discarded")
    });

    let has_refs = |(id, _): &(String, String)| !repo.git(&["for-each-ref", &format!("refs/muster/{id}/")]).is_empty();
    muster.run(&["gc", "--older-than", "0s"]).success();
    assert!(has_refs(&squashed));
    muster.run(&["gc", "--older-than", "0s", "--apply"]).success();
    assert_eq!([&squashed, &elsewhere, &discarded, &waiting].map(has_refs), [false, false, true, true]);
    assert_eq!(repo.show(&waiting.1, "Waiting"), "\n");
    assert_eq!(repo.git(&["worktree", "list"]).lines().count(), 1);
}

#[test]
fn a_conflict_in_a_lock_file_is_settled_by_its_tool() {
    let muster = crate::muster();
    std::os::unix::fs::symlink(tool("pnpm"), muster.root().join("bin/pnpm")).unwrap();
    muster.up();
    let repo = Repo::with_files(&[
        (".muster.toml", "setup = ''\ntest = ''\n"),
        ("package.json", "{}"),
        ("pnpm-workspace.yaml", "packages: [p/*]\n"),
        ("pnpm-lock.yaml", "lockfileVersion: '9.0'\nimporters:\n  .: {}\n"),
    ]);
    let add = |name| {
        let run =
            format!("mkdir -p p/{name}; echo {{}} > p/{name}/package.json; echo '  p/{name}: {{}}' >> pnpm-lock.yaml");
        json!({"key": name, "run": run})
    };
    let plan = json!({"goal": "Add two packages", "subtasks": [add("one"), add("two")]});
    let (_, branch) = names(&muster.run_plan(&repo, &plan.to_string()).success().json());
    let lock = repo.show(&branch, "pnpm-lock.yaml");
    assert!(lock.contains("p/one") && lock.contains("p/two") && !lock.contains("<<<"), "{lock}");
}

#[test]
fn a_chinese_goal_gets_a_readable_branch_of_its_own() {
    let (muster, repo) = running();
    let branches = [(); 2].map(|()| goal(&muster, &repo, "添加登录", "echo > b").1);
    assert_eq!(branches, ["muster/tian-jia-deng-lu", "muster/tian-jia-deng-lu-2"]);
}

#[test]
fn with_glab_alone_a_merge_request_is_opened() {
    let (muster, repo) = running();
    add_origin(&muster, &repo);
    let glab = "#!/bin/sh\necho \"$@\" > \"$HOME/glab\"; echo https://forge.test/a/b/-/merge_requests/7\n";
    // A `gh` that cannot start stands for none, whatever the system's folders hold.
    for (path, script) in [("bin/glab", glab), ("bin/gh", "#!/absent\n")] {
        std::fs::set_permissions(muster.write(path, script), std::fs::Permissions::from_mode(0o755)).unwrap();
    }
    let (id, branch) = goal(&muster, &repo, "Add b", "echo > b");
    assert!(muster.run(&["pr", &id]).success().stdout.contains("/merge_requests/7"));
    let asked = std::fs::read_to_string(muster.user_home().join("glab")).unwrap();
    assert!(asked.starts_with(&format!("mr create --yes --source-branch {branch} ")), "{asked}");
    assert!(asked.contains("--target-branch main"), "{asked}");
}

#[test]
fn an_agent_rewrites_the_notes_and_can_write_nothing_else() {
    let (model, repo) = (Model::start(), Repo::new());
    model.always().wants("result").then([Step::write("b", "new"), Step::result("Added.")]);
    model.always().wants("verdict").then([Step::pass("Sound.")]);
    let files = json!([{"path": "memory/trap.md", "text": "A trap."}, {"path": "../../../b", "text": "Changed."}]);
    model.always().wants("files").then([Step::json(json!({"files": files}))]);
    let muster = crate::muster().with_agents(&model, &[Agent::Builtin]);
    muster.up();
    let (id, branch) = names(&muster.run_in(&repo, &["run", "--quick", "--json", "Add b"]).success().json());
    muster.run(&["persist", &id]).success();
    let trap = repo.files(&branch).into_iter().find(|file| file.ends_with("-add-b/memory/trap.md")).unwrap();
    assert_eq!((repo.show(&branch, &trap), repo.show(&branch, "b")), ("A trap.".into(), "new".into()));
}
