//! Asks Sentinels which server is the primary.

use std::time::{Duration, Instant};

use percent_encoding::percent_decode_str;
use redis::cluster::Connect;
use redis::{ConnectionInfo, ErrorKind, IntoConnectionInfo, RedisResult};

use super::node::{Node, moved_to};

const DEFAULT_PORT: u16 = 26_379;
/// Short, since the next Sentinel knows as much.
const TIMEOUT: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(400);
/// After none has answered, since each try may take a timeout.
const LONG_PAUSE: Duration = Duration::from_secs(10);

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

/// The primary that a Sentinel has named, and the connection to that Sentinel.
pub(super) struct Followed {
    sentinels: Sentinels,
    sentinel: Node,
    primary: (String, u16),
    ask_at: Instant,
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

    pub fn ask(&self, node: &ConnectionInfo) -> RedisResult<Followed> {
        let mut sentinel = Node::connect(node.clone(), Some(TIMEOUT))?;
        let primary = self.primary_by(&mut sentinel)?;
        Ok(Followed { sentinels: self.clone(), sentinel, primary, ask_at: Instant::now() + PAUSE })
    }

    /// Its host and port.
    fn primary_by(&self, sentinel: &mut Node) -> RedisResult<(String, u16)> {
        let mut question = redis::cmd("SENTINEL");
        let named: Option<_> = question.arg("GET-MASTER-ADDR-BY-NAME").arg(&self.service).query(sentinel)?;
        let problem = "the Sentinel watches no service of this name";
        named.ok_or_else(|| (ErrorKind::InvalidClientConfig, problem, self.service.clone()).into())
    }
}

impl Followed {
    pub fn server(&self) -> ConnectionInfo {
        moved_to(&self.sentinels.primary, self.primary.clone())
    }

    /// Whether another primary is named by now. If no Sentinel answers, the old one stays.
    pub fn has_moved(&mut self) -> bool {
        if Instant::now() < self.ask_at {
            return false;
        }
        let named = self.sentinels.primary_by(&mut self.sentinel).ok().or_else(|| {
            let other = self.sentinels.nodes.iter().find_map(|node| self.sentinels.ask(node).ok())?;
            self.sentinel = other.sentinel;
            Some(other.primary)
        });
        self.ask_at = Instant::now() + if named.is_some() { PAUSE } else { LONG_PAUSE };
        named.is_some_and(|named| named != self.primary)
    }
}
