//! What the catalog adds to a bucket's directory: a format, properties and CORS rules.

use rusqlite::{Connection, OptionalExtension, params};
use serde::{Deserialize, Serialize};

use crate::rights::require_admin;
use crate::settings::stored;
use crate::states::State::Deregistered;
use crate::transaction::Space;
use crate::{
    BucketSettings, Buckets, Catalog, Error, Format, NamespaceId, Properties, Result, succession,
};
use mini_auth::Grant;
use mini_store::{self as store, BucketName};
use mini_util::clock;
use mini_util::db::{from_json, to_json};

#[derive(Clone, Debug)]
pub struct Bucket {
    pub name: BucketName,
    /// `None` for a plain bucket, which takes tables of either format.
    pub format: Option<Format>,
    pub created_nanos: i64,
    pub properties: Properties,
    pub cors: Vec<CorsRule>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CorsRule {
    pub id: Option<String>,
    pub origins: Vec<String>,
    pub methods: Vec<String>,
    pub headers: Vec<String>,
    pub exposed_headers: Vec<String>,
    pub max_age_seconds: Option<i32>,
}

impl Buckets<'_> {
    /// The buckets in which the caller has any right, in order of name.
    pub fn list(&self, grant: &Grant) -> Result<Vec<Bucket>> {
        let visible =
            self.store.buckets().list()?.into_iter().filter(|name| grant.sees_bucket(name));
        let found = visible.map(|name| self.get(&name));
        found.filter(|it| !matches!(it, Err(Error::NoSuchNamespace(_)))).collect()
    }

    /// Checks no right. Never waits for a lock.
    pub fn get(&self, name: &BucketName) -> Result<Bucket> {
        self.db.read(|db| self.bucket_in(db, name))
    }

    pub(super) fn bucket_in(&self, db: &Connection, name: &BucketName) -> Result<Bucket> {
        if !self.store.buckets().has(name)? {
            return Err(Error::no_such_bucket(name));
        }
        let bucket = match row(db, name)? {
            Some(bucket) => bucket,
            None => Bucket {
                created_nanos: self.store.buckets().mtime(name)?,
                ..new_bucket(name, None, Properties::new())
            },
        };
        let of_a_folder = || self.store.buckets().folder(name).map(|_| Format::Lance);
        Ok(Bucket { format: bucket.format.or_else(of_a_folder), ..bucket })
    }

    /// The bucket, if tables of `format` may live in it.
    pub(super) fn bucket_for(
        &self,
        db: &Connection,
        format: Format,
        name: &BucketName,
    ) -> Result<Bucket> {
        let bucket = self.bucket_in(db, name)?;
        match bucket.format {
            Some(found) if found != format => {
                Err(Error::WrongFormat { what: format!("bucket {name}"), found })
            }
            _ => Ok(bucket),
        }
    }

    pub fn create(
        &self,
        grant: &Grant,
        name: &BucketName,
        format: Option<Format>,
        properties: Properties,
    ) -> Result<()> {
        self.insert(grant, &new_bucket(name, format, properties), None)
    }

    /// Creates a plain bucket that has its `settings` from the start.
    pub fn create_with(
        &self,
        grant: &Grant,
        name: &BucketName,
        settings: Option<BucketSettings>,
    ) -> Result<()> {
        self.insert(grant, &new_bucket(name, None, Properties::new()), settings)
    }

    fn insert(&self, grant: &Grant, bucket: &Bucket, first: Option<BucketSettings>) -> Result<()> {
        let name = &bucket.name;
        require_admin(grant, name)?;
        // The row comes first: a directory without one would be a plain bucket for good.
        let record = |catalog: &Catalog, db: &Connection| {
            if catalog.store.buckets().has(name)? {
                return Err(Error::NamespaceExists(NamespaceId::of_bucket(name.clone())));
            }
            catalog.buckets().require_no_symlink(name)?;
            forget(db, name)?;
            if let Some(first) = &first {
                if first.versioning.is_some() {
                    catalog.store.versions().prepare()?;
                }
                stored::save(db, name, first)?;
            }
            save(db, bucket)
        };
        self.transact(Space::Takes, record, |()| {
            self.settings().publish(name, first.clone());
            Ok(self.store.buckets().create(name)?)
        })
    }

    /// Makes a bucket that was asked for at start-up. A directory that was copied in takes
    /// `format`.
    pub fn ensure(&self, name: &BucketName, format: Option<Format>) -> Result<()> {
        let record = |catalog: &Catalog, db: &Connection| {
            let describe = |format: Option<Format>| match format {
                Some(format) => format!("-tableBucket={name}:{format}"),
                None => format!("-bucket={name}"),
            };
            match row(db, name)? {
                // Made anew, it inherits nothing from the bucket whose directory was removed.
                _ if !catalog.store.buckets().has(name)? => {
                    catalog.buckets().require_no_symlink(name)?;
                    forget(db, name)?;
                    return save(db, &new_bucket(name, format, Properties::new())).map(|()| true);
                }
                Some(existing) if existing.format == format => {}
                Some(existing) => {
                    return Err(Error::Invalid(format!(
                        "bucket {name} exists as {}, and a bucket's format cannot change. Use {} \
                         instead of {}, or choose another name",
                        existing.format.map_or("a plain bucket", Format::name),
                        describe(existing.format),
                        describe(format),
                    )));
                }
                None => {
                    save(db, &new_bucket(name, format, Properties::new()))?;
                    stored::forget(db, name)?;
                    return Ok(true);
                }
            }
            Ok(false)
        };
        self.transact(Space::Takes, record, |is_new| {
            if is_new {
                self.settings().publish(name, None);
            }
            Ok(self.store.buckets().create(name)?)
        })
    }

