use super::*;

const LIST: &str = "find . -path ./.git -prune -o -print | LC_ALL=C sort | tr '\\n' ' '";

#[tokio::test]
async fn every_kind_of_change_is_one_commit_on_the_input_and_the_checkout_is_untouched() {
    let f = Fixture::new(&[("edit", "1"), ("gone/file", "1"), ("file", "1"), ("folder/file", "1"), ("run", "1")]).await;
    let script = "printf 2 > edit; rm -r gone file folder; mkdir file; echo > file/inner; ln -s file folder; \
                  chmod +x run; mkdir '新 目录'; echo > '新 目录/:(top)*'";
    let commit = f.work(&f.base, script).await;

    assert_eq!(f.repo.files(&commit), ["edit", "file/inner", "folder", "run", "新 目录/:(top)*"]);
    assert_eq!(f.repo.show(&commit, "edit"), "2");
    assert!(f.repo.git(&["ls-tree", &commit, "run"]).starts_with("100755"));
    assert_eq!(f.parents(&commit), f.base);
    assert!(f.is_kept(&commit));
    assert_eq!((f.repo.head(), f.repo.git(&["status", "--porcelain", "--ignored"])), (f.base.clone(), String::new()));
    assert_eq!(f.look(&f.base, LIST).await, ". ./edit ./file ./folder ./folder/file ./gone ./gone/file ./run");
}

#[tokio::test]
async fn no_change_is_no_commit_and_saving_twice_gives_the_same_one() {
    let f = Fixture::new(&[("a", "1")]).await;
    let worktree = f.acquire(&f.base).await;
    sh(worktree.path(), "touch a").await;
    assert_eq!(worktree.save(MESSAGE).await.unwrap(), None);
    sh(worktree.path(), "echo > b").await;
    let first = worktree.save(MESSAGE).await.unwrap().unwrap();
    assert_eq!(worktree.save(MESSAGE).await.unwrap().unwrap(), first);
    sh(worktree.path(), "echo > c").await;
    let second = worktree.save(MESSAGE).await.unwrap().unwrap();
    assert_eq!(f.parents(&second), f.base);
    assert!(f.is_kept(&first) && f.is_kept(&second));
    worktree.release(Leftovers::None).await.unwrap();
}

#[tokio::test]
async fn only_the_files_count_whatever_an_agent_does_with_git() {
    let f = Fixture::new(&[("a", "1"), ("b", "1"), ("c", "1")]).await;
    let script = "git switch -qc agents; echo 2 > a; git commit -qam one; git update-index --assume-unchanged b; \
                  git update-index --skip-worktree c; echo 2 > b; echo 2 > c; touch $(git rev-parse --git-dir)/index.lock";
    let commit = f.work(&f.base, script).await;
    assert_eq!(f.parents(&commit), f.base);
    assert_eq!(["a", "b", "c"].map(|file| f.repo.show(&commit, file)), ["2\n"; 3]);
    assert_eq!(f.repo.git(&["log", "-1", "--format=%s", "agents"]), "one");
}

#[tokio::test]
async fn a_changed_git_pointer_is_not_followed_and_is_mended() {
    let f = Fixture::new(&[("a", "1")]).await;
    let other = Repo::new();
    let redirect = format!("echo 'gitdir: {}/.git' > .git", other.path().display());
    for tampering in [redirect.as_str(), "rm .git; git init -q", "echo /nowhere > $(git rev-parse --git-dir)/commondir"]
    {
        let commit = f.work(&f.base, &format!("{tampering}; echo 2 > a")).await;
        assert_eq!(f.repo.files(&commit), ["a"]);
        assert_eq!(f.look(&commit, "git rev-parse HEAD").await, commit);
    }
    assert_eq!(other.git(&["for-each-ref", "--format=%(refname)"]), "refs/heads/main");
}

#[tokio::test]
async fn a_repository_that_an_agent_creates_is_saved_as_plain_files() {
    let f = Fixture::new(&[("a", "1")]).await;
    let script = "git init -q lib; cd lib; echo > x; git add x; git commit -qm x; git init -q deep; echo > deep/y";
    assert_eq!(f.repo.files(&f.work(&f.base, script).await), ["a", "lib/deep/y", "lib/x"]);
}

#[tokio::test]
async fn copies_and_caches_are_never_committed_and_only_caches_survive() {
    let repo = Repo::with_files(&[(".gitignore", ".env\nnode_modules\n*.log\n"), ("app/Cargo.toml", "")]);
    repo.write(".env", "API_TOKEN=f00dfeed8badc0de1234\nPORT=80\n").write("app/.env", "A=1\n");
    let f = Fixture::of(repo, ProjectConfig { copy: vec!["**/.env".into()], ..Default::default() }, false).await;
    assert_eq!(f.ws.secrets().await.unwrap(), ["f00dfeed8badc0de1234"]);

    let script = "grep -q PORT .env; echo '*.log' > .gitignore; echo X >> app/.env; mkdir empty; touch .bashrc; \
                  for d in new/node_modules app/target src/target; do mkdir -p $d; echo > $d/f; done; \
                  echo > new/x.log; git add -A";
    let commit = f.work(&f.base, script).await;
    assert_eq!(f.repo.files(&commit), [".gitignore", "app/Cargo.toml", "src/target/f"]);
    let expected = ". ./.env ./.gitignore ./app ./app/.env ./app/Cargo.toml ./app/target ./app/target/f ./new \
                    ./new/node_modules ./new/node_modules/f A=1";
    assert_eq!(f.look(&f.base, &format!("{LIST}; cat app/.env")).await, expected);
}

