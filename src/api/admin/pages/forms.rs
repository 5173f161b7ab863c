//! Where the forms post. Each answers with the page to go to next.

use axum::response::Redirect;
use serde::Deserialize;

use super::shown;
use crate::error::{Error, Result};
use crate::html::{url, url_of};
use crate::visit::{Visit, namespace_id, table_id};
use crate::{changes, iceberg_metadata, lookup};
use mini_auth::Grant;
use mini_catalog::{
    self as catalog, Catalog, Kind, Location, NamespaceId, Properties, Seen, Table, TableId,
};
use mini_store::Store;

/// Each form has some of these.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Fields {
    id: String,
    name: String,
    format: String,
    location: String,
    shown: String,
}

type Next = Result<Redirect>;

pub(crate) fn create_bucket(visit: &Visit, form: Fields) -> Next {
    let catalog = &visit.services.catalog;
    let id = NamespaceId::from_parts(&[form.name.trim()])?;
    changes::create_namespace(catalog, &id, &form.format, Properties::new())?;
    Ok(Redirect::to("/"))
}

pub(crate) fn create_namespace(visit: &Visit, form: Fields) -> Next {
    let catalog = &visit.services.catalog;
    let id = namespace_id(&form.id)?.child(form.name.trim())?;
    changes::create_namespace(catalog, &id, "", Properties::new())?;
    Ok(Redirect::to(&url_of("/namespace", id)))
}

pub(crate) fn drop_namespace(visit: &Visit, form: Fields) -> Next {
    let catalog = &visit.services.catalog;
    let id = namespace_id(&form.id)?;
    changes::drop_namespace(catalog, &visit.grant, &id)?;
    Ok(Redirect::to(&id.parent().map_or_else(|| "/".to_owned(), |it| url_of("/namespace", it))))
}

pub(crate) fn drop_table(visit: &Visit, form: Fields) -> Next {
    let table = remove_table(visit, form, |catalog, grant, seen| {
        catalog.drops().drop_as_seen(grant, seen)
    })?;
    Ok(Redirect::to(&url_of("/namespace", table.id.namespace)))
}

pub(crate) fn deregister(visit: &Visit, form: Fields) -> Next {
    let table = remove_table(visit, form, |catalog, grant, seen| {
        catalog.drops().deregister_as_seen(grant, seen)
    })?;
    let (namespace, location) = (table.id.namespace.to_string(), table.location.to_string());
    Ok(Redirect::to(&url("/namespace", &[("id", &namespace), ("deregistered", &location)])))
}

fn remove_table(
    visit: &Visit,
    form: Fields,
    remove: fn(&Catalog, &Grant, &Seen) -> catalog::Result<Table>,
) -> Result<Table> {
    let table = lookup::table(&visit.services.catalog, &table_id(&form.id)?)?;
    let seen = shown::confirm(&visit.services.store, table, &form.location, &form.shown)?;
    Ok(remove(&visit.services.catalog, &visit.grant, &seen)?)
}

pub(crate) fn register(visit: &Visit, form: Fields) -> Next {
    let catalog = &visit.services.catalog;
    let id = namespace_id(&form.id)?.table(form.name.trim());
    let (id, given) = (id.map_err(|it| Error::from(it).at("name"))?, form.location.trim());
    let at_location = || -> Result<_> {
        let left_off =
            catalog.iceberg().deregistered_metadata(&Location::parse(given, id.bucket())?)?;
        table_at(&visit.services.store, id.clone(), left_off.as_deref().unwrap_or(given))
    };
    let table = at_location().map_err(|it| it.at("location"))?;
    match catalog.tables().register(&visit.grant, table, false) {
        Ok(table) => Ok(Redirect::to(&url_of("/table", table.id))),
        Err(error @ catalog::Error::TableExists(_)) => Err(Error::from(error).at("name")),
        Err(error) => Err(Error::from(error).at("location")),
    }
}

/// `url` is a Lance dataset's directory or an Iceberg metadata file.
fn table_at(store: &Store, id: TableId, url: &str) -> Result<Table> {
    let (given, properties) = (Location::parse(url, id.bucket())?, Properties::new());
    if !url.ends_with(".json") && !url.ends_with(".json.gz") {
        let kind = Kind::LanceTable;
        return Ok(Table { id, kind, location: given, properties, metadata_location: None });
    }
    let url = given.to_string();
    let (metadata, _lease) = iceberg_metadata::read(store, id.bucket(), &url)?;
    let location = Location::parse(&metadata.location, id.bucket())?;
    if !given.dir().starts_with(&location.dir()) {
        return Err(Error::invalid(format!(
            "the metadata file must be inside its table, {location}"
        )));
    }
    if id.namespace.is_bucket() {
        return Err(Error::invalid(
            "an Iceberg table lives in a namespace; register it from that one's page",
        ));
    }
    let kind = if metadata.is_view { Kind::IcebergView } else { Kind::IcebergTable };
    Ok(Table { id, kind, location, properties, metadata_location: Some(url) })
}
