//! Avro in Confluent's framing: a zero byte, a schema's id in the registry, and one datum.

mod read;
mod registry;
mod write;

pub(crate) use read::AvroDecoder;
pub use registry::Registry;
pub(crate) use write::{AvroWriter, schema_of};
