use muster_protocol::link::GcGoal;
use muster_protocol::{NoteFile, Published, Unsnapping};

use super::*;

impl Fixture {
    async fn deliver(&self, merged: &str, published: Option<&Published>) -> Published {
        let head = self.ws.delivery(merged, published, None).await.unwrap().head.unwrap();
        self.ws.publish("muster/work", published, &head).await.unwrap()
    }

    async fn unsnap(&self, merged: &str) -> Delivery {
        let start = self.ws.context.snapshot_of.clone().unwrap();
        let terms = Unsnapping { start, target: Some("main".into()), allowed: vec![] };
        self.ws.delivery(merged, None, Some(&terms)).await.unwrap()
    }

    async fn candidate(&self, published: &Published) -> Candidate {
        match self.ws.prepare_accept(published, "main", AcceptStyle::KeepCommit, "Merge").await.unwrap() {
            Acceptance::Ready(candidate) => candidate,
            other => panic!("{other:?}"),
        }
    }
}

#[tokio::test]
async fn the_branch_moves_only_if_it_is_musters_and_is_not_checked_out() {
    let f = Fixture::new(&[("a", "1")]).await;
    f.repo.git(&["branch", "muster/work"]);
    let (one, two) = (f.work(&f.base, "echo > one").await, f.work(&f.base, "echo > two").await);
    let first = f.deliver(&one, None).await;
    assert_eq!(first.branch, "muster/work-2");
    assert_eq!(f.deliver(&two, None).await.branch, first.branch, "a crash before the report must not lose the name");

    f.repo.git(&["switch", "-q", &first.branch]);
    let moved = f.deliver(&one, Some(&Published { head: two.clone(), ..first })).await;
    assert_eq!((moved.branch.as_str(), f.repo.head()), ("muster/work-3", two));
    assert_eq!(f.repo.git(&["rev-parse", "muster/work"]), f.base);
    assert_eq!(f.ws.delivery(&f.base, None, None).await.unwrap().head, None);
}

#[tokio::test]
async fn a_persons_commits_and_the_notes_survive_rework_and_rejected_work_does_not() {
    let f = Fixture::new(&[("a", "1")]).await;
    let rejected = f.work(&f.base, "echo > rejected").await;
    let notes = |path: &str| vec![NoteFile { path: path.into(), text: "text".into() }];
    let mut published = f.deliver(&rejected, None).await;
    for path in ["memory/old.md", "progress.md", "progress.md"] {
        published = f.ws.persist(&published, "docs/task/x", notes(path), MESSAGE).await.unwrap();
    }
    assert_eq!(f.repo.git(&["rev-list", "--count", &published.head]), "4");
    assert!(f.ws.persist(&published, "docs/task/x", notes("../../../a"), MESSAGE).await.is_err());
    sh(f.repo.path(), "git switch -q muster/work; echo > mine; git add .; git commit -qm Mine; git switch -q main")
        .await;

    for name in ["redone", "again"] {
        published = f.deliver(&f.work(&f.base, &format!("echo > {name}")).await, Some(&published)).await;
        let mut expected = ["a", "docs/task/x/progress.md", "mine", name];
        expected.sort_unstable();
        assert_eq!(f.repo.files(&published.branch), expected);
        assert!(!f.ws.repo.contains(&published.head, &rejected).unwrap());
    }
    assert_eq!(f.repo.git(&["log", "-1", "--format=%s", "muster/work"]), "Mine");

    let clash = f.ws.delivery(&f.work(&f.base, "echo other > mine").await, Some(&published), None).await.unwrap();
    assert!(clash.notes[0].contains("\"Mine\" conflicts") && clash.notes[0].contains("refs/muster/goal/person/"));
}

