//! Adding a delete marker, and deleting a version for good.

use std::fs::{self, File};
use std::io::ErrorKind;

use super::archive::is_shared;
use super::chain::Chain;
use super::change::Space;
use super::rows::{Row, State};
use crate::handles::{Files, Mounts, Repairs};
use crate::index::unsaved::Locked;
use crate::limits::check_key;
use crate::{
    BucketName, Buckets, Context, Error, Governance, ObjectInfo, Result, Staged, Version,
    VersionId, Versioning, Versions,
};

/// Each attempt but the first two was overtaken by another change to the key.
const MAX_ATTEMPTS: usize = 64;

/// What a delete added or removed. It has no id where there has never been versioning.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Removed {
    pub id: Option<VersionId>,
    pub is_marker: bool,
}

/// The version that a delete uncovers, on its way to being the plain file again.
struct Heir {
    sequence: i64,
    staged: Staged,
}

enum Attempt {
    Done(Removed),
    NeedsHeir(Box<Row>),
    /// The heir is staged on one filesystem, and belongs on another.
    Elsewhere {
        in_overflow: bool,
    },
}

impl Versions<'_> {
    /// Hides `file`, the key's plain file if it has one, behind a new marker.
    pub(crate) fn add_marker(
        &self,
        locked: &Locked<'_>,
        (bucket, key, mode): (&BucketName, &str, Versioning),
        file: Option<&ObjectInfo>,
        to_free: &mut Vec<File>,
    ) -> Result<Removed> {
        Buckets(self.0).require(bucket)?;
        let mut chain = self.chain_beside(bucket, key, None, file)?;
        let id = chain.push(mode, None)?;
        let kept = chain.displaced().zip(file);
        let copy = match kept {
            Some((_, file))
                if !file.in_overflow && Mounts(self.0).known_mount(bucket, key).is_some() =>
            {
                Some(self.copy_of(bucket, key, file)?)
            }
            Some((_, file)) => self.ready_copy(bucket, key, file),
            None => None,
        };
        let (space, mut held) = (
            if kept.is_none() && file.is_some() { Space::Frees } else { Space::Takes },
            Vec::new(),
        );
        let changed = self.change(locked, (bucket, &chain, file), space, to_free, || {
            let keeping = || format!("the old version of {bucket}/{key}");
            match (kept, copy) {
                (Some((row, _)), Some(mut copy)) => self
                    .archive((bucket, key, row), |to| copy.persist(|from| fs::rename(from, to)))
                    .context("keep", keeping())?,
                // A link would change the file's ctime, by which a resumed drop knows its own
                // files.
                (Some((row, file)), None) => {
                    return match self.archive((bucket, key, row), |to| {
                        Files(self.0).unlink(bucket, key, file, Some(to))
                    }) {
                        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
                            Err(Error::Uncopied(bucket.clone(), key.to_owned()))
                        }
                        moved => moved.context("keep", keeping()),
                    };
                }
                (None, _) => {}
            }
            file.map_or(Ok(()), |file| Files(self.0).remove_file(bucket, key, file, &mut held))
        });
        to_free.append(&mut held);
        Repairs(self.0).note_outcome(locked, (bucket, key), changed, file, None)?;
        Ok(Removed { id: Some(id), is_marker: true })
    }

    /// Deletes a version or a marker if `allows` says so, which sees it under the commit lock. One
    /// that does not exist is deleted already.
    pub fn delete(
        &self,
        (bucket, key, id): (&BucketName, &str, VersionId),
        governance: Governance,
        allows: impl Fn(Option<&Version>) -> Result<bool>,
    ) -> Result<Removed> {
        Buckets(self.0).require(bucket)?;
        Buckets(self.0).require_writable(bucket)?;
        check_key(key)?;
        let (mut heir, mut to_free) = (None::<Heir>, Vec::new());
        for _ in 0..MAX_ATTEMPTS {
            let attempt = self.0.rebuilding(|| {
                self.0.in_bulk(|locked| {
                    self.0.require_same_history()?;
                    let (file, mut chain) = self.chain(locked, bucket, key, Some(id))?;
                    let at = chain.position(Some(id));
                    let found = at.map(|at| Version::of(key, &chain.rows[at], at == 0));
                    let is_marker = found.as_ref().is_some_and(|it| it.info.is_none());
                    let is_versioned = self.mode(bucket).is_some();
                    let removed = Removed { id: is_versioned.then_some(id), is_marker };
                    let (true, Some(at)) = (allows(found.as_ref())?, at) else {
                        return Ok(Attempt::Done(removed));
                    };
                    chain.rows.remove(at).attributes.lock.permit_deletion(governance)?;
                    let target = (bucket, chain, file.as_ref());
                    let attempt = self.shorten(locked, target, heir.as_mut(), &mut to_free)?;
                    Ok(attempt.unwrap_or(Attempt::Done(removed)))
                })
            })?;
            match (attempt, heir.take()) {
                (Attempt::Done(removed), _) => {
                    drop(to_free);
                    self.0.reserve.top_up();
                    return Ok(removed);
                }
                (Attempt::NeedsHeir(row), _) => match self.stage_archived(bucket, key, &row) {
                    Ok(staged) => heir = Some(Heir { sequence: row.sequence, staged }),
                    Err(_) if !self.is_on_record(bucket, key, &row)? => {}
                    Err(error) => return Err(error),
                },
                (Attempt::Elsewhere { in_overflow }, Some(Heir { sequence, staged })) => {
                    let staged = Files(self.0).restage(&staged, bucket, key, in_overflow)?;
                    Files(self.0).sync_file(&staged.file).context("sync", "a copy")?;
                    heir = Some(Heir { sequence, staged });
                }
                (Attempt::Elsewhere { .. }, None) => {}
            }
        }
        Err(Error::Uncopied(bucket.clone(), key.to_owned()))
    }

    fn is_on_record(&self, bucket: &BucketName, key: &str, row: &Row) -> Result<bool> {
        let found =
            self.0.versions.read(|db| super::rows::with_id(db, bucket, key, row.id(key)))?;
        Ok(found.as_ref() == Some(row))
    }

    /// Carries out the removal of a row from `chain`. Returns what it needs first, if anything.
    fn shorten(
        &self,
        locked: &Locked<'_>,
        (bucket, mut chain, file): (&BucketName, Chain, Option<&ObjectInfo>),
        heir: Option<&mut Heir>,
        to_free: &mut Vec<File>,
    ) -> Result<Option<Attempt>> {
        let doomed = match chain.rows.first_mut() {
            Some(row) if row.state == State::Archived => {
                return match heir.filter(|it| it.sequence == row.sequence && !is_shared(&it.staged))
                {
                    Some(heir) => {
                        self.restore(locked, (bucket, chain, file), &mut heir.staged, to_free)
                    }
                    None => Ok(Some(Attempt::NeedsHeir(row.clone().into()))),
                };
            }
            Some(row) if row.state == State::Current => None,
            _ => file,
        };
        let (key, mut held) = (&*chain.key, Vec::new());
        let mut remove =
            || doomed.map_or(Ok(()), |it| Files(self.0).remove_file(bucket, key, it, &mut held));
        let changed = match chain.stored.is_empty() {
            true => remove(),
            false => self.change(locked, (bucket, &chain, file), Space::Frees, to_free, remove),
        };
        to_free.append(&mut held);
        Repairs(self.0).note_outcome(locked, (bucket, key), changed, doomed, None).map(|()| None)
    }

    /// Makes the first of `chain`, whose bytes are `staged`, the plain file.
    fn restore(
        &self,
        locked: &Locked<'_>,
        (bucket, mut chain, file): (&BucketName, Chain, Option<&ObjectInfo>),
        staged: &mut Staged,
        to_free: &mut Vec<File>,
    ) -> Result<Option<Attempt>> {
        let (key, row) = (&*chain.key.clone(), &mut chain.rows[0]);
        self.0.require_unfenced(bucket, key)?;
        row.state = State::Current;
        if staged.fingerprint()? != row.fingerprint {
            row.fingerprint = staged.set_mtime(row.fingerprint.mtime_nanos)?;
        }
        row.fingerprint = staged.unlike(row.fingerprint, file)?;
        let mut info = ObjectInfo::new(row.fingerprint, row.etag.clone(), row.attributes.clone());
        info.arrived_nanos = row.arrived_nanos();
        let destination = Files(self.0).choose_destination(bucket, key, file);
        let destination = destination.context("make room for", format_args!("{bucket}/{key}"))?;
        to_free.extend(file.and_then(|file| Files(self.0).hold_if_large(bucket, key, file)));
        let changed = self.change(locked, (bucket, &chain, file), Space::Frees, to_free, || {
            staged
                .persist(|from| {
                    Files(self.0).install(
                        from,
                        bucket,
                        key,
                        &destination,
                        true,
                        &mut info.in_overflow,
                    )
                })
                .context("write", format_args!("{bucket}/{key}"))
        });
        if changed.as_ref().is_err_and(Error::crosses_devices) {
            return Ok(Some(Attempt::Elsewhere { in_overflow: info.in_overflow }));
        }
        let changed = changed.inspect_err(|_| Files(self.0).abandon(&destination));
        Repairs(self.0)
            .note_outcome(locked, (bucket, key), changed, file, Some(info))
            .map(|()| None)
    }
}
