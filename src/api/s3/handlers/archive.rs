//! The archive classes, whose objects can be read only for a time after RestoreObject.

use std::cell::Cell;
use std::time::Duration;

use axum::response::IntoResponse;
use http::{HeaderMap, StatusCode};
use s3s::dto::{self, Tier};

use crate::access::versions;
use crate::call::{Call, Reply};
use crate::wire::dates::http_date;
use crate::wire::document::Document;
use crate::wire::error::{Detail, S3Result, s3_error};
use crate::wire::headers::{set_header, with_version_id};
use mini_catalog::When;
use mini_store::{Attributes, BucketName, Restoration, RestoredCopy};
use mini_util::clock;
use mini_util::task::Work;

/// Long enough for a program to meet a restore that is under way, in place of AWS's hours.
const RESTORE_TIME: Duration = Duration::from_secs(1);
const MAX_DAYS: u32 = 30_000;

pub(crate) fn restore(call: &Call, document: &Document) -> Reply {
    let dto::RestoreRequest { days, glacier_job_parameters, tier, .. } =
        document.parse(&call.headers)?;
    let days = days.and_then(|it| u32::try_from(it).ok()).filter(|it| (1..=MAX_DAYS).contains(it));
    let days = days
        .ok_or_else(|| s3_error!(InvalidArgument, "a restore needs Days, from 1 to {MAX_DAYS}"))?;
    let tier = glacier_job_parameters.map(|it| it.tier).or(tier);
    let tier = tier.as_ref().map_or(Tier::STANDARD, Tier::as_str);
    if ![Tier::STANDARD, Tier::BULK, Tier::EXPEDITED].contains(&tier) {
        return Err(s3_error!(MalformedXML, "the Tier must be Standard, Bulk or Expedited"));
    }
    let (day, status) = (call.services.maintenance.lifecycle.day, Cell::new(StatusCode::OK));
    let id = versions::amend(
        call,
        |_| {},
        |_, attributes| {
            let (class, now) = (attributes.storage_class(), clock::now_millis());
            if !attributes.is_archived() {
                return Err(s3_error!(
                    InvalidObjectState,
                    "an object in {class} needs no restore; read it as it is"
                ));
            }
            if (class, tier) == ("DEEP_ARCHIVE", Tier::EXPEDITED) {
                return Err(s3_error!(InvalidArgument, "{class} takes the Tier Standard or Bulk"));
            }
            let from_millis = match attributes.restoration_at(now) {
                Some(Restoration::Ongoing) => {
                    return Err(s3_error!(
                        RestoreAlreadyInProgress,
                        "the object is being restored; wait until HeadObject says that it is done"
                    ));
                }
                Some(Restoration::Until(_)) => now,
                None => {
                    status.set(StatusCode::ACCEPTED);
                    now + RESTORE_TIME.min(day.0).as_millis() as i64
                }
            };
            let until_millis =
                day.due(When::AfterDays(days), from_millis.saturating_mul(1_000_000));
            attributes.restored = Some(RestoredCopy { from_millis, until_millis });
            Ok(())
        },
    )?;
    Ok(with_version_id(status.get().into_response(), id))
}

/// Refuses the bytes of an archived object. One that a table has come to need is always served.
pub(crate) fn require_readable(
    call: &Call,
    (bucket, key): (&BucketName, &str),
    attributes: &Attributes,
) -> Work<S3Result<()>> {
    if !attributes.is_archived() {
        return Work::Done(Ok(()));
    }
    let remedy = match attributes.restoration_at(clock::now_millis()) {
        Some(Restoration::Until(_)) => return Work::Done(Ok(())),
        Some(Restoration::Ongoing) => "its restore is under way, so try again in a moment",
        None => "restore it first, with RestoreObject",
    };
    let (catalog, bucket, key) = (call.services.catalog.clone(), bucket.clone(), key.to_owned());
    let class = attributes.storage_class().to_owned();
    Work::slow(move || {
        if catalog.needs().is_needed_now(&bucket, &key)? {
            return Ok(());
        }
        let mut error =
            s3_error!(InvalidObjectState, "the object is archived in {class}; {remedy}");
        error.set_source(Detail("StorageClass", class).into());
        Err(error)
    })
}

/// For a write that gives its object these `attributes`.
pub(crate) fn refuse_for_tables(call: &Call, attributes: &Attributes) -> S3Result<()> {
    let (bucket, key) = call.resource()?;
    if attributes.is_archived() && call.services.catalog.needs().is_tables(bucket, key)? {
        return Err(s3_error!(
            InvalidStorageClass,
            "s3://{bucket}/{key} is set aside for tables, whose files are never archived; leave out \
             the storage class"
        ));
    }
    Ok(())
}

fn restoration(attributes: &Attributes) -> Option<Restoration> {
    attributes.restored.and_then(|_| attributes.restoration_at(clock::now_millis()))
}

pub(crate) fn add_header(headers: &mut HeaderMap, attributes: &Attributes) {
    let value = match restoration(attributes) {
        None => return,
        Some(Restoration::Ongoing) => "ongoing-request=\"true\"".to_owned(),
        Some(Restoration::Until(millis)) => {
            let date = http_date(millis).unwrap_or_default();
            format!("ongoing-request=\"false\", expiry-date=\"{date}\"")
        }
    };
    set_header(headers, "x-amz-restore", value);
}

/// Whether a listing asks for each object's [`status`].
pub(crate) fn is_status_wanted(headers: &HeaderMap) -> bool {
    headers.get_all("x-amz-optional-object-attributes").iter().any(|it| it == "RestoreStatus")
}

pub(crate) fn status(attributes: &Attributes) -> Option<dto::RestoreStatus> {
    let until = match restoration(attributes)? {
        Restoration::Ongoing => None,
        Restoration::Until(millis) => Some(clock::from_nanos(millis.saturating_mul(1_000_000))),
    };
    Some(dto::RestoreStatus {
        is_restore_in_progress: Some(until.is_none()),
        restore_expiry_date: until.map(Into::into),
    })
}
