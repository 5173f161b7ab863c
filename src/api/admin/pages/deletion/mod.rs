//! Deleting several files, folders, versions, or all that a bucket holds.

mod selection;

use axum::response::{Html, IntoResponse, Response};
use maud::{Markup, html};

use super::Page;
use crate::arguments::Fields;
use crate::error::{Error, Result};
use crate::feedback::Done;
use crate::html::{self, Question, Tab, bytes, counted, files_url, url_of};
use crate::visit::Visit;
use mini_store::Governance;
pub(super) use selection::ALL;
use selection::{Amount, Depth, Selection, Survey};

pub(super) const PATH: &str = "/objects/delete";

pub(super) fn emptying_url(bucket: &str) -> String {
    html::url(PATH, &[("bucket", bucket), ("whole", "true"), ("version", ALL)])
}

pub(super) fn version_url(bucket: &str, key: &str, id: &str) -> String {
    html::url(PATH, &[("bucket", bucket), ("key.0", key), ("version", id)])
}

pub(crate) fn ask(visit: &Visit, fields: Fields) -> Page {
    let selection = Selection::of(visit, &fields)?;
    Ok(question(visit, &fields, &selection, &selection.survey(visit)?))
}

/// Asks, unless the answer is to the question as it would be now.
pub(crate) fn answer(visit: &Visit, fields: Fields) -> Result<Response> {
    let selection = Selection::of(visit, &fields)?;
    let survey = selection.survey(visit)?;
    if fields.get("seen") != survey.token {
        return Ok(question(visit, &fields, &selection, &survey).into_response());
    }
    let governance =
        if fields.get("bypass").is_empty() { Governance::Holds } else { Governance::Bypassed };
    let (mut deleted, is_of_files) = (0, selection.depth == Depth::Current);
    let outcome = selection.delete(visit, (&survey, governance), &mut deleted);
    let governed = if governance == Governance::Holds { 0 } else { survey.governed.count };
    let due = survey.files.count + survey.old_versions.count + survey.markers + governed;
    let mut message =
        format!("Deleted {}.", counted(deleted, if is_of_files { "file" } else { "version" }));
    outcome
        .map_err(|it| Error::new(it.status, format!("{message} Then it failed: {}", it.message)))?;
    if deleted < due {
        message +=
            &format!(" Another {} changed meanwhile, and stayed.", html::count(due - deleted));
    }
    Ok(Done { address: way_back(&fields, &selection), message }.into_response())
}

fn way_back(fields: &Fields, Selection { bucket, keys, folders, depth, .. }: &Selection) -> String {
    match (depth, keys.first(), folders.first()) {
        (Depth::Current, ..) => files_url(bucket, fields.get("prefix")),
        (_, Some(key), _) => html::url("/versions", &[("bucket", bucket), ("key", key)]),
        (_, _, Some(it)) if !it.is_empty() => {
            html::url("/versions", &[("bucket", bucket), ("prefix", it)])
        }
        _ => files_url(bucket, ""),
    }
}

fn title(Selection { bucket, keys, folders, depth, .. }: &Selection) -> String {
    let what = match (&keys[..], &folders[..]) {
        ([], [whole]) if whole.is_empty() => return format!("Empty the bucket {bucket}?"),
        ([only], []) | ([], [only]) => format!("{bucket}/{only}"),
        (_, []) => counted(keys.len() as u64, "file"),
        ([], _) => counted(folders.len() as u64, "folder"),
        _ => format!(
            "{} and {}",
            counted(keys.len() as u64, "file"),
            counted(folders.len() as u64, "folder")
        ),
    };
    match depth {
        Depth::Current => format!("Delete {what}?"),
        Depth::Version(_) => format!("Delete this version of {what}?"),
        Depth::AllVersions => format!("Delete all versions of {what}?"),
    }
}

