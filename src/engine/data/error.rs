//! Lance's errors, sorted by what the caller can do about them.

use std::error::Error as StdError;

use datafusion::error::DataFusionError;

use crate::messages::{io_failure, plain_message};
use crate::{Operation, error_text};
use mini_store as store;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Class {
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
    Dropped,
    /// A drop has fenced the table, but is not recorded yet.
    BeingDropped,
    DiskFull,
    Internal,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub class: Class,
    pub message: String,
}

impl Error {
    pub fn new(class: Class, message: impl Into<String>) -> Self {
        Self { class, message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Class::Invalid, message)
    }

    pub(super) fn of_spill(error: std::io::Error) -> Self {
        Self::of_io("spill to", "a temporary file", error)
    }

    pub(super) fn of_io(action: &'static str, what: &str, source: std::io::Error) -> Self {
        io_failure(action, what, source).into()
    }

    /// A full disk is the cause of whatever fails after it.
    pub(crate) fn or_disk_full(self, operation: &Operation) -> Self {
        operation.disk_full().map_or(self, |message| Self::new(Class::DiskFull, message))
    }

    /// Whether DataFusion ran out of its share of memory, or of room to spill to.
    pub(super) fn is_shortage(&self) -> bool {
        self.class == Class::DiskFull || error_text::is_pool_exhausted(&self.message)
    }
}

impl From<store::Error> for Error {
    fn from(error: store::Error) -> Self {
        Self::new(
            if error.is_disk_full() { Class::DiskFull } else { Class::Internal },
            error.to_string(),
        )
    }
}

impl From<lance::Error> for Error {
    fn from(error: lance::Error) -> Self {
        Self::from(&error)
    }
}

impl From<&lance::Error> for Error {
    fn from(error: &lance::Error) -> Self {
        let (class, message) = (class_of(error), plain_message(error));
        if error_text::is_outside_the_table(&message) {
            return Self::invalid(
                "a file lies outside the table, and the server reads only a table's own files. If \
                 it is a shallow clone, clone_table makes one of it that stands alone. For a blob \
                 that is a URL, store the bytes, or use lancedb.connect_namespace",
            );
        }
        if let Some(cause) = error_text::of_a_mount(&message) {
            return Self::invalid(cause);
        }
        match error_text::is_disk_full(&message) {
            true => Self::of_spill(rustix::io::Errno::NOSPC.into()),
            false => Self::new(class, message),
        }
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        lance::Error::from(error).into()
    }
}

impl From<arrow::error::ArrowError> for Error {
    fn from(error: arrow::error::ArrowError) -> Self {
        lance::Error::from(error).into()
    }
}

fn class_of(error: &lance::Error) -> Class {
    use lance::Error as E;
    match error {
        E::InvalidInput { .. }
        | E::InvalidRef { .. }
        | E::Unprocessable { .. }
        | E::Schema { .. }
        | E::Index { .. }
        // A cast or a division that fails on some row.
        | E::Arrow { .. }
        | E::Execution { .. } => Class::Invalid,
        E::NotSupported { .. } => Class::Unsupported,
        E::SchemaMismatch { .. } => Class::SchemaMismatch,
        E::DatasetAlreadyExists { .. } => Class::TableExists,
        E::FieldNotFound { .. } => Class::NoSuchColumn,
        E::VersionNotFound { .. } => Class::NoSuchVersion,
        E::IndexNotFound { .. } => Class::NoSuchIndex,
        E::RefNotFound { message } if error_text::is_about_a_tag(message) => Class::NoSuchTag,
        E::RefNotFound { .. } => Class::NoSuchBranch,
        E::CommitConflict { .. }
        | E::RetryableCommitConflict { .. }
        | E::IncompatibleTransaction { .. }
        | E::TooMuchWriteContention { .. }
        | E::RefConflict { .. } => Class::Conflict,
        E::Shared { source } => class_of(source),
        E::External { source } | E::IO { source, .. } | E::Wrapped { error: source, .. } => {
            fault_within(&**source)
        }
        _ => Class::Internal,
    }
}

/// An error that crossed DataFusion comes back wrapped, perhaps several times.
fn fault_within(error: &(dyn StdError + 'static)) -> Class {
    if let Some(error) = error.downcast_ref::<lance::Error>() {
        return class_of(error);
    }
    match error.downcast_ref::<DataFusionError>() {
        Some(
            DataFusionError::Plan(_)
            | DataFusionError::SQL(..)
            | DataFusionError::SchemaError(..)
            | DataFusionError::Execution(_),
        ) => Class::Invalid,
        _ => error.source().map_or(Class::Internal, fault_within),
    }
}
