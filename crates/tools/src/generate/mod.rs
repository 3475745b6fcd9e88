//! Writes seeded traffic to files or to Kafka.

mod files;
mod producer;
mod recipe;

pub use files::{write_file, write_lines};
pub use producer::{Producer, SendReporter};
pub use recipe::{Recipe, Round};
