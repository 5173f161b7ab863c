//! Which jobs a Lance table gets, and in what order.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::cleanup::Plan;
use super::commits::{COMPACT, REINDEX};
use super::obstacles::{is_lost_race, obstacle};
use super::reindex::Batch;
use super::survey::Survey;
use super::{Cleanup, LanceMaintainer, Preview, Tuning, compact};
use crate::data::{self, Class, dictionaries};
use crate::handle::{TableHandle, Tables};
use crate::memory::is_over_budget;
use crate::messages::plain_message;
use crate::threads;
use mini_catalog::Table;
use mini_formats::lance::{self as manifest, Cause, Index};
use mini_maintenance::jobs::{JobError, Outcome, Run, RunResult, SWITCH};
use mini_util::fail;
use mini_util::task::blocking;

const CLEANUP: &str = "cleanup";

#[derive(Clone)]
enum Step {
    Reindex(Arc<Batch>),
    Compact(Tuning),
    /// The versions to remove, and what was shown of them.
    Cleanup(HashSet<u64>, Option<Arc<Preview>>),
}

pub(super) struct Sequence {
    maintainer: Arc<LanceMaintainer>,
    tables: Tables,
    run: Arc<Run>,
    /// A job failed, and not for want of memory or space.
    may_be_damaged: AtomicBool,
}

impl Sequence {
    pub(super) fn new(maintainer: Arc<LanceMaintainer>, run: Arc<Run>) -> Self {
        let tables = maintainer.tables.as_maintenance();
        // Rewriting a clone fetches from the far side, so it takes a caller who has named it.
        if run.request.by_name {
            let lent = maintainer.tables.lenders.lock().get(&run.location).cloned();
            tables.lenders.lock().extend(lent.map(|it| (run.location.clone(), it)));
        }
        Self { maintainer, tables, run, may_be_damaged: AtomicBool::new(false) }
    }

    pub(super) async fn all_jobs(self, rewriting: Option<Tuning>, cleanup: Cleanup) -> RunResult {
        let table = self.run.table().await?;
        let survey = self.survey().await?;
        self.run.report_before(survey.figures.clone());
        self.check_writable(&table).await?;
        if let Some(tuning) = rewriting {
            self.rewrite(&survey, tuning).await?;
        }
        self.clean_up(cleanup, survey.versions.latest()).await?;
        if self.run.request.dry_run {
            return Ok(None);
        }
        let survey = self.survey().await?;
        let again_after = self.maintainer.next_expiry(&survey);
        self.run.report_after(survey.figures);
        Ok(again_after)
    }

    async fn rewrite(&self, survey: &Survey, tuning: Tuning) -> Result<(), JobError> {
        // Lance merges only fragments that the same index segments cover, so indices go first.
        let will_compact = survey.may_compact(self.run.automatic);
        let is_due = |it: &&Index| will_compact || it.unindexed_rows != Some(0) || it.segments > 1;
        let names = survey.indices.iter().filter(is_due).map(|it| it.name.clone()).collect();
        let given_up = self.reindex(names, will_compact).await?;
        if self.take(Step::Compact(tuning)).await? == Some(Outcome::Done) {
            // Some kinds of index can't follow rows to their new fragments.
            let mut indices = self.survey().await?.indices;
            indices.retain(|it| it.unindexed_rows > Some(0) && !given_up.contains(&it.name));
            self.reindex(indices.into_iter().map(|it| it.name).collect(), false).await?;
        }
        Ok(())
    }

    /// One index that fails does not hold up the others. Returns those that stay behind.
    async fn reindex(
        &self,
        mut names: Vec<String>,
        before_compacting: bool,
    ) -> Result<Vec<String>, JobError> {
        let mut given_up = Vec::new();
        while !names.is_empty() {
            let batch = Arc::new(Batch::new(names.clone(), before_compacting));
            if self
                .take(Step::Reindex(Arc::clone(&batch)))
                .await?
                .is_none_or(|it| it == Outcome::Done)
            {
                break;
            }
            let culprit = batch.culprit();
            given_up
                .extend(names.extract_if(.., |name| culprit.as_ref().is_none_or(|it| it == name)));
        }
        Ok(given_up)
    }

    async fn clean_up(&self, cleanup: Cleanup, first_seen: u64) -> Result<(), JobError> {
        let step = match cleanup {
            Cleanup::None => return Ok(()),
            Cleanup::Older(retain) => {
                self.run.count([("retained_seconds", retain.as_secs())]);
                let decided_millis = self.run.request.decided.nanos / 1_000_000;
                let mut expired = self.survey().await?.versions.expired(retain, decided_millis);
                // This run's own commits must not push out the version that writers are building
                // on.
                expired.retain(|&version| version < first_seen);
                Step::Cleanup(expired, None)
            }
            Cleanup::Previewed(shown) => {
                Step::Cleanup(shown.plan.manifests.keys().copied().collect(), Some(shown))
            }
        };
        if self.may_be_damaged.load(Relaxed) {
            let detail = "a job failed, so the table may be damaged and its old versions are kept";
            self.run.report(CLEANUP, Outcome::Skipped, detail);
            return Ok(());
        }
        self.take(step).await.map(drop)
    }

