//! Scans, vector search and full-text search.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, FixedSizeListArray, Float32Array, Int32Array, RecordBatch, UInt8Array,
};
use arrow::datatypes::{DataType, Field, Schema};
use futures::{StreamExt, TryStreamExt, stream};
use lance::Dataset;
use lance::dataset::scanner::{ColumnOrdering, Scanner};
use lance::index::vector::utils::{get_vector_type, infer_vector_dim, validate_distance_type_for};
use lance::io::RecordBatchStream;
use lance_index::scalar::FullTextSearchQuery;
use lance_index::vector::ApproxMode;
use lance_linalg::distance::DistanceType;

use super::{Error, Result, Rows, columns, sql};

const BATCH_BYTES: u64 = 8 << 20;
/// How far a scan reads ahead of a slow client. Lance's default is 2 GiB.
const READ_AHEAD_BYTES: u64 = 128 << 20;
const MAX_QUERY_VECTORS: usize = 1024;
/// Searches allocate for as many candidates as they are asked for, so larger counts are cut down
/// to the size of the table.
const FEW_CANDIDATES: usize = 10_000;

pub(crate) struct Query {
    pub(crate) nearest: Option<Nearest>,
    pub(crate) text: Option<FullTextSearchQuery>,
    pub(crate) filter: Option<String>,
    pub(crate) prefilter: bool,
    pub(crate) projection: Projection,
    pub(crate) order_by: Vec<ColumnOrdering>,
    pub(crate) limit: Option<usize>,
    pub(crate) offset: usize,
    pub(crate) with_row_id: bool,
    /// Skips the rows that no index covers yet.
    pub(crate) fast_search: bool,
}

pub(crate) enum Projection {
    All,
    Columns(Vec<String>),
    /// Names, each with its SQL expression.
    Expressions(Vec<(String, String)>),
}

pub(crate) struct Nearest {
    /// One query if the column holds several vectors a row, and otherwise one query each.
    pub(crate) vectors: Vec<Vec<f32>>,
    pub(crate) column: Option<String>,
    pub(crate) metric: Option<DistanceType>,
    pub(crate) nprobes: Option<usize>,
    pub(crate) minimum_nprobes: Option<usize>,
    pub(crate) maximum_nprobes: Option<usize>,
    pub(crate) search_effort: Option<f64>,
    pub(crate) approx_mode: Option<ApproxMode>,
    pub(crate) ef: Option<usize>,
    pub(crate) refine_factor: Option<usize>,
    pub(crate) lower_bound: Option<f32>,
    pub(crate) upper_bound: Option<f32>,
    pub(crate) use_index: bool,
}

pub(crate) async fn count(dataset: Dataset, filter: Option<String>) -> Result<usize> {
    filter.as_deref().map(sql::checked).transpose()?;
    Ok(dataset.count_rows(filter).await?)
}

impl Query {
    /// Several queries are answered in turn, with their number in the column `query_index`.
    pub(crate) async fn run(self, dataset: Dataset) -> Result<Rows> {
        let mut scanners = self.scanners(&dataset).await?;
        let first = scanners.remove(0).try_into_stream().await?;
        if scanners.is_empty() {
            return Ok(Rows { schema: first.schema(), batches: first.err_into().boxed() });
        }
        let number = Arc::new(Field::new("query_index", DataType::Int32, false));
        let fields = [&[number], &first.schema().fields()[..]].concat();
        let schema = Arc::new(Schema::new(fields));
        let rest = stream::iter(scanners).then(|it| async move { it.try_into_stream().await });
        let numbered = Arc::clone(&schema);
        let answers = stream::iter([Ok(first)]).chain(rest).zip(stream::iter(0..));
        let batches = answers.map(move |(answer, index)| {
            let schema = Arc::clone(&numbered);
            Ok::<_, Error>(answer?.map(move |batch| {
                let batch = batch?;
                let index: ArrayRef = Arc::new(Int32Array::from_value(index, batch.num_rows()));
                Ok(RecordBatch::try_new(Arc::clone(&schema), [&[index], batch.columns()].concat())?)
            }))
        });
        Ok(Rows { schema, batches: batches.try_flatten().boxed() })
    }

