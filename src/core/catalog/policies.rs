//! S3 Tables' policies, as they bear on a request to any catalog.

use super::notes::{self, Notes};
use super::{Catalog, Kind, NamespaceId, Result, TableId, rows};
use crate::core::auth::{Facts, Grant, TableRequest};
use crate::core::store::BucketName;

/// What a request is about.
#[derive(Clone)]
pub(crate) enum Subject {
    /// Or a bucket.
    Namespace(NamespaceId),
    Table(TableId),
}

impl Subject {
    /// From `[bucket, level, ...]`, which ends in a table's name if `is_table`. `None` if no such
    /// thing can exist.
    pub(crate) fn of(parts: &[String], is_table: bool) -> Option<Self> {
        match is_table {
            true => TableId::from_parts(parts).ok().map(Self::Table),
            false => NamespaceId::from_parts(parts).ok().map(Self::Namespace),
        }
    }

    fn namespace(&self) -> &NamespaceId {
        match self {
            Self::Namespace(id) => id,
            Self::Table(id) => &id.namespace,
        }
    }
}

impl Catalog {
    /// Costs one look in memory.
    pub(crate) fn has_table_policies(&self, bucket: &str) -> bool {
        let settings = bucket.parse::<BucketName>().ok().and_then(|it| self.settings(&it));
        settings.is_some_and(|it| it.has_table_policies || it.tables.policy.is_some())
    }

    /// Refuses if a policy denies any of `actions`, and widens the grant if policies allow them all.
    /// Never waits for a lock.
    pub(crate) fn ruled(
        &self,
        grant: Grant,
        mut facts: Facts,
        actions: &[&str],
        subject: &Subject,
    ) -> Result<Grant> {
        let namespace = subject.namespace();
        if actions.is_empty() || !self.has_table_policies(&namespace.bucket) {
            return Ok(grant);
        }
        let of_bucket = self.tables_settings(&namespace.bucket);
        let (mut policies, mut tags) = (Vec::from_iter(of_bucket.policy), of_bucket.tags);
        let (mut dirs, mut table_id) = (vec![namespace.dir()], None);
        if !namespace.is_bucket() {
            facts.add("s3tables:namespace", &namespace.path);
        }
        if let Subject::Table(id) = subject {
            facts.add("s3tables:tablename", id.name());
            let entry = self.db.read(|db| rows::entry(db, id))?;
            dirs = [Kind::LanceTable, Kind::IcebergTable]
                .map(|it| self.usual_location(id, it).dir())
                .into();
            let location =
                entry.map_or_else(|| self.usual_location(id, Kind::LanceTable), |it| it.location);
            let notes: Notes = self.db.read(|db| notes::of(db, &location))?;
            table_id = Some(notes.id(&location));
            policies.extend(notes.settings.policy);
            tags.extend(notes.settings.tags);
            dirs.push(location.dir());
        }
        match actions {
            // These touch no file, and name places that only the request's body has.
            ["RenameTable"] => dirs = vec![String::new()],
            ["CreateTable", ..] => dirs.push(namespace.dir()),
            _ => {}
        }
        tags.iter().for_each(|(name, value)| facts.add(&format!("aws:resourcetag/{name}"), value));
        let bucket = namespace.bucket.to_string();
        Ok(grant.ruled_by(&policies, TableRequest { actions, bucket, table_id, dirs, facts })?)
    }
}
