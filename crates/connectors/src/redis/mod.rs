//! Redis, single or cluster.

mod lookup;
mod options;
mod role;
mod server;
mod sink;
mod validator;

pub use lookup::LookupOptions;
pub use options::SinkOptions;
pub use role::Role;
pub use server::Address;
pub(crate) use sink::connect_sink;
