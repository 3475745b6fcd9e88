//! Five exchanges that agree on every price, until one prints a wild one.

use std::collections::HashMap;

use rand::Rng;
use rand_distr::StandardNormal;

use crate::plot::{Plot, World};
use crate::random::{Dice, Popularity, scramble};
use crate::schedule::Beat;
use crate::text::{JsonClock, decimal, line};
use crate::{Event, Incident, ShapeError};

const EXCHANGES: [&str; 5] = ["alpha", "beta", "gamma", "delta", "epsilon"];
/// How far a trade may lie from the fair price.
const SPREAD: f64 = 0.001;
/// The usual move in a second: small enough that a price a minute old stays within the band.
const VOLATILITY: f64 = 0.0002;

const WILD_PERCENT: u32 = 25;
const WILD_S: u32 = 20;
/// Every exchange trades once a round, and a round takes a second. An honest round comes first,
/// so the median has sources, and another last, so the wild price does not linger.
const ROUNDS: u32 = WILD_S + 2;

pub(crate) struct Market {
    symbols: Popularity,
    /// Filled as symbols first trade.
    books: HashMap<u64, Book>,
    wild_symbol: u64,
    wild_exchange: usize,
    wild_now: bool,
    clock: JsonClock,
}

struct Book {
    name: String,
    /// The fair price, in units of the last decimal place.
    ticks: f64,
    places: u32,
    time_ms: i64,
    trade_ids: [u64; EXCHANGES.len()],
}

impl Book {
    fn open(symbol: u64, time_ms: i64) -> Self {
        let traits = scramble(symbol);
        Self {
            name: symbol_name(symbol),
            ticks: (1_000_000 + traits % 9_000_000) as f64,
            places: 2 + (traits >> 32) as u32 % 9,
            time_ms,
            // Ids go on rising when a later stream follows this one into the same topic.
            trade_ids: [time_ms.unsigned_abs() * 1000; EXCHANGES.len()],
        }
    }

    /// Moves by the time passed, not by the trade, so the rate does not change the volatility.
    fn walk(&mut self, dice: &mut Dice, time_ms: i64) {
        let seconds = (time_ms - self.time_ms) as f64 / 1000.0;
        let step = VOLATILITY * seconds.sqrt() * dice.sample::<f64, _>(StandardNormal);
        // Even after decades, rounding to a tick must stay well within the spread.
        self.ticks = (self.ticks * step.exp()).clamp(1e4, 1e12);
        self.time_ms = time_ms;
    }
}

impl Market {
    pub fn new(symbols: u64, dice: &mut Dice) -> Result<Self, ShapeError> {
        Ok(Self {
            symbols: Popularity::new(symbols)?,
            books: HashMap::new(),
            wild_symbol: dice.random_range(1..=symbols.min(5)),
            wild_exchange: dice.random_range(0..EXCHANGES.len()),
            wild_now: false,
            clock: JsonClock::new(),
        })
    }

    fn wild(&mut self, dice: &mut Dice, beat: Beat) -> Event {
        let exchanges = EXCHANGES.len() as u64;
        self.wild_now = (1..=WILD_S.into()).contains(&(beat.step / exchanges));
        let exchange = (beat.step % exchanges) as usize;
        self.trade(dice, beat.time_ms, self.wild_symbol, exchange)
    }

    fn trade(&mut self, dice: &mut Dice, time_ms: i64, symbol: u64, exchange: usize) -> Event {
        let book = self.books.entry(symbol);
        let book = book.or_insert_with(|| Book::open(symbol, time_ms));
        book.walk(dice, time_ms);
        book.trade_ids[exchange] += 1;
        let mut ticks = book.ticks * (1.0 + dice.random_range(-SPREAD..SPREAD));
        if self.wild_now && (symbol, exchange) == (self.wild_symbol, self.wild_exchange) {
            ticks *= 1.0 + f64::from(WILD_PERCENT) / 100.0;
        }
        let price = decimal(ticks as u64, book.places);
        // Many small trades and a few large ones.
        let largest = 10u64.pow(dice.random_range(2..=5));
        let quantity = decimal(dice.random_range(1..=largest), 3);
        let (ts, key) = (self.clock.at(time_ms), book.name.clone());
        let (id, exchange) = (book.trade_ids[exchange], EXCHANGES[exchange]);
        let line = line(format_args!(
            r#"{{"ts":"{ts}","exchange":"{exchange}","symbol":"{key}","trade_id":{id},"price":{price},"quantity":{quantity}}}"#
        ));
        Event { time_ms, key, line }
    }
}

