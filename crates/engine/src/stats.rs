//! What a running job shows of itself.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::reasons::Reasons;

/// Shared between a job and whoever watches or stops it.
#[derive(Default)]
pub struct Monitor {
    stats: Mutex<Stats>,
    stopping: AtomicBool,
}

#[derive(Clone, Debug, Default)]
pub struct Stats {
    pub phase: Phase,
    /// By source table, since this process started.
    pub records: BTreeMap<String, Counts>,
    pub first_rejection: BTreeMap<String, String>,
    /// Why records were rejected or late, by source table.
    pub reasons: BTreeMap<String, Reasons>,
    /// Rows by sink table.
    pub results: BTreeMap<String, u64>,
    /// Result rows that could not be computed or written, and went to the dead letters.
    pub lost_results: u64,
    pub lost_reasons: Reasons,
    pub partitions: BTreeMap<(String, i32), PartitionStats>,
    pub clock_ns: Option<i64>,
    pub watermark_ns: Option<i64>,
    /// Rows that reached a window after it had closed, and counted there. One record may reach several.
    pub revising_rows: u64,
    /// In memory.
    pub state_bytes: usize,
    /// Some of it may be in memory too.
    pub state_disk_bytes: usize,
    pub checkpoints: u64,
    /// When the checkpoint on disk was last known to be complete and delivered.
    pub checkpoint_at_ns: Option<i64>,
    pub services: BTreeMap<String, SinkStats>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Starting,
    Rebuilding,
    Running,
    Ended,
    Failed(String),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub read: u64,
    pub accepted: u64,
    pub late: u64,
    pub rejected: u64,
    pub tombstones: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct PartitionStats {
    pub lag: Option<i64>,
    pub watermark_ns: Option<i64>,
    pub idle: bool,
    /// Its rows are dated too far in the past to hold the clock.
    pub lagging: bool,
    pub paused: bool,
    pub holds_clock: bool,
}

#[derive(Clone, Debug, Default)]
pub struct SinkStats {
    pub writes: u64,
    pub busy: Duration,
    pub retries: u64,
    /// Why the job is waiting for it right now.
    pub down: Option<String>,
}

impl Monitor {
    pub fn stats(&self) -> MutexGuard<'_, Stats> {
        self.stats.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Asks the job to take a checkpoint and return.
    pub fn stop(&self) {
        self.stopping.store(true, Ordering::Relaxed);
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }
}

impl Counts {
    pub fn set_aside(self) -> u64 {
        self.rejected + self.late
    }

    /// Over half, tombstones apart.
    pub fn is_mostly_set_aside(self) -> bool {
        self.set_aside() > self.accepted
    }

    pub fn is_all_rejected(self) -> bool {
        self.rejected > 0 && self.accepted + self.late == 0
    }
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, more: Self) {
        self.read += more.read;
        self.accepted += more.accepted;
        self.late += more.late;
        self.rejected += more.rejected;
        self.tombstones += more.tombstones;
    }
}
