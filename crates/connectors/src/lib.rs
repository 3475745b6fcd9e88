//! Kafka, Redis, ClickHouse and files, and the formats of their records.

pub mod clickhouse;
pub mod file;
pub mod format;
pub mod kafka;
pub mod redis;
pub mod relay;
mod tables;

pub use tables::{Installation, SinkSpec, SourceSpec, Tables, Wires};
