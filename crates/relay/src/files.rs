//! File access for folders whose contents other machines control.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{At, require};
use crate::{Error, Result};

/// The largest file that is read from the store or written to it.
pub const MAX_FILE_BYTES: usize = 1 << 20;

/// Reads a UTF-8 file of bounded size, never through a link.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let file = match File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path) {
        Err(error) if error.raw_os_error() == Some(libc::ELOOP) => return Err(Error::Invalid("it is a link".into())),
        opened => opened.at(path)?,
    };
    let mut bytes = Vec::with_capacity(2048);
    file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes).at(path)?;
    require!(bytes.len() <= MAX_FILE_BYTES, "it is larger than the limit of 1 MiB");
    bytes.shrink_to_fit();
    let mut text = String::from_utf8(bytes).map_err(|error| Error::Invalid(format!("it is not UTF-8: {error}")))?;
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    Ok(text)
}

/// Reads a file of the person's own, if it exists.
pub(crate) fn read_optional(path: &Path) -> Result<Option<String>> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        text => Ok(Some(text.at(path)?.trim_start_matches('\u{feff}').to_owned())),
    }
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_str(&read_text(path)?).map_err(|error| Error::Invalid(error.to_string()))
}

/// Replaces a file at once and durably. Only its owner can read it.
pub(crate) fn write(path: &Path, text: &str) -> Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(folder).at(folder)?;
    muster_host::disk::write_private(path, text.as_bytes()).at(path)
}

pub(crate) fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string_pretty(value).map(|text| text + "\n").map_err(|error| Error::Invalid(error.to_string()))
}

pub(crate) fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.at(path),
    }
}

/// The folder `root/parts...`, if it exists. It is an error if a link or a file is on the way.
pub(crate) fn real_folder(root: &Path, parts: &[&str]) -> Result<Option<PathBuf>> {
    let mut path = root.to_owned();
    for part in parts {
        path.push(part);
        match fs::symlink_metadata(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            found => require!(found.at(&path)?.is_dir(), "{} is a link or a file, not a folder", path.display()),
        }
    }
    Ok(Some(path))
}

/// The entries of a folder, less hidden ones such as half-written files.
pub(crate) fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listing = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        listing => listing.at(folder)?,
    };
    let mut paths = Vec::new();
    for entry in listing {
        let name = entry.at(folder)?.file_name();
        if !name.as_encoded_bytes().starts_with(b".") {
            paths.push(folder.join(name));
        }
    }
    paths.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    Ok(paths)
}

/// The `NAME` of `NAME.json`.
pub(crate) fn json_stem(path: &Path) -> Option<&str> {
    path.file_name()?.to_str()?.strip_suffix(".json")
}

/// An exclusive lock, which lasts until it is dropped or the process ends.
pub struct Lock(File);

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing alone is not enough while a child that is being started shares the descriptor.
        let _ = self.0.unlock();
    }
}

pub(crate) async fn lock(path: PathBuf) -> Result<Lock> {
    let file = File::options().create(true).append(true).open(&path).at(&path)?;
    if file.try_lock().is_ok() {
        return Ok(Lock(file));
    }
    let locked = tokio::task::spawn_blocking(move || file.lock().map(|()| Lock(file))).await;
    locked.map_err(io::Error::other).flatten().at(&path)
}
