//! A page of rows, and one value in full, for the admin.

mod ranking;
mod values;

use std::time::{Duration, Instant};

use arrow::datatypes::DataType;
use futures::TryStreamExt;
use lance::Dataset;
use lance_index::scalar::FullTextSearchQuery;

use super::Result;
use super::query::{Nearest, Projection, Query};
use crate::cell::Cell;
use crate::sample::{SAMPLE_COLUMNS, Sample};
pub use ranking::RANKED_ROWS;
use ranking::{DEPTH, Measure, reaches_a_cut_tie};
use values::{ROW_ID, cells, find_images_in_blobs, ids_in, under_its_name, vector_at};
pub use values::{quoted, value};

/// The steps of a plan that read an index.
const INDEX_STEPS: [&str; 5] =
    ["ANNSubIndex", "ANNIvf", "ScalarIndexQuery", " MatchQuery", " PhraseQuery"];

#[derive(Clone, Default)]
pub struct Search {
    /// Those to show. If the table has none of them, its first are shown.
    pub columns: Vec<String>,
    pub filter: Option<String>,
    /// A column, and the words to find in it.
    pub words: Option<(String, String)>,
    /// A vector column, and the id of the row to start from.
    pub near: Option<(String, u64)>,
    pub offset: usize,
    pub limit: usize,
}

/// How a search's rows were found, before they were sorted by their measure and their id.
#[derive(Clone, Copy)]
pub enum Candidates {
    /// Lance was asked for so many.
    Best(usize),
    /// The distance of each row that passes the filter was worked out here.
    Scanned,
}

pub struct Found {
    pub version: u64,
    /// With a search's distance or score first.
    pub sample: Sample,
    pub row_ids: Vec<u64>,
    pub has_more: bool,
    /// `None` unless the rows are ranked.
    pub candidates: Option<Candidates>,
    pub rows_in_table: usize,
    pub vector_columns: Vec<String>,
    pub took: Duration,
    pub uses_index: bool,
}

type Row = (u64, Vec<Option<Cell>>);

impl Search {
    /// It only pages through the rows.
    pub fn is_plain(&self) -> bool {
        self.filter.is_none() && self.words.is_none() && self.near.is_none()
    }

    pub async fn run(self, dataset: Dataset) -> Result<Found> {
        let fields = &dataset.schema().fields;
        let names = fields.iter().map(|it| it.name.clone());
        let mut columns: Vec<_> = names.clone().filter(|it| self.columns.contains(it)).collect();
        if columns.is_empty() {
            columns = names.take(SAMPLE_COLUMNS).collect();
        }
        let columns_left_out = fields.len() - columns.len();
        let (rows_in_table, search) =
            (dataset.count_rows(None).await?, self.search(&dataset).await?);
        let began = Instant::now();
        let (mut rows, query, candidates) = match search {
            Some((measure, query)) => {
                let (ranked, candidates) =
                    self.rank(&dataset, &measure, &query, rows_in_table).await?;
                let rows = take(&dataset, &columns, &ranked).await?;
                columns.insert(0, measure.name().to_owned());
                (rows, query, Some(candidates))
            }
            None => {
                // One row more tells whether there is another page.
                let page = Query {
                    limit: Some(self.limit + 1),
                    offset: self.offset,
                    ..self.scan(&columns)
                };
                (read(&dataset, page.clone(), &columns).await?, page, None)
            }
        };
        let (took, has_more) = (began.elapsed(), rows.len() > self.limit);
        rows.truncate(self.limit);
        let (row_ids, rows): (Vec<_>, _) = rows.into_iter().unzip();
        let mut sample = Sample { columns, columns_left_out, rows };
        find_images_in_blobs(&dataset, &mut sample, &row_ids).await;
        let plan = if self.is_plain() {
            String::new()
        } else {
            format!(" {}", query.explain(dataset.clone(), false).await?)
        };
        let vectors = fields.iter().filter(|it| is_vector(&it.data_type()));
        Ok(Found {
            version: dataset.version_id(),
            sample,
            row_ids,
            has_more,
            candidates,
            rows_in_table,
            vector_columns: vectors.map(|it| it.name.clone()).collect(),
            took,
            uses_index: INDEX_STEPS.iter().any(|step| plan.contains(step)),
        })
    }

