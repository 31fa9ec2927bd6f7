//! The idle worktrees of every project, bounded by count and by disk, and the record that each keeps of itself.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use muster_host::disk;
use muster_host::home::Home;
use muster_host::sandbox::ToolCaches;
use muster_protocol::{Commit, GoalContext, PoolConfig, ProjectConfig};
use serde::{Deserialize, Serialize};

use super::lock;
use super::repository::Repository;
use super::setup::SetupRecord;
use super::tree::Tree;

const DEFAULT_MAX_BYTES: u64 = 20_000_000_000;
/// Measuring walks every file, so it is done seldom, and never while a task waits.
const MEASURE_EVERY: Duration = Duration::from_secs(300);
/// The person's registry settings are read again after this long.
const CACHE_SETTINGS_LIFE: Duration = Duration::from_secs(10);

/// Who may have had a worktree and its tool caches.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Trust {
    /// Agents, who can edit caches with no trace in a diff.
    Agents,
    /// Only setup and gates.
    Gates,
}

/// A worktree and all that is known about it. Stored beside it, so that it outlives the daemon.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Entry {
    pub tree: Tree,
    pub trust: Trust,
    /// The goal that had it last, with that goal's `copy` and `cache`.
    pub goal: String,
    pub config: ProjectConfig,
    pub used: SystemTime,
    pub setup: Option<SetupRecord>,
    pub holder: Option<Holder>,
    pub size: Option<(u64, SystemTime)>,
    /// False after a restart: the record may be older than the files.
    #[serde(skip)]
    pub known_clean: bool,
}

/// The task, or the person, that has a worktree.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Holder {
    pub task: String,
    pub input: Commit,
    /// The last commit that was saved or carried in.
    pub saved: Option<Commit>,
    /// Whether unsaved files are work.
    pub keep: bool,
    /// A person has it, so a restart leaves it alone.
    pub lent: bool,
    /// Why its work could not be saved.
    pub stranded: Option<String>,
}

fn record_file(worktree: &Path) -> PathBuf {
    worktree.with_extension("json")
}

impl Entry {
    /// Not synced: after a power cut the files are checked again before they are trusted.
    pub fn store(&self) -> Result<()> {
        let draft = self.tree.path.with_extension("draft");
        fs::write(&draft, serde_json::to_vec(self)?)?;
        Ok(fs::rename(draft, record_file(&self.tree.path))?)
    }

    pub fn load(worktree: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(record_file(worktree)).ok()?).ok()
    }

    pub fn remove(&self) -> Result<()> {
        self.tree.remove()?;
        Ok(disk::remove(&record_file(&self.tree.path))?)
    }
}

pub(super) struct Pool {
    pub home: Home,
    max_worktrees: usize,
    /// Only a limit that the person set can cost them their last worktree.
    max_bytes: Option<u64>,
    /// From the coldest to the warmest.
    pub idle: Mutex<Vec<Entry>>,
    sizes: Mutex<HashMap<PathBuf, (u64, SystemTime)>>,
    caches: Mutex<HashMap<PathBuf, (Arc<ToolCaches>, SystemTime)>>,
}

/// As long as a commit id.
pub(super) fn digest(bytes: &[u8]) -> String {
    crate::blobs::digest(bytes)[..40].into()
}

pub(super) fn age(time: SystemTime) -> Duration {
    time.elapsed().unwrap_or_default()
}

/// A readable folder name that is this checkout's alone.
fn folder_name(checkout: &Path) -> String {
    let name = checkout.file_name().unwrap_or_default().to_string_lossy();
    let plain: String = name.chars().filter(|c| c.is_ascii_alphanumeric() || "-_".contains(*c)).take(24).collect();
    format!(
        "{}-{}",
        if plain.is_empty() { "project" } else { &plain },
        &digest(checkout.as_os_str().as_encoded_bytes())[..8]
    )
}

impl Pool {
    pub fn new(home: Home, limits: &PoolConfig, slots: u32) -> Self {
        Self {
            home,
            max_worktrees: limits.max_worktrees.unwrap_or(slots.saturating_add(2)) as usize,
            max_bytes: limits.max_gb.map(|gb| (gb * 1e9) as u64),
            idle: Mutex::default(),
            sizes: Mutex::default(),
            caches: Mutex::default(),
        }
    }

    /// Every worktree's folder.
    pub fn folders(&self) -> Vec<PathBuf> {
        let inside = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        inside(self.home.root().join("worktrees")).flat_map(inside).filter(|path| path.is_dir()).collect()
    }

    /// Whether the worktree in `folder` was never finished, and so never held any work.
    pub fn is_unfinished(folder: &Path) -> bool {
        !record_file(folder).exists()
    }

