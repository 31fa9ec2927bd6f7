//! Repositories as people really have them.

use super::*;

async fn fixture_at(repo: Repo, folder: &str) -> Fixture {
    let mut f = Fixture::of(repo, ProjectConfig::default(), false).await;
    f.ws = open(&f.all, &f.repo.path().join(folder), ProjectConfig::default(), false).await;
    f
}

/// Two tasks, their merge, the branch, and its acceptance into `target`.
async fn deliver(f: &Fixture, target: &str) -> Commit {
    let (one, two) = (f.work(&f.base, "echo > one").await, f.work(&f.base, "echo > two").await);
    let Merged::Clean(merged) = f.merge(&[&one, &two]).await else { panic!("a conflict") };
    let published = f.ws.publish("muster/work", None, &merged).await.unwrap();
    let acceptance = f.ws.prepare_accept(&published, target, AcceptStyle::Squash, "Squashed").await.unwrap();
    let Acceptance::Ready(candidate) = acceptance else { panic!("{acceptance:?}") };
    f.ws.advance(&candidate).await.unwrap();
    assert!(f.ws.checkout().join("one").exists() && f.ws.checkout().join("two").exists());
    candidate.commit
}

#[tokio::test]
async fn hooks_signing_and_fsmonitor_never_run_and_no_identity_is_needed() {
    let repo = Repo::empty("我的 项目");
    repo.write("说明 文件.md", "你好").commit("Start");
    let script = "printf '#!/bin/sh\\ntouch \"%s/.git/ran\"; exit 1\\n' \"$PWD\" > .git/spy; chmod +x .git/spy; mkdir -p .git/hooks; \
        for hook in post-checkout pre-commit post-merge reference-transaction post-index-change; do cp .git/spy .git/hooks/$hook; done; \
        git config core.fsmonitor \"'$PWD/.git/spy'\"; git config commit.gpgSign true; git config gpg.program \"$PWD/.git/spy\"; \
        git config user.useConfigOnly true; git config user.name ''; git config merge.verifySignatures true";
    sh(repo.path(), script).await;
    let f = Fixture::of(repo, ProjectConfig::default(), false).await;
    let commit = deliver(&f, "main").await;
    assert!(!f.repo.path().join(".git/ran").exists());
    assert_eq!(f.repo.git(&["log", "-1", "--format=%an", &commit]), "Muster");
}

#[tokio::test]
async fn a_shallow_clone_works() {
    let repo = Repo::new();
    repo.commit("Second");
    sh(repo.path(), "git clone -q --depth 1 \"file://$PWD\" shallow").await;
    deliver(&fixture_at(repo, "shallow").await, "main").await;
}

#[tokio::test]
async fn a_project_that_is_itself_a_worktree_works() {
    let repo = Repo::new();
    repo.git(&["worktree", "add", "-q", "-b", "feature", "linked"]);
    let f = fixture_at(repo, "linked").await;
    deliver(&f, "feature").await;
    assert_eq!(f.repo.head(), f.base);
}

#[tokio::test]
async fn an_inspection_says_what_is_wrong_or_left_out() {
    let home = tempfile::tempdir().unwrap();
    let all = workspaces(&home, &PoolConfig::default());
    let repo = Repo::empty("project");
    let inspect =
        |folder, base: Option<&str>| all.inspect(folder, base.map(String::from), false, None, ProjectConfig::default());
    assert!(inspect(home.path(), None).await.unwrap_err().to_string().contains("git init"));
    assert!(inspect(repo.path(), None).await.unwrap_err().to_string().contains("no commit yet"));
    repo.write("a", "1").commit("Start");
    assert!(inspect(repo.path(), Some("--all")).await.unwrap_err().to_string().contains("names no commit"));
    assert_eq!(inspect(repo.path(), None).await.unwrap().target.unwrap(), "main");

    repo.write("a", "2").git(&["checkout", "-q", "--detach"]);
    let detached = inspect(repo.path(), None).await.unwrap();
    assert_eq!((detached.target, detached.base), (None, repo.head()));
    assert!(detached.notices[0].contains("left out (a)"));
}

#[tokio::test]
async fn a_sparse_checkout_stays_sparse_and_loses_nothing() {
    let repo = Repo::with_files(&[("in/a", "1"), ("out/b", "1")]);
    repo.git(&["sparse-checkout", "set", "in"]);
    let f = Fixture::of(repo, ProjectConfig::default(), false).await;
    let commit =
        f.work(&f.base, "test ! -e out; git status -s; echo 2 > in/a; git add in; mkdir new; echo > new/c").await;
    assert_eq!(f.repo.files(&commit), ["in/a", "new/c", "out/b"]);
    assert_eq!(f.look(&f.base, "ls").await, "in");
    f.repo.git(&["sparse-checkout", "add", "out"]);
    assert_eq!(f.look(&f.base, "cat out/b").await, "1");
    f.repo.git(&["sparse-checkout", "disable"]);
    assert_eq!(f.look(&commit, "echo *").await, "in new out");
}

