//! Vector, scalar and full-text indices.

use std::collections::BTreeMap;
use std::time::SystemTime;

use lance::Dataset;
use lance::index::scalar::{IndexDetails, load_segment_params};
use lance::index::vector::VectorIndexParams;
use lance::index::vector::utils::{
    default_distance_type_for, get_vector_dim, get_vector_type, validate_distance_type_for,
};
use lance::index::{DatasetIndexExt, IndexDescription, IndexParams};
use lance_core::datatypes::{format_field_path, parse_field_path};
use lance_index::registry::display_type_from_url;
use lance_index::scalar::{InvertedIndexParams, ScalarIndexParams};
use lance_index::vector::bq::RQBuildParams;
use lance_index::vector::hnsw::builder::HnswBuildParams;
use lance_index::vector::ivf::IvfBuildParams;
use lance_index::vector::pq::PQBuildParams;
use lance_index::vector::sq::builder::SQBuildParams;
use lance_index::{IndexType, is_system_index};
use lance_linalg::distance::DistanceType;
use lance_table::format::{Fragment, IndexMetadata};
use lance_table::io::manifest::read_manifest_indexes;
use serde_json::Value;

use super::extent::{Extent, for_pages};
use super::{Class, Error, Result, columns, dictionaries};
use crate::error_text;
use crate::memory::{MIB, Need, Operation};

pub struct NewIndex {
    pub column: String,
    pub name: Option<String>,
    pub if_taken: IfTaken,
    pub kind: IndexKind,
}

/// What to do about an index of the same name.
#[derive(Clone, Copy, PartialEq)]
pub enum IfTaken {
    Fail,
    Keep,
    Replace,
}

pub enum IndexKind {
    Scalar(IndexType, ScalarIndexParams),
    FullText(Box<InvertedIndexParams>),
    Vector(Box<VectorIndex>),
}

pub struct VectorIndex {
    pub metric: Option<DistanceType>,
    pub ivf: IvfBuildParams,
    pub hnsw: Option<HnswBuildParams>,
    pub quantizer: Quantizer,
}

pub enum Quantizer {
    Flat,
    Scalar,
    Product { sub_vectors: Option<usize>, bits: usize },
    Rabit { bits: u8 },
}

impl NewIndex {
    /// Returns once the index is built and committed.
    pub async fn create(mut self, mut dataset: Dataset) -> Result<()> {
        let (column, field) = self.column_in(&dataset)?;
        if self.if_taken == IfTaken::Keep {
            let usual = self.usual_name(&column)?;
            let name = self.name.get_or_insert(usual);
            if all_segments(&dataset).await?.iter().any(|it| it.name == *name) {
                return Ok(());
            }
        }
        if let IndexKind::FullText(params) = &self.kind {
            dictionaries::require(params)?;
        }
        let (extent, budget) = (Extent::of(&dataset), &Operation::current()?.budget);
        let width = extent.width(dataset.schema().field(&field));
        let mut trained_on = 0;
        if let IndexKind::Vector(index) = &self.kind {
            // The sample is read into one array, in one step that nothing can interrupt.
            trained_on = index.sample_rows(extent.rows).saturating_mul(width);
            budget.allow(trained_on.saturating_mul(2), "training the index")?;
        }
        reserve_for_indexing(&dataset, extent.rows.saturating_mul(width), trained_on).await?;
        let (index_type, params): (_, Box<dyn IndexParams>) = match self.kind {
            IndexKind::Scalar(index_type, params) => (index_type, Box::new(params)),
            IndexKind::FullText(params) => (
                IndexType::Inverted,
                Box::new(params.memory_limit_mb(budget.before_spilling() / MIB)),
            ),
            IndexKind::Vector(it) => (IndexType::Vector, Box::new(it.params(&dataset, &column)?)),
        };
        let columns = [column.as_str()];
        let builder = dataset.create_index_builder(&columns, index_type, &*params);
        let mut builder = builder.replace(self.if_taken == IfTaken::Replace);
        if let Some(name) = self.name {
            builder = builder.name(name);
        }
        builder.await.map(drop).map_err(|error| match Error::from(error) {
            error if error_text::is_index_name_taken(&error.message) => {
                Error { class: Class::IndexExists, ..error }
            }
            error => error,
        })
    }

    /// The column's path, and that of the field which holds it. The path to text may lead through
    /// lists without naming their items, which Lance resolves.
    fn column_in(&self, dataset: &Dataset) -> Result<(String, String)> {
        match (columns::resolve(dataset, &self.column), &self.kind) {
            (Err(error), IndexKind::FullText(_)) => {
                let root = parse_field_path(&self.column)?.into_iter().next();
                let root = root.and_then(|name| columns::resolve(dataset, &name).ok());
                Ok((self.column.clone(), root.ok_or(error)?))
            }
            (path, _) => path.map(|path| (path.clone(), path)),
        }
    }

