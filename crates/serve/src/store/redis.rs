//! One shared connection to Redis, single or cluster, made when first needed and again after a fault.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock, PoisonError, RwLock};
use std::time::Duration;

use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::{
    AsyncConnectionConfig, Client, Cmd, ConnectionInfo, FromRedisValue, Pipeline, RedisError, RedisFuture,
    RedisResult, Script, Value,
};
use tokio::time::{Instant, timeout_at};
use weir_connectors::redis::Address;

use super::{Restriction, Row, text_in};
use crate::error::{FaultLog, Refusal, Result};
use crate::time;

/// For a whole operation, connecting included.
const PATIENCE: Duration = Duration::from_secs(3);
const CONNECT_TIME: Duration = Duration::from_secs(1);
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

#[derive(Clone)]
pub enum Link {
    Single(MultiplexedConnection),
    Cluster(ClusterConnection),
}

impl Redis {
    pub fn new(address: Address) -> Self {
        Self { address, link: RwLock::default(), connecting: Default::default(), faults: FaultLog::default() }
    }

    /// Never repeats `work`: it may have taken effect even though it failed.
    pub async fn with<T, F>(&self, work: impl FnOnce(Link) -> F) -> Result<T>
    where
        F: Future<Output = RedisResult<T>>,
    {
        let deadline = Instant::now() + PATIENCE;
        let too_slow = || RedisError::from(std::io::Error::from(std::io::ErrorKind::TimedOut));
        let link = timeout_at(deadline, self.link()).await.unwrap_or_else(|_| Err(too_slow()));
        let link = link.map_err(|error| self.refusal(&error))?;
        let outcome =
            timeout_at(deadline, work(Link::clone(&link))).await.unwrap_or_else(|_| Err(too_slow()));
        outcome.map_err(|error| {
            // After a failover, the same name may lead to another server.
            if error.is_io_error() || error.is_unrecoverable_error() || error.code() == Some("READONLY") {
                let mut current = self.link.write().unwrap_or_else(PoisonError::into_inner);
                current.take_if(|current| Arc::ptr_eq(current, &link));
            }
            self.refusal(&error)
        })
    }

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
        both.get(key).cmd("PEXPIRETIME").arg(key);
        let (value, expiry_ms): (Option<Vec<u8>>, i64) =
            self.with(|mut link| async move { both.query_async(&mut link).await }).await?;
        let value = value.filter(|_| expiry_ms != -2);
        Ok(value.map(|value| Restriction { value, until_ms: (expiry_ms >= 0).then_some(expiry_ms) }))
    }

    pub async fn lift(&self, key: &str, seen: Option<&[u8]>, through_ms: i64) -> Result<bool> {
        let mut call = LIFT.key(key);
        call.key(Address::lift_marker(key)).arg(through_ms).arg(time::now_ms() + MARKER_MS).arg(seen);
        self.with(|mut link| async move { call.invoke_async(&mut link).await }).await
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
        let nodes = self.address.nodes();
        let mut link = self.connect_through(&nodes[0]).await;
        for node in &nodes[1..] {
            if link.is_err() {
                link = self.connect_through(node).await;
            }
        }
        let link = Arc::new(link?);
        *self.link.write().unwrap_or_else(PoisonError::into_inner) = Some(Arc::clone(&link));
        Ok(link)
    }

    async fn connect_through(&self, node: &ConnectionInfo) -> RedisResult<Link> {
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(CONNECT_TIME))
            .set_response_timeout(None);
        let node = node.clone().set_tcp_settings(node.tcp_settings().clone().set_nodelay(true));
        let mut single = Client::open(node)?.get_multiplexed_async_connection_with_config(&config).await?;
        let hello: HashMap<String, Value> = redis::cmd("HELLO").arg(2).query_async(&mut single).await?;
        let mode = hello.get("mode").and_then(|mode| String::from_redis_value_ref(mode).ok());
        if mode.as_deref() != Some("cluster") {
            return Ok(Link::Single(single));
        }
        let cluster = ClusterClient::builder(self.address.nodes().to_vec())
            .connection_timeout(CONNECT_TIME)
            .response_timeout(PATIENCE)
            .tcp_settings(redis::io::tcp::TcpSettings::default().set_nodelay(true))
            .retries(3);
        Ok(Link::Cluster(cluster.build()?.get_async_connection().await?))
    }

    fn refusal(&self, error: &RedisError) -> Refusal {
        self.faults.warn(format_args!("Redis at {}: {error}", self.address.nodes()[0].addr()));
        Refusal::unavailable("Redis is unavailable; the server's log has the cause")
    }
}

impl Link {
    pub fn is_cluster(&self) -> bool {
        matches!(self, Self::Cluster(_))
    }
}

impl ConnectionLike for Link {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        match self {
            Self::Single(link) => link.req_packed_command(command),
            Self::Cluster(link) => link.req_packed_command(command),
        }
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        commands: &'a Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        match self {
            Self::Single(link) => link.req_packed_commands(commands, offset, count),
            Self::Cluster(link) => link.req_packed_commands(commands, offset, count),
        }
    }

    fn get_db(&self) -> i64 {
        match self {
            Self::Single(link) => link.get_db(),
            Self::Cluster(link) => link.get_db(),
        }
    }
}
