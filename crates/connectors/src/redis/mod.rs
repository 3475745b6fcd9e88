//! Redis, single or cluster.

mod lookup;
mod options;
mod server;
mod sets;
mod sink;

pub use lookup::LookupOptions;
pub use options::SinkOptions;
pub use server::{Address, Connection};
pub(crate) use sets::OpenSets;
pub(crate) use sink::connect_sink;
