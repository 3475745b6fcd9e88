//! Checkpoints: data files that never change, and one manifest that is replaced atomically.

mod folder;
mod lease;
mod manifest;
mod stamp;

pub use folder::{Checkpoints, SinkBatch, Snapshot};
pub use lease::Lease;
pub use stamp::Stamp;
