//! What added lines must not hold, and what a verifier should look at twice.

use std::collections::HashSet;
use std::sync::LazyLock;

use muster_formats::redact::Redactor;
use muster_protocol::Finding;
use regex::RegexSet;

use super::file::File;
use super::finding;

/// Added lines, each with its number.
type Added<'a> = [(usize, &'a str)];

#[derive(Debug)]
pub struct Secret {
    kind: &'static str,
    value: String,
    line: usize,
}

pub fn secrets(text: &str, redactor: &Redactor) -> Vec<Secret> {
    let (mut line, mut counted) = (1, 0);
    let secret = |found: muster_formats::redact::Found| {
        line += text[counted..found.range.start].matches('\n').count();
        counted = found.range.start;
        Secret { kind: found.kind, value: text[found.range].to_owned(), line }
    };
    redactor.find(text).into_iter().map(secret).collect()
}

/// A secret that was only moved is no news. A finding never repeats the value.
pub fn new_secrets(files: &[File]) -> Vec<Finding> {
    let known: HashSet<_> = files.iter().flat_map(|file| &file.old_secrets).map(|secret| &secret.value).collect();
    let added = files.iter().flat_map(|file| file.new_secrets.iter().map(move |secret| (file.path(), secret)));
    let say = |kind| format!("This looks like a secret ({kind}). Read it from the environment instead.");
    added
        .filter(|(_, secret)| !known.contains(&secret.value))
        .map(|(path, secret)| finding(path, Some(secret.line), say(secret.kind)))
        .collect()
}

/// A line of `=======` alone is not one: it also underlines a heading. Markdown may show markers in a code block.
pub fn markers(path: &str, text: &str, added: &Added) -> Vec<Finding> {
    let is_marker = |line: &str| {
        ["<<<<<<<", ">>>>>>>"]
            .iter()
            .any(|mark| line.strip_prefix(mark).is_some_and(|rest| rest.is_empty() || rest.starts_with(' ')))
    };
    let is_shown = |number: usize| {
        is_prose(path) && text.lines().take(number).filter(|line| line.starts_with("```")).count() % 2 == 1
    };
    let found = added.iter().find(|(number, line)| is_marker(line) && !is_shown(*number));
    Vec::from_iter(found.map(|(number, _)| finding(path, Some(*number), "A conflict marker is left here.")))
}

const DANGERS: [(&str, &str); 8] = [
    (r"\brm +(-[a-zA-Z]*[rR][a-zA-Z]*|--recursive)\b", "removes a folder with all that is in it"),
    (r"\b(curl|wget)\b.*\| *(sudo +)?(ba|z)?sh\b", "runs a script straight from the network"),
    (r"\bsudo +[a-z-]", "runs as root"),
    (r"\bchmod +(-R +)?0?777\b", "lets everyone write"),
    (r"\bgit +(push\b.* (--force|-f)\b|reset +--hard|clean +-[a-z]*f)", "can throw work away"),
    (r"\bmkfs\b|\bdd +.*of=/dev/", "overwrites a disk"),
    (r"shell *[=:] *[Tt]rue|\bos\.(system|popen)\(|\bexecSync\(|child_process\.exec\(", "hands text to a shell"),
    (r#"(Command::new|exec\.Command(Context)?)\((ctx, *)?"(/bin/)?(ba|z)?sh""#, "hands text to a shell"),
];

pub fn dangers(path: &str, added: &Added) -> Vec<Finding> {
    static PATTERNS: LazyLock<RegexSet> = LazyLock::new(|| {
        RegexSet::new(DANGERS.map(|(pattern, _)| pattern.replace(r"\b", r"(?-u:\b)"))).expect("the patterns are valid")
    });
    if is_prose(path) {
        return Vec::new();
    }
    let danger = |(number, line): &(usize, &str)| {
        let what = DANGERS[PATTERNS.matches(line).into_iter().next()?].1;
        Some(finding(path, Some(*number), format!("This line {what}.")))
    };
    added.iter().filter_map(danger).collect()
}

fn is_prose(path: &str) -> bool {
    [".md", ".mdx", ".rst"].iter().any(|extension| path.ends_with(extension))
}
