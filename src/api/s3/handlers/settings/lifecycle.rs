//! A bucket's lifecycle rules: their check, and the headers that tell when they apply.

use std::collections::BTreeSet;

use axum::response::IntoResponse;
use http::HeaderMap;
use percent_encoding::utf8_percent_encode;
use s3s::dto::{self, Timestamp};

use super::without_content;
use crate::call::{Call, Reply};
use crate::wire::dates::{http_date, millis_of};
use crate::wire::document::Document;
use crate::wire::error::{S3Error, S3Result, s3_error};
use crate::wire::headers::set_header;
use crate::wire::options::{invalid, option};
use crate::wire::{labels, tags, xml};
use mini_catalog::{Filter, Lifecycle, Rule, Step, When};
use mini_http::sigv4::COMPONENT;
use mini_store::{Attributes, DAY_MILLIS, MAX_KEY_BYTES, ObjectInfo, Upload};
use mini_util::random;

const MINIMUM_SIZE: &str = "x-amz-transition-default-minimum-object-size";
/// The default comes first. The other lets smaller objects move only to the archive classes.
const MINIMUM_SIZES: [&str; 2] = ["all_storage_classes_128K", "varies_by_storage_class"];
const LEAST_BYTES_TO_MOVE: u64 = 128 << 10;
const MAX_RULES: usize = 1000;
/// The rules are kept in memory.
const MAX_BYTES: usize = 1 << 20;

pub(crate) fn get(call: &Call, _: &Document) -> Reply {
    let bucket = call.bucket()?;
    let Lifecycle { document, minimum_size, .. } =
        super::of(call)?.lifecycle.clone().ok_or_else(|| {
            s3_error!(NoSuchLifecycleConfiguration, "bucket {bucket} has no lifecycle rules")
        })?;
    Ok(([(MINIMUM_SIZE, minimum_size)], xml::reply_with(document.into())).into_response())
}

pub(crate) fn put(call: &Call, document: &Document) -> Reply {
    let minimum_size =
        option(&call.headers, MINIMUM_SIZE)?.unwrap_or_else(|| MINIMUM_SIZES[0].to_owned());
    if !MINIMUM_SIZES.contains(&&*minimum_size) {
        return Err(invalid(MINIMUM_SIZE, &minimum_size));
    }
    let mut given: dto::BucketLifecycleConfiguration = document.parse(&call.headers)?;
    let (mut ids, mut rules) = (BTreeSet::new(), Vec::new());
    for written in &mut given.rules {
        let id = written.id.take().filter(|it| !it.is_empty()).unwrap_or_else(|| random::hex(16));
        if id.chars().count() > 255 || !ids.insert(id.clone()) {
            return Err(s3_error!(
                InvalidArgument,
                "each rule needs an ID of its own, of at most 255 characters"
            ));
        }
        let named = |mut error: S3Error| {
            let message = format!("rule {id:?}: {}", error.message().unwrap_or_default());
            error.set_message(message);
            error
        };
        rules.push(Rule {
            id: id.clone(),
            ..rule(written, minimum_size == MINIMUM_SIZES[1]).map_err(named)?
        });
        written.id = Some(id);
    }
    let document = String::from_utf8(xml::text(&given)?).map_err(S3Error::internal_error)?;
    if !(1..=MAX_RULES).contains(&rules.len()) || document.len() > MAX_BYTES {
        return Err(s3_error!(MalformedXML, "give 1 to {MAX_RULES} rules, in at most 1 MiB"));
    }
    let lifecycle = Lifecycle { document, minimum_size, rules };
    let reply = super::set(call, |it| it.lifecycle = Some(lifecycle.clone()))?;
    call.services.maintenance.lifecycle.wake();
    Ok(([(MINIMUM_SIZE, lifecycle.minimum_size)], reply).into_response())
}

pub(crate) fn delete(call: &Call, _: &Document) -> Reply {
    super::set(call, |it| it.lifecycle = None).map(without_content)
}

