use std::fs;
use std::os::unix::fs::symlink;

use jiff::{SignedDuration, Timestamp};
use muster_relay::{Envelope, Kind, LocalSetup, Mail, Mailbox, Outcome, Pushed, Run, State, Status, branch_of, repo};
use serde_json::json;

use crate::{World, git, post, subjects};

/// A commander and a worker that may use `codex` under `repos/`.
async fn pair(world: &World, auto: bool) -> (Mailbox, Mailbox) {
    fs::create_dir_all(world.path("repos")).unwrap();
    let (home, worker_home) = (world.path("commander"), world.path("worker"));
    let (repo_roots, runtimes) = (&[world.path("repos")], &["codex".to_owned()]);
    LocalSetup { home: &home, worker_home: &worker_home, worker: "worker", repo_roots, runtimes, auto }
        .run()
        .await
        .unwrap()
}

fn order(world: &World, runtime: &str, repo: &str) -> Envelope {
    let mut task = Envelope::new("commander", "worker", Kind::Task, "fix it", "please");
    task.dispatch = Some(Box::new(json!({"runtime": runtime, "repo": world.path(repo)})));
    task
}

#[tokio::test]
async fn only_a_trusted_fresh_order_within_policy_is_admitted() {
    let world = World::new();
    let (commander, worker) = pair(&world, false).await;
    let app = world.repository("repos/app");
    symlink(world.repository("repos-private"), world.path("repos/link")).unwrap();
    let signed = |task: Envelope| commander.seal(task).unwrap();
    let good = order(&world, "codex", "repos/app");
    let shifted = |hours| {
        let mut task = good.clone();
        task.created_at += SignedDuration::from_hours(hours);
        signed(task)
    };
    let mut stranger = good.clone();
    stranger.from = "stranger".into();

    assert_eq!(worker.admit(&shifted(-167), Timestamp::now()).unwrap().repo, app.to_str().unwrap());
    for (task, reason) in [
        (good.clone().seal(None).unwrap(), "no signature"),
        (worker.seal(good.clone()).unwrap(), "not trusted"),
        (Mail::try_from(signed(good.clone()).text().replace("please", "delete")).unwrap(), "altered"),
        (signed(stranger), "dispatch.senders"),
        (shifted(-169), "stale"),
        (shifted(48), "future"),
        (signed(order(&world, "claude", "repos/app")), "dispatch.runtimes"),
        (signed(order(&world, "codex", "repos-private")), "repo_roots"),
        (signed(order(&world, "codex", "repos/../repos-private")), "repo_roots"),
        (signed(order(&world, "codex", "repos/link")), "repo_roots"),
    ] {
        let error = worker.admit(&task, Timestamp::now()).unwrap_err().to_string();
        assert!(error.contains(reason), "{reason}: {error}");
    }
    let error = world.configure("worker", "").admit(&signed(good), Timestamp::now()).unwrap_err();
    assert!(error.to_string().contains("no [dispatch] policy"));
}

#[tokio::test]
async fn setting_up_again_keeps_keys_and_edits() {
    let world = World::new();
    let (commander, worker) = pair(&world, false).await;
    let file = Mailbox::config_file(&world.path("worker"));
    fs::write(&file, fs::read_to_string(&file).unwrap().replace("limit = 20", "limit = 3 # mine")).unwrap();
    let before = (commander.keygen().unwrap().public(), fs::read(worker.signers().path()).unwrap());
    let mut plain = Envelope::new("commander", "worker", Kind::Task, "fix it", "");
    plain.project = Some(world.repository("repos/app").display().to_string());
    let plain = commander.seal(plain).unwrap();
    assert!(!worker.is_order(&plain));

    let (commander, worker) = pair(&world, true).await;
    assert_eq!(before, (commander.keygen().unwrap().public(), fs::read(worker.signers().path()).unwrap()));
    assert!(fs::read_to_string(&file).unwrap().contains("limit = 3 # mine"));
    assert!(commander.config.accept.auto && worker.is_order(&plain));
    assert_eq!(worker.admit(&plain, Timestamp::now()).unwrap().runtime, "auto");
}

#[tokio::test]
async fn a_result_that_was_cut_short_goes_out_once() {
    let world = World::new();
    let (commander, worker) = pair(&world, false).await;
    let task = post(&commander, order(&world, "codex", "repos/app")).await;
    let store = worker.store().await.unwrap();
    store.pull().await.unwrap();
    let lock = worker.store_path().join(".git/index.lock");
    fs::write(&lock, "").unwrap();
    assert!(worker.conclude(&store, &task, &Outcome::new(Status::Failed), "").await.is_err());
    fs::remove_file(lock).unwrap();
    for _ in 0..2 {
        worker.conclude(&store, &task, &Outcome::new(Status::Error), "").await.unwrap();
    }
    drop(store);
    assert_eq!(subjects(&worker, &[State::Done]).await, ["fix it"]);
    assert_eq!(subjects(&commander, &State::ALL).await, ["failed: fix it"]);
}

