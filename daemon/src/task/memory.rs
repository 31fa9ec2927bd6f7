//! Finds the notes of earlier goals that bear on a new one.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use muster_host::git::git2::{self, Repository, Tree};

const MOST_NOTES: usize = 8;
const LARGEST_NOTE: usize = 16 << 10;
/// Words that any two texts share.
const COMMON: &str = "about add after all also and any are before but can does each for from has have how into its \
    make more must new not now one only should than that the their them then there this use was were what when which \
    will with without would you";

/// The notes under `docs/task/*/memory` at `commit` that share the rarest words with `about`, each under its path.
pub fn recall(repository: &Repository, commit: &str, about: &str) -> Result<String, git2::Error> {
    let root = repository.revparse_single(commit)?.peel_to_tree()?;
    let folder = |tree: &Tree, path: &str| repository.find_tree(tree.get_path(Path::new(path)).ok()?.id()).ok();
    let Some(tasks) = folder(&root, "docs/task") else { return Ok(String::new()) };
    let mut notes = Vec::new();
    for task in &tasks {
        let task = String::from_utf8_lossy(task.name_bytes());
        let Some(memory) = folder(&tasks, &format!("{task}/memory")) else { continue };
        for file in &memory {
            let path = format!("docs/task/{task}/memory/{}", String::from_utf8_lossy(file.name_bytes()));
            let blob = repository.find_blob(file.id()).ok().filter(|_| path.to_lowercase().ends_with(".md"));
            let text = blob.and_then(|blob| muster_formats::read::text(&path, blob.content()).ok());
            notes.extend(text.map(|text| (path, text)));
        }
    }
    let chosen = rank(notes, about).into_iter().map(|(path, mut text)| {
        crate::transcript::clip(&mut text, LARGEST_NOTE);
        format!("{path}:\n\n{}\n", text.trim())
    });
    Ok(chosen.collect::<Vec<_>>().join("\n"))
}

fn rank(notes: Vec<(String, String)>, about: &str) -> Vec<(String, String)> {
    let wanted = words(about);
    let shared_by = |(path, text): &(String, String)| {
        let name = path.trim_start_matches("docs/task/").replace("/memory/", " ");
        &words(&format!("{name} {text}")) & &wanted
    };
    let shared: Vec<_> = notes.iter().map(shared_by).collect();
    let mut holders = BTreeMap::<_, f64>::new();
    shared.iter().flatten().for_each(|word| *holders.entry(word).or_default() += 1.0);
    let score = |shared: &BTreeSet<String>| shared.iter().map(|word| 1.0 / holders[word]).sum::<f64>();
    let mut scored: Vec<_> = shared.iter().map(score).zip(notes).filter(|(score, _)| *score > 0.0).collect();
    // A folder's name starts with its date, so of two equal notes the newer wins.
    scored.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| b.1.0.cmp(&a.1.0)));
    scored.into_iter().take(MOST_NOTES).map(|(_, note)| note).collect()
}

/// Stems of words, and pairs of characters from scripts that put no space between words.
fn words(text: &str) -> BTreeSet<String> {
    let text = text.to_lowercase();
    let is_unspaced = |c: char| c >= '\u{2e80}' && c.is_alphabetic();
    let spaced = text.split(|c: char| !c.is_alphanumeric() || is_unspaced(c));
    let spaced = spaced.filter(|word| word.len() > 2 && !COMMON.split(' ').any(|common| common == *word));
    let stems = spaced.map(|word| word.trim_end_matches('s').chars().take(6).collect());
    let pairs = text.chars().zip(text.chars().skip(1)).filter(|(a, b)| is_unspaced(*a) && is_unspaced(*b));
    stems.chain(pairs.map(|(a, b)| String::from_iter([a, b]))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notes_that_share_no_word_are_left_out() {
        let notes = [("a", "The reports use UTC dates."), ("b", "The login is rate limited."), ("c", "报表使用世界时")];
        let ranked = |about| {
            let notes = notes.iter().map(|(path, text)| (path.to_string(), text.to_string())).collect();
            rank(notes, about).into_iter().map(|(path, _)| path).collect::<Vec<_>>()
        };
        assert_eq!(ranked("Add a date filter to the report"), ["a"]);
        assert_eq!(ranked("给报表加筛选"), ["c"]);
        assert!(ranked("Rename the binary").is_empty());
    }
}
