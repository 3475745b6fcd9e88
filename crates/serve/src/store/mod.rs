//! Where results are read from: Redis and ClickHouse, or the demo's memory.

mod backend;
mod clickhouse;
mod dataset;
pub mod datasets;
mod gate;
mod lane;
mod link;
mod lists;
mod mark;
mod memory;
mod query;
mod redis;
mod restriction;
mod row;
mod rule;

pub use self::backend::Store;
pub use self::clickhouse::ClickHouse;
pub use self::dataset::{Column, Dataset, Kind, Source};
pub use self::gate::Progress;
pub use self::link::{Link, PATIENCE};
pub use self::mark::{MARK, after_mark, mark_key};
pub use self::memory::Memory;
pub use self::query::{Cursor, Page, Query, Search};
pub use self::redis::{Reading, Redis};
pub use self::restriction::{LIFT_LASTS_MS, Restriction, Review, Subject, breaker_key, manual_breaker};
pub use self::row::{Row, text_in, time_in};
