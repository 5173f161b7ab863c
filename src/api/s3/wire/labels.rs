//! An object's storage class and encryption. They are stored and echoed, and only an
//! archive class does anything.

use std::collections::BTreeMap;

use http::HeaderMap;

use super::error::{S3Result, s3_error};
use super::headers::set_header;
use super::options::{has_any, invalid, option, switch};
use mini_auth::{ACCOUNT, REGION};
use mini_catalog::Encryption;
use mini_http::value;
use mini_store::Attributes;

pub(crate) const ENCRYPTION: &str = "x-amz-server-side-encryption";
const KMS_KEY: &str = "x-amz-server-side-encryption-aws-kms-key-id";
const BUCKET_KEY: &str = "x-amz-server-side-encryption-bucket-key-enabled";
const CONTEXT: &str = "x-amz-server-side-encryption-context";
/// KMS's limit on a key's id. A context gets the same.
const MAX_BYTES: usize = 2048;

const CLASSES: [&str; 7] = [
    "REDUCED_REDUNDANCY",
    "STANDARD_IA",
    "ONEZONE_IA",
    "INTELLIGENT_TIERING",
    "GLACIER_IR",
    "GLACIER",
    "DEEP_ARCHIVE",
];
const UNIMPLEMENTED_CLASSES: [&str; 3] = ["OUTPOSTS", "SNOW", "EXPRESS_ONEZONE"];

/// `None` for the standard class, which has no label.
pub(crate) fn storage_class(name: &str) -> S3Result<Option<&'static str>> {
    match CLASSES.into_iter().find(|it| *it == name) {
        None if name.eq_ignore_ascii_case("STANDARD") => Ok(None),
        None if UNIMPLEMENTED_CLASSES.contains(&name) => Err(s3_error!(
            NotImplemented,
            "the storage class {name} is not implemented; use STANDARD, or one of {CLASSES:?}"
        )),
        None => Err(s3_error!(
            InvalidStorageClass,
            "the storage class must be STANDARD, or one of {CLASSES:?}"
        )),
        known => Ok(known),
    }
}

pub(crate) fn encryption(
    algorithm: &str,
    kms_key: Option<String>,
    has_bucket_key: bool,
) -> S3Result<Encryption> {
    let kms_key = kms_key.filter(|it| !it.is_empty());
    match (algorithm, &kms_key) {
        (_, Some(key)) if key.len() > MAX_BYTES || !key.bytes().all(|it| it.is_ascii_graphic()) => {
            Err(s3_error!(
                InvalidArgument,
                "a KMS key's id is up to {MAX_BYTES} characters of ASCII, without spaces"
            ))
        }
        ("AES256", None) | ("aws:kms" | "aws:kms:dsse", _) => {
            Ok(Encryption { algorithm: algorithm.to_owned(), kms_key, has_bucket_key })
        }
        ("AES256" | "", Some(_)) => {
            Err(s3_error!(InvalidArgument, "a KMS key needs the encryption aws:kms"))
        }
        _ => Err(s3_error!(
            InvalidArgument,
            "the encryption must be AES256, aws:kms or aws:kms:dsse"
        )),
    }
}

/// The labels that a write gives its object: the request's, or else its bucket's `default`.
pub(crate) fn given(
    headers: &HeaderMap,
    default: Option<Encryption>,
) -> S3Result<BTreeMap<String, String>> {
    let mut labels = BTreeMap::new();
    let class = option::<String>(headers, Attributes::STORAGE_CLASS)?;
    if let Some(class) = class.as_deref().map(storage_class).transpose()?.flatten() {
        labels.insert(Attributes::STORAGE_CLASS.to_owned(), class.to_owned());
    }
    if default.is_none() && !has_any(headers, ENCRYPTION) {
        return Ok(labels);
    }
    let chosen = match (option::<String>(headers, ENCRYPTION)?, option(headers, KMS_KEY)?) {
        (None, None) => default.clone(),
        (algorithm, key) => Some(encryption(&algorithm.unwrap_or_default(), key, false)?),
    };
    let has_context = value(headers, CONTEXT).is_some_and(|it| !it.is_empty());
    if has_context && chosen.as_ref().is_none_or(|it| it.algorithm == "AES256") {
        return Err(s3_error!(InvalidArgument, "{CONTEXT} needs the encryption aws:kms"));
    }
    let Some(Encryption { algorithm, kms_key, .. }) = chosen else { return Ok(labels) };
    if algorithm != "AES256" {
        let managed = || format!("arn:aws:kms:{REGION}:{ACCOUNT}:alias/aws/s3");
        labels.insert(KMS_KEY.to_owned(), kms_key.unwrap_or_else(managed));
        let asked = switch(headers, BUCKET_KEY)?;
        if asked.unwrap_or(default.is_some_and(|it| it.has_bucket_key)) {
            labels.insert(BUCKET_KEY.to_owned(), "true".to_owned());
        }
        match option::<String>(headers, CONTEXT)? {
            Some(long) if long.len() > MAX_BYTES => {
                return Err(invalid(CONTEXT, "over 2048 bytes"));
            }
            context => labels.extend(context.map(|it| (CONTEXT.to_owned(), it))),
        }
    }
    labels.insert(ENCRYPTION.to_owned(), algorithm);
    Ok(labels)
}

/// Only a write may name an encryption.
pub(crate) fn refuse_on_read(headers: &HeaderMap) -> S3Result<()> {
    if value(headers, ENCRYPTION).is_some() {
        return Err(s3_error!(
            InvalidArgument,
            "{ENCRYPTION} is for writes; leave it out of a read"
        ));
    }
    Ok(())
}

/// The reply to a write echoes the encryption alone.
pub(crate) fn add_for_write(headers: &mut HeaderMap, attributes: &Attributes) {
    add_all_but(headers, attributes, Attributes::STORAGE_CLASS);
}

pub(crate) fn add_for_read(headers: &mut HeaderMap, attributes: &Attributes) {
    add_all_but(headers, attributes, CONTEXT);
}

fn add_all_but(headers: &mut HeaderMap, attributes: &Attributes, left_out: &str) {
    for (name, value) in attributes.labels.iter().filter(|(name, _)| *name != left_out) {
        set_header(headers, name, value);
    }
}
