//! A project's roles: the Markdown files in its role folders, and the built-in ones.

mod file;
mod pointer;

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use muster_formats::frontmatter;
use muster_protocol::{RolePool, SkippedRole};
use walkdir::WalkDir;

use self::file::RoleFile;

/// Where roles are kept. Of two with one name, the one in the earlier folder wins.
pub const FOLDERS: [&str; 3] = [".claude/agents", "roles", "agents"];

/// The name and the file of each built-in role.
pub const BUILT_IN: [(&str, &str); 6] = [
    ("coordinator", include_str!("builtin/coordinator.md")),
    ("coder", include_str!("builtin/coder.md")),
    ("evaluator", include_str!("builtin/evaluator.md")),
    ("code-reviewer", include_str!("builtin/code-reviewer.md")),
    ("doc-refresher", include_str!("builtin/doc-refresher.md")),
    ("dreamer", include_str!("builtin/dreamer.md")),
];

/// Reads the pool afresh, sorted by name. A file that is no role, or cannot be read, is listed as skipped.
pub fn load(repo: &Path) -> RolePool {
    let root = repo.canonicalize().unwrap_or_else(|_| repo.to_owned());
    let mut skipped = Vec::new();
    let mut roles = BTreeMap::new();
    let mut included = HashSet::new();

    for path in FOLDERS.iter().flat_map(|folder| markdown_files(&root, folder, &mut skipped)).collect::<Vec<_>>() {
        let source = source_of(&root, &path);
        let file = match RoleFile::read(&root, &path, &source) {
            Ok(file) => file,
            Err(reason) => {
                skipped.push(SkippedRole { source, reason });
                continue;
            }
        };
        let name = file.role.name.to_lowercase();
        let is_taken = roles.contains_key(&name);
        if included.contains(&file.real_path) && (is_taken || !file.has_header) {
            continue;
        }
        match roles.entry(name) {
            Entry::Vacant(place) => {
                included.extend(file.included);
                place.insert(file.role);
            }
            Entry::Occupied(winner) => {
                let reason = format!("the role `{}` is already defined by {}", file.role.name, winner.get().source);
                skipped.push(SkippedRole { source, reason });
            }
        }
    }

    for (name, text) in BUILT_IN {
        if let Ok(document) = frontmatter::parse(name, text.as_bytes()) {
            roles.entry(name.to_owned()).or_insert_with(|| file::role(name, "builtin", &document));
        }
    }
    RolePool { roles: roles.into_values().collect(), skipped }
}

fn source_of(root: &Path, path: &Path) -> String {
    path.strip_prefix(root).unwrap_or(path).to_string_lossy().into_owned()
}

fn is_markdown(path: &Path) -> bool {
    path.extension().is_some_and(|extension| ["md", "markdown"].iter().any(|m| extension.eq_ignore_ascii_case(m)))
}

/// Shallow files first, so that `coder.md` wins over `old/coder.md`.
fn markdown_files(root: &Path, folder: &str, skipped: &mut Vec<SkippedRole>) -> Vec<PathBuf> {
    let mut skip = |path: &Path, reason: String| skipped.push(SkippedRole { source: source_of(root, path), reason });
    let start = root.join(folder);
    if !start.is_dir() {
        return Vec::new();
    }
    let mut files = Vec::new();
    let mut walk = WalkDir::new(start).follow_links(true).sort_by_file_name().into_iter();
    while let Some(entry) = walk.next() {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => {
                let reason =
                    error.io_error().map_or_else(|| "the link leads in a circle".to_owned(), ToString::to_string);
                skip(error.path().unwrap_or(Path::new(folder)), reason);
                continue;
            }
        };
        let name = entry.file_name().to_string_lossy();
        let is_foreign = name.starts_with('.') || ["node_modules", "target", "venv"].contains(&&*name);
        let leaves = (entry.depth() == 0 || entry.path_is_symlink())
            && !entry.path().canonicalize().is_ok_and(|real| real.starts_with(root));
        if leaves && !is_foreign {
            skip(entry.path(), "the link leaves the project, so it is not followed".to_owned());
        }
        if leaves || is_foreign {
            if entry.file_type().is_dir() {
                walk.skip_current_dir();
            }
        } else if entry.file_type().is_file() && is_markdown(entry.path()) {
            files.push(entry.into_path());
        }
    }
    files.sort_by_cached_key(|path| path.components().count());
    files
}

