//! Where results are read from: Redis and ClickHouse, or the demo's memory.

mod clickhouse;
pub mod datasets;
mod gate;
mod lane;
mod link;
mod mark;
mod memory;
mod query;
mod redis;
mod restriction;
mod row;

use std::sync::Arc;

pub use self::clickhouse::ClickHouse;
pub use self::gate::Progress;
pub use self::link::Link;
pub use self::mark::{MARK, after_mark, mark_key};
pub use self::memory::Memory;
pub use self::query::{Position, Query};
pub use self::redis::{Reading, Redis};
pub use self::restriction::{LIFT_LASTS_MS, Restriction, Review, Subject, breaker_key, manual_breaker};
pub use self::row::{Row, text_in, time_in};
use crate::config::Config;
use crate::error::{Refusal, Result};

pub enum Store {
    Services { redis: Arc<Redis>, clickhouse: Arc<ClickHouse> },
    Memory(Arc<Memory>),
}

impl Store {
    pub fn on_services(config: &Config) -> Self {
        Self::Services {
            redis: Arc::new(Redis::new(config.redis.clone())),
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

    /// Does not wait for Redis to be restored: a review goes by the history too.
    pub async fn restriction_to_review(&self, subject: &Subject) -> Result<Option<Restriction>> {
        match self {
            Self::Services { redis, .. } => Ok(redis.read(&subject.restriction_key()).await?.held),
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
