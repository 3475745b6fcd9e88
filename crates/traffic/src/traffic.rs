//! The iterator that callers hold.

use rand::SeedableRng;

use crate::access_log::Shop;
use crate::answers::Quiz;
use crate::bids::Auctions;
use crate::cache_lookups::Caches;
use crate::depth::Feed;
use crate::logins::Accounts;
use crate::merge::Merge;
use crate::operations::{Ledger, Side};
use crate::plot::World;
use crate::random::Dice;
use crate::rewards::Rewards;
use crate::service_calls::Services;
use crate::task_events::Tasks;
use crate::trades::Market;
use crate::{Event, Incident, Shape, ShapeError, Stream};

/// The events of one stream in time order, each made when it is asked for.
pub struct Traffic {
    events: Box<dyn Iterator<Item = Event> + Send>,
    incidents: Vec<Incident>,
}

impl Traffic {
    pub fn new(stream: Stream, shape: &Shape) -> Result<Self, ShapeError> {
        shape.check()?;
        let keys = shape.keys.unwrap_or(stream.default_keys());
        let mut dice = Dice::seed_from_u64(shape.seed);
        // One seed serves all the streams without making them move in step.
        // Only the two views of the operations must, so they share their dice.
        dice.set_stream(if stream == Stream::PlatformOps { Stream::BusinessOps } else { stream } as u64);
        Ok(match stream {
            Stream::AccessLog => Self::of(Shop::new(keys, shape.rate, &mut dice)?, dice, shape),
            Stream::Logins => Self::of(Accounts::new(keys, &mut dice), dice, shape),
            Stream::Rewards => Self::of(Rewards::new(keys, &mut dice), dice, shape),
            Stream::Trades => Self::of(Market::new(keys, &mut dice)?, dice, shape),
            Stream::Bids => Self::of(Auctions::new(keys, &mut dice), dice, shape),
            Stream::CacheLookups => Self::of(Caches::new(keys, &mut dice)?, dice, shape),
            Stream::ServiceCalls => Self::of(Services::new(keys, &mut dice), dice, shape),
            Stream::BusinessOps => Self::of(Ledger::new(Side::Business, keys, shape), dice, shape),
            Stream::PlatformOps => Self::of(Ledger::new(Side::Platform, keys, shape), dice, shape),
            Stream::TaskEvents => Self::of(Tasks::new(keys, shape), dice, shape),
            Stream::Answers => Self::of(Quiz::new(keys, shape), dice, shape),
            Stream::Depth => Self::of(Feed::new(keys, &mut dice), dice, shape),
        })
    }

    fn of(world: impl World + Send + 'static, dice: Dice, shape: &Shape) -> Self {
        let (events, incidents) = Merge::new(world, dice, shape);
        Self { events: Box::new(events), incidents }
    }

    /// The incidents planted: those that fit the shape's span and number of events.
    pub fn incidents(&self) -> &[Incident] {
        &self.incidents
    }
}

impl Iterator for Traffic {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        self.events.next()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{START_MS, shape};

    fn small(events: u64, rate: f64) -> Shape {
        Shape { events, rate, ..shape(Stream::Logins, 0, true) }
    }

    fn events(stream: Stream, shape: &Shape) -> Vec<Event> {
        Traffic::new(stream, shape).unwrap().collect()
    }

    #[test]
    fn the_seed_decides_the_bytes() {
        for stream in Stream::EVERY {
            let mut shape = small(2000, 40.0);
            let first = events(stream, &shape);
            assert_eq!(first, events(stream, &shape));
            shape.seed += 1;
            assert_ne!(first, events(stream, &shape));
        }
    }

    #[test]
    fn any_shape_gives_its_count_in_order_within_its_span() {
        let sizes = [(0, 1.0), (1, 0.001), (45, 1.0), (300, f64::MAX), (1500, 49.9), (2000, 7.0)];
        for stream in Stream::EVERY {
            for (count, rate) in sizes {
                for keys in [None, Some(1), Some(2), Some(u64::MAX)] {
                    let mut shape = small(count, rate);
                    shape.keys = keys;
                    let events = events(stream, &shape);
                    assert_eq!(events.len() as u64, count, "{stream:?} {shape:?}");
                    assert!(events.is_sorted_by_key(|event| event.time_ms));
                    for event in events {
                        let offset_ms = (event.time_ms - START_MS) as f64;
                        assert!((0.0..shape.span_ms()).contains(&offset_ms));
                        assert!(event.line.contains(&event.key) && !event.line.contains('\n'));
                    }
                }
            }
        }
    }

    #[test]
    fn events_fill_the_span() {
        for stream in Stream::EVERY {
            let events = events(stream, &small(3000, 25.0));
            assert!(events[0].time_ms < START_MS + 1000);
            assert!(events[2999].time_ms >= START_MS + 119_000);
        }
    }

    #[test]
    fn only_incidents_that_fit_are_listed() {
        let listed = |stream, shape: Shape| Traffic::new(stream, &shape).unwrap().incidents().len();
        for (stream, all) in Stream::ALL.into_iter().zip([1, 2, 2, 1]) {
            assert_eq!(listed(stream, shape(stream, 120, true)), all);
            assert_eq!(listed(stream, shape(stream, 120, false)), 0);
            assert_eq!(listed(stream, shape(stream, 5, true)), 0);
            assert_eq!(listed(stream, small(10, 0.01)), 0);
        }
    }

    #[test]
    fn a_vast_stream_starts_at_once_on_another_thread() {
        for stream in Stream::EVERY {
            let traffic = Traffic::new(stream, &small(u64::MAX, 1e15)).unwrap();
            let taken = std::thread::spawn(|| traffic.take(100).count());
            assert_eq!(taken.join().unwrap(), 100);
        }
    }
}
