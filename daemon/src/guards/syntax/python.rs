//! Tests and placeholders in Python.

use tree_sitter::Node;

use super::{Outline, Source, ancestors, statements};
use crate::project::is_test_path;

pub(super) fn visit(source: &Source, function: Node, outline: &mut Outline) {
    let Some(body) = function.child_by_field_name("body").filter(|_| function.kind() == "function_definition") else {
        return;
    };
    let name = source.field(function, "name");
    let class =
        ancestors(function).find(|node| node.kind().ends_with("_definition") && node.kind() != "decorated_definition");
    if is_collected(source, name, class) {
        let scopes = std::iter::once(function).chain(ancestors(function));
        let off = scopes.flat_map(|scope| marks(source, scope)).filter(|mark| is_switch(mark)).map(str::to_owned);
        outline.tests.push(source.test(name, body, off.collect()));
    } else if !is_test_path(source.path)
        && let Some(raise) = statements(body).into_iter().find(|node| raises_unwritten(source, *node))
        && !is_abstract(source, function, class, raise)
    {
        outline.add_placeholder(name, raise);
    }
}

/// The default rules of pytest and unittest. `parent` is the class or function that holds this one.
fn is_collected(source: &Source, name: &str, parent: Option<Node>) -> bool {
    let file = source.path.rsplit('/').next().unwrap_or("");
    let is_suite = |parent: Node| {
        parent.kind() == "class_definition"
            && (source.field(parent, "name").contains("Test") || !source.field(parent, "superclasses").is_empty())
    };
    name.starts_with("test") && (file.starts_with("test") || file.ends_with("_test.py")) && parent.is_none_or(is_suite)
}

/// The decorators of a definition, or the statements of a module or class that mark all of its tests.
fn marks<'a>(source: &Source<'a>, scope: Node) -> Vec<&'a str> {
    let is_mark =
        |text: &&str| ["@", "pytestmark", "pytest.skip(", "__test__"].iter().any(|start| text.starts_with(start));
    let own = statements(scope).into_iter().filter(|node| matches!(node.kind(), "decorator" | "expression_statement"));
    own.map(|node| source.text(node)).filter(is_mark).map(|text| text.split('(').next().unwrap_or(text)).collect()
}

fn is_switch(mark: &str) -> bool {
    ["skip", "xfail", "expectedFailure", "__test__ = False"].iter().any(|word| mark.contains(word))
}

fn raises_unwritten(source: &Source, node: Node) -> bool {
    node.kind() == "raise_statement"
        && node.named_child(0).is_some_and(|error| source.text(error).starts_with("NotImplemented"))
}

/// Whether the function is there to be overridden, by a decorator or by the older custom of a base class.
fn is_abstract(source: &Source, function: Node, class: Option<Node>, raise: Node) -> bool {
    let decorators =
        function.parent().filter(|node| node.kind() == "decorated_definition").map(|node| marks(source, node));
    let is_declared = decorators
        .iter()
        .flatten()
        .any(|mark| ["abstract", "overload", "singledispatch"].iter().any(|word| mark.contains(word)));
    let is_base = class.filter(|class| class.kind() == "class_definition").is_some_and(|class| {
        let (name, bases) = (source.field(class, "name"), source.field(class, "superclasses"));
        ["Base", "Abstract", "Mixin", "Interface"].iter().any(|word| name.contains(word))
            || ["ABC", "Protocol"].iter().any(|word| bases.contains(word))
            || source.text.lines().any(|line| line.starts_with("class ") && line.contains(&format!("({name})")))
    });
    let message = source.text(raise).to_lowercase();
    is_declared || is_base || ["subclass", "overrid", "support"].iter().any(|word| message.contains(word))
}
