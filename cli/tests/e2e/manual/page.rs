//! The manual's pages, taken apart into prose, blocks and commands.

use std::path::{Path, PathBuf};
use std::process::Command;

/// A block in any other language, or in none, is taken for shell.
const NOT_SHELL: [&str; 6] = ["json", "markdown", "rust", "text", "toml", "yaml"];

pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

pub struct Page {
    /// Its path in the repository.
    pub name: String,
    /// All that is outside the blocks.
    pub prose: String,
    pub blocks: Vec<Block>,
}

pub struct Block {
    pub language: String,
    pub text: String,
}

impl Page {
    /// The changelog is left out, since it speaks of commands that are gone.
    pub fn all() -> Vec<Self> {
        let list = |folder: &'static str| {
            let entries = std::fs::read_dir(root().join(folder)).unwrap();
            entries.map(move |entry| format!("{folder}{}", entry.unwrap().file_name().display()))
        };
        let names = list("").chain(list("docs/")).chain(list("skills/").map(|skill| skill + "/SKILL.md"));
        names.filter(|name| name.ends_with(".md") && name != "CHANGELOG.md").map(|name| Self::read(&name)).collect()
    }

    pub fn read(name: &str) -> Self {
        Self::parse(name, &std::fs::read_to_string(root().join(name)).unwrap())
    }

    pub fn parse(name: &str, text: &str) -> Self {
        let mut page = Self { name: name.into(), prose: String::new(), blocks: Vec::new() };
        let mut lines = text.split_inclusive('\n');
        while let Some(line) = lines.next() {
            match line.split_once("```").filter(|(indent, _)| indent.trim().is_empty()) {
                Some((indent, language)) => {
                    let inside = lines.by_ref().take_while(|line| line.trim() != "```");
                    let text = inside.map(|line| line.strip_prefix(indent).unwrap_or(line)).collect();
                    page.blocks.push(Block { language: language.trim().into(), text });
                }
                None => page.prose += line,
            }
        }
        page
    }

    /// The first block that holds this text.
    pub fn block(&self, holding: &str) -> &str {
        let found = self.blocks.iter().find(|block| block.text.contains(holding));
        &found.unwrap_or_else(|| panic!("{} has no block with {holding:?}", self.name)).text
    }

    /// Every command of every shell block, in order. A block that starts with `#!` is one.
    pub fn commands(&self) -> Vec<String> {
        let mut commands = Vec::new();
        for block in self.blocks.iter().filter(|block| !NOT_SHELL.contains(&block.language.as_str())) {
            if block.text.starts_with("#!") {
                commands.push(block.text.clone());
                continue;
            }
            let mut open = String::new();
            for line in block.text.split_inclusive('\n') {
                if open.is_empty() && (line.trim().is_empty() || line.starts_with('#')) {
                    continue;
                }
                open += line;
                if is_complete(&open) {
                    commands.push(std::mem::take(&mut open));
                }
            }
            assert!(open.is_empty(), "{}: this is not shell: {open}", self.name);
        }
        commands
    }
}

/// Of an open here-document, bash only warns.
fn is_complete(command: &str) -> bool {
    !command.ends_with("\\\n")
        && Command::new("/bin/bash").env_clear().args(["-nc", command]).output().unwrap().stderr.is_empty()
}
