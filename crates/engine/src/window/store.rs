//! One thread's share of a window's state: rows not yet aggregated, and chunks.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::record_batch::RecordBatch;
use datafusion::common::Result;

use super::chunk::{Chunk, key_hashes};
use crate::reduce::Grouper;
use crate::rows::bytes_of;

const MAX_STAGED_ROWS: usize = 1 << 16;
const MAX_STAGED_BYTES: usize = 16 << 20;
/// With no more chunks than this, merging them costs more than it saves.
const FEW_CHUNKS: usize = 16;
const MIN_CHUNKS_PER_MERGE: usize = 4;
/// Chunks of different panes share no groups, so merging them past this size gains nothing.
const MAX_MERGED_ROWS: usize = 1 << 18;

#[derive(Default)]
pub(crate) struct Store {
    staged: Vec<RecordBatch>,
    staged_rows: usize,
    staged_bytes: usize,
    /// Oldest first, and none is empty.
    chunks: Vec<Arc<Chunk>>,
}

impl Store {
    pub fn chunks(&self) -> &[Arc<Chunk>] {
        &self.chunks
    }

    pub fn take_chunks(&mut self) -> Vec<Arc<Chunk>> {
        std::mem::take(&mut self.chunks)
    }

    pub fn bytes(&self) -> usize {
        self.staged_bytes + self.chunks.iter().map(|chunk| chunk.bytes()).sum::<usize>()
    }

    pub fn stage(&mut self, inputs: RecordBatch) {
        self.staged_rows += inputs.num_rows();
        self.staged_bytes += bytes_of(&inputs);
        self.staged.push(inputs);
    }

    pub fn is_due_to_seal(&self) -> bool {
        self.staged_rows >= MAX_STAGED_ROWS || self.staged_bytes >= MAX_STAGED_BYTES
    }

    pub fn add(&mut self, chunk: Chunk) {
        if chunk.len() > 0 {
            self.chunks.push(Arc::new(chunk));
        }
    }

    /// Aggregates the staged rows into a chunk. Panes before `first_live` may be dropped.
    pub fn seal(&mut self, grouper: &Grouper, first_live: i64) -> Result<()> {
        let staged = std::mem::take(&mut self.staged);
        (self.staged_rows, self.staged_bytes) = (0, 0);
        let Some(inputs) = joined(&staged)? else { return Ok(()) };
        self.add(Chunk::new(grouper.start(&inputs)?));
        self.compact(grouper, first_live)
    }

    pub fn compact(&mut self, grouper: &Grouper, first_live: i64) -> Result<()> {
        if let Some(first) = self.first_to_merge() {
            let live: Vec<RecordBatch> =
                self.chunks.drain(first..).map(|chunk| chunk.slice(&(first_live..i64::MAX))).collect();
            if let Some(states) = joined(&live)? {
                drop(live);
                self.add(Chunk::new(grouper.merge(&states)?));
            }
        }
        Ok(())
    }

    /// The longest tail that at least doubles its largest chunk, so a row is merged O(log n) times.
    fn first_to_merge(&self) -> Option<usize> {
        let newest = self.chunks.last().filter(|_| self.chunks.len() > FEW_CHUNKS)?;
        let typical_pane = newest.panes()[newest.len() / 2];
        let (mut total, mut largest, mut first) = (0, 0, None);
        for (index, chunk) in self.chunks.iter().enumerate().rev() {
            (total, largest) = (total + chunk.len(), chunk.len().max(largest));
            if total > MAX_MERGED_ROWS && chunk.panes()[chunk.len() - 1] < typical_pane {
                break;
            }
            if self.chunks.len() - index >= MIN_CHUNKS_PER_MERGE && 2 * largest <= total {
                first = Some(index);
            }
        }
        first
    }

    /// The rows in the panes `covered`. It may leave out those whose anchor has no row in `wanted`.
    pub fn fetch(
        &self,
        covered: &Range<i64>,
        wanted: &Range<i64>,
        anchor_keys: Option<&[usize]>,
    ) -> Result<Option<RecordBatch>> {
        let chunks = || self.chunks.iter().filter(|chunk| !chunk.rows_in(covered).is_empty());
        let Some(keys) = anchor_keys.filter(|_| 4 * self.rows_in(wanted) < self.rows_in(covered)) else {
            return joined(&chunks().map(|chunk| chunk.slice(covered)).collect::<Vec<_>>());
        };
        let mut anchors = Vec::new();
        for chunk in chunks().filter(|chunk| !chunk.rows_in(wanted).is_empty()) {
            anchors.extend(key_hashes(&chunk.slice(wanted), keys)?);
        }
        anchors.sort_unstable();
        anchors.dedup();
        joined(&chunks().map(|chunk| chunk.select(covered, keys, &anchors)).collect::<Result<Vec<_>>>()?)
    }

    pub fn expire(&mut self, first_live: i64) {
        self.chunks.retain(|chunk| chunk.panes()[chunk.len() - 1] >= first_live);
    }

    pub fn rows_in(&self, panes: &Range<i64>) -> usize {
        self.chunks.iter().map(|chunk| chunk.rows_in(panes).len()).sum()
    }

    pub fn first_pane_from(&self, pane: i64) -> Option<i64> {
        self.chunks
            .iter()
            .filter_map(|chunk| chunk.panes()[chunk.rows_in(&(pane..i64::MAX))].first().copied())
            .min()
    }
}

/// The batches as one, unless they hold no rows.
fn joined(batches: &[RecordBatch]) -> Result<Option<RecordBatch>> {
    let filled: Vec<&RecordBatch> = batches.iter().filter(|batch| batch.num_rows() > 0).collect();
    Ok(match filled[..] {
        [] => None,
        [only] => Some(only.clone()),
        [first, ..] => Some(concat_batches(first.schema_ref(), filled.iter().copied())?),
    })
}
