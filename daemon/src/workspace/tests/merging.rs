use muster_protocol::{Resolution, Saved};

use super::*;

#[tokio::test]
async fn equal_merges_give_one_commit_and_contained_heads_are_dropped() {
    let f = Fixture::new(&[("a", "1")]).await;
    let (one, two) = (f.work(&f.base, "echo > one").await, f.work(&f.base, "echo > two").await);
    let three = f.work(&one, "echo > three").await;
    assert_eq!(f.merge(&[]).await, Merged::Clean(f.base.clone()));
    assert_eq!(f.merge(&[&one, &three, &f.base, &three]).await, Merged::Clean(three.clone()));

    let Merged::Clean(merged) = f.merge(&[&one, &two, &three]).await else { panic!("a conflict") };
    assert_eq!(f.parents(&merged), format!("{two} {three}"));
    f.repo.git(&["config", "user.name", "Someone Else"]);
    assert_eq!(f.merge(&[&two, &three]).await, Merged::Clean(merged));
}

#[tokio::test]
async fn a_conflict_is_settled_once_and_only_in_its_own_files() {
    let f = Fixture::new(&[("a", "0\n"), ("big", "1000 lines\n"), ("web/package-lock.json", "0\n")]).await;
    let side = |text| format!("echo {text} | tee a > web/package-lock.json; echo '* merge=union' > .gitattributes");
    let (one, two) = (f.work(&f.base, &side(1)).await, f.work(&f.base, &side(2)).await);
    let Merged::Conflict(conflict) = f.merge(&[&one, &two]).await else { panic!("an agent's attributes were obeyed") };
    let resolving = f.ws.begin_resolution(&conflict).await.unwrap();
    assert_eq!((&resolving.files[..], resolving.locks[0].folder.as_str()), (&["a".to_owned()][..], "web"));

    let refusal = async |saved| f.ws.finish_resolution(&resolving, saved).await.unwrap_err().to_string();
    assert!(refusal(None).await.contains("a still has conflict markers"));
    assert!(refusal(Some(f.work(&resolving.start, "echo 3 > a; rm big").await)).await.ends_with("so did: big"));
    assert!(f.ws.given_resolution(&conflict, &one).await.unwrap_err().to_string().contains(&two));

    let worktree = f.acquire(&resolving.start).await;
    sh(worktree.path(), "echo 3 | tee a > web/package-lock.json").await;
    worktree.restore(vec![resolving.locks[0].path.clone()]).await.unwrap();
    let commit = f.ws.finish_resolution(&resolving, worktree.save(MESSAGE).await.unwrap()).await.unwrap();
    worktree.release(Leftovers::None).await.unwrap();
    assert_eq!(f.parents(&commit), format!("{one} {two}"));
    assert_eq!(f.repo.show(&commit, "web/package-lock.json"), "1\n");

    let resolutions = vec![Resolution { parents: conflict.parents, commit }];
    let later = f.work(&two, "echo > later").await;
    let merge = |heads| Merge { heads, resolutions: resolutions.clone() };
    let Merged::Clean(merged) = f.ws.merge(&merge(vec![one.clone(), later])).await.unwrap() else { panic!("twice") };
    assert_eq!((f.repo.show(&merged, "a"), f.repo.show(&merged, "later")), ("3\n".into(), "\n".into()));
    assert_eq!(f.ws.merge(&merge(vec![one.clone()])).await.unwrap(), Merged::Clean(one));
}

#[tokio::test]
async fn rework_starts_from_its_own_files_on_the_new_input_without_the_old_one() {
    let f = Fixture::new(&[("a", "0\n")]).await;
    let rejected = f.work(&f.base, "echo > rejected").await;
    let saved = Saved { commit: f.work(&rejected, "echo mine > a").await, input: rejected };
    let (fixed, clashing) = (f.work(&f.base, "echo > fixed").await, f.work(&f.base, "echo theirs > a").await);

    let worktree = f.acquire(&fixed).await;
    assert!(worktree.carry(&saved).await.unwrap());
    let commit = worktree.save(MESSAGE).await.unwrap().unwrap();
    assert_eq!((f.parents(&commit), f.repo.show(&commit, "a")), (fixed, "mine\n".into()));
    assert_eq!(f.repo.files(&commit), ["a", "fixed"]);
    worktree.release(Leftovers::None).await.unwrap();

    let worktree = f.acquire(&clashing).await;
    assert!(!worktree.carry(&saved).await.unwrap());
    assert_eq!(sh(worktree.path(), "cat a").await, "theirs");
    worktree.release(Leftovers::Discard).await.unwrap();
}

#[tokio::test]
async fn diffs_find_renames_and_cut_only_what_is_too_large() {
    let f = Fixture::new(&[("old name", "a long enough line\n"), ("gone", "1\n")]).await;
    let commit = f.work(&f.base, "mv 'old name' 新; rm gone; seq 200000 > large").await;
    let changes = f.ws.changes(&f.base, &commit).await.unwrap();
    let paths: Vec<_> = changes.iter().map(|change| (change.old_path.as_deref(), change.new_path.as_deref())).collect();
    assert_eq!(paths, [(Some("gone"), None), (None, Some("large")), (Some("old name"), Some("新"))]);

    let diff = f.ws.diff(&f.base, &commit).await.unwrap();
    let files: Vec<_> =
        diff.files.iter().map(|file| (file.path.as_str(), file.added, file.removed, file.truncated)).collect();
    assert_eq!(files, [("gone", 0, 1, false), ("large", 200_000, 0, true), ("新", 0, 0, false)]);
    assert!(f.ws.patch(&f.base, &commit).await.unwrap().contains("+200000\n"));

    let partial = f.ws.overlay(&f.base, &commit, vec!["gone".into(), "large".into()]).await.unwrap();
    assert_eq!(f.repo.files(&partial), ["large", "old name"]);
}
