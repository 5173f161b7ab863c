//! Wall-clock time in the units that the databases and the protocols use.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

pub(crate) fn now_nanos() -> i64 {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    i64::try_from(elapsed.as_nanos()).unwrap_or(i64::MAX)
}

pub(crate) fn now_millis() -> i64 {
    now_nanos() / 1_000_000
}

/// Times before 1970 become 1970: no client expects them.
pub(crate) fn from_nanos(nanos: i64) -> SystemTime {
    UNIX_EPOCH + Duration::from_nanos(nanos.try_into().unwrap_or(0))
}
