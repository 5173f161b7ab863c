//! What a change of settings opens, deletes or locks, from the settings before and after it. So a
//! document that was typed gets the same question as a form.

use maud::{Markup, html};
use serde_json::to_value;

use super::policy::{Policy, Statement};
use super::setting::State;
use super::words;
use crate::error::Result;
use crate::exposure::has_public_policy;
use crate::html::{self, bytes, counted};
use crate::visit::Visit;
use mini_catalog::{Lifecycle, Rule, Step};
use mini_store::{ListQuery, RetentionMode};
use mini_util::clock;

/// Looking for files that are due stops here, so that the question comes soon.
const MAX_EXAMINED: usize = 100_000;
const PAGE: usize = 1000;

/// Empty if there is nothing to ask about. Blocks.
pub(super) fn of(visit: &Visit, before: &State, after: &State) -> Result<Markup> {
    Ok(html! {
        (versioning(before, after))
        (access(visit, before, after)?)
        (expiry(visit, before, after)?)
        (cors(visit, before, after))
        (lock(before, after))
    })
}

fn versioning(before: &State, after: &State) -> Markup {
    html! {
        @if after.settings.versioning == Some(false) && before.settings.versioning == Some(true) {
            p.problem {
                strong { "New versions are no longer kept." }
                " A write or a delete then replaces, for good, what was written while versioning was off or suspended."
            }
            p { "The versions that were made while it was on stay." }
        }
    }
}

fn access(visit: &Visit, before: &State, after: &State) -> Result<Markup> {
    let [old, new] = [Policy::of(before.policy())?, Policy::of(after.policy())?];
    let only_in = |one: &Policy, other: &Policy, effect: &str| -> Vec<usize> {
        let others: Vec<_> = other.statements.iter().map(Statement::value).collect();
        let all = one.statements.iter().map(Statement::value).enumerate();
        all.filter(|(_, it)| it["Effect"] == effect && !others.contains(it))
            .map(|it| it.0)
            .collect()
    };
    let mut lifted = words::blocks(before.settings.blocks());
    lifted.retain(|it| !words::blocks(after.settings.blocks()).contains(it));
    let is_restricted = after.settings.blocks().restricts_buckets;
    let has_denials = new.statements.iter().any(|it| it.value()["Effect"] == "Deny");
    Ok(html! {
        @if has_public_policy(&after.settings) && !has_public_policy(&before.settings) {
            p.problem { strong { "The bucket becomes public." } }
        }
        @for statement in only_in(&new, &old, "Allow").into_iter().map(|at| &new.statements[at]) {
            @if let Some(prefix) = statement.opened_prefix(&after.bucket) {
                p.problem {
                    @if is_restricted { "Once RestrictPublicBuckets is lifted, anyone" } @else { "Anyone" }
                    " who can reach this server can read " (words::files_under(&prefix)) ", without keys"
                    @if has_denials { ", unless another statement denies it" }
                    @if let Some(remote) = visit.services.store.buckets().remote(&after.bucket) {
                        ". They are read from " code { (remote.url()) } " with this server's keys."
                    } @else {
                        @let usage = visit.services.store.objects().usage(&after.bucket, &prefix)?;
                        ". That is " (counted(usage.objects, "file")) " (" (bytes(usage.bytes)) ") now, and those that are added."
                    }
                }
            } @else {
                p.problem { "What this statement allows is allowed from now on:" } (html::text(&statement.text()))
            }
        }
        @for at in only_in(&old, &new, "Deny") {
            p.problem { "This statement no longer denies anything:" } (html::text(&old.statements[at].text()))
        }
        @if !lifted.is_empty() {
            p.problem { "This lifts " (lifted.join(", ")) ". A policy or an ACL may then open files to anyone, also one that is set already." }
        }
    })
}

