//! Versions, tags and branches.

use std::collections::BTreeMap;

use lance::Dataset;
use lance::dataset::refs::{BranchContents, Ref, check_valid_branch};

use super::{Error, Fault, Result};

/// With neither part, the latest version of the main branch.
#[derive(Default)]
pub(crate) struct Revision {
    pub(crate) branch: Option<String>,
    pub(crate) version: Option<u64>,
}

impl Revision {
    pub(super) async fn check_out(&self, main: Dataset) -> Result<Dataset> {
        let branch = self.branch.as_deref().filter(|name| *name != "main");
        if branch.is_none() && self.version.is_none_or(|it| it == main.version_id()) {
            return Ok(main);
        }
        if let Some(name) = branch {
            check_valid_branch(name)?;
            main.branches().get(name).await?;
        }
        match (main.checkout_version((branch, self.version)).await, self.version) {
            (
                Err(lance::Error::DatasetNotFound { .. } | lance::Error::NotFound { .. }),
                Some(version),
            ) => Err(Error::new(
                Fault::NoSuchVersion,
                format!("there is no version {version}; list the versions to see which remain"),
            )),
            (dataset, _) => Ok(dataset?),
        }
    }
}

fn reference_to(dataset: &Dataset) -> Ref {
    Ref::Version(dataset.manifest().branch.clone(), Some(dataset.version_id()))
}

/// Commits the version that `dataset` is at as the newest one, and returns its new number.
pub(crate) async fn restore(mut dataset: Dataset) -> Result<u64> {
    dataset.restore().await?;
    Ok(dataset.version_id())
}

/// Names the version that `dataset` is at.
pub(crate) async fn create_tag(dataset: Dataset, name: String) -> Result<()> {
    dataset.tags().create(&name, reference_to(&dataset)).await.map_err(|error| match error {
        lance::Error::RefConflict { .. } => Error::new(
            Fault::TagExists,
            format!("tag {name:?} already exists; update it, or choose another name"),
        ),
        error => error.into(),
    })
}

pub(crate) async fn update_tag(dataset: Dataset, name: String) -> Result<()> {
    Ok(dataset.tags().update(&name, reference_to(&dataset)).await?)
}

pub(crate) async fn delete_tag(dataset: Dataset, name: String) -> Result<()> {
    Ok(dataset.tags().delete(&name).await?)
}

pub(crate) async fn branches(dataset: Dataset) -> Result<BTreeMap<String, BranchContents>> {
    Ok(dataset.list_branches().await?.into_iter().collect())
}

/// Starts a branch from the version that `dataset` is at.
pub(crate) async fn create_branch(mut dataset: Dataset, name: String) -> Result<()> {
    check_valid_branch(&name)?;
    let exists = || {
        let message = format!("branch {name:?} already exists; delete it, or choose another name");
        Error::new(Fault::BranchExists, message)
    };
    if dataset.branches().get(&name).await.is_ok() {
        return Err(exists());
    }
    match dataset.create_branch(&name, reference_to(&dataset), None).await {
        Err(lance::Error::RefConflict { .. } | lance::Error::DatasetAlreadyExists { .. }) => {
            Err(exists())
        }
        created => Ok(created.map(drop)?),
    }
}

pub(crate) async fn delete_branch(mut dataset: Dataset, name: String) -> Result<()> {
    check_valid_branch(&name)?;
    dataset.branches().get(&name).await?;
    dataset.delete_branch(&name).await.map_err(|error| match error {
        // Another branch or a tag depends on it, which no retry will change.
        lance::Error::RefConflict { message } => Error::invalid(message),
        error => error.into(),
    })
}
