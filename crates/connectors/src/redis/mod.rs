//! Redis, single or cluster.

mod options;
mod server;
mod sink;

pub use options::SinkOptions;
pub use server::{Address, Connection};
pub(crate) use sink::connect_sink;
