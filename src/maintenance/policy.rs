//! When tables are maintained, and how long their old versions stay.

use std::fmt;
use std::time::Duration;

use crate::core::catalog::Day;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Policy {
    /// How long a table must go unwritten before it is maintained. `None`: only when asked.
    pub(crate) quiet: Option<Duration>,
    /// How long a version outlives its replacement. `None`: for ever.
    pub(crate) retain: Option<Duration>,
    pub(crate) lifecycle_day: Day,
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.quiet.map(humantime::format_duration) {
            Some(quiet) => write!(f, "Tables are maintained once unwritten for {quiet}. ")?,
            None => f.write_str("Automatic maintenance is off. ")?,
        }
        match self.retain.map(humantime::format_duration) {
            Some(retain) => write!(f, "Old versions are kept for {retain}."),
            None => f.write_str("Old versions are kept."),
        }
    }
}

pub(crate) fn parse_duration(text: &str) -> Result<Duration, String> {
    const CENTURY: Duration = Duration::from_secs(36_525 * 24 * 3600);
    match humantime::parse_duration(text.trim()) {
        Ok(duration) if duration <= CENTURY => Ok(duration),
        _ => {
            Err("give a duration with its unit, such as 90s, 168h or 7d, of up to 100 years".into())
        }
    }
}
