//! One shared connection to Redis, made when first needed and again after a fault.

use std::cmp::Reverse;
use std::sync::{Arc, LazyLock, PoisonError, RwLock};

use redis::{Cmd, FromRedisValue, RedisError, RedisResult, Script};
use tokio::time::{Instant, timeout_at};
use weir_connectors::redis::Address;

use super::link::{Link, PATIENCE};
use super::restriction::Restriction;
use super::row::{Row, text_in};
use crate::error::{FaultLog, Refusal, Result};
use crate::time;

/// A marker also outlasts its restriction, however long that is.
const MARKER_MS: i64 = 30 * 86_400_000;
const MAX_HOT_KEYS: isize = 1000;

static LIFT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("lift.lua")));

pub struct Redis {
    address: Address,
    link: RwLock<Option<Arc<Link>>>,
    connecting: tokio::sync::Mutex<()>,
    faults: FaultLog,
}

impl Redis {
    pub fn new(address: Address) -> Self {
        Self { address, link: RwLock::default(), connecting: Default::default(), faults: FaultLog::default() }
    }

    /// For `work` that must not be repeated: it may have taken effect even though it failed.
    pub async fn once<T, F>(&self, work: impl FnOnce(Link) -> F) -> Result<T>
    where
        F: Future<Output = RedisResult<T>>,
    {
        self.attempt(Instant::now() + PATIENCE, work).await.map_err(|error| self.refusal(&error))
    }

    /// Repeats `work` on a new connection if the old one turns out to be dead.
    pub async fn with<T, F>(&self, work: impl Fn(Link) -> F) -> Result<T>
    where
        F: Future<Output = RedisResult<T>>,
    {
        let deadline = Instant::now() + PATIENCE;
        let mut outcome = self.attempt(deadline, &work).await;
        if outcome.as_ref().is_err_and(spoils_link) && Instant::now() < deadline {
            outcome = self.attempt(deadline, &work).await;
        }
        outcome.map_err(|error| self.refusal(&error))
    }

    /// The command may be sent twice.
    pub async fn run<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        self.with(|mut link| async move { command.query_async(&mut link).await }).await
    }

    /// The JSON objects at those of the keys that exist.
    pub async fn rows(&self, prefix: &str, names: &[String]) -> Result<Vec<Row>> {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let keys = Vec::from_iter(names.iter().map(|name| format!("{prefix}{name}")));
        let values: Vec<Option<Vec<u8>>> = self.run(redis::cmd("MGET").arg(keys)).await?;
        Ok(values.iter().flatten().filter_map(|value| serde_json::from_slice(value).ok()).collect())
    }

    pub async fn hot_keys(&self) -> Result<Vec<Row>> {
        let top: Vec<String> =
            self.run(redis::cmd("ZREVRANGE").arg("hot:top").arg(0).arg(MAX_HOT_KEYS - 1)).await?;
        let mut rows = self.rows("hot:key:", &top).await?;
        // While a window is being written, the rows are of two windows and their ranks may clash.
        rows.sort_by_cached_key(|row| {
            (Reverse(row.get("hits").and_then(|hits| hits.as_i64())), text_in(row, "key").to_owned())
        });
        for (rank, row) in (1..).zip(&mut rows) {
            row.insert("rank".to_owned(), rank.into());
        }
        Ok(rows)
    }

    /// A restriction or an open breaker.
    pub async fn held_at(&self, key: &str) -> Result<Option<Restriction>> {
        let mut both = redis::pipe();
        let both = &*both.get(key).cmd("PEXPIRETIME").arg(key);
        let (value, expiry_ms): (Option<Vec<u8>>, i64) =
            self.with(|mut link| async move { both.query_async(&mut link).await }).await?;
        let value = value.filter(|_| expiry_ms != -2);
        Ok(value.map(|value| Restriction { value, until_ms: (expiry_ms >= 0).then_some(expiry_ms) }))
    }

    pub async fn lift(&self, key: &str, seen: Option<&[u8]>, through_ms: i64) -> Result<bool> {
        let mut call = LIFT.key(key);
        let call =
            &*call.key(Address::lift_marker(key)).arg(through_ms).arg(time::now_ms() + MARKER_MS).arg(seen);
        self.with(|mut link| async move { call.invoke_async(&mut link).await }).await
    }

    async fn attempt<T, F>(&self, deadline: Instant, work: impl FnOnce(Link) -> F) -> RedisResult<T>
    where
        F: Future<Output = RedisResult<T>>,
    {
        let too_slow = || RedisError::from(std::io::Error::from(std::io::ErrorKind::TimedOut));
        let link = timeout_at(deadline, self.link()).await.unwrap_or_else(|_| Err(too_slow()))?;
        let outcome =
            timeout_at(deadline, work(Link::clone(&link))).await.unwrap_or_else(|_| Err(too_slow()));
        if outcome.as_ref().is_err_and(spoils_link) {
            let mut current = self.link.write().unwrap_or_else(PoisonError::into_inner);
            current.take_if(|current| Arc::ptr_eq(current, &link));
        }
        outcome
    }

    async fn link(&self) -> RedisResult<Arc<Link>> {
        let current = || self.link.read().unwrap_or_else(PoisonError::into_inner).clone();
        if let Some(link) = current() {
            return Ok(link);
        }
        let _turn = self.connecting.lock().await;
        if let Some(link) = current() {
            return Ok(link);
        }
        let link = Arc::new(Link::connect(&self.address).await?);
        *self.link.write().unwrap_or_else(PoisonError::into_inner) = Some(Arc::clone(&link));
        Ok(link)
    }

    fn refusal(&self, error: &RedisError) -> Refusal {
        self.faults.warn(self.address.explain(error));
        Refusal::unavailable("Redis is unavailable; the server's log has the cause")
    }
}

/// After a failover, the same address may lead to another server.
fn spoils_link(error: &RedisError) -> bool {
    error.is_io_error() || error.is_unrecoverable_error() || error.code() == Some("READONLY")
}
