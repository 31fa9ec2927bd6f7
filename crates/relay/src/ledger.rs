//! This machine's own records. They live outside the store, where nobody else can change them.

use std::marker::PhantomData;
use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result, files, names};

/// A folder of durable JSON records, one file for each id.
pub struct Ledger<T> {
    folder: PathBuf,
    record: PhantomData<T>,
}

impl<T: Serialize + DeserializeOwned> Ledger<T> {
    pub(crate) fn new(folder: PathBuf) -> Self {
        Self { folder, record: PhantomData }
    }

    pub fn get(&self, id: &str) -> Result<Option<T>> {
        let path = self.path(id)?;
        let damaged = |error| Error::Invalid(format!("{} is damaged ({error}); mend or remove it", path.display()));
        files::read_optional(&path)?.map(|text| serde_json::from_str(&text).map_err(damaged)).transpose()
    }

    pub fn put(&self, id: &str, record: &T) -> Result<()> {
        files::write(&self.path(id)?, &files::to_json(record)?)
    }

    pub fn remove(&self, id: &str) -> Result<()> {
        files::remove(&self.path(id)?)
    }

    /// In order.
    pub fn ids(&self) -> Result<Vec<String>> {
        Ok(files::entries(&self.folder)?.iter().filter_map(|path| files::json_stem(path)).map(Into::into).collect())
    }

    /// In order of id. A damaged record is logged and left out, so that it stops no other.
    pub fn all(&self) -> Result<Vec<(String, T)>> {
        let read =
            |id: String| self.get(&id).inspect_err(|error| tracing::warn!("{error}")).ok()?.map(|record| (id, record));
        Ok(self.ids()?.into_iter().filter_map(read).collect())
    }

    pub(crate) fn path(&self, id: &str) -> Result<PathBuf> {
        names::check_id(id)?;
        Ok(self.folder.join(format!("{id}.json")))
    }
}