#[cfg(test)]
mod tests {
    use muster_protocol::Role;

    use super::*;

    fn project(files: &[(&str, &str)]) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = folder.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        folder
    }

    fn named<'a>(pool: &'a RolePool, name: &str) -> &'a Role {
        pool.roles.iter().find(|role| role.name == name).unwrap_or_else(|| panic!("no {name} in {pool:#?}"))
    }

    #[test]
    fn the_built_in_roles_are_always_there() {
        let pool = load(project(&[]).path());
        for (name, _) in BUILT_IN {
            let role = named(&pool, name);
            assert!(role.source == "builtin" && role.color.is_some() && !role.description.is_empty());
        }
    }

    #[test]
    fn the_earlier_folder_wins_and_a_pointer_is_followed() {
        let repo = project(&[
            (
                ".claude/agents/coder.md",
                "\u{feff}---\r\ntools: Read, Edit\r\nmodel: inherit\r\n---\r\nSee `agents/coder.md`.",
            ),
            ("roles/Coder.md", "Loses."),
            ("agents/coder.md", "# Coder\n\nShip small steps."),
            ("agents/README.md", "# Our roles"),
        ]);
        let pool = load(repo.path());
        let coder = named(&pool, "coder");
        assert!(coder.instructions.ends_with("Ship small steps."), "{coder:?}");
        assert_eq!((coder.tools.as_ref().unwrap().len(), &coder.model), (2, &None));
        assert_eq!(pool.roles.len(), BUILT_IN.len());
        assert_eq!(pool.skipped.iter().map(|s| &s.source).collect::<Vec<_>>(), ["roles/Coder.md", "agents/README.md"]);
    }

    #[test]
    fn prose_is_named_after_its_file_or_its_folder() {
        let repo = project(&[
            ("roles/tester.md", "# 测试员\n\n逐条\n检查。\n\nMore."),
            ("agents/scout/AGENT.md", "Look around."),
            ("agents/poet/poet.md", "Rhyme."),
            ("agents/poet/words.md", "moon, June"),
        ]);
        let pool = load(repo.path());
        assert_eq!(named(&pool, "tester").description, "测试员: 逐条 检查。");
        assert_eq!(named(&pool, "scout").instructions, "Look around.");
        assert_eq!(pool.skipped[0].source, "agents/poet/words.md");
    }

    #[test]
    fn a_file_that_is_only_mentioned_is_not_included() {
        let repo = project(&[("roles/scribe.md", "Keep `NEWS.md` up to date."), ("NEWS.md", "Old news")]);
        assert!(!named(&load(repo.path()), "scribe").instructions.contains("Old news"));
    }

    #[test]
    fn nothing_outside_the_project_is_read() {
        let outer =
            project(&[("private.md", "Private words"), ("repo/roles/a.md", "Full instructions: ../private.md")]);
        let repo = outer.path().join("repo");
        std::os::unix::fs::symlink(outer.path().join("private.md"), repo.join("roles/b.md")).unwrap();
        std::os::unix::fs::symlink(outer.path(), repo.join("agents")).unwrap();
        let pool = load(&repo);
        assert!(pool.roles.iter().all(|role| !role.instructions.contains("Private words")));
        assert_eq!(pool.skipped.len(), 2, "{:?}", pool.skipped);
    }

    #[test]
    fn a_file_over_the_limit_is_skipped_by_name() {
        let repo = project(&[("roles/big.md", &"a".repeat(frontmatter::MAX_BYTES + 1))]);
        assert!(load(repo.path()).skipped[0].reason.contains("1 MB"));
    }
}
