//! An object or one of its versions, as addresses and forms name it.

use maud::{Markup, html};
use serde::Deserialize;

use crate::error::{Error, Result};
use crate::html;
use crate::visit::Visit;
use mini_store::{BucketName, Object};

#[derive(Deserialize)]
pub(crate) struct Place {
    pub(super) bucket: String,
    pub(super) key: String,
    pub(super) version: Option<String>,
}

impl Place {
    pub(super) fn bucket(&self) -> Result<BucketName> {
        self.bucket.parse().map_err(Error::invalid)
    }

    pub(super) async fn open(&self, visit: &Visit) -> Result<Object> {
        let version =
            self.version.as_deref().map(str::parse).transpose().map_err(Error::invalid)?;
        Ok(visit.services.store.versions().get(&self.bucket()?, &self.key, version).await?)
    }

    pub(super) fn fields(&self) -> Vec<(&str, &str)> {
        let version = self.version.as_deref().map(|id| ("version", id));
        [("bucket", &*self.bucket), ("key", &self.key)].into_iter().chain(version).collect()
    }

    pub(super) fn url(&self, path: &str) -> String {
        html::url(path, &self.fields())
    }

    /// The button that copies this version to the top.
    pub(super) fn restoring(&self, visit: &Visit) -> Markup {
        let button = html! { button title="Copy this version to the top" { "Restore" } };
        html::form(visit, "/object/restore", html! { (html::hidden(&self.fields())) (button) })
    }
}
