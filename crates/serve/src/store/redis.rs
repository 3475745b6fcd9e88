//! What requests ask of Redis.

use std::cmp::Reverse;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use redis::{Cmd, FromRedisValue, RedisError, RedisResult, Script};
use tokio::time::Instant;
use weir_connectors::redis::Address;

use super::gate::Gate;
use super::lane::Lane;
use super::link::{Link, PATIENCE};
use super::mark::after_mark;
use super::restriction::{LIFT_LASTS_MS, Restriction};
use super::row::{Row, text_in};
use crate::error::{FaultLog, Refusal, Result};
use crate::time;

pub(super) const UNAVAILABLE: &str = "Redis is unavailable; the server's log has the cause";
/// If its server dies. It is longer than the queries of a decision may take by default.
const LOCK_LASTS_MS: u64 = 60_000;
const LOCK_PATIENCE: Duration = Duration::from_secs(10);
const LOCK_PAUSE: Duration = Duration::from_millis(20);
const UNLOCK: &str = "return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1])";
const MAX_HOT_KEYS: isize = 1000;
const WAITING_LANES: usize = 8;

static LIFT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("lift.lua")));
static HELD: LazyLock<Script> = LazyLock::new(|| Script::new(&after_mark(include_str!("held.lua"))));

pub struct Redis {
    pub address: Address,
    pub gate: Gate,
    lane: Lane,
    /// `WAIT` holds up all that follows it on its connection.
    waiting_lanes: [Lane; WAITING_LANES],
    waits: AtomicUsize,
    faults: FaultLog,
}

/// Is given back when it is dropped.
pub struct Lock {
    redis: Arc<Redis>,
    key: String,
    token: String,
}

impl Drop for Lock {
    fn drop(&mut self) {
        let redis = Arc::clone(&self.redis);
        let unlock = redis::cmd("EVAL").arg(UNLOCK).arg(1).arg(&self.key).arg(&self.token).take();
        tokio::spawn(async move { redis.run::<()>(&unlock).await });
    }
}

/// What a key holds.
pub struct Reading {
    pub held: Option<Restriction>,
    /// If not, the key may be lost, or may hold what was lifted.
    pub is_trusted: bool,
}

impl Reading {
    pub async fn of(mut link: Link, key: &str) -> RedisResult<Self> {
        let mut call = HELD.key(link.mark_beside(key));
        let (is_trusted, value, expiry_ms): (bool, Option<Vec<u8>>, i64) =
            call.key(key).invoke_async(&mut link).await?;
        let held = value.map(|value| Restriction { value, until_ms: (expiry_ms >= 0).then_some(expiry_ms) });
        Ok(Self { held, is_trusted })
    }
}

impl Redis {
    pub fn new(address: Address) -> Self {
        Self {
            gate: Gate::default(),
            lane: Lane::new(&address),
            waiting_lanes: std::array::from_fn(|_| Lane::new(&address)),
            waits: AtomicUsize::default(),
            faults: FaultLog::default(),
            address,
        }
    }

    /// For `work` that must not be repeated: it may have taken effect even though it failed.
    pub async fn once<T, F>(&self, work: impl FnOnce(Link) -> F) -> Result<T>
    where
        F: Future<Output = RedisResult<T>>,
    {
        self.lane.attempt(Instant::now() + PATIENCE, work).await.map_err(|error| self.refusal(&error))
    }

    /// Repeats `work` on a new connection if the old one turns out to be dead.
    pub async fn with<T, F>(&self, work: impl Fn(Link) -> F) -> Result<T>
    where
        F: Future<Output = RedisResult<T>>,
    {
        self.lane.with(work).await.map_err(|error| self.refusal(&error))
    }

    /// Gives `key` a new lifetime, and says whether it exists and has reached that many replicas.
    pub async fn is_replicated(&self, key: &str, lifetime_ms: u64, replicas: u64) -> Result<bool> {
        let lane = &self.waiting_lanes[self.waits.fetch_add(1, Ordering::Relaxed) % WAITING_LANES];
        let outcome = lane.with(|link| link.await_replicas(key, lifetime_ms, replicas)).await;
        outcome.map_err(|error| self.refusal(&error))
    }

    /// Later requests find the primary anew.
    pub fn disconnect(&self) {
        self.waiting_lanes.iter().chain([&self.lane]).for_each(Lane::disconnect);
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
        Ok(ranked(self.rows("hot:key:", &top).await?))
    }

    /// Waits for whoever has it.
    pub async fn lock(self: &Arc<Self>, name: &str) -> Result<Lock> {
        let (key, token) = (format!("turn:v1:{name}"), rand::random::<u64>().to_string());
        let mut take = redis::cmd("SET");
        take.arg(&key).arg(&token).arg("NX").arg("GET").arg("PX").arg(LOCK_LASTS_MS);
        let deadline = Instant::now() + LOCK_PATIENCE;
        while self.run::<Option<String>>(&take).await?.is_some_and(|holder| holder != token) {
            if Instant::now() >= deadline {
                return Err(Refusal::busy("decisions about this"));
            }
            tokio::time::sleep(LOCK_PAUSE).await;
        }
        Ok(Lock { redis: Arc::clone(self), key, token })
    }

    /// A restriction or an open breaker. Waits while Redis is being restored.
    pub async fn held_at(&self, key: &str) -> Result<Option<Restriction>> {
        let attempt = || async {
            let Reading { held, is_trusted } = self.read(key).await?;
            Ok((is_trusted || held.as_ref().is_some_and(Restriction::is_set_by_hand)).then_some(held))
        };
        self.gate.pass(attempt).await
    }

    pub async fn read(&self, key: &str) -> Result<Reading> {
        self.with(|link| Reading::of(link, key)).await
    }

    pub async fn lift(&self, key: &str, seen: Option<&[u8]>, through_ms: i64) -> Result<bool> {
        let mut call = LIFT.key(key);
        let call = &*call
            .key(Address::lift_marker(key))
            .arg(through_ms)
            .arg(time::now_ms() + LIFT_LASTS_MS)
            .arg(seen);
        self.with(|mut link| async move { call.invoke_async(&mut link).await }).await
    }

    fn refusal(&self, error: &RedisError) -> Refusal {
        self.faults.warn(self.address.explain(error));
        Refusal::unavailable(UNAVAILABLE)
    }
}

/// While a window is being written, the rows are of two windows and their ranks may clash.
pub(super) fn ranked(mut hot_keys: Vec<Row>) -> Vec<Row> {
    hot_keys.sort_by_cached_key(|row| {
        (Reverse(row.get("hits").and_then(|hits| hits.as_i64())), text_in(row, "key").to_owned())
    });
    for (rank, row) in (1..).zip(&mut hot_keys) {
        row.insert("rank".to_owned(), rank.into());
    }
    hot_keys
}
