//! Asks Sentinels which server is the primary.

use std::time::Duration;

use percent_encoding::percent_decode_str;
use redis::cluster::Connect;
use redis::{ConnectionInfo, ErrorKind, IntoConnectionInfo, RedisResult};

use super::node::Node;

const DEFAULT_PORT: u16 = 26_379;
/// Short, since the next Sentinel knows as much.
const TIMEOUT: Duration = Duration::from_secs(1);

pub(super) const SYNTAX: &str = "an address with Sentinel is written \
    redis+sentinel://[user:password@]host:port[,host:port]/service[/database], or rediss+sentinel:// for TLS. \
    It may end in ?sentinel_username=…&sentinel_password=…";

/// Not `Debug`: it may hold passwords.
#[derive(Clone)]
pub(super) struct Sentinels {
    pub nodes: Vec<ConnectionInfo>,
    /// The login, database and TLS of the primary, with the first Sentinel's host and port.
    pub primary: ConnectionInfo,
    service: String,
}

/// A connection to one of them.
pub(super) struct Sentinel {
    node: Node,
    service: String,
}

impl Sentinels {
    /// Takes `redis` or `rediss`, and what follows `+sentinel://`.
    pub fn parse(scheme: &str, rest: &str) -> Option<Self> {
        let decoded = |text| percent_decode_str(text).decode_utf8().ok();
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = rest.split_once('/')?;
        let (login, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        let (service, database) = path.split_once('/').unwrap_or((path, ""));
        let mut nodes = Vec::new();
        for host in hosts.split(',').map(str::trim) {
            let has_port = host.contains(':') && !host.ends_with(']');
            let port = if has_port { String::new() } else { format!(":{DEFAULT_PORT}") };
            let node = format!("{scheme}://{host}{port}").into_connection_info().ok()?;
            let mut settings = node.redis_settings().clone();
            for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
                settings = match parameter.split_once('=')? {
                    ("sentinel_username", name) => settings.set_username(decoded(name)?),
                    ("sentinel_password", password) => settings.set_password(decoded(password)?),
                    _ => return None,
                };
            }
            nodes.push(node.set_redis_settings(settings));
        }
        let first_host = hosts.split(',').next()?.trim();
        let primary = format!("{scheme}://{login}{first_host}/{database}").into_connection_info().ok()?;
        let service = decoded(service).filter(|service| !service.is_empty())?.into_owned();
        Some(Self { nodes, primary, service })
    }

    pub fn connect(&self, node: &ConnectionInfo) -> RedisResult<Sentinel> {
        Ok(Sentinel { node: Node::connect(node.clone(), Some(TIMEOUT))?, service: self.service.clone() })
    }
}

impl Sentinel {
    /// Its host and port.
    pub fn primary(&mut self) -> RedisResult<(String, u16)> {
        let mut question = redis::cmd("SENTINEL");
        let named: Option<_> =
            question.arg("GET-MASTER-ADDR-BY-NAME").arg(&self.service).query(&mut self.node)?;
        let problem = "the Sentinel watches no service of this name";
        named.ok_or_else(|| (ErrorKind::InvalidClientConfig, problem, self.service.clone()).into())
    }
}
