//! When events happen: an exact number of ordered times within a span.

use rand::Rng;

use crate::random::Dice;

/// The turn of one event.
#[derive(Clone, Copy)]
pub(crate) struct Beat {
    /// How many events of the same schedule came before.
    pub step: u64,
    /// How many come after.
    pub left: u64,
    pub time_ms: i64,
}

/// Cuts a span into equal slots and puts one event at random in each, which needs no sorting.
pub(crate) struct Schedule {
    start_ms: i64,
    span_ms: f64,
    events: u64,
    step: u64,
}

impl Schedule {
    pub fn new(start_ms: i64, span_ms: f64, events: u64) -> Self {
        Self { start_ms, span_ms, events, step: 0 }
    }

    pub fn next(&mut self, dice: &mut Dice) -> Option<Beat> {
        let step = self.step;
        if step == self.events {
            return None;
        }
        self.step += 1;
        let progress = (step as f64 + dice.random::<f64>()) / self.events as f64;
        // Rounding may reach the end of the span, which lies outside it.
        let offset_ms = (progress * self.span_ms).min(self.span_ms.next_down());
        Some(Beat { step, left: self.events - self.step, time_ms: self.start_ms + offset_ms as i64 })
    }
}
