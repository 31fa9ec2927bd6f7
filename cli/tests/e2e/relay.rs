//! Two homes that share only a bare remote.

use std::fs;
use std::path::PathBuf;

use muster_testkit::{Agent, Model, Muster, Repo, Step, wait_for, wait_until};
use serde_json::{Value, json};

const GATE: &str = "test = \"! grep -rq broken --include=*.txt .\"\n";

/// A commander and a worker that trust each other. One remote holds both the project and the store.
struct Pair {
    commander: Muster,
    worker: Muster,
    model: Model,
    /// The commander's clone.
    repo: Repo,
    remote: PathBuf,
    worker_repo: String,
}

impl Pair {
    fn new(policy: &str) -> Self {
        let model = Model::start();
        model.always().wants("verdict").then([Step::pass("It does what was asked.")]);
        let (commander, worker) = (crate::muster(), crate::muster().with_runtime("local", Agent::Builtin, &model));
        let repo = Repo::with_files(&[(".muster.toml", GATE)]);
        let remote = commander.root().join("remote.git");
        let (url, worker_repo) = (remote.display().to_string(), worker.root().join("code/app").display().to_string());
        repo.git(&["clone", "--bare", ".", &url]);
        repo.git(&["remote", "add", "origin", &url]);
        repo.git(&["clone", &url, &worker_repo]);
        for (home, name) in [(&commander, "commander"), (&worker, "worker")] {
            home.json(&["relay", "init", "--agent", name, "--clone", &url, "--branch", "mailbox"]);
        }
        for (home, other, name) in [(&commander, &worker, "worker"), (&worker, &commander, "commander")] {
            home.json(&["relay", "trust", name, &text(&other.json(&["relay", "keygen"])["public_key"])]);
        }
        let roots = worker.root().join("code");
        let allowed =
            format!("senders = ['commander']\nruntimes = ['local']\nrepo_roots = [{roots:?}]\npush_branch = true");
        configure(&worker, &format!("[dispatch]\n{allowed}\n{policy}"));
        Self { commander, worker, model, repo, remote, worker_repo }
    }

    /// Sends a dispatch from the commander's clone, and returns its id.
    fn dispatch(&self, subject: &str, more: &[&str]) -> String {
        let send = ["relay", "send", "--json", "--to", "worker", "--kind", "task", "--subject", subject];
        let order = ["--run", "local", "--repo", &self.worker_repo, "--base", "HEAD"];
        text(&self.commander.run_in(&self.repo, &[&send[..], &order, more].concat()).success().json()["id"])
    }

    fn result(&self, task: &str) -> Value {
        wait_mail(&self.commander, "result", task)
    }

    fn accept(&self, result: &Value) -> muster_testkit::Output {
        self.commander.run_in(&self.repo, &["relay", "accept", &text(&result["id"]), "--repo", ".", "--json"])
    }

    fn goals(&self) -> Vec<Value> {
        list(&self.worker.api().get("/api/v1/goals").ok()["goals"])
    }
}

fn configure(home: &Muster, settings: &str) {
    let before = fs::read_to_string(home.home().join("relay/config.toml")).expect("init wrote the settings");
    home.write("muster/relay/config.toml", format!("{before}\n{settings}\n"));
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("not text: {value}")).to_owned()
}

fn list(value: &Value) -> Vec<Value> {
    value.as_array().unwrap_or_else(|| panic!("not a list: {value}")).clone()
}

/// The mail of this kind, open or not, that answers `id`.
fn answers(home: &Muster, kind: &str, id: &str) -> Vec<Value> {
    list(&home.json(&["relay", "inbox", "--all", "--kind", kind]))
        .into_iter()
        .filter(|row| row["reply_to"] == id)
        .collect()
}

fn wait_mail(home: &Muster, kind: &str, id: &str) -> Value {
    let row = wait_for(&format!("a {kind} that answers {id}"), || answers(home, kind, id).pop());
    home.json(&["relay", "read", &text(&row["id"])])
}

fn notices(home: &Muster) -> Vec<Value> {
    list(&home.api().get("/api/v1/inbox").ok()["notices"])
}

