//! The bids of the Nexmark benchmark, in the proportions of its generator. No incidents.

use rand::Rng;

use crate::Event;
use crate::plot::{Plot, World};
use crate::random::Dice;
use crate::schedule::Beat;
use crate::text::{JsonClock, line};

/// Of every 50 Nexmark events, one is a new person, three are new auctions and the rest are bids.
const BIDS_PER_ROUND: u64 = 46;
const AUCTIONS_PER_ROUND: u64 = 3;
const ACTIVE_PEOPLE: u64 = 1000;
/// Bids may name a few auctions and people that are yet to come.
const ID_LEAD: u64 = 10;
/// Of every so many auctions or people, one is hot until the next hot one appears.
const HOT_EVERY: u64 = 100;
const FIRST_ID: u64 = 1000;
/// With the four numbers, this makes Nexmark's 100 bytes a bid on average.
const PADDING_BYTES: std::ops::RangeInclusive<usize> = 54..=82;

pub(crate) struct Auctions {
    in_flight: u64,
    letters: String,
    clock: JsonClock,
}

impl Auctions {
    pub fn new(in_flight: u64, dice: &mut Dice) -> Self {
        let letters = (0..4096).map(|_| dice.random_range('a'..='z')).collect();
        Self { in_flight, letters, clock: JsonClock::new() }
    }
}

fn one_of_latest(count: u64, newest: u64, dice: &mut Dice) -> u64 {
    dice.random_range((newest + 1).saturating_sub(count)..=newest + ID_LEAD)
}

impl World for Auctions {
    fn background(&mut self, dice: &mut Dice, Beat { step, time_ms, .. }: Beat) -> Event {
        let newest_person = step / BIDS_PER_ROUND;
        let newest_auction = (newest_person + 1) * AUCTIONS_PER_ROUND - 1;
        let auction = if dice.random_ratio(1, 2) {
            newest_auction / HOT_EVERY * HOT_EVERY
        } else {
            one_of_latest(self.in_flight, newest_auction, dice)
        };
        let bidder = if dice.random_ratio(3, 4) {
            newest_person / HOT_EVERY * HOT_EVERY + 1
        } else {
            one_of_latest(ACTIVE_PEOPLE, newest_person, dice)
        };
        // In cents: as many bids between 1 and 10 dollars as between 100,000 and a million.
        let price = (10f64.powf(dice.random_range(0.0..6.0)) * 100.0).round() as u64;
        let from = dice.random_range(0..self.letters.len() - PADDING_BYTES.end());
        let extra = &self.letters[from..from + dice.random_range(PADDING_BYTES)];
        let (ts, key, bidder) = (self.clock.at(time_ms), (FIRST_ID + auction).to_string(), FIRST_ID + bidder);
        let line = line(format_args!(
            r#"{{"ts":"{ts}","auction":{key},"bidder":{bidder},"price":{price},"extra":"{extra}"}}"#
        ));
        Event { time_ms, key, line }
    }

    fn plots(&self) -> Vec<Plot<Self>> {
        Vec::new()
    }
}

#[cfg(test)]
mod tests {
    use crate::Stream;
    use crate::testing::{integer, rows};

    #[test]
    fn bids_follow_the_nexmark_proportions() {
        let (rows, _) = rows(Stream::Bids, 3, true);
        let assert_share = |field: &str, counts: fn(i64) -> bool, expected: f64| {
            let share =
                rows.iter().filter(|row| counts(integer(row, field))).count() as f64 / rows.len() as f64;
            assert!((share - expected).abs() < 0.02, "{field}: {share}");
        };
        assert_share("auction", |auction| auction % 100 == 0, 0.5);
        assert_share("bidder", |bidder| bidder % 100 == 1, 0.75);
        assert_share("price", |cents| cents < 100_000, 0.5);
        assert_share("price", |cents| (100..=100_000_000).contains(&cents), 1.0);
    }
}
