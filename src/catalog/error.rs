use super::{Format, NamespaceId, TableId};
use crate::auth::Denied;
use crate::store::{self, BucketName};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("there is no {} {}; create it first", .0.noun(), .0)]
    NoSuchNamespace(NamespaceId),
    #[error("{} {} exists already", .0.noun(), .0)]
    NamespaceExists(NamespaceId),
    #[error("{} {} is not empty: {}", .0.noun(), .0, .1)]
    NamespaceNotEmpty(NamespaceId, String),
    #[error("there is no table {0}")]
    NoSuchTable(TableId),
    #[error("table {0} exists already")]
    TableExists(TableId),
    /// The doors add the endpoint that serves `found`.
    #[error("{what} has the format {found}")]
    WrongFormat { what: String, found: Format },
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Denied(#[from] Denied),
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error("the catalog's database failed: {0}")]
    Database(#[from] rusqlite::Error),
}

impl Error {
    pub(super) fn no_such_bucket(bucket: &BucketName) -> Self {
        Self::NoSuchNamespace(NamespaceId::of_bucket(bucket.clone()))
    }
}
