//! Which of a folder's files hold rows, and which of those make one table. It goes by names alone.

use std::collections::BTreeMap;

use mini_formats::import::Kind;
use mini_util::units::counted;

/// The words by which Hugging Face tells a data set's splits.
const SPLITS: [&str; 10] = [
    "train",
    "training",
    "validation",
    "valid",
    "val",
    "dev",
    "test",
    "testing",
    "eval",
    "evaluation",
];
/// What a shard is called when its folder says what it is.
const PLAIN_STEMS: [&str; 3] = ["data", "part", "shard"];
/// These describe a data set.
const DESCRIPTIONS: [&str; 6] =
    ["readme", "license", "dataset_info", "dataset_infos", "dataset_dict", "croissant"];

pub(super) struct Candidate<'a> {
    /// With the folders that lie between it and the source's top.
    pub(super) name: &'a str,
    pub(super) kind: Option<Kind>,
    /// The user gave the file, or a pattern for it, and not only its folder.
    pub(super) is_named: bool,
}

pub(in crate::cli::transfer) fn kind_by_name(name: &str) -> Option<Kind> {
    let (unpacked, ending) = (without_packing(name), ending(name));
    let is_packed = unpacked.len() < name.len();
    match &*ending {
        "parquet" | "pq" => Some(Kind::Parquet),
        "arrow" | "arrows" | "feather" | "ipc" if !is_packed => Some(Kind::Arrow),
        "csv" | "tsv" | "tab" | "txt" => Some(Kind::Csv),
        "jsonl" | "ndjson" | "json" => Some(Kind::Json),
        _ => None,
    }
}

fn without_packing(name: &str) -> &str {
    let is_packing = |it: &str| it.eq_ignore_ascii_case("gz") || it.eq_ignore_ascii_case("zst");
    name.rsplit_once('.').filter(|(_, it)| is_packing(it)).map_or(name, |(rest, _)| rest)
}

fn ending(name: &str) -> String {
    without_packing(name).rsplit_once('.').map_or("", |(_, it)| it).to_lowercase()
}

/// Without its folders and its endings.
pub(super) fn stem(name: &str) -> &str {
    let name = without_packing(name.rsplit('/').next().unwrap_or(name));
    name.rsplit_once('.').map_or(name, |(stem, _)| stem)
}

/// Writers keep their bookkeeping and their unfinished files under such names.
pub(super) fn is_hidden(part: &str) -> bool {
    part.starts_with('.') || part.starts_with('_') && !part.contains('=')
}

/// The kind of the files that hold rows, and their places among `files`.
pub(super) fn choose(files: &[Candidate<'_>]) -> Result<(Kind, Vec<usize>), String> {
    if let Some(format) = files.iter().find_map(|it| table_format(it.name)) {
        return Err(format!(
            "it holds {format} table, whose files alone would bring back rows that were deleted; \
             write its rows as Parquet first, as with DuckDB's COPY"
        ));
    }
    let may_hold_rows = |Candidate { name, kind, is_named }: &Candidate<'_>| {
        let (stem, ending) = (stem(name).to_lowercase(), ending(name));
        // Hugging Face keeps further copies of the rows beside those that it has saved.
        let is_copy = ending == "arrow" && stem.starts_with("cache-");
        kind.is_some()
            && !(matches!(&*ending, "txt" | "json") && DESCRIPTIONS.contains(&&*stem))
            && (*is_named || ending != "txt" && !is_copy && !name.split('/').any(is_hidden))
    };
    let mut chosen: Vec<_> = (0..files.len()).filter(|at| may_hold_rows(&files[*at])).collect();
    // Beside other data, a `.json` is its settings.
    let is_doubtful = |at: &usize| ending(files[*at].name) == "json";
    if let Some(sure) = chosen.iter().find(|at| !is_doubtful(at)).map(|at| files[*at].kind) {
        chosen.retain(|at| !is_doubtful(at) || files[*at].is_named && files[*at].kind == sure);
    }
    let first = chosen.first().map(|at| &files[*at]);
    let Some((first, kind)) = first.and_then(|it| Some((it.name, it.kind?))) else {
        return Err("it holds no Lance table, and no file of Parquet, Arrow, CSV or JSON".into());
    };
    match chosen.iter().find(|at| files[**at].kind != Some(kind)) {
        Some(other) => Err(format!(
            "it holds several kinds of file, such as {first:?} and {:?}; name those of one table, \
             as with '**/*.{}'",
            files[*other].name,
            first.rsplit('.').next().unwrap_or_default()
        )),
        None => Ok((kind, chosen)),
    }
}

/// The places of the files that [`choose`] takes, of a folder that cannot be looked into yet. Each
/// comes with whether it [is named](Candidate::is_named).
pub(in crate::cli::transfer) fn wanted<'a>(
    files: impl Iterator<Item = (&'a str, bool)>,
) -> Result<Vec<usize>, String> {
    let candidate = |(name, is_named)| Candidate { name, kind: kind_by_name(name), is_named };
    let mut candidates: Vec<_> = files.map(candidate).collect();
    if candidates.iter().all(|it| it.kind.is_none()) {
        // Hive and Athena give their files no ending.
        let bare =
            candidates.iter_mut().filter(|it| it.name.rsplit('/').next() == Some(stem(it.name)));
        bare.for_each(|it| it.kind = Some(Kind::Parquet));
    }
    choose(&candidates).map(|(_, places)| places)
}

