//! A table's metadata file, of which a commit parses only the *core*.
//!
//! The `iceberg` crate needs some thirty times a file's size to work on it, and nearly all of a big
//! file is history that no one commit touches. So the crate gets the current schema, the snapshots
//! that references and updates name, and the small fields. Other snapshots, schemas and statistics,
//! and the properties, go to the next file as text. Nor does it get the [logs](super::logs).

use std::collections::{BTreeMap, BTreeSet, HashMap};

use iceberg::TableUpdate;
use iceberg::spec::{FormatVersion, PartitionSpec, Schema, Snapshot, SnapshotLog, TableProperties};
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::logs::Logs;
use super::parts::{Part, Parts, parts_of};
use super::times;
use super::{Base, Next, parse};
use crate::formats::iceberg::json::{self, Members};
use crate::formats::iceberg::listed::{
    LISTS, Listed, PARTITION_STATISTICS, SCHEMAS, SNAPSHOTS, SPECS, STATISTICS,
};
use crate::formats::iceberg::metadata::{Metadata, PROPERTIES};
use crate::formats::iceberg::{Error, Result};
use crate::util::budget::Lease;

/// By default, that of a table which does not exist yet.
#[derive(Default)]
pub(super) struct Stored<'a> {
    /// All that is not in a field below.
    members: Members<'a>,
    lists: BTreeMap<&'static str, Listed<'a>>,
    properties: Parts<'a>,
    logs: Logs,
    /// The ids and times of the snapshots that this commit adds, in order.
    added: Vec<(i64, i64)>,
    has_lost_snapshots: bool,
}

impl<'a> Stored<'a> {
    pub(super) fn parse(contents: &'a [u8], what: &str, lease: &mut Lease) -> Result<Self> {
        let Metadata { mut members, lists, properties } = Metadata::read(contents, what, lease)?;
        let logs = Logs::take_from(&mut members, what, lease)?;
        let properties = parts_of(properties);
        let mut stored = Self { members, lists, properties, logs, ..Self::default() };
        stored.bring_out_current(what)?;
        Ok(stored)
    }

    fn number(&self, name: &str) -> Option<i64> {
        self.members.get(name)?.get().parse().ok()
    }

    fn bring_out_current(&mut self, what: &str) -> Result<()> {
        #[derive(Deserialize)]
        #[serde(rename_all = "kebab-case")]
        struct Reference {
            snapshot_id: i64,
        }
        let mut named = BTreeSet::from_iter(self.number("current-snapshot-id"));
        let refs = self.members.get("refs").copied().unwrap_or(RawValue::NULL);
        json::for_each(refs.get().as_bytes(), what, |_, it| {
            named.insert(json::parse_flat::<Reference>(it.get().as_bytes(), what)?.snapshot_id);
            Ok(())
        })?;
        if let Some(snapshots) = self.lists.get_mut(SNAPSHOTS) {
            snapshots.sort_out(&named, &BTreeSet::new());
            // The crate holds it against the table's last sequence number.
            snapshots.bring_out_last(|it| Some(it.sequence_number));
        }
        let current = self.number("current-schema-id");
        for schema in self.lists.get_mut(SCHEMAS).into_iter().flat_map(|it| &mut it.items) {
            schema.is_out |= current.is_none_or(|id| id == schema.id);
        }
        Ok(())
    }

    /// Adds to the core all that the outcome of `updates` depends on.
    pub(super) fn bring_out_for(
        &mut self,
        updates: &[TableUpdate],
        what: &str,
        lease: &mut Lease,
    ) -> Result<()> {
        let mut named = HashMap::<_, BTreeSet<i64>>::new();
        let mut removed = named.clone();
        let mut new_schemas = Vec::new();
        for update in updates {
            let (list, id) = match update {
                TableUpdate::AddSnapshot { snapshot } => (SNAPSHOTS, snapshot.snapshot_id()),
                TableUpdate::SetSnapshotRef { reference, .. } => (SNAPSHOTS, reference.snapshot_id),
                TableUpdate::SetCurrentSchema { schema_id } => (SCHEMAS, (*schema_id).into()),
                TableUpdate::SetStatistics { statistics } => (STATISTICS, statistics.snapshot_id),
                TableUpdate::RemoveStatistics { snapshot_id } => (STATISTICS, *snapshot_id),
                TableUpdate::SetPartitionStatistics { partition_statistics: it } => {
                    (PARTITION_STATISTICS, it.snapshot_id)
                }
                TableUpdate::RemovePartitionStatistics { snapshot_id } => {
                    (PARTITION_STATISTICS, *snapshot_id)
                }
                TableUpdate::RemoveSnapshots { snapshot_ids } => {
                    removed.entry(SNAPSHOTS).or_default().extend(snapshot_ids);
                    continue;
                }
                TableUpdate::RemoveSchemas { schema_ids } => {
                    let ids = schema_ids.iter().map(|id| i64::from(*id));
                    removed.entry(SCHEMAS).or_default().extend(ids);
                    continue;
                }
                TableUpdate::AddSchema { schema } => {
                    new_schemas.push(schema);
                    continue;
                }
                _ => continue,
            };
            named.entry(list).or_default().insert(id);
        }
        if !new_schemas.is_empty() {
            self.bring_out_schemas_for(
                &new_schemas,
                removed.entry(SCHEMAS).or_default(),
                what,
                lease,
            )?;
        }
        for (name, list) in &mut self.lists {
            let has_lost =
                list.sort_out(named.entry(name).or_default(), removed.entry(name).or_default());
            self.has_lost_snapshots |= has_lost && *name == SNAPSHOTS;
        }
        Ok(())
    }

