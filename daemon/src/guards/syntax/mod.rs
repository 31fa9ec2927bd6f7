//! Finds a source file's tests and placeholders with a real parser, so that comments and strings count for nothing.

mod go;
mod python;
mod rust;
mod typescript;

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use tree_sitter::{Language, Node, Parser};

/// A larger file is generated, and is not parsed.
const MAX_SOURCE_BYTES: usize = 2 << 20;

#[derive(Debug, Default)]
pub struct Outline {
    /// Those that a runner would collect from a file of this name.
    pub tests: Vec<Test>,
    /// The functions of this file that its tests call.
    pub helpers: Vec<Test>,
    pub placeholders: Vec<Placeholder>,
    /// The line of a focused test, which keeps the others from running.
    pub only: Option<usize>,
    /// Rust's `mod name;` lines that bring in tests.
    pub test_modules: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Test {
    pub name: String,
    pub line: usize,
    /// What keeps it from running, always or at times.
    pub off: BTreeSet<String>,
    /// The names and values in its body.
    pub words: BTreeSet<String>,
    pub calls: BTreeSet<String>,
    /// Those that can fail: `assert True` is not one.
    pub assertions: usize,
}

#[derive(Debug)]
pub struct Placeholder {
    pub function: String,
    pub line: usize,
}

/// A parsed file.
struct Source<'a> {
    path: &'a str,
    text: &'a str,
}

type Visit = fn(&Source, Node, &mut Outline);

impl Outline {
    pub fn of(path: &str, text: &str) -> Result<Self> {
        let mut outline = Self::default();
        let (language, visit): (Language, Visit) = match path.rsplit_once('.').map_or("", |(_, extension)| extension) {
            _ if text.is_empty() || text.len() > MAX_SOURCE_BYTES => return Ok(outline),
            "rs" => (tree_sitter_rust::LANGUAGE.into(), rust::visit),
            "py" => (tree_sitter_python::LANGUAGE.into(), python::visit),
            "go" => (tree_sitter_go::LANGUAGE.into(), go::visit),
            "ts" | "mts" | "cts" => (tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into(), typescript::visit),
            "tsx" | "js" | "jsx" | "mjs" | "cjs" => (tree_sitter_typescript::LANGUAGE_TSX.into(), typescript::visit),
            _ => return Ok(outline),
        };
        let mut parser = Parser::new();
        parser.set_language(&language)?;
        let tree = parser.parse(text, None).with_context(|| format!("{path} could not be parsed"))?;
        let source = Source { path, text };
        descendants(tree.root_node()).for_each(|node| visit(&source, node, &mut outline));
        outline.helpers = source.helpers(tree.root_node(), &outline.tests);
        Ok(outline)
    }

    fn add_placeholder(&mut self, function: &str, node: Node) {
        self.placeholders.push(Placeholder { function: function.to_owned(), line: line(node) });
    }
}

impl Test {
    /// From 0 to 1: the share of their words that two bodies have in common.
    pub fn likeness(&self, other: &Self) -> f64 {
        let shared = self.words.intersection(&other.words).count();
        shared as f64 / self.words.len().max(other.words.len()).max(1) as f64
    }
}

