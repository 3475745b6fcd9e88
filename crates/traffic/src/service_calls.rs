//! Calls to healthy services, of which one goes down and another slows.

use rand::Rng;

use crate::plot::{Plot, World};
use crate::random::{Dice, scramble};
use crate::schedule::Beat;
use crate::text::{JsonClock, decimal, line};
use crate::{Event, Incident};

const TROUBLE_S: u32 = 20;
/// Enough to open a breaker however quiet the background.
const RETRIES_PER_S: u32 = 10;
/// Each retry prolongs the trouble past the next one, so the background suffers it too.
const LINGER_MS: i64 = 2000 / RETRIES_PER_S as i64;

struct Trouble {
    service: u64,
    until_ms: i64,
}

impl Trouble {
    fn prolong(&mut self, beat: Beat) -> u64 {
        self.until_ms = beat.time_ms + LINGER_MS;
        self.service
    }

    fn strikes(&self, service: u64, time_ms: i64) -> bool {
        service == self.service && time_ms < self.until_ms
    }
}

pub(crate) struct Services {
    services: u64,
    outage: Trouble,
    slowdown: Trouble,
    clock: JsonClock,
}

impl Services {
    pub fn new(services: u64, dice: &mut Dice) -> Self {
        let down = dice.random_range(1..=services);
        Self {
            services,
            outage: Trouble { service: down, until_ms: 0 },
            slowdown: Trouble { service: down % services + 1, until_ms: 0 },
            clock: JsonClock::new(),
        }
    }

    fn down(&mut self, dice: &mut Dice, beat: Beat) -> Event {
        let service = self.outage.prolong(beat);
        self.call(dice, beat, service)
    }

    fn slow(&mut self, dice: &mut Dice, beat: Beat) -> Event {
        let service = self.slowdown.prolong(beat);
        self.call(dice, beat, service)
    }

    fn call(&mut self, dice: &mut Dice, Beat { time_ms, .. }: Beat, service: u64) -> Event {
        let success = !self.outage.strikes(service, time_ms) && dice.random_ratio(199, 200);
        let tenths = if self.slowdown.strikes(service, time_ms) {
            dice.random_range(25_000..60_000)
        } else {
            let usual = 100 + scramble(service) % 700;
            let tail = if dice.random_ratio(1, 20) { 8 } else { 2 };
            dice.random_range(usual / 2..usual * tail)
        };
        let (ts, key, latency) = (self.clock.at(time_ms), service_name(service), decimal(tenths, 1));
        let line = line(format_args!(
            r#"{{"ts":"{ts}","service":"{key}","success":{success},"latency_ms":{latency}}}"#
        ));
        Event { time_ms, key, line }
    }
}

impl World for Services {
    fn background(&mut self, dice: &mut Dice, beat: Beat) -> Event {
        let service = dice.random_range(1..=self.services);
        self.call(dice, beat, service)
    }

    fn plots(&self) -> Vec<Plot<Self>> {
        let plot = |title, trouble: &Trouble, what, start_s, write| {
            let subject = service_name(trouble.service);
            let story = format!("Every call to {subject} {what} for {TROUBLE_S} s.");
            Plot {
                incident: Incident { title, story, result: "open_breakers", subject },
                start_s,
                duration_s: TROUBLE_S,
                events: (TROUBLE_S * RETRIES_PER_S).into(),
                write,
            }
        };
        vec![
            plot("Outage", &self.outage, "fails", 10, Self::down),
            plot("Slowdown", &self.slowdown, "takes seconds", 25, Self::slow),
        ]
    }
}

fn service_name(service: u64) -> String {
    format!("service-{service}")
}

#[cfg(test)]
mod tests {
    use crate::Stream;
    use crate::testing::{group, rows};

    #[test]
    fn one_service_fails_and_another_is_slow() {
        let (rows, incidents) = rows(Stream::ServiceCalls, 120, true);
        for (service, calls) in group(&rows, "service") {
            let failures = calls.iter().filter(|row| row["success"] == false).count();
            let is_slow = calls.iter().any(|row| row["latency_ms"].as_f64() > Some(2000.0));
            assert_eq!(failures >= 50, service == incidents[0].subject);
            assert_eq!(is_slow, service == incidents[1].subject);
        }
    }
}