    /// The bucket may have been moved to where the symlink leads, and must keep its tables.
    fn require_no_symlink(&self, name: &BucketName) -> Result<()> {
        match self.store.buckets().is_symlink(name) {
            true => Err(store::Error::BucketIsSymlink(name.clone()).into()),
            false => Ok(()),
        }
    }

    /// Removes a bucket that holds no namespace, table or object.
    pub fn delete(&self, grant: &Grant, name: &BucketName) -> Result<()> {
        require_admin(grant, name)?;
        self.policies()
            .require_namespace_removable(grant, &NamespaceId::of_bucket(name.clone()))?;
        self.store.buckets().require_no_folder(name)?;
        self.tables().release_emptied_as(grant, &NamespaceId::of_bucket(name.clone()))?;
        self.db.read(|db| self.require_unused(db, name))?;
        self.store.buckets().prepare_to_delete(name)?;
        let mut removed = None;
        let remove = |catalog: &Catalog, db: &Connection| {
            // The directory comes first, since it may have got an object meanwhile. On a second
            // attempt it is gone, unless someone has made a new bucket.
            if removed.is_none() {
                catalog.buckets().require_unused(db, name)?;
                removed = Some(catalog.store.buckets().delete(name)?);
            }
            if catalog.store.buckets().has(name)? {
                Ok(false)
            } else {
                forget(db, name).map(|()| true)
            }
        };
        let forgotten = self.transact(Space::Frees, remove, |is_gone| {
            if is_gone {
                self.settings().publish(name, None);
            }
            Ok(())
        });
        removed.map(store::RemovedBucket::clear_up).transpose()?;
        forgotten
    }

    fn require_unused(&self, db: &Connection, name: &BucketName) -> Result<()> {
        self.bucket_in(db, name)?;
        let in_use = format!("SELECT 1 FROM namespaces WHERE bucket = ?1
                      UNION ALL SELECT 1 FROM entries WHERE bucket = ?1 AND state != {Deregistered}");
        if !db.prepare_cached(&in_use)?.exists([name])? {
            return Ok(());
        }
        Err(Error::NamespaceNotEmpty(
            NamespaceId::of_bucket(name.clone()),
            "drop its tables and namespaces through their catalog first".to_owned(),
        ))
    }

    /// Sets the rules if `allows` says so, which sees those that they replace. Returns its answer.
    pub fn set_cors(
        &self,
        grant: &Grant,
        name: &BucketName,
        cors: &[CorsRule],
        allows: impl Fn(&[CorsRule]) -> bool,
    ) -> Result<bool> {
        require_admin(grant, name)?;
        self.write(|catalog, db| {
            let bucket = catalog.buckets().bucket_in(db, name)?;
            if !allows(&bucket.cors) {
                return Ok(false);
            }
            save(db, &Bucket { cors: cors.to_vec(), ..bucket }).map(|()| true)
        })
    }

    /// A table bucket's entries outlive its directory, which a backup may drop for being empty. One
    /// that had files is missing, not empty.
    pub(super) fn restore_table_buckets(&self) -> Result<()> {
        let db = self.db.writer();
        let mut statement = db.prepare("SELECT name FROM buckets WHERE format IS NOT NULL")?;
        for name in statement.query_map([], |row| row.get(0))? {
            let name = name?;
            if self.store.buckets().misses_files(&name)? {
                continue;
            }
            match self.store.buckets().create(&name) {
                // The start warns of these.
                Err(store::Error::BucketIsSymlink(_)) => {}
                created => created?,
            }
        }
        Ok(())
    }
}

pub(super) fn new_bucket(
    name: &BucketName,
    format: Option<Format>,
    properties: Properties,
) -> Bucket {
    Bucket {
        name: name.clone(),
        format,
        created_nanos: clock::now_nanos(),
        properties,
        cors: Vec::new(),
    }
}

pub(super) fn row(db: &Connection, name: &BucketName) -> Result<Option<Bucket>> {
    let read = |row: &rusqlite::Row<'_>| {
        Ok(Bucket {
            name: name.clone(),
            format: row.get(0)?,
            created_nanos: row.get(1)?,
            properties: from_json(row, 2)?,
            cors: from_json(row, 3)?,
        })
    };
    let select = "SELECT format, created, properties, cors FROM buckets WHERE name = ?1";
    Ok(db.prepare_cached(select)?.query_row([name], read).optional()?)
}

pub(super) fn save(db: &Connection, bucket: &Bucket) -> Result<()> {
    db.prepare_cached("INSERT OR REPLACE INTO buckets VALUES (?, ?, ?, ?, ?)")?.execute(
        params![
            bucket.name,
            bucket.format,
            bucket.created_nanos,
            to_json(&bucket.properties)?,
            to_json(&bucket.cors)?
        ],
    )?;
    Ok(())
}

fn forget(db: &Connection, name: &BucketName) -> Result<()> {
    succession::forget_bucket(db, name)?;
    Ok(db.execute("DELETE FROM buckets WHERE name = ?1", [name]).map(drop)?)
}
