//! Exports tables or objects to `s3://…`, and objects to a folder.

use std::path::Path;

use super::error::Result;
use super::flags::{Catalog, Flags, Url};
use super::iceberg_catalog::Name;
use super::namespace::Namespace;
use super::place::Place;
use super::run::{Direction, Run};
use super::tables::{self, Pair};
use super::{iceberg_tables, objects};
use crate::cli::admin_api::AdminApi;
use crate::cli::output::Failure;
use crate::cli::remote::Remote;
use crate::cli::transfer::{Table, tables_to_export};

pub(in crate::cli::transfer) fn export(
    (id, url): (&str, &Url),
    (flags, catalog): (&Flags, &Catalog),
    server: &Remote,
) -> Result<(), Failure> {
    let namespace = catalog.namespace()?;
    Run::perform(flags.access.log_in(server)?, Direction::Export, flags.is_dry(), async |run| {
        let found = tables_of(run, id, flags).await?;
        let to = Place::far(flags.access.connect(run, &url.bucket, &url.path).await?.0, &url.path);
        let catalog = namespace.as_ref().map(|it| (it, catalog.warehouse.as_deref()));
        if !found.is_empty() {
            copy_tables(run, (id, found), (url, &to), catalog, flags).await?;
        } else if catalog.is_some() {
            return Err("-catalog is for tables, and these are plain objects".to_owned().into());
        } else {
            copy_objects(run, id, &to, flags).await?;
        }
        if !run.is_dry {
            to.sweep().await;
        }
        Ok(())
    })
}

/// `catalog` comes with its warehouse.
async fn copy_tables(
    run: &Run,
    (id, found): (&str, Vec<Table>),
    (url, to): (&Url, &Place),
    catalog: Option<(&Namespace, Option<&str>)>,
    flags: &Flags,
) -> Result<()> {
    let is_the_table = url.name().ends_with(".lance") && !url.path.is_empty();
    if is_the_table && found.len() > 1 {
        return Err(format!("{id} has several tables, and {url} names one; name its folder").into());
    }
    let (iceberg, found): (Vec<_>, Vec<_>) = found.into_iter().partition(|it| it.is_iceberg);
    for table in &iceberg {
        iceberg_to_bucket(run, table, to, catalog, flags).await?;
    }
    let pair = |Table { id, names, .. }: &Table| Pair {
        id: id.clone(),
        far: if is_the_table {
            to.clone()
        } else {
            to.below(&format!("{}.lance", names.join("/")))
        },
    };
    let pairs: Vec<_> = found.iter().map(pair).collect();
    let Some((namespace, _)) = catalog else {
        return tables::copy(run, &pairs, flags.is_latest()).await;
    };
    // First, so that a wrong login or a name that is taken costs no upload.
    let mut unregistered = Vec::new();
    for (Table { names, .. }, Pair { far, .. }) in found.iter().zip(&pairs) {
        if !namespace.has(names, &far.to_string()).await? {
            unregistered.push((names, far.to_string()));
        }
    }
    tables::copy(run, &pairs, flags.is_latest()).await?;
    for (names, location) in unregistered {
        if !run.is_dry {
            namespace.register(names, &location).await?;
        }
        let verb = if run.is_dry { "Would register" } else { "Registered" };
        run.meter.say(&format!("{verb} {location} as {}", namespace.name_of(names)));
    }
    Ok(())
}

pub(in crate::cli::transfer) fn export_objects(
    (id, folder): (&str, &Path),
    flags: &Flags,
    api: AdminApi,
) -> Result<(), Failure> {
    Run::perform(api, Direction::Export, flags.is_dry(), async |run| {
        copy_objects(run, id, &Place::folder(folder), flags).await
    })
}

pub(in crate::cli::transfer) fn export_iceberg(
    (tables, folder): (&[Table], &Path),
    flags: &Flags,
    api: AdminApi,
) -> Result<(), Failure> {
    let top = Place::folder(&std::path::absolute(folder)?);
    Run::perform(api, Direction::Export, flags.is_dry(), async |run| {
        for Table { id, names, .. } in tables {
            let to = top.below(&names.join("/"));
            iceberg_tables::export(run, id, (&to, format!("file://{to}")), None, flags).await?;
        }
        Ok(())
    })
}

/// `catalog` comes with its warehouse.
async fn iceberg_to_bucket(
    run: &Run,
    Table { id, names, .. }: &Table,
    top: &Place,
    catalog: Option<(&Namespace, Option<&str>)>,
    flags: &Flags,
) -> Result<()> {
    let to = top.below(&names.join("/"));
    let export = async |current| {
        iceberg_tables::export(run, id, (&to, to.to_string()), current, flags).await
    };
    let Some((namespace, warehouse)) = catalog else { return export(None).await.map(drop) };
    let name = Name::new(namespace, warehouse, names).await?;
    let (base, shown) = (name.current().await?, namespace.name_of(names));
    if let Some(other) = base.as_ref().filter(|it| !it.starts_with(&format!("{to}/"))) {
        return Err(
            format!("{shown} is the table at {other} already; choose another -namespace").into()
        );
    }
    let metadata = export(base.clone()).await?;
    if base.as_ref() != Some(&metadata) {
        if !run.is_dry {
            name.register(&metadata, base.as_deref()).await?;
        }
        let verb = if run.is_dry { "Would register" } else { "Registered" };
        run.meter.say(&format!("{verb} {to} as {shown}"));
    }
    Ok(())
}

/// None if objects are meant.
async fn tables_of(run: &Run, id: &str, flags: &Flags) -> Result<Vec<Table>> {
    let (asked, as_objects) = (id.to_owned(), flags.is_objects());
    let found = run.server.call(move |api| tables_to_export(api, &asked, as_objects)).await?;
    if !found.is_empty() && run.server.is_plain(&Url::of(id).bucket).await? {
        run.meter.note(&format!("only the tables of {id} are taken; -objects takes it all"));
    }
    Ok(found)
}

async fn copy_objects(run: &Run, id: &str, to: &Place, flags: &Flags) -> Result<()> {
    flags.require_no_latest()?;
    let Url { bucket, path } = Url::of(id);
    let (from, files, _) =
        objects::at(&Place::server(&run.server, &bucket, "", None), &path).await?;
    objects::copy(run, (&from, to), files, (id, &to.to_string())).await
}
