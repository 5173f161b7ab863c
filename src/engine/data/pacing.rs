//! What a query is likely to hold, and how it is to run so that it holds no more.

use std::sync::Arc;

use arrow::datatypes::DataType;
use lance::Dataset;
use lance::index::DatasetIndexExt;
use lance::index::vector::utils::get_vector_type;
use lance_core::datatypes::escape_field_path_for_project;

use super::extent::{BATCH_ROWS, Extent, batch_rows, for_pages};
use super::query::{Projection, QUERY_INDEX, Query};
use super::sort::{Sort, can_keep_few};
use super::{Result, sql};
use crate::memory::{Budget, MIB, Need, Operation};

/// Of a row's id, and its score or sort key.
const ROW_OVERHEAD: u64 = 16;
/// What a search holds of an index, beyond the cache.
const SEARCH_BYTES: u64 = 4 * MIB;
/// With less, DataFusion has too little left to sort in after setting some aside for merging.
const LEAST_SORT_BYTES: u64 = 12 * MIB;
/// Searches allocate for as many candidates as they are asked for, so larger counts are cut down
/// to the size of the table.
const FEW_CANDIDATES: usize = 10_000;

pub(super) struct Pacing {
    pub(super) budget: Arc<Budget>,
    batch_rows: u64,
    pub(super) most_candidates: usize,
    pub(super) sort: Option<Sort>,
    /// The table is to be read in [`super::stretches`] of this many rows.
    pub(super) stretch_rows: Option<u64>,
    /// Several query vectors are to be answered by one scan, and not one each.
    pub(super) shares_scan: bool,
}

impl Pacing {
    /// The rows of a batch, unless Lance's own number will do.
    pub(super) fn smaller_batch(&self) -> Option<usize> {
        (self.batch_rows < BATCH_ROWS).then_some(self.batch_rows as usize)
    }

    /// Vets the query's SQL, and waits for memory. `wanted` counts the rows that an offset skips,
    /// and `candidates` those that a search ranks. `is_one_plan` rules out stretches.
    pub(super) async fn reserve(
        query: &Query,
        dataset: &Dataset,
        wanted: u64,
        candidates: u64,
        is_one_plan: bool,
    ) -> Result<Self> {
        let (operation, extent) = (Operation::current()?, Extent::of(dataset));
        let budget = Arc::clone(&operation.budget);
        let is_whole = query.limit.is_none() && query.offset == 0 && query.nearest.is_none();
        let most_candidates = match candidates as usize {
            ..=FEW_CANDIDATES => FEW_CANDIDATES,
            _ if is_whole => usize::MAX,
            _ => dataset.count_rows(None).await?.max(FEW_CANDIDATES),
        };
        let outputs = outputs(query);
        let texts: Vec<_> = query.filter.iter().chain(&outputs).map(String::as_str).collect();
        let mut cost = sql::vet(dataset, &extent, &texts).await?;
        // Each query vector gets a copy of the filter.
        let copies = query.nearest.as_ref().map_or(0, |it| it.vectors.len());
        cost.planning += (copies * query.filter.as_ref().map_or(0, String::len)) as u64;

        let filtered = width_of_named(dataset, &extent, query.filter.as_slice());
        let returned = match query.projection {
            Projection::All => extent.row_bytes,
            _ => width_of_named(dataset, &extent, &outputs),
        };
        let keys: Vec<_> = query.order_by.iter().map(|it| it.column_name.clone()).collect();
        let row_bytes = returned + width_of_named(dataset, &extent, &keys) + ROW_OVERHEAD;
        let widest = cost.row_bytes.max(filtered).max(row_bytes);
        let batch_rows = batch_rows(budget.batch_bytes(), widest);

        let of_rows = |rows: u64, width: u64| rows.min(extent.rows).saturating_mul(width);
        let result = of_rows(wanted, row_bytes.saturating_add(cost.row_bytes));
        let (mut scanned, mut held) = (of_rows(u64::MAX, filtered), 0);
        if query.text.is_some() {
            held += SEARCH_BYTES + of_rows(candidates, 4 * ROW_OVERHEAD);
        }
        let mut shares_scan = false;
        if let Some(nearest) = &query.nearest {
            let field = dataset.schema().field(&nearest.column(dataset)?);
            let covers = |id: &i32| field.is_some_and(|field| field.id == *id);
            let indices = dataset.load_indices().await?;
            if !nearest.use_index || !indices.iter().any(|it| it.fields.iter().any(covers)) {
                scanned = scanned.saturating_add(of_rows(u64::MAX, extent.width(field)));
                // That holds the candidates of all the vectors at once.
                let each = of_rows(candidates, 2 * (extent.width(field) + row_bytes));
                let all = each.saturating_mul(copies as u64);
                shares_scan =
                    all <= budget.before_spilling() / 4 && may_share_scan(query, dataset)?;
                held += if shares_scan { all } else { 0 };
            }
            held += SEARCH_BYTES + of_rows(candidates, 2 * (extent.width(field) + ROW_OVERHEAD));
        }

        let is_sorted = !query.order_by.is_empty() && query.nearest.is_none();
        let all = of_rows(u64::MAX, row_bytes);
        if is_sorted {
            scanned = scanned.saturating_add(all);
        }
        // After a filter or a search, Lance fetches wide columns by the row, not by the page.
        let is_selective =
            query.filter.is_some() || query.text.is_some() || query.nearest.is_some();
        let paged = if is_selective || is_sorted { scanned } else { result };
        let pages = for_pages(dataset, paged, budget.read_ahead_bytes()).await;
        let in_stretches =
            pages > 0 && !is_one_plan && !is_selective && suits_stretches(query, dataset);
        let stretch_rows = in_stretches.then(|| (budget.read_ahead_bytes() / row_bytes).max(1));
        held += if in_stretches { 0 } else { pages };

        let mut sort = None;
        if is_sorted {
            let bytes = all.saturating_mul(4).clamp(LEAST_SORT_BYTES, budget.before_spilling());
            let mut fields = keys.iter().filter_map(|name| dataset.schema().field(name));
            let keeps_few = query.limit.is_some()
                && result <= budget.before_spilling() / 8
                && fields.all(|field| can_keep_few(&field.data_type()));
            // A search needs its limit.
            let is_cut = query.text.is_none() && (query.limit.is_some() || query.offset > 0);
            let window = is_cut.then(|| (query.offset.min(extent.rows as usize), query.limit));
            if in_stretches || !keeps_few {
                sort = Some(Sort { bytes, batch_rows: batch_rows as usize, window, keeps_few });
            }
            held += if keeps_few { 4 * result } else { bytes + bytes / 4 };
        }

        let bytes = (budget.for_scan(scanned.saturating_add(result)) + held)
            .saturating_add(cost.with_batches_of(batch_rows.min(extent.rows))?);
        let is_lookup = result <= budget.batch_bytes() && query.order_by.is_empty();
        let is_count = returned == 0 && query.order_by.is_empty();
        let is_plain = batch_rows == BATCH_ROWS || cost.row_bytes <= row_bytes;
        let is_brief =
            (is_lookup || is_count) && is_plain && pages == 0 && cost.planning < SEARCH_BYTES;
        operation.reserve(if is_brief { Need::brief(bytes) } else { Need::of(bytes) }).await;
        Ok(Self { budget, batch_rows, most_candidates, sort, stretch_rows, shares_scan })
    }
}

