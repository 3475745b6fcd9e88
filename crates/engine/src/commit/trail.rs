//! Places in a job's history, described so that a job without state can get there again.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::source::Bookmark;

/// A longer trail needs as many silences in a row, each ending earlier in event time than the last.
const MAX_POINTS: usize = 32;

/// The next to read, by partition.
pub(crate) type Offsets = BTreeMap<i32, i64>;

/// The records before the offsets have been read, and all that they make due by the clock has been given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Point {
    /// Higher for a later point.
    pub number: u64,
    /// By source table.
    pub offsets: Arc<BTreeMap<String, Offsets>>,
    pub clock_ns: i64,
    pub watermark_ns: i64,
}

/// The latest point, after each earlier one at which the clock stood higher than it has since. Results
/// that a silence made due there were given without the rows that came later.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Trail(Vec<Point>);

impl Trail {
    pub fn extend(&mut self, offsets: &Arc<BTreeMap<String, Offsets>>, clock_ns: i64, watermark_ns: i64) {
        let point = Point { number: self.number(), offsets: Arc::clone(offsets), clock_ns, watermark_ns };
        if self.0.last() != Some(&point) {
            self.push(Point { number: point.number + 1, ..point });
        }
    }

    pub fn push(&mut self, point: Point) {
        self.0.retain(|earlier| earlier.clock_ns > point.clock_ns);
        self.0.truncate(MAX_POINTS - 1);
        self.0.push(point);
    }

    pub fn points(&self) -> &[Point] {
        &self.0
    }

    pub fn last(&self) -> Option<&Point> {
        self.0.last()
    }

    /// Of its last point, or 0.
    pub fn number(&self) -> u64 {
        self.last().map_or(0, |point| point.number)
    }
}

pub(crate) fn offsets_of(bookmarks: &BTreeMap<String, Bookmark>) -> Arc<BTreeMap<String, Offsets>> {
    Arc::new(bookmarks.iter().map(|(table, of)| (table.clone(), of.next_offsets.clone())).collect())
}
