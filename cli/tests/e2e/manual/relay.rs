//! The fixtures of the relay's pages, whose commands are spread over two mailboxes.

use muster_testkit::{Agent, Muster, Site, wait_for};

use super::fixtures::text;
use super::project::WORK;
use super::reader::Reader;

/// Gives the project an origin, and the other machine a clone of it. Returns the origin.
fn share(reader: &Reader, clone: &str) -> String {
    let origin = reader.muster.root().join("origin.git").display().to_string();
    reader.repo.git(&["clone", "--bare", ".", &origin]);
    reader.repo.git(&["remote", "add", "origin", &origin]);
    reader.repo.git(&["clone", &origin, clone]);
    origin
}

/// Waits for open mail of this kind, and gives its id.
fn mail(muster: &Muster, kind: &str) -> String {
    wait_for(kind, || muster.json(&["relay", "inbox", "--kind", kind])[0]["id"].as_str().map(String::from))
}

pub fn manual(mut reader: Reader) -> Reader {
    let desktop = crate::muster().with_runtime("claude", Agent::Builtin, &reader.model);
    let (laptop, telegram) = (reader.muster.home(), Site::serve(""));
    let origin = share(&reader, &desktop.user_home().join("code/app").display().to_string());
    reader.replace("git@example.com:team/app.git", &origin).replace("https://api.telegram.org", telegram.url());

    reader.until("relay trust laptop");
    desktop.json(&["relay", "init", "--agent", "desktop", "--clone", &origin, "--branch", "mailbox"]);
    let [laptop_key, desktop_key] =
        [&reader.muster, &desktop].map(|it| text(&it.json(&["relay", "keygen"])["public_key"]));
    reader.move_to(&desktop.home()).replace("ssh-ed25519 AAAA...", laptop_key).run();
    reader.move_to(&laptop).replace("ssh-ed25519 AAAA...", desktop_key).run();

    let settings = std::fs::read_to_string(desktop.home().join("relay/config.toml")).unwrap();
    desktop.write("muster/relay/config.toml", settings + reader.page.block("[dispatch]"));
    desktop.up();
    let question = mail(&reader.until("relay inbox").muster, "question");
    let result = mail(&reader.replace("QUESTION_ID", question).until("RESULT_ID").muster, "result");
    reader.replace("RESULT_ID", result).until("#!/bin/sh");
    assert!(reader.repo.read(WORK).contains("sales"));

    reader.muster.write("home/.config/telegram-bell", "TOKEN=dummy CHAT=7\n");
    reader.run_with(r#"{"title": "Mail"}"#, 0);
    assert!(telegram.received().starts_with("chat_id=7&text=Mail"));
    reader
}

pub fn skill(mut reader: Reader) -> Reader {
    let clone = reader.muster.root().join("code/app").display().to_string();
    share(&reader, &clone);
    let setup = reader.muster.json(&["relay", "setup-local", "--repo-root", &clone]);
    let (commander, worker) = (reader.muster.home(), text(&setup["worker"]["home"]));
    reader.muster.spawn(reader.muster.command(&["up", "--port", "0"]).env("MUSTER_HOME", &worker));
    reader.repo.write("report.md", "The logs are clean.\n").write("task.md", "Print the report as JSON.\n");

    let send =
        ["relay", "send", "--home", &worker, "--to", "commander", "--kind", "task", "--subject", "Read the logs"];
    let task = text(&reader.muster.json(&send)["id"]);
    reader.replace("ID", task).replace("SENDER", "worker").replace("/srv/code/app", clone);
    let result = mail(&reader.until("RESULT_ID").muster, "result");
    reader.replace("RESULT_ID", result).until("relay ask").move_to(worker.as_ref()).run();
    assert!(reader.repo.read(WORK).contains("sales"));

    let question = mail(&reader.muster, "question");
    reader.move_to(&commander).replace("ID", question).until("CLAIM_ID");
    let claims = reader.muster.run_in(&reader.repo, &["relay", "claims", "--json"]).success().json();
    reader.replace("CLAIM_ID", text(&claims[0]["id"]));
    reader
}
