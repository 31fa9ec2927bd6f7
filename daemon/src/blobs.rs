//! Logs, evidence, attachments and bundles, each kept under its SHA-256.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use base64::prelude::*;
use muster_protocol::Artifact;
use muster_protocol::link::BlobChunk;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

const CHUNK: u64 = 512 << 10;

#[derive(Debug, Clone)]
pub struct Blobs {
    pub folder: PathBuf,
}

impl Blobs {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder }
    }

    /// Where the blob is, if this daemon has it.
    pub fn find(&self, sha256: &str) -> Option<PathBuf> {
        let is_hash = sha256.len() == 64 && sha256.bytes().all(|byte| byte.is_ascii_hexdigit());
        Some(self.folder.join(sha256)).filter(|path| is_hash && path.is_file())
    }

    /// A file beside the blobs, removed when it is dropped.
    pub fn scratch_file(&self) -> io::Result<NamedTempFile> {
        NamedTempFile::new_in(&self.folder)
    }

    pub fn writer(&self) -> io::Result<BlobWriter> {
        let file = BufWriter::new(self.scratch_file()?);
        Ok(BlobWriter { folder: self.folder.clone(), file, hash: Sha256::new(), bytes: 0 })
    }

    /// Copies a file in. Blocks.
    pub fn add(&self, path: &Path, name: &str, media_type: &str) -> io::Result<Artifact> {
        let mut writer = self.writer()?;
        io::copy(&mut File::open(path)?, &mut writer)?;
        writer.finish(name, media_type)
    }

    /// The chunk at `offset`, and where the next begins.
    pub fn chunk(&self, sha256: &str, offset: u64) -> io::Result<(BlobChunk, Option<u64>)> {
        let mut file = File::open(self.folder.join(sha256))?;
        let next = Some(offset + CHUNK).filter(|next| file.metadata().is_ok_and(|file| *next < file.len()));
        file.seek(SeekFrom::Start(offset))?;
        let mut bytes = Vec::new();
        file.take(CHUNK).read_to_end(&mut bytes)?;
        let data = BASE64_STANDARD.encode(bytes);
        Ok((BlobChunk { sha256: sha256.into(), offset, data, last: next.is_none() }, next))
    }
}

/// The SHA-256 of `bytes`, in hex.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

pub struct BlobWriter {
    folder: PathBuf,
    file: BufWriter<NamedTempFile>,
    hash: Sha256,
    bytes: u64,
}

impl BlobWriter {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Keeps the blob. Blocks until it is on disk.
    pub fn finish(self, name: &str, media_type: &str) -> io::Result<Artifact> {
        let sha256 = hex::encode(self.hash.finalize());
        let file = self.file.into_inner()?;
        file.as_file().sync_data()?;
        file.persist(self.folder.join(&sha256))?;
        Ok(Artifact { name: name.into(), media_type: media_type.into(), sha256, bytes: self.bytes })
    }
}

impl Write for BlobWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes)?;
        self.hash.update(&bytes[..written]);
        self.bytes += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
