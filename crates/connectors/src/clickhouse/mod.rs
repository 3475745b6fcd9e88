//! ClickHouse, over HTTP.

mod address;
mod catalog;
mod column_type;
mod definition;
mod delete;
mod encode;
mod migrate;
mod outline;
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
pub use catalog::{RELATIONS, Relation, ResultTable, StoredColumn, view_of};
pub use definition::Definition;
pub use migrate::{DECISIONS_TABLE, Done, Migration, Script};
pub use retention::{Retention, set_retention};
pub use schema::Schema;
pub use server::{Database, insert_json, is_missing};
pub use sink::SinkOptions;
pub(crate) use sink::connect_sink;
pub use syntax::{literal, quoted};
