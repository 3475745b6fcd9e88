//! Checkpoints: data files that never change, and a series of manifests, of which the last one counts.
//!
//! A manifest is only ever created, never replaced, so of two processes that write the next, one fails.

mod folder;
mod lease;
mod manifest;
mod rows;
mod saved;
mod snapshot;
mod stamp;
mod succession;

pub use folder::Checkpoints;
pub use lease::Lease;
pub use rows::SavedRows;
pub use saved::Checkpoint;
pub use snapshot::Snapshot;
pub use stamp::Stamp;
pub use succession::{Seat, Succession, Vacancy};
