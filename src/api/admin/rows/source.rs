//! One version of a Lance table, as addresses name it.

use std::time::Duration;

use http::StatusCode;
use lance::Dataset;

use crate::error::{Error, Result};
use crate::visit::{Visit, table_id};
use crate::{html, lookup};
use mini_api_common::lenders;
use mini_auth::Grant;
use mini_catalog::{Kind, Table};
use mini_engine::data::history::Revision;
use mini_engine::data::{self, Class, DataTable};
use mini_util::task::within;

pub(super) const TIME_LIMIT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(super) struct Source {
    pub(super) table: Table,
    /// Empty for the main one.
    pub(super) branch: String,
    /// Without one, the latest.
    pub(super) version: Option<u64>,
}

impl Source {
    pub(super) async fn find(visit: &Visit, id: &str, branch: &str, version: &str) -> Result<Self> {
        let (id, version) = (table_id(id)?, number("version", version)?);
        let table =
            visit.clone().run(move |visit| lookup::table(&visit.services.catalog, &id)).await?;
        lenders::admit(&visit.services, &Grant::unrestricted(), &table.location).await?;
        Ok(Self { table, branch: branch.to_owned(), version })
    }

    pub(super) fn is_lance(&self) -> bool {
        self.table.kind == Kind::LanceTable
    }

    pub(super) async fn read<T: Send + 'static, F: Future<Output = data::Result<T>> + Send>(
        &self,
        visit: &Visit,
        work: impl FnOnce(Dataset) -> F + Send + 'static,
    ) -> data::Result<T> {
        let branch = Some(self.branch.clone()).filter(|it| !it.is_empty());
        let table = DataTable::new(&visit.services.engine, &self.table.location);
        let read = within(TIME_LIMIT, table.run(Revision { branch, version: self.version }, work));
        let too_slow = format!("it takes over {TIME_LIMIT:?}; build an index, or run it in Python");
        read.await.unwrap_or_else(|| Err(data::Error::invalid(too_slow)))
    }

    pub(super) fn bytes_url(&self, column: &str, row: u64, piece: usize) -> String {
        let (row, piece) = (row.to_string(), piece.to_string());
        self.url("/table/value/bytes", &[("column", column), ("row", &row), ("piece", &piece)])
    }

    /// An address at this version.
    pub(super) fn url(&self, path: &str, more: &[(&str, &str)]) -> String {
        let (id, version) = (self.table.id.to_string(), self.version.map(|it| it.to_string()));
        let own = [
            ("id", &*id),
            ("branch", &self.branch),
            ("version", version.as_deref().unwrap_or_default()),
        ];
        html::url(path, &[&own, more].concat())
    }
}

/// A form's field, which may be blank.
pub(super) fn number(name: &'static str, text: &str) -> Result<Option<u64>> {
    let parsed = Some(text.trim()).filter(|it| !it.is_empty()).map(str::parse).transpose();
    parsed.map_err(|_| {
        Error::invalid(format!("the {name} must be a whole number, not {text:.40?}")).at(name)
    })
}

impl From<data::Error> for Error {
    fn from(data::Error { class, message }: data::Error) -> Self {
        let status = match class {
            Class::Internal => StatusCode::INTERNAL_SERVER_ERROR,
            Class::DiskFull => StatusCode::INSUFFICIENT_STORAGE,
            Class::NoSuchVersion | Class::NoSuchBranch | Class::Dropped => StatusCode::NOT_FOUND,
            Class::Conflict | Class::TableExists => StatusCode::CONFLICT,
            _ => StatusCode::BAD_REQUEST,
        };
        Self::new(status, message)
    }
}
