//! A result row, as JSON.

use serde_json::Value;

use crate::time;

pub type Row = serde_json::Map<String, Value>;

pub fn text_in<'a>(row: &'a Row, column: &str) -> &'a str {
    row.get(column).and_then(Value::as_str).unwrap_or_default()
}

pub fn time_in(row: &Row, column: &str) -> Option<i64> {
    time::parse(text_in(row, column))
}
