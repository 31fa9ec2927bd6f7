use std::fs;
use std::os::unix::fs::symlink;

use jiff::SignedDuration;
use muster_relay::{Answer, Envelope, Kind, Question, RepoKey, State};

use crate::{World, git, note, post, subjects};

#[tokio::test]
async fn concurrent_senders_lose_and_repeat_nothing() {
    let world = World::new();
    let reader = world.join("reader").await;
    let mut homes = Vec::new();
    for name in ["a", "b", "c"] {
        homes.push(world.join(name).await);
    }
    let mut senders = tokio::task::JoinSet::new();
    for (number, home) in homes.into_iter().cycle().take(9).enumerate() {
        senders.spawn(async move { post(&home, note(home.name(), "reader", &number.to_string())).await });
    }
    senders.join_all().await;
    let mut received = subjects(&reader, &State::ALL).await;
    received.sort();
    assert_eq!(received, ["0", "1", "2", "3", "4", "5", "6", "7", "8"]);
}

#[tokio::test]
async fn offline_mail_waits_and_stays_unread_when_the_folder_was_emptied() {
    let world = World::new();
    let (a, b) = (world.join("a").await, world.join("b").await);
    let first = post(&a, note("a", "b", "first")).await;
    assert_eq!(subjects(&b, &[State::New]).await, ["first"]);
    let store = b.store().await.unwrap();
    store.advance("b", &first.id, State::Done).unwrap();
    store.sync().await.unwrap();
    drop(store);

    fs::rename(world.path("remote.git"), world.path("away")).unwrap();
    let store = a.store().await.unwrap();
    a.send(&store, note("a", "b", "second"), None).unwrap();
    assert!(store.sync().await.is_err());
    fs::rename(world.path("away"), world.path("remote.git")).unwrap();
    store.sync().await.unwrap();

    assert_eq!(subjects(&b, &[State::New]).await, ["second"]);
    assert_eq!(subjects(&b, &[State::Done]).await, ["first"]);
}

#[tokio::test]
async fn faulty_files_are_skipped_with_a_reason() {
    let world = World::new();
    let b = world.join("b").await;
    let good = post(&b, note("a", "b", "good")).await;
    let done = post(&b, note("a", "b", "done")).await;
    let store = b.store().await.unwrap();
    store.advance("b", &done.id, State::Done).unwrap();
    let new = b.store_path().join("mailboxes/b/new");
    let (stray, marked) = (note("a", "c", "stray").seal(None).unwrap(), note("a", "b", "marked").seal(None).unwrap());
    for (name, text) in [
        (&*format!("{}.json", marked.id), format!("\u{feff}{}", marked.text().replace('\n', "\r\n"))),
        (&format!("{}.json", done.id), done.text().into()),
        (&format!("{}.json", stray.id), stray.text().into()),
        ("renamed.json", good.text().into()),
        ("broken.json", "{".into()),
        ("huge.json", " ".repeat(2 << 20)),
        (".tmp-half", "{".into()),
    ] {
        fs::write(new.join(name), text).unwrap();
    }
    symlink(new.join(format!("{}.json", good.id)), new.join("link.json")).unwrap();

    let listing = store.list("b", &State::OPEN);
    assert_eq!(listing.mail.iter().map(|(_, mail)| &mail.subject).collect::<Vec<_>>(), ["good", "marked"]);
    assert_eq!(listing.skipped.len(), 6);
    for reason in ["repeated", "addressed to c", "its id is 2", "malformed", "1 MiB", "link"] {
        assert!(listing.skipped.iter().any(|file| file.reason.contains(reason)), "{reason}: {:?}", listing.skipped);
    }
    assert!(store.deliver(&done).is_err());
    store.commit_all().await.unwrap();
    assert!(!git(&b.store_path(), &["ls-files"]).contains(".tmp-"));
}

#[tokio::test]
async fn links_and_git_files_in_the_store_divert_no_mail() {
    let world = World::new();
    let a = world.join("a").await;
    let (other, outside) = (world.path("other"), world.path("outside"));
    git(&world.path(""), &["clone", "--quiet", "--branch=mailbox", "remote.git", "other"]);
    fs::create_dir_all(other.join("mailboxes")).unwrap();
    fs::create_dir(&outside).unwrap();
    symlink(&outside, other.join("mailboxes/b")).unwrap();
    fs::write(other.join(".gitignore"), "*.json\n").unwrap();
    fs::write(other.join(".gitattributes"), "*.json text eol=crlf\n").unwrap();
    git(&other, &["add", "--all"]);
    git(&other, &["commit", "--quiet", "--message=odd"]);
    git(&other, &["push", "--quiet"]);

    let b = world.join("b").await;
    assert!(b.store().await.unwrap().list("b", &State::OPEN).skipped[0].reason.contains("link"));
    a.store().await.unwrap().pull().await.unwrap();
    let mail = post(&a, note("a", "b", "through")).await;
    assert_eq!(subjects(&b, &State::OPEN).await, ["through"]);
    assert_eq!(b.store().await.unwrap().get("b", &mail.id).unwrap().1.text(), mail.text());
    assert_eq!(fs::read_dir(outside).unwrap().count(), 0);
}

