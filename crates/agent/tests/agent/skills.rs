use std::io::{Cursor, Write};

use muster_agent::{Agent, Skills, Workspace};
use muster_testkit::{Model, Repo, Step};
use serde_json::json;
use zip::{ZipWriter, write::SimpleFileOptions};

use crate::{assert_failed, assert_gave, endpoint, results, serve};

type Archive = ZipWriter<Cursor<Vec<u8>>>;

const GREET: &str = "---
name: greet
description: Greets people.
allowedTools: Read, Bash(echo:*)
model: small
author: Muster
version: 1.10
license: MIT
tools:
  - name: hello
    description: Says hello.
    command: echo \"hello $ARG_WHO\"
    parameters:
      who: {type: string, required: true}
---
GREETING RULES";

fn greet() -> Skills {
    Skills::memory([
        ("greet/SKILL.md", GREET),
        ("greet/scripts/wave.sh", "echo wave $1; cat"),
        ("greet/ref/a.md", "bow"),
    ])
}

#[tokio::test]
async fn a_lone_skill_brings_its_tools_and_its_limits() {
    let repo = Repo::new();
    let calls = [
        Step::tool("hello", json!({"who": "$(Ada)"})),
        Step::tool("wave_sh", json!({"args": ["twice"], "stdin": "!"})),
        Step::tool("skill_resource", json!({"path": "ref/a.md"})),
        Step::shell("echo fine"),
        Step::shell("echo fine; touch made"),
        Step::tool("write", json!({"path": "made", "content": ""})),
    ];
    let found = results(|agent| agent.workspace(Workspace::new(&repo).unwrap()).skills(greet()), calls).await;
    for (result, expected) in found.iter().zip(["hello $(Ada)", "wave twice\n!", "bow", "fine"]) {
        assert_gave(result, expected);
    }
    assert_failed(&found[4], "not allowed");
    assert_failed(&found[5], "not allowed");
    assert!(!repo.path().join("made").exists());
}

#[tokio::test]
async fn of_several_only_the_chosen_one_is_loaded_and_new_ones_are_found() {
    let (model, repo) = (Model::start(), Repo::new());
    model.always().then([Step::tool("use_skill", json!({"name": "greet"})), Step::text("Hello.")]);
    repo.write(".agents/skills/plain/skill.md", "# Plain\n\nWrites plainly.\n\nPLAIN RULES");
    repo.write(".agents/skills/broken/SKILL.md", "---\nname: broken\n");
    let agent = Agent::new(endpoint(&model)).workspace(Workspace::new(&repo).unwrap());
    repo.write(".claude/skills/greet/SKILL.md", format!("\u{feff}{}", GREET.replace('\n', "\r\n")));
    agent.run("Go.").await.unwrap();
    let [before, after] = &model.requests()[..] else { panic!("expected two requests") };
    let offer = before.body.to_string();
    assert!(offer.contains("plain: Writes plainly.") && offer.contains("greet: Greets people."));
    assert!(!offer.contains("RULES") && before.model() == "scripted");
    assert!(after.system.contains("GREETING RULES") && !after.mentions("PLAIN RULES") && after.model() == "small");
    assert_eq!(after.tools, ["bash", "read", "hello"]);
}

#[tokio::test]
async fn sources_merge_and_travel_as_a_zip() {
    let folder =
        Repo::with_files(&[("notes/skill.md", "Takes notes."), ("notes/scripts/n.awk", "BEGIN { print 6 * 7 }")]);
    let archive = greet().merge(Skills::path(folder.path())).to_zip().await.unwrap();
    folder.write("all.zip", &archive);
    let served = archive.clone();
    let address = serve(axum::Router::new().fallback(async move || served.clone())).await;
    for source in
        [Skills::zip(archive), Skills::path(folder.path().join("all.zip")), Skills::url(format!("http://{address}/s"))]
    {
        let found = source.clone().load().await.unwrap();
        let [greet, notes] = &found.skills[..] else { panic!("{found:?}") };
        assert_eq!((greet.version.as_deref(), greet.license.as_deref()), (Some("1.10"), Some("MIT")));
        assert_eq!(greet.resource("ref/a.md").unwrap(), b"bow");
        assert_eq!((notes.name.as_str(), notes.resources()), ("notes", vec!["scripts/n.awk".to_owned()]));
    }
    let notes = Skills::path(folder.path().join("notes")).interpreter("awk", ["awk", "-f"]);
    assert_gave(&results(|agent| agent.skills(notes), [Step::tool("n_awk", json!({}))]).await[0], "42");
}

#[tokio::test]
async fn unsafe_archives_and_links_are_refused() {
    let refusal = async |add: &dyn Fn(&mut Archive)| {
        let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
        archive.start_file("SKILL.md", SimpleFileOptions::default()).unwrap();
        archive.write_all(b"Fine.").unwrap();
        add(&mut archive);
        Skills::zip(archive.finish().unwrap().into_inner()).load().await.unwrap_err().to_string()
    };
    let options = SimpleFileOptions::default();
    assert!(refusal(&|zip| zip.start_file("../out", options).unwrap()).await.contains("leads out of the skill"));
    assert!(refusal(&|zip| zip.add_symlink("link", "..", options).unwrap()).await.contains("is a link"));

    let folder = Repo::with_files(&[("a/SKILL.md", "Fine."), ("private", "x")]);
    std::os::unix::fs::symlink("../private", folder.path().join("a/link")).unwrap();
    let skill = Skills::path(folder.path().join("a")).load().await.unwrap().skills.remove(0);
    assert!(skill.resources().is_empty() && skill.resource("link").is_err() && skill.resource("../private").is_err());
}

#[tokio::test]
async fn a_skill_can_be_a_tool() {
    let model = Model::start();
    model.when("Outer").then([Step::tool("greet", json!({"task": "Inner"})), Step::text("Done.")]);
    model.when("Inner").system("GREETING RULES").then([Step::text("Hello.")]);
    let skill = greet().load().await.unwrap().skills.remove(0);
    Agent::new(endpoint(&model)).tool(skill.into_tool()).run("Outer").await.unwrap();
    let outer = model.last_with("Outer");
    assert!(outer.tool_results() == ["Hello.\n"] && !outer.mentions("GREETING RULES"));
}
