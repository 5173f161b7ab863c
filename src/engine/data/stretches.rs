//! Reads a table a stretch of rows at a time, so that no more of a large page is held than that.

use std::ops::Range;

use futures::{StreamExt, TryStreamExt, stream};
use lance::dataset::scanner::Scanner;
use lance::io::RecordBatchStream;

use super::{Error, Result, Rows};

/// The `rows` of a scan that has no filter, order or limit.
pub(super) async fn read(scanner: Scanner, rows: Range<u64>, each: u64) -> Result<Rows> {
    let stretch = move |start: u64| {
        let (mut scanner, count) = (scanner.clone(), each.min(rows.end.saturating_sub(start)));
        async move {
            scanner.limit(Some(count as i64), Some(start as i64))?;
            Ok::<_, Error>(scanner.try_into_stream().await?)
        }
    };
    let first = stretch(rows.start).await?;
    let schema = first.schema();
    let rest = stream::iter(rows.clone().step_by(each as usize).skip(1)).then(stretch);
    let batches = stream::iter([Ok(first)]).chain(rest).map_ok(TryStreamExt::err_into);
    Ok(Rows { schema, batches: batches.try_flatten().boxed() })
}
