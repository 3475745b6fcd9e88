//! What a caller asks for, and why it may be refused.

use std::fmt;
use std::ops::Range;

/// 1980 to 2200: Weir's sources take any other time for a mistaken unit.
const PLAUSIBLE_MS: Range<i64> = 315_532_800_000..7_258_118_400_000;

/// How much traffic to make. Equal shapes give equal bytes.
#[derive(Clone, Debug)]
pub struct Shape {
    pub seed: u64,
    /// When the stream begins, in epoch milliseconds.
    pub start_ms: i64,
    /// The exact number of events, those of incidents included.
    pub events: u64,
    /// Mean events per second of event time, so the stream spans `events / rate` seconds.
    pub rate: f64,
    /// Distinct items, users, symbols, services, tags, or open auctions or tasks to draw from.
    /// `None` is the stream's default.
    pub keys: Option<u64>,
    /// Whether to plant the incidents that fit.
    pub incidents: bool,
}

impl Shape {
    pub(crate) fn span_ms(&self) -> f64 {
        self.events as f64 * 1000.0 / self.rate
    }

    pub(crate) fn check(&self) -> Result<(), ShapeError> {
        if !self.rate.is_finite() || self.rate <= 0.0 {
            return Err(ShapeError::Rate(self.rate));
        }
        if self.keys == Some(0) {
            return Err(ShapeError::NoKeys);
        }
        if !PLAUSIBLE_MS.contains(&self.start_ms) {
            return Err(ShapeError::Start(self.start_ms));
        }
        if self.span_ms() > (PLAUSIBLE_MS.end - self.start_ms) as f64 {
            return Err(ShapeError::TooLong { events: self.events, rate: self.rate });
        }
        Ok(())
    }
}

/// Why a [`Shape`] cannot be generated.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ShapeError {
    /// The rate is not a finite number above zero.
    Rate(f64),
    /// `keys` is zero.
    NoKeys,
    /// `start_ms` lies outside 1980 to 2200.
    Start(i64),
    /// The stream would end after 2200.
    TooLong { events: u64, rate: f64 },
}

impl fmt::Display for ShapeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rate(rate) => write!(f, "the rate must be finite and above 0, not {rate}"),
            Self::NoKeys => write!(f, "the number of keys must be at least 1"),
            Self::Start(ms) => {
                write!(f, "the start must lie between 1980 and 2200, not at {ms} epoch milliseconds")
            }
            Self::TooLong { events, rate } => write!(
                f,
                "{events} events at {rate} a second would end after 2200; \
                 raise the rate or ask for fewer events"
            ),
        }
    }
}

impl std::error::Error for ShapeError {}

#[cfg(test)]
mod tests {
    use crate::{Shape, Stream, testing};

    fn refusal(change: impl FnOnce(&mut Shape)) -> String {
        let mut shape = testing::shape(Stream::Logins, 10, false);
        change(&mut shape);
        shape.check().unwrap_err().to_string()
    }

    #[test]
    fn a_refusal_names_its_cause() {
        for rate in [0.0, -1.0, f64::NAN, f64::INFINITY] {
            assert!(refusal(|shape| shape.rate = rate).contains("rate must be"));
        }
        for start_ms in [i64::MIN, 1_767_225_600, i64::MAX] {
            assert!(refusal(|shape| shape.start_ms = start_ms).contains("start must"));
        }
        assert!(refusal(|shape| shape.keys = Some(0)).contains("keys"));
        assert!(refusal(|shape| shape.events = u64::MAX).contains("after 2200"));
        assert!(refusal(|shape| shape.rate = f64::MIN_POSITIVE).contains("after 2200"));
    }
}
