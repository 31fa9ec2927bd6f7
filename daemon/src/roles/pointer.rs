//! Follows a role's pointer to a fuller file, such as "Your full instructions are in `agents/coder.md`".

use std::path::{Path, PathBuf};

use muster_formats::frontmatter::{Document, MAX_BYTES};

use super::{file, is_markdown};

/// A body longer than this holds its own instructions, and the files that it names are reading matter.
const LONGEST_STUB: usize = 2000;
const MOST_FILES: usize = 8;
/// Words that tell a pointer from a file that the role merely works on.
const CUES: &[&str] = &[
    "instruction",
    "definition",
    "defined",
    "prompt",
    "full ",
    "follow",
    "see ",
    "refer ",
    "完整",
    "详见",
    "参见",
    "定义",
    "指令",
];

/// The files that `body` points to, and those that they point to. `root` and `from` have no links in them.
pub(super) fn follow(root: &Path, from: &Path, name: &str, body: &str) -> Result<Vec<(PathBuf, Document)>, String> {
    let mut found: Vec<(PathBuf, Document)> = Vec::new();
    let mut pending = targets(root, from, name, body);
    let mut size = body.len();
    pending.reverse();
    while let Some(path) = pending.pop().filter(|_| found.len() < MOST_FILES) {
        if path == from || found.iter().any(|seen| seen.0 == path) {
            continue;
        }
        let shown = super::source_of(root, &path);
        let document = file::document(&path).map_err(|reason| format!("it points to {shown}: {reason}"))?;
        size += document.body.len();
        if size > MAX_BYTES {
            return Err(format!("with {shown}, which it points to, it is over the limit of 1 MB: make it smaller"));
        }
        pending.extend(targets(root, &path, name, &document.body).into_iter().rev());
        found.push((path, document));
    }
    Ok(found)
}

fn targets(root: &Path, from: &Path, name: &str, body: &str) -> Vec<PathBuf> {
    let is_stub = body.len() <= LONGEST_STUB;
    let mut targets = Vec::new();
    for paragraph in body.split("\n\n") {
        let has_cue = || CUES.iter().any(|cue| paragraph.to_lowercase().contains(cue));
        for word in paths_in(paragraph) {
            let path = PathBuf::from(word.trim_start_matches(['@', '/']).replace('\\', "/"));
            let is_namesake = path.iter().rev().take(2).any(|part| {
                let stem = Path::new(part).file_stem().unwrap_or_default();
                stem.eq_ignore_ascii_case(name) || Some(stem) == from.file_stem()
            });
            if word.starts_with('@') || is_stub && (is_namesake || has_cue() || body.trim() == word) {
                let places = [root.join(&path), from.with_file_name(&path)];
                let mut real = places.into_iter().filter_map(|place| place.canonicalize().ok());
                targets.extend(
                    real.find(|real| real.starts_with(root) && real != from && real.is_file() && is_markdown(real)),
                );
            }
        }
    }
    targets
}

/// Words that name a Markdown file. A name with spaces counts when it is between backticks.
fn paths_in(text: &str) -> impl Iterator<Item = &str> {
    let spaced = text.split('`').skip(1).step_by(2).filter(|quoted| quoted.contains(' '));
    let words = text.split(|c: char| !c.is_alphanumeric() && !"@/\\._-".contains(c));
    spaced.chain(words.map(|word| word.trim_end_matches('.'))).filter(|word| is_markdown(Path::new(word)))
}
