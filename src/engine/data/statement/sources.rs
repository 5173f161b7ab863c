//! The tables that a statement may read, and their opening.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::information_schema::InformationSchemaProvider;
use datafusion::catalog::{CatalogProvider, CatalogProviderList, TableProvider};
use datafusion::catalog::{MemoryCatalogProvider, MemoryCatalogProviderList, MemorySchemaProvider};
use datafusion::datasource::empty::EmptyTable;
use datafusion::physical_plan::{EmptyRecordBatchStream, SendableRecordBatchStream};
use lance::Dataset;
use lance::dataset::scanner::DatasetRecordBatchStream;
use parking_lot::Mutex;

use super::failure::failure;
use super::outline::Listing;
use super::{Name, scan};
use crate::Operation;
use crate::data::extent::{Extent, LEAST_VARYING_BYTES, fixed_bytes};
use crate::data::history::Revision;
use crate::data::{self, Error, Result, real_time};
use crate::handle::{TableHandle, Tables};
use crate::iceberg::Current;
use crate::threads::compute;
use mini_catalog::{Kind, Table};

/// How many rows an Iceberg table is taken to have, for its share of memory.
const ICEBERG_ROWS: u64 = 1 << 20;

#[derive(Default)]
pub struct Sources {
    /// One for each of [`super::Select::tables`].
    pub named: Vec<(Name, Table)>,
    /// What `information_schema` shows.
    pub listed: Vec<Listed>,
}

pub struct Listed {
    /// SQL's name for its namespace.
    pub schema: String,
    pub table: Table,
}

/// A table at one version.
pub(super) struct Opened {
    pub(super) provider: Arc<dyn TableProvider>,
    pub(super) rows: u64,
    /// The bytes of a value in each column.
    pub(super) widths: HashMap<String, u64>,
    pub(super) dataset: Option<Dataset>,
}

pub(super) struct Opener {
    tables: Tables,
    operation: Arc<Operation>,
    handles: Mutex<Vec<TableHandle>>,
}

impl Opener {
    pub(super) fn new(tables: Tables, operation: Arc<Operation>) -> Self {
        Self { tables, operation, handles: Mutex::default() }
    }

    pub(super) async fn open(&self, table: &Table) -> Result<Opened> {
        let handle = self.tables.handle_within(&table.location, Arc::clone(&self.operation));
        self.handles.lock().push(handle.clone());
        let opened = async {
            let opened = self.open_through(&handle, table).await?;
            if let Some(dataset) = &opened.dataset {
                real_time::require_none(dataset).await?;
            }
            Ok(opened)
        };
        opened.await.map_err(|it: Error| Error::new(it.class, format!("{}: {it}", table.id)))
    }

    pub(super) async fn schema_of(&self, table: &Table) -> Option<SchemaRef> {
        let handle = self.tables.handle_within(&table.location, Arc::clone(&self.operation));
        let opened = self.open_through(&handle, table).await.ok()?;
        Some(schema_for_clients(opened.provider.schema()))
    }

    async fn open_through(&self, handle: &TableHandle, table: &Table) -> Result<Opened> {
        if table.kind != Kind::LanceTable {
            let current = compute(|| Current::load(&self.tables, table)).map_err(Error::invalid)?;
            let provider = scan::of_iceberg(current)?;
            let schema = provider.schema();
            let widths = schema.fields().iter().map(|it| {
                (it.name().clone(), fixed_bytes(it.data_type()).unwrap_or(LEAST_VARYING_BYTES))
            });
            return Ok(Opened {
                widths: widths.collect(),
                provider,
                rows: ICEBERG_ROWS,
                dataset: None,
            });
        }
        let dataset = data::at(&Revision::default(), handle.open_to_read().await).await?;
        let extent = Extent::of(&dataset);
        let widths = dataset.schema().fields.iter().map(|it| (it.name.clone(), extent.width([it])));
        Ok(Opened {
            provider: scan::of_lance(dataset.clone(), Arc::clone(&self.operation.budget)).await?,
            rows: extent.rows,
            widths: widths.collect(),
            dataset: Some(dataset),
        })
    }

    /// Its tables have no rows, and columns only if `listing` asks for those.
    pub(super) async fn information_schema(
        &self,
        listed: &[Listed],
        listing: Listing,
    ) -> Result<InformationSchemaProvider> {
        let catalogs = MemoryCatalogProviderList::new();
        for Listed { schema: namespace, table } in listed {
            let columns =
                if listing == Listing::Columns { self.schema_of(table).await } else { None };
            let empty = EmptyTable::new(columns.unwrap_or_else(|| Arc::new(Schema::empty())));
            let bucket = table.id.bucket();
            let catalog = catalogs.catalog(bucket).unwrap_or_else(|| {
                let new: Arc<dyn CatalogProvider> = Arc::new(MemoryCatalogProvider::new());
                catalogs.register_catalog(bucket.to_string(), Arc::clone(&new));
                new
            });
            let schema =
                catalog.schema(namespace).unwrap_or_else(|| Arc::new(MemorySchemaProvider::new()));
            schema.register_table(table.id.name().to_owned(), Arc::new(empty)).map_err(failure)?;
            catalog.register_schema(namespace, schema).map_err(failure)?;
        }
        Ok(InformationSchemaProvider::new(Arc::new(catalogs)))
    }

    pub(super) fn blame_drop(&self, error: Error) -> Error {
        self.handles.lock().iter().fold(error, |error, it| it.scope.blame_drop(error))
    }
}

/// Lance keeps some types, such as JSON, in a form that only its own functions read.
pub(super) fn for_clients(rows: SendableRecordBatchStream) -> SendableRecordBatchStream {
    DatasetRecordBatchStream::new(rows).into()
}

pub(crate) fn schema_for_clients(schema: SchemaRef) -> SchemaRef {
    for_clients(Box::pin(EmptyRecordBatchStream::new(schema))).schema()
}
