//! Servers that share a PostgreSQL, and the commands that move a home's data.

use muster_testkit::{Muster, Postgres, Process, Repo, wait_until};
use serde_json::{Value, json};

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not text: {value}"))
}

fn serve(muster: &Muster, postgres: &Postgres) -> Process {
    muster.serve(&["server", "--port", "0", "--database-url", &postgres.url()])
}

#[test]
fn a_goal_survives_the_loss_of_a_server_and_a_daemon_and_a_restart_of_postgres() {
    let (mut postgres, repo) = (Postgres::start(), Repo::new());
    let [one, two] = [(); 2].map(|()| crate::muster().with_config("lease = '3s'"));
    serve(&one, &postgres);
    let doomed_server = serve(&two, &postgres);
    let gate = std::path::PathBuf::from(one.write("gate/closed", ""));

    let machines = [("home", &one), ("left", &one), ("right", &two)].map(|(name, server)| {
        let machine = crate::muster().with_config(&format!("sandbox_read = [{:?}]", one.root().join("gate")));
        let clone = if name == "home" { repo.path().into() } else { machine.root().join("clone") };
        if name != "home" {
            repo.git(&["clone", "--quiet", "--no-local", ".", &clone.to_string_lossy()]);
            repo.git(&["-C", &clone.to_string_lossy(), "remote", "remove", "origin"]);
        }
        // The code comes from one server, whichever the daemon joins.
        let (url, code) = (server.api().url, one.json(&["join-code"]));
        let mut command = machine.command(&["daemon", "--server", &url, "--join", text(&code["secret"])]);
        let daemon =
            machine.spawn(command.args(["--slots", "1", "--name", name, "--label", name, "--repo"]).arg(clone));
        (machine, daemon)
    });
    wait_until("three daemons", || one.api().get("/api/v1/daemons").body.matches(r#""connected":true"#).count() == 3);

    let names = ["home", "left", "right"];
    let first = names.map(|name| json!({"key": name, "labels": [name], "run": format!("echo {name} > {name}.txt")}));
    let second = [1, 2, 3].map(|n| {
        let run = format!("while [ -e {gate:?} ]; do sleep 0.05; done; cat home.txt left.txt right.txt > all{n}.txt");
        json!({"key": format!("all{n}"), "depends_on": names, "run": run})
    });
    let id = two.start_plan(&repo, &json!({"goal": "Spread out", "subtasks": ([first, second].concat())}).to_string());
    one.wait_goal(&id, |goal| (3..6).all(|at| goal["subtasks"][at]["status"] == "running"));

    doomed_server.kill();
    machines[1].1.kill();
    std::fs::remove_dir_all(machines[1].0.root().join("clone")).unwrap();
    postgres.restart();
    std::fs::remove_file(&gate).unwrap();
    wait_until("the other server to be ready", || one.api().get("/readyz").status == 200);

    let goal = one.wait_finished(&id);
    assert_eq!(goal["status"], "completed", "{goal:#}");
    for n in 1..=3 {
        assert_eq!(repo.show(text(&goal["branch"]), &format!("all{n}.txt")), "home\nleft\nright\n");
    }
    let tasks = one.api().get(&format!("/api/v1/goals/{id}/tasks")).ok();
    let done = tasks.as_array().unwrap().iter().filter(|task| task["status"] == "done" && task["subtask"].is_string());
    let daemons: Vec<_> = done.map(|task| text(&task["daemon"])).collect();
    assert_eq!((daemons.len(), daemons.iter().collect::<std::collections::HashSet<_>>().len()), (6, 3), "{tasks:#}");
}

#[test]
fn a_home_is_copied_into_postgres_with_its_goals_and_tokens() {
    let (muster, postgres, repo) = (crate::muster(), Postgres::start(), Repo::new());
    let up = muster.up();
    let goal = muster.run_plan(&repo, "subtasks: [{key: a, run: echo kept}]").success().json();
    let viewer = muster.json(&["token", "create", "reader", "--access", "viewer"]);
    assert!(muster.run(&["db", "copy", &postgres.url()]).stderr.contains("in use by `muster up`"));
    up.interrupt().success();
    muster.run(&["db", "copy", &postgres.url()]).success();

    let elsewhere = crate::muster();
    serve(&elsewhere, &postgres);
    let reader =
        crate::muster().with_env("MUSTER_URL", elsewhere.api().url).with_env("MUSTER_TOKEN", text(&viewer["secret"]));
    assert_eq!(reader.json(&["show", text(&goal["id"])])["subtasks"], goal["subtasks"]);
    assert!(reader.run(&["logs", text(&goal["id"]), "a"]).success().stdout.contains("kept"));
    assert!(reader.run(&["discard", text(&goal["id"])]).stderr.contains("viewer access"));
}

#[test]
fn a_database_that_cannot_be_used_is_named_with_its_cause() {
    let (muster, postgres) = (crate::muster(), Postgres::start());
    let start = |url: &str| muster.run(&["server", "--port", "0", "--database-url", url]).stderr;
    assert!(start(&postgres.url().replace("/postgres?", "/missing?")).contains(r#""missing" does not exist"#));
    assert!(start("mysql://localhost/muster").contains("postgres://"));
    postgres.stop();
    assert!(start(&postgres.url()).contains("refused"));
    muster.write("muster/muster.db", "not a database, though it is long enough to have a header");
    assert!(muster.run(&["server", "--port", "0"]).stderr.contains("not a database"));
}
