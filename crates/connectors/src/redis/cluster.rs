//! Pipelines on a cluster: one to each primary.
//!
//! The client has such pipelines too, but only over connections that wait out every reply's timeout.

use redis::cluster::{ClusterClient, ClusterConnection, Connect};
use redis::{
    Arg, Cmd, ConnectionInfo, ConnectionLike, ErrorKind, FromRedisValue, RedisError, RedisResult, Value,
};

use super::node::{CONNECT_TIMEOUT, Node, REPLY_TIMEOUT, moved_to};
use super::shards::Shards;
use super::slot::Slot;

pub(super) struct Cluster {
    /// Follows redirections, one command at a time.
    client: ClusterConnection<Node>,
    /// The node that was reached first.
    seed: ConnectionInfo,
    layout: Layout,
    /// By shard, once it has been needed.
    nodes: Vec<Option<Node>>,
}

#[derive(PartialEq)]
struct Layout {
    shards: Shards,
    /// By shard: the host and port of its primary. The host is empty if the cluster does not know it.
    primaries: Vec<(String, u16)>,
}

impl Cluster {
    pub fn connect(seed: &ConnectionInfo) -> RedisResult<Self> {
        let client =
            ClusterClient::builder([seed.clone()]).connection_timeout(CONNECT_TIMEOUT).retries(3).build()?;
        let mut client = client.get_generic_connection()?;
        client.set_read_timeout(Some(REPLY_TIMEOUT))?;
        client.set_write_timeout(Some(REPLY_TIMEOUT))?;
        let layout = Layout::read(&mut client)?;
        let nodes = layout.primaries.iter().map(|_| None).collect();
        Ok(Self { client, seed: seed.clone(), layout, nodes })
    }

    /// Asks the cluster anew.
    pub fn shards(&mut self) -> RedisResult<Shards> {
        let layout = Layout::read(&mut self.client)?;
        if layout != self.layout {
            self.nodes = layout.primaries.iter().map(|_| None).collect();
            self.layout = layout;
        }
        Ok(self.layout.shards.clone())
    }

    pub fn run(&mut self, commands: &[Cmd]) -> RedisResult<Vec<Value>> {
        let shard_of =
            Vec::from_iter(commands.iter().map(|command| self.layout.shards.number_of(&first_key(command))));
        let mut pipelines = vec![Vec::new(); self.nodes.len()];
        for (command, &shard) in commands.iter().zip(&shard_of) {
            pipelines[shard].extend(command.get_packed_command());
        }
        for (shard, pipeline) in pipelines.iter().enumerate().filter(|(_, pipeline)| !pipeline.is_empty()) {
            self.node(shard)?.send_packed_command(pipeline)?;
        }
        let mut replies = Vec::new();
        for shard in shard_of {
            replies.push(self.node(shard)?.recv_response()?);
        }
        let mut has_moved = false;
        for (command, reply) in commands.iter().zip(&mut replies) {
            if matches!(reply, Value::ServerError(error) if ["MOVED", "ASK", "TRYAGAIN"].contains(&error.code()))
            {
                *reply = self.client.req_command(command)?;
                has_moved = true;
            }
        }
        if has_moved {
            self.shards()?;
        }
        Ok(replies)
    }

    fn node(&mut self, shard: usize) -> RedisResult<&mut Node> {
        let node = match self.nodes[shard].take() {
            Some(node) => node,
            None => Node::open(&moved_to(&self.seed, self.layout.primaries[shard].clone()))?,
        };
        Ok(self.nodes[shard].insert(node))
    }
}

impl Layout {
    /// In `CLUSTER SLOTS`, a range is its first slot, its last, and its nodes with the primary first.
    fn read(client: &mut ClusterConnection<Node>) -> RedisResult<Self> {
        let unusable = || RedisError::from((ErrorKind::Client, "the cluster does not say who has its slots"));
        let mut owned = Vec::new();
        for range in redis::cmd("CLUSTER").arg("SLOTS").query::<Vec<Vec<Value>>>(client)? {
            let [first, _, Value::Array(primary), ..] = range.as_slice() else { return Err(unusable()) };
            let [host, port, ..] = primary.as_slice() else { return Err(unusable()) };
            let host = Option::<String>::from_redis_value_ref(host)?.unwrap_or_default();
            owned.push((Slot(u16::from_redis_value_ref(first)?), (host, u16::from_redis_value_ref(port)?)));
        }
        if owned.is_empty() || owned.iter().any(|(first, _)| first.0 >= Slot::COUNT) {
            return Err(unusable());
        }
        owned.sort_unstable();
        let (mut ranges, mut primaries) = (Vec::new(), Vec::new());
        for (first, primary) in owned {
            let shard = primaries.iter().position(|known| *known == primary).unwrap_or(primaries.len());
            if shard == primaries.len() {
                primaries.push(primary);
            }
            ranges.push((first, shard));
        }
        Ok(Self { shards: Shards::of_ranges(ranges), primaries })
    }
}

/// It follows the command's name, or a script and its number of keys.
fn first_key(command: &Cmd) -> String {
    let mut arguments = command.args_iter();
    let skipped = if matches!(arguments.next(), Some(Arg::Simple(b"EVAL"))) { 2 } else { 0 };
    match arguments.nth(skipped) {
        Some(Arg::Simple(key)) => String::from_utf8_lossy(key).into_owned(),
        _ => String::new(),
    }
}
