//! What a file's name says that it is for.

/// Whether the file's name or folder marks it as a test, or as something that only tests use.
pub fn is_test_path(path: &str) -> bool {
    const FOLDERS: &str = "test tests spec specs e2e testdata fixtures __tests__ __mocks__ __snapshots__";
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    let lower = stem.to_lowercase();
    let mut words = lower.split(['_', '-', '.']);
    let (first, last) = (words.next().unwrap_or_default(), words.next_back().unwrap_or_default());
    folder.to_lowercase().split('/').any(|part| FOLDERS.split(' ').any(|known| known == part))
        || ["test", "tests", "conftest"].contains(&first)
        || ["test", "tests", "spec"].contains(&last)
        || stem.ends_with("Test")
        || stem.ends_with("Tests")
}

/// Whether the path or glob names a file of variables, such as `.env.local` or `test.env`.
pub fn is_env_file(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.starts_with(".env") || name.trim_end_matches('*').ends_with(".env") || name.contains(".env.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tests_are_told_by_name_or_folder() {
        for path in
            ["tests/a.rs", "a/b_test.go", "test_a.py", "src/a.spec.ts", "a/__tests__/b.js", "ATest.java", "test.sh"]
        {
            assert!(is_test_path(path), "{path}");
        }
        for path in ["src/latest.rs", "contest/a.py", "src/a.ts", "spec.md"] {
            assert!(!is_test_path(path), "{path}");
        }
    }
}