    pub(crate) async fn explain(self, dataset: Dataset, verbose: bool) -> Result<String> {
        let mut plans = Vec::new();
        for scanner in self.scanners(&dataset).await? {
            plans.push(scanner.explain_plan(verbose).await?);
        }
        Ok(plans.join("\n"))
    }

    pub(crate) async fn analyze(self, dataset: Dataset) -> Result<String> {
        let mut plans = Vec::new();
        for scanner in self.scanners(&dataset).await? {
            plans.push(scanner.analyze_plan().await?);
        }
        Ok(plans.join("\n"))
    }

    /// At least one.
    async fn scanners(&self, dataset: &Dataset) -> Result<Vec<Scanner>> {
        let wanted = self.limit.unwrap_or(usize::MAX).saturating_add(self.offset);
        let candidates = self.nearest.as_ref().map_or(wanted, |it| {
            wanted.saturating_mul(it.refine_factor.unwrap_or(1)).max(it.ef.unwrap_or(0))
        });
        let most = match candidates {
            ..=FEW_CANDIDATES => FEW_CANDIDATES,
            _ if self.limit.is_none() && self.offset == 0 && self.nearest.is_none() => usize::MAX,
            _ => dataset.count_rows(None).await?.max(FEW_CANDIDATES),
        };
        let scanner = self.scanner(dataset, most)?;
        let Some(nearest) = &self.nearest else { return Ok(vec![scanner]) };
        let column = nearest.column(dataset)?;
        let search = |key: ArrayRef| {
            let mut scanner = scanner.clone();
            nearest.apply(&mut scanner, &column, &key, wanted.clamp(1, most), most)?;
            if self.fast_search && nearest.use_index {
                scanner.fast_search();
            }
            self.project(&mut scanner)?;
            Ok(scanner)
        };
        nearest.keys(dataset, &column)?.into_iter().map(search).collect()
    }

    fn scanner(&self, dataset: &Dataset, most: usize) -> Result<Scanner> {
        let mut scanner = dataset.scan();
        scanner.batch_size_bytes(BATCH_BYTES).io_buffer_size(READ_AHEAD_BYTES);
        scanner.prefilter(self.prefilter);
        let bounded = |count: usize| count.min(most) as i64;
        scanner.limit(self.limit.map(bounded), (self.offset > 0).then(|| bounded(self.offset)))?;
        if let Some(filter) = &self.filter {
            scanner.filter(sql::checked(filter)?)?;
        }
        if let Some(text) = &self.text {
            scanner.full_text_search(text.clone())?;
        }
        if !self.order_by.is_empty() {
            scanner.order_by(Some(self.order_by.clone()))?;
        }
        if self.nearest.is_none() {
            if self.fast_search {
                scanner.fast_search();
            }
            self.project(&mut scanner)?;
        }
        Ok(scanner)
    }

    fn project(&self, scanner: &mut Scanner) -> Result<()> {
        match &self.projection {
            Projection::All => {}
            Projection::Columns(paths) => {
                for path in paths {
                    sql::checked(&lance_core::datatypes::escape_field_path_for_project(path))?;
                }
                scanner.project(paths)?;
            }
            Projection::Expressions(named) => {
                named.iter().try_for_each(|(_, it)| sql::checked(it).map(drop))?;
                scanner.project_with_transform(named)?;
            }
        }
        if self.with_row_id {
            scanner.with_row_id();
        }
        Ok(())
    }
}

impl Nearest {
    fn dimension(&self) -> usize {
        self.vectors.first().map_or(0, Vec::len)
    }