    /// The warmest idle worktree: the preferred one, else one that is set up, else one already at `commit`.
    pub fn take(
        &self,
        repo: &Repository,
        context: &GoalContext,
        trust: Trust,
        commit: &str,
        prefer: Option<&Path>,
    ) -> Option<Entry> {
        let mut idle = lock(&self.idle);
        let fitting =
            idle.iter().enumerate().filter(|(_, entry)| entry.tree.source == repo.top && entry.trust == trust);
        let (index, _) = fitting.max_by_key(|(_, entry)| {
            let set_up = entry.setup.as_ref().is_some_and(|setup| setup.is_for(context));
            (prefer == Some(&entry.tree.path), set_up, entry.tree.head == commit)
        })?;
        Some(idle.remove(index))
    }

    pub fn create(&self, repo: &Repository, trust: Trust, commit: &str) -> Result<Entry> {
        let project = self.home.folder(Path::new("worktrees").join(folder_name(&repo.top)))?;
        let path = project.join(format!("muster-{:08x}", fastrand::u32(..)));
        let entry = Entry {
            tree: Tree::create(repo, &path, commit)?,
            trust,
            goal: String::new(),
            config: ProjectConfig::default(),
            used: SystemTime::now(),
            setup: None,
            holder: None,
            size: None,
            known_clean: true,
        };
        disk::write_private(&record_file(&path), &serde_json::to_vec(&entry)?)?;
        Ok(entry)
    }

    /// Takes a clean worktree back, and makes room in the background if the pool is now too large.
    pub fn put(self: &Arc<Self>, mut entry: Entry) -> Result<()> {
        let path = entry.tree.path.clone();
        let mut sizes = lock(&self.sizes);
        entry.size = sizes.get(&path).copied().or(entry.size);
        let due = entry.size.is_none_or(|(_, at)| age(at) > MEASURE_EVERY);
        let known = entry.size.map(|(bytes, at)| (bytes, if due { SystemTime::now() } else { at }));
        sizes.insert(path.clone(), known.unwrap_or((0, SystemTime::now())));
        drop(sizes);
        entry.holder = None;
        entry.store()?;
        lock(&self.idle).push(entry);

        let (pool, surplus) = (self.clone(), self.surplus());
        if due || !surplus.is_empty() {
            std::thread::Builder::new().spawn(move || {
                pool.discard(surplus);
                if due && path.exists() {
                    let bytes = disk::usage(&path);
                    lock(&pool.sizes).insert(path, (bytes, SystemTime::now()));
                    pool.discard(pool.surplus());
                }
            })?;
        }
        Ok(())
    }

    /// Has the worktree measured again when it comes back.
    pub fn has_grown(&self, worktree: &Path) {
        lock(&self.sizes).insert(worktree.into(), (0, SystemTime::UNIX_EPOCH));
    }

    /// Takes out the coldest worktrees that are over a limit.
    fn surplus(&self) -> Vec<Entry> {
        let (mut idle, sizes) = (lock(&self.idle), lock(&self.sizes));
        let (mut counts, mut total) = (HashMap::<PathBuf, usize>::new(), 0);
        idle.reverse();
        let over = idle.extract_if(.., |entry| {
            let bytes = sizes.get(&entry.tree.path).or(entry.size.as_ref()).map_or(0, |(bytes, _)| *bytes);
            let count = counts.entry(entry.tree.source.clone()).or_default();
            let room = self.max_bytes.unwrap_or(if total == 0 { u64::MAX } else { DEFAULT_MAX_BYTES });
            let fits = *count < self.max_worktrees && total + bytes <= room;
            if fits {
                *count += 1;
                total += bytes;
            }
            !fits
        });
        let over = over.collect();
        idle.reverse();
        over
    }

    pub fn discard(&self, entries: Vec<Entry>) {
        for entry in entries {
            lock(&self.sizes).remove(&entry.tree.path);
            if let Err(error) = entry.remove() {
                tracing::warn!("cannot remove the worktree {}: {error:#}", entry.tree.path.display());
            }
        }
    }

    /// The folder that holds a checkout's tool caches.
    pub fn caches_folder(&self, checkout: &Path) -> PathBuf {
        self.home.root().join("caches").join(folder_name(checkout))
    }

    pub fn caches(&self, repo: &Repository, trust: Trust) -> Result<Arc<ToolCaches>> {
        let folder = self.caches_folder(&repo.top).join(if trust == Trust::Gates { "gates" } else { "agents" });
        let mut known = lock(&self.caches);
        if let Some((caches, _)) = known.get(&folder).filter(|(_, at)| age(*at) < CACHE_SETTINGS_LIFE) {
            return Ok(caches.clone());
        }
        let caches = Arc::new(ToolCaches::prepare(&folder, &repo.top)?);
        known.insert(folder, (caches.clone(), SystemTime::now()));
        Ok(caches)
    }
}
