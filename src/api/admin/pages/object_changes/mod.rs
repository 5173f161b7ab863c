//! Uploading an object, deleting one, and bringing back a version.

mod stakes;

use std::io::BufRead;

use axum::Json;
use axum::body::Body;
use axum::response::{IntoResponse, Redirect, Response};
use fast_md5::Md5;
use http::{HeaderValue, StatusCode, Uri};
use maud::html;
use serde::Deserialize;
use serde_json::json;

use super::Page;
use super::place::Place;
use crate::arguments::Fields;
use crate::error::{Error, Result};
use crate::feedback::Done;
use crate::html::{self, Question, Tab, files_url, hidden, url_of};
use crate::upload::Incoming;
use crate::visit::{Input, Visit};
use mini_store::{self as store, Attributes, BucketName};
use stakes::Stakes;

const COPIED_BYTES: u64 = 256 << 10;

/// `next` gives the bytes piece by piece, through its argument, and says whether there may be more.
fn write(
    visit: &Visit,
    (bucket, key): (&BucketName, &str),
    (attributes, agreed): (Attributes, &Stakes),
    mut next: impl FnMut(&mut dyn FnMut(&[u8]) -> store::Result<()>) -> Result<bool>,
) -> Result<()> {
    let store = &visit.services.store;
    let (mut staged, mut md5) = (store.objects().stage(bucket, key)?, Md5::new());
    while next(&mut |bytes| staged.write(bytes).inspect(|()| md5.update(bytes)))? {}
    // The bytes may have taken long.
    if Stakes::of(visit, bucket, key)?.token() != agreed.token() {
        return Err(changed(key));
    }
    let etag = Some(hex::encode(md5.finalize()));
    match store
        .objects()
        .commit(bucket, key, staged, etag, attributes, &agreed.precondition())
        .wait()
    {
        Err(store::Error::PreconditionFailed) => Err(changed(key)),
        committed => Ok(committed.map(drop)?),
    }
}

fn changed(key: &str) -> Error {
    let message =
        format!("{key:?} has changed since it was shown, so nothing was done; look again");
    Error::new(StatusCode::CONFLICT, message)
}

/// The script asks it, and sends the file again with `seen` if the answer is yes.
fn ask_to_upload(key: &str, stakes: &Stakes) -> Response {
    let (exists, verb) = match stakes.current {
        Some(_) => (Some(format!("{key} exists already.")), "Replace it".to_owned()),
        None => (None, format!("Upload {key}")),
    };
    let kept = (stakes.current.is_some() && !stakes.loses_current())
        .then(|| "The current file stays as a version.".to_owned());
    let sentences = [
        exists,
        kept,
        stakes.loss(),
        stakes.loss_of_acl(),
        stakes.harm_of_writing(),
        Some(verb + "?"),
    ];
    let question = sentences.into_iter().flatten().collect::<Vec<_>>().join(" ");
    let body = Json(json!({ "error": question, "seen": stakes.token() }));
    (StatusCode::PRECONDITION_FAILED, body).into_response()
}

/// The body is the file, so the arguments are in the query.
pub(crate) async fn upload(visit: Visit, uri: Uri, body: Body) -> Result<Response> {
    let [bucket, key, media_type, seen] = ["bucket", "key", "type", "seen"].map(|field| {
        let mut query = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
        query
            .find(|(name, _)| name == field)
            .map(|(_, value)| value.into_owned())
            .unwrap_or_default()
    });
    let mut incoming = Incoming::of(body);
    let receive = move |visit: &Visit| {
        let mut receive = || {
            let bucket = bucket.parse().map_err(Error::invalid)?;
            let stakes = Stakes::of(visit, &bucket, &key)?;
            if (stakes.are_high() || stakes.current.is_some()) && seen != stakes.token() {
                return Ok(ask_to_upload(&key, &stakes));
            }
            let mut attributes = Attributes::default();
            if (1..256).contains(&media_type.len())
                && media_type.is_ascii()
                && HeaderValue::from_str(&media_type).is_ok()
            {
                attributes.headers.insert("content-type".to_owned(), media_type.clone());
            }
            write(visit, (&bucket, &key), (attributes, &stakes), |take| {
                let piece = incoming.fill_buf().map_err(Error::invalid)?;
                let count = take(piece).map(|()| piece.len())?;
                incoming.consume(count);
                Ok(count > 0)
            })?;
            Ok(Json(json!({})).into_response())
        };
        let reply = receive();
        incoming.drain();
        reply
    };
    visit.run(receive).await
}

