//! Runs a check over given requests, in the order of their times and with its state in memory.

mod decisions;
mod replay;
mod restrictions;
mod tables;

pub use replay::Replay;
pub use tables::{optional_tables, request_table};
