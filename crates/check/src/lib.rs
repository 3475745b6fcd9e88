//! Decides requests by a planned check.
//!
//! All that depends on the request alone is computed here, for many requests at once. What is left of
//! each is a [`Question`]: a few comparisons with the check's state, which a *store* answers and
//! updates in one step. `weir serve` has a store in Redis, and [`MemoryStore`] is its twin.

mod asking;
mod check;
mod clauses;
mod lookups;
mod memory;
mod question;
mod values;

pub use check::{Check, Setup};
pub use lookups::Lookups;
pub use memory::MemoryStore;
pub use question::{
    Amount, Clause, Contribution, Decision, Effect, Question, Readings, Reply, TOO_LARGE, Test,
};
pub use values::{no_parts, push_part};
