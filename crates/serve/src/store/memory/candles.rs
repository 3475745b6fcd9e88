//! What the views of candles in sql/views.sql show.

use serde_json::Value;

use super::select::Table;
use crate::store::dataset::Dataset;
use crate::store::query::Position;
use crate::store::row::{Row, time_in};
use crate::time;

/// `rows` are shorter candles, or prices, oldest first.
pub fn of<'a>(rows: impl Iterator<Item = &'a Row>, dataset: &Dataset, length_ms: i64) -> Table {
    let mut candles = Table::new();
    for row in rows {
        // A price belongs to the interval in which its window ended.
        let time_ms = time_in(row, "window_start").or(time_in(row, "window_end").map(|end_ms| end_ms - 1));
        let value = |name: &str| row.get(name).or(row.get("price")).cloned().unwrap_or_default();
        let mut later =
            Row::from_iter(dataset.columns.iter().map(|column| (column.name.clone(), value(&column.name))));
        later["window_start"] = time::text(time_ms.unwrap_or_default() / length_ms * length_ms).into();
        let position = Position::of(&later, dataset);
        candles.entry(position).and_modify(|candle| extend(candle, &later)).or_insert(later);
    }
    candles
}

fn extend(candle: &mut Row, later: &Row) {
    for (column, value) in candle {
        let numbers = value.as_f64().zip(later.get(column).and_then(Value::as_f64));
        match (column.as_str(), numbers) {
            ("high", Some((old, new))) => *value = old.max(new).into(),
            ("low", Some((old, new))) => *value = old.min(new).into(),
            ("close", Some((_, new))) => *value = new.into(),
            ("volume" | "quote_volume", Some((old, new))) => *value = (old + new).into(),
            ("trades", Some((old, new))) => *value = ((old + new) as i64).into(),
            _ => {}
        }
    }
}