#[tokio::test]
async fn lfs_files_are_real_in_the_worktree_and_pointers_in_the_commit_and_are_pushed() {
    let repo = Repo::new();
    let script = "git lfs install --local; git lfs track '*.bin'; echo old > old.bin; git add -A; git commit -qm lfs; \
                  git init -q --bare .git/origin; git remote add origin \"file://$PWD/.git/origin\"";
    sh(repo.path(), script).await;
    let f = Fixture::of(repo, ProjectConfig::default(), false).await;
    let commit = f.work(&f.base, "grep -qx old old.bin; echo new > new.bin").await;
    assert_eq!(f.repo.files(&commit), [".gitattributes", "README.md", "new.bin", "old.bin"]);
    assert!(f.repo.show(&commit, "new.bin").contains("oid sha256:"));
    f.look(&f.base, "test ! -e new.bin").await;
    assert_eq!(f.look(&commit, "cat new.bin").await, "new");

    f.ws.push("muster/work", &commit).await.unwrap();
    assert_eq!(sh(f.repo.path(), "find .git/origin/lfs/objects -type f | wc -l").await, "2");
}

#[tokio::test]
async fn submodules_are_filled_and_changes_in_them_are_saved() {
    let (repo, library) = (Repo::new(), Repo::with_files(&[("lib.txt", "1")]));
    for path in ["vendor/lib", "unused"] {
        repo.git(&["-c", "protocol.file.allow=always", "submodule", "add", library.path().to_str().unwrap(), path]);
    }
    repo.commit("Add submodules");
    repo.git(&["submodule", "deinit", "unused"]);
    let f = Fixture::of(repo, ProjectConfig::default(), false).await;
    let commit = f.work(&f.base, "cd vendor/lib; grep -q 1 lib.txt; echo 2 > lib.txt; echo > new; git status -s").await;

    let inner = f.repo.git(&["rev-parse", &format!("{commit}:vendor/lib")]);
    let theirs = f.repo.path().join("vendor/lib");
    assert_eq!(sh(&theirs, &format!("git for-each-ref --points-at {inner} refs/muster | wc -l")).await, "1");
    assert_eq!(sh(&theirs, "cat lib.txt; git status --porcelain").await, "1");
    assert_eq!(f.look(&f.base, "cat vendor/lib/*; echo junk > vendor/lib/junk").await, "1");
    assert_eq!(f.look(&commit, "cat vendor/lib/*; rm -r vendor").await, "2");
    assert_eq!(f.look(&commit, "cat vendor/lib/*").await, "2");

    let worktree = f.acquire(&f.base).await;
    sh(worktree.path(), "echo mine > unused/file").await;
    assert!(format!("{:#}", worktree.release(Leftovers::Save).await.unwrap_err()).contains("submodule unused"));
}

#[tokio::test]
async fn sha256_repositories_work() {
    let repo = Repo::new();
    sh(repo.path(), "rm -rf .git; git init -qb main --object-format=sha256; git add -A; git commit -qm Start").await;
    assert_eq!(deliver(&Fixture::of(repo, ProjectConfig::default(), false).await, "main").await.len(), 64);
}

#[tokio::test]
async fn a_bundle_carries_a_commit_to_another_clone() {
    let f = Fixture::new(&[("a", "1")]).await;
    sh(f.repo.path(), "git clone -q --no-local . .git/clone").await;
    let other = open(&f.all, &f.repo.path().join(".git/clone"), ProjectConfig::default(), false).await;
    assert_eq!(other.context.project, f.ws.context.project);
    let first = f.work(&f.base, "echo > b").await;
    let second = f.work(&first, "echo > c").await;

    let file = f.home.path().join("bundle");
    assert!(f.ws.bundle(&second, vec![first.clone(), "1".repeat(40)], &file).await.unwrap());
    assert_eq!(other.unbundle(&file).await.unwrap(), [first]);
    assert!(f.ws.bundle(&second, other.tips().await.unwrap(), &file).await.unwrap());
    assert!(other.unbundle(&file).await.unwrap().is_empty() && other.has(&second));
    assert!(!f.ws.bundle(&f.base, vec![second], &file).await.unwrap());
}