fn question(
    visit: &Visit,
    fields: &Fields,
    selection: &Selection,
    survey: &Survey,
) -> Html<String> {
    let Survey { files, old_versions, markers, governed, .. } = *survey;
    let is_idle = files.count + old_versions.count + markers + governed.count == 0;
    let names: Vec<_> = selection.folders.iter().chain(&selection.keys).collect();
    let effect = html! {
        @if !fields.get("seen").is_empty() {
            (html::problem("Something changed since you were asked, so nothing was deleted. This is how it is now."))
        }
        @if names.len() > 1 { ul.names { @for it in names { li { (it) } } } }
        @if is_idle { p.notice { "There is nothing here that can be deleted." } }
        (losses(selection, survey))
        @if !is_idle && visit.services.store.buckets().folder(&selection.bucket).is_some() {
            p { "This bucket is a mount, so the files go from your own folder." }
        }
        (spared(selection.depth, survey))
    };
    let fields_sent = html! {
        (html::hidden(&fields.without(&["seen", "bypass"])))
        input type="hidden" name="seen" value=(survey.token);
        @if governed.count > 0 {
            label {
                input type="checkbox" name="bypass" value="true";
                "Also delete for good " (amount(governed, "version")) " retained in governance mode"
            }
        }
    };
    let question = Question {
        title: title(selection),
        effect,
        action: PATH.to_owned(),
        fields: fields_sent,
        back: way_back(fields, selection),
        button: html! { @if !is_idle { button.danger { "Delete" } } },
    };
    html::question(visit, Tab::Buckets, question)
}

fn amount(Amount { count, bytes: size }: Amount, noun: &str) -> String {
    format!("{} ({})", counted(count, noun), bytes(size))
}

fn losses(selection: &Selection, survey: &Survey) -> Markup {
    let Survey { files, old_versions, markers, replaced, needed, .. } = *survey;
    let leaves_markers = selection.depth == Depth::Current && selection.versioning.is_some();
    let parts = [
        (files.count > 0).then(|| amount(files, "file")),
        (old_versions.count > 0).then(|| amount(old_versions, "old version")),
        (markers > 0).then(|| counted(markers, "delete marker")),
    ];
    let all = parts.into_iter().flatten().collect::<Vec<_>>().join(", ");
    html! {
        @if all.is_empty() {
        } @else if !leaves_markers {
            p.problem { strong { "This deletes " (all) "." } " It cannot be undone." }
        } @else if replaced.count == 0 {
            p.notice { strong { "This hides " (all) " behind delete markers." } " Each stays as a version, and can be restored." }
        } @else {
            p.notice { "This puts delete markers in the place of " (all) "." }
            p.problem {
                "Versioning is suspended, so it " strong { "deletes " (amount(replaced, "version")) }
                " with the id \"null\". That cannot be undone. Other versions stay."
            }
        }
        @match survey.heir.as_ref().map(|it| &it.info) {
            Some(Some(info)) => p.notice.caution {
                "The version of " (html::moment(info.modified_nanos() / 1_000_000)) " (" (bytes(info.size())) ") becomes the current file."
                @if !info.attributes.acl.is_private() { " It has the ACL " code { (info.attributes.acl.name()) } "." }
            },
            Some(None) => p.notice { "A delete marker becomes the latest version, so there is no current file." },
            None => {}
        }
        @if needed > 0 {
            p.problem { "A clone or a table that has no name in the catalog needs " (counted(needed, "file")) " of these, and may not open afterwards." }
        }
    }
}

fn spared(depth: Depth, Survey { in_tables, tables, locked, governed, .. }: &Survey) -> Markup {
    html! {
        @if *in_tables > 0 {
            p.notice {
                strong { "Tables stay," } " with " (counted(*in_tables, "file")) " here. To delete one, drop it: "
                @for (at, id) in tables.iter().enumerate() {
                    @if at > 0 { ", " }
                    a href=(url_of("/table", id)) { (id.to_string()) }
                }
                "."
            }
        }
        @if *locked > 0 {
            p.notice {
                strong { "Object lock keeps " (counted(*locked, "version")) "," }
                " by a legal hold or in compliance mode."
            }
        }
        @if *locked + governed.count > 0 && depth == Depth::AllVersions {
            p { "If a locked version stays and those after it go, it is the current file again." }
        }
    }
}