#[tokio::test]
async fn a_snapshot_of_uncommitted_work_is_built_on_and_never_delivered() {
    let repo = Repo::with_files(&[("a", "1\n"), ("b", "1\n")]);
    repo.write("a", "dirty\n").write("b", "half\n").write("untracked", "x").write("node_modules/x", "x");
    let status = repo.git(&["status", "--porcelain"]);
    let f = Fixture::of(repo, ProjectConfig::default(), true).await;
    assert_eq!(f.repo.files(&f.base), ["a", "b", "untracked"]);
    assert_eq!(f.repo.git(&["status", "--porcelain"]), status);

    let merged = f.work(&f.work(&f.base, "grep -q dirty a; echo > c").await, "echo whole > b").await;
    let delivery = f.unsnap(&merged).await;
    let head = delivery.head.unwrap();
    assert_eq!(f.repo.files(&head), ["a", "b", "c"]);
    assert_eq!((f.repo.show(&head, "a"), f.repo.show(&head, "b")), ("1\n".into(), "whole\n".into()));
    assert_eq!(f.repo.git(&["rev-parse", &format!("{head}~2")]), f.repo.head());
    assert!(delivery.tested == merged && delivery.entangled == ["b".to_owned()].into());
    assert_eq!(f.unsnap(&f.base).await.head, None);
}

#[tokio::test]
async fn of_uncommitted_work_only_a_passage_that_was_rewritten_is_delivered() {
    let repo = Repo::with_files(&[("a", "top\n2\n3\n4\n5\n6\nend\n")]);
    repo.write("a", "private\n2\n3\n4\n5\n6\nhalf\n");
    let f = Fixture::of(repo, ProjectConfig::default(), true).await;
    let merged = f.work(&f.base, "sed -i.old s/half/whole/ a; rm a.old").await;
    let head = f.unsnap(&merged).await.head.unwrap();
    assert_eq!(f.repo.show(&head, "a"), "top\n2\n3\n4\n5\n6\nwhole\n");
}

#[tokio::test]
async fn every_way_of_taking_uncommitted_lines_along_is_found() {
    const FUNCTION: &str = "fn unfinished() {\n    let key = read_the_private_key();\n}\n";
    let long = "1\n2\n3\n4\n5\n6\n7\n8\n9\n";
    let repo = Repo::with_files(&[("a", "1\n"), ("lib.rs", "// Top.\n"), ("old", long)]);
    repo.write("a", "dirty\n").write("draft", "private\n").write("lib.rs", format!("// Top.\n{FUNCTION}"));
    repo.git(&["mv", "old", "new"]);
    repo.write("new", format!("{long}half\n")).write("picture", "\0private");
    let f = Fixture::of(repo, ProjectConfig::default(), true).await;
    for (steps, entangled) in [
        (&["echo more >> draft"][..], &["draft"][..]),
        (&["mv draft final"], &["final"]),
        (&["chmod +x draft"], &["draft"]),
        (&["echo more >> a", "echo dirty > a; echo > b"], &["a"]),
        (&["cp draft copy; cp picture icon"], &["copy", "icon"]),
        (&["(echo mod m; tail -3 lib.rs | sed 's/^/  /') > m.rs; echo // Top. > lib.rs"], &["m.rs"]),
        (&["echo rest >> new"], &["old"]),
        (&["rm a draft; echo '}' > other.rs"], &[]),
    ] {
        let mut merged = f.base.clone();
        for step in steps {
            merged = f.work(&merged, step).await;
        }
        assert_eq!(Vec::from_iter(f.unsnap(&merged).await.entangled), entangled, "{steps:?}");
    }
}

#[tokio::test]
async fn accept_never_overwrites_uncommitted_files_or_a_target_that_moved() {
    let f = Fixture::new(&[("a", "1"), ("b", "1")]).await;
    let published = f.deliver(&f.work(&f.base, "printf 2 > a; echo > new").await, None).await;
    let stale = f.candidate(&published).await;
    assert_eq!(stale.commit, published.head);
    let tip = f.repo.write(".gitignore", "new\n").commit("Meanwhile");
    assert!(f.ws.advance(&stale).await.unwrap_err().to_string().contains("moved"));

    f.repo.git(&["config", "merge.autoStash", "true"]);
    let candidate = f.candidate(&published).await;
    for (file, undo) in [("a", "git checkout -q a"), ("new", "rm new")] {
        f.repo.write(file, "mine");
        assert!(f.ws.advance(&candidate).await.unwrap_err().to_string().contains("in the way"));
        assert_eq!((f.repo.read(file), f.repo.head()), ("mine".into(), tip.clone()));
        sh(f.repo.path(), undo).await;
    }
    f.repo.write("b", "mine");
    f.ws.advance(&candidate).await.unwrap();
    assert_eq!((f.repo.read("a"), f.repo.read("b")), ("2".into(), "mine".into()));
    assert!(matches!(
        f.ws.prepare_accept(&published, "main", AcceptStyle::KeepCommit, "").await.unwrap(),
        Acceptance::Already
    ));
}

