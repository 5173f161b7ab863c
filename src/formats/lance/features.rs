//! The feature flags by which a manifest says what its readers and writers must understand.

use super::Cause;

/// By bit, from the lowest.
const NAMES: [&str; 19] = [
    "deletion files",
    "stable row ids",
    "v2 format",
    "table config",
    "base paths",
    "no transaction files",
    "data overlays",
    "covering indices",
    "mixed file versions",
    "fragment reuse with stable row ids",
    "tagged fragment reuse",
    "spilled row lineage",
    "fragment tree",
    "independent covering fields",
    "managed blobs",
    "non-reusable field ids",
    "zone statistics seeds",
    "object metadata",
    "indices of row addresses",
];

/// A writer flag of Lance 15: the table has stable row ids, and an index that holds addresses.
pub const ADDRESSING_INDICES: u64 = 1 << 18;

/// These would change our answers, and Lance has yet to release them: overlays and reuse with
/// stable row ids (index coverage), the tree (fragments), independent covering fields (columns).
const UNSUPPORTED: u64 = 1 << 6 | 1 << 9 | FRAGMENT_TREE | 1 << 13;
pub(super) const BASE_PATHS: u64 = 1 << 4;
const TAGGED_REUSE: u64 = 1 << 10;
const FRAGMENT_TREE: u64 = 1 << 12;
const MANAGED_BLOBS: u64 = 1 << 14;
const KNOWN: u64 = ((1 << NAMES.len()) - 1) & !ADDRESSING_INDICES;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Features(pub u64);

impl Features {
    pub fn names(self) -> Vec<String> {
        let name = |bit: usize| match NAMES.get(bit) {
            Some(name) => (*name).to_owned(),
            None => format!("unknown (bit {bit})"),
        };
        (0..64).filter(|bit| self.0 >> bit & 1 == 1).map(name).collect()
    }

    pub(super) fn has_managed_blobs(self) -> bool {
        self.0 & MANAGED_BLOBS != 0
    }

    pub(super) fn has_tagged_reuse(self) -> bool {
        self.0 & TAGGED_REUSE != 0
    }

    pub(super) fn check_readable(self) -> Result<(), Cause> {
        self.check_within(KNOWN & !UNSUPPORTED)
    }

    /// Whether the manifest lists all data and deletion files where we look for them.
    pub(super) fn check_files_are_listed(self) -> Result<(), Cause> {
        self.check_within(KNOWN & !FRAGMENT_TREE)
    }

    fn check_within(self, understood: u64) -> Result<(), Cause> {
        match self.0 & !understood {
            0 => Ok(()),
            unknown => Err(Cause::UnknownFeatures(unknown)),
        }
    }
}
