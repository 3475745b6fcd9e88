//! Where results are read from: Redis and ClickHouse, or the demo's memory.

mod clickhouse;
pub mod datasets;
mod link;
mod memory;
mod query;
mod redis;
mod restriction;
mod row;

use std::sync::Arc;

use self::clickhouse::ClickHouse;
pub use self::link::Link;
pub use self::memory::Memory;
pub use self::query::{Position, Query};
pub use self::redis::Redis;
pub use self::restriction::{Restriction, Review, Subject};
pub use self::row::{Row, text_in, time_in};
use crate::config::Config;
use crate::error::{Refusal, Result};

pub enum Store {
    Services { redis: Redis, clickhouse: Arc<ClickHouse> },
    Memory(Arc<Memory>),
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
