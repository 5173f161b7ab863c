//! Manifests and their lists.
//!
//! An entry's statistics and partition pass through as the Avro values that they are. The `iceberg`
//! crate would match partition fields by name, which writers spell differently, and refuses specs
//! that the format allows.

mod avro;
mod entries;
mod layout;
mod list;
mod partition;
mod schemas;

use std::collections::HashMap;
use std::sync::Arc;

pub(crate) use avro::Record;
pub(crate) use entries::{Content, Entry, Manifest, Status, write};
pub(crate) use layout::Layout;
pub(crate) use list::{Listing, listed_in, write_list};
pub(crate) use partition::{Atom, Partition};

use super::files::Files;
use super::halt::Result;
use mini_formats::iceberg::model::Snapshot;

/// Reads each manifest once, however many snapshots have it.
#[derive(Default)]
pub(crate) struct Reader(HashMap<(String, Option<i64>), Arc<Vec<Entry>>>);

impl Reader {
    pub(crate) fn manifests_of(
        &mut self,
        files: &Files,
        snapshot: &Snapshot,
    ) -> Result<Vec<Manifest>> {
        let listings = listed_in(files, snapshot)?;
        files.require_room_for_avro(
            listings.iter().map(|it| it.length.unsigned_abs()).fold(0, u64::saturating_add),
        )?;
        let read = |listing: Listing| {
            let key = (listing.path.clone(), listing.first_row_id);
            let entries = match self.0.get(&key) {
                Some(entries) => Arc::clone(entries),
                None => Arc::new(entries::read(files, &listing)?),
            };
            self.0.insert(key, Arc::clone(&entries));
            Ok(Manifest { listing, entries })
        };
        listings.into_iter().map(read).collect()
    }
}
