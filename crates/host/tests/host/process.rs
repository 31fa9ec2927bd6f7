use std::time::Duration;

use muster_host::lines::Lines;
use muster_host::process::{Child, Command, Exit, Pipe, SpawnError};
use muster_testkit::{is_alive, wait_until};
use tokio::io::AsyncWriteExt;

/// Prints the ids of a plain child, and of an orphan in a session of its own.
const FAMILY: &str = "sleep 300 & echo $!; (setsid sh -c 'echo $$; exec sleep 300' &)";

async fn pids(child: &mut Child, count: usize) -> (Vec<u32>, Lines<Pipe>) {
    let mut lines = Lines::new(child.stdout.take().unwrap());
    let mut pids = Vec::new();
    for _ in 0..count {
        pids.push(lines.next().await.unwrap().unwrap().text().parse().unwrap());
    }
    assert!(pids.iter().all(|pid| is_alive(*pid)));
    (pids, lines)
}

async fn family(script: &str) -> (Child, Vec<u32>, Lines<Pipe>) {
    let mut child = Command::shell(script).spawn().await.unwrap();
    let (pids, lines) = pids(&mut child, 2).await;
    (child, pids, lines)
}

fn all_gone(pids: &[u32]) -> bool {
    pids.iter().all(|pid| !is_alive(*pid))
}

#[tokio::test]
async fn a_finished_command_takes_its_descendants_along_and_does_not_wait_for_their_pipes() {
    let (mut child, pids, mut lines) = family(&format!("{FAMILY}; read go; exit 3")).await;
    child.feed("go\n");
    assert_eq!(child.wait().await, Exit::Code(3));
    assert!(all_gone(&pids));
    assert_eq!(lines.next().await.unwrap(), None);
}

#[tokio::test]
async fn output_ends_with_the_command_even_if_an_outsider_holds_the_pipe() {
    let mut child = Command::shell("read go; echo last").spawn().await.unwrap();
    let _outsider = std::fs::File::options().write(true).open(format!("/proc/{}/fd/1", child.pid())).unwrap();
    assert_eq!(child.output(b"go\n", 100).await.stdout.to_string(), "last\n");
}

#[tokio::test]
async fn a_kill_ends_one_tree_and_nothing_else() {
    let mut bystander = std::process::Command::new("sleep").arg("300").spawn().unwrap();
    let (victim, victims, _output) = family(&format!("{FAMILY}; wait")).await;
    let (neighbour, neighbours, _output) = family(&format!("{FAMILY}; wait")).await;

    assert_eq!(victim.kill().await, Exit::Signal(libc::SIGTERM));
    let spared = bystander.try_wait().unwrap().is_none();
    bystander.kill().unwrap();
    bystander.wait().unwrap();
    assert!(all_gone(&victims) && spared && neighbours.iter().all(|pid| is_alive(*pid)));
    neighbour.kill().await;
}

#[tokio::test]
async fn a_tree_that_ignores_sigterm_is_killed() {
    let (child, pids, _output) = family(&format!("trap '' TERM; {FAMILY}; wait")).await;
    assert_eq!(child.kill().await, Exit::Signal(libc::SIGKILL));
    assert!(all_gone(&pids));
}

#[tokio::test(flavor = "multi_thread")]
async fn dropping_a_child_ends_its_tree() {
    let (child, pids, _output) = family(&format!("{FAMILY}; wait")).await;
    drop(child);
    wait_until("the tree is gone", || all_gone(&pids));
}

#[test]
fn the_tree_ends_when_its_owner_vanishes_without_a_word() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (child, pids, _output) = runtime.block_on(family(&format!("trap '' TERM; {FAMILY}; wait")));
    std::mem::forget(child);
    drop(runtime);
    wait_until("the tree is gone", || all_gone(&pids));
}

#[tokio::test]
async fn a_command_does_not_outlive_a_supervisor_that_was_killed() {
    let (mut child, pids, _output) = family("sleep 300 & echo $!; echo $$; read go; kill -9 $PPID; wait").await;
    child.feed("go\n");
    assert!(!child.wait().await.success());
    wait_until("the tree is gone", || all_gone(&pids));
}

#[tokio::test]
async fn a_service_that_backgrounds_itself_lingers_until_it_is_killed() {
    let mut child = Command::shell(FAMILY).linger().spawn().await.unwrap();
    assert!(child.wait().await.success());
    let (pids, _output) = pids(&mut child, 2).await;
    child.kill().await;
    assert!(all_gone(&pids));
}

