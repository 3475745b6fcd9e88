//! Seeded synthetic traffic for Weir's shipped jobs, with incidents for them to find.
//!
//! ```
//! use weir_traffic::{Shape, Stream, Traffic};
//!
//! let shape = Shape {
//!     seed: 7,
//!     start_ms: 1_767_225_600_000,
//!     events: 6_000,
//!     rate: Stream::Logins.default_rate(),
//!     keys: None,
//!     incidents: true,
//! };
//! let traffic = Traffic::new(Stream::Logins, &shape)?;
//! assert_eq!(traffic.incidents()[0].result, "login_alerts");
//! assert_eq!(traffic.count(), 6_000);
//! # Ok::<(), weir_traffic::ShapeError>(())
//! ```

mod access_log;
mod answers;
mod bids;
mod book;
mod cache_lookups;
mod depth;
mod logins;
mod merge;
mod operations;
mod plot;
mod random;
mod rewards;
mod schedule;
mod service_calls;
mod shape;
mod stream;
mod task_events;
#[cfg(test)]
mod testing;
mod text;
mod trades;
mod traffic;

pub use plot::Incident;
pub use shape::{Shape, ShapeError};
pub use stream::{Event, Stream};
pub use traffic::Traffic;
