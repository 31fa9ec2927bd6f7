//! Bad input is refused before anything starts, with exit code 2, its cause and its mend.

use muster_testkit::{Output, Repo};

#[track_caller]
fn assert_refused(output: Output, said: &str) {
    let output = output.exits(2);
    assert!(output.stderr.contains(said), "expected `{said}` in: {}", output.stderr);
    assert!(output.json()["error"].as_str().unwrap().contains(said));
}

#[test]
fn a_faulty_file_or_folder_starts_no_server() {
    let (muster, repo) = (crate::muster(), Repo::new());
    let too_many = format!("subtasks:\n{}", (0..20_001).map(|n| format!("- key: k{n}\n")).collect::<String>());
    for (plan, said) in [
        ("subtasks: [{key: a, depends_on: [b]}, {key: b, depends_on: [a]}]", "cycle (a -> b -> a)"),
        ("subtasks: [{key: a}, {key: a}]", "`a` is repeated"),
        ("subtasks: [{key: build}, {key: b, depends_on: [biuld]}]", "did you mean `build`?"),
        ("subtasks:\n  - key: a\n    dependson: []", ".yaml:3: unknown field `dependson`"),
        ("subtasks:\n  - key: a\n    timeout: 10", "with a unit"),
        ("subtasks:\n  - key: a\n    spec: Note: this", "quotes"),
        ("", "is empty"),
        (&too_many, "limit of 20,000"),
    ] {
        assert_refused(muster.run_plan(&repo, plan), said);
    }
    let plan = "subtasks: [{key: a, run: 'true'}]";
    assert_refused(muster.run_plan(muster.user_home(), plan), "git init");
    assert_refused(muster.run_in(&repo, &["run", "--json", "--plan", "absent.yaml"]), "cannot read absent.yaml");
    assert_refused(muster.run_in(&repo, &["run", "--json", " "]), "the goal is empty");
    assert_refused(muster.run(&["run", "--json", "Go", "--repo", "absent"]), "is not a folder");
    assert_refused(muster.run(&["show", "--json"]), "GOAL_ID");
    assert_refused(muster.run(&["discuss", "--json", "--goal", "3fa9c1", "Go", "--max-usd", "1"]), "--max-usd");
    let mut daemon = muster.command(&["daemon", "--json"]);
    daemon.current_dir(&repo).env("MUSTER_URL", "http://127.0.0.1:1");
    assert_refused(muster.spawn(&mut daemon).wait(), "set MUSTER_TOKEN too");

    muster.write("muster/config.toml", "[runtimes]\n[pool]\nmax_worktree = 2");
    assert_refused(muster.run_plan(&repo, plan), "config.toml:3: unknown field `max_worktree`");
    repo.write(".muster.toml", "tests = 'make'");
    assert_refused(muster.run_plan(&repo, plan), "did you mean `test`?");
    repo.write(".muster.toml", "[mcp.docs]\ncommand = 'docs'\narg = ['--port']");
    assert_refused(muster.run_plan(&repo, plan), "did you mean `args`?");
    assert!(!muster.home().join("server.json").exists());
}

#[test]
fn what_only_the_server_can_judge_creates_no_goal() {
    let (muster, repo) = (crate::muster(), Repo::new());
    muster.up();
    for (plan, said) in [
        ("subtasks: [{key: a, spec: Go, role: codr}]", "did you mean `coder`?"),
        ("subtasks: [{key: a, spec: Go, runtime: claud}]", "unknown runtime `claud`"),
        ("subtasks: [{key: a, kind: verify, run: 'true'}]", "nothing to judge"),
        ("subtasks: [{key: a, spec: Go}]", "no usable runtime"),
    ] {
        assert_refused(muster.run_plan(&repo, plan), said);
    }
    assert_refused(muster.run_in(&repo, &["run", "--json", "Add a flag"]), "muster doctor");
    assert_refused(muster.run_in(&repo, &["run", "--json", "Go", "--base", "absent"]), "absent");
    assert_refused(muster.run_plan(Repo::empty("new"), "subtasks: [{key: a, run: 'true'}]"), "no commit");
    assert_refused(muster.run(&["show", "--json", "ffffff"]), "ffffff");
    assert_eq!(muster.json(&["list"])["goals"].as_array().unwrap().len(), 0);
}

