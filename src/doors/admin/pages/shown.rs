//! Ties a confirmation to the table as it was when the question was asked. While the page lies
//! open, a client may write to the table, or put another in its place.

use maud::{Markup, html};
use sha2::{Digest, Sha256};

use crate::core::catalog::{self, Kind, Seen, Table};
use crate::core::store::Store;
use crate::doors::admin::error::{Error, Result};
use crate::formats::lance::{Dataset, Order, StoredTable};

/// The hidden fields of the form. `at_nanos` is a time from before `table` was looked up.
pub(super) fn fields(store: &Store, table: &Table, at_nanos: i64) -> Markup {
    html! {
        input type="hidden" name="location" value=(table.location.to_string());
        input type="hidden" name="shown" value={ (at_nanos) "-" (digest(store, table)) };
    }
}

/// Holds the table as it is now against the form's fields. A script may leave `shown` out.
pub(super) fn confirm(store: &Store, table: Table, location: &str, shown: &str) -> Result<Seen> {
    if table.location.to_string() != location {
        let message = format!(
            "the name {} now stands for the files at {}, so nothing was done; look at the table again",
            table.id, table.location
        );
        return Err(Error::new(http::StatusCode::CONFLICT, message));
    }
    let at_nanos = match shown.split_once('-') {
        _ if shown.is_empty() => Some(i64::MAX),
        Some((at_nanos, then)) if then == digest(store, &table) => at_nanos.parse().ok(),
        _ => None,
    };
    let at_nanos = at_nanos.ok_or_else(|| catalog::Error::Changed(table.id.clone()))?;
    Ok(Seen { table, at_nanos })
}

/// Differs after any commit.
fn digest(store: &Store, table: &Table) -> String {
    let files = StoredTable { store, location: &table.location };
    let newest = (table.kind == Kind::LanceTable)
        .then(|| Dataset::new(&files).versions(Order::NewestFirst, None, 1).ok()?.versions.pop())
        .flatten()
        .map(|it| (it.path, it.etag));
    let state = format!("{:?} {:?} {newest:?}", table.kind, table.metadata_location);
    hex::encode(&Sha256::digest(state)[..16])
}
