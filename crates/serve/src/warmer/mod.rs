//! Keeps copies of the hot keys' responses in Redis.
//!
//! A lease per key decides which server fetches it. The lease then lasts until a refresh is due,
//! so the origin sees one request per key and refresh however many servers there are.

mod origin;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use ureq::Agent;

use crate::config::Warming;
use crate::error::{FaultLog, Result};
use crate::store::{Redis, text_in};
use origin::Fetched;

const PERIOD: Duration = Duration::from_millis(500);
const FETCH_TIME: Duration = Duration::from_secs(5);
const RETRY_AFTER: Duration = Duration::from_secs(2);
const MAX_FETCHES: usize = 8;
const MAX_REPLICAS: u64 = 64;
/// Shares of the lifetime. Copies lapse at different times, and all well after the refresh.
const JITTER: std::ops::Range<f64> = 0.8..1.0;
const REFRESH_AT: f64 = 0.5;

struct Warmer {
    warming: Warming,
    redis: Redis,
    agent: Agent,
    faults: FaultLog,
}

pub async fn run(warming: Warming, redis: Redis) {
    tracing::info!("warming hot keys from {}", warming.origin);
    let agent = crate::http::agent(FETCH_TIME);
    let warmer = Arc::new(Warmer { warming, redis, agent, faults: FaultLog::default() });
    let places = Arc::new(Semaphore::new(MAX_FETCHES));
    loop {
        // Redis logs its own faults, and the next round tries again.
        for row in warmer.redis.hot_keys().await.unwrap_or_default() {
            let key = text_in(&row, "key").to_owned();
            let Some(url) = origin::url_of(&warmer.warming, &key) else { continue };
            let replicas = row.get("replicas").and_then(|count| count.as_u64()).unwrap_or(1);
            let (warmer, place) = (Arc::clone(&warmer), Arc::clone(&places).acquire_owned().await);
            tokio::spawn(async move {
                let _ = warmer.warm(&key, url, replicas.clamp(1, MAX_REPLICAS)).await;
                drop(place);
            });
        }
        tokio::time::sleep(PERIOD).await;
    }
}

impl Warmer {
    async fn warm(self: Arc<Self>, key: &str, url: String, replicas: u64) -> Result<()> {
        let lease = format!("cache-lease:v1:{key}");
        if !self.set(&lease, b"", FETCH_TIME * 2, Some("NX")).await? {
            return self.add_copies(key, replicas).await;
        }
        let this = Arc::clone(&self);
        let fetched = tokio::task::spawn_blocking(move || origin::fetch(&this.agent, &this.warming, &url));
        let next_fetch = match fetched.await.unwrap_or_else(|error| Fetched::Failed(error.to_string())) {
            Fetched::Shared { value, ttl } => {
                for replica in 0..replicas {
                    self.set(&copy_key(key, replica), &value, jittered(ttl), None).await?;
                }
                self.remove_copies(key, replicas).await?;
                ttl.mul_f64(REFRESH_AT)
            }
            Fetched::NotToBeShared => {
                self.remove_copies(key, 0).await?;
                self.warming.ttl
            }
            Fetched::Failed(cause) => {
                self.faults.warn(format_args!("cannot warm from {}: {cause}", self.warming.origin));
                RETRY_AFTER
            }
        };
        self.set(&lease, b"", next_fetch, None).await.map(drop)
    }

    /// A key that has grown hotter gets its new copies from the first, not from the origin.
    async fn add_copies(&self, key: &str, replicas: u64) -> Result<()> {
        if replicas == 1 || self.redis.run(redis::cmd("EXISTS").arg(copy_key(key, replicas - 1))).await? {
            return Ok(());
        }
        let first = copy_key(key, 0);
        let left_ms: i64 = self.redis.run(redis::cmd("PTTL").arg(&first)).await?;
        let value: Option<Vec<u8>> = self.redis.run(redis::cmd("GET").arg(&first)).await?;
        if let (Some(value), Ok(left_ms)) = (value, u64::try_from(left_ms)) {
            for replica in 1..replicas {
                let ttl = jittered(Duration::from_millis(left_ms));
                self.set(&copy_key(key, replica), &value, ttl, Some("NX")).await?;
            }
        }
        Ok(())
    }

    async fn remove_copies(&self, key: &str, from_replica: u64) -> Result<()> {
        let copies = Vec::from_iter((from_replica..MAX_REPLICAS).map(|replica| copy_key(key, replica)));
        if copies.is_empty() { Ok(()) } else { self.redis.run(redis::cmd("DEL").arg(copies)).await }
    }

    async fn set(&self, key: &str, value: &[u8], ttl: Duration, condition: Option<&str>) -> Result<bool> {
        let ttl_ms = (ttl.as_millis() as u64).max(1);
        self.redis.run(redis::cmd("SET").arg(key).arg(value).arg("PX").arg(ttl_ms).arg(condition)).await
    }
}

/// Has no hash tag, so each copy gets a cluster slot of its own.
fn copy_key(key: &str, replica: u64) -> String {
    format!("cache:v1:{replica}:{key}")
}

fn jittered(ttl: Duration) -> Duration {
    ttl.mul_f64(rand::random_range(JITTER))
}
