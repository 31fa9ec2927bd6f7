//! Commands that prose and tables name are only sketches, such as `muster waive GOAL KEY RULE`, so they are not run.
//! Their subcommands and options must exist. The examples in `--help` are parsed by a test beside the parser.

use std::collections::BTreeMap;

use muster_testkit::Muster;

use super::own_build;
use super::page::Page;

/// The tables whose first column leaves out the start of each command: the page, that column's heading, and the start.
const TABLES: [(&str, &str, &str); 6] = [
    ("docs/cli.md", "Watch", "muster"),
    ("docs/cli.md", "Steer", "muster"),
    ("docs/cli.md", "Deliver", "muster"),
    ("docs/cli.md", "Operate", "muster"),
    ("docs/steering.md", "Command", "muster"),
    ("docs/relay.md", "`muster relay`", "muster relay"),
];

fn code(text: &str) -> impl Iterator<Item = &str> {
    text.split('`').skip(1).step_by(2)
}

fn options(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').filter(|word| word.len() > 2 && word.starts_with("--"))
}

struct Help(Muster, BTreeMap<String, String>);

impl Help {
    /// The help of the subcommand with which a sketch starts.
    fn of(&mut self, page: &str, sketch: &str) -> String {
        let words = sketch.split_whitespace().skip(1).filter(|word| *word != "help");
        let path: Vec<&str> = words.take_while(|word| word.starts_with(|c: char| c.is_ascii_lowercase())).collect();
        let ask = || {
            let output = self.0.run(&[&path[..], &["--help"]].concat());
            assert_eq!(output.code, Some(0), "{page}: {sketch}\n{}", output.stderr);
            output.stdout
        };
        self.1.entry(path.join(" ")).or_insert_with(ask).clone()
    }
}

fn assert_known(page: &str, text: &str, help: &str) {
    for option in options(text) {
        assert!(options(help).any(|known| known == option), "{page}: there is no {option} in: {text}");
    }
}

#[test]
fn commands_in_prose_exist_with_their_options() {
    let mut help = Help(crate::muster(), BTreeMap::new());
    for Page { name, prose, .. } in Page::all() {
        for sketch in code(&prose) {
            if sketch.starts_with("muster ") {
                assert_known(&name, sketch, &help.of(&name, sketch));
            } else if sketch.starts_with("make ") || sketch.starts_with("scripts/bench") {
                own_build::check(sketch);
            }
        }
    }
    assert!(help.1.len() > 20);
}

#[test]
fn commands_in_tables_exist_with_their_options() {
    let mut help = Help(crate::muster(), BTreeMap::new());
    for (name, heading, start) in TABLES {
        let prose = Page::read(name).prose;
        let (_, table) = prose.split_once(&format!("\n| {heading} |")).expect(heading);
        for row in table.lines().skip(2).take_while(|line| line.starts_with('|')) {
            let (commands, _) = row.split_once(" | ").unwrap();
            let helps: String = code(commands).map(|command| help.of(name, &format!("{start} {command}"))).collect();
            code(row).filter(|text| !text.starts_with("muster ")).for_each(|text| assert_known(name, text, &helps));
        }
    }
    assert!(help.1.len() > 60);
}
