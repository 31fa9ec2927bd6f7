use muster_host::git::{self, Git, GitError};
use muster_host::home::Home;
use muster_host::{disk, ports};

#[test]
fn a_second_owner_is_told_who_has_the_home() {
    let scratch = tempfile::tempdir().unwrap();
    let home = Home::at(scratch.path().join("home")).unwrap();
    let lock = home.lock("server").unwrap();
    let refusal = home.lock("server").unwrap_err().to_string();
    assert!(refusal.contains(&format!("process {}", std::process::id())), "{refusal}");
    assert_eq!(home.holder("server").unwrap().pid, std::process::id());
    drop(lock);
    assert_eq!(home.holder("server"), None);
    home.lock("server").unwrap();
}

#[test]
fn a_full_disk_is_recognised() {
    assert!(disk::is_full(&std::fs::write("/dev/full", "x").unwrap_err()));
    assert!(!disk::is_full(&std::fs::read("/no/such/file").unwrap_err()));
}

#[test]
fn emptying_a_folder_never_follows_a_link_in_its_place() {
    let scratch = tempfile::tempdir().unwrap();
    let [mine, temp] = ["mine", "temp"].map(|name| scratch.path().join(name));
    std::fs::create_dir(&mine).unwrap();
    std::os::unix::fs::symlink(&mine, &temp).unwrap();
    assert!(!disk::is_empty(&temp));
    std::fs::write(mine.join("precious"), "").unwrap();
    disk::empty(&temp).unwrap();
    assert!(disk::is_empty(&temp) && mine.join("precious").exists());
}

#[test]
fn reserved_ports_are_distinct() {
    let (first, second) = (ports::reserve(20).unwrap(), ports::reserve(20).unwrap());
    assert_eq!(first.iter().chain(second.iter()).collect::<std::collections::BTreeSet<_>>().len(), 40);
}

#[tokio::test]
async fn git_failures_name_their_cause() {
    git::check_version().unwrap();
    let scratch = tempfile::tempdir().unwrap();
    assert!(matches!(git::top_level(scratch.path()), Err(GitError::NoRepository(_))));
    let failure = Git::new(scratch.path()).command(["status"]).text().await.unwrap_err().to_string();
    assert!(failure.starts_with("`git status` failed: fatal: not a git repository"), "{failure}");
}

#[tokio::test]
async fn the_ssh_that_git_starts_may_not_ask_at_the_terminal() {
    let fetch = Git::new("/").command(["ls-remote", "host.invalid:repo"]);
    let fetch = fetch.env("GIT_SSH_COMMAND", "echo askpass=$SSH_ASKPASS_REQUIRE >&2; false");
    assert!(fetch.output().await.unwrap().stderr.contains("askpass=force"));
}
