//! The server's end of a copy to or from another S3 service: objects, read by the range and made by
//! the part. Nothing here replaces an object.

use std::collections::BTreeMap;
use std::io::{BufRead, Read};

use axum::body::Body;
use axum::extract::RawQuery;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use fast_md5::Md5;
use http::{HeaderName, HeaderValue, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::import::next_line;
use crate::error::{Error, Result};
use crate::upload::Incoming;
use crate::visit::{Input, Visit};
use crate::{download, loans};
use mini_formats::transfer::{Listed, Page, Since, Step, Write};
use mini_http::{Sendfile, streaming};
use mini_store::{
    self as store, Attributes, BucketName, ChosenPart, Completion, ListQuery, Moment, ObjectInfo,
    Precondition, Staged, Store,
};
use mini_util::random;

const PAGE: usize = 5000;

#[derive(Deserialize)]
pub(super) struct Listing {
    bucket: String,
    prefix: String,
    #[serde(default)]
    after: String,
    limit: Option<usize>,
}

pub(super) fn list(visit: &Visit, asked: Listing) -> Result<Json<Page>> {
    let Listing { bucket, prefix, after, limit } = &asked;
    let (store, bucket) = (&visit.services.store, &bucket_name(bucket)?);
    if after.is_empty() && (prefix.is_empty() || prefix.ends_with('/')) {
        store.scans().reconcile(bucket, prefix)?;
    }
    let limit = limit.unwrap_or(PAGE).min(PAGE);
    let page = store.objects().list(bucket, ListQuery { prefix, after, limit, delimiter: "" })?;
    let objects = page.entries.iter().filter_map(|it| Some(listed(&it.key, it.info.as_ref()?)));
    let folder = loans::folder_at(&store.dirs().disk_path(bucket, "")).ok();
    Ok(Json(Page { objects: objects.collect(), has_more: page.truncated, folder }))
}

fn listed(key: &str, info: &ObjectInfo) -> Listed {
    // The store keeps each byte of a header as one character.
    let text = |value: &str| {
        String::from_utf8(value.chars().map(|it| it as u8).collect()).unwrap_or(value.to_owned())
    };
    Listed {
        key: key.to_owned(),
        size: info.size(),
        etag: info.etag.clone(),
        modified_nanos: info.modified_nanos(),
        headers: info.attributes.headers.iter().map(|(k, v)| (k.clone(), text(v))).collect(),
    }
}

#[derive(Deserialize)]
pub(super) struct Reading {
    bucket: String,
    key: String,
    etag: Option<String>,
    start: u64,
    end: u64,
}

pub(super) async fn read(
    visit: Visit,
    sendfile: Option<Extension<Sendfile>>,
    Input(Reading { bucket, key, etag, start, end }): Input<Reading>,
) -> Result<Response> {
    let object = visit.services.store.objects().get(&bucket_name(&bucket)?, &key).await?;
    if etag.is_some_and(|it| it != object.info.etag) || start > end || end > object.info.size() {
        return Err(Error::new(StatusCode::CONFLICT, format!("{key:?} has changed meanwhile")));
    }
    let body = streaming::reply(object, start..end, sendfile.as_deref()).await?;
    let body = ([("content-length", (end - start).to_string())], body).into_response();
    Ok(download::as_file("part", body))
}

/// Carries out one [`Write`], or several.
pub(super) async fn write(visit: Visit, query: RawQuery, body: Body) -> Result<Json<Value>> {
    let mut incoming = Incoming::of(body);
    let work = move |visit: &Visit| {
        let mut take_all = || {
            let query = query.0.as_deref().unwrap_or_default();
            if let Some((_, json)) = form_urlencoded::parse(query.as_bytes()).next() {
                let write = serde_json::from_str(&json).map_err(Error::invalid)?;
                return take(visit, write, &mut incoming);
            }
            let mut replies = Vec::new();
            while !incoming.fill_buf().map_err(Error::invalid)?.is_empty() {
                replies.push(take(visit, next_line(&mut incoming)?, &mut incoming)?);
            }
            Ok(replies.into())
        };
        take_all().inspect_err(|_| incoming.drain())
    };
    visit.run(work).await.map(Json)
}

fn take(visit: &Visit, write: Write, incoming: &mut Incoming) -> Result<Value> {
    let (bucket, key) = (&bucket_name(&write.bucket)?, &write.key);
    let store = &store_for(visit, bucket, write.since.as_ref())?;
    // Hashing is what would bound the speed, and nobody compares the ETags of a table's files.
    let is_hashed = write.since.is_none();
    let uploads = store.uploads();
    match write.step {
        Step::Whole { bytes, headers } => {
            let (attributes, mut staged) =
                (attributes(headers)?, store.objects().stage(bucket, key)?);
            let etag = receive(incoming, &mut staged, bytes, is_hashed)?;
            let absent = Precondition::absent();
            is_made(store.objects().commit(bucket, key, staged, etag, attributes, &absent).wait())
        }
        Step::Begin { source, headers } => {
            // A completion replaces this id. Until then it marks the upload for a later run.
            let attributes = Attributes { upload_id: Some(source), ..attributes(headers)? };
            let query = ListQuery { prefix: key, limit: PAGE, ..ListQuery::default() };
            let earlier = uploads.list(bucket, query, "")?.0.into_iter().find_map(|it| match it {
                store::ListedUpload::Upload(it) if it.key == *key => {
                    Some(*it).filter(|it| it.attributes.upload_id == attributes.upload_id)
                }
                _ => None,
            });
            let upload =
                earlier.map_or_else(|| uploads.create(bucket, key, attributes, None), Ok)?;
            let parts = uploads.parts(&upload.id)?.into_iter().map(|it| (it.number, it.size));
            Ok(json!([upload.id, parts.collect::<Vec<_>>()]))
        }
        Step::Part { upload, number, bytes } => {
            let upload = uploads.get(bucket, key, &upload)?;
            let mut staged = uploads.stage_part(&upload, number.into(), Some(bytes))?;
            let etag = receive(incoming, &mut staged, bytes, is_hashed)?;
            let etag = etag.unwrap_or_else(|| random::hex(16));
            Ok(uploads.put_part(&upload, number.into(), staged, etag, None).map(|_| Value::Null)?)
        }
        Step::Complete { upload, bytes } => {
            let parts = uploads.parts(&upload)?.into_iter();
            let parts =
                parts.map(|it| ChosenPart { number: it.number, etag: it.etag, checksum: None });
            let completion = Completion {
                parts: parts.collect(),
                expected_size: Some(bytes),
                expected_checksum: None,
                precondition: Precondition::absent(),
            };
            is_made(uploads.complete(bucket, key, &upload, &completion))
        }
        Step::Abort { upload } => {
            Ok(uploads.abort(&uploads.get(bucket, key, &upload)?).map(|()| Value::Null)?)
        }
    }
}

/// A table's files must not follow it into another history, or to a location that it has left.
fn store_for(visit: &Visit, bucket: &BucketName, since: Option<&Since>) -> Result<Store> {
    let store = &visit.services.store;
    let Some(&Since { ref dir, restores, nanos }) = since else { return Ok(store.clone()) };
    let moment = Moment { restores, nanos };
    if visit.services.catalog.drops().replaced_since(bucket, dir, moment)? {
        let message = "the table has been dropped, or a snapshot restored, meanwhile; import again";
        return Err(Error::new(StatusCode::CONFLICT, message));
    }
    Ok(store.as_of(moment))
}

/// Returns the MD5, if it `is_hashed`.
fn receive(
    incoming: &mut Incoming,
    staged: &mut Staged,
    bytes: u64,
    is_hashed: bool,
) -> Result<Option<String>> {
    let (mut md5, mut incoming) = (is_hashed.then(Md5::new), incoming.take(bytes));
    while let chunk @ [_, ..] = incoming.fill_buf().map_err(Error::invalid)? {
        staged.write(chunk)?;
        md5.iter_mut().for_each(|it| it.update(chunk));
        let count = chunk.len();
        incoming.consume(count);
    }
    match staged.size() == bytes {
        true => Ok(md5.map(|it| hex::encode(it.finalize()))),
        false => Err(Error::invalid("the body is not as long as it was said to be")),
    }
}

fn is_made(committed: store::Result<ObjectInfo>) -> Result<Value> {
    match committed {
        Err(store::Error::PreconditionFailed) => Ok(false.into()),
        committed => Ok(committed.map(|_| true.into())?),
    }
}

fn attributes(given: BTreeMap<String, String>) -> Result<Attributes> {
    let mut headers = BTreeMap::new();
    for (name, value) in given {
        let is_valid = HeaderName::from_lowercase(name.as_bytes()).is_ok()
            && HeaderValue::from_bytes(value.as_bytes()).is_ok();
        if !is_valid || !Attributes::is_header(&name) {
            return Err(Error::invalid(format!("an object cannot have the header {name:.80?}")));
        }
        headers.insert(name, value.bytes().map(char::from).collect());
    }
    Ok(Attributes { headers, ..Attributes::default() })
}

pub(super) fn bucket_name(text: &str) -> Result<BucketName> {
    text.parse().map_err(Error::invalid)
}
