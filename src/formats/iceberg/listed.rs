//! A list in a table's metadata file, whose items stay text unless a commit concerns them.

use std::collections::{BTreeSet, HashMap};

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde::ser::{Error as _, Serialize, Serializer};
use serde_json::value::RawValue;

use super::{Result, json};
use crate::util::budget::Lease;

pub(super) const SNAPSHOTS: &str = "snapshots";
pub(super) const SCHEMAS: &str = "schemas";
pub(super) const STATISTICS: &str = "statistics";
pub(super) const PARTITION_STATISTICS: &str = "partition-statistics";
pub(super) const SPECS: &str = "partition-specs";
pub(super) const SORT_ORDERS: &str = "sort-orders";
pub(super) const LISTS: [&str; 6] =
    [SNAPSHOTS, SCHEMAS, STATISTICS, PARTITION_STATISTICS, SPECS, SORT_ORDERS];

/// The fields by which the items of any list are told apart.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Head {
    snapshot_id: Option<i64>,
    schema_id: Option<i64>,
    spec_id: Option<i64>,
    order_id: Option<i64>,
    sequence_number: Option<i64>,
    timestamp_ms: Option<i64>,
    summary: Option<IgnoredAny>,
    manifest_list: Option<IgnoredAny>,
}

pub(super) struct Item<'a> {
    pub(super) id: i64,
    pub(super) sequence_number: i64,
    pub(super) text: &'a RawValue,
    /// Whether the crate gets it, and so decides what becomes of it.
    pub(super) is_out: bool,
    /// A snapshot from format version 1.
    lacks_sequence_number: bool,
    is_given_sequence_number: bool,
}

#[derive(Default)]
pub(super) struct Listed<'a> {
    pub(super) items: Vec<Item<'a>>,
}

impl<'a> Listed<'a> {
    /// An item that lacks a field is brought out, for the crate to complete or refuse.
    pub(super) fn parse(
        name: &str,
        list: &'a RawValue,
        what: &str,
        lease: &mut Lease,
    ) -> Result<Self> {
        let mut items = Vec::new();
        json::for_each(list.get().as_bytes(), what, |_, text| {
            lease.need(size_of::<Item<'_>>() + size_of::<i64>())?;
            let head: Head = json::parse_flat(text.get().as_bytes(), what)?;
            let is_whole = head.timestamp_ms.and(head.summary).and(head.manifest_list).is_some();
            let (id, is_out) = match name {
                SCHEMAS => (head.schema_id, false),
                SPECS => (head.spec_id, true),
                SORT_ORDERS => (head.order_id, true),
                _ => (head.snapshot_id, name == SNAPSHOTS && !is_whole),
            };
            items.push(Item {
                id: id.unwrap_or(i64::MIN),
                sequence_number: head.sequence_number.unwrap_or(0),
                text,
                is_out: is_out || id.is_none(),
                lacks_sequence_number: name == SNAPSHOTS && head.sequence_number.is_none(),
                is_given_sequence_number: false,
            });
            Ok(())
        })?;
        Ok(Self { items })
    }

    /// Brings out the items that are `named`, and removes the other ones that are `removed`.
    /// Returns whether it removed any.
    pub(super) fn sort_out(&mut self, named: &BTreeSet<i64>, removed: &BTreeSet<i64>) -> bool {
        let count = self.items.len();
        self.items.retain_mut(|item| {
            item.is_out |= named.contains(&item.id);
            item.is_out || !removed.contains(&item.id)
        });
        self.items.len() < count
    }

    /// Brings out the item that is greatest by `key`.
    pub(super) fn bring_out_last(&mut self, key: impl Fn(&Item<'_>) -> Option<i64>) {
        if let Some(last) = self.items.iter_mut().max_by_key(|item| key(item)) {
            last.is_out = true;
        }
    }

    pub(super) fn brought_out(&self) -> Vec<&'a RawValue> {
        self.items.iter().filter(|item| item.is_out).map(|item| item.text).collect()
    }

    /// Takes back what the crate made of those items. Each keeps its place, and new ones go to the
    /// end in the order given. Returns whether any is gone.
    pub(super) fn take_back(&mut self, returned: Self) -> bool {
        let order: Vec<_> = returned.items.iter().map(|item| item.id).collect();
        let mut by_id: HashMap<_, _> = order.iter().copied().zip(returned.items).collect();
        let count = self.items.len();
        self.items.retain_mut(|item| {
            !item.is_out || by_id.remove(&item.id).map(|returned| *item = returned).is_some()
        });
        let any_is_gone = self.items.len() < count;
        self.items.extend(order.iter().filter_map(|id| by_id.remove(id)));
        any_is_gone
    }

    /// From format version 2 on, some readers require the field.
    pub(super) fn give_sequence_numbers(&mut self) {
        self.items.iter_mut().for_each(|it| it.is_given_sequence_number = it.lacks_sequence_number);
    }
}

impl Serialize for Item<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !self.is_given_sequence_number {
            return self.text.serialize(serializer);
        }
        let text = self.text.get().replacen('{', r#"{"sequence-number":0,"#, 1);
        RawValue::from_string(text).map_err(S::Error::custom)?.serialize(serializer)
    }
}