#[test]
fn a_dispatch_is_run_and_accepted_with_a_question_and_a_crash_on_the_way() {
    let pair = Pair::new("");
    let Pair { commander, worker, model, repo, .. } = &pair;
    let ask = json!({"question": {"text": "Which language?", "options": ["English", "French"]}});
    model.when("keep it formal").then([
        Step::write("hello.txt", "bonjour\n"),
        Step::hold("writing"),
        Step::result("Greeted."),
    ]);
    model.when("Add a greeting").times(1).then([Step::json(ask)]);
    model.always().then([Step::write("hello.txt", "bonjour\n"), Step::result("Greeted.")]);
    let up = worker.up();
    commander.up();

    let task = pair.dispatch("Add a greeting", &["--path", "hello.txt"]);
    wait_until("the question is in the dashboard's inbox", || notices(commander).len() == 1);
    let question = wait_mail(commander, "question", &task);
    assert_eq!(question["question"]["options"], json!(["1=English", "2=French"]));
    let claims = commander.run_in(repo, &["relay", "claims", "--json"]).success().json();
    assert_eq!(claims[0]["holder"], format!("relay:{task}"));
    commander.json(&["relay", "answer", &text(&question["id"]), "--choice", "2", "--note", "keep it formal"]);

    model.wait_held("writing");
    up.kill();
    model.release("writing");
    worker.up();
    let mail = pair.result(&task);
    let result = &mail["result"];
    assert_eq!(result["status"], "ok", "{mail:#}");
    assert_eq!((&result["branch"], &result["base"]), (&json!(format!("relay/{task}")), &json!(repo.head())));
    assert_eq!((&result["gate"]["status"], &result["gate"]["logs"][0]["exit"]), (&json!("ok"), &json!(0)));
    assert_eq!((&result["runtime"], &result["usage"][0]["attempt"]), (&json!("local"), &json!(1)));
    assert_eq!(repo.git(&["ls-remote", "origin", &text(&result["pushed"]["ref"])])[..40], text(&result["commit"]));

    repo.write("hello.txt", "mine\n");
    assert!(pair.accept(&mail).exits(1).stderr.contains("hello.txt"));
    assert_eq!((repo.read("hello.txt"), answers(worker, "note", &text(&mail["id"]))), ("mine\n".into(), vec![]));
    fs::remove_file(repo.path().join("hello.txt")).unwrap();
    assert_eq!(pair.accept(&mail).success().json()["status"], "accepted");
    assert_eq!(repo.read("hello.txt"), "bonjour\n");
    assert!(text(&wait_mail(worker, "note", &text(&mail["id"]))["subject"]).starts_with("accepted:"));
    for home in [worker, commander] {
        wait_until("all mail is closed", || home.json(&["relay", "inbox"]) == json!([]) && notices(home).is_empty());
    }
    pair.accept(&mail).success();
    assert_eq!(answers(worker, "note", &text(&mail["id"])).len(), 1);
    assert_eq!((answers(commander, "result", &task).len(), answers(commander, "question", &task).len()), (1, 1));
    assert_eq!(pair.goals().len(), 1);
    assert_eq!(commander.run_in(repo, &["relay", "claims", "--json"]).success().json(), json!([]));
    assert_eq!(list(&commander.json(&["relay", "status"])["hosts"]).len(), 2);
}

#[test]
fn results_are_accepted_by_themselves_only_if_the_merge_is_green() {
    let pair = Pair::new("max_concurrent = 1\ndefault = { runtime = 'local' }");
    let Pair { commander, worker, model, repo, .. } = &pair;
    model.when("Add one").then([Step::hold("one"), Step::write("one.txt", "1\n"), Step::result("Added.")]);
    model.when("Add two").then([Step::write("two.txt", "2\n"), Step::result("Added.")]);
    configure(commander, "[accept]\nauto = true");
    repo.write(".muster.toml", "test = 'test ! -e two.txt'\n");
    worker.up();
    commander.up();

    let plain = ["relay", "send", "--json", "--to", "worker", "--kind", "task", "--subject", "Add one"];
    let first =
        text(&commander.run_in(repo, &[&plain[..], &["--project", &pair.worker_repo]].concat()).success().json()["id"]);
    model.wait_held("one");
    let second = pair.dispatch("Add two", &[]);
    wait_until("the second task is queued", || {
        list(&commander.json(&["relay", "status"])["hosts"]).iter().any(|host| host["queued"] == json!([second]))
    });
    model.release("one");

    for (task, verdict) in [(first, "accepted:"), (second, "rejected:")] {
        let note = wait_mail(worker, "note", &text(&pair.result(&task)["id"]));
        assert!(text(&note["subject"]).starts_with(verdict), "{note:#}");
    }
    assert_eq!(repo.files("HEAD"), [".muster.toml", "one.txt"]);
}

