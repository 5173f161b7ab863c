//! One folder's place under `mounts/`: its identity, and while it is not mounted its rows and
//! overflow.
//!
//! The name of the directory that holds those says how far a move has come, so one that a crash
//! interrupts is finished at the next start. Every step can be repeated.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::identity::Identity;
use crate as catalog;
use mini_store::data_dir::{DataDir, sweep};
use mini_store::{self as store, BucketName, Context, Folder, Result};
use mini_util::db::{self, Database, RowSet, Schema};
use mini_util::{disk, fail, random};

const NAME_BYTES: usize = 8;
const IDENTITY: &str = "folder.json";
/// A copy that counts for nothing: not whole yet, or taken out already.
const SPARE: &str = "spare";
/// Whole, but the server's databases still have the rows too.
const LEAVING: &str = "leaving";
const AWAY: &str = "away";
/// On their way back into the server's databases.
const RETURNING: &str = "returning";
/// Enough to tell a folder by.
const SAMPLED_FILES: usize = 1000;

pub(super) struct Shelf {
    pub(super) identity: Identity,
    path: PathBuf,
    dir: DataDir,
}

impl Shelf {
    pub(super) fn all_in(dir: &DataDir) -> Vec<Self> {
        let read = |entry: fs::DirEntry| {
            entry.file_name().to_str().filter(|name| sweep::is_hex(name, 2 * NAME_BYTES))?;
            let path = entry.path();
            let identity = serde_json::from_slice(&fs::read(path.join(IDENTITY)).ok()?).ok()?;
            Some(Self { identity, path, dir: dir.clone() })
        };
        fs::read_dir(dir.mounts()).into_iter().flatten().flatten().filter_map(read).collect()
    }

    /// For the folder whose rows the server has now.
    pub(super) fn create(dir: &DataDir, identity: Identity) -> Result<Self> {
        let path = dir.mounts().join(random::hex(NAME_BYTES));
        let shelf = Self { identity, path, dir: dir.clone() };
        let created =
            fs::create_dir_all(&shelf.path).and_then(|()| shelf.describe_as(&shelf.identity));
        let created = created.inspect_err(|_| drop(fs::remove_dir(&shelf.path)));
        created.context("create", shelf.path.display()).map(|()| shelf)
    }

    /// Shelves whatever the server has under the name. Its files may yet tell whose it is.
    pub(super) fn put_away_unknown(dir: &DataDir, bucket: &BucketName) -> Result<()> {
        for (schema, rows) in rows_of(bucket) {
            if dir.database(schema.file_name).exists()
                && in_database(dir.path(), schema, |db| rows.exists(db))?
            {
                return Self::create(dir, Identity::unknown(bucket))?.put_away();
            }
        }
        Ok(())
    }