impl<'a> Source<'a> {
    fn text(&self, node: Node) -> &'a str {
        self.text.get(node.byte_range()).unwrap_or("")
    }

    fn field(&self, node: Node, name: &str) -> &'a str {
        node.child_by_field_name(name).map_or("", |child| self.text(child))
    }

    /// Reads a test's body. `off` is what its language's own marks say.
    fn test(&self, name: &str, body: Node, mut off: BTreeSet<String>) -> Test {
        let mut test = Test { name: name.to_owned(), line: line(body), ..Test::default() };
        for node in descendants(body).filter(|node| node.is_named() && !is_comment(*node)) {
            if node.named_child_count() == 0 {
                test.words.insert(self.text(node).to_owned());
            }
            let callee = match node.kind() {
                "call" | "call_expression" => self.field(node, "function"),
                "macro_invocation" => self.field(node, "macro"),
                "assert_statement" | "try_expression" => "assert",
                _ => continue,
            };
            // In a chain, each call is its own node, so only the last link is this one's.
            let callee = callee.rsplit(')').next().unwrap_or(callee).trim();
            let last = callee.rsplit(['.', ':']).next().unwrap_or(callee);
            if ["Skip", "Skipf", "SkipNow", "skip", "skipTest", "xfail"].contains(&last) && is_skip(callee) {
                off.insert(callee.to_owned());
            } else if !is_assertion(callee, last) {
                test.calls.insert(callee.to_owned());
            } else if last.starts_with(char::is_uppercase) || self.can_fail(node, callee) {
                test.assertions += 1;
            }
        }
        // A return at the top level of the body leaves the rest of it unrun.
        let returns =
            |node: &Node| matches!(self.text(*node).trim_end_matches(';'), "return" | "return Ok(())" | "return None");
        if statements(body).iter().rev().skip(1).any(returns) {
            off.insert("return".into());
        }
        Test { off, ..test }
    }

    fn helpers(&self, root: Node, tests: &[Test]) -> Vec<Test> {
        let called: BTreeSet<&str> = tests.iter().flat_map(|test| &test.calls).map(String::as_str).collect();
        let functions = descendants(root).take_while(|_| !called.is_empty());
        let functions = functions.filter(|node| node.kind().starts_with("function_"));
        let read = |function: Node| {
            let name = called.get(self.field(function, "name"))?;
            Some(self.test(name, function.child_by_field_name("body")?, BTreeSet::new()))
        };
        functions.filter_map(read).collect()
    }

    /// Whether an assertion looks at anything but constants.
    fn can_fail(&self, assertion: Node, callee: &str) -> bool {
        let is_value = |node: Node| node.kind().ends_with("identifier") && !callee.contains(self.text(node));
        descendants(assertion).any(is_value)
    }
}

fn is_skip(callee: &str) -> bool {
    callee
        .split_once('.')
        .is_some_and(|(receiver, _)| ["t", "b", "pytest", "self", "this", "test", "ctx"].contains(&receiver))
}

fn is_assertion(callee: &str, last: &str) -> bool {
    ["assert", "expect", "require", "should"].iter().any(|word| callee.starts_with(word) || last.starts_with(word))
        || ["Error", "Errorf", "Fatal", "Fatalf", "Fail", "FailNow", "raises", "unwrap", "unwrap_err"].contains(&last)
}

/// Whether a message says that something has not been written.
fn says_unwritten(text: &str) -> bool {
    let text = text.to_lowercase().replace(['_', '-'], " ");
    let phrases = ["not implemented", "not yet implemented", "notimplemented", "unimplemented", "implement me"];
    let bare = ["\"todo\"", "'todo'", "todo:"];
    phrases.iter().chain(&bare).any(|phrase| text.contains(phrase))
}

/// `root` and all below it, with no recursion.
fn descendants(root: Node) -> impl Iterator<Item = Node> {
    let mut cursor = Some(root.walk());
    std::iter::from_fn(move || {
        let walk = cursor.as_mut()?;
        let node = walk.node();
        if !walk.goto_first_child() {
            while !walk.goto_next_sibling() {
                if !walk.goto_parent() {
                    cursor = None;
                    break;
                }
            }
        }
        Some(node)
    })
}

fn ancestors(node: Node) -> impl Iterator<Item = Node> {
    std::iter::successors(node.parent(), Node::parent)
}

/// The statements directly in a block.
fn statements(block: Node) -> Vec<Node> {
    let children: Vec<_> = block.named_children(&mut block.walk()).filter(|node| !is_comment(*node)).collect();
    match children[..] {
        [list] if list.kind() == "statement_list" => statements(list),
        _ => children,
    }
}

fn is_comment(node: Node) -> bool {
    node.kind().ends_with("comment")
}

fn line(node: Node) -> usize {
    node.start_position().row + 1
}
