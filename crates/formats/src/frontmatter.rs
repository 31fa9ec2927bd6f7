//! Markdown with a header between `---` lines, as roles and skills are written.
//!
//! Many such headers are not valid YAML: a description holds `: `, or runs on over lines of dialogue. So the header is
//! cut into fields first, and only a value that announces YAML (a quote, a block, a list) is parsed as YAML.

use serde_json::Value;

use crate::read::{self, ReadError};

/// The largest role or skill file.
pub const MAX_BYTES: usize = 1 << 20;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Document {
    fields: Vec<(String, Value)>,
    /// Whether the file has a header at all.
    pub has_header: bool,
    /// What follows the header, without blank lines at either end.
    pub body: String,
}

/// Reads a file's bytes; `file` names it in errors.
pub fn parse(file: &str, bytes: &[u8]) -> Result<Document, ReadError> {
    if bytes.len() > MAX_BYTES {
        return Err(ReadError::new(file, None, "the file is over the limit of 1 MB: make it smaller"));
    }
    let text = read::text(file, bytes)?;
    let lines: Vec<&str> = text.lines().collect();
    let body = |lines: &[&str]| {
        let start = lines.iter().take_while(|line| line.trim().is_empty()).count();
        lines[start..].join("\n").trim_end().to_owned()
    };
    let open = lines.iter().take_while(|line| line.trim().is_empty()).count();
    let rest = lines.get(open + 1..).unwrap_or_default();
    // A rule above prose is not a header.
    let first = rest.iter().map(|line| line.trim()).find(|line| !line.is_empty() && !line.starts_with('#'));
    if !lines.get(open).is_some_and(|line| is_fence(line.trim_start()))
        || !first.is_some_and(|line| is_fence(line) || split_key(line).is_some())
    {
        return Ok(Document { body: body(&lines), ..Document::default() });
    }
    let close = rest.iter().position(|line| is_fence(line) || line.trim_end() == "...").ok_or_else(|| {
        ReadError::new(
            file,
            Some(open + 1),
            "the frontmatter that starts here never ends: close it with a line of `---`",
        )
    })?;
    if let Some(at) = rest[..close].iter().position(|line| line.contains('\x1b')) {
        return Err(ReadError::new(file, Some(open + at + 2), "this line has a terminal's colour codes: remove them"));
    }
    // A header that was copied from a web page has no-break spaces, which YAML does not take for spaces.
    let header = rest[..close].join("\n").replace('\u{a0}', " ");
    Ok(Document {
        fields: fields(&header.lines().collect::<Vec<_>>()),
        has_header: true,
        body: body(&rest[close + 1..]),
    })
}

impl Document {
    /// A field's value. Letter case, spaces, `-` and `_` in a key count for nothing, and the last of a repeated key wins.
    pub fn value(&self, key: &str) -> Option<&Value> {
        let key = fold(key);
        self.fields.iter().rfind(|field| field.0 == key).map(|field| &field.1).filter(|value| !value.is_null())
    }

    /// A field as trimmed text; `None` if it is absent, empty or not a single value.
    pub fn text(&self, key: &str) -> Option<String> {
        scalar(self.value(key)?)
    }

    /// A field written as a YAML list, or as text split at commas (or at spaces, when it has no comma).
    pub fn list(&self, key: &str) -> Option<Vec<String>> {
        match self.value(key)? {
            Value::Array(items) => Some(items.iter().filter_map(scalar).collect()),
            // A map of switches: `{write: true, bash: false}`.
            Value::Object(map) => Some(map.iter().filter(|item| item.1 == true).map(|item| item.0.clone()).collect()),
            other => {
                let text = scalar(other)?;
                let text = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')).unwrap_or(&text);
                let items = split_outside_brackets(text, |c| matches!(c, ',' | '，' | '、' | ';'));
                Some(if items.len() > 1 { items } else { split_outside_brackets(&items.concat(), char::is_whitespace) })
            }
        }
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        match self.text(key)?.to_lowercase().as_str() {
            "true" | "yes" | "on" => Some(true),
            "false" | "no" | "off" => Some(false),
            _ => None,
        }
    }
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        _ => None,
    }
}

