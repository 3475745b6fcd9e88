//! ClickHouse, over HTTP.

mod address;
mod column_type;
mod delete;
mod encode;
mod migrate;
mod replacing;
mod retention;
mod schema;
mod script;
mod server;
mod sink;
mod syntax;
mod table;
mod trial;
mod validator;

pub use address::Address;
pub use migrate::{Script, migrate};
pub use retention::{Retention, set_retention};
pub use schema::Schema;
pub use server::Database;
pub use sink::SinkOptions;
pub(crate) use sink::connect_sink;
pub use syntax::quoted;