#[test]
fn failed_work_is_reported_by_cause_and_never_pushed() {
    let pair = Pair::new("");
    pair.model.when("Break it").then([Step::write("a.txt", "broken\n"), Step::result("Done.")]);
    pair.model.when("Stray").then([Step::write("b.txt", "fine\n"), Step::result("Done.")]);
    pair.model.when("Stub").then([Step::write("a.rs", "fn a() {\n    todo!()\n}\n"), Step::result("Done.")]);
    pair.model.when("Prove").then([Step::write("c.txt", "fine\n"), Step::result("Done.")]);
    pair.model.when("Explain").then([Step::result("It has one gate.")]);
    pair.worker.up();
    let tasks = [
        (pair.dispatch("Break it", &[]), "verification-failed"),
        (pair.dispatch("Stray", &["--path", "src/"]), "out-of-scope"),
        (pair.dispatch("Stub", &[]), "stub-rejected"),
        (pair.dispatch("Prove", &["--tdd"]), "tdd-not-proven"),
        (pair.dispatch("Explain", &["--mode", "plan"]), "ok"),
    ];
    for (task, status) in &tasks {
        let mail = pair.result(task);
        assert_eq!((&mail["result"]["status"], &mail["result"]["pushed"]), (&json!(status), &Value::Null), "{mail:#}");
        assert_eq!(*status == "ok", text(&mail["body"]).contains("It has one gate."));
    }
    assert_eq!(pair.repo.git(&["ls-remote", "origin", "refs/heads/relay/*"]), "");
    assert_eq!(pair.accept(&pair.result(&tasks[0].0)).exits(1).json()["status"], "rejected");
}

#[test]
fn untrusted_replayed_and_surplus_orders_start_nothing() {
    let pair = Pair::new("daily_limit = 1");
    let Pair { commander, worker, .. } = &pair;
    pair.model.when("Explain").then([Step::result("Explained.")]);
    let mailbox = commander.home().join("relay/store/mailboxes/worker");
    let altered = pair.dispatch("Explain a", &["--no-sync"]);
    let file = mailbox.join(format!("new/{altered}.json"));
    fs::write(&file, fs::read_to_string(&file).unwrap().replace("Explain a", "Explain b")).unwrap();
    fs::write(mailbox.join("new/junk.json"), "{").unwrap();
    commander.run_in(&pair.repo, &["relay", "claim", "docs/", "--holder", "ann"]).success();
    let claimed = pair.dispatch("Explain c", &["--path", "docs/a.md"]);
    let good = pair.dispatch("Explain d", &["--mode", "plan"]);
    let surplus = pair.dispatch("Explain e", &[]);
    worker.up();

    for (task, status, reason) in [
        (&altered, "refused", "altered"),
        (&claimed, "refused", "ann holds docs/"),
        (&good, "ok", "Explained."),
        (&surplus, "deferred", "daily_limit"),
    ] {
        let mail = pair.result(task);
        assert!(mail["result"]["status"] == status && text(&mail["body"]).contains(reason), "{mail:#}");
    }
    wait_until("the server knows the claim", || worker.api().get("/api/v1/claims").body.contains("\"ann\""));

    fs::create_dir_all(mailbox.join("new")).unwrap();
    fs::rename(mailbox.join(format!("done/{good}.json")), mailbox.join(format!("new/{good}.json"))).unwrap();
    commander.json(&["relay", "sync"]);
    assert!(text(&wait_mail(commander, "note", &good)["body"]).contains("replay"));
    assert_eq!((answers(commander, "result", &good).len(), pair.goals().len()), (1, 1));
}

#[test]
fn a_local_goal_asks_by_mail_and_only_a_signed_answer_resumes_it() {
    let Pair { commander, worker, model, worker_repo, .. } = &Pair::new("[questions]\nto = 'commander'");
    model.when("teal").then([Step::result("It is teal.")]);
    model.always().then([Step::json(json!({"question": {"text": "Which colour?", "options": []}}))]);
    worker.up();
    let goal = worker.start_plan(worker_repo, "goal: Paint\nsubtasks: [{key: a, spec: Name it, output: text}]");
    let question = text(&wait_for("the question", || list(&commander.json(&["relay", "inbox"])).pop())["id"]);

    let keys = commander.home().join("relay/keys");
    fs::rename(&keys, keys.with_extension("away")).unwrap();
    let reply = ["relay", "send", "--to", "worker", "--kind", "reply", "--subject", "Re", "--reply-to", &question];
    let forged = text(&commander.json(&[&reply[..], &["--body", "red"]].concat())["id"]);
    assert!(text(&wait_mail(commander, "note", &forged)["body"]).contains("no signature"));
    fs::rename(keys.with_extension("away"), &keys).unwrap();

    commander.json(&["relay", "answer", &question, "--note", "teal"]);
    assert_eq!(worker.wait_finished(&goal)["subtasks"][0]["result"], "It is teal.");
}

