//! What a key tells of how long its object stays the same.

pub(crate) const VERSIONS: &str = "_versions/";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Lifetime {
    /// Lance gave it a random name, and writes it once.
    Permanent(Part),
    /// A manifest. Its name comes round again when the table is dropped and made anew.
    OfTheTable,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Part {
    Rows,
    Index,
    Transaction,
}

impl Lifetime {
    pub(crate) fn is_permanent(self) -> bool {
        matches!(self, Self::Permanent(_))
    }

    pub(crate) fn of(key: &str) -> Self {
        let has = |name: &str, ending| name.strip_suffix(ending).is_some_and(is_random);
        match key.rsplit('/').take(4).collect::<Vec<_>>()[..] {
            [name, "_versions", ..] if name.ends_with(".manifest") => Self::OfTheTable,
            [name, "data", ..] if has(name, ".lance") => Self::Permanent(Part::Rows),
            [name, "_blobs", ..] if has(name, ".blob") => Self::Permanent(Part::Rows),
            [name, owner, "data", ..] if name.ends_with(".blob") && is_random(owner) => {
                Self::Permanent(Part::Rows)
            }
            [name, "_deletions", ..] if is_deletion_file(name) => Self::Permanent(Part::Rows),
            [name, "_transactions", ..] if has(name, ".txn") => Self::Permanent(Part::Transaction),
            [_, id, "_indices", ..] | [_, _, id, "_indices"] if is_random(id) => {
                Self::Permanent(Part::Index)
            }
            _ => Self::Unknown,
        }
    }
}

/// A UUID, or the longer names of newer data files.
fn is_random(name: &str) -> bool {
    name.len() >= 32 && name.bytes().all(|it| it.is_ascii_hexdigit() || it == b'-')
}

/// `<fragment>-<version>-<random number>.arrow`, or `.bin`.
fn is_deletion_file(name: &str) -> bool {
    let stem = name.strip_suffix(".arrow").or(name.strip_suffix(".bin")).unwrap_or_default();
    stem.split('-').count() == 3 && stem.split('-').all(|it| it.parse::<u64>().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_that_lance_makes_up_are_permanent() {
        let id = "0b1c6e0e-52d1-4b0f-9d55-0d6f6a1c9f3e";
        for (path, lifetime) in [
            (format!("t/data/{id}.lance"), Lifetime::Permanent(Part::Rows)),
            ("t/_deletions/0-3-977123409.arrow".into(), Lifetime::Permanent(Part::Rows)),
            (format!("t/_indices/{id}/index.idx"), Lifetime::Permanent(Part::Index)),
            (format!("t/_transactions/3-{id}.txn"), Lifetime::Permanent(Part::Transaction)),
            ("t/_versions/3.manifest".into(), Lifetime::OfTheTable),
            ("t/_versions/latest_version_hint.json".into(), Lifetime::Unknown),
            ("t/_refs/tags/v1.json".into(), Lifetime::Unknown),
            ("t/data/train.lance".into(), Lifetime::Unknown),
            (format!("t/data/{id}.parquet"), Lifetime::Unknown),
        ] {
            assert_eq!(Lifetime::of(&path), lifetime, "{path}");
        }
    }
}
