//! Skills: instructions, scripts and resources that an agent loads when a task calls for them.

mod active;
mod archive;
mod files;
mod skill;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

pub(crate) use active::{Active, chooser};
pub use skill::Skill;

use crate::{Error, Result};
use files::{Files, Tree};

/// Where skills come from. Nothing is read until [`load`](Self::load), which an agent calls on each run.
///
/// A skill is a folder with a `SKILL.md`, in any letter case. A source may be one skill or hold many.
#[derive(Clone, Default)]
pub struct Skills {
    sources: Vec<Source>,
    interpreters: BTreeMap<String, Vec<String>>,
}

#[derive(Clone)]
enum Source {
    Path(PathBuf),
    Project(PathBuf),
    Memory(Arc<Tree>),
    Zip(Arc<[u8]>),
    Url(String),
    Loaded(Box<Skill>),
}

/// The skills that [`Skills::load`] found.
#[derive(Debug, Clone, Default)]
pub struct Found {
    /// The usable skills. Of two with one name, the later source's is kept.
    pub skills: Vec<Skill>,
    /// Why each of the others cannot be used.
    pub skipped: Vec<String>,
}

impl Skills {
    fn one(source: Source) -> Self {
        Self { sources: vec![source], ..Self::default() }
    }

    /// A folder, a `SKILL.md` or a ZIP file.
    pub fn path(path: impl Into<PathBuf>) -> Self {
        Self::one(Source::Path(path.into()))
    }

    /// `.agents/skills` and `.claude/skills` under `root`, where they exist. Links may not leave `root`.
    pub fn project(root: impl Into<PathBuf>) -> Self {
        Self::one(Source::Project(root.into()))
    }

    /// Files in memory, each a relative path and its content.
    pub fn memory(files: impl IntoIterator<Item = (impl Into<String>, impl Into<Vec<u8>>)>) -> Self {
        Self::one(Source::Memory(Arc::new(
            files.into_iter().map(|(path, bytes)| (path.into(), bytes.into())).collect(),
        )))
    }

    /// A ZIP archive in memory.
    pub fn zip(bytes: impl Into<Vec<u8>>) -> Self {
        Self::one(Source::Zip(bytes.into().into()))
    }

    /// A ZIP archive to download.
    pub fn url(url: impl Into<String>) -> Self {
        Self::one(Source::Url(url.into()))
    }

    /// A [`url`](Self::url) if `place` is one, and otherwise a [`path`](Self::path) from `folder`.
    pub fn locate(place: &str, folder: &Path) -> Self {
        if crate::http::parse_url(place).is_ok() { Self::url(place) } else { Self::path(folder.join(place)) }
    }

    /// Both sets of sources. Where they have a name in common, `other` wins.
    pub fn merge(mut self, other: Self) -> Self {
        self.sources.extend(other.sources);
        self.interpreters.extend(other.interpreters);
        self
    }

    /// Makes tools of the scripts with this file extension, run as `command SCRIPT ARGUMENTS...`.
    pub fn interpreter(mut self, extension: &str, command: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let command = command.into_iter().map(Into::into).collect();
        self.interpreters.insert(extension.trim_start_matches('.').to_lowercase(), command);
        self
    }

    /// Reads every source. It is an error if one, other than a project, holds no usable skill.
    pub async fn load(&self) -> Result<Found> {
        let mut all = Found::default();
        for source in &self.sources {
            let found = match source.clone() {
                Source::Url(url) => {
                    let (name, bytes) = archive::download(&url).await?;
                    blocking(move || in_memory(&name, &archive::unpack(&name, &bytes)?)).await?
                }
                Source::Zip(bytes) => {
                    blocking(move || in_memory("skill.zip", &archive::unpack("skill.zip", &bytes)?)).await?
                }
                Source::Memory(tree) => in_memory("skill", &tree)?,
                Source::Path(path) => blocking(move || at_path(&path)).await?,
                Source::Project(root) => blocking(move || Ok(in_project(&root))).await?,
                Source::Loaded(skill) => Found { skills: vec![*skill], skipped: Vec::new() },
            };
            all.skipped.extend(found.skipped);
            for mut skill in found.skills {
                skill.interpreters.extend(self.interpreters.clone());
                all.skills.retain(|earlier| earlier.name != skill.name);
                all.skills.push(skill);
            }
        }
        Ok(all)
    }

    /// Every skill with its files, as one archive that [`zip`](Self::zip) reads.
    pub async fn to_zip(&self) -> Result<Vec<u8>> {
        let skills = self.load().await?.skills;
        blocking(move || archive::pack(&skills)).await
    }
}

impl FromIterator<Skill> for Skills {
    fn from_iter<I: IntoIterator<Item = Skill>>(skills: I) -> Self {
        Self { sources: skills.into_iter().map(|skill| Source::Loaded(Box::new(skill))).collect(), ..Self::default() }
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::at("reading skills", error))?
}

impl Found {
    fn add(&mut self, skill: Result<Skill>) {
        match skill {
            Ok(skill) => self.skills.push(skill),
            Err(error) => self.skipped.push(error.to_string()),
        }
    }

    fn or_refuse(self, source: &str) -> Result<Self> {
        match (&self.skills[..], &self.skipped[..]) {
            ([], []) => Err(Error::at(source, "there is no SKILL.md here; a skill is a folder that has one")),
            ([], reasons) => Err(Error::Input(reasons.join("\n"))),
            _ => Ok(self),
        }
    }
}

fn at_path(path: &Path) -> Result<Found> {
    let name = path.display().to_string();
    let path = path.canonicalize().map_err(|error| Error::at(&name, error))?;
    let mut found = Found::default();
    match path.parent() {
        _ if path.is_dir() => files::skill_files(&path).iter().for_each(|file| found.add(Skill::in_folder(file))),
        Some(_) if path.extension().is_some_and(|kind| kind.eq_ignore_ascii_case("md")) => {
            found.add(Skill::in_folder(&path))
        }
        _ => return in_memory(&name, &archive::unpack(&name, &archive::read(&path)?)?),
    }
    found.or_refuse(&name)
}

fn in_project(root: &Path) -> Found {
    let mut found = Found::default();
    let root = root.canonicalize().unwrap_or_else(|_| root.into());
    for file in [".agents/skills", ".claude/skills"].iter().flat_map(|folder| files::skill_files(&root.join(folder))) {
        let inside =
            file.parent().and_then(|folder| folder.canonicalize().ok()).is_some_and(|real| real.starts_with(&root));
        found.add(if inside {
            Skill::in_folder(&file)
        } else {
            Err(Error::at(file.display(), "it links out of the project"))
        });
    }
    found
}

fn in_memory(source: &str, tree: &Tree) -> Result<Found> {
    let mut found = Found::default();
    for (folder, main, files) in files::split(source, tree)? {
        let place = if folder.is_empty() { source } else { &folder };
        let fallback = Path::new(place).file_stem().unwrap_or_default().to_string_lossy();
        let label = Path::new(source).join(&folder).join(&main).display().to_string();
        found.add(Skill::read(&label, &fallback, main, Files::Memory(Arc::new(files))));
    }
    found.or_refuse(source)
}