#[tokio::test]
async fn a_copy_is_never_written_through_a_link_that_an_agent_committed() {
    let repo = Repo::new();
    repo.write("config/local", "secret");
    let f = Fixture::of(repo, ProjectConfig { copy: vec!["config/local".into()], ..Default::default() }, false).await;
    let elsewhere = tempfile::tempdir().unwrap();
    let commit = f.work(&f.base, &format!("rm -r config; ln -s {} config", elsewhere.path().display())).await;
    assert!(f.ws.acquire(claim(&commit)).await.err().unwrap().to_string().contains("is a link"));
    assert!(!elsewhere.path().join("local").exists());
}

#[tokio::test]
async fn work_is_saved_after_a_crash_and_a_verifiers_changes_are_not() {
    let f = Fixture::new(&[("a", "1")]).await;
    let author = f.acquire(&f.base).await;
    let verifier = f.ws.acquire(Claim { task: "verify".into(), keep: false, ..claim(&f.base) }).await.unwrap();
    let paths = [author.path().to_owned(), verifier.path().to_owned()];
    for worktree in [author, verifier] {
        sh(worktree.path(), "echo half > b").await;
        std::mem::forget(worktree);
    }

    let restarted = workspaces(&f.home, &PoolConfig::default());
    let mut recovered = restarted.recover().await.unwrap();
    recovered.sort_by_key(|task| task.task.clone());
    let commit = recovered[0].commit.clone().unwrap();
    assert!(f.is_kept(&commit) && recovered[1].commit.is_none());
    assert_eq!(f.repo.show(&commit, "b"), "half\n");
    let ws = open(&restarted, f.repo.path(), ProjectConfig::default(), false).await;
    let reused = ws.acquire(claim(&f.base)).await.unwrap();
    assert!(paths.contains(&reused.path().to_owned()) && !reused.path().join("b").exists());
    reused.release(Leftovers::Discard).await.unwrap();
}

#[tokio::test]
async fn a_worktree_whose_save_failed_stays_and_leaves_the_pool() {
    let f = Fixture::new(&[(".gitattributes", "*.bin filter=broken\n")]).await;
    f.repo.git(&["config", "filter.broken.clean", "false"]);
    f.repo.git(&["config", "filter.broken.required", "true"]);
    let worktree = f.acquire(&f.base).await;
    let path = worktree.path().to_owned();
    sh(&path, "echo precious > work.bin").await;
    assert!(worktree.save(MESSAGE).await.unwrap_err().to_string().contains(path.to_str().unwrap()));
    worktree.release(Leftovers::Discard).await.unwrap();

    assert_ne!(Path::new(&f.look(&f.base, "pwd").await), path);
    let report = f.all.gc(vec![], true).await.unwrap();
    assert!(report.items[0].kept.as_ref().unwrap().contains("could not be saved"));
    assert_eq!(sh(&path, "cat work.bin").await, "precious");

    f.repo.git(&["config", "--remove-section", "filter.broken"]);
    let recovered = workspaces(&f.home, &PoolConfig::default()).recover().await.unwrap();
    assert_eq!(f.repo.show(recovered[0].commit.as_ref().unwrap(), "work.bin"), "precious\n");
}

#[tokio::test]
async fn many_files_are_saved_as_one_pack_and_still_converted() {
    let f = Fixture::new(&[(".gitattributes", "*.bat text\n")]).await;
    let commit = f.work(&f.base, "for n in $(seq 200); do echo $n > f$n; done; printf 'a\\r\\n' > run.bat").await;
    assert_eq!((f.repo.show(&commit, "f200"), f.repo.show(&commit, "run.bat")), ("200\n".into(), "a\n".into()));
    let objects = f.repo.git(&["count-objects", "-v"]);
    assert!(objects.contains("in-pack: 200\npacks: 1\n"), "{objects}");
    f.repo.git(&["fsck", "--strict"]);
}

#[tokio::test]
async fn of_empty_files_only_a_sandboxs_mount_points_are_left_out() {
    let f = Fixture::new(&[("a", "1")]).await;
    let script = "mkdir -p .claude/skills/x; touch .codex .claude/hooks .claude/skills/x/__init__.py";
    assert_eq!(f.repo.files(&f.work(&f.base, script).await), [".claude/skills/x/__init__.py", "a"]);
}
