//! What traffic the user asked for.

use std::time::Duration;

use anyhow::{Result, anyhow};
use weir_traffic::{Shape, Stream, Traffic};

const DEFAULT_SPAN: Duration = Duration::from_secs(120);
/// Traffic without end comes in rounds, each with its own incidents.
const ROUND_SPAN: Duration = Duration::from_secs(300);

/// What is None is left to each stream's own default.
pub struct Recipe {
    pub events: Option<u64>,
    /// The span of event time.
    pub duration: Option<Duration>,
    pub rate: Option<f64>,
    pub keys: Option<u64>,
    pub start_ms: Option<i64>,
    pub seed: u64,
    pub incidents: bool,
    /// The traffic starts now, and keeps pace with the clock.
    pub is_live: bool,
    /// One instant for all streams, since the two sides of an operation must line up.
    pub now_ms: i64,
}

pub struct Round {
    pub events: u64,
    pub traffic: Traffic,
}

impl Recipe {
    pub(super) fn is_endless(&self) -> bool {
        self.is_live && self.events.is_none() && self.duration.is_none()
    }

    /// Rounds count from 0, and only endless traffic has a second.
    pub fn round(&self, stream: Stream, number: u64) -> Result<Round> {
        let rate = self.rate.unwrap_or(stream.default_rate());
        let span = if self.is_endless() { ROUND_SPAN } else { self.duration.unwrap_or(DEFAULT_SPAN) };
        let events = self.events.unwrap_or((span.as_secs_f64() * rate) as u64);
        let past_ms = if self.is_live || rate <= 0.0 { 0 } else { (events as f64 / rate * 1000.0) as i64 };
        let first_ms = self.start_ms.unwrap_or(self.now_ms.saturating_sub(past_ms));
        let shape = Shape {
            seed: self.seed.wrapping_add(number),
            start_ms: first_ms.saturating_add(number as i64 * ROUND_SPAN.as_millis() as i64),
            events,
            rate,
            keys: self.keys,
            incidents: self.incidents,
        };
        let traffic = Traffic::new(stream, &shape).map_err(|error| anyhow!("{}: {error}", stream.name()))?;
        Ok(Round { events, traffic })
    }
}
