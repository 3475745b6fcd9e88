//! The business's and the platform's records of the same operations, of which five disagree.
//!
//! Both sides get the same beats and derive each operation from its number, so they match though
//! they are generated apart. That needs each plot to have as many events on one side as on the
//! other: where a side has nothing to say, it sends a record again.

use crate::plot::{Plot, World};
use crate::random::{Dice, scramble};
use crate::schedule::Beat;
use crate::text::{JsonClock, line};
use crate::{Event, Incident, Shape};

const MAX_LAG_MS: f64 = 800.0;

// The numbers of the faulty operations, which the background never reaches.
const NOT_EXECUTED: u64 = u64::MAX;
const NOT_REQUESTED: u64 = u64::MAX - 2;
const OTHER_AMOUNT: u64 = u64::MAX - 4;
const OTHER_STATUS: u64 = u64::MAX - 6;
const TWICE: u64 = u64::MAX - 8;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Side {
    Business,
    Platform,
}

pub(crate) struct Ledger {
    side: Side,
    tags: u64,
    salt: u64,
    start_ms: i64,
    span_ms: f64,
    clock: JsonClock,
}

impl Ledger {
    pub fn new(side: Side, tags: u64, shape: &Shape) -> Self {
        let (salt, start_ms, span_ms) = (scramble(shape.seed), shape.start_ms, shape.span_ms());
        Self { side, tags, salt, start_ms, span_ms, clock: JsonClock::new() }
    }

    fn op_id(&self, number: u64) -> String {
        format!("op-{:016x}", scramble(self.salt ^ number))
    }

    /// Requests end early enough for the platform to follow within the span. Its lag swells and
    /// ebbs slowly, which keeps its records in order.
    fn time_ms(&self, beat: Beat) -> i64 {
        let room_ms = MAX_LAG_MS.min(self.span_ms / 2.0);
        let requested_ms = ((beat.time_ms - self.start_ms) as f64 * (1.0 - room_ms / self.span_ms)) as i64;
        let swell = (requested_ms % 20_000 - 10_000).abs() as f64 / 10_000.0;
        let lag_ms = if self.side == Side::Platform { room_ms * (0.1 + 0.8 * swell) } else { 0.0 };
        self.start_ms + requested_ms + lag_ms as i64
    }

    fn faulty<const NUMBER: u64>(&mut self, _: &mut Dice, beat: Beat) -> Event {
        let number = match (NUMBER, self.side, beat.step) {
            // A sound operation stands in for the missing record.
            (NOT_EXECUTED | NOT_REQUESTED, _, 0)
            | (NOT_EXECUTED, Side::Platform, _)
            | (NOT_REQUESTED, Side::Business, _) => NUMBER - 1,
            _ => NUMBER,
        };
        self.record(beat, number)
    }

    fn record(&mut self, beat: Beat, number: u64) -> Event {
        let (time_ms, key) = (self.time_ms(beat), self.op_id(number));
        let traits = scramble(scramble(self.salt ^ number));
        let tag = scramble(traits) % self.tags + 1;
        let mut amount = 100 + traits % 50_000;
        let mut failed = (traits >> 32).is_multiple_of(30);
        let mut execution = String::new();
        if self.side == Side::Platform {
            amount *= if number == OTHER_AMOUNT { 10 } else { 1 };
            failed ^= number == OTHER_STATUS;
            let attempt = if number == TWICE { beat.step + 1 } else { 1 };
            execution = format!(r#""execution_id":"run-{traits:016x}-{attempt}","#);
        }
        let (ts, status) = (self.clock.at(time_ms), if failed { "failed" } else { "succeeded" });
        let line = line(format_args!(
            r#"{{"ts":"{ts}","tag":"tag-{tag}","op_id":"{key}",{execution}"amount":{amount},"status":"{status}"}}"#
        ));
        Event { time_ms, key, line }
    }

    fn plot<const NUMBER: u64>(&self, title: &'static str, what: &str, start_s: u32) -> Plot<Self> {
        let subject = self.op_id(NUMBER);
        let story = format!("The platform {what} {subject}.");
        Plot {
            incident: Incident { title, story, result: "repairs", subject },
            start_s,
            duration_s: 2,
            events: 2,
            write: Self::faulty::<NUMBER>,
        }
    }
}

impl World for Ledger {
    fn background(&mut self, _: &mut Dice, beat: Beat) -> Event {
        self.record(beat, beat.step)
    }

    fn plots(&self) -> Vec<Plot<Self>> {
        vec![
            self.plot::<NOT_EXECUTED>("Missing in the platform", "never executes", 10),
            self.plot::<NOT_REQUESTED>("Missing in the business", "executes the unrequested", 15),
            self.plot::<OTHER_AMOUNT>("Different amount", "books ten times the amount of", 20),
            self.plot::<OTHER_STATUS>("Different status", "records the opposite outcome for", 25),
            self.plot::<TWICE>("Executed twice", "makes a second execution of", 30),
        ]
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use crate::Stream;
    use crate::testing::{group, integer, rows};

    #[test]
    fn the_sides_differ_in_the_incidents_alone() {
        for (seconds, planted) in [(120, false), (120, true), (3, true)] {
            let (business, incidents) = rows(Stream::BusinessOps, seconds, planted);
            let (platform, _) = rows(Stream::PlatformOps, seconds, planted);
            let (business, platform) = (group(&business, "op_id"), group(&platform, "op_id"));
            let differs = |id: &&str| {
                let (Some(asked), Some(done)) = (business.get(id), platform.get(id)) else { return true };
                assert!((1..1000).contains(&(integer(done[0], "ts") - integer(asked[0], "ts"))));
                group(done.iter().copied(), "execution_id").len() > 1
                    || ["tag", "amount", "status"].iter().any(|field| asked[0][field] != done[0][field])
            };
            let faulty: BTreeSet<_> =
                business.keys().chain(platform.keys()).copied().filter(differs).collect();
            assert_eq!(faulty.len(), if planted { 5 } else { 0 });
            assert_eq!(faulty, incidents.iter().map(|incident| &*incident.subject).collect());
        }
    }
}
