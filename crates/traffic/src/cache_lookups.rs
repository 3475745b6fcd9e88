//! Lookups in five healthy caches, and a different trouble for four of them.

use rand::Rng;

use crate::plot::{Plot, World};
use crate::random::{Dice, Popularity, pick};
use crate::schedule::Beat;
use crate::text::{JsonClock, line};
use crate::{Event, Incident, ShapeError};

/// Busy enough that a burst of misses leaves their hit ratio healthy.
const BUSY: [&str; 4] = ["catalog", "prices", "profiles", "search"];
/// Quiet enough that made-up keys can be nine lookups in ten.
const QUIET: &str = "coupons";

const MADE_UP_KEYS: u64 = 2400;
const STAMPEDE_MISSES: u64 = 100;
const EXPIRED_KEYS: u64 = 250;
const GHOST_LOOKUPS: u64 = 60;

const HIT: &str = r#""hit""#;
const MISS: &str = r#""miss","expired":false"#;
const EXPIRED: &str = r#""miss","expired":true"#;
const ABSENT: &str = r#""absent""#;

pub(crate) struct Caches {
    keys: u64,
    popularity: Popularity,
    ghost_key: String,
    clock: JsonClock,
}

impl Caches {
    pub fn new(keys: u64, dice: &mut Dice) -> Result<Self, ShapeError> {
        let popularity = Popularity::new(keys)?;
        Ok(Self { keys, popularity, ghost_key: made_up_key(dice), clock: JsonClock::new() })
    }

    fn lookup(&mut self, Beat { time_ms, .. }: Beat, cache: &str, key: String, outcome: &str) -> Event {
        let ts = self.clock.at(time_ms);
        let line =
            line(format_args!(r#"{{"ts":"{ts}","cache":"{cache}","key":"{key}","outcome":{outcome}}}"#));
        Event { time_ms, key, line }
    }
}

impl World for Caches {
    fn background(&mut self, dice: &mut Dice, beat: Beat) -> Event {
        let cache = if dice.random_ratio(1, 100) { QUIET } else { pick(dice, &BUSY) };
        // Popular keys stay cached, so misses fall evenly.
        let (key, outcome) = match dice.random_range(0..200u32) {
            0 => (made_up_key(dice), ABSENT),
            1..6 => (real_key(dice.random_range(1..=self.keys)), pick(dice, &[MISS, EXPIRED])),
            _ => (real_key(self.popularity.draw(dice)), HIT),
        };
        self.lookup(beat, cache, key, outcome)
    }

    fn plots(&self) -> Vec<Plot<Self>> {
        let incident = |title, result, cache: &str, what: String| Incident {
            title,
            story: format!("In the cache {cache}, {what}."),
            result,
            subject: cache.to_string(),
        };
        let made_up = format!("someone asks for {MADE_UP_KEYS} made-up keys");
        let stampede = format!("{STAMPEDE_MISSES} callers miss {} at once", real_key(1));
        let expiry = format!("{EXPIRED_KEYS} keys expire together");
        let ghost = format!("{} is asked for {GHOST_LOOKUPS} times and never exists", self.ghost_key);
        vec![
            Plot {
                incident: incident("Cache penetration", "cache_alerts", QUIET, made_up),
                start_s: 10,
                duration_s: 30,
                events: MADE_UP_KEYS,
                write: |caches, dice, beat| caches.lookup(beat, QUIET, made_up_key(dice), ABSENT),
            },
            Plot {
                incident: incident("Stampede", "cache_alerts", BUSY[0], stampede),
                start_s: 30,
                duration_s: 2,
                events: STAMPEDE_MISSES,
                write: |caches, _, beat| caches.lookup(beat, BUSY[0], real_key(1), EXPIRED),
            },
            Plot {
                incident: incident("Mass expiry", "cache_alerts", BUSY[1], expiry),
                start_s: 41,
                duration_s: 4,
                events: EXPIRED_KEYS,
                write: |caches, _, beat| caches.lookup(beat, BUSY[1], real_key(beat.step + 1), EXPIRED),
            },
            Plot {
                incident: incident("Ghost key", "absent_keys", BUSY[2], ghost),
                start_s: 20,
                duration_s: 20,
                events: GHOST_LOOKUPS,
                write: |caches, _, beat| caches.lookup(beat, BUSY[2], caches.ghost_key.clone(), ABSENT),
            },
        ]
    }
}

fn real_key(number: u64) -> String {
    format!("item-{number}")
}

fn made_up_key(dice: &mut Dice) -> String {
    format!("item-x{:08x}", dice.random::<u32>())
}

#[cfg(test)]
mod tests {
    use crate::Stream;
    use crate::testing::{group, rows};

    #[test]
    fn only_the_penetrated_cache_loses_its_hit_ratio() {
        for planted in [false, true] {
            let (rows, _) = rows(Stream::CacheLookups, 60, planted);
            for (cache, lookups) in group(&rows, "cache") {
                let hits = lookups.iter().filter(|row| row["outcome"] == "hit").count();
                let expected = if planted && cache == super::QUIET { 0..10 } else { 85..101 };
                assert!(expected.contains(&(hits * 100 / lookups.len())), "{cache}");
            }
        }
    }

    #[test]
    fn only_the_stampede_and_the_ghost_fail_often_on_one_key() {
        let (rows, incidents) = rows(Stream::CacheLookups, 120, true);
        let failed = group(rows.iter().filter(|row| row["outcome"] != "hit"), "key");
        let often: Vec<_> = failed.iter().filter(|(_, rows)| rows.len() >= 10).collect();
        assert_eq!(often.len(), 2);
        assert!(incidents[1].story.contains(often[0].0) && incidents[3].story.contains(often[1].0));
    }
}
