//! Artifacts and git bundles, kept in chunks under their SHA-256.

use futures_util::Stream;
use muster_protocol::Millis;
use sha2::{Digest, Sha256};

use super::sql::sql;
use super::{Conn, Db};
use crate::error::{Error, Result};
use crate::values::now;

/// The most bytes in a chunk.
pub const CHUNK: usize = 1 << 20;

/// A blob that is arriving. Its chunks are under a name of their own, so nobody can read or spoil a part of it.
pub struct Upload {
    id: String,
    hasher: Sha256,
    pub bytes: u64,
}

impl Upload {
    pub fn new() -> Self {
        Self { id: uuid::Uuid::now_v7().simple().to_string(), hasher: Sha256::new(), bytes: 0 }
    }

    pub async fn append(&mut self, conn: &mut Conn, data: &[u8]) -> Result<()> {
        for chunk in data.chunks(CHUNK) {
            let insert = "INSERT INTO blob_chunk (upload, start, created_at, data) VALUES (?, ?, ?, ?)";
            conn.run(sql!(insert, &self.id, self.bytes, now(), chunk.to_vec())).await?;
            self.hasher.update(chunk);
            self.bytes += chunk.len() as u64;
        }
        Ok(())
    }

    /// Keeps the blob under the hash of what arrived, and returns that.
    pub async fn finish(self, conn: &mut Conn) -> Result<String> {
        let sha256 = hex::encode(self.hasher.finalize());
        let insert = "INSERT INTO blob (sha256, upload, bytes, created_at) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING";
        if conn.run(sql!(insert, &sha256, &self.id, self.bytes, now())).await? == 0 {
            conn.run(sql!("DELETE FROM blob_chunk WHERE upload = ?", self.id)).await?;
        }
        Ok(sha256)
    }
}

pub struct Blob {
    upload: String,
    pub bytes: u64,
}

pub async fn find(conn: &mut Conn, sha256: &str) -> Result<Option<Blob>> {
    let row = conn.row::<(String, i64)>(sql!("SELECT upload, bytes FROM blob WHERE sha256 = ?", sha256)).await?;
    Ok(row.map(|(upload, bytes)| Blob { upload, bytes: bytes.unsigned_abs() }))
}

impl Blob {
    /// Holds one chunk at a time, and no connection between chunks.
    pub fn chunks(self, db: Db) -> impl Stream<Item = Result<Vec<u8>>> + Send + 'static {
        futures_util::stream::try_unfold((self, db, 0), |(blob, db, start)| async move {
            if start >= blob.bytes {
                return Ok(None);
            }
            let query = sql!("SELECT data FROM blob_chunk WHERE upload = ? AND start = ?", &blob.upload, start);
            let row = db.conn().await?.row::<(Vec<u8>,)>(query).await?;
            let (data,) = row.ok_or_else(|| Error::NotFound("the file was removed while it was being read".into()))?;
            let next = start + data.len() as u64;
            Ok(Some((data, (blob, db, next))))
        })
    }
}

/// Records that a stored blob is a bundle of `commit`. The first bundle of a commit stays.
pub async fn add_bundle(conn: &mut Conn, commit: &str, sha256: &str) -> Result<()> {
    let insert = "INSERT INTO bundle (commit_id, sha256) SELECT ?, sha256 FROM blob WHERE sha256 = ?
                  ON CONFLICT DO NOTHING";
    conn.run(sql!(insert, commit, sha256)).await.map(drop)
}

pub async fn bundle(conn: &mut Conn, commit: &str) -> Result<Option<String>> {
    Ok(conn.row(sql!("SELECT sha256 FROM bundle WHERE commit_id = ?", commit)).await?.map(|(sha256,)| sha256))
}

/// Removes the chunks of uploads that were cut off before `before`.
pub async fn remove_abandoned(conn: &mut Conn, before: Millis) -> Result<()> {
    let delete = "DELETE FROM blob_chunk WHERE created_at < ? AND upload NOT IN (SELECT upload FROM blob)";
    conn.run(sql!(delete, before)).await.map(drop)
}
