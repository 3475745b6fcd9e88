//! The histories that can be queried. Each gets paging, filters, CSV export and its OpenAPI entry.

use Kind::{Integer, Number, OptionalTime, Text, Time};

pub struct Dataset {
    /// Served at `/v1/<name>` and `/v1/<name>.csv`.
    pub name: &'static str,
    pub summary: &'static str,
    /// The ClickHouse view. With `has_intervals`, the start of its name.
    pub view: &'static str,
    pub has_intervals: bool,
    /// The first is the time that rows are ordered by.
    pub columns: &'static [(&'static str, Kind)],
    /// Text columns that tell apart the rows of one time.
    pub identity: &'static [&'static str],
    /// Text columns that a request may ask to be equal to a value.
    pub filters: &'static [&'static str],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Time,
    OptionalTime,
    Text,
    Integer,
    Number,
}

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

pub static ALL: [&Dataset; 6] = [&HOT_KEYS, &ALERTS, &PRICES, &CANDLES, &INDEX_CANDLES, &REVIEWS];

pub static HOT_KEYS: Dataset = Dataset {
    name: "hot-keys",
    summary: "Hot keys of past windows",
    view: "hot_keys_view",
    has_intervals: false,
    columns: &[
        ("window_end", Time),
        ("key", Text),
        ("hits", Integer),
        ("rank", Integer),
        ("replicas", Integer),
    ],
    identity: &["key"],
    filters: &["key"],
};

pub static ALERTS: Dataset = Dataset {
    name: "alerts",
    summary: "Login and risk alerts",
    view: "alerts_view",
    has_intervals: false,
    columns: &[
        ("window_end", Time),
        ("rule", Text),
        ("subject_type", Text),
        ("subject", Text),
        ("value", Integer),
        ("restrict_until", OptionalTime),
    ],
    identity: &["rule", "subject_type", "subject"],
    filters: &["rule", "subject_type", "subject"],
};

pub static PRICES: Dataset = Dataset {
    name: "prices",
    summary: "Index prices, one per symbol and second",
    view: "index_prices_view",
    has_intervals: false,
    columns: &[
        ("window_end", Time),
        ("symbol", Text),
        ("price", Number),
        ("sources", Integer),
        ("clamped", Integer),
    ],
    identity: &["symbol"],
    filters: &["symbol"],
};

pub static CANDLES: Dataset = Dataset {
    name: "candles",
    summary: "Candles of each exchange's trades",
    view: "candles_",
    has_intervals: true,
    columns: &[
        ("window_start", Time),
        ("exchange", Text),
        ("symbol", Text),
        ("open", Number),
        ("high", Number),
        ("low", Number),
        ("close", Number),
        ("volume", Number),
        ("quote_volume", Number),
        ("trades", Integer),
    ],
    identity: &["symbol", "exchange"],
    filters: &["symbol", "exchange"],
};

pub static INDEX_CANDLES: Dataset = Dataset {
    name: "index-candles",
    summary: "Candles of the index price",
    view: "index_candles_",
    has_intervals: true,
    columns: &[
        ("window_start", Time),
        ("symbol", Text),
        ("open", Number),
        ("high", Number),
        ("low", Number),
        ("close", Number),
    ],
    identity: &["symbol"],
    filters: &["symbol"],
};

pub static REVIEWS: Dataset = Dataset {
    name: "reviews",
    summary: "What reviewers decided",
    view: "reviews_view",
    has_intervals: false,
    columns: &[
        ("reviewed_at", Time),
        ("id", Text),
        ("subject_type", Text),
        ("subject", Text),
        ("decision", Text),
        ("through", Time),
        ("reviewer", Text),
        ("note", Text),
    ],
    identity: &["id"],
    filters: &["subject_type", "subject", "decision", "reviewer"],
};

/// Not in `ALL`: only the WebSocket reads it.
pub static DEPTH_UPDATES: Dataset = Dataset {
    name: "depth-updates",
    summary: "Changes to order books",
    view: "depth_updates_view",
    has_intervals: false,
    columns: &[
        ("window_end", Time),
        ("symbol", Text),
        ("kind", Text),
        ("prev_seq", Integer),
        ("seq", Integer),
        ("bids", Text),
        ("asks", Text),
    ],
    identity: &["symbol"],
    filters: &["symbol", "kind"],
};

impl Dataset {
    pub fn time(&self) -> &'static str {
        self.columns[0].0
    }

    pub fn column_names(&self) -> Vec<&'static str> {
        self.columns.iter().map(|(name, _)| *name).collect()
    }
}

impl Interval {
    pub fn named(name: Option<&str>) -> Result<Self, String> {
        let found = INTERVALS.into_iter().find(|interval| name.is_none_or(|name| name == interval.name));
        found.ok_or_else(|| format!("`interval` is one of {}", INTERVALS.map(|known| known.name).join(", ")))
    }
}
