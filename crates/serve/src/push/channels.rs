//! What can be subscribed to.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::store::datasets::{self, Interval};
use crate::store::{Query, Row, Store};
use crate::time;

const MAX_NAME_BYTES: usize = 256;
const WATCHED_ALERTS: usize = 1000;
const WATCHED_ALERTS_MS: i64 = 86_400_000;
/// The open candle, and those that a slow exchange or pipeline may still be closing.
const WATCHED_CANDLES: usize = 3;

/// A channel with its parameters, as a client names it and as messages repeat it.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "channel", rename_all = "snake_case", deny_unknown_fields)]
pub enum Topic {
    Prices {
        #[serde(skip_serializing_if = "Option::is_none")]
        symbol: Option<String>,
    },
    /// Of the index, unless an exchange is named.
    Candles {
        symbol: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        exchange: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        interval: Option<String>,
    },
    HotKeys {},
    Alerts {},
    Depth {
        symbol: String,
    },
}

/// How a channel is followed.
pub struct Manner {
    /// How often it is read.
    pub period: Duration,
    /// The columns that tell its rows apart.
    pub identity: &'static [&'static str],
    /// Whether a row that is no longer read has ended, rather than just grown old.
    pub reports_removals: bool,
    /// Of this channel, on one server. Each costs a read per period.
    pub max_topics: usize,
}

impl Topic {
    pub fn manner(&self) -> Manner {
        let current = |identity| Manner {
            period: Duration::from_millis(100),
            identity,
            reports_removals: true,
            max_topics: 1000,
        };
        let history = |identity| Manner {
            period: Duration::from_secs(1),
            identity,
            reports_removals: false,
            max_topics: 64,
        };
        match self {
            Self::Prices { .. } => current(&["symbol"]),
            Self::HotKeys {} => current(&["key"]),
            Self::Candles { .. } => history(&["window_start"]),
            Self::Alerts {} => history(&["window_end", "rule", "subject_type", "subject"]),
            Self::Depth { .. } => {
                Manner { period: Duration::from_millis(50), max_topics: 256, ..current(&[]) }
            }
        }
    }

    pub fn check(&self) -> Result<(), String> {
        let names = match self {
            Self::Prices { symbol } => [symbol.as_ref(), None],
            Self::Candles { symbol, exchange, interval } => {
                Interval::named(interval.as_deref())?;
                [Some(symbol), exchange.as_ref()]
            }
            Self::Depth { symbol } => [Some(symbol), None],
            Self::HotKeys {} | Self::Alerts {} => [None, None],
        };
        if names.iter().flatten().any(|name| name.len() > MAX_NAME_BYTES) {
            return Err(format!("a symbol or exchange is at most {MAX_NAME_BYTES} bytes long"));
        }
        Ok(())
    }

    /// The rows of a snapshot. A book has levels instead, and a reader of its own.
    pub async fn read(&self, store: &Store) -> Result<Vec<Row>> {
        let query = match self {
            Self::Prices { symbol } => return store.prices(symbol.as_deref()).await,
            Self::HotKeys {} => return store.hot_keys().await,
            Self::Depth { .. } => return Ok(Vec::new()),
            Self::Alerts {} => Query {
                from_ms: Some(time::now_ms() - WATCHED_ALERTS_MS),
                ..Query::newest(datasets::alerts(), WATCHED_ALERTS)
            },
            Self::Candles { symbol, exchange, interval } => {
                let interval =
                    Interval::named(interval.as_deref()).map_err(crate::error::Refusal::invalid)?;
                let query = match exchange {
                    Some(exchange) => {
                        Query::newest(datasets::candles(interval), WATCHED_CANDLES).with("exchange", exchange)
                    }
                    None => Query::newest(datasets::index_candles(interval), WATCHED_CANDLES),
                };
                let from_ms = Some(time::now_ms() - WATCHED_CANDLES as i64 * interval.length_ms);
                Query { from_ms, ..query.with("symbol", symbol) }
            }
        };
        let mut rows = store.rows(&query).await?;
        rows.reverse();
        Ok(rows)
    }
}
