//! A list of `paths` entries: folders, files and globs, relative to the repository's root.
//!
//! An entry covers what it names and everything beneath. `*` stays within one folder and `**` crosses folders. A glob
//! with no `/`, such as `*.md`, applies at any depth, as in `.gitignore`.

use globset::{Glob, GlobBuilder, GlobSet, GlobSetBuilder};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("`{entry}` is not a usable path: {reason}")]
pub struct ScopeError {
    pub entry: String,
    pub reason: String,
}

/// A scope without entries contains nothing and overlaps nothing.
#[derive(Debug, Clone, Default)]
pub struct Scope {
    /// Each entry's parts between slashes; the root has none.
    entries: Vec<Vec<String>>,
    globs: GlobSet,
}

impl Scope {
    pub fn new<S: AsRef<str>>(entries: impl IntoIterator<Item = S>) -> Result<Self, ScopeError> {
        let (mut parsed, mut globs) = (Vec::new(), GlobSetBuilder::new());
        for entry in entries {
            let entry = entry.as_ref();
            let refuse = |reason: String| ScopeError { entry: entry.to_owned(), reason };
            let mut parts: Vec<String> = parts(entry.trim().split(SEPARATORS)).map(String::from).collect();
            if entry.trim().is_empty() || entry.starts_with('!') || parts.iter().any(|part| part == "..") {
                return Err(refuse("name a folder, file or glob inside the repository, with no `..` or `!`".into()));
            }
            if is_glob(entry) {
                if !entry.trim().trim_end_matches(SEPARATORS).contains(SEPARATORS) {
                    parts.insert(0, "**".to_owned());
                }
                globs.add(glob(&parts.join("/")).map_err(|error| refuse(error.kind().to_string()))?);
            }
            parsed.push(parts);
        }
        let globs = globs.build().map_err(|error| ScopeError { entry: "paths".into(), reason: error.to_string() })?;
        Ok(Self { entries: parsed, globs })
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Whether a path as git writes it lies in the scope.
    pub fn contains(&self, path: &str) -> bool {
        // Every entry is also taken literally, since `app/[id]` is a real folder name.
        let is_beneath = |entry: &Vec<String>| {
            let mut path = parts(path.split('/'));
            entry.iter().all(|part| path.next() == Some(part))
        };
        let mut folders = path.match_indices('/').map(|(end, _)| &path[..end]);
        self.entries.iter().any(is_beneath) || self.globs.is_match(path) || folders.any(|f| self.globs.is_match(f))
    }

    /// False only when no path can lie in both scopes.
    pub fn may_overlap(&self, other: &Scope) -> bool {
        self.entries.iter().any(|ours| other.entries.iter().any(|theirs| entries_may_overlap(ours, theirs)))
    }
}

fn parts<'a>(split: impl Iterator<Item = &'a str>) -> impl Iterator<Item = &'a str> {
    split.filter(|part| !part.is_empty() && *part != ".")
}

const SEPARATORS: [char; 2] = ['/', '\\'];
const SPECIAL: [char; 6] = ['*', '?', '[', ']', '{', '}'];

fn is_glob(text: &str) -> bool {
    text.contains(SPECIAL)
}

fn glob(pattern: &str) -> Result<Glob, globset::Error> {
    GlobBuilder::new(pattern).literal_separator(true).build()
}

fn entries_may_overlap(ours: &[String], theirs: &[String]) -> bool {
    let crosses_folders = |part: &str| part.contains("**") || part.matches('{').count() != part.matches('}').count();
    let mut aligned = ours.iter().zip(theirs).take_while(|(a, b)| !crosses_folders(a) && !crosses_folders(b));
    aligned.all(|(a, b)| parts_may_overlap(a, b))
}

fn parts_may_overlap(a: &str, b: &str) -> bool {
    let matches = |pattern, name: &str| glob(pattern).map_or(true, |glob| glob.compile_matcher().is_match(name));
    match (is_glob(a), is_glob(b)) {
        (false, false) => a == b,
        (true, false) => matches(a, b),
        (false, true) => matches(b, a),
        (true, true) => {
            let plain = |c: &char| !SPECIAL.contains(c);
            let starts = a.chars().take_while(plain).zip(b.chars().take_while(plain));
            let ends = a.chars().rev().take_while(plain).zip(b.chars().rev().take_while(plain));
            starts.chain(ends).all(|(a, b)| a == b)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scope(entry: &str) -> Scope {
        Scope::new([entry]).unwrap()
    }

    #[test]
    fn entries_cover_what_people_expect() {
        for (entry, inside, outside) in [
            ("src/", "src/a/b.rs", "src2/a.rs"),
            ("./src", "src/a.rs", "lib/src/a.rs"),
            ("src\\a.rs", "src/a.rs", "src/a.rs.bak"),
            ("*.md", "docs/a.md", "a.rs"),
            ("src/*.rs", "src/a.rs", "src/a/b.rs"),
            ("src\\*.rs", "src/a.rs", "lib/src/a.rs"),
            ("crates/*/src", "crates/a/src/b/c.rs", "crates/a/Cargo.toml"),
            ("app/[id]/", "app/[id]/page.tsx", "app/page.tsx"),
        ] {
            assert!(scope(entry).contains(inside) && !scope(entry).contains(outside), "{entry}");
        }
        assert!(scope(".").contains("anything"));
        assert!(Scope::new(["../other"]).is_err() && Scope::new(["src/[a"]).is_err());
    }

    #[test]
    fn overlap_errs_towards_yes() {
        for (a, b, expected) in [
            ("src", "src/a.rs", true),
            ("src", "src2", false),
            ("*.md", "docs", true),
            ("src/*.rs", "src/*.md", false),
            ("src/*.rs", "src/a*", true),
            ("src/**/a", "tests", false),
            ("{a/b,c}/d", "c", true),
        ] {
            assert_eq!(
                (scope(a).may_overlap(&scope(b)), scope(b).may_overlap(&scope(a))),
                (expected, expected),
                "{a} {b}"
            );
        }
        assert!(!Scope::default().may_overlap(&scope(".")));
    }
}
