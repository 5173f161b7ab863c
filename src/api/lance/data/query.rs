//! The operations that read rows.

use axum::Json;
use axum::response::Response;
use http::request::Parts;
use lance::Dataset;
use lance::dataset::scanner::ColumnOrdering;
use lance_index::vector::ApproxMode;
use lance_linalg::distance::DistanceType;

use super::download::{self, Framing};
use super::fields::{Fields, either};
use super::request::{DataCall, revision};
use super::snapshot::Snapshot;
use super::{Dialect, duckdb, text_query};
use crate::call::{ENVELOPE, choose};
use crate::error::{Error, Result};
use mini_engine::data::DataTable;
use mini_engine::data::history::Revision;
use mini_engine::data::query::{self, Nearest, Projection, Query};

/// Clients that want every row send the largest number that their `k` can hold.
const NO_LIMIT: usize = i32::MAX as usize;

pub(super) async fn query(
    parts: Parts,
    snapshot: Snapshot,
    mut call: DataCall,
) -> Result<Response> {
    let framing = match call.dialect {
        Dialect::Spec => Framing::File,
        Dialect::LanceDb => Framing::Stream,
    };
    let is_for_duckdb = duckdb::may_have_sent(&parts, &call.fields);
    let query = Query { whole_blobs: is_for_duckdb, ..parse(&mut call.fields, call.dialect)? };
    let mut revision = revision(&mut call.fields)?;
    let (services, table) = call.table().await?;
    let table = || DataTable::new(&services.engine, &table.location);
    let mut declared = None;
    if is_for_duckdb {
        let read = |it: Dataset| async move { Ok((it.version().version, it.schema().into())) };
        let at = Revision { branch: None, version: revision.version };
        let (version, schema) = table().run(at, read).await?;
        (revision.version, declared) = (Some(version), Some(schema));
    }
    let encode = move |mut rows, outlet| async move {
        if let Some(declared) = declared {
            rows = duckdb::in_its_layout(rows, declared)?;
        }
        download::encode(rows, framing, outlet).await
    };
    let bytes = table().stream(revision, snapshot.before(|dataset| query.run(dataset)), encode);
    Ok(snapshot.stamp(download::reply(bytes, framing).await?))
}

pub(super) async fn explain(mut call: DataCall) -> Result<Json<String>> {
    let mut inner: Fields = call.fields.require("query")?;
    call.target.address.check_id(inner.take("id")?)?;
    ENVELOPE.into_iter().for_each(|name| inner.discard(name));
    let (query, verbose) = (parse(&mut inner, call.dialect)?, call.fields.flag("verbose")?);
    let mut revision = revision(&mut inner)?;
    revision.branch = either("branch", call.fields.take("branch")?, revision.branch)?;
    inner.finish()?;
    call.read(revision, move |dataset| query.explain(dataset, verbose)).await.map(Json)
}

pub(super) async fn analyze(mut call: DataCall) -> Result<Json<String>> {
    let (query, revision) = (parse(&mut call.fields, call.dialect)?, revision(&mut call.fields)?);
    call.read(revision, |dataset| query.analyze(dataset)).await.map(Json)
}

pub(super) async fn count(mut call: DataCall) -> Result<Json<usize>> {
    let (filter, revision) = (filter(&mut call.fields, "predicate")?, revision(&mut call.fields)?);
    call.read(revision, |dataset| query::count(dataset, filter)).await.map(Json)
}

fn filter(fields: &mut Fields, name: &str) -> Result<Option<String>> {
    Ok(fields.take::<String>(name)?.filter(|text| !text.trim().is_empty()))
}

fn parse(fields: &mut Fields, dialect: Dialect) -> Result<Query> {
    let nearest = Some(nearest(fields)?).filter(|it| !it.vectors.is_empty());
    let limit = match fields.take("k")? {
        None if nearest.is_some() => Some(10),
        // The spec requires `k`, so its clients send zero to scan everything.
        Some(0) if dialect == Dialect::Spec && nearest.is_none() => None,
        k => k.filter(|k| *k < NO_LIMIT),
    };
    let order_by = fields.take::<Vec<Fields>>("order_by")?.unwrap_or_default();
    Ok(Query {
        nearest,
        text: fields.take("full_text_query")?.map(text_query::parse).transpose()?,
        filter: filter(fields, "filter")?,
        prefilter: fields.take("prefilter")?.unwrap_or(true),
        projection: projection(fields, dialect)?,
        order_by: order_by.into_iter().map(ordering).collect::<Result<_>>()?,
        limit,
        offset: fields.take("offset")?.unwrap_or(0),
        with_row_id: fields.flag("with_row_id")?,
        whole_blobs: false,
        fast_search: fields.flag("fast_search")?,
        bypasses_real_time: fields.bypasses_real_time()?,
    })
}

