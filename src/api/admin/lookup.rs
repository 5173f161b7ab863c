//! Finds tables of any format. The catalog's own calls each ask for one kind.

use http::StatusCode;

use super::error::{Error, Result};
use super::visit::{namespace_id, table_id};
use mini_api_common::tables::{KINDS, kinds_in, list};
use mini_auth::{Action, Grant};
use mini_catalog::{
    self as catalog, Catalog, Format, Kind, NamespaceId, Page, Paging, Table, TableId,
};

/// The format to name when asking about a namespace. A plain bucket's answer to either.
pub(super) fn format_of(catalog: &Catalog, id: &NamespaceId) -> Result<Format> {
    Ok(catalog.buckets().get(&id.bucket)?.format.unwrap_or(Format::Lance))
}

pub(super) fn table(catalog: &Catalog, id: &TableId) -> Result<Table> {
    for kind in kinds_in(&catalog.buckets().get(id.bucket())?) {
        match catalog.tables().get(&Grant::unrestricted(), Action::Read, kind, id).wait() {
            Err(catalog::Error::NoSuchTable(_) | catalog::Error::WrongFormat { .. }) => {}
            found => return Ok(found?),
        }
    }
    Err(catalog::Error::NoSuchTable(id.clone()).into())
}

/// A table of either format.
pub(super) fn maintainable(catalog: &Catalog, id: &str) -> Result<Table> {
    let table = table(catalog, &table_id(id)?)?;
    match table.kind {
        Kind::IcebergView => {
            Err(Error::invalid(format!("{id} is a view, which has no files to maintain")))
        }
        _ => Ok(table),
    }
}

/// A page of the tables that `is_wanted` takes, in and below `top` or else in every bucket.
pub(super) fn tables(
    catalog: &Catalog,
    top: Option<&NamespaceId>,
    paging: Paging<'_>,
    is_wanted: impl Fn(&Table) -> bool,
) -> Result<Page<Table>> {
    let kinds = match top {
        Some(top) => kinds_in(&catalog.buckets().get(&top.bucket)?),
        None => KINDS.into(),
    };
    Ok(list(catalog, &Grant::unrestricted(), &kinds, top, paging, is_wanted)?)
}

/// The first `limit` namespaces below `id`, at any depth, after `after`, that `is_wanted` takes.
pub(super) fn namespaces(
    catalog: &Catalog,
    id: &NamespaceId,
    range: (Option<&NamespaceId>, usize),
    is_wanted: impl Fn(&NamespaceId) -> bool,
) -> Result<Vec<NamespaceId>> {
    let format = format_of(catalog, id)?;
    Ok(catalog.namespaces().list_below(&Grant::unrestricted(), format, id, range, is_wanted)?)
}

pub(super) fn properties(catalog: &Catalog, id: &NamespaceId) -> Result<catalog::Properties> {
    Ok(catalog.namespaces().get(&Grant::unrestricted(), format_of(catalog, id)?, id)?)
}

/// The written tables that `id` stands for, or without one all that are local, and whether it is the name of one.
pub(super) fn selection(catalog: &Catalog, id: Option<&str>) -> Result<(Vec<Table>, bool)> {
    let under = |top: Option<&NamespaceId>| {
        let mut tables = Vec::new();
        for kind in [Kind::LanceTable, Kind::IcebergTable] {
            let only_written = kind == Kind::LanceTable;
            if top.is_none() {
                tables.extend(catalog.tables().list_local(kind, only_written)?);
                continue;
            }
            match catalog.tables().list_all(
                &Grant::unrestricted(),
                kind,
                top,
                only_written,
                Paging::ALL,
            ) {
                Err(catalog::Error::WrongFormat { .. }) => {}
                page => tables.extend(page?.items),
            }
        }
        Ok::<_, catalog::Error>(tables)
    };
    let Some(id) = id else { return Ok((under(None)?, false)) };
    if !id.contains('/') {
        return Ok((under(Some(&namespace_id(id)?))?, false));
    }
    let no_table = match table(catalog, &table_id(id)?) {
        Err(error) if error.status == StatusCode::NOT_FOUND => error,
        found => return Ok((vec![found?], true)),
    };
    let Ok(namespace) = namespace_id(id) else { return Err(no_table) };
    match under(Some(&namespace)) {
        Err(catalog::Error::NoSuchNamespace(_)) => Err(no_table),
        tables => Ok((tables?, false)),
    }
}