    fn handle(&self) -> TableHandle {
        self.tables.as_of(self.run.request.decided).handle(&self.run.location)
    }

    async fn survey(&self) -> Result<Survey, JobError> {
        let (store, location) = (self.tables.store.clone(), self.run.location.clone());
        let survey = blocking(move || Survey::of(&store, &location));
        survey.await.map_err(|error| match error {
            manifest::Error::NoVersions => self.run.absent(),
            manifest::Error::Unreadable { cause: Cause::UnknownFeatures(_), .. } => {
                JobError::skipped(error)
            }
            _ => JobError::failed(error),
        })
    }

    async fn check_writable(&self, table: &Table) -> Result<(), JobError> {
        let handle = self.handle();
        let dataset = handle.open().await.map_err(|error| job_error(&error))?;
        let manifest = dataset.manifest();
        let switches = [
            table.properties.get(SWITCH),
            manifest.config.get(SWITCH),
            manifest.table_metadata.get(SWITCH),
        ];
        let is_off = switches.into_iter().flatten().any(|it| it.eq_ignore_ascii_case("false"));
        self.run.obey_switch(is_off)?;
        obstacle(&handle, &dataset).map_or(Ok(()), |reason| Err(JobError::skipped(reason)))
    }

    async fn take(&self, step: Step) -> Result<Option<Outcome>, JobError> {
        let (job, activity) = match &step {
            Step::Reindex(batch) => (REINDEX, format!("updating {}", batch.names.join(", "))),
            Step::Compact(_) => (COMPACT, "compacting".to_owned()),
            Step::Cleanup(..) => (CLEANUP, "removing old versions".to_owned()),
        };
        // A handle writes nothing after a drop that comes later than its making.
        self.run.job(job, activity, || self.attempt(self.handle(), &step)).await
    }

    async fn attempt(&self, handle: TableHandle, step: &Step) -> Result<Option<String>, JobError> {
        let result = self.perform(handle.clone(), step.clone()).await;
        handle.discard_uncommitted().await;
        result.map_err(|error| {
            let mut stopped = job_error(&error);
            let cause = data::Error::from(&error).or_disk_full(&handle.operation);
            if cause.class == Class::DiskFull {
                (stopped.outcome, stopped.detail) = (Outcome::Failed, cause.message);
            } else if stopped.outcome == Outcome::Failed && !is_over_budget(&error) {
                self.may_be_damaged.store(true, Relaxed);
            }
            if let Step::Reindex(batch) = step {
                let name = batch.culprit().unwrap_or_else(|| batch.names.join(", "));
                stopped.detail = format!("{name}: {}", stopped.detail);
            }
            stopped
        })
    }

    /// In a task of its own, which contains a panic inside Lance.
    async fn perform(&self, table: TableHandle, step: Step) -> lance::Result<Option<String>> {
        let (automatic, dry_run) = (self.run.automatic, self.run.request.dry_run);
        // A cleanup that was cut short could not say what it had removed.
        let cancelled = match step {
            Step::Cleanup(..) => CancellationToken::new(),
            _ => self.run.cancelled.clone(),
        };
        let run = Arc::clone(&self.run);
        table.scope.expect_unaided_scans();
        let job = Arc::clone(&table.operation).perform(async move {
            let dataset = table.open().await?;
            if let Some(reason) = obstacle(&table, &dataset) {
                return Err(lance::Error::not_supported(reason));
            }
            dictionaries::vet(&dataset).await?;
            match step {
                Step::Reindex(batch) => {
                    table.scope.step(fail::point("maintenance.reindex"))?;
                    batch.run(&dataset, automatic, dry_run).await
                }
                Step::Compact(tuning) => {
                    table.scope.step(fail::point("maintenance.compact"))?;
                    compact::run(&dataset, &run, tuning).await
                }
                Step::Cleanup(versions, shown) => {
                    let mut plan = Plan::new(&table, &dataset, versions).await?;
                    if let Some(shown) = shown {
                        plan.limit_to(&shown.plan)?;
                    }
                    if dry_run { Ok(plan.summary()) } else { plan.carry_out(&table, &run).await }
                }
            }
        });
        let job = cancelled.run_until_cancelled_owned(Box::pin(job));
        let done = threads::outcome(AbortOnDropHandle::new(tokio::spawn(job))).await?;
        done.ok_or_else(|| lance::Error::not_supported(JobError::CANCELLED))?.flatten()
    }
}

fn job_error(error: &lance::Error) -> JobError {
    match error {
        _ if is_lost_race(error) => {
            JobError { may_retry: true, ..JobError::new(Outcome::Postponed, JobError::LOST_RACE) }
        }
        lance::Error::NotSupported { source, .. } => JobError::skipped(source),
        _ => JobError::failed(plain_message(error)),
    }
}
