//! A setting as S3's own document, to read and to edit.

use axum::response::{Html, Response};
use http::Uri;
use maud::html;

use super::change::change;
use super::setting::{Setting, State};
use super::xml;
use crate::arguments::Fields;
use crate::error::{Error, Result};
use crate::html::{self, Form, Tab, section};
use crate::visit::{Input, Visit};
use mini_catalog::NamespaceId;
use mini_formats::json;

const PATH: &str = "/settings/document";

pub(super) fn url(bucket: &str, setting: &Setting) -> String {
    html::url(PATH, &[("bucket", bucket), ("of", setting.parameter)])
}

pub(super) async fn page(visit: Visit, Input(fields): Input<Fields>) -> Result<Html<String>> {
    let setting = Setting::named(fields.get("of"))?;
    // Before the document, so that a change in between makes the form stale and is not lost.
    let state = visit.clone().run(move |visit| State::of(visit, fields.get("bucket"))).await?;
    let bucket = &state.bucket;
    let text = setting.read(&visit, bucket).await?.unwrap_or_default();
    let text = match text.starts_with('<') {
        true => xml::indented(&text),
        false => json::indented(&text).unwrap_or(text),
    };
    let form = Form::new(&visit, PATH, &[("bucket", bucket), ("of", setting.parameter)]);
    let typed = form.typed("document", &text);
    let fields = html! {
        input type="hidden" name="seen" value=((setting.token)(&state));
        div.stack {
            p.muted {
                "This is what a client gets and puts at " code { "/" (**bucket) "?" (setting.parameter) } "."
                @if setting.can_be_removed { " Save it empty to remove it." }
            }
            (form.field("document", html! {
                textarea name="document" aria-label="Document" rows=(typed.lines().count().clamp(10, 30)) spellcheck="false" autocapitalize="none" { (typed) }
            }))
            div.row.more { a.button href=(setting.url(bucket)) { "Cancel" } button.primary { "Save" } }
        }
    };
    let mut trail = html::trail(Some(&NamespaceId::of_bucket(bucket.clone())));
    trail.push(("Settings".to_owned(), setting.url(bucket)));
    let title = format!("The {} of bucket {bucket}", setting.name);
    let main = html! {
        (html::heading(&trail, &title, html! {}, html! {}))
        (html::card(form.with(fields)))
        @if form.is_refused() {
            (section("As it is now", html::card(html::text(if text.is_empty() { "There is none." } else { &text }))))
        }
    };
    Ok(html::page(&visit, Tab::Buckets, &title, main))
}

pub(super) async fn save(visit: Visit, uri: Uri, Input(fields): Input<Fields>) -> Result<Response> {
    let setting = Setting::named(fields.get("of"))?;
    change(visit, (uri, fields), setting, as_typed).await.map_err(|it| it.at("document"))
}

fn as_typed(fields: &Fields, _: &State, _: Option<&str>) -> Result<Option<String>> {
    match fields.get("document").trim() {
        "" if Setting::named(fields.get("of"))?.can_be_removed => Ok(None),
        "" => Err(Error::invalid("this setting cannot be removed; give a document")),
        text => Ok(Some(text.replace("\r\n", "\n"))),
    }
}
