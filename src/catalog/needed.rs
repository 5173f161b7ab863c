//! Whether a table still needs a file. Lifecycle rules, purges, cleanups and the removal of orphans
//! all ask here.
//!
//! A table needs what lies in its directories, and what it *borrows*: the files elsewhere that its
//! versions name, as a shallow clone's do, or those added with `add_files`. Only manifests tell
//! the latter, so a [review] reads them, and the answers come from memory.

pub(crate) mod findings;
mod loans;
mod review;

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Deserialize;

use crate::needed::loans::{Loan, place_of};
use crate::states::State;
use crate::{
    Error, Format, Kind, Location, MetadataFile, Needs, Result, Table, buckets, key_in_bucket,
    reservations, staged,
};
use mini_store::{BucketName, ListQuery};
use mini_util::task::Work;

pub use loans::{Borrowed, Borrower, Loans, Reader, split_url};

/// How the names of the files that a table may borrow end.
fn endings_of(format: Format) -> &'static [&'static str] {
    match format {
        Format::Iceberg => &[".parquet", ".orc", ".avro", ".puffin", ".stats"],
        Format::Lance => &[".lance", ".arrow", ".bin", ".idx", ".blob"],
    }
}

impl Needs<'_> {
    /// Whether any table has the key in its directories, or borrowed it at the last
    /// [review](Self::review). Reads no file, and waits for no lock.
    pub fn is_needed(&self, bucket: &BucketName, key: &str) -> Result<bool> {
        let held = self.db.read(|db| reservations::of_key(db, bucket, key))?;
        let place = format!("{bucket}/{key}");
        let may_borrow = |it: &Arc<Loan>| {
            it.includes(&place, 0)
                || it.doubt.is_some() && endings_of(it.format).iter().any(|end| key.ends_with(end))
        };
        Ok(held.iter().any(|it| it.state != State::Dropping)
            || self.needs.is_in_found_table(bucket, key)
            || self.needs.loans(|_| true).iter().any(may_borrow))
    }

    /// [`Self::is_needed`] after a review of its own. Blocks.
    pub fn is_needed_now(&self, bucket: &BucketName, key: &str) -> Result<bool> {
        self.review(None)?;
        self.is_needed(bucket, key)
    }

    /// Whether the key is set aside for tables: by its bucket's format, or by an entry or a staged
    /// create whose location holds it. Needs no review, and waits for no lock.
    pub fn is_tables(&self, bucket: &BucketName, key: &str) -> Result<bool> {
        self.db.read(|db| {
            let dirs = key.match_indices('/').map(|(end, _)| Location::parse(&key[..end], bucket));
            for location in dirs.flatten() {
                if staged::at(db, &location)?.is_some() {
                    return Ok(true);
                }
            }
            Ok(self.store.buckets().folder(bucket).is_some()
                || buckets::row(db, bucket)?.is_some_and(|it| it.format.is_some())
                || !reservations::of_key(db, bucket, key)?.is_empty())
        })
    }

    /// What tables but the one at `own` borrow now, for a job that deletes some of its files.
    /// Blocks.
    pub fn loans_to_others(&self, format: Format, own: &Location) -> Result<Loans> {
        self.review(Some(format))?;
        Ok(Loans(self.needs.loans(|it| it.format == format && it.to != *own)))
    }

    /// The keys at `location` that a purge must leave, since other tables borrowed them at the last
    /// [review](Self::review). The tables at `leaving` go too, and so need nothing. One that
    /// cannot be read holds up no purge.
    pub(super) fn borrowed_from(
        &self,
        location: &Location,
        leaving: &[Location],
    ) -> Result<BTreeSet<String>> {
        let place = place_of(location);
        let stays = |to: &Location| {
            !leaving.iter().chain([location]).any(|it| place_of(to).starts_with(&place_of(it)))
        };
        let loans = Loans(self.needs.loans(|it| it.reaches_into(&place) && stays(&it.to)));
        if loans.0.is_empty() {
            return Ok(BTreeSet::new());
        }
        let dir = location.dir();
        let query = ListQuery { prefix: &dir, limit: usize::MAX, ..ListQuery::default() };
        let keys = self
            .store
            .objects()
            .list(&location.bucket, query)?
            .entries
            .into_iter()
            .map(|it| it.key);
        Ok(keys.filter(|key| loans.include(location, key)).collect())
    }

    /// Whether a table borrows the file at `key` in `location`, where no table lives. A clone that
    /// was made through the `.lance` alias goes on asking for it by that spelling.
    pub(super) fn is_lent(&self, location: &Location, key: String) -> Work<Result<bool>> {
        if let Work::Done(Err(_)) = self.store.objects().get(&location.bucket, &key) {
            return Work::Done(Ok(false));
        }
        let (catalog, location) = (self.0.clone(), location.clone());
        Work::slow(move || {
            catalog.needs().review(Some(Format::Lance))?;
            Ok(Loans(catalog.needs.loans(|it| it.to != location)).include(&location, &key))
        })
    }

    /// Refuses an Iceberg table that says that its files are not its own to delete. One whose
    /// metadata is lost or damaged says nothing, and must be possible to drop.
    pub(super) fn require_purgeable(&self, table: &Table) -> Result<()> {
        #[derive(Deserialize)]
        struct Metadata {
            properties: Properties,
        }
        #[derive(Deserialize)]
        struct Properties {
            #[serde(rename = "gc.enabled")]
            gc: Option<String>,
        }
        let url = table.metadata_location.as_deref().filter(|_| table.kind == Kind::IcebergTable);
        let Some(key) = url.and_then(|it| key_in_bucket(&table.location.bucket, it)) else {
            return Ok(());
        };
        let file = MetadataFile::open(&self.store, &table.location.bucket, key)?;
        let contents = match file.map(|it| it.read()) {
            None | Some(Err(Error::Invalid(_))) => return Ok(()),
            Some(contents) => contents?,
        };
        match serde_json::from_slice(&contents).ok().and_then(|it: Metadata| it.properties.gc) {
            Some(value) if !allows_gc(&value) => Err(Error::Invalid(format!(
                "table {} has gc.enabled={value:.40}, so other tables may share its files and none \
                 was deleted; drop it without purge, or set gc.enabled to true first",
                table.id
            ))),
            _ => Ok(()),
        }
    }
}

/// Reads a value of `gc.enabled` as Iceberg's Java library does.
pub fn allows_gc(value: &str) -> bool {
    value.eq_ignore_ascii_case("true")
}
