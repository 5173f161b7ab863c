//! ListObjects in its two versions, and ListObjectVersions as on an unversioned bucket.

use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use percent_encoding::utf8_percent_encode;
use s3s::dto::{
    self, ETag, EncodingType, ListObjectVersionsInput, ListObjectsInput, ListObjectsV2Input,
};
use s3s::{S3Request, S3Result, s3_error};

use super::buckets::owner;
use super::call::Call;
use super::checksums;
use crate::core::store::{ListQuery, Listed};
use crate::front::sigv4::PATH;

const MAX_KEYS: i32 = 1000;

/// The parameters that all listings share.
#[derive(Clone)]
pub(super) struct Scope {
    pub(super) prefix: String,
    pub(super) delimiter: Option<String>,
    pub(super) limit: i32,
    pub(super) encoding: Option<EncodingType>,
}

impl Scope {
    pub(super) fn new(
        prefix: Option<String>,
        delimiter: Option<String>,
        limit: Option<i32>,
        encoding: Option<EncodingType>,
    ) -> S3Result<Self> {
        if limit.is_some_and(|limit| limit < 0) {
            return Err(s3_error!(InvalidArgument, "the page size cannot be negative"));
        }
        if encoding.as_ref().is_some_and(|it| it.as_str() != EncodingType::URL) {
            return Err(s3_error!(InvalidArgument, "the only encoding-type is url"));
        }
        let (prefix, delimiter) =
            (prefix.unwrap_or_default(), delimiter.filter(|it| !it.is_empty()));
        Ok(Self { prefix, delimiter, limit: limit.unwrap_or(MAX_KEYS).min(MAX_KEYS), encoding })
    }

    pub(super) fn query<'a>(&'a self, after: &'a str) -> ListQuery<'a> {
        let delimiter = self.delimiter.as_deref().unwrap_or_default();
        ListQuery { prefix: &self.prefix, delimiter, after, limit: self.limit as usize }
    }

    pub(super) fn encode(&self, text: &str) -> String {
        match self.encoding {
            Some(_) => utf8_percent_encode(text, PATH).to_string(),
            None => text.to_owned(),
        }
    }

    pub(super) fn encoded_delimiter(&self) -> Option<String> {
        self.delimiter.as_deref().map(|delimiter| self.encode(delimiter))
    }
}

struct Page {
    objects: Vec<dto::Object>,
    prefixes: Vec<dto::CommonPrefix>,
    /// Not encoded.
    next_after: Option<String>,
}

async fn page(
    call: &Arc<Call>,
    operation: &str,
    bucket: &str,
    scope: &Scope,
    after: String,
    with_owner: bool,
) -> S3Result<Page> {
    let (bucket, scope) = (call.may_list(operation, bucket, &scope.prefix)?, scope.clone());
    call.run(move |call| -> S3Result<Page> {
        let listing = call.store().list(&bucket, scope.query(&after))?;
        let next_after = listing.next_after().map(str::to_owned);
        let mut page = Page {
            objects: Vec::with_capacity(listing.entries.len()),
            prefixes: Vec::new(),
            next_after,
        };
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
                e_tag: Some(ETag::Strong(info.etag)),
                storage_class: Some(dto::ObjectStorageClass::from_static("STANDARD")),
                owner: with_owner.then(owner),
                restore_status: None,
            });
        }
        Ok(page)
    })
    .await
}

pub(super) async fn list_objects(
    call: Arc<Call>,
    request: S3Request<ListObjectsInput>,
) -> S3Result<dto::ListObjectsOutput> {
    let input = request.input;
    let scope = Scope::new(input.prefix, input.delimiter, input.max_keys, input.encoding_type)?;
    let marker = input.marker.unwrap_or_default();
    let page = page(&call, "ListBucket", &input.bucket, &scope, marker.clone(), true).await?;
    Ok(dto::ListObjectsOutput {
        name: Some(input.bucket),
        // botocore leaves this one field encoded. The Java SDK 1 decodes it, and pages with it.
        prefix: Some(scope.encode(&scope.prefix)),
        marker: Some(scope.encode(&marker)),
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

pub(super) async fn list_objects_v2(
    call: Arc<Call>,
    request: S3Request<ListObjectsV2Input>,
) -> S3Result<dto::ListObjectsV2Output> {
    let input = request.input;
    let scope = Scope::new(input.prefix, input.delimiter, input.max_keys, input.encoding_type)?;
    let after = match input.continuation_token.as_deref() {
        None | Some("") => input.start_after.clone().unwrap_or_default(),
        Some(token) => (BASE64_URL_SAFE_NO_PAD.decode(token).ok())
            .and_then(|bytes| String::from_utf8(bytes).ok())
            .ok_or_else(|| {
                s3_error!(InvalidArgument, "this continuation token is not from a listing here")
            })?,
    };
    let page =
        page(&call, "ListBucket", &input.bucket, &scope, after, input.fetch_owner == Some(true))
            .await?;
    Ok(dto::ListObjectsV2Output {
        name: Some(input.bucket),
        prefix: Some(scope.encode(&scope.prefix)),
        max_keys: Some(scope.limit),
        key_count: (page.objects.len() + page.prefixes.len()).try_into().ok(),
        continuation_token: input.continuation_token,
        is_truncated: Some(page.next_after.is_some()),
        next_continuation_token: page.next_after.map(|key| BASE64_URL_SAFE_NO_PAD.encode(key)),
        contents: Some(page.objects),
        common_prefixes: Some(page.prefixes),
        delimiter: scope.encoded_delimiter(),
        start_after: input.start_after.map(|key| scope.encode(&key)),
        encoding_type: scope.encoding,
        request_charged: None,
    })
}

pub(super) async fn list_object_versions(
    call: Arc<Call>,
    request: S3Request<ListObjectVersionsInput>,
) -> S3Result<dto::ListObjectVersionsOutput> {
    let input = request.input;
    let scope = Scope::new(input.prefix, input.delimiter, input.max_keys, input.encoding_type)?;
    let marker = input.key_marker.unwrap_or_default();
    let page =
        page(&call, "ListBucketVersions", &input.bucket, &scope, marker.clone(), true).await?;
    let only_version = |object: dto::Object| dto::ObjectVersion {
        checksum_algorithm: object.checksum_algorithm,
        checksum_type: object.checksum_type,
        e_tag: object.e_tag,
        is_latest: Some(true),
        key: object.key,
        last_modified: object.last_modified,
        owner: object.owner,
        restore_status: None,
        size: object.size,
        storage_class: Some(dto::ObjectVersionStorageClass::from_static("STANDARD")),
        version_id: Some("null".to_owned()),
    };
    Ok(dto::ListObjectVersionsOutput {
        name: Some(input.bucket),
        prefix: Some(scope.encode(&scope.prefix)),
        key_marker: Some(scope.encode(&marker)),
        version_id_marker: Some(input.version_id_marker.unwrap_or_default()),
        max_keys: Some(scope.limit),
        is_truncated: Some(page.next_after.is_some()),
        next_version_id_marker: page.next_after.as_ref().map(|_| "null".to_owned()),
        next_key_marker: page.next_after.map(|key| scope.encode(&key)),
        versions: Some(page.objects.into_iter().map(only_version).collect()),
        common_prefixes: Some(page.prefixes),
        delimiter: scope.encoded_delimiter(),
        encoding_type: scope.encoding,
        ..dto::ListObjectVersionsOutput::default()
    })
}
