//! A skill's files, on disk or in memory.

use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use walkdir::WalkDir;

use crate::{Error, Result, Workspace};

/// The most files in a skill, or in an archive of skills.
pub(super) const MAX_FILES: usize = 10_000;

/// Files by their relative path, with `/` between folders.
pub(super) type Tree = BTreeMap<String, Vec<u8>>;

#[derive(Clone)]
pub(super) enum Files {
    /// A workspace, since it keeps reads inside the folder.
    Folder(Arc<Workspace>),
    Memory(Arc<Tree>),
}

impl Files {
    pub fn list(&self) -> Vec<String> {
        let folder = match self {
            Self::Memory(tree) => return tree.keys().cloned().collect(),
            Self::Folder(folder) => folder,
        };
        let entries = WalkDir::new(folder.root()).min_depth(1).sort_by_file_name().into_iter();
        let entries = entries.filter_entry(|entry| !is_clutter(&entry.file_name().to_string_lossy())).flatten();
        let files = entries.filter(|entry| folder.resolve(entry.path()).is_ok_and(|real| real.is_file()));
        files
            .filter_map(|entry| Some(entry.path().strip_prefix(folder.root()).ok()?.to_str()?.to_owned()))
            .take(MAX_FILES)
            .collect()
    }

    pub fn read(&self, path: &str) -> Result<Vec<u8>, String> {
        match self {
            Self::Folder(folder) => folder.read(Path::new(path)),
            Self::Memory(tree) => {
                let bytes = tree.get(path.trim_start_matches("./"));
                bytes.cloned().ok_or_else(|| format!("the skill has no file {path}"))
            }
        }
    }

    /// A folder that holds the files. A temporary one lasts as long as the second value.
    pub fn on_disk(&self) -> Result<(PathBuf, Option<tempfile::TempDir>), String> {
        let tree = match self {
            Self::Folder(folder) => return Ok((folder.root().into(), None)),
            Self::Memory(tree) => tree,
        };
        let temporary = tempfile::tempdir().map_err(|error| format!("cannot unpack the skill: {error}"))?;
        let folder = Workspace::new(temporary.path()).map_err(|error| error.to_string())?;
        tree.iter().try_for_each(|(path, bytes)| folder.write(Path::new(path), bytes))?;
        Ok((folder.root().into(), Some(temporary)))
    }
}

/// What editors, archivers and package managers leave in a folder.
fn is_clutter(name: &str) -> bool {
    name.starts_with("._") || [".git", ".DS_Store", "__MACOSX", "__pycache__", "node_modules", ".venv"].contains(&name)
}

fn is_skill_file(name: &str) -> bool {
    name.eq_ignore_ascii_case("skill.md")
}

/// The SKILL.md of each skill under `root`. What lies inside a skill is its resources, not more skills.
pub(super) fn skill_files(root: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let folders = WalkDir::new(root).follow_links(true).max_depth(4).sort_by_file_name().into_iter();
    let mut folders =
        folders.filter_entry(|entry| entry.file_type().is_dir() && !is_clutter(&entry.file_name().to_string_lossy()));
    while let Some(entry) = folders.next() {
        let Ok(folder) = entry else { continue };
        let names = folder.path().read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
        if let Some(name) = names.filter(|name| is_skill_file(&name.to_string_lossy())).min() {
            found.push(folder.path().join(name));
            folders.skip_current_dir();
        }
    }
    found
}

/// Cuts a tree into skills: each one's folder, the name of its SKILL.md, and its files.
pub(super) fn split(source: &str, tree: &Tree) -> Result<Vec<(String, String, Tree)>> {
    let mut files = BTreeMap::new();
    for (path, bytes) in tree {
        let portable = path.replace('\\', "/");
        let parts =
            Path::new(&portable).components().filter(|part| *part != Component::CurDir).map(|part| match part {
                Component::Normal(name) => Ok(name.to_string_lossy().into_owned()),
                _ => Err(Error::at(source, format!("the path `{path}` leads out of the skill"))),
            });
        let parts = parts.collect::<Result<Vec<_>>>()?;
        if !parts.iter().any(|part| is_clutter(part)) {
            files.insert(parts, bytes);
        }
    }
    let mut mains: Vec<_> =
        files.keys().filter_map(|path| path.split_last()).filter(|(name, _)| is_skill_file(name)).collect();
    // Sorted so, a skill comes right before those nested in it.
    mains.sort_by_key(|(_, folder)| *folder);
    mains.dedup_by(|(_, inner), (_, outer)| inner.starts_with(outer));
    let skill = |(main, folder): (&String, &[String])| {
        let own = files
            .range(folder.to_vec()..)
            .map_while(|(path, bytes)| Some((path.strip_prefix(folder)?.join("/"), bytes.to_vec())));
        (folder.join("/"), main.clone(), own.collect())
    };
    Ok(mains.into_iter().map(skill).collect())
}