impl World for Market {
    fn background(&mut self, dice: &mut Dice, beat: Beat) -> Event {
        let symbol = self.symbols.draw(dice);
        let exchange = dice.random_range(0..EXCHANGES.len());
        self.trade(dice, beat.time_ms, symbol, exchange)
    }

    fn plots(&self) -> Vec<Plot<Self>> {
        let (symbol, exchange) = (symbol_name(self.wild_symbol), EXCHANGES[self.wild_exchange]);
        vec![Plot {
            incident: Incident {
                title: "Wild price",
                story: format!(
                    "Exchange {exchange} prints {symbol} {WILD_PERCENT}% above the other four \
                     for {WILD_S} s."
                ),
                result: "index_prices",
                subject: symbol,
            },
            start_s: 20,
            duration_s: ROUNDS,
            events: u64::from(ROUNDS) * EXCHANGES.len() as u64,
            write: Self::wild,
        }]
    }
}

pub(crate) fn symbol_name(symbol: u64) -> String {
    format!("COIN{symbol}-USD")
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use serde_json::Value;

    use crate::Stream;
    use crate::testing::{group, integer, rows};

    /// After each trade of one symbol, how far each exchange's latest price is from their median.
    fn deviations(trades: &[&Value]) -> Vec<(i64, Vec<f64>)> {
        let mut latest = HashMap::new();
        let after_each = trades.iter().map(|trade| {
            latest.insert(trade["exchange"].as_str(), trade["price"].as_f64().unwrap());
            let mut prices: Vec<_> = latest.values().copied().collect();
            prices.sort_by(f64::total_cmp);
            let median = (prices[prices.len() / 2] + prices[(prices.len() - 1) / 2]) / 2.0;
            let deviations = prices.iter().map(|price| (price / median - 1.0).abs());
            (integer(trade, "ts"), deviations.collect())
        });
        after_each.collect()
    }

    #[test]
    fn exchanges_agree_in_the_background() {
        let (rows, _) = rows(Stream::Trades, 120, false);
        let symbols = group(&rows, "symbol");
        assert_eq!((symbols.len(), group(&rows, "exchange").len()), (200, 5));
        for trades in symbols.values() {
            for (_, deviations) in deviations(trades) {
                assert!(deviations.iter().all(|&deviation| deviation < 0.01));
            }
        }
    }

    #[test]
    fn one_exchange_leaves_the_band_for_a_while_and_every_trade_counts() {
        let (rows, incidents) = rows(Stream::Trades, 120, true);
        let mut clamped_ms = Vec::new();
        for (symbol, trades) in group(&rows, "symbol") {
            for (time_ms, deviations) in deviations(&trades) {
                let clamped = deviations.iter().filter(|&&off| off > 0.03).count();
                if clamped > 0 {
                    assert_eq!((symbol, clamped), (&*incidents[0].subject, 1));
                    clamped_ms.push(time_ms);
                }
            }
            assert!(trades.iter().all(|row| row["quantity"].as_f64() > Some(0.0)));
            for trades in group(trades, "exchange").values() {
                assert!(trades.is_sorted_by(|a, b| integer(a, "trade_id") < integer(b, "trade_id")));
            }
        }
        let lasted_ms = clamped_ms[clamped_ms.len() - 1] - clamped_ms[0];
        assert!((18_000..22_000).contains(&lasted_ms), "{lasted_ms}");
    }
}