/// Such as `2 files: a.csv, b.csv`.
pub(super) fn listed<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let mut names: Vec<_> = names.collect();
    let count = counted(names.len() as u64, "file");
    if names.len() > 6 {
        names.splice(4..names.len() - 1, ["…"]);
    }
    format!("{count}: {}", names.join(", "))
}

/// The note on the files that are not read, unless all are hidden.
pub(in crate::cli::transfer) fn left_out<'a>(
    names: impl Iterator<Item = &'a str>,
) -> Option<String> {
    let mut shown = names.filter(|it| !it.split('/').any(is_hidden)).peekable();
    shown.peek().is_some().then(|| format!("left out {}", listed(shown)))
}

fn table_format(name: &str) -> Option<&'static str> {
    let has_folder = |folder| name.split('/').any(|it| it == folder);
    match () {
        () if has_folder("_delta_log") => Some("a Delta Lake"),
        () if has_folder(".hoodie") => Some("a Hudi"),
        () if has_folder("metadata") && name.contains(".metadata.json") => Some("an Iceberg"),
        () => None,
    }
}

/// The places among `names` of each table's files, by what the table's name is to end in, such as
/// `_train` or `_en_test`. Files that are all of one split, or of none, make one table.
pub(super) fn splits(names: &[&str]) -> BTreeMap<String, Vec<usize>> {
    let labels: Vec<_> = names.iter().map(|it| label(it)).collect();
    let has_splits = labels.iter().flatten().any(|it| split_word(it).is_some());
    let labelled = || labels.iter().filter(|it| !it.is_empty());
    // A folder that all of them lie in tells none apart.
    let is_shared = |at: &usize| {
        labelled().all(|it| {
            *at + 1 < it.len() && labelled().next().is_some_and(|first| first[*at] == it[*at])
        })
    };
    let shared = (0..).take_while(|at| has_splits && is_shared(at)).count();
    let mut tables = BTreeMap::<_, Vec<_>>::new();
    for (at, label) in labels.iter().enumerate() {
        let parts = label.iter().skip(shared).filter(|_| has_splits);
        tables.entry(parts.flat_map(|it| ["_", it]).collect::<String>()).or_default().push(at);
    }
    match tables.len() {
        1 => BTreeMap::from([(String::new(), (0..names.len()).collect())]),
        _ => tables,
    }
}

/// A file's split, after the folders above it, which are a data set's subsets. Empty if it has none.
fn label(name: &str) -> Vec<&str> {
    // A partition's value becomes a column, which keeps the rows apart.
    let mut parts: Vec<_> = name.split('/').filter(|it| !it.contains('=')).collect();
    let numbered = parts.pop().map(stem).map(|stem| {
        let split = stem.split_once("-of-").and_then(|(start, _)| start.rsplit_once('-'));
        split.map(|(it, _)| it).filter(|it| !PLAIN_STEMS.contains(it)).or(split_word(stem))
    });
    if let Some(at) = parts.iter().position(|it| SPLITS.contains(&&*it.to_lowercase())) {
        parts.truncate(at + 1);
        return parts;
    }
    match numbered.flatten() {
        Some(split) => parts.push(split),
        None => parts
            .truncate(parts.iter().position(|it| split_word(it).is_some()).map_or(0, |at| at + 1)),
    }
    parts
}

fn split_word(text: &str) -> Option<&str> {
    let mut words = text.split(|it: char| !it.is_alphabetic());
    words.find(|word| SPLITS.iter().any(|it| it.eq_ignore_ascii_case(word)))
}

/// What files such as `sales-2023.csv` and `sales-2024.csv` are all called, if that says anything.
pub(super) fn shared_stem<'a>(names: &[&'a str]) -> Option<&'a str> {
    let word = |name: &&'a str| {
        let stem = stem(name);
        stem[..stem.find(|it: char| it.is_ascii_digit()).unwrap_or(stem.len())]
            .trim_end_matches(['-', '_', '.', ' '])
    };
    let first = word(names.first()?);
    let is_telling = !first.is_empty() && !PLAIN_STEMS.contains(&first);
    (is_telling && names.iter().all(|it| word(it) == first)).then_some(first)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_and_subsets_become_tables() {
        for (names, wanted) in [
            ("part-0.parquet 2024/part-1.parquet latest.parquet", ""),
            ("data/train-00000-of-00002.parquet data/train-00001-of-00002.parquet", ""),
            ("split=train/0.parquet split=test/0.parquet", ""),
            ("en-00000-of-00001.parquet fr-00000-of-00001.parquet", ""),
            ("train.csv my_test2.csv sample.csv", " _test _train"),
            ("a/train-00000-of-00001.pq a/unsupervised-00000-of-00001.pq", "_train _unsupervised"),
            ("train/data-00000-of-00001.arrow test/data-00000-of-00001.arrow", "_test _train"),
            ("train_set/0.csv train_set/1/0.csv test_set/0.csv", "_test_set _train_set"),
            ("d/en/train.csv d/en/dev.csv d/fr/train.csv", "_en_dev _en_train _fr_train"),
        ] {
            let found = splits(&names.split(' ').collect::<Vec<_>>());
            assert_eq!(found.into_keys().collect::<Vec<_>>().join(" "), wanted, "{names}");
        }
    }
}
