//! The requests that are kept in memory. Failed and slow ones are kept apart, so that traffic
//! cannot push out the one that someone is looking for.

use std::collections::{HashMap, VecDeque};
use std::time::Instant;

use super::entry::Entry;

pub const ANSWERED_KEPT: usize = 2000;
pub const REFUSED_KEPT: usize = 1000;
/// Of the answered ones that are no longer among the last.
pub const SLOWEST_KEPT: usize = 200;

#[derive(Default)]
pub(super) struct Kept {
    answered: VecDeque<Entry>,
    refused: VecDeque<Entry>,
    /// The slowest first.
    slowest: Vec<Entry>,
    /// Each with the time up to which its duration counts.
    under_way: HashMap<u64, (Entry, Instant)>,
    last_number: u64,
}

impl Kept {
    /// Returns the one that it displaces.
    pub(super) fn add(&mut self, entry: Entry) -> Option<Entry> {
        if entry.is_refusal {
            return push(&mut self.refused, entry, REFUSED_KEPT);
        }
        let oldest = push(&mut self.answered, entry, ANSWERED_KEPT)?;
        if self.slowest.get(SLOWEST_KEPT - 1).is_some_and(|it| it.duration >= oldest.duration) {
            return Some(oldest);
        }
        let at = self.slowest.partition_point(|it| it.duration >= oldest.duration);
        self.slowest.insert(at, oldest);
        (self.slowest.len() > SLOWEST_KEPT).then(|| self.slowest.pop())?
    }

    /// Returns the number by which to end it.
    pub(super) fn begin(&mut self, entry: Entry) -> u64 {
        self.last_number += 1;
        self.under_way.insert(self.last_number, (entry, Instant::now()));
        self.last_number
    }

    pub(super) fn end(&mut self, number: u64) -> Option<Entry> {
        self.under_way.remove(&number).map(until_now)
    }

    pub(super) fn all(&self) -> Vec<Entry> {
        let ended = self.answered.iter().chain(&self.refused).chain(&self.slowest).cloned();
        ended.chain(self.under_way.values().cloned().map(until_now)).collect()
    }
}

fn until_now((entry, since): (Entry, Instant)) -> Entry {
    Entry { duration: entry.duration + since.elapsed(), ..entry }
}

fn push(entries: &mut VecDeque<Entry>, entry: Entry, most: usize) -> Option<Entry> {
    let oldest = if entries.len() == most { entries.pop_back() } else { None };
    entries.push_front(entry);
    oldest
}
