//! The server's copy of the lists, which it brings up to date as requests need it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use serde_json::Value;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout};
use weir_connectors::lists::{COPY_LASTS, Edit, Lists, SharedLists};
use weir_connectors::redis::Address;
use weir_engine::Fault;

use super::link::PATIENCE;
use super::query::{Part, Query};
use super::redis::UNAVAILABLE;
use super::row::Row;
use crate::error::{FaultLog, Refusal, Result};
use crate::time;

pub struct ListCopy {
    pub lists: Arc<Lists>,
    /// None in the demo, where this copy is all there is.
    shared: Option<Arc<Shared>>,
}

struct Shared {
    address: Address,
    reader: Arc<tokio::sync::Mutex<SharedLists>>,
    /// When the last reading began.
    read_at: Mutex<Option<Instant>>,
    has_been_complete: AtomicBool,
    faults: FaultLog,
}

impl ListCopy {
    pub fn new(lists: Arc<Lists>, redis: Option<&Address>) -> Self {
        let shared = redis.filter(|_| !lists.declared().is_empty()).map(|address| Shared {
            address: address.clone(),
            reader: Arc::new(SharedLists::new(address.clone()).into()),
            read_at: Mutex::default(),
            has_been_complete: AtomicBool::default(),
            faults: FaultLog::default(),
        });
        Self { lists, shared: shared.map(Arc::new) }
    }

    /// Afterwards the copy has every edit that had been answered before. Says false if Redis has yet to be
    /// given the lists.
    pub async fn refresh(&self) -> Result<bool> {
        self.read_since(Instant::now().checked_sub(COPY_LASTS)).await
    }

    /// The same for edits that are still under way.
    pub async fn catch_up(&self) -> Result<bool> {
        self.read_since(Some(Instant::now())).await
    }

    /// Returns once they hold on every server.
    pub async fn publish(&self, edits: Vec<Edit>) -> Result<()> {
        let Some(shared) = self.shared.clone() else {
            self.lists.merge(edits);
            return Ok(());
        };
        let address = shared.address.clone();
        shared.outcome(spawn_blocking(move || SharedLists::new(address).publish(&edits)).await.ok())?;
        tokio::time::sleep(COPY_LASTS).await;
        Ok(())
    }

    /// Live entries by value, and one more than the limit if there are as many.
    pub(super) fn rows(&self, query: &Query) -> Vec<Row> {
        let after = query.after.as_ref().and_then(|after| match after.position.identity.first()? {
            Part::Text(value) => Some(value.as_str()),
            Part::Integer(_) => None,
        });
        let range = query.offset..query.offset + query.limit + 1;
        let row = |edit: Edit| {
            let Value::Object(mut row) = edit.row() else { return Row::new() };
            row.retain(|name, _| query.dataset.columns.iter().any(|column| column.name == *name));
            row
        };
        self.lists.page(&query.dataset.name, after, range, matcher(query)).into_iter().map(row).collect()
    }

    pub(super) fn count(&self, query: &Query) -> u64 {
        self.lists.count(&query.dataset.name, matcher(query)) as u64
    }

    async fn read_since(&self, since: Option<Instant>) -> Result<bool> {
        let Some(shared) = &self.shared else { return Ok(true) };
        if !shared.was_read_since(since) {
            let read = timeout(PATIENCE, Arc::clone(shared).read(Arc::clone(&self.lists), since)).await;
            shared.outcome(read.ok().flatten())?;
        }
        Ok(shared.has_been_complete.load(Ordering::Acquire))
    }
}

impl Shared {
    fn was_read_since(&self, since: Option<Instant>) -> bool {
        let read_at = *self.read_at.lock().unwrap_or_else(PoisonError::into_inner);
        read_at.is_some() && read_at >= since
    }

    async fn read(self: Arc<Self>, lists: Arc<Lists>, since: Option<Instant>) -> Option<Result<(), Fault>> {
        let mut reader = Arc::clone(&self.reader).lock_owned().await;
        if self.was_read_since(since) {
            return Some(Ok(()));
        }
        let began_at = Instant::now();
        let read = move || {
            self.has_been_complete.fetch_or(reader.catch_up(|edits| lists.merge(edits))?, Ordering::Release);
            *self.read_at.lock().unwrap_or_else(PoisonError::into_inner) = Some(began_at);
            Ok(())
        };
        spawn_blocking(read).await.ok()
    }

    /// None stands for no answer in time.
    fn outcome(&self, outcome: Option<Result<(), Fault>>) -> Result<()> {
        let silent = || self.address.fault(&std::io::Error::from(std::io::ErrorKind::TimedOut).into());
        outcome.unwrap_or_else(|| Err(silent())).map_err(|fault| {
            self.faults.warn(format_args!("cannot reach the lists: {fault}"));
            Refusal::unavailable(UNAVAILABLE)
        })
    }
}

fn matcher(query: &Query) -> impl Fn(&Edit) -> bool {
    let (now_ms, part) = (time::now_ms(), query.search.as_ref().map(|search| search.text.to_lowercase()));
    move |edit| {
        edit.holds_at(now_ms) && part.as_ref().is_none_or(|part| edit.value.to_lowercase().contains(part))
    }
}
