//! Someone who types a page's commands, in order, into one shell.
//!
//! A fixture stops the reader before a command to prepare for it. It cannot leave one out.

use std::collections::{BTreeMap, VecDeque};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use muster_testkit::{Agent, Model, Muster, Output, Process, Repo, wait_until};

use super::page::Page;
use super::{own_build, project};

/// The id that the manual gives a goal. Unless a fixture says otherwise, it stands for the newest one.
pub const GOAL: &str = "3fa9c1";

pub struct Reader {
    pub muster: Muster,
    pub repo: Repo,
    pub model: Model,
    pub page: Page,
    unread: VecDeque<String>,
    /// What stands in for each example host, path or id.
    stand_ins: Vec<(String, String)>,
    /// The shell's variables, which last from one command to the next.
    variables: BTreeMap<String, String>,
}

impl Reader {
    /// Starts in a project, on a scratch machine whose one runtime talks to a scripted model.
    pub fn new(page: Page) -> Self {
        let model = project::model();
        let muster = crate::muster().with_agents(&model, &[Agent::Builtin]);
        muster.link("muster", env!("CARGO_BIN_EXE_muster"));
        let unread = page.commands().into_iter().filter(|command| !own_build::check(command)).collect();
        let (stand_ins, variables) = Default::default();
        let reader = Self { muster, repo: project::repo(), model, page, unread, stand_ins, variables };
        // No page may reach the real service manager.
        reader.script("bin/systemctl", "#!/bin/sh\necho \"$@\" >> \"$HOME/systemctl.log\"\n");
        reader
    }

    pub fn replace(&mut self, example: &str, with: impl ToString) -> &mut Self {
        self.stand_ins.retain(|(other, _)| other != example);
        self.stand_ins.push((example.into(), with.to_string()));
        self.stand_ins.sort_by_key(|(example, _)| std::cmp::Reverse(example.len()));
        self
    }

    /// Sets a variable of the reader's shell.
    pub fn set(&mut self, name: &str, value: impl ToString) -> &mut Self {
        self.variables.insert(name.into(), value.to_string());
        self
    }

    /// Goes on in this machine's Muster home.
    pub fn move_to(&mut self, home: &std::path::Path) -> &mut Self {
        self.set("MUSTER_HOME", home.display())
    }

    /// Runs the commands before the next one that holds this text.
    pub fn until(&mut self, text: &str) -> &mut Self {
        let count = self.unread.iter().position(|command| command.contains(text));
        for _ in 0..count.unwrap_or_else(|| panic!("{} has no further command with {text:?}", self.page.name)) {
            self.run();
        }
        self
    }

    /// Runs the next command, which must succeed, and gives what it printed.
    pub fn run(&mut self) -> String {
        self.run_with("", 0)
    }

    /// The same, with this input and exit code.
    pub fn run_with(&mut self, input: &str, code: i32) -> String {
        let line = self.take();
        let saved = self.muster.root().join("variables");
        // `set -e` alone overlooks a failure on the left of `&&`.
        let mut shell = self.shell(&format!("set -a\n{line}\n(exit $?)\n/usr/bin/env -0 > {saved:?}"));
        let output = Process::spawn_with_input(&mut shell, input.as_bytes()).wait();
        let printed = self.judge(&line, output, code);
        let saved = std::fs::read_to_string(saved).unwrap_or_default();
        let pairs = saved.split('\0').filter_map(|pair| pair.split_once('='));
        self.variables.extend(pairs.map(|(name, value)| (name.into(), value.into())));
        printed
    }

    /// Runs the next command on a terminal, and types this.
    pub fn run_typing(&mut self, typed: &str) -> String {
        let line = self.take();
        let mut terminal = self.in_project(self.muster.terminal(&line));
        self.judge(&line, Process::spawn_with_input(&mut terminal, typed.as_bytes()).wait(), 0)
    }

    /// Starts the next command, which keeps running, and waits until it has had its effect.
    pub fn start(&mut self, is_ready: impl Fn(&Muster) -> bool) {
        let line = self.take();
        let process = self.muster.spawn(&mut self.shell(&line));
        wait_until(&line, || !process.is_running() || is_ready(&self.muster));
        assert!(process.is_running(), "{}: {line}{}", self.page.name, process.stderr());
    }

    pub fn finish(&mut self) {
        while !self.unread.is_empty() {
            self.run();
        }
    }

    fn judge(&self, line: &str, Output { code, stdout, stderr }: Output, wanted: i32) -> String {
        assert!(code == Some(wanted), "{}: {line}exit code: {code:?}\n{stdout}{stderr}", self.page.name);
        stdout
    }

    fn shell(&self, line: &str) -> Command {
        let mut shell = self.in_project(self.muster.program("/bin/bash"));
        shell.args(["-euo", "pipefail", "-c", line]);
        shell
    }

    fn in_project(&self, mut command: Command) -> Command {
        command.envs(&self.variables).current_dir(self.variables.get("PWD").map_or(self.repo.path(), AsRef::as_ref));
        command
    }

    fn script(&self, path: &str, text: &str) -> String {
        let path = self.muster.write(path, text);
        std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    /// The next command, with its stand-ins.
    fn take(&mut self) -> String {
        let shown = self.unread.pop_front().expect("the page has another command");
        if shown.contains(GOAL) && !self.stand_ins.iter().any(|(example, _)| example == GOAL) {
            self.replace(GOAL, super::fixtures::text(&self.muster.json(&["list"])["goals"][0]["id"]));
        }
        let (mut line, mut literal, mut rest) = (String::new(), String::new(), shown.as_str());
        while let Some(first) = rest.chars().next() {
            let found = self.stand_ins.iter().find(|(example, _)| rest.starts_with(example));
            let own = &rest[..first.len_utf8()];
            line += found.map_or(own, |(_, with)| with);
            literal += found.map_or(own, |_| "_");
            rest = &rest[found.map_or(own.len(), |(example, _)| example.len())..];
        }
        let stray = literal.split([' ', '\n', '\'', '"', '=']).find(|word| is_outside(word));
        assert!(stray.is_none(), "{}: {stray:?} needs a stand-in in the page's fixture: {shown}", self.page.name);
        if line.starts_with("#!") { self.script("script", &line) + "\n" } else { line }
    }
}

/// Whether a word names an address or a path that is not the scratch machine's.
fn is_outside(word: &str) -> bool {
    word.starts_with('/') && word != "/dev/null"
        || ["://", "git@", "0.0.0.0", "127.0.0.1", "localhost"].iter().any(|mark| word.contains(mark))
}