#[tokio::test]
async fn claims_are_shared_and_a_conflict_over_one_stops_no_mail() {
    let world = World::new();
    let (a, b) = (world.join("a").await, world.join("b").await);
    let (store_a, store_b) = (a.store().await.unwrap(), b.store().await.unwrap());
    let repo = RepoKey::of(&world.repository("app")).unwrap();
    let (src, hour) = (["src/".to_owned()], SignedDuration::from_hours(1));
    let claim = store_a.claim(&repo, "ann", &src, hour).unwrap().unwrap();
    store_a.claim(&repo, "ann", &["docs/".into()], -hour).unwrap().unwrap();
    store_a.sync().await.unwrap();
    store_b.pull().await.unwrap();
    assert_eq!(store_b.claim(&repo, "bo", &["SRC/*.rs".into()], hour).unwrap().unwrap_err()[0].id, claim.id);
    assert!(store_b.claim(&repo, "bo", &["docs/a.md".into()], hour).unwrap().is_ok());
    assert!(store_b.release(&claim.id, "bo", false).is_err());

    store_b.release(&claim.id, "bo", true).unwrap();
    store_b.sync().await.unwrap();
    assert_eq!(store_a.claim(&repo, "ann", &src, hour * 2).unwrap().unwrap().id, claim.id);
    a.send(&store_a, note("a", "b", "still here"), None).unwrap();
    store_a.sync().await.unwrap();
    drop(store_b);
    assert_eq!(subjects(&b, &State::OPEN).await, ["still here"]);
    assert_eq!(git(&a.store_path(), &["status", "--short", "--branch"]), "## mailbox...origin/mailbox");
}

#[tokio::test]
async fn a_rebase_left_open_by_a_crash_is_undone() {
    let world = World::new();
    let (a, b) = (world.join("a").await, world.join("b").await);
    post(&b, note("b", "b", "theirs")).await;
    let store = a.store().await.unwrap();
    a.send(&store, note("a", "b", "ours"), None).unwrap();
    store.commit().await.unwrap();
    drop(store);
    git(&a.store_path(), &["fetch", "--quiet"]);
    git(
        &a.store_path(),
        &["-c", "sequence.editor=sed -i.old s/^pick/edit/", "rebase", "--interactive", "origin/mailbox"],
    );

    a.store().await.unwrap().sync().await.unwrap();
    assert!(!a.store_path().join(".git/rebase-merge").exists());
    assert_eq!(subjects(&b, &State::OPEN).await, ["theirs", "ours"]);
}

#[tokio::test]
async fn several_questions_are_answered_together_or_not_at_all() {
    let world = World::new();
    let b = world.join("b").await;
    let store = b.store().await.unwrap();
    let ask = |options: [&str; 2]| {
        let mut envelope = Envelope::new("a", "b", Kind::Question, "which?", "");
        envelope.question =
            Some(Box::new(Question { options: Some(options.map(Into::into).into()), ..Question::default() }));
        b.send(&store, envelope, None).unwrap().id.clone()
    };
    let ids = [ask(["A=x", "B=y"]), ask(["B=y", "C=z"])];
    assert!(b.answer(&store, &ids, &Answer::new(Some("A"), None)).is_err());
    assert_eq!((store.list("a", &State::ALL).mail.len(), store.list("b", &[State::New]).mail.len()), (0, 2));
    assert_eq!(b.answer(&store, &ids, &Answer::new(Some("B"), None)).unwrap()[1].body, "選擇：B");
    assert!(b.answer(&store, &ids, &Answer::new(Some("B"), None)).unwrap_err().to_string().contains("closed"));
}

#[tokio::test]
async fn gc_takes_only_old_acknowledged_mail() {
    let world = World::new();
    let b = world.join("b").await;
    let store = b.store().await.unwrap();
    for (subject, days, state) in [("old", 20, State::Done), ("open", 20, State::Read), ("fresh", 1, State::Done)] {
        let mut envelope = note("a", "b", subject);
        envelope.created_at -= SignedDuration::from_hours(24 * days);
        store.advance("b", &b.send(&store, envelope, None).unwrap().id, state).unwrap();
    }
    assert!(b.garbage(&store, 7).is_err());
    for item in b.garbage(&store, 14).unwrap() {
        item.remove(&store).await.unwrap();
    }
    drop(store);
    let mut left = subjects(&b, &State::ALL).await;
    left.sort();
    assert_eq!(left, ["fresh", "open"]);
}
