//! Tests and placeholders in Rust.

use tree_sitter::Node;

use super::{Outline, Source, ancestors, is_comment, says_unwritten, statements};
use crate::project::is_test_path;

pub(super) fn visit(source: &Source, node: Node, outline: &mut Outline) {
    match node.kind() {
        "function_item" => test(source, node, outline),
        "macro_invocation" => placeholder(source, node, outline),
        "mod_item" if node.child_by_field_name("body").is_none() => {
            let attributes = attributes(source, node);
            let is_on = attributes.iter().all(|attribute| !is_switch(attribute));
            if is_on && (is_test_path(source.path) || attributes.iter().any(|attribute| marks_test_code(attribute))) {
                outline.test_modules.push(source.field(node, "name").to_owned());
            }
        }
        _ => {}
    }
}

fn test(source: &Source, function: Node, outline: &mut Outline) {
    let is_test = attributes(source, function).iter().any(|attribute| marks_test(attribute));
    if let Some(body) = function.child_by_field_name("body").filter(|_| is_test) {
        let all = std::iter::once(function).chain(ancestors(function)).flat_map(|node| attributes(source, node));
        outline.tests.push(source.test(
            source.field(function, "name"),
            body,
            all.filter(|attribute| is_switch(attribute)).collect(),
        ));
    }
}

/// `todo!` is one wherever it stands. `unimplemented!` in a branch, or as a trait's default, is a decision.
fn placeholder(source: &Source, call: Node, outline: &mut Outline) {
    let name = source.field(call, "macro").rsplit("::").next().unwrap_or("");
    if !matches!(name, "todo" | "unimplemented" | "panic") || is_test_path(source.path) {
        return;
    }
    let Some(function) = ancestors(call).find(|node| node.kind() == "function_item") else { return };
    let body = function.child_by_field_name("body").map(statements).unwrap_or_default();
    let is_whole = body.iter().any(|statement| statement.start_byte() == call.start_byte());
    let is_default = ancestors(function).any(|node| node.kind() == "trait_item");
    let is_test = ancestors(call)
        .flat_map(|node| attributes(source, node))
        .any(|attribute| marks_test(&attribute) || marks_test_code(&attribute));
    if !is_test && (name == "todo" || (is_whole && !is_default && says_unwritten(source.text(call)))) {
        outline.add_placeholder(source.field(function, "name"), call);
    }
}

/// An item's attributes, without brackets or spaces. Those of a file or a block are its inner ones.
fn attributes(source: &Source, node: Node) -> Vec<String> {
    let found: Vec<_> = if matches!(node.kind(), "source_file" | "declaration_list") {
        statements(node).into_iter().take_while(|child| child.kind() == "inner_attribute_item").collect()
    } else {
        let before = std::iter::successors(node.prev_named_sibling(), Node::prev_named_sibling);
        before.filter(|other| !is_comment(*other)).take_while(|other| other.kind() == "attribute_item").collect()
    };
    let bare = |node: Node| source.text(node).trim_matches(['#', '!', '[', ']']).split_whitespace().collect();
    found.into_iter().map(bare).collect()
}

fn marks_test(attribute: &str) -> bool {
    let path = attribute.split('(').next().unwrap_or(attribute);
    matches!(path.rsplit("::").next(), Some("test" | "rstest" | "test_case" | "quickcheck"))
}

fn marks_test_code(attribute: &str) -> bool {
    attribute == "cfg(test)" || attribute.starts_with("cfg(all(test,")
}

/// Whether an attribute can keep a test from running, or turn its failure into a pass.
fn is_switch(attribute: &str) -> bool {
    attribute.starts_with("ignore")
        || attribute.starts_with("should_panic")
        || (attribute.starts_with("cfg(") && attribute != "cfg(test)")
        || (attribute.starts_with("cfg_attr(") && attribute.contains(",ignore"))
}
