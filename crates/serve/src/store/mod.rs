//! Where results are read from: Redis and ClickHouse, or the demo's memory.

mod clickhouse;
pub mod datasets;
mod link;
mod memory;
mod query;
mod redis;

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use self::clickhouse::ClickHouse;
pub use self::link::Link;
pub use self::memory::Memory;
pub use self::query::{Position, Query};
pub use self::redis::Redis;
use crate::config::Config;
use crate::error::{Refusal, Result};
use crate::time;

pub type Row = serde_json::Map<String, Value>;

pub enum Store {
    Services { redis: Redis, clickhouse: Arc<ClickHouse> },
    Memory(Arc<Memory>),
}

/// A user, network or device, as alerts name it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Subject {
    pub kind: String,
    pub name: String,
}

pub struct Restriction {
    /// The alert as the pipeline wrote it, or anything at all if the key was set by hand.
    pub value: Vec<u8>,
    /// None if it never lapses.
    pub until_ms: Option<i64>,
}

#[derive(Clone, Serialize)]
pub struct Review {
    pub reviewed_at: String,
    pub id: String,
    pub subject_type: String,
    pub subject: String,
    pub decision: &'static str,
    pub through: String,
    pub reviewer: String,
    pub note: String,
}

impl Subject {
    pub fn new(kind: &str, name: &str) -> Self {
        Self { kind: kind.to_owned(), name: name.to_owned() }
    }

    pub fn restriction_key(&self) -> String {
        format!("restrict:{}:{}", self.kind, self.name)
    }
}

impl Restriction {
    pub fn alert(&self) -> Option<Row> {
        serde_json::from_slice(&self.value).ok()
    }
}

impl Store {
    pub fn on_services(config: &Config) -> Self {
        Self::Services {
            redis: Redis::new(config.redis.clone()),
            clickhouse: Arc::new(ClickHouse::new(config.clickhouse.clone(), config.query_time)),
        }
    }

    pub fn redis(&self) -> Result<&Redis> {
        match self {
            Self::Services { redis, .. } => Ok(redis),
            Self::Memory(_) => Err(Refusal::unavailable("this needs Redis, which the demo runs without")),
        }
    }

    pub async fn rows(&self, query: &Query) -> Result<Vec<Row>> {
        match self {
            Self::Services { clickhouse, .. } => clickhouse.rows(query).await,
            Self::Memory(memory) => Ok(memory.rows(query)),
        }
    }

    /// Those of the latest window, hottest first.
    pub async fn hot_keys(&self) -> Result<Vec<Row>> {
        match self {
            Self::Services { redis, .. } => redis.hot_keys().await,
            Self::Memory(memory) => Ok(memory.hot_keys()),
        }
    }

    /// The live index price of one symbol, or of all.
    pub async fn prices(&self, symbol: Option<&str>) -> Result<Vec<Row>> {
        match (self, symbol) {
            (Self::Services { redis, .. }, Some(symbol)) => redis.rows("index:", &[symbol.to_owned()]).await,
            (Self::Services { redis, clickhouse }, None) => {
                redis.rows("index:", &clickhouse.symbols().await?).await
            }
            (Self::Memory(memory), _) => Ok(memory.prices(symbol)),
        }
    }

    pub async fn restriction(&self, subject: &Subject) -> Result<Option<Restriction>> {
        match self {
            Self::Services { redis, .. } => redis.held_at(&subject.restriction_key()).await,
            Self::Memory(memory) => Ok(memory.restriction(subject)),
        }
    }

    /// Ends the restriction and bars those of windows up to `through_ms` from returning. Does
    /// nothing and returns false if the restriction is no longer the one that was `seen`.
    pub async fn lift(&self, subject: &Subject, seen: Option<&Restriction>, through_ms: i64) -> Result<bool> {
        let seen = seen.map(|restriction| restriction.value.as_slice());
        match self {
            Self::Services { redis, .. } => redis.lift(&subject.restriction_key(), seen, through_ms).await,
            Self::Memory(memory) => Ok(memory.lift(subject, seen)),
        }
    }

    /// Those whose breaker a pipeline or an operator has opened, and may still be open.
    pub async fn services_with_breakers(&self) -> Result<Vec<String>> {
        match self {
            Self::Services { clickhouse, .. } => clickhouse.services_with_breakers().await,
            Self::Memory(_) => Ok(Vec::new()),
        }
    }

    /// Replaces any review with the same time and id.
    pub async fn record(&self, review: &Review) -> Result<()> {
        match self {
            Self::Services { clickhouse, .. } => clickhouse.record(review).await,
            Self::Memory(memory) => {
                memory.record(review);
                Ok(())
            }
        }
    }
}

pub fn text_in<'a>(row: &'a Row, column: &str) -> &'a str {
    row.get(column).and_then(Value::as_str).unwrap_or_default()
}

pub fn time_in(row: &Row, column: &str) -> Option<i64> {
    time::parse(text_in(row, column))
}
