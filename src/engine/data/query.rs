//! Scans, vector search and full-text search.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, FixedSizeListArray, Float32Array, Int32Array, RecordBatch, UInt8Array,
};
use arrow::datatypes::{DataType, Field, Schema};
use futures::{StreamExt, TryStreamExt, stream};
use lance::Dataset;
use lance::dataset::scanner::{ColumnOrdering, DatasetRecordBatchStream, Scanner};
use lance::index::vector::utils::{get_vector_type, infer_vector_dim, validate_distance_type_for};
use lance::io::RecordBatchStream;
use lance_core::ROW_ID;
use lance_core::datatypes::BlobHandling;
use lance_datafusion::exec::{LanceExecutionOptions, execute_plan};
use lance_index::scalar::FullTextSearchQuery;
use lance_index::vector::ApproxMode;
use lance_linalg::distance::DistanceType;

use super::pacing::Pacing;
use super::plans::Shape;
use super::ranking::{Ranking, usual_ef};
use super::{Error, Result, Rows, columns, real_time, sql, stretches};
use crate::{Need, Operation};

const MAX_QUERY_VECTORS: usize = 1024;
pub(super) const QUERY_INDEX: &str = "query_index";

#[derive(Clone, Debug, Default)]
pub struct Query {
    pub nearest: Option<Nearest>,
    pub text: Option<FullTextSearchQuery>,
    pub filter: Option<String>,
    pub prefilter: bool,
    pub projection: Projection,
    pub order_by: Vec<ColumnOrdering>,
    pub limit: Option<usize>,
    pub offset: usize,
    pub with_row_id: bool,
    /// Gives a blob's bytes, and not where they are.
    pub whole_blobs: bool,
    /// Skips the rows that no index covers yet.
    pub fast_search: bool,
    pub bypasses_real_time: bool,
}

#[derive(Clone, Debug, Default)]
pub enum Projection {
    #[default]
    All,
    Columns(Vec<String>),
    /// Names, each with its SQL expression.
    Expressions(Vec<(String, String)>),
}

#[derive(Clone, Debug, Default)]
pub struct Nearest {
    /// One query if the column holds several vectors a row, and otherwise one query each.
    pub vectors: Vec<Vec<f32>>,
    pub column: Option<String>,
    pub metric: Option<DistanceType>,
    pub nprobes: Option<usize>,
    pub minimum_nprobes: Option<usize>,
    pub maximum_nprobes: Option<usize>,
    pub search_effort: Option<f64>,
    pub approx_mode: Option<ApproxMode>,
    pub ef: Option<usize>,
    pub refine_factor: Option<usize>,
    pub lower_bound: Option<f32>,
    pub upper_bound: Option<f32>,
    pub use_index: bool,
}

pub async fn count(dataset: Dataset, filter: Option<String>) -> Result<usize> {
    let Some(filter) = filter else { return Ok(dataset.count_rows(None).await?) };
    let query = Query {
        filter: Some(filter),
        projection: Projection::Columns(Vec::new()),
        with_row_id: true,
        // As when embedded.
        bypasses_real_time: true,
        ..Query::default()
    };
    let count = || async {
        let pacing = query.pace(&dataset, true).await?;
        Ok(query.scanners(&dataset, &pacing)?.remove(0).count_rows().await? as usize)
    };
    Operation::current()?.alone_if_need_be(count).await
}

impl Query {
    pub async fn run(mut self, dataset: Dataset) -> Result<Rows> {
        if !self.needs_row_id() {
            return self.run_as_it_is(dataset).await;
        }
        self.with_row_id = true;
        self.run_as_it_is(dataset).await?.without(ROW_ID)
    }

    /// Lance 14 fetches a sort key that is not selected by the row's id, and forgets to read that.
    fn needs_row_id(&self) -> bool {
        let names: Vec<_> = match &self.projection {
            Projection::All => return false,
            Projection::Columns(paths) => paths.iter().collect(),
            Projection::Expressions(named) => named.iter().map(|(_, value)| value).collect(),
        };
        self.order_by.iter().any(|key| !names.contains(&&key.column_name))
            && !self.with_row_id
            && names.iter().all(|name| *name != ROW_ID)
    }

    async fn run_as_it_is(self, dataset: Dataset) -> Result<Rows> {
        let operation = Operation::current()?;
        let begin = |may_spill| {
            let rows = self.rows(&dataset, may_spill);
            async { rows.await?.begun().await }
        };
        match operation.alone_if_need_be(|| begin(true)).await {
            // DataFusion cannot spill batches that are large for its share, nor to a full disk.
            Err(error) if error.is_shortage() => {
                operation.reserve(Need::ALL).await;
                begin(false).await
            }
            rows => rows,
        }
    }

