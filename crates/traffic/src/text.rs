//! Fast text for the times, numbers and addresses in a line.

use std::fmt::{self, Display, Write};
use std::net::Ipv4Addr;

use chrono::DateTime;

/// `format!` with room for a whole line, so that the string never grows.
pub(crate) fn line(parts: fmt::Arguments<'_>) -> String {
    let mut line = String::with_capacity(256);
    // Writing to a string cannot fail.
    let _ = line.write_fmt(parts);
    line
}

/// An address in 10.0.0.0/8, distinct for any 2^24 consecutive numbers.
pub(crate) fn private_address(number: u64) -> Ipv4Addr {
    let [.., b, c, d] = number.to_be_bytes();
    Ipv4Addr::new(10, b, c, d)
}

/// Formats each second once, since the calendar costs more than the rest of a line.
pub(crate) struct Clock {
    pattern: &'static str,
    second: Option<i64>,
    text: String,
}

impl Clock {
    pub fn nginx() -> Self {
        Self::new("%d/%b/%Y:%H:%M:%S +0000")
    }

    fn new(pattern: &'static str) -> Self {
        Self { pattern, second: None, text: String::new() }
    }

    pub fn at(&mut self, time_ms: i64) -> &str {
        let second = time_ms / 1000;
        if self.second != Some(second) {
            let time = DateTime::from_timestamp(second, 0).unwrap_or_default();
            self.text = time.naive_utc().format(self.pattern).to_string();
            self.second = Some(second);
        }
        &self.text
    }
}

/// RFC 3339 in UTC, to the millisecond.
pub(crate) struct JsonClock(Clock);

impl JsonClock {
    pub fn new() -> Self {
        Self(Clock::new("%Y-%m-%dT%H:%M:%S"))
    }

    pub fn at(&mut self, time_ms: i64) -> impl Display {
        let second = self.0.at(time_ms);
        fmt::from_fn(move |f| write!(f, "{second}.{:03}Z", time_ms % 1000))
    }
}

/// `units / 10^places`, which prints much faster than a rounded float.
pub(crate) fn decimal(units: u64, places: u32) -> impl Display {
    let (one, width) = (10u64.pow(places), places as usize);
    fmt::from_fn(move |f| write!(f, "{}.{:0width$}", units / one, units % one))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clocks_follow_the_second() {
        let mut json = JsonClock::new();
        let mut at = |time_ms| json.at(time_ms).to_string();
        assert_eq!(at(1_767_225_599_999), "2025-12-31T23:59:59.999Z");
        assert_eq!(at(1_767_225_600_007), "2026-01-01T00:00:00.007Z");
        assert_eq!(Clock::nginx().at(1_767_225_600_999), "01/Jan/2026:00:00:00 +0000");
    }

    #[test]
    fn decimals_keep_their_zeros() {
        assert_eq!(decimal(1205, 6).to_string(), "0.001205");
        assert_eq!(decimal(120_500, 2).to_string(), "1205.00");
    }
}
