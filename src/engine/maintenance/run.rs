//! Takes one table through the jobs. Each job opens the table afresh, and fails alone.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use lance::Dataset;
use lance_table::feature_flags::can_write_dataset;
use tokio_util::task::AbortOnDropHandle;

use super::cleanup::Plan;
use super::survey::{self, Survey};
use super::{Claim, Cleanup, Maintenance, Order, Preview, compact, reindex, schedule};
use crate::core::catalog::{Location, Table};
use crate::engine::data::{self, Fault};
use crate::engine::memory::FLAG;
use crate::engine::{TableHandle, plain_message, threads};
use crate::formats::lance::{self as manifest, Cause};
use crate::maintenance::{Job, JobReport, Outcome, Report};
use crate::util::task::blocking;
use crate::util::{clock, fail};

/// Set to `false` in a table's catalog properties, Lance config or Lance metadata.
const SWITCH: &str = "mini.maintenance";
/// The pauses between a requested job's attempts. The scheduler has its own, longer ones.
const RETRY_AFTER: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];

pub(super) async fn requested(
    maintenance: &Arc<Maintenance>,
    table: Table,
    order: Order,
) -> Report {
    start(maintenance, table, order, false).await
}

pub(super) async fn automatic(maintenance: &Arc<Maintenance>, table: Table) -> Report {
    let (cleanup, decided_nanos) = (maintenance.cleanup(None), clock::now_nanos());
    let order = Order { cleanup, decided_nanos, dry_run: false, by_name: false };
    start(maintenance, table, order, true).await
}

async fn start(
    maintenance: &Arc<Maintenance>,
    table: Table,
    order: Order,
    automatic: bool,
) -> Report {
    let claim = Arc::new(maintenance.claim(&table.location).await);
    let started_millis = clock::now_millis();
    let mut report =
        Report { table: table.id.to_string(), automatic, started_millis, ..Report::default() };
    let dry_run = order.dry_run;
    let run =
        Run { claim: Arc::clone(&claim), order, report: report.clone(), may_be_damaged: false };
    let running = async { maintenance.threads.spawn(run.all_jobs())?.await };
    match running.await {
        Ok(finished) => report = finished,
        Err(error) => report.jobs.push(failed(Job::Inspect, plain_message(&error))),
    }
    report.duration_millis = clock::now_millis() - started_millis;
    if !dry_run && (!automatic || !report.jobs.is_empty()) {
        log(&report);
        let (this, entry) = (Arc::clone(maintenance), report.clone());
        if let Err(error) = blocking(move || this.history.add(&table.location, entry)).await {
            tracing::warn!("cannot record the maintenance of {}: {error}", report.table);
        }
    }
    report
}

fn log(report: &Report) {
    for JobReport { job, outcome, detail } in &report.jobs {
        let line = format!("{job} of {} {outcome}: {detail:?}", report.table);
        match outcome {
            Outcome::Failed => tracing::warn!("{line}"),
            _ => tracing::info!("{line}"),
        }
    }
}

#[derive(Clone)]
enum Step {
    Reindex(String),
    Compact,
    /// The versions to remove, and what was shown of them.
    Cleanup(HashSet<u64>, Option<Arc<Preview>>),
}

struct Run {
    claim: Arc<Claim>,
    order: Order,
    report: Report,
    /// A job failed, and not for want of memory or space.
    may_be_damaged: bool,
}

impl Run {
    async fn all_jobs(mut self) -> Report {
        if let Err(Some(reason)) = self.jobs_in_turn().await {
            self.report.jobs.push(reason);
        }
        self.report
    }

    /// Fails if the run ends early, with the reason unless there is nothing to tell.
    async fn jobs_in_turn(&mut self) -> Result<(), Option<JobReport>> {
        let table = self.table().await?;
        let mut survey = self.survey().await?;
        let first_seen = survey.versions.latest();
        self.report.before = Some(survey.figures);
        self.check_writable(&table).await?;

        // Lance merges only fragments that the same index segments cover, so indices go first.
        let mut settled = HashSet::new();
        for index in &survey.indices {
            let is_behind = index.unindexed_rows != Some(0) || index.segments > 1;
            let step = Step::Reindex(index.name.clone());
            if is_behind && self.take(step).await?.is_some_and(|it| it != Outcome::Done) {
                settled.insert(index.name.clone());
            }
        }
        if self.take(Step::Compact).await? == Some(Outcome::Done) {
            // Some kinds of index can't follow rows to their new fragments.
            for index in self.survey().await?.indices {
                if index.unindexed_rows > Some(0) && !settled.contains(&index.name) {
                    self.take(Step::Reindex(index.name)).await?;
                }
            }
        }
        self.clean_up(first_seen).await?;
        if !self.order.dry_run {
            survey = self.survey().await?;
            self.report.after = Some(survey.figures);
            schedule::revisit_for_cleanup(&self.claim.maintenance, self.location(), &survey);
        }
        Ok(())
    }

