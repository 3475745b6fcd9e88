//! The lists in Redis, through which an edit reaches every process.
//!
//! Each edit has a place in one order, so a reader asks only for what is new. The *epoch* is set by
//! whoever has put all of ClickHouse's edits there. Without one, edits may be missing.

use std::time::Duration;

use redis::{Cmd, RedisResult};
use weir_engine::Fault;

use super::edit::Edit;
use crate::redis::{Address, Connection};

/// A server checks no request by a copy that is older, and an edit is answered no sooner. So an edit
/// holds on every server once it has been answered.
pub const COPY_LASTS: Duration = Duration::from_millis(250);

const HEAD: &str = "lists:v1:{lists}:head";
const KEYS: [&str; 3] = [HEAD, "lists:v1:{lists}:order", "lists:v1:{lists}:edits"];
/// Keeps each script short, since Redis does nothing else meanwhile.
const EDITS_PER_SCRIPT: usize = 500;

pub struct SharedLists {
    address: Address,
    connection: Option<Connection>,
    epoch: String,
    place: u64,
}

impl SharedLists {
    /// Touches no service.
    pub fn new(address: Address) -> Self {
        Self { address, connection: None, epoch: String::new(), place: 0 }
    }

    /// Hands over the edits since the last call. Returns whether Redis has all that there are.
    pub fn catch_up(&mut self, mut take: impl FnMut(Vec<Edit>)) -> Result<bool, Fault> {
        loop {
            let mut read = script(include_str!("read.lua"));
            read.arg(&self.epoch).arg(self.place).arg(EDITS_PER_SCRIPT);
            let replies: Vec<(String, u64, u64, Vec<String>)> =
                self.with(|redis| redis.run(vec![read.clone()]))?;
            let Some((epoch, place, last, edits)) = replies.into_iter().next() else { continue };
            let edits: Result<_, _> = edits.iter().map(|edit| serde_json::from_str(edit)).collect();
            take(edits.map_err(|error| {
                Fault::Permanent(format!("a list's entry in Redis is unreadable: {error}"))
            })?);
            (self.epoch, self.place) = (epoch, place);
            if place >= last {
                return Ok(!self.epoch.is_empty());
            }
        }
    }

    pub fn publish(&mut self, edits: &[Edit]) -> Result<(), Fault> {
        self.with(|redis| Self::write(redis, edits))
    }

    /// Writes all of ClickHouse's `edits`, and begins an epoch, in which every reader starts anew.
    pub fn restore(redis: &mut Connection, edits: &[Edit]) -> RedisResult<()> {
        Self::write(redis, edits)?;
        redis
            .run::<()>(vec![redis::cmd("HSET").arg(HEAD).arg("epoch").arg(rand::random::<u64>()).take()])
            .map(drop)
    }

    pub fn have_epoch(redis: &mut Connection) -> RedisResult<bool> {
        let epochs: Vec<Option<String>> =
            redis.run(vec![redis::cmd("HGET").arg(HEAD).arg("epoch").take()])?;
        Ok(epochs.iter().all(Option::is_some))
    }

    fn write(redis: &mut Connection, edits: &[Edit]) -> RedisResult<()> {
        for edits in edits.chunks(EDITS_PER_SCRIPT) {
            let mut write = script(include_str!("write.lua"));
            for edit in edits {
                write.arg(format!("{}:{}", edit.list, edit.value)).arg(serde_json::json!(edit).to_string());
            }
            redis.run::<()>(vec![write])?;
        }
        Ok(())
    }

    /// Repeats `work` on a new connection if the old one turns out to be dead.
    fn with<T>(&mut self, work: impl Fn(&mut Connection) -> RedisResult<T>) -> Result<T, Fault> {
        self.connection.take_if(Connection::is_outdated);
        if let Some(Ok(outcome)) = self.connection.as_mut().map(&work) {
            return Ok(outcome);
        }
        self.connection = None;
        let mut connection = Connection::open(&self.address)?;
        let outcome = work(&mut connection).map_err(|error| self.address.fault(&error))?;
        self.connection = Some(connection);
        Ok(outcome)
    }
}

fn script(source: &str) -> Cmd {
    redis::cmd("EVAL").arg(source).arg(KEYS.len()).arg(&KEYS).take()
}
