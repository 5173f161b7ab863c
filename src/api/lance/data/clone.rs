//! LanceDB's `clone_table`. The new table shares its source's bytes, and needs nothing of it
//! unless that is in a remote mount.

use axum::Json;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::call::{Target, split};
use crate::details::Revision;
use crate::error::{Code, Error, Result};
use crate::namespaces::create_scope;
use mini_api_common::policy::READING;
use mini_auth::{Action, Grant};
use mini_catalog::needed::split_url;
use mini_catalog::{self as catalog, Format, Kind, Location, Subject, Table, TableId};
use mini_formats::lance::{Dataset, Original, StoredTable};
use mini_store::BucketName;

const KIND: Kind = Kind::LanceTable;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Request {
    source_location: String,
    source_version: Option<u64>,
    source_tag: Option<String>,
    /// False copies the files that are in a remote mount.
    is_shallow: Option<bool>,
    #[serde(default)]
    exist_ok: bool,
}

pub(super) fn clone(target: &Target, request: Request) -> Result<Json<Value>> {
    if request.source_version.is_some() && request.source_tag.is_some() {
        return Err(Error::invalid("send source_version or source_tag, not both"));
    }
    let exist_ok = request.exist_ok;
    match make(target, request) {
        Err(error) if exist_ok && error.code == Code::TableAlreadyExists => {
            Ok(Json(json!({ "location": target.table().wait()?.location.to_string() })))
        }
        // In embedded LanceDB's words, which programs look for.
        Err(error) if error.code == Code::TableAlreadyExists => {
            let id = target.new_table_id()?;
            Err(Error::new(
                error.code,
                format!("table {id} already exists; drop it, or use exist_ok"),
            ))
        }
        made => made,
    }
}

fn make(target: &Target, request: Request) -> Result<Json<Value>> {
    let (id, catalog, store) = (target.new_table_id()?, target.catalog(), &target.services.store);
    let began = store.history().now();
    create_scope(target, &id.namespace)?;
    let locations =
        catalog.tables().check_import(&target.grant, KIND, std::slice::from_ref(&id))?;
    // An import would create it.
    catalog.namespaces().get(&Grant::unrestricted(), Format::Lance, &id.namespace)?;

    let (source, branch) = find_source(target, &request.source_location)?;
    let files = StoredTable { store, location: &source.location };
    let branch = branch.filter(|_| request.source_tag.is_none());
    let revision = Revision { version: request.source_version, tag: request.source_tag, branch };
    let (branch, manifest) = revision.require(&Dataset::new(&files))?;
    let original = Original::read(&source.location, &branch, &manifest)?;
    let owners = original.places().map(|it| owner_of(target, &source, it));
    let owners = owners.collect::<Result<Vec<_>>>()?;

    let staged = store.dirs().stage(id.bucket(), &id.namespace.dir());
    let staged = staged.map_err(catalog::Error::from)?;
    original.clone_into(store, (&staged, &locations[0]), request.is_shallow != Some(false))?;
    // Either moves files in no order, so some may have gone unlisted.
    for Table { id, location, .. } in &owners {
        if store.history().was_restored_since(began)
            || catalog.drops().dropped_since(&location.bucket, &location.dir(), began.nanos)?
        {
            return Err(Error::invalid(format!(
                "{id} was dropped or restored while it was being cloned, so nothing was made"
            )));
        }
    }
    catalog.as_of(began).tables().import(&target.grant, &[(id, staged)], &locations)?;
    Ok(Json(json!({ "location": locations[0].to_string(), "version": original.version() })))
}

/// The table and the branch that a URL or a name stands for.
fn find_source(target: &Target, given: &str) -> Result<(Table, Option<String>)> {
    let given = given.trim_end_matches('/');
    let by_name = |parts: &[String]| Ok((readable(target, &TableId::from_parts(parts)?)?, None));
    if let Some(path) = given.strip_prefix("db://") {
        return by_name(&split(&[path], "/"));
    }
    let Some((bucket, path)) = split_url(given) else {
        if given.contains('/') {
            return Err(Error::invalid(format!(
                "{given:?} is no table of this server. Give a table's uri or its name; `mini \
                 import` brings in one from elsewhere"
            )));
        }
        let name = split(&[given], &target.address.delimiter);
        return by_name(&[&target.address.scope[..], &name].concat());
    };
    let name = bucket.parse::<BucketName>().map_err(|it| Error::invalid(it.to_string()))?;
    let dir = format!("{path}/");
    let Some(id) = target.catalog().locations().table_holding(&name, &dir)? else {
        return by_name(&split(&[bucket, path], "/"));
    };
    let table = readable(target, &id)?;
    match dir.strip_prefix(&table.location.dir()).map(|rest| rest.trim_end_matches('/')) {
        Some("") => Ok((table, None)),
        rest => match rest.and_then(|it| it.strip_prefix("tree/")) {
            Some(branch) => Ok((table, Some(branch.to_owned()))),
            None => Err(Error::invalid(format!(
                "{given} is no table's location; that of {id} is {}",
                table.location
            ))),
        },
    }
}

/// The table that has the files at `place`, if the caller may read it.
fn owner_of(target: &Target, source: &Table, place: &Location) -> Result<Table> {
    let holds = |it: &Table| {
        it.location.bucket == place.bucket && place.dir().starts_with(&it.location.dir())
    };
    if holds(source) {
        return Ok(source.clone());
    }
    let id = target.catalog().locations().table_holding(&place.bucket, &place.dir())?;
    let id = match id {
        None => target.catalog().tables().at(KIND, place)?.map(|it| it.id),
        id => id,
    };
    match id.map(|id| readable(target, &id)) {
        Some(Ok(table)) if holds(&table) => Ok(table),
        Some(Err(error)) if error.code != Code::TableNotFound => Err(error),
        _ => Err(Error::invalid(format!(
            "{} keeps rows at {place}, which is no table any more; compact it with pylance first",
            source.id
        ))),
    }
}

fn readable(target: &Target, id: &TableId) -> Result<Table> {
    // What policies allowed for making the clone does not count for reading.
    let (catalog, subject) = (target.catalog(), Subject::Table(id.clone()));
    let grant = catalog.policies().decide(target.grant.afresh(), READING, &subject)?;
    Ok(catalog.tables().get(&grant, Action::Read, KIND, id).wait()?)
}