    fn scan(&self, columns: &[String]) -> Query {
        Query { filter: self.filter.clone(), prefilter: true, ..reading(columns) }
    }

    /// What ranks the rows, if anything does.
    async fn search(&self, dataset: &Dataset) -> Result<Option<(Measure, Query)>> {
        let ids = Query {
            limit: Some(DEPTH),
            projection: Projection::Columns(Vec::new()),
            ..self.scan(&[])
        };
        if let Some((column, row_id)) = &self.near {
            let vector = vector_at(dataset, column, *row_id).await?;
            let field = dataset.schema().fields.iter().find(|it| it.name == *column);
            if !field.is_some_and(|it| matches!(it.data_type(), DataType::FixedSizeList(..))) {
                let scan = self.scan(std::slice::from_ref(column));
                return Ok(Some((Measure::Computed(vector), scan)));
            }
            let nearest = Nearest {
                vectors: vec![vector],
                column: Some(quoted(column)),
                use_index: true,
                ..Nearest::default()
            };
            return Ok(Some((Measure::Distance, Query { nearest: Some(nearest), ..ids })));
        }
        let Some((column, words)) = &self.words else { return Ok(None) };
        let text = FullTextSearchQuery::new(words.clone()).with_column(quoted(column))?;
        Ok(Some((Measure::Score, Query { text: Some(text), ..ids })))
    }

    /// The page's rows, and the first of the next page.
    async fn rank(
        &self,
        dataset: &Dataset,
        measure: &Measure,
        query: &Query,
        rows_in_table: usize,
    ) -> Result<(Vec<(f32, u64)>, Candidates)> {
        let mut ranked = measure.rank(query.clone(), dataset).await?;
        let mut candidates = query.limit.map_or(Candidates::Scanned, Candidates::Best);
        if query.limit.is_some() && reaches_a_cut_tie(&ranked, self.offset + self.limit) {
            ranked = measure
                .rank(Query { limit: Some(rows_in_table), ..query.clone() }, dataset)
                .await?;
            candidates = Candidates::Best(rows_in_table);
        }
        let page = ranked.into_iter().take(RANKED_ROWS).skip(self.offset).take(self.limit + 1);
        Ok((page.collect(), candidates))
    }
}

fn is_vector(kind: &DataType) -> bool {
    use DataType::{FixedSizeList, LargeList, List};
    matches!(kind, FixedSizeList(item, _) | List(item) | LargeList(item) if item.data_type().is_floating())
}

fn reading(columns: &[String]) -> Query {
    let named = columns.iter().map(|it| under_its_name(it)).collect();
    Query { projection: Projection::Expressions(named), with_row_id: true, ..Query::default() }
}

async fn read(dataset: &Dataset, query: Query, columns: &[String]) -> Result<Vec<Row>> {
    let (mut rows, mut batches) = (Vec::new(), query.run(dataset.clone()).await?.batches);
    while let Some(batch) = batches.try_next().await? {
        let ids = ids_in(&batch)?.into_iter().enumerate();
        rows.extend(ids.map(|(row, id)| (id, cells(dataset, &batch, columns, row))));
    }
    Ok(rows)
}

/// In the order of `ranked`, each with its measure first.
async fn take(dataset: &Dataset, columns: &[String], ranked: &[(f32, u64)]) -> Result<Vec<Row>> {
    if ranked.is_empty() {
        return Ok(Vec::new());
    }
    let ids: Vec<_> = ranked.iter().map(|(_, id)| id.to_string()).collect();
    let filter = Some(format!("{ROW_ID} IN ({})", ids.join(", ")));
    let query = Query { filter, limit: Some(ids.len()), ..reading(columns) };
    let mut rows = read(dataset, query, columns).await?;
    let in_turn = ranked.iter().filter_map(|(measure, id)| {
        let (_, mut cells) = rows.swap_remove(rows.iter().position(|it| it.0 == *id)?);
        let text = format!("{measure:?}");
        cells.insert(0, Some(Cell { text, is_one_word: true, ..Cell::default() }));
        Some((*id, cells))
    });
    Ok(in_turn.collect())
}
