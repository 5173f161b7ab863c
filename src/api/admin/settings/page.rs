//! The page of a bucket's settings.

use axum::response::Html;
use maud::{Markup, html};

use super::policy::Policy;
use super::setting::{BLOCK, CORS, LIFECYCLE, LOCK, POLICY, Setting, State, VERSIONING};
use super::{document, words};
use crate::arguments::Fields;
use crate::error::Result;
use crate::exposure;
use crate::html::{self, Form, Tab, section};
use crate::visit::Visit;
use mini_catalog::NamespaceId;
use mini_store::Acl;

pub(super) fn show(visit: &Visit, query: Fields) -> Result<Html<String>> {
    let page = Page { visit, state: State::of(visit, query.get("bucket"))? };
    let State { bucket, settings, .. } = &page.state;
    let holds_tables = visit.services.catalog.buckets().get(bucket)?.format.is_some();
    let encryption = settings.encryption.as_ref().map(|it| {
        let key = it.kms_key.as_ref().map(|key| format!(" with {key}")).unwrap_or_default();
        format!("{}{key}, as a label: nothing is encrypted", it.algorithm)
    });
    let others = [
        ("Encryption", encryption.as_deref().unwrap_or("none")),
        ("Ownership", settings.ownership.as_deref().unwrap_or("not set")),
    ];
    let trail = html::trail(Some(&NamespaceId::of_bucket(bucket.clone())));
    let files = html! { a.button href=(html::files_url(bucket, "")) { "Files" } };
    let main = html! {
        (html::heading(&trail, "Settings", exposure::bucket_badge(visit, bucket), files))
        @if holds_tables {
            p.notice { "Tables keep their own versions, so a bucket of tables has no versioning, expiry or retention." }
        } @else {
            (page.section("Versioning", &[&VERSIONING], page.versioning()))
        }
        (page.section("Public access", &[&POLICY, &BLOCK], page.access()?))
        @if !holds_tables { (page.section("Expiry", &[&LIFECYCLE], page.expiry())) }
        (page.section("CORS", &[&CORS], page.cors()))
        @if !holds_tables { (page.section("Retention", &[&LOCK], page.retention())) }
        (section("Other settings", html::facts(others)))
        (html::properties("Tags", &settings.tags))
    };
    Ok(html::page(visit, Tab::Buckets, &format!("Settings of {bucket}"), main))
}

struct Page<'a> {
    visit: &'a Visit,
    state: State,
}

