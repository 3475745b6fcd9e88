//! Redis, single or cluster.

mod lookup;
mod options;
mod role;
mod script;
mod server;
mod sink;
mod updates;
mod validator;

pub use lookup::LookupOptions;
pub use options::SinkOptions;
pub use role::Role;
pub use server::Address;
pub(crate) use sink::RedisSink;
