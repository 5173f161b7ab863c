//! The `lance` crate, inside the process.

use crate::catalog::Catalog;
use crate::settings::Settings;
use crate::store::Store;

#[derive(Debug, thiserror::Error)]
pub(crate) enum StartError {}

pub(crate) struct Engine {}

impl Engine {
    pub(crate) fn start(_: &Settings, _: &Store, _: &Catalog) -> Result<Self, StartError> {
        Ok(Self {})
    }

    pub(crate) fn stop(&self) {}
}
