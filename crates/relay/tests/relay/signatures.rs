use std::fs::{self, File};
use std::process::Command;

use muster_relay::{Envelope, Kind, Mail};
use serde_json::{Value, json};

use crate::World;

/// Runs `ssh-keygen` in the scratch folder with the file `signed` as its input.
fn ssh_keygen(world: &World, args: &[&str]) -> String {
    let mut command = Command::new("ssh-keygen");
    command.current_dir(world.path("")).env_remove("SSH_AUTH_SOCK").stdin(File::open(world.path("signed")).unwrap());
    let output = command.args(args).output().expect("ssh-keygen is needed; install the OpenSSH client");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
async fn ssh_keygen_accepts_our_signatures_and_keys() {
    let world = World::new();
    let a = world.join("a").await;
    assert!(a.signers().trust("a", &a.keygen().unwrap().public()).unwrap());
    assert!(!a.signers().trust("a", &a.keygen().unwrap().public()).unwrap());
    assert!(a.signers().trust("*", &a.keygen().unwrap().public()).is_err());
    let mut task = Envelope::new("a", "b", Kind::Task, "修正 🐛", "é \"q\" \\ \t\n\u{7f}\u{2028}");
    task.dispatch = Some(Box::new(json!({"runtime": "codex", "repo": "/專案"})));
    let mut json: Value = serde_json::from_str(a.seal(task).unwrap().text()).unwrap();
    fs::write(world.path("sig"), json.as_object_mut().unwrap().remove("sig").unwrap().as_str().unwrap()).unwrap();
    json.sort_all_objects();
    fs::write(world.path("signed"), json.to_string()).unwrap();

    let signers = a.signers().path().display().to_string();
    ssh_keygen(&world, &["-Y", "verify", "-f", &signers, "-I", "a", "-n", "agent-relay", "-s", "sig"]);
    let public = ssh_keygen(&world, &["-y", "-f", a.key_path().to_str().unwrap()]);
    assert_eq!(public.trim(), a.keygen().unwrap().public());
}

#[tokio::test]
async fn we_accept_the_signatures_of_ssh_keygen() {
    let world = World::new();
    let b = world.join("b").await;
    let signed = r#"{"body":"信\n🐛","created_at":"2027-01-02T03:04:05+08:00","from":"a","id":"m1","kind":"note","later":{"a":[1e-07,null],"é":true},"schema":"agent-relay/envelope@1","subject":"s","to":"b"}"#;
    fs::write(world.path("signed"), signed).unwrap();
    ssh_keygen(&world, &["-q", "-t", "ed25519", "-N", "", "-f", "key"]);
    let mail = |namespace: &str, later: &str| {
        let sig = json!(ssh_keygen(&world, &["-Y", "sign", "-q", "-f", "key", "-n", namespace]));
        Mail::try_from(format!(
            r#"{{"schema": "agent-relay/envelope@1", "sig": {sig}, "id": "m1", "to": "b", "from": "a", "kind": "note",
                "subject": "s", "body": "\u4fe1\n\ud83d\udc1b", "created_at": "2027-01-02T03:04:05+08:00",
                "later": {{"é": {later}, "a": [ 1e-07, null ]}} }}"#
        ))
        .unwrap()
    };
    let public = fs::read_to_string(world.path("key.pub")).unwrap();
    let problem = |mail: Mail| b.signers().verify(&mail).unwrap_err().to_string();

    b.signers().trust("c", &public).unwrap();
    assert!(problem(mail("agent-relay", "true")).contains("not trusted for a"));
    b.signers().trust("a", &public).unwrap();
    b.signers().verify(&mail("agent-relay", "true")).unwrap();
    assert!(problem(mail("agent-relay", "false")).contains("altered"));
    assert!(problem(mail("git", "true")).contains("does not match"));
}

#[tokio::test]
async fn a_damaged_envelope_is_refused_or_fails_its_signature() {
    let world = World::new();
    let a = world.join("a").await;
    a.signers().trust("a", &a.keygen().unwrap().public()).unwrap();
    let mut task = Envelope::new("a", "b", Kind::Task, "修正", "Do it.");
    task.dispatch = Some(Box::new(json!({"runtime": "codex", "repo": "/r", "paths": ["src/"], "timeout_minutes": 5})));
    let mut question = Envelope::new("a", "b", Kind::Question, "Which?", "");
    question.question = serde_json::from_value(json!({"options": ["A=one", "B=two"], "recommend": "A"})).unwrap();
    for envelope in [task, question] {
        let sealed: Value = serde_json::from_str(a.seal(envelope).unwrap().text()).unwrap();
        for json in muster_testkit::fuzz::damaged(sealed.clone()) {
            let holds = Mail::try_from(json.to_string()).is_ok_and(|mail| a.signers().verify(&mail).is_ok());
            assert_eq!(holds, json == sealed, "{json}");
        }
    }
}
