use std::os::unix::fs::symlink;

use axum::{Json, http::HeaderMap, response::Redirect, routing};
use muster_agent::{
    Policy, Workspace,
    tools::{AddressPolicy, http_request, web_search},
};
use muster_testkit::{Repo, Step};
use serde_json::{Value, json};

use crate::{assert_failed, assert_gave, results, serve};

#[tokio::test]
async fn files_are_written_edited_read_listed_and_searched() {
    let repo =
        Repo::with_files(&[("dos.txt", "one\r\ntwo\r\none\r\n"), (".gitignore", "out/\n"), ("out/b.rs", "fn b")]);
    let workspace = Workspace::new(&repo).unwrap();
    let calls = [
        Step::Together(vec![
            Step::tool("write", json!({"path": "src/a.rs", "content": "fn a() {}\n"})),
            Step::tool("edit", json!({"path": "src/a.rs", "old": "a()", "new": "main()", "all": null})),
            Step::tool("search", json!({"pattern": "^fn"})),
        ]),
        Step::tool("edit", json!({"path": "dos.txt", "old": "one", "new": "1"})),
        Step::tool("edit", json!({"path": "dos.txt", "old": "one\ntwo", "new": "1\n2"})),
        Step::tool("read", json!({"path": "dos.txt", "offset": 2, "limit": 1})),
        Step::tool("list", json!({})),
        Step::tool("list", json!({"glob": "*.rs"})),
    ];
    let found = results(|agent| agent.workspace(workspace), calls).await;
    assert_eq!(found[2], Ok("src/a.rs:1:fn main() {}\n".into()));
    assert_failed(&found[3], "occurs 2 times");
    assert_eq!(repo.read("dos.txt"), "1\r\n2\r\none\r\n");
    assert_eq!(found[5], Ok("2\t2\n[3 lines in all; go on with offset 3]".into()));
    assert_eq!(found[6], Ok(".gitignore\ndos.txt\nsrc/\nsrc/a.rs\n".into()));
    assert_eq!(found[7], Ok("src/a.rs\n".into()));
}

#[tokio::test]
async fn file_tools_stay_inside_the_folder() {
    let (repo, outside) = (Repo::with_files(&[("keys/k", "private")]), Repo::with_files(&[("note", "private")]));
    symlink(outside.path(), repo.path().join("door")).unwrap();
    symlink(outside.path().join("new"), repo.path().join("dangling")).unwrap();
    let workspace = Workspace::new(&repo).unwrap().sandbox(Some(Policy::default().hide(repo.path().join("keys"))));
    let read = |path: &str| Step::tool("read", json!({"path": path}));
    let write = |path: &str| Step::tool("write", json!({"path": path, "content": "x"}));
    let calls = [
        read("door/note"),
        read(outside.path().join("note").to_str().unwrap()),
        read("keys/k"),
        write("door/new"),
        write("dangling"),
        write("absent/../../new"),
        write(".git/config"),
        Step::tool("list", json!({"path": "door"})),
        Step::tool("search", json!({"pattern": "private"})),
    ];
    let mut found = results(|agent| agent.workspace(workspace), calls).await;
    assert_eq!(found.pop(), Some(Ok("[nothing found]".into())));
    assert!(found.len() == 8 && found.iter().all(Result::is_err), "{found:?}");
    assert!(!outside.path().join("new").exists());
}

#[tokio::test]
async fn commands_are_confined_bounded_and_timed() {
    let (repo, outside) = (Repo::new(), Repo::new());
    let calls = [
        Step::shell("echo in > here && echo tmp > \"$TMPDIR/t\" && cat here \"$TMPDIR/t\""),
        Step::shell(format!("echo out > {}/there", outside.path().display())),
        Step::shell("seq 1 100000"),
        Step::shell("rm -rf .git"),
        Step::tool("bash", json!({"command": "sleep 300", "timeout_seconds": 1})),
    ];
    let found = results(|agent| agent.workspace(Workspace::new(&repo).unwrap()), calls).await;
    assert_eq!(found[0], Ok("in\ntmp\n".into()));
    assert!(found[1].is_err() && !outside.path().join("there").exists());
    assert!(found[2].as_ref().is_ok_and(|text| text.len() <= 40_000 && text.ends_with("100000\n")));
    assert_failed(&found[3], "refused");
    assert_failed(&found[4], "timed out after 1 s");

    let calls = [Step::shell("cat here; rm here"), Step::tool("write", json!({"path": "here", "content": ""}))];
    let found = results(|agent| agent.workspace(Workspace::new(&repo).unwrap().read_only()), calls).await;
    assert_failed(&found[0], "in\n");
    assert_failed(&found[1], "no tool `write`");
    assert_eq!(repo.read("here"), "in\n");
}

#[tokio::test]
async fn requests_and_searches_reach_an_allowed_server() {
    let search = async |headers: HeaderMap, Json(query): Json<Value>| {
        let page = json!({"title": query["query"], "url": "u", "content": headers["authorization"].to_str().unwrap()});
        Json(json!({"results": [page]}))
    };
    let routes = axum::Router::new()
        .route("/old", routing::post(async || Redirect::temporary("/echo")))
        .route("/echo", routing::post(async |body: Json<Value>| body))
        .route("/search", routing::post(search));
    let address = serve(routes).await;
    let calls = [
        Step::tool("http_request", json!({"command": format!("curl -s {address}/old --json '{{\"a\":1}}'")})),
        Step::tool("web_search", json!({"query": "otters"})),
    ];
    let policy = AddressPolicy::allowing([address.to_string()]);
    let search = web_search(&format!("http://{address}"), "dummy");
    let found = results(|agent| agent.tool(http_request(policy)).tool(search), calls).await;
    assert_eq!(found[0], Ok("HTTP 200 OK\ncontent-type: application/json\n\n{\n  \"a\": 1\n}".into()));
    assert_gave(&found[1], "otters\nu\nBearer dummy");
}
