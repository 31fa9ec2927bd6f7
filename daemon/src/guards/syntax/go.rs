//! Tests and placeholders in Go.

use tree_sitter::Node;

use super::{Outline, Source, says_unwritten, statements};
use crate::project::is_test_path;

pub(super) fn visit(source: &Source, function: Node, outline: &mut Outline) {
    let is_function = matches!(function.kind(), "function_declaration" | "method_declaration");
    let Some(body) = function.child_by_field_name("body").filter(|_| is_function) else { return };
    let name = source.field(function, "name");
    if source.path.ends_with("_test.go") && (name.starts_with("Test") || name.starts_with("Fuzz")) {
        let head = source.text.lines().take_while(|line| !line.starts_with("package "));
        let constraints = head.filter(|line| line.starts_with("//go:build")).map(|line| line.trim().to_owned());
        outline.tests.push(source.test(name, body, constraints.collect()));
        return;
    }
    // A type named so is the default that generated servers embed.
    if is_test_path(source.path) || source.field(function, "receiver").contains("Unimplemented") {
        return;
    }
    let body = statements(body);
    let gives_up = |node: &&Node| {
        let text = source.text(**node);
        (text.starts_with("panic(") || (body.len() == 1 && node.kind() == "return_statement" && text.contains('"')))
            && says_unwritten(text)
    };
    if let Some(node) = body.iter().find(gives_up) {
        outline.add_placeholder(name, *node);
    }
}
