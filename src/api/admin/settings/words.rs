//! Rules in plain words.

use crate::html::{self, counted};
use mini_catalog::{CorsRule, Filter, PublicAccessBlock, Rule, Step, When};
use mini_store::{Attributes, DefaultRetention, Period};
use mini_util::clock;

pub(super) fn listed(items: impl IntoIterator<Item = impl Into<String>>, if_none: &str) -> String {
    let items: Vec<String> = items.into_iter().map(Into::into).collect();
    if items.is_empty() { if_none.to_owned() } else { items.join(", ") }
}

pub(super) fn files_under(prefix: &str) -> String {
    match prefix {
        "" => "every file".to_owned(),
        prefix => format!("files whose names begin with {prefix}"),
    }
}

/// It completes a sentence that begins with the rule.
pub(super) fn rule(rule: &Rule) -> String {
    format!("{}, {}", actions(rule), filter(&rule.filter))
}

fn filter(Filter { prefix, tags, larger_than, smaller_than }: &Filter) -> String {
    let name =
        Some(prefix).filter(|it| !it.is_empty()).map(|it| format!("the name begins with {it}"));
    let conditions: Vec<_> = (name.into_iter())
        .chain(tags.iter().map(|(name, value)| format!("the tag {name} is {value}")))
        .chain(larger_than.map(|size| format!("the size is over {}", html::bytes(size))))
        .chain(smaller_than.map(|size| format!("the size is under {}", html::bytes(size))))
        .collect();
    match conditions.is_empty() {
        true => "in the whole bucket".to_owned(),
        false => format!("if {}", conditions.join(" and ")),
    }
}

fn actions(rule: &Rule) -> String {
    let abortion = |days: u32| format!("aborts uploads after {}", counted(days.into(), "day"));
    let actions = (rule.current.iter().map(|it| step("files", it)))
        .chain(rule.noncurrent.iter().map(|it| step("old versions", it)))
        .chain(rule.removes_lone_markers.then(|| "removes lone delete markers".to_owned()))
        .chain(rule.upload_days.map(abortion));
    listed(actions, "does nothing")
}

fn step(what: &str, Step { when, class, spares, .. }: &Step) -> String {
    let action = match class {
        None => format!("deletes {what}"),
        Some(class) if is_archive(class) => format!("archives {what} in {class}"),
        Some(class) => format!("moves {what} to {class}"),
    };
    let when = match *when {
        When::AfterDays(days) => format!("after {}", counted(days.into(), "day")),
        When::AtMillis(millis) => format!("from {:.10}", clock::rfc3339(millis)),
    };
    let spared = if *spares > 0 { format!(" but the newest {spares}") } else { String::new() };
    format!("{action} {when}{spared}")
}

pub(super) fn is_archive(class: &str) -> bool {
    Attributes::ARCHIVE_CLASSES.contains(&class)
}

pub(super) fn sites(rule: &CorsRule) -> String {
    listed(rule.origins.iter().map(|it| if it == "*" { "any site" } else { it }), "no site")
}

pub(super) fn cors_rights(rule: &CorsRule) -> String {
    let all =
        [(["GET", "HEAD"], "read"), (["PUT", "POST"], "write"), (["DELETE", "POST"], "delete")];
    let has = |methods: &[&str; 2]| rule.methods.iter().any(|it| methods.contains(&&**it));
    listed(all.iter().filter(|it| has(&it.0)).map(|it| it.1), "do nothing")
}

pub(super) fn retention(DefaultRetention { mode, period }: DefaultRetention) -> String {
    let (count, unit) = count_and_unit(period);
    format!("for {}, in {} mode", counted(count, unit), mode.name().to_lowercase())
}

pub(super) fn count_and_unit(period: Period) -> (u64, &'static str) {
    match period {
        Period::Days(days) => (days.unsigned_abs().into(), "day"),
        Period::Years(years) => (years.unsigned_abs().into(), "year"),
    }
}

pub(super) const BLOCKS: [&str; 4] =
    ["BlockPublicAcls", "IgnorePublicAcls", "BlockPublicPolicy", "RestrictPublicBuckets"];

/// The names of those that are on.
pub(super) fn blocks(it: PublicAccessBlock) -> Vec<&'static str> {
    let are_on = [it.blocks_acls, it.ignores_acls, it.blocks_policy, it.restricts_buckets];
    BLOCKS.into_iter().zip(are_on).filter(|it| it.1).map(|it| it.0).collect()
}
