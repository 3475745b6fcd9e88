//! One way to ask, whichever of the two keeps the results.

use std::sync::Arc;

use axum::http::StatusCode;
use bytes::Bytes;
use serde_json::Value;
use tokio::sync::{Mutex, OwnedMutexGuard};
use weir_connectors::clickhouse::{DECISIONS_TABLE, ResultTable};
use weir_connectors::lists::{EDITS_TABLE, Edit, Lists};
use weir_plan::suggestion;

use super::clickhouse::ClickHouse;
use super::dataset::{Dataset, Source};
use super::datasets;
use super::lists::ListCopy;
use super::memory::Memory;
use super::query::{Page, Query};
use super::redis::{Lock, Redis, ranked};
use super::restriction::{Restriction, Review, breaker_key};
use super::row::{Row, text_in};
use super::rule::RuleRecord;
use crate::config::Config;
use crate::error::{Refusal, Result};

pub struct Store {
    backend: Backend,
    pub lists: ListCopy,
}

enum Backend {
    Services { redis: Arc<Redis>, clickhouse: Arc<ClickHouse> },
    Memory { memory: Arc<Memory>, turns: Arc<Mutex<()>> },
}

/// While it is held, no other decision is made about the same key, on any server.
pub enum Turn {
    InRedis(#[expect(dead_code, reason = "dropping it ends the turn")] Lock),
    InProcess(#[expect(dead_code, reason = "dropping it ends the turn")] OwnedMutexGuard<()>),
}

impl Store {
    pub fn on_services(config: &Config, lists: Arc<Lists>) -> Self {
        let backend = Backend::Services {
            redis: Arc::new(Redis::new(config.redis.clone())),
            clickhouse: Arc::new(ClickHouse::new(config.clickhouse.clone(), config.query_time)),
        };
        Self { backend, lists: ListCopy::new(lists, Some(&config.redis)) }
    }

    pub fn in_memory(memory: Arc<Memory>, lists: Arc<Lists>) -> Self {
        Self { backend: Backend::Memory { memory, turns: Arc::default() }, lists: ListCopy::new(lists, None) }
    }

    pub fn redis(&self) -> Result<&Arc<Redis>> {
        match &self.backend {
            Backend::Services { redis, .. } => Ok(redis),
            Backend::Memory { .. } => {
                Err(Refusal::unavailable("this needs Redis, which the demo runs without"))
            }
        }
    }

    /// Brings the copy of the lists up to date. Waits while they are being restored.
    pub async fn await_lists(&self) -> Result<()> {
        let Ok(redis) = self.redis() else { return Ok(()) };
        redis.gate.pass(|| async { Ok(self.lists.refresh().await?.then_some(())) }).await
    }

    pub async fn tables(&self) -> Result<Arc<[ResultTable]>> {
        match &self.backend {
            Backend::Services { clickhouse, .. } => clickhouse.tables().await,
            Backend::Memory { memory, .. } => Ok(memory.tables()),
        }
    }

    /// A sink's table.
    pub async fn table(&self, name: &str) -> Result<Dataset> {
        let tables = self.tables().await?;
        tables.iter().find(|table| table.name == name).map(Dataset::of).ok_or_else(|| {
            let help = suggestion(name, tables.iter().map(|table| table.name.as_str()));
            let help = help.map(|help| format!("; {help}")).unwrap_or_default();
            Refusal::new(
                StatusCode::NOT_FOUND,
                format!("no table `{name}` has been made by `weir migrate`{help}"),
            )
        })
    }

    pub async fn page(&self, query: &Query) -> Result<Page> {
        let rows = match (&query.dataset.source, &self.backend) {
            (Source::List, _) => self.lists.rows(query),
            (_, Backend::Services { clickhouse, .. }) => clickhouse.rows(query).await?,
            (_, Backend::Memory { memory, .. }) => memory.rows(query),
        };
        Ok(query.page_of(rows))
    }

    pub async fn rows(&self, query: &Query) -> Result<Vec<Row>> {
        Ok(self.page(query).await?.rows)
    }

    /// Of all pages.
    pub async fn count(&self, query: &Query) -> Result<u64> {
        match (&query.dataset.source, &self.backend) {
            (Source::List, _) => Ok(self.lists.count(query)),
            (_, Backend::Services { clickhouse, .. }) => clickhouse.count(query).await,
            (_, Backend::Memory { memory, .. }) => Ok(memory.count(query)),
        }
    }

    pub async fn rules(&self, from_ms: i64) -> Result<Vec<RuleRecord>> {
        match &self.backend {
            Backend::Services { clickhouse, .. } => clickhouse.rules(from_ms).await,
            Backend::Memory { memory, .. } => Ok(memory.rules(from_ms)),
        }
    }

    /// Those of the latest window, hottest first.
    pub async fn hot_keys(&self) -> Result<Vec<Row>> {
        let memory = match &self.backend {
            Backend::Services { redis, .. } => return redis.hot_keys().await,
            Backend::Memory { memory, .. } => memory,
        };
        let mut rows = rows_under(memory, "hot:key:");
        let latest = rows.iter().map(|row| text_in(row, "window_end").to_owned()).max().unwrap_or_default();
        rows.retain(|row| text_in(row, "window_end") == latest);
        Ok(ranked(rows))
    }

    /// The live index price of one symbol, or of all.
    pub async fn prices(&self, symbol: Option<&str>) -> Result<Vec<Row>> {
        match (&self.backend, symbol) {
            (Backend::Services { redis, .. }, Some(symbol)) => {
                redis.rows("index:", &[symbol.to_owned()]).await
            }
            (Backend::Services { redis, clickhouse }, None) => {
                redis.rows("index:", &clickhouse.symbols().await?).await
            }
            (Backend::Memory { memory, .. }, _) => {
                let mut rows = rows_under(memory, "index:");
                rows.retain(|row| symbol.is_none_or(|symbol| symbol == text_in(row, "symbol")));
                Ok(rows)
            }
        }
    }

    /// A restriction or an open breaker. Waits while Redis is being restored.
    pub async fn held_at(&self, key: &str) -> Result<Option<Restriction>> {
        match &self.backend {
            Backend::Services { redis, .. } => redis.held_at(key).await,
            Backend::Memory { memory, .. } => Ok(memory.get(key)),
        }
    }

    /// Does not wait for Redis to be restored: a review goes by the history too.
    pub async fn held_now(&self, key: &str) -> Result<Option<Restriction>> {
        match &self.backend {
            Backend::Services { redis, .. } => Ok(redis.read(key).await?.held),
            Backend::Memory { memory, .. } => Ok(memory.get(key)),
        }
    }

    /// Until when the demo's memory holds a restriction.
    pub fn held_in_memory(&self, key: &str) -> Option<i64> {
        let Backend::Memory { memory, .. } = &self.backend else { return None };
        memory.get(key).map(|held| held.until_ms.unwrap_or(i64::MAX))
    }

    pub async fn hold(&self, key: &str, value: String, until_ms: i64) -> Result<()> {
        match &self.backend {
            Backend::Services { redis, .. } => {
                redis.run(redis::cmd("SET").arg(key).arg(value).arg("PXAT").arg(until_ms)).await
            }
            Backend::Memory { memory, .. } => {
                memory.set(key.to_owned(), Restriction { value: value.into(), until_ms: Some(until_ms) });
                Ok(())
            }
        }
    }

    /// Ends the restriction and bars those of windows up to `through_ms` from returning. Does
    /// nothing and returns false if the restriction is no longer the one that was `seen`.
    pub async fn lift(&self, key: &str, seen: Option<&Restriction>, through_ms: i64) -> Result<bool> {
        let seen = seen.map(|restriction| restriction.value.as_slice());
        match &self.backend {
            Backend::Services { redis, .. } => redis.lift(key, seen, through_ms).await,
            Backend::Memory { memory, .. } => Ok(memory.lift(key, seen)),
        }
    }

    pub async fn take_turn(&self, key: &str) -> Result<Turn> {
        match &self.backend {
            Backend::Services { redis, .. } => redis.lock(key).await.map(Turn::InRedis),
            Backend::Memory { turns, .. } => Ok(Turn::InProcess(Arc::clone(turns).lock_owned().await)),
        }
    }

    /// Those whose breaker a pipeline or an operator has opened, and may still be open.
    pub async fn services_with_breakers(&self) -> Result<Vec<String>> {
        match &self.backend {
            Backend::Services { clickhouse, .. } => clickhouse.services_with_breakers().await,
            Backend::Memory { memory, .. } => {
                Ok(memory.under(&breaker_key("")).into_iter().map(|(service, _)| service).collect())
            }
        }
    }

    /// Replaces any review with the same time and id.
    pub async fn record(&self, review: &Review) -> Result<()> {
        self.insert("reviews", datasets::reviews, vec![format!("{}\n", serde_json::json!(review)).into()])
            .await
    }

    pub async fn record_edits(&self, edits: &[Edit]) -> Result<()> {
        let lines = String::from_iter(edits.iter().map(|edit| format!("{}\n", edit.row())));
        self.insert(EDITS_TABLE, datasets::list_edits, vec![lines.into()]).await
    }

    /// Each line is a row of the table of decisions.
    pub async fn record_decisions(&self, lines: Vec<Bytes>) -> Result<()> {
        self.insert(DECISIONS_TABLE, datasets::decisions, lines).await
    }

    async fn insert(&self, table: &str, dataset: fn() -> Dataset, lines: Vec<Bytes>) -> Result<()> {
        match &self.backend {
            Backend::Services { clickhouse, .. } => clickhouse.insert(table, lines).await,
            Backend::Memory { memory, .. } => {
                let dataset = dataset();
                let shown = |mut row: Row| {
                    row.retain(|name, _| dataset.columns.iter().any(|column| column.name == *name));
                    row
                };
                let lines = lines.concat();
                let rows = serde_json::Deserializer::from_slice(&lines).into_iter().map_while(Result::ok);
                memory.insert(&dataset, rows.map(shown));
                Ok(())
            }
        }
    }
}

fn rows_under(memory: &Memory, prefix: &str) -> Vec<Row> {
    let rows = memory.under(prefix).into_iter().map(|(_, held)| serde_json::from_slice(&held.value));
    rows.filter_map(|row| if let Ok(Value::Object(row)) = row { Some(row) } else { None }).collect()
}
