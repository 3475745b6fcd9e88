//! ClickHouse, over HTTP.

mod migrate;
mod server;
mod sink;

pub use migrate::{Script, migrate, set_retention};
pub use server::{Address, Database, quoted};
pub use sink::SinkOptions;
pub(crate) use sink::connect_sink;
