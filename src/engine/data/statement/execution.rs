//! Plans a query, finds memory for it, and starts it.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::SchemaProvider;
use datafusion::common::metadata::ScalarAndMetadata;
use datafusion::common::{ParamValues, ScalarValue};
use datafusion::execution::context::SQLOptions;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream;
use datafusion::prelude::SessionConfig;
use datafusion::sql::planner::{PlannerContext, SqlToRel};
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt};

use super::context::Context;
use super::failure::failure;
use super::outline::Listing;
use super::size::Size;
use super::sources::{Opened, Opener, for_clients, schema_for_clients};
use super::{Name, Select, Sources, spelling, text, yielding};
use crate::data::extent::{batch_rows, for_pages};
use crate::data::{Error, Result, Rows, sort, sql};
use crate::error_text::is_pool_exhausted;
use crate::memory::{MIB, Need, Operation};

const VIEWS: [&str; 4] = ["tables", "columns", "schemata", "views"];
/// What a sort sets aside for merging, and a little to sort in.
const LEAST_KEPT_BYTES: u64 = 12 * MIB;

/// The values for a statement's placeholders, as one row. They are decoded on the engine's threads.
type Parameters = BoxFuture<'static, Result<Option<RecordBatch>>>;

/// A query, with what it may read.
pub struct Query {
    pub select: Select,
    pub sources: Sources,
    pub parameters: Parameters,
}

pub(super) struct Planned {
    operation: Arc<Operation>,
    state: SessionState,
    tables: HashMap<Name, Arc<Opened>>,
    plan: LogicalPlan,
    planning_bytes: u64,
    /// It has placeholders, and no values for them.
    is_unbound: bool,
}

