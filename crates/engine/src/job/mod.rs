//! A running pipeline.

mod intake;
mod rebuild;
mod restore;
mod running;
mod start;

pub use start::Job;