    /// A new schema takes the id of its equal, or else the one after the highest. And a column may
    /// be named like a partition field only if some schema had it before.
    fn bring_out_schemas_for(
        &mut self,
        new: &[&Schema],
        removed: &BTreeSet<i64>,
        what: &str,
        lease: &mut Lease,
    ) -> Result<()> {
        let mut shared_names = BTreeSet::new();
        for spec in self.lists.get(SPECS).into_iter().flat_map(|it| &it.items) {
            let spec: PartitionSpec = parse(spec.text.get().as_bytes(), what, lease)?;
            let names = spec.fields().iter().map(|field| field.name.clone());
            shared_names
                .extend(names.filter(|name| new.iter().any(|it| it.field_by_name(name).is_some())));
        }
        let Some(schemas) = self.lists.get_mut(SCHEMAS) else { return Ok(()) };
        schemas.bring_out_last(|it| Some(it.id));
        schemas.bring_out_last(|it| Some(it.id).filter(|id| !removed.contains(id)));
        if schemas.items.iter().all(|item| item.is_out) {
            return Ok(());
        }
        for item in schemas.items.iter_mut().rev() {
            let old: Schema = lease.briefly(|it| parse(item.text.get().as_bytes(), what, it))?;
            let count = shared_names.len();
            shared_names.retain(|name| old.field_by_name(name).is_none());
            item.is_out |= shared_names.len() < count
                || new.iter().any(|it| it.as_struct() == old.as_struct());
        }
        Ok(())
    }

    /// What the crate gets: valid metadata, whose times are all 0.
    pub(super) fn core(&self, lease: &mut Lease) -> Result<Vec<u8>> {
        let mut parts = parts_of(self.members.clone());
        lease.need(self.members.iter().map(|(name, it)| 2 * name.len() + it.get().len()).sum())?;
        for (name, list) in &self.lists {
            let texts = list.brought_out();
            lease.need(texts.iter().map(|text| text.get().len() + size_of::<&str>()).sum())?;
            parts.insert((*name).into(), Part::Texts(texts));
        }
        let current = self.number("current-snapshot-id");
        let snapshots = current.map(|snapshot_id| SnapshotLog { snapshot_id, timestamp_ms: 0 });
        let last_updated = self.logs.last_updated.map(|_| 0);
        Logs { snapshots: snapshots.into_iter().collect(), files: Vec::new(), last_updated }
            .add_to(&mut parts);
        Ok(serde_json::to_vec(&parts)?)
    }

