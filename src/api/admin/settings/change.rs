//! The steps of every change: S3 checks the new document without storing it, the page says what it
//! would open or delete, and S3 then stores it unless the settings have changed meanwhile.

use std::sync::Arc;

use axum::response::{IntoResponse, Redirect, Response};
use futures::FutureExt;
use futures::future::BoxFuture;
use http::{StatusCode, Uri};
use maud::html;
use parking_lot::Mutex;

use super::effects;
use super::setting::{POLICY, Setting, State};
use crate::arguments::Fields;
use crate::error::{Error, Result};
use crate::html::{self, Question, Tab};
use crate::s3;
use crate::visit::{Input, Visit};
use mini_api_s3::Proposal;
use mini_store::BucketName;

/// Makes the next document from a form and the present one. `None` is no document.
pub(super) type Edit = fn(&Fields, &State, Option<&str>) -> Result<Option<String>>;

pub(super) fn handler(
    setting: &'static Setting,
    edit: Edit,
) -> impl Fn(Visit, Uri, Input<Fields>) -> BoxFuture<'static, Result<Response>> + Clone {
    move |visit, uri, Input(fields)| change(visit, (uri, fields), setting, edit).boxed()
}

/// The field `seen` has the setting's token from when the page was made, and `agreed` that of all
/// settings from when the question was asked. A script may leave out the first.
pub(super) async fn change(
    visit: Visit,
    (uri, fields): (Uri, Fields),
    setting: &'static Setting,
    edit: Edit,
) -> Result<Response> {
    let bucket = fields.get("bucket").to_owned();
    let before = visit.clone().run(move |visit| State::of(visit, &bucket)).await?;
    if fields.0.get("seen").is_some_and(|it| *it != (setting.token)(&before)) {
        return Err(overtaken());
    }
    let document = edit(&fields, &before, setting.read(&visit, &before.bucket).await?.as_deref())?;

    let after = rehearse(&visit, setting, &before, document.clone()).await?;
    let now = before.clone();
    let effects = visit.clone().run(move |visit| effects::of(visit, &now, &after)).await?;
    if !effects.0.is_empty() && fields.get("agreed") != before.token() {
        let question = Question {
            title: format!("Change the {} of bucket {}?", setting.name, before.bucket),
            effect: effects,
            action: uri.to_string(),
            fields: html! {
                (html::hidden(&fields.without(&["agreed"])))
                input type="hidden" name="agreed" value=(before.token());
            },
            back: setting.url(&before.bucket),
            button: html! { button.danger { "Make the change" } },
        };
        return Ok(html::question(&visit, Tab::Buckets, question).into_response());
    }

    let (asked_about, token) = (before.clone(), before.token());
    let is_as_asked = move |it: Proposal<'_>| states(&asked_about, &it)[0].token() == token;
    match setting.write(&visit, &before, document, Arc::new(is_as_asked)).await {
        Err(error) if error.status == StatusCode::PRECONDITION_FAILED => Err(overtaken()),
        written => written.map(|()| Redirect::to(&setting.url(&before.bucket)).into_response()),
    }
}

/// It only ever closes, so there is nothing to ask.
pub(super) async fn make_private(visit: Visit, Input(fields): Input<Fields>) -> Result<Redirect> {
    let bucket: BucketName = fields.get("bucket").parse().map_err(Error::invalid)?;
    s3::make_private(&visit, (&bucket, ""), None).await?;
    Ok(Redirect::to(&POLICY.url(&bucket)))
}

/// What the settings would be. The error is S3's refusal.
async fn rehearse(
    visit: &Visit,
    setting: &Setting,
    before: &State,
    document: Option<String>,
) -> Result<State> {
    let proposed = Arc::new(Mutex::new(None));
    let (noted, base) = (Arc::clone(&proposed), before.clone());
    let note_and_refuse = move |proposal: Proposal<'_>| {
        let [_, after] = states(&base, &proposal);
        *noted.lock() = Some(after);
        false
    };
    let refusal = setting.write(visit, before, document, Arc::new(note_and_refuse)).await.err();
    let after = proposed.lock().take();
    after.ok_or_else(|| refusal.unwrap_or_else(overtaken))
}

/// Before and after. What the proposal is not about is as in `base`.
fn states(base: &State, proposal: &Proposal<'_>) -> [State; 2] {
    match *proposal {
        Proposal::Settings { before, after } => {
            [before, after].map(|it| State { settings: it.clone(), ..base.clone() })
        }
        Proposal::Cors { before, after } => {
            [before, after].map(|it| State { cors: it.to_vec(), ..base.clone() })
        }
    }
}

fn overtaken() -> Error {
    let message = "this setting has changed since the page was loaded, so nothing was done. The \
                   page now shows it as it is";
    Error::new(StatusCode::CONFLICT, message)
}