#[tokio::test]
async fn conflicts_are_predicted_and_a_squash_by_hand_counts_as_merged() {
    let f = Fixture::new(&[("a", "1")]).await;
    let published = f.deliver(&f.work(&f.work(&f.base, "echo 2 > a").await, "echo > b").await, None).await;
    let state = async || f.ws.branch_state(&published, Some("main")).await.unwrap();
    f.repo.write("a", "other").commit("Clash");
    assert_eq!((state().await.merged, state().await.conflicts), (false, vec!["a".into()]));
    assert!(matches!(
        f.ws.prepare_accept(&published, "main", AcceptStyle::KeepCommit, "").await.unwrap(),
        Acceptance::Conflict(_)
    ));

    sh(f.repo.path(), "git reset -q --hard HEAD~; git merge --squash muster/work; git commit -qm Squash").await;
    assert!(state().await.merged);
    f.repo.write("a", "edited later").commit("Later");
    f.repo.git(&["branch", "-D", "muster/work"]);
    assert_eq!((state().await.merged, state().await.tip), (true, None));
}

#[tokio::test]
async fn gc_removes_only_what_is_merged_and_only_when_told() {
    let f = Fixture::new(&[("a", "1")]).await;
    let published = f.deliver(&f.work(&f.base, "echo > b").await, None).await;
    let lent = f.acquire(&published.head).await.lend().await.unwrap();
    sh(&lent, "echo > mine").await;
    let idle = f.look(&f.base, "pwd").await;
    let context = (*f.ws.context).clone();
    let goal = GcGoal { context, published: Some(published.clone()), target: Some("main".into()), whole: true };
    let gc = async |apply| f.all.gc(vec![goal.clone()], apply).await.unwrap().items;

    assert_eq!(gc(false).await.iter().filter(|item| item.kept.is_some()).count(), 2);
    assert!(Path::new(&idle).exists());
    gc(true).await;
    assert!(!Path::new(&idle).exists() && lent.exists() && f.is_kept(&published.head));

    f.repo.git(&["switch", "-q", "--detach", &published.branch]);
    f.all.gc(vec![GcGoal { target: None, ..goal.clone() }], true).await.unwrap();
    f.repo.git(&["switch", "-q", "main"]);
    f.repo.git(&["branch", "--force", &published.branch, "main"]);
    gc(true).await;
    assert!(f.is_kept(&published.head), "neither a look at the work nor a reset of its branch merges it");
    f.repo.git(&["branch", "--force", &published.branch, &published.head]);

    f.repo.git(&["merge", "-q", &published.branch]);
    sh(&lent, "rm mine").await;
    f.all.gc(vec![GcGoal { whole: false, ..goal.clone() }], true).await.unwrap();
    assert!(f.is_kept(&published.head), "a subtask that was not delivered has no other copy");
    let left_out = f.ws.keep("person", &f.repo.git(&["commit-tree", "HEAD^{tree}", "-m", "Mine"])).unwrap();
    gc(true).await;
    f.repo.git(&["update-ref", "-d", &left_out, &f.repo.git(&["rev-parse", "--verify", &left_out])]);
    gc(true).await;
    assert_eq!(f.repo.git(&["for-each-ref", "--format=%(refname)"]), "refs/heads/main");
    assert_eq!(f.repo.git(&["worktree", "list"]).lines().count(), 1);
}
