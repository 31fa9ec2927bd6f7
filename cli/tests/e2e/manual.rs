//! What the manual shows is true of the binary.

use std::path::{Path, PathBuf};

use muster_testkit::Repo;

/// A fenced block of the README, a page under docs/ or a skill.
struct Block {
    page: PathBuf,
    language: String,
    /// It follows the line `<!-- tested -->`.
    is_tested: bool,
    text: String,
}

fn blocks() -> Vec<Block> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let list =
        |folder: &Path| std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect::<Vec<_>>();
    let skills = list(&root.join("skills")).into_iter().map(|skill| skill.join("SKILL.md"));
    let pages = list(&root).into_iter().chain(list(&root.join("docs"))).chain(skills);
    let mut blocks = Vec::new();
    for page in pages.filter(|page| page.extension().is_some_and(|extension| extension == "md")) {
        let text = std::fs::read_to_string(&page).unwrap();
        let parts: Vec<&str> = text.split("\n```").collect();
        for pair in parts.chunks_exact(2) {
            let (language, text) = pair[1].split_once('\n').unwrap_or_default();
            let is_tested = pair[0].ends_with("<!-- tested -->");
            blocks.push(Block { page: page.clone(), language: language.into(), is_tested, text: text.into() });
        }
    }
    blocks
}

#[test]
fn the_marked_scripts_run() {
    let scripts: Vec<Block> = blocks().into_iter().filter(|block| block.is_tested).collect();
    assert!(scripts.len() >= 4);
    for script in scripts {
        let (muster, repo) = (crate::muster(), Repo::new());
        std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_muster"), muster.root().join("bin/muster")).unwrap();
        muster.spawn(muster.program("/bin/sh").args(["-exc", &script.text]).current_dir(&repo)).wait().success();
        muster.run(&["down"]).success();
    }
}

/// A trailing `--help` is reached only when every word before it is known.
#[test]
fn every_command_shown_exists_with_its_options() {
    let muster = crate::muster();
    let mut checked = 0;
    for block in blocks().iter().filter(|block| block.language == "sh" && !block.is_tested) {
        for line in block.text.replace("\\\n", " ").lines().filter(|line| line.starts_with("muster ")) {
            let words = shlex::split(line).unwrap_or_else(|| panic!("{}: {line}", block.page.display()));
            let words = words
                .iter()
                .map(String::as_str)
                .skip(1)
                .take_while(|word| !["|", ">", "<", "&", "&&", "--"].contains(word));
            let output = muster.run(&words.chain(["--help"]).collect::<Vec<_>>());
            assert!(output.stdout.contains("Usage:"), "{}: {line}\n{}", block.page.display(), output.stderr);
            checked += 1;
        }
    }
    assert!(checked >= 10);
}

#[test]
fn the_plans_and_settings_shown_are_read() {
    use muster_formats::read;
    use muster_protocol::{MachineConfig, Plan, ProjectConfig};
    let mut checked = 0;
    for Block { page, language, text, .. } in blocks() {
        let (name, bytes) = (page.display().to_string(), text.as_bytes());
        if language == "yaml" && text.contains("subtasks:") {
            read::yaml::<Plan>(&name, bytes).unwrap();
            checked += 1;
        } else if language == "toml" && page.ends_with("configuration.md") {
            let (machine, project) =
                (read::toml::<MachineConfig>(&name, bytes), read::toml::<ProjectConfig>(&name, bytes));
            assert!(machine.is_ok() || project.is_ok(), "{machine:?} {project:?}");
            checked += 1;
        }
    }
    assert!(checked >= 4);
    muster_daemon::config::project(&Path::new(env!("CARGO_MANIFEST_DIR")).join("..")).unwrap();
}
