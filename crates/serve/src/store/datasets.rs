//! The datasets that are no sink's table.

use weir_connectors::clickhouse::DECISIONS_TABLE;
use weir_connectors::lists::EDITS_TABLE;

use super::dataset::Kind::{Boolean, Float, Integer, Json, Number, Text, Texts, Time};
use super::dataset::{Dataset, Source, TIE};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    pub name: &'static str,
    pub length_ms: i64,
}

/// Those that sql/views.sql has views for.
pub const INTERVALS: [Interval; 4] = [
    Interval { name: "1m", length_ms: 60_000 },
    Interval { name: "5m", length_ms: 300_000 },
    Interval { name: "1h", length_ms: 3_600_000 },
    Interval { name: "1d", length_ms: 86_400_000 },
];

impl Interval {
    pub fn named(name: Option<&str>) -> Result<Self, String> {
        let found = INTERVALS.into_iter().find(|interval| name.is_none_or(|name| name == interval.name));
        found.ok_or_else(|| format!("`interval` is one of {}", INTERVALS.map(|known| known.name).join(", ")))
    }
}

pub fn alerts() -> Dataset {
    let columns = [
        ("window_end", Time),
        ("rule", Text),
        ("subject_type", Text),
        ("subject", Text),
        ("value", Number),
        ("restrict_until", Time),
        ("evidence", Json),
    ];
    let identity = ["rule", "subject_type", "subject", TIE];
    Dataset { is_unique: false, ..Dataset::new("alerts", Source::Alerts, &columns, &identity) }
}

pub fn queue() -> Dataset {
    let columns = [
        ("latest", Time),
        ("subject_type", Text),
        ("subject", Text),
        ("rules", Texts),
        ("alerts", Integer),
        ("restrict_until", Time),
        ("spared_by", Text),
        ("status", Text),
    ];
    Dataset::new("queue", Source::Queue, &columns, &["subject_type", "subject"])
}

pub fn reviews() -> Dataset {
    let columns = [
        ("reviewed_at", Time),
        ("id", Text),
        ("subject_type", Text),
        ("subject", Text),
        ("decision", Text),
        ("through", Time),
        ("reviewer", Text),
        ("note", Text),
    ];
    Dataset::new("reviews", Source::Relation("reviews_view".to_owned()), &columns, &["id"])
}

pub fn decisions() -> Dataset {
    let columns = [
        ("decided_at", Time),
        ("check", Text),
        ("request", Text),
        ("allow", Boolean),
        ("reason", Text),
        ("shadow_reason", Text),
        ("retry_at", Time),
        ("inputs", Json),
    ];
    Dataset::new(
        "decisions",
        Source::Relation(format!("{DECISIONS_TABLE} FINAL")),
        &columns,
        &["check", "request"],
    )
}

pub fn list_edits() -> Dataset {
    let columns = [
        ("edited_at", Time),
        ("id", Text),
        ("list", Text),
        ("value", Text),
        ("action", Text),
        ("expires_at", Time),
        ("note", Text),
        ("editor", Text),
    ];
    Dataset::new("list-edits", Source::Relation(format!("{EDITS_TABLE} FINAL")), &columns, &["id"])
}

pub fn list(name: &str) -> Dataset {
    let columns = [
        ("list", Text),
        ("value", Text),
        ("expires_at", Time),
        ("note", Text),
        ("editor", Text),
        ("edited_at", Time),
    ];
    Dataset::new(name, Source::List, &columns, &["value"])
}

pub fn candles(interval: Interval) -> Dataset {
    let columns = [
        ("window_start", Time),
        ("exchange", Text),
        ("symbol", Text),
        ("open", Float),
        ("high", Float),
        ("low", Float),
        ("close", Float),
        ("volume", Float),
        ("quote_volume", Float),
        ("trades", Integer),
    ];
    Dataset::new("candles", candles_of("candles", interval), &columns, &["symbol", "exchange"])
}

pub fn index_candles(interval: Interval) -> Dataset {
    let columns = [
        ("window_start", Time),
        ("symbol", Text),
        ("open", Float),
        ("high", Float),
        ("low", Float),
        ("close", Float),
    ];
    Dataset::new("index_prices", candles_of("index_candles", interval), &columns, &["symbol"])
}

fn candles_of(views: &str, interval: Interval) -> Source {
    Source::Candles { view: format!("{views}_{}", interval.name), length_ms: interval.length_ms }
}
