use muster_testkit::wait_until;

use super::*;

/// Runs setup if it is due, and says whether it was.
async fn set_up(worktree: &Worktree) -> bool {
    let Some(command) = worktree.needs_setup().await.unwrap() else { return false };
    sh(worktree.path(), &command.to_string()).await;
    worktree.record_setup().await.unwrap();
    true
}

fn with_setup(script: &str) -> ProjectConfig {
    ProjectConfig { setup: Some(muster_protocol::Command::Shell(script.into())), ..Default::default() }
}

#[tokio::test]
async fn setup_runs_again_only_when_a_manifest_changed_or_what_it_made_is_gone() {
    let repo =
        Repo::with_files(&[("web/package.json", "{}"), ("install.sh", "mkdir -p node_modules/a; echo > yarn.lock")]);
    let f = Fixture::of(repo, with_setup("sh ./install.sh"), false).await;
    let mut head = f.base.clone();
    for (due, script) in [
        (true, "echo > one"),
        (false, "echo > two"),
        (false, "echo >> web/package.json"),
        (true, "echo > three; rm -r node_modules"),
        (true, "echo >> install.sh"),
        (true, "echo > four"),
    ] {
        let worktree = f.acquire(&head).await;
        assert_eq!(set_up(&worktree).await, due, "before {script}");
        sh(worktree.path(), script).await;
        head = worktree.save(MESSAGE).await.unwrap().unwrap();
        worktree.release(Leftovers::None).await.unwrap();
    }
    assert!(!f.repo.files(&head).contains(&"yarn.lock".into()));
    let worktree = f.acquire(&f.base).await;
    assert!(set_up(&worktree).await, "the base has the older manifest");
    worktree.release(Leftovers::Discard).await.unwrap();
}

#[tokio::test]
async fn what_setup_writes_is_not_the_authors_work() {
    let f = Fixture::of(Repo::new(), with_setup("echo >> README.md; echo > made; echo > edited"), false).await;
    let worktree = f.acquire(&f.base).await;
    assert!(set_up(&worktree).await);
    sh(worktree.path(), "echo mine >> edited").await;
    let commit = worktree.save(MESSAGE).await.unwrap().unwrap();
    assert_eq!(f.repo.git(&["diff", "--name-only", &f.base, &commit]), "edited");
    worktree.release(Leftovers::None).await.unwrap();
    assert_eq!(f.look(&commit, "git status --porcelain").await, "");
}

#[tokio::test]
async fn parallel_starts_do_not_collide_and_the_pool_keeps_the_warmest() {
    let mut f = Fixture::new(&[("a", "1")]).await;
    f.all = workspaces(&f.home, &PoolConfig { max_worktrees: Some(2), max_gb: None });
    f.ws = open(&f.all, f.repo.path(), ProjectConfig::default(), false).await;
    let worktrees = futures_util::future::join_all((0..8).map(|_| f.acquire(&f.base))).await;
    let paths: Vec<PathBuf> = worktrees.iter().map(|worktree| worktree.path().into()).collect();
    for worktree in worktrees {
        worktree.release(Leftovers::Discard).await.unwrap();
    }
    wait_until("the cold worktrees are gone", || f.repo.git(&["worktree", "list"]).lines().count() == 3);
    assert!(paths[..6].iter().all(|path| !path.exists()));

    let preferred = f.ws.acquire(Claim { prefer: Some(paths[6].clone()), ..claim(&f.base) }).await.unwrap();
    assert_eq!(preferred.path(), paths[6]);
    let trusted = f.ws.acquire(Claim { trust: Trust::Gates, ..claim(&f.base) }).await.unwrap();
    assert!(!paths.contains(&trusted.path().into()));
    assert_ne!(trusted.caches().env(trusted.path()), preferred.caches().env(trusted.path()));
    for worktree in [preferred, trusted] {
        worktree.release(Leftovers::Discard).await.unwrap();
    }
}

#[tokio::test]
async fn a_worktree_over_the_disk_limit_is_not_kept() {
    let mut f = Fixture::new(&[("a", "1")]).await;
    f.all = workspaces(&f.home, &PoolConfig { max_worktrees: None, max_gb: Some(0.001) });
    f.ws = open(&f.all, f.repo.path(), ProjectConfig::default(), false).await;
    let path = f.look(&f.base, "mkdir node_modules; head -c 2000000 /dev/urandom > node_modules/big; pwd").await;
    wait_until("the worktree is gone", || !Path::new(&path).exists());
}

#[tokio::test]
async fn a_pooled_worktree_that_was_deleted_by_hand_is_replaced() {
    let f = Fixture::new(&[("a", "1")]).await;
    std::fs::remove_dir_all(f.look(&f.base, "pwd").await).unwrap();
    assert_eq!(f.look(&f.base, "cat a").await, "1");
    std::fs::remove_dir_all(f.repo.path().join(".git/worktrees")).unwrap();
    assert_eq!(f.look(&f.base, "git show HEAD:a").await, "1");
}

#[tokio::test]
async fn a_lent_worktree_survives_a_restart_and_comes_back_as_one_commit() {
    let f = Fixture::new(&[("a", "1")]).await;
    let path = f.acquire(&f.base).await.lend().await.unwrap();
    assert_eq!(f.ws.lent_at(&f.base).await.unwrap(), Some(path.clone()));
    sh(&path, "echo 2 > a; git commit -qam mine; echo > b").await;

    let restarted = workspaces(&f.home, &PoolConfig::default());
    assert!(restarted.recover().await.unwrap().is_empty());
    let ws = open(&restarted, f.repo.path(), ProjectConfig::default(), false).await;
    assert!(ws.reclaim(f.repo.path()).await.is_err());
    let worktree = ws.reclaim(&path).await.unwrap();
    let commit = worktree.save(MESSAGE).await.unwrap().unwrap();
    assert_eq!((f.parents(&commit), f.repo.files(&commit).len()), (f.base.clone(), 2));
    worktree.release(Leftovers::None).await.unwrap();
}
