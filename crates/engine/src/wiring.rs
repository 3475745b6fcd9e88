//! How a job is set up and connected.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use weir_state::Disk;

use crate::error::Fault;
use crate::ledger::{Ledger, OffsetLog};
use crate::mirror::Mirror;
use crate::sink::{Amender, Committer, Sink, Validator};
use crate::source::{Decoder, Lookup, Source};
use crate::stats::Monitor;
use crate::wall::Wall;

#[derive(Clone, Debug)]
pub struct Config {
    pub name: String,
    pub threads: usize,
    pub arrival: Arrival,
    pub recovery: Recovery,
    /// For state and the work on it. State that does not fit goes to disk.
    pub memory_limit_bytes: usize,
    /// Seeds the hashes of keys, unless the state has a seed already. No producer should know it.
    pub key_seed: u64,
    /// With this much on disk that sinks have yet to take, the job waits for them.
    pub outbox_limit_bytes: usize,
    /// Whether results are given that a rebuild could not find all rows for.
    pub publishes_incomplete: bool,
    pub checkpoint_interval: Duration,
    /// Off, the job waits for each checkpoint, which makes a simulation repeatable.
    pub checkpoint_in_background: bool,
}

/// How rows arrive, which decides how the clock moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    /// Topics without end.
    Live,
    /// Topics up to their present ends, after which every window closes.
    UntilCaughtUp,
    /// Files whose rows count in any order. No window closes before they end.
    Complete,
    /// Files under the live rules, as if each row came alone.
    RowByRow,
}

/// What to do with saved state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recovery {
    /// Carry on from it, or stop if it does not fit.
    Resume,
    /// Carry on from it, and fill the windows it does not fit by reading their rows again.
    Rebuild,
    /// Discard it.
    StartOver,
}

pub struct Wiring {
    /// One for each of the pipeline's sources.
    pub inputs: Vec<Input>,
    /// One for each of the pipeline's lookup tables.
    pub lookups: Vec<LookupInput>,
    /// One for each of the pipeline's sinks.
    pub outputs: Vec<Output>,
    pub dead_letters: Output,
    /// None to run without checkpoints, in which case every output must be direct.
    pub storage: Option<Storage>,
    pub wall: Arc<dyn Wall>,
    pub monitor: Arc<Monitor>,
}

/// What a job needs to be saved, and to be rebuilt.
pub struct Storage {
    pub disk: Box<dyn Disk>,
    pub ledger: Box<dyn Ledger>,
    /// By source table.
    pub offset_logs: BTreeMap<String, Box<dyn OffsetLog>>,
    /// Connects the sources once more, to read old rows while new ones flow.
    pub other_inputs: Box<dyn FnMut() -> Result<Vec<Input>, Fault> + Send>,
    pub await_sinks: AwaitSinks,
}

/// Fails if some sink could not be reached. A live pipeline that has run before does not ask.
pub type AwaitSinks = Box<dyn FnMut() -> Result<(), Fault> + Send>;

pub struct Input {
    pub source: Box<dyn Source>,
    pub decoder: Box<dyn Decoder>,
    /// How long a partition that is read to its end must be silent to stop holding the clock.
    pub idle_after: Option<Duration>,
}

pub struct LookupInput {
    pub lookup: Box<dyn Lookup>,
    pub decoder: Box<dyn Decoder>,
}

pub struct Output {
    pub amender: Option<Box<dyn Amender>>,
    pub validator: Option<Box<dyn Validator>>,
    pub destination: Destination,
}

impl Output {
    /// Takes any row as it is.
    pub fn to(destination: Destination) -> Self {
        Self { amender: None, validator: None, destination }
    }
}

pub enum Destination {
    /// The job itself writes to it, and waits for it.
    Direct(Box<dyn Sink>),
    /// It gets its rows from the outbox, like the next.
    Committed(Box<dyn Committer>),
    Mirrored(Box<dyn Mirror>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The input ended and every window closed.
    Finished,
    /// An earlier run had finished this state.
    AlreadyFinished,
    /// Stopped on request. The next run carries on.
    Stopped,
}
