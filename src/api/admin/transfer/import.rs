//! Takes in the stream of [`mini_formats::import`]. Files wait outside the buckets until all have
//! come.

use std::convert::Infallible;
use std::io::{self, BufRead, Read, Write};

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::response::Response;
use futures::{StreamExt, stream};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::rights;
use crate::access::Caller;
use crate::error::{Error, NEEDS_ENGINE, Result};
use crate::loans::{self, Loans};
use crate::lookup;
use crate::upload::Incoming;
use crate::visit::{Input, Visit, table_id};
use mini_api_common::policy::{CREATING, WRITING};
use mini_catalog::{self as catalog, Format, Location, Table, TableId};
use mini_formats::import::{Item, Kind, MAX_LINE_BYTES, MODE_IS_FOR_ROWS, Order, Report};
use mini_formats::lance::settle_copy;
use mini_store::{Context, StagedDir, Store};
use mini_util::task::blocking;

pub(super) type Reports = mpsc::UnboundedSender<Report>;

pub(super) fn check(visit: &Visit, order: Order) -> Result<Json<Value>> {
    plan(visit, &order).map(|_| Json(json!({})))
}

/// The table that the order's mode loads into, if it is there.
pub(super) fn existing(visit: &Visit, order: &Order, id: &TableId) -> Result<Option<Table>> {
    let (catalog, Some(_)) = (&visit.services.catalog, &order.mode) else { return Ok(None) };
    let table = match lookup::table(catalog, id) {
        Err(error) if error.status == http::StatusCode::NOT_FOUND => return Ok(None),
        table => table?,
    };
    if table.kind == catalog::Kind::IcebergView {
        return Err(Error::invalid(format!("{id} is a view")));
    }
    visit.services.store.buckets().require_writable(id.bucket())?;
    rights::require(visit, WRITING, id).map(|()| Some(table))
}

/// The tables to fill, and of which kind the new ones are.
fn plan(visit: &Visit, order: &Order) -> Result<(Vec<TableId>, catalog::Kind)> {
    let catalog = &visit.services.catalog;
    let ids = order.tables.iter().map(|id| table_id(id)).collect::<Result<Vec<_>>>()?;
    let Some(first) =
        ids.first().filter(|first| ids.iter().all(|it| it.bucket() == first.bucket()))
    else {
        return Err(Error::invalid("name at least one table, and all in one bucket"));
    };
    let kind = match (order.kind, catalog.buckets().get(first.bucket())?.format) {
        (Kind::Lance, _) if order.mode.is_some() => return Err(Error::invalid(MODE_IS_FOR_ROWS)),
        (Kind::Lance, _) => catalog::Kind::LanceTable,
        _ if !cfg!(feature = "engine") => {
            let message = format!("reading Parquet, Arrow, CSV and JSON {NEEDS_ENGINE}");
            return Err(Error::new(http::StatusCode::NOT_IMPLEMENTED, message));
        }
        (_, Some(Format::Iceberg)) if first.namespace.is_bucket() => {
            return Err(Error::invalid(format!(
                "an Iceberg table lives in a namespace; import to {}/NAMESPACE",
                first.bucket()
            )));
        }
        (_, Some(Format::Iceberg)) => catalog::Kind::IcebergTable,
        _ => catalog::Kind::LanceTable,
    };
    let mut new = Vec::new();
    for id in &ids {
        if existing(visit, order, id)?.is_none() {
            rights::require(visit, CREATING, id)?;
            new.push(id.clone());
        }
    }
    match catalog.tables().check_import(&visit.grant, kind, &new) {
        Err(taken @ catalog::Error::TableExists(_)) => {
            let modes = ". To load into it, give -mode=append, overwrite or merge:KEY";
            let modes = if order.kind == Kind::Lance { "" } else { modes };
            let message = format!("{taken}; drop it first, or import under another name{modes}");
            Err(Error::new(http::StatusCode::CONFLICT, message))
        }
        checked => Ok(checked.map(|_| (ids, kind))?),
    }
}

/// The first step of a [handover](mini_formats::handover).
pub(super) async fn lend(
    State(Caller { gate, .. }): State<Caller>,
    visit: Visit,
    Input(order): Input<Order>,
) -> Result<Response> {
    let lending = visit.run(move |visit| {
        let (ids, _) = plan(visit, &order)?;
        let stage = |id| Ok((stage(&visit.services.store, &id)?, id));
        let staged = ids.into_iter().map(stage).collect::<Result<Vec<_>>>()?;
        let folders = staged.iter().map(|(files, _)| loans::folder_at(&files.path()));
        let folders = folders.collect::<io::Result<Vec<_>>>().context("open", "a new directory")?;
        Ok((gate.loans.lend(order.loan.unwrap_or_default(), staged)?, folders))
    });
    let (loan, folders) = lending.await?;
    let line = stream::iter([Ok::<_, Infallible>(format!("{}\n", json!(folders)))]);
    Ok(Response::new(Body::from_stream(line.chain(loan.held()))))
}

fn stage(store: &Store, id: &TableId) -> Result<StagedDir> {
    Ok(store.dirs().stage(id.bucket(), &id.namespace.dir())?)
}

