//! State in an object store, with the local disk as its cache.

mod cache;
mod disk;
mod store;

pub use disk::Bucket;
pub use store::Location;