#[test]
fn mail_is_queued_offline_and_rings_once() {
    let Pair { commander, worker, remote, worker_repo, .. } = Pair::new("");
    let log = worker.root().join("rings");
    let worker = worker.with_config(&format!("[[notify]]\ncommand = ['sh', '-c', 'cat >> {}']", log.display()));
    configure(&worker, &format!("[handoff]\nproject_roots = [{worker_repo:?}]"));
    let send = ["relay", "send", "--json", "--to", "worker", "--kind", "task", "--project", &worker_repo, "--subject"];

    let away = remote.with_extension("away");
    fs::rename(&remote, &away).unwrap();
    let queued = commander.run(&[&send[..], &["查看日志"]].concat()).exits(3).json();
    assert_eq!(queued["queued"], true);
    fs::rename(&away, &remote).unwrap();
    commander.json(&["relay", "sync"]);

    // With no Muster running, this starts one.
    worker.json(&["relay", "watch", "--once"]);
    let card = fs::read_to_string(format!("{worker_repo}/.claude/handoffs/relay-{}.md", text(&queued["id"]))).unwrap();
    assert!(card.contains("# 查看日志"));
    worker.json(&["relay", "watch", "--once"]);
    commander.run(&[&send[..], &["the last one"]].concat()).success();
    let rings =
        wait_for("the last ring", || fs::read_to_string(&log).ok().filter(|rings| rings.contains("the last one")));
    assert_eq!(rings.matches("[task] 查看日志").count(), 1, "{rings}");
    assert_eq!(notices(&worker).len(), 2);
    worker.run(&["down"]).success();
}

#[test]
fn a_notice_leaves_with_its_mail_even_if_a_crash_cut_its_ringing_short() {
    let muster = crate::muster();
    muster.json(&["relay", "init", "--agent", "me"]);
    let id = text(&muster.json(&["relay", "send", "--to", "me", "--subject", "Hello"])["id"]);
    muster.server();
    // What such a crash leaves: the notice, and the mark that was written before it.
    let notice = json!({"id": format!("mail-{id}"), "kind": "mail", "from": "me", "title": "Hello", "body": ""});
    muster.api().post("/api/v1/notices", &notice).ok();
    muster.write("muster/relay/records/marks/ringing.json", json!([id]).to_string());

    muster.json(&["relay", "read", &id]);
    muster.json(&["relay", "watch", "--once"]);
    assert_eq!(notices(&muster).len(), 1);
    muster.json(&["relay", "ack", &id]);
    muster.json(&["relay", "watch", "--once"]);
    assert_eq!(notices(&muster), Vec::<Value>::new());
}

#[test]
fn a_local_pair_asks_and_answers_with_the_listed_exit_codes() {
    let muster = crate::muster();
    muster.run(&["relay", "inbox"]).exits(2);
    let setup = muster.json(&["relay", "setup-local"]);
    assert_eq!(muster.json(&["relay", "setup-local"]), setup);
    let home = text(&setup["worker"]["home"]);
    let ask = |options: &[&str]| {
        muster.run(
            &[&["relay", "ask", "--json", "--home", &home, "--to", "commander", "--subject", "Which?"], options]
                .concat(),
        )
    };
    ask(&["--option", "A=alone"]).exits(2);
    let closed = text(&ask(&["--option", "A=keep", "--option", "B=drop", "--recommend", "A"]).success().json()["id"]);
    let open = text(&ask(&[]).success().json()["id"]);
    assert!(muster.run(&["relay", "read", &closed]).success().stdout.contains("from worker (signed)"));

    muster.run(&["relay", "answer", &closed, &open, "--choice", "A"]).exits(2);
    assert_eq!(list(&muster.json(&["relay", "inbox", "--questions"])).len(), 2);
    muster.json(&["relay", "answer", &closed, &open, "--note", "later"]);
    assert_eq!(list(&muster.json(&["relay", "inbox", "--home", &home, "--kind", "reply"])).len(), 2);
    muster.run(&["relay", "send", "--to", "NUL", "--subject", "s"]).exits(2);

    muster.json(&["relay", "status"]);
    muster.write("muster/relay/store/hosts/worker@gone.json", r#"{"at": "2020-01-01T00:00:00Z"}"#);
    muster.run(&["relay", "status"]).exits(8);
    assert_eq!(muster.json(&["relay", "gc", "--apply"])["items"], json!([]));
}
