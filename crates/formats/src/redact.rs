//! Finds secrets in text: values known to be secret, and the shapes of common keys.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

use aho_corasick::{AhoCorasick, MatchKind};
use regex::Regex;

/// What stands in a secret's place.
pub const MARK: &str = "[redacted]";
/// A shorter value would match ordinary text.
const SHORTEST: usize = 8;

struct Shape {
    kind: &'static str,
    /// Every match contains one of these. Most text has none, and so never pays for compiling the pattern.
    hints: &'static [&'static str],
    /// Where it has a group, the group alone is the secret.
    pattern: &'static str,
}

const SHAPES: &[Shape] = &[
    Shape {
        kind: "private key",
        hints: &["PRIVATE KEY"],
        pattern: r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:[ \t\r\n]|\\[nr])*[A-Za-z0-9+/]{20}(?:[A-Za-z0-9+/=\r\n]|\\[nr]|\n[ \t]+)*(?:-----END [A-Z ]*-----)?",
    },
    Shape {
        kind: "API key",
        hints: &["sk-"],
        pattern: r"(?-u:\b)sk-(?:(?:ant|proj|or|svcacct|admin)-[A-Za-z0-9_-]{20,}|[A-Za-z0-9]{32,})",
    },
    Shape {
        kind: "GitHub token",
        hints: &["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"],
        pattern: r"(?-u:\b)(?:gh[pousr]_[A-Za-z0-9]{36,}|github_pat_[A-Za-z0-9_]{40,})",
    },
    Shape { kind: "Muster token", hints: &["muster_"], pattern: r"(?-u:\b)muster_[0-9a-f]{64}" },
    Shape { kind: "GitLab token", hints: &["glpat-"], pattern: r"(?-u:\b)glpat-[A-Za-z0-9_-]{20,}" },
    Shape { kind: "AWS access key", hints: &["AKIA", "ASIA"], pattern: r"(?-u:\b)(?:AKIA|ASIA)[A-Z0-9]{16}(?-u:\b)" },
    Shape {
        kind: "AWS secret key",
        hints: &["aws_secret", "AWS_SECRET"],
        pattern: r#"(?:aws_secret_access_key|AWS_SECRET_ACCESS_KEY)["' ]*[=:]["' ]*([A-Za-z0-9/+]{40})"#,
    },
    Shape { kind: "Google API key", hints: &["AIza"], pattern: r"(?-u:\b)AIza[A-Za-z0-9_-]{35}" },
    Shape { kind: "Slack token", hints: &["xox"], pattern: r"(?-u:\b)xox[abeprs]-[0-9][A-Za-z0-9-]{20,}" },
    Shape { kind: "Stripe key", hints: &["k_live_"], pattern: r"(?-u:\b)[sr]k_live_[A-Za-z0-9]{20,}" },
    Shape {
        kind: "package registry token",
        hints: &["npm_", "pypi-AgE", "hf_"],
        pattern: r"(?-u:\b)(?:npm_[A-Za-z0-9]{36}|pypi-AgE[A-Za-z0-9_-]{50,}|hf_[A-Za-z0-9]{34})",
    },
    Shape {
        kind: "JSON web token",
        hints: &["eyJ"],
        pattern: r"(?-u:\b)eyJ[A-Za-z0-9_-]{10,}\.eyJ[A-Za-z0-9_-]{10,}\.[A-Za-z0-9_-]{20,}",
    },
    Shape {
        kind: "bearer token",
        hints: &["earer "],
        pattern: r#"[Aa]uthorization["']?: *["']?[Bb]earer ([A-Za-z0-9._~+/-]{20,}=*)"#,
    },
    Shape { kind: URL_PASSWORD, hints: &["://"], pattern: r#"://[A-Za-z0-9._%-]*:([A-Za-z0-9._%+=!*~-]{8,})@"# },
];
const URL_PASSWORD: &str = "password in a URL";

static COMPILED: [OnceLock<Regex>; SHAPES.len()] = [const { OnceLock::new() }; SHAPES.len()];