impl Planned {
    pub(super) async fn new(query: Query, opener: &Opener) -> Result<Self> {
        let Query { mut select, sources, parameters } = query;
        let operation = Operation::current()?;
        operation.leave_the_workers().await;
        let parameters = parameters.await?;
        let mut tables: HashMap<Name, Arc<Opened>> = HashMap::new();
        for (name, table) in &sources.named {
            // Under any of its names, a table is read at one version.
            let known =
                sources.named.iter().find(|it| it.1 == *table).and_then(|it| tables.get(&it.0));
            let opened = match known {
                Some(opened) => Arc::clone(opened),
                None => Arc::new(opener.open(table).await?),
            };
            tables.insert(name.clone(), opened);
        }
        let mut views = HashMap::new();
        if select.listing != Listing::Nothing {
            let schema = opener.information_schema(&sources.listed, select.listing).await?;
            for name in VIEWS {
                views.extend(schema.table(name).await.map_err(failure)?.map(|it| (name, it)));
            }
        }
        let given = parameters.iter().map(|it| it.get_array_memory_size() as u64).sum::<u64>();
        let planning_bytes = select.planning_bytes + given;
        operation.reserve(Need::of(planning_bytes)).await;

        let providers = tables.values().map(|it| &it.provider).chain(views.values());
        let schemas: Vec<_> = providers.map(|it| it.schema()).collect();
        let columns = schemas.iter().flat_map(|it| it.flattened_fields()).map(|it| it.name());
        spelling::respell(
            &mut select.tokens,
            tables.keys().flatten().chain(columns).map(String::as_str),
        );
        let is_unbound = parameters.is_none() && select.has_placeholders();

        let state = new_state(&operation)?;
        let context = Context { state: &state, tables: &tables, views };
        let statement = text::parse(select.tokens)?;
        let types = parameters.iter().flat_map(|it| it.schema_ref().fields()).cloned().map(Some);
        let mut scope = PlannerContext::new().with_prepare_param_data_types(types.collect());
        let planned =
            SqlToRel::new(&context).sql_statement_to_plan_with_context(statement, &mut scope);
        let mut plan = planned.map_err(failure)?;
        let reads_only = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false);
        reads_only.with_allow_statements(false).verify_plan(&plan).map_err(failure)?;
        if let Some(row) = &parameters {
            plan = plan.replace_params_with_values(&values_in(row)?).map_err(failure)?;
        }
        // The optimiser makes what this refuses.
        Size::of(&plan, &tables, &operation.budget)?;
        if !is_unbound {
            // A client that has left is noticed only at an await.
            tokio::task::yield_now().await;
            plan = state.optimize(&plan).map_err(failure)?;
        }
        Ok(Self { operation, state, tables, plan, planning_bytes, is_unbound })
    }

    pub(super) fn schema(&self) -> SchemaRef {
        schema_for_clients(Arc::clone(self.plan.schema().inner()))
    }

    pub(super) fn version(&self) -> u64 {
        let datasets = self.tables.values().filter_map(|it| it.dataset.as_ref());
        datasets.map(|it| it.version_id()).max().unwrap_or(0)
    }

    pub(super) async fn run(&self) -> Result<Rows> {
        if self.is_unbound {
            return Err(Error::invalid("the statement has placeholders; pass parameters for them"));
        }
        let (operation, budget) = (&self.operation, &self.operation.budget);
        let size = Size::of(&self.plan, &self.tables, budget)?;
        let rows = batch_rows(budget.batch_bytes(), size.cost.row_bytes);
        let (mut bytes, mut read, mut most_rows) = (self.planning_bytes, 0_u64, 1);
        for (table, scanned) in &size.scans {
            bytes += budget.for_scan(*scanned);
            if let Some(dataset) = &table.dataset {
                bytes += for_pages(dataset, *scanned, budget.read_ahead_bytes()).await;
            }
            (read, most_rows) = (read.saturating_add(*scanned), most_rows.max(table.rows));
        }
        let pool = budget.before_spilling();
        if size.keeps_rows {
            bytes += read.saturating_mul(4).clamp(LEAST_KEPT_BYTES, pool);
        }
        let bytes = bytes.saturating_add(size.cost.with_batches_of(rows.min(most_rows))?);
        operation.reserve(Need::of(bytes)).await;

        let shortage = |error: &Error| is_pool_exhausted(&error.message);
        let begun = match operation.alone_if_need_be(|| self.begin(rows, pool, false)).await {
            Err(error) if shortage(&error) => {
                operation.reserve(Need::ALL).await;
                self.begin(rows, 2 * pool, true).await
            }
            begun => begun,
        };
        let refusal = budget.refusal("the query keeps more rows at once than can spill to disk");
        let explain = move |error| if shortage(&error) { Error::invalid(&*refusal) } else { error };
        let Rows { schema, batches } = begun.map_err(&explain)?;
        Ok(Rows { schema, batches: batches.map_err(explain).boxed() })
    }

    /// A hash join is quicker than one by sorting, but cannot spill.
    async fn begin(&self, batch_rows: u64, pool: u64, joins_by_sorting: bool) -> Result<Rows> {
        let runtime =
            RuntimeEnvBuilder::new().with_memory_pool(Arc::new(FairSpillPool::new(pool as usize)));
        let mut config = self.state.config().clone().with_batch_size(batch_rows as usize);
        if joins_by_sorting {
            // DataFusion considers such a join only for several partitions.
            config = config.with_target_partitions(2).with_round_robin_repartition(false);
            config.options_mut().optimizer.prefer_hash_join = false;
        }
        let state = SessionStateBuilder::new_from_existing(self.state.clone())
            .with_config(config)
            .with_runtime_env(runtime.build_arc().map_err(failure)?)
            .build();
        let plan = state.query_planner().create_physical_plan(&self.plan, &state).await;
        let plan = plan.and_then(sort::in_full_where_needed).and_then(yielding::with_pauses);
        let rows = plan.and_then(|it| execute_stream(it, state.task_ctx())).map_err(failure)?;
        let rows = for_clients(rows);
        Rows { schema: rows.schema(), batches: rows.map_err(failure).boxed() }.begun().await
    }
}

/// With Lance's functions, all of them under the budget.
fn new_state(operation: &Operation) -> Result<SessionState> {
    // One partition keeps a table's order and takes the least memory. Lance decodes in parallel.
    let mut config = SessionConfig::new()
        .with_target_partitions(1)
        .with_create_default_catalog_and_schema(false);
    let parser = &mut config.options_mut().sql_parser;
    parser.enable_ident_normalization = false;
    // Few clients read that type.
    parser.map_string_types_to_utf8view = false;
    let state = SessionStateBuilder::new_from_existing(sql::metered_state(&operation.budget));
    let mut state = state.with_config(config).build();
    state.register_function_rewrite(Arc::new(sql::ComparedByValue)).map_err(failure)?;
    Ok(state)
}

/// Each column is a placeholder's by its place and, unless that is a number, by its name.
fn values_in(row: &RecordBatch) -> Result<ParamValues> {
    let mut values = HashMap::new();
    for ((field, column), place) in row.schema_ref().fields().iter().zip(row.columns()).zip(1_u32..)
    {
        let value =
            ScalarAndMetadata::from(ScalarValue::try_from_array(column, 0).map_err(failure)?);
        if field.name().parse::<u64>().is_err() {
            values.insert(field.name().clone(), value.clone());
        }
        values.insert(place.to_string(), value);
    }
    Ok(ParamValues::Map(values))
}