/// As in S3's console, a folder is an empty object whose key ends in a slash.
pub(crate) fn make_folder(visit: &Visit, fields: Fields) -> Result<Redirect> {
    let bucket: BucketName = fields.get("bucket").parse().map_err(Error::invalid)?;
    let name = fields.get("name").trim().trim_matches('/');
    if name.split('/').any(|it| matches!(it, "" | "." | "..")) {
        return Err(Error::invalid("give the folder a name, such as photos or 2024/may"));
    }
    let key = format!("{}{name}/", fields.get("prefix"));
    let stakes = Stakes::of(visit, &bucket, &key)?;
    if !visit.services.store.objects().any_under(&bucket, &key)? {
        if let Some(warning) = stakes.harm_of_writing().or_else(|| stakes.loss()) {
            return Err(Error::new(
                StatusCode::CONFLICT,
                format!("{warning} Choose another name."),
            ));
        }
        write(visit, (&bucket, &key), (Attributes::default(), &stakes), |_| Ok(false))?;
    }
    Ok(Redirect::to(&files_url(&bucket, &key)))
}

/// A form's fields, with the token of the question that it answers.
#[derive(Deserialize)]
pub(crate) struct Answer {
    #[serde(flatten)]
    place: Place,
    seen: Option<String>,
}

/// As in S3, the version is copied to the top. Where that costs something, it asks first.
pub(crate) async fn restore(
    visit: Visit,
    Input(Answer { place, seen }): Input<Answer>,
) -> Result<Response> {
    let (old, bucket) = (place.open(&visit).await?, place.bucket()?);
    let versions = html::url("/versions", &[("bucket", &bucket), ("key", &place.key)]);
    let copy = move |visit: &Visit| {
        let stakes = Stakes::of(visit, &bucket, &place.key)?;
        // A version that takes its own place is not lost.
        let is_own = stakes.lost.as_ref().is_some_and(|it| it.version == old.info.version);
        let loss = stakes.loss().filter(|_| !is_own);
        let warnings = [loss, stakes.loss_of_acl(), stakes.harm_of_writing()];
        let warnings: Vec<_> = warnings.into_iter().flatten().collect();
        if !warnings.is_empty() && seen != Some(stakes.token()) {
            let fields = html! { (hidden(&place.fields())) (hidden(&[("seen", &stakes.token())])) };
            let question = Question {
                title: format!("Restore this version of {bucket}/{}?", place.key),
                effect: html! { @for it in warnings { p.problem { (it) } } },
                action: "/object/restore".to_owned(),
                fields,
                back: versions,
                button: html! { button.danger { "Restore the version" } },
            };
            return Ok(html::question(visit, Tab::Buckets, question).into_response());
        }
        let kept = old.info.attributes.clone();
        let checksum = kept.checksum.clone().filter(|it| !it.is_composite());
        let attributes = Attributes { checksum, ..kept.for_a_copy() };
        let mut left = 0..old.info.size();
        write(visit, (&bucket, &place.key), (attributes, &stakes), |take| {
            let end = left.end.min(left.start + COPIED_BYTES);
            take(&old.read(left.start..end).wait()?)?;
            left.start = end;
            Ok(!left.is_empty())
        })?;
        Ok(Redirect::to(&versions).into_response())
    };
    visit.run(copy).await
}

pub(crate) async fn ask_to_delete(visit: Visit, Input(place): Input<Place>) -> Page {
    let place = Place { version: None, ..place };
    let bucket = place.bucket()?;
    let ask = move |visit: &Visit| {
        let stakes = Stakes::of(visit, &bucket, &place.key)?;
        if stakes.current.is_none() {
            return Err(store::Error::NoSuchKey(place.key).into());
        }
        let effect = html! {
            @if !stakes.loses_current() {
                p.notice { strong { "The current file stays as a version." } " The object gets a delete marker." }
            }
            @if let Some(loss) = stakes.loss() { p.problem { (loss) } }
            @if let Some(id) = &stakes.table {
                p.problem { "It is part of the table " a href=(url_of("/table", id)) { (id.to_string()) } ", which may not open without it." }
            }
        };
        let question = Question {
            title: format!("Delete {bucket}/{}?", place.key),
            effect,
            action: "/object/delete".to_owned(),
            fields: hidden(&[("bucket", &bucket), ("key", &place.key), ("seen", &stakes.token())]),
            back: place.url("/object"),
            button: html! { button.danger { "Delete the object" } },
        };
        Ok(html::question(visit, Tab::Buckets, question))
    };
    visit.run(ask).await
}

pub(crate) async fn delete(
    visit: Visit,
    Input(Answer { place, seen }): Input<Answer>,
) -> Result<Done> {
    let (bucket, key) = (place.bucket()?, place.key);
    let address = files_url(&bucket, html::folder_of(&key));
    let done = Done { address, message: format!("Deleted {key}.") };
    let delete = move |visit: &Visit| {
        let stakes = Stakes::of(visit, &bucket, &key)?;
        if seen.is_some_and(|it| it != stakes.token()) {
            return Err(changed(&key));
        }
        match visit.services.store.objects().delete(&bucket, &key, &stakes.precondition()) {
            Err(store::Error::PreconditionFailed) => Err(changed(&key)),
            deleted => Ok(deleted?),
        }
    };
    visit.run(delete).await.map(|()| done)
}