    /// Several queries that share no scan are answered in turn, with their number in the column `query_index`.
    async fn rows(&self, dataset: &Dataset, may_spill: bool) -> Result<Rows> {
        let pacing = self.pace(dataset, false).await?;
        if let Some((nearest, shape)) = self.nearest.as_ref().zip(self.shape()) {
            return self.search_as_before(dataset, &pacing, nearest, shape).await;
        }
        let mut scanners = self.scanners(dataset, &pacing)?;
        if let Some(each) = pacing.stretch_rows {
            let (scanner, count) = (scanners.remove(0), dataset.count_rows(None).await?);
            let Some(sort) = pacing.sort else {
                let end = self.offset.saturating_add(self.limit.unwrap_or(count)).min(count);
                return stretches::read(scanner, self.offset.min(end) as u64..end as u64, each)
                    .await;
            };
            let unsorted = stretches::read(scanner, 0..count as u64, each).await?;
            return sort.run(sort.plan_for(unsorted, &self.order_by)?, may_spill);
        }
        let ranking = self.ranking(&pacing);
        if let Some(sort) = pacing.sort {
            return sort.run(ranking.plan(&scanners[0]).await?, may_spill);
        }
        let first = ranking.clone().run(scanners.remove(0)).await?;
        if scanners.is_empty() {
            return Ok(Rows { schema: first.schema(), batches: first.err_into().boxed() });
        }
        let number = Arc::new(Field::new(QUERY_INDEX, DataType::Int32, false));
        let fields = [&[number], &first.schema().fields()[..]].concat();
        let schema = Arc::new(Schema::new(fields));
        let rest = stream::iter(scanners).then(move |it| ranking.clone().run(it));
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

    fn ranking(&self, pacing: &Pacing) -> Ranking {
        let is_prefiltered = self.prefilter && self.filter.is_some();
        Ranking { text: self.text.clone(), is_prefiltered, batch_size: pacing.smaller_batch() }
    }

    /// For a search whose plan may be kept. An expression could hold `now()`, which planning
    /// replaces with its value.
    fn shape(&self) -> Option<Shape> {
        let nearest = self.nearest.as_ref().filter(|it| it.vectors.len() == 1)?;
        let is_plain = !matches!(self.projection, Projection::Expressions(_));
        (is_plain && self.filter.is_none()).then(|| {
            let nearest = Some(Nearest { vectors: Vec::new(), ..nearest.clone() });
            Shape(format!("{:?}", Self { nearest, ..self.clone() }))
        })
    }

    async fn search_as_before(
        &self,
        dataset: &Dataset,
        pacing: &Pacing,
        nearest: &Nearest,
        shape: Shape,
    ) -> Result<Rows> {
        let vector = nearest.keys(dataset, &nearest.column(dataset)?, false)?.remove(0);
        let found = match shape.search(dataset, &vector).await {
            Some(found) => found.map_err(lance::Error::from)?,
            None => {
                let plan = self.ranking(pacing).plan(&self.scanners(dataset, pacing)?[0]).await?;
                let batch_size = pacing.smaller_batch();
                shape.keep(&plan, batch_size).await;
                execute_plan(plan, LanceExecutionOptions { batch_size, ..Default::default() })?
            }
        };
        let found = DatasetRecordBatchStream::new(found);
        Ok(Rows { schema: found.schema(), batches: found.err_into().boxed() })
    }

    pub async fn explain(mut self, dataset: Dataset, verbose: bool) -> Result<String> {
        self.with_row_id |= self.needs_row_id();
        let mut plans = Vec::new();
        for scanner in self.scanners(&dataset, &self.pace(&dataset, true).await?)? {
            plans.push(scanner.explain_plan(verbose).await?);
        }
        Ok(plans.join("\n"))
    }

    pub async fn analyze(mut self, dataset: Dataset) -> Result<String> {
        self.with_row_id |= self.needs_row_id();
        let pacing = self.pace(&dataset, true).await?;
        let scanners = self.scanners(&dataset, &pacing)?;
        if let Some(sort) = pacing.sort {
            return sort.analyze(scanners[0].create_plan().await?).await;
        }
        let mut plans = Vec::new();
        for scanner in scanners {
            plans.push(scanner.analyze_plan().await?);
        }
        Ok(plans.join("\n"))
    }

    /// With those that the offset skips.
    fn wanted(&self) -> usize {
        self.limit.unwrap_or(usize::MAX).saturating_add(self.offset)
    }

    /// Waits until there is memory to run the query.
    async fn pace(&self, dataset: &Dataset, is_one_plan: bool) -> Result<Pacing> {
        if !self.bypasses_real_time {
            real_time::require_none(dataset).await?;
        }
        let wanted = self.wanted();
        let candidates = self.nearest.as_ref().map_or(wanted, |it| {
            wanted.saturating_mul(it.refine_factor.unwrap_or(1)).max(it.ef.unwrap_or(0))
        });
        Pacing::reserve(self, dataset, wanted as u64, candidates as u64, is_one_plan).await
    }

    /// At least one.
    fn scanners(&self, dataset: &Dataset, pacing: &Pacing) -> Result<Vec<Scanner>> {
        let (wanted, most) = (self.wanted(), pacing.most_candidates);
        let scanner = self.scanner(dataset, most, pacing)?;
        let Some(nearest) = &self.nearest else { return Ok(vec![scanner]) };
        let column = nearest.column(dataset)?;
        let search = |key: ArrayRef| {
            let mut scanner = scanner.clone();
            nearest.apply(&mut scanner, &column, &key, wanted.clamp(1, most), most)?;
            if self.fast_search && nearest.use_index {
                scanner.fast_search();
            }
            self.project(dataset, &mut scanner)?;
            Ok(scanner)
        };
        let keys = nearest.keys(dataset, &column, pacing.shares_scan)?;
        keys.into_iter().map(search).collect()
    }

    fn scanner(&self, dataset: &Dataset, most: usize, pacing: &Pacing) -> Result<Scanner> {
        let (mut scanner, budget) = (dataset.scan(), &pacing.budget);
        scanner.io_buffer_size(budget.read_ahead_bytes()).batch_readahead(budget.batches_ahead());
        if let Some(rows) = pacing.smaller_batch() {
            scanner.batch_size(rows);
        }
        scanner.prefilter(self.prefilter);
        if self.whole_blobs {
            scanner.blob_handling(BlobHandling::AllBinary);
        }
        if pacing.sort.is_some_and(|sort| sort.window.is_some()) {
            scanner.target_parallelism(1);
        } else if pacing.stretch_rows.is_none() && !pacing.shares_scan {
            let bounded = |count: usize| count.min(most) as i64;
            let offset = (self.offset > 0).then(|| bounded(self.offset));
            scanner.limit(self.limit.map(bounded), offset)?;
        }
        if let Some(filter) = &self.filter {
            scanner.filter(&sql::condition(dataset, filter))?;
        }
        if let Some(text) = &self.text {
            scanner.full_text_search(text.clone())?;
        }
        if !self.order_by.is_empty() && pacing.stretch_rows.is_none() {
            scanner.order_by(Some(self.order_by.clone()))?;
        }
        if self.nearest.is_none() {
            if self.fast_search {
                scanner.fast_search();
            }
            self.project(dataset, &mut scanner)?;
        }
        Ok(scanner)
    }

    fn project(&self, dataset: &Dataset, scanner: &mut Scanner) -> Result<()> {
        match &self.projection {
            Projection::All => {}
            Projection::Columns(paths) => drop(scanner.project(paths)?),
            Projection::Expressions(named) => {
                let named = named.iter().map(|(name, it)| (name, sql::value(dataset, it)));
                scanner.project_with_transform(&named.collect::<Vec<_>>())?;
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
    pub(super) fn column(&self, dataset: &Dataset) -> Result<String> {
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
    fn keys(&self, dataset: &Dataset, column: &str, as_batch: bool) -> Result<Vec<ArrayRef>> {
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
        if as_batch || matches!(column_type, DataType::List(_)) {
            let values = array(&self.vectors.concat())?;
            let item = Arc::new(Field::new_list_field(values.data_type().clone(), true));
            let list = FixedSizeListArray::try_new(item, dimension as i32, values, None)?;
            return Ok(vec![Arc::new(list)]);
        }
        if !element_type.is_floating() && element_type != DataType::UInt8 {
            return Err(Error::invalid(format!(
                "{column} holds {element_type}; search a column of floats, or of uint8"
            )));
        }
        self.vectors.iter().map(|it| array(it)).collect()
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
        let factor = self.refine_factor.map(|factor| factor.min(most.div_ceil(k)));
        if let Some(factor) = factor {
            scanner.refine(u32::try_from(factor).unwrap_or(u32::MAX));
        }
        let given = self.ef.map(|ef| ef.min(most.saturating_mul(2)));
        scanner.ef(given.unwrap_or_else(|| usual_ef(k.saturating_mul(factor.unwrap_or(1)))));
        Ok(())
    }
}