fn rule(given: &dto::LifecycleRule, archives_any_size: bool) -> S3Result<Rule> {
    let is_enabled = match given.status.as_str() {
        "Enabled" => true,
        "Disabled" => false,
        _ => return Err(s3_error!(MalformedXML, "the Status must be Enabled or Disabled")),
    };
    let mut rule = Rule { is_enabled, filter: filter(given)?, ..Rule::default() };
    let has_sizes = rule.filter.larger_than.or(rule.filter.smaller_than).is_some();
    let expiry = |when, spares| Step { when, class: None, spares, least_bytes: 0 };
    let transition = |when, spares, class: &Option<dto::TransitionStorageClass>| {
        let class = labels::storage_class(class.as_ref().map_or("", |it| it.as_str()))?;
        let advice = "a transition goes to STANDARD_IA, INTELLIGENT_TIERING, ONEZONE_IA, \
                      GLACIER_IR, GLACIER or DEEP_ARCHIVE";
        let class = class
            .filter(|it| *it != "REDUCED_REDUNDANCY")
            .ok_or_else(|| s3_error!(MalformedXML, "{advice}"))?;
        let takes_any_size =
            has_sizes || archives_any_size && Attributes::ARCHIVE_CLASSES.contains(&class);
        let least_bytes = if takes_any_size { 0 } else { LEAST_BYTES_TO_MOVE };
        Ok::<_, S3Error>(Step { when, class: Some(class.to_owned()), spares, least_bytes })
    };

    if let Some(dto::LifecycleExpiration { date, days, expired_object_delete_marker }) =
        &given.expiration
    {
        rule.removes_lone_markers = *expired_object_delete_marker == Some(true);
        match (date.is_some() || days.is_some(), *expired_object_delete_marker) {
            (true, Some(true)) => {
                return Err(s3_error!(
                    MalformedXML,
                    "ExpiredObjectDeleteMarker goes with neither Days nor a Date"
                ));
            }
            (false, Some(_)) => {}
            _ => rule.current.push(expiry(when(*days, date, 1)?, 0)),
        }
    }
    for it in given.transitions.iter().flatten() {
        rule.current.push(transition(when(it.days, &it.date, 0)?, 0, &it.storage_class)?);
    }
    if let Some(it) = &given.noncurrent_version_expiration {
        let spares = spared(it.newer_noncurrent_versions)?;
        // With a number to keep and no days, the others go at the next midnight.
        let days = it.noncurrent_days.map_or((spares > 0).then_some(0), |it| days(it, 1).ok());
        let advice = "NoncurrentDays must be at least 1";
        rule.noncurrent.push(expiry(
            When::AfterDays(days.ok_or_else(|| s3_error!(InvalidArgument, "{advice}"))?),
            spares,
        ));
    }
    for it in given.noncurrent_version_transitions.iter().flatten() {
        let (when, spares) =
            (when(it.noncurrent_days, &None, 0)?, spared(it.newer_noncurrent_versions)?);
        rule.noncurrent.push(transition(when, spares, &it.storage_class)?);
    }
    if let Some(it) = &given.abort_incomplete_multipart_upload {
        rule.upload_days = Some(days(it.days_after_initiation.unwrap_or(0), 1)?);
    }

    let is_for_objectless = rule.upload_days.is_some() || rule.removes_lone_markers;
    if is_for_objectless && (has_sizes || !rule.filter.tags.is_empty()) {
        return Err(s3_error!(
            InvalidRequest,
            "uploads and delete markers have no tags or size to filter by; give them a rule of their own"
        ));
    }
    if !is_for_objectless
        && rule.current.is_empty()
        && rule.noncurrent.is_empty()
        && given.expiration.is_none()
    {
        return Err(s3_error!(InvalidRequest, "it needs an action, such as Expiration"));
    }
    Ok(rule)
}

