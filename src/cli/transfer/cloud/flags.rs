//! What both commands take when the far side is a bucket.

use std::path::Path;

use super::access::Access;
use super::error::Error;
use super::namespace::Namespace;
use crate::cli::go_flags::Switch;

#[derive(Clone, clap::Args)]
#[group(id = "cloud")]
pub(in crate::cli::transfer) struct Flags {
    /// s3://: take only a table's current version, without its history, tags and branches
    #[arg(long, switch())]
    latest: Option<bool>,
    /// Copy objects as they are, even if they are tables or could be read as rows
    #[arg(long, switch())]
    objects: Option<bool>,
    /// Say how many files and bytes would be copied, and change nothing
    #[arg(long, switch())]
    dry_run: Option<bool>,
    /// Iceberg: export also the files that a table names outside its location
    #[arg(long, switch())]
    outside: Option<bool>,
    #[command(flatten)]
    pub(super) access: Access,
}

impl Flags {
    pub(super) fn takes_outside(&self) -> bool {
        self.outside == Some(true)
    }

    pub(super) fn is_latest(&self) -> bool {
        self.latest == Some(true)
    }

    pub(in crate::cli::transfer) fn is_objects(&self) -> bool {
        self.objects == Some(true)
    }

    pub(in crate::cli::transfer) fn is_dry(&self) -> bool {
        self.dry_run == Some(true)
    }

    /// For tables and rows in a folder.
    pub(in crate::cli::transfer) fn require_none(&self) -> Result<(), &'static str> {
        match self.is_latest() || self.is_objects() || self.access.is_given() {
            true => Err("-latest, -objects, -profile, -endpoint-url, -region and \
                         -no-sign-request are for s3://; leave them out"),
            false => Ok(()),
        }
    }

    pub(super) fn require_no_latest(&self) -> Result<(), String> {
        match self.is_latest() {
            true => Err("-latest is for tables, and these are plain objects; leave it out".into()),
            false => Ok(()),
        }
    }
}

#[derive(clap::Args)]
pub(in crate::cli::transfer) struct Catalog {
    /// The REST catalog to register exported tables in, or to import Iceberg tables from; its login is MINI_CATALOG_TOKEN or MINI_CATALOG_API_KEY
    #[arg(long, value_name = "URL")]
    pub(in crate::cli::transfer) catalog: Option<String>,
    /// Where in that catalog, with slashes between levels [default: at its top]
    #[arg(long, value_name = "NAMESPACE", requires = "catalog")]
    namespace: Option<String>,
    /// The warehouse of an Iceberg catalog
    #[arg(long, value_name = "NAME", requires = "catalog")]
    pub(super) warehouse: Option<String>,
}

impl Catalog {
    pub(super) fn namespace(&self) -> Result<Option<Namespace>, Error> {
        let path = self.namespace.as_deref().unwrap_or_default();
        self.catalog.as_ref().map(|url| Namespace::new(url, path)).transpose()
    }
}

/// `s3://bucket/path`.
pub(in crate::cli::transfer) struct Url {
    pub(super) bucket: String,
    /// As it was typed, since a key may be any text.
    pub(super) path: String,
}

impl Url {
    pub(in crate::cli::transfer) fn parse(text: &Path) -> Option<Self> {
        let (scheme, rest) = text.to_str()?.split_once("://")?;
        let is_s3 = ["s3", "s3a"].iter().any(|it| it.eq_ignore_ascii_case(scheme));
        Some(Self::of(rest)).filter(|it| is_s3 && !it.bucket.is_empty())
    }

    /// Of `bucket/path`.
    pub(super) fn of(text: &str) -> Self {
        let (bucket, path) = text.split_once('/').unwrap_or((text, ""));
        Self { bucket: bucket.to_owned(), path: path.to_owned() }
    }

    /// The last part of its path, or its bucket.
    pub(super) fn name(&self) -> &str {
        self.path.rsplit('/').find(|it| !it.is_empty()).unwrap_or(&self.bucket)
    }
}

impl std::fmt::Display for Url {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(format!("s3://{}/{}", self.bucket, self.path).trim_end_matches('/'))
    }
}
