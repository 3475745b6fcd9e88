//! Puts lists, lifts, restrictions and breakers back when Redis has lost them.
//!
//! Lists and lifts come first, so that no pipeline writes a lifted restriction again. Then the pipelines get their
//! turn, since only they know the alerts that have yet to reach ClickHouse. ClickHouse gives the rest.
//! Only then is a slot marked, and until then no request trusts it.

mod history;
mod slots;

use std::sync::Arc;
use std::time::{Duration, Instant};

use redis::{RedisError, RedisResult};
use tokio::runtime::{Builder, Runtime};
use weir_connectors::lists::{Edit, LATEST_EDITS, Lists, SharedLists};
use weir_connectors::redis::{Address, Connection};

use self::slots::{Unrestored, sample_states, sees_replication};
use crate::config::Config;
use crate::error::FaultLog;
use crate::store::{ClickHouse, Progress, Redis};

/// What the keys of restrictions and breakers start with.
const FAMILIES: [&str; 2] = ["restrict", "breaker"];
const REQUEST_LASTS_S: u64 = 3600;
const LOOK_PAUSE: Duration = Duration::from_millis(500);
/// A running pipeline looks at Redis every second, and leaves a note once it is refilling.
const TIME_TO_NOTICE: Duration = Duration::from_secs(2);
const LONGEST_REFILL: Duration = Duration::from_secs(60);
/// Its queries read every alert, and no request can go on without them.
const LEAST_QUERY_TIME: Duration = Duration::from_secs(30);
const REFILL_PAUSE: Duration = Duration::from_millis(50);
/// Between tries at ClickHouse while requests go on without it.
const ASSUMED_PAUSE: Duration = Duration::from_secs(15);

pub struct Restorer {
    redis: Arc<Redis>,
    lists: Arc<Lists>,
    clickhouse: ClickHouse,
    /// Its own, since that of the requests may shut down in the middle of a query.
    runtime: Runtime,
    /// How long requests wait for ClickHouse when no loss is certain.
    longest_wait: Duration,
    has_seen_restored: bool,
    /// When this server found the slots that it is restoring.
    found_at: Option<Instant>,
    tried_at: Instant,
    faults: FaultLog,
}

enum Obstacle {
    Redis(RedisError),
    ClickHouse,
}

impl Restorer {
    pub fn new(redis: Arc<Redis>, lists: Arc<Lists>, config: &Config) -> std::io::Result<Self> {
        Ok(Self {
            redis,
            lists,
            clickhouse: ClickHouse::new(config.clickhouse.clone(), config.query_time.max(LEAST_QUERY_TIME)),
            runtime: Builder::new_multi_thread()
                .worker_threads(1)
                .thread_name("restore")
                .enable_all()
                .build()?,
            longest_wait: config.restore_wait,
            has_seen_restored: false,
            found_at: None,
            tried_at: Instant::now(),
            faults: FaultLog::default(),
        })
    }

    /// Blocks its thread until `is_stopping`.
    pub fn run(mut self, is_stopping: impl Fn() -> bool) {
        while !is_stopping() {
            let address = self.redis.address.clone();
            let watched = Connection::open_to_write(&address).and_then(|connection| {
                self.watch(connection, &is_stopping).map_err(|error| address.fault(&error))
            });
            if let Err(fault) = watched {
                self.faults.warn(fault);
                std::thread::sleep(LOOK_PAUSE);
            }
        }
    }

    /// Returns when Sentinel names another primary.
    fn watch(&mut self, mut connection: Connection, is_stopping: impl Fn() -> bool) -> RedisResult<()> {
        // Requests may still be going to a server that has been replaced.
        self.redis.disconnect();
        if !sees_replication(&mut connection)? {
            self.faults.warn(
                "the Redis user may not run INFO or WAIT in a script, so checks do not wait for replicas, and a \
                 failover may go unnoticed. Add +info +wait to its permissions",
            );
        }
        let mut is_alarmed = false;
        while !is_stopping() && !connection.is_outdated() {
            self.look(&mut connection, is_alarmed)?;
            is_alarmed = self.redis.gate.await_alarm(LOOK_PAUSE);
        }
        Ok(())
    }

