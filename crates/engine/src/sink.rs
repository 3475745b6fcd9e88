//! What the engine needs from the systems that it writes to.

use std::collections::BTreeMap;

use datafusion::arrow::record_batch::RecordBatch;
use serde::{Deserialize, Serialize};

use crate::error::Fault;
use crate::source::Bookmark;

/// Finds the rows that a sink could never take, so that they are set aside instead of blocking it.
pub trait Screen: Send {
    fn refusals(&self, rows: &RecordBatch) -> Vec<(usize, String)>;
}

/// Is written to as soon as rows exist. After a fault or a crash it sees rows again, so its
/// writes must be idempotent.
pub trait Sink: Send {
    /// `rows` hold whole windows, oldest first.
    fn write(&mut self, rows: &RecordBatch) -> Result<(), Fault>;

    /// The rows of the last write that the service turned down, for reasons that no screen can see.
    fn take_refusals(&mut self) -> Vec<(usize, String)> {
        Vec::new()
    }
}

/// Takes what a checkpoint holds to one system.
pub trait Courier: Send {
    /// For logs and metrics.
    fn name(&self) -> &str;

    /// Called after each checkpoint is on disk, and with the last one at every start. Rows under a
    /// stamp that was delivered before, wholly or in part, must not be doubled.
    fn deliver(&mut self, delivery: &Delivery) -> Result<(), Fault>;

    /// The rows that the last delivery left out of the parcel for the table `name`, and why.
    fn take_refusals(&mut self) -> Vec<(usize, String)> {
        Vec::new()
    }
}

pub struct Delivery<'a> {
    pub stamp: &'a Stamp,
    /// Always the same for the same stamp, or empty once they are known to have arrived.
    pub parcels: &'a [Parcel],
    /// By source table.
    pub bookmarks: &'a BTreeMap<String, Bookmark>,
}

#[derive(Clone, Debug)]
pub struct Parcel {
    pub table: String,
    pub rows: RecordBatch,
}

/// Names one set of rows for ever.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    /// Drawn at random when the state was first created.
    pub state: String,
    /// Rises by one with each checkpoint that holds rows.
    pub number: u64,
    /// Tells apart two copies of one state that have reached the same number.
    pub nonce: String,
    /// The user has asked this state to replace whichever wrote before.
    pub takes_over: bool,
}

impl Stamp {
    pub(crate) fn first(takes_over: bool) -> Self {
        Self { state: random_id(), number: 0, nonce: random_id(), takes_over }
    }

    pub(crate) fn next(&self) -> Self {
        Self { state: self.state.clone(), number: self.number + 1, nonce: random_id(), takes_over: false }
    }
}

fn random_id() -> String {
    format!("{:016x}", rand::random::<u64>())
}
