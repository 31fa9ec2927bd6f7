//! Output that goes to a pipe or a log, with no person at a terminal.

use muster_testkit::Repo;
use serde_json::json;

#[test]
fn a_piped_diff_applies_whatever_the_files_hold() {
    let (muster, repo) = (crate::muster(), Repo::new());
    muster.up();
    for (file, content) in [("binary", r"printf 'a\0b'"), ("latin", r"printf 'caf\351\n'"), ("large", "seq 200000")] {
        let plan = json!({"subtasks": [{"key": file, "run": format!("{content} > {file}")}]});
        let goal = muster.run_plan(&repo, &plan.to_string()).success().json();
        let apply =
            ["-c", r#""$0" diff "$1" | git apply --index"#, env!("CARGO_BIN_EXE_muster"), goal["id"].as_str().unwrap()];
        muster.spawn(muster.program("sh").args(apply).current_dir(&repo)).wait().success();
        repo.git(&["diff", "--cached", "--exit-code", goal["branch"].as_str().unwrap(), "--", file]);
    }
}