    async fn clean_up(&mut self, first_seen: u64) -> Result<(), Option<JobReport>> {
        let step = match self.order.cleanup.clone() {
            Cleanup::None => return Ok(()),
            Cleanup::Older(retain) => {
                let decided_millis = self.order.decided_nanos / 1_000_000;
                let mut expired = self.survey().await?.versions.expired(retain, decided_millis);
                // This run's own commits must not push out the version that writers are building on.
                expired.retain(|&version| version < first_seen);
                Step::Cleanup(expired, None)
            }
            Cleanup::Previewed(shown) => {
                Step::Cleanup(shown.plan.manifests.keys().copied().collect(), Some(shown))
            }
        };
        if self.may_be_damaged {
            let detail = "a job failed, so the table may be damaged and its old versions are kept";
            let (job, outcome) = (Job::Cleanup, Outcome::Skipped);
            self.report.jobs.push(JobReport { job, outcome, detail: detail.to_owned() });
            return Ok(());
        }
        self.take(step).await.map(drop)
    }

    fn location(&self) -> &Location {
        &self.claim.location
    }

    fn handle(&self) -> TableHandle {
        self.claim.maintenance.tables.handle(self.location())
    }

    /// The catalog's entry as it is now.
    async fn table(&self) -> Result<Table, Option<JobReport>> {
        let (claim, decided_nanos) = (Arc::clone(&self.claim), self.order.decided_nanos);
        let found = blocking(move || {
            let (tables, location) = (&claim.maintenance.tables, &claim.location);
            match tables.catalog.dropped_since(&location.bucket, &location.dir(), decided_nanos)? {
                true => Ok(None),
                false => survey::table_at(tables, location),
            }
        });
        match found.await {
            Ok(Some(table)) => Ok(table),
            Ok(None) => Err(self.absent()),
            Err(error) => Err(Some(failed(Job::Inspect, error.to_string()))),
        }
    }

    fn absent(&self) -> Option<JobReport> {
        let reason = "the table is not written yet, or has been dropped or deregistered";
        (!self.report.automatic).then(|| skipped(reason.to_owned()))
    }

    async fn survey(&self) -> Result<Survey, Option<JobReport>> {
        let claim = Arc::clone(&self.claim);
        let survey = blocking(move || Survey::of(&claim.maintenance.tables.store, &claim.location));
        survey.await.map_err(|error| match error {
            manifest::Error::NoVersions => self.absent(),
            manifest::Error::Unreadable { cause: Cause::UnknownFeatures(_), .. } => {
                Some(skipped(error.to_string()))
            }
            _ => Some(failed(Job::Inspect, error.to_string())),
        })
    }

    async fn check_writable(&self, table: &Table) -> Result<(), Option<JobReport>> {
        let dataset = self.handle().open().await;
        let dataset = dataset.map_err(|error| Some(unsuccessful(Job::Inspect, &error)))?;
        let manifest = dataset.manifest();
        let switches = [
            table.properties.get(SWITCH),
            manifest.config.get(SWITCH),
            manifest.table_metadata.get(SWITCH),
        ];
        let is_off = switches.into_iter().flatten().any(|it| it.eq_ignore_ascii_case("false"));
        if is_off && !self.order.by_name {
            let reason = format!("it has {SWITCH}=false; name the table to maintain it anyway");
            return Err((!self.report.automatic).then(|| skipped(reason)));
        }
        obstacle(&dataset).map_or(Ok(()), |reason| Err(Some(skipped(reason))))
    }

