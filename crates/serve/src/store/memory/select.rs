//! Answers a query over rows in memory.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::store::query::{Position, Query, Search};
use crate::store::row::Row;

pub type Table = BTreeMap<Position, Row>;

pub fn matching<'a>(
    table: &'a Table,
    query: &'a Query,
) -> impl DoubleEndedIterator<Item = (&'a Position, &'a Row)> {
    table.iter().filter(|(position, row)| {
        let time_ms = position.time_ns.div_euclid(1_000_000);
        query.from_ms.is_none_or(|from_ms| time_ms >= from_ms)
            && query.to_ms.is_none_or(|to_ms| time_ms < to_ms)
            && query.equal.iter().all(|(name, wanted)| row.get(name).is_some_and(|value| has(value, wanted)))
            && query.search.as_ref().is_none_or(|search| is_found(row, search))
    })
}

/// One more than the limit, if there are as many.
pub fn rows(table: &Table, query: &Query) -> Vec<Row> {
    let rows = matching(table, query);
    let rows: Box<dyn Iterator<Item = _>> =
        if query.is_descending { Box::new(rows.rev()) } else { Box::new(rows) };
    let is_beyond = |position: &Position| match &query.after {
        None => true,
        Some(after) if query.is_descending => *position < after.position,
        Some(after) => *position > after.position,
    };
    let rows = rows.filter(|(position, _)| is_beyond(position)).skip(query.offset).take(query.limit + 1);
    rows.map(|(_, row)| row.clone()).collect()
}

fn has(value: &Value, wanted: &str) -> bool {
    match value {
        Value::String(text) => text == wanted,
        Value::Array(items) => items.iter().any(|item| has(item, wanted)),
        Value::Null => false,
        other => wanted.parse::<Value>().is_ok_and(|wanted| wanted == *other),
    }
}

fn is_found(row: &Row, Search { column, text }: &Search) -> bool {
    match row.get(*column) {
        Some(Value::String(whole)) => whole.to_lowercase().contains(&text.to_lowercase()),
        Some(Value::Object(members)) => members.values().any(|member| has(member, text)),
        _ => false,
    }
}
