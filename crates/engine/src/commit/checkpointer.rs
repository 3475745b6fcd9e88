//! The commit protocol: save the state with its results, deliver the results, forget them.
//!
//! The checkpoint on disk is the truth. Rows leave only from a saved checkpoint and under its
//! stamp, so after a crash the same rows are offered under the same stamp, and committers skip
//! what has already arrived. The dead letters of rows that a committer left out take the results' place
//! in the checkpoint, and are delivered in the same way.

use std::collections::BTreeMap;

use weir_state::{Checkpoints, SinkBatch, Snapshot};

use crate::dead_letter::{self, DEAD_LETTERS, DeadLetter, LostResult};
use crate::error::Error;
use crate::retry::RetryPolicy;
use crate::sink::{Changes, Committer, Delivery};
use crate::source::Bookmark;

pub(crate) struct Checkpointer {
    pub checkpoints: Checkpoints,
    pub committers: Vec<Box<dyn Committer>>,
    pub retries: RetryPolicy,
}

/// A snapshot, and how far its sources had been read, by table.
pub(crate) struct Commit {
    pub snapshot: Snapshot,
    pub bookmarks: BTreeMap<String, Bookmark>,
}

impl Checkpointer {
    pub(super) fn commit(&mut self, commit: Commit) -> Result<(), Error> {
        let outbox = self.checkpoints.save(commit.snapshot)?;
        self.deliver(&outbox, &commit.bookmarks)?;
        let mut stats = self.retries.monitor.stats();
        stats.checkpoints += 1;
        stats.checkpoint_at_ns = Some(self.retries.wall.now_ns());
        Ok(())
    }

    pub fn deliver(
        &mut self,
        batches: &[SinkBatch],
        bookmarks: &BTreeMap<String, Bookmark>,
    ) -> Result<(), Error> {
        let delivery = Delivery { stamp: self.checkpoints.stamp(), batches, bookmarks };
        let mut letters = Vec::new();
        for committer in &mut self.committers {
            let name = committer.name().to_owned();
            self.retries.retry(&name, || committer.deliver(&delivery))?;
            let refusals = committer.take_refusals();
            if let Some(batch) = batches.iter().find(|batch| batch.table == name && !refusals.is_empty()) {
                letters.extend(set_aside(batch, refusals, &self.retries));
            }
        }
        if letters.is_empty() {
            return Ok(self.checkpoints.mark_delivered()?);
        }
        let rows = dead_letter::to_batch(&self.retries.pipeline, &letters)?;
        let outbox = [SinkBatch { table: DEAD_LETTERS.to_owned(), rows }];
        self.checkpoints.replace_outbox(&outbox)?;
        self.deliver(&outbox, bookmarks)
    }
}

/// Counts the refused rows as lost rather than written, and returns their letters.
fn set_aside(batch: &SinkBatch, refusals: Vec<(usize, String)>, retries: &RetryPolicy) -> Vec<DeadLetter> {
    let table = &batch.table;
    let rows = Changes::of(&batch.rows).rows;
    let count = refusals.len() as u64;
    tracing::warn!(pipeline = retries.pipeline, sink = table, rows = count, "set rows aside");
    let mut stats = retries.monitor.stats();
    stats.lost_results += count;
    refusals.iter().for_each(|(_, reason)| stats.lost_reasons.add(reason, 1));
    stats.results.entry(table.clone()).and_modify(|written| *written = written.saturating_sub(count));
    let names = Vec::from_iter(rows.schema_ref().fields().iter().map(|field| field.name().clone()));
    let letter =
        |(row, reason)| DeadLetter::for_result(&LostResult::new(table, reason, &names, rows.columns(), row));
    refusals.into_iter().map(letter).collect()
}
