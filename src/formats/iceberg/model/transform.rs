//! The transforms of partition and sort fields.

use super::{Checked, Columns};

const TIMESTAMPS: &str = "timestamp timestamptz timestamp_ns timestamptz_ns";

/// Refuses a transform that is unknown, or that cannot take the column `source`.
pub(super) fn check(transform: &str, source: Option<i32>, columns: &Columns) -> Checked {
    if transform == "void" {
        return Ok(());
    }
    let source = source.ok_or("it needs a source-id")?;
    let column = columns.0.get(&source).ok_or_else(|| {
        format!("its source, column {source}, is not in the schema; remove the field first")
    })?;
    let Some(primitive) = column.primitive.as_ref().filter(|_| !column.is_in_collection) else {
        return Err(format!(
            "its source, {:?}, must be a primitive column outside any list or map",
            column.name
        ));
    };
    let is_sized = |name: &str| {
        let size =
            transform.strip_prefix(name).and_then(|it| it.strip_prefix('[')?.strip_suffix(']'));
        size.is_some_and(|it| it.parse::<i32>().is_ok_and(|size| size > 0))
    };
    let fits = match transform {
        "identity" => !primitive.is_one_of("variant geometry geography"),
        "year" | "month" | "day" => primitive.name() == "date" || primitive.is_one_of(TIMESTAMPS),
        "hour" => primitive.is_one_of(TIMESTAMPS),
        _ if is_sized("truncate") => primitive.is_one_of("int long decimal string binary"),
        _ if is_sized("bucket") => {
            primitive.is_one_of("int long decimal date time string uuid fixed binary")
                || primitive.is_one_of(TIMESTAMPS)
        }
        _ => {
            return Err(format!(
                "{transform:?} is not a transform; use identity, bucket[N], truncate[W], year, \
                 month, day, hour or void"
            ));
        }
    };
    if fits {
        return Ok(());
    }
    Err(format!("{transform} cannot take {:?}, whose type is {}", column.name, primitive.name()))
}
