//! Whether the partitions of a vector index have outgrown it.
//!
//! Asked to rebalance, Lance splits the partitions that are too large. If there are none it joins
//! the small ones, which would turn the 100 that a user chose for 100,000 rows into 4.

use lance::Dataset;
use lance::index::DatasetIndexInternalExt;
use lance::index::scalar::IndexDetails;
use lance_index::MAX_PARTITION_SIZE_FACTOR;
use lance_index::metrics::NoOpMetricsCollector;
use lance_index::pb::VectorIndexDetails;
use lance_table::format::IndexMetadata;

/// Whether one is sure to be split when `segments` and `new_rows` are merged. Where those rows go is
/// not known yet, so a partition that they alone overfill waits for the next merge.
pub(super) async fn need_splitting(
    dataset: &Dataset,
    segments: &[IndexMetadata],
    new_rows: usize,
) -> lance::Result<bool> {
    let (mut sizes, mut target) = (Vec::new(), None);
    for segment in segments {
        let details = segment.index_details.clone().map(IndexDetails);
        let (Some(details), Some(field)) =
            (details.filter(|it| it.is_vector()), segment.keyed_field())
        else {
            return Ok(false);
        };
        let column = dataset.schema().field_path(field)?;
        let index = dataset.open_vector_index_for_maintenance(
            &column,
            &segment.uuid,
            &NoOpMetricsCollector,
        );
        // One that awaits its training has no file. Any other cause fails the merge too.
        let Ok(index) = index.await else { return Ok(false) };
        sizes.resize(index.ivf_model().num_partitions(), 0);
        sizes.iter_mut().enumerate().for_each(|(at, size)| *size += index.partition_size(at));
        let chosen = details.0.to_msg::<VectorIndexDetails>().unwrap_or_default();
        target.get_or_insert(match chosen.target_partition_size {
            0 => index.index_type().target_partition_size(),
            rows => rows as usize,
        });
    }
    let mean = (sizes.iter().sum::<usize>() + new_rows) / sizes.len().max(1);
    let largest = sizes.into_iter().fold(mean, usize::max);
    Ok(target.is_some_and(|it| largest > MAX_PARTITION_SIZE_FACTOR * it))
}
