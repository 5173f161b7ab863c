//! The time in which an archived object can be read. Its file never moves.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RestoredCopy {
    pub from_millis: i64,
    pub until_millis: i64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Restoration {
    Ongoing,
    /// In milliseconds since 1970.
    Until(i64),
}

impl RestoredCopy {
    /// `None` once it has expired.
    pub(crate) fn at(self, millis: i64) -> Option<Restoration> {
        if millis < self.from_millis {
            return Some(Restoration::Ongoing);
        }
        (millis < self.until_millis).then_some(Restoration::Until(self.until_millis))
    }
}
