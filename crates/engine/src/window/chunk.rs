//! An immutable run of window state: one row per pane and key, in pane order.

use std::ops::Range;
use std::sync::OnceLock;

use datafusion::arrow::array::{AsArray, UInt32Array};
use datafusion::arrow::compute::take_record_batch;
use datafusion::arrow::datatypes::Int64Type;
use datafusion::arrow::record_batch::RecordBatch;
use datafusion::common::Result;

use crate::checkpoint::Blob;
use crate::groups::hashes;
use crate::rows::bytes_of;

pub(crate) struct Chunk {
    pub batch: RecordBatch,
    /// Where a checkpoint has put it, so that later ones need not write it again.
    pub saved: OnceLock<Blob>,
    bytes: usize,
    /// Each row as `anchor hash << 32 | row`, sorted. Built when first needed.
    index: OnceLock<Vec<u64>>,
}

pub(super) fn panes_of(batch: &RecordBatch) -> &[i64] {
    batch.column(0).as_primitive::<Int64Type>().values()
}

/// The hash of some of the keys, given by index, for each row of a state or input batch.
pub(super) fn key_hashes(batch: &RecordBatch, keys: &[usize]) -> Result<Vec<u32>> {
    hashes(keys.iter().map(|key| batch.column(1 + key)), batch.num_rows())
}

impl Chunk {
    pub fn new(batch: RecordBatch) -> Self {
        Self { bytes: bytes_of(&batch), batch, saved: OnceLock::new(), index: OnceLock::new() }
    }

    pub fn len(&self) -> usize {
        self.batch.num_rows()
    }

    pub fn bytes(&self) -> usize {
        self.bytes + self.index.get().map_or(0, |index| size_of_val(&index[..]))
    }

    pub fn panes(&self) -> &[i64] {
        panes_of(&self.batch)
    }

    pub fn rows_in(&self, panes: &Range<i64>) -> Range<usize> {
        let first_row = |pane: i64| self.panes().partition_point(|&earlier| earlier < pane);
        first_row(panes.start)..first_row(panes.end.max(panes.start))
    }

    pub fn slice(&self, panes: &Range<i64>) -> RecordBatch {
        let rows = self.rows_in(panes);
        self.batch.slice(rows.start, rows.len())
    }

    /// The rows in `panes` whose `anchor_keys` hash to one of the sorted `anchors`.
    pub fn select(&self, panes: &Range<i64>, anchor_keys: &[usize], anchors: &[u32]) -> Result<RecordBatch> {
        let rows = self.rows_in(panes);
        let mut rest = self.index(anchor_keys)?;
        let mut selected = Vec::new();
        for &anchor in anchors {
            let first = u64::from(anchor) << 32;
            rest = &rest[gallop(rest, first)..];
            let entries = rest.iter().take_while(|entry| **entry >> 32 == first >> 32);
            selected.extend(entries.map(|&entry| entry as u32).filter(|&row| rows.contains(&(row as usize))));
        }
        Ok(take_record_batch(&self.batch, &UInt32Array::from(selected))?)
    }

    fn index(&self, anchor_keys: &[usize]) -> Result<&[u64]> {
        if let Some(index) = self.index.get() {
            return Ok(index);
        }
        let hashes = key_hashes(&self.batch, anchor_keys)?;
        let mut index: Vec<u64> = (0..).zip(hashes).map(|(row, hash)| u64::from(hash) << 32 | row).collect();
        index.sort_unstable();
        Ok(self.index.get_or_init(|| index))
    }
}

/// The first position not below `wanted`, found quickly when it is near the start.
fn gallop(sorted: &[u64], wanted: u64) -> usize {
    let mut bound = 1;
    while bound < sorted.len() && sorted[bound] < wanted {
        bound *= 2;
    }
    bound / 2 + sorted[bound / 2..bound.min(sorted.len())].partition_point(|&entry| entry < wanted)
}