fn filter(given: &dto::LifecycleRule) -> S3Result<Filter> {
    let dto::LifecycleRuleFilter {
        and,
        object_size_greater_than,
        object_size_less_than,
        prefix,
        tag,
    } = given.filter.clone().unwrap_or_default();
    // Some clients always write a prefix, and leave it empty when they mean none.
    let prefixes = [prefix, given.prefix.clone()].map(|it| it.filter(|it| !it.is_empty()));
    let sizes = [object_size_greater_than, object_size_less_than];
    let count = prefixes.iter().flatten().count() + sizes.iter().flatten().count();
    if count + usize::from(tag.is_some()) + usize::from(and.is_some()) > 1 {
        return Err(s3_error!(MalformedXML, "a Filter has one part; put several under And"));
    }
    let all = and.unwrap_or(dto::LifecycleRuleAndOperator {
        object_size_greater_than,
        object_size_less_than,
        prefix: prefixes.into_iter().flatten().next(),
        tags: tag.map(|tag| vec![tag]),
    });
    let size = |it: Option<i64>| {
        it.map(u64::try_from)
            .transpose()
            .map_err(|_| s3_error!(InvalidArgument, "a size cannot be negative"))
    };
    let filter = Filter {
        prefix: all.prefix.unwrap_or_default(),
        tags: tags::of_object(all.tags.unwrap_or_default())?,
        larger_than: size(all.object_size_greater_than)?,
        smaller_than: size(all.object_size_less_than)?,
    };
    if filter.prefix.len() > MAX_KEY_BYTES {
        return Err(s3_error!(
            InvalidArgument,
            "a prefix, like a key, has at most {MAX_KEY_BYTES} bytes"
        ));
    }
    if filter.larger_than.zip(filter.smaller_than).is_some_and(|(least, most)| least >= most) {
        return Err(s3_error!(
            InvalidArgument,
            "ObjectSizeGreaterThan must be below ObjectSizeLessThan"
        ));
    }
    Ok(filter)
}

fn when(given_days: Option<i32>, date: &Option<Timestamp>, least_days: u32) -> S3Result<When> {
    match (given_days, date.clone().map(millis_of)) {
        (Some(given), None) => days(given, least_days).map(When::AfterDays),
        (None, Some(millis)) if millis % DAY_MILLIS == 0 => Ok(When::AtMillis(millis)),
        (None, Some(_)) => Err(s3_error!(InvalidArgument, "a Date must be at midnight in UTC")),
        _ => Err(s3_error!(MalformedXML, "an action needs one of Days and Date")),
    }
}

fn days(given: i32, least: u32) -> S3Result<u32> {
    let days = u32::try_from(given).ok().filter(|days| *days >= least);
    days.ok_or_else(|| s3_error!(InvalidArgument, "this action's days must be at least {least}"))
}

fn spared(given: Option<i32>) -> S3Result<u32> {
    match given {
        None => Ok(0),
        Some(count @ 1..=100) => Ok(count.cast_unsigned()),
        Some(_) => Err(s3_error!(InvalidArgument, "NewerNoncurrentVersions must be 1 to 100")),
    }
}

/// Says when the latest version of the call's key will expire, if it will.
pub(crate) fn add_expiration(call: &Call, info: &ObjectInfo, headers: &mut HeaderMap) {
    let value = || {
        let (settings, (bucket, key)) = (call.settings()?, call.resource().ok()?);
        let (millis, rule) = settings.lifecycle.as_ref()?.expiry(
            call.services.maintenance.lifecycle.day,
            key,
            info,
        )?;
        let (date, id) = (http_date(millis)?, utf8_percent_encode(&rule.id, COMPONENT));
        let is_spared = call.services.catalog.needs().is_needed(bucket, key).ok()?;
        (!is_spared).then(|| format!("expiry-date=\"{date}\", rule-id=\"{id}\""))
    };
    value().into_iter().for_each(|value| set_header(headers, "x-amz-expiration", value));
}

/// Says when an upload will be aborted, if it will.
pub(crate) fn add_abort_date(call: &Call, upload: &Upload, headers: &mut HeaderMap) {
    let (settings, day) = (call.settings(), call.services.maintenance.lifecycle.day);
    let rules = settings.as_ref().and_then(|it| it.lifecycle.as_ref());
    if let Some((millis, rule)) =
        rules.and_then(|it| it.abortion(day, &upload.key, upload.started_nanos))
        && let Some(date) = http_date(millis)
    {
        set_header(headers, "x-amz-abort-date", date);
        set_header(headers, "x-amz-abort-rule-id", &rule.id);
    }
}