/// Lance's search for a batch of vectors has no offset for each, and takes only floats.
fn may_share_scan(query: &Query, dataset: &Dataset) -> Result<bool> {
    let Some(nearest) = query.nearest.as_ref().filter(|it| it.vectors.len() > 1) else {
        return Ok(false);
    };
    let (column, element) = get_vector_type(dataset.schema(), &nearest.column(dataset)?)?;
    Ok(matches!(column, DataType::FixedSizeList(..))
        && element.is_floating()
        && query.offset == 0
        && query.limit.is_some_and(|it| it > 0)
        && query.order_by.is_empty()
        && query.text.is_none()
        && dataset.schema().field(QUERY_INDEX).is_none())
}

fn suits_stretches(query: &Query, dataset: &Dataset) -> bool {
    let is_returned = |name: &String| match &query.projection {
        Projection::All => dataset.schema().fields.iter().any(|it| it.name == *name),
        Projection::Columns(names) => names.contains(name) && !name.contains(['.', '`']),
        Projection::Expressions(_) => false,
    };
    // With stable row ids, Lance reaches an offset by reading up to it.
    !dataset.manifest().uses_stable_row_ids()
        && query.order_by.iter().all(|key| is_returned(&key.column_name))
}

/// The SQL for each column of the result.
fn outputs(query: &Query) -> Vec<String> {
    match &query.projection {
        Projection::All => Vec::new(),
        Projection::Columns(paths) => {
            paths.iter().map(|path| escape_field_path_for_project(path)).collect()
        }
        Projection::Expressions(named) => named.iter().map(|(_, it)| it.clone()).collect(),
    }
}

/// The bytes of a row in the columns that `texts` may name.
fn width_of_named(dataset: &Dataset, extent: &Extent, texts: &[String]) -> u64 {
    let (all, fields) = (texts.join(" ").to_lowercase(), &dataset.schema().fields);
    if all.len().saturating_mul(fields.len()) > 16 << 20 {
        return extent.row_bytes;
    }
    extent.width(fields.iter().filter(|it| all.contains(&it.name.to_lowercase())))
}
