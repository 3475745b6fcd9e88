//! Connects to Redis, finding out by itself whether it is a cluster.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::Duration;

use redis::cluster::{ClusterClient, ClusterConnection, cluster_pipe};
use redis::cluster_routing::Slot;
use redis::{
    Client, Cmd, ConnectionInfo, ErrorKind, FromRedisValue, IntoConnectionInfo, RedisError, RedisResult,
};
use weir_engine::Fault;

use super::role::Role;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const REPLY_TIMEOUT: Duration = Duration::from_secs(10);
const SLOTS: usize = 16_384;
/// In errors that no retry cures. Within a script, a refusal has no code of its own.
const REFUSALS: &[&str] = &[
    "WRONGTYPE",
    "NOAUTH",
    "WRONGPASS",
    "NoPerm",
    "ACL failure in script",
    "The user executing the script",
    "unknown command",
];

/// One or more nodes of a server or cluster. Not `Debug`: it may hold a password.
#[derive(Clone)]
pub struct Address {
    nodes: Vec<ConnectionInfo>,
}

pub(super) struct Connection {
    link: Link,
    role: Role,
}

enum Link {
    Single(Box<redis::Connection>),
    Cluster(Box<ClusterConnection>),
}

impl Address {
    /// Takes URLs separated by commas. Errors never quote them.
    pub fn parse(urls: &str) -> Result<Self, String> {
        // A comma that no scheme follows is part of a password.
        let mut each: Vec<String> = Vec::new();
        for piece in urls.split(',') {
            match each.last_mut() {
                Some(url) if !piece.contains(":/") => *url += &format!(",{piece}"),
                _ => each.push(piece.to_owned()),
            }
        }
        let nodes: RedisResult<Vec<_>> = each.iter().map(|url| url.trim().into_connection_info()).collect();
        let expected =
            "a Redis address is written redis://[user:password@]host:port[/database], or rediss:// for TLS";
        Ok(Self { nodes: nodes.map_err(|_| expected)? })
    }

    pub fn nodes(&self) -> &[ConnectionInfo] {
        &self.nodes
    }

    /// Names a key of some `kind` that lies in the cluster slot of `key`, so that one script can
    /// touch both.
    pub fn key_beside(kind: &str, key: &str) -> String {
        static TAGS: LazyLock<HashMap<Slot, u32>> = LazyLock::new(|| {
            let (mut tags, mut tag) = (HashMap::new(), 0_u32);
            while tags.len() < SLOTS {
                tags.entry(Slot::for_key(tag.to_string())).or_insert(tag);
                tag += 1;
            }
            tags
        });
        if key.is_empty() || key.contains('}') {
            // The key cannot be a hash tag, so a number with its slot stands in.
            format!("{kind}:{{{}}}:{key}", TAGS[&Slot::for_key(key)])
        } else {
            format!("{kind}:{{{key}}}")
        }
    }

    /// Holds a time in epoch milliseconds. Sinks no longer write rows to `key` whose `window_end`
    /// is at or before it.
    pub fn lift_marker(key: &str) -> String {
        Self::key_beside("lifted:v1", key)
    }

    pub(super) fn with_login(mut self, username: Option<String>, password: Option<String>) -> Self {
        for node in &mut self.nodes {
            let mut settings = node.redis_settings().clone();
            if let Some(username) = &username {
                settings = settings.set_username(username);
            }
            if let Some(password) = &password {
                settings = settings.set_password(password);
            }
            *node = node.clone().set_redis_settings(settings);
        }
        self
    }

    /// Names the server and the cause, with advice where the cause is no refusal.
    pub fn explain(&self, error: &RedisError) -> String {
        let message = format!("Redis at {}: {error}", self.nodes[0].addr());
        if message.contains("invalid peer certificate") {
            format!("{message}. The variable SSL_CERT_FILE can name a private CA")
        } else if error.is_io_error() {
            format!("{message}. Check that it is running, and the setting redis_url")
        } else {
            message
        }
    }

    /// To the first node that takes writes, or else to a replica.
    pub(super) fn connect(&self) -> Result<Connection, Fault> {
        let mut best = self.connect_through(&self.nodes[0]);
        for node in &self.nodes[1..] {
            if best.as_ref().is_ok_and(|connection| connection.role != Role::Replica) {
                break;
            }
            best = self.connect_through(node).or(best);
        }
        best.map_err(|error| self.fault(&error))
    }

    pub(super) fn connect_to_write(&self) -> Result<Connection, Fault> {
        let connection = self.connect()?;
        if connection.role == Role::Replica {
            return Err(Fault::Transient(format!(
                "Redis at {}: only a replica answers, and it takes no writes. Name the primary in the address too",
                self.nodes[0].addr()
            )));
        }
        Ok(connection)
    }

    fn connect_through(&self, node: &ConnectionInfo) -> RedisResult<Connection> {
        let mut single = Client::open(node.clone())?.get_connection_with_timeout(CONNECT_TIMEOUT)?;
        single.set_read_timeout(Some(REPLY_TIMEOUT))?;
        single.set_write_timeout(Some(REPLY_TIMEOUT))?;
        let role = Role::from_answer(&Role::question().query(&mut single)?)?;
        if role != Role::ClusterNode {
            return Ok(Connection { link: Link::Single(Box::new(single)), role });
        }
        let cluster = ClusterClient::builder(self.nodes.clone())
            .connection_timeout(CONNECT_TIMEOUT)
            .retries(3)
            .build()?
            .get_connection()?;
        cluster.set_read_timeout(Some(REPLY_TIMEOUT))?;
        cluster.set_write_timeout(Some(REPLY_TIMEOUT))?;
        Ok(Connection { link: Link::Cluster(Box::new(cluster)), role })
    }

    pub(super) fn fault(&self, error: &RedisError) -> Fault {
        let message = self.explain(error);
        if REFUSALS.iter().any(|sign| message.contains(sign))
            || matches!(error.kind(), ErrorKind::AuthenticationFailed | ErrorKind::InvalidClientConfig)
        {
            Fault::Permanent(message)
        } else {
            Fault::Transient(message)
        }
    }
}

impl Connection {
    pub fn is_cluster(&self) -> bool {
        self.role == Role::ClusterNode
    }

    /// Sends the commands together and returns their replies. In a cluster, each may touch one slot only.
    pub fn run<T: FromRedisValue>(&mut self, commands: Vec<Cmd>) -> RedisResult<Vec<T>> {
        if commands.is_empty() {
            return Ok(Vec::new());
        }
        match &mut self.link {
            Link::Single(connection) => commands
                .into_iter()
                .fold(&mut redis::pipe(), |pipe, command| pipe.add_command(command))
                .query(connection.as_mut()),
            Link::Cluster(connection) => commands
                .into_iter()
                .fold(&mut cluster_pipe(), |pipe, command| pipe.add_command(command))
                .query(connection.as_mut()),
        }
    }
}