fn expiry(visit: &Visit, before: &State, after: &State) -> Result<Markup> {
    let only_in = |one: &State, other: &State| -> Vec<Rule> {
        let others: Vec<_> = other.rules().iter().map(|it| to_value(it).ok()).collect();
        one.rules().iter().filter(|it| !others.contains(&to_value(it).ok())).cloned().collect()
    };
    let is_harsh = |it: &Step| it.class.as_deref().is_none_or(words::is_archive);
    let mut new = only_in(after, before);
    new.retain(|it| {
        it.is_enabled
            && (it.current.iter().chain(&it.noncurrent).any(is_harsh) || it.upload_days.is_some())
    });
    let expires = |steps: &[Step]| steps.iter().any(|it| it.class.is_none());
    let mut steps = new.iter().flat_map(|it| it.current.iter().chain(&it.noncurrent));
    let archives = steps.any(|it| it.class.as_deref().is_some_and(words::is_archive));
    let expires_old = after.rules().iter().any(|it| it.is_enabled && expires(&it.noncurrent));
    Ok(html! {
        @for rule in &new { p.problem { "From now on, a rule " strong { (words::rule(rule)) } "." } }
        @if new.iter().any(|it| expires(&it.current)) {
            (due_now(visit, after, &new)?)
            p {
                @match after.settings.versioning {
                    Some(true) if expires_old => "A file that expires stays as an old version, unless a rule deletes those too.",
                    Some(true) => "A file that expires stays as an old version.",
                    Some(false) => "Versioning is suspended, so a file that expires stays as an old version only if it was written while versioning was on.",
                    None => "A file that expires is gone for good.",
                }
                " Tables' files are spared."
            }
        }
        @if new.iter().any(|it| expires(&it.noncurrent)) {
            @let old = visit.services.store.versions().noncurrent(&after.bucket)?;
            p {
                "An old version's days count from when it was replaced, so some may go at once, and for good. The bucket has "
                (counted(old.versions, "old version")) " (" (bytes(old.bytes)) ")."
            }
        }
        @if archives { p { "Clients cannot read an archived file until they restore it." } }
        @for rule in only_in(before, after) {
            p.notice { "This ends: the rule " (rule.id) ", which " (words::rule(&rule)) "." }
        }
    })
}

/// How many files `rules` take at once.
fn due_now(visit: &Visit, State { bucket, .. }: &State, rules: &[Rule]) -> Result<Markup> {
    let (needs, day) = (visit.services.catalog.needs(), visit.services.maintenance.lifecycle.day);
    needs.review(None)?;
    let prefix = if let [only] = rules { &only.filter.prefix } else { "" };
    let rules =
        Lifecycle { document: String::new(), minimum_size: String::new(), rules: rules.to_vec() };
    let (mut count, mut size, mut after) = (0, 0, Some(String::new()));
    for _ in 0..MAX_EXAMINED / PAGE {
        let Some(start) = &after else { break };
        let query = ListQuery { prefix, delimiter: "", after: start, limit: PAGE };
        let page = visit.services.store.objects().list(bucket, query)?;
        for (key, info) in page.entries.iter().filter_map(|it| Some((&it.key, it.info.as_ref()?))) {
            let is_due = rules.expiry(day, key, info).is_some_and(|it| it.0 <= clock::now_millis());
            if is_due && !needs.is_needed(bucket, key)? {
                (count, size) = (count + 1, size + info.size());
            }
        }
        after = page.next_after().map(str::to_owned);
    }
    Ok(html! {
        p.problem[count > 0] {
            @if after.is_some() { "Of the first " (html::count(MAX_EXAMINED as u64)) " files, it takes " } @else { "It takes " }
            @if count > 0 { strong { (counted(count, "file")) " (" (bytes(size)) ") at once" } "." } @else { "no file at once." }
        }
    })
}

fn cors(visit: &Visit, before: &State, after: &State) -> Markup {
    html! {
        @for rule in after.cors.iter().filter(|it| !before.cors.contains(it)) {
            p.problem {
                "Web pages from " strong { (words::sites(rule)) } " may " (words::cors_rights(rule)) " this bucket's files through a visitor's browser. "
                @if visit.services.auth.is_open() {
                    "This server has no identities, so they need no keys."
                } @else {
                    "They still need keys or a signed link, except for what is public."
                }
            }
        }
        @for rule in before.cors.iter().filter(|it| !after.cors.contains(it)) {
            p.notice { "This ends: the rule that lets pages from " (words::sites(rule)) " " (words::cors_rights(rule)) " files." }
        }
    }
}

fn lock(State { settings: before, .. }: &State, State { settings: after, .. }: &State) -> Markup {
    html! {
        @if after.has_object_lock && !before.has_object_lock {
            p.problem { strong { "Object lock is turned on for good." } " Versioning can then never be suspended." }
        }
        @match after.default_retention {
            same if same == before.default_retention => {}
            Some(it) => {
                p.problem {
                    "Each new version is kept " (words::retention(it)) ". Until then "
                    @match it.mode {
                        RetentionMode::Compliance => { strong { "nobody can delete it, not even an admin," } " and the bucket cannot be dropped." }
                        RetentionMode::Governance => "only an admin can delete it.",
                    }
                }
                p { "The versions that exist stay as they are." }
            }
            None => p.problem { "New versions are no longer protected from deletion. Those that exist keep their retention." },
        }
    }
}
