//! A question to a dataset.

use serde::{Deserialize, Serialize};

use super::datasets::{Dataset, INTERVALS, Interval};
use super::row::{Row, text_in, time_in};

#[derive(Clone)]
pub struct Query {
    pub dataset: &'static Dataset,
    /// Matters only to a dataset that has intervals.
    pub interval: Interval,
    pub equal: Vec<(&'static str, String)>,
    /// The range is half-open.
    pub from_ms: Option<i64>,
    pub to_ms: Option<i64>,
    pub is_newest_first: bool,
    pub after: Option<Position>,
    pub offset: usize,
    pub limit: usize,
}

/// A row's place in its dataset's order: its time and its identity. Unlike an offset, it stays put
/// while rows arrive.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position(pub i64, pub Vec<String>);

impl Query {
    pub fn newest(dataset: &'static Dataset, limit: usize) -> Self {
        Self {
            dataset,
            interval: INTERVALS[0],
            equal: Vec::new(),
            from_ms: None,
            to_ms: None,
            is_newest_first: true,
            after: None,
            offset: 0,
            limit,
        }
    }
}

impl Position {
    pub fn of(row: &Row, dataset: &Dataset) -> Self {
        let identity = dataset.identity.iter().map(|column| text_in(row, column).to_owned());
        Self(time_in(row, dataset.time()).unwrap_or_default(), identity.collect())
    }
}
