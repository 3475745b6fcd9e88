//! What a server says of itself when greeted.

use std::collections::HashMap;

use redis::{Cmd, ErrorKind, FromRedisValue, RedisResult, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Primary,
    Replica,
    /// Any node of a cluster, which names the others.
    ClusterNode,
}

impl Role {
    /// HELLO needs no permission, unlike INFO.
    pub fn question() -> Cmd {
        redis::cmd("HELLO").arg(2).clone()
    }

    /// Fails for a server that Weir cannot use.
    pub fn from_answer(hello: &HashMap<String, Value>) -> RedisResult<Self> {
        let says = |field: &str| {
            hello.get(field).and_then(|value| String::from_redis_value_ref(value).ok()).unwrap_or_default()
        };
        let major = says("version").split('.').next().and_then(|major| major.parse::<u32>().ok());
        if major.is_some_and(|major| major < 7) {
            return Err((ErrorKind::InvalidClientConfig, "Weir needs Redis 7 or later").into());
        }
        match says("mode").as_str() {
            "cluster" => Ok(Self::ClusterNode),
            "sentinel" => {
                let problem = "this is a Sentinel; write its address as redis+sentinel://host:port/service";
                Err((ErrorKind::InvalidClientConfig, problem).into())
            }
            _ if says("role") == "replica" => Ok(Self::Replica),
            _ => Ok(Self::Primary),
        }
    }
}
