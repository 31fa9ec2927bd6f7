//! What keeps a long run from exhausting a reader, and its work from vanishing with a temporary folder.

use std::path::Path;

use muster_testkit::Repo;

#[test]
fn a_large_transcript_comes_in_pages_of_bounded_size() {
    let muster = crate::muster();
    muster.up();
    let plan = r"subtasks: [{key: a, workspace: none, run: 'head -c 7000000 /dev/zero | tr \\0 x >&2'}]";
    let goal = muster.run_plan(Repo::new(), plan).success().json();
    let (task, api) = (goal["subtasks"][0]["task"].as_str().unwrap(), muster.api());
    let page = |after: u64| api.get(&format!("/api/v1/tasks/{task}/transcript?limit=5000&after={after}"));

    let first = page(0);
    assert!(first.body.len() < 5 << 20, "a page of {} bytes", first.body.len());
    let first = first.ok();
    let read = first["entries"].as_array().unwrap().len() as u64;
    assert!(Some(read) < first["total"].as_u64());
    assert_eq!(page(read).ok()["entries"].as_array().unwrap().last().unwrap()["n"], first["total"]);
}

#[test]
fn worktrees_are_in_the_home_and_the_work_is_in_the_repository() {
    let (muster, repo) = (crate::muster(), Repo::new());
    let up = muster.up();
    let goal = muster.run_plan(&repo, "subtasks: [{key: a, run: 'pwd -P | tee a.txt'}]").success().json();
    let worktree = goal["subtasks"][0]["result"].as_str().unwrap().trim();
    assert!(Path::new(worktree).starts_with(muster.home()), "{worktree}");

    up.interrupt().success();
    for folder in [muster.root().join("tmp"), muster.home()] {
        muster_host::disk::remove(&folder).unwrap();
    }
    assert_eq!(repo.show(goal["branch"].as_str().unwrap(), "a.txt").trim(), worktree);
}
