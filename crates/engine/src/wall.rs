//! Wall time.

use std::time::Duration;

use chrono::{DateTime, SecondsFormat, Utc};

pub trait Wall: Send + Sync {
    fn now_ns(&self) -> i64;

    /// May return early, as when a source unparks the thread.
    fn pause(&self, at_most: Duration);
}

pub struct SystemWall;

impl Wall for SystemWall {
    fn now_ns(&self) -> i64 {
        Utc::now().timestamp_nanos_opt().unwrap_or(i64::MAX)
    }

    fn pause(&self, at_most: Duration) {
        std::thread::park_timeout(at_most);
    }
}

/// RFC 3339 in UTC, to the millisecond.
pub fn format_time(time_ns: i64) -> String {
    DateTime::from_timestamp_nanos(time_ns).to_rfc3339_opts(SecondsFormat::Millis, true)
}
