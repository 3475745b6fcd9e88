//! Helpers for the unit tests.

use std::collections::BTreeMap;

use chrono::DateTime;
use serde_json::Value;

use crate::{Incident, Shape, Stream, Traffic};

/// 2026-01-01T00:00:00Z.
pub const START_MS: i64 = 1_767_225_600_000;

/// The default rate and keys.
pub fn shape(stream: Stream, seconds: u64, incidents: bool) -> Shape {
    Shape {
        seed: 1,
        start_ms: START_MS,
        events: seconds * stream.default_rate() as u64,
        rate: stream.default_rate(),
        keys: None,
        incidents,
    }
}

/// A JSON stream parsed back from its lines, with `ts` turned into epoch milliseconds.
pub fn rows(stream: Stream, seconds: u64, incidents: bool) -> (Vec<Value>, Vec<Incident>) {
    let traffic = Traffic::new(stream, &shape(stream, seconds, incidents)).unwrap();
    let incidents = traffic.incidents().to_vec();
    let rows = traffic.map(|event| {
        let mut row: Value = serde_json::from_str(&event.line).unwrap();
        let ts = DateTime::parse_from_rfc3339(row["ts"].as_str().unwrap()).unwrap();
        assert_eq!(ts.timestamp_millis(), event.time_ms);
        row["ts"] = event.time_ms.into();
        row
    });
    (rows.collect(), incidents)
}

/// Rows by the value of a text field, leaving out those that lack it.
pub fn group<'a>(
    rows: impl IntoIterator<Item = &'a Value>,
    field: &str,
) -> BTreeMap<&'a str, Vec<&'a Value>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for row in rows {
        if let Some(value) = row[field].as_str() {
            groups.entry(value).or_default().push(row);
        }
    }
    groups
}

pub fn integer(row: &Value, field: &str) -> i64 {
    row[field].as_i64().unwrap()
}
