//! ListObjectVersions.

use s3s::dto::{self, ETag};
use s3s::xml::{SerResult, Serialize, SerializeContent, Serializer};

use super::archive;
use super::buckets::owner;
use super::list::Scope;
use crate::call::{Call, Reply};
use crate::wire::document::Document;
use crate::wire::error::s3_error;
use crate::wire::{checksums, options, xml};
use mini_store::{Version, VersionEntry};
use mini_util::clock;

/// Versions and markers come in one order, which s3s's type would lose by putting them apart.
struct Page {
    head: dto::ListObjectVersionsOutput,
    entries: Vec<(String, Version)>,
    with_status: bool,
}

impl Serialize for Page {
    fn serialize<W: std::io::Write>(&self, xml: &mut Serializer<W>) -> SerResult {
        xml.element_with_ns("ListVersionsResult", xml::NAMESPACE, |xml| {
            self.head.serialize_content(xml)?;
            self.entries
                .iter()
                .try_for_each(|(key, version)| write_entry(xml, key, version, self.with_status))
        })
    }
}

fn write_entry<W: std::io::Write>(
    xml: &mut Serializer<W>,
    key: &str,
    version: &Version,
    with_status: bool,
) -> SerResult {
    let (key, version_id) = (Some(key.to_owned()), Some(version.id.to_string()));
    let (is_latest, owner) = (Some(version.is_latest), Some(owner()));
    let last_modified = Some(clock::from_nanos(version.modified_nanos).into());
    let Some(info) = &version.info else {
        return xml.content(
            "DeleteMarker",
            &dto::DeleteMarkerEntry { is_latest, key, last_modified, owner, version_id },
        );
    };
    let checksum = info.attributes.checksum.as_ref();
    let version = dto::ObjectVersion {
        checksum_algorithm: checksum
            .map(|it| vec![dto::ChecksumAlgorithm::from_static(it.algorithm.name())]),
        checksum_type: checksums::type_of(checksum),
        e_tag: Some(ETag::Strong(info.etag.clone())),
        restore_status: with_status.then(|| archive::status(&info.attributes)).flatten(),
        size: Some(info.size().cast_signed()),
        storage_class: Some(info.attributes.storage_class().to_owned().into()),
        is_latest,
        key,
        last_modified,
        owner,
        version_id,
    };
    xml.content("Version", &version)
}

pub(crate) fn list(call: &Call, _: &Document) -> Reply {
    let scope = Scope::of(call, "max-keys")?;
    let marker = call.query.text("key-marker")?.unwrap_or_default();
    let id_marker = call.query.text("version-id-marker")?.unwrap_or_default();
    let has_versions = call.store().versions().mode(scope.bucket).is_some();
    let after_id = match id_marker {
        _ if id_marker.is_empty() || !has_versions => None,
        _ if marker.is_empty() => {
            return Err(s3_error!(InvalidArgument, "a version-id-marker needs a key-marker"));
        }
        text => Some(options::parse_version_id(text)?),
    };
    let listing = call.store().versions().list(scope.bucket, scope.query(marker), after_id)?;
    let next = listing.next_after();
    let mut head = dto::ListObjectVersionsOutput {
        name: Some(scope.bucket.to_string()),
        prefix: Some(scope.encode(scope.prefix)),
        key_marker: Some(scope.encode(marker)),
        version_id_marker: Some(id_marker.to_owned()),
        max_keys: Some(scope.limit),
        is_truncated: Some(next.is_some()),
        next_key_marker: next.map(|(key, _)| scope.encode(key)),
        next_version_id_marker: next
            .map(|(_, id)| id.map_or_else(|| "null".to_owned(), |id| id.to_string())),
        delimiter: scope.encoded_delimiter(),
        encoding_type: scope.encoding.clone(),
        ..dto::ListObjectVersionsOutput::default()
    };
    let mut entries = Vec::with_capacity(listing.entries.len());
    for VersionEntry { key, version } in listing.entries {
        match (scope.encode(&key), version) {
            (key, Some(version)) => entries.push((key, version)),
            (key, None) => head
                .common_prefixes
                .get_or_insert_default()
                .push(dto::CommonPrefix { prefix: Some(key) }),
        }
    }
    xml::reply(&Page { head, entries, with_status: archive::is_status_wanted(&call.headers) })
}