/// A secret in a text.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Found {
    /// What it is, such as "GitHub token" or "known secret". Never the value.
    pub kind: &'static str,
    pub range: Range<usize>,
}

/// Cheap to clone. The default knows no values and finds shapes only.
#[derive(Clone, Default)]
pub struct Redactor {
    known: Option<AhoCorasick>,
}

impl std::fmt::Debug for Redactor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Redactor").finish_non_exhaustive()
    }
}

impl Redactor {
    /// Values under eight bytes are left out. Each is also found as it would be written inside a JSON string.
    pub fn new<S: AsRef<str>>(known: impl IntoIterator<Item = S>) -> Self {
        let mut values = Vec::new();
        for value in known {
            let value = value.as_ref().trim();
            if value.len() >= SHORTEST {
                let quoted = serde_json::Value::from(value).to_string();
                values.extend([value.to_owned(), quoted[1..quoted.len() - 1].to_owned()]);
            }
        }
        values.dedup();
        // Building fails only past two thousand million states.
        let build = || AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&values).ok();
        Self { known: if values.is_empty() { None } else { build() } }
    }

    /// Every secret in `text`, by position. Placeholders such as `sk-ant-xxxx...` or `AKIA...EXAMPLE` are not secrets.
    pub fn find(&self, text: &str) -> Vec<Found> {
        let known = self.known.iter().flat_map(|known| known.find_iter(text));
        let mut found: Vec<Found> = known.map(|hit| Found { kind: "known secret", range: hit.range() }).collect();
        found.extend(shapes(text));
        found.sort_by_key(|secret| secret.range.start);
        found
    }

    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let found = self.find(text);
        if found.is_empty() {
            return Cow::Borrowed(text);
        }
        let (mut clean, mut done) = (String::with_capacity(text.len()), 0);
        for Found { range, .. } in found {
            if range.start >= done {
                clean.extend([&text[done..range.start], MARK]);
            }
            done = done.max(range.end);
        }
        Cow::Owned(clean + &text[done..])
    }

    /// Redacts every string inside a JSON value.
    pub fn redact_json(&self, value: &mut serde_json::Value) {
        match value {
            serde_json::Value::String(text) => {
                if let Cow::Owned(clean) = self.redact(text) {
                    *text = clean;
                }
            }
            serde_json::Value::Array(items) => items.iter_mut().for_each(|item| self.redact_json(item)),
            serde_json::Value::Object(map) => map.values_mut().for_each(|item| self.redact_json(item)),
            _ => {}
        }
    }
}

fn shapes(text: &str) -> Vec<Found> {
    let mut found = Vec::new();
    for (shape, compiled) in SHAPES.iter().zip(&COMPILED) {
        if !shape.hints.iter().any(|hint| text.contains(hint)) {
            continue;
        }
        let pattern = compiled.get_or_init(|| Regex::new(shape.pattern).expect("a constant that the tests compile"));
        for hit in pattern.captures_iter(text).filter_map(|groups| groups.get(1).or(groups.get(0))) {
            if !is_placeholder(hit.as_str()) && (shape.kind != URL_PASSWORD || looks_random(hit.as_str())) {
                found.push(Found { kind: shape.kind, range: hit.range() });
            }
        }
    }
    found
}

fn is_placeholder(value: &str) -> bool {
    const WORDS: &[&str] =
        &["example", "xxxxxx", "000000000", "changeme", "change-me", "change_me", "placeholder", "your_", "your-"];
    let value = value.to_ascii_lowercase();
    // A long key holds any short word by chance.
    value.len() < 200 && WORDS.iter().any(|word| value.contains(word))
}

/// Tells a generated value from a word such as `postgres` or `development`.
fn looks_random(value: &str) -> bool {
    let is_common =
        ["password", "postgres", "secret123", "12345678"].iter().any(|word| value.to_lowercase().contains(word));
    let is_words = value.chars().all(|c| c.is_ascii_lowercase() || "-_. ".contains(c))
        || value.chars().all(|c| c.is_ascii_uppercase() || c == '_');
    value.len() >= SHORTEST && !is_placeholder(value) && (value.len() >= 24 || !is_common && !is_words)
}