    /// The column that was named, or else the only one that fits the query.
    fn column(&self, dataset: &Dataset) -> Result<String> {
        if let Some(column) = &self.column {
            return columns::resolve(dataset, column);
        }
        let schema = dataset.schema();
        let mut fields: Vec<_> = schema.fields.iter().collect();
        let mut fitting = Vec::new();
        while let Some(field) = fields.pop() {
            match field.data_type() {
                DataType::Struct(_) => fields.extend(&field.children),
                other if infer_vector_dim(&other).is_ok_and(|it| it == self.dimension()) => {
                    fitting.push(schema.field_path(field.id)?);
                }
                _ => {}
            }
        }
        match fitting.as_slice() {
            [only] => Ok(only.clone()),
            [] => Err(Error::invalid(format!(
                "the table has no vector column of dimension {}; check the query vector's length",
                self.dimension()
            ))),
            several => Err(Error::invalid(format!(
                "the columns {several:?} all fit the query vector; name one as vector_column"
            ))),
        }
    }

    /// The queries, in the form that the column takes.
    fn keys(&self, dataset: &Dataset, column: &str) -> Result<Vec<ArrayRef>> {
        let dimension = self.dimension();
        if dimension == 0
            || self.vectors.len() > MAX_QUERY_VECTORS
            || self.vectors.iter().any(|it| it.len() != dimension)
            || self.vectors.iter().flatten().any(|it| !it.is_finite())
        {
            return Err(Error::invalid(format!(
                "send at most {MAX_QUERY_VECTORS} query vectors, of one length and finite values"
            )));
        }
        let (column_type, element_type) = get_vector_type(dataset.schema(), column)?;
        if let Some(metric) = self.metric {
            validate_distance_type_for(metric, &element_type)?;
        }
        let array = |values: &[f32]| -> Result<ArrayRef> {
            if element_type != DataType::UInt8 {
                return Ok(Arc::new(Float32Array::from(values.to_vec())));
            }
            if values.iter().any(|it| f32::from(*it as u8) != *it) {
                return Err(Error::invalid(format!(
                    "{column} holds packed bits; send the query as whole numbers from 0 to 255"
                )));
            }
            Ok(Arc::new(UInt8Array::from_iter_values(values.iter().map(|it| *it as u8))))
        };
        match column_type {
            DataType::List(_) => {
                let values = array(&self.vectors.concat())?;
                let item = Arc::new(Field::new_list_field(values.data_type().clone(), true));
                Ok(vec![Arc::new(FixedSizeListArray::try_new(
                    item,
                    dimension as i32,
                    values,
                    None,
                )?)])
            }
            _ if element_type.is_floating() || element_type == DataType::UInt8 => {
                self.vectors.iter().map(|it| array(it)).collect()
            }
            _ => Err(Error::invalid(format!(
                "{column} holds {element_type}; search a column of floats, or of uint8"
            ))),
        }
    }

    fn apply(
        &self,
        scanner: &mut Scanner,
        column: &str,
        key: &ArrayRef,
        k: usize,
        most: usize,
    ) -> Result<()> {
        scanner.nearest(column, key, k)?;
        scanner.distance_range(self.lower_bound, self.upper_bound).use_index(self.use_index);
        if let Some(metric) = self.metric {
            scanner.distance_metric(metric);
        }
        if let Some(count) = self.nprobes {
            scanner.nprobes(count);
        }
        if let Some(count) = self.minimum_nprobes {
            scanner.minimum_nprobes(count);
        }
        if let Some(count) = self.maximum_nprobes {
            scanner.maximum_nprobes(count);
        }
        if let Some(effort) = self.search_effort {
            scanner.search_effort(effort)?;
        }
        if let Some(mode) = self.approx_mode {
            scanner.approx_mode(mode);
        }
        if let Some(ef) = self.ef {
            scanner.ef(ef.min(most.saturating_mul(2)));
        }
        if let Some(factor) = self.refine_factor {
            scanner.refine(u32::try_from(factor.min(most.div_ceil(k))).unwrap_or(u32::MAX));
        }
        Ok(())
    }
}
