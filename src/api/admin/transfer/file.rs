//! Sends a table's rows as one file, in the frames of [`mini_formats::export`].

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use axum::body::Body;
use axum::response::Response;
use bytes::Bytes;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use serde_json::json;

use super::rights;
use crate::download;
use crate::error::Result;
use crate::lookup;
use crate::visit::{Input, Visit};
use mini_api_common::policy::READING;
use mini_catalog::Table;
use mini_formats::export::{Ending, Wanted};

pub(super) async fn send(visit: Visit, Input(wanted): Input<Wanted>) -> Result<Response> {
    let id = wanted.id.clone();
    let find = move |visit: &Visit| {
        let table = lookup::maintainable(&visit.services.catalog, &id)?;
        rights::require(visit, READING, &table.id).map(|()| table)
    };
    let (table, rows) = (visit.clone().run(find).await?, Arc::new(AtomicU64::new(0)));
    let pieces = encoded(&visit, table, wanted, Arc::clone(&rows));
    let frames = stream::unfold(Some((pieces, rows)), |state| async move {
        let (mut pieces, rows) = state?;
        let frame = |length: usize, bytes| [(length as u32).to_le_bytes().to_vec().into(), bytes];
        let ending = match pieces.next().await {
            Some(Ok(piece)) => return Some((frame(piece.len(), piece), Some((pieces, rows)))),
            Some(Err(message)) => Ending::Error(message),
            None => Ending::Rows(rows.load(Relaxed)),
        };
        Some((frame(0, json!(ending).to_string().into()), None))
    });
    let body = frames.flat_map(|it: [Bytes; 2]| stream::iter(it)).map(Ok::<_, Infallible>);
    Ok(download::as_file("rows", Body::from_stream(body)))
}

/// No piece is empty.
type Pieces = BoxStream<'static, Result<Bytes, String>>;

#[cfg(feature = "engine")]
fn encoded(visit: &Visit, table: Table, wanted: Wanted, rows: Arc<AtomicU64>) -> Pieces {
    visit.services.engine.export(table, wanted, rows).map(|it| it.map_err(|it| it.message)).boxed()
}

#[cfg(not(feature = "engine"))]
fn encoded(_: &Visit, _: Table, _: Wanted, _: Arc<AtomicU64>) -> Pieces {
    stream::iter([Err(format!("writing Parquet and JSON {}", crate::error::NEEDS_ENGINE))]).boxed()
}
