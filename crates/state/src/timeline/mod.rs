//! State that is read by time: rows that wait for the clock, timers, and recent results.

mod chunk;
mod list;

pub use chunk::Size;
pub use list::Timeline;
