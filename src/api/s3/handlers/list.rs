//! ListObjects in its two versions, and the parameters that all listings share.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use percent_encoding::utf8_percent_encode;
use s3s::dto::{self, ETag, EncodingType};

use super::archive;
use super::buckets::owner;
use crate::call::{Call, Reply};
use crate::wire::document::Document;
use crate::wire::error::{S3Result, s3_error};
use crate::wire::{checksums, xml};
use mini_catalog::Alias;
use mini_http::sigv4::PATH;
use mini_store::{BucketName, ListQuery, Listed, Listing};

const MAX_KEYS: i32 = 1000;

pub(crate) fn page_size(call: &Call, parameter: &str) -> S3Result<i32> {
    match call.query.parsed(parameter)?.unwrap_or(MAX_KEYS) {
        ..0 => Err(s3_error!(InvalidArgument, "the page size cannot be negative")),
        size => Ok(size.min(MAX_KEYS)),
    }
}

/// The parameters that all listings share.
pub(crate) struct Scope<'a> {
    pub(crate) bucket: &'a BucketName,
    pub(crate) prefix: &'a str,
    delimiter: Option<&'a str>,
    pub(crate) limit: i32,
    pub(crate) encoding: Option<EncodingType>,
}

impl<'a> Scope<'a> {
    pub(crate) fn of(call: &'a Call, size_parameter: &str) -> S3Result<Self> {
        let ((bucket, prefix), limit) = (call.resource()?, page_size(call, size_parameter)?);
        let encoding = call.query.parsed::<EncodingType>("encoding-type")?;
        if encoding.as_ref().is_some_and(|it| it.as_str() != EncodingType::URL) {
            return Err(s3_error!(InvalidArgument, "the only encoding-type is url"));
        }
        let delimiter = call.query.text("delimiter")?.filter(|it| !it.is_empty());
        Ok(Self { bucket, prefix, delimiter, limit, encoding })
    }

    pub(crate) fn query(&self, after: &'a str) -> ListQuery<'a> {
        let delimiter = self.delimiter.unwrap_or_default();
        ListQuery { prefix: self.prefix, delimiter, after, limit: self.limit as usize }
    }

    pub(crate) fn encode(&self, text: &str) -> String {
        match self.encoding {
            Some(_) => utf8_percent_encode(text, PATH).to_string(),
            None => text.to_owned(),
        }
    }

    pub(crate) fn encoded_delimiter(&self) -> Option<String> {
        self.delimiter.map(|delimiter| self.encode(delimiter))
    }
}

struct Page {
    objects: Vec<dto::Object>,
    prefixes: Vec<dto::CommonPrefix>,
    /// Not encoded.
    next_after: Option<String>,
}

fn page(call: &Call, scope: &Scope<'_>, after: &str, with_owner: bool) -> S3Result<Page> {
    let listing = match &call.alias {
        None => call.store().objects().list(scope.bucket, scope.query(after))?,
        Some(alias) => through(alias, call, scope, after)?,
    };
    let next_after = listing.next_after().map(str::to_owned);
    let mut page = Page {
        objects: Vec::with_capacity(listing.entries.len()),
        prefixes: Vec::new(),
        next_after,
    };
    let with_status = archive::is_status_wanted(&call.headers);
    for Listed { key, info } in listing.entries {
        let key = Some(scope.encode(&key));
        let Some(info) = info else {
            page.prefixes.push(dto::CommonPrefix { prefix: key });
            continue;
        };
        let checksum = info.attributes.checksum.as_ref();
        page.objects.push(dto::Object {
            key,
            checksum_algorithm: checksum
                .map(|it| vec![dto::ChecksumAlgorithm::from_static(it.algorithm.name())]),
            checksum_type: checksums::type_of(checksum),
            last_modified: Some(info.modified().into()),
            size: Some(info.size().cast_signed()),
            storage_class: Some(match info.attributes.storage_class() {
                "STANDARD" => dto::ObjectStorageClass::from_static("STANDARD"),
                other => other.to_owned().into(),
            }),
            restore_status: with_status.then(|| archive::status(&info.attributes)).flatten(),
            e_tag: Some(ETag::Strong(info.etag)),
            owner: with_owner.then(owner),
        });
    }
    Ok(page)
}

/// Lists the table's location, and spells its keys as the request did.
fn through(alias: &Alias, call: &Call, scope: &Scope<'_>, after: &str) -> S3Result<Listing> {
    let beyond = || if after < &*alias.dir { String::new() } else { char::MAX.to_string() };
    let after = alias.resolve(after).unwrap_or_else(beyond);
    let mut listing = call.store().objects().list(scope.bucket, scope.query(&after))?;
    for Listed { key, .. } in &mut listing.entries {
        *key = alias.spell(key).unwrap_or_default();
    }
    Ok(listing)
}

pub(crate) fn objects(call: &Call, _: &Document) -> Reply {
    let scope = Scope::of(call, "max-keys")?;
    let marker = call.query.text("marker")?.unwrap_or_default();
    let page = page(call, &scope, marker, true)?;
    xml::reply(&dto::ListObjectsOutput {
        name: Some(scope.bucket.to_string()),
        // botocore leaves this one field encoded. The Java SDK 1 decodes it, and pages with it.
        prefix: Some(scope.encode(call.query.text("prefix")?.unwrap_or_default())),
        marker: Some(scope.encode(marker)),
        max_keys: Some(scope.limit),
        is_truncated: Some(page.next_after.is_some()),
        contents: Some(page.objects),
        common_prefixes: Some(page.prefixes),
        delimiter: scope.encoded_delimiter(),
        next_marker: page.next_after.map(|key| scope.encode(&key)),
        encoding_type: scope.encoding,
        request_charged: None,
    })
}

pub(crate) fn objects_v2(call: &Call, _: &Document) -> Reply {
    let scope = Scope::of(call, "max-keys")?;
    let (token, start_after) =
        (call.query.text("continuation-token")?, call.query.text("start-after")?);
    let after = match token {
        None | Some("") => start_after.unwrap_or_default().to_owned(),
        Some(token) => (BASE64_URL_SAFE_NO_PAD.decode(token).ok())
            .and_then(|bytes| String::from_utf8(bytes).ok())
            .ok_or_else(|| {
                s3_error!(InvalidArgument, "this continuation token is not from a listing here")
            })?,
    };
    let page = page(call, &scope, &after, call.query.parsed("fetch-owner")? == Some(true))?;
    xml::reply(&dto::ListObjectsV2Output {
        name: Some(scope.bucket.to_string()),
        prefix: Some(scope.encode(call.query.text("prefix")?.unwrap_or_default())),
        max_keys: Some(scope.limit),
        key_count: (page.objects.len() + page.prefixes.len()).try_into().ok(),
        continuation_token: token.map(Into::into),
        is_truncated: Some(page.next_after.is_some()),
        next_continuation_token: page.next_after.map(|key| BASE64_URL_SAFE_NO_PAD.encode(key)),
        contents: Some(page.objects),
        common_prefixes: Some(page.prefixes),
        delimiter: scope.encoded_delimiter(),
        start_after: start_after.map(|key| scope.encode(key)),
        encoding_type: scope.encoding,
        request_charged: None,
    })
}
