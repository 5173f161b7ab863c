//! What both builds know about maintaining Lance tables: the policy, and the admin API's replies.
//! The work itself is in `engine`.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Completes a sentence that begins with what was asked for.
pub(crate) const NEEDS_ENGINE: &str = "needs the Lance engine, which this build leaves out. Run \
    the container image, or build with: cargo build --profile engine --features engine";

#[derive(Clone, Copy, Debug)]
pub(crate) struct Policy {
    /// How long a table must go unwritten before it is maintained. `None`: only when asked.
    pub(crate) quiet: Option<Duration>,
    /// How long a version outlives its replacement. `None`: for ever.
    pub(crate) retain: Option<Duration>,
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

/// How far a request to maintain some tables has come.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub(crate) tables: usize,
    /// What is happening now, for people to read.
    pub(crate) activity: Option<String>,
    /// One for each table that is done.
    pub(crate) reports: Vec<Report>,
}

/// What one run did to one table. The history stores these.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Report {
    pub(crate) table: String,
    pub(crate) automatic: bool,
    pub(crate) started_millis: i64,
    pub(crate) duration_millis: i64,
    /// `None` if the table could not be read.
    pub(crate) before: Option<Figures>,
    pub(crate) after: Option<Figures>,
    /// Empty if the table needed nothing.
    pub(crate) jobs: Vec<JobReport>,
}

impl Report {
    pub(crate) fn has(&self, outcome: Outcome) -> bool {
        self.jobs.iter().any(|job| job.outcome == outcome)
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Figures {
    pub(crate) fragments: u64,
    /// Of the index that is furthest behind.
    pub(crate) unindexed_rows: u64,
    pub(crate) versions: u64,
    /// Of everything at the table's location.
    pub(crate) bytes: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct JobReport {
    pub(crate) job: Job,
    pub(crate) outcome: Outcome,
    pub(crate) detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Job {
    /// Finding out what the table needs. Reported only when that is as far as a run gets.
    Inspect,
    Reindex,
    Compact,
    Cleanup,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Outcome {
    Done,
    /// In a dry run.
    Planned,
    Skipped,
    /// It lost a race with a writer.
    Postponed,
    Failed,
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
