//! Connects to Redis, finding out by itself whether it is a cluster.

use redis::{Cmd, ConnectionInfo, ConnectionLike, FromRedisValue, RedisResult};
use weir_engine::Fault;

use super::address::Address;
use super::cluster::Cluster;
use super::node::Node;
use super::role::Role;
use super::sentinel::{Followed, Sentinels};
use super::shards::Shards;

/// To be dropped after any error.
pub struct Connection {
    link: Link,
    role: Role,
    followed: Option<Followed>,
}

enum Link {
    Single(Box<Node>),
    Cluster(Box<Cluster>),
}

impl Connection {
    /// To the first node that takes writes, or else to a replica.
    pub fn open(address: &Address) -> Result<Self, Fault> {
        let through = |node| match address.sentinels() {
            Some(sentinels) => Self::through_sentinel(sentinels, node),
            None => Self::through(node),
        };
        let mut best = through(&address.nodes()[0]);
        for node in &address.nodes()[1..] {
            if best.as_ref().is_ok_and(|connection| connection.role != Role::Replica) {
                break;
            }
            best = through(node).or(best);
        }
        best.map_err(|error| address.fault(&error))
    }

    pub fn open_to_write(address: &Address) -> Result<Self, Fault> {
        let connection = Self::open(address)?;
        if connection.role != Role::Replica {
            return Ok(connection);
        }
        let advice = if address.sentinels().is_some() { "" } else { ". Name the primary in the address too" };
        Err(Fault::Transient(format!(
            "Redis at {}: only a replica answers, and it takes no writes{advice}",
            address.nodes()[0].addr()
        )))
    }

    fn through_sentinel(sentinels: &Sentinels, node: &ConnectionInfo) -> RedisResult<Self> {
        let followed = sentinels.ask(node)?;
        let connection = Self::through(&followed.server())?;
        Ok(Self { followed: Some(followed), ..connection })
    }

    fn through(node: &ConnectionInfo) -> RedisResult<Self> {
        let mut single = Node::open(node)?;
        let role = Role::from_answer(&Role::question().query(&mut single)?)?;
        let link = match role {
            Role::ClusterNode => Link::Cluster(Box::new(Cluster::connect(node)?)),
            Role::Primary | Role::Replica => Link::Single(Box::new(single)),
        };
        Ok(Self { link, role, followed: None })
    }

    /// Whether Sentinel names another primary by now. A server that has been replaced goes on taking
    /// writes until it is told, and then loses them.
    pub fn is_outdated(&mut self) -> bool {
        self.followed.as_mut().is_some_and(Followed::has_moved)
    }

    pub fn shards(&mut self) -> RedisResult<Shards> {
        match &mut self.link {
            Link::Single(node) => Shards::from_answer(Shards::question().exec(node.as_mut())),
            Link::Cluster(cluster) => cluster.shards(),
        }
    }

    /// Sends the commands together and returns their replies. Each shard runs its own in order.
    pub fn run<T: FromRedisValue>(&mut self, commands: Vec<Cmd>) -> RedisResult<Vec<T>> {
        if commands.is_empty() {
            return Ok(Vec::new());
        }
        let replies = match &mut self.link {
            Link::Single(node) => {
                let pipeline = Vec::from_iter(commands.iter().map(Cmd::get_packed_command)).concat();
                node.req_packed_commands(&pipeline, 0, commands.len())?
            }
            Link::Cluster(cluster) => cluster.run(&commands)?,
        };
        replies.into_iter().map(|reply| Ok(T::from_redis_value(reply.extract_error()?)?)).collect()
    }
}
