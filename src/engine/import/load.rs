//! Loads the files' rows into a table that is there, in one commit.

use std::sync::Arc;

use arrow::datatypes::{Fields, Schema};
use futures::{StreamExt, stream};
use lance::Dataset;
use lance::dataset::WriteMode;

use super::Import;
use super::batches::Batches;
use super::fit::Lacking;
use crate::Engine;
use crate::data::history::Revision;
use crate::data::statement::schema_for_clients;
use crate::data::write::{Merge, When};
use crate::data::{Class, DataTable, Error, IfWritten, Result, Rows};
use crate::iceberg::Loader;
use crate::threads::compute;
use mini_catalog::{Kind, Location, Table};
use mini_formats::import::{Loaded, Mode};

impl Engine {
    pub async fn load(&self, import: Import, table: &Table, mode: Mode) -> Result<Loaded> {
        match table.kind {
            Kind::LanceTable => self.load_into_lance(import, &table.location, mode).await,
            _ => self.load_into_iceberg(import, table.clone(), mode).await,
        }
    }

    async fn load_into_lance(&self, import: Import, at: &Location, mode: Mode) -> Result<Loaded> {
        let (operation, latest) = (self.begin(), Revision::default);
        let table = || DataTable::within(self, at, Arc::clone(&operation));
        let columns = |dataset: Dataset| async move {
            Ok(schema_for_clients(Arc::new(Schema::from(dataset.schema()))).fields().clone())
        };
        let columns = match table().run(latest(), columns).await {
            Err(Error { class: Class::Unwritten, .. }) => None,
            columns => Some(columns?),
        };
        let is_written = columns.is_some();
        let kept = columns.filter(|_| mode != Mode::Overwrite);
        let (source, reader) = self.run(Arc::clone(&operation), import.open(kept, 0)).await?;
        loop {
            let (source, passes, how) = (Arc::clone(&source), reader.clone(), mode.clone());
            let rows = async move {
                let batches = compute(|| passes.pass())?.without_dots(&source.reporter)?;
                let fitted = |lacking| match &source.existing {
                    Some(columns) => batches.fitted(columns, lacking, &source.reporter),
                    None => Ok(batches),
                };
                Ok(rows_of(match &how {
                    Mode::Merge(keys) => fitted(Lacking::LeftOut)?.with_distinct(keys)?,
                    _ => fitted(Lacking::Null)?,
                }))
            };
            let rows = self.run(Arc::clone(&operation), rows).await?;
            let outcome = match &mode {
                _ if !is_written => {
                    let created = table().create(IfWritten::Fail, rows).await;
                    created.map(|version| (version, None))
                }
                Mode::Merge(keys) => {
                    let merge = upsert(keys.clone());
                    let merged = table().change(latest(), |it| merge.run(it, rows)).await;
                    merged.map(|(version, stats)| (version, Some(stats.num_updated_rows)))
                }
                mode => {
                    let is_append = *mode == Mode::Append;
                    let mode = if is_append { WriteMode::Append } else { WriteMode::Overwrite };
                    let written = table().insert(latest(), mode, async { Ok(rows) }).await;
                    written.map(|it| (it.version, None))
                }
            };
            match outcome {
                Err(_) if reader.must_repeat() => {}
                outcome => {
                    let (version, updated) = outcome?;
                    let commit = format!("version {version}");
                    return Ok(Loaded { rows: reader.rows(), updated, commit });
                }
            }
        }
    }

    async fn load_into_iceberg(&self, import: Import, table: Table, mode: Mode) -> Result<Loaded> {
        let tables = self.tables.clone();
        let work = async move {
            let loader = compute(|| Loader::of(&tables, &table))?;
            let columns: Fields = loader.columns().clone();
            let lacking = if loader.has_defaults() { Lacking::Refused } else { Lacking::Null };
            let (source, reader) =
                import.open(Some(columns.clone()), loader.memory_bytes()).await?;
            loop {
                let fitted = |lacking| {
                    compute(|| reader.pass())?.fitted(&columns, lacking, &source.reporter)
                };
                let outcome = if let Mode::Merge(keys) = &mode {
                    let rows = rows_of(fitted(Lacking::LeftOut)?.with_distinct(keys)?);
                    let merged = loader.merge(rows, keys, || reader.rows()).await;
                    merged.map(|(snapshot, updated)| (snapshot, Some(updated)))
                } else {
                    let (batches, overwrites) = (fitted(lacking)?, mode == Mode::Overwrite);
                    compute(|| loader.load(batches, overwrites, source.threads))
                        .map(|it| (it, None))
                };
                match outcome {
                    Err(_) if reader.must_repeat() => {}
                    outcome => {
                        let (snapshot, updated) = outcome?;
                        let commit = format!("snapshot {snapshot}");
                        return Ok(Loaded { rows: reader.rows(), updated, commit });
                    }
                }
            }
        };
        self.run(self.begin(), work).await
    }
}

fn upsert(on: Vec<String>) -> Merge {
    Merge {
        on,
        update_matched: When::Always,
        insert_unmatched: true,
        delete_missing: When::Never,
        use_index: true,
        bypasses_real_time: false,
        timeout: None,
    }
}

fn rows_of(Batches { schema, mut rows }: Batches) -> Rows {
    let batches = std::iter::from_fn(move || compute(|| rows.next()));
    Rows { schema, batches: stream::iter(batches).boxed() }
}
