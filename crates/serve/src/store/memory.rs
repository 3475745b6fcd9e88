//! The latest results of pipelines in this process, so that the demo needs no service.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::Value;

use super::datasets::{ALERTS, CANDLES, Dataset, HOT_KEYS, INDEX_CANDLES, PRICES, REVIEWS};
use super::query::{Position, Query};
use super::restriction::{Restriction, Review, Subject};
use super::row::{Row, text_in, time_in};
use crate::time;

/// Per dataset. The oldest go first.
const MAX_ROWS: usize = 50_000;

type Table = BTreeMap<Position, Row>;

#[derive(Default)]
pub struct Memory(Mutex<Held>);

#[derive(Default)]
struct Held {
    tables: HashMap<&'static str, Table>,
    prices: BTreeMap<String, Row>,
    /// With their expiry.
    restrictions: HashMap<Subject, (i64, Vec<u8>)>,
}

impl Memory {
    /// The other sink tables only copy the rows of these.
    pub fn keeps(table: &str) -> bool {
        matches!(table, "hot_keys" | "candles" | "login_alerts" | "risk_alerts" | "index_prices")
    }

    /// Takes the rows of a sink table.
    pub fn add(&self, table: &str, rows: Vec<Row>) {
        let mut held = self.held();
        for row in rows {
            match table {
                "hot_keys" => held.insert(&HOT_KEYS, row),
                "candles" => held.insert(&CANDLES, row),
                "login_alerts" | "risk_alerts" => {
                    held.restrict(&row);
                    held.insert(&ALERTS, row);
                }
                "index_prices" => {
                    held.extend_index_candle(&row);
                    held.prices.insert(text_in(&row, "symbol").to_owned(), row.clone());
                    held.insert(&PRICES, row);
                }
                _ => return,
            }
        }
    }

    pub(super) fn rows(&self, query: &Query) -> Vec<Row> {
        let (held, dataset) = (self.held(), query.dataset);
        let rows = held.tables.get(dataset.name).into_iter().flatten();
        let rows =
            rows.filter(|(_, row)| query.equal.iter().all(|(name, value)| text_in(row, name) == value));
        let mut candles = Table::new();
        let mut rows: Vec<(&Position, &Row)> = if dataset.has_intervals {
            for (Position(time_ms, _), row) in rows {
                merge_candle(
                    &mut candles,
                    dataset,
                    time_ms - time_ms % query.interval.length_ms,
                    row.clone(),
                );
            }
            candles.iter().collect()
        } else {
            rows.collect()
        };
        if query.is_newest_first {
            rows.reverse();
        }
        let is_beyond = |position: &Position, after: &Position| {
            if query.is_newest_first { position < after } else { position > after }
        };
        let rows = rows.into_iter().filter(|(position, _)| {
            query.from_ms.is_none_or(|from_ms| position.0 >= from_ms)
                && query.to_ms.is_none_or(|to_ms| position.0 < to_ms)
                && query.after.as_ref().is_none_or(|after| is_beyond(position, after))
        });
        rows.skip(query.offset).take(query.limit).map(|(_, row)| row.clone()).collect()
    }

    pub(super) fn hot_keys(&self) -> Vec<Row> {
        let held = self.held();
        let newest_first = || held.tables.get(HOT_KEYS.name).into_iter().flatten().rev();
        let latest_ms = newest_first().next().map(|(position, _)| position.0);
        let latest = newest_first().take_while(|(position, _)| Some(position.0) == latest_ms);
        let mut rows = Vec::from_iter(latest.map(|(_, row)| row.clone()));
        rows.sort_by_key(|row| row.get("rank").and_then(Value::as_i64));
        rows
    }

    pub(super) fn prices(&self, symbol: Option<&str>) -> Vec<Row> {
        let held = self.held();
        let wanted = held.prices.iter().filter(|(name, _)| symbol.is_none_or(|symbol| symbol == *name));
        wanted.map(|(_, row)| row.clone()).collect()
    }

    pub(super) fn restriction(&self, subject: &Subject) -> Option<Restriction> {
        let (until_ms, value) = self.held().restrictions.get(subject)?.clone();
        (until_ms > time::now_ms()).then_some(Restriction { value, until_ms: Some(until_ms) })
    }

    /// Needs no marker, since nothing is ever replayed into memory.
    pub(super) fn lift(&self, subject: &Subject, seen: Option<&[u8]>) -> bool {
        let mut held = self.held();
        let is_as_seen = (held.restrictions.get(subject))
            .is_none_or(|(until_ms, value)| *until_ms <= time::now_ms() || seen == Some(value));
        if is_as_seen {
            held.restrictions.remove(subject);
        }
        is_as_seen
    }

    pub(super) fn record(&self, review: &Review) {
        if let Ok(Value::Object(row)) = serde_json::to_value(review) {
            self.held().insert(&REVIEWS, row);
        }
    }

    fn held(&self) -> MutexGuard<'_, Held> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Held {
    fn table(&mut self, dataset: &Dataset) -> &mut Table {
        let table = self.tables.entry(dataset.name).or_default();
        if table.len() >= MAX_ROWS {
            table.pop_first();
        }
        table
    }

    fn insert(&mut self, dataset: &Dataset, row: Row) {
        self.table(dataset).insert(Position::of(&row, dataset), row);
    }

    fn restrict(&mut self, alert: &Row) {
        let Some(until_ms) = time_in(alert, "restrict_until") else { return };
        let subject = Subject::new(text_in(alert, "subject_type"), text_in(alert, "subject"));
        let restriction = self.restrictions.entry(subject).or_default();
        if restriction.0 <= until_ms {
            *restriction = (until_ms, Value::Object(alert.clone()).to_string().into_bytes());
        }
    }

    /// As in sql/views.sql, a price belongs to the minute in which its window ended.
    fn extend_index_candle(&mut self, price: &Row) {
        let time_ms = time_in(price, "window_end").unwrap_or_default() - 1;
        let sources = [
            ("symbol", "symbol"),
            ("open", "price"),
            ("high", "price"),
            ("low", "price"),
            ("close", "price"),
        ];
        let candle = sources.map(|(to, from)| (to.to_owned(), price.get(from).cloned().unwrap_or_default()));
        let minute_ms = time_ms - time_ms % 60_000;
        merge_candle(self.table(&INDEX_CANDLES), &INDEX_CANDLES, minute_ms, Row::from_iter(candle));
    }
}

/// Adds `later` to the candle that starts at `start_ms`.
fn merge_candle(candles: &mut Table, dataset: &Dataset, start_ms: i64, mut later: Row) {
    later.insert(dataset.time().to_owned(), time::text(start_ms).into());
    let position = Position::of(&later, dataset);
    let Some(candle) = candles.get_mut(&position) else {
        candles.insert(position, later);
        return;
    };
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
