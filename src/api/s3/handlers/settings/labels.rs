//! A bucket's tags and encryption, which are only stored and echoed, and its ownership.

use s3s::dto;

use super::without_content;
use crate::call::{Call, Reply};
use crate::handlers::acl::require_fit_for_ownership;
use crate::wire::document::Document;
use crate::wire::error::{S3Result, s3_error};
use crate::wire::{labels, tags, xml};
use mini_catalog::Encryption;

const OWNERSHIPS: [&str; 3] = ["BucketOwnerEnforced", "BucketOwnerPreferred", "ObjectWriter"];

pub(crate) fn get_tags(call: &Call, _: &Document) -> Reply {
    let (settings, bucket) = (super::of(call)?, call.bucket()?);
    if settings.tags.is_empty() {
        return Err(s3_error!(NoSuchTagSet, "bucket {bucket} has no tags"));
    }
    xml::reply(&dto::GetBucketTaggingOutput { tag_set: tags::on_the_wire(&settings.tags) })
}

pub(crate) fn put_tags(call: &Call, document: &Document) -> Reply {
    let dto::Tagging { tag_set } = document.parse(&call.headers)?;
    let tags = tags::of_bucket(tag_set)?;
    super::set(call, |it| it.tags.clone_from(&tags)).map(without_content)
}

pub(crate) fn delete_tags(call: &Call, _: &Document) -> Reply {
    super::set(call, |it| it.tags.clear()).map(without_content)
}

pub(crate) fn ownership_named(name: &str) -> S3Result<String> {
    let known = OWNERSHIPS.into_iter().find(|it| it.eq_ignore_ascii_case(name)).map(str::to_owned);
    known.ok_or_else(|| {
        s3_error!(InvalidArgument, "the object ownership must be one of {OWNERSHIPS:?}")
    })
}

pub(crate) fn get_ownership(call: &Call, _: &Document) -> Reply {
    let bucket = call.bucket()?;
    let ownership = super::of(call)?.ownership.clone().ok_or_else(|| {
        s3_error!(OwnershipControlsNotFoundError, "bucket {bucket} has no ownership controls")
    })?;
    let rules = vec![dto::OwnershipControlsRule { object_ownership: ownership.into() }];
    xml::reply(&dto::OwnershipControls { rules })
}

pub(crate) fn put_ownership(call: &Call, document: &Document) -> Reply {
    let dto::OwnershipControls { rules } = document.parse(&call.headers)?;
    let [rule] = &rules[..] else { return Err(s3_error!(MalformedXML, "give exactly one rule")) };
    let ownership = ownership_named(rule.object_ownership.as_str())?;
    super::change(call, |settings| {
        settings.ownership = Some(ownership.clone());
        require_fit_for_ownership(settings)
    })
}

pub(crate) fn delete_ownership(call: &Call, _: &Document) -> Reply {
    super::set(call, |it| it.ownership = None).map(without_content)
}

pub(crate) fn get_encryption(call: &Call, _: &Document) -> Reply {
    let bucket = call.bucket()?;
    let Encryption { algorithm, kms_key, has_bucket_key } =
        super::of(call)?.encryption.clone().ok_or_else(|| {
            s3_error!(
                ServerSideEncryptionConfigurationNotFoundError,
                "bucket {bucket} has no default encryption"
            )
        })?;
    let default = dto::ServerSideEncryptionByDefault {
        sse_algorithm: algorithm.into(),
        kms_master_key_id: kms_key,
    };
    let rule = dto::ServerSideEncryptionRule {
        apply_server_side_encryption_by_default: Some(default),
        bucket_key_enabled: Some(has_bucket_key),
    };
    xml::reply(&dto::ServerSideEncryptionConfiguration { rules: vec![rule] })
}

pub(crate) fn put_encryption(call: &Call, document: &Document) -> Reply {
    let dto::ServerSideEncryptionConfiguration { rules } = document.parse(&call.headers)?;
    let [rule] = &rules[..] else { return Err(s3_error!(MalformedXML, "give exactly one rule")) };
    let default = rule.apply_server_side_encryption_by_default.as_ref();
    let encryption = labels::encryption(
        default.map_or("AES256", |it| it.sse_algorithm.as_str()),
        default.and_then(|it| it.kms_master_key_id.clone()),
        rule.bucket_key_enabled == Some(true),
    )?;
    super::set(call, |it| it.encryption = Some(encryption.clone()))
}

pub(crate) fn delete_encryption(call: &Call, _: &Document) -> Reply {
    super::set(call, |it| it.encryption = None).map(without_content)
}