/// Whether an environment variable's value should be hidden wherever it appears.
pub fn is_secret_variable(name: &str, value: &str) -> bool {
    const SECRET: &[&str] = &["KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASS", "CREDENTIALS", "SALT", "AUTH"];
    const NOT_SECRET: &[&str] =
        &["PUBLIC", "PUBLISHABLE", "URL", "URI", "PATH", "FILE", "DIR", "HOST", "NAME", "DOMAIN"];
    let name = name.to_ascii_uppercase();
    let words = || name.split(['_', '-', '.']);
    words().any(|word| SECRET.iter().any(|secret| word.ends_with(secret)))
        && !words().any(|word| NOT_SECRET.contains(&word))
        && !value.starts_with("${")
        && looks_random(value)
}

/// The secret-looking values of an env file (`NAME=value` lines). Short and common values are left out.
pub fn env_secrets(text: &str) -> Vec<String> {
    let mut secrets: Vec<String> = shapes(text).into_iter().map(|found| text[found.range].to_owned()).collect();
    for line in text.trim_start_matches('\u{feff}').lines().map(str::trim).filter(|line| !line.starts_with('#')) {
        let Some((name, value)) = line.trim_start_matches("export ").split_once('=') else { continue };
        let value = value.trim();
        let quoted = ['"', '\''].iter().find_map(|&quote| value.strip_prefix(quote)?.split(quote).next());
        let value = quoted.unwrap_or_else(|| value.split(" #").next().unwrap_or(value).trim_end());
        if is_secret_variable(name.trim(), value) {
            secrets.push(value.to_owned());
        }
    }
    secrets.sort();
    secrets.dedup();
    secrets
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Joined at run time, so that no scanner takes this file for a leak.
    fn key(prefix: &str, length: usize) -> String {
        prefix.chars().chain("Q7K2M9Z4T6B8".chars().cycle().take(length)).collect()
    }

    #[test]
    fn every_shape_is_found() {
        let samples = [
            key("-----BEGIN RSA PRIVATE KEY-----\n", 64),
            key("sk-ant-", 40),
            key("ghp_", 36),
            format!("muster_{}", "3f".repeat(32)),
            key("glpat-", 20),
            key("AKIA", 16),
            key("aws_secret_access_key = ", 40),
            key("AIza", 35),
            key("xoxb-1", 30),
            key("sk_live_", 24),
            key("npm_", 36),
            [key("eyJ", 12), key("eyJ", 12), key("", 24)].join("."),
            key("Authorization: Bearer ", 30),
            key("postgres://me:", 12) + "@db/app",
        ];
        assert_eq!(samples.len(), SHAPES.len());
        for (sample, shape) in samples.iter().zip(SHAPES) {
            assert_eq!(Redactor::default().find(sample)[0].kind, shape.kind);
            assert!(!Redactor::default().redact(sample).contains("Q7K2"), "{sample}");
        }
    }

    #[test]
    fn ordinary_text_is_left_alone() {
        let text = "task-runner-with-a-long-name-for-the-disk AKIAIOSFODNN7EXAMPLE postgres://postgres:postgres@db";
        assert!(matches!(Redactor::new(["short"]).redact(text), Cow::Borrowed(_)));
    }

    #[test]
    fn known_values_are_hidden_even_when_escaped() {
        let redactor = Redactor::new(["hunter\"22x"]);
        assert_eq!(redactor.redact(r#"a hunter"22x b hunter\"22x"#), "a [redacted] b [redacted]");
    }

    #[test]
    fn only_secret_looking_values_of_an_env_file_count() {
        let file = "PORT=3000\nNODE_ENV=development\nDB_PASSWORD=postgres\nexport API_KEY=\"a1B2c3D4e5\" # mine\r\n\
                    AUTH_URL=http://localhost:3000\nDATABASE_URL=mysql://app:Zq81kkdP@db/app\nJWT_SECRET=changeme123\n";
        assert_eq!(env_secrets(file), ["Zq81kkdP", "a1B2c3D4e5"]);
    }
}
