//! All of the SQL. Each query is written once, for SQLite and PostgreSQL.

pub mod access;
pub mod backup;
pub mod blobs;
pub mod claims;
pub mod daemons;
pub mod events;
pub mod goals;
pub mod inbox;
pub mod listing;
pub mod locks;
mod schema;
pub mod sql;
pub mod stats;
pub mod transcripts;

use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

pub use sql::{Batch, Conn, Db};

use crate::error::{Error, Result};
use schema::Part;

/// The server's two databases. They are separate files or separate pools, so output never delays control.
#[derive(Clone)]
pub struct Store {
    pub control: Db,
    /// Transcripts and blobs.
    pub transcripts: Db,
}

impl Store {
    /// Opens and migrates the PostgreSQL database at `url`, or else the SQLite files in `folder`.
    pub async fn open(folder: &Path, url: Option<&str>) -> Result<Self> {
        let store = Self::connect(folder, url)?;
        let (control, transcripts) = (Part::CONTROL, Part::TRANSCRIPTS);
        let migrated = async {
            control.migrate(&store.control, folder).await?;
            transcripts.migrate(&store.transcripts, folder).await
        };
        if let Err(error) = migrated.await {
            store.close().await;
            return Err(error);
        }
        Ok(store)
    }

    fn connect(folder: &Path, url: Option<&str>) -> Result<Self> {
        let open = |part: Part| match url {
            Some(url) if url.starts_with("postgres://") || url.starts_with("postgresql://") => Db::postgres(url),
            Some(_) => Err(Error::Invalid(
                "the database URL must start with postgres://; without one, Muster uses SQLite in its home".into(),
            )),
            None => {
                let file = folder.join(part.file);
                // Opening and closing a file that SQLite has open would drop this process's locks on it.
                if !file.exists() {
                    create_private(&file)?;
                }
                Db::sqlite(&file)
            }
        };
        Ok(Self { control: open(Part::CONTROL)?, transcripts: open(Part::TRANSCRIPTS)? })
    }

    fn parts(&self) -> [(Part, &Db); 2] {
        [(Part::CONTROL, &self.control), (Part::TRANSCRIPTS, &self.transcripts)]
    }

    pub async fn close(&self) {
        tokio::join!(self.control.close(), self.transcripts.close());
    }
}

/// SQLite gives its side files the mode of the database.
fn create_private(file: &Path) -> Result<()> {
    std::fs::File::options().write(true).create_new(true).mode(0o600).open(file).map(drop).map_err(Error::at(file))
}
