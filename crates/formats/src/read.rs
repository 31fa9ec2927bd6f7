//! Reads YAML, TOML and JSON files into serde types, with errors that name the file and the line.

use std::fmt;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_saphyr::budget::BudgetBreach;

use crate::graph::nearest;

/// The largest data file that is read; the same as the largest request.
pub const MAX_BYTES: usize = 16 << 20;
/// How deep YAML may nest.
pub const MAX_DEPTH: usize = 32;
/// How many YAML aliases a file may use: several for each subtask of the largest plan.
pub const MAX_ALIASES: usize = 200_000;
/// How many values a YAML file may hold once its aliases are expanded.
const MAX_VALUES: usize = 2_000_000;

/// How the parsers' messages end, and what a person is told instead.
const PLAIN_WORDS: [(&str, &str); 11] = [
    ("expected u32", "expected a whole number"),
    ("expected u64", "expected a whole number"),
    ("expected f64", "expected a number"),
    ("invalid u32", "expected a whole number, 0 or more"),
    ("invalid u64", "expected a whole number, 0 or more"),
    ("expected value", "expected a value: text in double quotes, a number, true, false or null"),
    ("expected a string", "expected text in quotes"),
    ("expected string scalar", "expected text: put quotes around a value that contains `: ` or starts with a bracket"),
    ("expected a sequence", "expected a list: put it in [square brackets]"),
    ("expected sequence start", "expected a list: start each item with `- `"),
    ("expected mapping start", "expected fields, each written as `name: value`"),
];

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub struct ReadError {
    pub file: String,
    /// Counted from 1.
    pub line: Option<usize>,
    pub message: String,
}

impl ReadError {
    pub fn new(file: &str, line: Option<usize>, message: impl Into<String>) -> Self {
        Self { file: file.to_owned(), line: line.filter(|&line| line > 0), message: with_suggestion(message.into()) }
    }
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}: {}", self.file, self.message),
            None => write!(f, "{}: {}", self.file, self.message),
        }
    }
}

/// Adds the likely spelling to serde's "unknown field `x`, expected one of `a`, `b`".
fn with_suggestion(message: String) -> String {
    if !message.starts_with("unknown field `") && !message.starts_with("unknown variant `") {
        return message;
    }
    let message = message.replacen("unknown variant", "unknown value", 1);
    let mut quoted = message.split('`').skip(1).step_by(2);
    match quoted.next().and_then(|name| nearest(name, quoted)) {
        Some(name) => format!("{message}; did you mean `{name}`?"),
        None => message,
    }
}

