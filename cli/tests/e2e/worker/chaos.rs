//! Random kills of server and daemon, and cuts of their connection, under load.
//!
//! `make chaos` runs the long form. `CHAOS_FAULTS`, `CHAOS_SEED` and `CHAOS_STORE=postgres` set it up.

use std::time::Duration;

use muster_testkit::{Muster, Postgres, Process, Proxy, Repo, wait_until};
use serde_json::{Value, json};

use super::{list, said, tasks, text, transcript};

/// Unfinished goals at any time.
const LOAD: usize = 3;
const SUBTASKS: usize = 6;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap_or_else(|_| panic!("{name} is a number")))
}

/// A random graph. A subtask appends to its file, so one that ran again on its own leftovers would show.
fn plan(random: &mut fastrand::Rng) -> Value {
    let subtask = |index: usize| {
        let depends_on: Vec<_> = (0..index).filter(|_| random.u8(..3) == 0).map(|other| format!("s{other}")).collect();
        let has_files = index == 0 || random.u8(..4) > 0;
        let run = format!("echo begin; echo s{index} >> s{index}.txt; sleep 0.{:03}; echo end", random.u8(..150));
        let workspace = if has_files { "worktree" } else { "none" };
        json!({"key": format!("s{index}"), "depends_on": depends_on, "run": run, "workspace": workspace})
    };
    let mut subtasks: Vec<_> = (0..SUBTASKS).map(subtask).collect();
    subtasks.push(json!({"key": "check", "kind": "verify", "depends_on": ["s0"], "run": "test -f s0.txt"}));
    json!({"goal": "Survive", "subtasks": subtasks})
}

/// Whether the goal has completed. Work that met three kills has failed by rule, and is retried as a person would.
fn has_completed(muster: &Muster, id: &str) -> bool {
    let goal = muster.goal(id);
    if matches!(text(&goal["status"]), "failed" | "partial") {
        assert!(text(&goal["error"]).contains("crashed 3 times"), "{goal:#}");
        muster.api().post(&format!("/api/v1/goals/{id}/actions"), &json!({"action": "retry"})).ok();
    }
    goal["status"] == "completed"
}

fn check(muster: &Muster, repo: &Repo, id: &str) {
    let goal = muster.goal(id);
    let mut files = vec!["README.md".to_owned()];
    for subtask in list(&goal["subtasks"]) {
        let key = text(&subtask["key"]);
        let all = tasks(muster, &goal, key);
        let done: Vec<_> = all.iter().filter(|task| task["status"] == "done").collect();
        assert_eq!(done.len(), 1, "{key} of {id}: {all:#?}");
        if subtask["kind"] == "execute" {
            assert_eq!(subtask["result"], "begin\nend\n");
            assert_eq!(said(&transcript(muster, done[0]), "output"), "begin\nend\n", "{key} of {id}");
        }
        if subtask["kind"] == "execute" && subtask["plan"]["workspace"] != "none" {
            files.push(format!("{key}.txt"));
            assert_eq!(repo.show(text(&goal["branch"]), &format!("{key}.txt")), format!("{key}\n"));
        }
    }
    assert_eq!(repo.files(text(&goal["branch"])), files);
}

#[test]
fn every_goal_finishes_once_whatever_is_killed() {
    let (faults, seed) = (setting("CHAOS_FAULTS", 12), setting("CHAOS_SEED", 1));
    let (mut random, repo) = (fastrand::Rng::with_seed(seed), Repo::new());
    let postgres = std::env::var("CHAOS_STORE").is_ok_and(|store| store == "postgres").then(Postgres::start);
    let mut muster = crate::muster();
    if let Some(postgres) = &postgres {
        muster = muster.with_env("MUSTER_DATABASE_URL", postgres.url());
    }
    let mut server = muster.server();
    let (api, proxy) = (muster.api(), Proxy::start(muster.api().port()));
    let start_daemon = || -> Process {
        let mut command = muster.command(&["daemon", "--slots", "4"]);
        muster.spawn(command.current_dir(repo.path()).env("MUSTER_URL", proxy.url()).env("MUSTER_TOKEN", &api.token))
    };
    let mut daemon = start_daemon();
    // On PostgreSQL, a second server and its daemon work on the same goals throughout.
    let _rival = postgres.as_ref().map(|postgres| {
        let rival = crate::muster().with_env("MUSTER_DATABASE_URL", postgres.url());
        rival.server();
        rival.spawn(rival.command(&["daemon", "--slots", "2"]).current_dir(repo.path()));
        rival
    });

    let (mut goals, mut open) = (Vec::new(), Vec::<String>::new());
    for _ in 0..faults {
        open.retain(|id| !has_completed(&muster, id));
        while open.len() < LOAD {
            let request = json!({"repo": repo.path(), "plan": plan(&mut random), "auto_approve": true});
            let created = muster_testkit::wait_for("a daemon to offer the repository", || {
                assert!(daemon.is_running(), "{}", daemon.stderr());
                Some(api.post("/api/v1/goals", &request)).filter(|response| response.status == 201)
            });
            open.push(text(&created.json()["id"]).to_owned());
            goals.extend(open.last().cloned());
        }
        // Not a wait for anything: the moment of the fault is what is random.
        std::thread::sleep(Duration::from_millis(random.u64(..400)));
        match random.u8(..4) {
            0 => proxy.cut(),
            fault => {
                if fault != 1 {
                    daemon.kill();
                    daemon = start_daemon();
                }
                if fault != 2 {
                    server.kill();
                    server = muster.server();
                }
            }
        }
    }
    wait_until("every goal to complete", || open.iter().all(|id| has_completed(&muster, id)));

    goals.iter().for_each(|id| check(&muster, &repo, id));
    assert_eq!(repo.git(&["branch", "--list", "muster/*"]).lines().count(), goals.len());
    assert_eq!(repo.git(&["status", "--porcelain"]), "");
    repo.git(&["fsck", "--no-dangling"]);
    daemon.interrupt().success();
    server.interrupt().success();
    wait_until("every process to end", || muster.processes().is_empty());
    println!("seed {seed}: {faults} faults, {} goals, {} subtasks", goals.len(), goals.len() * (SUBTASKS + 1));
}