    /// What Lance calls the index, which decides where a name keeps its backticks.
    fn usual_name(&self, column: &str) -> Result<String> {
        let names = parse_field_path(column)?;
        let quoted = format_field_path(&names.iter().map(String::as_str).collect::<Vec<_>>());
        Ok(match &self.kind {
            IndexKind::FullText(it) if it.get_document_granularity().is_list_element() => {
                format!("{quoted}_list_element_idx")
            }
            IndexKind::FullText(_) => format!("{quoted}_idx"),
            _ if names.iter().any(|it| it.contains('.')) => format!("{quoted}_idx"),
            _ => format!("{}_idx", names.join(".")),
        })
    }
}

/// Whether the server's Lance knows this kind and version of index.
pub(crate) fn is_readable(segment: &IndexMetadata) -> bool {
    is_system_index(segment)
        || segment.index_details.clone().is_none_or(|details| {
            let newest = IndexDetails(details).index_version();
            newest.is_ok_and(|newest| i64::from(segment.index_version) <= newest.into())
        })
}

/// Also those that Lance hides because it cannot read them.
pub(crate) async fn all_segments(dataset: &Dataset) -> lance::Result<Vec<IndexMetadata>> {
    let store = dataset.object_store(None).await?;
    read_manifest_indexes(&store, dataset.manifest_location(), dataset.manifest()).await
}

pub(crate) fn covers(segment: &IndexMetadata, fragment: &Fragment) -> bool {
    segment.fragment_bitmap.as_ref().is_none_or(|it| it.contains(fragment.id as u32))
}

/// Waits for the memory to index that many bytes of values, after training on `sample` of them.
pub(crate) async fn reserve_for_indexing(
    dataset: &Dataset,
    bytes: u64,
    sample: u64,
) -> lance::Result<()> {
    let operation = Operation::current()?;
    // An entry has its row's id too, and is held both as read and as sorted.
    let held = bytes.saturating_mul(6).min(2 * operation.budget.before_spilling());
    let pages = for_pages(dataset, bytes, operation.budget.read_ahead_bytes()).await;
    let need =
        (held + pages + operation.budget.for_scan(bytes)).saturating_add(sample.saturating_mul(2));
    operation.reserve(Need::lengthy(need)).await;
    Ok(())
}

impl VectorIndex {
    fn sample_rows(&self, rows: u64) -> u64 {
        const USUAL_PARTITION_ROWS: usize = 4096;
        let each = self.ivf.target_partition_size.unwrap_or(USUAL_PARTITION_ROWS);
        let partitions = self.ivf.num_partitions.unwrap_or((rows as usize).div_ceil(each));
        rows.min(partitions.saturating_mul(self.ivf.sample_rate) as u64)
    }

    fn params(self, dataset: &Dataset, column: &str) -> Result<VectorIndexParams> {
        use VectorIndexParams as Params;
        let Self { metric, ivf, hnsw, quantizer } = self;
        let (_, element_type) = get_vector_type(dataset.schema(), column)?;
        let metric = metric.unwrap_or_else(|| default_distance_type_for(&element_type));
        validate_distance_type_for(metric, &element_type)?;
        Ok(match (quantizer, hnsw) {
            (Quantizer::Flat, None) => Params::with_ivf_flat_params(metric, ivf),
            (Quantizer::Flat, Some(hnsw)) => Params::ivf_hnsw(metric, ivf, hnsw),
            (Quantizer::Rabit { bits }, _) => {
                Params::with_ivf_rq_params(metric, ivf, RQBuildParams::new(bits))
            }
            (Quantizer::Scalar, hnsw) => {
                let sq = SQBuildParams { sample_rate: ivf.sample_rate, ..SQBuildParams::default() };
                match hnsw {
                    None => Params::with_ivf_sq_params(metric, ivf, sq),
                    Some(hnsw) => Params::with_ivf_hnsw_sq_params(metric, ivf, hnsw, sq),
                }
            }
            (Quantizer::Product { sub_vectors, bits }, hnsw) => {
                let dimension = get_vector_dim(dataset.schema(), column)?;
                let count = sub_vectors.unwrap_or_else(|| usual_sub_vectors(dimension, bits));
                if !dimension.is_multiple_of(count) {
                    return Err(Error::invalid(format!(
                        "num_sub_vectors is {count}; choose a divisor of the dimension, {dimension}"
                    )));
                }
                let pq =
                    PQBuildParams { max_iters: ivf.max_iters, ..PQBuildParams::new(count, bits) };
                match hnsw {
                    None => Params::with_ivf_pq_params(metric, ivf, pq),
                    Some(hnsw) => Params::with_ivf_hnsw_pq_params(metric, ivf, hnsw, pq),
                }
            }
        })
    }
}

/// As many as embedded LanceDB would choose. Four-bit codes are packed in pairs.
fn usual_sub_vectors(dimension: usize, bits: usize) -> usize {
    let width = [16, 8].into_iter().find(|width| dimension.is_multiple_of(*width));
    let count = width.map_or(1, |width| dimension / width).max(1);
    let mut even = (count.next_multiple_of(2)..=dimension).step_by(2);
    match bits {
        4 => even.find(|count| dimension.is_multiple_of(*count)).unwrap_or(2),
        _ => count,
    }
}