/// The folder that was lent for the table, with what the caller has put there, or else a new one.
fn folder_for(store: &Store, loans: &Loans, order: &Order, id: &TableId) -> Result<StagedDir> {
    let Some(token) = &order.loan else { return stage(store, id) };
    let mut staged = loans.take(token, id).ok_or_else(cut_off)?;
    staged.take_back(token)?.iter().try_for_each(|path| check_path(path))?;
    if order.kind == Kind::Lance && staged.has_links() {
        return Err(Error::invalid("a table's files must be copies, and these are hard links"));
    }
    store.trash().make_room(0);
    Ok(staged)
}

pub(super) async fn run(
    State(Caller { gate, .. }): State<Caller>,
    visit: Visit,
    body: Body,
) -> Result<Response> {
    let mut incoming = Incoming::of(body);
    let receiving = visit.clone().run(move |visit| {
        let mut receive_all = || {
            let order: Order = next_line(&mut incoming)?;
            let (ids, kind) = plan(visit, &order)?;
            let (store, mut staged) = (&visit.services.store, Vec::new());
            for id in ids {
                let files = folder_for(store, &gate.loans, &order, &id)?;
                receive(store, &files, &mut incoming)?;
                staged.push((id, files));
            }
            Ok((order, kind, staged))
        };
        receive_all().inspect_err(|_| incoming.drain())
    });
    let (order, kind, staged) = receiving.await?;
    let (reports, mut unsent) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        let made = match order.kind {
            #[cfg(feature = "engine")]
            Kind::Parquet | Kind::Arrow | Kind::Csv | Kind::Json => {
                super::rows::import(visit, (order, kind), staged, &reports).await
            }
            _ => {
                debug_assert_eq!(kind, catalog::Kind::LanceTable);
                let reports = reports.clone();
                blocking(move || adopt(&visit, &staged, &reports)).await
            }
        };
        let _ =
            reports.send(made.map_or_else(|error| Report::Error(error.message), |()| Report::Done));
    });
    let lines = stream::poll_fn(move |cx| {
        let line = |report| Ok::<_, Infallible>(format!("{}\n", json!(report)));
        unsent.poll_recv(cx).map(|report| report.map(line))
    });
    Ok(Response::new(Body::from_stream(lines)))
}

fn check_path(path: &str) -> Result<()> {
    // A location leaves this much of a key.
    if path.len() > 255 {
        return Err(Error::invalid(format!(
            "the path {path:.80?}… is over 255 bytes long; remove or rename it"
        )));
    }
    if path.split('/').any(|name| matches!(name, "" | "." | "..") || name.contains('\0')) {
        return Err(Error::invalid(format!("{path:?} is not a path inside a table")));
    }
    Ok(())
}

fn receive(store: &Store, staged: &StagedDir, incoming: &mut Incoming) -> Result<()> {
    while let Item::File { path, mut bytes } = next_line(incoming)? {
        check_path(&path)?;
        let mut file = staged.create(&path)?;
        while bytes > 0 {
            let chunk = incoming.fill_buf().ok().filter(|it| !it.is_empty()).ok_or_else(cut_off)?;
            let count = chunk.len().min(bytes.try_into().unwrap_or(usize::MAX));
            store.trash().make_room(count as u64);
            file.write_all(&chunk[..count]).context("write", format_args!("{path:?}"))?;
            incoming.consume(count);
            bytes -= count as u64;
        }
    }
    Ok(())
}

pub(super) fn next_line<T: DeserializeOwned>(incoming: &mut Incoming) -> Result<T> {
    let mut line = Vec::new();
    let read: io::Result<_> = incoming.take(MAX_LINE_BYTES).read_until(b'\n', &mut line);
    read.ok().filter(|_| line.ends_with(b"\n")).ok_or_else(cut_off)?;
    serde_json::from_slice(&line)
        .map_err(|error| Error::invalid(format!("this is not what `mini import` sends: {error}")))
}

fn cut_off() -> Error {
    Error::invalid("the upload stopped before its end, so nothing was imported; import again")
}

/// Makes tables of Lance datasets. Blocks.
pub(super) fn adopt(
    visit: &Visit,
    staged: &[(TableId, StagedDir)],
    reports: &Reports,
) -> Result<()> {
    let catalog = &visit.services.catalog;
    let ids: Vec<_> = staged.iter().map(|(id, _)| id.clone()).collect();
    let locations = catalog.tables().check_import(&visit.grant, catalog::Kind::LanceTable, &ids)?;
    let settle = |((id, files), location): (&(TableId, StagedDir), &Location)| {
        settle_copy(&files.path(), &location.to_string())
            .map_err(|cause| Error::invalid(format!("cannot import {id}: {cause}")))
    };
    let contents = staged.iter().zip(&locations).map(settle).collect::<Result<Vec<_>>>()?;
    for (table, contents) in
        catalog.tables().import(&visit.grant, staged, &locations)?.iter().zip(contents)
    {
        if let Some(note) = contents.note(&table.id) {
            let _ = reports.send(Report::Note(note));
        }
        announce(table, contents.rows, reports);
    }
    Ok(())
}

pub(super) fn announce(Table { id, location, .. }: &Table, rows: Option<u64>, reports: &Reports) {
    let _ =
        reports.send(Report::Table { id: id.to_string(), location: location.to_string(), rows });
}
