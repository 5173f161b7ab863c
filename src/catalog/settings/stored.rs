//! Settings as rows.

use std::sync::Arc;

use rusqlite::types::{Type, Value};
use rusqlite::{Connection, Result, Row, params_from_iter};
use serde::Serialize;

use crate::{BucketSettings, TableSettings};
use mini_auth::Policy;
use mini_store::{Acl, BucketName};
use mini_util::db::{from_json, to_json};

/// The six values that [`table_settings_in`] reads back.
pub(crate) fn values_of(settings: &TableSettings) -> Result<[Value; 6]> {
    let TableSettings { tags, policy, encryption, compaction, expiry, orphans } = settings;
    Ok([
        to_json(tags)?.into(),
        text_of(policy.as_deref()),
        document(encryption.as_ref())?,
        document(compaction.as_ref())?,
        document(expiry.as_ref())?,
        document(orphans.as_ref())?,
    ])
}

pub(crate) fn table_settings_in(row: &Row<'_>, first: usize) -> Result<TableSettings> {
    Ok(TableSettings {
        tags: from_json(row, first)?,
        policy: policy_in(row, first + 1)?,
        encryption: from_json(row, first + 2)?,
        compaction: from_json(row, first + 3)?,
        expiry: from_json(row, first + 4)?,
        orphans: from_json(row, first + 5)?,
    })
}

fn document(value: Option<&impl Serialize>) -> Result<Value> {
    Ok(value.map(to_json).transpose()?.into())
}

fn text_of(policy: Option<&Policy>) -> Value {
    policy.map(|it| it.text().to_owned()).into()
}

fn policy_in(row: &Row<'_>, column: usize) -> Result<Option<Arc<Policy>>> {
    serde_json::from_value(row.get::<_, Option<String>>(column)?.into())
        .map_err(|it| rusqlite::Error::FromSqlConversionFailure(column, Type::Text, it.into()))
}

pub(super) fn all(db: &Connection) -> Result<Vec<(BucketName, BucketSettings)>> {
    let read = |row: &Row<'_>| {
        let settings = BucketSettings {
            versioning: row.get(1)?,
            has_object_lock: row.get(2)?,
            default_retention: from_json(row, 3)?,
            lifecycle: from_json(row, 4)?,
            policy: policy_in(row, 5)?,
            public_access_block: from_json(row, 6)?,
            tags: from_json(row, 7)?,
            ownership: row.get(8)?,
            encryption: from_json(row, 9)?,
            has_table_policies: row.get(10)?,
            tables: table_settings_in(row, 11)?,
            acl: Acl::named(&row.get::<_, String>(17)?).unwrap_or_default(),
            acl_epoch: row.get(18)?,
        };
        Ok((row.get(0)?, settings))
    };
    db.prepare("SELECT * FROM bucket_settings")?.query_map([], read)?.collect()
}

pub(crate) fn save(db: &Connection, name: &BucketName, settings: &BucketSettings) -> Result<()> {
    let own: [Value; 11] = [
        name.to_string().into(),
        settings.versioning.into(),
        settings.has_object_lock.into(),
        document(settings.default_retention.as_ref())?,
        document(settings.lifecycle.as_ref())?,
        text_of(settings.policy.as_deref()),
        document(settings.public_access_block.as_ref())?,
        to_json(&settings.tags)?.into(),
        settings.ownership.clone().into(),
        document(settings.encryption.as_ref())?,
        settings.has_table_policies.into(),
    ];
    let acl = [settings.acl.name().to_owned().into(), settings.acl_epoch.into()];
    replace_row(db, "bucket_settings", &[&own, &values_of(&settings.tables)?, &acl])
}

pub(crate) fn forget(db: &Connection, name: &BucketName) -> Result<()> {
    db.execute("DELETE FROM bucket_settings WHERE bucket = ?1", [name]).map(drop)
}

/// `parts` are the values of all its columns, in order.
pub(crate) fn replace_row(db: &Connection, table: &str, parts: &[&[Value]]) -> Result<()> {
    let values = parts.concat();
    let marks = vec!["?"; values.len()].join(", ");
    let insert = format!("INSERT OR REPLACE INTO {table} VALUES ({marks})");
    db.prepare_cached(&insert)?.execute(params_from_iter(values)).map(drop)
}
