//! Commands that need no server.

use muster_testkit::Repo;

#[test]
fn roles_are_listed_with_what_was_skipped() {
    let muster = crate::muster();
    muster.write("folder/roles/db/tuner.md", "---\ndescription: Use when: it is slow.\ncolor: teal\n---\nMeasure.");
    muster.write("folder/roles/README.md", "# Roles");
    let pool = muster.json(&["roles", "--repo", "folder"]);
    let tuner = pool["roles"].as_array().unwrap().iter().find(|role| role["name"] == "tuner").unwrap();
    assert_eq!(tuner["description"], "Use when: it is slow.");
    assert_eq!((&tuner["source"], &tuner["color"]), (&"roles/db/tuner.md".into(), &"teal".into()));
    assert_eq!(
        (pool["roles"].as_array().unwrap().len(), &pool["skipped"][0]["source"]),
        (7, &"roles/README.md".into())
    );
    assert!(muster.run(&["roles", "tunre", "--repo", "folder"]).exits(2).stderr.contains("did you mean `tuner`?"));
}

#[test]
fn init_proposes_gates_and_overwrites_nothing() {
    let muster = crate::muster();
    let scripts = r#"{"devDependencies": {"eslint": "9"}, "scripts": {"test": "node --test", "lint": "eslint ."}}"#;
    let repo = Repo::with_files(&[("package.json", scripts), ("package-lock.json", "{}"), ("roles/coder.md", "Ours.")]);
    let written = muster.run_in(&repo, &["init", "--json"]).success().json();
    assert_eq!(written["kept"], serde_json::json!(["roles/coder.md"]));
    let config = repo.read(".muster.toml");
    assert!(config.contains("\nsetup = \"npm ci") && config.contains("# run = \"npm run lint\""), "{config}");

    // Every commented setting is one that can be switched on as it stands.
    let is_setting = |line: &&str| line.starts_with('[') || line.split(' ').nth(1) == Some("=");
    let all: Vec<&str> =
        config.lines().map(|line| line.strip_prefix("# ").filter(is_setting).unwrap_or(line)).collect();
    repo.write(".muster.toml", all.join("\n"));
    assert_eq!(muster_daemon::config::project(repo.path()).unwrap().gates[0].name, "lint");

    assert_eq!(muster.run_in(&repo, &["init", "--json"]).success().json()["created"], serde_json::json!([]));
    assert_eq!(repo.read(".muster.toml"), all.join("\n"));
}

#[test]
fn doctor_names_what_is_missing() {
    let muster = crate::muster().with_config("[runtimes.mine]\nkind = 'claude'\ncommand = ['/absent/claude']");
    let repo = Repo::new();
    let said = muster.run_in(&repo, &["doctor"]).exits(1).stdout;
    for expected in ["✓ git", "/absent/claude", "only plans of commands can run", "no test command"] {
        assert!(said.contains(expected), "expected `{expected}` in: {said}");
    }
    assert!(!said.contains('\x1b'));
}

#[test]
fn context_is_bounded_and_redacted() {
    let muster = crate::muster();
    let repo = Repo::with_files(&[
        ("HANDOFF.md", &format!("The key is Zq81kkdPw3.\n{}", "很长。".repeat(9000))),
        (".claude/handoffs/a.md", "---\nstatus: pending\n---\nStill to do"),
        (".claude/handoffs/b.md", "---\nstatus: done\n---\nLong over"),
        ("docs/task/270101-cache/memory/traps.md", "The cache lies"),
        (".muster.toml", "notes = ['NOTES.md', 'outside.md']"),
        ("NOTES.md", "Mind the gap"),
    ]);
    repo.write(".env", "API_KEY=Zq81kkdPw3");
    std::os::unix::fs::symlink(muster.write("private.md", "Private words"), repo.path().join("outside.md")).unwrap();
    let hook = muster.run_in(&repo, &["context", "--hook"]).success().json();
    assert_eq!(hook["hookSpecificOutput"]["hookEventName"], "SessionStart");
    let text = hook["hookSpecificOutput"]["additionalContext"].as_str().unwrap();
    assert!(text.len() <= 9000);
    for expected in
        ["The key is [redacted]", "[cut for length]", "Still to do", "Mind the gap", "The cache lies", "?? .env"]
    {
        assert!(text.contains(expected), "expected `{expected}` in: {text}");
    }
    assert!(!text.contains("Long over") && !text.contains("Private words"));
}

#[test]
fn a_service_records_the_path_and_no_secret() {
    let muster = crate::muster().with_env("ANTHROPIC_API_KEY", "dummy").with_env("MUSTER_TOKEN", "dummy");
    let install = |manager| {
        let args =
            ["service", "install", "daemon", "--no-start", "--json", "--manager", manager, "--", "--name", "5% <$x>"];
        std::fs::read_to_string(muster.run(&args).success().json()["path"].as_str().unwrap()).unwrap()
    };
    let (unit, plist) = (install("systemd"), install("launchd"));
    assert!(unit.contains(r#""daemon" "--name" "5%% <$$x>""#), "{unit}");
    assert!(plist.contains("<string>5% &lt;$x&gt;</string>"), "{plist}");
    for text in [unit, plist] {
        assert!(text.contains("/bin:/usr/bin:/bin") && text.contains("MUSTER_HOME") && !text.contains("dummy"));
    }
    muster.run(&["service", "install", "--print", "--", "--slot", "2"]).exits(2);
}

#[test]
fn the_published_schemas_are_current() {
    let muster = crate::muster();
    for name in ["plan", "config", "project"] {
        let published =
            std::fs::read_to_string(format!("{}/../schemas/{name}.json", env!("CARGO_MANIFEST_DIR"))).unwrap();
        assert!(muster.run(&["schema", name]).success().stdout == published, "run `make schemas`");
    }
}

#[test]
fn help_version_and_completions_are_there() {
    let muster = crate::muster();
    assert!(muster.run(&["--help"]).success().stdout.contains("Examples:"));
    assert_eq!(muster.run(&["--version"]).success().stdout.trim(), concat!("muster ", env!("CARGO_PKG_VERSION")));
    assert!(muster.run(&["completions", "bash"]).success().stdout.contains("--include-dirty"));
    assert!(muster.run(&["list"]).exits(1).stderr.contains("muster up"));
    assert_eq!(muster.json(&["down"])["stopped"], false);
}

#[test]
fn make_installs_the_skills_for_both_agent_clis() {
    let (muster, root) = (crate::muster(), concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    muster.spawn(muster.program("make").args(["-C", root, "agent-skills"])).wait().success();
    for folder in [".claude", ".agents"] {
        assert!(muster.user_home().join(folder).join("skills/muster-dogfood/SKILL.md").is_file());
    }
}
