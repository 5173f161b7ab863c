//! A table's two logs and `last-updated-ms`, which are kept from the `iceberg` crate so that we
//! choose their [`times`].

use iceberg::spec::{MetadataLog, SnapshotLog};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::Base;
use super::parts::{Part, Parts, parts_of};
use super::times::{self, Timeline};
use crate::formats::iceberg::Result;
use crate::formats::iceberg::json::{self, Members};
use crate::util::budget::Lease;

const SNAPSHOT_LOG: &str = "snapshot-log";
const METADATA_LOG: &str = "metadata-log";
const LAST_UPDATED: &str = "last-updated-ms";

#[derive(Default)]
pub(super) struct Logs {
    pub(super) snapshots: Vec<SnapshotLog>,
    pub(super) files: Vec<MetadataLog>,
    pub(super) last_updated: Option<i64>,
}

impl Logs {
    pub(super) fn take_from(
        members: &mut Members<'_>,
        what: &str,
        lease: &mut Lease,
    ) -> Result<Self> {
        fn log<T: DeserializeOwned>(
            list: Option<&RawValue>,
            what: &str,
            mut charge: impl FnMut(&RawValue) -> Result<()>,
        ) -> Result<Vec<T>> {
            let mut entries = Vec::new();
            json::for_each(list.unwrap_or(RawValue::NULL).get().as_bytes(), what, |_, entry| {
                charge(entry)?;
                entries.push(json::parse_flat(entry.get().as_bytes(), what)?);
                Ok(())
            })?;
            Ok(entries)
        }
        let last_updated = members.remove(LAST_UPDATED).unwrap_or(RawValue::NULL);
        Ok(Self {
            snapshots: log(members.remove(SNAPSHOT_LOG), what, |_| {
                Ok(lease.need(size_of::<SnapshotLog>())?)
            })?,
            files: log(members.remove(METADATA_LOG), what, |it| {
                Ok(lease.need(2 * it.get().len())?)
            })?,
            last_updated: json::parse_flat(last_updated.get().as_bytes(), what)?,
        })
    }

    pub(super) fn times(&mut self) -> [Box<dyn Iterator<Item = &mut i64> + '_>; 2] {
        [
            Box::new(self.snapshots.iter_mut().map(|entry| &mut entry.timestamp_ms)),
            Box::new(self.files.iter_mut().map(|entry| &mut entry.timestamp_ms)),
        ]
    }

    /// `logged` is the crate's snapshot log, in which this commit's entries are those with a time.
    /// `added` has the ids and times of its snapshots, in order.
    pub(super) fn add_commit(
        &mut self,
        logged: &[SnapshotLog],
        added: &[(i64, i64)],
        base: &Base<'_>,
    ) {
        let entry = |(metadata_file, timestamp_ms)| MetadataLog { metadata_file, timestamp_ms };
        self.files.extend(base.url.map(str::to_owned).zip(self.last_updated).map(entry));
        let stated = added.last().map(|(_, time)| *time);
        let mut timeline = Timeline::after(self.times(), stated, base.now_millis);
        for &SnapshotLog { snapshot_id, .. } in logged.iter().filter(|it| it.timestamp_ms != 0) {
            let own = added.iter().rfind(|(id, _)| *id == snapshot_id).map(|(_, time)| *time);
            self.snapshots.push(SnapshotLog { snapshot_id, timestamp_ms: timeline.place(own) });
        }
        self.last_updated = Some(timeline.place(stated));
    }

    pub(super) fn add_to(self, parts: &mut Parts<'_>) {
        parts.insert(LAST_UPDATED.into(), Part::Value(self.last_updated.into()));
        parts.insert(SNAPSHOT_LOG.into(), Part::SnapshotLog(self.snapshots));
        parts.insert(METADATA_LOG.into(), Part::MetadataLog(self.files));
    }
}

/// Appends the file `contents` to `output`, with no time in its logs that is ahead of `now`. If it
/// has none, it is to be served as it is, and this returns false. Refuses what is not one JSON object.
pub(crate) fn write_if_ahead(
    now: i64,
    contents: &[u8],
    output: &mut Vec<u8>,
    what: &str,
    lease: &mut Lease,
) -> Result<bool> {
    #[derive(Deserialize)]
    #[serde(rename_all = "kebab-case")]
    struct Updated {
        last_updated_ms: Option<i64>,
    }
    let Updated { last_updated_ms } = json::parse_flat(contents, what)?;
    if !last_updated_ms.is_some_and(|time| times::is_ahead(time, now)) {
        return Ok(false);
    }
    lease.need(contents.len())?;
    let mut members = json::members(contents, what, lease)?;
    let mut logs = Logs::take_from(&mut members, what, lease)?;
    logs.times().into_iter().flatten().for_each(|time| times::bring_back(time, now));
    logs.last_updated = Some(now);
    let mut parts = parts_of(members);
    logs.add_to(&mut parts);
    output.reserve(contents.len());
    serde_json::to_writer(output, &parts)?;
    Ok(true)
}
