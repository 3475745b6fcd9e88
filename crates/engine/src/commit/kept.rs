//! A copy of the rows that a mirror should still have.

use serde::{Deserialize, Serialize};
use weir_state::SavedRows;

const FEWEST_PER_MERGE: usize = 8;
/// However few rows come, those that have expired are dropped this often.
const PRUNE_INTERVAL_NS: i64 = 600_000_000_000;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Kept {
    /// Oldest first. Each has the time at which its earliest row was due.
    pieces: Vec<(SavedRows, i64)>,
    pruned_at_ns: i64,
}

impl Kept {
    pub fn push(&mut self, rows: SavedRows, due_ns: &[i64]) {
        self.pieces.extend(due_ns.iter().min().map(|&first_ns| (rows, first_ns)));
    }

    pub fn rows(&self) -> impl Iterator<Item = &SavedRows> {
        self.pieces.iter().map(|(rows, _)| rows)
    }

    /// No row was due earlier.
    pub fn since_ns(&self) -> Option<i64> {
        self.pieces.iter().map(|(_, first_ns)| *first_ns).min()
    }

    /// Takes out the last pieces if it is time to merge them, so that a row is rewritten O(log n) times.
    pub fn take_for_merge(&mut self, wall_ns: i64) -> Vec<SavedRows> {
        let mut later_bytes = 0;
        let is_small = |(rows, _): &&(SavedRows, i64)| {
            let is_small = later_bytes == 0 || rows.bytes() <= 4 * later_bytes;
            later_bytes += rows.bytes();
            is_small
        };
        let first = match self.pieces.iter().rev().take_while(is_small).count() {
            _ if wall_ns - self.pruned_at_ns >= PRUNE_INTERVAL_NS => 0,
            count if count >= FEWEST_PER_MERGE => self.pieces.len() - count,
            _ => return Vec::new(),
        };
        if first == 0 && !self.pieces.is_empty() {
            self.pruned_at_ns = wall_ns;
        }
        self.pieces.drain(first..).map(|(rows, _)| rows).collect()
    }
}
