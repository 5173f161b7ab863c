//! Uploading an object, deleting one, and bringing back a version.

use std::io::BufRead;

use axum::Json;
use axum::body::Body;
use axum::response::Redirect;
use fast_md5::Md5;
use http::{HeaderValue, StatusCode, Uri};
use maud::html;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Page;
use super::object::Place;
use crate::core::store::{self, Attributes, BucketName, Lock, Precondition, Store};
use crate::doors::admin::error::{Error, Result};
use crate::doors::admin::html::{self, Question, Tab, files_url, url_of};
use crate::doors::admin::upload::Incoming;
use crate::doors::admin::visit::{Input, Visit};

const COPIED_BYTES: u64 = 256 << 10;

/// `next` gives the bytes piece by piece, through its argument, and says whether there may be more.
fn write(
    store: &Store,
    (bucket, key): (&BucketName, &str),
    (attributes, precondition): (Attributes, &Precondition),
    mut next: impl FnMut(&mut dyn FnMut(&[u8]) -> store::Result<()>) -> Result<bool>,
) -> Result<()> {
    store.require_bucket(bucket)?;
    let (mut staged, mut md5) = (store.stage(bucket, key)?, Md5::new());
    while next(&mut |bytes| staged.write(bytes).inspect(|()| md5.update(bytes)))? {}
    let etag = Some(hex::encode(md5.finalize()));
    match store.commit(bucket, key, staged, etag, attributes, precondition).wait() {
        Err(store::Error::PreconditionFailed) => Err(taken(key)),
        committed => Ok(committed.map(drop)?),
    }
}

fn taken(key: &str) -> Error {
    Error::new(
        StatusCode::PRECONDITION_FAILED,
        format!("{key:?} exists already; replace it, or use another name"),
    )
}

/// The body is the file, so the arguments are in the query.
pub(in crate::doors::admin) async fn upload(
    visit: Visit,
    uri: Uri,
    body: Body,
) -> Result<Json<Value>> {
    let [bucket, key, media_type, replace] = ["bucket", "key", "type", "replace"].map(|field| {
        let mut query = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
        query
            .find(|(name, _)| name == field)
            .map(|(_, value)| value.into_owned())
            .unwrap_or_default()
    });
    let mut incoming = Incoming::of(body);
    let receive = move |visit: &Visit| {
        let receive = || {
            let (store, bucket) = (&visit.services.store, bucket.parse().map_err(Error::invalid)?);
            let precondition = match &*replace {
                "true" => Precondition::default(),
                _ if store.has(&bucket, &key)? => return Err(taken(&key)),
                _ => Precondition::absent(),
            };
            let mut attributes = Attributes::default();
            if (1..256).contains(&media_type.len())
                && media_type.is_ascii()
                && HeaderValue::from_str(&media_type).is_ok()
            {
                attributes.headers.insert("content-type".to_owned(), media_type);
            }
            write(store, (&bucket, &key), (attributes, &precondition), |take| {
                let piece = incoming.fill_buf().map_err(Error::invalid)?;
                let count = take(piece).map(|()| piece.len())?;
                incoming.consume(count);
                Ok(count > 0)
            })
        };
        receive().inspect_err(|_| incoming.drain())
    };
    visit.run(receive).await.map(|()| Json(json!({})))
}

/// As in S3, the version is copied to the top, so the history keeps all that it had.
pub(in crate::doors::admin) async fn restore(
    visit: Visit,
    Input(place): Input<Place>,
) -> Result<Redirect> {
    let (old, bucket) = (place.open(&visit).await?, place.bucket()?);
    let versions = html::url("/versions", &[("bucket", &bucket), ("key", &place.key)]);
    let copy = move |visit: &Visit| {
        let kept = old.info.attributes.clone();
        let checksum = kept.checksum.clone().filter(|it| !it.is_composite());
        let attributes = Attributes { checksum, upload_id: None, lock: Lock::default(), ..kept };
        let mut left = 0..old.info.size();
        write(
            &visit.services.store,
            (&bucket, &place.key),
            (attributes, &Precondition::default()),
            |take| {
                let end = left.end.min(left.start + COPIED_BYTES);
                take(&old.read(left.start..end).wait()?)?;
                left.start = end;
                Ok(!left.is_empty())
            },
        )
    };
    visit.run(copy).await.map(|()| Redirect::to(&versions))
}

pub(in crate::doors::admin) async fn ask_to_delete(
    visit: Visit,
    Input(place): Input<Place>,
) -> Page {
    let place = Place { version: None, ..place };
    let (object, bucket) = (place.open(&visit).await?, place.bucket()?);
    let ask = move |visit: &Visit| {
        let keeps_versions =
            matches!(visit.services.store.versioning(&bucket), Some(store::Versioning::Enabled(_)));
        let effect = html! {
            @if keeps_versions {
                p.notice { strong { "Its versions stay." } " The object gets a delete marker." }
            } @else {
                p.problem { strong { "The object is deleted," } " " (html::bytes(object.info.size())) ". This cannot be undone." }
            }
            @if let Some(id) = visit.services.catalog.table_holding(&bucket, &place.key)? {
                p.problem { "It is part of the table " a href=(url_of("/table", &id)) { (id.to_string()) } ", which may not open without it." }
            }
        };
        let fields = [("bucket", &*bucket), ("key", &place.key), ("etag", &object.info.etag)];
        Ok(html::question(
            visit,
            Tab::Buckets,
            Question {
                title: format!("Delete {bucket}/{}?", place.key),
                effect,
                action: "/object/delete".to_owned(),
                fields: html! { @for (name, value) in fields { input type="hidden" name=(name) value=(value); } },
                back: place.url("/object"),
                button: html! { button.danger { "Delete the object" } },
            },
        ))
    };
    visit.run(ask).await
}

#[derive(Deserialize)]
pub(in crate::doors::admin) struct Doomed {
    bucket: String,
    key: String,
    /// That of the object which was shown.
    etag: Option<String>,
}

pub(in crate::doors::admin) async fn delete(
    visit: Visit,
    Input(Doomed { bucket, key, etag }): Input<Doomed>,
) -> Result<Redirect> {
    let folder = files_url(&bucket, &key[..key.rfind('/').map_or(0, |at| at + 1)]);
    let delete = move |visit: &Visit| {
        let as_shown = Precondition { if_match: etag, ..Precondition::default() };
        match visit.services.store.delete(&bucket.parse().map_err(Error::invalid)?, &key, &as_shown)
        {
            Err(store::Error::PreconditionFailed) => {
                let message = format!(
                    "{key:?} has changed since it was shown, so nothing was done; look again"
                );
                Err(Error::new(StatusCode::CONFLICT, message))
            }
            deleted => Ok(deleted?),
        }
    };
    visit.run(delete).await.map(|()| Redirect::to(&folder))
}
