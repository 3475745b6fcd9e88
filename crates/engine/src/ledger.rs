//! What the engine needs from the service that outlives its state.

use std::collections::BTreeMap;

use weir_state::Stamp;

use crate::error::Fault;

/// Holds one short *head* and one *body* for a pipeline, which are replaced together.
pub trait Ledger: Send {
    /// The last that was written. Disturbs no writer.
    fn head(&mut self) -> Result<Option<String>, Fault>;

    /// The head with its body, unless the service has lost that.
    fn entry(&mut self) -> Result<Option<(String, Vec<u8>)>, Fault>;

    /// What a Weir without a ledger left as the stamp of its last delivery.
    fn former_stamp(&mut self) -> Result<Option<Stamp>, Fault>;

    /// Makes all further writes fail for whoever claimed it before, and then returns the head.
    fn claim(&mut self) -> Result<Option<String>, Fault>;

    /// After a failure it may or may not have been written, and must be claimed again.
    fn write(&mut self, head: &str, body: &[u8]) -> Result<(), Fault>;
}

/// Shows others how far a source has been read. Recovery never reads it.
pub trait OffsetLog: Send {
    /// Takes the next offset of each partition.
    fn commit(&mut self, offsets: &BTreeMap<i32, i64>) -> Result<(), Fault>;
}
