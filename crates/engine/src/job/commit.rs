//! The commit protocol: save the state with its results, deliver the results, forget them.
//!
//! The checkpoint on disk is the truth. Rows leave only from a saved checkpoint and under its
//! stamp, so after a crash the same rows are offered under the same stamp, and committers skip
//! what has already arrived. The dead letters of rows that a committer left out take the results' place
//! in the checkpoint, and are delivered in the same way.

use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};
use std::thread::JoinHandle;

use super::retry::RetryPolicy;
use crate::checkpoint::{Checkpoints, Snapshot};
use crate::dead_letter::{self, DEAD_LETTERS, DeadLetter, LostResult};
use crate::error::Error;
use crate::sink::{Committer, Delivery, SinkBatch};

pub(super) struct Checkpointer {
    pub checkpoints: Checkpoints,
    pub committers: Vec<Box<dyn Committer>>,
    pub retries: RetryPolicy,
}

impl Checkpointer {
    fn commit(&mut self, snapshot: &Snapshot) -> Result<(), Error> {
        self.checkpoints.save(snapshot)?;
        self.deliver(&snapshot.batches)?;
        let mut stats = self.retries.monitor.stats();
        (stats.checkpoints, stats.checkpoint_at_ns) =
            (stats.checkpoints + 1, Some(self.retries.wall.now_ns()));
        Ok(())
    }

    pub fn deliver(&mut self, batches: &[SinkBatch]) -> Result<(), Error> {
        let delivery = Delivery {
            stamp: self.checkpoints.stamp(),
            batches,
            bookmarks: &self.checkpoints.progress().bookmarks,
        };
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
            return self.checkpoints.mark_delivered();
        }
        let rows = dead_letter::to_batch(&self.retries.pipeline, &letters)?;
        let batch = SinkBatch { table: DEAD_LETTERS.to_owned(), rows };
        self.checkpoints.replace_outbox(&batch)?;
        self.deliver(&[batch])
    }
}

/// Counts the refused rows as lost rather than written, and returns their letters.
fn set_aside(batch: &SinkBatch, refusals: Vec<(usize, String)>, retries: &RetryPolicy) -> Vec<DeadLetter> {
    let (SinkBatch { table, rows }, count) = (batch, refusals.len() as u64);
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

/// Runs one commit at a time.
pub(super) enum Commits {
    Inline(Box<Checkpointer>),
    Background(Background),
}

pub(super) struct Background {
    snapshots: Option<Sender<Snapshot>>,
    results: Receiver<Result<(), Error>>,
    thread: Option<JoinHandle<()>>,
    busy: bool,
}

impl Commits {
    pub fn start(mut checkpointer: Checkpointer, in_background: bool) -> Result<Self, Error> {
        if !in_background {
            return Ok(Self::Inline(Box::new(checkpointer)));
        }
        let ((snapshots, inbox), (outbox, results)) = (channel::<Snapshot>(), channel());
        let work =
            move || inbox.iter().for_each(|snapshot| drop(outbox.send(checkpointer.commit(&snapshot))));
        let thread = std::thread::Builder::new().name("commit".to_owned()).spawn(work);
        let thread = thread.map_err(|error| Error::Threads(error.to_string()))?;
        Ok(Self::Background(Background {
            snapshots: Some(snapshots),
            results,
            thread: Some(thread),
            busy: false,
        }))
    }

    /// Whether the last commit is over. Fails if it failed.
    pub fn is_ready(&mut self, wait: bool) -> Result<bool, Error> {
        let Self::Background(background @ Background { busy: true, .. }) = self else { return Ok(true) };
        let result = if wait {
            background.results.recv().map_err(TryRecvError::from)
        } else {
            background.results.try_recv()
        };
        match result {
            Ok(result) => {
                background.busy = false;
                result.map(|()| true)
            }
            Err(TryRecvError::Empty) => Ok(false),
            Err(TryRecvError::Disconnected) => Err(Error::Threads("the commit thread has died".to_owned())),
        }
    }

    /// Call only when ready.
    pub fn submit(&mut self, snapshot: Snapshot) -> Result<(), Error> {
        match self {
            Self::Inline(checkpointer) => checkpointer.commit(&snapshot),
            Self::Background(background) => {
                background.busy = true;
                // If the thread is gone, `is_ready` reports it.
                background
                    .snapshots
                    .iter()
                    .zip([snapshot])
                    .for_each(|(sender, snapshot)| drop(sender.send(snapshot)));
                Ok(())
            }
        }
    }
}

/// The state folder stays locked until its last write is over.
impl Drop for Background {
    fn drop(&mut self) {
        self.snapshots = None;
        if let Some(thread) = self.thread.take() {
            drop(thread.join());
        }
    }
}
