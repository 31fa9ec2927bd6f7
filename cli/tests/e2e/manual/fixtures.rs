//! What each page takes for granted, and what stands in for its example hosts, paths and ids.

use muster_testkit::{Agent, Muster, Postgres, Site};
use serde_json::Value;

use super::project::WORK;
use super::reader::{GOAL, Reader};
use crate::browser::with_browser;

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("not text: {value}")).to_owned()
}

pub fn first_goal(mut reader: Reader) -> Reader {
    reader.until("muster run").run_typing("y\n");
    assert!(reader.until("muster diff").run().contains(WORK));
    reader.finish();
    assert!(reader.repo.read(WORK).contains("sales"));
    reader
}

pub fn agent(mut reader: Reader) -> Reader {
    // With no `[runtimes]` table, agent CLIs are looked for on PATH, so it holds only what is named here.
    std::fs::remove_file(reader.muster.home().join("config.toml")).unwrap();
    reader.muster = ["script", "sh", "bash", "make", "grep", "mkdir", "dirname"]
        .into_iter()
        .fold(reader.muster, Muster::with_program);
    let (path, model) = (reader.muster.root().join("bin"), reader.model.url().to_owned());
    reader.set("PATH", path.display()).replace("http://127.0.0.1:11434", model);
    assert!(reader.until("muster agent").run().contains("All is well."));
    reader.until("muster run").run_typing("y\n");
    reader
}

pub fn api(mut reader: Reader) -> Reader {
    reader.muster.up();
    let repo = reader.repo.path().to_owned();
    assert!(reader.replace("/home/me/shop", repo.display()).until("wait=true").run().contains("completed"));
    reader
}

pub fn browser(mut reader: Reader) -> Reader {
    let site = Site::serve("<input id=name><button onclick=\"this.after('Saved')\">Save</button>");
    reader.muster = with_browser(reader.muster);
    reader.replace("http://127.0.0.1:3000", site.url()).finish();
    assert!(reader.repo.path().join("saved.png").exists());
    reader
}

pub fn delivery(mut reader: Reader) -> Reader {
    reader.muster = reader.muster.with_program("npm");
    reader.muster.write("home/.npmrc", "offline=true\nupdate-notifier=false\n");
    reader.repo.write("package.json", format!(r#"{{"scripts": {{"dev": "sh {WORK}"}}}}"#));
    reader.repo.write(".muster.toml", "setup = ''\ntest = 'make test'\n").commit("Add a dev script");
    reader.muster.run_in(&reader.repo, &["run", "--quick", "Add a --json flag"]).success();
    assert!(reader.until("muster try").run().contains(r#"{"sales": 3}"#));
    reader
}

pub fn deployment(mut reader: Reader) -> Reader {
    let (postgres, build_box) = (Postgres::start(), crate::muster());
    let (certificate, key) = reader.muster.certificate();
    let (home, repo, backups) = (reader.muster.home(), reader.repo.path().to_owned(), build_box.root().join("backups"));
    reader.muster = reader.muster.with_env("SSL_CERT_FILE", &certificate);
    reader
        .replace("0.0.0.0", "127.0.0.1")
        .replace("--port 7420", "--port 0")
        .replace("muster.example", "localhost")
        .replace("cert.pem", &certificate)
        .replace("key.pem", &key)
        .replace("/etc/muster/", "")
        .replace("/srv/shop", repo.display())
        .replace("/backups", backups.display())
        .replace("postgres://muster@db.example/muster", postgres.url());
    let answers = |muster: &Muster| muster.run(&["list"]).code == Some(0);

    reader.until("muster server").start(answers);
    let code = reader.until("muster join-code").run();
    assert!(std::fs::read_to_string(reader.muster.user_home().join("systemctl.log")).unwrap().contains("enable"));
    let url = format!("https://localhost:{}", reader.muster.api().port());
    reader.replace("https://muster.example:7420", url).replace("CODE", code.trim());
    reader.until("muster daemon").move_to(&build_box.home());
    reader.start(|muster| muster.json(&["daemons"])[0]["connected"] == true);
    reader.move_to(&home).until("muster server --database-url").start(answers);
    reader.finish();
    reader
}

pub fn mcp(mut reader: Reader) -> Reader {
    for agent in [Agent::Claude, Agent::Codex] {
        let runtime = agent.configure(reader.model.url(), &reader.muster.user_home());
        for (name, value) in runtime["env"].as_object().unwrap() {
            reader.set(name, text(value));
        }
        reader.muster = reader.muster.with_tool(agent.name());
    }
    reader.finish();
    for settings in [".claude.json", ".codex/config.toml"] {
        assert!(std::fs::read_to_string(reader.muster.user_home().join(settings)).unwrap().contains(r#""muster""#));
    }
    reader
}

pub fn plans(mut reader: Reader) -> Reader {
    let plan = reader.page.block("subtasks:").replace("cargo clippy -- -D warnings", &format!("sh -n {WORK}"));
    reader.repo.write("plan.yaml", plan);
    reader.until("muster run").run_typing("y\n");
    reader
}

pub fn steering(mut reader: Reader) -> Reader {
    // With no terminal, the coordinator's reply is printed, and the goal waits for a person.
    assert!(reader.until("muster discuss").run_with("", 3).contains("All is well."));
    let id = text(&reader.muster.json(&["list"])["goals"][0]["id"]);
    reader.muster.run(&["discuss", "--goal", &id, "--start"]).exits(3);
    reader.set("EDITOR", "sed -i s/JSON/YAML/").replace(GOAL, &id);

    let need = |muster: &Muster, id: &str| text(&muster.run(&["wait", id, "--json"]).exits(3).json()["needs"][0]["id"]);
    need(&reader.until("muster plan edit").muster, &id);
    let question = need(&reader.until("muster inbox").muster, &id);
    // The scripted coordinator makes no decision, so the failure comes to the reader.
    let failing = "subtasks: [{key: a, run: 'false'}, {key: b, spec: Go on, depends_on: [a]}]";
    let decision = need(&reader.muster, &reader.muster.start_plan(&reader.repo, failing));
    reader.replace("3fa9c1-n2", question).replace("77b0e4-n1", decision).finish();
    reader.muster.run(&["wait", &id]).success();
    reader
}

pub fn dogfood(mut reader: Reader) -> Reader {
    reader.replace("target/debug/muster", env!("CARGO_BIN_EXE_muster"));
    assert!(reader.until("muster down").run().contains("Stopped."));
    reader
}
