use std::fs;
use std::path::Path;

use muster_host::process::{Command, Output};
use muster_host::sandbox::{Policy, Sandbox, ToolCaches, explain_denial};

async fn run(policy: &Policy, folder: &Path, script: &str) -> Output {
    let command = Command::shell(script).cwd(folder).sandbox(Sandbox::new(policy).unwrap());
    command.merge_stderr().output(b"", 10_000).await.unwrap()
}

#[tokio::test]
async fn only_what_the_policy_allows_can_be_read_or_written() {
    let scratch = tempfile::tempdir().unwrap();
    let root = scratch.path();
    for folder in ["home/work", "material"] {
        fs::create_dir_all(root.join(folder)).unwrap();
    }
    for file in ["home/token", "material/notes", "outside"] {
        fs::write(root.join(file), "text").unwrap();
    }
    let work = root.join("home/work");
    let narrow = Policy::default().hide(root.join("home")).write(&work).read(root.join("material"));
    let allowed = "mkdir -p a b && echo x > a/f && mv a/f b/ && cat ../../material/notes /etc/passwd > /dev/null";
    assert!(run(&narrow, &work, allowed).await.exit.success());

    let denied = ["cat ../token", "ls ..", "cat ../../outside", "echo x > ../../material/notes", "rm ../../outside"];
    for script in denied.into_iter().chain(["ln -s ../token link; cat link"]) {
        let output = run(&narrow, &work, script).await;
        assert!(!output.exit.success(), "{script}");
        assert!(explain_denial(&output.stdout.to_string()).unwrap().contains("sandbox_write"), "{script}");
    }

    let wide = narrow.write(root);
    assert!(run(&wide, &work, "echo more >> ../../outside").await.exit.success());
    assert!(!run(&wide, &work, "cat ../token").await.exit.success(), "a folder above the home opened it");
}

#[tokio::test]
async fn confined_code_cannot_signal_or_inspect_its_owner_and_the_next_command_is_free() {
    let scratch = tempfile::tempdir().unwrap();
    let me = std::process::id();
    for script in [format!("kill -0 {me}"), format!("cat /proc/{me}/environ > /dev/null")] {
        assert!(!run(&Policy::default(), scratch.path(), &script).await.exit.success(), "{script}");
    }
    assert!(Command::shell("echo x > free").cwd(scratch.path()).output(b"", 0).await.unwrap().exit.success());
}

#[tokio::test]
async fn a_closed_network_reaches_only_the_listed_ports() {
    let listeners = [(); 2].map(|()| std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let [open, closed] = listeners.each_ref().map(|listener| listener.local_addr().unwrap().port());
    let policy = Policy { ports: Some(vec![open]), ..Policy::default() };
    for (port, reached) in [(open, true), (closed, false)] {
        let output = run(&policy, Path::new("/"), &format!("bash -c ': > /dev/tcp/127.0.0.1/{port}'")).await;
        assert_eq!(output.exit.success(), reached, "{}", output.stdout);
    }
}

#[tokio::test]
async fn a_toolchain_on_the_path_runs_and_the_files_beside_it_stay_private() {
    let scratch = tempfile::tempdir().unwrap();
    let prefix = scratch.path();
    let install =
        "mkdir bin lib; echo 'cat \"${0%/*}/../lib/data\"' > bin/tool; echo data > lib/data; echo key > credentials";
    Command::shell(install).cwd(prefix).output(b"", 0).await.unwrap();
    Command::shell("chmod +x bin/tool; mkdir links; ln -s ../bin/tool links").cwd(prefix).output(b"", 0).await.unwrap();
    for folder in ["bin", "links"] {
        let policy = Policy { search_path: prefix.join(folder).display().to_string(), ..Policy::default() };
        assert_eq!(run(&policy, prefix, "sh bin/tool").await.stdout.to_string(), "data\n");
        assert!(!run(&policy, prefix, "cat credentials").await.exit.success());
    }
}

#[test]
fn cargo_never_shares_a_target_folder_and_settings_are_not_written_through_links() {
    let scratch = tempfile::tempdir().unwrap();
    let root = scratch.path();
    for folder in [".cargo", "caches/cargo"] {
        fs::create_dir_all(root.join(folder)).unwrap();
    }
    fs::write(root.join(".cargo/config.toml"), "[build]\ntarget-dir = '/shared'\n").unwrap();
    fs::write(root.join("precious"), "mine").unwrap();
    std::os::unix::fs::symlink(root.join("precious"), root.join("caches/cargo/config.toml")).unwrap();

    let env = ToolCaches::prepare(root.join("caches"), root).unwrap().env(&root.join("worktree"));
    assert_eq!(Path::new(&env["CARGO_TARGET_DIR"]), root.join("worktree/target"));
    assert!(Path::new(&env["CARGO_HOME"]).starts_with(root.join("caches")));
    assert_eq!(fs::read_to_string(root.join("precious")).unwrap(), "mine");
}
