//! A connection to one server that gives up at its first timeout.
//!
//! The client's own goes on to wait for each further reply of a pipeline, so a frozen server would
//! hold a thousand commands for a thousand timeouts.

use std::time::Duration;

use redis::cluster::Connect;
use redis::{ConnectionAddr, ConnectionInfo, ConnectionLike, IntoConnectionInfo, RedisResult, Value};

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
pub(super) const REPLY_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Node {
    connection: redis::Connection,
    has_failed: bool,
}

impl Node {
    pub fn open(server: &ConnectionInfo) -> RedisResult<Self> {
        let node = Self::connect(server.clone(), Some(CONNECT_TIMEOUT))?;
        node.set_read_timeout(Some(REPLY_TIMEOUT))?;
        node.set_write_timeout(Some(REPLY_TIMEOUT))?;
        Ok(node)
    }
}

/// Keeps the login, database and TLS of `server`, and its host if the new one is empty.
pub(super) fn moved_to(server: &ConnectionInfo, (new_host, new_port): (String, u16)) -> ConnectionInfo {
    let mut address = server.addr().clone();
    if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } = &mut address {
        if !new_host.is_empty() {
            *host = new_host;
        }
        *port = new_port;
    }
    server.clone().set_addr(address)
}

impl Connect for Node {
    fn connect<T: IntoConnectionInfo>(info: T, timeout: Option<Duration>) -> RedisResult<Self> {
        let node = Self { connection: Connect::connect(info, timeout)?, has_failed: false };
        node.set_read_timeout(timeout)?;
        node.set_write_timeout(timeout)?;
        Ok(node)
    }

    fn send_packed_command(&mut self, commands: &[u8]) -> RedisResult<()> {
        if self.has_failed {
            return Err(std::io::Error::from(std::io::ErrorKind::BrokenPipe).into());
        }
        self.connection.send_packed_command(commands).inspect_err(|_| self.has_failed = true)
    }

    fn recv_response(&mut self) -> RedisResult<Value> {
        self.connection.recv_response().inspect_err(|_| self.has_failed = true)
    }

    fn set_write_timeout(&self, timeout: Option<Duration>) -> RedisResult<()> {
        self.connection.set_write_timeout(timeout)
    }

    fn set_read_timeout(&self, timeout: Option<Duration>) -> RedisResult<()> {
        self.connection.set_read_timeout(timeout)
    }
}

impl ConnectionLike for Node {
    fn req_packed_command(&mut self, command: &[u8]) -> RedisResult<Value> {
        self.send_packed_command(command)?;
        self.recv_response()
    }

    fn req_packed_commands(&mut self, commands: &[u8], skip: usize, count: usize) -> RedisResult<Vec<Value>> {
        self.send_packed_command(commands)?;
        let mut replies: Vec<Value> =
            (0..skip + count).map(|_| self.recv_response()).collect::<Result<_, _>>()?;
        Ok(replies.split_off(skip))
    }

    fn get_db(&self) -> i64 {
        self.connection.get_db()
    }

    fn check_connection(&mut self) -> bool {
        redis::cmd("PING").exec(self).is_ok()
    }

    fn is_open(&self) -> bool {
        !self.has_failed && self.connection.is_open()
    }
}
