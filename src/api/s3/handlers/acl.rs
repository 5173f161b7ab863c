//! Reading and setting canned ACLs. [`acls`] finds what they open.

use axum::response::Response;

use super::buckets::owner;
use super::settings;
use crate::access::{acls, rights, versions};
use crate::call::{Call, Reply};
use crate::wire::document::Document;
use crate::wire::error::{S3Result, s3_error};
use crate::wire::headers::with_version_id;
use crate::wire::{acl, xml};
use mini_auth::Facts;
use mini_catalog::BucketSettings;
use mini_store::{Acl, BucketName};
use mini_util::task::Work;

/// As on AWS, a reply has the ACL that is in force, whatever is stored.
pub(crate) fn get_of_bucket(call: &Call, _: &Document) -> Reply {
    let settings = settings::of(call)?;
    xml::reply(&acl::document(settings.in_force(settings.acl), owner()))
}

pub(crate) fn get_of_object(call: &Call, _: &Document) -> Reply {
    let ((bucket, key), info) = (call.resource()?, versions::info(call)?);
    let in_force = acls::of_object(&call.services.catalog, bucket, key, &info.attributes);
    Ok(with_version_id(xml::reply(&acl::document(in_force, owner()))?, info.version))
}

pub(crate) fn put_of_bucket(call: &Call, document: &Document) -> Reply {
    call.store().buckets().require(call.bucket()?)?;
    let asked = asked(call, document)?;
    if let Some(informed) = call.grant.knowing(|facts| describe(facts, asked, document)) {
        call.operation.authorize_in_storage(&informed)?;
    }
    settings::change(call, |settings| {
        require_enabled(settings)?;
        require_allowed(call, settings, asked)?;
        settings.acl = asked;
        Ok(())
    })
}

pub(crate) fn put_of_object(call: &Call, document: &Document) -> Reply {
    let (settings, asked) = (settings::of(call)?, asked(call, document)?);
    require_enabled(&settings)?;
    require_allowed(call, &settings, asked)?;
    let epoch = epoch_for(call, call.bucket()?, asked).wait()?;
    let id = versions::amend(
        call,
        |facts| describe(facts, asked, document),
        |grant, attributes| {
            if !asked.is_private() {
                rights::require_to_publish(call, grant)?;
            }
            (attributes.acl, attributes.acl_epoch) = (asked, epoch);
            Ok(())
        },
    )?;
    Ok(with_version_id(Response::default(), id))
}

/// The ACL that a write gives its object.
pub(crate) fn of_write(call: &Call) -> S3Result<Acl> {
    let asked = acl::given(&call.headers)?.unwrap_or_default();
    if !asked.is_private() {
        require_allowed(call, &call.settings().unwrap_or_default(), asked)?;
    }
    Ok(asked)
}

/// What an object must bear for `acl` to count. The bucket must exist.
pub(crate) fn epoch_for(
    call: &Call,
    bucket: &BucketName,
    acl: Acl,
) -> Work<mini_catalog::Result<Option<i64>>> {
    match acl.is_private() {
        true => Work::Done(Ok(None)),
        false => call.services.catalog.settings().acl_epoch(bucket),
    }
}

/// A bucket's ACL must be private before its ownership can disable ACLs.
pub(crate) fn require_fit_for_ownership(settings: &BucketSettings) -> S3Result<()> {
    if settings.disables_acls() && !settings.acl.is_private() {
        return Err(s3_error!(
            InvalidBucketAclWithObjectOwnership,
            "BucketOwnerEnforced does not go with the bucket ACL {}; make that private",
            settings.acl.name()
        ));
    }
    Ok(())
}

fn asked(call: &Call, document: &Document) -> S3Result<Acl> {
    match (acl::given(&call.headers)?, document.is_empty()) {
        (Some(canned), true) => Ok(canned),
        (Some(_), false) => Err(s3_error!(
            UnexpectedContent,
            "give {} or grants in the body, not both",
            acl::HEADER
        )),
        (None, _) => acl::of_document(&document.parse(&call.headers)?),
    }
}

/// A policy that denies a canned ACL denies its grants in a body too.
fn describe(facts: &mut Facts, asked: Acl, document: &Document) {
    if !document.is_empty() {
        facts.forget("s3:x-amz-acl");
        facts.add("s3:x-amz-acl", asked.name());
    }
}

fn require_enabled(settings: &BucketSettings) -> S3Result<()> {
    if settings.disables_acls() {
        return Err(s3_error!(
            AccessControlListNotSupported,
            "this bucket's ownership is BucketOwnerEnforced, so it takes no ACLs; give access with \
             a bucket policy, or set the ownership ObjectWriter"
        ));
    }
    Ok(())
}

fn require_allowed(call: &Call, settings: &BucketSettings, asked: Acl) -> S3Result<()> {
    if asked.is_private() {
        return Ok(());
    }
    require_enabled(settings)?;
    if settings.blocks().blocks_acls {
        return Err(s3_error!(
            AccessDenied,
            "this bucket's public access block has BlockPublicAcls; leave out the public ACL"
        ));
    }
    let (bucket, key) = call.resource()?;
    if call.services.catalog.needs().is_tables(bucket, key)? {
        return Err(s3_error!(
            AccessControlListNotSupported,
            "s3://{bucket}/{key} is set aside for tables, which no ACL opens; leave out the public \
             ACL, and give access with a bucket policy"
        ));
    }
    Ok(())
}