    /// Runs one job, and reports it unless it found nothing to do.
    async fn take(&mut self, step: Step) -> Result<Option<Outcome>, Option<JobReport>> {
        let (job, activity) = match &step {
            Step::Reindex(name) => (Job::Reindex, format!("updating the index {name}")),
            Step::Compact => (Job::Compact, "compacting".to_owned()),
            Step::Cleanup(..) => (Job::Cleanup, "removing old versions".to_owned()),
        };
        self.claim.announce(activity);
        let mut pauses = RETRY_AFTER.iter().filter(|_| !self.report.automatic);
        let (result, disk_full) = loop {
            // The handle comes first, so that no drop can slip between the check and the writes.
            let handle = self.handle();
            self.table().await?;
            match (self.attempt(handle.clone(), step.clone()).await, pauses.next()) {
                (Err(error), Some(pause)) if is_lost_race(&error) => {
                    drop(handle);
                    clock::sleep(*pause).await;
                }
                (result, _) => break (result, handle.operation.disk_full()),
            }
        };
        let report = match result {
            Ok(None) => return Ok(None),
            Ok(Some(detail)) => {
                let outcome = if self.order.dry_run { Outcome::Planned } else { Outcome::Done };
                JobReport { job, outcome, detail }
            }
            Err(error) => {
                // A job that failed because its table went away is no failure.
                self.table().await?;
                let mut report = unsuccessful(job, &error);
                let cause = data::Error::from(&error);
                match disk_full.or((cause.fault == Fault::DiskFull).then_some(cause.message)) {
                    Some(disk_full) => report = failed(job, disk_full),
                    None if report.detail.contains(FLAG) => {}
                    None => self.may_be_damaged |= report.outcome == Outcome::Failed,
                }
                if let Step::Reindex(name) = step {
                    report.detail = format!("{name}: {}", report.detail);
                }
                report
            }
        };
        let outcome = report.outcome;
        self.report.jobs.push(report);
        Ok(Some(outcome))
    }

    /// In a task of its own, which contains a panic inside Lance.
    async fn attempt(&self, handle: TableHandle, step: Step) -> lance::Result<Option<String>> {
        let (table, automatic, dry_run) =
            (handle.clone(), self.report.automatic, self.order.dry_run);
        table.scope.expect_unaided_scans();
        let job = Arc::clone(&handle.operation).perform(async move {
            let mut dataset = table.open().await?;
            if let Some(reason) = obstacle(&dataset) {
                return Err(lance::Error::not_supported(reason));
            }
            match step {
                Step::Reindex(name) => {
                    table.scope.step(fail::point("maintenance.reindex"))?;
                    reindex::run(&mut dataset, &name, automatic, dry_run).await
                }
                Step::Compact => {
                    table.scope.step(fail::point("maintenance.compact"))?;
                    compact::run(&mut dataset, automatic, dry_run).await
                }
                Step::Cleanup(versions, shown) => {
                    let mut plan = Plan::new(&table, &dataset, versions).await?;
                    if let Some(shown) = shown {
                        plan.limit_to(&shown.plan)?;
                    }
                    if dry_run { Ok(plan.summary()) } else { plan.carry_out(&table).await }
                }
            }
        });
        let job = AbortOnDropHandle::new(tokio::spawn(Box::pin(job)));
        let result = threads::outcome(job).await.flatten().flatten();
        handle.discard_uncommitted().await;
        result
    }
}

/// Why the table must be left as it is, if it must.
pub(super) fn obstacle(dataset: &Dataset) -> Option<String> {
    let manifest = dataset.manifest();
    let flags = (0..u64::BITS).map(|bit| manifest.writer_feature_flags & (1 << bit));
    let unknown: u64 = flags.filter(|&flag| !can_write_dataset(flag)).sum();
    if unknown != 0 {
        return Some(format!(
            "it uses features that this server's Lance cannot write (writer flags {unknown:#x}); \
             upgrade mini, or maintain it with the Lance that wrote it"
        ));
    }
    let own = format!("{}/", dataset.uri());
    let mut bases = manifest.base_paths.values().map(|base| &base.path);
    let outside = bases.find(|path| !format!("{path}/").starts_with(&own))?;
    Some(format!("it keeps files outside its own location, at {outside}; maintain it with pylance"))
}

pub(super) fn is_lost_race(error: &lance::Error) -> bool {
    use lance::Error::*;
    matches!(
        error,
        RetryableCommitConflict { .. }
            | CommitConflict { .. }
            | IncompatibleTransaction { .. }
            | TooMuchWriteContention { .. }
    )
}

fn unsuccessful(job: Job, error: &lance::Error) -> JobReport {
    let (outcome, detail) = match error {
        _ if is_lost_race(error) => {
            (Outcome::Postponed, "a writer changed the table first; nothing was lost".to_owned())
        }
        lance::Error::NotSupported { source, .. } => (Outcome::Skipped, source.to_string()),
        _ => (Outcome::Failed, plain_message(error)),
    };
    JobReport { job, outcome, detail }
}

fn failed(job: Job, detail: String) -> JobReport {
    JobReport { job, outcome: Outcome::Failed, detail }
}

fn skipped(detail: String) -> JobReport {
    JobReport { job: Job::Inspect, outcome: Outcome::Skipped, detail }
}
