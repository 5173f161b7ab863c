//! Lance's errors, sorted by what the caller can do about them.

use std::error::Error as StdError;

use datafusion::error::DataFusionError;

use crate::engine::plain_message;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    Invalid,
    Unsupported,
    SchemaMismatch,
    /// The table is only declared.
    Unwritten,
    TableExists,
    NoSuchColumn,
    NoSuchVersion,
    NoSuchIndex,
    IndexExists,
    NoSuchTag,
    TagExists,
    NoSuchBranch,
    BranchExists,
    /// Another writer got there first, and nothing was committed.
    Conflict,
    Internal,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Error {
    pub(crate) fault: Fault,
    pub(crate) message: String,
}

impl Error {
    pub(crate) fn new(fault: Fault, message: impl Into<String>) -> Self {
        Self { fault, message: message.into() }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(Fault::Invalid, message)
    }
}

impl From<lance::Error> for Error {
    fn from(error: lance::Error) -> Self {
        Self::new(fault_of(&error), plain_message(&error))
    }
}

impl From<arrow::error::ArrowError> for Error {
    fn from(error: arrow::error::ArrowError) -> Self {
        lance::Error::from(error).into()
    }
}

fn fault_of(error: &lance::Error) -> Fault {
    use lance::Error as E;
    match error {
        E::InvalidInput { .. }
        | E::InvalidRef { .. }
        | E::Unprocessable { .. }
        | E::Schema { .. }
        | E::Index { .. }
        // A cast or a division that fails on some row.
        | E::Arrow { .. }
        | E::Execution { .. } => Fault::Invalid,
        E::NotSupported { .. } => Fault::Unsupported,
        E::SchemaMismatch { .. } => Fault::SchemaMismatch,
        E::DatasetAlreadyExists { .. } => Fault::TableExists,
        E::FieldNotFound { .. } => Fault::NoSuchColumn,
        E::VersionNotFound { .. } => Fault::NoSuchVersion,
        E::IndexNotFound { .. } => Fault::NoSuchIndex,
        E::RefNotFound { message } if message.starts_with("tag") => Fault::NoSuchTag,
        E::RefNotFound { .. } => Fault::NoSuchBranch,
        E::CommitConflict { .. }
        | E::RetryableCommitConflict { .. }
        | E::IncompatibleTransaction { .. }
        | E::TooMuchWriteContention { .. }
        | E::RefConflict { .. } => Fault::Conflict,
        E::Shared { source } => fault_of(source),
        E::External { source } | E::IO { source, .. } | E::Wrapped { error: source, .. } => {
            fault_within(&**source)
        }
        _ => Fault::Internal,
    }
}

/// An error that crossed DataFusion comes back wrapped, perhaps several times.
fn fault_within(error: &(dyn StdError + 'static)) -> Fault {
    if let Some(error) = error.downcast_ref::<lance::Error>() {
        return fault_of(error);
    }
    match error.downcast_ref::<DataFusionError>() {
        Some(
            DataFusionError::Plan(_)
            | DataFusionError::SQL(..)
            | DataFusionError::SchemaError(..)
            | DataFusionError::Execution(_),
        ) => Fault::Invalid,
        _ => error.source().map_or(Fault::Internal, fault_within),
    }
}
