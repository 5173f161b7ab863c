//! Finds what canned ACLs open to a request. None opens a key that is set aside for tables, and
//! whatever cannot be looked up is closed.

use std::sync::Arc;

use super::needs::PUT;
use mini_api_common::Services;
use mini_auth::{Grant, Opening, Permission};
use mini_catalog::Catalog;
use mini_store::{self as store, Acl, Attributes, BucketName, VersionId, Versioning};
use mini_util::task::blocking;

/// What a request does that an ACL may allow, beside listing its bucket.
pub(crate) struct Asked<'a> {
    pub(crate) bucket: &'a BucketName,
    pub(crate) read: Option<(&'a BucketName, &'a str, Option<VersionId>)>,
    /// A key, and the upload to it that the request goes on with.
    pub(crate) written: Option<(&'a str, Option<&'a str>)>,
}

pub(crate) async fn openings(
    services: &Arc<Services>,
    grant: &Grant,
    Asked { bucket, read, written }: Asked<'_>,
) -> Vec<Opening> {
    let catalog = &services.catalog;
    let mut openings = Vec::from_iter(to_list(catalog, bucket));
    if let Some((bucket, key, version)) = read {
        openings.extend(look_up(services, bucket, key, version).await);
    }
    if let Some((key, upload)) = written
        && of_bucket(catalog, bucket) == Acl::PublicReadWrite
        && grant.authorize(PUT, bucket, key).is_err()
    {
        let (services, bucket) = (Arc::clone(services), bucket.clone());
        let (key, upload) = (key.to_owned(), upload.map(str::to_owned));
        openings.extend(blocking(move || to_create(&services, &bucket, key, upload)).await);
    }
    openings
}

pub(crate) fn of_bucket(catalog: &Catalog, bucket: &BucketName) -> Acl {
    catalog.settings().of_bucket(bucket).map_or(Acl::Private, |it| it.in_force(it.acl))
}

/// What an object's ACL amounts to.
pub(crate) fn of_object(
    catalog: &Catalog,
    bucket: &BucketName,
    key: &str,
    object: &Attributes,
) -> Acl {
    let acl = catalog.settings().of_bucket(bucket).map_or(Acl::Private, |it| it.acl_of(object));
    if acl.is_private() || is_tables(catalog, bucket, key) { Acl::Private } else { acl }
}

fn is_tables(catalog: &Catalog, bucket: &BucketName, key: &str) -> bool {
    catalog.needs().is_tables(bucket, key).unwrap_or(true)
}

pub(crate) fn to_list(catalog: &Catalog, bucket: &BucketName) -> Option<Opening> {
    opening(catalog, bucket, of_bucket(catalog, bucket), Permission::List)
}

pub(crate) fn to_read(
    catalog: &Catalog,
    bucket: &BucketName,
    key: &str,
    object: &Attributes,
) -> Option<Opening> {
    opening(
        catalog,
        bucket,
        of_object(catalog, bucket, key, object),
        Permission::Read(key.to_owned()),
    )
}

/// Provisional: [`versions`](super::versions) asks again of the version that it opens.
async fn look_up(
    Services { store, catalog, .. }: &Services,
    bucket: &BucketName,
    key: &str,
    version: Option<VersionId>,
) -> Option<Opening> {
    // In a bucket that has no public ACL, a stranger causes no work in the store.
    catalog
        .settings()
        .of_bucket(bucket)
        .filter(|it| it.acl_epoch.is_some() || !it.acl.is_private())?;
    match store.versions().get(bucket, key, version).await {
        Ok(object) => to_read(catalog, bucket, key, &object.info.attributes),
        // Whoever may list the bucket may learn that.
        Err(error) if is_absence(&error) && !is_tables(catalog, bucket, key) => {
            opening(catalog, bucket, of_bucket(catalog, bucket), Permission::Read(key.to_owned()))
        }
        Err(_) => None,
    }
}

/// As on AWS, `WRITE` replaces nobody's object and joins nobody's upload. Blocks.
fn to_create(
    Services { store, catalog, .. }: &Services,
    bucket: &BucketName,
    key: String,
    upload: Option<String>,
) -> Option<Opening> {
    let is_absent =
        |id| store.versions().get(bucket, &key, id).wait().is_err_and(|it| is_absence(&it));
    let is_free = match upload {
        Some(id) => store.uploads().get(bucket, &key, &id).ok()?.attributes.is_by_guest,
        None => is_absent(None),
    };
    // While versioning is suspended, a write replaces the null version even behind a marker.
    let is_suspended = store.versions().mode(bucket) == Some(Versioning::Suspended);
    let is_allowed = is_free
        && (!is_suspended || is_absent(Some(VersionId::Null)))
        && !is_tables(catalog, bucket, &key)
        && !catalog.needs().is_needed_now(bucket, &key).ok()?;
    is_allowed.then(|| opening(catalog, bucket, Acl::PublicReadWrite, Permission::Create(key)))?
}

fn is_absence(error: &store::Error) -> bool {
    use store::Error::{DeleteMarker, NoSuchKey, NoSuchVersion};
    matches!(error, NoSuchKey(_) | NoSuchVersion(..) | DeleteMarker { .. })
}

/// `acl` is in force.
fn opening(
    catalog: &Catalog,
    bucket: &BucketName,
    acl: Acl,
    permission: Permission,
) -> Option<Opening> {
    let is_restricted =
        || catalog.settings().of_bucket(bucket).is_some_and(|it| it.is_restricted());
    (!acl.is_private()).then(|| Opening {
        bucket: bucket.to_string(),
        permission,
        is_for_anyone: acl.is_for_anyone() && !is_restricted(),
    })
}
