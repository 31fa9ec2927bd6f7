//! Skills in ZIP archives. An archive is read into memory, so none of its paths ever reaches the disk unchecked.

use std::{
    io::{Cursor, Read, Write},
    path::Path,
    time::Duration,
};

use zip::{ZipArchive, ZipWriter, write::SimpleFileOptions};

use super::{
    Skill,
    files::{MAX_FILES, Tree},
};
use crate::{Error, Result, http, text::tool_name};

/// The largest archive, both packed and unpacked.
const MAX_BYTES: usize = 64 << 20;
const TOO_LARGE: &str = "the archive holds more than 64 MiB";

pub(super) fn read(path: &Path) -> Result<Vec<u8>> {
    let fail = |cause: &dyn std::fmt::Display| Error::at(path.display(), cause);
    if path.metadata().map_err(|error| fail(&error))?.len() > MAX_BYTES as u64 {
        return Err(fail(&TOO_LARGE));
    }
    std::fs::read(path).map_err(|error| fail(&error))
}

/// The archive at `url`, with a name for it that leaves out any password or query.
pub(super) async fn download(url: &str) -> Result<(String, Vec<u8>)> {
    let url = http::parse_url(url).map_err(Error::Input)?;
    let name = format!("{}{}", url.origin().ascii_serialization(), url.path());
    let fetch = async {
        let client = http::client_for(&url).https_only(url.scheme() == "https").timeout(Duration::from_secs(120));
        let response = client.build().map_err(http::describe)?.get(url).send().await;
        match http::read_body(response.and_then(|ok| ok.error_for_status()).map_err(http::describe)?, MAX_BYTES).await?
        {
            (_, true) => Err(TOO_LARGE.to_owned()),
            (bytes, false) => Ok(bytes),
        }
    };
    let bytes = fetch.await.map_err(|cause| Error::at(&name, cause))?;
    Ok((name, bytes))
}

pub(super) fn unpack(name: &str, bytes: &[u8]) -> Result<Tree> {
    let broken = |error: &dyn std::fmt::Display| Error::at(name, format!("not a readable ZIP archive: {error}"));
    let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(|error| broken(&error))?;
    if archive.len() > MAX_FILES {
        return Err(Error::at(name, format!("the archive holds more than {MAX_FILES} files")));
    }
    let (mut tree, mut room) = (Tree::new(), MAX_BYTES as u64);
    for index in 0..archive.len() {
        let entry = archive.by_index(index).map_err(|error| broken(&error))?;
        let path = entry.name().map_err(|error| broken(&error))?.into_owned();
        if entry.is_symlink() {
            return Err(Error::at(name, format!("`{path}` is a link; put the file itself in the archive")));
        }
        if entry.is_dir() {
            continue;
        }
        // The declared size gives a quick refusal, but may be a lie.
        let (declared, mut content) = (entry.size(), Vec::new());
        if declared <= room {
            entry.take(room + 1).read_to_end(&mut content).map_err(|error| broken(&error))?;
        }
        room = room.checked_sub(declared.max(content.len() as u64)).ok_or_else(|| Error::at(name, TOO_LARGE))?;
        tree.insert(path, content);
    }
    Ok(tree)
}

pub(super) fn pack(skills: &[Skill]) -> Result<Vec<u8>> {
    let fail = |error: &dyn std::fmt::Display| Error::at("writing the archive", error);
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for skill in skills {
        // The folder names a skill that has no frontmatter, so it keeps the name where a path can.
        let plain = skill.name.chars().all(|c| c.is_alphanumeric() || matches!(c, '-' | '_' | ' '));
        let folder = if plain { skill.name.clone() } else { tool_name(&skill.name) };
        for path in skill.files.list() {
            let bytes = skill.resource(&path)?;
            archive
                .start_file(format!("{folder}/{path}"), SimpleFileOptions::default())
                .map_err(|error| fail(&error))?;
            archive.write_all(&bytes).map_err(|error| fail(&error))?;
        }
    }
    Ok(archive.finish().map_err(|error| fail(&error))?.into_inner())
}
