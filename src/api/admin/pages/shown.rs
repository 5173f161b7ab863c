//! Ties a confirmation to the table as it was when the question was asked. While the page lies
//! open, a client may write to the table, or put another in its place.

use maud::{Markup, html};
use sha2::{Digest, Sha256};

use crate::error::{Error, Result};
use mini_catalog::{self as catalog, Kind, Seen, Table};
use mini_formats::lance::{Dataset, Order, StoredTable};
use mini_store::{Moment, Store};

/// The hidden fields of the form. `at` is a time from before `table` was looked up.
pub(super) fn fields(store: &Store, table: &Table, at: Moment) -> Markup {
    html! {
        (crate::html::hidden(&[("location", &table.location.to_string())]))
        input type="hidden" name="shown" value={ (at.restores) "-" (at.nanos) "-" (digest(store, table)) };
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
    let at = match shown.split('-').collect::<Vec<_>>()[..] {
        [""] => Some(Moment { nanos: i64::MAX, ..store.history().now() }),
        [restores, nanos, then] if then == digest(store, &table) => {
            let numbers = restores.parse().ok().zip(nanos.parse().ok());
            numbers.map(|(restores, nanos)| Moment { restores, nanos })
        }
        _ => None,
    };
    let at = at.ok_or_else(|| catalog::Error::Changed(table.id.clone()))?;
    Ok(Seen { table, at })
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
