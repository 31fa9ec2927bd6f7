//! Free space, and files that survive a crash.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

/// Below this much free space, new work should wait.
pub const LOW_SPACE: u64 = 64 << 20;

/// The bytes that this user may still write on the file system that holds `path`.
pub fn free_space(path: &Path) -> io::Result<u64> {
    let stats = rustix::fs::statvfs(path)?;
    Ok(stats.f_bavail.saturating_mul(stats.f_frsize))
}

/// Whether the file system that holds `path` has less than [`LOW_SPACE`] left.
pub fn is_low(path: &Path) -> bool {
    free_space(path).is_ok_and(|free| free < LOW_SPACE)
}

/// Whether a full disk or quota caused `error`, as reported by the system, git or SQLite.
pub fn is_full(error: &(dyn std::error::Error + 'static)) -> bool {
    const SIGNS: [&str; 4] = ["No space left on device", "quota exceeded", "Out of diskspace", "disk is full"];
    std::iter::successors(Some(error), |error| error.source()).any(|error| {
        let text = error.to_string();
        SIGNS.iter().any(|sign| text.contains(sign))
    })
}

/// Replaces `path` atomically and durably with a file that only its owner can read.
pub fn write_private(path: &Path, contents: &[u8]) -> io::Result<()> {
    let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(contents)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    File::open(folder)?.sync_all()
}

/// The bytes that `path` and everything under it occupy. Links are not followed.
pub fn usage(path: &Path) -> u64 {
    let entries = walkdir::WalkDir::new(path).follow_root_links(false).into_iter().flatten();
    entries.filter_map(|entry| entry.metadata().ok()).map(|metadata| metadata.blocks() * 512).sum()
}

/// Removes a file, link or folder, even one whose folders were made read-only. A missing path is no error.
pub fn remove(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(()),
        Err(error) => Err(error),
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path).or_else(|_| {
            empty(path)?;
            fs::remove_dir(path)
        }),
        Ok(_) => fs::remove_file(path),
    }
}

/// Removes what is in `folder` and was last written more than `age` ago. What cannot be removed is left for next time.
pub fn remove_older(folder: &Path, age: Duration) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.metadata().and_then(|file| file.modified()).is_ok_and(|at| at.elapsed().is_ok_and(|its| its > age)) {
            let _ = remove(&entry.path());
        }
    }
}

/// Makes `folder` exist, be empty and be usable. An existing folder keeps its identity, so a sandbox that grants it
/// stays valid. A link in its place is replaced, and what it leads to is left alone.
pub fn empty(folder: &Path) -> io::Result<()> {
    let Some(found) = fs::symlink_metadata(folder).ok().filter(fs::Metadata::is_dir) else {
        return remove(folder).and_then(|()| fs::create_dir_all(folder));
    };
    if found.mode() & 0o700 != 0o700 {
        fs::set_permissions(folder, fs::Permissions::from_mode(0o700))?;
    }
    fs::read_dir(folder)?.try_for_each(|entry| remove(&entry?.path()))
}

/// Whether [`empty`] would have nothing to do.
pub fn is_empty(folder: &Path) -> bool {
    fs::symlink_metadata(folder).is_ok_and(|found| found.is_dir() && found.mode() & 0o700 == 0o700)
        && fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none())
}
