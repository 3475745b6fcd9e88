//! A connection to Redis, single or cluster, that many requests use at once.

use std::time::Duration;

use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::cluster_routing::{
    MultipleNodeRoutingInfo, ResponsePolicy, Route, RoutingInfo, SingleNodeRoutingInfo, SlotAddr,
};
use redis::{AsyncConnectionConfig, Client, Cmd, ConnectionInfo, Pipeline, RedisFuture, RedisResult, Value};
use tokio::task::spawn_blocking;
use weir_connectors::redis::{Address, Role, Shards, Slot};

use super::mark::mark_key;

/// For a whole operation, connecting included.
pub const PATIENCE: Duration = Duration::from_secs(3);
const REPLICA_TIME_MS: u64 = 1000;
const CONNECT_TIME: Duration = Duration::from_secs(1);
/// Redis takes a script with this first line for one that writes, and refuses it whenever it would
/// refuse a write: when full, as a replica, or after its disk has failed.
const WRITE_PROBE: &str = "#!lua\nreturn 1";

#[derive(Clone)]
pub struct Link {
    connection: Connection,
    role: Role,
    has_shards: bool,
}

#[derive(Clone)]
enum Connection {
    Single(MultiplexedConnection),
    Cluster(ClusterConnection),
}

impl Link {
    /// To the first node that takes writes, or else to a replica.
    pub async fn connect(address: &Address) -> RedisResult<Self> {
        let nodes = address.nodes();
        let mut best = Self::connect_through(address, &nodes[0]).await;
        for node in &nodes[1..] {
            if best.as_ref().is_ok_and(|link| link.role != Role::Replica) {
                break;
            }
            best = Self::connect_through(address, node).await.or(best);
        }
        best
    }

    async fn connect_through(address: &Address, node: &ConnectionInfo) -> RedisResult<Self> {
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(CONNECT_TIME))
            .set_response_timeout(None);
        let (asked, node) = (address.clone(), node.clone());
        let node =
            spawn_blocking(move || asked.server_behind(&node)).await.map_err(std::io::Error::other)??;
        let node = node.clone().set_tcp_settings(node.tcp_settings().clone().set_nodelay(true));
        let mut single = Client::open(node)?.get_multiplexed_async_connection_with_config(&config).await?;
        let role = Role::from_answer(&Role::question().query_async(&mut single).await?)?;
        if role != Role::ClusterNode {
            let has_shards =
                Shards::from_answer(Shards::question().exec_async(&mut single).await)?.has_slots();
            return Ok(Self { connection: Connection::Single(single), role, has_shards });
        }
        let cluster = ClusterClient::builder(address.nodes().to_vec())
            .connection_timeout(CONNECT_TIME)
            .response_timeout(PATIENCE)
            .tcp_settings(redis::io::tcp::TcpSettings::default().set_nodelay(true))
            .retries(3);
        let connection = Connection::Cluster(cluster.build()?.get_async_connection().await?);
        Ok(Self { connection, role, has_shards: true })
    }

    /// Whether a script must keep to one slot.
    pub fn has_shards(&self) -> bool {
        self.has_shards
    }

    /// The key of the mark that answers for `key`.
    pub fn mark_beside(&self, key: &str) -> String {
        mark_key(self.has_shards.then(|| Slot::of(key)))
    }

    /// `WAIT` covers the writes of its own connection and all before them, so one goes with it.
    pub async fn await_replicas(self, key: &str, lifetime_ms: u64, replicas: u64) -> RedisResult<bool> {
        let mut both = redis::pipe();
        both.cmd("PEXPIRE").arg(key).arg(lifetime_ms).cmd("WAIT").arg(replicas).arg(REPLICA_TIME_MS);
        let (exists, reached): (bool, u64) = match self.connection {
            Connection::Single(mut single) => both.query_async(&mut single).await?,
            Connection::Cluster(mut cluster) => {
                let primary = SingleNodeRoutingInfo::SpecificNode(Route::with_key(key, SlotAddr::Master));
                let replies = cluster.route_pipeline(both, 0, 2, primary).await?;
                redis::from_redis_value(Value::Array(replies).extract_error()?)?
            }
        };
        Ok(exists && reached >= replicas)
    }

    /// Fails unless every primary would take a write. Writes nothing.
    pub async fn check_writable(self) -> RedisResult<()> {
        let mut probe = redis::cmd("EVAL");
        probe.arg(WRITE_PROBE).arg(0);
        match self.connection {
            Connection::Single(mut single) => probe.exec_async(&mut single).await,
            Connection::Cluster(mut cluster) => {
                let to_all = (MultipleNodeRoutingInfo::AllMasters, Some(ResponsePolicy::AllSucceeded));
                cluster.route_command(probe, RoutingInfo::MultiNode(to_all)).await?.extract_error().map(drop)
            }
        }
    }
}

impl ConnectionLike for Link {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        match &mut self.connection {
            Connection::Single(single) => single.req_packed_command(command),
            Connection::Cluster(cluster) => cluster.req_packed_command(command),
        }
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        commands: &'a Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        match &mut self.connection {
            Connection::Single(single) => single.req_packed_commands(commands, offset, count),
            Connection::Cluster(cluster) => cluster.req_packed_commands(commands, offset, count),
        }
    }

    fn get_db(&self) -> i64 {
        match &self.connection {
            Connection::Single(single) => single.get_db(),
            Connection::Cluster(cluster) => cluster.get_db(),
        }
    }
}