fn ordering(mut fields: Fields) -> Result<ColumnOrdering> {
    let ordering = ColumnOrdering {
        column_name: fields.require("column_name")?,
        ascending: fields.take("ascending")?.unwrap_or(true),
        nulls_first: fields.flag("nulls_first")?,
    };
    fields.finish().map(|()| ordering)
}

fn projection(fields: &mut Fields, dialect: Dialect) -> Result<Projection> {
    if !fields.holds_object("columns") {
        return Ok(fields.take("columns")?.map_or(Projection::All, Projection::Columns));
    }
    let mut columns: Fields = fields.require("columns")?;
    if dialect == Dialect::LanceDb {
        return columns.into_pairs().map(Projection::Expressions);
    }
    let names: Option<Vec<String>> = columns.take("column_names")?;
    let aliases = columns.take("column_aliases")?.map(Fields::into_pairs).transpose()?;
    columns.finish()?;
    match (names, aliases) {
        (None, None) => Ok(Projection::All),
        (Some(names), None) => Ok(Projection::Columns(names)),
        (None, Some(aliases)) => Ok(Projection::Expressions(aliases)),
        // Java's client, and so Spark, sends both, with the one that is not set empty.
        (Some(names), Some(aliases)) => match (names.is_empty(), aliases.is_empty()) {
            (true, true) => Ok(Projection::All),
            (false, true) => Ok(Projection::Columns(names)),
            (true, false) => Ok(Projection::Expressions(aliases)),
            (false, false) => Err(Error::invalid("send column_names or column_aliases, not both")),
        },
    }
}

fn vectors(fields: &mut Fields) -> Result<Vec<Vec<f32>>> {
    let (single, several): (Vec<f32>, Vec<Vec<f32>>) = if fields.holds_object("vector") {
        let mut vector: Fields = fields.require("vector")?;
        let given = (vector.take("single_vector")?, vector.take("multi_vector")?);
        vector.finish()?;
        (given.0.unwrap_or_default(), given.1.unwrap_or_default())
    } else if fields.holds_lists("vector") {
        (Vec::new(), fields.require("vector")?)
    } else {
        (fields.take("vector")?.unwrap_or_default(), Vec::new())
    };
    match (single.is_empty(), several.is_empty()) {
        (true, _) => Ok(several),
        (false, true) => Ok(vec![single]),
        (false, false) => Err(Error::invalid("send single_vector or multi_vector, not both")),
    }
}

fn nearest(fields: &mut Fields) -> Result<Nearest> {
    let modes = [
        ("normal", ApproxMode::Normal),
        ("fast", ApproxMode::Fast),
        ("accurate", ApproxMode::Accurate),
    ];
    let approx_mode = fields.take::<String>("approx_mode")?;
    let nprobes = fields.count("nprobes", 1..=NO_LIMIT)?;
    let minimum_nprobes = fields.count("minimum_nprobes", 1..=NO_LIMIT)?;
    let maximum = fields.count("maximum_nprobes", 0..=NO_LIMIT)?;
    // Zero is how LanceDB says that there is no maximum.
    let maximum_nprobes = maximum.filter(|count| *count > 0);
    if minimum_nprobes.zip(maximum_nprobes).is_some_and(|(least, most)| least > most) {
        return Err(Error::invalid("minimum_nprobes must not exceed maximum_nprobes"));
    }
    // `nprobes` stands for each bound that is not given, and Lance cannot be told to lift one.
    let search_effort: Option<f64> = fields.take("search_effort")?;
    let (nprobes, minimum_nprobes) = match maximum {
        Some(0) => (None, minimum_nprobes.or(nprobes.filter(|_| search_effort.is_none()))),
        _ => (nprobes, minimum_nprobes),
    };
    Ok(Nearest {
        vectors: vectors(fields)?,
        column: fields.take("vector_column")?,
        metric: metric(fields, "distance_type")?,
        nprobes,
        minimum_nprobes,
        maximum_nprobes,
        search_effort,
        approx_mode: approx_mode.map(|it| choose("approx_mode", Some(&it), &modes)).transpose()?,
        ef: fields.count("ef", 1..=NO_LIMIT)?,
        refine_factor: fields.count("refine_factor", 1..=NO_LIMIT)?,
        lower_bound: fields.take("lower_bound")?,
        upper_bound: fields.take("upper_bound")?,
        use_index: !fields.flag("bypass_vector_index")?,
    })
}

pub(super) fn metric(fields: &mut Fields, name: &str) -> Result<Option<DistanceType>> {
    use DistanceType::{Cosine, Dot, Hamming, L2};
    let metrics =
        [("l2", L2), ("euclidean", L2), ("cosine", Cosine), ("dot", Dot), ("hamming", Hamming)];
    fields.take::<String>(name)?.map(|it| choose(name, Some(&it), &metrics)).transpose()
}