#[tokio::test]
async fn an_offer_must_match_its_task_and_its_branch() {
    let world = World::new();
    let (commander, worker) = pair(&world, false).await;
    let (origin, clone) = (world.repository("origin"), world.path("clone"));
    git(&world.path(""), &["clone", "--quiet", "origin", "clone"]);
    let task = post(&commander, order(&world, "codex", "origin")).await;
    let (base, branch) = (git(&origin, &["rev-parse", "HEAD"]), branch_of(&task.id));
    git(&origin, &["checkout", "--quiet", "-b", &branch]);
    git(&origin, &["commit", "--quiet", "--allow-empty", "--message=work"]);
    let commit = git(&origin, &["rev-parse", "HEAD"]);
    let result = |status, branch: &str| {
        let pushed =
            Pushed { remote: "origin".into(), reference: format!("refs/heads/{branch}"), commit: commit.clone() };
        let (base, commit) = (Some(base.clone()), Some(commit.clone()));
        Outcome { base, commit, pushed: Some(pushed), ..Outcome::new(status) }.answer(&task, "")
    };
    let mut from_another = result(Status::Ok, &branch);
    from_another.from = "other".into();
    commander.signers().trust("other", &worker.keygen().unwrap().public()).unwrap();
    for (mail, reason) in [
        (result(Status::Ok, &branch).seal(None), "no signature"),
        (worker.seal(result(Status::Unverified, &branch)), "not ok"),
        (worker.seal(result(Status::Ok, "main")), "does not belong"),
        (worker.seal(from_another), "went to worker"),
    ] {
        let error = commander.offer(&mail.unwrap()).unwrap_err().to_string();
        assert!(error.contains(reason), "{reason}: {error}");
    }

    let offer = commander.offer(&worker.seal(result(Status::Ok, &branch)).unwrap()).unwrap();
    assert_eq!(repo::fetch(&clone, &offer).await.unwrap(), Ok(()));
    let unrelated = muster_relay::Offer { base: "1".repeat(40), ..offer.clone() };
    assert!(repo::fetch(&clone, &unrelated).await.unwrap().unwrap_err().contains("not an ancestor"));
    git(&origin, &["commit", "--quiet", "--allow-empty", "--message=more"]);
    assert!(repo::fetch(&clone, &offer).await.unwrap().unwrap_err().contains("not the stated commit"));
}

#[tokio::test]
async fn gc_drops_a_branch_only_once_its_work_was_accepted() {
    let world = World::new();
    let (commander, worker) = pair(&world, false).await;
    let app = world.repository("repos/app");
    let task = post(&commander, order(&world, "codex", "repos/app")).await;
    let (branch, commit) = (branch_of(&task.id), git(&app, &["rev-parse", "HEAD"]));
    git(&app, &["remote", "add", "origin", "../../remote.git"]);
    git(&app, &["branch", &branch]);
    git(&app, &["push", "--quiet", "origin", &branch]);
    let store = worker.store().await.unwrap();
    let (order, due) = (worker.admit(&task, Timestamp::now()).unwrap(), Timestamp::now());
    worker.begin(&Run { task: task.clone(), order, goal: None, due }).unwrap();
    worker.conclude(&store, &task, &Outcome { commit: Some(commit), ..Outcome::new(Status::Ok) }, "").await.unwrap();
    let mut finished = worker.finished().get(&task.id).unwrap().unwrap();
    finished.at -= SignedDuration::from_hours(24 * 20);
    worker.finished().put(&task.id, &finished).unwrap();

    let result = store.get("commander", &finished.result).unwrap().1;
    for (key, listed) in [(None, 0), (commander.key().unwrap(), 1)] {
        let note = result.respond(Kind::Note, "accepted", "").seal(key.as_ref()).unwrap();
        store.deliver(&note).unwrap();
        worker.take_note(&store, &note).unwrap();
        assert_eq!(worker.garbage(&store, 14).unwrap().len(), listed);
    }
    worker.garbage(&store, 14).unwrap()[0].remove(&store).await.unwrap();
    assert_eq!(git(&app, &["branch", "--list", "relay/*"]) + &git(&app, &["ls-remote", "origin", &branch]), "");
}

#[tokio::test]
async fn a_card_is_left_only_inside_an_allowed_project() {
    let world = World::new();
    world.join("worker").await;
    let worker = world.configure("worker", &format!("[handoff]\nproject_roots = [{:?}]", world.path("repos")));
    for folder in ["repos/app", "repos/linked", "outside"] {
        fs::create_dir_all(world.path(folder)).unwrap();
    }
    symlink(world.path("outside"), world.path("repos/linked/.claude")).unwrap();
    let leave = |project: &str| {
        let mut task = Envelope::new("commander", "worker", Kind::Task, "fix it", "please");
        task.project = Some(world.path(project).display().to_string());
        worker.leave_card(&task.seal(None).unwrap())
    };
    let card = fs::read_to_string(leave("repos/app").unwrap().unwrap()).unwrap();
    assert!(card.starts_with("---\nstatus: pending\n") && card.contains("no trusted signature"), "{card}");
    assert!(leave("outside").is_err() && leave("repos/linked").is_err());
    assert_eq!(fs::read_dir(world.path("outside")).unwrap().count(), 0);
}