impl Page<'_> {
    /// With links to the documents of `settings`.
    fn section(&self, title: &str, settings: &[&Setting], body: Markup) -> Markup {
        html! {
            section id=(settings[0].section) {
                div.row.title {
                    h2.grow { (title) }
                    @for it in settings { a href=(document::url(&self.state.bucket, it)) { "Edit the " (it.name) " as text" } }
                }
                (html::card(body))
            }
        }
    }

    fn form(
        &self,
        action: &str,
        setting: &Setting,
        fields: impl FnOnce(&Form) -> Markup,
    ) -> Markup {
        let subject = [("bucket", &*self.state.bucket), ("form", "new")];
        let form = Form::new(self.visit, action, &subject);
        let seen = html::hidden(&[("seen", &(setting.token)(&self.state))]);
        form.with(html! { (seen) div.fields { (fields(&form)) } })
    }

    /// `items` are each described, and have a button if they have a place.
    fn list(
        &self,
        (action, setting, verb): (&str, &Setting, &str),
        items: impl Iterator<Item = (Option<usize>, Markup)>,
    ) -> Markup {
        let seen = (setting.token)(&self.state);
        let button = |at: usize| {
            let at = at.to_string();
            let subject = [("bucket", &*self.state.bucket), ("seen", &seen), ("remove", &at)];
            Form::new(self.visit, action, &subject).with(html! { button { (verb) } })
        };
        let items = html! {
            @for (at, text) in items { li { div { (text) } @if let Some(at) = at { (button(at)) } } }
        };
        html! { @if !items.0.is_empty() { ul.rules { (items) } } }
    }

    fn versioning(&self) -> Markup {
        let (is, means, status, verb) = match self.state.settings.versioning {
            None => (
                "Off.",
                "A file that is replaced or deleted is gone. Once versioning is on, it can only be suspended.",
                "Enabled",
                "Turn on versioning",
            ),
            Some(true) => (
                "On.",
                "A file that is replaced or deleted stays as an old version.",
                "Suspended",
                "Suspend versioning",
            ),
            Some(false) => (
                "Suspended.",
                "Old versions stay, and no new ones are kept.",
                "Enabled",
                "Turn on versioning",
            ),
        };
        html! {
            p { strong { (is) } " " (means) }
            @if self.state.settings.has_object_lock {
                p.muted { "The bucket has object lock, so versioning stays on." }
            } @else {
                (self.form("/settings/versioning", &VERSIONING, |_| html! { button name="status" value=(status) { (verb) } }))
            }
        }
    }

    fn access(&self) -> Result<Markup> {
        const ACTION: &str = "/settings/public";
        let State { bucket, settings, .. } = &self.state;
        let (policy, ways) =
            (Policy::of(self.state.policy())?, exposure::of_bucket(self.visit, bucket));
        let statements =
            policy.statements.iter().enumerate().map(|(at, it)| match it.opened_prefix(bucket) {
                Some(prefix) => {
                    (Some(at), html! { "Anyone can read " (words::files_under(&prefix)) "." })
                }
                None => (None, html::text(&it.text())),
            });
        let blocks = words::blocks(settings.blocks());
        let is_shut = blocks.len() == words::BLOCKS.len();
        Ok(html! {
            @if is_shut && ways.is_empty() {
                p { strong { "All public access is blocked," } " whatever the policy or an ACL allows." }
            } @else if ways.is_empty() {
                p {
                    strong { "The bucket is not public." }
                    @if settings.in_force(Acl::PublicRead).is_for_anyone() { " A single file can still be, by its ACL." }
                }
            } @else {
                p { strong { "The bucket is public." } " " (ways.join(" ")) }
            }
            @if self.visit.services.auth.is_open() {
                p.notice.caution { "This server has no identities, so any program that reaches it can read and write every bucket, whatever is allowed here." }
            }
            @if !blocks.is_empty() && !is_shut {
                p.notice {
                    "The public access block has " (blocks.join(", ")) "."
                    @if settings.blocks().restricts_buckets { " So what the policy allows to anyone has no effect." }
                }
            }
            (self.list((ACTION, &POLICY, "Remove"), statements))
            @if !settings.acl.is_private() {
                div.row {
                    span.grow { "The bucket's ACL is " code { (settings.acl.name()) } "." }
                    (self.form("/settings/private", &POLICY, |_| html! { button { "Make the ACL private" } }))
                }
            }
            div.row.ends {
                @if !is_shut {
                    (self.form(ACTION, &POLICY, |form| html! {
                        (form.input("prefix", "Names that begin with", "", "every file, or e.g. site/"))
                        button { "Let anyone read" }
                    }))
                }
                (self.form("/settings/block", &BLOCK, |_| html! {
                    @if !is_shut { button { "Block all public access" } }
                    @if !blocks.is_empty() { button name="lift" value="true" { "Lift the block" } }
                }))
            }
        })
    }

    fn expiry(&self) -> Markup {
        const ACTION: &str = "/settings/expiry";
        let rules = self.state.rules().iter().enumerate().map(|(at, it)| {
            let text = html! {
                code { (it.id) } " " (words::rule(it)) "."
                @if !it.is_enabled { " " span.badge { "disabled" } }
            };
            (Some(at), text)
        });
        let kinds = [("files", "Files"), ("old", "Old versions")];
        html! {
            @if self.state.rules().is_empty() { p { strong { "Nothing expires." } } }
            (self.list((ACTION, &LIFECYCLE, "Remove"), rules))
            (self.form(ACTION, &LIFECYCLE, |form| html! {
                @if self.state.settings.versioning.is_some() { (form.select("of", "Delete", "files", &kinds)) }
                (form.input("prefix", "Names that begin with", "", "every file, or e.g. logs/"))
                (form.input("days", "After days", "", "e.g. 30"))
                button { "Expire them" }
            }))
        }
    }

    fn cors(&self) -> Markup {
        const ACTION: &str = "/settings/cors";
        let rules = self.state.cors.iter().enumerate().map(|(at, it)| {
            let text = html! {
                "Pages from " (words::sites(it)) " may " (words::cors_rights(it)) " files. " span.muted { (it.methods.join(", ")) }
            };
            (Some(at), text)
        });
        html! {
            @if self.state.cors.is_empty() {
                p { strong { "The bucket has no rule of its own" } " for the web pages that may call it." }
            }
            (self.list((ACTION, &CORS, "Remove"), rules))
            (self.form(ACTION, &CORS, |form| html! {
                (form.input("origins", "Pages from", "", "https://app.example.com"))
                (form.select("may", "May", "read", &[("read", "Read"), ("write", "Read, write and delete")]))
                button { "Allow them" }
            }))
        }
    }

    fn retention(&self) -> Markup {
        let settings = &self.state.settings;
        let default = settings.default_retention;
        let (count, unit) = default.map(|it| words::count_and_unit(it.period)).unzip();
        let count = count.map(|it| it.to_string()).unwrap_or_default();
        let modes = [
            ("GOVERNANCE", "Governance: an admin can delete"),
            ("COMPLIANCE", "Compliance: nobody can delete"),
            ("", "No default retention"),
        ];
        html! {
            p {
                @match (settings.has_object_lock, default) {
                    (false, _) => { strong { "Object lock is off." } " With it, each new version can be kept from deletion for a time." }
                    (true, None) => { strong { "Object lock is on." } " A version is retained only if its writer asks." }
                    (true, Some(it)) => { strong { "Object lock is on." } " Each new version is kept " (words::retention(it)) "." }
                }
            }
            @if settings.versioning == Some(true) {
                (self.form("/settings/retention", &LOCK, |form| html! {
                    (form.select("mode", "Mode", default.map_or(modes[0].0, |it| it.mode.name()), &modes))
                    (form.input("count", "Keep for", &count, "e.g. 30"))
                    (form.select("unit", "Unit", if unit == Some("year") { "years" } else { "days" }, &[("days", "days"), ("years", "years")]))
                    button { "Set retention" }
                }))
            } @else {
                p.muted { "It needs versioning, so turn that on first." }
            }
        }
    }
}