    /// Checks what is not in the core, for a file that another catalog wrote.
    pub(super) fn check_the_rest(mut self, what: &str, lease: &mut Lease) -> Result<()> {
        for schema in self.lists.get(SCHEMAS).into_iter().flat_map(|it| &it.items) {
            lease.briefly(|it| parse::<Schema>(schema.text.get().as_bytes(), what, it))?;
        }
        let last_updated = self.logs.last_updated;
        let mut logs = self.logs.times().into_iter();
        if logs.all(|log| times::are_in_order(log.map(|time| *time).chain(last_updated))) {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "{what} is not valid: its logs and last-updated-ms go back in time by over a minute, \
             which clients refuse; register an earlier file"
        )))
    }

    pub(super) fn set_properties(&mut self, properties: HashMap<String, String>) {
        let part = |(name, value): (String, String)| (name.into(), Part::Value(value.into()));
        self.properties.extend(properties.into_iter().map(part));
    }

    pub(super) fn remove_properties(&mut self, names: &[String]) {
        for name in names {
            self.properties.remove(name.as_str());
        }
    }

    fn property(&self, name: &str) -> Option<&str> {
        match self.properties.get(name)? {
            Part::Text(text) => Some(text.get().trim_matches('"')),
            Part::Value(value) => value.as_str(),
            _ => None,
        }
    }

    pub(super) fn note_time_of(&mut self, added: &Snapshot) {
        self.added.push((added.snapshot_id(), added.timestamp_ms()));
    }

    /// The next file, given what the crate made of the core.
    pub(super) fn into_next(
        self,
        core: Members<'_>,
        version: FormatVersion,
        base: &Base<'_>,
        lease: &mut Lease,
    ) -> Result<Next> {
        const WHAT: &str = "the new metadata";
        let snapshots = self.with_true_times(core.get(SNAPSHOTS).copied())?;
        // Shortens their lifetimes to that of the text which they now take in.
        let (mut core, mut next): (Members<'_>, Stored<'_>) = (core, self);
        core.insert(SNAPSHOTS.into(), &snapshots);
        let logged = Logs::take_from(&mut core, WHAT, lease)?.snapshots;
        for name in LISTS {
            let Some(returned) = core.remove(name).or(next.lists.get(name).map(|_| RawValue::NULL))
            else {
                continue;
            };
            let mut returned = Listed::parse(name, returned, WHAT, lease)?;
            // The crate keeps these in hash maps, and clients show them in the file's order.
            if name != SNAPSHOTS {
                returned.items.sort_by_key(|item| item.id);
            }
            let has_lost = next.lists.entry(name).or_default().take_back(returned);
            next.has_lost_snapshots |= has_lost && name == SNAPSHOTS;
        }
        if version != FormatVersion::V1 {
            next.lists.entry(SNAPSHOTS).or_default().give_sequence_numbers();
        }
        next.logs.add_commit(&logged, &next.added, base);
        let expired = next.trim_logs();

        let mut parts = parts_of(core);
        parts.extend(next.lists.into_iter().map(|(name, it)| (name.into(), Part::Items(it.items))));
        parts.insert(PROPERTIES.into(), Part::Properties(next.properties));
        next.logs.add_to(&mut parts);
        Ok(Next { contents: serde_json::to_vec(&parts)?.into(), expired })
    }

    /// The crate's snapshots, with the added ones last and in order.
    fn with_true_times(&self, snapshots: Option<&RawValue>) -> Result<Box<RawValue>> {
        let added: HashMap<_, _> =
            self.added.iter().enumerate().map(|(place, &(id, time))| (id, (place, time))).collect();
        let mut all = Vec::new();
        json::for_each(
            snapshots.unwrap_or(RawValue::NULL).get().as_bytes(),
            "a snapshot",
            |_, text| {
                let mut snapshot: Value = serde_json::from_str(text.get())?;
                let found = snapshot["snapshot-id"].as_i64().and_then(|id| added.get(&id));
                if let Some((_, time)) = found {
                    snapshot["timestamp-ms"] = json!(time);
                }
                all.push((found.map(|(place, _)| *place), to_raw_value(&snapshot)?));
                Ok(())
            },
        )?;
        all.sort_by_key(|(place, _)| *place);
        Ok(to_raw_value(&all.into_iter().map(|(_, text)| text).collect::<Vec<_>>())?)
    }

    /// Returns the files that have left the metadata log, if the table wants them deleted.
    fn trim_logs(&mut self) -> Vec<String> {
        if self.has_lost_snapshots {
            let snapshots = self.lists.get(SNAPSHOTS).into_iter().flat_map(|it| &it.items);
            let mut ids: Vec<_> = snapshots.map(|item| item.id).collect();
            ids.sort_unstable();
            // A log with gaps would send time travel to the wrong snapshot.
            let log = &mut self.logs.snapshots;
            let gap = log.iter().rposition(|it| ids.binary_search(&it.snapshot_id).is_err());
            log.drain(..gap.map_or(0, |last| last + 1));
        }
        let kept = self
            .property(TableProperties::PROPERTY_METADATA_PREVIOUS_VERSIONS_MAX)
            .and_then(|text| text.parse().ok())
            .unwrap_or(TableProperties::PROPERTY_METADATA_PREVIOUS_VERSIONS_MAX_DEFAULT);
        let deletes = self.property("write.metadata.delete-after-commit.enabled");
        let deletes = deletes.is_some_and(|value| value.eq_ignore_ascii_case("true"));
        let expired = self.logs.files.drain(..self.logs.files.len().saturating_sub(kept.max(1)));
        let urls = expired.map(|entry| entry.metadata_file);
        urls.filter(|url| deletes && url.ends_with(".metadata.json")).collect()
    }
}
