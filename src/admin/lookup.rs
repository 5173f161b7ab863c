//! Finds tables of any format. The catalog's own calls each ask for one kind.

use super::error::Result;
use crate::auth::{Action, Grant};
use crate::catalog::{self, Catalog, Format, Kind, NamespaceId, Table, TableId};

const KINDS: [Kind; 3] = [Kind::LanceTable, Kind::IcebergTable, Kind::IcebergView];

/// The kinds of table that a namespace can hold.
pub(super) fn kinds_in(catalog: &Catalog, id: &NamespaceId) -> Result<Vec<Kind>> {
    let format = catalog.bucket(&id.bucket)?.format;
    Ok(KINDS.into_iter().filter(|kind| format.is_none_or(|it| it == kind.format())).collect())
}

/// The format to name when asking about a namespace. A plain bucket's answer to either.
pub(super) fn format_of(catalog: &Catalog, id: &NamespaceId) -> Result<Format> {
    Ok(catalog.bucket(&id.bucket)?.format.unwrap_or(Format::Lance))
}

pub(super) fn table(catalog: &Catalog, id: &TableId) -> Result<Table> {
    for kind in kinds_in(catalog, &id.namespace)? {
        match catalog.table(&Grant::unrestricted(), Action::Read, kind, id) {
            Err(catalog::Error::NoSuchTable(_) | catalog::Error::WrongFormat { .. }) => {}
            found => return Ok(found?),
        }
    }
    Err(catalog::Error::NoSuchTable(id.clone()).into())
}
