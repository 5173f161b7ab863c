//! What a listing asks, and what it gives.

use crate::{ObjectInfo, index};

#[derive(Clone, Copy, Debug, Default)]
pub struct ListQuery<'a> {
    pub prefix: &'a str,
    /// Keys that hold it after the prefix are rolled up into one entry. Empty for none.
    pub delimiter: &'a str,
    /// Only entries that sort after this are listed.
    pub after: &'a str,
    pub limit: usize,
}

impl ListQuery<'_> {
    /// The common prefix that `key` is rolled up into, if any.
    pub fn common_prefix<'key>(&self, key: &'key str) -> Option<&'key str> {
        let rest = key.strip_prefix(self.prefix).filter(|_| !self.delimiter.is_empty())?;
        Some(&key[..self.prefix.len() + rest.find(self.delimiter)? + self.delimiter.len()])
    }

    /// The least key that the listing can begin with.
    pub(crate) fn start(&self) -> Vec<u8> {
        let resume = match self.common_prefix(self.after) {
            // That prefix sorts no later than `after`, so it is left out with all its keys.
            Some(prefix) => index::past(prefix),
            None if self.after.is_empty() => Vec::new(),
            None => index::after(self.after),
        };
        resume.max(self.prefix.into())
    }
}

#[derive(Debug)]
pub struct Listed {
    pub key: String,
    /// `None` for a common prefix.
    pub info: Option<ObjectInfo>,
}

#[derive(Debug, Default)]
pub struct Listing {
    pub entries: Vec<Listed>,
    pub truncated: bool,
}

impl Listing {
    /// Where the next page starts, if there is one.
    pub fn next_after(&self) -> Option<&str> {
        self.entries.last().filter(|_| self.truncated).map(|entry| entry.key.as_str())
    }
}