/// A file's text with `\n` line ends: UTF-8, or the encoding that its byte-order mark names.
pub fn text(file: &str, bytes: &[u8]) -> Result<String, ReadError> {
    if bytes.len() > MAX_BYTES {
        return Err(ReadError::new(file, None, "the file is over the limit of 16 MB: make it smaller"));
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if let Some(at) = text.find(|c| c == '\0' || (malformed && c == char::REPLACEMENT_CHARACTER)) {
        return Err(ReadError::new(file, Some(line_at(&text, at)), "this is not UTF-8 text: save the file as UTF-8"));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

/// A data file's text. One that was pasted with its Markdown fence reads as what is inside, on the same lines.
fn source(file: &str, bytes: &[u8]) -> Result<String, ReadError> {
    let text = text(file, bytes)?;
    let inside = text.strip_prefix("```").and_then(|rest| rest.trim_end().strip_suffix("\n```")?.split_once('\n'));
    Ok(inside.map(|(_, inside)| format!("\n{inside}\n")).unwrap_or(text))
}

/// Adds the cause that a parser's own words would not reveal.
fn refusal(file: &str, text: &str, line: Option<usize>, message: &str) -> ReadError {
    let at_fault = line.and_then(|line| text.lines().nth(line.checked_sub(1)?)).unwrap_or_default();
    let mend = if at_fault.contains('\u{a0}') {
        "; this line has a no-break space: type an ordinary space in its place"
    } else if at_fault.contains(['“', '”', '‘', '’', '：', '，']) && !message.starts_with("unknown") {
        "; if this line's curly quotes or full-width marks are meant as syntax, type plain ones"
    } else if at_fault.trim_start().starts_with("//") {
        "; `//` starts no comment here: write `#`"
    } else if message.contains("mapping values are not allowed") {
        ": put quotes around a value that contains `: `"
    } else if message.starts_with("tabs disallowed") {
        ": indent with spaces"
    } else {
        ""
    };
    let plain =
        PLAIN_WORDS.iter().find_map(|(jargon, words)| Some(format!("{}{words}", message.strip_suffix(jargon)?)));
    ReadError::new(file, line, plain.unwrap_or_else(|| message.to_owned()) + mend)
}

/// Reads JSON when the name ends in `.json`, and otherwise YAML, which includes JSON.
pub fn yaml_or_json<T: DeserializeOwned>(file: &str, bytes: &[u8]) -> Result<T, ReadError> {
    if file.to_ascii_lowercase().ends_with(".json") { json(file, bytes) } else { yaml(file, bytes) }
}

/// Reads JSON as editors allow it: with comments, and with a comma after a last item.
pub fn json<T: DeserializeOwned>(file: &str, bytes: &[u8]) -> Result<T, ReadError> {
    let text = source(file, bytes)?;
    if text.trim().is_empty() {
        return Err(ReadError::new(file, None, "the file is empty"));
    }
    let mut bare = text.clone().into_bytes();
    // Where comments cannot be told from the rest, the parser is left to name the line.
    let is_stripped = json_strip_comments::strip_slice(&mut bare).is_ok();
    // A comment's line ends are blanked with it, and lines are counted by them.
    text.match_indices('\n').for_each(|(at, _)| bare[at] = b'\n');
    serde_json::from_slice(if is_stripped { &bare } else { text.as_bytes() }).map_err(|error| {
        let (message, place) = (error.to_string(), format!(" at line {} column {}", error.line(), error.column()));
        refusal(file, &text, Some(error.line()), message.strip_suffix(&place).unwrap_or(&message))
    })
}

pub fn toml<T: DeserializeOwned>(file: &str, bytes: &[u8]) -> Result<T, ReadError> {
    let text = source(file, bytes)?;
    toml::from_str(&text)
        .map_err(|error| refusal(file, &text, error.span().map(|span| line_at(&text, span.start)), error.message()))
}

pub fn yaml<T: DeserializeOwned>(file: &str, bytes: &[u8]) -> Result<T, ReadError> {
    let mut budget = serde_saphyr::Budget::default();
    budget.max_depth = MAX_DEPTH;
    budget.max_aliases = MAX_ALIASES;
    budget.max_merge_keys = MAX_ALIASES;
    budget.max_nodes = MAX_VALUES;
    budget.max_events = 2 * MAX_VALUES;
    // One anchor of defaults that every subtask merges in is ordinary use.
    budget.enforce_alias_anchor_ratio = false;
    let mut options = serde_saphyr::Options::default();
    options.budget = Some(budget);
    options.strict_booleans = true;
    // `01` and `2024_01` are keys and folders far more often than numbers, and must keep their spelling.
    options.leading_zero_numbers_as_strings = true;
    options.allow_numeric_underscores = false;
    options.emit_comments = false;
    options.with_snippet = false;
    let text = source(file, bytes)?;
    serde_saphyr::from_str_with_options(&text, options).map_err(|error| {
        let line = error.location().and_then(|location| usize::try_from(location.line()).ok());
        refusal(file, &text, line, &yaml_message(&error))
    })
}

fn yaml_message(error: &serde_saphyr::Error) -> String {
    use serde_saphyr::Error;
    let unknown = |what: &str, name: &str, expected: &[&str]| {
        format!("unknown {what} `{name}`, expected one of `{}`", expected.join("`, `"))
    };
    match error {
        Error::AliasError { error, .. } => yaml_message(error),
        Error::SerdeUnknownField { field, expected, .. } => unknown("field", field, expected),
        Error::SerdeUnknownVariant { variant, expected, .. } => unknown("variant", variant, expected),
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => {
            format!("YAML nesting is over the limit of {MAX_DEPTH} levels: flatten it")
        }
        Error::Budget { breach: BudgetBreach::Aliases { .. }, .. } => {
            format!("the file is over the limit of {MAX_ALIASES} YAML aliases: use fewer")
        }
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } | Error::AliasReplayStackDepthExceeded { .. } => {
            "the file is over the limit on size once its YAML aliases are expanded: use fewer or smaller ones"
                .to_owned()
        }
        other => {
            let message = other.render_with_formatter(&serde_saphyr::UserMessageFormatter);
            message.rsplit_once(" at line ").map_or(message.as_str(), |(start, _)| start).to_owned()
        }
    }
}

/// Writes YAML that [`yaml`] reads back.
pub fn to_yaml<T: Serialize>(value: &T) -> Result<String, serde_saphyr::SerializeError> {
    serde_saphyr::to_string(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Step {
        key: String,
        #[serde(default)]
        depends_on: Vec<String>,
    }

    #[test]
    fn marks_and_line_ends_change_nothing() {
        let clean: Step = yaml("a", b"key: |\n  one\n  two\n").unwrap();
        let windows = "\u{feff}key: |\r\n  one\r\n  two\r\n";
        let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(yaml::<Step>("a", windows.as_bytes()).unwrap(), clean);
        assert_eq!(yaml::<Step>("a", &utf16).unwrap(), clean);
        assert_eq!(text("a", b"ok\ncaf\xe9").unwrap_err().line, Some(2));
    }

    #[test]
    fn a_misspelt_field_has_its_line_and_its_mend_in_each_format() {
        for error in [
            yaml::<Step>("f", b"key: a\ndepends-on: []").unwrap_err(),
            toml::<Step>("f", b"key = 'a'\ndepends-on = []").unwrap_err(),
            json::<Step>("f", b"{\"key\": \"a\",\n\"depends-on\": []}").unwrap_err(),
        ] {
            let message = error.to_string();
            assert!(message.starts_with("f:2: unknown field `depends-on`"), "{message}");
            assert!(message.ends_with("did you mean `depends_on`?"), "{message}");
        }
    }

    #[test]
    fn what_was_pasted_is_read_or_explained() {
        assert_eq!(yaml::<Step>("f", b"```yaml\nkey: a\n```\n").unwrap().key, "a");
        assert_eq!(json::<Step>("f", b"```json\n{\"kye\": 1}\n```").unwrap_err().line, Some(2));
        assert!(toml::<Step>("f", "key =\u{a0}'a'".as_bytes()).unwrap_err().message.contains("no-break space"));
    }

    #[test]
    fn a_value_of_the_wrong_kind_is_explained_in_plain_words() {
        for (error, mend) in [
            (yaml::<Step>("f", b"key: a\ndepends_on:\n- Output: unchanged").unwrap_err(), "put quotes around"),
            (yaml::<Step>("f", b"- a").unwrap_err(), "`name: value`"),
            (yaml::<Step>("f", b"key: a\ndepends_on: {b: c}").unwrap_err(), "start each item with `- `"),
            (yaml::<u32>("f", b"-1").unwrap_err(), "a whole number"),
            (toml::<Step>("f", b"key = 1").unwrap_err(), "text in quotes"),
            (toml::<Step>("f", b"key = 'a'\ndepends_on = 'b'").unwrap_err(), "[square brackets]"),
        ] {
            assert!(error.message.contains(mend), "{error}");
        }
    }

    #[test]
    fn limits_are_named() {
        let message = |text: String| yaml::<serde_json::Value>("f", text.as_bytes()).unwrap_err().message;
        assert!(message("[".repeat(100) + &"]".repeat(100)).contains("nesting"));
        let bomb = (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(",")));
        assert!(message(format!("a0: &a0 x\n{}", bomb.collect::<String>())).contains("aliases"));
    }

    #[test]
    fn the_largest_plan_may_share_an_anchor() {
        let rest: String = (1..20_000).map(|n| format!("- {{key: k{n}, depends_on: *first}}\n")).collect();
        let steps: Vec<Step> = yaml("f", format!("- {{key: k, depends_on: &first [a]}}\n{rest}").as_bytes()).unwrap();
        assert_eq!(steps.len(), 20_000);
    }

    #[test]
    fn json_may_have_comments_and_trailing_commas() {
        let text = "// Mine\n{\"key\": \"http://a/*b*/,]\", /* two\nlines */\n\"depends_on\": [\"#c\",],\n}";
        let step = Step { key: "http://a/*b*/,]".into(), depends_on: vec!["#c".into()] };
        assert_eq!(json::<Step>("f", text.as_bytes()).unwrap(), step);
        assert_eq!(json::<Step>("f", text.replace("depends_on", "needs").as_bytes()).unwrap_err().line, Some(4));
        assert_eq!(json::<Step>("f", b"{\n\"key\": a/b}").unwrap_err().line, Some(2));
        assert_eq!(json::<Step>("f", b" \n").unwrap_err().to_string(), "f: the file is empty");
    }
}
