//! A project's services and environment, and a verifier's evidence.

use std::collections::BTreeSet;

use muster_testkit::{Repo, wait_until};
use serde_json::json;

use super::{artifact, lines, list, machine, plan, script, tasks, text};

const SERVER: &str = "const body = require('fs').readFileSync('page.txt');
require('http').createServer((_, response) => response.end(body)).listen(process.env.PORT, '127.0.0.1');";
const WEB: &str = "[env]\nPORT = '$MUSTER_PORT_2'\nURL = 'http://127.0.0.1:${MUSTER_PORT_2}/'\n\
    [[services]]\nname = 'web'\nrun = 'node server.js'\nready = 'curl -sf $URL'\nstop = 'echo >> @/stops'";

#[test]
fn a_verifier_reaches_the_candidates_service_and_leaves_evidence() {
    let muster = machine();
    let repo = Repo::with_files(&[(".muster.toml", &script(&muster, WEB)), ("server.js", SERVER), ("page.txt", "old")]);
    let up = muster.up();
    let verify = "cd $MUSTER_EVIDENCE_DIR; curl -sf $URL > page.html; ln -s /etc/passwd link; muster --version";
    let subtasks = json!([
        {"key": "a", "run": "curl -sf $URL; printf new > page.txt"},
        {"key": "v", "kind": "verify", "depends_on": ["a"], "run": verify},
    ]);
    let goal = muster.run_plan(&repo, &plan(&muster, subtasks)).success().json();

    assert_eq!(goal["subtasks"][0]["result"], "old");
    let verdict = &tasks(&muster, &goal, "v")[0]["checks"][0];
    let [evidence] = list(&verdict["evidence"]) else { panic!("{verdict:#}") };
    assert_eq!((text(&evidence["name"]), text(&evidence["media_type"])), ("page.html", "text/plain"));
    assert_eq!(artifact(&muster, evidence), "new");
    assert_eq!(lines(&muster, "stops").len(), 2);
    assert_eq!(muster.processes(), [up.pid()]);
}

#[test]
fn work_that_breaks_a_service_goes_back_with_its_output() {
    let muster = machine();
    let config = "test = 'true'\n[[services]]\nname = 'app'\nrun = 'sh app.sh'\nready = 'test -e $TMPDIR/up'\n\
        stop = 'rm -f $TMPDIR/up'";
    let repo = Repo::with_files(&[(".muster.toml", config), ("app.sh", "touch $TMPDIR/up; sleep 600")]);
    muster.up();
    let subtask = json!([{"key": "a", "run": "echo 'echo no such table; exit 3' > app.sh", "max_attempts": 1}]);
    let goal = muster.run_plan(&repo, &plan(&muster, subtask)).exits(1).json();
    let error = text(&goal["subtasks"][0]["error"]);
    assert!(error.contains("service app ended with exit code 3") && error.contains("no such table"), "{error}");

    // Where it is broken already, a goal may be there to mend it.
    repo.write("app.sh", "exit 3").commit("Break the service");
    let subtask = json!([{"key": "a", "run": "echo 'touch $TMPDIR/up' > app.sh"}]);
    let goal = muster.run_plan(&repo, &plan(&muster, subtask)).success().json();
    assert_eq!((text(&goal["baseline"][1]["outcome"]), text(&goal["verification"])), ("already_red", "verified"));
}

#[test]
fn tasks_side_by_side_have_their_own_slot_and_ports() {
    let muster = machine();
    let repo = Repo::with_files(&[(".muster.toml", "[env]\nDATABASE = 'test_$MUSTER_SLOT'")]);
    muster.up();
    let run =
        "echo $DATABASE $MUSTER_PORT $MUSTER_PORT_4 >> @/seen; until [ $(wc -l < @/seen) = 3 ]; do sleep 0.02; done";
    let subtasks = ["a", "b", "c"].map(|key| json!({"key": key, "run": run, "workspace": "none"}));
    muster.run_plan(&repo, &plan(&muster, subtasks.into())).success();
    let seen = lines(&muster, "seen").join(" ");
    let words: BTreeSet<_> = seen.split(' ').collect();
    assert!(words.len() == 9 && ["test_0", "test_1", "test_2"].iter().all(|name| words.contains(name)), "{seen}");
}

#[test]
fn a_host_service_runs_from_the_checkout_and_is_stopped_after_a_crash() {
    let muster = machine();
    let config = "[[services]]\nname = 'db'\nhost = true\nrun = 'cat untracked.txt > @/db'\nready = 'test -s @/db'\n\
        stop = 'rm @/db'";
    let repo = Repo::with_files(&[(".muster.toml", &script(&muster, config))]);
    repo.write("untracked.txt", "from the checkout\n");
    let up = muster.up();
    let id = muster.start_plan(&repo, &plan(&muster, json!([{"key": "a", "run": "cat @/db > @/seen; sleep 600"}])));
    wait_until("the command", || lines(&muster, "seen") == ["from the checkout"]);

    muster.api().post(&format!("/api/v1/goals/{id}/actions"), &json!({"action": "pause"})).ok();
    up.kill();
    muster.up();
    wait_until("the service's stop command", || lines(&muster, "db").is_empty());
}