pub struct Index {
    pub name: String,
    pub uuid: String,
    pub columns: Vec<String>,
    /// As it is named when creating one, such as `IVF_PQ` or `FTS`.
    pub kind: String,
    /// As Lance's plugins are named, such as `MinHashLsh`.
    pub lance_kind: String,
    pub type_url: String,
    pub metric: Option<String>,
    pub indexed_rows: u64,
    pub unindexed_rows: u64,
    pub bytes: Option<u64>,
    pub segments: usize,
    pub created_at: Option<SystemTime>,
    pub format_version: i32,
    /// Its parameters, as JSON.
    pub details: Option<String>,
}

/// By name, without Lance's own bookkeeping indices.
pub async fn list(dataset: Dataset) -> Result<Vec<Index>> {
    let rows = dataset.count_rows(None).await? as u64;
    let mut indices = Vec::new();
    for found in dataset.describe_indices(None).await? {
        if !found.segments().iter().any(is_system_index) {
            indices.extend(summarise(&dataset, &*found, rows).await?);
        }
    }
    let mut unreadable = BTreeMap::<_, Vec<_>>::new();
    for segment in all_segments(&dataset).await?.into_iter().filter(|it| !is_readable(it)) {
        unreadable.entry(segment.name.clone()).or_default().push(segment);
    }
    unreadable.retain(|name, _| indices.iter().all(|it| it.name != *name));
    for segments in unreadable.values() {
        indices.push(summarise_unreadable(&dataset, segments, rows)?);
    }
    indices.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(indices)
}

pub async fn describe(dataset: Dataset, name: String) -> Result<Index> {
    let found = list(dataset.clone()).await?.into_iter().find(|it| it.name == name);
    let mut index = found.ok_or_else(|| no_such_index(&name))?;
    // An older index records its metric only in its own files.
    if index.metric.is_none() && index.kind.starts_with("IVF") {
        let statistics = dataset.index_statistics(&name).await?;
        index.metric = metric_in(&statistics, "/indices/0/metric_type");
    }
    Ok(index)
}

pub async fn remove(mut dataset: Dataset, name: String) -> Result<()> {
    let segments = all_segments(&dataset).await?;
    if segments.iter().all(|it| it.name != name || is_system_index(it)) {
        return Err(no_such_index(&name));
    }
    Ok(dataset.drop_index(&name).await?)
}

fn no_such_index(name: &str) -> Error {
    Error::new(
        Class::NoSuchIndex,
        format!("there is no index {name:?}; list them to see their names"),
    )
}

fn metric_in(json: &str, pointer: &str) -> Option<String> {
    Some(serde_json::from_str::<Value>(json).ok()?.pointer(pointer)?.as_str()?.to_lowercase())
}

async fn summarise(
    dataset: &Dataset,
    index: &dyn IndexDescription,
    rows: u64,
) -> Result<Option<Index>> {
    let Some(first) = index.segments().first() else { return Ok(None) };
    let details = match index.index_type() {
        // Clients tokenize with these, and only the index's own files have them all.
        "Inverted" => serde_json::to_string(&load_segment_params(dataset, first).await?).ok(),
        _ => index.details().ok(),
    };
    Ok(Some(Index {
        metric: details.as_deref().and_then(|json| metric_in(json, "/metric_type")),
        details,
        ..outline(dataset, index.segments(), index.index_type(), index.rows_indexed(), rows)?
    }))
}

/// Newer clients search with such an index, and the server without.
fn summarise_unreadable(dataset: &Dataset, segments: &[IndexMetadata], rows: u64) -> Result<Index> {
    let fragments = dataset.fragments().iter();
    let covered = fragments.filter(|fragment| segments.iter().any(|it| covers(it, fragment)));
    let indexed = covered.filter_map(Fragment::num_rows).sum::<usize>() as u64;
    outline(dataset, segments, display_type_from_url(type_url(&segments[0])), indexed, rows)
}

fn type_url(segment: &IndexMetadata) -> &str {
    segment.index_details.as_ref().map_or("", |details| &details.type_url)
}

/// What the manifest alone says.
fn outline(
    dataset: &Dataset,
    segments: &[IndexMetadata],
    kind: &str,
    indexed_rows: u64,
    rows: u64,
) -> Result<Index> {
    let first = &segments[0];
    let columns = first.keyed_fields().iter().map(|id| dataset.schema().field_path_minimal(*id));
    Ok(Index {
        name: first.name.clone(),
        uuid: first.uuid.to_string(),
        columns: columns.collect::<lance::Result<_>>()?,
        kind: match kind {
            "Inverted" => "FTS".to_owned(),
            "LabelList" => "LABEL_LIST".to_owned(),
            other => other.to_uppercase(),
        },
        lance_kind: kind.to_owned(),
        type_url: type_url(first).to_owned(),
        metric: None,
        indexed_rows,
        unindexed_rows: rows.saturating_sub(indexed_rows),
        bytes: segments.iter().map(IndexMetadata::total_size_bytes).sum(),
        segments: segments.len(),
        created_at: segments.iter().filter_map(|it| it.created_at).min().map(Into::into),
        format_version: first.index_version,
        details: None,
    })
}
