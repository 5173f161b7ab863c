//! Adds a branch's new manifests to a Lance table, so that its readers see the old version or the
//! newest, and another writer's commit stands.
//!
//! The newest goes first. But a writer's condition is on the number after the old version, so it can
//! still succeed underneath. That number is therefore taken next, and if a writer was quicker, one
//! more version restores what that wrote.

use super::copier::Copier;
use super::entry::Entry;
use super::error::{Error, Result};
use super::history::{self, Versions};
use super::place::Place;
use mini_formats::lance::{manifest_after, overrule};
use mini_util::clock;

pub(super) struct Commit<'a> {
    pub(super) copier: &'a Copier,
    /// Has the manifests.
    pub(super) from: &'a Place,
    pub(super) to: &'a Place,
    pub(super) branch: &'a str,
    /// The target's latest version, or 0.
    pub(super) last: u64,
}

impl Commit<'_> {
    /// Returns those of `versions` that it has left, which may follow in any order.
    pub(super) async fn carry_out(&self, mut versions: Versions) -> Result<Versions> {
        let Some(newest) = versions.last_entry().filter(|it| *it.key() > self.last) else {
            return Ok(versions);
        };
        let (newest, file) = newest.remove_entry();
        let in_time = " meanwhile. That was left as it is, and the copy stopped";
        if let others @ [_, ..] = &numbers(&self.skipped(newest).await?)[..] {
            return Err(self.lost(others, in_time));
        }
        if !self.add(&file).await? {
            return Err(self.lost(&[newest], in_time));
        }
        if let Some(next) = versions.remove(&(self.last + 1))
            && self.add(&next).await?
        {
            return Ok(versions);
        }
        let others = self.skipped(newest).await?;
        let Some((number, theirs)) = others.last_key_value() else { return Ok(versions) };
        let (theirs, ours) = (self.to.read_all(theirs).await?, self.from.read_all(&file).await?);
        let restored = overrule(&ours, &theirs, clock::now_nanos()).zip(manifest_after(&file.name));
        let stands = match restored {
            Some((body, name)) => self.to.create(&name, body.into(), Default::default()).await?,
            None => false,
        };
        let outcome = match stands {
            true => {
                format!(". Version {} restores version {number}, and the copy stopped", newest + 1)
            }
            false => ", which does not have those rows; check that out to read them".to_owned(),
        };
        let outcome = format!(" just as this run committed version {newest}{outcome}");
        Err(self.lost(&numbers(&others), &outcome))
    }

    /// False if another has its number.
    async fn add(&self, file: &Entry) -> Result<bool> {
        Ok(self.copier.copy(self.from, self.to, std::slice::from_ref(file)).await?.is_empty())
    }

    /// What the target has between its old version and `newest`.
    async fn skipped(&self, newest: u64) -> Result<Versions> {
        if self.last + 1 == newest {
            return Ok(Versions::new());
        }
        let now = history::branches(&self.to.list(&format!("{}_versions/", self.branch)).await?);
        Ok(now.into_values().flatten().filter(|(it, _)| self.last < *it && *it < newest).collect())
    }

    fn lost(&self, versions: &[u64], outcome: &str) -> Error {
        let versions = history::describe(self.branch, versions);
        format!("something else has committed {versions} to {}{outcome}", self.to).into()
    }
}

fn numbers(versions: &Versions) -> Vec<u64> {
    versions.keys().copied().collect()
}
