//! A file's ACL and its storage class: what its page says of them, and the changes that it offers.

use http::Method;
use maud::{Markup, html};
use serde::Deserialize;

use super::place::Place;
use crate::error::{Error, Result};
use crate::feedback::Done;
use crate::html::{self, Form};
use crate::s3;
use crate::visit::{Input, Visit};
use mini_store::{Attributes, Restoration};
use mini_util::clock;

pub(super) fn facts(visit: &Visit, place: &Place, of: &Attributes) -> Vec<(&'static str, Markup)> {
    let mut facts = Vec::new();
    if !of.acl.is_private() {
        let form = Form::new(visit, "/object/private", &place.fields());
        let button = form.with(html! { button { "Make private" } });
        let settings =
            place.bucket().ok().and_then(|it| visit.services.catalog.settings().of_bucket(&it));
        let is_idle = settings.is_none_or(|it| it.acl_of(of).is_private());
        let note = if is_idle { "It is not in force." } else { "" };
        facts.push(("ACL", html! { div.row { code { (of.acl.name()) } (note) (button) } }));
    }
    if of.labels.contains_key(Attributes::STORAGE_CLASS) {
        facts.push(("Storage class", html! { code { (of.storage_class()) } }));
    }
    facts
}

/// Nothing, unless it is archived.
pub(super) fn archive_notice(visit: &Visit, place: &Place, of: &Attributes) -> Markup {
    let form = Form::new(visit, "/object/unarchive", &place.fields());
    let fields = html! {
        div.fields { (form.input("days", "For days", "7", "e.g. 7")) button { "Make it readable" } }
    };
    html! {
        @if of.is_archived() {
            div.notice.caution.stack #archive {
                @match of.restoration_at(clock::now_millis()) {
                    None => {
                        p { strong { "This file is archived," } " so clients cannot read it until it is restored from the archive." }
                        (form.with(fields))
                    }
                    Some(Restoration::Ongoing) => p { strong { "This file is being restored from the archive." } " Clients can read it in a moment." },
                    Some(Restoration::Until(millis)) => p { strong { "This file is archived," } " and clients can read it until " (html::moment(millis)) "." },
                }
            }
        }
    }
}

pub(crate) async fn make_private(visit: Visit, Input(place): Input<Place>) -> Result<Done> {
    // An empty key would name the bucket.
    place.open(&visit).await?;
    s3::make_private(&visit, (&place.bucket, &place.key), place.version.as_deref()).await?;
    Ok(Done { address: place.url("/object"), message: "Its ACL is now private.".to_owned() })
}

#[derive(Deserialize)]
pub(crate) struct Unarchiving {
    #[serde(flatten)]
    place: Place,
    days: String,
}

pub(crate) async fn unarchive(visit: Visit, Input(asked): Input<Unarchiving>) -> Result<Done> {
    let Unarchiving { place, days } = asked;
    let days = days.trim().parse::<u16>().ok().filter(|it| *it > 0);
    let days =
        days.ok_or_else(|| Error::invalid("give a whole number of days, from 1").at("days"))?;
    place.open(&visit).await?;
    let query = format!("restore&{}", s3::of_version(place.version.as_deref()));
    let request = s3::request(Method::POST, (&place.bucket, &place.key), &query);
    let document = format!("<RestoreRequest><Days>{days}</Days></RestoreRequest>");
    s3::send(&visit, &visit.grant, (request, document), None).await?;
    let message = format!("It is restored for {}.", html::counted(days.into(), "day"));
    Ok(Done { address: place.url("/object"), message })
}
