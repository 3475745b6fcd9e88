//! Serves the project's checks.
//!
//! Requests that wait at the same time are decided together: their SQL is computed for all at once, and
//! one script in Redis reads, decides and records each in turn.

mod batch;
mod claims_v1;
mod log;
mod metrics;
mod script;
mod served;
mod wire;

pub use claims_v1::REWARD;
pub use served::{Checks, Verdict};
