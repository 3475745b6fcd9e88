//! Avro in Confluent's framing: a zero byte, a schema's id in the registry, and one datum.

mod read;
mod registry;
mod respell;
mod schema;
mod write;

pub(crate) use read::{AvroDecoder, source_format};
pub use registry::Registry;
pub(crate) use write::{AvroSink, AvroWriter};
