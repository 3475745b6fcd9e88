//! Connects to Redis, finding out by itself whether it is a cluster.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::Duration;

use redis::cluster::{ClusterClient, ClusterConnection, cluster_pipe};
use redis::cluster_routing::Slot;
use redis::{
    Client, Cmd, ConnectionInfo, ErrorKind, FromRedisValue, IntoConnectionInfo, RedisError, RedisResult,
    Value,
};
use weir_engine::Fault;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const REPLY_TIMEOUT: Duration = Duration::from_secs(10);
const SLOTS: usize = 16_384;

/// One or more nodes of a server or cluster. Not `Debug`: it may hold a password.
#[derive(Clone)]
pub struct Address {
    nodes: Vec<ConnectionInfo>,
}

pub struct Connection {
    address: Address,
    link: Link,
}

enum Link {
    Single(Box<redis::Connection>),
    Cluster(Box<ClusterConnection>),
}

impl Address {
    /// Takes URLs separated by commas. Errors never quote them.
    pub fn parse(urls: &str) -> Result<Self, String> {
        let nodes: RedisResult<Vec<_>> =
            urls.split(',').map(|url| url.trim().into_connection_info()).collect();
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
        if key.contains('}') {
            // The key would end its own hash tag early, so a number with its slot stands in.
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

    pub fn connect(&self) -> Result<Connection, Fault> {
        let mut link = self.link_through(&self.nodes[0]);
        for node in &self.nodes[1..] {
            link = link.or_else(|_| self.link_through(node));
        }
        match link {
            Ok(link) => Ok(Connection { address: self.clone(), link }),
            Err(error) => Err(match self.fault(&error) {
                Fault::Transient(cause) => {
                    Fault::Transient(format!("{cause}. Check that it is running, and the setting redis_url"))
                }
                permanent => permanent,
            }),
        }
    }

    fn link_through(&self, node: &ConnectionInfo) -> RedisResult<Link> {
        let mut single = Client::open(node.clone())?.get_connection_with_timeout(CONNECT_TIMEOUT)?;
        single.set_read_timeout(Some(REPLY_TIMEOUT))?;
        single.set_write_timeout(Some(REPLY_TIMEOUT))?;
        // HELLO needs no permission, unlike INFO.
        let hello: HashMap<String, Value> = redis::cmd("HELLO").arg(2).query(&mut single)?;
        let says = |field: &str| {
            hello.get(field).and_then(|value| String::from_redis_value_ref(value).ok()).unwrap_or_default()
        };
        if says("version")
            .split('.')
            .next()
            .and_then(|major| major.parse::<u32>().ok())
            .is_some_and(|major| major < 7)
        {
            return Err((ErrorKind::InvalidClientConfig, "Weir needs Redis 7 or later").into());
        }
        if says("mode") != "cluster" {
            return Ok(Link::Single(Box::new(single)));
        }
        let cluster = ClusterClient::builder(self.nodes.clone())
            .connection_timeout(CONNECT_TIMEOUT)
            .retries(3)
            .build()?
            .get_connection()?;
        cluster.set_read_timeout(Some(REPLY_TIMEOUT))?;
        cluster.set_write_timeout(Some(REPLY_TIMEOUT))?;
        Ok(Link::Cluster(Box::new(cluster)))
    }

    fn fault(&self, error: &RedisError) -> Fault {
        let message = format!("Redis at {}: {error}", self.nodes[0].addr());
        let is_refusal = ["WRONGTYPE", "NOAUTH", "WRONGPASS", "NOPERM", "unknown command"]
            .iter()
            .any(|sign| message.contains(sign));
        if is_refusal
            || error.code() == Some("NOAUTH")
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
        matches!(self.link, Link::Cluster(_))
    }

    /// Sends the commands together and returns their replies. Each may touch one slot only.
    pub fn run<T: FromRedisValue>(&mut self, commands: Vec<Cmd>) -> Result<Vec<T>, Fault> {
        if commands.is_empty() {
            return Ok(Vec::new());
        }
        let replies = match &mut self.link {
            Link::Single(connection) => commands
                .into_iter()
                .fold(&mut redis::pipe(), |pipe, command| pipe.add_command(command))
                .query(connection.as_mut()),
            Link::Cluster(connection) => commands
                .into_iter()
                .fold(&mut cluster_pipe(), |pipe, command| pipe.add_command(command))
                .query(connection.as_mut()),
        };
        replies.map_err(|error| self.address.fault(&error))
    }
}
