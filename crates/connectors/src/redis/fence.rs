//! Keeps a write from taking effect after its lease has lapsed.
//!
//! A process can be frozen between looking at its lease and sending. So each script carries the end of
//! the lease by the server's own clock, and the server turns it down if it comes later.

use std::time::{Duration, Instant};

use redis::{Cmd, RedisResult};
use weir_engine::{Fault, Lease, lease_left};

use super::address::Address;
use super::connection::Connection;
use super::shards::Shards;

/// Like all keys that a sink keeps for itself, it is under `lifted:`, which every sink may write to.
const CLOCK_KEY: &str = "lifted:clock:v1";
/// Clocks drift and are set.
const READING_LASTS: Duration = Duration::from_secs(1);

/// In epoch milliseconds by a server's clock. None for a write that needs no lease.
pub(super) type Deadline = Option<i64>;

/// A script behind `fence.lua`.
pub(super) struct Fenced(String);

impl Fenced {
    pub fn new(script: &str) -> Self {
        // Without comments and indentation, since a cluster is sent it once for each slot.
        let lines = include_str!("fence.lua").lines().chain(script.lines()).map(str::trim_start);
        Self(Vec::from_iter(lines.filter(|line| !line.starts_with("--"))).join("\n"))
    }

    /// The script's own arguments go after it.
    pub fn command(&self, keys: &[String], deadline: Deadline) -> Cmd {
        let clock_key = Address::key_beside(CLOCK_KEY, keys.first().map_or("", String::as_str));
        let mut command = redis::cmd("EVAL");
        command.arg(&self.0).arg(1 + keys.len()).arg(clock_key).arg(keys);
        command.arg(deadline.map_or_else(String::new, |deadline_ms| deadline_ms.to_string()));
        command
    }
}

/// What the clock of each shard has reached at least.
pub(super) struct Clocks {
    readings_ms: Vec<i64>,
    /// Taken after the replies had come, so that a delay can only make a deadline earlier.
    read_at: Instant,
}

impl Clocks {
    pub fn read(connection: &mut Connection, shards: &Shards) -> RedisResult<Self> {
        let script = Fenced::new("return server_time()");
        let commands = shards.key_on_each(CLOCK_KEY).into_iter().map(|key| script.command(&[key], None));
        let readings_ms = connection.run(commands.collect())?;
        Ok(Self { readings_ms, read_at: Instant::now() })
    }

    pub fn are_fresh(&self) -> bool {
        self.read_at.elapsed() < READING_LASTS
    }

    /// By shard.
    pub fn deadlines(&self, lease: &Lease) -> Result<Vec<Deadline>, Fault> {
        // In this order, a freeze between the two shortens the sum.
        let since_reading = self.read_at.elapsed();
        let ahead_ms =
            since_reading.saturating_add(lease_left(lease)?).as_millis().min(u32::MAX.into()) as i64;
        Ok(self.readings_ms.iter().map(|reading_ms| Some(reading_ms + ahead_ms)).collect())
    }
}
