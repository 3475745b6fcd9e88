//! Decodes batches of records and runs them up to their exchanges, on all threads.

use rayon::prelude::*;

use crate::error::Error;
use crate::ingest::{Admission, Admitted};
use crate::runtime::{Routed, Router};
use crate::source::RawBatch;
use crate::wiring::Config;

/// Enough for threads that finish early to find more work.
const BATCHES_PER_THREAD: usize = 4;
/// Below this many records, waking other threads costs more than they save.
pub(super) const FEW_RECORDS: usize = 1024;

pub(super) fn batches_per_poll(config: &Config) -> usize {
    BATCHES_PER_THREAD * config.threads
}

pub(super) fn record_count(batches: &[RawBatch]) -> usize {
    batches.iter().map(|batch| batch.records.len()).sum()
}

/// Without `wall_ns`, no row is too far ahead.
pub(super) fn route(
    admission: &Admission,
    source: usize,
    batches: &[RawBatch],
    router: &Router,
    wall_ns: Option<i64>,
) -> Result<Vec<(Admitted, Routed)>, Error> {
    let per_task = if record_count(batches) < FEW_RECORDS { batches.len().max(1) } else { 1 };
    let routed = batches.par_iter().with_min_len(per_task).map(|batch| {
        let admitted = admission.admit(batch, wall_ns)?;
        let routed = router.route(source, &admitted.rows);
        Ok((admitted, routed))
    });
    let routed = routed.collect();
    router.graph.check_lookups().and(routed)
}