#[tokio::test]
async fn a_long_conversation_works_both_ways_and_can_be_interrupted() {
    let mut child = Command::new("cat").spawn().await.unwrap();
    let (mut stdin, mut lines) = (child.stdin.take().unwrap(), Lines::new(child.stdout.take().unwrap()));
    for word in ["one", "two"] {
        stdin.write_all(format!("{word}\r\n").as_bytes()).await.unwrap();
        assert_eq!(lines.next().await.unwrap().unwrap().text(), word);
    }
    child.interrupt();
    assert_eq!(child.wait().await, Exit::Signal(libc::SIGINT));
}

#[tokio::test]
async fn a_large_input_arrives_whole_and_need_not_be_read() {
    let input = vec![b'x'; 3 << 20];
    let counted = Command::from_argv(["wc", "-c"]).output(&input, 100).await.unwrap();
    assert_eq!(counted.stdout.to_string().trim(), input.len().to_string());
    assert!(Command::new("true").output(&input, 100).await.unwrap().exit.success());
}

#[tokio::test]
async fn a_request_larger_than_a_socket_buffer_arrives_whole() {
    let words = vec!["y".repeat(100_000); 6];
    let output = Command::from_argv(["sh", "-c", "printf %s \"$@\" | wc -c", "sh"]).args(words).output(b"", 100).await;
    assert_eq!(output.unwrap().stdout.to_string().trim(), "600000");
}

#[tokio::test]
async fn the_environment_is_an_allow_list_and_never_has_the_token() {
    assert!(std::env::var_os("CARGO_MANIFEST_DIR").is_some(), "the test needs a variable that is not allowed");
    let output = Command::new("env").env("ASKED", "a=b").env("MUSTER_TOKEN", "secret").output(b"", 1 << 20).await;
    let output = output.unwrap().stdout.to_string();
    let names = output.lines().filter_map(|line| line.split('=').next());
    assert_eq!(names.filter(|name| !muster_host::env::is_allowed(name)).collect::<Vec<_>>(), ["ASKED"]);
    assert!(output.contains("ASKED=a=b\n") && output.lines().any(|line| line.starts_with("PATH=")));
    assert!(["HOME", "USER", "LOGNAME", "HTTPS_PROXY"].into_iter().all(muster_host::env::is_allowed));
    assert!(!["CLAUDECODE", "ANTHROPIC_API_KEY", "SSH_AUTH_SOCK"].into_iter().any(muster_host::env::is_allowed));
}

#[tokio::test]
async fn a_command_that_cannot_start_says_why() {
    let missing = Command::new("no-such-program").spawn().await.unwrap_err();
    assert!(matches!(missing, SpawnError::NotFound { .. }) && missing.to_string().contains("no-such-program"));
    let unrunnable = Command::new("/etc/passwd").spawn().await.unwrap_err();
    assert!(unrunnable.to_string().contains("Permission denied"), "{unrunnable}");
    let nul = Command::new("echo").arg("a\0b").spawn().await.unwrap_err();
    assert!(nul.to_string().contains("NUL"), "{nul}");
}

#[tokio::test]
async fn a_silent_grandchild_that_computes_counts_as_activity() {
    let child = Command::shell("(setsid sh -c 'while :; do :; done' &); sleep 300").spawn().await.unwrap();
    let before = child.cpu_time();
    wait_until("the counter moves", || child.cpu_time() > before + Duration::from_millis(30));
    assert!(!child.kill().await.success());
}

#[tokio::test]
async fn lines_survive_any_bytes_and_any_length() {
    let script = r"printf 'a\377\000b\n'; head -c 30000000 /dev/zero; printf '\n\nlast'";
    for (limit, kept, dropped) in [(muster_host::lines::MAX_LINE, 30_000_000, 0), (1000, 1000, 29_999_000)] {
        let mut child = Command::shell(script).spawn().await.unwrap();
        let mut lines = Lines::with_limit(child.stdout.take().unwrap(), limit);
        assert_eq!(lines.next().await.unwrap().unwrap().text(), "a\u{fffd}\0b");
        let long = lines.next().await.unwrap().unwrap();
        assert_eq!((long.bytes.len(), long.dropped), (kept, dropped));
        assert_eq!(lines.next().await.unwrap().unwrap().text(), "");
        assert_eq!(lines.next().await.unwrap().unwrap().text(), "last");
        assert_eq!(lines.next().await.unwrap(), None);
    }
}

#[tokio::test]
async fn captured_output_keeps_its_start_and_end_in_order() {
    let output =
        Command::shell("printf start; head -c 100000 /dev/zero; printf _end_ >&2").merge_stderr().output(b"", 10);
    assert_eq!(output.await.unwrap().stdout.to_string(), "start\n[100000 bytes left out]\n_end_");
}
