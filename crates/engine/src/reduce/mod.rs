//! Aggregates, as reductions of ranges of rows.
//!
//! Rows of one key lie together in pane order, so a group is a range and so is each of its
//! windows. Both ends of successive ranges only move forward, which lets a reducer slide.

mod choose;
mod format_1;
mod gather;
mod grouper;
mod partial;
mod pick;
mod sum;

use std::ops::Range;

use datafusion::arrow::array::ArrayRef;
use datafusion::common::Result;

pub(crate) use gather::take_states;
pub(crate) use grouper::{Finishing, Grouper};

pub(crate) type Ranges = [Range<u32>];

pub(crate) trait Reducer: Send + Sync {
    /// One row of state for each range of input rows.
    fn start(&self, inputs: &[ArrayRef], ranges: &Ranges) -> Result<Vec<ArrayRef>>;

    /// One row of state for each range of state rows.
    fn merge(&self, states: &[ArrayRef], ranges: &Ranges) -> Result<Vec<ArrayRef>>;

    /// The aggregate of each range of state rows. Only this step may fail because of the data.
    fn finish(&self, states: &[ArrayRef], ranges: &Ranges) -> Result<ArrayRef>;
}

fn indices(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}

pub(crate) fn one_each(count: usize) -> Vec<Range<u32>> {
    (0..count as u32).map(|row| row..row + 1).collect()
}

/// The rows that leave and those that enter when a window moves from `before` to `after`.
fn moved(before: &Range<u32>, after: &Range<u32>) -> (Range<usize>, Range<usize>) {
    (
        indices(&(before.start..before.end.min(after.start))),
        indices(&(before.end.max(after.start)..after.end)),
    )
}
