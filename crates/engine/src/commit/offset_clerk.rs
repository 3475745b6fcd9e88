//! The errand that shows lag tools up to which offsets every sink has its results.

use std::sync::Arc;
use std::time::Duration;

use super::crew::{Errand, Turn};
use super::desk::{Desk, Papers};
use super::trail::Offsets;
use crate::error::Error;
use crate::ledger::OffsetLog;

pub(super) struct OffsetClerk {
    desk: Arc<Desk>,
    table: String,
    service: String,
    log: Box<dyn OffsetLog>,
}

impl OffsetClerk {
    pub fn new(desk: Arc<Desk>, table: String, log: Box<dyn OffsetLog>) -> Self {
        Self { desk, service: Self::service_of(&table), table, log }
    }

    pub fn service_of(table: &str) -> String {
        format!("{table} offsets")
    }

    /// The offsets of a source table that are yet to be committed.
    pub fn due(papers: &Papers, table: &str) -> Option<Offsets> {
        let behind = papers.outbox.queues.values().filter(|queue| !queue.is_empty());
        let slowest = behind.map(|queue| &queue.delivered.trail).min_by_key(|trail| trail.number());
        let offsets =
            slowest.unwrap_or(&papers.published.as_ref()?.outbox.trail).last()?.offsets.get(table)?;
        (papers.committed.get(table) != Some(offsets)).then(|| offsets.clone())
    }
}

impl Errand for OffsetClerk {
    fn service(&self) -> &str {
        &self.service
    }

    fn turn(&mut self) -> Result<Turn, Error> {
        let desk = &self.desk;
        let Some(offsets) = Self::due(&desk.papers(), &self.table).filter(|_| desk.lease.left().is_some())
        else {
            return Ok(Turn::Rests(Duration::MAX));
        };
        desk.retries.timed(&self.service, || self.log.commit(&offsets))?;
        desk.papers().committed.insert(self.table.clone(), offsets);
        desk.signals.job.ring();
        Ok(Turn::Worked)
    }
}
