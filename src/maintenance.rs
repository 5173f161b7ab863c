//! When Lance tables are maintained.

#[derive(Clone, Debug)]
pub(crate) struct Policy {}
