//! A project's files, whether in a folder or in a commit.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use muster_host::git::{Git, git2};

/// One folder of a project. What cannot be read counts as absent.
pub(super) struct Files {
    commit: Option<Rc<(git2::Repository, String)>>,
    /// Absolute, or relative to the commit's root.
    folder: PathBuf,
    /// Each entry's name, and whether it is a folder.
    entries: Vec<(String, bool)>,
}

impl Files {
    pub fn in_folder(folder: &Path) -> Self {
        Self::list(None, folder.into())
    }

    pub fn in_commit(checkout: &Path, commit: &str) -> Self {
        match Git::new(checkout).open() {
            Ok(repo) => Self::list(Some(Rc::new((repo, commit.into()))), PathBuf::new()),
            Err(_) => Self::in_folder(checkout),
        }
    }

    pub fn subfolder(&self, name: &str) -> Self {
        Self::list(self.commit.clone(), self.folder.join(name))
    }

    fn list(commit: Option<Rc<(git2::Repository, String)>>, folder: PathBuf) -> Self {
        let mut entries: Vec<(String, bool)> = match commit.as_deref() {
            Some((repo, commit)) => {
                let tree = repo
                    .revparse_single(&format!("{commit}:{}", folder.display()))
                    .and_then(|tree| tree.peel_to_tree());
                let describe = |entry: git2::TreeEntry| {
                    (String::from_utf8_lossy(entry.name_bytes()).into(), entry.kind() == Some(git2::ObjectType::Tree))
                };
                tree.map(|tree| tree.iter().map(describe).collect()).unwrap_or_default()
            }
            None => {
                let entries = std::fs::read_dir(&folder).into_iter().flatten().flatten();
                entries.map(|entry| (entry.file_name().to_string_lossy().into(), entry.path().is_dir())).collect()
            }
        };
        entries.sort();
        Self { commit, folder, entries }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|(name, _)| name.as_str())
    }

    pub fn folders(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().filter(|(_, is_folder)| *is_folder).map(|(name, _)| name.as_str())
    }

    pub fn has(&self, name: &str) -> bool {
        self.names().any(|entry| entry == name)
    }

    /// A file's text, without a byte order mark; empty if it is absent.
    pub fn text(&self, name: &str) -> String {
        let path = self.folder.join(name);
        let bytes = match self.commit.as_deref() {
            Some((repo, commit)) => {
                let blob =
                    repo.revparse_single(&format!("{commit}:{}", path.display())).and_then(|file| file.peel_to_blob());
                blob.map(|blob| blob.content().to_vec()).unwrap_or_default()
            }
            None => std::fs::read(path).unwrap_or_default(),
        };
        String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into()
    }
}
