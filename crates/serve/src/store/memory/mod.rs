//! Stands in for Redis and ClickHouse, so that the demo needs no service.

mod alerts;
mod candles;
mod select;
mod store;

pub use store::Memory;
