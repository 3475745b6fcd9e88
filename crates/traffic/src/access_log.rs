//! A shop's nginx log, in which a cold item goes viral.

use std::fmt::{self, Display};

use rand::Rng;

use crate::plot::{Plot, World};
use crate::random::{Dice, Popularity, pick, scramble};
use crate::schedule::Beat;
use crate::text::{Clock, line, private_address};
use crate::{Event, Incident, ShapeError};

const CLIENTS: u64 = 250_000;
const VIRAL_S: u32 = 30;
/// Keeps the viral item over the default threshold for a hot key, however quiet the shop.
const VIRAL_MIN_PER_S: u64 = 30;

const AGENTS: [&str; 4] = [
    "Mozilla/5.0 (X11; Linux x86_64) Firefox/140.0",
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) Chrome/138.0.0.0",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 18_5 like Mac OS X) Safari/604.1",
    "ShopApp/4.2 (Android 15)",
];
const REFERRERS: [&str; 4] =
    ["-", "https://shop.example/", "https://shop.example/deals", "https://search.example/"];
const TRACKERS: [&str; 4] = ["utm_campaign", "click_id", "session", "ref"];

pub(crate) struct Shop {
    items: Popularity,
    viral_item: u64,
    viral_per_s: u64,
    clock: Clock,
}

struct Request {
    method: &'static str,
    item: u64,
    status: u16,
    referrer: &'static str,
}

impl Shop {
    pub fn new(keys: u64, rate: f64, dice: &mut Dice) -> Result<Self, ShapeError> {
        let items = Popularity::new(keys)?;
        // Three times the usual favourite leaves no doubt about first place.
        let viral_per_s = ((3.0 * rate * items.top_share()) as u64).max(VIRAL_MIN_PER_S);
        Ok(Self {
            items,
            viral_item: dice.random_range(keys / 2 + 1..=keys),
            viral_per_s,
            clock: Clock::nginx(),
        })
    }

    fn viral(&mut self, dice: &mut Dice, beat: Beat) -> Event {
        let request = Request {
            method: "GET",
            item: self.viral_item,
            status: 200,
            referrer: "https://social.example/",
        };
        self.log(dice, beat, request)
    }

    fn log(&mut self, dice: &mut Dice, Beat { time_ms, .. }: Beat, request: Request) -> Event {
        let Request { method, item, status, referrer } = request;
        let client = scramble(dice.random_range(0..CLIENTS));
        let key = private_address(client).to_string();
        let agent = AGENTS[(client >> 32) as usize % AGENTS.len()];
        let bytes = match (method, status) {
            ("HEAD", _) | (_, 304) => 0,
            (_, 400..) => 153,
            _ => 400 + scramble(item) % 9000,
        };
        let (time, target) = (self.clock.at(time_ms), target(item, dice));
        let line = line(format_args!(
            r#"{key} - - [{time}] "{method} {target} HTTP/1.1" {status} {bytes} "{referrer}" "{agent}""#
        ));
        Event { time_ms, key, line }
    }
}

impl World for Shop {
    fn background(&mut self, dice: &mut Dice, beat: Beat) -> Event {
        let (method, status) = match dice.random_range(0..100u32) {
            0..80 => ("GET", 200),
            80..90 => ("GET", 304),
            90..92 => ("HEAD", 200),
            92..96 => ("POST", 201),
            96..99 => ("GET", pick(dice, &[403, 404, 429])),
            _ => ("GET", pick(dice, &[500, 502, 503])),
        };
        let request =
            Request { method, item: self.items.draw(dice), status, referrer: pick(dice, &REFERRERS) };
        self.log(dice, beat, request)
    }

