//! A copy of a snapshot's index, on its way to being restored.

use std::fs::File;
use std::io;
use std::path::Path;

use rusqlite::{Connection, OpenFlags};

use crate::files::digest;
use crate::index::unsaved::{Unsaved, View};
use crate::index::{self, upload_rows};
use crate::{Attributes, BucketName, Result};
use mini_util::db;

pub struct SavedIndex(Connection);

impl SavedIndex {
    pub fn open(dir: &Path) -> Result<Self> {
        Ok(Self(db::open_scratch(&dir.join(index::SCHEMA.file_name), &index::SCHEMA)?))
    }

    /// Whether `file` has the bytes that the key had. `None` if those were never hashed.
    pub fn describes(
        &self,
        bucket: &BucketName,
        key: &str,
        file: &File,
    ) -> io::Result<Option<bool>> {
        let view = View { db: &self.0, unsaved: &Unsaved::default() };
        let Ok(Some(info)) = index::get(view, bucket, key) else { return Ok(None) };
        let upload = info.attributes.upload_id.as_deref();
        let parts = upload.and_then(|id| upload_rows::parts(view, id, 0, usize::MAX).ok());
        let parts: Vec<_> = parts.into_iter().flatten().map(|(part, _)| part).collect();
        digest::matches(file, &info, &parts)
    }

    /// The first `limit` keys with a public ACL that `is_wanted` takes, of the snapshot in `dir`.
    /// That index is read where it lies, in any format, so the answer takes no room.
    pub fn public_keys(
        dir: &Path,
        bucket: &BucketName,
        limit: usize,
        is_wanted: impl Fn(&str, &Attributes) -> bool,
    ) -> Result<Vec<String>> {
        let path = dir.join(index::SCHEMA.file_name);
        if !path.exists() {
            return Ok(Vec::new());
        }
        let saved = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        let mut select = saved.prepare(
            "SELECT key, attributes FROM objects
             WHERE bucket = ?1 AND attributes GLOB '*\"acl_epoch\":*' ORDER BY key",
        )?;
        let (mut rows, mut keys) = (select.query([bucket])?, Vec::new());
        while keys.len() < limit
            && let Some(row) = rows.next()?
        {
            let key = index::key_in(row, 0)?;
            keys.extend(is_wanted(key, &db::from_json(row, 1)?).then(|| key.to_owned()));
        }
        Ok(keys)
    }

    pub fn forget<'key>(
        mut self,
        mut objects: impl Iterator<Item = (BucketName, &'key str)>,
    ) -> Result<()> {
        let db = self.0.transaction()?;
        objects.try_for_each(|(bucket, key)| index::remove(&db, &bucket, key.as_bytes()))?;
        Ok(db.commit()?)
    }
}