/// Keeps `Bash(git add:*, git status)` whole.
fn split_outside_brackets(text: &str, separates: impl Fn(char) -> bool) -> Vec<String> {
    let mut depth = 0usize;
    let parts = text.split(|c| {
        match c {
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && separates(c)
    });
    parts.map(|part| part.trim().trim_matches(['"', '\''])).filter(|part| !part.is_empty()).map(String::from).collect()
}

fn is_fence(line: &str) -> bool {
    let line = line.trim_end();
    line.len() >= 3 && line.bytes().all(|byte| byte == b'-')
}

fn fold(key: &str) -> String {
    key.to_lowercase().replace(['-', '_', ' '], "")
}

fn split_key(line: &str) -> Option<(String, &str)> {
    split_field(line, |c| c.is_ascii_alphanumeric())
}

/// A key that is several words, or not English. In a description, such a line is just more prose.
fn split_loose_key(line: &str) -> Option<(String, &str)> {
    split_field(line, |c| c.is_alphanumeric() || c == ' ')
}

fn split_field(line: &str, is_letter: fn(char) -> bool) -> Option<(String, &str)> {
    let (key, value) = line.split_once([':', '：'])?;
    let key = key.trim_end().trim_matches(['"', '\'']);
    let is_word =
        key.starts_with(char::is_alphabetic) && key.chars().all(|c| is_letter(c) || matches!(c, '-' | '_' | '.'));
    (is_word && !value.starts_with("//")).then(|| (fold(key), value))
}

fn fields(header: &[&str]) -> Vec<(String, Value)> {
    let margin = header.iter().find(|line| split_key(line.trim_start()).is_some());
    let margin = margin.map_or("", |line| &line[..line.len() - line.trim_start().len()]);
    let last_example = header.iter().rposition(|line| line.contains("</example>"));
    let mut raw: Vec<(String, String)> = Vec::new();
    let mut in_example = false;
    for (at, line) in header.iter().map(|line| line.strip_prefix(margin).unwrap_or(line)).enumerate() {
        let in_dialogue = in_example && Some(at) <= last_example;
        let in_prose = raw.last().is_some_and(|(key, _)| key == "description");
        let key = if in_prose { split_key(line) } else { split_loose_key(line) };
        let key = key.filter(|(key, _)| !in_dialogue && key != "user" && key != "assistant");
        match (key, raw.last_mut()) {
            (Some((key, value)), _) => raw.push((key, value.trim_start().to_owned())),
            (None, Some((_, value))) if in_dialogue || !line.starts_with('#') => value.extend(["\n", line]),
            (None, _) => {}
        }
        let (opened, closed) = (line.rfind("<example>"), line.rfind("</example>"));
        in_example = if opened == closed { in_example } else { opened > closed };
    }
    raw.into_iter().map(|(key, raw)| (key.clone(), value(&key, &raw))).collect()
}

fn value(key: &str, raw: &str) -> Value {
    // A description is prose, in which `#` and brackets are just characters.
    let is_prose = key == "description";
    if raw.starts_with(['"', '\'', '|', '>', '[', '{', '\n']) || raw.starts_with("# ") {
        let source = format!("value: {}\n", raw.replace("\n\t", "\n  "));
        match read::yaml::<Value>("", source.as_bytes()).map(|mut map| map["value"].take()) {
            Ok(value) if !is_prose || value.is_string() || value.is_null() => return value,
            _ => {}
        }
    }
    let mut text = String::new();
    for line in raw.lines() {
        let comment = if is_prose { " # " } else { " #" };
        let bare = if text.is_empty() { line.split(comment).next().unwrap_or(line) } else { line };
        // An indented line continues the one above, as in YAML; one at the margin was meant as a new line.
        text.extend([if line.starts_with(char::is_whitespace) { " " } else { "\n" }, bare.trim()]);
    }
    let text = text.trim();
    let unquoted = ['"', '\''].iter().find_map(|&quote| text.strip_prefix(quote)?.strip_suffix(quote));
    match unquoted.unwrap_or(text) {
        "" | "~" | "null" => Value::Null,
        text => Value::String(text.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn document(text: &str) -> Document {
        parse("role.md", text.as_bytes()).unwrap()
    }

    #[test]
    fn a_description_may_hold_what_yaml_forbids() {
        let found = document(concat!(
            "---\ndescription: Use when: bug #3 is back. <example>\nContext: red\nuser: \"why\"\n</example>\n",
            "color: #3b82f6\nModel: opus # the best\n---\nOne\n\n---\n\nTwo\n"
        ));
        let description = "Use when: bug #3 is back. <example>\nContext: red\nuser: \"why\"\n</example>";
        assert_eq!(found.text("description").unwrap(), description);
        assert_eq!(found.text("color").unwrap(), "#3b82f6");
        assert_eq!(found.text("model").unwrap(), "opus");
        assert_eq!(found.body, "One\n\n---\n\nTwo");
    }

    #[test]
    fn nested_keys_stay_nested() {
        let found =
            document("\u{feff}\r\n---\r\nname: A\r\ndescription: >\r\n  b\r\n  c\r\nx:\r\n  - name: B\r\n---\r\n");
        assert_eq!((found.text("name").unwrap(), found.text("description").unwrap()), ("A".into(), "b c".into()));
    }

    #[test]
    fn lists_read_the_same_in_every_spelling() {
        for tools in ["Read, Bash(a, b)", "Read Bash(a, b)", "[Read, 'Bash(a, b)']", "\n- Read\n- Bash(a, b)"] {
            let found = document(&format!("---\nallowed_tools: {tools}\n---\n"));
            assert_eq!(found.list("allowed-tools").unwrap(), ["Read", "Bash(a, b)"], "{tools}");
        }
        assert_eq!(document("---\ntools: []\n---").list("tools"), Some(vec![]));
        assert_eq!(document("---\ntools:\n---").list("tools"), None);
    }

    #[test]
    fn prose_has_no_header_and_an_open_header_is_refused() {
        assert!(!document("---\nJust words.\n---\nMore").has_header);
        assert_eq!(parse("role.md", b"\n---\nname: a\n").unwrap_err().line, Some(2));
        assert!(parse("role.md", &vec![b'a'; MAX_BYTES + 1]).unwrap_err().message.contains("1 MB"));
    }

    #[test]
    fn an_odd_line_never_joins_the_value_above_it() {
        let found =
            document("---\nname: a\n作者: b\nmodel: opus\nAllowed tools: Read\ndescription: c\nUse when: d\n---\n");
        assert_eq!((found.text("name").unwrap(), found.text("model").unwrap()), ("a".into(), "opus".into()));
        assert_eq!(found.list("allowed-tools").unwrap(), ["Read"]);
        assert_eq!(found.text("description").unwrap(), "c\nUse when: d");
        assert_eq!(parse("role.md", b"---\nname: a\n\x1b[32mmodel: b\x1b[0m\n---\n").unwrap_err().line, Some(3));
    }
}