    fn plots(&self) -> Vec<Plot<Self>> {
        let (key, per_s) = (cache_key(self.viral_item), self.viral_per_s);
        vec![Plot {
            incident: Incident {
                title: "Viral item",
                story: format!("A shared link sends {per_s} requests a second to {key} for {VIRAL_S} s."),
                result: "hot_keys",
                subject: key.to_string(),
            },
            start_s: 15,
            duration_s: VIRAL_S,
            events: per_s.saturating_mul(VIRAL_S.into()),
            write: Self::viral,
        }]
    }
}

fn named_in_query(item: u64) -> bool {
    item.is_multiple_of(4)
}

/// The one key under which the job counts an item.
fn cache_key(item: u64) -> impl Display {
    fmt::from_fn(move |f| {
        if named_in_query(item) { write!(f, "/api/price?id={item}") } else { write!(f, "/item/{item}") }
    })
}

/// The key, often with a tracking parameter for the job to drop.
fn target(item: u64, dice: &mut Dice) -> impl Display + use<> {
    let tracking = dice.random_ratio(3, 10).then(|| (pick(dice, &TRACKERS), dice.random::<u32>()));
    let separator = if named_in_query(item) { '&' } else { '?' };
    fmt::from_fn(move |f| match tracking {
        Some((name, token)) => write!(f, "{}{separator}{name}={token:x}", cache_key(item)),
        None => cache_key(item).fmt(f),
    })
}

#[cfg(test)]
mod tests {
    use std::cmp::Reverse;
    use std::collections::HashMap;
    use std::net::Ipv4Addr;

    use chrono::DateTime;

    use crate::testing::{START_MS, shape};
    use crate::{Stream, Traffic};

    /// Keys by hits over ten seconds, read back from the lines.
    fn ranking(traffic: Traffic, from_s: i64) -> Vec<(String, u32)> {
        let from_ms = START_MS + from_s * 1000;
        let window = traffic
            .skip_while(|event| event.time_ms < from_ms)
            .take_while(|event| event.time_ms < from_ms + 10_000);
        let mut hits = HashMap::new();
        for event in window {
            let words: Vec<_> = event.line.split(' ').collect();
            assert!(words[0].parse::<Ipv4Addr>().unwrap().is_private());
            let time = DateTime::parse_from_str(&words[3..5].concat(), "[%d/%b/%Y:%T%z]").unwrap();
            assert_eq!(time.timestamp(), event.time_ms / 1000);
            assert_eq!(event.line.matches('"').count(), 6);
            if words[5] == "\"POST" || words[8].parse::<u16>().unwrap() >= 400 {
                continue;
            }
            let parts = words[6].split(['?', '&']);
            let kept = parts.filter(|part| part.starts_with('/') || part.starts_with("id="));
            *hits.entry(kept.collect::<Vec<_>>().join("?")).or_default() += 1;
        }
        let mut ranking = Vec::from_iter(hits);
        ranking.sort_by_key(|(_, hits)| Reverse(*hits));
        ranking
    }

    #[test]
    fn the_background_has_a_hot_head_and_a_long_tail() {
        let traffic = Traffic::new(Stream::AccessLog, &shape(Stream::AccessLog, 10, false));
        let ranking = ranking(traffic.unwrap(), 0);
        assert_eq!(ranking[0].0, "/item/1");
        assert!(ranking[5].1 >= 100 && ranking[30].1 < 100 && ranking.len() > 5000);
    }

    #[test]
    fn the_viral_item_clearly_takes_first_place() {
        for (rate, keys) in [(2000.0, None), (20.0, None), (200.0, Some(4))] {
            let mut shape = shape(Stream::AccessLog, 120, true);
            (shape.rate, shape.keys, shape.events) = (rate, keys, 120 * rate as u64);
            let traffic = Traffic::new(Stream::AccessLog, &shape).unwrap();
            let subject = traffic.incidents()[0].subject.clone();
            let ranking = ranking(traffic, 20);
            assert_eq!(ranking[0].0, subject);
            assert!(ranking[0].1 >= 100 && ranking[0].1 > 2 * ranking[1].1);
        }
    }
}