#[test]
fn a_plan_as_people_type_it_reads_like_a_clean_one() {
    let muster = crate::muster();
    let clean = "subtasks:\n- {key: '1', run: 'true'}\n- {key: b, run: [sleep, '1'], tdd: true, max_attempts: 2}\n\
                 - {key: c, kind: verify, depends_on: ['1', b], acceptance: ['Fast, and right'], paths: ['*.{a,b}', c/]}";
    let typed = "\u{feff}---\r\nsubtasks:\r\n- key: 1\r\n  run: true\r\n\r\n- key: b\r\n  run: [sleep, 1]\r\n  depends_on:\r\n  tdd: Yes\r\n  max_attempts: '2'\r\n\
                 - key: c\r\n  kind: Verify\r\n  depends_on: 1, b\r\n  acceptance: Fast, and right\r\n  paths: '*.{a,b}, c/'\r\n";
    let read = |text: &str| muster.json(&["plan", "check", &muster.write("plan.yaml", text)]);
    assert_eq!(read(typed), read(clean));
}

#[test]
fn a_name_that_looks_like_a_number_keeps_its_spelling() {
    let text = "subtasks: [{key: 01}, {key: b, depends_on: 01, paths: 2024_01, max_attempts: 1_0}]";
    let plan: muster_protocol::Plan = muster_formats::read::yaml("plan.yaml", text.as_bytes()).unwrap();
    let [first, second] = &plan.subtasks[..] else { panic!("{plan:?}") };
    assert_eq!([&first.key, &second.depends_on[0], &second.paths[0]], ["01", "01", "2024_01"]);
    assert_eq!(second.max_attempts, Some(10));
}

#[test]
fn numbers_and_switches_are_read_with_or_without_quotes() {
    use muster_formats::read;
    use muster_protocol::{MachineConfig, Plan, ProjectConfig};

    let machine = |text: &str| read::toml::<MachineConfig>("f", text.as_bytes());
    let typed =
        machine("slots = '6'\nbudget.day = {usd = '2.50', tokens = 1e6}\nnotify = [{desktop = 'True'}]").unwrap();
    let (day, desktop) = (typed.budget.day, typed.notify[0].desktop);
    assert_eq!((typed.slots, day.usd, day.tokens, desktop), (Some(6), Some(2.5), Some(1_000_000), true));
    let project: ProjectConfig = read::toml("f", b"auto_accept = 'false'\nguards.max_files = '50'").unwrap();
    assert_eq!((project.auto_accept, project.guards.max_files), (false, Some(50)));
    let plan: Plan = read::json("f", br#"{"subtasks": [{"key": "a", "max_attempts": 2.0, "tdd": null}]}"#).unwrap();
    assert_eq!((plan.subtasks[0].max_attempts, plan.subtasks[0].tdd), (Some(2), false));

    for (setting, mend) in [
        ("slots = '1,000'", "no unit or comma"),
        ("slots = 2.5", "a whole number"),
        ("slots = -1", "a whole number"),
        ("budget.day.usd = 'nan'", "a number"),
        ("notify = [{desktop = 'maybe'}]", "`true`"),
    ] {
        let error = machine(&format!("\n{setting}")).unwrap_err();
        assert!(error.line == Some(2) && error.message.contains(mend), "{error}");
    }
}

#[test]
fn an_old_git_is_named_and_starts_nothing() {
    use std::os::unix::fs::PermissionsExt;
    let (muster, repo) = (crate::muster(), Repo::new());
    let git = muster.write("old/git", "#!/bin/sh\necho git version 2.39.5\n");
    std::fs::set_permissions(git, std::fs::Permissions::from_mode(0o755)).unwrap();
    let old = muster.root().join("old");
    let said = muster.with_env("PATH", old).run_plan(&repo, "subtasks: [{key: a, run: 'true'}]").exits(1).stderr;
    assert!(said.contains("needs git 2.43") && !said.contains("Started"), "{said}");
}
