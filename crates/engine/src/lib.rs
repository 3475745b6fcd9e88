//! Runs a planned pipeline: the event clock, window state and checkpoints.
//!
//! Sources, sinks, the disk and the wall clock are traits, so a test can replay any failure.

mod checkpoint;
mod clock;
mod dead_letter;
mod error;
mod executor;
mod groups;
mod health;
mod job;
mod operators;
mod reasons;
mod reduce;
mod rows;
mod sink;
mod source;
mod stats;
mod validate;
mod wall;
mod window;

pub use checkpoint::{Directory, Disk};
pub use dead_letter::{
    DEAD_LETTERS, DeadLetter, LostResult, Outcome, dead_letter_schema, to_batch as dead_letter_rows,
};
pub use error::{Error, Fault};
pub use executor::{Admission, Admitted};
pub use health::PipelineHealth;
pub use job::{Arrival, Config, Ending, Input, Job, LookupInput, Output, Recovery, Wiring};
pub use reasons::{REASON_PARTICULARS, Reason, Reasons};
pub use sink::{Changes, Committer, Delivery, Sink, SinkBatch, Stamp, Validator};
pub use source::{
    Bookmark, Decoded, Decoder, Found, Lookup, MAX_RECORD_BYTES, Origin, PartitionEnd, Payload, RawBatch,
    Record, Source, Span, Unreadable,
};
pub use stats::{Counts, Monitor, PartitionStats, Phase, SinkStats, Stats};
pub use validate::validate;
pub use wall::{SystemWall, Wall, format_time};
