//! Keeps a pipeline's copy of the lists up to date. While the services are down, the copy stands.

use std::sync::atomic::Ordering;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use weir_engine::Fault;

use super::edit::Edit;
use super::entries::Lists;
use super::history::History;
use super::shared::SharedLists;
use crate::{clickhouse, redis};

const PAUSE: Duration = Duration::from_secs(1);
const HISTORY_PAUSE: Duration = Duration::from_secs(30);
/// A pipeline that needs the lists only to spare people starts without them after this long.
const PATIENCE: Duration = Duration::from_secs(3);

/// Not `Debug`: the addresses may hold passwords.
#[derive(Clone, Default)]
pub struct ListServices {
    pub redis_url: String,
    pub clickhouse_url: String,
}

impl ListServices {
    pub fn shared(&self) -> Result<SharedLists, Fault> {
        let address = redis::Address::parse(&self.redis_url);
        Ok(SharedLists::new(address.map_err(|problem| Fault::Permanent(format!("redis_url: {problem}")))?))
    }

    pub fn history(&self) -> Result<History, Fault> {
        let address = clickhouse::Address::parse(&self.clickhouse_url);
        History::new(&address.map_err(|problem| Fault::Permanent(format!("clickhouse_url: {problem}")))?)
    }
}

/// Goes on for as long as `lists` are in use. Fails if SQL calls `listed`, and no service has the lists.
pub fn follow(lists: &Arc<Lists>, services: &ListServices) -> Result<(), Fault> {
    if lists.is_followed.swap(true, Ordering::Relaxed) {
        return Ok(());
    }
    let (sender, first_reading) = channel();
    let follower = Follower { lists: Arc::downgrade(lists), services: services.clone() };
    let started = std::thread::Builder::new().name("lists".to_owned()).spawn(move || follower.run(&sender));
    started.map_err(|error| Fault::Permanent(format!("cannot start a thread: {error}")))?;
    let patience = if lists.are_called() { Duration::MAX } else { PATIENCE };
    match first_reading.recv_timeout(patience).unwrap_or(Err("no service has answered yet".to_owned())) {
        Ok(()) => {}
        Err(cause) if lists.are_called() => {
            lists.is_followed.store(false, Ordering::Relaxed);
            return Err(Fault::Transient(format!("cannot read the lists: {cause}")));
        }
        Err(cause) => tracing::warn!(cause, "the allow lists spare no one until they can be read"),
    }
    Ok(())
}

struct Follower {
    lists: Weak<Lists>,
    services: ListServices,
}

impl Follower {
    fn run(&self, readings: &Sender<Result<(), String>>) {
        let mut shared = self.services.shared();
        let (mut is_complete, mut history_due, mut has_warned) = (false, Instant::now(), false);
        while let Some(lists) = self.lists.upgrade() {
            let in_redis = shared.as_mut().map_err(|fault| fault.clone());
            let in_redis = in_redis.and_then(|shared| shared.catch_up(|edits| merge_needed(&lists, edits)));
            is_complete |= matches!(in_redis, Ok(true));
            let mut outcome = Ok(());
            if !is_complete && Instant::now() >= history_due {
                outcome = self
                    .services
                    .history()
                    .and_then(|history| history.latest())
                    .map(|edits| merge_needed(&lists, edits));
                (is_complete, history_due) = (outcome.is_ok(), Instant::now() + HISTORY_PAUSE);
            }
            if let Err(cause) = &in_redis
                && !has_warned
            {
                tracing::warn!(%cause, "edits of the lists do not reach this pipeline for now");
            }
            has_warned = in_redis.is_err();
            // Only the first is waited for.
            let _ = readings.send(outcome.map_err(|fault| fault.to_string()));
            if !is_complete && lists.are_called() {
                return;
            }
            drop(lists);
            std::thread::sleep(PAUSE);
        }
    }
}

/// A long deny list costs no memory in a pipeline that does not read it.
fn merge_needed(lists: &Lists, mut edits: Vec<Edit>) {
    let called = lists.called().clone();
    edits.retain(|edit| called.contains(&edit.list) || lists.find(&edit.list).is_ok_and(|list| list.allows));
    lists.merge(edits);
}