    fn look(&mut self, connection: &mut Connection, is_alarmed: bool) -> RedisResult<()> {
        let shards = connection.shards()?;
        let states = sample_states(connection, &shards)?;
        self.has_seen_restored |= states.iter().any(|state| state == "restored");
        let may_rest = self.tried_at.elapsed() < ASSUMED_PAUSE;
        let is_settled = |state: &String| state == "restored" || state == "assumed" && may_rest;
        let has_lists = self.lists.declared().is_empty() || SharedLists::have_epoch(connection)?;
        if !is_alarmed && has_lists && self.found_at.is_none() && states.iter().all(is_settled) {
            self.redis.gate.report(Progress::Done);
            return Ok(());
        }
        let slots = Unrestored::find(connection, &shards, self.has_seen_restored)?;
        let is_holding_requests =
            !has_lists || ["emptied", "unknown", "replaced"].iter().any(|state| slots.any_is(state));
        if is_holding_requests && self.found_at.is_none() {
            tracing::info!(
                "Redis is new, or may have lost data; restoring restrictions, lifts, breakers and lists"
            );
            self.found_at = Some(Instant::now());
            self.redis.gate.report(Progress::Restoring);
        }
        let outcome = if slots.is_empty() && has_lists { Ok(()) } else { self.restore(connection, &slots) };
        self.tried_at = Instant::now();
        match outcome {
            Ok(()) => self.has_seen_restored = true,
            Err(Obstacle::Redis(error)) => return Err(error),
            Err(Obstacle::ClickHouse) if !is_holding_requests => {}
            Err(Obstacle::ClickHouse) if self.must_wait(&slots) => {
                self.redis.gate.report(Progress::WaitingForClickHouse);
                std::thread::sleep(LOOK_PAUSE);
                return Ok(());
            }
            Err(Obstacle::ClickHouse) => {
                self.restore_lists(connection, Vec::new())?;
                await_pipelines(connection, self.found_at.unwrap_or(self.tried_at))?;
                slots.finish(connection, "assumed")?;
                tracing::warn!(
                    "ClickHouse cannot be read, so Redis is used as it is until it can be restored"
                );
            }
        }
        self.found_at = None;
        self.redis.gate.report(Progress::Done);
        Ok(())
    }

    fn restore_lists(&self, connection: &mut Connection, edits: Vec<Edit>) -> RedisResult<()> {
        if !self.lists.declared().is_empty() {
            SharedLists::restore(connection, &edits)?;
            self.lists.merge(edits);
        }
        Ok(())
    }

    fn must_wait(&self, slots: &Unrestored) -> bool {
        slots.any_is("emptied")
            || self.found_at.is_some_and(|found_at| found_at.elapsed() < self.longest_wait)
    }

    fn restore(&self, connection: &mut Connection, slots: &Unrestored) -> Result<(), Obstacle> {
        let began_at = Instant::now();
        let edits = self.runtime.block_on(self.clickhouse.select_if_migrated(LATEST_EDITS));
        self.restore_lists(connection, edits.map_err(|_| Obstacle::ClickHouse)?).map_err(Obstacle::Redis)?;
        if slots.is_empty() {
            return Ok(());
        }
        let lifts =
            self.runtime.block_on(history::lifts(&self.clickhouse)).map_err(|_| Obstacle::ClickHouse)?;
        self.redis.gate.report(if self.found_at.is_some() { Progress::Restoring } else { Progress::Done });
        let mut lost_at = began_at;
        if slots.lift(connection, &lifts).map_err(Obstacle::Redis)? {
            // A lifted restriction may have kept out a later, shorter one that only its pipeline knows.
            ask_pipelines_to_refill(connection).map_err(Obstacle::Redis)?;
            lost_at = Instant::now();
        }
        await_pipelines(connection, lost_at).map_err(Obstacle::Redis)?;
        let holds = self
            .runtime
            .block_on(history::holds(&self.clickhouse, &self.lists))
            .map_err(|_| Obstacle::ClickHouse)?;
        slots.hold(connection, &holds).map_err(Obstacle::Redis)?;
        slots.finish(connection, "restored").map_err(Obstacle::Redis)?;
        let (seconds, holds, lifts) = (began_at.elapsed().as_secs_f64(), holds.len(), lifts.len());
        tracing::info!(
            "restored Redis in {seconds:.1} s, from {holds} restrictions and breakers and {lifts} lifts"
        );
        Ok(())
    }
}

fn ask_pipelines_to_refill(connection: &mut Connection) -> RedisResult<()> {
    let ask = |family| {
        let mut set = redis::cmd("SET");
        set.arg(Address::refill_request(family))
            .arg(rand::random::<u64>())
            .arg("EX")
            .arg(REQUEST_LASTS_S)
            .take()
    };
    connection.run::<()>(FAMILIES.map(ask).into()).map(drop)
}

/// A pipeline that is down leaves no note, and is not waited for.
fn await_pipelines(connection: &mut Connection, since: Instant) -> RedisResult<()> {
    std::thread::sleep(TIME_TO_NOTICE.saturating_sub(since.elapsed()));
    let exists = |family| redis::cmd("EXISTS").arg(Address::refill_marker(family)).take();
    let deadline = Instant::now() + LONGEST_REFILL;
    while Instant::now() < deadline && connection.run(FAMILIES.map(exists).into())?.contains(&true) {
        std::thread::sleep(REFILL_PAUSE);
    }
    Ok(())
}
