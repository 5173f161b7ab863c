//! S3 Tables' policies, as they bear on a request to any catalog, and on a table's files.
//! Nothing here waits for a lock.

use rusqlite::Connection;

use crate::layout::{SUFFIX, namespace_of_dir};
use crate::notes::Notes;
use crate::rights::{Act, require};
use crate::staged::Staged;
use crate::{
    Format, Kind, Location, NamespaceId, Policies, Result, Table, TableId, buckets, former, notes,
    reservations, rows, staged,
};
use mini_auth::{Action, Denied, Grant, PolicyTable, TableResource};
use mini_store::BucketName;

/// What a request is about.
#[derive(Clone)]
pub enum Subject {
    /// Or a bucket.
    Namespace(NamespaceId),
    Table(TableId),
}

impl Subject {
    /// From `[bucket, level, ...]`, which ends in a table's name if `is_table`. `None` if no such
    /// thing can exist.
    pub fn of(parts: &[String], is_table: bool) -> Option<Self> {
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

impl Policies<'_> {
    /// Whether a policy may speak of `grant` and the bucket's tables. Costs one look in memory.
    pub fn has_table_policies(&self, grant: &Grant, bucket: &str) -> bool {
        let settings = || self.settings().of_bucket(&bucket.parse::<BucketName>().ok()?);
        grant.has_identity_policy()
            || settings().is_some_and(|it| it.has_table_policies || it.tables.policy.is_some())
    }

    /// Refuses if a policy denies any of `actions`, and widens the grant if policies allow them
    /// all.
    pub fn decide(&self, grant: Grant, actions: &[&str], subject: &Subject) -> Result<Grant> {
        let namespace = subject.namespace();
        if actions.is_empty() || !self.has_table_policies(&grant, &namespace.bucket) {
            return Ok(grant);
        }
        let (resource, mut dirs) = match subject {
            Subject::Namespace(id) => (self.namespace_resource(id), vec![id.dir()]),
            Subject::Table(id) => self.db.read(|db| -> Result<_> {
                let (resource, location) = match rows::entry(db, id)? {
                    Some(entry) => (self.resource_at(db, id, &entry.location)?, entry.location),
                    None => {
                        let location = self.undeclared_location(id);
                        (self.table_resource(id, &location, Notes::default()), location)
                    }
                };
                let usual = [Kind::LanceTable, Kind::IcebergTable]
                    .map(|it| self.locations().usual_location(id, it));
                Ok((resource, usual.iter().chain([&location]).map(Location::dir).collect()))
            })?,
        };
        match actions {
            // These touch no file, and name places that only the request's body has.
            ["RenameTable"] => dirs = vec![String::new()],
            ["CreateTable", ..] => dirs.push(namespace.dir()),
            _ => {}
        }
        Ok(grant.decide_by(&resource, actions, dirs)?)
    }

    /// The check that a change to `table` passes, whichever request caused it. The policies on the
    /// request's own action were applied to `grant` by [`Self::decide`].
    pub(super) fn authorize(
        &self,
        db: &Connection,
        grant: &Grant,
        table: &Table,
        act: Act<'_>,
    ) -> Result<()> {
        let Table { id, location, .. } = table;
        let resource = |id| self.resource_at(db, id, location);
        // A request that drops it by the way must have what its own drop would need.
        if matches!(act, Act::Drop | Act::Deregister) {
            let mut grant = grant.afresh();
            if self.has_table_policies(&grant, id.bucket()) {
                grant = grant.decide_by(&resource(id)?, &["DeleteTable"], vec![location.dir()])?;
            }
            require(&grant, Action::Write, location)?;
        } else {
            require(grant, Action::Write, location)?;
        }
        match act {
            Act::Edit | Act::Drop => {}
            // Files that have lost their name are under no table's policy, and so could be read.
            Act::Deregister => {
                grant.require_not_denied(&resource(id)?, &["GetTableData"]).map_err(|denied| {
                    Denied(format!(
                        "{denied}, and the files of {id} would lose that protection; delete them \
                         with it"
                    ))
                })?;
            }
            // A policy may go by a table's name, and a rename must not shed its Deny.
            Act::Rename(to) => {
                let (before, after) = (resource(id)?, resource(to)?);
                for action in
                    ["DeleteTable", "GetTableData", "PutTableData", "UpdateTableMetadataLocation"]
                {
                    if let Err(denied) = grant.require_not_denied(&before, &[action])
                        && grant.require_not_denied(&after, &[action]).is_ok()
                    {
                        let cause = format!("{denied} on {id}, and would not under the name {to}");
                        return Err(Denied(cause).into());
                    }
                }
            }
        }
        Ok(())
    }

    /// Whether `grant` could drop `table`, for a request that replaces it outside a transaction.
    pub fn require_replaceable(&self, grant: &Grant, table: &Table) -> Result<()> {
        self.db.read(|db| self.authorize(db, grant, table, Act::Drop))
    }

    /// What the drop of a namespace or a bucket asks of policies, for whatever else removes it.
    pub(super) fn require_namespace_removable(
        &self,
        grant: &Grant,
        id: &NamespaceId,
    ) -> Result<()> {
        let action = if id.is_bucket() { "DeleteTableBucket" } else { "DeleteNamespace" };
        Ok(grant.require_not_denied(&self.namespace_resource(id), &[action])?)
    }

    pub(super) fn may_list_tables(&self, grant: &Grant, bucket: &BucketName) -> bool {
        let resource = self.namespace_resource(&NamespaceId::of_bucket(bucket.clone()));
        grant.require_not_denied(&resource, &["ListTables"]).is_ok()
    }

    /// The table whose file `key` is, or would be.
    pub fn resource_of_key(&self, bucket: &BucketName, key: &str) -> Result<Option<TableResource>> {
        self.db.read(|db| {
            let dirs = || {
                key.match_indices('/')
                    .filter_map(|(end, _)| Location::parse(&key[..end], bucket).ok())
            };
            let held = reservations::of_key(db, bucket, key)?.pop();
            if let Some(held) = &held {
                let table = match &held.table {
                    Some(id) => Some((id.clone(), held.location.clone())),
                    None => former::holder(db, &held.location)?.map(|it| (it.id, it.location)),
                };
                if let Some((id, location)) = table {
                    return self.resource_at(db, &id, &location).map(Some);
                }
            }
            for location in dirs() {
                if let Some(Staged { table: Some(table), .. }) = staged::at(db, &location)? {
                    let id = TableId::from_parts(&Vec::from_iter(table.split('/')))?;
                    return Ok(Some(self.table_resource(&id, &location, Notes::default())));
                }
            }
            if held.is_some()
                || buckets::row(db, bucket)?.is_none_or(|it| it.format != Some(Format::Lance))
            {
                return Ok(None);
            }
            Ok(dirs().take(2).find_map(|location| {
                let stem = location.path.strip_suffix(SUFFIX);
                let stem =
                    stem.or_else(|| self.is_bare_dataset(&location).then_some(&location.path))?;
                let (dir, name) = stem.rsplit_once('/').unwrap_or(("", stem));
                let id = namespace_of_dir(bucket, dir)?.table(name).ok()?;
                Some(self.table_resource(&id, &location, Notes::default()))
            }))
        })
    }

    /// Where the table of that name is if it has no entry. Its id follows from that.
    fn undeclared_location(&self, id: &TableId) -> Location {
        let path = format!("{}{}", id.namespace.dir(), id.name());
        let bare = Location::parse(&path, id.bucket()).ok().filter(|it| self.is_bare_dataset(it));
        bare.unwrap_or_else(|| Location { bucket: id.bucket().clone(), path: path + SUFFIX })
    }

    /// In a folder of the user's, a dataset needs no suffix.
    fn is_bare_dataset(&self, location: &Location) -> bool {
        let folder = self.store.buckets().folder(&location.bucket);
        folder.is_some_and(|it| match &it.remote {
            Some(remote) => remote.has_versions(&location.dir()).unwrap_or(false),
            None => it.path.join(location.key("_versions")).is_dir(),
        })
    }

    fn namespace_resource(&self, id: &NamespaceId) -> TableResource {
        let settings = self.settings().of_tables(&id.bucket);
        TableResource {
            bucket: id.bucket.to_string(),
            bucket_tags: settings.tags,
            namespace: id.path.clone(),
            table: None,
            policies: Vec::from_iter(settings.policy),
        }
    }

    fn resource_at(
        &self,
        db: &Connection,
        id: &TableId,
        location: &Location,
    ) -> Result<TableResource> {
        Ok(self.table_resource(id, location, notes::of(db, location)?))
    }

    fn table_resource(&self, id: &TableId, location: &Location, notes: Notes) -> TableResource {
        let (mut resource, name) = (self.namespace_resource(&id.namespace), id.name().to_owned());
        resource.table =
            Some(PolicyTable { id: notes.id(location), name, tags: notes.settings.tags });
        resource.policies.extend(notes.settings.policy);
        resource
    }
}
