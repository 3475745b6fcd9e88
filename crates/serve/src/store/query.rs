//! A question to a dataset.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::dataset::{Dataset, Kind, TIE};
use super::row::{Row, text_in};

#[derive(Clone)]
pub struct Query {
    pub dataset: Arc<Dataset>,
    /// Columns, and the values that they have or, as arrays, hold.
    pub equal: Vec<(String, String)>,
    pub search: Option<Search>,
    /// The range is half-open.
    pub from_ms: Option<i64>,
    pub to_ms: Option<i64>,
    pub is_descending: bool,
    pub after: Option<Cursor>,
    pub offset: usize,
    pub limit: usize,
}

/// In a text column, for a part of it in any letter case. In a JSON object, for a member's whole value.
#[derive(Clone)]
pub struct Search {
    pub column: &'static str,
    pub text: String,
}

/// A row's place in its dataset's order. Unlike an offset, it stays put while rows arrive.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub time_ns: i64,
    pub identity: Vec<Part>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Part {
    Integer(i64),
    Text(String),
}

/// How far a reader has come.
#[derive(Clone, Serialize, Deserialize)]
pub struct Cursor {
    pub position: Position,
    /// How many rows at that position it has had.
    pub rows: usize,
}

pub struct Page {
    pub rows: Vec<Row>,
    /// None if there are no more.
    pub next: Option<Cursor>,
}

impl Query {
    pub fn newest(dataset: impl Into<Arc<Dataset>>, limit: usize) -> Self {
        Self {
            dataset: dataset.into(),
            equal: Vec::new(),
            search: None,
            from_ms: None,
            to_ms: None,
            is_descending: true,
            after: None,
            offset: 0,
            limit,
        }
    }

    pub fn with(mut self, column: &str, value: &str) -> Self {
        self.equal.push((column.to_owned(), value.to_owned()));
        self
    }

    /// How many rows to leave out of those at the cursor's position, if they count, or beyond it.
    pub(super) fn skipped(&self) -> usize {
        self.offset + self.after.as_ref().filter(|_| !self.dataset.is_unique).map_or(0, |after| after.rows)
    }

    /// `rows` may have one more than the limit, which says that another page follows.
    pub(super) fn page_of(&self, mut rows: Vec<Row>) -> Page {
        let has_more = rows.len() > self.limit;
        rows.truncate(self.limit);
        let next = rows.last().filter(|_| has_more).map(|last| {
            let position = Position::of(last, &self.dataset);
            let ties =
                rows.iter().rev().take_while(|row| Position::of(row, &self.dataset) == position).count();
            let earlier = self.after.as_ref().filter(|after| after.position == position);
            Cursor { position, rows: ties + earlier.map_or(0, |after| after.rows) }
        });
        rows.iter_mut().for_each(|row| _ = row.remove(TIE));
        Page { rows, next }
    }
}

impl Position {
    pub fn of(row: &Row, dataset: &Dataset) -> Self {
        let part = |column: &String| match row.get(column).and_then(Value::as_i64) {
            Some(integer) => Part::Integer(integer),
            None => Part::Text(text_in(row, column).to_owned()),
        };
        let time = dataset
            .time
            .as_ref()
            .and_then(|time| chrono::DateTime::parse_from_rfc3339(text_in(row, time)).ok());
        let time_ns = time.map_or(0, |time| time.timestamp_nanos_opt().unwrap_or(i64::MAX));
        Self { time_ns, identity: dataset.identity.iter().map(part).collect() }
    }

    pub fn fits(&self, dataset: &Dataset) -> bool {
        let fits = |(part, column): (&Part, &String)| {
            matches!(part, Part::Text(_)) == (dataset.kind_of(column) == Kind::Text)
        };
        self.identity.len() == dataset.identity.len() && self.identity.iter().zip(&dataset.identity).all(fits)
    }
}
