//! State that is read by key: a log-structured merge of sorted runs.

mod list;
mod merge;
mod read;
mod run;

pub use list::Table;
pub use merge::Update;
pub use read::{Found, Request};