    pub(super) fn describe_as(&self, identity: &Identity) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.path)?;
        serde_json::to_writer(&mut file, identity)?;
        file.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
        disk::sync(file.as_file())?;
        Ok(file.persist(self.path.join(IDENTITY)).map(drop)?)
    }

    pub(super) fn is_mounted(&self) -> bool {
        [LEAVING, AWAY].iter().all(|name| !self.path.join(name).exists())
    }

    pub(super) fn files_found_in(&self, folder: &Folder) -> Option<Sample> {
        let away = self.path.join(AWAY);
        files_found(if self.is_mounted() { self.dir.path() } else { &away }, folder)
    }

    pub(super) fn put_away(&self) -> Result<()> {
        let spare = self.path.join(SPARE);
        let copy = || {
            fs::create_dir(&spare).context("create", spare.display())?;
            for (schema, rows) in rows_of(&self.identity.bucket) {
                let script = rows.copy("main", "other");
                in_database(self.dir.path(), schema, |db| {
                    db::carry_over(db, &spare, schema, &script)
                })?;
                let synced =
                    File::open(spare.join(schema.file_name)).and_then(|it| disk::sync(&it));
                synced.or_else(unless_missing).context("sync", spare.display())?;
            }
            self.advance(SPARE, LEAVING)
        };
        copy().inspect_err(|_| drop(fs::remove_dir_all(&spare)))?;
        self.resume()
    }

    pub(super) fn take_out(&self) -> Result<()> {
        self.advance(AWAY, RETURNING).and_then(|()| self.resume())
    }

    /// Finishes the move that is under way, if one is.
    pub(super) fn resume(&self) -> Result<()> {
        let bucket = &self.identity.bucket;
        let [leaving, returning, spare] = [LEAVING, RETURNING, SPARE].map(|it| self.path.join(it));
        let (overflow, kept) = (self.dir.overflow().join(&**bucket), DataDir::at);
        if leaving.exists() {
            move_dir(&overflow, &kept(&leaving).overflow())?;
            let ends = [catalog::rows::ending_keys_of(bucket), store::ending_uploads_of(bucket)];
            for ((schema, rows), ends) in rows_of(bucket).into_iter().zip(ends) {
                let script = format!("BEGIN; {ends} {} COMMIT;", rows.delete("main"));
                in_database(self.dir.path(), schema, |db| db.execute_batch(&script))?;
            }
            self.advance(LEAVING, AWAY)?;
        }
        if returning.exists() {
            move_dir(&kept(&returning).overflow(), &overflow)?;
            for (schema, rows) in rows_of(bucket) {
                let script = rows.copy("other", "main");
                let load = |db: &_| db::carry_over(db, &returning, schema, &script);
                in_database(self.dir.path(), schema, load)?;
            }
            self.advance(RETURNING, SPARE)?;
        }
        fs::remove_dir_all(&spare).or_else(unless_missing).context("remove", spare.display())
    }

    fn advance(&self, from: &str, to: &str) -> Result<()> {
        fail::point("mount.shelve")
            .and_then(|()| fs::rename(self.path.join(from), self.path.join(to)))
            .and_then(|()| disk::sync(&File::open(&self.path)?))
            .context("write in", self.path.display())
    }
}

/// How many of the files that an index has for a bucket are in a folder, unchanged.
pub(super) struct Sample {
    pub(super) sought: usize,
    pub(super) found: usize,
}

/// By the index in `dir`. `None` if that has no file of the bucket.
pub(super) fn files_found(dir: &Path, folder: &Folder) -> Option<Sample> {
    let read = |db: &_| store::some_files_of(db, &folder.bucket, SAMPLED_FILES);
    let has_index = dir.join(store::SCHEMA.file_name).exists();
    let files = has_index.then(|| in_database(dir, &store::SCHEMA, read).ok()).flatten()?;
    let is_there = |(key, size, mtime_nanos): &&(String, i64, i64)| {
        // Archives keep whole seconds.
        let expected = (size.cast_unsigned(), mtime_nanos.div_euclid(1_000_000_000));
        folder.path.join(key).symlink_metadata().is_ok_and(|it| (it.len(), it.mtime()) == expected)
    };
    let found = files.iter().filter(is_there).count();
    (!files.is_empty()).then_some(Sample { sought: files.len(), found })
}

fn rows_of(bucket: &BucketName) -> [(&'static Schema, RowSet); 2] {
    // A bucket's name needs no escaping.
    let list = format!("('{bucket}')");
    [(&catalog::SCHEMA, catalog::rows_of(&list)), (&store::SCHEMA, store::rows_of(&list))]
}

/// Syncs each change, since the rows may be nowhere else. Damage to an index is left to the store,
/// which rebuilds it.
fn in_database<T: Default>(
    dir: &Path,
    schema: &Schema,
    work: impl FnOnce(&rusqlite::Connection) -> rusqlite::Result<T>,
) -> Result<T> {
    match work(&Database::open(dir, schema, true)?.writer()) {
        Err(error) if db::is_damage(&error) && schema.file_name == store::SCHEMA.file_name => {
            Ok(T::default())
        }
        done => Ok(done.map_err(|error| schema.unreadable(&dir.join(schema.file_name), error))?),
    }
}

fn move_dir(from: &Path, to: &Path) -> Result<()> {
    let made = to.parent().map_or(Ok(()), fs::create_dir_all);
    made.and_then(|()| fs::rename(from, to)).or_else(unless_missing).context("move", from.display())
}

fn unless_missing(error: io::Error) -> io::Result<()> {
    if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) }
}
