//! Order books as snapshots and chained deltas, of which one is lost.

use std::collections::HashMap;

use rand::Rng;

use crate::book::Book;
use crate::plot::{Plot, World};
use crate::random::Dice;
use crate::schedule::Beat;
use crate::text::{JsonClock, line};
use crate::trades::symbol_name;
use crate::{Event, Incident};

const SNAPSHOT_MS: i64 = 30_000;

pub(crate) struct Feed {
    symbols: u64,
    /// Filled as symbols first appear.
    channels: HashMap<u64, Channel>,
    lossy_symbol: u64,
    clock: JsonClock,
}

struct Channel {
    book: Book,
    seq: u64,
    snapshot_due_ms: i64,
}

impl Feed {
    pub fn new(symbols: u64, dice: &mut Dice) -> Self {
        let lossy_symbol = dice.random_range(1..=symbols);
        Self { symbols, channels: HashMap::new(), lossy_symbol, clock: JsonClock::new() }
    }

    /// The messages on either side of the lost one.
    fn lossy(&mut self, dice: &mut Dice, beat: Beat) -> Event {
        if beat.step == 1 {
            self.message(dice, beat, self.lossy_symbol);
        }
        self.message(dice, beat, self.lossy_symbol)
    }

    fn message(&mut self, dice: &mut Dice, Beat { time_ms, .. }: Beat, symbol: u64) -> Event {
        let channel = self.channels.entry(symbol).or_insert_with(|| Channel {
            book: Book::open(dice),
            // Numbers go on rising when a later stream follows this one into the same topic.
            seq: time_ms.unsigned_abs() * 1000,
            snapshot_due_ms: time_ms,
        });
        let (kind, levels) = if time_ms >= channel.snapshot_due_ms {
            channel.snapshot_due_ms = time_ms + SNAPSHOT_MS;
            (r#""snapshot""#.to_string(), channel.book.levels.clone())
        } else {
            (format!(r#""delta","prev_seq":{}"#, channel.seq), channel.book.change(dice))
        };
        channel.seq += 1;
        let (ts, key, seq) = (self.clock.at(time_ms), symbol_name(symbol), channel.seq);
        let line =
            line(format_args!(r#"{{"ts":"{ts}","symbol":"{key}","kind":{kind},"seq":{seq},{levels}}}"#));
        Event { time_ms, key, line }
    }
}

impl World for Feed {
    fn background(&mut self, dice: &mut Dice, beat: Beat) -> Event {
        let symbol = dice.random_range(1..=self.symbols);
        self.message(dice, beat, symbol)
    }

    fn plots(&self) -> Vec<Plot<Self>> {
        let subject = symbol_name(self.lossy_symbol);
        let story = format!("A delta of {subject} is lost, so its book is wrong until the next snapshot.");
        vec![Plot {
            incident: Incident { title: "Lost delta", story, result: "depth_updates", subject },
            start_s: 20,
            // Only a loss inside one of the job's intervals makes an update a `gap`.
            duration_s: 0,
            events: 2,
            write: Self::lossy,
        }]
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde_json::Value;

    use crate::Stream;
    use crate::testing::{group, rows};

    type Book = [BTreeMap<u64, u64>; 2];

    fn apply(mut book: Book, message: &Value) -> Book {
        let units = |text: &Value| text.as_str().unwrap().replace('.', "").parse::<u64>().unwrap();
        for (side, field) in book.iter_mut().zip(["bids", "asks"]) {
            side.extend(
                message[field].as_array().unwrap().iter().map(|pair| (units(&pair[0]), units(&pair[1]))),
            );
            side.retain(|_, quantity| *quantity > 0);
        }
        book
    }

    #[test]
    fn deltas_build_the_next_snapshot_without_crossing() {
        let (rows, _) = rows(Stream::Depth, 120, false);
        for messages in group(&rows, "symbol").values() {
            assert_eq!(messages[0]["kind"], "snapshot");
            assert_eq!(messages.iter().filter(|row| row["kind"] == "snapshot").count(), 4);
            let mut book = apply(Book::default(), messages[0]);
            for message in messages {
                if message["kind"] == "snapshot" {
                    assert_eq!(book, apply(Book::default(), message));
                }
                book = apply(book, message);
                assert!(book[0].keys().last() < book[1].keys().next());
            }
        }
    }

    #[test]
    fn the_chain_breaks_once_and_within_an_instant() {
        let (rows, incidents) = rows(Stream::Depth, 120, true);
        let mut breaks = Vec::new();
        for (symbol, messages) in group(&rows, "symbol") {
            for pair in messages.windows(2) {
                if pair[1]["kind"] == "delta" && pair[1]["prev_seq"] != pair[0]["seq"] {
                    breaks.push((symbol, pair[0]["ts"] == pair[1]["ts"]));
                }
            }
        }
        assert_eq!(breaks, [(&*incidents[0].subject, true)]);
    }
}
