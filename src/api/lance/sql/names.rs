//! SQL's names for tables, and which of them a caller may reach.
//!
//! A catalog is a bucket, and a schema is a namespace with its levels joined by `$`.

use std::sync::Arc;

use http::request::Parts;

use crate::call::split;
use crate::error::{Code, Error, Result};
use mini_api_common::policy::{READING, WRITING};
use mini_api_common::{Context, lenders};
use mini_auth::{Action, Need};
use mini_catalog::{self as catalog, Kind, NamespaceId, Paging, Subject, Table, TableId};
use mini_engine::data::statement::Listed;
use mini_http::header;
use mini_util::task::blocking;

/// LanceDB's name for the root of a database.
const ROOT: &str = "public";

#[derive(Clone)]
pub(super) struct Caller {
    pub(super) context: Arc<Context>,
    /// The schema of a name that has none.
    default_schema: String,
}

impl Caller {
    pub(super) fn new(context: &Arc<Context>, parts: &Parts) -> Self {
        let default_schema = header(&parts.headers, "namespace-path").unwrap_or(ROOT).to_owned();
        Self { context: Arc::clone(context), default_schema }
    }

    /// Runs `work` on a thread that may block, as the rest of these methods do.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let this = self.clone();
        blocking(move || work(&this)).await
    }

    pub(super) fn find(&self, name: &[String], action: Action) -> Result<Table> {
        let scope = self.context.operation.entry();
        let (above, schema, table) = match name {
            [table] if !scope.is_empty() => (scope, &*self.default_schema, table),
            [bucket, table] if scope.is_empty() => (std::slice::from_ref(bucket), ROOT, table),
            [schema, table] => (scope, &**schema, table),
            [bucket, schema, table] => (std::slice::from_ref(bucket), &**schema, table),
            _ => {
                return Err(Error::new(
                    Code::TableNotFound,
                    format!(
                        "the table {:.255} needs its bucket: write bucket.table or \
                         bucket.namespace.table, or send the bucket as the header `database`",
                        name.join(".")
                    ),
                ));
            }
        };
        let id_in = |schema: &str| {
            let levels = split(&[schema.replace('.', "$")], "$");
            TableId::from_parts(&[above, &levels, std::slice::from_ref(table)].concat())
        };
        if schema != ROOT {
            return self.get(&id_in(schema)?, action);
        }
        // LanceDB sends the same for a namespace that really has that name.
        let (in_root, below) = (id_in("")?, id_in(ROOT)?);
        match self.get(&below, Action::Read) {
            Err(_) => self.get(&in_root, action),
            Ok(_) if self.get(&in_root, Action::Read).is_err() => self.get(&below, action),
            Ok(_) => Err(Error::invalid(format!(
                "both {in_root} and {below} have that name. Write the schema as \"$\" for the \
                 first, or as \"${ROOT}\" for the second"
            ))),
        }
    }

    fn get(&self, id: &TableId, action: Action) -> Result<Table> {
        let context = self.context.decide(actions_for(action), [Subject::Table(id.clone())])?;
        let get = |kind| context.catalog().tables().get(&context.grant, action, kind, id).wait();
        let table =
            get(Kind::LanceTable).or_else(|error| match (error, get(Kind::IcebergTable)) {
                (catalog::Error::WrongFormat { .. }, iceberg) | (_, iceberg @ Ok(_)) => iceberg,
                (error, Err(_)) => Err(error),
            })?;
        lenders::admit(&context.services, &context.grant, &table.location).wait()?;
        Ok(table)
    }

    /// The tables in the client's database, or else in every bucket, that it may list and read.
    pub(super) fn list(&self) -> Result<Vec<Listed>> {
        let scope = self.context.operation.entry();
        let top = (!scope.is_empty()).then(|| NamespaceId::from_parts(scope)).transpose()?;
        let mut listed = Vec::new();
        for kind in [Kind::LanceTable, Kind::IcebergTable] {
            let page = self
                .context
                .decide(&["ListTables"], top.clone().map(Subject::Namespace))
                .and_then(|it| {
                    let only_written = kind == Kind::LanceTable;
                    it.catalog().tables().list_all(
                        &it.grant,
                        kind,
                        top.as_ref(),
                        only_written,
                        Paging::ALL,
                    )
                });
            let tables = match page {
                Err(
                    catalog::Error::Denied(_)
                    | catalog::Error::WrongFormat { .. }
                    | catalog::Error::NoSuchNamespace(_),
                ) => continue,
                page => page?.items,
            };
            let readable = tables.into_iter().filter(|it| may(&self.context, Action::Read, it));
            listed.extend(
                readable.map(|table| Listed { schema: schema_of(&table.id.namespace), table }),
            );
        }
        Ok(listed)
    }
}

/// Under the caller's rights and the table's policies.
pub(super) fn may(context: &Context, action: Action, Table { id, location, .. }: &Table) -> bool {
    context.decide(actions_for(action), [Subject::Table(id.clone())]).is_ok_and(|it| {
        it.grant.authorize(Need::all_under(action), &location.bucket, &location.dir()).is_ok()
    })
}

fn actions_for(action: Action) -> &'static [&'static str] {
    if action == Action::Write { WRITING } else { READING }
}

fn schema_of(namespace: &NamespaceId) -> String {
    match &*namespace.levels().collect::<Vec<_>>().join("$") {
        "" => ROOT.to_owned(),
        ROOT => format!("${ROOT}"),
        joined => joined.to_owned(),
    }
}
