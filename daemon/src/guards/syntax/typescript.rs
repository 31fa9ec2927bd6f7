//! Tests and placeholders in TypeScript and JavaScript.

use tree_sitter::Node;

use super::{Outline, Source, ancestors, line, says_unwritten, statements};
use crate::project::is_test_path;

pub(super) fn visit(source: &Source, node: Node, outline: &mut Outline) {
    match node.kind() {
        "call_expression" if is_test_path(source.path) => test(source, node, outline),
        "throw_statement" if !is_test_path(source.path) => placeholder(source, node, outline),
        _ => {}
    }
}

/// The names in a call such as `it.skip.each(cases)(...)`, if it declares a test or a group of them.
fn declaration<'a>(source: &Source<'a>, call: Node) -> Option<Vec<&'a str>> {
    let callee = source.field(call, "function");
    let names: Vec<_> = callee.split(['(', '`']).next()?.split('.').map(str::trim).collect();
    let starts = ["it", "test", "describe", "suite", "xit", "xtest", "xdescribe", "fit", "fdescribe"];
    (call.kind() == "call_expression" && starts.contains(names.first()?)).then_some(names)
}

fn test(source: &Source, call: Node, outline: &mut Outline) {
    let Some(names) = declaration(source, call) else { return };
    if names.contains(&"only") || names[0].starts_with('f') {
        outline.only.get_or_insert(line(call));
    }
    let is_other = |name: &&str| {
        name.ends_with("describe")
            || matches!(*name, "suite" | "step")
            || name.starts_with("before")
            || name.starts_with("after")
    };
    let arguments = call.child_by_field_name("arguments").map(statements).unwrap_or_default();
    let title = arguments.first().filter(|title| title.kind().ends_with("string"));
    let body = arguments.iter().find_map(|argument| argument.child_by_field_name("body"));
    let (Some(title), Some(body), false) = (title, body, names.iter().any(is_other)) else { return };

    let declared = std::iter::once(call).chain(ancestors(call)).filter_map(|node| declaration(source, node)).flatten();
    let is_switch = |name: &&str| {
        name.starts_with('x') || ["skip", "skipIf", "runIf", "todo", "fixme", "fail", "fails", "failing"].contains(name)
    };
    let options =
        arguments.iter().filter(|argument| argument.kind() == "object").flat_map(|options| statements(*options));
    let options = options.map(|option| source.field(option, "key"));
    let off = declared.chain(options).filter(is_switch).map(str::to_owned).collect();
    outline.tests.push(source.test(source.text(*title).trim_matches(['"', '\'', '`']), body, off));
}

/// A throw that nothing guards. In an abstract class it stands for a method to override.
fn placeholder(source: &Source, throw: Node, outline: &mut Outline) {
    let function = throw.parent().filter(|block| block.kind() == "statement_block").and_then(|block| block.parent());
    let Some(function) = function.filter(|node| node.kind().contains("function") || node.kind() == "method_definition")
    else {
        return;
    };
    let is_base = |class: Node| {
        let name = source.field(class, "name");
        class.kind() == "abstract_class_declaration"
            || (class.kind() == "class_declaration" && (name.contains("Base") || name.contains("Abstract")))
    };
    if says_unwritten(source.text(throw)) && !ancestors(function).any(is_base) {
        let named = std::iter::once(function)
            .chain(function.parent())
            .flat_map(|node| [source.field(node, "name"), source.field(node, "key")]);
        outline.add_placeholder(named.into_iter().find(|name| !name.is_empty()).unwrap_or("a function"), throw);
    }
}
